"""Metropolis moves that flip candidates which matter only together, so that none has to enter alone."""

import math

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.kernels.compiler import kernel
from slabfit.kernels.elimination import back_substitute, eliminate

PROPOSAL_SD = 5.0
"""The proposal's normal stand-in for the slab has this standard deviation, in units of 1 / rate."""


@kernel
def _weigh(
    gram: Floats, xy: Floats, tilt: Floats, log_ratio: Floats, rest: Floats, scales: Floats, side: Ints,
    values: Floats, fresh: bool, rng: np.random.Generator,
) -> float:  # fmt: skip
    """The log importance weight of adding `side` to `rest` with `values`, which are first drawn if `fresh`."""
    size, rate, others = len(side), scales[0], 0
    cross = np.zeros((size + 1, size + 1))
    for k in range(len(rest)):
        if rest[k] != 0:
            others += 1
            for i in range(size):
                cross[i, size] -= gram[side[i], k] * rest[k] / scales[1]
    for i in range(size):
        cross[size, i] = cross[i, size] = cross[i, size] + xy[side[i]] / scales[1]
        for j in range(size):
            cross[i, j] = gram[side[i], side[j]] / scales[1]
    log_det = eliminate(cross, np.full(size, (rate / PROPOSAL_SD) ** 2))
    if fresh:
        for i in range(size):
            values[i] = cross[i, size] + rng.standard_normal()
        back_substitute(cross, values)
    weight = (size * math.log(2 * math.pi) - log_det - cross[size, size]) / 2
    for i in range(size):
        weight += log_ratio[others + i] + math.log(tilt[side[i]] * rate / 2) - rate * abs(values[i])
        weight += (rate * values[i] / PROPOSAL_SD) ** 2 / 2
    return weight


@kernel
def jump(
    gram: Floats, xy: Floats, tilt: Floats, log_ratio: Floats, teams: Ints, theta: Floats, scales: Floats,
    rng: np.random.Generator,
) -> None:  # fmt: skip
    """Offer to flip one of `teams`, rows padded with -1, or two at once, given the other coefficients; several times.

    The entrants are drawn from their normal conditional under a wide normal slab. The choice of flip does not
    depend on the state, so the acceptance ratio is that of the two sides' importance weights. The other
    arguments are as for `sweep`, and `theta` is updated.
    """
    most, flipped = 2 * teams.shape[1], np.zeros(len(theta), np.int64)
    sides, values, counts = np.empty((2, most), np.int64), np.empty((2, most)), np.empty(2, np.int64)
    for _ in range(2 * len(teams) + 1):
        one = int(rng.random() * len(teams))
        other = int(rng.random() * len(teams)) if rng.random() < 0.6 else one
        for k in teams[one]:
            flipped[k] ^= k >= 0
        for k in teams[other]:
            flipped[k] ^= k >= 0 and one != other
        counts[0] = counts[1] = 0
        for k in range(len(theta)):
            if flipped[k]:
                side = int(theta[k] == 0)
                sides[side, counts[side]], values[side, counts[side]] = k, theta[k]
                theta[k], flipped[k] = 0.0, 0
                counts[side] += 1
        gain = 0.0
        for side in range(2):
            chosen, own = sides[side, : counts[side]], values[side, : counts[side]]
            gain += (2 * side - 1) * _weigh(gram, xy, tilt, log_ratio, theta, scales, chosen, own, side == 1, rng)
        side = int(math.log(1 - rng.random()) < gain)
        for i in range(counts[side]):
            theta[sides[side, i]] = values[side, i]
