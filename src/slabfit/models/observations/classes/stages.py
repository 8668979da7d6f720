"""The softmax as a run of logistic observations, in which the sampler's rows are nearly independent.

Put a row's own class first, and its rivals in falling order of probability. With e their linear predictors,

    P(own class) = product over the stages k >= 1 of expit(-psi_k),    psi_k = e_k - logsumexp(e_0, ..., e_(k-1)).

Replace each logsumexp by its tangent at some typical probabilities q. The psi are then linear in e, and they are the
sampler's predictor: K - 1 rows for each row of the data, stage after stage. The likelihood is a function of them,
whatever q is, and at q its Hessian is diagonal. With b_k = q_0 + ... + q_k and s_k = q_k / b_k, the binomial terms

    -(1 - b_k) s_k psi_k - b_k log(1 + exp(psi_k))

have its slope and its curvature there. They also follow it where the classes are separated, so hard rows take their
Pólya-Gamma weights, and the correction makes up the difference. With two classes there is none.
"""

import numpy as np
from scipy.special import softmax

from slabfit.base.arrays import Floats, Indices, Ints, Matrix, Vector
from slabfit.jit.compiler import finite_kernel
from slabfit.jit.kernels.products import total_of
from slabfit.jit.kernels.special import exp_negative, log_positive
from slabfit.jit.structs import Shared, compiled, lean
from slabfit.models.observations.binomial import BinomialLikelihood
from slabfit.sampler.surrogate.likelihood import on_rows

LEAST_PROBABILITY = 1e-10


class Stages:
    """The change from the classes' predictors, (K, n), to the stages', ((K - 1) n,), at these `probabilities`.

    Attributes:
        shares, trials: (K - 1, n): s and b.
        origin: The stages' predictor where all the classes have the same one.
    """

    def __init__(self, probabilities: Floats, codes: Ints) -> None:
        is_own = np.arange(len(probabilities))[:, None] == codes
        self._order = np.argsort(np.where(is_own, -2.0, -probabilities), axis=0, kind="stable")
        typical = probabilities + LEAST_PROBABILITY
        typical /= typical.sum(axis=0)
        ordered = np.take_along_axis(typical, self._order, axis=0)
        totals = ordered.cumsum(axis=0)
        self.trials = totals[1:]
        self.shares = ordered[1:] / totals[1:]
        self.origin = np.log(ordered[1:] / totals[:-1]).ravel() - self.change(np.log(typical))

    def change(self, values: Floats) -> Floats:
        """What a change in the classes' predictors, (..., K, n), does to the stages'."""
        ordered = np.take_along_axis(values, np.broadcast_to(self._order, values.shape), axis=-2)
        steps = np.empty((*values.shape[:-2], *self.shares.shape))
        earlier = ordered[..., 0, :]
        for k, share in enumerate(self.shares):
            steps[..., k, :] = ordered[..., k + 1, :] - earlier
            earlier = earlier + share * steps[..., k, :]
        return steps.reshape(*values.shape[:-2], self.shares.size)

    def by_class(self, eta: Floats) -> Floats:
        """(..., K, n): the classes' predictors, less that of each row's own, from the stages'."""
        steps = (eta - self.origin).reshape(*eta.shape[:-1], *self.shares.shape)
        ordered = np.zeros((*eta.shape[:-1], *self._order.shape))
        ordered[..., 1:, :] = steps * (1 - self.shares) + np.cumsum(self.shares * steps, axis=-2)
        return np.take_along_axis(ordered, np.broadcast_to(self._order.argsort(axis=0), ordered.shape), axis=-2)

    def probabilities(self, eta: Floats) -> Floats:
        """(..., K, n)."""
        return softmax(self.by_class(eta), axis=-2)


@finite_kernel
def _exponentials(eta: Floats, origin: Floats, shares: Floats, rivals: Floats, top: Floats, total: Floats) -> None:
    """Fill `rivals`, (K - 1, n), with exp(e_k - `top`), and `total` with their sum over all K. e_0 is zero."""
    stages, n = rivals.shape
    earlier = total
    for i in range(n):
        earlier[i] = 0.0
        top[i] = 0.0
    for k in range(stages):
        own = rivals[k]
        share = shares[k]
        given = eta[k * n : (k + 1) * n]
        start = origin[k * n : (k + 1) * n]
        for i in range(n):
            step = given[i] - start[i]
            own[i] = earlier[i] + step
            earlier[i] += share[i] * step
            top[i] = max(top[i], own[i])
    for i in range(n):
        total[i] = exp_negative(-top[i])
    for k in range(stages):
        own = rivals[k]
        for i in range(n):
            own[i] = exp_negative(own[i] - top[i])
            total[i] += own[i]


@finite_kernel
def _log_likelihood(counts: Floats, top: Floats, total: Floats) -> float:
    value = 0.0
    for i in range(len(counts)):
        value -= counts[i] * (top[i] + log_positive(total[i]))
    return value


class SoftmaxLikelihood(BinomialLikelihood):
    """`total` and `derivatives` are the softmax's. `densities` and the latent variables are the binomial terms'."""

    is_sum = False
    counts: Shared[Vector]
    """(n,): how many identical rows each stands for."""
    _shares: Shared[Matrix]
    _rivals: Matrix
    _top: Vector
    _total: Vector

    def __init__(self, stages: Stages, counts: Floats) -> None:
        super().__init__(stages.origin, stages.origin, stages.origin)
        self.has_row_latents = True
        self.counts = counts
        self._rivals = np.empty(stages.shares.shape)
        self._top, self._total = np.empty((2, len(counts)))
        self.restage(stages)

    def restage(self, stages: Stages) -> None:
        """Take these as what its predictor means. The caller must then set `eta`."""
        self.stages = stages
        self.known = stages.origin
        self._shares = stages.shares
        self.successes = (-self.counts * (1 - stages.trials) * stages.shares).ravel()
        self.failures = (self.counts * stages.trials).ravel() - self.successes

    @lean
    def total(self, eta: Vector, scratch: Vector) -> float:
        _exponentials(eta, self.known, self._shares, self._rivals, self._top, self._total)
        return _log_likelihood(self.counts, self._top, self._total)

    @compiled
    def total_beside(self, eta: Vector, rows: Indices, quadratic: Vector, densities: Vector) -> float:
        total = self.total(eta, densities)
        if not len(rows):
            return total
        own = densities[: len(rows)]
        self.densities(on_rows(eta, rows), rows, own)
        return total - total_of(own)

    @lean
    def derivatives(self, eta: Vector, rows: Indices, slope: Vector, curvature: Vector) -> None:
        """Only for all the rows."""
        total = self._total
        counts = self.counts
        n = len(counts)
        _exponentials(eta, self.known, self._shares, self._rivals, self._top, total)
        later = self._top
        for i in range(n):
            later[i] = 0.0
        for k in range(len(self._rivals) - 1, -1, -1):
            own = self._rivals[k]
            share = self._shares[k]
            own_slope = slope[k * n : (k + 1) * n]
            own_curvature = curvature[k * n : (k + 1) * n]
            for i in range(n):
                probability = own[i] / total[i]
                mean = probability + share[i] * later[i]
                own_slope[i] = -counts[i] * mean
                own_curvature[i] = counts[i] * max(probability + share[i] * share[i] * later[i] - mean * mean, 0.0)
                later[i] += probability

    def expected_events(self) -> Floats:
        stages = self.stages
        return (self.counts * stages.trials * stages.shares * (1 - stages.shares)).ravel()
