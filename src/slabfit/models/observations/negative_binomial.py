"""Counts of variance mu + mu^2 / shape, with the log link."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import betainc, betaln, expit, log_expit

from slabfit.base.arrays import Floats, Indices, Ints, Vector
from slabfit.data.design.rows import Rows
from slabfit.jit.structs import Shared, compiled, lean
from slabfit.models.observations.link.counts import CountFamily, draw_counts
from slabfit.models.observations.link.law import CountLaw, FittedRows, bounded_exp, frequencies
from slabfit.models.observations.link.sums import logistic_densities, logistic_derivatives
from slabfit.sampler.surrogate.likelihood import Likelihood, on_rows

PRIOR_MEAN, PRIOR_SD = 1.0, 2.0
"""Of the normal prior on the logarithm of the shape."""
FARTHEST = 20.0
"""That logarithm stays within this of zero, beyond which its gamma functions lose their digits."""


@dataclass(frozen=True)
class NegativeBinomial(CountFamily):
    """`shape` holds its draws, (D,)."""

    shape: Floats = field(default_factory=lambda: np.zeros(0))

    name = "negative-binomial"

    def with_parameters(self, free: Floats) -> Self:
        return replace(self, shape=np.exp(free[:, 0]))

    def nuisance(self) -> dict[str, Floats]:
        return {"shape": self.shape}

    def likelihood(self, rows: Rows, known: Floats) -> Likelihood:
        return NegativeBinomialLikelihood(known, rows.y[:, 0], frequencies(rows))

    def modelled(self, rows: Rows) -> str:
        return "negative-binomial (log): a count of mean mu has the variance mu + mu^2 / shape"

    def law(self, rows: Rows, draws: Ints, fitted: FittedRows | None) -> CountLaw:
        return NegativeBinomialLaw(rows.y[:, 0], self.shape[draws, None])


class NegativeBinomialLikelihood(Likelihood):
    """A count is the successes before failure number `shape`, at the log odds eta - log(shape).

    Its free parameter is log(shape).
    """

    counts: Shared[Vector]
    """Times their `weights`."""
    weights: Shared[Vector]
    distinct: Shared[Vector]
    repeats: Shared[Vector]
    """The total weight of each of the `distinct` counts."""

    def __init__(self, known: Floats, y: Floats, weights: Floats) -> None:
        super().__init__(known, np.zeros(1))
        self.observe(y, weights)

    def observe(self, y: Floats, weights: Floats) -> None:
        """Take these counts as the data."""
        self.counts = weights * y
        self.weights = weights
        self.distinct, which = np.unique(y, return_inverse=True)
        self.repeats = np.bincount(which, weights).astype(np.float64)

    @compiled
    def densities(self, eta: Vector, rows: Indices, out: Vector) -> None:
        counts = on_rows(self.counts, rows)
        logistic_densities(eta, self.free[0], counts, math.exp(self.free[0]), on_rows(self.weights, rows), out)

    @compiled
    def derivatives(self, eta: Vector, rows: Indices, slope: Vector, curvature: Vector) -> None:
        counts = on_rows(self.counts, rows)
        logistic_derivatives(
            eta, self.free[0], counts, math.exp(self.free[0]), on_rows(self.weights, rows), slope, curvature
        )

    @lean
    def log_prior(self) -> float:
        log_shape = self.free[0]
        if abs(log_shape) > FARTHEST:
            return -math.inf
        shape = math.exp(log_shape)
        base = math.lgamma(shape)
        total = -(((log_shape - PRIOR_MEAN) / PRIOR_SD) ** 2) / 2
        for k, count in enumerate(self.distinct):
            total += self.repeats[k] * (math.lgamma(count + shape) - base - math.lgamma(count + 1))
        return total

    def rough_information(self) -> Floats:
        return self.weights


class NegativeBinomialLaw(CountLaw):
    def __init__(self, counts: Floats, shape: Floats) -> None:
        self.observed = counts
        self._shape = shape
        self._shift = np.log(shape)

    def expected(self, eta: Floats) -> Floats:
        return bounded_exp(eta)

    def variance(self, eta: Floats) -> Floats:
        mean = bounded_exp(eta)
        return mean * (1 + mean / self._shape)

    def log_mass(self, eta: Floats) -> Floats:
        y = self.observed
        shape = self._shape
        odds = eta - self._shift
        return y * log_expit(odds) + shape * log_expit(-odds) - betaln(y + 1, shape) - np.log(y + shape)

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        p = expit(eta - self._shift)
        q = expit(self._shift - eta)
        return self.observed * q - self._shape * p, (self.observed + self._shape) * p * q

    def at_most(self, counts: Floats, eta: Floats) -> Floats:
        return betainc(self._shape, counts + 1, expit(self._shift - eta))

    def above(self, counts: Floats, eta: Floats) -> Floats:
        return betainc(counts + 1, self._shape, expit(eta - self._shift))

    def sample(self, eta: Floats, rng: np.random.Generator) -> dict[str, Floats]:
        return draw_counts(rng.gamma(self._shape, bounded_exp(eta) / self._shape), rng)
