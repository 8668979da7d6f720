"""Errors whose precision matrix has exact zeros."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.jit.kernels.products import plain_products
from slabfit.jit.kernels.wishart import complete, invert_covariance
from slabfit.models.errors.covariance import RIDGE, CovarianceDraws, CovarianceNoise, VectorLayout, require_long_form
from slabfit.models.errors.graph_bounded import BoundedGraph
from slabfit.models.errors.graph_columns import rescale_graph, update_graph
from slabfit.models.errors.graph_stretch import first_precision, stretch
from slabfit.models.errors.graph_transport import Graph, GraphPosterior, transport
from slabfit.models.errors.protocols import ErrorModel, Noise
from slabfit.priors import BoundedGraphPrior, GraphPrior, edge_log_odds, require_prior
from slabfit.sampler.moves.toggles import Toggles
from slabfit.sampler.setting import Setting

SWEEPS = 3
"""Sweeps over the matrix in one update. They cost little beside a move of the support."""
CLIQUE = 5
"""The stand-in has the degrees of freedom that a flat prior gives a clique of up to so many variables."""


@dataclass(frozen=True)
class Graphical(ErrorModel):
    """A sparse precision matrix: across the responses or, in long form, across the positions within a group.

    Attributes:
        position: In long form, the column that says which variable a row is, such as the visit.
        by: In long form, the grouping column.
        prior: The joint prior on the graph and the matrix. Jeong and Ghosal's is `BoundedGraphPrior`.
    """

    position: str | None = None
    by: str | None = None
    prior: GraphPrior | BoundedGraphPrior = field(default_factory=GraphPrior)

    role = "correlation"
    several_responses = True
    spans_intercept = True

    def __post_init__(self) -> None:
        require_long_form(self)
        if self.prior is None:
            object.__setattr__(self, "prior", GraphPrior())
        require_prior(self, "prior", GraphPrior, BoundedGraphPrior)

    def bind(self, setting: Setting, alone: bool) -> Noise:
        layout = VectorLayout.of(setting, self.position, self.by)
        if isinstance(self.prior, BoundedGraphPrior):
            return BoundedGraph(setting, layout, self.prior)
        return _Graphical(setting, layout, self.prior)


class _Graphical(CovarianceNoise):
    """The prior describes `_omega`; the errors' precision is that divided by the outer product of `_scales`."""

    def __init__(self, setting: Setting, layout: VectorLayout, prior: GraphPrior) -> None:
        super().__init__(setting, layout)
        k = len(layout.labels)
        self._prior = prior
        self._log_odds = edge_log_odds(prior, k)
        self.collapsed = _GraphToggles if layout.position is None else None
        whole = self._vectors(setting.y)[:, self.observed.all(axis=1)]
        precision = first_precision(whole, self.covariance.diagonal())
        self._edges = np.zeros((k, k))
        scales = np.sqrt(2 / precision.diagonal()) if prior.learn_scale else 1 / self.unit
        self._adopt(precision * np.outer(scales, scales), scales)
        self._ridge = np.diag(RIDGE * self.spread**2 * prior.learn_scale)
        # What the stand-in of `toggle` adds to the scatter. It is all but nothing unless the rows are few.
        crowding = min(k / len(self.observed), 1.0) ** 4
        learned = (RIDGE + crowding) * self.spread**2
        self._stand_in = np.diag(learned if prior.learn_scale else 2 * prior.diagonal_rate * self._scales**2)

    def _vectors(self, errors: Floats) -> Floats:
        vectors = np.empty(self.observed.shape[::-1])
        self.arrange(np.ascontiguousarray(errors), vectors)
        return vectors

    def _complete(self, errors: Floats, rng: np.random.Generator) -> Floats:
        return complete(self._vectors(errors), self.observed, invert_covariance(self.covariance), rng)

    def update(self, errors: Floats, rng: np.random.Generator) -> None:
        prior = self._prior
        observed = self.observed
        posterior = self._given(self._complete(errors, rng))
        omega, scales = stretch(Graph(self._omega.copy(), self._scales), posterior, rng)
        edges = np.zeros_like(omega)
        for _ in range(SWEEPS):
            scaled = posterior.scatter / np.outer(scales, scales)
            sd = float(prior.sd)
            rate = float(prior.diagonal_rate)
            update_graph(omega, np.linalg.inv(omega), scaled, len(observed), self._log_odds, sd, rate, edges, rng)
            if prior.learn_scale:
                relative = scales / self.spread
                rescale_graph(omega, relative, sd, rate, rng)
                scales = relative * self.spread
        self._edges = edges / SWEEPS
        self._adopt(omega, scales)

    def _adopt(self, omega: Floats, scales: Floats) -> None:
        self._omega = omega
        self._scales = scales
        covariance = np.linalg.inv(omega) * np.outer(scales, scales)
        self.set((covariance + covariance.T) / 2)
        self.kept = np.append(self.covariance, self._edges)

    def toggle(self, move: Toggles, errors: Floats, rng: np.random.Generator) -> None:
        """Toggle teams under a stand-in, a full covariance that is integrated out. Then take the graph along.

        The toggles are reversible under the stand-in, so the ratio of the true density to it accepts the whole.
        """
        theta = move.part.theta
        whole = self._complete(errors, rng)
        k, count = errors.shape
        held = theta.copy()
        df = count + min(k, CLIQUE) + 1.0
        move.multiply(whole, self._stand_in)
        move.toggle(df, rng)
        if np.array_equal(theta, held):
            return
        move.source.add_fit(move.source.scaled, theta, -1.0, move.y)
        old = self._given(whole)
        new = self._given(move.y)
        before, after = (df / 2 * np.linalg.slogdet(side.dense)[1] for side in (old, new))
        graph, gain = transport(Graph(self._omega, self._scales), old, new, rng)
        if -rng.standard_exponential() < gain - (after - before) < math.inf:
            self._adopt(*graph)
        else:
            theta[:] = held

    def _given(self, errors: Floats) -> GraphPosterior:
        """The graph's law given complete errors. Its dense precision is the stand-in's."""
        scatter = plain_products(errors)
        count = errors.shape[1]
        prior = self._prior
        total = scatter + self._stand_in
        spread = self.spread if prior.learn_scale else None
        law = (count, self._log_odds, prior.sd, prior.diagonal_rate, spread)
        return GraphPosterior(scatter + self._ridge, count * invert_covariance(total), *law)

    def finish(self, draws: dict[str, np.ndarray]) -> CovarianceDraws:
        edges = draws["kept"][:, self._edges.size :].mean(axis=0).reshape(self._edges.shape)
        return replace(super().finish(draws), edges=np.minimum(edges, 1.0))


class _GraphToggles(Toggles):
    def step(self, rng: np.random.Generator) -> None:
        model = self.source.model
        model.find_errors()
        self.noise.toggle(self, model.errors, rng)
        model.changed()
