"""Text as dates, where the spelling leaves no doubt. pandas alone would take "May" or "3" for a date."""

import re

import pandas as pd

from slabfit.exceptions import InputError
from slabfit.read.table import Table

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR = r"\d{1,2}(?:st|nd|rd|th|\.)?", r"(?:\d{4}|\d{2})"
_YEAR_LAST = rf"(\d{{1,2}})([-/.]) ?(\d{{1,2}})\2 ?({_YEAR})"
_DATE = re.compile(
    rf"""(?: {_YEAR_LAST.replace(" ", "[ ]")} | [12]\d{{3}}([-/.])\d{{1,2}}\5\d{{1,2}}
    | (?:[a-z]{{3,9}},?[ ])?(?:{_DAY}[-/ ]?{_MONTH}|{_MONTH}[ ]{_DAY}),?[-/ ]?{_YEAR} ) (?:[ T,]+\d{{1,2}}:\d{{2}}.*)?
    | (?:19|20)\d{{2}}-(?:0[1-9]|1[0-2]) | {_MONTH}[- ]\d{{4}}""",
    re.VERBOSE | re.IGNORECASE,
)


def are_dates(column: pd.Series) -> bool:
    """Whether every cell of a text column is spelt like a date."""
    return bool(column.notna().any()) and all(map(_DATE.fullmatch, column.dropna().unique()))


def as_dates(column: pd.Series, table: Table) -> pd.Series:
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
