"""Candidates that are the very same column."""

import hashlib

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.design import Design
from slabfit.data.design.units import Units
from slabfit.data.read.stack import batches

PANEL = 2**16
"""Columns to a product."""


def first_twins(design: Design, units: Units) -> Ints:
    """(p,): for each candidate, the first that is identical to it and has the same kind of prior."""
    first = np.arange(len(design.candidates))
    seen: dict[tuple[bool, bytes], int] = {}
    for batch in batches(np.setdiff1d(_suspects(design), units.wide), len(design.rows)):
        # Adding zero turns -0.0 into 0.0.
        for column, values in zip(batch.tolist(), design.rows.candidates.take(batch) + 0.0, strict=True):
            first[column] = seen.setdefault(
                (column < design.singles, hashlib.sha256(values.tobytes()).digest()), column
            )
    return first


def _suspects(design: Design) -> Ints:
    """The candidates whose product with a random vector is another's, to rounding: one pass over them all."""
    (n, p), varying = design.rows.candidates.shape, np.flatnonzero(design.sd > 0)
    vector, products = np.random.default_rng(0).standard_normal((1, n)) / np.sqrt(n), np.zeros(p)
    for start in range(0, p, PANEL):
        stop = min(start + PANEL, p)
        centre = design.mean[start:stop]
        products[start:stop] = design.rows.candidates.products(vector - vector.mean(), start, stop, centre)[0]
    marks = products[varying] / design.sd[varying]
    order = np.argsort(marks)
    close = np.flatnonzero(np.diff(marks[order]) < 1e-8)
    return varying[np.union1d(order[close], order[close + 1])]


def twin_classes(first: Ints, weights: Floats) -> Ints:
    """(R * p,): the first coefficient with the same response, the same column and the same prior weight."""
    responses, p = weights.shape
    classes = np.arange(responses * p).reshape(responses, p)
    paired = np.flatnonzero(np.bincount(first, minlength=p)[first] > 1)
    for r in range(responses):
        keys = first[paired] + 1j * weights[r, paired]
        _, leaders, which = np.unique(keys, return_index=True, return_inverse=True)
        classes[r, paired] = r * p + paired[leaders[which]]
    return classes.ravel()


def pooled(values: Floats, classes: Ints) -> Floats:
    """Each value replaced by the mean over its class."""
    return np.bincount(classes, values)[classes] / np.bincount(classes)[classes]
