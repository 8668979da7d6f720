"""Updating a sparse precision matrix, one column at a time."""

import math

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.jit.compiler import kernel


@kernel
def _pivot(table: Floats, k: int, sign: float) -> None:
    """Sweep variable k of a symmetric table in (`sign` 1) or out again (-1)."""
    inverse = 1 / table[k, k]
    for i in range(len(table)):
        if i != k:
            share = table[i, k] * inverse
            for j in range(len(table)):
                if j != k:
                    table[i, j] -= share * table[k, j]
    for i in range(len(table)):
        table[i, k] = table[k, i] = sign * table[k, i] * inverse
    table[k, k] = -inverse


@kernel
def update_graph(
    omega: Floats,
    covariance: Floats,
    scatter: Floats,
    count: int,
    log_odds: float,
    sd: float,
    diagonal_rate: float,
    edges: Floats,
    rng: np.random.Generator,
) -> None:
    """One Gibbs sweep over the columns of `omega`, (k, k), keeping `covariance` its inverse.

    With g = omega_jj - w' inv(Omega_-j) w for the rest w of column j, and c = scatter_jj + 2 diagonal_rate,
    g is Gamma(count / 2 + 1, c / 2), and w is a spike-and-slab regression with precision
    c inv(Omega_-j) + I / sd^2 and linear term -scatter_.j. Each edge is drawn with w integrated out, and half of
    its conditional probability is added to `edges` from either end. Any such column leaves `omega` positive definite.
    """
    k = len(omega)
    table = np.empty((k + 1, k + 1))
    pull = np.empty(k)
    for j in range(k):
        c = scatter[j, j] + 2 * diagonal_rate
        for a in range(k):
            pull[a] = covariance[a, j] / math.sqrt(covariance[j, j])
        for a in range(k):
            for b in range(k):
                covariance[a, b] -= pull[a] * pull[b]
                table[a, b] = c * covariance[a, b] + (a == b) / sd**2
            table[a, k] = table[k, a] = -scatter[a, j]
        table[k, k] = 0.0
        for a in range(k):
            if a != j and omega[a, j] != 0:
                _pivot(table, a, 1.0)
        first = int(rng.random() * k)
        for turn in range(k):
            a = (first + turn) % k
            if a != j:
                inside = omega[a, j] != 0
                entry = abs(table[a, a])
                evidence = table[a, k] ** 2 / entry + (math.log(entry) if inside else -math.log(entry))
                chance = 1 / (1 + math.exp(min(math.log(sd) - log_odds - evidence / 2, 600.0)))
                edges[a, j] += chance / 2
                edges[j, a] += chance / 2
                if (rng.random() < chance) != inside:
                    _pivot(table, a, -1.0 if inside else 1.0)
                    omega[a, j] = 0.0 if inside else 1.0
        # The table now holds the members' means and, negated, their covariance: draw and condition in turn.
        for a in range(k):
            if a != j and omega[a, j] != 0:
                variance = max(-table[a, a], 1e-300)
                step = rng.standard_normal() / math.sqrt(variance)
                omega[a, j] = table[a, k] + step * variance
                for b in range(a + 1, k):
                    table[b, k] -= step * table[a, b]
                    for other in range(b, k):
                        table[b, other] += table[a, b] * table[a, other] / variance
        rest = 2 * rng.standard_gamma(count / 2 + 1) / c
        omega[j, j] = 0.0
        explained = 0.0
        for a in range(k):
            pull[a] = 0.0
            for b in range(k):
                pull[a] += covariance[a, b] * omega[b, j]
            explained += pull[a] * omega[a, j]
            omega[j, a] = omega[a, j]
        omega[j, j] = rest + explained
        pull[j] = -1.0
        for a in range(k):
            for b in range(k):
                covariance[a, b] += pull[a] * pull[b] / rest


@kernel
def rescale_graph(omega: Floats, scales: Floats, sd: float, diagonal_rate: float, rng: np.random.Generator) -> None:
    """Update the `scales`, (k,), and `omega` together, leaving omega_jk / (scale_j scale_k) as it is.

    A scale's square is Gamma(2, 2). These are Metropolis steps on its log; the Jacobian has one factor for
    each edge at the variable and two for the diagonal.
    """
    for _ in range(4):
        for j in range(len(omega)):
            squares = 0.0
            degree = 0
            for a in range(len(omega)):
                if a != j and omega[a, j] != 0:
                    squares += omega[a, j] ** 2
                    degree += 1
            step = 1.2 * rng.standard_normal() / math.sqrt(3 + degree)
            growth = math.expm1(2 * step)
            cost = 2 * scales[j] ** 2 + diagonal_rate * omega[j, j] + squares / (2 * sd * sd)
            if math.log(1 - rng.random()) < (6 + degree) * step - cost * growth:
                scales[j] *= math.exp(step)
                for a in range(len(omega)):
                    omega[a, j] *= math.exp(step)
                    omega[j, a] *= math.exp(step)
