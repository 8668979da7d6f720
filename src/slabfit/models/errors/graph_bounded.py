"""A sparse precision matrix under Jeong and Ghosal's prior."""

from dataclasses import replace

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.jit.kernels.products import plain_products
from slabfit.jit.kernels.wishart import complete, invert_covariance
from slabfit.models.errors.covariance import CovarianceDraws, CovarianceNoise, VectorLayout
from slabfit.models.errors.graph_exchange import toggle_edges, update_entries
from slabfit.priors import BoundedGraphPrior
from slabfit.sampler.setting import Setting

SWEEPS = 2
"""Sweeps over the edges and the entries in one update."""


class BoundedGraph(CovarianceNoise):
    """`_omega` is the errors' precision in the user's units, in which the prior is stated."""

    def __init__(self, setting: Setting, layout: VectorLayout, prior: BoundedGraphPrior) -> None:
        super().__init__(setting, layout)
        k = len(layout.labels)
        self._prior = prior
        self._log_odds = prior.log_odds(k)
        self._units = np.outer(self.unit, self.unit)
        margin = min(prior.low, prior.high - prior.low) / 4
        precisions = 1 / (self.covariance * self._units).diagonal()
        self._adopt(np.diag(np.clip(precisions, prior.low + margin, prior.high - margin)), np.zeros((k, k)))

    def update(self, errors: Floats, rng: np.random.Generator) -> None:
        omega = self._omega.copy()
        edges = np.zeros_like(self._omega)
        prior = self._prior
        rate = float(prior.diagonal_rate)
        low = float(prior.low)
        high = float(prior.high)
        vectors = np.empty(self.observed.shape[::-1])
        self.arrange(np.ascontiguousarray(errors), vectors)
        whole = complete(vectors, self.observed, omega * self._units, rng)
        scatter = plain_products(whole) * self._units + 2 * rate * np.eye(len(omega))
        for _ in range(SWEEPS):
            if not toggle_edges(omega, scatter, self._log_odds, rate, low, high, rng):
                raise InputError(
                    "BoundedGraphPrior needs exact draws from the prior, and for a graph that these data suggest they "
                    "are too rare: it has many cycles, or high is too small. Raise high, diagonal_rate or penalty, "
                    "or use GraphPrior."
                )
            update_entries(omega, scatter, len(self.observed), low, high, rng)
            edges += omega != 0
        np.fill_diagonal(edges, 0.0)
        self._adopt(omega, edges / SWEEPS)

    def _adopt(self, omega: Floats, edges: Floats) -> None:
        self._omega = omega
        self.set(invert_covariance(omega * self._units))
        self.kept = np.append(self.covariance, edges)

    def finish(self, draws: dict[str, np.ndarray]) -> CovarianceDraws:
        edges = draws["kept"][:, self._omega.size :].mean(axis=0).reshape(self._omega.shape)
        return replace(super().finish(draws), edges=edges)
