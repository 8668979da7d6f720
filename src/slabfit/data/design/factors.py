"""The prior of a text column: exchangeable effects of its levels, centred.

With L levels the effects are `sqrt(L) C theta`, for L - 1 orthonormal contrasts C and the slab of a unit,
`theta | t ~ Normal(0, t I / (L - 1))`. A balanced factor then has a group's prior. A product with a number is
centred over the levels likewise, and one of two text columns over each one's.
"""

import math
from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np
from scipy.linalg import helmert

from slabfit.base.arrays import Flags, Floats, Ints
from slabfit.data.design.rows import Filled, Matrix
from slabfit.data.read.stack import batches


@dataclass(frozen=True)
class Factor:
    """The candidates of a text column of three levels or more, or of a product with one."""

    columns: Ints
    sides: tuple[Ints, ...]
    """For each text column in it, its levels among the columns of `.`. The last changes fastest in `columns`."""
    spread: float
    """The standard deviation of the number that multiplies the levels, or 1."""

    @property
    def width(self) -> int:
        """How many of its effects are free."""
        return math.prod(len(levels) - 1 for levels in self.sides)

    @property
    def stretch(self) -> float:
        """The length of the effects over that of theta."""
        return math.sqrt(len(self.columns)) / self.spread if self.spread else 0.0

    def basis(self) -> Floats:
        """(columns, width): from theta to the effects."""
        return _contrasts(tuple(map(len, self.sides))) * self.stretch

    def novelty(self, matrix: Matrix, means: Floats) -> Floats:
        """(n,): the variance, over t, that a level which the fit has not seen adds to each row.

        Its effect is one more of the same law, less the mean of the known ones. `means` are those of `.`.
        """
        new = [unseen(matrix.base, levels) * (len(levels) + 1) / (len(levels) - 1) for levels in self.sides]
        if not np.any(new):
            return np.zeros(matrix.shape[0])
        if len(self.sides) == 1:
            slopes = matrix.slopes(self.columns[:1])
            return new[0] * (slopes.values[slopes.column == self.sides[0][0]][0] / self.spread) ** 2
        centred = (matrix.base.take(levels) - means[levels, None] for levels in self.sides)
        known = [len(values) * values.var(axis=0, ddof=1) for values in centred]
        return new[0] * new[1] + new[0] * known[1] + known[0] * new[1]


def unseen(base: Filled, levels: Ints) -> Flags:
    """(n,): the rows that have none of a text column's levels."""
    return sum(base.take(some).sum(axis=0) for some in batches(levels, base.shape[0])) == np.zeros(base.shape[0])


@lru_cache(maxsize=16)
def _contrasts(levels: tuple[int, ...]) -> Floats:
    return reduce(np.kron, [helmert(count).T for count in levels])
