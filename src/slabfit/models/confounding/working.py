"""The Gaussian regression that matches a likelihood over its posterior."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from slabfit.base.arrays import Floats

TOLERANCE, MOST_STEPS = 1e-7, 500
"""Of the conjugate gradients."""


class Working(NamedTuple):
    """One response's log likelihood in its linear predictor f is about `pull @ f - f @ W @ f / 2`."""

    times: Callable[[Floats], Floats]
    """W v, for each row of (any, n)."""
    diagonal: Floats
    """(n,): roughly that of W."""
    pull: Floats
    """(n,)."""
    effective_rows: float
    """How many rows of equal weight would say as much."""


def kish_size(weights: Floats, counts: Floats | float = 1.0) -> float:
    """The effective number of rows, where `counts` of them have each of the weights."""
    return float(np.sum(counts * weights) ** 2 / max(np.sum(counts * weights**2), 1e-300))


class Marginal:
    """The precision Q = W - W Z (I + Z'W Z)^-1 Z'W, where standard normal effects of the columns Z are integrated out.

    `loadings` are the blocks of Z, (n, any) each.
    """

    def __init__(self, working: Working, loadings: Sequence[np.ndarray | csr_array]) -> None:
        self.working = working
        self._blocks = loadings
        squares = [block * block for block in loadings]
        self._diagonal = 1 + np.concatenate([np.zeros(0), *(working.diagonal @ own for own in squares)])
        self._ends = np.cumsum([block.shape[1] for block in loadings])[:-1]

    def residuals(self, columns: Floats) -> Floats:
        """Each of `columns`, (any, n), less what the effects predict of it. W times that is Q times the column."""
        if not self._blocks or not len(columns):
            return columns
        return columns - self._expand(self._solve(self._gather(self.working.times(columns))))

    def _gather(self, values: Floats) -> Floats:
        return np.hstack([values @ block for block in self._blocks])

    def _expand(self, effects: Floats) -> Floats:
        parts = zip(np.split(effects, self._ends, axis=1), self._blocks, strict=True)
        return np.sum([part @ block.T for part, block in parts], axis=0)

    def _solve(self, right: Floats) -> Floats:
        """(I + Z'W Z)^-1 times each row, by preconditioned conjugate gradients on all of them at once."""
        solution = np.zeros(right.shape)
        residual = right.copy()
        direction = residual / self._diagonal
        size = np.sum(residual * direction, axis=1, keepdims=True)
        goal = TOLERANCE**2 * size
        for _ in range(MOST_STEPS):
            if np.all(size <= goal):
                break
            image = direction + self._gather(self.working.times(self._expand(direction)))
            step = size / np.maximum(np.sum(direction * image, axis=1, keepdims=True), 1e-300)
            solution += step * direction
            residual -= step * image
            earlier = size
            size = np.sum(residual**2 / self._diagonal, axis=1, keepdims=True)
            direction = residual / self._diagonal + size / np.maximum(earlier, 1e-300) * direction
        return solution
