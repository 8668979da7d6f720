"""An error variance that changes smoothly along a column."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from pandas.api.types import is_numeric_dtype

from slabfit.arrays import Floats, Ints
from slabfit.core.setting import Setting
from slabfit.core.splines import Spline
from slabfit.design.rows import Rows
from slabfit.errors.protocols import ErrorModel, Noise, NoiseDraws, Precision
from slabfit.errors.variance import Variance
from slabfit.exceptions import InputError
from slabfit.priors import InverseGaussian, require_prior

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

    def __init__(self, model: VarianceSpline, setting: Setting, alone: bool) -> None:
        z = _argument(setting.design.rows, model.z)
        usual = min(max(len(z) // 10, 6), 12)
        name = f"VarianceSpline({model.z})"
        self._spline, self.notes = Spline.of(name, z, model.df, usual, even=model.prior is not None)
        self._z, self._prior, self._alone = model.z, model.prior, alone
        self._basis, self._level = np.asfortranarray(self._spline.basis(z)), Variance(None, setting)
        self._shares = self._basis.mean(axis=0)
        self._unit = self._level.unit if alone else 1.0
        self.start = np.full(self._spline.size, math.log(self._level.first) if alone else 0.0)

    def evaluate(self, free: Floats) -> tuple[float, Precision]:
        coefficients = np.exp(free)
        if self._prior is None:
            # Plain Python is faster than NumPy on so few numbers.
            steps = (((b - a) / STEP_SCALE) ** 2 for a, b in pairwise(free.tolist()))
            log_prior = self._level.log_prior(sum(coefficients.tolist()) / len(free))
            log_prior -= (STEP_DF + 1) / 2 * sum(math.log1p(square / STEP_DF) for square in steps)
        else:
            mean, shape = self._prior.mean / self._unit, self._prior.shape / self._unit
            log_prior = -np.sum(free + shape * (coefficients / mean**2 + 1 / coefficients)) / 2
        if not self._alone:
            coefficients = coefficients / (self._shares @ coefficients)
        variance = self._basis @ coefficients
        too_small = self._alone and variance[variance.argmin()] < self._level.floor
        return -math.inf if too_small else float(log_prior), Precision.independent(variance)

    def finish(self, draws: dict[str, np.ndarray]) -> NoiseDraws:
        coefficients = np.exp(draws["free"])
        unit = self._unit if self._alone else 1 / (coefficients @ self._shares)[:, None]
        return VarianceSplineDraws(self._z, self._spline, coefficients * unit)
