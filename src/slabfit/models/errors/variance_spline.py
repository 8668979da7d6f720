"""An error variance that changes smoothly along a column."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from pandas.api.types import is_numeric_dtype

from slabfit.base.arrays import Floats, Ints, Matrix, Vector
from slabfit.base.exceptions import InputError
from slabfit.base.splines import Spline
from slabfit.data.design.rows import Rows
from slabfit.jit.kernels.products import add_to
from slabfit.jit.kernels.special import sum_of_logs
from slabfit.jit.structs import Shared, compiled
from slabfit.models.errors.protocols import ErrorModel, Noise, NoiseDraws, Precision
from slabfit.models.errors.variance import Variance
from slabfit.priors import InverseGaussian, require_prior
from slabfit.sampler.regression.system import System
from slabfit.sampler.setting import Setting

STEP_DF, STEP_SCALE = 3.0, 0.8
"""By default, neighbouring log coefficients differ by a Student t with these degrees of freedom and scale."""


@dataclass(frozen=True)
class VarianceSpline(ErrorModel):
    """The error variance is a cubic B-spline in a column, with positive coefficients.

    Beside another error model it gives the variance relative to its mean over the rows, and that model keeps
    its own `sigma2` or covariance.

    Attributes:
        z: The column.
        df: The number of B-splines. By default one for every ten rows, between 6 and 12.
        prior: `InverseGaussian` on each coefficient, in the units of the data, with evenly spaced knots: Jeong
            and Ghosal's form. By default the knots are at quantiles, the coefficients' mean has the default
            prior of `Normal`'s variance, and their logs follow a random walk with Student t steps (3 degrees of
            freedom, scale 0.8).
    """

    z: str
    df: int | None = None
    prior: InverseGaussian | None = None

    role = "spline"

    def __post_init__(self) -> None:
        require_prior(self, "prior", InverseGaussian, type(None))
        if self.df is not None and not isinstance(self.df, int | np.integer):
            raise InputError(f"VarianceSpline: df must be a whole number, not {self.df!r}.")

    def bind(self, setting: Setting, alone: bool) -> Noise:
        return _SplineNoise(self, setting, alone)


def _argument(rows: Rows, name: str) -> Floats:
    if name not in rows.table:
        raise InputError(f"The column {name} is needed, because the variance depends on it.")
    column = rows.table[name]
    if not is_numeric_dtype(column) or not np.isfinite(z := column.to_numpy(float, na_value=np.nan)).all():
        raise InputError(f"VarianceSpline: the column {name} must hold a finite number in every row.")
    return z


@dataclass(frozen=True)
class VarianceSplineDraws(NoiseDraws):
    """The B-spline coefficients, (D, df), of the variance in column `z`."""

    z: str
    spline: Spline
    coefficients: Floats

    def curve(self, at: Floats, draws: Ints) -> Floats:
        """This factor of the variance, (draws, len(at))."""
        return self.coefficients[draws] @ self.spline.basis(at).T

    def monitors(self) -> dict[str, Floats]:
        at = self.spline.low + (self.spline.high - self.spline.low) * self.spline.line()[1:-1]
        curve = self.curve(at, np.arange(len(self.coefficients)))
        return {f"The variance at {self.z} = {z:.4g}": curve[:, j] for j, z in enumerate(at)}

    def variance(self, rows: Rows, draws: Ints) -> Floats:
        return self.curve(_argument(rows, self.z), draws)[:, None]

    def precision(self, rows: Rows) -> Callable[[Ints], Precision]:
        basis = self.spline.basis(_argument(rows, self.z))
        return lambda draws: Precision.independent(basis @ self.coefficients[draws].mean(axis=0))


class _SplineNoise(Noise):
    """The free parameters are the logs of the coefficients."""

    _basis: Shared[Matrix]
    """(df, n)."""
    _shares: Shared[Vector]
    _level: Shared[Variance]
    _alone: bool
    _prior: Shared[Vector]
    """The inverse Gaussian's mean and shape, if that is the prior."""

    def __init__(self, model: VarianceSpline, setting: Setting, alone: bool) -> None:
        z = _argument(setting.design.rows, model.z)
        usual = min(max(len(z) // 10, 6), 12)
        name = f"VarianceSpline({model.z})"
        self._spline, self.notes = Spline.of(name, z, model.df, usual, even=model.prior is not None)
        self._z = model.z
        self._alone = alone
        self._basis = self._spline.basis(z).T
        self._level = Variance(None, setting)
        self._shares = self._basis.mean(axis=1)
        self._unit = self._level.unit if alone else 1.0
        self._prior = np.array([] if model.prior is None else [model.prior.mean, model.prior.shape]) / self._unit
        self.start = np.full(self._spline.size, math.log(self._level.first) if alone else 0.0)

    @compiled
    def evaluate(self, free: Vector, system: System) -> float:
        scale = system.scale
        variance = np.zeros(len(system.scale))
        log_prior = 0.0
        total = 0.0
        mean = 0.0
        for j in range(len(free)):
            coefficient = math.exp(free[j])
            add_to(variance, coefficient, self._basis[j])
            total += coefficient
            mean += self._shares[j] * coefficient
            if len(self._prior):
                log_prior -= (free[j] + self._prior[1] * (coefficient / self._prior[0] ** 2 + 1 / coefficient)) / 2
            elif j:
                log_prior -= (STEP_DF + 1) / 2 * math.log1p(((free[j] - free[j - 1]) / STEP_SCALE) ** 2 / STEP_DF)
        unit = 1.0 if self._alone else mean
        floor = self._level.floor if self._alone else 0.0
        too_small = False
        for i in range(len(scale)):
            scale[i] *= math.sqrt(unit / variance[i])
            too_small |= variance[i] < floor
        log_prior += 0.0 if len(self._prior) else self._level.log_prior(total / len(free))
        return -math.inf if too_small else log_prior + (len(scale) * math.log(unit) - sum_of_logs(variance)) / 2

    def finish(self, draws: dict[str, np.ndarray]) -> NoiseDraws:
        coefficients = np.exp(draws["free"])
        unit = self._unit if self._alone else 1 / (coefficients @ self._shares)[:, None]
        return VarianceSplineDraws(self._z, self._spline, coefficients * unit)
