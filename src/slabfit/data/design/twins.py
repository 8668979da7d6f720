"""Candidates that are the very same column."""

import hashlib

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.rows import Matrix
from slabfit.data.read.stack import batches

PANEL = 2**16
"""Columns to a product."""


def first_twins(matrix: Matrix, mean: Floats, sd: Floats, singles: int, excluded: Ints) -> Ints:
    """(p,): for each column, the first that is identical to it, and on the same side of `singles`."""
    first = np.arange(matrix.shape[1])
    seen: dict[tuple[bool, bytes], int] = {}
    for batch in batches(np.setdiff1d(_suspects(matrix, mean, sd), excluded), matrix.shape[0]):
        # Adding zero turns -0.0 into 0.0.
        for column, values in zip(batch.tolist(), matrix.take(batch) + 0.0, strict=True):
            key = (column < singles, hashlib.sha256(values.tobytes()).digest())
            first[column] = seen.setdefault(key, column)
    return first


def _suspects(matrix: Matrix, mean: Floats, sd: Floats) -> Ints:
    """The columns whose product with a random vector is another's, to rounding: one pass over them all."""
    n, p = matrix.shape
    vector = np.random.default_rng(0).standard_normal((1, n)) / np.sqrt(n)
    products = np.zeros(p)
    for start in range(0, p, PANEL):
        stop = min(start + PANEL, p)
        products[start:stop] = matrix.products(vector - vector.mean(), start, stop, mean[start:stop])[0]
    varying = np.flatnonzero(sd > 0)
    marks = products[varying] / sd[varying]
    order = np.argsort(marks)
    close = np.flatnonzero(np.diff(marks[order]) < 1e-8)
    return varying[np.union1d(order[close], order[close + 1])]
