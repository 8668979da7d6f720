"""Values that are given once for a subject, such as age at the first visit, and hold for all of its rows."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from slabfit.data.read.cells import as_text
from slabfit.data.read.sources import numeric
from slabfit.data.read.table import Table


def carried(table: Table, by: str, places: Collection[int]) -> tuple[Table, pd.DataFrame]:
    """Fill those columns that have one value in most groups, and two in none. Also gives these values by group."""
    group, labels = pd.factorize(as_text(table.named(by)))
    filled = {}
    values = {}
    gappy = table.frame.isna().any().to_numpy() | ~numeric(table, np.arange(table.frame.shape[1]))
    for place in (place for place in sorted(places) if gappy[place]):
        column = table.column(place)
        column = as_text(column) if column.dtype.kind == "O" and column.dtype != "category" else column
        codes = np.where(group < 0, -1, pd.factorize(column)[0])
        seen = np.flatnonzero(codes >= 0)
        source = np.full(len(labels) + 1, -1)
        source[group[seen]] = seen
        given = source[group]
        gaps = (codes < 0) & (source[group] >= 0)
        if gaps.any() and np.mean(source[:-1] >= 0) > 0.5 and np.array_equal(codes[seen], codes[given[seen]]):
            filled[place] = column.iloc[np.where(gaps, given, np.arange(len(table)))]
            values[column.name] = column.reindex(source[:-1]).array
    return table.with_columns(filled, f"Gave all rows of each {by} its one value of"), pd.DataFrame(values, labels)


def carried_on(table: Table, by: str, known: pd.DataFrame) -> Table:
    """Fill the same columns of new rows: from the subject's other new rows, or else from its fitted ones."""
    group = as_text(table.named(by))
    filled = {}
    for name in (name for name in known if table.header.find(name) is not None):
        column = table.named(name)
        column = as_text(column) if column.dtype.kind == "O" else column
        column = column.where(column.notna(), column.groupby(group).transform("first"))
        filled[table.header.place(name)] = column.where(column.notna(), known[name].reindex(group).to_numpy())
    return table.with_columns(filled, "Filled")
