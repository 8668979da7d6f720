"""Text as dates, where the spelling leaves no doubt."""

import re
from typing import Any

import pandas as pd

from slabfit.exceptions import InputError
from slabfit.read.table import Table

_TIME = r"(?:[ T,]+[0-9]{1,2}:[0-9]{2}.*)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR = r"[0-9]{1,2}(?:st|nd|rd|th|\.)?", r"(?:[0-9]{4}|[0-9]{2})"
_YEAR_LAST = re.compile(rf"([0-9]{{1,2}})([-/.]) ?([0-9]{{1,2}})\2 ?({_YEAR})({_TIME})")
_UNAMBIGUOUS = re.compile(
    rf"""[12][0-9]{{3}}([-/.])[0-9]{{1,2}}\1[0-9]{{1,2}}{_TIME}
    | (?:19|20)[0-9]{{2}}-(?:0[1-9]|1[0-2])
    | (?:[a-z]{{3,9}},?[ ])?(?:{_DAY}[-/ ]?{_MONTH}|{_MONTH}[ ]{_DAY}),?[-/ ]?{_YEAR}{_TIME}
    | {_MONTH}[- ][0-9]{{4}}""",
    re.VERBOSE | re.IGNORECASE,
)


def looks_like_dates(column: pd.Series) -> bool:
    """Whether every cell of a text column is spelt like a date."""
    cells = column.dropna().unique()
    return len(cells) > 0 and all(_UNAMBIGUOUS.fullmatch(c) or _YEAR_LAST.fullmatch(c) for c in cells)


def as_dates(column: pd.Series, table: Table) -> pd.Series | None:
    """A text column as dates (in UTC, if they have a zone), or `None` if it holds something else."""
    if not looks_like_dates(column):
        return None
    cells = column.dropna().drop_duplicates()
    parts = {position: found for position, cell in cells.items() if (found := _YEAR_LAST.fullmatch(cell))}
    day_first = any(int(found[1]) > 12 for found in parts.values())
    month_first = any(int(found[3]) > 12 for found in parts.values())
    if day_first == month_first:
        for position, found in parts.items():
            if int(found[1]) != int(found[3]):
                raise _refusal(column, position, table, "which could be day-first or month-first")
    spelt = cells.copy()
    spelt.loc[list(parts)] = [_year_first(found, day_first) for found in parts.values()]
    dates = pd.to_datetime(spelt, format="mixed", utc=True, errors="coerce").dt.tz_localize(None)
    if dates.hasnans:
        raise _refusal(column, dates.isna().idxmax(), table, "which is not a date")
    return pd.Series(dates.set_axis(cells).reindex(column).array, index=column.index, name=column.name)


def _year_first(found: re.Match[str], day_first: bool) -> str:
    day, month = (found[1], found[3]) if day_first else (found[3], found[1])
    year = int(found[4])
    if year < 100:
        year += 2000 if year < 69 else 1900  # The POSIX convention.
    return f"{year}-{month:0>2}-{day:0>2}{found[5]}"


def _refusal(column: pd.Series, position: Any, table: Table, reason: str) -> InputError:
    return InputError(
        f"Column {column.name!r} has {column[position]!r} in {table.row(position)}, {reason}. "
        "Write dates as year-month-day, such as 2024-03-01."
    )
