"""Times within groups, as whole or fractional numbers of steps."""

from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_datetime64_any_dtype, is_numeric_dtype, is_timedelta64_dtype

from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.data.design.rows import Rows
from slabfit.models.errors.grouping import group_codes, known_codes
from slabfit.priors import is_number

FINEST_GRID = 1000
"""Times count as off any grid if the median gap would be more steps than this."""
_DAY, _HOUR = pd.Timedelta(days=1), pd.Timedelta(hours=1)


class Series(NamedTuple):
    """The rows sorted by group and time, and each one's lag behind the last: infinite at a group's start."""

    order: Ints
    lags: Floats


class Neighbours(NamedTuple):
    """For each new row, the places in the training `Series` just before and after it, and the lags to them.

    A lag is infinite where there is no such row. A training row at the very same time is passed over.
    """

    before: Ints
    lag_before: Floats
    after: Ints
    lag_after: Floats


def step_in_days(step: object) -> float | None:
    """A `step` argument as a number. A length of time, such as "7D", is counted in days."""
    if isinstance(step, str | timedelta | np.timedelta64):
        try:
            step = pd.Timedelta(step).total_seconds() / _DAY.total_seconds()
        except ValueError:
            raise InputError(f'step must be a number or a length of time such as "7D", not {step!r}.') from None
    if step is not None and not (is_number(step) and isinstance(step, float | int | np.number) and step > 0):
        raise InputError(f"step must be a positive number or length of time, not {step!r}.")
    return None if step is None else float(step)


@dataclass(frozen=True)
class Timeline:
    """How a time column becomes lags."""

    time: str | None
    by: str | None
    unit: str
    """"rows", "units", "days", "months" or "levels"."""
    levels: tuple[str, ...]
    step: float
    clock: float | None
    """For dates that share a time of day: that time, in days from the nearest midnight in UTC."""

    @classmethod
    def of(cls, rows: Rows, time: str | None, by: str | None, step: float | None) -> "Timeline":
        """Read the unit from the training rows and, unless it is given, the step."""
        clock = None if time is None or (step or 1) < 1 else _clock(rows.table[time], group_codes(rows, by))
        unit, levels = ("rows", ()) if time is None else _unit(_on_days(rows.table[time], clock), step is None)
        if step is None:
            raw = cls(time, by, unit, levels, 1.0, clock)
            gaps = raw._sorted(rows).lags
            step = _common_step(gaps[np.isfinite(gaps)], np.abs(raw._times(rows)).max())
        return cls(time, by, unit, levels, step, clock)

    def describe(self, whole: bool) -> str:
        """A sentence on what a lag is."""
        if self.time is None:
            return "A lag is one row, in the order of the table."
        unit = self.unit[:-1] if self.step == 1 else self.unit
        return f"A lag is {self.step:g} {unit} of {self.time}" + ("." if whole else "; lags are fractional.")

    def series(self, rows: Rows) -> Series:
        """Sort rows, and measure their lags."""
        order, gaps = self._sorted(rows)
        return Series(order, self._lags(gaps, self._times(rows)))

    def neighbours(self, training: Rows, series: Series, rows: Rows) -> Neighbours | None:
        """Where new rows fall among the training rows, or None if none of them can be placed."""
        group = known_codes(training, rows, self.by)
        if self.time is None or self.time not in rows.table or group.max() < 0:
            return None
        past = self._times(training)[series.order]
        own = self._times(rows)
        past_group = group_codes(training, self.by)[series.order]
        keys = past_group + 1j * past
        slack = 1e-6 * self.step
        group = np.where(np.isfinite(own), group, -1)
        own = np.nan_to_num(own)
        sides = []
        for place in (
            np.searchsorted(keys, group + 1j * (own - slack)) - 1,
            np.searchsorted(keys, group + 1j * (own + slack)),
        ):
            inside = np.clip(place, 0, len(past) - 1)
            related = (inside == place) & (past_group[inside] == group)
            sides += [inside, self._lags(np.where(related, np.abs(own - past[inside]), np.inf), past)]
        return Neighbours(*sides)

    def _lags(self, gaps: Floats, times: Floats) -> Floats:
        lags = gaps / self.step
        whole = np.rint(lags)
        slack = _rounding(np.abs(times).max()) / self.step
        return np.where(np.isclose(lags, whole, rtol=1e-6, atol=slack) & (whole > 0), whole, lags)

    def _sorted(self, rows: Rows) -> Series:
        group = group_codes(rows, self.by)
        times = self._times(rows)
        order = np.lexsort((times, group))
        gaps = np.where(np.diff(group[order], prepend=-1) == 0, np.diff(times[order], prepend=0.0), np.inf)
        if np.any(gaps == 0):
            row = order[np.argmax(gaps == 0)]
            where = f"within {self.by} = {rows.table[self.by].iloc[row]}" if self.by else "and by= names no groups"
            raise InputError(
                f"The time {self.time} = {rows.table[self.time].iloc[row]} is repeated {where}. "
                "Each row of a series needs a time of its own."
            )
        return Series(order, gaps)

    def _times(self, rows: Rows) -> Floats:
        if self.time is None or self.time not in rows.table:
            return np.arange(len(rows)) * self.step
        column = rows.table[self.time]
        if self.unit == "levels":
            codes = pd.Index(self.levels).get_indexer(column.astype(str))
            return np.where(codes < 0, np.nan, codes)
        dated = is_datetime64_any_dtype(column) or is_timedelta64_dtype(column)
        if dated == (self.unit == "units") or not (dated or is_numeric_dtype(column)):
            raise InputError(f"The time column {self.time} must hold the same kind of value as in the fit.")
        column = _on_days(column, self.clock)
        if self.unit == "months":
            column = 12 * column.dt.year + column.dt.month
        elif is_timedelta64_dtype(column):
            column = column / _DAY
        elif dated:
            column = (column - pd.Timestamp(2000, 1, 1)) / _DAY
        return column.to_numpy(dtype=float, na_value=np.nan)


def _clock(column: pd.Series, group: Ints) -> float | None:
    """The time of day of dates that have only one, but for the hour by which clocks change."""
    if not is_datetime64_any_dtype(column):
        return None
    first = column.iloc[0]
    days = (column - first).dt.round("D")
    shifts = column - first - days
    repeated = pd.DataFrame({"group": group, "days": days}).duplicated().any()
    if shifts.nunique() > 2 or shifts.abs().max() > _HOUR or repeated:
        return None
    return (first - first.round("D")) / _DAY


def _on_days(column: pd.Series, clock: float | None) -> pd.Series:
    """Dates with the time `clock` as midnight, and on it where they are within an hour."""
    if clock is None or not is_datetime64_any_dtype(column):
        return column
    moved = column - (clock * _DAY).round("s")
    return moved.mask((moved - moved.dt.round("D")).abs() <= _HOUR + _HOUR / 60, moved.dt.round("D"))


def _unit(column: pd.Series, may_be_months: bool) -> tuple[str, tuple[str, ...]]:
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        return "levels", tuple(map(str, column.cat.categories))
    if is_datetime64_any_dtype(column):
        monthly = column.dt.time.nunique() == 1 and (column.dt.day.nunique() == 1 or column.dt.is_month_end.all())
        return "months" if monthly and may_be_months else "days", ()
    if is_timedelta64_dtype(column):
        return "days", ()
    if is_numeric_dtype(column) and not is_bool_dtype(column):
        return "units", ()
    raise InputError(
        f"The time column {column.name} holds text such as {column.iloc[0]!r}, which has no order. "
        "Use numbers, dates or an ordered category."
    )


def _rounding(largest: float) -> float:
    return 8 * float(np.spacing(largest))


def _common_step(gaps: Floats, largest: float) -> float:
    """The greatest common divisor of the gaps or, if there is none to speak of, their median."""
    if not len(gaps):
        return 1.0
    median = float(np.median(gaps))
    distinct = np.unique(gaps)
    for parts in range(1, int(FINEST_GRID * distinct[0] / median) + 1):
        step = distinct[0] / parts
        slack = _rounding(largest) / step
        if all(
            np.allclose(lags, np.rint(lags), rtol=0, atol=min(1e-6 + slack * lags[-1], 0.01))
            for lags in (distinct[:8] / step, distinct / step)
        ):
            return float(distinct[-1] / np.rint(distinct[-1] / step))
    return median
