"""Carrying a graph and its precision matrix along, when the residuals jump to another mode.

Given the residuals, each edge gets a rough probability, and the matrix's free entries a normal law about their mode.
Under those, a state is one uniform variable for each pair and one standard normal for each entry. The same variables
give a state under the other residuals, and the Metropolis ratio is that of the two states' importance weights. The
approximations' errors are nearly the same on both sides, so they cancel.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.special import expit

from slabfit.base.arrays import Flags, Floats

MOST_ENTRIES = 600
"""No move starts from or ends at a matrix with more free entries: fitting the normal takes their cube."""
NEWTON_STEPS, HALVINGS, CLOSE = 40, 20, 0.01
"""The search for the mode takes at most so many steps, each halved at most so often, and ends this close in height."""
SUREST = 0.98
"""The most probability that a rough guess gives an edge, or its absence."""
STIFFEST = 2e6
"""No joint move takes a variance inflation beyond this over k: a column's update loses digits with its square."""


class Graph(NamedTuple):
    """The errors' precision is `omega`, (k, k), over the outer product of the `scales`, (k,)."""

    omega: Floats
    scales: Floats


class GraphPosterior(NamedTuple):
    """A graph's law given the scatter matrix of `count` vectors. The prior is as `graph_columns` describes it."""

    scatter: Floats
    dense: Floats
    """A rough precision matrix without zeros, which depends on the scatter alone."""
    count: int
    log_odds: float
    sd: float
    diagonal_rate: float
    spread: Floats | None
    """What the scales' prior is relative to, or None if they are fixed."""

    def inflation(self, diagonal: Floats) -> Floats:
        """Each variable's variance over what the others leave of it, under a precision matrix with this diagonal."""
        return diagonal * self.scatter.diagonal() / self.count

    def edge_chances(self, scales: Floats) -> Floats:
        """From each partial correlation's rough Bayes factor, (k, k)."""
        root = np.sqrt(self.dense.diagonal())
        left = np.maximum(1 - (self.dense / np.outer(root, root)) ** 2, 1e-12)
        error = np.outer(root * scales, root * scales) / math.sqrt(self.count)
        log_factor = -self.count / 2 * np.log(left) - np.log1p((self.sd / error) ** 2) / 2
        return np.clip(expit(self.log_odds + log_factor), 1 - SUREST, SUREST)


class _Entries:
    """The law of the entries that are `free`, (k, k), on and above the diagonal, given these scales."""

    def __init__(self, posterior: GraphPosterior, scales: Floats, free: Flags) -> None:
        self._posterior = posterior
        self._scales = scales
        self.places = np.nonzero(free)
        self._edge = self.places[0] != self.places[1]
        self._copies = 1.0 + self._edge
        self._firmness = self._edge / posterior.sd**2
        scaled = posterior.scatter / np.outer(scales, scales) + 2 * posterior.diagonal_rate * np.eye(len(scales))
        self._cost = scaled[self.places] * self._copies / 2
        self.mode, self.root = self._fit(~self._edge * posterior.count / scaled.diagonal()[self.places[0]])

    def matrix(self, values: Floats) -> Floats:
        omega = np.zeros((len(self._scales),) * 2)
        omega[self.places] = omega[self.places[::-1]] = values
        return omega

    def _height(self, values: Floats) -> float:
        try:
            half_log_det = np.log(np.linalg.cholesky(self.matrix(values)).diagonal()).sum()
        except np.linalg.LinAlgError:
            return -math.inf
        return float(self._posterior.count * half_log_det - (self._cost + self._firmness * values / 2) @ values)

    def _fit(self, values: Floats) -> tuple[Floats, Floats]:
        """The mode by Newton's method, and the upper Cholesky factor of the curvature there."""
        i, j = self.places
        half = self._posterior.count / 2
        height = self._height(values)
        weights = half / 2 * np.outer(self._copies, self._copies)
        ridge = np.diag(self._firmness)
        for _ in range(NEWTON_STEPS):
            inverse = np.linalg.inv(self.matrix(values))
            first = inverse[i]
            second = inverse[j]
            root = np.linalg.cholesky(weights * (first[:, i] * second[:, j] + first[:, j] * second[:, i]) + ridge)
            slope = half * self._copies * inverse[i, j] - self._cost - self._firmness * values
            step = cho_solve((root, True), slope, check_finite=False)
            if slope @ step < 2 * CLOSE:
                return values + step, root.T
            for _ in range(HALVINGS):
                if (found := self._height(values + step)) > height:
                    values = values + step
                    height = found
                    break
                step /= 2
        raise np.linalg.LinAlgError

    def log_weight(self, values: Floats, normals: Floats, chances: Floats) -> float:
        """The density of the matrix, the graph and the log scales, over that of the first two's approximation."""
        posterior = self._posterior
        scales = self._scales
        total = self._height(values) - posterior.count * np.log(scales).sum()
        total += self._edge.sum() * (posterior.log_odds - math.log(posterior.sd))
        if posterior.spread is not None:
            total += np.sum(4 * np.log(scales) - 2 * (scales / posterior.spread) ** 2)
        guessed = np.triu(np.log(np.where(self.matrix(values) != 0, chances, 1 - chances)), 1).sum()
        return float(total - guessed - np.log(self.root.diagonal()).sum() + normals @ normals / 2)


def transport(graph: Graph, old: GraphPosterior, new: GraphPosterior, rng: np.random.Generator) -> tuple[Graph, float]:
    """The graph that is to `new` what this one is to `old`, and the log of the Metropolis ratio.

    A learned scale follows its variable's standard deviation given the others, which shifts its log.
    """
    k = len(graph.scales)
    free = np.triu(graph.omega != 0)
    scales = graph.scales
    if old.spread is not None:
        scales = scales * np.sqrt(old.dense.diagonal() / new.dense.diagonal())
    before = old.edge_chances(graph.scales)
    after = new.edge_chances(scales)
    uniforms = rng.random((k, k))
    uniforms = np.where(free, before * uniforms, before + (1 - before) * uniforms)
    wanted = np.triu(uniforms < after) | np.eye(k, dtype=bool)
    inflation = max(side.inflation(side.dense.diagonal()).max() for side in (old, new))
    if max(free.sum(), wanted.sum()) > MOST_ENTRIES or k * inflation > STIFFEST:
        return graph, -math.inf
    try:
        here = _Entries(old, graph.scales, free)
        there = _Entries(new, scales, wanted)
    except np.linalg.LinAlgError:  # The reverse move needs the same two fits, so it is refused too.
        return graph, -math.inf
    normals = rng.standard_normal((k, k))
    normals[free] = here.root @ (graph.omega[free] - here.mode)
    values = there.mode + solve_triangular(there.root, normals[wanted], check_finite=False)
    gain = there.log_weight(values, normals[wanted], after) - here.log_weight(graph.omega[free], normals[free], before)
    return Graph(there.matrix(values), scales), gain
