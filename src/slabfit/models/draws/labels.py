"""Labels for results by response, and finding what a user names."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.data.read.table import Header
from slabfit.priors import is_number

SPARE_INTERCEPT = "(Intercept)"
"""The intercept's name where a candidate is called `Intercept`."""


def by_response(responses: Sequence[str], labels: pd.Index) -> pd.Index:
    """`labels` for one response; every (response, label) pair, in that order, for several."""
    if len(responses) == 1:
        return labels
    codes = np.divmod(np.arange(len(responses) * len(labels)), max(len(labels), 1))
    return pd.MultiIndex([responses, labels], codes, names=["response", labels.name], verify_integrity=False)


def field_frame(fields: dict[str, Floats], responses: Sequence[str], index: pd.Index) -> pd.DataFrame:
    """Fields, (R, rows) each, as columns: by (response, field) for several responses."""
    values = np.stack(list(fields.values()), axis=1).reshape(len(responses) * len(fields), len(index))
    return pd.DataFrame(values.T, index=index, columns=by_response(responses, pd.Index(list(fields))))


def band(draws: Floats) -> dict[str, Floats]:
    """The mean and the central 95% interval along the first axis."""
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
    return {"mean": draws.mean(axis=0), "lower": lower, "upper": upper}


def as_names(names: Any) -> list[Any]:
    """One name, or a collection of names, as a list."""
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def split_name(name: Any, responses: Sequence[str]) -> tuple[list[int], str]:
    """The responses that a name or a (response, name) pair refers to, and the bare name."""
    if isinstance(name, tuple) and len(name) == 2:
        return [Header(list(responses), "the responses").place(name[0])], str(name[1])
    return list(range(len(responses))), str(name)


def require_share(name: str, value: Any, *, ends: bool = False) -> None:
    """Refuse an argument that does not lie between 0 and 1, which only `ends` allows themselves."""
    if not (is_number(value) and (0 <= value <= 1 if ends else 0 < value < 1)):
        raise InputError(f"{name} must lie {'' if ends else 'strictly '}between 0 and 1, not {value!r}.")


def require_count(name: str, value: Any, least: int = 1) -> None:
    """Refuse an argument that is not a whole number, `least` or more."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def require_choice(name: str, value: Any, *choices: str) -> None:
    """Refuse an argument that is none of the choices."""
    if not (isinstance(value, str) and value in choices):
        raise InputError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}.")


def finite_points(given: Any, refusal: str) -> Floats:
    """Where the user asks for a curve's values. Anything but one or more finite numbers raises `refusal`."""
    try:
        points = np.atleast_1d(np.asarray(given, dtype=float))
    except (TypeError, ValueError):
        points = np.zeros(0)
    if points.ndim != 1 or not len(points) or not np.isfinite(points).all():
        raise InputError(refusal)
    return points
