"""Summaries of the candidates' draws."""

import numpy as np
from scipy.sparse import csr_array

from slabfit.base.arrays import Floats


def mean_effects(theta: csr_array) -> Floats:
    """The mean of each column of the draws."""
    return np.bincount(theta.indices, theta.data, theta.shape[1]) / theta.shape[0]
