"""The whole Gram matrix, where it is small. After the pass that makes it, nothing depends on the rows."""

from functools import cached_property

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.regression.columns import Columns
from slabfit.regression.sketch import sketch
from slabfit.sampler.protocols import Sketch
from slabfit.sampler.search import root


class WholeGram:
    """Stands in for the candidates, as `sampler.protocols.Columns`. Its gradients are X'Q (y - X theta) already."""

    def __init__(self, columns: Columns) -> None:
        self.shape, self.pool, self._live = columns.shape, columns.pool, columns.live
        self.xx, self._norms = columns.whole_gram(), np.sqrt(columns.norms)

    def products(self, vectors: Floats) -> Floats:
        return vectors

    def correlations(self, columns: Ints) -> Floats:
        return self.xx[columns] / self._norms / self._norms[columns, None]

    @cached_property
    def _root(self) -> Floats:
        """Its rows have the candidates' correlations as their products, so they can stand in for them."""
        correlations = self.correlations(np.arange(len(self.xx))) * np.outer(self._live, self._live)
        return root(correlations + np.diag(~self._live))

    def sketch(self, members: Ints, rng: np.random.Generator) -> Sketch:
        rows = self._root
        norms = np.einsum("jk,jk->j", rows, rows)
        return sketch(lambda v: lambda start, stop: v @ rows[start:stop].T, rows[members], norms, self.pool, rng)
