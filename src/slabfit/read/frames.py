"""Whatever the user gave as data, as a table."""

import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from slabfit.exceptions import InputError
from slabfit.read.files import read_table
from slabfit.read.table import Table


def as_table(data: Any, origin: str, expected: Collection[str] = (), labels: Collection[str] = ()) -> Table:
    """Read a frame or a dict of columns, which messages call `origin`, or a file.

    `expected` names show which line of a file is its header. The columns `labels` are kept as written, so that
    `1.1` and `1.10` stay distinct.
    """
    if isinstance(data, str | os.PathLike):
        return read_table(data, expected, labels)
    if isinstance(data, pd.DataFrame):
        return Table.of(data, origin, indexed=True)
    if isinstance(data, Mapping):
        indexed = any(isinstance(column, pd.Series) for column in data.values())
        return Table.of(_from_columns(data, origin), origin, indexed=indexed)
    return Table.of(_from_other_frame(data, origin), origin)


def _from_columns(columns: Mapping[Any, Any], origin: str) -> pd.DataFrame:
    try:
        return pd.DataFrame(dict(columns), copy=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"The columns of {origin} must be one-dimensional and equally long: {error}.") from None


def _from_other_frame(data: Any, origin: str) -> pd.DataFrame:
    import narwhals as nw

    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        raise InputError(
            f"Cannot read {origin} from a {type(data).__name__}. Give a pandas or polars frame, a dict of "
            "columns or a file's path. A matrix goes in candidates=."
        )
    columns = {}
    for series in frame.iter_columns():
        # Beside an empty cell whole numbers would become floats, which cannot tell long IDs apart.
        long = series.dtype.is_integer() and series.null_count() > 0 and (series.max() or 0) >= 2**53
        values = series.to_numpy() if series.dtype.is_numeric() and not long else np.array(series.to_list(), object)
        if isinstance(series.dtype, nw.Enum):
            values = pd.Categorical(values, categories=series.dtype.categories, ordered=True)
        elif series.dtype == nw.Categorical:
            values = pd.Categorical(values)
        columns[series.name] = values
    return _from_columns(columns, origin)
