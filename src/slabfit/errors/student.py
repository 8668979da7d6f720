"""Student t errors."""

import math
from dataclasses import dataclass

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.core.setting import Setting
from slabfit.core.slices import slice_step
from slabfit.errors.density import ErrorDensity, least_variance
from slabfit.errors.protocols import DensityDraws, ErrorModel, Noise, NoiseDraws, Precision, Regressors
from slabfit.errors.variance import Variance, VariancePrior, require_variance
from slabfit.exceptions import InputError
from slabfit.kernels.flips import flip, student_log_kernel
from slabfit.priors import Gamma, require_prior
from slabfit.sampler.protocols import Selection

DF_PRIOR = Gamma(2.0, 0.1)
LEAST_DF = 1.0
NORMAL_DF = 1e8
"""More degrees of freedom are computed as this many: the density is the same to eight digits, and rounding is not."""
FLIPS = 3.0
"""At full effort, the attempts at a flip for each candidate of a working set, over the density's components."""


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


def draw_weights(squares: Floats, df: float, rng: np.random.Generator) -> Floats:
    """The rows' gamma weights, given their squared errors in units of the scale."""
    return 2 * rng.standard_gamma((df + 1) / 2, len(squares)) / (df + squares)


def fisher_scoring(errors: Floats, sigma2: float, df: float) -> Precision:
    """The working regression of a t likelihood: equal weights, and each error replaced by its score over them."""
    score = (df + 1) * errors / (df * sigma2 + errors**2)
    information = max(float(np.mean(score**2)), 1e-100)
    return Precision.independent(1 / information, errors - score / information)


def flip_support(
    errors: Floats, regressors: Regressors, selection: Selection, masses: Floats, atoms: Floats, df: float,
    rng: np.random.Generator,
) -> Floats:  # fmt: skip
    """Move the coefficients under a density as `kernels.flips` describes it. Returns the new errors, (n,)."""
    attempts = math.ceil(FLIPS * selection.effort * len(selection.theta) / len(masses))
    return flip(errors[0], regressors.columns, masses, atoms, df, *selection.prior, attempts, selection.theta, rng)


class StudentNoise(Noise):
    """Each row has a gamma weight. The scale and the degrees of freedom move with the weights summed out."""

    stateful = True

    def __init__(self, model: StudentT, setting: Setting) -> None:
        self._variance = Variance(model.variance, setting)
        self._variance.floor = least_variance(setting)
        df = DF_PRIOR if model.df is None else model.df
        self._df_prior, self.df = (df, 4.0) if isinstance(df, Gamma) else (None, float(df))
        self.sigma2 = self._variance.first
        self._weights = (self.df + 1) / (self.df + setting.y[0] ** 2 / self.sigma2)
        self._masses, self._shift, self._scale = np.ones(setting.y.shape), 0.0, float(setting.scale[0])
        weights = setting.design.rows.weights
        self._roots = np.ones(setting.y.shape[1]) if weights is None else np.sqrt(weights / setting.weight_unit)
        self._shifts = model.centre == "mean" and (setting.centred or setting.design.intercept)

    def evaluate(self, free: Floats) -> tuple[float, Precision]:
        return 0.0, Precision.independent(self.sigma2 / self._weights)

    def update(self, errors: Floats, rng: np.random.Generator) -> None:
        own, learned = errors[0], self._variance.learned
        width = min(2.0, 8 / math.sqrt(len(own)))

        def log_density(sigma2: float, df: float) -> float:
            each = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - math.log(df * sigma2) / 2
            prior = self._variance.log_prior(sigma2) if learned else 0.0
            return prior + len(own) * each + student_log_kernel(own, sigma2, min(df, NORMAL_DF))

        if learned:
            log_sigma2 = slice_step(lambda x: log_density(math.exp(x), self.df), math.log(self.sigma2), width, rng)
            self.sigma2 = math.exp(log_sigma2)
        if (prior := self._df_prior) is not None:
            # sigma (1 + 1 / df) is orthogonal to df in the Fisher information, so df moves with that held.
            held = self.sigma2 * (1 + 1 / self.df) ** (2 * learned)

            def along(log_df: float) -> float:
                if not math.log(LEAST_DF) <= log_df < 15:
                    return -math.inf
                df = math.exp(log_df)
                return prior.shape * log_df - prior.rate * df + log_density(held / (1 + 1 / df) ** (2 * learned), df)

            self.df = math.exp(slice_step(along, math.log(self.df), 1.5, rng))
            self.sigma2 = held / (1 + 1 / self.df) ** (2 * learned)
        self._reweigh(own, rng)
        if self._shifts:
            # Rubin's Bayesian bootstrap: the mean of the errors' own law, not of the symmetric one that is fitted.
            shares = rng.standard_exponential(len(own)) * self._roots
            self._shift = float(shares @ own / (shares @ self._roots))

    def _reweigh(self, errors: Floats, rng: np.random.Generator) -> None:
        self._weights = draw_weights(errors**2 / self.sigma2, self.df, rng)

    def linearised(self, errors: Floats) -> Precision:
        return fisher_scoring(errors[0], self.sigma2, self.df)

    def holds(self, teamed: bool) -> bool:
        return True

    def loosen(self, errors: Floats, regressors: Regressors, selection: Selection, rng: np.random.Generator) -> None:
        atoms, df = np.array([[0.0], [self.sigma2]]), min(self.df, NORMAL_DF)
        self._reweigh(flip_support(errors, regressors, selection, self._masses, atoms, df, rng), rng)

    def record(self) -> dict[str, np.ndarray]:
        return {"shape": np.array([self.sigma2, self.df, self._shift])}

    def finish(self, draws: dict[str, np.ndarray]) -> NoiseDraws:
        scale, df = np.sqrt(draws["shape"][:, :1] * self._variance.unit), draws["shape"][:, 1]
        law = ErrorDensity(np.ones_like(scale), np.zeros_like(scale), scale, df)
        return StudentDraws(law, scale[:, 0], draws["shape"][:, 2] * self._scale if self._shifts else None)
