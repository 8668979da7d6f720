"""A posterior's mean and noise on some rows, draw by draw, whatever the model."""

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.rows import Rows
from slabfit.data.read.stack import batches
from slabfit.models.draws.posterior import Posterior
from slabfit.models.terms.protocols import Unknown
from slabfit.sampler.setting import spaced

MOST_DRAWS = 2000
"""What is computed row by row uses at most this many draws, evenly spaced."""
CELLS = 2**21
"""The size of a working array."""


def kept_draws(posterior: Posterior, most: int = MOST_DRAWS) -> Ints:
    """The draws that row-by-row results use."""
    return spaced(len(posterior.named), most)


def needed_candidates(posterior: Posterior) -> Ints:
    """The candidates that any draw or term reads."""
    drawn = np.unique(posterior.theta.indices).astype(np.int64) % max(posterior.pip.shape[1], 1)
    if posterior.further is not None:
        drawn = np.append(drawn, needed_candidates(posterior.further))
    return np.unique(np.concatenate([drawn, *(term.needed() for term in posterior.terms)]))


def regression_mean(posterior: Posterior, rows: Rows, draws: Ints) -> Floats:
    """(draws, R, n): the candidates and every term, with the effects of known groups."""
    responses, p = posterior.pip.shape
    theta = posterior.theta[draws].reshape((len(draws) * responses, p)).tocsc() if p else None
    mean = np.zeros((len(draws) * responses, len(rows)))
    if theta is not None:
        for columns in batches(np.flatnonzero(np.diff(theta.indptr)), len(rows), 2 * CELLS):
            mean += theta[:, columns].tocsr() @ rows.candidates.take(columns)
    mean = mean.reshape(len(draws), responses, len(rows))
    for term in posterior.terms:
        mean += term.mean(rows, draws)
    return mean


def unknown_parts(posterior: Posterior, rows: Rows, draws: Ints) -> list[Unknown]:
    """What varies about that mean: new groups' effects, and the true values of mismeasured covariates."""
    return [part for term in posterior.terms if (part := term.unknown(rows, draws)) is not None]


def unknown_variance(posterior: Posterior, rows: Rows, draws: Ints) -> Floats:
    """Their variance, broadcastable to (draws, R, n)."""
    parts = unknown_parts(posterior, rows, draws)
    return sum((np.sum(part.loadings**2, axis=3) for part in parts), np.zeros((1, 1, 1)))


def few_draws(posterior: Posterior, rows: Rows) -> Ints:
    """Enough for the mean of something that hardly changes between draws, in each of the rows."""
    return spaced(len(posterior.named), int(np.clip(CELLS // (8 * rows.y.size), 8, 64)))


def candidate_products(posterior: Posterior, rows: Rows, vectors: Floats, response: int) -> Floats:
    """(D, m): the products of `vectors`, (m, n), with the candidates' part in each draw's mean."""
    p = posterior.pip.shape[1]
    theta = posterior.theta[:, response * p : (response + 1) * p]
    products = np.zeros((p, len(vectors)))
    for columns in batches(np.unique(theta.indices), len(rows), CELLS):
        products[columns] = rows.candidates.take(columns) @ vectors.T
    return theta @ products
