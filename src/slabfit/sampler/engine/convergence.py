"""Judging whether a run has converged."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats

from slabfit.base.arrays import Floats

STRICT, LOOSE = (400, 1.01), (100, 1.05)
"""The least effective size and the R-hat to stay below: for most parameters, and for `size` and `rate`."""
MOST_UNREPORTED = 12
"""Of the quantities that are watched but not reported, only this many, the worst, get the full diagnostics."""


@dataclass(frozen=True)
class Diagnosis:
    """One parameter's bulk effective size and rank-normalised split R-hat. Both are NaN for constant draws."""

    name: str
    ess: float
    rhat: float

    @property
    def shortfall(self) -> float:
        """Roughly how many times as many draws it needs. At most 1 once it has converged."""
        least, limit = LOOSE if self.name in ("size", "rate") else STRICT
        if math.isnan(self.ess):
            return 0.0
        return max(least / max(self.ess, 1e-9), (self.rhat - 1) / (limit - 1) * (1 + 1e-9))

    def __str__(self) -> str:
        least, limit = LOOSE if self.name in ("size", "rate") else STRICT
        return (
            f"{self.name} has an effective size of {self.ess:.0f} and R-hat {self.rhat:.3f}; "
            f"it needs {least} and below {limit}."
        )


def diagnose(name: str, draws: Floats, chains: int) -> Diagnosis:
    """Diagnose one parameter from its draws, chain after chain."""
    values = draws.reshape(chains, -1)
    if values.shape[1] < 8 or not np.isfinite(values).all():
        return Diagnosis(name, 0.0, math.inf)
    if np.ptp(values) == 0:
        return Diagnosis(name, math.nan, math.nan)
    if chains == 1:
        values = values[0, : values.size // 2 * 2].reshape(2, -1)
    with np.errstate(all="ignore"):
        ess = array_stats.ess(values, method="bulk")
        rhat = array_stats.rhat(values, method="rank")
        if math.isnan(rhat):  # Folding two-valued draws about their median can make them constant.
            rhat = array_stats.rhat(values, method="z_scale")
    return Diagnosis(name, float(ess), math.inf if math.isnan(rhat) else float(rhat))


def most_suspect(draws: Mapping[str, Floats], chains: int) -> list[str]:
    """The names whose means vary most between the eighths of the chains, worst first."""
    if not draws:
        return []
    values = np.array(list(draws.values())).reshape(len(draws), chains, -1)
    length = values.shape[2] // 8
    if not length:
        return list(draws)
    means = values[:, :, : 8 * length].reshape(len(draws), -1, length).mean(axis=2)
    drift = means.var(axis=1) / np.maximum(values.var(axis=(1, 2)), 1e-300)
    return np.array(list(draws), dtype=object)[np.argsort(-drift, kind="stable")].tolist()
