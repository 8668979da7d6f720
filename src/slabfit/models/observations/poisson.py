"""Counts whose variance is their mean, with the log link."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import gammaln, logsumexp, pdtr, pdtrc

from slabfit.base.arrays import Floats, Indices, Ints, Vector
from slabfit.data.design.design import Design
from slabfit.data.design.rows import Rows
from slabfit.jit.structs import Shared, compiled
from slabfit.models.observations.link.family import CountLaw, Family, Fitted, bounded_exp, frequencies
from slabfit.models.observations.link.reading import require_counts
from slabfit.models.observations.link.sums import poisson_densities, poisson_derivatives
from slabfit.sampler.surrogate.likelihood import Likelihood, on_rows

LARGEST_MEAN = 1e18
"""NumPy draws no Poisson variable far beyond this."""


@dataclass(frozen=True)
class Poisson(Family):
    """It has no parameter of its own."""

    name = "poisson"
    ratio = "rate"
    estimates = "count"
    counts_events = True

    @classmethod
    def of(cls, design: Design, event: Any) -> Self:
        require_counts(design, event, cls.name)
        return cls()

    def level(self, rows: Rows) -> float:
        return log_mean_count(rows)

    def likelihood(self, rows: Rows, known: Floats) -> Likelihood:
        y = rows.y[:, 0]
        own = PoissonLikelihood(self, known)
        own.counts = frequencies(rows) * y
        own.exposure = frequencies(rows) * np.maximum(y, 1)
        own.centre = np.log(np.maximum(y, 1))
        return own

    def describe(self, rows: Rows) -> str:
        return "poisson (log): the variance of a count is its mean"

    def mean(self, eta: Floats, variance: Floats | float = 0.0) -> Floats:
        return expected_count(eta, variance)

    def law(self, rows: Rows, draws: Ints, fitted: Fitted | None) -> CountLaw:
        return _Law(rows.y[:, 0])


class PoissonLikelihood(Likelihood):
    """`counts` have the means `exposure * exp(eta - centre)`."""

    counts: Shared[Vector]
    exposure: Vector
    centre: Vector

    def __init__(self, family: Family, known: Floats) -> None:
        super().__init__(known)
        self._family = family

    @compiled
    def densities(self, eta: Vector, rows: Indices, out: Vector) -> None:
        centre = on_rows(self.centre, rows)
        poisson_densities(eta, centre, on_rows(self.counts, rows), on_rows(self.exposure, rows), out)

    @compiled
    def derivatives(self, eta: Vector, rows: Indices, slope: Vector, curvature: Vector) -> None:
        centre = on_rows(self.centre, rows)
        poisson_derivatives(eta, centre, on_rows(self.counts, rows), on_rows(self.exposure, rows), slope, curvature)

    def tangent(self, variance: Floats) -> Floats:
        return np.minimum(variance / 2, 1.0)

    def rough_information(self) -> Floats:
        return self.counts + max(np.median(self.counts), 1)

    def finish(self, draws: dict[str, np.ndarray]) -> Family:
        return self._family


def log_mean_count(rows: Rows) -> float:
    """The mean of a linear predictor that is a constant plus any offset, and makes the counts' total right."""
    weights, offset = frequencies(rows), np.zeros(len(rows)) if rows.offset is None else rows.offset
    return float(np.log(weights @ rows.y[:, 0]) - logsumexp(offset - offset.mean(), b=weights))


def expected_count(eta: Floats, variance: Floats | float) -> Floats:
    """The mean of a lognormal, at the median over the draws of its `variance`, (D, n).

    A group's variance has a posterior with a polynomial tail, so the mean over it would be infinite.
    """
    return bounded_exp(eta + (np.median(variance, axis=0) if np.ndim(variance) else variance) / 2)


def draw_counts(means: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    """Poisson variables, as `Law.sample` gives them."""
    return {"count": rng.poisson(np.minimum(means, LARGEST_MEAN)).astype(np.float64)}


class _Law(CountLaw):
    def __init__(self, counts: Floats) -> None:
        self.observed = counts

    def expected(self, eta: Floats) -> Floats:
        return bounded_exp(eta)

    def variance(self, eta: Floats) -> Floats:
        return bounded_exp(eta)

    def log_mass(self, eta: Floats) -> Floats:
        return self.observed * eta - bounded_exp(eta) - gammaln(self.observed + 1)

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        return self.observed - (mean := bounded_exp(eta)), mean

    def at_most(self, counts: Floats, eta: Floats) -> Floats:
        return pdtr(counts, bounded_exp(eta))

    def above(self, counts: Floats, eta: Floats) -> Floats:
        return pdtrc(counts, bounded_exp(eta))

    def sample(self, eta: Floats, rng: np.random.Generator) -> dict[str, Floats]:
        return draw_counts(bounded_exp(eta), rng)
