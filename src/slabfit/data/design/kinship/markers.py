"""K from markers: the cross-product of their centred calls, a tile at a time. A missing call counts as the mean."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from slabfit.base.arrays import Flags, Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.data.design.candidates import measure
from slabfit.data.design.kinship.spectrum import FULL_RANK, KinshipSpectrum, decompose, orthogonalise
from slabfit.data.read.genotypes.readers import collect
from slabfit.data.read.packed import COPIES, Packed
from slabfit.data.read.stack import Stack, batches

TILE = 2**23
"""The cells that are decoded at once, unless that leaves fewer than `LEAST_WIDTH` markers."""
LEAST_WIDTH = 256
EXACT = 2000
"""Up to this many samples, leading eigenvectors are found by finding all."""
SPARE, ITERATIONS = 10, 2
"""Of the randomised search for leading eigenvectors: the further ones that it carries, and its power iterations."""


@dataclass(frozen=True)
class Markers:
    """M markers of the m fitted samples. K = Z Z', where Z is the calls less `mean`, over the root of `sum(spread)`."""

    calls: Stack | None
    """A loaded fit that has `weights` lacks them."""
    mean: Floats
    spread: Floats
    variants: pd.DataFrame | None
    """What they are, if they come from a genotype file; or else `columns`, their places among the candidates."""
    columns: Ints | None
    weights: np.ndarray | None = None
    """(M, r): where K is never formed, the loadings are Z times this."""

    @classmethod
    def of(cls, calls: Stack, variants: pd.DataFrame | None, columns: Ints | None) -> "Markers":
        """Measure the calls."""
        (m, count), mean, spread = calls.shape, *np.zeros((2, calls.shape[1]))
        for block, at in calls.parts:
            if isinstance(block, Packed):
                counts = block.counts()[:, [0, 2, 3]]
                copies = COPIES[[0, 2, 3]]
                mean[at] = counts @ copies / np.maximum(counts.sum(axis=1), 1)
                spread[at] = np.sum(counts * (copies - mean[at, None]) ** 2, axis=1) / m
            else:
                mean[at] = measure(block.take, np.arange(len(at)), m)[0]
                for some in batches(np.arange(len(at)), m):
                    spread[at[some]] = np.nansum((block.take(some) - mean[at[some], None]) ** 2, axis=1) / m
        if not count or not spread.any():
            raise InputError(
                "Kinship: no variant of frequency 0.01 or more varies among the fitted rows. Give matrix=."
            )
        return cls(calls, mean, spread, variants, columns)

    def tiles(self, calls: Stack, dtype: type, swapped: Flags | None = None) -> Iterator[tuple[Ints, Floats]]:
        """Some markers at a time, and Z' for them and the samples of `calls`, which may count the `swapped` allele."""
        n = calls.shape[0]
        turned = np.zeros(len(self.mean), dtype=bool) if swapped is None else swapped
        centre = np.where(turned, 2 - self.mean, self.mean)[:, None]
        factor = np.where(turned, -1, 1)[:, None] / np.sqrt(self.spread.sum())
        for block, positions in calls.parts:
            for some in batches(np.arange(len(positions)), n, max(TILE, LEAST_WIDTH * n)):
                at = positions[some]
                cells = COPIES if isinstance(block, Packed) else block.take(some)
                values = np.nan_to_num((cells - centre[at]) * factor[at]).astype(dtype)
                yield at, block.decoded(some, values) if isinstance(block, Packed) else values

    def kinship(self, calls: Stack) -> Floats:
        """K among the samples of `calls`, or the part of it that their markers give."""
        require_memory(12 * calls.shape[0] ** 2, f"K among {calls.shape[0]:,} samples")
        total = np.zeros((calls.shape[0],) * 2)
        for _, tile in self.tiles(calls, np.float32):
            total += tile.T @ tile
        return total

    def decomposed(self, counts: Floats, rank: int) -> tuple["Markers", KinshipSpectrum]:
        """With what new samples will need, and K's leading part."""
        assert self.calls is not None
        (m, count) = self.calls.shape
        calls = self.calls
        if m <= EXACT or (4 * rank > m and m <= FULL_RANK):
            # A copy, so that predictions do not change with the file.
            own = collect(map(calls.take, batches(np.arange(count), m)), m)
            copied = replace(self, calls=Stack(calls.shape, ((own, np.arange(count)),)))
            return copied, decompose(self.kinship(calls), counts, rank)
        # Subspace iteration (Halko, Martinsson and Tropp), from a start that does not depend on the order of the rows.
        require_memory(24 * (m + count) * (rank + SPARE), f"{rank:,} eigenvectors of K")
        weights = np.random.default_rng(0).standard_normal((count, min(rank + SPARE, count)), np.float32)
        loadings = self._times(calls, weights)
        root = np.sqrt(counts, dtype=np.float32)[:, None]
        for last in np.arange(ITERATIONS + 1) == ITERATIONS:
            basis = np.linalg.qr(loadings * root)[0] * root
            loadings = np.zeros_like(loadings)
            for at, tile in self.tiles(calls, np.float32):
                weights[at] = tile @ basis
                if not last:
                    loadings += tile.T @ weights[at]
        weights = np.linalg.qr(weights)[0]
        (loadings, values), rotation = orthogonalise(self._times(calls, weights), counts)
        found = KinshipSpectrum(np.ascontiguousarray(loadings[:, :rank]), values[:rank])
        return replace(self, weights=(weights @ rotation[:, :rank]).astype(np.float32)), found

    def _times(self, calls: Stack, weights: Floats, swapped: Flags | None = None) -> Floats:
        """Z times `weights`."""
        total = np.zeros((calls.shape[0], weights.shape[1]), weights.dtype)
        for at, tile in self.tiles(calls, weights.dtype.type, swapped):
            total += tile.T @ weights[at]
        return total

    def project(self, calls: Stack, swapped: Flags | None, inverse: Floats) -> tuple[Floats, Floats]:
        """The loadings of other samples, and their diagonal of K. `inverse`, (m, r), turns a row of K into loadings.

        A marker that `calls` lacks adds its variance to the diagonal, and nothing to any relationship.
        """
        if self.weights is not None:
            return self._times(calls, self.weights.astype(np.float64), swapped), np.zeros(calls.shape[0])
        assert self.calls is not None
        (n, _) = calls.shape
        (m, rank) = inverse.shape
        ((own, _),) = self.calls.parts
        require_memory(16 * n * min(m, 2 * rank), f"the relationships of {n:,} new samples")
        diagonal = np.ones(n)
        direct = m * n <= rank * (m + n)
        total = np.zeros((n, m if direct else rank))
        for positions, tile in self.tiles(calls, np.float64, swapped):
            diagonal += np.einsum("ji,ji->i", tile, tile) - self.spread[positions].sum() / self.spread.sum()
            for some in batches(np.arange(len(positions)), m, TILE):
                fitted = np.nan_to_num(own.take(at := positions[some]) - self.mean[at, None], copy=False)
                total += tile[some].T @ (fitted if direct else fitted @ inverse)
        return (total @ inverse if direct else total) / np.sqrt(self.spread.sum()), diagonal
