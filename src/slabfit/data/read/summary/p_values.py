"""From a column of p-values, of any kind, to the sizes of z-scores."""

from decimal import Decimal, InvalidOperation
from enum import Enum

import numpy as np
from scipy.special import ndtri_exp

from slabfit.base.arrays import Floats
from slabfit.data.read.summary.fields import Fields

TINY = 1e-300
"""Smaller p-values are read from their text."""
FLOORS = ((4.9e-324, 5e-324), (2.2e-308, 2.23e-308))
"""Programs write the least float, or the least of full precision, for anything smaller."""
STRAYS = 0.05
"""The share of a column that may lie out of range, as codes for an empty cell do."""


class PValues(Enum):
    """What a column holds."""

    TWO_SIDED = "two-sided p-values"
    ONE_SIDED = "one-sided p-values"
    UPPER_TAIL = "one-sided p-values of a positive effect"
    LOWER_TAIL = "one-sided p-values of a negative effect"
    LOG10 = "-log10 of the p-values"
    LN = "natural logarithms of the p-values"


LOGARITHMS = (PValues.LOG10, PValues.LN)


def p_role(fields: Fields) -> str | None:
    """The role of the column that says more, if there is one."""
    present = [role for role in ("log10p", "p") if role in fields]
    return max(present, key=lambda role: np.isfinite(fields.numbers(role)).sum(), default=None)


def named_kind(role: str) -> PValues:
    """What the role of a column says of it."""
    return PValues.LOG10 if role == "log10p" else PValues.TWO_SIDED


def possible_kinds(fields: Fields, role: str) -> list[PValues]:
    """Those that the column's range allows, the likeliest first."""
    values = fields.numbers(role)
    values = values[np.isfinite(values)]
    if np.count_nonzero((values < 0) | (values > 1)) > STRAYS * len(values):
        return list(LOGARITHMS)
    if role == "log10p":
        return [*LOGARITHMS, PValues.TWO_SIDED]
    if (values <= 0.5).all():
        return [PValues.TWO_SIDED, PValues.ONE_SIDED, PValues.LOG10]
    return [PValues.TWO_SIDED, PValues.UPPER_TAIL, PValues.LOWER_TAIL, PValues.LOG10]


def z_sizes(fields: Fields, role: str, kind: PValues) -> Floats:
    """(3, rows): each |z|, and the least and the greatest that rounding allows. A p-value of 0 gives infinity."""
    values = fields.numbers(role)
    shifts = np.array([[0], [1], [-1]]) * fields.bounds(role)
    if kind in LOGARITHMS:
        sizes = np.where(np.isinf(values), np.inf, np.maximum(np.abs(values) - shifts, 0))
        return _normal_quantile(-sizes * (np.log(10) if kind is PValues.LOG10 else 1))
    values = np.where((values >= 0) & (values <= 1), values, np.nan)
    tiny = np.flatnonzero(values < TINY)
    if kind in (PValues.UPPER_TAIL, PValues.LOWER_TAIL):
        values = np.minimum(values, 1 - values)
    logs = np.log(np.maximum(values + shifts, 0))
    if len(tiny):
        exact = np.array([_exact_log(str(cell)) for cell in fields.column(fields.name(role)).iloc[tiny]])
        logs[:, tiny] = np.where(np.isfinite(exact), exact + np.array([[0], [0.5], [-0.5]]), logs[:, tiny])
        logs[0, tiny] = exact
    return _normal_quantile(logs if kind is PValues.TWO_SIDED else logs + np.log(2))


def as_t(z: Floats, freedom: Floats | float) -> Floats:
    """The t statistic that has the same p-value, by Wallace's (1959) approximation."""
    if np.all(np.isinf(freedom)):
        return z
    return np.sign(z) * np.sqrt(freedom * np.expm1(z**2 / (freedom - 0.5)))


def _normal_quantile(log_p: Floats) -> Floats:
    return np.abs(ndtri_exp(np.minimum(log_p, 0) - np.log(2)))


def _exact_log(cell: str) -> float:
    try:
        value = Decimal(cell.replace(",", "."))
    except InvalidOperation:
        return -np.inf
    if any(low <= float(value) <= high for low, high in FLOORS):
        return -np.inf
    return float(value.ln())
