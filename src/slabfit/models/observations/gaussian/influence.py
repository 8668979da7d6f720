"""Least squares without the rows that support a coefficient most."""

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.data.read.stack import batches
from slabfit.models.draws.moments import CELLS


def without_two(x: Floats, y: Floats, which: Ints) -> tuple[Floats, Floats, Ints]:
    """`Evidence.without_two`, for the coefficients `which` of y on x, (k, m).

    A coefficient is `a @ y`, of variance `a @ a`. Leaving out row i, with leverage h and residual e, takes
    `a[i] e / (1 - h)` from it and adds `a[i]^2 / (1 - h)` to its variance.
    """
    x = x / np.maximum(np.abs(x).max(axis=1, keepdims=True), 1e-300)
    solver = np.linalg.pinv(x @ x.T, 1e-12, hermitian=True) @ x
    estimates = solver @ y
    residuals = y - estimates @ x
    room = 1 - np.einsum("km,km->m", x, solver)
    before = np.empty(len(which))
    after = np.empty((len(which), 2))
    rows = np.empty((len(which), 2), np.int64)
    for some in batches(np.arange(len(which)), len(y), CELLS // 16):
        a = solver[which[some]] * np.sign(estimates[which[some], None])
        own = np.arange(len(some))
        size = np.abs(estimates[which[some], None])
        variance = np.sum(a**2, axis=1, keepdims=True) + 1e-300
        before[some] = (size / np.sqrt(variance))[:, 0]
        e = np.broadcast_to(residuals, a.shape)
        free = np.broadcast_to(np.maximum(room, 1e-9), a.shape)
        for step in range(2):
            pull = a / free
            sizes = size - pull * e
            variances = variance + pull * a
            ratios = sizes / np.sqrt(variances)
            if step:
                ratios[own, rows[some, 0]] = np.inf
            rows[some, step] = gone = ratios.argmin(axis=1)
            after[some, step] = ratios[own, gone]
            if not step:
                size = sizes[own, gone, None]
                variance = variances[own, gone, None]
                hat = solver[:, gone].T @ x
                spill = hat / free[own, gone, None]
                a = a + spill * a[own, gone, None]
                e = e + spill * e[own, gone, None]
                free = np.maximum(free - spill * hat, 1e-9)
    return before, after, rows
