"""Counts whose variance is their mean, with the log link."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, pdtr, pdtrc

from slabfit.base.arrays import Floats, Indices, Ints, Vector
from slabfit.data.design.rows import Rows
from slabfit.jit.structs import Shared, compiled
from slabfit.models.observations.link.counts import CountFamily, draw_counts
from slabfit.models.observations.link.law import CountLaw, FittedRows, bounded_exp, frequencies
from slabfit.models.observations.link.sums import poisson_densities, poisson_derivatives
from slabfit.sampler.surrogate.likelihood import Likelihood, on_rows


@dataclass(frozen=True)
class Poisson(CountFamily):
    """It has no parameter of its own."""

    name = "poisson"

    def likelihood(self, rows: Rows, known: Floats) -> Likelihood:
        y = rows.y[:, 0]
        own = PoissonLikelihood(known)
        own.counts = frequencies(rows) * y
        own.exposure = frequencies(rows) * np.maximum(y, 1)
        own.centre = np.log(np.maximum(y, 1))
        return own

    def modelled(self, rows: Rows) -> str:
        return "poisson (log): the variance of a count is its mean"

    def remedy_for_more_variance(self, response: str) -> str:
        return 'family="negative-binomial"'

    def law(self, rows: Rows, draws: Ints, fitted: FittedRows | None) -> CountLaw:
        return PoissonLaw(rows.y[:, 0])


class PoissonLikelihood(Likelihood):
    """`counts` have the means `exposure * exp(eta - centre)`."""

    counts: Shared[Vector]
    exposure: Vector
    centre: Vector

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


class PoissonLaw(CountLaw):
    def __init__(self, counts: Floats) -> None:
        self.observed = counts

    def expected(self, eta: Floats) -> Floats:
        return bounded_exp(eta)

    def variance(self, eta: Floats) -> Floats:
        return bounded_exp(eta)

    def log_mass(self, eta: Floats) -> Floats:
        return self.observed * eta - bounded_exp(eta) - gammaln(self.observed + 1)

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        mean = bounded_exp(eta)
        return self.observed - mean, mean

    def at_most(self, counts: Floats, eta: Floats) -> Floats:
        return pdtr(counts, bounded_exp(eta))

    def above(self, counts: Floats, eta: Floats) -> Floats:
        return pdtrc(counts, bounded_exp(eta))

    def sample(self, eta: Floats, rng: np.random.Generator) -> dict[str, Floats]:
        return draw_counts(bounded_exp(eta), rng)
