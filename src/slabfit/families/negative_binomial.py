"""Counts of variance mu + mu^2 / shape, with the log link."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import betainc, betaln, expit, log_expit

from slabfit.arrays import Floats, Ints, Matrix, Vector
from slabfit.core.slices import Density
from slabfit.design.design import Design
from slabfit.design.rows import Rows
from slabfit.families.likelihood import Likelihood, logistic_sum
from slabfit.families.poisson import draw_counts, expected_count, log_mean_count
from slabfit.families.protocols import CountLaw, Family, Fitted, bounded_exp, frequencies
from slabfit.families.reading import require_counts
from slabfit.kernels.structs import Shared, compiled, lean

PRIOR_MEAN, PRIOR_SD = 1.0, 2.0
"""Of the normal prior on the logarithm of the shape."""
FARTHEST = 20.0
"""That logarithm stays within this of zero, beyond which its gamma functions lose their digits."""


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """`shape` holds its draws, (D,)."""

    shape: Floats

    name = "negative-binomial"
    ratio = "rate"
    estimates = "count"
    counts_events = True

    @classmethod
    def of(cls, design: Design, event: Any) -> Self:
        require_counts(design, event, cls.name)
        return cls(np.zeros(0))

    def nuisance(self) -> dict[str, Floats]:
        return {"shape": self.shape}

    def level(self, rows: Rows) -> float:
        return log_mean_count(rows)

    def likelihood(self, rows: Rows) -> Likelihood:
        return NegativeBinomialLikelihood(rows.y[:, 0], frequencies(rows))

    def describe(self, rows: Rows) -> str:
        return "negative-binomial (log): a count of mean mu has the variance mu + mu^2 / shape"

    def mean(self, eta: Floats, variance: Floats | float = 0.0) -> Floats:
        return expected_count(eta, variance)

    def law(self, rows: Rows, draws: Ints, fitted: Fitted | None) -> CountLaw:
        return _Law(rows.y[:, 0], self.shape[draws, None])


class _Shape(Density):
    """The posterior of log shape given `eta`. It moves to each point tried."""

    counts: Shared[Vector]
    """Times their `weights`."""
    weights: Shared[Vector]
    distinct: Shared[Vector]
    repeats: Shared[Vector]
    """The total weight of each of the `distinct` counts."""
    eta: Vector
    work: Matrix
    log_shape: float
    constant: float
    """The log likelihood's part that depends on the shape alone."""

    @lean
    def log_density(self, x: float) -> float:
        if abs(x) > FARTHEST:
            return -math.inf
        shape, self.log_shape, self.constant = math.exp(x), x, 0.0
        base = math.lgamma(shape)
        for k, count in enumerate(self.distinct):
            self.constant += self.repeats[k] * (math.lgamma(count + shape) - base - math.lgamma(count + 1))
        total = logistic_sum(self.eta, x, 1.0, self.counts, shape, self.weights, self.work[0], self.work[1])
        return total + self.constant - ((x - PRIOR_MEAN) / PRIOR_SD) ** 2 / 2


class NegativeBinomialLikelihood(Likelihood):
    """A count is the successes before failure number `shape`, at the log odds eta - log(shape)."""

    shape: _Shape

    def __init__(self, y: Floats, weights: Floats) -> None:
        self.shape, self.kept = _Shape(), np.ones(1)
        self.shape.work = np.empty((2, len(y)))
        self.observe(y, weights)

    def observe(self, y: Floats, weights: Floats) -> None:
        """Take these counts as the data."""
        shape, (distinct, which) = self.shape, np.unique(y, return_inverse=True)
        shape.counts, shape.weights = weights * y, weights
        shape.distinct, shape.repeats = distinct, np.bincount(which, weights).astype(np.float64)

    @lean
    def evaluate(self, eta: Vector, slope: Vector, curvature: Vector) -> float:
        own, x = self.shape, self.shape.log_shape
        return own.constant + logistic_sum(eta, x, 1.0, own.counts, math.exp(x), own.weights, slope, curvature)

    @compiled
    def update(self, eta: Vector, rng: np.random.Generator) -> None:
        own, x = self.shape, self.shape.log_shape
        own.eta = eta
        self.kept[0] = math.exp(own.slice(x, min(2.0, 12 / math.sqrt(len(eta))), own.log_density(x), rng))

    def finish(self, kept: Floats) -> NegativeBinomial:
        return NegativeBinomial(kept[:, 0])


class _Law(CountLaw):
    def __init__(self, counts: Floats, shape: Floats) -> None:
        self.observed, self._shape, self._shift = counts, shape, np.log(shape)

    def expected(self, eta: Floats) -> Floats:
        return bounded_exp(eta)

    def variance(self, eta: Floats) -> Floats:
        mean = bounded_exp(eta)
        return mean * (1 + mean / self._shape)

    def log_mass(self, eta: Floats) -> Floats:
        y, shape, odds = self.observed, self._shape, eta - self._shift
        return y * log_expit(odds) + shape * log_expit(-odds) - betaln(y + 1, shape) - np.log(y + shape)

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        p, q = expit(eta - self._shift), expit(self._shift - eta)
        return self.observed * q - self._shape * p, (self.observed + self._shape) * p * q

    def at_most(self, counts: Floats, eta: Floats) -> Floats:
        return betainc(self._shape, counts + 1, expit(self._shift - eta))

    def above(self, counts: Floats, eta: Floats) -> Floats:
        return betainc(counts + 1, self._shape, expit(eta - self._shift))

    def sample(self, eta: Floats, rng: np.random.Generator) -> dict[str, Floats]:
        return draw_counts(rng.gamma(self._shape, bounded_exp(eta) / self._shape), rng)
