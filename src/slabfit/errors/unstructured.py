"""Errors with a full covariance matrix."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from slabfit.arrays import Floats
from slabfit.errors.covariance import CovarianceNoise, Layout, require_long_form
from slabfit.errors.protocols import ErrorModel, Noise
from slabfit.model.setting import Setting
from slabfit.model.slices import slice_step
from slabfit.priors import InverseWishart, require_prior

HALF_T = 4.0
"""The default prior's degrees of freedom for a standard deviation. With 4, the density of the smallest
eigenvalue vanishes at zero as `Gamma(2, 2)` does, which keeps chains out of spurious near-perfect fits."""
IMPUTATIONS = 4
"""With missing entries, an update draws them and the covariance in turn this many times."""
RIDGE = 1e-6
"""This share of each variable's variance is added to the default scale matrix, so that exactly dependent
responses still have a proper posterior."""
SELDOM = 0.2
"""A pair seen together in less than this share of the vectors also gets an update that imputes nothing."""


@dataclass(frozen=True)
class Unstructured(ErrorModel):
    """A full covariance: across the responses or, in long form, across the positions within a group.

    Attributes:
        position: In long form, the column that says which variable a row is, such as the visit.
        by: In long form, the grouping column.
        prior: `InverseWishart`, in the units of the data. The default is Huang and Wand's scale mixture of
            inverse Wisharts on the standardised responses: each standard deviation is half-t with 4 degrees
            of freedom and scale 1, and each correlation has density proportional to `1 - rho ** 2`.
    """

    position: str | None = None
    by: str | None = None
    prior: InverseWishart | None = None

    role = "correlation"
    several_responses = True
    spans_intercept = True

    def __post_init__(self) -> None:
        require_long_form(self)
        require_prior(self, "prior", InverseWishart, type(None))

    def bind(self, setting: Setting, alone: bool) -> Noise:
        return _Unstructured(setting, Layout.of(setting, self.position, self.by), self.prior)


class _Unstructured(CovarianceNoise):
    def __init__(self, setting: Setting, layout: Layout, prior: InverseWishart | None) -> None:
        super().__init__(setting, layout)
        k, self._count = len(layout.labels), len(self.arrangement.patterns.observed)
        self._df = HALF_T + k - 1 if prior is None else prior.df
        self._scale = None if prior is None else prior.matrix(k) / np.outer(self.unit, self.unit)
        self._seldom = np.argwhere(np.triu(self.together < SELDOM * self._count, 1))

    def update(self, errors: Floats, rng: np.random.Generator) -> None:
        for _ in range(1 if self.arrangement.patterns.masks.all() else IMPUTATIONS):
            scale = self._draw_scale(rng) if self._scale is None else self._scale
            self.set(_inverse_wishart(self._df + self._count, scale + self.scatter(errors, rng), rng))
        if len(self._seldom):
            self._move_seldom_pairs(self.arrangement.vectors(errors), scale, rng)

    def _draw_scale(self, rng: np.random.Generator) -> Floats:
        rates = HALF_T * np.linalg.inv(self.covariance).diagonal() + 1
        mixing = rng.standard_gamma((self._df + 1) / 2, len(rates)) / rates
        return np.diag(2 * HALF_T * mixing + RIDGE * self.spread**2)

    def _move_seldom_pairs(self, vectors: Floats, scale: Floats, rng: np.random.Generator) -> None:
        """Imputed entries would hold such a covariance almost still, so slice-sample it without them."""
        covariance, patterns = self.covariance.copy(), self.arrangement.patterns

        def log_density(j: int, k: int, value: float) -> float:
            covariance[j, k] = covariance[k, j] = value
            try:
                root = np.linalg.cholesky(covariance)
            except np.linalg.LinAlgError:
                return -math.inf
            both = patterns.observed[:, j] & patterns.observed[:, k]
            pairs = patterns.observed[both, :, None] & patterns.observed[both, None, :]
            roots = np.linalg.cholesky(np.where(pairs, covariance, np.eye(len(root))))
            white = np.linalg.solve(roots, vectors[both, :, None])
            likelihood = -np.log(np.einsum("vjj->vj", roots)).sum() - np.sum(white**2) / 2
            prior = -(self._df + len(root) + 1) * np.log(root.diagonal()).sum()
            return likelihood + prior - np.trace(np.linalg.solve(covariance, scale)) / 2

        for j, k in rng.permutation(self._seldom)[:8]:
            width = math.sqrt(covariance[j, j] * covariance[k, k])
            covariance[j, k] = covariance[k, j] = slice_step(partial(log_density, j, k), covariance[j, k], width, rng)
        self.set(covariance)


def _inverse_wishart(df: float, scale: Floats, rng: np.random.Generator) -> Floats:
    """By Bartlett's decomposition. SciPy's version spends most of its time checking its arguments."""
    k = len(scale)
    lower = np.tril(rng.standard_normal((k, k)), -1) + np.diag(np.sqrt(rng.chisquare(df - np.arange(k))))
    half = np.linalg.solve(lower, np.linalg.cholesky(scale).T)
    return half.T @ half
