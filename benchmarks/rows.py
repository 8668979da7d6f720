"""A benchmark's result is a list of rows. Neighbouring rows with the same keys make one table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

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


def with_error(values: Sequence[float]) -> str:
    """Their mean, and its standard error in brackets."""
    return bracketed(np.mean(values), np.std(values) / np.sqrt(max(len(values) - 1, 1)))


def bracketed(value: float, error: float) -> str:
    """An estimate and its standard error."""
    return f"{value:.3g} ({error:.2g})"


def ratio_of_sums(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Of paired values, with its standard error by the delta method."""
    ratio = np.sum(first) / max(np.sum(second), 1e-300)
    return float(ratio), float(
        np.linalg.norm(np.subtract(first, ratio * np.asarray(second))) / max(np.sum(second), 1e-300)
    )


def tally(flags: Sequence[bool]) -> str:
    """Such as "48 of 50"."""
    return f"{int(sum(flags))} of {len(flags)}"


NO_TARGET: Row = {"Target": None, "Met": None}
