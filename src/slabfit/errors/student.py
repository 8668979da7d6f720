"""Student t errors."""

import math
from dataclasses import dataclass

import numpy as np

from slabfit.arrays import Floats, Ints, Matrix, Vector
from slabfit.core.setting import Setting
from slabfit.core.slices import Density
from slabfit.errors.density import ErrorDensity, least_variance
from slabfit.errors.protocols import DensityDraws, ErrorModel, Noise, NoiseDraws, RowNoise
from slabfit.errors.variance import Variance, VariancePrior, require_variance
from slabfit.exceptions import InputError
from slabfit.kernels.compiler import lean_kernel
from slabfit.kernels.structs import Shared, compiled, lean
from slabfit.moves.flips import Flips, student_log_kernel
from slabfit.priors import Gamma, require_prior

DF_PRIOR = Gamma(2.0, 0.1)
LEAST_DF = 1.0
NORMAL_DF = 1e8
"""More degrees of freedom are computed as this many: the density is the same to eight digits, and rounding is not."""


@dataclass(frozen=True)
class StudentT(ErrorModel):
    """Independent errors with heavy tails.

    Attributes:
        df: The degrees of freedom: a known number, or a `Gamma` prior, which is cut off below 1. By default
            `Gamma(2, 0.1)`.
        variance: `sigma2`, the square of the scale, as for `Normal`.
        centre: What the intercept and the predictions estimate if the errors are skewed: the `"bulk"` of the
            responses, or their `"mean"`. The other coefficients are the same either way.
    """

    df: float | Gamma | None = None
    variance: VariancePrior = None
    centre: str = "bulk"

    role = "density"

    def __post_init__(self) -> None:
        require_prior(self, "df", Gamma, type(None), number=True)
        require_variance(self)
        if self.centre not in ("bulk", "mean"):
            raise InputError(f'StudentT: centre must be "bulk" or "mean", not {self.centre!r}.')

    def bind(self, setting: Setting, alone: bool) -> Noise:
        return StudentNoise(self, setting)


@dataclass(frozen=True)
class StudentDraws(DensityDraws):
    """A single component at zero. `shift`, (D,), is the errors' mean, if that is to be part of the intercept."""

    shift: Floats | None

    def centre(self, draws: Ints) -> Floats:
        return super().centre(draws) if self.shift is None else -self.shift[draws, None, None]

    def nuisance(self) -> dict[str, Floats]:
        return {"sigma2": self.typical**2} | ({} if self.law.df is None else {"df": self.law.df})


@lean_kernel
def draw_weight(square: float, df: float, rng: np.random.Generator) -> float:
    """A row's gamma weight, given its squared error in units of the scale."""
    return 2 * rng.standard_gamma((df + 1) / 2) / (df + square)


def fisher_scoring(errors: Floats, sigma2: float, df: float) -> RowNoise:
    """The working regression of a t likelihood: equal weights, and each error replaced by its score over them."""
    score = (df + 1) * errors / (df * sigma2 + errors**2)
    information = max(float(np.mean(score**2)), 1e-100)
    return RowNoise(np.full(len(errors), math.sqrt(information)), errors - score / information)


class _Shape(Density):
    """Of log sigma2 or, if `held` is positive, of log df, with the weights summed out. It moves to each point tried."""

    sigma2: float
    df: float
    variance: Shared[Variance]
    df_prior: Shared[Vector]
    """The Gamma's shape and rate, if df is learned."""
    errors: Vector
    held: float
    """sigma (1 + 1 / df) is orthogonal to df in the Fisher information, so df moves with its square held."""

    @lean
    def log_density(self, x: float) -> float:
        total = 0.0
        if not self.held:
            self.sigma2 = math.exp(x)
        elif math.log(LEAST_DF) <= x < 15:
            self.df = math.exp(x)
            self.sigma2 = self.held / (1 + 1 / self.df) ** (2 * self.variance.learned)
            total = self.df_prior[0] * x - self.df_prior[1] * self.df
            # Only here: beside a huge known df, these would swamp the terms that vary.
            total += len(self.errors) * (math.lgamma((self.df + 1) / 2) - math.lgamma(self.df / 2) - x / 2)
        else:
            return -math.inf
        sigma2, df = self.sigma2, self.df
        total -= len(self.errors) * math.log(sigma2) / 2
        return total + self.variance.log_prior(sigma2) + student_log_kernel(self.errors, sigma2, min(df, NORMAL_DF))


class StudentNoise(RowNoise):
    """Each row has a gamma weight. The scale and the degrees of freedom move with the weights summed out."""

    stateful = True
    shape: _Shape
    _roots: Shared[Vector]
    """Of the row weights, if the errors' mean is wanted."""

    def __init__(self, model: StudentT, setting: Setting) -> None:
        self.collapsed = _StudentFlips
        self.shape = shape = _Shape()
        shape.variance, df = Variance(model.variance, setting), DF_PRIOR if model.df is None else model.df
        shape.variance.floor, shape.sigma2 = least_variance(setting), shape.variance.first
        shape.df_prior, shape.df = (np.array([df.shape, df.rate]), 4.0) if isinstance(df, Gamma) else (np.zeros(0), df)
        super().__init__(np.sqrt((shape.df + 1) / (shape.df * shape.sigma2 + setting.y[0] ** 2)))
        self.kept, self._unit, weights = np.zeros(3), float(setting.scale[0]), setting.design.rows.weights
        if model.centre == "mean" and (setting.centred or setting.design.intercept):
            self._roots = np.ones(setting.y.shape[1]) if weights is None else np.sqrt(weights / setting.weight_unit)

    @compiled
    def update(self, errors: Matrix, rng: np.random.Generator) -> None:
        shape, own, shift, total = self.shape, errors[0], 0.0, 1e-300
        shape.errors, shape.held = own, 0.0
        if shape.variance.learned:
            x = math.log(shape.sigma2)
            shape.slice(x, min(2.0, 8 / math.sqrt(len(own))), shape.log_density(x), rng)
        if len(shape.df_prior):
            x, shape.held = math.log(shape.df), shape.sigma2 * (1 + 1 / shape.df) ** (2 * shape.variance.learned)
            shape.slice(x, 1.5, shape.log_density(x), rng)
        self.reweigh(own, rng)
        # Rubin's Bayesian bootstrap: the mean of the errors' own law, not of the symmetric one that is fitted.
        for i, root in enumerate(self._roots):
            share = rng.standard_exponential() * root
            shift, total = shift + share * own[i], total + share * root
        self.kept[0], self.kept[1], self.kept[2] = shape.sigma2, shape.df, shift / total

    @lean
    def reweigh(self, errors: Vector, rng: np.random.Generator) -> None:
        """Draw the weights."""
        sigma2, df, scale = self.shape.sigma2, self.shape.df, self.scale
        for i in range(len(scale)):
            scale[i] = math.sqrt(draw_weight(errors[i] ** 2 / sigma2, df, rng) / sigma2)

    def linearised(self, errors: Floats) -> RowNoise:
        return fisher_scoring(errors[0], self.shape.sigma2, self.shape.df)

    def finish(self, draws: dict[str, np.ndarray]) -> NoiseDraws:
        (sigma2, df, shift), ones = draws["kept"].T, np.ones((len(draws["kept"]), 1))
        scale = np.sqrt(sigma2 * self.shape.variance.unit)
        law = ErrorDensity(ones, 0 * ones, scale[:, None], df)
        return StudentDraws(law, scale, shift * self._unit if len(self._roots) else None)


class _StudentFlips(Flips):
    noise: StudentNoise

    @lean
    def step(self, rng: np.random.Generator) -> None:
        model = self.source.model
        self.atoms[1, 0], self.df = self.noise.shape.sigma2, min(self.noise.shape.df, NORMAL_DF)
        model.find_errors()
        self.flip(model.errors[0], rng)
        self.noise.reweigh(model.errors[0], rng)
        model.changed()
