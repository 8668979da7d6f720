"""The Bayes factor of adding each candidate to a base of others, from a Gaussian regression's cross products."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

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


class LaplaceFactors:
    """For units of one coefficient. The base's coefficients, the slab's rate and Q's scale are integrated out."""

    def __init__(self, products: CrossProducts, weights: Floats, prior: SpikeSlab, posterior: Posterior) -> None:
        self.weights = weights
        self._products = products
        self._rate = prior.rate_in_use if posterior.rate is None else posterior.rate
        self._rows: dict[int, Floats] = {}

    def expect(self, members: Ints) -> None:
        new = [j for j in members.tolist() if j not in self._rows]
        if new:
            self._rows.update(zip(new, self._products.rows(np.array(new)), strict=True))

    def given(self, base: Ints) -> tuple[Floats, Floats]:
        products = self._products
        rows = np.reshape([self._rows[j] for j in base.tolist()], (len(base), len(products.xy)))
        covariance, law = self._base_posterior(rows[:, base], products.xy[base])
        mean = covariance @ products.xy[base]
        score = products.xy - mean @ rows
        information = products.norms - np.einsum("jk,jk->k", covariance @ rows, rows)
        information = np.maximum(information, ROUNDING * products.norms + 1e-30)
        explained = score**2 / information

        variance = 1.0
        gain = explained / 2
        if math.isfinite(products.freedom):
            # Laplace's approximation over the log of the scale, at each candidate's own mode.
            before = max(products.yy - float(mean @ products.xy[base]), ROUNDING * products.yy)
            after = np.maximum(before - explained, ROUNDING * products.yy)
            variance = after / products.freedom
            gain = products.freedom / 2 * np.log(before / after)
        rate = _mean_rate(law)
        logs = gain + log_slab_density(score / variance, information / variance, rate)
        if isinstance(law, Gamma):
            # Over a gamma rate the slab is a Lomax density. Its ratio to the Laplace is taken at the estimate.
            size = np.abs(score) / (information + variance * rate**2 / 2)
            logs += rate * size - (law.shape + 1) * np.log1p(size / law.rate)
        return logs, score / np.sqrt(information * variance)

    def _base_posterior(self, xx: Floats, xy: Floats) -> tuple[Floats, Gamma | float]:
        """The covariance of the base's coefficients, and the law of the rate given them.

        Their slab is replaced by the normal that has its slope at their size.
        """
        law = self._rate
        assert not isinstance(law, str)
        covariance = np.linalg.inv(xx + _mean_rate(law) ** 2 / 2 * np.eye(len(xy)))
        sizes = np.sqrt((covariance @ xy) ** 2 + covariance.diagonal())
        if isinstance(law, Gamma):
            law = Gamma(law.shape + len(xy), law.rate + float(sizes.sum()))
        return np.linalg.inv(xx + np.diag(_mean_rate(law) / sizes)), law


def _mean_rate(law: Gamma | float) -> float:
    return law.shape / law.rate if isinstance(law, Gamma) else float(law)


@finite_kernel
def log_slab_density(b: Floats, d: Floats, rate: float) -> Floats:
    """log BF - b^2 / 2d, for the Bayes factors of `selection.laplace.bayes_factors`, however far apart they are."""
    out = np.empty(len(b))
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
    return out
