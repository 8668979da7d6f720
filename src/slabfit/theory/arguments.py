"""Checks on the arguments of the theory's tools."""

from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from slabfit.base.arrays import Ints
from slabfit.base.exceptions import InputError


def whole_number(name: str, value: Any, least: int, most: int | None = None) -> int:
    """`value` as an int, if it is a whole number in range."""
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not whole or int(value) < least or (most is not None and int(value) > most):
        span = f"{least} or more" if most is None else f"from {least} to {most}"
        raise InputError(f"{name} must be a whole number, {span}, not {value!r}.")
    return int(value)


def one_of(what: str, value: Any, known: Iterable[str]) -> str:
    """`value`, if it is among the known names."""
    names = list(known)
    if not isinstance(value, str) or value not in names:
        raise InputError(f"There is no {what} {value!r}. Choose from {', '.join(names)}.")
    return value


def positions(name: str, labels: Any, index: pd.Index) -> Ints:
    """Where a list of labels lies in a fit's index of candidates."""
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        raise InputError(f"{name} must be a list of labels of fit.pip, not {labels!r}.")
    places = {label: place for place, label in enumerate(index)}
    wanted = list(labels)
    for label in wanted:
        if not isinstance(label, Hashable) or label not in places:
            raise InputError(f"{name} names {label!r}, which is not a label of fit.pip, such as {index[0]!r}.")
    return np.array([places[label] for label in wanted], np.int64)
