"""Blocks of different types, side by side as one matrix with its empty cells still empty."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.memory import available_cores
from slabfit.read.blocks import TILE, Block

# The columns in one task of the scan. It is fixed, so that the sums do not depend on the number of threads.
_TASK = 2048


def batches(columns: Ints, n: int, cells: int = 4 * TILE) -> Iterator[Ints]:
    """`columns` in runs that hold about `cells` cells, for `n` rows."""
    width = max(1, cells // max(n, 1))
    return (columns[start : start + width] for start in range(0, len(columns), width))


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
