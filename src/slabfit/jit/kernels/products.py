"""Products of vectors and matrices.

The matrices have few rows, each of them long. BLAS would spend much of its time packing them; here twelve sums at a
time fill the registers, and nothing is copied.
"""

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.jit.compiler import kernel, lean_kernel

PANEL = 1024
"""Entries summed at a time, so that some hundred vectors stay in the cache."""


@lean_kernel
def dot(a: Floats, b: Floats, count: int) -> float:
    """The product of the first `count` entries."""
    total = 0.0
    for t in range(count):
        total += a[t] * b[t]
    return total


@lean_kernel
def total_of(values: Floats) -> float:
    """Their sum."""
    total = 0.0
    for t in range(len(values)):
        total += values[t]
    return total


@lean_kernel
def add_to(target: Floats, factor: float, vector: Floats) -> None:
    """`target += factor * vector`."""
    for t in range(len(target)):
        target[t] += factor * vector[t]


@lean_kernel
def add_products(a: Floats, b: Floats, symmetric: bool, factor: float, out: Floats) -> None:
    """Add `factor * a @ b.T` to `out`, summing in the precision of `a`. If both are `symmetric`, do half the work."""
    zero = a.dtype.type(0)
    last_a = len(a) - 1
    last_b = len(b) - 1
    for start in range(0, a.shape[1], PANEL):
        some = slice(start, start + PANEL)
        for j in range(0, len(a), 4):
            a0 = a[j][some]
            a1 = a[min(j + 1, last_a)][some]
            a2 = a[min(j + 2, last_a)][some]
            a3 = a[min(j + 3, last_a)][some]
            for k in range(0, min(j + 4, len(b)) if symmetric else len(b), 3):
                b0 = b[k][some]
                b1 = b[min(k + 1, last_b)][some]
                b2 = b[min(k + 2, last_b)][some]
                s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = s8 = s9 = s10 = s11 = zero
                for t in range(len(a0)):
                    s0 = s0 + a0[t] * b0[t]
                    s1 = s1 + a0[t] * b1[t]
                    s2 = s2 + a0[t] * b2[t]
                    s3 = s3 + a1[t] * b0[t]
                    s4 = s4 + a1[t] * b1[t]
                    s5 = s5 + a1[t] * b2[t]
                    s6 = s6 + a2[t] * b0[t]
                    s7 = s7 + a2[t] * b1[t]
                    s8 = s8 + a2[t] * b2[t]
                    s9 = s9 + a3[t] * b0[t]
                    s10 = s10 + a3[t] * b1[t]
                    s11 = s11 + a3[t] * b2[t]
                sums = (s0, s1, s2, s3, s4, s5, s6, s7, s8, s9, s10, s11)
                for i in range(min(4, len(a) - j)):
                    for h in range(min(3, len(b) - k)):
                        out[j + i, k + h] += factor * sums[3 * i + h]
    for j in range(len(a) if symmetric else 0):
        for k in range(j):
            out[k, j] = out[j, k]


@kernel
def plain_products(vectors: Floats) -> Floats:
    """`vectors @ vectors.T`."""
    out = np.zeros((len(vectors), len(vectors)))
    add_products(vectors, vectors, len(vectors) > 0, 1.0, out)
    return out


@kernel
def with_room(scratch: Floats, count: int, length: int) -> Floats:
    """`scratch`, or a larger matrix, for at least `count` vectors. A tall one costs more to make than to fill."""
    return scratch if count <= len(scratch) and length == scratch.shape[1] else np.empty((count + count // 8, length))


@lean_kernel
def standardise(values: Floats, columns: Ints, centre: Floats, factor: Floats) -> None:
    """In place, take `centre[columns[j]]` off row j of `values` and multiply it by `factor[columns[j]]`."""
    for j in range(len(columns)):
        row = values[j]
        shift = centre[columns[j]]
        times = factor[columns[j]]
        for t in range(len(row)):
            row[t] = (row[t] - shift) * times
