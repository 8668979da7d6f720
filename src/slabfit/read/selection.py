"""Choosing candidates among a table's columns."""

import re
from dataclasses import dataclass

from slabfit.exceptions import InputError


@dataclass(frozen=True)
class Columns:
    """A choice of columns, made by `columns`."""

    first: str | None = None
    last: str | None = None
    regex: str | None = None


def columns(first: str | None = None, last: str | None = None, regex: str | None = None) -> Columns:
    """Choose candidates by their place in the table, by their names, or by both.

    Args:
        first: The first column of a range. By default the table's first.
        last: The last column of the range, included. By default the table's last.
        regex: A regular expression that must occur in a column's name. Anchor it with `^` and `$`.

    Returns:
        A value for the `candidates` argument of `fit`.
    """
    try:
        return Columns(first, last, None if regex is None else re.compile(regex).pattern)
    except (re.error, TypeError) as error:
        raise InputError(f"columns: regex {regex!r} is not a regular expression: {error}.") from None
