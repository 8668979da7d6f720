"""The nuisance of each of the papers' models: how to draw it, fit it, and read it from a posterior.

In Jeong and Ghosal's (1), subject i has the response `X_i theta + xi_i + e_i`, with `e_i ~ Normal(0,
Delta_i)`. Examples and theorems are theirs unless said otherwise.
"""

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import stats

from slabfit.base.arrays import Floats
from slabfit.data.design.rows import Rows
from slabfit.models.errors.ar1 import AR1
from slabfit.models.errors.compound import CompoundSymmetry
from slabfit.models.errors.graphical import Graphical
from slabfit.models.errors.ma1 import MA1
from slabfit.models.errors.mixture import SymmetricMixture
from slabfit.models.errors.normal import Normal
from slabfit.models.errors.protocols import ErrorModel
from slabfit.models.errors.unstructured import Unstructured
from slabfit.models.errors.variance_spline import VarianceSpline
from slabfit.priors import (
    BoundaryDecay,
    BoundedGraphPrior,
    Gaussian,
    InverseGamma,
    InverseGaussian,
    InverseWishart,
    MeasurementPrior,
    MixturePrior,
)

VARIANCE_PRIOR = InverseGamma(1.0, 1.0)
SPLINE_ORDER = 4
"""Of cubic B-splines. The theorems allow no greater smoothness."""


class MeanAndCovariance(NamedTuple):
    """xi, (n, m), and Delta, (n or 1, m, m)."""

    mean: Floats
    covariance: Floats


class Scenario:
    """One model's nuisance, for n subjects. `papers` chooses the papers' priors over slabfit's defaults.

    Attributes:
        truth: The true moments.
        observed: (n, m): the entries that exist. The rest are missing.
        is_row: (n, m): the entries that are rows of the table, which the candidates act on.
        values: (n, m): xi + e.
        columns: Further columns of the table, each broadcastable to (n, m).
        terms: The formula's terms beside the candidates.
        options: Arguments for `fit`.
    """

    larger: ClassVar[tuple[int, ...]] = ()
    """Larger dimensions for the studies to try, where the theorem lets the nuisance grow."""
    exponent: ClassVar[float] = 1.1
    """A4 of the papers' size prior."""
    least: ClassVar[int] = 2
    """The smallest dimension, or 0 if the nuisance has none to choose."""
    width: ClassVar[float] = 1
    """Rows to a subject, on average, at the usual dimension."""
    has_intercept: ClassVar[bool] = False
    """Whether the paper's form has one."""

    def __init__(self, n: int, dimension: int | None, papers: bool, rng: np.random.Generator) -> None:
        self.n = n
        self.dimension = dimension
        self.papers = papers
        self.rng = rng
        self.columns: dict[str, np.ndarray] = {}
        self.terms: list[str] = []
        self.options: dict[str, Any] = {"errors": Normal()}
        self.truth = self.describe()
        self.observed = np.ones(self.truth.mean.shape, bool)
        self.is_row = self.observed.copy()
        self.values = self.truth.mean + self.errors()
        self.observe()

    def describe(self) -> MeanAndCovariance:
        """Set `columns`, `terms` and `options`, and return the true moments."""
        raise NotImplementedError

    def errors(self) -> Floats:
        """Draw e, (n, m)."""
        normals = self.rng.standard_normal((*self.truth.mean.shape, 1))
        return (np.linalg.cholesky(self.truth.covariance) @ normals)[..., 0]

    def observe(self) -> None:
        """Decide what the table shows of `values`, where it is not all of them."""

    def padded(self, covariance: Floats) -> Floats:
        """Each subject's covariance, (n, m, m), with the identity in place of what is missing."""
        seen = self.observed[:, :, None] & self.observed[:, None, :]
        return np.where(seen, covariance, np.eye(seen.shape[1]))

    def score(self) -> Floats:
        """The slope of the true log likelihood in each subject's mean, (n, m)."""
        errors = (self.values - self.truth.mean) * self.observed
        return np.linalg.solve(self.padded(self.truth.covariance), errors[..., None])[..., 0]

    def moments(self, posterior: Any, rows: Rows, draw: int) -> MeanAndCovariance:
        """The moments at one draw of a posterior for this scenario."""
        mean = np.zeros(self.is_row.shape)
        for term in self.mean_terms(posterior):
            mean[self.is_row] += term.mean(rows, np.array([draw]))[0, 0]
        return MeanAndCovariance(mean, self.covariance(posterior, rows, draw))

    def mean_terms(self, posterior: Any) -> Any:
        """The terms that belong to xi."""
        return posterior.terms

    def covariance(self, posterior: Any, rows: Rows, draw: int) -> Floats:
        """Delta at one draw."""
        return posterior.noise.law.variance(rows, np.array([draw])).reshape(-1, 1, 1)

    def long_form(self, m: int) -> Floats:
        """Add the columns `subject` and `visit`. Returns zeros, (n, m)."""
        self.columns |= {"subject": np.arange(self.n)[:, None], "visit": np.arange(m)}
        return np.zeros((self.n, m))

    def parameters(self) -> int:
        """The size of the nuisance, where the theorem lets it grow."""
        return 1

    def nuisance_size(self, p: int) -> float:
        """The least s* of Theorem 1: n eps^2 / log p, with the eps of the model's own theorem."""
        return self.parameters() * math.log(self.n) / math.log(p)

    def nuisance_factor(self) -> float:
        """What multiplies s* log(p) / n in the square of the nuisance's rate."""
        return 1.0

    def optimal(self) -> bool:
        """Whether the model's theorem gives the coefficients (11), in the true size, and not only (9), in s*.

        A nuisance of fixed size gives it, by Corollary 1. One of the `larger` dimensions stands for one that grows.
        """
        return self.dimension is None or not self.larger


class SplineScenario(Scenario):
    """A function of z. `smoothness` is the Hölder exponent by which the paper chooses the number of B-splines."""

    exponent = 1.2
    """(C12) needs s*, which here grows as up to n^(2/11), to grow more slowly than p^(A4 - 1), and p is n^1.2."""
    least = SPLINE_ORDER
    roughest: ClassVar[float]
    """The theorem needs more smoothness than this."""
    smoothness: float

    def __init__(
        self, n: int, dimension: int | None, papers: bool, rng: np.random.Generator, smoothness: float | None = None
    ) -> None:
        self.smoothness = smoothness or self.smoothness
        super().__init__(n, dimension, papers, rng)

    def parameters(self) -> int:
        """J, of order (n / log n) ** (1 / (2 smoothness + 1)), unless `dimension` gives it."""
        return self.dimension or max(6, math.ceil(3 * (self.n / math.log(self.n)) ** (1 / (2 * self.smoothness + 1))))


def _lags(m: int) -> Floats:
    return np.abs(np.subtract.outer(np.arange(m), np.arange(m)))[None]


class _FullCovariance(Scenario):
    def unstructured(self, m: int) -> Floats:
        prior = InverseWishart(m + 2) if self.papers else None
        self.options["errors"] = Unstructured(position="visit", by="subject", prior=prior)
        sd = np.linspace(0.8, 1.2, m)
        return (0.6 * np.eye(m) + 0.4) * np.outer(sd, sd)[None]

    def covariance(self, posterior: Any, rows: Rows, draw: int) -> Floats:
        return posterior.noise.law.covariance[draw, None]


class PartiallySparse(_FullCovariance):
    """Example 1 and Theorem 7: two responses a subject, and `dimension` (5) covariates that are always in."""

    larger = (20, 80)
    least = 1
    width = 2

    def describe(self) -> MeanAndCovariance:
        q = self.dimension or 5
        named = self.rng.standard_normal((q, self.n, 2))
        self.terms = [f"z{j}" for j in range(q)]
        self.columns |= dict(zip(self.terms, named, strict=True))
        if self.papers:
            self.options["term_priors"] = dict.fromkeys(self.terms, Gaussian())
        mean = self.long_form(2) + np.tensordot(0.5 * (-1.0) ** np.arange(q), named, 1)
        return MeanAndCovariance(mean, self.unstructured(2))

    def parameters(self) -> int:
        return len(self.terms)


class MissingResponses(_FullCovariance):
    """Example 2 and Theorem 8: `dimension` (3) responses a subject, of which 2.25 are seen on average.

    So with more responses a pair is seen together more seldom, and c_n grows.
    """

    larger = (5, 8)
    width = 2.25

    def describe(self) -> MeanAndCovariance:
        m = self.dimension or 3
        return MeanAndCovariance(self.long_form(m), self.unstructured(m))

    def observe(self) -> None:
        n, m = self.values.shape
        self.observed = self.rng.random((n, m)) > max(1 - (self.width - 1) / (m - 1), 1 / 4)
        self.observed[np.arange(n), self.rng.integers(m, size=n)] = True
        self.observed[0] = True
        self.is_row = self.observed

    def nuisance_factor(self) -> float:
        """c_n."""
        return self.n / float(np.min(1.0 * self.observed.T @ self.observed))

    def optimal(self) -> bool:
        return True


class MeasurementError(Scenario):
    """Example 3 and Theorem 9: one covariate, measured with error. A subject's vector is (y, w)."""

    least = 0
    has_intercept = True
    ERROR = 0.5

    def describe(self) -> MeanAndCovariance:
        self.terms = [f"me(w, sd={self.ERROR}, independent=True)"]
        if self.papers:
            prior = MeasurementPrior(Gaussian(0, 2), Gaussian(0, 2), InverseWishart(3))
            self.options["term_priors"] = {"Intercept": Gaussian(0, 2), "w": prior}
            self.options["errors"] = Normal(VARIANCE_PRIOR)
        return self._joint(intercept=0.5, slope=1.0, level=0.5, spread=1.0, sigma2=0.8)

    def _joint(self, intercept: float, slope: float, level: float, spread: float, sigma2: float) -> MeanAndCovariance:
        covariance = spread * np.outer((slope, 1), (slope, 1)) + np.diag((sigma2, self.ERROR**2))
        return MeanAndCovariance(np.tile((intercept + slope * level, level), (self.n, 1)), covariance[None])

    def observe(self) -> None:
        self.is_row[:, 1] = False
        self.columns["w"] = self.values[:, 1:]

    def moments(self, posterior: Any, rows: Rows, draw: int) -> MeanAndCovariance:
        measured = posterior.terms[-1]
        intercept, slope = posterior.named[draw, 0]
        level = measured.level[draw, 0]
        spread = measured.covariance[draw, 0, 0]
        return self._joint(intercept, slope, level, spread, posterior.nuisance["sigma2"][draw])


class Correlation(Scenario):
    """Example 4 and Theorem 10: `dimension` (3) visits a subject, with autoregressive errors."""

    larger = (10, 30)
    width = 3
    RHO = 0.5

    def describe(self) -> MeanAndCovariance:
        m = self.dimension or 3
        priors: dict[str, Any] = {"rho": BoundaryDecay(), "variance": VARIANCE_PRIOR} if self.papers else {}
        self.options["errors"] = self.model(**priors)
        return MeanAndCovariance(self.long_form(m), self.matrix(self.RHO, m))

    def model(self, **priors: Any) -> ErrorModel:
        """The errors to fit."""
        return AR1(time="visit", by="subject", **priors)

    def matrix(self, rho: float, m: int) -> Floats:
        """The correlations, (1, m, m)."""
        return rho ** _lags(m)

    def covariance(self, posterior: Any, rows: Rows, draw: int) -> Floats:
        sigma2, rho = (posterior.nuisance[name][draw] for name in ("sigma2", "rho"))
        return sigma2 * self.matrix(rho, self.values.shape[1])

    def nuisance_factor(self) -> float:
        """Longer series say more of their correlation."""
        return 1 / self.values.shape[1]

    def optimal(self) -> bool:
        return True


class Exchangeable(Correlation):
    """The same under compound symmetry, whose groups must stay bounded."""

    larger = ()

    def nuisance_factor(self) -> float:
        return 1.0

    def observe(self) -> None:
        del self.columns["visit"]  # No model reads it, so it would be a candidate.

    def model(self, **priors: Any) -> ErrorModel:
        return CompoundSymmetry(by="subject", **priors)

    def matrix(self, rho: float, m: int) -> Floats:
        return np.where(_lags(m) == 0, 1.0, rho)


class MovingAverage(Correlation):
    """The same with moving-average errors, whose correlation must be below 1/2."""

    RHO = 0.3

    def model(self, **priors: Any) -> ErrorModel:
        return MA1(time="visit", by="subject", **priors)

    def matrix(self, rho: float, m: int) -> Floats:
        return (_lags(m) == 0) + rho * (_lags(m) == 1)


class Mixed(Scenario):
    """Example 5 and Theorem 11: `dimension` (3) visits a subject, with a random intercept and slope."""

    least = 3
    width = 3
    SIGMA2 = 0.6

    def describe(self) -> MeanAndCovariance:
        m = self.dimension or 3
        self.columns = {"subject": np.arange(self.n)[:, None], "t": np.linspace(-1, 1, m)}
        self.terms = ["(1 + t | subject)"]
        if self.papers:
            self.options = {"errors": Normal(self.SIGMA2), "term_priors": {"subject": InverseWishart(4)}}
        return MeanAndCovariance(np.zeros((self.n, m)), self._marginal(np.array([[0.8, 0.2], [0.2, 0.5]]), self.SIGMA2))

    def _marginal(self, effects: Floats, sigma2: float) -> Floats:
        columns = np.column_stack((np.ones_like(self.columns["t"]), self.columns["t"]))
        return (columns @ effects @ columns.T + sigma2 * np.eye(len(columns)))[None]

    def mean_terms(self, posterior: Any) -> Any:
        return posterior.terms[:1]

    def covariance(self, posterior: Any, rows: Rows, draw: int) -> Floats:
        sigma2 = posterior.noise.law.sigma2[draw]
        return self._marginal(posterior.terms[-1].covariance()[draw, 0], sigma2)


class SparsePrecision(_FullCovariance):
    """Example 6 and Theorem 12: `dimension` (4) responses a subject, whose graph is a chain."""

    larger = (8, 16)
    width = 4

    def describe(self) -> MeanAndCovariance:
        m = self.dimension or 4
        prior = {"prior": BoundedGraphPrior()} if self.papers else {}
        self.options["errors"] = Graphical(position="visit", by="subject", **prior)
        precision = 1.2 * np.eye(m) - 0.45 * (np.eye(m, k=1) + np.eye(m, k=-1))
        return MeanAndCovariance(self.long_form(m), np.linalg.inv(precision).astype(float)[None])

    def parameters(self) -> int:
        """The responses and the edges."""
        return 2 * self.values.shape[1] - 1


class Heteroskedastic(SplineScenario):
    """Example 7 and Theorem 13: a variance that swings sixfold along z, fitted with `dimension` B-splines."""

    larger = (12, 24)
    roughest = 0.5
    smoothness = 3.0
    """With a fixed true size and p a power of n, the normal limit of Theorem 13 (d) needs more than 2.5."""

    def describe(self) -> MeanAndCovariance:
        self.columns["z"] = z = self.rng.random((self.n, 1))
        papers = VarianceSpline("z", self.parameters(), InverseGaussian(1.0, 1.0))
        self.options["errors"] = papers if self.papers else VarianceSpline("z", self.dimension)
        return MeanAndCovariance(np.zeros((self.n, 1)), np.exp(0.9 * np.sin(2 * np.pi * z))[:, None])

    def optimal(self) -> bool:
        """Theorem 13 (c)."""
        return super().optimal() and self.smoothness > 1


class PartialLinear(SplineScenario):
    """Example 8 and Theorem 14: a sine wave in z, fitted with `dimension` B-splines."""

    larger = (24, 48)
    roughest = 0.0
    smoothness = 2.25
    """With a fixed true size and p a power of n, the normal limit of Theorem 14 (d) needs from 2 to 2.5."""

    def describe(self) -> MeanAndCovariance:
        self.columns["z"] = z = self.rng.random((self.n, 1))
        self.terms = [f"s(z, df={self.dimension})" if self.dimension else "s(z)"]
        if self.papers:
            self.terms = [f"s(z, df={self.parameters()}, penalty=False)"]
            self.options["errors"] = Normal(VARIANCE_PRIOR)
        return MeanAndCovariance(np.sin(2 * np.pi * z), np.ones((1, 1, 1)))

    def optimal(self) -> bool:
        """Theorem 14 (c), where p is a power of n, and the curve is as smooth as the splines allow."""
        return super().optimal() and 2 * self.smoothness + 1 < 2 * min(SPLINE_ORDER, 2 * self.smoothness)


class UnknownDensity(Scenario):
    """Lee, Chae and Lin's (1): two logistic humps, whose tails are heavier than any normal's.

    Its Delta is the inverse of the Fisher information, which stands for the variance in the normal limit.
    """

    least = 0
    LOCATION = 0.8
    SCALE = 0.33
    KAPPA, TAU, BETA = 6, 1, 17
    """The prior's power, the tails' exponent, and a smoothness at which their Theorem 3 can hold. The truth has any."""

    def describe(self) -> MeanAndCovariance:
        log_n = math.log(self.n)
        prior = MixturePrior(
            1.0, InverseGamma(1.0, 1e-3), power=self.KAPPA, max_variance=4 * log_n, location_sd=1.5, bound=log_n**2
        )
        self.options["errors"] = SymmetricMixture("location", prior) if self.papers else SymmetricMixture()
        grid = np.linspace(-10, 10, 4001)
        information = 4 * np.trapezoid(np.gradient(np.sqrt(self.density(grid)), grid) ** 2, grid)
        return MeanAndCovariance(np.zeros((self.n, 1)), np.full((1, 1, 1), 1 / information))

    def nuisance_size(self, p: int) -> float:
        """The density's part of the s_n of their Theorem 2, at the least t that Theorem 1 allows."""
        kappa = self.KAPPA
        beta = self.BETA
        t = (kappa * (1 + 1 / self.TAU + 1 / beta) + 1) / (2 + kappa / beta)
        return self.n ** (kappa / (2 * beta + kappa)) * math.log(self.n) ** (2 * t - 1)

    def optimal(self) -> bool:
        """Their Corollary 2 is in s_n, and they have no rate in the true size."""
        return False

    def density(self, x: Floats) -> Floats:
        """The errors' true density."""
        hump = stats.logistic(self.LOCATION, self.SCALE)
        return (hump.pdf(x) + hump.pdf(-x)) / 2

    def score(self) -> Floats:
        return np.log(self.density(self.values - 1e-5) / self.density(self.values + 1e-5)) / 2e-5

    def errors(self) -> Floats:
        shape = (self.n, 1)
        return self.rng.choice((-1.0, 1.0), shape) * self.rng.logistic(self.LOCATION, self.SCALE, shape)


SCENARIOS: dict[str, type[Scenario]] = {
    "partially-sparse": PartiallySparse,
    "missing-responses": MissingResponses,
    "measurement-error": MeasurementError,
    "correlation": Correlation,
    "compound-symmetry": Exchangeable,
    "moving-average": MovingAverage,
    "mixed": Mixed,
    "graphical": SparsePrecision,
    "heteroskedastic": Heteroskedastic,
    "partial-linear": PartialLinear,
    "unknown-density": UnknownDensity,
}
