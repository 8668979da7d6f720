"""What is said of one condition."""

import math
from typing import NamedTuple

MEETS, FAILS, UNDECIDED = "meets", "fails", "cannot be decided"
JG, LCL = "Jeong and Ghosal", "Lee, Chae and Lin"
SLACK = 1 + 1e-9


class Condition(NamedTuple):
    """A row of `check_prior`. `value` is the number that the condition turns on."""

    verdict: str
    reason: str
    value: float = math.nan


Verdicts = dict[str, Condition]


def open_constant(value: float, reason: str) -> Condition:
    """For a bound whose constant the paper leaves open, where this fit needs the constant `value`."""
    return Condition(MEETS if value <= SLACK else UNDECIDED, reason, value)


def away_from_zero(value: float, reason: str) -> Condition:
    """For a number that must stay above an open constant as n grows."""
    return Condition(UNDECIDED if value > 0 else FAILS, reason, value)


def required(holds: bool, what: str, value: float = math.nan) -> Condition:
    """For a form that the paper assumes."""
    return Condition(MEETS if holds else FAILS, f"{'It has' if holds else 'It lacks'} {what}.", value)
