"""Independent normal errors and flat named terms: Q changes only by the factor sigma^2.

So a Gram matrix serves many iterations, and the kernel updates the variance itself.
"""

import copy
import math
from collections.abc import Sequence

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.errors.variance import Variance
from slabfit.model.whole import WholeGram
from slabfit.read.stack import batches
from slabfit.regression.columns import Columns
from slabfit.sampler.protocols import Gram, Record, Target, Trace

WHOLE_GRAM = 1024
"""Up to this many candidates, or four times as many if there are more rows than that, the whole Gram matrix
is computed once, and no later step depends on the number of rows."""


class PlainData:
    """The sufficient statistics that chains share."""

    def __init__(self, columns: Columns, y: Floats, variance: Variance) -> None:
        self.columns, self.variance = columns, variance
        n, p = columns.shape
        weighted = y * columns.root
        self.named_fit = columns.basis @ weighted
        self.y = weighted - self.named_fit @ columns.basis
        self.xy, self.yy = columns.products((self.y * columns.root)[None])[0], float(self.y @ self.y)
        self.cells = n - len(columns.basis)
        self.whole = WholeGram(columns) if p <= WHOLE_GRAM or p <= min(n, 4 * WHOLE_GRAM) else None
        prior = (variance.shape - self.cells / 2, variance.rate, variance.scale, variance.floor)
        self.variance_prior = np.array(prior) * variance.learned

    def gram(self, index: Ints) -> Gram:
        """Cross products at unit variance."""
        if self.whole is not None:
            xx = self.whole.xx[index[:, None], index]
        else:
            values, loadings = self.columns.take(index), self.columns.loadings[:, index]
            if self.columns.weighted:
                values *= self.columns.root
            xx = values @ values.T
            if loadings.any():
                xx -= loadings.T @ loadings
        return Gram(xx, self.xy[index], self.yy)


class PlainState:
    """The variance and the last draws of the coefficients. It is its own target."""

    def __init__(self, data: PlainData, noise: str, named: str) -> None:
        self._data, self._noise, self._named = data, noise, named
        self.variance, self.variance_prior = data.variance.first, data.variance_prior
        self._trace = Trace(np.zeros(0, np.int64), np.zeros((1, 0)), np.ones(1), np.full(1, self.variance))

    @property
    def targets(self) -> Sequence[Target]:
        return (self,)

    def gram(self, index: Ints) -> Gram:
        return self._data.gram(index)

    def _members(self) -> tuple[Ints, Floats]:
        inside = self._trace.theta[-1].nonzero()[0]
        return self._trace.index[inside], self._trace.theta[-1, inside]

    def gradient(self) -> Floats:
        data, (index, theta) = self._data, self._members()
        if data.whole is not None:
            return (data.xy - theta @ data.whole.xx[index])[None] / self.variance
        return self._residual()[None] * data.columns.root / self.variance

    def _residual(self) -> Floats:
        columns, (index, theta) = self._data.columns, self._members()
        fitted = np.zeros(columns.shape[0])
        for some in batches(np.arange(len(index)), len(fitted)):
            fitted += theta[some] @ columns.take(index[some]) * columns.root
        return self._data.y - fitted + columns.basis @ fitted @ columns.basis

    def errors(self, rng: np.random.Generator) -> Floats:
        return self._residual()

    def information(self) -> Floats:
        return self._data.columns.norms[None] / self.variance

    def accept(self, trace: Trace, rng: np.random.Generator) -> None:
        self._trace, self.variance = trace, float(trace.variance[-1])

    def advance(self, rng: np.random.Generator) -> Record:
        data, trace = self._data, self._trace
        mean = data.named_fit - trace.theta @ data.columns.loadings[:, trace.index].T
        effects = (mean + np.sqrt(trace.variance)[:, None] * rng.standard_normal(mean.shape)) @ data.columns.back.T
        return {self._noise: np.log(trace.variance)[:, None], self._named: effects[:, None]}

    def height(self) -> float:
        data, (index, theta) = self._data, self._members()
        gram = data.gram(index)
        squares = max(gram.yy + float(theta @ (gram.xx @ theta - 2 * gram.xy)), 0.0)
        prior = data.variance.log_prior(self.variance) if data.variance.learned else 0.0
        return prior - (data.cells * math.log(self.variance) + squares / self.variance) / 2

    def copy(self) -> "PlainState":
        return copy.copy(self)

    def scout(self) -> "PlainState":
        return self.copy()
