"""Integrating Gaussian effects out of a dense matrix of cross products."""

import math

from slabfit.arrays import Floats
from slabfit.kernels.compiler import lean_kernel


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
            share, other = row[k], cross[j + k, j:]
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
