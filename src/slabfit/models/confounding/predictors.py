"""Which of some columns predict a term, from their cross products alone."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.special import fdtrc

from slabfit.base.arrays import Floats, Ints

LEVEL = 0.02
"""About the chance of finding any predictor for a term that has none."""
ENTRY = 5.0
"""What the first predictor must gain beyond the others, in units of chi-squared, to hold that level."""
PATIENCE = 10
"""The forward search ends so many steps after its best."""
MOST_PREDICTORS = 200
COLLINEAR = 1e-8
"""A column with a smaller share of its square left adds nothing."""
LEAST_FREEDOM = 5
LENIENCE = 0.7
"""At 1, a set of predictors would be charged only for the best of its size, and a search among few rows runs away."""


class TermRegression(NamedTuple):
    """Of a term on m columns, with the other named terms taken out of both."""

    xx: Floats
    xy: Floats
    yy: float
    freedom: float
    """The term's degrees of freedom."""

    def explained(self, columns: Ints) -> tuple[float, int]:
        """The share of `yy` that some columns explain, and their rank."""
        if not len(columns):
            return 0.0, 0
        size = np.sqrt(np.maximum(self.xx.diagonal()[columns], 1e-300))
        values, vectors = eigh(self.xx[np.ix_(columns, columns)] / np.outer(size, size))
        kept = values > COLLINEAR * values[-1]
        along = (self.xy[columns] / size) @ vectors[:, kept]
        return min(float(along**2 @ (1 / values[kept])) / self.yy, 1.0), int(kept.sum())


def sparse_predictors(regression: TermRegression, candidates: int, terms: int) -> Ints:
    """Forward selection, where each column must gain what the best of so many `candidates` would by chance.

    The best point of the whole path counts, since strong predictors hide each other at first. The level is shared
    among so many `terms`. Once a term is known to have predictors, one that is missed costs more than one too many, so
    each further one is then charged less.
    """
    xx, xy, yy, freedom = regression
    most = int(min(freedom / 2, MOST_PREDICTORS, len(xy)))
    squares = xx.diagonal().copy()
    least = COLLINEAR * squares
    products = xy.copy()
    directions = np.zeros((max(most, 0), len(xy)))
    path: list[int] = []
    gain = -ENTRY - 2 * math.log(terms)
    best_gain = 0.0
    best_size = 0
    gains = []
    while len(path) < min(most, best_size + PATIENCE) and yy > COLLINEAR * regression.yy:
        usable = squares > least
        falls = np.where(usable, products**2 / np.where(usable, squares, 1.0), 0.0)
        j = int(falls.argmax())
        if not falls[j] > 0:
            break
        left = max(yy - falls[j], COLLINEAR * regression.yy)
        gain += (freedom - len(path) - 1) * math.log(yy / left) - 2 * math.log(max(candidates - len(path), 2))
        direction = (xx[j] - directions[: len(path), j] @ directions[: len(path)]) / math.sqrt(squares[j])
        products -= direction * products[j] / math.sqrt(squares[j])
        squares -= direction**2
        directions[len(path)] = direction
        path.append(j)
        yy = left
        gains.append(gain + LENIENCE * 2 * math.lgamma(len(path) + 1))
        if gain > best_gain:
            best_gain = gain
            best_size = len(path)
    return np.array(path[: np.argmax(gains) + 1] if best_size else [], np.int64)


def rest_predicts(regression: TermRegression, chosen: Ints, terms: int) -> bool:
    """Whether the other columns predict the term together, by the F test, though none does alone."""
    if len(regression.xy) > regression.freedom - LEAST_FREEDOM:
        return False
    before, used = regression.explained(chosen)
    after, rank = regression.explained(np.arange(len(regression.xy)))
    if rank == used or not before < 1 - COLLINEAR:
        return False
    left = regression.freedom - rank
    ratio = (after - before) / (rank - used) / max((1 - after) / left, 1e-300)
    return bool(fdtrc(rank - used, left, ratio) < LEVEL / terms)
