"""Integrating Gaussian effects out of a dense matrix of cross products."""

import math

from slabfit.base.arrays import Floats
from slabfit.jit.compiler import lean_kernel


@lean_kernel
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
            share = row[k]
            other = cross[j + k, j:]
            for i in range(len(row)):
                other[i] -= share * row[i]
    return log_det


@lean_kernel
def back_substitute(factor: Floats, vector: Floats) -> None:
    """Solve U x = vector in place, where U is the leading upper triangle of `factor`."""
    for j in range(len(vector) - 1, -1, -1):
        for i in range(j + 1, len(vector)):
            vector[j] -= factor[j, i] * vector[i]
        vector[j] /= factor[j, j]


@lean_kernel
def take_off_rows(table: Floats, count: int, j: int) -> None:
    """From row j, at and after its diagonal, subtract each of the first `count` rows times its entry j."""
    row = table[j, j:]
    whole = count - count % 4
    for i in range(0, whole, 4):
        a = table[i, j:]
        b = table[i + 1, j:]
        c = table[i + 2, j:]
        d = table[i + 3, j:]
        fa = a[0]
        fb = b[0]
        fc = c[0]
        fd = d[0]
        for k in range(len(row)):
            row[k] -= fa * a[k] + fb * b[k] + fc * c[k] + fd * d[k]
    for i in range(whole, count):
        a = table[i, j:]
        fa = a[0]
        for k in range(len(row)):
            row[k] -= fa * a[k]


@lean_kernel
def factor_rows(table: Floats, count: int) -> None:
    """Turn the first `count` rows into those of the upper Cholesky factor. Nothing below the diagonal is read."""
    for j in range(count):
        least = 1e-14 * table[j, j]
        take_off_rows(table, j, j)
        row = table[j, j:]
        row[0] = max(row[0], least, 1e-100)
        inverse = 1 / math.sqrt(row[0])
        for k in range(len(row)):
            row[k] *= inverse


@lean_kernel
def forward_substitute(root: Floats, out: Floats) -> None:
    """Solve `root.T @ x = out` in place, for the first rows of `out`. `root` is upper triangular."""
    for j in range(len(root)):
        row = out[j]
        inverse = 1 / root[j, j]
        for k in range(len(row)):
            row[k] *= inverse
        # Each later row takes its share at once, so that no sum waits for the one before.
        if len(row) == 1:
            for i in range(j + 1, len(root)):
                out[i, 0] -= root[j, i] * row[0]
            continue
        for i in range(j + 1, len(root)):
            later = out[i]
            share = root[j, i]
            for k in range(len(row)):
                later[k] -= share * row[k]
