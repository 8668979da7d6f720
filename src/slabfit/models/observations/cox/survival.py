"""Survival curves for new rows, from a Cox fit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import exprel

from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.data.design.design import Design
from slabfit.data.design.rows import Rows, pick_rows
from slabfit.data.read.stack import batches
from slabfit.data.read.table import row_label
from slabfit.models.draws.labels import finite_points
from slabfit.models.draws.moments import CELLS, kept_draws
from slabfit.models.draws.posterior import Posterior
from slabfit.models.observations.cox.events import Events, spells_of
from slabfit.models.observations.cox.risk_sets import Ranges, by_row, moments, openings
from slabfit.models.observations.link.law import bounded_exp
from slabfit.models.observations.link.prediction import doubt, fitted_rows, normal_scores, predictor
from slabfit.sampler.setting import spaced

DIGITS, MOST_CELLS, LEAST_DRAWS = 4, 2**21, 400
"""A life table has times to so many digits of the last one, and as many draws as fit in its cells."""
STEPS = 32
"""Of the competing causes' times, for the cumulative incidence."""


@dataclass(frozen=True)
class LifeTable:
    """The baseline hazard of a fit without its rows. Each event counts from the next round time."""

    times: Floats
    """(K,), like `strata`: in order of stratum and time."""
    strata: Ints
    draws: Ints
    steps: np.ndarray
    """(draws, K)."""
    ends: Floats
    """Each stratum's last time."""

    def cumulative(self, strata: Ints, at: Floats) -> Floats:
        """(draws, strata, len(at))."""
        return _cumulative(moments(self.strata, self.times), iter(self.steps.astype(float)), strata, at)


def life_table(fitted: Rows, posterior: Posterior, family: Events) -> LifeTable:
    """From the fitted rows."""
    events = family.event_times(fitted)
    ends = _last_times(fitted)
    digits = DIGITS - 1 - math.floor(math.log10(np.abs(ends).max() or 1.0))

    def rounded_up(times: Floats) -> Floats:
        nearest = times.round(digits)
        return np.where(nearest < times, (nearest + 10.0**-digits).round(digits), nearest)

    cells, firsts = np.unique(moments(events.real.astype(np.int64), rounded_up(events.imag)), return_index=True)
    draws = kept_draws(posterior)
    kept = spaced(len(draws), max(MOST_CELLS // len(cells), LEAST_DRAWS))
    steps = [np.add.reduceat(own, firsts).astype(np.float32) for own in _steps(fitted, posterior, family, draws)]
    return LifeTable(
        cells.imag.copy(), cells.real.astype(np.int64), draws[kept], np.array(steps)[kept], rounded_up(ends)
    )


def survival(
    design: Design,
    posterior: Posterior,
    family: Events,
    table: LifeTable | None,
    others: LifeTable | None,
    rows: Rows,
    times: Any,
    level: float,
) -> pd.DataFrame:
    """By (row, time): the probability of no event up to and at that time, were the row's covariates to stay.

    `others` is the baseline of any competing causes, after which the event cannot come.
    """
    at = finite_points(times, "times must be a finite number or a list of them, in the units of the fit's times.")
    stratum = spells_of(rows).stratum
    draws = kept_draws(posterior) if table is None else table.draws
    if (stratum < 0).any():
        raise InputError(
            f"Each stratum has a curve of its own, and {row_label(rows.index, int(stratum.argmin()))} is in none that "
            "the fit knows. Give the columns of strata() one of their fitted values."
        )
    strata, which = np.unique(stratum, return_inverse=True)
    grid = np.zeros(0) if others is None else _grid(others.times)
    points = np.append(at, grid)
    require_memory(8 * (12 * len(at) * len(rows) + 2 * len(points) * len(strata) * len(draws)), "the survival curves")
    if table is None:
        ends = _last_times(design.rows)
        hazards = cumulative_hazards(design.rows, posterior, family, draws, strata, points)
    else:
        ends = table.ends
        hazards = table.cumulative(strata, points)
    if others is not None:
        paired = np.arange(len(draws)) % len(others.draws)
        other_hazards = others.cumulative(strata, points)[paired]
    tail = (1 - level) / 2
    found = np.empty((3, len(rows), len(at)))
    for places in batches(np.arange(len(rows)), len(draws) * len(points), CELLS):
        block = pick_rows(rows, places)
        own = _relative_hazards(design, posterior, block, draws) * hazards[:, which[places]]
        if others is None or posterior.further is None:
            curves = np.exp(-own)
        else:
            relative = _relative_hazards(design, posterior.further, block, others.draws[paired])
            curves = 1 - cumulative_incidence(own, relative * other_hazards[:, which[places]], at, grid)
        found[:, places] = curves.mean(axis=0), *np.quantile(curves, [tail, 1 - tail], axis=0)
    # After a stratum's last row has left, the data say only that the curve does not rise.
    found[1] *= at <= ends[stratum, None]
    labels = rows.index.to_flat_index().repeat(len(at))
    index = pd.MultiIndex.from_arrays([labels, np.tile(at, len(rows))], names=["row", "time"])
    return pd.DataFrame(found.reshape(3, -1).T, index, pd.Index(["mean", "lower", "upper"]))


def _relative_hazards(design: Design, posterior: Posterior, rows: Rows, draws: Ints) -> Floats:
    """(draws, rows, 1)."""
    spread = np.sqrt(doubt(design, posterior, rows, draws)) * normal_scores(len(draws))
    return bounded_exp(predictor(posterior, rows, draws) + spread)[..., None]


def _grid(times: Floats) -> Floats:
    """From before any time, by steps within which few of these fall."""
    distinct = np.unique(np.quantile(times, np.linspace(0, 1, STEPS), method="inverted_cdf"))
    return np.sort(np.concatenate(([np.finfo(float).min], distinct, np.nextafter(distinct, -np.inf))))


def cumulative_incidence(own: Floats, other: Floats, at: Floats, grid: Floats) -> Floats:
    """(..., len(at)), from two causes' cumulative hazards at the times `at` and then at those of the `grid`.

    Between two times of the grid, the causes are taken to share their hazard in a fixed ratio.
    """
    own_at, own_grid = np.split(own, [len(at)], axis=-1)
    total_at, total_grid = np.split(own + other, [len(at)], axis=-1)

    def gained(before: Floats, own_step: Floats, step: Floats) -> Floats:
        return np.exp(-before) * own_step * exprel(-step)

    steps = gained(total_grid[..., :-1], np.diff(own_grid), np.diff(total_grid))
    reached = np.concatenate((np.zeros_like(steps[..., :1]), np.cumsum(steps, axis=-1)), axis=-1)
    last = np.searchsorted(grid, at, side="right") - 1
    rest = gained(total_grid[..., last], own_at - own_grid[..., last], total_at - total_grid[..., last])
    return np.minimum(reached[..., last] + rest, 1.0)


def cumulative_hazards(
    fitted: Rows, posterior: Posterior, family: Events, draws: Ints, strata: Ints, at: Floats
) -> Floats:
    """(draws, strata, times): the baseline's."""
    return _cumulative(family.event_times(fitted), _steps(fitted, posterior, family, draws), strata, at)


def _last_times(fitted: Rows) -> Floats:
    spells = spells_of(fitted)
    return pd.Series(spells.stop).groupby(spells.stratum).max().to_numpy()


def _steps(fitted: Rows, posterior: Posterior, family: Events, draws: Ints) -> Iterator[Floats]:
    """For each draw, the baseline's steps. The fit's seed draws them, so they are the same whatever is asked."""
    source = fitted_rows(posterior, fitted, np.random.default_rng([posterior.seed, 3]))
    for some in batches(draws, len(fitted), CELLS // 4):
        yield from family.baseline(some, source).steps


def _cumulative(times: np.ndarray, steps: Iterator[Floats], strata: Ints, at: Floats) -> Floats:
    """(draws, strata, len(at)): the sums of the steps, which are at the `times` from `moments`."""
    first = np.searchsorted(times.real, strata).repeat(len(at))
    last = np.searchsorted(times, moments(strata[:, None], at).ravel(), "right")
    ranges = Ranges(first, last, openings(times))
    return np.reshape([by_row(ranges, own) for own in steps], (-1, len(strata), len(at)))
