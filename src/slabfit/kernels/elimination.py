"""Integrating Gaussian effects out of a matrix of cross products: densely, or by sparse Cholesky.

The sparse effects' columns Z come in slots: `values[slot, row]` belongs to effect `index[slot, row]`, or to
none where that is negative, and acts on response `slot_response[slot]`. `across[r, s, row]` is the precision
between responses, with one entry for all rows if it is the same in each. The factor L is stored by rows, each
sorted and so ending in its diagonal entry.
"""

import math

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.kernels.compiler import brief_kernel, kernel
from slabfit.kernels.products import plain_products, weighted_products

LOST = 1e-13
"""A pivot below this share of the entry that it began as is mostly rounding error."""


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
    source: Ints,
    response: Ints,
) -> Floats:
    """L^-1 Z'W v for each whitened v = `vectors[source[k]]`, which acts on `response[k]`: (effects, len(source))."""
    m, varies = len(source), across.shape[2] > 1
    out, sums = np.empty((len(starts) - 1, m)), np.empty(len(starts))
    for k in range(m):
        vector = vectors[source[k]]
        for effect in range(len(sums)):
            sums[effect] = 0.0
        for a in range(len(index)):
            effects, own, between = index[a], values[a], across[slot_response[a], response[k]]
            for i in range(len(own)):
                sums[np.uint64(effects[i] + 1)] += own[i] * vector[i] * between[np.uint64(i * varies)]
        for effect in range(len(out)):
            out[effect, k] = sums[effect + 1]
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
def integrate(
    index: Ints, values: Floats, slot_response: Ints, across: Floats, starts: Ints, columns: Ints, data: Floats,
    vectors: Floats, source: Ints, response: Ints, prior: Floats,
) -> tuple[Floats, Floats, float]:  # fmt: skip
    """Integrate the sparse effects, then the dense ones, out of the products of the whitened `vectors[source]`.

    The first q = len(prior) of those are the dense columns. The last R are the residual of each response, and
    count as one. Returns the products as `eliminate` leaves them, the result of `project`, and the dense block's
    log determinant. That is infinite where rounding has swamped the result, as far out in the tails, so that no
    chain goes there.
    """
    q, m, last = len(prior), len(source), len(source) - len(across)
    products = weighted_products(vectors, source, response, across)
    least, squares = np.empty(q), 0.0
    for j in range(m):
        if j < q:
            least[j] = LOST * products[j, j]
        else:
            squares += products[j, j]
    projected = project(index, values, slot_response, across, starts, columns, data, vectors, source, response)
    if len(projected):
        explained = plain_products(projected.T.copy())
        for j in range(m):
            for k in range(m):
                products[j, k] -= explained[j, k]
    cross = products
    if len(across) > 1:
        cross = np.zeros((last + 1, last + 1))
        for j in range(m):
            for k in range(last):
                cross[min(j, last), k] += products[j, k]
            for k in range(last, m):
                cross[min(j, last), last] += products[j, k]
    log_det = eliminate(cross, prior)
    sound = cross[last, last] >= -1e-9 * squares
    for j in range(q):
        sound &= cross[j, j] ** 2 > least[j]
    return cross, projected, log_det if sound else math.inf


@brief_kernel
def solve_effects(cross: Floats, projected: Floats, starts: Ints, columns: Ints, data: Floats, effects: Floats) -> None:
    """Turn standard normals into a draw of the dense effects and then the sparse ones, in place.

    `cross` and `projected` come from `integrate`, given only the dense columns and a residual.
    """
    q = len(cross) - 1
    dense, sparse = effects[:q], effects[q:]
    for j in range(q):
        dense[j] += cross[j, q]
    back_substitute(cross, dense)
    for row in range(len(sparse) - 1, -1, -1):
        for j in range(projected.shape[1]):
            sparse[row] += projected[row, j] * (-dense[j] if j < q else 1.0)
        last = starts[row + 1] - 1
        sparse[row] /= data[last]
        for entry in range(starts[row], last):
            sparse[columns[entry]] -= data[entry] * sparse[row]
