"""What a family asks of its response: which value is the event, and that counts are counts."""

import re
from typing import Any

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.base.wording import listing
from slabfit.data.design.design import Design
from slabfit.data.read.cells import spelling
from slabfit.data.read.table import row_label

AFFIRMATIVE = ("yes", "true", "case", "cases", "affected")
"""Labels that are the event, whatever the other label is."""
_HAPPENED = re.compile(r"(?:1\W*)?(?:yes|y|true|case|affected|event|dead|died|deaths?|deceased|expired)")
"""Whole labels that say that the event happened. cBioPortal writes `1:DECEASED`."""
_CENSORING = re.compile(r"(?i)(?<!li)cens(?!us)|cnsr|cnsor")
"""In the name of a status, as in CDISC's `CNSR`. Such a column is 1 for an event in some tables, and 0 in others."""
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


def find_survival_event(design: Design, event: Any) -> tuple[float, str]:
    """As `find_event`, for the status of `Surv`. A wrong guess would turn every effect, so none is made."""
    if event is not None:
        return find_event(design, event)
    response = design.responses[0]
    status = design.terms.outcome
    assert status is not None
    names = value_names(design)
    shown = listing([repr(name) for name in names.values()])
    if len(names) > 2:
        raise InputError(
            f"The event of {response} has {len(names):,} values: {listing(list(names.values()))}. Say which is the "
            "event with event=, and the others are censored. The times come first in Surv(time, event)."
        )
    if status.bare and _CENSORING.search(status.name):
        raise InputError(
            f"By its name, {status.name} could mark the censored rows or the events. Say which of its values, {shown}, "
            "is the event with event=. In CDISC's CNSR it is 0."
        )
    if design.labels:
        events = [value for value, name in names.items() if _HAPPENED.fullmatch(name.casefold())]
    else:
        # As in R, a column of ones or of twos has nothing but events.
        events = [max(names)] if len(names) == 2 or max(names) in (1, 2) else []
    if len(events) == 1:
        return events[0], names[events[0]]
    if len(names) == 1:
        raise InputError(
            f"{response} has no event: every row has {shown}, so there is nothing to explain. If that is the event, "
            "say so with event=."
        )
    raise InputError(f"The labels of {status.name}, {shown}, do not say which is the event. Name it with event=.")


def require_counts(design: Design, event: Any, family: str) -> None:
    """Refuse a response that is not one column of counts."""
    name = design.responses[0]
    rows = design.rows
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
