"""Reading scattered cells of a matrix, in one pass where NumPy would take up to five."""

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.jit.compiler import kernel

GATHERED = tuple(map(np.dtype, ("?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8")))
"""The types that Numba can read."""
BAND = 16
"""Rows read together from a matrix that is stored by row, so that each write fills whole cache lines."""


@kernel
def gather(array: np.ndarray, rows: Ints, columns: Ints, by_column: bool) -> Floats:
    """`array[rows][:, columns].T`. The rows must be in range and not negative."""
    for column in columns:
        if not -array.shape[1] <= column < array.shape[1]:
            raise IndexError("A column is out of range.")
    values = np.empty((len(columns), len(rows)))
    height = max(len(rows), 1) if by_column else BAND
    for top in range(0, len(rows), height):
        band = rows[top : top + height]
        for j in range(len(columns)):
            own = values[j, top : top + height]
            cells = array[:, columns[j]]
            for t in range(len(band)):
                own[t] = cells[np.uint64(band[t])]
    return values
