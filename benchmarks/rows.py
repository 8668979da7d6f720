"""A benchmark's result is a list of rows. Neighbouring rows with the same keys make one table."""

from collections.abc import Sequence
from typing import Any

Row = dict[str, Any]


def target(text: str, met: bool) -> Row:
    """The two cells that close a row with a target."""
    return {"Target": text, "Met": bool(met)}


def at_most(value: float, limit: float, converged: bool = True) -> Row:
    """A target on a figure, which an unconverged fit does not meet."""
    return target(f"≤ {limit:g}", converged and value <= limit)


def at_least(value: float, limit: float) -> Row:
    """A lower limit on a figure."""
    return target(f"≥ {limit:g}", value >= limit)


def figure(name: str, value: Any, *, low: float | None = None, high: float | None = None) -> Row:
    """A row of a table that lists different figures, each with at most one limit."""
    row = {"Figure": name, "Measured": value}
    if low is not None:
        return row | at_least(value, low)
    return row | (NO_TARGET if high is None else at_most(value, high))


def tally(flags: Sequence[bool]) -> str:
    """Such as "48 of 50"."""
    return f"{int(sum(flags))} of {len(flags)}"


NO_TARGET: Row = {"Target": None, "Met": None}
