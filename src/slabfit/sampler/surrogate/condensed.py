"""Many rows and few candidates: the surrogate's whole Gram matrix is computed once, and only hard rows stay rows.

Let B be an orthonormal basis of the weighted named columns and the weighted response. The quadratic rows' regression is
that on their products with B, which are a few rows, times exp(-theta'G theta / 2), where G is the Gram matrix of the
candidates with B regressed out.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import cast

import numpy as np

from slabfit.base.arrays import Floats, Indices, Ints, Matrix, Vector
from slabfit.jit.kernels.products import add_to
from slabfit.jit.structs import Shared, compiled, lean
from slabfit.sampler.regression.columns import REPEATS, Columns
from slabfit.sampler.regression.effects import Effects
from slabfit.sampler.regression.mixed import MixedModel
from slabfit.sampler.regression.readers import Reader, stored_reader
from slabfit.sampler.regression.rows import RowSource
from slabfit.sampler.regression.system import System
from slabfit.sampler.regression.whole import WholeGram
from slabfit.sampler.selection.source import Sketch
from slabfit.sampler.selection.support import Part
from slabfit.sampler.surrogate.frames import Frame, WorkingResponse
from slabfit.sampler.surrogate.rows import Surrogate, WorkingRows


class WeightedGram:
    """X'WX over all the rows. It is the costly part, so it serves for as long as its `weights` are good enough.

    It also spares warm-up most passes over the rows, as `selection.source.Candidates`.
    """

    def __init__(self, columns: Columns, weights: Floats, dense: Floats) -> None:
        self.weights = weights
        self.gram = columns.weighted_gram(np.sqrt(weights))
        self.shape = columns.shape
        self.pool = columns.pool
        self._columns = columns
        self._dense = dense

    @cached_property
    def _beside_dense(self) -> WholeGram:
        root = np.sqrt(self.weights)
        loadings = self._columns.products(np.linalg.qr((self._dense * root).T)[0].T * root)
        gram = self.gram - loadings.T @ loadings
        return WholeGram(gram, self.shape[0], gram.diagonal() > REPEATS * self.gram.diagonal(), self.pool)

    def products(self, vectors: Floats) -> Floats:
        return self._columns.products(vectors)

    def expect(self, chance: Floats) -> None:
        self._columns.expect(chance)

    def correlations(self, columns: Ints) -> Floats:
        return self._beside_dense.correlations(columns)

    def sketch(self, members: Ints, late: Callable[[], bool], rng: np.random.Generator) -> Sketch:
        return self._beside_dense.sketch(members, late, rng)


class Condensation:
    """What the chains share. The surrogate must have the weights of `whole`, wherever it has any.

    Attributes:
        reader, dense: The candidates, and the dense terms' columns, on the rows of B and then the hard rows.
        response: On the rows of B.
        gram: G.
    """

    def __init__(
        self, surrogate: Surrogate, whole: WeightedGram, columns: Columns, dense: Floats, known: Floats
    ) -> None:
        self.whole = whole
        root = np.sqrt(surrogate.weights)
        pull = np.divide(surrogate.slope, root, out=np.zeros(len(root)), where=root > 0)
        weighted = np.vstack((dense * root, (surrogate.anchor - known) * root + pull))
        basis, summary = np.linalg.qr(weighted.T)
        loadings = columns.products(basis.T * root)
        hard = columns.on_rows(surrogate.hard)
        removed = np.hstack((loadings.T, hard * np.sqrt(whole.weights - surrogate.weights)[surrogate.hard]))
        self.gram = whole.gram - removed @ removed.T
        self.reader = stored_reader(np.hstack((loadings.T, hard)))
        self.dense = np.hstack((summary[:, :-1].T, dense[:, surrogate.hard]))
        self.response = summary[:, -1]


class CondensedSource(RowSource):
    """It moves the support of another source, which has all the rows."""

    _gram: Shared[Matrix]

    def __init__(self, model: MixedModel, condensation: Condensation, whole: RowSource) -> None:
        super().__init__(model, cast(Columns, condensation), whole.support.slab)
        self.support = whole.support
        self._gram = condensation.gram
        model.unexplained = -self.fit(self.support.index, self.support.theta)

    @compiled
    def multiply(self, part: Part) -> None:
        self.multiply_rows(part)
        index = part.index
        values = self.support.values
        for j in range(len(index)):
            row = part.xx[j]
            whole = self._gram[index[j]]
            for k in range(len(index)):
                row[k] += whole[np.uint64(index[k])]
            for other in part.others:
                part.xy[j] -= whole[other] * values[other]
        for one in part.others:
            for other in part.others:
                part.yy += values[one] * self._gram[one, other] * values[other]


class CondensedRows(Frame):
    """Its model shares the terms, the free parameters and the effects of the one that has all the rows."""

    _reader: Shared[Reader]
    _dense: Shared[Matrix]
    _known: Shared[Vector]

    def __init__(self, condensation: Condensation, whole: RowSource, known: Floats) -> None:
        home = whole.model
        rows = condensation.reader.rows
        response = WorkingResponse(rows)
        response.offset[: len(condensation.response)] = -condensation.response
        system = System(Effects([condensation.dense], 1, None))
        model = MixedModel(np.zeros((1, rows)), [*home.pieces[:-1], response], system, 0, home.kept_effects)
        model.free = home.free
        model.effects = home.effects
        super().__init__(model, response)
        self.source = CondensedSource(model, condensation, whole)
        self._reader = whole.reader
        self._dense = home.system.own
        self._known = known

    @lean
    def observe(self, rows: WorkingRows) -> None:
        response = self.response
        first = len(response.scale) - len(rows.hard)
        for k in range(len(rows.hard)):
            response.scale[first + k] = math.sqrt(rows.latent_weights[k])
            response.offset[first + k] = self._known[rows.hard[k]] - rows.latent_responses[k]
        self.model.changed()

    @lean
    def predict(self, before: Vector, index: Indices, change: Vector, eta: Vector) -> None:
        for i in range(len(eta)):
            eta[i] = before[i]
        for k in range(len(self._dense)):
            add_to(eta, self.model.effects[k] - self.effects_before[k], self._dense[k])
        self._reader.add_fit(index, change, eta)
