"""Encoding the left of `~`: numbers, two labels, successes and failures, or times to an event."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.data.design.candidates import RowNamer
from slabfit.data.design.evaluation import Variable
from slabfit.data.design.learned import Learned
from slabfit.data.design.rows import Spells
from slabfit.data.formula.expression import Expression
from slabfit.data.formula.terms import Formula

TIED = 1.5e-8
"""Times closer than this share of their range differ only by rounding. R's `coxph` merges such times too."""


class Encoded(NamedTuple):
    """The fields of `Rows` that describe the response."""

    y: Floats
    trials: Floats | None = None
    spells: Spells | None = None


class Responses:
    """What the responses learn from the fitted rows.

    Attributes:
        labels: What 0, 1 and so on stand for in `y`, if the response or the event holds labels.
        ordered: Whether they are the user's ordered categories.
    """

    def __init__(self, formula: Formula, table: pd.DataFrame, row: RowNamer, learned: Learned) -> None:
        self._compound = formula.compound
        self._labelled = None
        self.labels = ()
        self.ordered = False
        if (outcome := formula.outcome) is not None and outcome.bare:
            column = table[outcome.name]
            if isinstance(column.dtype, pd.CategoricalDtype):
                self._labelled, self.labels = outcome, tuple(column.cat.categories)
                self.ordered = bool(column.cat.ordered)
        parts = formula.responses if formula.compound is None else formula.compound.parts
        self._parts = [Variable(part, "a response", learned) for part in parts]
        self._strata = [Variable(part, "in strata()", learned) for part in formula.strata]
        if self._strata and not learned.final:
            learned.strata = self._keys(table, row).unique()
        self._known = learned.strata

    def __call__(self, table: pd.DataFrame, row: RowNamer) -> Encoded:
        parts = [self._values(part, table, row) for part in self._parts]
        if self._compound is None:
            return Encoded(np.column_stack(parts))
        names = [part.expression for part in self._parts]
        if self._compound.kind == "cbind":
            _require_successes_and_failures(names, parts, row)
            return Encoded(parts[0][:, None], trials=parts[0] + parts[1])
        times = _merged(np.array(parts[:-1]))
        start = times[0] if len(times) == 2 else np.full(len(table), -np.inf)
        if (wrong := start >= times[-1]).any():
            i = int(wrong.argmax())
            raise InputError(
                f"In {row(i)}, {names[0].name!r} ({start[i]:g}) is not before {names[1].name!r} ({times[-1, i]:g}), "
                "so the row is never at risk. Correct the times, or leave the row out."
            )
        return Encoded(parts[-1][:, None], spells=Spells(start, times[-1], self._stratum(table, row)))

    def _values(self, part: Variable, table: pd.DataFrame, row: RowNamer) -> Floats:
        if part.expression != self._labelled or part.expression.name not in table:
            return part(table, row)
        codes = table[part.expression.name].cat.codes.to_numpy()
        return np.where(codes < 0, np.nan, codes).astype(np.float64)

    def _keys(self, table: pd.DataFrame, row: RowNamer) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays(
            [table[part.expression.name] if part.expression.bare else part(table, row) for part in self._strata]
        )

    def _stratum(self, table: pd.DataFrame, row: RowNamer) -> Ints:
        if self._known is None:
            return np.zeros(len(table), np.int64)
        if not all(name in table for part in self._strata for name in part.expression.columns):
            return np.full(len(table), -1)
        return self._known.get_indexer(self._keys(table, row)).astype(np.int64)


def _require_successes_and_failures(names: list[Expression], parts: list[Floats], row: RowNamer) -> None:
    for name, values in zip(names, parts, strict=True):
        if (wrong := (values < 0) | (values % 1 > 0)).any():
            i = int(wrong.argmax())
            excess = name is names[1] and values[i] < 0 and not name.bare
            raise InputError(
                f"{name.name!r} is {values[i]:g} in {row(i)}{', so there are more successes than trials' * excess}. "
                "cbind(successes, failures) takes whole numbers, 0 or more."
            )


def _merged(times: Floats) -> Floats:
    """Each time as the least of those that it is tied with."""
    distinct = np.unique(times[known := np.isfinite(times)])
    if len(distinct):
        least = distinct[np.diff(distinct, prepend=-np.inf) > TIED * min(np.ptp(distinct), np.median(np.abs(distinct)))]
        times[known] = least[np.searchsorted(least, times[known], "right") - 1]
    return times
