"""Phrases for notes and messages."""

import difflib
from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listing(names: Sequence[str], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def suggestion(name: str, names: Sequence[str]) -> str | None:
    """A question that offers the nearest of `names`, if one is near."""
    spellings = {other.casefold(): other for other in names[:100_000]}
    nearest = difflib.get_close_matches(name.casefold(), spellings, n=1)
    return f"Did you mean {spellings[nearest[0]]!r}?" if nearest else None
