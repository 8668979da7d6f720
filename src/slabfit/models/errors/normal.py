"""Independent normal errors."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from slabfit.base.arrays import Floats, Ints, Matrix, Vector
from slabfit.data.design.rows import Rows
from slabfit.jit.kernels.special import draw_variance
from slabfit.jit.structs import Shared, compiled, lean
from slabfit.models.errors.covariance import CovarianceNoise, VectorLayout
from slabfit.models.errors.protocols import ErrorModel, Noise, NoiseDraws, Precision
from slabfit.models.errors.variance import Variance, VariancePrior, require_variance
from slabfit.sampler.regression.system import System
from slabfit.sampler.setting import Setting


@dataclass(frozen=True)
class Normal(ErrorModel):
    """Independent normal errors; with several responses, one variance each.

    Attributes:
        variance: A known number, `InverseGamma` or `Gamma`, in the units of the data. By default a gamma
            about the variance that the named terms leave: `Gamma(2, 2)` times it if the candidates could fit the
            response exactly, and the vaguer the fewer they are.
    """

    variance: VariancePrior = None

    role = "independent"
    several_responses = True

    def __post_init__(self) -> None:
        require_variance(self)

    def bind(self, setting: Setting, alone: bool) -> Noise:
        variances = [Variance(self.variance, setting, r) for r in range(len(setting.y))]
        return _Single(variances[0]) if len(variances) == 1 else _Several(setting, variances)


@dataclass(frozen=True)
class NormalDraws(NoiseDraws):
    """One response's variance, (D,)."""

    sigma2: Floats

    def nuisance(self) -> dict[str, Floats]:
        return {"sigma2": self.sigma2}

    def variance(self, rows: Rows, draws: Ints) -> Floats:
        return self.sigma2[draws, None, None]

    def precision(self, rows: Rows) -> Callable[[Ints], Precision]:
        return lambda draws: Precision.independent(float(self.sigma2[draws].mean()))


class _Single(Noise):
    _variance: Shared[Variance]

    def __init__(self, variance: Variance) -> None:
        self.factor = self._variance = variance
        self.start = variance.start

    @lean
    def evaluate(self, free: Vector, system: System) -> float:
        variance = self._variance.value(free)
        scale = system.scale
        for i in range(len(scale)):
            scale[i] *= 1 / math.sqrt(variance)
        return self._variance.log_prior(variance) - len(scale) * math.log(variance) / 2

    def finish(self, draws: dict[str, np.ndarray]) -> NoiseDraws:
        return NormalDraws(self._variance.finish(draws["free"]))


class _Several(CovarianceNoise):
    _variances: Shared[list[Variance]]

    def __init__(self, setting: Setting, variances: list[Variance]) -> None:
        super().__init__(setting, VectorLayout.of(setting, None, None), correlated=False)
        self._variances = variances
        self.set(np.diag([variance.first for variance in variances]))

    @compiled
    def update(self, errors: Matrix, rng: np.random.Generator) -> None:
        covariance = self.covariance.copy()
        observed = self.observed
        for r, prior in enumerate(self._variances):
            count = 0
            squares = 0.0
            for i in range(len(observed)):
                count += observed[i, r]
                squares = squares + observed[i, r] * errors[r, i] ** 2
            if prior.learned:
                shape = prior.shape - count / 2
                scale = prior.scale + squares / 2
                covariance[r, r] = draw_variance(shape, prior.rate, scale, prior.floor, rng)
        self.set(covariance)
