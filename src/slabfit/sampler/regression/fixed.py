"""Gram matrices that change only by a factor, the error variance, so that one serves many iterations."""

import numpy as np

from slabfit.base.arrays import Floats, Indices, Ints, Matrix, Vector
from slabfit.data.read.stack import batches
from slabfit.jit.kernels.products import add_to
from slabfit.jit.structs import Shared, compiled, lean, virtual
from slabfit.sampler.regression.columns import Columns
from slabfit.sampler.regression.readers import Reader
from slabfit.sampler.regression.whole import WholeGram
from slabfit.sampler.selection.source import Gram, Source
from slabfit.sampler.selection.support import Part


class FixedSource(Source):
    """`xy`, (p,), and `yy` are X'y and y'y, and `norms` is diag(X'X), all with any flat terms regressed out."""

    xy: Shared[Vector]
    yy: float
    variance_prior: Shared[Vector]
    """As a `Part` has it."""
    norms: Floats

    @virtual
    def products(self, index: Indices, out: Matrix) -> None:
        """Add X'X for these candidates to `out`, which is zero."""
        raise NotImplementedError

    @compiled
    def multiply(self, part: Part) -> None:
        w = len(part.index)
        index = part.index
        part.xx = np.zeros((w, w))
        part.xy = np.zeros(w)
        part.yy = self.yy
        part.variance = self.variance
        part.variance_prior = self.variance_prior
        for k in range(w):
            part.xy[k] = self.xy[index[k]]
        if len(part.others):
            self._given_others(part)
        else:
            self.products(index, part.xx)

    @compiled
    def _given_others(self, part: Part) -> None:
        w = len(part.index)
        index = np.concatenate((part.index, part.others))
        values = self.support.values
        xx = np.zeros((len(index), len(index)))
        self.products(index, xx)
        for j in range(w):
            add_to(part.xx[j], 1.0, xx[j])
        for j in range(w, len(index)):
            add_to(part.xy, -values[index[j]], xx[j])
            part.yy -= 2 * values[index[j]] * self.xy[index[j]]
            for k in range(w, len(index)):
                part.yy += values[index[j]] * xx[j, k] * values[index[k]]

    @lean
    def accept(self, part: Part) -> None:
        self.variance = part.variance
        part.give_back()

    def gram(self, index: Ints) -> Gram:
        xx = np.zeros((len(index),) * 2)
        self.products(np.ascontiguousarray(index), xx)
        return Gram(xx, self.xy[index], self.yy)

    def information(self) -> Floats:
        return self.norms[None] / self.variance


class SufficientStatistics(FixedSource):
    """The whole of X'X is at hand, so nothing depends on the number of rows."""

    xx: Shared[Matrix]

    def __init__(self, whole: WholeGram, xy: Floats, yy: float) -> None:
        self.candidates = whole
        self.xx = whole.xx
        self.norms = whole.norms
        self.xy = xy
        self.yy = yy

    @lean
    def products(self, index: Indices, out: Matrix) -> None:
        for j in range(len(index)):
            row = out[j]
            whole = self.xx[index[j]]
            for k in range(len(index)):
                row[k] = whole[np.uint64(index[k])]

    def gradient(self) -> Floats:
        return (self.xy - self.support.theta @ self.xx[self.support.index])[None] / self.variance


class FixedRows(FixedSource):
    """X'X comes from the columns each time. `y` is weighted, and has the flat terms regressed out."""

    _reader: Shared[Reader]
    _root: Shared[Vector]
    _loadings: Shared[Matrix]

    def __init__(self, columns: Columns, y: Floats, xy: Floats) -> None:
        self.candidates = columns
        self._reader = columns.reader
        self.norms = columns.norms
        self._y = y
        self._columns = columns
        self.xy = xy
        self.yy = float(y @ y)
        self._root = columns.root[: len(y) * columns.weighted]
        self._loadings = columns.loadings if columns.loadings.any() else columns.loadings[:0]

    @compiled
    def products(self, index: Indices, out: Matrix) -> None:
        values = np.empty((len(index), self._reader.rows))
        root = self._root
        self._reader.fetch(index, values)
        loadings = np.empty((len(index), len(self._loadings)))
        for k in range(len(index)):
            row = values[k]
            for i in range(len(root)):
                row[i] *= root[i]
            for j in range(loadings.shape[1]):
                loadings[k, j] = self._loadings[j, index[k]]
        self._reader.multiply(values, values, True, 1.0, out)
        self._reader.multiply(loadings, loadings, True, -1.0, out)

    def gradient(self) -> Floats:
        residual = residual_of(self._columns, self._y, self.support.index, self.support.theta)
        return residual[None] * self._columns.root / self.variance


def residual_of(columns: Columns, y: Floats, index: Ints, theta: Floats) -> Floats:
    """A weighted response that has the flat terms regressed out, less the fit of some candidates likewise."""
    fitted = np.zeros(len(y))
    for some in batches(np.arange(len(index)), len(y)):
        fitted += theta[some] @ columns.take(index[some]) * columns.root
    return y - fitted + columns.basis @ fitted @ columns.basis
