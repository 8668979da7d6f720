"""The sparse Cholesky factor L of the grouped effects' precision, on a pattern that is found once."""

import math

import numpy as np

from slabfit.base.arrays import Cube, IndexMatrix, Indices, Matrix, Vector
from slabfit.jit.kernels.products import add_to
from slabfit.jit.kernels.special import log_positive
from slabfit.jit.structs import Shared, Struct, compiled, lean


class SparseFactor(Struct):
    """The effects' columns Z come in slots, and L is stored by rows, each sorted and so ending in its diagonal entry.

    `across[r, s, row]` is the precision between responses, with one entry for all rows if it is the same in each.
    """

    index: Shared[IndexMatrix]
    """(slots, n): the effect that a slot holds in each row, or -1."""
    values: Shared[Matrix]
    response: Shared[Indices]
    """(slots,): the response that each acts on."""
    starts: Shared[Indices] = np.zeros(1, np.int64)
    columns: Shared[Indices]
    white: Matrix
    """`values`, whitened."""
    data: Vector

    @compiled
    def factorise(self, across: Cube) -> float:
        """Add Z'WZ to the prior precision in `data`, replace the sum by L, and return its log determinant."""
        index = self.index
        values = self.white
        starts = self.starts
        columns = self.columns
        data = self.data
        varies = across.shape[2] > 1
        done = np.zeros(len(starts) - 1)
        log_det = 0.0
        for a in range(len(index)):
            for b in range(a + 1):
                between = across[self.response[a], self.response[b]]
                for i in range(index.shape[1]):
                    row = max(index[a, i], index[b, i])
                    column = min(index[a, i], index[b, i])
                    if column >= 0:
                        low = starts[row]
                        high = starts[row + 1] - 1
                        while columns[high] != column:
                            middle = (low + high) // 2
                            low, high = (middle + 1, high) if columns[middle] < column else (low, middle)
                        data[high] += values[a, i] * values[b, i] * between[i * varies]
        for row in range(len(done)):
            last = starts[row + 1] - 1
            pivot = data[last]
            for entry in range(starts[row], last):
                column = columns[entry]
                value = data[entry]
                for other in range(starts[column], starts[column + 1] - 1):
                    value -= data[other] * done[columns[other]]
                value /= data[starts[column + 1] - 1]
                data[entry] = done[column] = value
                pivot -= value * value
            for entry in range(starts[row], last):
                done[columns[entry]] = 0.0
            pivot = max(pivot, 1e-15 * data[last])
            data[last] = math.sqrt(pivot)
            log_det += log_positive(pivot) if 1e-300 < pivot < math.inf else math.inf
        return log_det

    @compiled
    def project(self, vectors: Matrix, source: Indices, response: Indices, across: Cube, out: Matrix) -> None:
        """Fill `out`, (effects, m), with L^-1 Z'W v for each whitened v = `vectors[source[k]]` on `response[k]`."""
        starts = self.starts
        columns = self.columns
        data = self.data
        varies = across.shape[2] > 1
        sums = np.zeros(len(out) + 1)
        for k in range(len(source)):
            vector = vectors[source[k]]
            for a in range(len(self.index)):
                effects = self.index[a]
                own = self.white[a]
                between = across[self.response[a], response[k]]
                for i in range(len(own) if varies or between[0] != 0 else 0):
                    sums[np.uint64(effects[i] + 1)] += own[i] * vector[i] * between[np.uint64(i * varies)]
            for effect in range(len(out)):
                out[effect, k] = sums[effect + 1]
                sums[effect + 1] = 0.0
        for row in range(len(out)):
            last = starts[row + 1] - 1
            own = out[row]
            for entry in range(starts[row], last):
                add_to(own, -data[entry], out[columns[entry]])
            for k in range(len(own)):
                own[k] *= 1 / data[last]

    @lean
    def back_substitute(self, vector: Vector) -> None:
        """Solve L'x = vector in place."""
        starts = self.starts
        columns = self.columns
        data = self.data
        for row in range(len(vector) - 1, -1, -1):
            vector[row] /= data[starts[row + 1] - 1]
            for entry in range(starts[row], starts[row + 1] - 1):
                vector[columns[entry]] -= data[entry] * vector[row]

    @lean
    def add_fit(self, effects: Vector, sign: float, out: Matrix) -> None:
        """Add `sign` times Z u to `out`, (R, n)."""
        for a in range(len(self.index)):
            index = self.index[a]
            values = self.values[a]
            own = out[self.response[a]]
            for i in range(len(own)):
                own[i] += sign * values[i] * effects[max(index[i], 0)]
