"""The probability of the classes of some rows that a multinomial fit has not seen."""

import math

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.rows import Rows
from slabfit.models.draws.moments import regression_mean
from slabfit.models.draws.posterior import Posterior
from slabfit.models.draws.scores import (
    REFINEMENTS,
    SAMPLES,
    ScoredGroups,
    mean_scores,
    student_proposal,
    unknown_loadings,
)
from slabfit.models.observations.link.law import frequencies

UNKNOWN_SHARE = 0.5
"""A random effect's variance is that of a difference between two classes. Each class has this share of it."""


def group_scores(posterior: Posterior, rows: Rows, indicators: Floats, group: Ints, fitted_rows: float) -> Floats:
    """(groups,). A row of a class that none of the `fitted_rows` had gets the share that one more row would have."""
    groups = ScoredGroups(group)
    counts = frequencies(rows) * indicators
    unseen = groups.padded(frequencies(rows) - counts.sum(axis=0)).sum(axis=1)
    rng = np.random.default_rng(posterior.seed)

    def score(draws: Ints) -> Floats:
        loadings = math.sqrt(UNKNOWN_SHARE) * unknown_loadings(posterior, rows, draws, groups)[:, :, 0]
        return _log_masses(counts, regression_mean(posterior, rows, draws), loadings, groups, rng)

    cells = SAMPLES * len(indicators) ** 2 * groups.rows.size
    return mean_scores(posterior, rows, groups, score, cells) - unseen * math.log(fitted_rows + 1)


def _log_masses(
    counts: Floats, eta: Floats, loadings: Floats, groups: ScoredGroups, rng: np.random.Generator
) -> Floats:
    """(draws, groups): exact without unknown terms, else unbiased. Each class has its own effects of `loadings`."""
    draws, k, _ = loadings.shape
    classes = len(counts)

    def log_mass(values: Floats) -> Floats:
        return groups.padded(np.sum(counts * log_softmax(values, axis=1), axis=1)).sum(axis=2)

    def shift(z: Floats) -> Floats:
        return np.einsum("dnck,dkn->dcn", z.reshape(draws, -1, classes, k)[:, groups.group], loadings)

    if not k:
        return log_mass(eta)
    padded = groups.padded(loadings)
    centre = np.zeros((draws, len(groups.rows), classes * k))
    totals = counts.sum(axis=0)
    for _ in range(2 * REFINEMENTS):
        chances = softmax(eta + shift(centre), axis=1)
        slope = np.einsum("dcgi,dkgi->dgck", groups.padded(counts - totals * chances), padded).reshape(centre.shape)
        hessian = totals * chances[:, :, None] * (np.eye(classes)[:, :, None] - chances[:, None])
        precision = np.einsum("dabgi,djgi,dkgi->dgajbk", groups.padded(hessian), padded, padded, optimize=True)
        precision = precision.reshape(*centre.shape, -1) + np.eye(classes * k)
        step = np.linalg.solve(precision, (slope - centre)[..., None])[..., 0]
        largest = groups.padded(np.abs(shift(step)).max(axis=1)).max(axis=2, keepdims=True)
        centre += step / np.maximum(largest / 2, 1)
    z, log_weights = student_proposal(centre[:, :, None], precision, rng)
    masses = np.stack([log_mass(eta + shift(z[:, :, s])) for s in range(SAMPLES)], axis=2)
    return logsumexp(masses + log_weights, axis=2) - math.log(SAMPLES)
