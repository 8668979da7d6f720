"""Integrating Gaussian effects out of a matrix of cross products: densely, or by sparse Cholesky.

The sparse effects' columns Z come in slots: `values[slot, row]` belongs to effect `index[slot, row]`, or to
none where that is negative, and acts on response `slot_response[slot]`. `across[r, s, row]` is the precision
between responses, with one entry for all rows if it is the same in each. The factor L is stored by rows, each
sorted and so ending in its diagonal entry.
"""

import math

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.kernels.compiler import kernel


@kernel
def eliminate(cross: Floats, prior: Floats) -> float:
    """Integrate out the first q = len(prior) columns of `cross`, whose prior precisions are `prior`.

    In place, the first q rows become those of the upper Cholesky factor and the rest the Schur complement.
    Returns the log determinant of the eliminated block.
    """
    log_det = 0.0
    for j in range(len(prior)):
        pivot = max(cross[j, j] + prior[j], 1e-100)
        log_det += math.log(pivot)
        row = cross[j, j:]
        row[0] = pivot
        for i in range(len(row)):
            row[i] *= 1 / math.sqrt(pivot)
        for k in range(1, len(row)):
            share, other = row[k], cross[j + k, j:]
            for i in range(len(row)):
                other[i] -= share * row[i]
    return log_det


@kernel
def back_substitute(factor: Floats, vector: Floats) -> None:
    """Solve U x = vector in place, where U is the leading upper triangle of `factor`."""
    for j in range(len(vector) - 1, -1, -1):
        for i in range(j + 1, len(vector)):
            vector[j] -= factor[j, i] * vector[i]
        vector[j] /= factor[j, j]


@kernel
def factorise(
    index: Ints,
    values: Floats,
    slot_response: Ints,
    across: Floats,
    starts: Ints,
    columns: Ints,
    data: Floats,
) -> float:
    """Add Z'WZ to the prior precision in `data`, replace the sum by L, and return its log determinant."""
    varies = across.shape[2] > 1
    for a in range(len(index)):
        for b in range(a + 1):
            between = across[slot_response[a], slot_response[b]]
            for i in range(index.shape[1]):
                row, column = max(index[a, i], index[b, i]), min(index[a, i], index[b, i])
                if column >= 0:
                    low, high = starts[row], starts[row + 1] - 1
                    while columns[high] != column:
                        middle = (low + high) // 2
                        if columns[middle] < column:
                            low = middle + 1
                        else:
                            high = middle
                    data[high] += values[a, i] * values[b, i] * between[i * varies]
    done = np.zeros(len(starts) - 1)
    log_det = 0.0
    for row in range(len(done)):
        last = starts[row + 1] - 1
        pivot = data[last]
        for entry in range(starts[row], last):
            column, value = columns[entry], data[entry]
            for other in range(starts[column], starts[column + 1] - 1):
                value -= data[other] * done[columns[other]]
            value /= data[starts[column + 1] - 1]
            data[entry] = done[column] = value
            pivot -= value * value
        for entry in range(starts[row], last):
            done[columns[entry]] = 0.0
        pivot = max(pivot, 1e-15 * data[last])
        data[last] = math.sqrt(pivot)
        log_det += math.log(pivot)
    return log_det


@kernel
def project(
    index: Ints,
    values: Floats,
    slot_response: Ints,
    across: Floats,
    starts: Ints,
    columns: Ints,
    data: Floats,
    vectors: Floats,
    response: Ints,
) -> Floats:
    """L^-1 Z'W v for each whitened row v of `vectors`, (m, n), which acts on `response`, (m,): (effects, m)."""
    m, varies = len(vectors), across.shape[2] > 1
    out = np.zeros((len(starts) - 1, m))
    for a in range(len(index)):
        between = across[slot_response[a]]
        for first in range(0, m, 16):
            for i in range(index.shape[1]):
                effect, value, place = index[a, i], values[a, i], i * varies
                if effect >= 0:
                    for k in range(first, min(first + 16, m)):
                        out[effect, k] += value * between[response[k], place] * vectors[k, i]
    for row in range(len(out)):
        last = starts[row + 1] - 1
        for entry in range(starts[row], last):
            value, column = data[entry], columns[entry]
            for k in range(m):
                out[row, k] -= value * out[column, k]
        for k in range(m):
            out[row, k] *= 1 / data[last]
    return out


@kernel
def solve_transposed(starts: Ints, columns: Ints, data: Floats, vector: Floats) -> None:
    """Solve L'x = vector in place."""
    for row in range(len(vector) - 1, -1, -1):
        last = starts[row + 1] - 1
        vector[row] /= data[last]
        for entry in range(starts[row], last):
            vector[columns[entry]] -= data[entry] * vector[row]
