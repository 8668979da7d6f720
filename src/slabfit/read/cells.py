"""Giving a column its real type: numbers, dates, categories or text."""

import re
from typing import NoReturn

import numpy as np
import pandas as pd
from pandas.api import types

from slabfit.exceptions import InputError
from slabfit.read.dates import as_dates
from slabfit.read.table import Table

EMPTY = ("", ".", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "-nan", "#N/A", "#NA", "<NA>", "NULL", "null")

# Among text these may be levels, so they are empty only among numbers.
_EMPTY_AMONG_NUMBERS = ("None", "na", "Na")
_PLAIN = r"[-+]?(?:(?:[0-9]+{0}?[0-9]*|{0}[0-9]+)(?:[eE][-+]?[0-9]+)?|[iI]nf(?:inity)?)"
_POINT, _COMMA = _PLAIN.format(r"\."), _PLAIN.format(",")
_THOUSANDS = r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}"
_DECORATED = "[-+(]?[$€£]? ?-?[0-9][0-9.,' \u00a0\u202f]*[%$€£)]?-?"
_CENSORED = r"[<>≤≥]=? ?-?[0-9.,]+(?:[eE][-+]?[0-9]+)?"
_NUMERIC = re.compile(r"[0-9]|^(?:true|false|[-+]?inf(?:inity)?)$", re.IGNORECASE)
_TRUTH = {"true": 1, "false": 0}


def as_values(column: pd.Series, table: Table) -> pd.Series:
    """A column that holds measurements or levels. Numbers with stray text among them are refused."""
    column = _plain(column, table)
    if not is_text(column) or _is_words(column):
        return column
    if (numbers := _as_numbers(column, table)) is not None:
        return numbers
    if (dates := as_dates(column, table)) is not None:
        return dates
    _refuse_stray_text(column, table)
    return column


def as_labels(column: pd.Series, table: Table, *, dates: bool = False) -> pd.Series:
    """A column that tells rows apart. Text becomes numbers only if no two labels merge."""
    column = _plain(column, table)
    if not is_text(column) or _is_words(column):
        return column
    numbers = _as_numbers(column, table)
    if numbers is not None and numbers.nunique() == column.nunique():
        return numbers
    parsed = as_dates(column, table) if dates else None
    return column if parsed is None else parsed


def as_text(column: pd.Series) -> pd.Series:
    """Each cell as trimmed text, or empty. A whole number is spelt alike whatever its type."""
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:
        raise InputError(f"Column {column.name!r} holds lists or the like. Give one value a cell.") from None
    texts = [_spelling(value) for value in distinct.tolist()]
    cells = np.array([*(None if text in EMPTY else text for text in texts), None], dtype=object)
    return pd.Series(cells[codes], index=column.index, name=column.name, dtype=object)


def is_text(column: pd.Series) -> bool:
    """Whether a typed column holds text."""
    return column.dtype == object


def is_factor(column: pd.Series) -> bool:
    """Whether a typed column holds text or categories."""
    return is_text(column) or isinstance(column.dtype, pd.CategoricalDtype)


def require_numbers(column: pd.Series, table: Table) -> pd.Series:
    """A column as numbers. Text is refused, naming a cell."""
    values = as_values(as_text(column) if is_factor(column) else column, table)
    if is_text(values):
        strays = values.notna() & ~values.str.fullmatch(_POINT, na=False)
        _refuse_cell(values, int(strays.idxmax()), table, "Correct the cell, or leave it empty.")
    return values


def _is_words(column: pd.Series) -> bool:
    """Whether text has nothing that could be a number or a date, which spares the closer look."""
    cells = [cell for cell in set(column.tolist()) if isinstance(cell, str)]
    return bool(cells) and not any(map(_NUMERIC.search, cells))


def _spelling(value: object) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return str(int(value) if whole else value).strip()


def _plain(column: pd.Series, table: Table) -> pd.Series:
    """The column in a NumPy type, as categories, or as trimmed text."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return column
    if types.is_complex_dtype(dtype):
        raise InputError(f"Column {column.name!r} of {table.header.origin} is complex. Give real numbers.")
    if isinstance(dtype, np.dtype) and dtype.kind in "biufMm":
        return column
    if types.is_numeric_dtype(dtype):
        whole = types.is_integer_dtype(dtype) and not column.hasnans
        values = column.to_numpy(np.int64) if whole else column.to_numpy(np.float64, na_value=np.nan)
        return pd.Series(values, index=column.index, name=column.name)
    if isinstance(dtype, pd.PeriodDtype):
        ordinals = pd.Series(pd.PeriodIndex(column).asi8, index=column.index, name=column.name)
        return ordinals.where(column.notna())
    kind = types.infer_dtype(column, skipna=True)
    if kind in ("datetime64", "datetime", "date"):
        return pd.to_datetime(column, utc=True).dt.tz_localize(None)
    if kind in ("timedelta64", "timedelta"):
        return pd.to_timedelta(column)
    return as_text(column)


def _as_numbers(column: pd.Series, table: Table) -> pd.Series | None:
    """Text as numbers, if every cell is one and the decimal mark is beyond doubt."""
    cells = column.dropna()
    cells = cells[~cells.isin(_EMPTY_AMONG_NUMBERS)].str.replace("\u2212", "-")
    if cells.empty:
        return None if column.notna().any() else column.astype(float)
    if cells.iloc[0].lower() in _TRUTH:
        truth = cells.str.lower().map(_TRUTH)
        return None if truth.hasnans else truth.reindex(column.index)
    for mark, pattern in ((".", _POINT), (",", _COMMA)):
        if re.fullmatch(pattern, cells.iloc[0]) and cells.str.fullmatch(pattern).all():
            marked = cells[cells.str.contains(mark, regex=False)]
            clear = len(marked) > len(cells) / 2 and not marked.str.fullmatch(_THOUSANDS).all()
            if marked.empty or mark == table.decimal or clear:
                texts = cells.str.replace(",", ".")
                whole = texts.str.fullmatch(r"[-+]?[0-9]{1,18}").all()
                return texts.astype(np.int64 if whole else np.float64).reindex(column.index)
    return None


def _refuse_stray_text(column: pd.Series, table: Table) -> None:
    cells = column.dropna()
    plain = cells.str.fullmatch(_POINT if table.decimal == "." else _COMMA)
    numeric = plain | cells.str.fullmatch(_POINT) | cells.str.fullmatch(_DECORATED)
    if plain.any():
        numeric |= cells.str.fullmatch(_CENSORED)
    # Many different numbers and a word or two, such as "ND", are measurements however common the words are.
    measurements = cells[numeric].nunique() >= max(5, 3 * cells[~numeric].nunique())
    if numeric.mean() > 0.5 or measurements:
        strays = ~plain & ~cells.isin(_EMPTY_AMONG_NUMBERS)
        remedy = (
            f"Write it as a plain number with {table.decimal!r} for decimals, or leave the cell empty. "
            "If the column is a label, put it in C(...), or leave it out with a minus sign in the formula."
        )
        _refuse_cell(column, int(strays.idxmax()), table, remedy)


def _refuse_cell(column: pd.Series, position: int, table: Table, remedy: str) -> NoReturn:
    raise InputError(
        f"Column {column.name!r} should hold numbers, but {table.row(position)} has {column[position][:60]!r}. {remedy}"
    )
