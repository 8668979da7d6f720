"""Genotype calls at two bits each, as PLINK 1 stores them, and the kernels that read them so.

A row of bytes is a variant, and a byte holds four samples, the first in its low bits. The codes 0, 1, 2 and 3 stand
for two copies of the counted allele, no call, one copy and none.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.jit.compiler import kernel

COPIES = np.array([2.0, np.nan, 1.0, 0.0])
"""By code."""
_FEW = 6
"""Up to this many vectors are multiplied with the bits themselves. More repay decoding, for BLAS."""
_TILE = (128, 1024)
"""The variants and the samples that are decoded at once."""


@dataclass(frozen=True)
class Packed:
    """Some variants and samples of an array of bytes, which may be a memory map. Its methods are those of `Dense`."""

    array: np.ndarray
    samples: int
    """How many the array holds."""
    columns: Ints
    rows: Ints | None = None

    def choose(self, columns: Ints) -> "Packed":
        """Some of the variants, without a copy."""
        return replace(self, columns=self.columns[columns])

    def pick(self, rows: Ints) -> "Packed":
        rows = self._rows[rows]
        return replace(self, rows=None if np.array_equal(rows, np.arange(self.samples)) else rows)

    def take(self, columns: Ints) -> Floats:
        return self.decoded(columns, np.tile(COPIES, (len(columns), 1)))

    def decoded(self, columns: Ints, values: Floats, start: int = 0, stop: int | None = None) -> Floats:
        """(len(columns), stop - start): for each call of those rows, the value that `values[j]` gives its code."""
        rows = self._rows[start:stop]
        cells = np.empty((len(columns), len(rows)), values.dtype)
        _decode(self.array, self.columns[columns], rows, self.rows is None and start % 4 == 0, values, cells)
        return cells

    def products(self, vectors: Floats, start: int, stop: int) -> Floats:
        n = len(self._rows)
        if len(vectors) <= _FEW and 8 * n > self.samples:
            vectors = np.ascontiguousarray(vectors, dtype=np.float64)
            return _products(self.array, self.columns[start:stop], self._rows, vectors)
        result = np.zeros((len(vectors), stop - start))
        width, height = _TILE
        for left in range(start, stop, width):
            columns = np.arange(left, min(left + width, stop))
            values = np.tile(COPIES, (len(columns), 1))
            part = result[:, left - start : left - start + width]
            for top in range(0, n, height):
                part += vectors[:, top : top + height] @ self.decoded(columns, values, top, top + height).T
        return result

    def counts(self, start: int = 0, stop: int | None = None) -> Ints:
        """(variants, 4): how many rows have each code."""
        columns = self.columns[start:stop]
        return sum((times * _count(self.array, columns, mask) for times, mask in self._masks), np.zeros((1, 4), int))

    def sums(self, start: int, stop: int) -> Floats:
        counts = self.counts(start, stop)
        row = int(self._rows[0])
        first = COPIES[self.array[self.columns[start:stop], row // 4] >> 2 * (row % 4) & 3]
        differences = np.where(counts > 0, COPIES - first[:, None], 0)
        return np.array([first, (counts * differences).sum(axis=1), (counts * differences**2).sum(axis=1)])

    @cached_property
    def _rows(self) -> Ints:
        return np.arange(self.samples) if self.rows is None else self.rows

    @cached_property
    def _masks(self) -> list[tuple[int, np.ndarray]]:
        """For each number of times that a sample is among the rows, the low bits of those samples, in words."""
        times = np.bincount(self._rows, minlength=-(-self.samples // 32) * 32)
        return [(int(k), _bytes((times == k).astype(np.uint8)).view(np.uint64)) for k in np.unique(times[times > 0])]


def pack(copies: Floats) -> np.ndarray:
    """The bytes of calls of 0, 1, 2 or NaN, with the samples along the last axis."""
    codes = np.zeros((*copies.shape[:-1], -(-copies.shape[-1] // 4) * 4), np.uint8)
    codes[..., : copies.shape[-1]] = np.isnan(copies) + np.uint8(2) * (copies < 2) + (copies < 1)
    return _bytes(codes)


def _bytes(codes: np.ndarray) -> np.ndarray:
    return codes[..., 0::4] | codes[..., 1::4] << 2 | codes[..., 2::4] << 4 | codes[..., 3::4] << 6


@kernel
def _decode(array: np.ndarray, columns: Ints, rows: Ints, run: bool, values: Floats, cells: Floats) -> None:
    """`cells[j, t] = values[j, code of columns[j] and rows[t]]`. A `run` of rows starts a byte and skips none."""
    whole = len(rows) // 4 if run else 0
    for j in range(len(columns)):
        calls = array[columns[j]]
        own = cells[j]
        value = values[j]
        if whole:
            bytes_ = calls[rows[0] // 4 :]
            for b in range(whole):
                for lane in range(4):
                    own[np.uint64(4 * b + lane)] = value[np.uint64(bytes_[np.uint64(b)] >> 2 * lane & 3)]
        for t in range(4 * whole, len(rows)):
            row = rows[np.uint64(t)]
            own[np.uint64(t)] = value[np.uint64(calls[np.uint64(row >> 2)] >> 2 * (row & 3) & 3)]


@kernel
def _products(array: np.ndarray, columns: Ints, rows: Ints, vectors: Floats) -> Floats:
    """`vectors @ X`, or NaN for a variant that lacks a call in one of the rows.

    The copies are 2 less the sum of a code's bits. Each sum is used where it lies in the byte, so the four samples of
    a byte have their entries of the vector in four lanes, divided by 1, 4, 16 and 64.
    """
    width = array.shape[1]
    lanes = np.zeros((len(vectors), 4, width))
    mask = np.zeros(width, np.uint8)
    totals = np.zeros(len(vectors))
    shrink = np.array([1, 1 / 4, 1 / 16, 1 / 64])
    for t in range(len(rows)):
        b = np.uint64(rows[t] >> 2)
        lane = rows[t] & 3
        mask[b] |= 1 << 2 * lane
        for k in range(len(vectors)):
            lanes[k, np.uint64(lane), b] += vectors[k, t] * shrink[np.uint64(lane)]
            totals[k] += vectors[k, t]
    result = np.empty((len(vectors), len(columns)))
    sums = np.empty(width, np.uint8)
    for j in range(len(columns)):
        calls = array[columns[j]]
        gaps = np.uint8(0)
        for b in range(width):
            low = np.uint8(calls[b] & 0x55)
            high = np.uint8(calls[b] >> 1 & 0x55)
            sums[b] = low + high
            gaps = np.uint8(gaps | (low & ~high & mask[b]))
        for k in range(len(vectors)):
            v0 = lanes[k, 0]
            v1 = lanes[k, 1]
            v2 = lanes[k, 2]
            v3 = lanes[k, 3]
            total = 0.0
            for b in range(width):
                s = sums[b]
                total += np.int32(s & 3) * v0[b] + np.int32(s & 12) * v1[b]
                total += np.int32(s & 48) * v2[b] + np.int32(s & 192) * v3[b]
            result[k, j] = np.nan if gaps else 2 * totals[k] - total
    return result


@kernel
def _ones(word: np.uint64) -> int:
    """The set bits of a word that has them at even places only."""
    word = (word + (word >> np.uint64(2))) & np.uint64(0x3333333333333333)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64(word * np.uint64(0x0101010101010101) >> np.uint64(56))  # ty: ignore[invalid-explicit-return]


@kernel
def _count(array: np.ndarray, columns: Ints, mask: np.ndarray) -> Ints:
    """(len(columns), 4): how many of the samples whose low bit is in `mask` have each code."""
    counts = np.empty((len(columns), 4), np.int64)
    words = np.zeros(len(mask), np.uint64)
    total = 0
    aligned = words.view(np.uint8)
    for w in range(len(mask)):
        total += _ones(mask[w])
    for j in range(len(columns)):
        calls = array[columns[j]]
        for b in range(len(calls)):
            aligned[b] = calls[b]
        lows = highs = both = 0
        for w in range(len(mask)):
            low = words[w] & mask[w]
            high = words[w] >> np.uint64(1) & mask[w]
            lows = lows + _ones(low)
            highs = highs + _ones(high)
            both = both + _ones(low & high)
        counts[j, 0] = total - lows - highs + both
        counts[j, 1] = lows - both
        counts[j, 2] = highs - both
        counts[j, 3] = both
    return counts
