"""The whole Gram matrix, standing in for the candidates."""

from collections.abc import Callable
from concurrent.futures import Executor
from functools import cached_property

import numpy as np

from slabfit.base.arrays import Flags, Floats, Ints
from slabfit.base.linear import steady_root
from slabfit.sampler.regression.sketch import sketch
from slabfit.sampler.selection.source import Sketch


class WholeGram:
    """X'X of so many rows, as `selection.source.Candidates`. Its gradients are X'Q (y - X theta) already."""

    def __init__(self, xx: Floats, rows: int, live: Flags, pool: Executor) -> None:
        self.xx = xx
        self.shape = (rows, len(xx))
        self.pool = pool
        # A unit that can enter may have a column of zeros, whose coefficient follows its prior.
        self._live = live & (xx.diagonal() > 0)
        self.norms = np.where(self._live, xx.diagonal(), 1.0)

    def products(self, vectors: Floats) -> Floats:
        return vectors

    def correlations(self, columns: Ints) -> Floats:
        return self.xx[columns] / np.sqrt(self.norms) / np.sqrt(self.norms[columns, None])

    def expect(self, chance: Floats) -> None:
        pass

    @cached_property
    def _root(self) -> Floats:
        """Its rows have the candidates' correlations as their products, so they can stand in for them."""
        correlations = self.correlations(np.arange(len(self.xx))) * np.outer(self._live, self._live)
        return steady_root(correlations + np.diag(~self._live))

    def sketch(self, members: Ints, late: Callable[[], bool], rng: np.random.Generator) -> Sketch:
        rows = self._root
        norms = np.einsum("jk,jk->j", rows, rows)
        return sketch(lambda v: lambda start, stop: v @ rows[start:stop].T, rows[members], norms, self.pool, late, rng)
