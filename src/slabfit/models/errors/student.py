"""Student t errors."""

import math
from dataclasses import dataclass
from typing import cast

import numpy as np

from slabfit.base.arrays import Floats, Indices, Ints, Matrix, Vector
from slabfit.base.exceptions import InputError
from slabfit.data.design.rows import Rows
from slabfit.jit.compiler import finite_kernel, lean_kernel
from slabfit.jit.kernels.special import log_positive
from slabfit.jit.structs import Shared, compiled, lean
from slabfit.models.errors.density import ErrorDensity, OwnShape, least_variance
from slabfit.models.errors.protocols import DensityDraws, ErrorModel, Noise, NoiseDraws, RowNoise
from slabfit.models.errors.variance import Variance, VariancePrior, require_variance
from slabfit.priors import Gamma, require_prior
from slabfit.sampler.engine.loop import Move
from slabfit.sampler.moves.flips import Flips
from slabfit.sampler.moves.free import Coordinates
from slabfit.sampler.setting import Setting
from slabfit.sampler.surrogate.likelihood import Likelihood, on_rows

DF_PRIOR = Gamma(2.0, 0.1)
LEAST_DF, FIRST_DF, MOST_DF = 1.0, 4.0, 3e6
"""A learned df starts at the second, and stays between the others."""
NORMAL_DF = 1e8
"""More degrees of freedom are computed as this many: the density is the same to eight digits, and rounding is not."""


@dataclass(frozen=True)
class StudentT(ErrorModel):
    """Errors with heavy tails. Beside `AR1` they are the innovations, and beside `VarianceSpline` their scale changes.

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

    def likelihood(self, setting: Setting) -> Likelihood:
        weights = setting.design.rows.weights
        precisions = np.ones(setting.y.shape[1]) if weights is None else weights / setting.weight_unit
        return StudentLikelihood(self, setting, setting.y[0].copy(), precisions)


@dataclass(frozen=True)
class StudentDraws(DensityDraws):
    """A single component at zero, about the bulk of the responses. The other fields are for `centre="mean"`."""

    shift: Floats | None
    """(D,): how far the mean lies above the bulk, in the average row."""
    slopes: Floats | None = None
    """(D, q): how that changes with the named columns, from their values `origin`."""
    origin: Floats | None = None
    shape: OwnShape | None = None

    def centre(self, draws: Ints) -> Floats:
        return super().centre(draws) if self.shift is None else -self.shift[draws, None, None]

    def centres(self, rows: Rows, draws: Ints) -> Floats:
        if self.slopes is None or self.origin is None:
            return self.centre(draws)
        return self.centre(draws) - (self.slopes[draws] @ (rows.named - self.origin).T)[:, None]

    @property
    def own_shape(self) -> OwnShape | None:
        return self.shape

    def nuisance(self) -> dict[str, Floats]:
        return {"sigma2": self.typical**2} | ({} if self.law.df is None else {"df": self.law.df})


@lean_kernel
def draw_weight(square: float, df: float, rng: np.random.Generator) -> float:
    """A row's gamma weight, given its squared error in units of the scale."""
    return 2 * rng.standard_gamma((df + 1) / 2) / (df + square)


@lean_kernel
def log_df_density(df: float, prior: Floats, rows: int) -> float:
    """The log prior density of log(df), plus the logs of the t's constants in so many rows."""
    if not LEAST_DF <= df < MOST_DF:
        return -math.inf
    constant = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - math.log(df) / 2
    return prior[0] * math.log(df) - prior[1] * df + rows * constant


def fisher_scoring(errors: Floats, sigma2: float, df: float) -> RowNoise:
    """The working regression of a t likelihood: equal weights, and each error replaced by its score over them."""
    score = (df + 1) * errors / (df * sigma2 + errors**2)
    information = max(float(np.mean(score**2)), 1e-100)
    return RowNoise(np.full(len(errors), math.sqrt(information)), errors - score / information)


@finite_kernel
def _student_densities(y: Floats, eta: Floats, precisions: Floats, sigma2: float, df: float, out: Floats) -> None:
    unit = 1 / (df * sigma2)
    for i in range(len(eta)):
        out[i] = -(df + 1) / 2 * log_positive(1 + unit * precisions[i] * (y[i] - eta[i]) ** 2)


class StudentLikelihood(Likelihood):
    """That of `y`, whose errors have the squared scales sigma2 / `precisions`.

    Its free parameters, each if it is learned, are log(sigma2 (1 + 1 / df)^2) and log(df). Those two are orthogonal in
    the Fisher information.
    """

    has_row_latents = True
    y: Vector
    precisions: Shared[Vector]
    variance: Shared[Variance]
    _known_df: float
    _df_prior: Shared[Vector]
    """The Gamma's shape and rate, if df is learned."""

    def __init__(self, model: StudentT, setting: Setting, y: Floats, precisions: Floats) -> None:
        self.y = y
        self.precisions = precisions
        self.variance = Variance(model.variance, setting)
        self.variance.floor = least_variance(setting)
        df = DF_PRIOR if model.df is None else model.df
        if isinstance(df, Gamma):
            self._df_prior = np.array([df.shape, df.rate])
        else:
            self._known_df = min(df, NORMAL_DF)
        self._stated_df = df
        first_df = self._known_df or FIRST_DF
        first_sigma2 = max(self.variance.first, 2 * self.variance.floor)
        start = [first_sigma2 * (1 + 1 / first_df) ** 2] if self.variance.learned else []
        if not self._known_df:
            start.append(first_df)
        super().__init__(np.zeros(len(y)), np.log(start))
        self.kept = np.zeros(2)

    @lean
    def df(self) -> float:
        return self._known_df if self._known_df else math.exp(self.free[len(self.free) - 1])

    @lean
    def sigma2(self) -> float:
        if not self.variance.learned:
            return self.variance.first
        return math.exp(self.free[0]) / (1 + 1 / self.df()) ** 2

    @compiled
    def densities(self, eta: Vector, rows: Indices, out: Vector) -> None:
        _student_densities(on_rows(self.y, rows), eta, on_rows(self.precisions, rows), self.sigma2(), self.df(), out)

    @compiled
    def derivatives(self, eta: Vector, rows: Indices, slope: Vector, curvature: Vector) -> None:
        y = on_rows(self.y, rows)
        precisions = on_rows(self.precisions, rows)
        df = self.df()
        spread = df * self.sigma2()
        for i in range(len(eta)):
            error = y[i] - eta[i]
            square = precisions[i] * error * error
            inverse = 1 / (spread + square)
            slope[i] = (df + 1) * precisions[i] * error * inverse
            curvature[i] = (df + 1) * precisions[i] * (spread - square) * inverse * inverse

    @lean
    def log_prior(self) -> float:
        n = len(self.y)
        sigma2 = self.sigma2()
        total = self.variance.log_prior(sigma2) - n * math.log(sigma2) / 2
        if self._known_df:
            return total
        return total + log_df_density(self.df(), self._df_prior, n)

    @lean
    def draw_row_latents(
        self, eta: Vector, rows: Indices, weights: Vector, responses: Vector, rng: np.random.Generator
    ) -> None:
        sigma2 = self.sigma2()
        df = self.df()
        for k in range(len(rows)):
            i = rows[k]
            precision = self.precisions[i] / sigma2
            weights[k] = precision * draw_weight(precision * (self.y[i] - eta[i]) ** 2, df, rng)
            responses[k] = self.y[i]

    @lean
    def observe_draw(self, rng: np.random.Generator) -> None:
        self.kept[0] = self.sigma2()
        self.kept[1] = self.df()

    def working_regression(self) -> tuple[Floats, Floats]:
        root = np.sqrt(self.precisions)
        working = fisher_scoring((self.y - self.eta) * root, self.sigma2(), self.df())
        return (working.scale * root) ** 2, self.y - working.offset / root

    def expected_events(self) -> None:
        return None

    def rough_information(self) -> Floats:
        return self.precisions

    def finish(self, draws: dict[str, np.ndarray]) -> NoiseDraws:
        sigma2, df = draws["kept"].T
        if not isinstance(self._stated_df, Gamma):
            df = np.full(len(df), float(self._stated_df))
        ones = np.ones((len(df), 1))
        scale = np.sqrt(sigma2 * self.variance.unit)
        law = ErrorDensity(ones, 0 * ones, scale[:, None], df)
        return StudentDraws(law, scale, None)


class StudentNoise(RowNoise):
    """For errors that other pieces of the model change: every row has a gamma weight, and there is no surrogate."""

    stateful = True
    likelihood: StudentLikelihood
    """Its `y` holds the errors, times the root of the row weights."""
    _parameters: Move
    _roots: Shared[Vector]

    def __init__(self, model: StudentT, setting: Setting) -> None:
        self.collapsed = _StudentFlips
        self.likelihood = cast(StudentLikelihood, model.likelihood(setting))
        self._roots = np.sqrt(self.likelihood.precisions)
        self._parameters = Coordinates(self.likelihood)
        df = self.likelihood.df()
        super().__init__(np.sqrt((df + 1) / (df * self.likelihood.sigma2() + setting.y[0] ** 2)))
        self.kept = np.zeros(2)

    @lean
    def update(self, errors: Matrix, rng: np.random.Generator) -> None:
        likelihood = self.likelihood
        for i in range(len(likelihood.y)):
            likelihood.y[i] = errors[0, i] / self._roots[i]
        likelihood.changed()
        self._parameters.step(rng)
        self.reweigh(errors[0], rng)
        likelihood.observe_draw(rng)
        for k in range(len(self.kept)):
            self.kept[k] = likelihood.kept[k]

    @lean
    def reweigh(self, errors: Vector, rng: np.random.Generator) -> None:
        """Draw the weights."""
        sigma2 = self.likelihood.sigma2()
        df = self.likelihood.df()
        scale = self.scale
        for i in range(len(scale)):
            scale[i] = math.sqrt(draw_weight(errors[i] ** 2 / sigma2, df, rng) / sigma2)

    def linearised(self, errors: Floats) -> RowNoise:
        return fisher_scoring(errors[0], self.likelihood.sigma2(), self.likelihood.df())

    def finish(self, draws: dict[str, np.ndarray]) -> NoiseDraws:
        return self.likelihood.finish(draws)


class _StudentFlips(Flips):
    noise: StudentNoise

    @lean
    def step(self, rng: np.random.Generator) -> None:
        model = self.source.model
        self.atoms[1, 0] = self.noise.likelihood.sigma2()
        self.df = self.noise.likelihood.df()
        model.find_errors()
        self.flip(model.errors[0], rng)
        self.noise.reweigh(model.errors[0], rng)
        model.changed()
