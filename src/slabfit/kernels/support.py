"""The collapsed down-up Gibbs sampler on a working set of m candidates.

With active set S, Gram matrix G and slab variances tau, it keeps

    C = (G_SS + diag(1 / tau))^-1,  A = C G_S.,  mu = C X_S'Qy,  b = X'Qy - G_.S mu,  d = diag(G - G_.S A).
"""

import math

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.kernels.compiler import kernel
from slabfit.kernels.special import draw_coefficient, draw_slab_precision, draw_variance
from slabfit.kernels.weights import LEAST, OPEN, PIP, ROWS, TILT, WEIGHT, WORK, B, D, inclusion, weigh_base

ROUNDING = 1e-14
"""The share of G_kk below which d_k is rounding error."""


@kernel
def absorb(
    k: int,
    precision: float,
    size: int,
    members: Ints,
    block: Ints,
    row: Floats,
    scale: float,
    vectors: Floats,
    a: Floats,
    c: Floats,
    mu: Floats,
) -> None:
    """Add candidate `block[k]`, whose row of G is `scale * row`, as member number `size`, by rank one."""
    width = len(block)
    b, d, r, new = vectors[B], vectors[D], vectors[WORK], a[size]
    for i in range(width):
        r[i] = scale * row[block[i]]
    for j in range(size):
        g, old = scale * row[block[members[j]]], a[j]
        for i in range(width):
            r[i] -= g * old[i]
    inverse = 1 / (max(d[k], vectors[LEAST, k]) + precision)
    mean = b[k] * inverse
    for i in range(width):
        new[i] = r[i] * inverse
        b[i] -= r[i] * mean
        d[i] -= r[i] * new[i]
    for j in range(size):
        c[size, j] = c[j, size] = -a[j, k] * inverse
    for j in range(size):
        share, old = a[j, k], a[j]
        mu[j] -= share * mean
        for i in range(size):
            c[j, i] -= share * c[size, i]
        for i in range(width):
            old[i] -= share * new[i]
    c[size, size], mu[size], members[size], vectors[OPEN, k] = inverse, mean, k, 0.0


@kernel
def release(drop: int, size: int, members: Ints, width: int, vectors: Floats, a: Floats, c: Floats, mu: Floats) -> None:
    """Remove member number `drop` by rank one. The last member takes its number."""
    b, d, gone = vectors[B], vectors[D], a[drop]
    inverse = 1 / c[drop, drop]
    mean = mu[drop]
    for i in range(width):
        b[i] += gone[i] * mean * inverse
        d[i] += gone[i] * gone[i] * inverse
    for j in range(size):
        if j != drop:
            share, row = c[j, drop] * inverse, a[j]
            mu[j] -= share * mean
            for i in range(size):
                c[j, i] -= share * c[drop, i]
            for i in range(width):
                row[i] -= share * gone[i]
    last = size - 1
    vectors[OPEN, members[drop]] = vectors[TILT, members[drop]]
    for i in range(width):
        gone[i] = a[last, i]
    for j in range(last):
        c[drop, j] = c[j, drop] = c[last, j]
    c[drop, drop], mu[drop], members[drop] = c[last, last], mu[last], members[last]


@kernel
def choose(weight: Floats, mass: float) -> int:
    """The candidate at which the running sum of `weight` passes `mass`, or -1 if none has any weight."""
    chosen = -1
    for k in range(len(weight)):
        if weight[k] > 0:
            chosen = k
            mass -= weight[k]
            if mass < 0:
                break
    return chosen


@kernel
def _draw_members(size: int, c: Floats, mu: Floats, rng: np.random.Generator) -> None:
    """Turn `mu` into a draw from Normal(mu, C), one member at a time. This uses up C."""
    for j in range(size):
        variance = max(c[j, j], 1e-300)
        step = rng.standard_normal() / math.sqrt(variance)
        mu[j] += step * variance
        for i in range(j + 1, size):
            mu[i] += step * c[j, i]
            share = c[j, i] / variance
            for k in range(i, size):
                c[i, k] -= share * c[j, k]


@kernel
def _move_block(
    gram: Floats,
    xy: Floats,
    scale: float,
    tilt: Floats,
    log_ratio: Floats,
    block: Ints,
    theta: Floats,
    rate: float,
    stay: float,
    steps: int,
    pip: Floats,
    members: Ints,
    vectors: Floats,
    a: Floats,
    c: Floats,
    mu: Floats,
    rng: np.random.Generator,
) -> None:
    """Take `steps` down-up steps among `block`, given the coefficients outside it, then redraw its own."""
    width, size = len(block), 0
    b, d, weight = vectors[B], vectors[D], vectors[WEIGHT]
    for i in range(width):
        k = block[i]
        b[i], d[i], weight[i], theta[k] = scale * xy[k], scale * gram[k, k], theta[k], 0.0
        vectors[LEAST, i] = max(ROUNDING * d[i], 1e-100)
        vectors[TILT, i] = vectors[OPEN, i] = tilt[k]
    outside = 0
    for k in range(len(theta)):
        if theta[k] != 0:
            outside += 1
            for i in range(width):
                b[i] -= scale * theta[k] * gram[k, block[i]]
    odds = log_ratio[outside:]
    for i in range(width):
        if weight[i] != 0:
            precision = draw_slab_precision(weight[i], rate, rng)
            absorb(i, precision, size, members, block, gram[block[i]], scale, vectors, a, c, mu)
            size += 1

    for _ in range(steps):
        pick = rng.random() * (stay + size)
        drop = int(pick) if pick < size else -1
        total, own = weigh_base(drop, size, members, vectors, a, c, mu, width, rate, stay, odds)
        mass = rng.random() * (total + own)
        if drop >= 0:
            mass -= weight[members[drop]]
            if mass < 0:
                continue
            weight[members[drop]] = 0.0
            release(drop, size, members, width, vectors, a, c, mu)
            size -= 1
        k = choose(weight[:width], mass - own) if mass >= own else -1
        if k >= 0:
            entrant = draw_coefficient(b[k], max(d[k], vectors[LEAST, k]), rate, rng)
            precision = draw_slab_precision(entrant, rate, rng)
            absorb(k, precision, size, members, block, gram[block[k]], scale, vectors, a, c, mu)
            size += 1

    inclusion(size, members, vectors, a, c, mu, width, rate, stay, odds)
    for i in range(width):
        pip[block[i]] = vectors[PIP, i]
    _draw_members(size, c, mu, rng)
    for j in range(size):
        theta[block[members[j]]] = mu[j]


@kernel
def draw_rate(prior: Floats, theta: Floats, rng: np.random.Generator) -> float:
    """The slab's rate given the coefficients, under a Gamma `prior`."""
    shape, total = prior[0], prior[1]
    for value in theta:
        shape, total = shape + (value != 0), total + abs(value)
    return draw_variance(shape, total, 0.0, 1e-100, rng)


@kernel
def residual_squares(gram: Floats, xy: Floats, yy: float, theta: Floats) -> float:
    """(y - X theta)'Q (y - X theta), as the Gram matrix is scaled."""
    squares = yy
    for k in range(len(theta)):
        if theta[k] != 0:
            fitted = 0.0
            for i in range(len(theta)):
                fitted += gram[k, i] * theta[i]
            squares += theta[k] * (fitted - 2 * xy[k])
    return max(squares, 0.0)


@kernel
def sweep(
    gram: Floats,
    xy: Floats,
    yy: float,
    tilt: Floats,
    log_ratio: Floats,
    orders: Ints,
    blocks: int,
    stay: float,
    steps: int,
    rate_prior: Floats,
    variance_prior: Floats,
    theta: Floats,
    scales: Floats,
    pip: Floats,
    theta_draws: Floats,
    scale_draws: Floats,
    rng: np.random.Generator,
) -> None:
    """One iteration for each row of `theta_draws`: the variance, the rate, then every block of the support.

    Args:
        gram: X'QX times the variance, (m, m). `xy`, (m,), and `yy` are X'Qy and y'Qy likewise.
        tilt: (m,): each candidate's prior weight over its chance of joining the working set.
        log_ratio: (m + 1,): the log prior odds of one more member, by the number that are in.
        orders: (any, m): orderings of the candidates. An iteration cuts one into `blocks` at a random place.
        stay: The weight of the base that drops nobody; each other base has weight 1.
        steps: Down-up steps to a block.
        rate_prior: The Gamma's shape and rate, or zeros for a fixed rate.
        variance_prior: The shape, rate, scale and floor of `draw_variance`, less y's own part in the scale.
            A floor of zero fixes the variance.
        theta: (m,): the coefficients, zero outside the support. Updated.
        scales: The rate and the variance. Updated.
        pip: (iterations, m): filled with each iteration's inclusion estimates.
        theta_draws: (iterations, m), and `scale_draws`, (iterations, 2): filled with its draws.
    """
    m = len(theta)
    width = m // blocks + 1
    a, c = np.empty((width, width)), np.empty((width, width))
    vectors, mu = np.empty((ROWS, width)), np.empty(width)
    members, block = np.empty(width, np.int64), np.empty(width, np.int64)
    for iteration in range(len(theta_draws)):
        if variance_prior[3] > 0:
            spread = variance_prior[2] + residual_squares(gram, xy, yy, theta) / 2
            scales[1] = draw_variance(variance_prior[0], variance_prior[1], spread, variance_prior[3], rng)
        if rate_prior[0] > 0:
            scales[0] = draw_rate(rate_prior, theta, rng)
        order = orders[int(rng.random() * len(orders))]
        offset = int(rng.random() * m) if blocks > 1 else 0
        for part in range(blocks):
            start = part * m // blocks
            count = (part + 1) * m // blocks - start
            for i in range(count):
                place = offset + start + i
                block[i] = order[place if place < m else place - m]
            _move_block(
                gram, xy, 1 / scales[1], tilt, log_ratio, block[:count], theta, scales[0], stay, steps,
                pip[iteration], members, vectors, a, c, mu, rng,
            )  # fmt: skip
        for k in range(m):
            theta_draws[iteration, k] = theta[k]
        scale_draws[iteration, 0], scale_draws[iteration, 1] = scales[0], scales[1]
