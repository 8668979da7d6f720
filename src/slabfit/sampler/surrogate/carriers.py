"""Rare columns: those with one value in nearly all the rows. The other rows are their carriers."""

from typing import NamedTuple

import numpy as np

from slabfit.base.arrays import Flags, Floats, Ints
from slabfit.data.read.stack import batches
from slabfit.sampler import constants
from slabfit.sampler.regression.columns import Columns

GLANCE = 101
"""The cells from which a column's usual value is taken."""


class Carriers(NamedTuple):
    """A column is `usual`, plus `values` on `rows`."""

    usual: float
    rows: Ints
    values: Floats


class RareColumns:
    """Finds each column's carriers when it is first asked for. Chains share it."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._known: dict[int, Carriers | None] = {}

    def among(self, wanted: Ints) -> dict[int, Carriers]:
        """Those of some columns that are rare."""
        n = self._columns.shape[0]
        new = np.array([column for column in wanted.tolist() if column not in self._known], np.int64)
        for some in batches(new, n, 2**18):
            for column, values in zip(some.tolist(), self._columns.take(some), strict=True):
                self._known[column] = _carriers(values)
        return {column: found for column in wanted.tolist() if (found := self._known[column]) is not None}

    def separating(self, wanted: Ints, is_hard: Flags) -> dict[int, Carriers]:
        """Those whose carriers are many, but much more often hard than other rows, as where they have no event."""
        found = {}
        easy = np.flatnonzero(~is_hard)
        for some in batches(wanted, len(is_hard), 2**18) if 0 < len(easy) < len(is_hard) else ():
            for column, values in zip(some.tolist(), self._columns.take(some), strict=True):
                usual = _usual(values[easy])
                rows = np.flatnonzero(values != usual)
                if len(rows) and is_hard[rows].mean() > (1 + is_hard.mean()) / 2 and len(rows) < len(values) * 0.95:
                    found[column] = Carriers(usual, rows, values[rows] - usual)
        return found


def _usual(values: Floats) -> float:
    glance = np.sort(values[:: max(len(values) // GLANCE, 1)])
    return float(glance[len(glance) // 2])


def _carriers(values: Floats) -> Carriers | None:
    usual = _usual(values)
    differs = values != usual
    if not 0 < np.count_nonzero(differs) <= constants.RARE_SHARE * len(values):
        return None
    rows = np.flatnonzero(differs)
    return Carriers(float(usual), rows, values[rows] - usual)
