"""The total variation between a posterior P and a mixture of normals Q, from draws of both.

Three steps, none of which needs a normalising constant:

1. P's density at any theta is the prior times the mean, over posterior draws m of the nuisance, of
   `likelihood(theta, m) / Z_m`. The Z_m are those under which the draws of theta give each m an equal share.
2. So `r = log(P / Q)` is known up to a constant. Among pooled draws, `expit(r)` is the chance that one came
   from P, and the constant is the one at which those chances add up to the number that did (bridge sampling).
3. The same chances, normalised, weigh the pooled draws into P, and their complements into Q. Half the summed
   absolute difference of the two weights is the estimate. It lies in [0, 1] by construction.

The Monte Carlo error is a jackknife over consecutive blocks of all three sets of draws, with every step
redone.
"""

import math
from collections import Counter

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, gammaln, logsumexp

from slabfit.base.arrays import Flags, Floats, Ints
from slabfit.sampler.setting import spaced
from slabfit.theory.components import Component, Support, components, supports_of
from slabfit.theory.likelihood import DensityLikelihood, NormalLikelihood
from slabfit.theory.mixture import Mixture
from slabfit.theory.regression import FittedModel, Regression

BLOCKS = 8
LEAST_DRAWS = 2 * BLOCKS
POINTS_PER_NUISANCE = 8
SPARE = 15
"""Where supports are compared one by one, each gets this many more draws from Q than it has from P."""


class Comparison:
    """At most `points` of a posterior's draws, ready to be compared with mixtures on `regression`."""

    def __init__(self, model: FittedModel, regression: Regression, points: int) -> None:
        self._model = model
        self._points = model.theta[spaced(len(model.draws), points)]
        self._supports = supports_of(self._points)
        self._parts = components(regression, self._supports)
        count = min(max(points // POINTS_PER_NUISANCE, LEAST_DRAWS), len(model.draws))
        nuisance = ((np.arange(count) + 0.5) * len(model.draws) / count).astype(np.int64)
        self._likelihood = (NormalLikelihood if model.law is None else DensityLikelihood)(model, nuisance)
        self._heights = self._likelihood(self._points)
        self._log_shares = [
            _log_shares(self._heights[_kept(len(self._supports), block)][:, _kept(count, block)])
            for block in range(-1, BLOCKS)
        ]

    def to_limit(self, mixture: Mixture, largest: int, rng: np.random.Generator) -> tuple[float, float]:
        """The distance from (13), on supports of up to `largest` units, and its error."""
        width = self._model.slab.width
        log_height = math.log(self._model.rates.mean() / 2)
        parts = {key: part for key, part in (self._parts | mixture.parts).items() if len(key) <= largest * width}
        # The prior of the support is common to P and Q, so both leave it out.
        log_weights = {key: part.log_evidence + len(key) * log_height for key, part in parts.items()}
        return self._distance(mixture.supports(len(self._supports), rng), parts, log_weights, rng)

    def to_normal(self, mixture: Mixture, rng: np.random.Generator) -> tuple[float, float]:
        """The distance from a mixture of one component, and its error."""
        supports = mixture.supports(len(self._supports), rng)
        return self._distance(supports, mixture.parts, dict.fromkeys(mixture.parts, 0.0), rng)

    def within_supports(self, rng: np.random.Generator) -> tuple[float, float]:
        """The distance from the mixture with P's own weights: the mean distance given the support."""
        counts = Counter(support for support in self._supports if support in self._parts)
        supports = [support for support, count in counts.items() for _ in range(count + SPARE)]
        supports = [support for block in range(BLOCKS) for support in supports[block::BLOCKS]]
        numbers = {support: number for number, support in enumerate(dict.fromkeys(self._supports))}
        group = np.array([numbers[support] for support in self._supports + supports])
        return self._distance(supports, self._parts, dict.fromkeys(self._parts, 0.0), rng, group)

    def _distance(
        self,
        supports: list[Support],
        parts: dict[Support, Component],
        log_weights: dict[Support, float],
        rng: np.random.Generator,
        group: Ints | None = None,
    ) -> tuple[float, float]:
        """Q draws on `supports`. Each `group` of the pooled draws has its own constant in step 2."""
        pooled = self._supports + supports
        own = len(self._supports)
        values = np.split(self._points.data, self._points.indptr[1:-1])
        values += [parts[support].draw(rng) for support in supports]
        sizes = np.array([len(support) for support in pooled])
        columns = np.array([column for support in pooled for column in support], np.int64)
        points = csr_array(
            (np.concatenate(values), columns, np.append(0, sizes.cumsum())),
            (len(pooled), len(self._model.unit)),
        )
        log_q = [
            log_weights[support] + parts[support].log_pdf(theta) if support in parts else -math.inf
            for support, theta in zip(pooled, values, strict=True)
        ]
        rest = self._log_slab(sizes, abs(points).sum(axis=1)) - np.array(log_q)
        heights = np.vstack((self._heights, self._likelihood(points[own:])))
        group = np.zeros(len(pooled), np.int64) if group is None else group
        estimates = []
        for block, log_shares in zip(range(-1, BLOCKS), self._log_shares, strict=True):
            kept = np.append(_kept(own, block), _kept(len(supports), block))
            log_p = logsumexp(heights[kept][:, _kept(heights.shape[1], block)] + log_shares, axis=1)
            estimates.append(bridged_distance(log_p + rest[kept], np.flatnonzero(kept) < own, group[kept]))
        return estimates[0], math.sqrt((BLOCKS - 1) * np.var(estimates[1:]))

    def _log_slab(self, sizes: Ints, norms: Floats) -> Floats:
        """The Laplace slab at points of these sizes and l1 norms, with a learned rate integrated out."""
        slab = self._model.slab
        if not slab.learns_rate:
            return sizes * math.log(slab.rate / 2) - slab.rate * norms
        shape, rate = slab.rate_prior
        return gammaln(shape + sizes) - sizes * math.log(2) - (shape + sizes) * np.log(rate + norms)


def _kept(count: int, block: int) -> Flags:
    """Which of `count` draws lie outside a block. Block -1 is empty."""
    return np.arange(count) * BLOCKS // count != block


def _log_shares(heights: Floats) -> Floats:
    """Each draw's -log Z_m, by Sinkhorn's iteration on the likelihoods, whose logs are (points, draws)."""
    shift = np.median(heights, axis=0)
    scaled = heights - shift
    scaled -= scaled.max(axis=1, keepdims=True)
    tops = scaled.max(axis=0)
    table = np.exp(scaled - tops)
    shares = np.ones(len(shift))
    for _ in range(1000):
        before = shares
        shares = len(table) / len(shift) / (1 / (table @ shares) @ table)
        if np.abs(shares / before - 1).max() < 1e-5:
            break
    return np.log(shares) - shift - tops


def bridged_distance(log_ratio: Floats, from_p: Flags, group: Ints) -> float:
    """Steps 2 and 3, within each group; the groups are weighted by their draws from P.

    `log_ratio` is infinite where Q has no density.
    """
    own = np.bincount(group, from_p)
    other = np.bincount(group, ~from_p)
    finite = log_ratio[np.isfinite(log_ratio)]
    low, high = (np.full(len(own), end) for end in (finite.min(initial=0) - 40, finite.max(initial=0) + 40))
    while (high - low).max() > 1e-7 + 1e-14 * np.abs(low).max():
        middle = (low + high) / 2
        too_many = np.bincount(group, expit(log_ratio - middle[group])) > own
        low = np.where(too_many, middle, low)
        high = np.where(too_many, high, middle)
    chance = expit(log_ratio - low[group])
    common = np.minimum(chance, (1 - chance) * (own / np.maximum(other, 1))[group])
    return float(np.clip(1 - common.sum() / own.sum(), 0, 1))
