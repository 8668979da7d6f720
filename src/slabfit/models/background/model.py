"""How the sampler takes a background.

By itself it is the K of its candidates, and `kinship/` samples it. Beside another K its leading axes are a dense term.
"""

import math

import numpy as np

from slabfit.base.arrays import Floats, Ints, Vector
from slabfit.data.design.design import Design
from slabfit.jit.structs import lean
from slabfit.models.background.axes import principal_axes
from slabfit.models.background.draws import BackgroundDraws
from slabfit.models.kinship.polygenic import PolygenicDraws
from slabfit.models.kinship.rotated import Relatedness
from slabfit.models.terms.protocols import Term
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.regression.system import System
from slabfit.sampler.setting import Setting

MOST_AXES, HELD = 64, 0.99
"""A dense term has the fewest axes that hold this share of the candidates' variance, and at most so many."""
POLYGENIC = 0.5
"""A typical polygenic variance, over that of the noise."""


def usual_variance(design: Design, noise_variance: float) -> float | None:
    """A region's part of a typical polygenic variance, if K leaves it out and so many rows could notice it."""
    share = 0.0 if design.kinship is None else design.kinship.region_share * POLYGENIC
    return share * noise_variance if share * len(design.rows) >= 1 else None


class Background:
    """That of some candidates. `response_variance` is zero where the response has no scale of its own.

    With a `usual` variance it only stands in for a part of K, and is expected to be as small as that.
    """

    def __init__(self, setting: Setting, columns: Ints, response_variance: float, usual: float | None) -> None:
        self._usual = usual
        self._setting = setting
        self._response_variance = response_variance
        self._axes, self._spectrum = principal_axes(setting, columns)
        self._is_whole = True

    @property
    def relatedness(self) -> Relatedness:
        """Its K."""
        loadings, values = self._spectrum
        return Relatedness(loadings, values, np.arange(len(loadings)))

    def as_term(self, reference: float) -> "AxesTerm":
        """Keep only the leading axes. `reference` is a typical residual variance."""
        loadings, values = self._spectrum
        count = min(int(np.searchsorted(np.cumsum(values), HELD * values.sum())) + 1, MOST_AXES)
        self._axes = self._axes.leading(count)
        self._is_whole = False
        columns = np.ascontiguousarray(loadings[:, :count].T, np.float64)
        return AxesTerm(columns, reference, self._usual, self._setting.scale[0])

    def finish(self, draws: PolygenicDraws) -> BackgroundDraws:
        """From the draws of the effects along the axes."""
        share = draws.variance / np.maximum(draws.variance + draws.residual, self._response_variance)
        rows = len(self._spectrum.loadings)
        return BackgroundDraws.of(
            self._axes, draws.effects, variance=draws.variance, share=share, is_whole=self._is_whole, fitted_rows=rows
        )


class AxesTerm(Term):
    """Its free parameter is the log of the effects' variance v.

    `v / (v + reference)` is uniform, or else v is exponential with a `usual` mean. Among closely linked variants, any
    heavier tail would let the background take a real effect for its own.
    """

    _reference: float
    _usual: float

    def __init__(self, columns: Floats, reference: float, usual: float | None, scale: float) -> None:
        self.columns = columns
        self._reference = reference
        self._usual = usual or 0.0
        self._scale = scale
        first = usual or reference / 20
        self.start = np.log([first])
        self.set_precision(np.full((1, len(columns)), 1 / first))

    @lean
    def evaluate(self, free: Vector, system: System) -> float:
        variance = math.exp(free[0])
        precision = self.precision
        for k in range(len(precision)):
            precision[k] = 1 / variance
        log_prior = -variance / self._usual if self._usual else -2 * math.log(variance + self._reference)
        return (1 - len(precision) / 2) * free[0] + log_prior

    def finish(self, draws: Record) -> PolygenicDraws:
        variance = np.exp(draws["free"][:, 0]) * self._scale**2
        residual = np.full(len(variance), self._reference * self._scale**2)
        return PolygenicDraws(draws["effects"][:, 0] * self._scale, variance, residual)
