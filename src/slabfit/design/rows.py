"""Checked rows: what the model reads, whether to fit or to predict."""

from dataclasses import dataclass, replace

import pandas as pd

from slabfit.arrays import Floats, Ints
from slabfit.design.matrices import Crossed, Filled


@dataclass(frozen=True)
class GroupRows:
    """One random-effect term's data."""

    level: Ints
    """(n,): each row's place among the term's levels, or -1 for a group that the fit has not seen."""
    label: Ints
    """(n,): equal for rows of one group, whether or not the fit has seen it."""
    values: Floats
    """(n, k): the columns whose coefficients vary by group."""


@dataclass(frozen=True)
class MeasuredRows:
    """One `me()` term's data."""

    values: Floats
    """(n, k): the covariates as observed."""
    error: Floats
    """(n, k, k), or (1, k, k) where it is the same for every row: the covariance of the measurement error."""


@dataclass(frozen=True)
class Rows:
    """A table's rows, encoded for one formula."""

    index: pd.Index
    """The rows' labels in the user's table."""
    y: Floats
    """(n, responses), with NaN for an empty or absent cell."""
    named: Floats
    """(n, q): the named terms' columns."""
    weights: Floats | None
    table: pd.DataFrame
    """The columns that the call uses by name, under the names that it uses, indexed from 0."""
    smooths: tuple[Floats, ...]
    """Each smooth's argument, (n,)."""
    groups: tuple[GroupRows, ...]
    measured: tuple[MeasuredRows, ...]
    candidates: Filled | Crossed

    def __len__(self) -> int:
        return len(self.index)


def pick_rows(rows: Rows, places: Ints) -> Rows:
    """Some of the rows."""
    return replace(
        rows,
        index=rows.index[places],
        y=rows.y[places],
        named=rows.named[places],
        weights=None if rows.weights is None else rows.weights[places],
        table=rows.table.iloc[places].reset_index(drop=True),
        smooths=tuple(z[places] for z in rows.smooths),
        groups=tuple(GroupRows(g.level[places], g.label[places], g.values[places]) for g in rows.groups),
        measured=tuple(
            MeasuredRows(m.values[places], m.error if len(m.error) == 1 else m.error[places]) for m in rows.measured
        ),
        candidates=rows.candidates.pick(places),
    )
