"""Updating a sparse precision matrix whose prior, given its graph G, is truncated to bounded eigenvalues.

That prior is exp(-rate trace(Omega)) / Z(G) where the eigenvalues lie between `low` and `high`. Z is unknown, so an
edge changes by the exchange algorithm: an exact draw from the prior under the new graph makes the opposite change,
and the constants cancel. Less `low` times the identity, such a draw is a G-Wishart matrix whose
eigenvalues are below `high - low`.

Throughout, `scatter` includes the prior's 2 rate I, so the matrix has the density det^(count / 2) exp(-trace(scatter
Omega) / 2). A move of column j holds or redraws g = omega_jj - w' inv(Omega_-j) w, where w is the column's rest.
"""

import math

import numpy as np

from slabfit.base.arrays import Flags, Floats, Ints
from slabfit.jit.compiler import kernel
from slabfit.jit.kernels.wishart import factor_patterns
from slabfit.sampler.slices import MOST_SHRINKS

MOST_TRIALS = 1_000_000
"""Rejections after which a draw from the prior is given up."""


@kernel
def _within(matrix: Floats, low: float, high: float) -> bool:
    """Whether the eigenvalues lie between the limits: whether matrix - low I and high I - matrix have factors."""
    k = len(matrix)
    table = np.empty((k, k))
    for sign, limit in ((1.0, low), (-1.0, high)):
        for i in range(k):
            for j in range(i + 1):
                left = sign * (matrix[i, j] - limit * (i == j))
                for r in range(j):
                    left -= table[i, r] * table[j, r]
                if i == j and not left > 0:
                    return False
                table[i, j] = math.sqrt(left) if i == j else left / table[j, j]
    return True


@kernel
def _inverse_without(matrix: Floats, j: int) -> Floats:
    """The inverse of the matrix less its row and column j, with zeros in their place."""
    others = np.ones((1, len(matrix)), np.bool_)
    others[0, j] = False
    return factor_patterns(matrix, others)[2][0]


@kernel
def _set_entry(matrix: Floats, inverse: Floats, a: int, j: int, value: float) -> None:
    """Change entry (a, j), and the diagonal entry j so that g stays. `inverse` is `_inverse_without(matrix, j)`."""
    step = value - matrix[a, j]
    pull = 0.0
    for b in range(len(matrix)):
        pull += inverse[a, b] * matrix[b, j]
    matrix[j, j] += step * (2 * pull + step * inverse[a, a])
    matrix[a, j] = matrix[j, a] = value


@kernel
def _entry_law(
    matrix: Floats, inverse: Floats, a: int, j: int, own: float, shared: float
) -> tuple[float, float, float]:
    """Without the truncation: entry (a, j)'s mean and standard deviation, and the log Bayes factor of its edge.

    `own` and `shared` are the scatter's entries (j, j) and (a, j).
    """
    pull = 0.0
    precision = own * inverse[a, a]
    for b in range(len(matrix)):
        pull += inverse[a, b] * matrix[b, j] * (b != a)
    mean = -(shared + own * pull) / precision
    return mean, 1 / math.sqrt(precision), (math.log(2 * math.pi / precision) + precision * mean**2) / 2


@kernel
def _elimination(joined: Flags, first: int) -> Ints:
    """The variables that a path links to `first`, least degree first, which keeps a Cholesky factor sparse."""
    k = len(joined)
    left = np.zeros(k, np.bool_)
    order = np.empty(k, np.int64)
    count = 1
    left[first] = True
    order[0] = first
    for place in range(k):
        for b in range(k if place < count else 0):
            if joined[order[place], b] and not left[b]:
                left[b] = True
                order[count] = b
                count += 1
    filled = joined.copy()
    for place in range(count):
        best = 0
        least = k + 1
        for a in range(k):
            degree = 0
            for b in range(k):
                degree += filled[a, b] and left[b] and b != a
            if left[a] and degree < least:
                best = a
                least = degree
        order[place] = best
        left[best] = False
        for a in range(k):
            for b in range(k):
                filled[a, b] = filled[a, b] or (filled[best, a] and filled[best, b])
    return order[:count]


@kernel
def draw_prior(joined: Flags, order: Ints, rate: float, high: float, rng: np.random.Generator) -> Floats:
    """An exact draw from exp(-rate trace) on the graph among `order`, in that order, with eigenvalues in (0, high).

    The free entries of the Cholesky factor are drawn independently, and the others, which the zeros
    dictate, give the chance of acceptance. The matrix is empty after `MOST_TRIALS` rejections.
    """
    k = len(order)
    root = np.zeros((k, k))
    matrix = np.zeros((k, k))
    for _ in range(MOST_TRIALS):
        allowance = rng.standard_exponential()
        for i in range(k):
            later = 0
            for j in range(i + 1, k):
                later += joined[order[i], order[j]]
            root[i, i] = math.sqrt(rng.standard_gamma(later / 2 + 1) / rate)
            for j in range(i, k):
                earlier = 0.0
                free = j == i or joined[order[i], order[j]]
                for r in range(i):
                    earlier += root[r, i] * root[r, j]
                if not free:
                    root[i, j] = -earlier / root[i, i]
                    allowance -= rate * root[i, j] ** 2
                elif j > i:
                    root[i, j] = rng.standard_normal() / math.sqrt(2 * rate)
                matrix[i, j] = matrix[j, i] = earlier + root[i, i] * root[i, j] if free else 0.0
            if allowance < 0 or matrix[i, i] > high:
                allowance = -1.0
                break
        if allowance >= 0 and _within(matrix, 0.0, high):
            return matrix
    return np.zeros((0, 0))


@kernel
def toggle_edges(
    omega: Floats, scatter: Floats, log_odds: Floats, rate: float, low: float, high: float, rng: np.random.Generator
) -> bool:
    """Offer each edge of `omega`, (k, k), a change from either end. False if the prior could not be drawn from.

    `log_odds[r]` is the log of the prior probability of a graph with r + 1 edges over that of one with r. Acceptance is
    delayed: a move must first pass with Z's ratio for a lone pair, so that few moves need a draw from the prior.
    """
    k = len(omega)
    guess = math.log(math.pi / (2 * rate))
    edges = 0
    joined = np.zeros((k, k), np.bool_)
    for j in range(k):
        for a in range(j):
            joined[a, j] = joined[j, a] = omega[a, j] != 0
            edges += joined[a, j]
    for j in range(k):
        inverse = _inverse_without(omega, j)
        for a in range(k):
            if a == j:
                continue
            adding = not joined[a, j]
            sign = 1 if adding else -1
            mean, sd, log_factor = _entry_law(omega, inverse, a, j, scatter[j, j], scatter[a, j])
            if -rng.standard_exponential() > sign * (log_odds[edges - 1 + adding] + log_factor - guess):
                continue
            moved = omega.copy()
            _set_entry(moved, inverse, a, j, mean + sd * rng.standard_normal() if adding else 0.0)
            if not _within(moved, low, high):
                continue
            joined[a, j] = joined[j, a] = True
            order = _elimination(joined, j)
            joined[a, j] = joined[j, a] = adding
            other = draw_prior(joined, order, rate, high - low, rng)
            if not len(other):
                return False
            row = column = 0
            for place in range(len(order)):
                if order[place] == a:
                    row += place
                if order[place] == j:
                    column += place
            rest = _inverse_without(other, column)
            mean, sd, log_factor = _entry_law(other, rest, row, column, 2 * rate, 0.0)
            _set_entry(other, rest, row, column, 0.0 if adding else mean + sd * rng.standard_normal())
            if -rng.standard_exponential() < sign * (guess - log_factor) and _within(other, 0.0, high - low):
                omega[j, j] = moved[j, j]
                omega[a, j] = moved[a, j]
                omega[j, a] = moved[a, j]
                edges += sign
            else:
                joined[a, j] = joined[j, a] = not adding
    return True


@kernel
def update_entries(
    omega: Floats, scatter: Floats, count: int, low: float, high: float, rng: np.random.Generator
) -> None:
    """Redraw each column of `omega`, (k, k), within its graph.

    Without the truncation, w is normal, and scatter_jj g is the squared length of count + 2 standard normals. A fresh
    draw of both is kept if it is within the bounds. That has the same chance wherever the column stands, so an
    elliptical slice step may follow a failure.
    """
    k = len(omega)
    free = np.empty((1, k), np.bool_)
    now = np.empty(k)
    mean = np.empty(k)
    noise = np.empty(k)
    for j in range(k):
        inverse = _inverse_without(omega, j)
        own = scatter[j, j]
        for a in range(k):
            free[0, a] = a != j and omega[a, j] != 0
            now[a] = omega[a, j]
        _, whiteners, covariances, _ = factor_patterns(inverse, free)
        squared = omega[j, j]
        for a in range(k):
            mean[a] = 0.0
            for b in range(k):
                mean[a] -= covariances[0, a, b] * scatter[b, j] / own
                squared -= now[a] * inverse[a, b] * now[b]
        length = math.sqrt(max(own * squared, 0.0))
        angle = math.pi / 2
        least = most = along = across = 0.0
        for trial in range(MOST_SHRINKS):
            if trial < 2:
                along = rng.standard_normal()
                across = 2 * rng.standard_gamma((count + 1) / 2)
                noise[:] = 0.0
                for b in range(k):
                    normal = rng.standard_normal() / math.sqrt(own)
                    for a in range(k):
                        noise[a] += whiteners[0, b, a] * normal
            if trial == 1:
                most = angle = 2 * math.pi * rng.random()
                least = most - 2 * math.pi
            cosine = math.cos(angle)
            sine = math.sin(angle)
            moved = omega.copy()
            for a in range(k):
                value = mean[a] + (now[a] - mean[a]) * cosine + noise[a] * sine
                moved[a, j] = moved[j, a] = value if free[0, a] else 0.0
            diagonal = ((length * cosine + along * sine) ** 2 + across * sine**2) / own
            for a in range(k):
                for b in range(k):
                    diagonal += moved[a, j] * inverse[a, b] * moved[b, j]
            moved[j, j] = diagonal
            if _within(moved, low, high):
                for a in range(k):
                    omega[a, j] = omega[j, a] = moved[a, j]
                break
            least, most = (angle, most) if angle < 0 else (least, angle)
            angle = least + (most - least) * rng.random()
