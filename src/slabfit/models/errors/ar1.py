"""First-order autoregressive errors."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.data.design.rows import Rows
from slabfit.jit.structs import lean
from slabfit.models.errors.correlated import CorrelatedDraws, CorrelatedNoise, CorrelatedParts, Recursion, Rho, Serial
from slabfit.models.errors.protocols import Forecast, Noise
from slabfit.models.errors.timeline import Timeline
from slabfit.models.errors.variance import Variance
from slabfit.sampler.setting import Setting


@dataclass(frozen=True)
class AR1(Serial):
    """Errors with correlation `rho ** lag` within a group.

    Attributes:
        time: A column of numbers, dates or an ordered category. Without it, the order of the rows.
        by: The grouping column. Without it, all rows are one series.
        rho: A known number, `Uniform` or `BoundaryDecay`. By default uniform on (-1, 1), or on (0, 1) where
            lags are fractional.
        step: The length of one lag; for dates, in days or as a length of time. By default the greatest common
            divisor of the gaps or, for times off any grid, the median gap.
        variance: The marginal variance, as for `Normal`.
    """

    takes_student = True

    def bind(self, setting: Setting, alone: bool) -> Noise:
        return CorrelatedNoise(*self.parts(setting))

    def parts(self, setting: Setting) -> CorrelatedParts:
        """For this design, whatever the law of the innovations."""
        timeline = Timeline.of(setting.design.rows, self.time, self.by, self.step)
        order, lags = timeline.series(setting.design.rows)
        linked = np.isfinite(lags)
        whole = bool(np.all(lags == np.rint(lags)))
        typical = float(np.median(lags[linked])) if linked.any() else 1.0
        rho = Rho("AR1", self.rho, -1.0 if whole else 0.0, 1.0, first=0.2 ** (1 / typical))
        if rho.learned and not linked.any():
            raise InputError(f"AR1: every group of {self.by} has one row, so there is no correlation to estimate.")
        first = np.arange(len(order)) - linked
        draws = partial(AR1Draws, timeline=timeline)
        variance = Variance(self.variance, setting)
        notes = (timeline.describe(whole),)
        return CorrelatedParts(variance, rho, Autoregression(order, lags), first, draws, notes)


class Autoregression(Recursion):
    """The lag is infinite at the start of a series."""

    @lean
    def set(self, rho: float) -> None:
        steps = self.steps
        known = 0.0
        gain = 0.0
        scale = 1.0
        for t, lag in enumerate(self.lags):
            if lag != known and lag < math.inf:
                known = lag
                gain = (rho if lag == np.rint(lag) else max(rho, 0.0)) ** lag
                scale = 1 / math.sqrt(max(1 - gain * gain, 1e-15))
            steps[1, t], steps[2, t] = (gain, scale) if lag < math.inf else (0.0, 1.0)


def _correlation(rho: Floats | float, lags: Floats) -> Floats:
    """rho ** lag. A negative rho has no meaning at a fractional lag, which then counts as unrelated."""
    whole = np.isfinite(lags) & (lags == np.rint(lags))
    return np.where(whole, rho, np.maximum(rho, 0.0)) ** lags


@dataclass(frozen=True)
class AR1Draws(CorrelatedDraws):
    """A new row is conditioned on its nearest training rows on both sides, which is exact."""

    timeline: Timeline

    def recursion(self, rows: Rows) -> Recursion:
        return Autoregression(*self.timeline.series(rows))

    def forecast(self, training: Rows, past: Callable[[], Floats], rows: Rows, draws: Ints) -> Forecast | None:
        series = self.timeline.series(training)
        near = self.timeline.neighbours(training, series, rows)
        if near is None:
            return None
        rho = self.rho[draws, None, None]
        errors = past()
        a = _correlation(rho, near.lag_before)
        b = _correlation(rho, near.lag_after)
        before = errors[:, :, series.order[near.before]]
        after = errors[:, :, series.order[near.after]]
        joint = 1 - (a * b) ** 2
        return Forecast((a * (1 - b**2) * before + b * (1 - a**2) * after) / joint, (1 - a**2) * (1 - b**2) / joint)
