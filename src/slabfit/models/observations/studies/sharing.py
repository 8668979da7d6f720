"""How a variant's effects in S studies go together.

Its standardised effects are theta ~ Normal(0, t Omega), with t exponential, so that each has the Laplace slab of one
study. Omega has the correlations `lambda_s lambda_u`: each study has its own likeness to an effect that all share.
The sampler sees a group of S coefficients eta ~ Normal(0, t I / S), and theta = `loadings` eta.
"""

import math

import numpy as np

from slabfit.base.arrays import Floats, Matrix, Vector
from slabfit.jit.structs import Shared, compiled, lean
from slabfit.sampler.engine.history import Stream
from slabfit.sampler.regression.parameters import Parameters

CENTRE, SPREAD, DF, LIMIT = 1.4, 0.6, 3.0, 4.0
"""The prior on artanh(lambda) is a Student t, cut off at the limit. A correlation then has a median of about 0.7, and
a chance of a tenth to be negative."""


class Sharing(Parameters):
    """Its free parameters are each artanh(lambda), and then the log of the slab's rate if that is learned.

    `log_density` is theirs given the members' theta and t, through the three fields that summarise those.
    """

    loadings: Matrix
    """(S, S)."""
    inverse: Matrix
    members: int
    scatter: Matrix
    """(S, S): the sum of theta theta' / t."""
    total: float
    """The sum of t."""
    rate_prior: Shared[Vector]
    _roots: Shared[Vector]

    def __init__(self, sizes: Floats, rate: float, rate_prior: Floats) -> None:
        """`rate_prior` has the Gamma's shape and rate, or zeros."""
        self.rate_prior = rate_prior
        self._roots = np.sqrt(sizes / sizes.max())
        self.free = np.full(len(sizes), CENTRE)
        if rate_prior.any():
            self.free = np.append(self.free, math.log(rate))
        self.scatter = np.zeros((len(sizes), len(sizes)))
        self.factorise()

    @lean
    def changed(self) -> None:
        pass

    @lean
    def log_density(self) -> float:
        """Omega is diagonal plus rank one, so its inverse and determinant have closed forms."""
        free = self.free
        scatter = self.scatter
        count = len(scatter)
        log_prior = 0.0
        log_det = 0.0
        trace = 0.0
        along = 0.0
        growth = 1.0
        for s in range(count):
            if abs(free[s]) > LIMIT:
                return -math.inf
            log_prior -= (DF + 1) / 2 * math.log1p(((free[s] - CENTRE) / SPREAD) ** 2 / DF)
            # 1 / (1 - lambda^2), and lambda times that.
            precision = math.cosh(free[s]) ** 2
            pull = math.sinh(2 * free[s]) / 2
            log_det -= math.log(precision)
            trace += precision * scatter[s, s]
            growth += precision - 1
            for u in range(count):
                along += pull * scatter[s, u] * math.sinh(2 * free[u]) / 2
        total = log_prior - (self.members * (log_det + math.log(growth)) + trace - along / growth) / 2
        if len(free) > count:
            rate = math.exp(free[count])
            total += (self.rate_prior[0] + 2 * self.members) * free[count]
            total -= rate * (self.rate_prior[1] + rate * self.total / 2)
        return total

    @compiled
    def factorise(self) -> None:
        """Set `loadings` from `free`. Any root of Omega would be exact. This one makes a variant's columns about
        orthogonal, as warm-up takes those of a group to be."""
        roots = self._roots
        count = len(roots)
        scaled = np.empty((count, count))
        for s in range(count):
            for u in range(count):
                correlation = 1.0 if s == u else math.tanh(self.free[s]) * math.tanh(self.free[u])
                scaled[s, u] = roots[s] * correlation * roots[u]
        values, vectors = np.linalg.eigh(scaled)
        loadings = np.empty((count, count))
        inverse = np.empty((count, count))
        for axis in range(count):
            length = math.copysign(math.sqrt(count * values[count - 1 - axis]), vectors[0, count - 1 - axis])
            for s in range(count):
                loadings[s, axis] = vectors[s, count - 1 - axis] * length / roots[s]
                inverse[axis, s] = vectors[s, count - 1 - axis] * roots[s] / length
        self.loadings = loadings
        self.inverse = inverse

    @lean
    def record(self, stream: Stream) -> None:
        """Each lambda, and then the loadings."""
        count = len(self.loadings)
        for s in range(count):
            stream.put(math.tanh(self.free[s]))
        for s in range(count):
            for axis in range(count):
                stream.put(self.loadings[s, axis])
