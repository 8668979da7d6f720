"""Rows turned to K's eigenvectors, along which errors of covariance `v K + r I` are independent."""

import copy
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.base.memory import require_memory
from slabfit.data.design.kinship.spectrum import orthogonalise
from slabfit.data.read.stack import batches
from slabfit.models.terms.protocols import Term
from slabfit.sampler import constants
from slabfit.sampler.regression.columns import PANEL, Columns
from slabfit.sampler.regression.readers import Reader, stored_reader
from slabfit.sampler.selection.source import Sketch
from slabfit.sampler.setting import spaced

PROBES = 32
"""The columns from which the information of all is guessed, where they are rotated only as they are read."""


class Relatedness(NamedTuple):
    """A K among the fitted rows: its spectrum among their samples, and each row's sample."""

    loadings: np.ndarray
    values: Floats
    sample: Ints


class Rotation:
    """A map that keeps the weighted products of vectors, and whose first r coordinates are along K's eigenvectors.

    If r is at least half of n it is square. Otherwise the rest of a vector follows as it is, in n more coordinates.

    Attributes:
        values: (r,): the eigenvalues of the weighted K among the rows.
        to_effects: From effects along those eigenvectors to those of the design's loadings, unless they are the same.
    """

    def __init__(self, relatedness: Relatedness, root: Floats) -> None:
        """`root`, (n,), holds the square roots of the row weights."""
        loadings, self.values, sample = relatedness
        n = len(root)
        counts = np.bincount(sample, root**2).astype(np.float64)
        loadings = loadings[: len(counts)]
        self.to_effects = None
        if not np.array_equal(counts, np.bincount(sample)):
            (loadings, self.values), self.to_effects = orthogonalise(loadings, counts)
        rank = len(self.values)
        self.root = root
        self._square = 2 * rank >= n
        require_memory(12 * n * (n if self._square else rank), "the eigenvectors of K")
        self._vectors = np.empty((n if self._square else rank, n), np.float32)
        self._vectors[:rank] = loadings[sample].T
        self._vectors[:rank] *= root
        self._vectors[:rank] /= np.sqrt(self.values)[:, None]
        if self._square and rank < n:
            rest = np.random.default_rng(0).standard_normal((n - rank, n), np.float32)
            for _ in range(2):
                rest = np.linalg.qr((rest - rest @ self._vectors[:rank].T @ self._vectors[:rank]).T)[0].T
            self._vectors[rank:] = rest
        self.length = n if self._square else rank + n
        self.cost = self._vectors.size * (1 if self._square else 2)
        """The multiplications for one vector."""

    def forward(self, values: Floats) -> Floats:
        """From (any, n) to (any, length)."""
        weighted = values * self.root
        along = weighted.astype(np.float32) @ self._vectors.T
        return along.astype(np.float64) if self._square else np.hstack((along, weighted - along @ self._vectors))

    def back(self, rotated: Floats) -> Floats:
        """The inverse of `forward`."""
        if self._square:
            return rotated.astype(np.float32) @ self._vectors / self.root
        along, rest = np.split(rotated, [len(self.values)], axis=1)
        return (along.astype(np.float32) @ self._vectors + rest) / self.root

    def transposed(self, rotated: Floats) -> Floats:
        """The transpose of `forward`, for what it may have given times weights that are equal beyond the first r."""
        return self.back(rotated) * self.root**2


class RotatedColumns:
    """The candidates for a `RowSource` on rotated rows. Passes over all of them rotate the other factor instead."""

    def __init__(self, columns: Columns, rotation: Rotation) -> None:
        self._columns = columns
        self._rotation = rotation
        self.pool = columns.pool
        self.shape = n, p = columns.shape
        self._stored = (
            4 * rotation.length * p <= constants.ROTATED_BYTES and rotation.cost * p <= constants.ROTATED_WORK
        )
        if not self._stored:
            self.reader = Reader(self._rotate, rotation.length, np.zeros(p), np.ones(p))
            return
        cells = np.empty((p, rotation.length), np.float32)

        def fill(some: Ints) -> None:
            cells[some] = self._rotate(some)

        list(self.pool.map(fill, batches(np.arange(p), n, PANEL)))
        self.reader = stored_reader(cells)

    def _rotate(self, columns: Ints) -> Floats:
        return self._rotation.forward(self._columns.take(columns))

    def take(self, columns: Ints) -> Floats:
        """Some candidates, (len(columns), length)."""
        values = np.empty((len(columns), self._rotation.length))
        self.reader.fetch(np.ascontiguousarray(columns, np.int64), values)
        return values

    def expect(self, chance: Floats) -> None:
        self.reader.expect(chance)

    def products(self, vectors: Floats) -> Floats:
        return self._columns.products(self._rotation.transposed(vectors))

    def correlations(self, columns: Ints) -> Floats:
        return self._columns.correlations(columns)

    def sketch(self, members: Ints, late: Callable[[], bool], rng: np.random.Generator) -> Sketch:
        return self._columns.sketch(members, late, rng)

    def each_chunk(self, information: Callable[[Floats], Floats], results: int = 1) -> Floats:
        """`information` of all the candidates. Unless they are stored, that of a few sets the level of the rest."""
        live = np.flatnonzero(self._columns.live)
        norms = self._columns.norms
        if self._stored or not len(live):
            parts = self.pool.map(
                lambda some: information(self.take(some)), batches(np.arange(len(norms)), self.shape[0])
            )
            return np.hstack([np.zeros((results, 0)), *parts])
        probes = live[spaced(len(live), PROBES)]
        return np.median(information(self.take(probes)) / norms[probes]) * (norms * self._columns.live)[None]


def pad_to_largest(
    weights: Floats, responses: Floats, fit: Floats, rotation: Rotation, rng: np.random.Generator
) -> tuple[float, Floats]:
    """Give rows of any weights, (n,), a common one in the rotation's units. Returns it, and the new responses.

    Each row gets a latent observation of its `fit`, with the precision that it lacks (Ghosh and Clyde's orthogonal
    data augmentation).
    """
    units = rotation.root**2
    largest = float(np.max(weights / units))
    lacking = np.maximum(largest * units - weights, 0.0)
    pull = weights * (responses - fit) + np.sqrt(lacking) * rng.standard_normal(len(fit))
    return largest, fit + pull / (largest * units)


def rotated_terms(terms: Sequence[Term], rotation: Rotation) -> list[Term]:
    """Copies of some dense terms, on the rotated rows."""
    copies = [copy.deepcopy(term) for term in terms]
    for term in copies:
        term.columns = rotation.forward(cast(Floats, term.columns))
    return copies
