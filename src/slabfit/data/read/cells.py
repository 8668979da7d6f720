"""Giving a column its real type: numbers, dates, categories or text."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NoReturn

import numpy as np
import pandas as pd
from pandas.api import types

from slabfit.base.exceptions import InputError
from slabfit.data.read.table import NUMBER, Table

EMPTY = ("", ".", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "-nan", "#N/A", "#NA", "<NA>", "NULL", "null")

# Among text these may be levels, so they are empty only among numbers.
_EMPTY_AMONG_NUMBERS = ("None", "na", "Na")
_PLAIN = r"[-+]?(?:(?:[0-9]+{0}?[0-9]*|{0}[0-9]+)(?:[eE][-+]?[0-9]+)?|[iI]nf(?:inity)?)"
_NUMBERS = {".": _PLAIN.format(r"\."), ",": _PLAIN.format(","), None: _PLAIN.format("(?:)")}
# A number whose mark cannot be a thousands separator.
_MARKED = re.compile(r"(?m)^ *[-+]?(?![1-9][0-9]{0,2}[.,][0-9]{3} *$)[0-9]*([.,])[0-9]+(?:[eE][-+]?[0-9]+)? *$")
_DECORATED = "[-+(]?[$€£]? ?-?[0-9][0-9.,' \u00a0\u202f]*[%$€£)]?-?"
_CENSORED = r"[<>≤≥]=? ?-?[0-9.,]+(?:[eE][-+]?[0-9]+)?"
_NUMERIC = re.compile(r"[0-9]|^(?:true|false|[-+]?inf(?:inity)?)$", re.IGNORECASE)
_AS_LABEL = "If the column is a label, put it in C(...), or leave it out with a minus sign in the formula."
_TRUTH = {"true": 1, "false": 0}
# pandas alone would take "May" or "3" for a date.
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR = r"\d{1,2}(?:st|nd|rd|th|\.)?", r"(?:\d{4}|\d{2})"
_YEAR_LAST = rf"(\d{{1,2}})([-/.]) ?(\d{{1,2}})\2 ?({_YEAR})"
_DATE = re.compile(
    rf"""(?: {_YEAR_LAST.replace(" ", "[ ]")} | [12]\d{{3}}([-/.])\d{{1,2}}\5\d{{1,2}}
    | (?:[a-z]{{3,9}},?[ ])?(?:{_DAY}[-/ ]?{_MONTH}|{_MONTH}[ ]{_DAY}),?[-/ ]?{_YEAR} ) (?:[ T,]+\d{{1,2}}:\d{{2}}.*)?
    | (?:19|20)\d{{2}}-(?:0[1-9]|1[0-2]) | {_MONTH}[- ]\d{{4}}""",
    re.VERBOSE | re.IGNORECASE,
)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The commoner mark in the numbers where it cannot separate thousands, or `None` if there are none."""
    marks = _MARKED.findall("\n".join(cells))
    return max(".,", key=marks.count) if marks else None


def as_values(column: pd.Series, table: Table) -> pd.Series:
    """A column that holds measurements or levels. Numbers with stray text among them are refused."""
    column = _plain(column, table)
    if isinstance(column.dtype, pd.CategoricalDtype):
        _refuse_labelled_numbers(column, table)
    if not is_text(column) or _is_words(column):
        return column
    if (numbers := _as_numbers(column, table)) is not None:
        return numbers
    if are_dates(column):
        return _as_dates(column, table)
    _refuse_stray_text(column, table)
    return column


def as_labels(column: pd.Series, table: Table, *, dates: bool = False) -> pd.Series:
    """A column that tells rows apart. Text becomes numbers only if no two labels merge."""
    column = _plain(column, table)
    if not is_text(column) or _is_words(column):
        return column
    numbers = _as_numbers(column, table)
    if numbers is not None and numbers.nunique() == column.nunique() and not _rounded(numbers):
        return numbers
    return _as_dates(column, table) if dates and are_dates(column) else column


def as_text(column: pd.Series) -> pd.Series:
    """Each cell as trimmed text, or empty. A whole number is spelt alike whatever its type."""
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:
        raise InputError(f"Column {column.name!r} holds lists or the like. Give one value a cell.") from None
    texts = [spelling(value) for value in distinct.tolist()]
    cells = np.array([*(None if text in EMPTY else text for text in texts), None], dtype=object)
    return pd.Series(cells[codes], index=column.index, name=column.name, dtype=object)


def are_dates(column: pd.Series) -> bool:
    """Whether every cell of a text column is spelt like a date."""
    return bool(column.notna().any()) and all(map(_DATE.fullmatch, column.dropna().unique()))


def is_written_number(text: str) -> bool:
    """Whether it is a number, perhaps with a currency, a percent sign or marks for thousands."""
    return re.fullmatch(_DECORATED, text) is not None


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
        strays = values.notna() & ~values.str.fullmatch(_NUMBERS[table.decimal or "."], na=False)
        _refuse_cell(values, int(strays.idxmax()), table, "Correct the cell, or leave it empty.")
    return values


def _is_words(column: pd.Series) -> bool:
    """Whether text has nothing that could be a number or a date, which spares the closer look."""
    cells = [cell for cell in set(column.tolist()) if isinstance(cell, str)]
    return bool(cells) and not any(map(_NUMERIC.search, cells))


def spelling(value: object) -> str:
    """One value as `as_text` gives it."""
    whole = isinstance(value, float) and value.is_integer()
    return unicodedata.normalize("NFC", str(int(value) if whole else value).rstrip("\0").strip())


def _rounded(numbers: pd.Series) -> bool:
    """Whether floats are too large to hold every whole number."""
    return numbers.dtype.kind == "f" and numbers.abs().max() >= 2**53


def _plain(column: pd.Series, table: Table) -> pd.Series:
    """The column in a NumPy type, as categories, or as trimmed text."""
    dtype = column.dtype
    if types.is_complex_dtype(dtype):
        raise InputError(f"Column {column.name!r} of {table.header.origin} is complex. Give real numbers.")
    if isinstance(dtype, pd.CategoricalDtype) or (isinstance(dtype, np.dtype) and dtype.kind in "biufMm"):
        return column
    if types.is_numeric_dtype(dtype):
        whole = types.is_integer_dtype(dtype) and not column.hasnans
        values = column.to_numpy(np.int64) if whole else column.to_numpy(np.float64, na_value=np.nan)
        plain = pd.Series(values, index=column.index, name=column.name)
        return as_text(column) if types.is_integer_dtype(dtype) and _rounded(plain) else plain
    if isinstance(dtype, pd.PeriodDtype):
        return pd.Series(pd.PeriodIndex(column).asi8, index=column.index, name=column.name).where(column.notna())
    kind = types.infer_dtype(column, skipna=True)
    if kind in ("datetime64", "datetime", "date"):
        return pd.to_datetime(column, utc=True).dt.tz_localize(None)
    return pd.to_timedelta(column) if kind in ("timedelta64", "timedelta") else as_text(column)


def _as_numbers(column: pd.Series, table: Table) -> pd.Series | None:
    """Text as numbers, if every cell is one and the decimal mark is beyond doubt."""
    cells = column[column.notna() & ~column.isin(_EMPTY_AMONG_NUMBERS)].str.replace("\u2212", "-")
    if cells.empty:
        return None if column.notna().any() else column.astype(float)
    if cells.iloc[0].lower() in _TRUTH:
        truth = cells.str.lower().map(_TRUTH)
        return None if truth.hasnans else truth.reindex(column.index)
    pattern = _NUMBERS[table.decimal or decimal_mark(cells)]
    if not (re.fullmatch(pattern, cells.iloc[0]) and cells.str.fullmatch(pattern).all()):
        return None
    whole = cells.str.fullmatch(r"[-+]?[0-9]{1,18}").all()
    return cells.str.replace(",", ".").astype(np.int64 if whole else np.float64).reindex(column.index)


def _as_dates(column: pd.Series, table: Table) -> pd.Series:
    """Text that is spelt like dates as dates: in UTC, if they have a zone."""
    parts = column.str.extract(f"^{_YEAR_LAST}")[[0, 2]].astype(float)
    day_first, month_first = (parts > 12).any()

    def year_first(found: re.Match[str]) -> str:
        century = "" if len(found[4]) == 4 else "20" if found[4] < "69" else "19"  # The POSIX convention.
        return century + found.expand(r"\4-\3-\1" if day_first else r"\4-\1-\3")

    spelt = column.str.replace(f"^{_YEAR_LAST}", year_first, regex=True)
    dates = pd.to_datetime(spelt, format="mixed", utc=True, errors="coerce").dt.tz_localize(None)
    doubtful = ((parts[0] - parts[2]).abs() > 0) & (day_first == month_first)
    for bad, why in ((doubtful, "could be day-first or month-first"), (dates.isna() & column.notna(), "is not a date")):
        if bad.any():
            raise InputError(
                f"Column {column.name!r} has {column[bad.idxmax()]!r} in {table.row(bad.idxmax())}, which {why}. "
                "Write dates as year-month-day, such as 2024-03-01."
            )
    return dates


def _refuse_labelled_numbers(column: pd.Series, table: Table) -> None:
    """Stata and SPSS give numbers that have a few labels as categories: of both kinds, or all as text."""
    levels = column.dropna().unique().tolist()
    texts = [x for x in levels if isinstance(x, str)]
    numbers = [x for x in levels if NUMBER.fullmatch(str(x))]
    # Where all are text, X and MT among chromosomes are no such labels.
    mixed = len(texts) < len(levels)
    words = texts if mixed else [text for text in texts if re.search(r"[^\W\d]{3}", text)]
    if words and numbers and (mixed or len(numbers) >= max(5, 3 * len(words))):
        remedy = f"Give the label its number, or leave the cell empty. {_AS_LABEL}"
        _refuse_cell(column, int((column == words[0]).argmax()), table, remedy)


def _refuse_stray_text(column: pd.Series, table: Table) -> None:
    cells = column.dropna()
    mark = table.decimal or decimal_mark(cells)
    plain = cells.str.fullmatch(_NUMBERS[mark])
    numeric = plain | cells.str.fullmatch(_NUMBERS["."]) | cells.str.fullmatch(_DECORATED)
    if plain.any():
        numeric |= cells.str.fullmatch(_CENSORED)
    # Many different numbers and a word or two, such as "ND", are measurements however common the words are.
    if numeric.mean() > 0.5 or cells[numeric].nunique() >= max(5, 3 * cells[~numeric].nunique()):
        stray = int((~plain & ~cells.isin(_EMPTY_AMONG_NUMBERS)).idxmax())
        remedy = f"Write it as a plain number with {mark or '.'!r} for decimals, or leave the cell empty. {_AS_LABEL}"
        if mark is None and NUMBER.fullmatch(cells[stray]):
            remedy = "Its mark could be for thousands or decimals. Remove it if for thousands; else add a final 0."
        _refuse_cell(column, stray, table, remedy)


def _refuse_cell(column: pd.Series, position: int, table: Table, remedy: str) -> NoReturn:
    where = f"{table.row(position)} has {column[position][:60]!r}"
    raise InputError(f"Column {column.name!r} should hold numbers, but {where}. {remedy}")
