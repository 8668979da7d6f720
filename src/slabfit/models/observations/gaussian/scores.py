"""The joint log predictive density of groups of rows that a fit has not seen.

For one draw, a group's errors about the regression mean are e = U z + noise, where z is standard normal and U
holds the loadings of the unknown terms. For normal noise of precision W, with A = I + U'WU and b = U'We,

    2 log p(e) = log det W - log det A - e'We + b' A^-1 b - cells * log(2 pi).
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.rows import Rows
from slabfit.models.draws.moments import regression_mean
from slabfit.models.draws.posterior import Posterior
from slabfit.models.draws.scores import (
    REFINEMENTS,
    TAIL,
    ScoredGroups,
    mean_scores,
    student_proposal,
    unknown_loadings,
)
from slabfit.models.errors.protocols import NoiseDraws, Precision


def log_scores(posterior: Posterior, rows: Rows, group: Ints) -> Floats:
    """One score for each distinct `group`, in sorted order. No correlated errors may cross two groups."""
    groups = ScoredGroups(group)
    law = posterior.noise.law
    precision = posterior.noise.precision(rows)
    rng = np.random.default_rng(posterior.seed)

    def score(draws: Ints) -> Floats:
        errors = np.nan_to_num(rows.y.T - regression_mean(posterior, rows, draws) - law.centres(rows, draws))
        stacked = np.concatenate((errors[:, None], unknown_loadings(posterior, rows, draws, groups)), axis=1)
        if law.density is None:
            return _normal(stacked, precision, draws, groups, np.isfinite(rows.y).sum(axis=1))
        return _other_law(law, stacked[:, :, 0], precision, draws, groups, rng)

    return mean_scores(posterior, rows, groups, score)


def _normal(
    stacked: Floats, precision: Callable[[Ints], Precision], draws: Ints, groups: ScoredGroups, cells: Ints
) -> Floats:
    """(draws, groups), exactly. `cells`, (n,), counts each row's responses."""
    white, pulled = np.empty((2, *stacked.shape))
    constant = np.empty((len(draws), len(cells)))
    for d, own in enumerate(stacked):
        at = precision(draws[d : d + 1])
        white[d] = at.whiten(own.reshape(-1, len(cells))).reshape(own.shape)
        pulled[d] = white[d] if at.across is None else np.einsum("rs...,cs...->cr...", at.across, white[d])
        constant[d] = at.log_det - cells * math.log(2 * math.pi)
    gram = np.einsum("dcrgm,dergm->dgce", groups.padded(white), groups.padded(pulled), optimize=True)
    a = gram[:, :, 1:, 1:] + np.eye(gram.shape[2] - 1)
    b = gram[:, :, 1:, :1]
    explained = np.sum(b * np.linalg.solve(a, b), axis=(2, 3))
    return (groups.padded(constant).sum(axis=2) - np.linalg.slogdet(a)[1] - gram[:, :, 0, 0] + explained) / 2


def _other_law(
    noise: NoiseDraws,
    stacked: Floats,
    precision: Callable[[Ints], Precision],
    draws: Ints,
    groups: ScoredGroups,
    rng: np.random.Generator,
) -> Floats:
    """(draws, groups) for whitened errors of any law: exact without unknown terms, else unbiased."""
    law = noise.density
    assert law is not None
    white = np.empty(stacked.shape)
    log_dets = np.empty((len(draws), stacked.shape[2]))
    for d, draw in enumerate(draws[:, None]):
        at = precision(draw)
        variance = noise.typical_variance(draw)
        white[d] = at.whiten(stacked[d]) * math.sqrt(variance)
        log_dets[d] = at.log_det + math.log(variance)
    padded = groups.padded(white).transpose(0, 2, 1, 3)
    errors = padded[:, :, :1]
    loadings = padded[:, :, 1:]
    log_weights = np.zeros((1, 1, 1))
    if loadings.shape[2]:
        z, log_weights = _propose(errors, loadings, noise.typical_variance(draws), rng)
        errors = errors - z @ loadings
    densities = law.log_pdf(errors.reshape(len(draws), -1), draws).reshape(errors.shape)
    joint = np.sum(densities * (groups.rows >= 0)[:, None], axis=3) + log_weights
    return logsumexp(joint, axis=2) - math.log(joint.shape[2]) + groups.padded(log_dets).sum(axis=2) / 2


def _propose(errors: Floats, loadings: Floats, variance: float, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Samples of z, (draws, groups, SAMPLES, k), and the log of their prior over their proposal density."""
    k = loadings.shape[2]
    weights = (TAIL + 1) / (TAIL * variance + errors**2)
    for _ in range(REFINEMENTS):
        precision = (loadings * weights) @ loadings.swapaxes(2, 3) + np.eye(k)
        centre = np.linalg.solve(precision, loadings @ (errors * weights).swapaxes(2, 3)).swapaxes(2, 3)
        weights = (TAIL + 1) / (TAIL * variance + (errors - centre @ loadings) ** 2)
    return student_proposal(centre, precision, rng)
