"""From effects on the bulk of the responses, which a Student t estimates, to effects on their mean.

Each draw's errors are regressed on the named columns by least squares, and the coefficients move by that fit plus
noise of its sandwich variance. Under normal errors that would be a Gibbs step, and change nothing.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import pinvh

from slabfit.base.arrays import Floats, Ints
from slabfit.models.confounding.step import NamedModel
from slabfit.models.draws.moments import candidate_products, few_draws, regression_mean
from slabfit.models.draws.posterior import Posterior
from slabfit.models.errors.density import OwnShape
from slabfit.models.errors.student import StudentDraws

POOLED_ROWS = 10.0
"""A coefficient that rests on so many rows takes half of their variance from that of all rows."""
LEAST_FREEDOM = 4.0
BINS = 200
"""Of the errors' own law."""


def on_the_mean(posterior: Posterior, model: NamedModel, wanted: Ints) -> Posterior:
    """The posterior with the intercept moved, and the named columns `wanted`. The errors' law keeps its place."""
    law = posterior.noise.law
    assert isinstance(law, StudentDraws)
    rows = model.rows
    basis = model.basis
    constant = basis.constant
    if constant is None and model.design.intercept:
        constant = np.eye(len(model.design.named))[0]
    if constant is None and not len(wanted):
        return posterior

    draws = few_draws(posterior, rows)
    precision = posterior.noise.precision(rows)(draws)
    errors = precision.whiten(rows.y[:, 0] - regression_mean(posterior, rows, draws)[:, 0])
    ones = precision.whiten(np.ones((1, len(rows))))
    white = precision.whiten(basis.columns) if len(wanted) else ones
    duals = pinvh(white @ white.T, rtol=1e-12) @ white
    moves = np.zeros((len(wanted), len(rows)))
    directions = np.eye(len(model.design.named))[wanted]
    if len(wanted):
        moves = basis.transform[wanted] @ duals
    if constant is not None:
        # The level takes up what the others leave.
        level = ones / np.sum(ones**2)
        taken = level @ precision.whiten(rows.named[:, wanted].T).T
        moves = np.vstack((moves, level - taken @ moves))
        directions = np.vstack((directions, constant))

    weighted = precision.transposed(moves)
    fitted = candidate_products(posterior, rows, weighted, 0)
    for term in posterior.terms:
        fitted += term.products(rows, weighted, 0, len(fitted))
    residuals = errors - errors @ duals.T @ white
    noise = _noise(moves, residuals, np.sum(duals * white, axis=0), len(fitted), posterior.seed)
    shifts = (weighted @ rows.y[:, 0] - fitted + noise) @ directions

    named = posterior.named_term
    moved = replace(named, coefficients=named.coefficients + shifts[:, None])
    shown = posterior.named.copy()
    shown[:, 0, : shifts.shape[1]] += shifts
    about_bulk = errors * law.typical[draws].mean()
    origin = rows.named.mean(axis=0)
    slopes = shifts if len(wanted) else None
    skewed = replace(law, shift=shifts @ origin, slopes=slopes, origin=origin, shape=_shape(about_bulk))
    terms = tuple(moved if term is named else term for term in posterior.terms)
    return replace(posterior, named=shown, terms=terms, noise=replace(posterior.noise, law=skewed))


def _noise(moves: Floats, residuals: Floats, leverage: Floats, count: int, seed: int) -> Floats:
    """(count, len(moves)): Student t draws with the sandwich variance, and Satterthwaite's degrees of freedom."""
    own = np.mean(residuals**2, axis=0)
    pooled = own.sum() / max(len(own) - leverage.sum(), 1.0)
    share = POOLED_ROWS * leverage / (1 + POOLED_ROWS * leverage)
    variances = (1 - share) * (own + leverage * pooled) + share * pooled
    parts = moves**2 * variances
    scatter = moves**4 @ (variances - pooled) ** 2
    freedom = max(float(np.min(2 * parts.sum(axis=1) ** 2 / np.maximum(scatter, 1e-300))), LEAST_FREEDOM)
    rng = np.random.default_rng([seed, 6])
    root = np.linalg.qr((moves * np.sqrt(variances)).T, mode="r")
    noise = rng.standard_normal((count, len(root))) @ root
    return noise * np.sqrt(freedom / rng.chisquare(freedom, (count, 1)))


def _shape(errors: Floats) -> OwnShape:
    """Some draws' errors about the bulk, (draws, n), pooled into bins of equal mass."""
    pooled = np.sort(errors, axis=None)
    starts = np.linspace(0, len(pooled), min(BINS, len(pooled)), endpoint=False).astype(np.int64)
    sizes = np.diff(starts, append=len(pooled))
    means = np.add.reduceat(pooled, starts) / sizes
    squares = np.add.reduceat((pooled - means.repeat(sizes)) ** 2, starts) / sizes
    return OwnShape(means, np.sqrt(squares), errors.shape[1])
