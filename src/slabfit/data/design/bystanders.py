"""Columns of the table that the model does not read by name, and that might group or order its rows."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pandas.api import types

from slabfit.base.arrays import Floats, Ints
from slabfit.data.read.table import Table

MOST_COLUMNS = 100
"""Of a wider table, those outside the candidates come first, then those that are not floats, then its two ends."""
LEAST_LEVELS = 5
"""A candidate with fewer, such as a genotype, is no ID."""
_GLANCE = 64


@dataclass(frozen=True)
class Bystander:
    """A column as codes. It is not saved with a fit, which holds nothing of a column that was left out."""

    name: str
    codes: np.ndarray
    """(n,): from 0, and -1 for an empty cell. In the values' order if there are `numbers`."""
    numbers: Floats | None
    """By code, for whole numbers and dates."""
    dated: bool
    candidate: bool

    @classmethod
    def of(cls, column: pd.Series, *, candidate: bool = False) -> "Bystander | None":
        """None for a column that holds one value, measurements, or cells that cannot be compared."""
        dated = types.is_datetime64_any_dtype(column)
        ordered = dated or (types.is_numeric_dtype(column) and not types.is_complex_dtype(column))
        if ordered and not dated:
            for part in (column.array[:_GLANCE], column.array):
                values = part.to_numpy(np.float64, na_value=np.nan)
                if np.any(np.floor(values) < values) or np.isinf(values).any():
                    return None
            if candidate and not np.fmax.reduce(values) - np.fmin.reduce(values) >= LEAST_LEVELS - 1:
                return None
        try:
            codes, levels = pd.factorize(column, sort=ordered)
        except TypeError:
            return None
        if len(levels) < (LEAST_LEVELS if candidate else 2) or (len(levels) == len(codes) and not ordered):
            return None
        numbers = np.asarray(pd.DatetimeIndex(levels).asi8 if dated else levels, np.float64) if ordered else None
        return cls(str(column.name), codes.astype(np.min_scalar_type(-len(levels))), numbers, dated, candidate)

    def pick(self, rows: Ints) -> "Bystander":
        """Some of the rows."""
        return replace(self, codes=self.codes[rows])


def find_bystanders(
    table: Table, rows: Ints, used: Collection[str], candidates: Collection[str]
) -> tuple[Bystander, ...]:
    """On the fitted `rows`, among the columns that are not `used` by name. Some may be `candidates`."""
    names = table.header.names
    among = set(candidates)
    places = np.delete(np.arange(len(names)), table.header.places(used))
    if len(places) > MOST_COLUMNS:
        inside = np.array([name in among for name in names])[places]
        floats = (table.frame.dtypes.to_numpy() == np.dtype(np.float64))[places]
        places = places[np.lexsort((np.minimum(places, len(names) - places), floats, inside))[:MOST_COLUMNS]]
    whole = len(rows) == len(table)
    columns = (table.column(place) if whole else table.column(place).iloc[rows] for place in places)
    found = (Bystander.of(column, candidate=column.name in among) for column in columns)
    return tuple(bystander for bystander in found if bystander is not None)
