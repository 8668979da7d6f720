"""Reading a few standardised columns from compiled code."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from slabfit.base.arrays import Floats, Indices, Ints, Matrix, Vector
from slabfit.data.design.rows import Filled
from slabfit.data.read.stack import Dense, Sparse, Stack, batches
from slabfit.jit.compiler import lean_kernel
from slabfit.jit.kernels.products import add_products, add_to, standardise
from slabfit.jit.structs import Shared, Struct, compiled, lean, virtual
from slabfit.sampler import constants

BAND = 16
"""Rows read together from a matrix that is stored by row, so that each write fills whole cache lines."""
CACHED = 2**17
"""The cells that a pass reads at a time."""
Singles = Annotated[np.ndarray, "f4", 2]


class Reader(Struct):
    """Reads any matrix, in Python. Columns that are often wanted are kept on a shelf. Threads share a reader."""

    rows: int
    centre: Shared[Vector]
    inverse: Shared[Vector]
    """What a column is multiplied by, once it is centred."""
    quick: bool
    """Whether a shelf would be no faster."""
    passes = False
    """Whether `products` is faster than the matrix's own."""
    _shelf: Matrix
    _slot: Indices
    """(p,): one more than each column's row of the shelf, or zero."""

    def __init__(self, take: Callable[[Ints], Floats], rows: int, centre: Floats, inverse: Floats) -> None:
        """`take` gives columns as they are stored, (m, n)."""
        self._take = take
        self.rows = rows
        self.centre = centre
        self.inverse = inverse
        self._slot = np.zeros(len(centre), np.int64)

    @virtual
    def read(self, columns: Indices, places: Indices, out: Matrix) -> None:
        """Fill the rows `places` of `out` with these columns."""
        values = self._take(columns)
        standardise(values, columns, self.centre, self.inverse)
        out[places] = values

    @compiled
    def fetch(self, columns: Indices, out: Matrix) -> None:
        """Fill `out`, (m, n)."""
        missing = np.zeros(len(columns), np.int64)
        places = np.zeros(len(columns), np.int64)
        count = 0
        for k in range(len(columns)):
            slot = self._slot[columns[k]]
            if slot:
                row = out[k]
                kept = self._shelf[slot - 1]
                for i in range(len(row)):
                    row[i] = kept[i]
            else:
                missing[count] = columns[k]
                places[count] = k
                count += 1
        if count:
            self.read(missing[:count], places[:count], out)

    @compiled
    def add_fit(self, columns: Indices, theta: Vector, out: Vector) -> None:
        """Add these columns times `theta` to `out`, (n,)."""
        first = np.zeros(1, np.int64)
        for k in range(len(columns)):
            if theta[k] == 0:
                continue
            slot = self._slot[columns[k]]
            if slot:
                add_to(out, theta[k], self._shelf[slot - 1])
            else:
                self.add_column(columns[k : k + 1], first, theta[k], out)

    @compiled
    def add_column(self, column: Indices, first: Indices, theta: float, out: Vector) -> None:
        values = np.empty((1, self.rows))
        self.read(column, first, values)
        add_to(out, theta, values[0])

    @lean
    def multiply(self, a: Matrix, b: Matrix, symmetric: bool, factor: float, out: Matrix) -> None:
        """`add_products`, compiled once."""
        add_products(a, b, symmetric, factor, out)

    @compiled
    def products(self, vectors: Matrix, rough: Singles, start: int, out: Matrix) -> None:
        """Add to `out`, (m, any), the products of m columns from `start` with the `rough` vectors, then `vectors`."""
        width = min(max(CACHED // self.rows // 4 * 4, 4), 16 if self.quick else 96)
        columns = np.zeros(width, np.int64)
        values = np.empty((width, self.rows))
        for first in range(0, len(out), width):
            count = min(width, len(out) - first)
            for k in range(count):
                columns[k] = start + first + k
            self.fetch(columns[:count], values[:count])
            exact = np.zeros((count, len(vectors)))
            self.multiply(values[:count], vectors, False, 1.0, exact)
            for k in range(count):
                add_to(out[first + k, len(rough) :], 1.0, exact[k])
            if len(rough):
                self._multiply_roughly(values[:count], rough, out[first : first + count])

    @compiled
    def _multiply_roughly(self, values: Matrix, rough: Singles, out: Matrix) -> None:
        single = np.empty(values.shape, np.float32)
        for k in range(len(values)):
            row = single[k]
            given = values[k]
            for i in range(len(row)):
                row[i] = given[i]
        add_products(single, rough, False, 1.0, out)

    def expect(self, chance: Floats) -> None:
        """Shelve the likeliest columns."""
        if not self.quick and len(self._shelf) < len(chance):
            wanted = np.flatnonzero(chance > constants.SHELVED)
            wanted = wanted[np.argsort(-chance[wanted], kind="stable")[: constants.SHELF_BYTES // (8 * self.rows)]]
            shelf = np.empty((len(wanted), self.rows))
            slot = np.zeros(len(chance), np.int64)
            for some in batches(np.arange(len(wanted)), self.rows):
                self.fetch(wanted[some], shelf[some[0] : some[-1] + 1])
            slot[wanted] = np.arange(len(wanted)) + 1
            self._shelf = shelf
            self._slot = slot


class _Strided(Reader):
    """Cell (i, j) is `cells[offsets[i] + j * step]`. Without offsets, a column's cells are neighbours."""

    passes = True
    offsets: Shared[Indices]
    step: int


@lean_kernel
def _read_cells(reader: Any, cells: np.ndarray, columns: Ints, places: Ints, out: Floats) -> None:
    n = reader.rows
    offsets = reader.offsets
    height = BAND if reader.step == 1 and len(offsets) else n
    for top in range(0, n, height):
        band = offsets[top : top + height]
        for k in range(len(columns)):
            row = out[places[k], top : top + height]
            column = cells[columns[k] * reader.step :]
            centre = reader.centre[columns[k]]
            inverse = reader.inverse[columns[k]]
            for i in range(len(band)):
                row[i] = (column[np.uint64(band[i])] - centre) * inverse
            for i in range(0 if len(band) else n):
                row[i] = (column[i] - centre) * inverse


class _Doubles(_Strided):
    cells: Shared[Vector]

    @lean
    def read(self, columns: Indices, places: Indices, out: Matrix) -> None:
        _read_cells(self, self.cells, columns, places, out)

    @compiled
    def add_column(self, column: Indices, first: Indices, theta: float, out: Vector) -> None:
        cells = self.cells[column[0] * self.step :]
        offsets = self.offsets
        centre = self.centre[column[0]]
        factor = theta * self.inverse[column[0]]
        if len(offsets):
            for i in range(len(out)):
                out[i] += factor * (cells[np.uint64(offsets[i])] - centre)
        else:
            for i in range(len(out)):
                out[i] += factor * (cells[i] - centre)


class _Singles(_Strided):
    cells: Shared[Annotated[np.ndarray, "f4", 1]]

    @lean
    def read(self, columns: Indices, places: Indices, out: Matrix) -> None:
        _read_cells(self, self.cells, columns, places, out)


class _Bytes(_Strided):
    cells: Shared[Annotated[np.ndarray, "i1", 1]]

    @lean
    def read(self, columns: Indices, places: Indices, out: Matrix) -> None:
        _read_cells(self, self.cells, columns, places, out)


class _Compressed(Reader):
    quick = True
    starts: Shared[Indices]
    places: Shared[Annotated[np.ndarray, "i4", 1]]
    cells: Shared[Vector]

    @lean
    def read(self, columns: Indices, places: Indices, out: Matrix) -> None:
        for k in range(len(columns)):
            row = out[places[k]]
            centre = self.centre[columns[k]]
            inverse = self.inverse[columns[k]]
            for i in range(len(row)):
                row[i] = -centre * inverse
            for entry in range(self.starts[columns[k]], self.starts[columns[k] + 1]):
                row[self.places[entry]] = (self.cells[entry] - centre) * inverse


_BY_TYPE = {np.dtype("f8"): _Doubles, np.dtype("f4"): _Singles, np.dtype("i1"): _Bytes}


def reader_of(matrix: Any, centre: Floats, inverse: Floats) -> Reader:
    """A compiled reader if the matrix is one plain array without empty cells."""
    given = (matrix.take, matrix.shape[0], centre, inverse)
    block = matrix.stack._whole if isinstance(matrix, Filled) and matrix.patch is None else None
    if isinstance(block, Sparse) and (block.array.dtype, block.array.indices.dtype) == (np.float64, np.int32):
        sparse = _Compressed(*given)
        sparse.starts = block.array.indptr
        sparse.places = block.array.indices
        sparse.cells = block.array.data
        return sparse
    if not isinstance(block, Dense) or (array := block.array).dtype not in _BY_TYPE or not array.size:
        return Reader(*given)
    if min(array.strides) <= 0 or not array.flags.aligned:
        return Reader(*given)
    reader = _BY_TYPE[array.dtype](*given)
    down, across = (stride // array.itemsize for stride in array.strides)
    span = (len(array) - 1) * down + (array.shape[1] - 1) * across + 1
    reader.cells = as_strided(array, (span,), (array.itemsize,))
    reader.step = across
    reader.quick = down == 1
    if down > 1 or block.rows is not None:
        reader.offsets = down * (np.arange(len(array)) if block.rows is None else block.rows)
    return reader


def stored_reader(columns: np.ndarray) -> Reader:
    """For columns, (p, n), that need no centring or scaling."""
    p, n = columns.shape
    stack = Stack((n, p), ((Dense(np.ascontiguousarray(columns).T), np.arange(p)),))
    return reader_of(Filled(stack, None, np.ones(p)), np.zeros(p), np.ones(p))
