"""Moving a sparse precision matrix along a direction in which the errors are nearly dependent.

There the matrix is close to a huge multiple of v v', and no column can change that multiple while the others stay.
Adding t v v' changes it, and keeps the graph if v lies within a clique. With g = 1 / (v' inv(Omega) v), which grows by
t, the determinant is proportional to g.
"""

import math

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.models.errors.graph_transport import STIFFEST, Graph, GraphPosterior
from slabfit.sampler.slices import slice_step

STIFF = 10.0
"""A variable needs these moves if the others leave less than one part in so many of its variance."""
MOST_STRETCHES = 4


def first_precision(vectors: Floats, variances: Floats) -> Floats:
    """Where a chain starts, given the complete `vectors`, (k, any): with all edges among the stiff variables.

    A dependence among many variables shows only in all their edges together, so a growing graph would not find it.
    """
    precision = np.diag(1 / variances)
    k, count = vectors.shape
    if count >= 2 * k:
        covariance = vectors @ vectors.T / count + np.diag(variances) / (100 * STIFF)
        stiff = np.flatnonzero(np.linalg.inv(covariance).diagonal() * covariance.diagonal() > STIFF)
        precision[stiff[:, None], stiff] = np.linalg.inv(covariance[stiff[:, None], stiff])
    return (precision + precision.T) / 2


def stretch(graph: Graph, posterior: GraphPosterior, rng: np.random.Generator) -> Graph:
    """Slice-sample along a few directions. The scatter and the edges choose them, and the move changes neither."""
    stiff = np.flatnonzero(posterior.inflation(posterior.dense.diagonal()) > STIFF)
    for first in rng.permutation(stiff)[:MOST_STRETCHES]:
        clique = _clique(graph.omega, posterior.dense, first)
        v = np.zeros(len(graph.scales))
        within = posterior.scatter[clique[:, None], clique]
        sd = np.sqrt(within.diagonal())
        correlation = within / np.outer(sd, sd) + 1e-12 * np.eye(len(sd))
        v[clique] = np.linalg.solve(correlation, rng.standard_normal(len(sd))) / sd
        graph = _along(graph, posterior, v, rng)
    return graph


def _clique(omega: Floats, dense: Floats, first: int) -> Ints:
    """Grown from `first`, through its neighbours in the order of their partial correlations with it."""
    clique = [first]
    joined = omega[first] != 0
    for j in np.argsort(-np.abs(dense[first]) / np.sqrt(dense.diagonal())):
        if joined[j] and j != first:
            clique.append(j)
            joined &= omega[j] != 0
    return np.array(clique)


def _along(graph: Graph, posterior: GraphPosterior, v: Floats, rng: np.random.Generator) -> Graph:
    """Learned scales shrink as the precision grows, so that the diagonal of `omega` stays."""
    omega, scales = graph
    spread = posterior.spread
    u = v * scales
    squares = v @ posterior.scatter @ v
    powers = 5 + np.count_nonzero(omega, axis=0)
    now = 1 / (u @ np.linalg.solve(omega, u))

    def moved(log_g: float) -> Graph:
        grown = omega + (math.exp(log_g) - now) * np.outer(u, u)
        shrink = np.ones(len(u)) if spread is None else np.sqrt(omega.diagonal() / grown.diagonal())
        return Graph(grown * np.outer(shrink, shrink), scales * shrink)

    def log_density(log_g: float) -> float:
        matrix, own = moved(log_g)
        diagonal = matrix.diagonal()
        if len(u) * posterior.inflation(diagonal / own**2).max() > STIFFEST:
            return -math.inf
        total = (posterior.count / 2 + 1) * log_g - math.exp(log_g) * squares / 2
        total -= posterior.diagonal_rate * diagonal.sum()
        total -= (np.vdot(matrix, matrix) - diagonal @ diagonal) / (4 * posterior.sd**2)
        return float(total if spread is None else total + powers @ np.log(own) - 2 * np.sum((own / spread) ** 2))

    if (height := log_density(math.log(now))) == -math.inf:
        return graph
    # Far down, rounding may leave a diagonal entry negative. That point is then simply not on the slice.
    with np.errstate(all="ignore"):
        return moved(slice_step(log_density, math.log(now), 1.0, rng, height))
