"""Rows that sum up the others, and so are no observations."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from slabfit.read.table import Table
from slabfit.wording import counted, listing

_LABEL = re.compile(r"(?i)\s*(?:(?:grand |sub-?)?totals?|sum|mean|average|gesamt|summe)[\s:]*")
_SUBTOTAL = re.compile(rf"{_LABEL.pattern}|.* total\s*")


def without_totals(table: Table) -> Table:
    """Leave out a last row of sums, or one at either end with a label such as Total, and its subtotals."""
    if len(table) < 4:
        return table
    columns = [table.column(place) for place in range(min(table.frame.shape[1], 50))]
    totals = np.zeros(len(table), dtype=bool)
    totals[-1] = _ends_in_sums([column for column in columns if column.dtype.kind in "iuf"])

    for labels in (pd.Series(table.frame.index), *columns[:3]):
        for label in (cell for cell in labels.iloc[[0, -1]] if isinstance(cell, str) and _LABEL.fullmatch(cell)):
            if (labels == label).sum() == 1:
                totals |= [isinstance(cell, str) and bool(_SUBTOTAL.fullmatch(cell)) for cell in labels.tolist()]
    if not totals.any():
        return table
    rows = [table.row(position) for position in np.flatnonzero(totals)]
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
