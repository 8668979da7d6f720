"""Gram matrices from the rows of a mixed model, rebuilt whenever its parameters move."""

import numpy as np

from slabfit.base.arrays import Floats, Indices, Ints, Matrix, Vector
from slabfit.data.read.stack import batches
from slabfit.jit.kernels.products import add_to, dot, with_room
from slabfit.jit.structs import Scratch, Shared, compiled, lean
from slabfit.sampler.engine.loop import Move
from slabfit.sampler.regression.columns import Columns
from slabfit.sampler.regression.mixed import FACTORISED, SOLVED, MixedModel
from slabfit.sampler.regression.readers import Reader
from slabfit.sampler.selection.slab import Slab
from slabfit.sampler.selection.source import Gram, Source
from slabfit.sampler.selection.support import Part, Support


class RowSource(Source):
    """Some candidates in the mean of a mixed model. Several sources may share one model."""

    model: MixedModel
    reader: Shared[Reader]
    columns: Scratch[Matrix]
    """The distinct columns last gathered. Coefficient k is that of `columns[place_of[k]]` on `response[k]`."""
    place_of: Indices
    response: Indices
    scaled: Scratch[Matrix]
    """`columns` in the units of the model's `errors`, once `scale_columns` has been called."""
    _seen: Indices
    """(p,): where among `columns` each one last was."""
    _room: Scratch[Matrix]
    _scaled_room: Scratch[Matrix]

    def __init__(self, model: MixedModel, candidates: Columns, slab: Slab) -> None:
        self.model = model
        self.reader = candidates.reader
        self.support = Support(slab)
        self.candidates = self.stored = candidates
        self._seen = np.zeros(slab.columns, np.int64)

    @compiled
    def fetch(self, index: Indices) -> None:
        """Read the columns of these coefficients."""
        seen = self._seen
        count = 0
        m = len(index)
        distinct = np.zeros(m, np.int64)
        place_of = np.zeros(m, np.int64)
        response = np.zeros(m, np.int64)
        for k in range(m):
            response[k], column = divmod(index[k], len(seen))
            if seen[column] >= count or distinct[seen[column]] != column:
                seen[column] = count
                distinct[count] = column
                count += 1
            place_of[k] = seen[column]
        self._room = with_room(self._room, count, self.reader.rows)
        self.columns = self._room[:count]
        self.place_of = place_of
        self.response = response
        self.reader.fetch(distinct[:count], self.columns)

    @lean
    def gather(self, index: Indices) -> None:
        """Make `columns` what these coefficients multiply."""
        self.fetch(index)

    @lean
    def read(self, part: Part) -> None:
        self.gather(part.index)

    @compiled
    def scale_columns(self) -> None:
        """Fill `scaled`."""
        self._scaled_room = with_room(self._scaled_room, len(self.columns), self.columns.shape[1])
        scale = self.model.outer_scale
        self.scaled = self._scaled_room[: len(self.columns)]
        for k in range(len(self.columns)):
            row = self.scaled[k]
            given = self.columns[k]
            for i in range(len(row)):
                row[i] = given[i] * scale[i]

    @lean
    def add_fit(self, columns: Matrix, theta: Vector, sign: float, out: Matrix) -> None:
        """Add `sign` times the fit of `columns` or `scaled` to `out`, (R, n)."""
        for k in range(len(theta)):
            if theta[k] != 0:
                add_to(out[self.response[k]], sign * theta[k], columns[self.place_of[k]])

    @compiled
    def _held(self, part: Part, theta: Vector) -> None:
        for k in range(len(theta)):
            theta[k] = self.support.values[part.index[k]]

    @lean
    def multiply(self, part: Part) -> None:
        self.multiply_rows(part)

    @compiled
    def multiply_rows(self, part: Part) -> None:
        w = len(part.index)
        system = self.model.system
        xx = np.empty((w, w))
        xy = np.empty(w)
        held = np.empty(w)
        self.model.log_density()
        system.cross(self.columns, self.place_of, self.response, xx, xy)
        self._held(part, held)
        yy = system.squares + dot(held, xy, w)
        for k in range(w):
            if held[k] != 0:
                add_to(xy, held[k], xx[k])
        part.xx = xx
        part.xy = xy
        part.yy = yy + dot(held, xy, w)

    @compiled
    def accept(self, part: Part) -> None:
        change = np.empty(len(part.index))
        self._held(part, change)
        add_to(change, -1.0, part.theta)
        model = self.model
        self.add_fit(self.columns, change, 1.0, model.unexplained)
        if len(part.others) and len(model.unexplained) > 1 and model.fresh == SOLVED:
            self._shift(change)
        else:
            model.fresh = min(model.fresh, FACTORISED)
        part.give_back()

    @compiled
    def _shift(self, change: Vector) -> None:
        """A part holds few of several responses, so this is cheaper than to solve afresh."""
        for r in range(len(self.model.unexplained)):
            total = np.zeros(self.columns.shape[1])
            moved = False
            for k in range(len(change)):
                if self.response[k] == r and change[k] != 0:
                    add_to(total, change[k], self.columns[self.place_of[k]])
                    moved = True
            if moved:
                self.model.system.shift(total, r)

    def around(self, moves: list[Move]) -> list[Move]:
        """A block's moves of this regression, with whatever must come before and after them."""
        return moves

    def prepare(self) -> None:
        """Bring the system up to date, for a caller that may go on to solve another residual."""
        self.model.log_density()
        self.model.fresh = FACTORISED

    def fit(self, index: Ints, theta: Floats) -> Floats:
        """(R, n): that of these coefficients."""
        fit = np.zeros(self.model.unexplained.shape)
        for some in batches(np.arange(len(index)), fit.shape[1]):
            self.gather(index[some])
            self.add_fit(self.columns, theta[some], 1.0, fit)
        return fit

    def _residual(self) -> Floats:
        self.prepare()
        return self.model.unexplained - self.model.system.offset

    def gram(self, index: Ints) -> Gram:
        system = self.model.system
        xx = np.empty((len(index),) * 2)
        xy = np.empty(len(index))
        system.solve(self._residual() + self.fit(self.support.index, self.support.theta))
        self.gather(np.ascontiguousarray(index))
        system.cross(self.columns, self.place_of, self.response, xx, xy)
        return Gram(xx, xy, system.squares)

    def gradient(self) -> Floats:
        return self.model.system.gradient(self._residual())

    def information(self) -> Floats:
        self.prepare()
        return self.stored.each_chunk(self.model.system.information, len(self.model.unexplained))

    def place(self, index: Ints, theta: Floats) -> None:
        self.prepare()
        self.model.unexplained += self.fit(self.support.index, self.support.theta) - self.fit(index, theta)
        self.support.set(index, theta)
