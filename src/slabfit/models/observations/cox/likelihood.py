"""Cox's partial likelihood, as the sampler takes it."""

import math
from typing import cast

import numpy as np

from slabfit.base.arrays import Floats, Indices, Vector
from slabfit.jit.compiler import finite_kernel
from slabfit.jit.kernels.products import dot
from slabfit.jit.kernels.special import exp_negative
from slabfit.jit.structs import Shared, compiled
from slabfit.models.observations.cox.risk_sets import (
    Ranges,
    RiskSets,
    by_row,
    denominators,
    hazard_steps,
    log_denominators,
)
from slabfit.models.observations.poisson import PoissonLikelihood


class PartialLikelihood(PoissonLikelihood):
    """One over a denominator is the mass of an exponential variable. Given those, the events are Poisson counts.

    A row's exposure is the sum of the variables at whose times it is at risk.
    """

    has_level = False
    drifts = True
    first: Shared[Indices]
    last: Shared[Indices]
    opens: Shared[Indices]
    dying: Shared[Indices]
    deaths: Shared[Indices]
    weights: Shared[Vector]
    events: int
    """These hold the `RiskSets`, and the sum of their deaths."""

    def __init__(self, known: Floats, sets: RiskSets) -> None:
        super().__init__(known)
        self.exposure, self.centre = np.zeros((2, len(known)))
        self.observe(sets)
        self.draw_shared_latents(np.random.default_rng(0))

    def observe(self, sets: RiskSets) -> None:
        """Take these risk sets as the data."""
        (self.first, self.last, self.opens), self.dying, self.deaths, self.weights = sets
        self.counts = sets.counts * np.isin(np.arange(len(sets.counts)), sets.dying)
        self.events = sets.deaths.sum()

    @compiled
    def expose(self, eta: Vector, exponentials: Vector, exposure: Vector, risk: Vector) -> None:
        """Fill in each row's `exposure`, and its `risk` relative to the highest."""
        sets = RiskSets(Ranges(self.first, self.last, self.opens), self.dying, self.deaths, self.weights)
        weighted = np.empty(len(eta))
        weights = self.weights
        _relative_risks(eta, self.counts, risk)
        for i in range(len(eta)):
            weighted[i] = weights[i] * risk[i]
        others, tied = denominators(sets, weighted)
        steps, own = hazard_steps(sets, others, tied, exponentials)
        survived = by_row(sets.survived, steps)
        for i in sets.dying:
            survived[i] += own[self.last[i]]
        for i in range(len(eta)):
            exposure[i] = weights[i] * survived[i]

    @compiled
    def total(self, eta: Vector, scratch: Vector) -> float:
        sets = RiskSets(Ranges(self.first, self.last, self.opens), self.dying, self.deaths, self.weights)
        total = _relative_risks(eta, self.counts, scratch)
        weights = self.weights
        for i in range(len(eta)):
            scratch[i] *= weights[i]
        others, tied = denominators(sets, scratch)
        return total - log_denominators(sets, others, tied)

    @compiled
    def total_derivatives(self, eta: Vector, slope: Vector, curvature: Vector) -> None:
        self.expose(eta, np.ones(self.events), curvature, slope)
        counts = self.counts
        for i in range(len(eta)):
            curvature[i] *= slope[i]
            slope[i] = counts[i] - curvature[i]

    @compiled
    def draw_shared_latents(self, rng: np.random.Generator) -> None:
        exponentials = np.empty(self.events)
        for k in range(self.events):
            exponentials[k] = rng.standard_exponential()
        self.expose(self.eta, exponentials, self.exposure, np.empty(len(self.eta)))
        highest = _highest(self.eta)
        centre = self.centre
        for i in range(len(centre)):
            centre[i] = highest

    @compiled
    def align(self, anchor: Vector) -> None:
        risk = np.empty(len(anchor))
        _relative_risks(anchor, self.counts, risk)
        expected = dot(self.exposure, risk, len(risk))
        shift = self.centre[0] - _highest(anchor) + math.log(self.events / expected)
        for i in range(len(anchor)):
            anchor[i] += shift

    def rough_information(self) -> Floats:
        events = cast(Floats, self.expected_events())
        return events + events.mean() / 2


@finite_kernel
def _highest(eta: Floats) -> float:
    highest = eta[0]
    for i in range(len(eta)):
        highest = max(highest, eta[i])
    return highest


@finite_kernel
def _relative_risks(eta: Floats, counts: Floats, risk: Floats) -> float:
    """Fill in exp(eta) over its highest value. Returns the sum of `counts` times its logarithm."""
    highest = _highest(eta)
    total = 0.0
    for i in range(len(eta)):
        risk[i] = exp_negative(eta[i] - highest)
        total = total + counts[i] * (eta[i] - highest)
    return total
