"""The down-up sampler on a large working set, a part at a time, so that the cost is linear in its size.

Each part has a small Gram matrix of its own, and sees the other coefficients only through the residual.
"""

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.kernels.compiler import kernel
from slabfit.kernels.products import dot, weighted_products
from slabfit.kernels.support import sweep


@kernel
def _take_off(target: Floats, factor: float, vector: Floats) -> None:
    for t in range(len(target)):
        target[t] -= factor * vector[t]


@kernel
def _shift_pull(vectors: Floats, source: Ints, response: Ints, across: Floats, change: Floats, pull: Floats) -> None:
    """Keep `pull` true to the residual, when the coefficients of these vectors grow by `change`."""
    step = np.zeros(pull.shape[1])
    for r in range(len(pull)):
        moved = False
        for j in range(len(change)):
            if response[j] == r and change[j] != 0:
                _take_off(step, -change[j], vectors[source[j]])
                moved = True
        if not moved:
            continue
        for s in range(len(pull)):
            own, weight = pull[s], across[r, s]
            if len(weight) == 1:
                _take_off(own, weight[0], step)
            else:
                for t in range(len(step)):
                    own[t] -= weight[t] * step[t]
        for t in range(len(step)):
            step[t] = 0.0


@kernel
def sweep_parts(
    vectors: Floats, source: Ints, response: Ints, across: Floats, projected: Floats, pull: Floats, explained: Floats,
    tilt: Floats, log_ratio: Floats, parts: int, stay: float, steps: int, rate_prior: Floats, theta: Floats,
    scales: Floats, pip: Floats, theta_draws: Floats, information: Floats, rng: np.random.Generator,
) -> None:  # fmt: skip
    """Cut m candidates into `parts` runs of nearly equal length, and `sweep` each in turn, given all the others.

    The first seven arguments are a `Factored`, whose `pull` and `explained` are kept up to date. `information`,
    (m,), is filled with diag(X'QX). The rest is as for `sweep`, with the variance fixed.
    """
    (iterations, m), n, effects = pip.shape, vectors.shape[1], len(explained)
    others_prior, fixed, scale_draws = np.zeros(2), np.zeros(4), np.empty((iterations, 2))
    for part in range(parts):
        first, last = part * m // parts, (part + 1) * m // parts
        width, own, on, to = last - first, theta[first:last], source[first:last], response[first:last]
        gram, xy, change = weighted_products(vectors, on, to, across), np.empty(width), np.empty(width)
        for j in range(width):
            for k in range(j + 1):
                gram[j, k] = gram[k, j] = gram[j, k] - dot(projected[first + j], projected[first + k], effects)
        for j in range(width):
            left = dot(vectors[on[j]], pull[to[j]], n) - dot(projected[first + j], explained, effects)
            xy[j], change[j], information[first + j] = left + dot(gram[j], own, width), -own[j], gram[j, j]
        outside, total = 0, 0.0
        for k in range(m):
            if not first <= k < last:
                outside, total = outside + (theta[k] != 0), total + abs(theta[k])
        if rate_prior[0] > 0:
            others_prior[0], others_prior[1] = rate_prior[0] + outside, rate_prior[1] + total
        estimates, draws = np.empty((iterations, width)), np.empty((iterations, width))
        sweep(
            gram, xy, 0.0, tilt[first:last], log_ratio[outside:], np.arange(width).reshape(1, width), 1, stay, steps,
            others_prior, fixed, own, scales, estimates, draws, scale_draws, rng,
        )  # fmt: skip
        for j in range(width):
            change[j] += own[j]
            _take_off(explained, change[j], projected[first + j])
            for i in range(iterations):
                pip[i, first + j], theta_draws[i, first + j] = estimates[i, j], draws[i, j]
        _shift_pull(vectors, on, to, across, change, pull)
