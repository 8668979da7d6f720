"""What a design keeps of its rows when it is saved without them."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.learned import Learned
from slabfit.data.read.cells import is_factor

HIDDEN = "withheld"
"""Stands for the labels of a column that tells samples or groups apart."""


@dataclass(frozen=True)
class ColumnSummaries:
    """None of them is a sample's own."""

    rows: int
    response_sd: Floats
    """(responses,)."""
    group_counts: dict[str, int]
    """By grouping, of the random effects or of the errors."""
    polygenic_variance: float | None
    """The mean diagonal of K, if there is one."""
    correlated: Ints
    """Some columns of `.`, in increasing order. They are too few for their `correlations` to give the rows away."""
    correlations: Floats
    learned: Learned

    def correlations_of(self, columns: Ints) -> Floats:
        """Any other column counts as uncorrelated."""
        matrix = np.eye(len(columns))
        _, here, there = np.intersect1d(columns, self.correlated, return_indices=True)
        matrix[np.ix_(here, here)] = self.correlations[np.ix_(there, there)]
        return matrix


def template_of(table: pd.DataFrame, hidden: Collection[str]) -> pd.DataFrame:
    """A table of the same types, with each factor's levels and each number's mean. `hidden` columns have neither."""
    columns = {name: _typical(column, hidden=name in hidden) for name, column in table.items()}
    length = max(map(len, columns.values()), default=1)
    repeated = {name: own.iloc[np.arange(length) % len(own)].reset_index(drop=True) for name, own in columns.items()}
    return pd.DataFrame(repeated, pd.RangeIndex(length))


def _typical(column: pd.Series, *, hidden: bool) -> pd.Series:
    if is_factor(column):
        if hidden:
            return pd.Series([HIDDEN], dtype=object)
        return column.dropna().drop_duplicates().sort_values()
    if hidden:
        return pd.Series(np.zeros_like(column.to_numpy()[:1]))
    return pd.Series([column.mean()])
