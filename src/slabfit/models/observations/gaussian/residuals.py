"""Fitted values, residuals and replicate data, on the fitted rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats, Ints
from slabfit.base.memory import require_memory
from slabfit.data.design.design import Design
from slabfit.data.design.rows import Rows, pick_rows
from slabfit.data.read.stack import batches
from slabfit.models.draws.labels import by_response
from slabfit.models.draws.moments import (
    CELLS,
    kept_draws,
    regression_mean,
    unknown_parts,
    unknown_variance,
)
from slabfit.models.draws.posterior import Posterior
from slabfit.models.errors.protocols import Precision
from slabfit.sampler.setting import spaced


def fitted_values(rows: Rows, posterior: Posterior) -> Floats:
    """(R, n): the posterior mean of the regression mean."""
    draws = kept_draws(posterior)
    blocks = batches(np.arange(len(rows)), len(draws) * rows.y.shape[1], CELLS)
    return np.hstack([regression_mean(posterior, pick_rows(rows, at), draws).mean(axis=0) for at in blocks])


def whitened(rows: Rows, posterior: Posterior, residuals: Floats) -> Floats:
    """Residuals, (R, n), freed of the errors' scale and correlation at their posterior mean."""
    draws = kept_draws(posterior)
    precision = posterior.noise.precision(rows)(draws)
    few = draws[spaced(len(draws), 100)]
    residuals = residuals - posterior.noise.law.centres(rows, few).mean(axis=0)
    if unknown_parts(posterior, rows, few):
        # Residuals also hold the doubt about mismeasured covariates, which is no part of the errors.
        normal = posterior.noise.law.density is None
        own = posterior.noise.variance(rows, few).mean(axis=0) if normal else precision.scale**-2
        residuals = residuals / np.sqrt(1 + unknown_variance(posterior, rows, few).mean(axis=0) / own)
    white = precision.whiten(np.nan_to_num(residuals))
    if precision.across is not None:
        white = (_whiteners(precision.across.transpose(2, 0, 1)) @ white.T[:, :, None])[:, :, 0].T
    return np.where(np.isnan(residuals), np.nan, white)


def _whiteners(precisions: Floats) -> Floats:
    """Triangular roots, so that each response is standardised given those after it. Empty cells are zero."""
    empty = np.einsum("nrr->nr", precisions) == 0
    return np.linalg.cholesky(precisions + empty[:, :, None] * np.eye(empty.shape[1])).swapaxes(1, 2)


def replicates(design: Design, posterior: Posterior, count: int, rng: np.random.Generator) -> pd.DataFrame:
    """`count` replicates of the responses, each from a draw of its own. Empty cells stay empty."""
    rows = design.rows
    n, responses = design.rows.y.shape
    require_memory(24 * count * n * responses, f"{count:,} replicates of {n:,} rows")
    draws = np.resize(rng.permutation(len(posterior.named)), count)
    values = np.empty((responses, count, n))
    for some in batches(np.arange(count), n * responses, CELLS):
        cells = regression_mean(posterior, rows, draws[some]) + _errors(rows, posterior, draws[some], rng)
        for loadings, label in unknown_parts(posterior, rows, draws[some]):
            normals = rng.standard_normal((len(some), responses, label.max() + 1, loadings.shape[3]))
            cells += np.einsum("drnk,drnk->drn", loadings, normals[:, :, label])
        values[:, some] = np.where(np.isnan(rows.y.T), np.nan, cells).swapaxes(0, 1)
    columns = by_response(design.responses, pd.RangeIndex(count, name="replicate"))
    return pd.DataFrame(values.reshape(-1, n).T, rows.index, columns)


def _errors(rows: Rows, posterior: Posterior, draws: Ints, rng: np.random.Generator) -> Floats:
    noise = posterior.noise.law
    precision = posterior.noise.precision(replace(rows, y=np.zeros_like(rows.y)))
    if noise.density is None:
        white = rng.standard_normal((len(draws), *rows.y.T.shape))
    else:
        scales = np.sqrt([noise.typical_variance(draw) for draw in draws[:, None]])
        white = (noise.density.sample(draws, len(rows), rng) / scales[:, None])[:, None]
    errors = [_colour(precision(draw), own) for draw, own in zip(draws[:, None], white, strict=True)]
    return np.array(errors) + noise.centres(rows, draws)


def _colour(precision: Precision, white: Floats) -> Floats:
    """For complete rows, whose precision across the responses is the same in each."""
    if precision.across is not None:
        white = np.linalg.solve(np.linalg.cholesky(precision.across[:, :, 0]).T, white).astype(np.float64)
    return (white if precision.filter is None else precision.filter.colour(white)) / precision.scale
