"""Errors with a full covariance matrix."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from slabfit.base.arrays import IndexMatrix, Matrix
from slabfit.jit.kernels.products import add_to, plain_products
from slabfit.jit.kernels.wishart import complete, draw_inverse_wishart, invert_covariance
from slabfit.jit.structs import Shared, compiled, virtual
from slabfit.models.errors.covariance import RIDGE, CovarianceNoise, VectorLayout, require_long_form
from slabfit.models.errors.protocols import ErrorModel, Noise
from slabfit.priors import InverseWishart, require_prior
from slabfit.sampler.moves.toggles import Toggles
from slabfit.sampler.setting import Setting
from slabfit.sampler.slices import slice_step

HALF_T = 4.0
"""The default prior's degrees of freedom for a standard deviation. With 4, the density of the smallest
eigenvalue vanishes at zero as `Gamma(2, 2)` does, which keeps chains out of spurious near-perfect fits."""
IMPUTATIONS = 4
"""With missing entries, an update draws them and the covariance in turn this many times."""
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
        return _Unstructured(setting, VectorLayout.of(setting, self.position, self.by), self.prior)


class _Unstructured(CovarianceNoise):
    """The prior is inverse Wishart. Its scale is `_fixed` plus, if `_half_t` is positive, the gamma diagonal that makes
    each standard deviation half-t with that many degrees of freedom and the scale `spread`."""

    df: float
    scale: Matrix
    _fixed: Shared[Matrix]
    _half_t: float
    _rounds: int
    _seldom: Shared[IndexMatrix]

    def __init__(self, setting: Setting, layout: VectorLayout, prior: InverseWishart | None) -> None:
        super().__init__(setting, layout)
        k = len(layout.labels)
        self.collapsed = _WishartToggles if layout.position is None else None
        self.df = HALF_T + k - 1
        self._half_t = HALF_T
        self._fixed = np.diag(RIDGE * self.spread**2)
        if prior is not None:
            self.df = prior.df
            self._half_t = 0.0
            self._fixed = prior.matrix(k) / np.outer(self.unit, self.unit)
        self.scale = self._fixed.copy()
        self._rounds = 1 if self.observed.all() else IMPUTATIONS
        self._seldom = np.argwhere(np.triu(self.together < SELDOM * len(self.observed), 1))

    @compiled
    def update(self, errors: Matrix, rng: np.random.Generator) -> None:
        """Draw the prior's scale, the missing entries and the covariance in turn."""
        vectors = np.empty((len(self.scale), len(self.observed)))
        self.arrange(errors, vectors)
        for _ in range(self._rounds):
            precision = invert_covariance(self.covariance)
            half_t = self._half_t
            for j in range(len(precision) if half_t > 0 else 0):
                mixing = rng.standard_gamma((self.df + 1) / 2) / (half_t * precision[j, j] + 1 / self.spread[j] ** 2)
                self.scale[j, j] = self._fixed[j, j] + 2 * half_t * mixing
            self.draw(complete(vectors, self.observed, precision, rng), rng)
        if len(self._seldom):
            self._move_seldom_pairs(vectors, rng)
        self.set(self.covariance)

    @compiled
    def draw(self, vectors: Matrix, rng: np.random.Generator) -> None:
        """Draw `covariance` given complete vectors. `set` must follow."""
        total = plain_products(vectors)
        for j in range(len(total)):
            add_to(total[j], 1.0, self.scale[j])
        self.covariance = draw_inverse_wishart(self.df + vectors.shape[1], total, rng)

    @virtual
    def _move_seldom_pairs(self, errors: Matrix, rng: np.random.Generator) -> None:
        """Imputed entries would hold such a covariance almost still, so slice-sample it without them."""
        covariance = self.covariance
        observed = self.observed
        scale = self.scale
        vectors = errors.T * self.observed

        def log_density(j: int, k: int, value: float) -> float:
            covariance[j, k] = covariance[k, j] = value
            try:
                root = np.linalg.cholesky(covariance)
            except np.linalg.LinAlgError:
                return -math.inf
            both = observed[:, j] & observed[:, k]
            pairs = observed[both, :, None] & observed[both, None, :]
            roots = np.linalg.cholesky(np.where(pairs, covariance, np.eye(len(root))))
            white = np.linalg.solve(roots, vectors[both, :, None])
            likelihood = -np.log(np.einsum("vjj->vj", roots)).sum() - np.sum(white**2) / 2
            prior = -(self.df + len(root) + 1) * np.log(root.diagonal()).sum()
            return likelihood + prior - np.trace(np.linalg.solve(covariance, scale)) / 2

        for j, k in rng.permutation(self._seldom)[:8]:
            width = math.sqrt(covariance[j, j] * covariance[k, k])
            covariance[j, k] = covariance[k, j] = slice_step(partial(log_density, j, k), covariance[j, k], width, rng)


class _WishartToggles(Toggles):
    noise: _Unstructured

    @compiled
    def step(self, rng: np.random.Generator) -> None:
        model = self.source.model
        noise = self.noise
        model.find_errors()
        self.multiply(complete(model.errors, noise.observed, invert_covariance(noise.covariance), rng), noise.scale)
        self.toggle(noise.df + self.y.shape[1], rng)
        self.source.add_fit(self.source.scaled, self.part.theta, -1.0, self.y)
        noise.draw(self.y, rng)
        noise.set(noise.covariance)
        model.changed()
