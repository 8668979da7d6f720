"""The whole Gram matrix, where it is small. After the pass that makes it, nothing depends on the rows."""

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.model.columns import Columns
from slabfit.sampler.search import root


class WholeGram:
    """Stands in for the candidates, as `sampler.protocols.Columns`. Its gradients are X'Q (y - X theta) already."""

    def __init__(self, columns: Columns) -> None:
        self.shape, self.pool = columns.shape, columns.pool
        self.xx, self._norms = columns.whole_gram(), np.sqrt(columns.norms)

    def products(self, vectors: Floats) -> Floats:
        return vectors

    def correlations(self, columns: Ints) -> Floats:
        return self.xx[columns] / self._norms / self._norms[columns, None]

    def sketch(self, size: int, rng: np.random.Generator) -> Floats:
        correlations = self.correlations(np.arange(len(self.xx))) + 1e-4 * np.eye(len(self.xx))
        return rng.standard_normal((size, len(self.xx))) @ root(correlations).T
