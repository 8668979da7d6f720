"""Small covariance matrices as unconstrained vectors."""

import math

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.jit.compiler import kernel


@kernel
def unpack_covariances(free: Floats, df: float, scale: Floats) -> tuple[Floats, Floats, float, float]:
    """Turn each row of `free` into a k x k covariance.

    A row holds k log standard deviations, then the inverse hyperbolic tangents of the partial correlations
    that build the correlation's Cholesky factor, row by row. With `df` positive the prior is inverse Wishart
    with `scale`, (rows, k, k). Otherwise each standard deviation is half-t with 3 degrees of freedom and its
    scale squared on the diagonal of `scale`, and the correlation matrix is uniform.

    Returns the Cholesky factors and the precisions, both (rows, k, k), the sum of the precisions' log
    determinants, and the log prior density of `free` up to a constant.
    """
    count = len(free)
    k = scale.shape[1]
    roots = np.zeros((count, k, k))
    precisions = np.zeros((count, k, k))
    inverse = np.zeros((k, k))
    log_det = log_prior = 0.0
    for row in range(count):
        root = roots[row]
        place = k
        for i in range(k):
            sd = left = math.exp(free[row, i])
            for j in range(i):
                angle = min(abs(free[row, place]), 15.0)
                root[i, j] = left * math.copysign(math.tanh(angle), free[row, place])
                left /= math.cosh(angle)
                log_prior -= (k - j) * math.log(math.cosh(free[row, place]))
                place += 1
            root[i, i] = left
            log_det -= 2 * math.log(left)
            if df > 0:
                log_prior += (k + 1) * free[row, i] - (df + k + 1) * math.log(left)
            else:
                log_prior += free[row, i] - 2 * math.log1p(sd * sd / (3 * scale[row, i, i]))
            for j in range(i + 1):
                value = 1.0 if i == j else 0.0
                for between in range(j, i):
                    value -= root[i, between] * inverse[between, j]
                inverse[i, j] = value / left
        for i in range(k):
            for j in range(k):
                for below in range(max(i, j), k):
                    precisions[row, i, j] += inverse[below, i] * inverse[below, j]
                if df > 0:
                    log_prior -= scale[row, i, j] * precisions[row, i, j] / 2
    return roots, precisions, log_det, log_prior
