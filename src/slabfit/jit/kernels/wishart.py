"""A covariance matrix of k variables, some of which are missing in each vector."""

import math

import numpy as np

from slabfit.base.arrays import Flags, Floats
from slabfit.jit.compiler import kernel, lean_kernel
from slabfit.jit.kernels.elimination import back_substitute, eliminate
from slabfit.jit.kernels.products import dot, plain_products


@lean_kernel
def _cholesky(matrix: Floats, mask: Flags, root: Floats) -> None:
    """Fill `root`, which is zero, with the factor of the part of `matrix` within `mask`, and ones for the rest."""
    for i in range(len(mask)):
        for j in range(i):
            if mask[i] and mask[j]:
                root[i, j] = (matrix[i, j] - dot(root[i], root[j], j)) / root[j, j]
        root[i, i] = math.sqrt(max(matrix[i, i] - dot(root[i], root[i], i), 1e-15 * matrix[i, i])) if mask[i] else 1.0


@lean_kernel
def _invert(root: Floats, mask: Flags, inverse: Floats, precision: Floats) -> None:
    """Fill `inverse` and `precision`, both zero, with L^-1 and L^-T L^-1 for the part of L within `mask`."""
    for i in range(len(mask)):
        if mask[i]:
            row = inverse[i]
            row[i] = 1 / root[i, i]
            for j in range(i):
                share = root[i, j] * row[i]
                for t in range(j + 1):
                    row[t] -= share * inverse[j, t]
            for j in range(i + 1):
                for t in range(i + 1):
                    precision[j, t] += row[j] * row[t]


@kernel
def factor_patterns(covariance: Floats, masks: Flags) -> tuple[Floats, Floats, Floats, Floats]:
    """For each of `masks`, (patterns, k): the observed part's Cholesky factor, its inverse, and the precision.

    All are (patterns, k, k), and zero for the missing but for ones on the factor's diagonal. Also returns each
    variable's part in the precision's log determinant, (patterns, k).
    """
    shape = (len(masks), *covariance.shape)
    roots = np.zeros(shape)
    inverses = np.zeros(shape)
    precisions = np.zeros(shape)
    log_dets = np.empty(masks.shape)
    for pattern in range(len(masks)):
        _cholesky(covariance, masks[pattern], roots[pattern])
        _invert(roots[pattern], masks[pattern], inverses[pattern], precisions[pattern])
        for j in range(masks.shape[1]):
            log_dets[pattern, j] = -2 * math.log(roots[pattern, j, j])
    return roots, inverses, precisions, log_dets


@kernel
def invert_covariance(covariance: Floats) -> Floats:
    """The inverse of a positive definite matrix."""
    return factor_patterns(covariance, np.ones((1, len(covariance)), np.bool_))[2][0]


@kernel
def complete(values: Floats, observed: Flags, precision: Floats, rng: np.random.Generator) -> Floats:
    """`values`, (k, vectors), with the missing entries drawn afresh.

    `observed` is (vectors, k). Under `precision`, P, the missing entries m have precision P_mm and
    linear term -P_mo e_o.
    """
    k = len(values)
    whole = values.copy()
    missing = np.empty(k, np.int64)
    drawn = np.empty(k)
    flat = np.zeros(k)
    space = np.empty((k + 1) ** 2)
    for v in range(len(observed)):
        count = 0
        for j in range(k):
            if not observed[v, j]:
                missing[count] = j
                whole[j, v] = 0.0
                count += 1
        if count:
            table = space[: (count + 1) ** 2].reshape(count + 1, count + 1)
            table[count, count] = 0.0
            for a in range(count):
                pull = 0.0
                for j in range(k):
                    pull -= precision[missing[a], j] * whole[j, v]
                table[a, count] = table[count, a] = pull
                for b in range(count):
                    table[a, b] = precision[missing[a], missing[b]]
            eliminate(table, flat[:count])
            for a in range(count):
                drawn[a] = table[a, count] + rng.standard_normal()
            back_substitute(table, drawn[:count])
            for a in range(count):
                whole[missing[a], v] = drawn[a]
    return whole


@kernel
def draw_inverse_wishart(df: float, scale: Floats, rng: np.random.Generator) -> Floats:
    """By Bartlett's decomposition: with scale = L L' and his triangle A, it is (L A^-T)(L A^-T)'."""
    k = len(scale)
    half = np.zeros((k, k))
    triangle = np.zeros(k)
    _cholesky(scale, np.ones(k, np.bool_), half)
    for j in range(k):
        for t in range(j):
            triangle[t] = rng.standard_normal()
        pivot = math.sqrt(2 * rng.standard_gamma((df - j) / 2))
        for i in range(k):
            half[i, j] = (half[i, j] - dot(triangle, half[i], j)) / pivot
    return plain_products(half)
