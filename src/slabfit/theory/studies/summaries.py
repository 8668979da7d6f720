"""Summaries over replicates, each with its Monte Carlo standard error."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

Estimate = tuple[float, float]
Row = dict[str, Any]


def mean(values: pd.Series) -> Estimate:
    """The mean."""
    return float(values.mean()), float(values.sem())


def slope(n: pd.Series, values: pd.Series) -> Estimate:
    """The least-squares slope of log `values` on log n. It needs two values of n."""
    if n.nunique() < 2 or not (values > 0).all():
        return math.nan, math.nan
    x = np.log(n.to_numpy(float))
    y = np.log(values.to_numpy(float))
    x = x - x.mean()
    y = y - y.mean()
    fitted = float(x @ y / (x @ x))
    # The scatter differs from one n to the next, so each residual stands for its own variance (HC1).
    spare = len(x) - 2
    variance = np.sum((x * (y - fitted * x)) ** 2) * len(x) / spare if spare else math.nan
    return fitted, math.sqrt(variance) / float(x @ x)


def tabulate(fits: pd.DataFrame, keys: Sequence[str], summarise: Callable[[pd.DataFrame], Row]) -> pd.DataFrame:
    """A row for each group of fits, with how many there are and how many have not converged.

    `summarise` gives the other columns. An `Estimate` becomes two: `name` and `name_se`.
    """
    rows = []
    for _, group in fits.groupby(list(keys), sort=False, dropna=False):
        row: Row = {key: group[key].iloc[0] for key in keys}
        for name, value in summarise(group).items():
            row |= {name: value[0], f"{name}_se": value[1]} if isinstance(value, tuple) else {name: value}
        unconverged = int((group["converged"] == 0).sum())
        rows.append(row | {"fits": len(group), "unconverged": unconverged, "worst_rhat": group["rhat"].max()})
    return pd.DataFrame(rows)


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """For reading: each estimate with its error in brackets."""

    def number(value: Any) -> str:
        return "-" if pd.isna(value) else f"{value:.3f}" if isinstance(value, float) else str(value)

    shown = table.astype(object).map(number)
    for name in [name for name in table if f"{name}_se" in table]:
        shown[name] += " (" + shown.pop(f"{name}_se") + ")"
    return shown
