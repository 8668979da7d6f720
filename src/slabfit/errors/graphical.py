"""Errors whose precision matrix has exact zeros."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from slabfit.arrays import Floats
from slabfit.errors.covariance import RIDGE, CovarianceDraws, CovarianceNoise, Layout, require_long_form
from slabfit.errors.protocols import ErrorModel, Noise
from slabfit.kernels.graph import rescale_graph, update_graph
from slabfit.kernels.wishart import complete
from slabfit.model.setting import Setting
from slabfit.priors import GraphPrior, require_prior

SWEEPS = 3
"""Sweeps over the matrix in one update. They cost little beside a move of the support."""


@dataclass(frozen=True)
class Graphical(ErrorModel):
    """A sparse precision matrix: across the responses or, in long form, across the positions within a group.

    Attributes:
        position: In long form, the column that says which variable a row is, such as the visit.
        by: In long form, the grouping column.
        prior: The joint prior on the graph and the matrix.
    """

    position: str | None = None
    by: str | None = None
    prior: GraphPrior = field(default_factory=GraphPrior)

    role = "correlation"
    several_responses = True
    spans_intercept = True

    def __post_init__(self) -> None:
        require_long_form(self)
        if self.prior is None:
            object.__setattr__(self, "prior", GraphPrior())
        require_prior(self, "prior", GraphPrior)

    def bind(self, setting: Setting, alone: bool) -> Noise:
        return _Graphical(setting, Layout.of(setting, self.position, self.by), self.prior)


class _Graphical(CovarianceNoise):
    """The prior describes `_omega`; the errors' precision is that divided by the outer product of `_scales`."""

    def __init__(self, setting: Setting, layout: Layout, prior: GraphPrior) -> None:
        super().__init__(setting, layout)
        k = len(layout.labels)
        edge = min(0.5, 3 / k) if prior.edge is None else prior.edge
        self._prior, self._log_odds = prior, math.log(edge / (1 - edge))
        self._scales = self.spread.copy() if prior.learn_scale else 1 / self.unit
        self._omega, self._edges = np.diag(self._scales**2 / self.covariance.diagonal()), np.zeros((k, k))

    def update(self, errors: Floats, rng: np.random.Generator) -> None:
        prior, observed = self._prior, self.arrangement.patterns.observed
        whole = complete(self.arrangement.vectors(errors), observed, self.covariance, rng)
        scatter = whole @ whole.T + np.diag(RIDGE * self.spread**2 * prior.learn_scale)
        omega, scales, edges = self._omega.copy(), self._scales.copy(), np.zeros_like(self._omega)
        for _ in range(SWEEPS):
            scaled = scatter / np.outer(scales, scales)
            sd, rate = float(prior.sd), float(prior.diagonal_rate)
            update_graph(omega, np.linalg.inv(omega), scaled, len(observed), self._log_odds, sd, rate, edges, rng)
            if prior.learn_scale:
                rescale_graph(omega, relative := scales / self.spread, sd, rate, rng)
                scales = relative * self.spread
        self._omega, self._scales, self._edges = omega, scales, edges / SWEEPS
        covariance = np.linalg.inv(omega) * np.outer(scales, scales)
        self.set((covariance + covariance.T) / 2)

    def record(self) -> dict[str, np.ndarray]:
        return super().record() | {"edges": self._edges.astype(np.float32)}

    def finish(self, draws: dict[str, np.ndarray]) -> CovarianceDraws:
        return replace(super().finish(draws), edges=np.minimum(draws["edges"].mean(axis=0, dtype=float), 1.0))
