"""One column for each unit, by which units of any width are compared."""

import numpy as np
from scipy.sparse import csr_array

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.design import Design
from slabfit.data.design.locus import Locus
from slabfit.data.design.rows import Matrix
from slabfit.data.design.units import Units
from slabfit.data.read.stack import batches


def mean_effects(theta: csr_array) -> Floats:
    """The mean of each column of the draws."""
    return np.bincount(theta.indices, theta.data, theta.shape[1]) / theta.shape[0]


def unit_vectors(design: Design, units: Units, leaders: Ints, effects: Floats) -> Floats:
    """A vector of length 1 for each of some units. Their products are the correlations of the `unit_columns`."""
    if isinstance(design, Locus):
        return design.unit_vectors(leaders)
    values = unit_columns(design, design.rows.candidates, units, leaders, effects)
    return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-300)


def unit_columns(design: Design, matrix: Matrix, units: Units, leaders: Ints, effects: Floats) -> Floats:
    """(len(leaders), rows), centred: a candidate's own column, or the sum of a wider unit's times `effects`, (p,)."""
    values = matrix.take(leaders) - design.mean[leaders, None]
    for place in np.flatnonzero(np.isin(leaders, units.wide)):
        parts = batches(units.columns(int(leaders[place])), matrix.shape[0])
        values[place] = sum(effects[some] @ (matrix.take(some) - design.mean[some, None]) for some in parts)
    return values
