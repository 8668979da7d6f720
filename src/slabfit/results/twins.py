"""Giving candidates that the data cannot tell apart equal probabilities."""

import numpy as np

from slabfit.base.arrays import Floats, Ints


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
