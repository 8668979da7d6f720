"""Bringing the responses to the sampler's units."""

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import lsqr

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.base.linear import MANY
from slabfit.data.design.design import Design
from slabfit.models.options import Options
from slabfit.models.terms.named import NamedBasis
from slabfit.sampler.setting import Setting

EXACT = 1e-11
"""A residual below this share of the response's own spread is rounding error."""
COLLAPSED = 1e-6
"""A robust spread below this share of it says nothing of the rows that are left."""


def prepare(design: Design, basis: NamedBasis, options: Options, robust: bool) -> tuple[Setting, Floats]:
    """The setting, and the named coefficients, (R, q), that were taken off the responses to make it.

    Taking off a fit of flat terms changes no posterior, and spares every later sum their cancellation.
    """
    rows = design.rows
    observed = np.isfinite(rows.y.T)
    given = rows.y if rows.offset is None else rows.y - rows.offset[:, None]
    unit = float(rows.weights.mean()) if rows.weights is not None else 1.0
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights / unit
    y = np.zeros(observed.shape)
    first = np.tile(basis.prior_mean, (len(observed), 1))
    spread = np.empty(len(observed))
    for r, (name, seen) in enumerate(zip(design.responses, observed, strict=True)):
        values = given[seen, r] - rows.named[seen] @ basis.prior_mean
        root = np.sqrt(weights[seen])
        if basis.constant is not None:
            first[r] += basis.constant * np.median(values)
            values = values - np.median(values)
        columns = basis.columns[:, seen]
        flat = columns[: basis.flat]
        if not seen.all() and np.linalg.matrix_rank(flat) < basis.flat:
            raise InputError(
                f"The named terms are collinear on the {seen.sum()} rows where {name} is observed, so their "
                "effects on it cannot be estimated. Drop a term, or give it a Gaussian prior."
            )
        effects, spread[r] = _regress(flat * root, values * root, robust, _nearly_orthogonal_fit)
        y[r, seen] = values - effects @ flat
        first[r] += basis.transform[:, : basis.flat] @ effects
        if basis.flat < len(columns) < len(values):
            spread[r] = _regress(columns * root, values * root, robust, _fit)[1]
        if not spread[r] > EXACT * np.median(np.abs(values * root)) or len(values) <= basis.flat:
            raise InputError(
                f"The named terms fit {name} exactly on its {seen.sum()} rows, which leaves nothing to explain. "
                "Drop a term, or add rows."
            )
    # All responses share the slab's rate, so one that is given in their own units needs them unscaled.
    scale = spread if options.standardize or options.prior.rate is None else np.ones(len(spread))
    centred = basis.constant is not None
    y = y / scale[:, None]
    return Setting(design, options.standardize, y, observed, scale, spread / scale, unit, centred), first


def _fit(columns: Floats, y: Floats) -> Floats:
    return np.linalg.lstsq(columns.T, y)[0]


def _nearly_orthogonal_fit(columns: Floats, y: Floats) -> Floats:
    """The same, in a few passes over columns that only the weights keep from being orthogonal."""
    if len(columns) < MANY:
        return _fit(columns, y)
    return lsqr(columns.T, y, atol=1e-13, btol=1e-13)[0]


def _regress(columns: Floats, y: Floats, robust: bool, fit: Callable[[Floats, Floats], Floats]) -> tuple[Floats, float]:
    """Least squares and the root mean squared residual; if `robust`, with wild residuals pulled in (Huber)."""
    effects = fit(columns, y)
    residual = y - effects @ columns
    # With most rows tied there is no robust scale: it would shrink to zero.
    rounds = 40 if len(columns) < MANY else 2
    for _ in range(rounds if robust and np.unique(y, return_counts=True)[1].max() < len(y) / 2 else 0):
        limit = 5 * np.quantile(np.abs(y - effects @ columns), 0.75)
        root = np.sqrt(np.minimum(1, limit / np.maximum(np.abs(y - effects @ columns), 1e-300)))
        if root.min() == 1 or limit == 0:
            break
        effects = fit(columns * root, y * root)
        residual = np.clip(y - effects @ columns, -limit, limit)
    spread = float(np.sqrt(np.mean(residual**2)))
    # Nor is there one if the columns fit most rows exactly.
    return effects, spread if spread > COLLAPSED * np.median(np.abs(y)) else float(np.std(y - effects @ columns))
