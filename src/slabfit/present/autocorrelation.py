"""The autocorrelation of residuals within groups, where times may have gaps."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.models.errors.ar1 import AR1Draws
from slabfit.models.errors.covariance import CovarianceDraws
from slabfit.models.errors.grouping import group_codes
from slabfit.models.errors.ma1 import MA1Draws
from slabfit.models.errors.timeline import Series

if TYPE_CHECKING:
    from slabfit.results.result import Result

MOST_LAGS = 20


class Sequence(NamedTuple):
    """The rows in order within their groups, and the columns that say so."""

    series: Series
    time: str | None
    by: str | None


class Autocorrelation(NamedTuple):
    """By lag: the correlation, and the number of pairs of rows behind it."""

    lags: Floats
    correlation: Floats
    pairs: Floats


def sequence_of(fit: "Result") -> Sequence:
    """The errors' own times or positions; else a random slope's column, by group; else the rows' order."""
    design = fit.samples
    rows = fit.samples.rows
    for noise in fit.posterior.noise.factors:
        if isinstance(noise, AR1Draws | MA1Draws):
            return Sequence(noise.timeline.series(rows), noise.timeline.time, noise.timeline.by)
        if isinstance(noise, CovarianceDraws) and (layout := noise.layout).position is not None:
            return Sequence(_series(group_codes(rows, layout.by), layout.places(rows)), layout.position, layout.by)
    for spec, group in zip(design.groups, rows.groups, strict=True):
        if spec.columns[-1] != "Intercept":
            return Sequence(_ranked(group.label, group.values[:, -1]), spec.columns[-1], spec.name)
    by = next((model.groups for model in fit.errors if model.groups), None)
    if by is None and design.groups:
        return Sequence(_ranked(rows.groups[0].label, np.zeros(len(rows))), None, design.groups[0].name)
    return Sequence(_ranked(group_codes(rows, by), np.zeros(len(rows))), None, by)


def _series(group: Ints, times: Ints | Floats) -> Series:
    order = np.lexsort((times, group))
    return Series(order, np.where(np.diff(group[order], prepend=-1) == 0, np.diff(times[order], prepend=0), np.inf))


def _ranked(group: Ints, times: Floats) -> Series:
    """Each row one step after the last in its group. Ties keep the rows' order."""
    order, lags = _series(group, times)
    return Series(order, np.where(np.isfinite(lags), 1.0, np.inf))


def autocorrelation(values: Floats, series: Series) -> Autocorrelation:
    """The correlation about zero of the pairs of rows at each lag. Empty cells pair with nothing.

    Lags are rounded to whole steps or, where a typical gap is many steps, to a quarter of that gap. Lags with
    under a twentieth as many pairs as the commonest are left out: their noise would set the plot's scale.
    """
    linked = np.isfinite(series.lags)
    width = np.ceil(np.median(series.lags[linked]) / 4)
    values = values[series.order]
    group = np.cumsum(~linked)
    time = np.cumsum(np.where(linked, series.lags, 0)) / width
    sums = np.zeros((4, MOST_LAGS + 1))
    for apart in range(1, min(len(values), 10 * MOST_LAGS)):
        lag = np.rint(time[apart:] - time[:-apart])
        near = (group[apart:] == group[:-apart]) & (lag <= MOST_LAGS)
        if not near.any():
            break
        near &= np.isfinite(values[apart:] + values[:-apart]) & (lag > 0)
        a = values[apart:][near]
        b = values[:-apart][near]
        sums += [np.bincount(lag[near].astype(int), part, MOST_LAGS + 1) for part in (None, a * b, a * a, b * b)]
    lags = np.flatnonzero((sums[0] >= sums[0].max() / 20) & (sums[2] > 0) & (sums[3] > 0))
    pairs, products, first, second = sums[:, lags]
    return Autocorrelation(lags * width, products / np.sqrt(first) / np.sqrt(second), pairs)
