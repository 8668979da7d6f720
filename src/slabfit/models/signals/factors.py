"""The Bayes factor of adding each candidate to a base of others, from a Gaussian regression's cross products."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol, cast

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.jit.compiler import finite_kernel
from slabfit.jit.kernels.special import erfcx_pair, exp_negative, log_positive
from slabfit.models.draws.posterior import Posterior
from slabfit.priors import Gamma, SpikeSlab

ROUNDING = 1e-12
"""The share of a sum of squares below which what is left of it is rounding error."""


class BayesFactors(Protocol):
    """What an observation supplies for `Fit.signals`."""

    weights: Floats
    """(p,): the candidates' prior weights."""

    def expect(self, members: Ints) -> None:
        """Get ready for bases of these candidates."""

    def given(self, base: Ints) -> tuple[Floats, Floats]:
        """Each candidate's log Bayes factor beside the base, and its z-score there. (p,) each."""


class CrossProducts(NamedTuple):
    """Under the errors' precision Q at its posterior mean, with the named terms regressed out, in the slab's units."""

    xy: Floats
    """(p,): X'Qy."""
    norms: Floats
    """(p,): diag(X'QX)."""
    rows: Callable[[Ints], Floats]
    """Some rows of X'QX."""
    yy: float = math.inf
    freedom: float = math.inf
    """If Q's scale is learned: y'Qy, and its degrees of freedom."""


def rate_law(prior: SpikeSlab, posterior: Posterior) -> Gamma | float:
    """The prior on the slab's rate, or the value at which it was fixed."""
    return cast(Gamma, prior.rate_in_use) if posterior.rate is None else posterior.rate


class _Conditioned(NamedTuple):
    """The regression on a base of k, under a normal prior of precision `ridge`, and what that leaves of the others."""

    ridge: Floats
    mean: Floats
    variance: Floats
    slopes: Floats
    """(k, p)."""
    score: Floats
    information: Floats


class LaplaceFactors:
    """For units of one coefficient. The base's coefficients, the slab's rate and Q's scale are integrated out."""

    def __init__(self, products: CrossProducts, weights: Floats, rate: Gamma | float) -> None:
        self.weights = weights
        self._products = products
        self._rate = rate
        self._rows: dict[int, Floats] = {}

    def expect(self, members: Ints) -> None:
        new = [j for j in members.tolist() if j not in self._rows]
        if new:
            self._rows.update(zip(new, self._products.rows(np.array(new)), strict=True))

    def given(self, base: Ints) -> tuple[Floats, Floats]:
        """Exact for the new coefficient. The base's have a wide normal prior, corrected to the slab at their mean."""
        ridge, mean, doubt, slopes, score, information = self._conditioned(base)
        gain, variance = self._gain(float(mean @ self._products.xy[base]), score**2 / information)

        blur = 2 / math.pi * doubt
        total = float(np.sqrt(mean**2 + blur).sum())
        law = self._rate
        rate = (law.shape + len(base)) / (law.rate + total) if isinstance(law, Gamma) else law
        logs = np.empty(len(score))
        log_slab_density(score / variance, information / variance, rate, logs)

        estimate = score / (information + variance * rate**2 / 2)
        moved = (mean[:, None] - slopes * estimate) ** 2
        growth = np.sqrt(moved + blur[:, None]).sum(axis=0) - total
        logs += gain + ridge @ (moved - mean[:, None] ** 2) / (2 * variance)
        if isinstance(law, Gamma):
            # Over a gamma rate, the slab of s coefficients is proportional to (b + their total size)^-(a + s).
            size = np.abs(estimate)
            logs += rate * size - (law.shape + len(base) + 1) * np.log1p((growth + size) / (law.rate + total))
        else:
            logs -= rate * growth
        return logs, score / np.sqrt(information * variance)

    def scores(self, base: Ints) -> tuple[Floats, Floats]:
        """Each candidate's score and information, given the base, at Q's own scale."""
        found = self._conditioned(base)
        return found.score, found.information

    def _conditioned(self, base: Ints) -> _Conditioned:
        products = self._products
        rows = np.reshape([self._rows[j] for j in base.tolist()], (len(base), len(products.xy)))
        ridge = self._ridge(rows[:, base], products.xy[base])
        covariance = np.linalg.inv(rows[:, base] + np.diag(ridge))
        mean = covariance @ products.xy[base]
        slopes = covariance @ rows
        score = products.xy - mean @ rows
        information = products.norms - np.einsum("jk,jk->k", slopes, rows)
        information = np.maximum(information, ROUNDING * products.norms + 1e-30)
        return _Conditioned(ridge, mean, covariance.diagonal(), slopes, score, information)

    def _ridge(self, xx: Floats, xy: Floats) -> Floats:
        """Precisions that shrink the base's coefficients less than the slab does, whatever their size."""
        rate = self._rate.shape / self._rate.rate if isinstance(self._rate, Gamma) else self._rate
        rough = np.linalg.solve(xx + rate**2 / 2 * np.eye(len(xy)), xy)
        return rate / (np.abs(rough) + 2 / rate)

    def _gain(self, by_base: float, by_each: Floats) -> tuple[Floats, Floats | float]:
        """From the sums of squares explained: each candidate's log likelihood ratio, and the factor on its variance.

        A learned scale is integrated out by Laplace's approximation, at each candidate's own mode.
        """
        products = self._products
        if math.isinf(products.freedom):
            return by_each / 2, 1.0
        before = max(products.yy - by_base, ROUNDING * products.yy)
        after = np.maximum(before - by_each, ROUNDING * products.yy)
        return products.freedom / 2 * np.log(before / after), after / products.freedom


@finite_kernel
def log_slab_density(b: Floats, d: Floats, rate: float, out: Floats) -> None:
    """Write log BF - b^2 / 2d, for the factors of `selection.laplace.bayes_factors`, however far apart they are."""
    front = rate * math.sqrt(math.pi) / 2
    for k in range(len(b)):
        scale = 1 / math.sqrt(2 * d[k])
        near = (rate - abs(b[k])) * scale
        inner, outer = erfcx_pair(abs(near), 2 * rate * scale - near)
        if near < 0:
            total = 2 + exp_negative(-near * near) * (outer - inner)
            exponent = rate * (rate - 2 * abs(b[k])) * scale * scale
        else:
            total = inner + outer
            exponent = -((b[k] * scale) ** 2)
        out[k] = log_positive(front * scale * total) + exponent
