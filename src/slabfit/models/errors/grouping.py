"""Groups of rows, by a column of the table."""

import numpy as np
import pandas as pd

from slabfit.base.arrays import Ints
from slabfit.data.design.rows import Rows


def group_codes(rows: Rows, by: str | None) -> Ints:
    """Each row's group, numbered from 0: one group without `by`, and one each where that column is absent."""
    if by is None:
        return np.zeros(len(rows), np.int64)
    if by not in rows.table:
        return np.arange(len(rows))
    codes = pd.factorize(rows.table[by])[0].astype(np.int64)
    empty = codes < 0
    codes[empty] = codes.max() + 1 + np.arange(empty.sum())
    return codes


def known_codes(training: Rows, rows: Rows, by: str | None) -> Ints:
    """Each new row's group as `group_codes` numbers it in `training`, or -1 if it is not there."""
    if by is None:
        return np.zeros(len(rows), np.int64)
    if by not in rows.table:
        return np.full(len(rows), -1)
    labels = pd.Index(np.asarray(pd.factorize(training.table[by])[1], dtype=object))
    return labels.get_indexer(np.asarray(rows.table[by], dtype=object)).astype(np.int64)
