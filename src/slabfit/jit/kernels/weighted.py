"""Cross products under a precision that differs by row and by pair of responses.

BLAS would need a weighted copy of the vectors for every response. Nine sums at a time fill the registers, and
match its speed without one.
"""

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.jit.compiler import kernel, lean_kernel

PANEL = 512
"""Rows summed at a time, so that some hundred vectors stay in the cache."""


@kernel
def _in_threes(group: Ints, groups: int) -> Ints:
    """The numbers of the entries, group after group, each group padded to a multiple of three with its last."""
    order = np.empty(len(group) + 2 * groups, np.int64)
    count = 0
    for g in range(groups):
        for k in range(len(group)):
            if group[k] == g:
                order[count] = k
                count += 1
        while count % 3:
            order[count] = order[count - 1]
            count += 1
    return order[:count]


@lean_kernel
def _tile(
    a: Floats, left: Ints, j: int, b: Floats, right: Ints, k: int, rows: slice, weight: Floats, sums: Floats
) -> None:
    """Add to `sums[j:j + 3, k:k + 3]` the weighted products over `rows` of `a[left[j:]]` and `b[right[k:]]`."""
    a0 = a[left[j], rows]
    a1 = a[left[j + 1], rows]
    a2 = a[left[j + 2], rows]
    b0 = b[right[k], rows]
    b1 = b[right[k + 1], rows]
    b2 = b[right[k + 2], rows]
    s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = 0.0
    for t in range(len(a0)):
        x0 = a0[t] * weight[t]
        x1 = a1[t] * weight[t]
        x2 = a2[t] * weight[t]
        s00 = s00 + x0 * b0[t]
        s01 = s01 + x0 * b1[t]
        s02 = s02 + x0 * b2[t]
        s10 = s10 + x1 * b0[t]
        s11 = s11 + x1 * b1[t]
        s12 = s12 + x1 * b2[t]
        s20 = s20 + x2 * b0[t]
        s21 = s21 + x2 * b1[t]
        s22 = s22 + x2 * b2[t]
    for i, (first, second, third) in enumerate(((s00, s01, s02), (s10, s11, s12), (s20, s21, s22))):
        sums[j + i, k] += first
        sums[j + i, k + 1] += second
        sums[j + i, k + 2] += third


@kernel
def weighted_products(vectors: Floats, source: Ints, response: Ints, across: Floats, products: Floats) -> None:
    """The sums over rows t of `vectors[source[j], t] * across[response[j], response[k], t] * vectors[source[k], t]`."""
    n = vectors.shape[1]
    order = _in_threes(response, len(across))
    sums = np.zeros((len(order), len(order)))
    picked = np.empty(len(order), np.int64)
    for j in range(len(order)):
        picked[j] = source[order[j]]
    for start in range(0, n, PANEL):
        rows = slice(start, min(start + PANEL, n))
        for j in range(0, len(order), 3):
            for k in range(0, j + 1, 3):
                weight = across[response[order[j]], response[order[k]], rows]
                _tile(vectors, picked, j, vectors, picked, k, rows, weight, sums)
    for j in range(len(order)):
        for k in range(j + 1):
            products[order[j], order[k]] = products[order[k], order[j]] = sums[j, k]


@kernel
def _rectangle(a: Floats, left: Ints, b: Floats, weight: Floats) -> Floats:
    """`(a[left] * weight) @ b.T`, for three rows `left`, with two columns to spare."""
    right = np.empty(len(b) + 2, np.int64)
    sums = np.zeros((3, len(b) + 2))
    for k in range(len(right)):
        right[k] = min(k, len(b) - 1)
    for k in range(0, len(b), 3):
        _tile(a, left, 0, b, right, k, slice(0, len(weight)), weight, sums)
    return sums


@kernel
def products_with(vectors: Floats, source: Ints, response: Ints, across: Floats, others: Floats, out: Floats) -> None:
    """As `weighted_products`, but with each of `others`, (q, n), on each response: (R * q, len(source))."""
    responses = len(across)
    q = len(others)
    order = _in_threes(response, len(across))
    left = np.empty(3, np.int64)
    for first in range(0, len(order), 3):
        three = order[first : first + 3]
        between = across[response[order[first]]]
        for j in range(3):
            left[j] = source[three[j]]
        # Either of the other two factors can be the weight. The more numerous fills the tiles.
        few, many = (others, between) if q < responses else (between, others)
        for a in range(len(few)):
            sums = _rectangle(vectors, left, many, few[a])
            for j in range(3):
                for b in range(len(many)):
                    out[b * q + a if q < responses else a * q + b, three[j]] = sums[j, b]
