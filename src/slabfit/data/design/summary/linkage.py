"""Which reading of some z-scores their correlations bear out."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from slabfit.base.arrays import Floats, Ints

MOST_VARIANTS = 200
DECISIVE = 10
"""A gain in log likelihood."""
SIGNALS = (0.003, 0.03, 0.3)
"""The variances that are tried for an effect, as shares of the largest squared z-score."""
NOISES = (0.001, 0.01, 0.1, 1)
"""Likewise for the noise in a single z-score."""


def strongest(z: Floats) -> Ints:
    """The places of the variants that say the most, in order."""
    known = np.flatnonzero(np.isfinite(z))
    return np.sort(known[np.argsort(-np.abs(z[known]), kind="stable")[:MOST_VARIANTS]])


def log_likelihood(z: Floats, r: Floats, further: Floats | float = 0.0) -> float:
    """Of z ~ Normal(0, R + t R^2 + c I + diag(further)), at the best t and c: normal effects, and noise."""
    values, vectors = np.linalg.eigh(r)
    values = values.clip(0)
    linked = (vectors * values) @ vectors.T
    squared = (vectors * values**2) @ vectors.T
    found = []
    for signal, noise in product(SIGNALS, NOISES):
        covariance = linked + signal * np.max(z**2) * squared + np.diag(np.full(len(z), noise) + further)
        factor = cho_factor(covariance, check_finite=False)
        found.append(-np.log(factor[0].diagonal()).sum() - z @ cho_solve(factor, z) / 2)
    return float(max(found))


def likeliest_signs(z: Floats, r: Floats, signs: Sequence[Floats]) -> int:
    """Which of some ways to turn the z-scores to take: the first, unless another is decisively likelier."""
    if len(z) < 2 or len(signs) < 2:
        return 0
    scores = np.array([log_likelihood(own * z, r) for own in signs])
    scores[0] += DECISIVE
    return int(scores.argmax())
