"""How the sampler takes a background.

By itself it is the K of its candidates, and `kinship/` samples it. Beside another K its leading axes are a dense term.
"""

import math

import numpy as np

from slabfit.base.arrays import Floats, Ints, Vector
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


class Background:
    """That of some candidates. `response_variance` is zero where the response has no scale of its own."""

    def __init__(self, setting: Setting, columns: Ints, response_variance: float) -> None:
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
        return AxesTerm(np.ascontiguousarray(loadings[:, :count].T, np.float64), reference, self._setting.scale[0])

    def finish(self, draws: PolygenicDraws) -> BackgroundDraws:
        """From the draws of the effects along the axes."""
        share = draws.variance / np.maximum(draws.variance + draws.residual, self._response_variance)
        rows = len(self._spectrum.loadings)
        return BackgroundDraws.of(
            self._axes, draws.effects, variance=draws.variance, share=share, is_whole=self._is_whole, fitted_rows=rows
        )


class AxesTerm(Term):
    """Its free parameter is the log of the effects' variance v, and `v / (v + reference)` is uniform."""

    _reference: float

    def __init__(self, columns: Floats, reference: float, scale: float) -> None:
        self.columns = columns
        self._reference = reference
        self._scale = scale
        self.start = np.log([reference / 20])
        self.set_precision(np.full((1, len(columns)), 20 / reference))

    @lean
    def evaluate(self, free: Vector, system: System) -> float:
        variance = math.exp(free[0])
        precision = self.precision
        for k in range(len(precision)):
            precision[k] = 1 / variance
        return (1 - len(precision) / 2) * free[0] - 2 * math.log(variance + self._reference)

    def finish(self, draws: Record) -> PolygenicDraws:
        variance = np.exp(draws["free"][:, 0]) * self._scale**2
        residual = np.full(len(variance), self._reference * self._scale**2)
        return PolygenicDraws(draws["effects"][:, 0] * self._scale, variance, residual)
