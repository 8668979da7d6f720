"""First-order moving-average errors."""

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
    Serial,
    run_starts,
)
from slabfit.models.errors.protocols import Forecast, Noise
from slabfit.models.errors.timeline import Timeline
from slabfit.models.errors.variance import Variance
from slabfit.sampler.setting import Setting

MEMORY = 64
"""A forecast conditions on at most this many training rows on each side."""


@dataclass(frozen=True)
class MA1(Serial):
    """Errors with correlation `rho` at lag 1 within a group, and none beyond.

    Attributes:
        time: A column of numbers, dates or an ordered category. Without it, the order of the rows.
        by: The grouping column. Without it, all rows are one series.
        rho: A known number, `Uniform` or `BoundaryDecay`. By default uniform on (-1/2, 1/2).
        step: The length of one lag, as for `AR1`.
        variance: The marginal variance, as for `Normal`.
    """

    def bind(self, setting: Setting, alone: bool) -> Noise:
        timeline = Timeline.of(setting.design.rows, self.time, self.by, self.step)
        order, lags = timeline.series(setting.design.rows)
        if lags.min() < 1:
            raise InputError(
                f"MA1: some rows are less than one lag of {timeline.step:g} apart in {self.time}. "
                "Give a smaller step=, or use AR1, which takes times off a grid."
            )
        if not np.any(lags == 1):
            raise InputError(
                f"MA1: no pair of rows in a group is at lag 1 (a step of {timeline.step:g}), so the data say "
                "nothing about rho. Give the step= at which neighbours lie."
            )
        return CorrelatedNoise(
            Variance(self.variance, setting),
            Rho("MA1", self.rho, -0.5, 0.5),
            _MovingAverage(order, lags),
            run_starts(lags == 1),
            partial(MA1Draws, timeline=timeline),
            (timeline.describe(whole=True),),
        )


class _MovingAverage(Recursion):
    """The innovations algorithm. The variance soon settles, and its steps are then reused."""

    @lean
    def set(self, rho: float) -> None:
        steps = self.steps
        variance = 1.0
        known = 0.0
        gain = 0.0
        scale = 1.0
        for t, lag in enumerate(self.lags):
            if lag != 1:
                variance = 1.0
                known = 0.0
                gain = 0.0
                scale = 1.0
            elif variance != known:
                known = variance
                gain = rho / variance
                variance = 1 - gain * rho
                scale = 1 / math.sqrt(variance)
            steps[0, t] = -gain
            steps[1, t] = gain
            steps[2, t] = scale


@dataclass(frozen=True)
class MA1Draws(CorrelatedDraws):
    """A new row is conditioned on the unbroken runs of training rows that touch it."""

    timeline: Timeline

    def recursion(self, rows: Rows) -> Recursion:
        return _MovingAverage(*self.timeline.series(rows))

    def forecast(self, training: Rows, past: Callable[[], Floats], rows: Rows, draws: Ints) -> Forecast | None:
        series = self.timeline.series(training)
        near = self.timeline.neighbours(training, series, rows)
        if near is None:
            return None
        rho = self.rho[draws, None, None]
        errors = past()[:, :, series.order]
        run = run_starts(series.lags == 1)
        first = run[near.before]
        last = np.searchsorted(run, run[near.after], side="right") - 1
        shape = (len(draws), 1, len(rows))
        mean = np.zeros(shape)
        share = np.ones(shape)
        for nearest, direction, length in (
            (near.before, -1, (near.before - first + 1) * (near.lag_before == 1)),
            (near.after, 1, (last - near.after + 1) * (near.lag_after == 1)),
        ):
            prediction = np.zeros(shape)
            variance = np.ones(shape)
            for depth in reversed(range(min(length.max(), MEMORY))):
                gain = rho / variance * (depth < length)
                prediction = gain * (errors.take(nearest + direction * depth, axis=2, mode="clip") - prediction)
                variance = 1 - gain * rho
            mean = mean + prediction
            share = share + variance - 1
        return Forecast(mean, np.maximum(share, 0.0))
