"""What a family asks of its response: which value is the event, and that counts are counts."""

from typing import Any

import numpy as np

from slabfit.arrays import Floats
from slabfit.design.design import Design
from slabfit.exceptions import InputError
from slabfit.read.cells import spelling
from slabfit.read.table import row_label
from slabfit.wording import listing

AFFIRMATIVE = ("yes", "true", "case", "cases", "affected")
"""Labels that are the event, whatever the other label is."""
LARGEST_COUNT = 1e9
"""Beyond this, rounding in a log likelihood exceeds the differences that decide a step."""


def value_names(design: Design) -> dict[float, str]:
    """The response's distinct values in `rows.y`, in order, and how the user's table spells each."""
    values = np.unique(design.rows.y).tolist()
    return {value: design.labels[int(value)] if design.labels else spelling(value) for value in values}


def find_event(design: Design, event: Any) -> tuple[float, str]:
    """The event's value in `rows.y`, and its name: the one that the user gives, or else an affirmative or the last."""
    names = value_names(design)
    if event is None:
        value = next((value for value, name in names.items() if name.casefold() in AFFIRMATIVE), max(names))
        return value, names[value]
    wanted = spelling(event).casefold()
    for value, name in names.items():
        number = () if design.labels else (str(value), *{0: ["false"], 1: ["true"]}.get(value, ()))
        if wanted in (name.casefold(), *number):
            return value, name
    raise InputError(
        f"event={event!r} is not a value of {design.responses[0]}, which has {listing(list(names.values()))}. "
        "Give one of them."
    )


def require_counts(design: Design, event: Any, family: str) -> None:
    """Refuse a response that is not one column of counts."""
    name, rows = design.responses[0], design.rows
    if rows.trials is not None or design.labels:
        raise InputError(f'family="{family}" needs counts, and {name} is not a count. Use family="binomial".')
    if event is not None:
        raise InputError(f'event= goes with a yes-or-no response or with Surv, not with family="{family}". Drop it.')
    remedy = "For a rate, give the count, and its exposure as offset(log(exposure))."
    require_whole(design, rows.y[:, 0], name, f'family="{family}" needs whole numbers, 0 or more. {remedy}')


def require_whole(design: Design, values: Floats, name: str, advice: str) -> None:
    """Refuse a value that is negative, fractional or too large."""
    if (wrong := (values < 0) | (values % 1 > 0)).any():
        i = int(wrong.argmax())
        raise InputError(f"{name} is {values[i]:.10g} in {row_label(design.rows.index, i)}. {advice}")
    if values.max() > LARGEST_COUNT:
        raise InputError(
            f"{name} reaches {values.max():g}, above the limit of {LARGEST_COUNT:g} for a count. Check the column, "
            'or fit its logarithm with family="gaussian".'
        )
