"""What a check says, and the text of its remedies."""

import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

LEVEL = 0.005
"""Each check's chance of failing under the right model. A check shares it out among all its tests."""


Bounds = tuple[float, float]
NO_BOUNDS = (-math.inf, math.inf)


class Verdict(NamedTuple):
    """The remedy is text to type: a response, a term, an argument of `fit`, or a call.

    It keeps what the model has, and no later remedy undoes it. It is empty if the check passed, or if nothing that can
    be typed would help.
    """

    passed: bool
    finding: str
    remedy: str = ""
    caution: Bounds | None = None
    """Set where a check passed with a fault that only predictions suffer: the values that the response keeps to."""


CheckRecord = tuple[str, bool, str, str, Bounds | None]
"""A check's name, then its verdict."""
UNNAMED_ROWS = "Leave out the rows that checks() names, on the fit with its data"


def without_labels(records: list[CheckRecord]) -> list[CheckRecord]:
    """For results that others may see. Only the remedy of `influence` names rows."""
    return [
        (name, passed, finding, UNNAMED_ROWS if remedy and name == "influence" else remedy, caution)
        for name, passed, finding, remedy, caution in records
    ]


def check_table(records: list[CheckRecord]) -> pd.DataFrame:
    """By check: `passed`, `finding` and `remedy`."""
    names, passed, findings, remedies = ([record[j] for record in records] for j in range(4))
    columns = {"passed": np.array(passed, bool), "finding": np.array(findings, str), "remedy": np.array(remedies, str)}
    return pd.DataFrame(columns, pd.Index(names, str, name="check"))


def with_cautions(predicted: pd.DataFrame, records: list[CheckRecord], responses: int) -> pd.DataFrame:
    """Predictions with `attrs["cautions"]`. Warns if their limits pass a bound that the one response keeps to."""
    cautions = [(finding, bounds) for _, _, finding, _, bounds in records if bounds is not None]
    if cautions:
        predicted.attrs["cautions"] = [finding for finding, _ in cautions]
    for finding, (low, high) in cautions if responses == 1 else ():
        if predicted["lower"].min() < low or predicted["upper"].max() > high:
            warnings.warn(f"Some of these limits are impossible. {finding}", stacklevel=3)
    return predicted


def in_formula(name: str) -> str:
    """A column as a formula spells it."""
    return name if name.replace(".", "_").isidentifier() else f"`{name}`"


def quoted(name: str) -> str:
    """A column as an argument spells it."""
    return f'"{name}"' if name.isprintable() and not set(name) & set('"\\') else repr(name)


def errors_argument(models: Sequence[str], keep: str | None = None) -> str:
    """`errors=` for some models. A candidate that they read leaves `.`, so the one to `keep` becomes a term."""
    listed = ", ".join(f"sf.{model}" for model in models)
    argument = f"errors={listed}" if len(models) == 1 else f"errors=[{listed}]"
    return argument if keep is None else f"+ {in_formula(keep)}, {argument}"
