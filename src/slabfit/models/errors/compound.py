"""Errors with one correlation within a group."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.data.design.rows import Rows
from slabfit.jit.structs import lean
from slabfit.models.errors.correlated import (
    CorrelatedDraws,
    CorrelatedNoise,
    Recursion,
    Rho,
    RhoPrior,
    require_fields,
    run_starts,
)
from slabfit.models.errors.grouping import group_codes, known_codes
from slabfit.models.errors.protocols import ErrorModel, Forecast, Noise
from slabfit.models.errors.variance import Variance, VariancePrior
from slabfit.priors import BoundaryDecay
from slabfit.sampler.regression.filters import Reach
from slabfit.sampler.setting import Setting


@dataclass(frozen=True)
class CompoundSymmetry(ErrorModel):
    """Errors with correlation `rho` between any two rows of a group.

    Attributes:
        by: The grouping column.
        rho: A known number, `Uniform` or `BoundaryDecay`. By default uniform on (-1 / (m - 1), 1), where m is
            the size of the largest group.
        variance: The marginal variance, as for `Normal`.
    """

    by: str | None = None
    rho: RhoPrior = None
    variance: VariancePrior = None

    role = "correlation"
    spans_intercept = True

    def __post_init__(self) -> None:
        require_fields(self)
        if self.by is None:
            raise InputError("CompoundSymmetry needs by=, the column that names each row's group.")

    def bind(self, setting: Setting, alone: bool) -> Noise:
        reach = _reach(setting.design.rows, self.by)
        largest = int(_places(reach).max()) + 1
        low = 0.0 if isinstance(self.rho, BoundaryDecay) else -1 / max(largest - 1, 1)
        rho = Rho("CompoundSymmetry", self.rho, low, 1.0, first=0.2)
        if rho.learned and largest in (1, len(reach.order)):
            cause = f"every group of {self.by} has one row" if largest == 1 else f"{self.by} has only one group"
            raise InputError(f"CompoundSymmetry: {cause}, so there is no correlation to estimate.")
        draws = partial(CompoundDraws, by=self.by)
        return CorrelatedNoise(
            Variance(self.variance, setting), rho, _Exchangeable(reach.order, _places(reach)), reach.first, draws
        )


def _reach(rows: Rows, by: str | None) -> Reach:
    group = group_codes(rows, by)
    order = np.argsort(group, kind="stable")
    return Reach(order, run_starts(np.diff(group[order], prepend=-1) == 0))


def _places(reach: Reach) -> Ints:
    """How many rows of its group come before each."""
    return np.arange(len(reach.order)) - reach.first


def _condition(rho: Floats | float, known: Ints) -> tuple[Floats, Floats]:
    """Given `known` rows of a group, the weight of each in predicting another, and the variance left.

    A negative rho that no group of this size could have is moved to the edge of what it could.
    """
    rho = np.maximum(rho, -(1 - 1e-12) / np.maximum(known, 1))
    gain = rho / (1 + (known - 1) * rho) * (known > 0)
    return gain, np.maximum(1 - known * gain * rho, 1e-15)


class _Exchangeable(Recursion):
    """In the place of a lag, it has the number of rows before each in its group."""

    @lean
    def set(self, rho: float) -> None:
        steps = self.steps
        lags = self.lags
        for t in range(len(lags)):
            possible = max(rho, -(1 - 1e-12) / max(lags[t], 1.0))
            gain = possible / (1 + (lags[t] - 1) * possible) if lags[t] else 0.0
            steps[0, t] = 1 - gain if lags[t] else 0.0
            steps[1, t] = gain
            steps[2, t] = 1 / math.sqrt(max(1 - lags[t] * gain * possible, 1e-15))


@dataclass(frozen=True)
class CompoundDraws(CorrelatedDraws):
    """A new row is conditioned on all the training rows of its group."""

    by: str | None

    def recursion(self, rows: Rows) -> Recursion:
        reach = _reach(rows, self.by)
        return _Exchangeable(reach.order, _places(reach))

    def forecast(self, training: Rows, past: Callable[[], Floats], rows: Rows, draws: Ints) -> Forecast | None:
        group = known_codes(training, rows, self.by)
        if group.max() < 0:
            return None
        order, first = _reach(training, self.by)
        starts, counts = np.unique(first, return_counts=True)
        gain, share = _condition(self.rho[draws, None, None], counts[group] * (group >= 0))
        return Forecast(gain * np.add.reduceat(past()[:, :, order], starts, axis=2)[:, :, group], share)
