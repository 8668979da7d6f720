"""Rows that sum up the others, and so are no observations."""

import re
from dataclasses import replace
from itertools import takewhile

import numpy as np
import pandas as pd

from slabfit.base.wording import counted, listing
from slabfit.data.read.table import Table

_TOTAL = re.compile(r"(?i)\s*(?:(?:.* |sub-?)?totals?|sum|mean|average|gesamt|summe)\s*(?:\(.*\))?[\s:]*")
_SUMMARY = re.compile(rf"{_TOTAL.pattern}|median|min|max|sd|std|stdev|count|n")


def without_totals(table: Table) -> Table:
    """Leave out a last row of sums, or rows at either end that are labelled Total or the like, and subtotals."""
    if len(table) < 4:
        return table
    columns = [table.column(place) for place in range(min(table.frame.shape[1], 50))]
    totals = np.zeros(len(table), dtype=bool)
    totals[-1] = _ends_in_sums([column for column in columns if column.dtype.kind in "iuf"])

    for labels in (table.frame.index.get_level_values(0), *(column.array for column in columns[:3])):
        tail = len(list(takewhile(_SUMMARY.fullmatch, map(str, labels[:-20:-1]))))
        for at in (at for at in (0, *range(len(table) - tail, len(table))) if _TOTAL.fullmatch(str(labels[at]))):
            if (texts := list(map(str, labels))).count(texts[at]) == 1:
                totals |= [_TOTAL.fullmatch(text) is not None for text in texts]
                totals[at or len(table) :] = True  # Other statistics may follow.
    if not (rows := [table.row(position) for position in np.flatnonzero(totals)]):
        return table
    note = f"Left out {counted(len(rows), 'row')} of totals: {listing(rows)}."
    lines = None if table.lines is None else table.lines[~totals]
    return replace(table, frame=table.frame[~totals], lines=lines, notes=(*table.notes, note))


def _ends_in_sums(columns: list[pd.Series]) -> bool:
    """Whether the last cell sums the others in two columns at least, and in most of those that could show it."""
    sums = []
    for values in (column.to_numpy(float, na_value=np.nan) for column in columns):
        others = values[:-1][np.isfinite(values[:-1])]
        if np.isfinite(values[-1]) and values[-1] != 0 and np.count_nonzero(others) >= 3:
            sums.append(np.isclose(others.sum(), values[-1], rtol=1e-3, atol=0))
    return sum(sums) >= max(2, len(sums) / 2)
