"""The posterior of the log enrichments beta, where candidates with the annotations A have the weights w = exp(A beta).

A signal with the Bayes factors BF has the likelihood sum(w BF) / sum(w). Each beta has a Cauchy prior, whose scale is
learned: useless annotations hardly move the weights, however many there are, and a strong one is hardly shrunk.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import cho_solve
from scipy.optimize import minimize
from scipy.special import softmax

from slabfit.base.arrays import Flags, Floats, Ints
from slabfit.data.read.stack import batches

WEAK_SD = 3.0
"""The prior has this normal factor too, so that no tail is left to the Cauchy law alone."""
LEAST_SCALE = 0.05
"""The Cauchy law's scale is this over the size of a standard normal."""
DRAWS, SPACING, WARM_UP, ROUNDS = 1000, 8, 200, 2
LEAST_EFFECTIVE = 300
COLLINEAR = 1e-6


class Derivatives(NamedTuple):
    """Of a log likelihood. `information` is minus its Hessian."""

    value: float
    slope: Floats
    information: Floats


class JobSignals(NamedTuple):
    """One job's S signals, over the U distinct rows of its candidates' annotations."""

    annotations: Floats
    """(U, K)."""
    counts: Floats
    """(U,): the candidates that have each."""
    factors: Floats
    """(S, U): the sums of their Bayes factors, in any unit."""

    @classmethod
    def of(cls, annotations: Floats, log_factors: Floats) -> Self:
        """From (p, K) and (p, S)."""
        marks = np.sum(annotations * np.random.default_rng(0).random(annotations.shape[1]), axis=1)
        _, first, which, counts = np.unique(marks, return_index=True, return_inverse=True, return_counts=True)
        factors = [np.bincount(which, own) for own in softmax(log_factors, axis=0).T]
        return cls(annotations[first], counts.astype(float), np.array(factors, float))

    def log_likelihoods(self, betas: Floats) -> Floats:
        """At each of `betas`, (any, K)."""
        found = []
        for some in batches(np.arange(len(betas)), len(self.counts)):
            weights = softmax(self.annotations @ betas[some].T, axis=0)
            found.append(np.log(self.factors @ weights / (self.counts @ weights) + 1e-300).sum(axis=0))
        return np.concatenate(found)

    def derivatives(self, beta: Floats) -> Derivatives:
        """The slope is the annotations' posterior mean less their prior one, and likewise the Hessian."""
        x = self.annotations
        weights = softmax(x @ beta)
        prior = self.counts * weights / (self.counts @ weights)
        posterior = self.factors * weights
        posterior /= posterior.sum(axis=1, keepdims=True) + 1e-300
        count = len(posterior)
        before = prior @ x
        after = posterior @ x
        excess = count * prior - posterior.sum(axis=0)
        information = (x.T * excess) @ x - count * np.outer(before, before) + after.T @ after
        return Derivatives(float(self.log_likelihoods(beta[None])[0]), -excess @ x, information)


def learnable(jobs: Iterable[JobSignals], columns: int) -> Flags:
    """Which of the first annotations vary within a job, beyond what the earlier ones explain."""
    left = np.zeros((columns, columns))
    for job in jobs:
        x = job.annotations[:, :columns] - job.annotations[0, :columns]
        x = x - np.average(x, axis=0, weights=job.counts)
        left += (x.T * job.counts) @ x
    whole = left.diagonal().copy()
    kept = np.zeros(columns, bool)
    for k in range(columns):
        kept[k] = left[k, k] > COLLINEAR * whole[k]
        if kept[k]:
            left -= np.outer(left[k], left[k]) / left[k, k]
    return kept


def draw_enrichments(jobs: Iterable[JobSignals], kept: Flags) -> Floats:
    """(DRAWS, K): beta, which is zero unless `kept`. `jobs` is gone through many times.

    The log likelihood is taken as quadratic: first about its mode under a weak prior, then about the posterior. The
    draws are then resampled by what that leaves out, which matters where signals are few.
    """

    @lru_cache(maxsize=2)
    def total(point: tuple[float, ...]) -> Derivatives:
        beta = np.zeros(len(kept))
        beta[kept] = point
        value = 0.0
        slope = np.zeros(len(kept))
        information = np.zeros((len(kept), len(kept)))
        for job in jobs:
            own = job.derivatives(beta)
            value += own.value
            slope += own.slope
            information += own.information
        return Derivatives(value, slope[kept], information[np.ix_(kept, kept)])

    mode = np.zeros(np.count_nonzero(kept))
    variances = np.full(len(mode), WEAK_SD**2)
    draws = np.zeros((DRAWS, len(kept)))
    for _ in range(ROUNDS):
        mode = minimize(
            lambda beta, variances: beta**2 @ (0.5 / variances) - total(tuple(beta)).value,
            mode,
            (variances,),
            "trust-exact",
            jac=lambda beta, variances: beta / variances - total(tuple(beta)).slope,
            hess=lambda beta, variances: np.diag(1 / variances) + total(tuple(beta)).information,
            options={"gtol": 1e-3},
        ).x
        _, slope, information = total(tuple(mode))
        values, vectors = np.linalg.eigh(information)
        information = (vectors * np.maximum(values, 0)) @ vectors.T
        pull = slope + information @ mode
        drawn = _gibbs(information, pull, mode)
        draws[:, kept] = drawn
        quadratic = drawn @ pull - np.vecdot(drawn @ information, drawn) / 2
        draws = draws[_resampled(sum(job.log_likelihoods(draws) for job in jobs) - quadratic)]
        variances = np.mean(draws[:, kept] ** 2, axis=0)
    return draws


def _resampled(log_ratios: Floats) -> Ints:
    """Systematically. The ratios are tempered where a few draws would take all, as among many annotations."""
    while 1 / np.sum(softmax(log_ratios) ** 2) < LEAST_EFFECTIVE:
        log_ratios = 0.8 * log_ratios
    return np.searchsorted(np.cumsum(softmax(log_ratios)), (np.arange(DRAWS) + 0.5) / DRAWS)


def without_job(draws: Floats, job: JobSignals) -> Floats:
    """(K,): the mean of beta had the job not been seen, so that no signal is counted twice."""
    return softmax(-job.log_likelihoods(draws)) @ draws


def _gibbs(information: Floats, pull: Floats, beta: Floats) -> Floats:
    """Draws under the log likelihood `pull @ beta - beta @ information @ beta / 2`. They depend on no seed."""
    rng = np.random.default_rng(0)
    shared = 1.0
    draws = np.empty((WARM_UP + DRAWS * SPACING, len(beta)))
    for number in range(len(draws)):
        # A Cauchy law is a normal one whose precision is chi-squared, and so is the prior of the shared precision.
        own = 2 * rng.standard_exponential(len(beta)) / (1 + shared * beta**2)
        shared = rng.chisquare(len(beta) + 1) / (LEAST_SCALE**2 + own @ beta**2)
        root = np.linalg.cholesky(information + np.diag(shared * own + WEAK_SD**-2))
        beta = cho_solve((root, True), pull + root @ rng.standard_normal(len(beta)), check_finite=False)
        draws[number] = beta
    return draws[WARM_UP::SPACING]
