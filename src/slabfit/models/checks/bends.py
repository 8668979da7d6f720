"""One pass over all the candidates, for those along which some errors bend."""

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.data.read.stack import Stack
from slabfit.jit.compiler import kernel

CLIPPED_SLOPE = 0.683
"""Of a standard normal that is clipped at 1, on itself."""


def bend_scores(stack: Stack, mean: Floats, sd: Floats, errors: Floats) -> Floats:
    """(2, p): the products of `errors`, (n,), with a V and with an S in each standardised column."""
    scores = np.zeros((2, stack.shape[1]))
    errors = errors - errors.mean()
    inverse = np.divide(1, sd, out=np.zeros(len(sd)), where=sd > 0)
    for columns, values in stack.numbers():
        found = np.empty((2, len(columns)))
        _products(values, mean[columns], inverse[columns], errors, found)
        scores[:, columns] = found
    return scores


@kernel
def _products(values: Floats, mean: Floats, inverse: Floats, errors: Floats, out: Floats) -> None:
    for j in range(len(values)):
        column = values[j]
        even = 0.0
        odd = 0.0
        for i in range(len(errors)):
            z = (column[i] - mean[j]) * inverse[j]
            z = z if z == z else 0.0  # An empty cell is at the mean.
            even += errors[i] * abs(z)
            odd += errors[i] * (min(max(z, -1.0), 1.0) - CLIPPED_SLOPE * z)
        out[0, j] = even
        out[1, j] = odd
