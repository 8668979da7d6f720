"""Errors with a full covariance matrix."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from slabfit.arrays import Floats
from slabfit.core.setting import Setting
from slabfit.core.slices import slice_step
from slabfit.errors.covariance import RIDGE, CovarianceNoise, Layout, require_long_form
from slabfit.errors.protocols import ErrorModel, Noise, Regressors
from slabfit.kernels.products import add_fit, plain_products
from slabfit.kernels.toggles import toggle
from slabfit.kernels.wishart import complete, draw_inverse_wishart, update_covariance
from slabfit.priors import InverseWishart, require_prior
from slabfit.sampler.protocols import Selection

HALF_T = 4.0
"""The default prior's degrees of freedom for a standard deviation. With 4, the density of the smallest
eigenvalue vanishes at zero as `Gamma(2, 2)` does, which keeps chains out of spurious near-perfect fits."""
IMPUTATIONS = 4
"""With missing entries, an update draws them and the covariance in turn this many times."""
TOGGLE_WORK = 400_000
"""Each team is offered about one toggle a block, unless their factorisations would take more products than this."""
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
        k, patterns = len(layout.labels), self.arrangement.patterns
        self._df, self._half_t, self._scale = HALF_T + k - 1, HALF_T, np.diag(RIDGE * self.spread**2)
        if prior is not None:
            self._df, self._half_t = float(prior.df), 0.0
            self._scale = np.ascontiguousarray(prior.matrix(k) / np.outer(self.unit, self.unit))
        self._rounds = 1 if patterns.complete else IMPUTATIONS
        self._seldom = np.argwhere(np.triu(self.together < SELDOM * len(patterns.observed), 1))

    def update(self, errors: Floats, rng: np.random.Generator) -> None:
        vectors, observed = self.arrangement.vectors(errors), self.arrangement.patterns.observed
        covariance, self._drawn_scale = update_covariance(
            vectors, observed, self.covariance, self._df, self._scale, self._half_t, self.spread, self._rounds, rng
        )
        if len(self._seldom):
            self._move_seldom_pairs(covariance, vectors.T * observed, self._drawn_scale, rng)
        self.set(covariance)

    def holds(self, teamed: bool) -> bool:
        return teamed and self.layout.position is None

    def loosen(self, errors: Floats, regressors: Regressors, selection: Selection, rng: np.random.Generator) -> None:
        theta, teams, (k, count) = selection.theta, selection.teams, errors.shape
        whole = complete(errors, self.arrangement.patterns.observed, self.covariance, rng)
        y = add_fit(whole, *regressors, theta, 1.0)
        products = plain_products(np.concatenate((regressors.columns, y)))
        products[-k:, -k:] += self._drawn_scale
        attempts, df = math.ceil(min(len(teams), TOGGLE_WORK / (k**3 + selection.size**3 / 3))), self._df + count
        toggle(products, k, df, regressors.source, regressors.response, *selection.prior, teams, attempts, theta, rng)
        scatter = plain_products(add_fit(y, *regressors, theta, -1.0))
        self.set(draw_inverse_wishart(df, self._drawn_scale + scatter, rng))

    def _move_seldom_pairs(self, covariance: Floats, vectors: Floats, scale: Floats, rng: np.random.Generator) -> None:
        """Imputed entries would hold such a covariance almost still, so slice-sample it without them, in place."""
        patterns = self.arrangement.patterns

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
