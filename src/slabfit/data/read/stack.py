"""Numbers as the user stores them, read as float64 a little at a time: blocks, side by side as one matrix."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.base.memory import available_cores
from slabfit.data.read.packed import Packed
from slabfit.jit.kernels.gather import GATHERED, gather

TILE = 2**16
"""The cells converted at once: half a megabyte, which stays in a core's cache."""

GAP = -127
"""An empty cell in the int8 arrays that this package makes."""

# The columns in one task of the scan. It is fixed, so that the sums do not depend on the number of threads.
_TASK = 2048


def batches(columns: Ints, n: int, cells: int = 4 * TILE) -> Iterator[Ints]:
    """`columns` in runs that hold about `cells` cells, for `n` rows."""
    width = max(1, cells // max(n, 1))
    return (columns[start : start + width] for start in range(0, len(columns), width))


@dataclass(frozen=True)
class Dense:
    """A view of an array of any numeric type and layout. An empty cell reads as NaN."""

    array: np.ndarray
    rows: Ints | None = None
    coded_gaps: bool = False
    """Whether `GAP` marks an empty cell."""

    def pick(self, rows: Ints) -> "Dense":
        """The given rows, which may repeat."""
        everything = np.arange(len(self.array))
        rows = (everything if self.rows is None else self.rows)[rows]
        return replace(self, rows=None if np.array_equal(rows, everything) else rows)

    def take(self, columns: Ints) -> Floats:
        """A new array, (len(columns), n)."""
        if self._by_column and self.rows is None:
            cells = self.array.T[columns]
        else:
            rows = np.arange(len(self.array)) if self.rows is None else self.rows
            if self.array.dtype in GATHERED:
                cells = gather(self.array, rows, columns, self._by_column)
            else:
                cells = self.array[rows, columns[:, None]]
        return np.ascontiguousarray(self._with_gaps(cells), dtype=np.float64)

    def products(self, vectors: Floats, start: int, stop: int) -> Floats:
        """`vectors @ X[:, start:stop]`. It may be NaN for a column with an empty cell in any stored row."""
        array = self.array
        suits_blas = array.dtype == np.float64 and array.flags.aligned and 8 in array.strides
        if suits_blas and min(array.strides) > 0 and (self.rows is None or 4 * len(self.rows) > len(array)):
            if self.rows is not None:
                vectors = np.array([np.bincount(self.rows, row, len(array)) for row in vectors]).reshape(-1, len(array))
            return vectors @ array[:, start:stop]
        result = np.zeros((len(vectors), stop - start))
        for rows, columns, tile in self._tiles(start, stop):
            result[:, columns] += vectors[:, rows] @ tile.astype(np.float64, copy=False)
        return result

    def sums(self, start: int, stop: int) -> Floats:
        """(3, stop - start): the first row, and the sums of the differences from it and of their squares."""
        result = np.zeros((3, stop - start))
        result[0] = self._with_gaps(self.array[0 if self.rows is None else self.rows[0], start:stop])
        for _, columns, tile in self._tiles(start, stop):
            differences = np.subtract(tile, result[0, columns], dtype=np.float64)
            result[1, columns] += np.einsum("ij->j", differences)
            result[2, columns] += np.einsum("ij,ij->j", differences, differences)
        return result

    @property
    def _by_column(self) -> bool:
        return abs(self.array.strides[0]) <= abs(self.array.strides[1])

    def _with_gaps(self, cells: np.ndarray) -> np.ndarray:
        if not self.coded_gaps:
            return cells
        values = cells.astype(np.float64)
        np.copyto(values, np.nan, where=cells == GAP)
        return values

    def _tiles(self, start: int, stop: int) -> Iterator[tuple[slice, slice, np.ndarray]]:
        """Pieces that follow the array's layout, with their rows, and their columns counted from `start`."""
        n = len(self.array if self.rows is None else self.rows)
        height = min(n, TILE if self._by_column else TILE // max(1, min(stop - start, 1024)))
        width = TILE // height
        view = self.array[:, start:stop]
        for left in range(0, stop - start, width):
            columns = slice(left, left + width)
            for top in range(0, n, height):
                rows = slice(top, top + height)
                tile = view[rows if self.rows is None else self.rows[rows], columns]
                yield rows, columns, self._with_gaps(tile)


@dataclass(frozen=True)
class Sparse:
    """A SciPy array of compressed columns, without repeated entries. Its methods are those of `Dense`."""

    array: Any

    def pick(self, rows: Ints) -> "Sparse":
        return self if np.array_equal(rows, np.arange(self.array.shape[0])) else Sparse(self.array[rows])

    def take(self, columns: Ints) -> Floats:
        return np.ascontiguousarray(self.array[:, columns].T.toarray(), dtype=np.float64)

    def products(self, vectors: Floats, start: int, stop: int) -> Floats:
        result = np.empty((len(vectors), stop - start))
        for columns, piece in self._pieces(start, stop):
            result[:, columns] = vectors @ piece
        return result

    def sums(self, start: int, stop: int) -> Floats:
        result = np.empty((3, stop - start))
        for columns, piece in self._pieces(start, stop):
            stored = np.diff(piece.indptr)
            owner = np.repeat(np.arange(len(stored)), stored)
            first = np.bincount(owner, np.where(piece.indices == 0, piece.data, 0), len(stored))
            differences = piece.data - first[owner]
            zeros = piece.shape[0] - stored
            result[0, columns] = first
            result[1, columns] = np.bincount(owner, differences, len(stored)) - zeros * first
            result[2, columns] = np.bincount(owner, differences**2, len(stored)) + zeros * first**2
        return result

    def _pieces(self, start: int, stop: int) -> Iterator[tuple[slice, Any]]:
        """Runs of columns with about a million entries, in float64."""
        pointers = self.array.indptr
        left = start
        while left < stop:
            end = min(int(pointers[left]) + 16 * TILE, int(pointers[stop]))
            right = int(np.clip(np.searchsorted(pointers, end, side="right") - 1, left + 1, stop))
            yield slice(left - start, right - start), self.array[:, left:right].astype(np.float64, copy=False)
            left = right


@dataclass(frozen=True)
class Chosen:
    """Some columns of a block. Its methods are those of `Dense`."""

    block: "Block"
    columns: Ints

    @property
    def array(self) -> Any:
        return self.block.array

    def pick(self, rows: Ints) -> "Chosen":
        return Chosen(self.block.pick(rows), self.columns)

    def take(self, columns: Ints) -> Floats:
        return self.block.take(self.columns[columns])

    def products(self, vectors: Floats, start: int, stop: int) -> Floats:
        return vectors @ self.take(np.arange(start, stop)).T

    def sums(self, start: int, stop: int) -> Floats:
        return Dense(self.take(np.arange(start, stop)).T).sums(0, stop - start)


Block = Dense | Sparse | Packed | Chosen


def _choose(block: Block, columns: Ints) -> Block:
    return block.choose(columns) if isinstance(block, Packed) else Chosen(block, columns)


@dataclass(frozen=True)
class Stack:
    """Each part is a block and the increasing positions of its columns. Columns in no part are absent."""

    shape: tuple[int, int]
    parts: tuple[tuple[Block, Ints], ...]

    @cached_property
    def _homes(self) -> Ints:
        """(2, p): each column's part, or -1, and its place there."""
        homes = np.full((2, self.shape[1]), -1)
        for number, (_, positions) in enumerate(self.parts):
            homes[0, positions] = number
            homes[1, positions] = np.arange(len(positions))
        return homes

    @cached_property
    def _whole(self) -> Block | None:
        return self.parts[0][0] if len(self.parts) == 1 and len(self.parts[0][1]) == self.shape[1] else None

    def holds(self, columns: Ints) -> bool:
        """Whether none of the columns is absent."""
        return self._whole is not None or bool((self._homes[0, columns] >= 0).all())

    def pick(self, rows: Ints) -> "Stack":
        """The given rows."""
        return Stack((len(rows), self.shape[1]), tuple((block.pick(rows), at) for block, at in self.parts))

    def chosen(self, columns: Ints) -> "Stack":
        """The given columns, without a copy."""
        part, place = self._homes[:, columns]
        found = ((self.parts[number][0], np.flatnonzero(part == number)) for number in np.unique(part[part >= 0]))
        return Stack((self.shape[0], len(columns)), tuple((_choose(block, place[at]), at) for block, at in found))

    def take(self, columns: Ints) -> Floats:
        """A new array, (len(columns), n), with NaN for empty cells and absent columns."""
        if self._whole is not None:
            return self._whole.take(columns)
        part, place = self._homes[:, columns]
        values = np.empty((len(columns), self.shape[0]))
        for number in np.unique(part):
            here = part == number
            values[here] = np.nan if number < 0 else self.parts[number][0].take(place[here])
        return values

    def products(self, vectors: Floats, start: int, stop: int) -> Floats:
        """`vectors @ X[:, start:stop]`, as `Dense.products` gives it."""
        if self._whole is not None:
            return self._whole.products(vectors, start, stop)
        result = np.full((len(vectors), stop - start), np.nan)
        for block, positions in self.parts:
            left, right = np.searchsorted(positions, (start, stop))
            if left < right:
                result[:, positions[left:right] - start] = block.products(vectors, int(left), int(right))
        return result

    def numbers(self) -> Iterator[tuple[Ints, Floats]]:
        """Runs of columns, by position and as `take` gives them but read-only. None is sparse, packed or indicators."""
        for block, positions in self.parts:
            if isinstance(block, Packed | Sparse) or (isinstance(block, Dense) and block.coded_gaps):
                continue
            array = block.array
            is_ready = isinstance(block, Dense) and block.rows is None and array.dtype == np.float64
            for places in batches(np.arange(len(positions)), self.shape[0]):
                if is_ready and array.flags.f_contiguous:
                    values = np.asarray(array.T[places[0] : places[-1] + 1])
                else:
                    values = block.take(places)
                values.flags.writeable = False
                yield positions[places], values

    def moments(self, threads: int | None) -> tuple[Floats, Floats]:
        """Each column's mean and standard deviation, in one pass. Not finite where a cell is not."""
        n, p = self.shape
        sums = np.full((3, p), np.nan)

        def scan(task: tuple[Block, Ints, int]) -> None:
            block, positions, start = task
            stop = min(start + _TASK, len(positions))
            with np.errstate(invalid="ignore", over="ignore"):
                sums[:, positions[start:stop]] = block.sums(start, stop)

        tasks = [(block, at, start) for block, at in self.parts for start in range(0, len(at), _TASK)]
        with ThreadPoolExecutor(threads or available_cores()) as pool:
            list(pool.map(scan, tasks) if len(tasks) > 1 else map(scan, tasks))
        with np.errstate(invalid="ignore", over="ignore"):
            shift = sums[1] / n
            return sums[0] + shift, np.sqrt(np.maximum(sums[2] / n - shift**2, 0))
