"""Metropolis moves that flip candidates which matter only together, so that neither has to enter alone."""

import math

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.sampler.protocols import Gram

PROPOSAL_SD = 5.0
"""The proposal's normal stand-in for the slab has this standard deviation, in units of 1 / rate."""


def jump(
    gram: Gram,
    pairs: Ints,
    tilt: Floats,
    log_ratio: Floats,
    theta: Floats,
    scales: Floats,
    rng: np.random.Generator,
) -> None:
    """Offer to flip one of `pairs`, or two at once, given the other coefficients. Updates `theta`.

    The entrants are drawn from their normal conditional under a wide normal slab. The choice of flip does
    not depend on the state, so the acceptance ratio is that of the two sides' importance weights.
    """
    first, second = pairs[rng.integers(len(pairs), size=2)]
    flipped = first if np.array_equal(first, second) else np.setxor1d(first, second)
    rate, variance = scales
    leaving, entering = flipped[theta[flipped] != 0], flipped[theta[flipped] == 0]
    rest = theta.copy()
    rest[leaving] = 0.0
    others = np.count_nonzero(rest)

    def weigh(side: Ints, values: Floats | None) -> tuple[float, Floats]:
        b = (gram.xy[side] - gram.xx[side] @ rest) / variance
        precision = gram.xx[side[:, None], side] / variance
        spectrum, axes = np.linalg.eigh(precision)
        spectrum = np.maximum(spectrum, 0.0) + (rate / PROPOSAL_SD) ** 2
        pull = b @ axes / np.sqrt(spectrum)
        if values is None:
            values = axes @ ((pull + rng.standard_normal(len(side))) / np.sqrt(spectrum))
        evidence = (pull @ pull - np.log(spectrum / (2 * math.pi)).sum()) / 2
        slab = np.log(tilt[side] * rate / 2) - rate * np.abs(values) + (rate * values / PROPOSAL_SD) ** 2 / 2
        return evidence + slab.sum() + log_ratio[others : others + len(side)].sum(), values

    proposed, values = weigh(entering, None)
    if -rng.standard_exponential() < proposed - weigh(leaving, theta[leaving])[0]:
        theta[leaving], theta[entering] = 0.0, values
