"""Independent normal errors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.core.setting import Setting
from slabfit.design.rows import Rows
from slabfit.errors.covariance import CovarianceNoise, Layout
from slabfit.errors.protocols import ErrorModel, Noise, NoiseDraws, Precision
from slabfit.errors.variance import Variance, VariancePrior, require_variance
from slabfit.kernels.special import draw_variance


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
    def __init__(self, variance: Variance) -> None:
        self.factor = self._variance = variance
        self.start = variance.start

    def evaluate(self, free: Floats) -> tuple[float, Precision]:
        log_prior, variance = self._variance.evaluate(free)
        return log_prior, Precision.independent(variance)

    def finish(self, draws: dict[str, np.ndarray]) -> NoiseDraws:
        return NormalDraws(self._variance.finish(draws["free"]))


class _Several(CovarianceNoise):
    def __init__(self, setting: Setting, variances: list[Variance]) -> None:
        super().__init__(setting, Layout.of(setting, None, None), correlated=False)
        self._variances, self._observed = variances, setting.observed
        self.set(np.diag([variance.first for variance in variances]))

    def update(self, errors: Floats, rng: np.random.Generator) -> None:
        if self._variances[0].learned:
            squares, counts = np.sum(errors**2, axis=1, where=self._observed), self._observed.sum(axis=1)
            drawn = [
                draw_variance(v.shape - count / 2, v.rate, v.scale + square / 2, v.floor, rng)
                for v, count, square in zip(self._variances, counts, squares, strict=True)
            ]
            self.set(np.diag(drawn))
