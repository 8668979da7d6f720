"""The part of a mismeasured covariate's true value that follows an autoregression along the errors' series.

Where the errors are correlated in time, the slope comes mostly from changes between neighbours. The measurement error
is a larger share of those than of the covariate's whole variance, so the slope is corrected in full only if the true
value has a series too.

Its values are effects, one a row, under a flat prior. n further rows observe each of them as zero, with the
autoregression as their errors. That is the series' own prior, and it keeps the system sparse.
"""

import math

import numpy as np
from scipy.special import expit

from slabfit.base.arrays import Floats, Matrix, Vector
from slabfit.jit.kernels.special import sum_of_logs
from slabfit.jit.structs import lean
from slabfit.models.errors.ar1 import Autoregression
from slabfit.models.errors.correlated import Recursion
from slabfit.models.errors.timeline import Series
from slabfit.sampler.regression.filters import Filter, Reach
from slabfit.sampler.regression.mixed import Piece
from slabfit.sampler.regression.system import System

LEAST_CORRELATION = 0.5
"""At the median gap. A weaker one is a mixture with the independent part, which could not be told from the series."""


class BothFilters(Filter):
    """Two that act on different rows."""

    first: Filter
    second: Filter

    def __init__(self, first: Filter, second: Filter) -> None:
        self.first = first
        self.second = second

    @lean
    def apply(self, values: Matrix) -> None:
        self.first.apply(values)
        self.second.apply(values)

    def transposed(self, values: Floats) -> Floats:
        return self.first.transposed(self.second.transposed(values))


class SeriesPrior(Piece):
    """The errors of the rows from `offset` on. Its free parameters are the log of their standard deviation, which is
    half-t on the covariate's scale, and the logit of their correlation, which is uniform on its range."""

    start = np.array([math.log(0.5), 0.0])
    recursion: Recursion
    _offset: int

    def __init__(self, series: Series, offset: int) -> None:
        linked = np.isfinite(series.lags)
        self._offset = offset
        self.recursion = Autoregression(offset + series.order, series.lags / np.median(series.lags[linked]))
        self.reach = Reach(offset + series.order, offset + np.arange(len(linked)) - linked)

    @lean
    def evaluate(self, free: Vector, system: System) -> float:
        share = 1 / (1 + math.exp(-free[1]))
        self.recursion.set(LEAST_CORRELATION + (1 - LEAST_CORRELATION) * share)
        whitening = self.recursion.steps[2]
        scale = system.scale[self._offset :]
        for i in range(len(scale)):
            scale[i] *= math.exp(-free[0])
        if abs(free[1]) > 20:
            return -math.inf
        log_prior = free[0] - 2 * math.log1p(math.exp(2 * free[0]) / 3) + math.log(share * (1 - share))
        return log_prior + sum_of_logs(whitening) - len(scale) * free[0]


def series_parameters(free: Floats, unit: float) -> Floats:
    """(D, 2): the standard deviation in the covariate's units and the correlation, from `SeriesPrior`'s free ones."""
    correlation = LEAST_CORRELATION + (1 - LEAST_CORRELATION) * expit(free[:, 1])
    return np.column_stack((np.exp(free[:, 0]) * unit, correlation))
