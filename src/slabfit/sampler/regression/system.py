"""The Gaussian regression at one value of eta, with every dense and grouped effect integrated out."""

import math

import numpy as np

from slabfit.base.arrays import Cube, Floats, Indices, Matrix, Vector
from slabfit.jit.kernels.elimination import back_substitute, eliminate, forward_substitute
from slabfit.jit.kernels.products import add_products, add_to, dot, with_room
from slabfit.jit.kernels.weighted import products_with, weighted_products
from slabfit.jit.structs import Scratch, Shared, Struct, compiled, lean
from slabfit.sampler.regression.cholesky import SparseFactor
from slabfit.sampler.regression.effects import Effects
from slabfit.sampler.regression.filters import Filter

LOST = 1e-13
"""A pivot below this share of the entry that it began as is mostly rounding error."""
FEW = 8


class System(Struct):
    """Q = W - W Z (Z'WZ + prior precision)^-1 Z'W, never formed. With L L' for that sum, v'Qv = v'Wv - |L^-1 Z'Wv|^2.

    The errors, less `offset`, times `scale`, through `filter`, have the precision `across` in each row. A model's
    pieces set those and `prior`; then come `factorise` and `solve`. Vectors are given as `vectors[source[k]]`, (n,),
    each acting on its `response[k]`, so that responses can share one.
    """

    offset: Vector
    scale: Vector
    filter: Filter
    across: Cube
    """(R, R, n), or (R, R, 1) if it is the same in every row. Zero for an empty cell."""
    prior: Vector
    """The effects' prior precisions, where `Effects.entries` says."""
    own: Shared[Matrix]
    sparse: SparseFactor
    squares: float
    """e'Qe for the residual e that was solved."""
    _white: Matrix
    _root: Matrix
    """The dense effects' upper Cholesky factor, once the grouped ones are integrated out."""
    _shared: Matrix
    """(grouped, dense): the dense columns, projected on the grouped."""
    _pull: Matrix
    """(R, n): `across` times the whitened residual."""
    _explained: Vector
    """L^-1 Z'W e."""
    _room: Scratch[Matrix]
    _source: Shared[Indices]
    _response: Shared[Indices]

    def __init__(self, effects: Effects, filter: Filter | None = None) -> None:
        q, n = effects.own.shape
        responses = effects.responses
        self.own = effects.own
        self.offset = np.zeros(n)
        self.scale = np.ones(n)
        self.prior = np.zeros(effects.stored)
        self.filter = filter or Filter()
        self.across = np.eye(responses)[..., None]
        self.sparse = SparseFactor()
        self._response, self._source = np.divmod(np.arange(responses * q), max(q, 1))
        self._pull = np.zeros((responses, n))
        self._explained = np.zeros(effects.count)
        for name in ("index", "values", "response", "starts", "columns") if effects.sparse else ():
            setattr(self.sparse, name, getattr(effects.sparse, name))

    @compiled
    def whiten(self, values: Matrix, out: Matrix) -> None:
        """Scale and filter each of `values` into `out`, which may be the same."""
        scale = self.scale
        for k in range(len(values)):
            given = values[k]
            row = out[k]
            for i in range(len(scale)):
                row[i] = given[i] * scale[i]
        self.filter.apply(out)

    @compiled
    def _products(self, white: Matrix, source: Indices, response: Indices, out: Matrix) -> None:
        """v'Wv. A vector that several responses share is multiplied out once, if all rows have one precision."""
        across = self.across
        if across.shape[2] > 1:
            return self._products_by_row(white, source, response, out)
        plain = np.zeros((len(white), len(white)))
        self._add_products(white, 1.0, plain)
        for j in range(len(source)):
            own = plain[source[j]]
            between = across[response[j]]
            row = out[j]
            for k in range(len(source)):
                row[k] = own[np.uint64(source[k])] * between[np.uint64(response[k]), 0]

    @lean
    def _add_products(self, vectors: Matrix, factor: float, out: Matrix) -> None:
        add_products(vectors, vectors, len(vectors) > 0, factor, out)

    @compiled
    def _take_off(self, projected: Matrix, out: Matrix) -> None:
        """Subtract the products of the columns of `projected`. Few rows are faster one at a time."""
        if len(projected) > FEW:
            return self._add_products(projected.T.copy(), -1.0, out)
        for row in projected:
            for j in range(len(out)):
                add_to(out[j], -row[j], row)

    @compiled
    def _products_by_row(self, white: Matrix, source: Indices, response: Indices, out: Matrix) -> None:
        weighted_products(white, source, response, self.across, out)

    @lean
    def _with_own(self, white: Matrix, out: Matrix) -> None:
        """The products of the dense columns with some vectors. Few of either would not fill the registers."""
        own = self._white
        if min(len(own), len(white)) > 2:
            return add_products(own, white, False, 1.0, out)
        for k in range(len(white)):
            for j in range(len(own)):
                out[j, k] = dot(own[j], white[k], own.shape[1])

    @compiled
    def _with_own_by_row(self, white: Matrix, source: Indices, response: Indices, out: Matrix) -> None:
        products_with(white, source, response, self.across, self._white, out)

    @compiled
    def factorise(self) -> float:
        """Returns the log determinant of L L'. It is infinite where rounding swamps it, so no chain goes there."""
        dense = len(self._source)
        sparse = self.sparse
        prior = self.prior
        log_det = 0.0
        self._white = np.empty(self.own.shape)
        cross = np.empty((dense, dense))
        least = np.empty(dense)
        self.whiten(self.own, self._white)
        self._products(self._white, self._source, self._response, cross)
        for j in range(dense):
            least[j] = LOST * cross[j, j]
        self._shared = np.empty((len(sparse.starts) - 1, dense))
        if len(self._shared):
            sparse.white = np.empty(sparse.values.shape)
            sparse.data = np.zeros(len(prior) - dense)
            self.whiten(sparse.values, sparse.white)
            add_to(sparse.data, 1.0, prior[dense:])
            log_det = sparse.factorise(self.across)
            sparse.project(self._white, self._source, self._response, self.across, self._shared)
            self._take_off(self._shared, cross)
        log_det = log_det + eliminate(cross, prior[:dense])
        self._root = cross
        for j in range(dense):
            if not cross[j, j] ** 2 > least[j]:
                return math.inf
        return log_det

    @compiled
    def _project(self, white: Matrix, source: Indices, response: Indices, out: Matrix) -> None:
        """L^-1 Z'W v, (effects, m)."""
        own = self._white
        across = self.across
        shared = self._shared
        dense = len(self._source)
        if across.shape[2] > 1:
            self._with_own_by_row(white, source, response, out)
        else:
            plain = np.zeros((len(own), len(white)))
            self._with_own(white, plain)
            for r in range(len(across)):
                for j in range(len(own)):
                    for k in range(len(source)):
                        out[r * len(own) + j, k] = plain[j, source[k]] * across[r, response[k], 0]
        if len(shared):
            self.sparse.project(white, source, response, across, out[dense:])
        for j in range(dense):
            for effect in range(len(shared)):
                add_to(out[j], -shared[effect, j], out[dense + effect])
        forward_substitute(self._root, out)

    @compiled
    def solve(self, residual: Matrix) -> None:
        """Integrate the effects out of `residual`, (R, n), which is used up."""
        across = self.across
        pull = self._pull
        explained = self._explained
        responses, n = residual.shape
        each = np.zeros(responses, np.int64)
        projected = np.empty((len(explained), responses))
        whole = 0.0
        self.whiten(residual, residual)
        for r in range(responses):
            each[r] = r
            row = pull[r]
            for i in range(n):
                row[i] = 0.0
            for s in range(responses):
                between = across[r, s]
                other = residual[s]
                if len(between) == 1:
                    add_to(row, between[0], other)
                else:
                    for i in range(n):
                        row[i] += between[i] * other[i]
            whole += dot(row, residual[r], n)
        self._project(residual, each, each, projected)
        for effect in range(len(explained)):
            explained[effect] = 0.0
            for r in range(responses):
                explained[effect] += projected[effect, r]
        left = whole - dot(explained, explained, len(explained))
        self.squares = left if left >= -1e-9 * whole else math.inf

    @compiled
    def shift(self, change: Vector, response: int) -> None:
        """As `solve`, once `change`, (n,), which is used up, has been added to one response of the residual."""
        white = change.reshape(1, -1)
        on = np.zeros(2, np.int64)
        projected = np.empty((len(self._explained), 1))
        self.whiten(white, white)
        on[1], before = response, dot(change, self._pull[response], len(change))
        for r in range(len(self._pull)):
            between = self.across[r, response]
            row = self._pull[r]
            if len(between) == 1:
                add_to(row, between[0], change)
            else:
                for i in range(len(row)):
                    row[i] += between[i] * change[i]
        self._project(white, on[:1], on[1:], projected)
        self.squares += before + dot(change, self._pull[response], len(change))
        for effect in range(len(projected)):
            self.squares -= projected[effect, 0] * (2 * self._explained[effect] + projected[effect, 0])
            self._explained[effect] += projected[effect, 0]

    @compiled
    def cross(self, vectors: Matrix, source: Indices, response: Indices, xx: Matrix, xe: Vector) -> None:
        """Fill in v'Qv, (m, m), and v'Qe, (m,)."""
        self._room = with_room(self._room, len(vectors), vectors.shape[1])
        explained = self._explained
        white = self._room[: len(vectors)]
        projected = np.empty((len(explained), len(source)))
        self.whiten(vectors, white)
        self._products(white, source, response, xx)
        self._project(white, source, response, projected)
        self._take_off(projected, xx)
        for k in range(len(source)):
            xe[k] = dot(white[source[k]], self._pull[response[k]], white.shape[1])
        for effect in range(len(explained)):
            add_to(xe, -explained[effect], projected[effect])

    @lean
    def solve_effects(self, effects: Vector) -> None:
        """Turn standard normals into a draw of the effects given the residual, in place. Zeros give their means."""
        dense = len(self._source)
        shared = self._shared
        add_to(effects, 1.0, self._explained)
        back_substitute(self._root, effects[:dense])
        for effect in range(len(shared)):
            effects[dense + effect] -= dot(shared[effect], effects, dense)
        if len(shared):
            self.sparse.back_substitute(effects[dense:])

    @lean
    def add_fit(self, effects: Vector, sign: float, out: Matrix) -> None:
        """Add `sign` times what these effects add to the mean to `out`, (R, n)."""
        for j in range(len(self._source)):
            add_to(out[self._response[j]], sign * effects[j], self.own[self._source[j]])
        if len(self.sparse.index):
            self.sparse.add_fit(effects[len(self._source) :], sign, out)

    def gradient(self, residual: Floats) -> Floats:
        """Q times a residual, (R, n), which becomes the one that was solved."""
        left = np.array(residual, order="C")
        means = np.zeros(len(self._explained))
        self.solve(left.copy())
        self.solve_effects(means)
        self.add_fit(means, -1.0, left)
        self.whiten(left, left)
        return self.filter.transposed((self.across * left).sum(axis=1)) * self.scale

    def information(self, vectors: Floats) -> Floats:
        """v'Qv for each of `vectors`, which are used up, on each response: (R, m). Threads may share the system."""
        each = np.arange(len(vectors))
        projected = np.empty((len(self._explained), len(vectors)))
        self.whiten(vectors, vectors)
        weights = np.einsum("rri->ri", self.across)
        squares = weights @ (np.einsum("mi,mi->m", vectors, vectors)[None] if weights.shape[1] == 1 else (vectors**2).T)
        for r, own in enumerate(squares):
            self._project(vectors, each, np.full(len(each), r), projected)
            own -= np.einsum("em,em->m", projected, projected)
        return squares
