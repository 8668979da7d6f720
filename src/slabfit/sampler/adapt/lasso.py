"""Coordinate descent for the lasso, on a Gram matrix. It only suggests where chains might start."""

import math

from slabfit.base.arrays import Floats
from slabfit.jit.compiler import lean_kernel


@lean_kernel
def descend(gram: Floats, gradient: Floats, theta: Floats, penalty: float, sweeps: int) -> None:
    """Lower theta'G theta / 2 - theta'X'y + penalty * sum(sqrt(G_kk) |theta_k|), in place.

    `gram` is (m, m); `gradient`, (m,), is X'y - G theta and is kept so.
    """
    for _ in range(sweeps):
        largest = 0.0
        for k in range(len(theta)):
            norm = math.sqrt(max(gram[k, k], 1e-100))
            pull = gradient[k] / norm + norm * theta[k]
            step = math.copysign(max(abs(pull) - penalty, 0.0), pull) / norm - theta[k]
            if step != 0:
                theta[k] += step
                largest = max(largest, abs(step) * norm)
                for i in range(len(theta)):
                    gradient[i] -= step * gram[k, i]
        if largest < 0.003 * penalty:
            return
