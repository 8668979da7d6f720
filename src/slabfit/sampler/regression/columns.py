"""The candidates in the sampler's units, and passes over all of them."""

from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np
from scipy.sparse import csr_array

from slabfit.base.arrays import Floats, Ints
from slabfit.base.linear import orthonormal
from slabfit.data.design.basis import Basis
from slabfit.data.design.units import NO_UNITS, Units
from slabfit.jit.kernels.products import standardise
from slabfit.sampler import constants
from slabfit.sampler.regression.readers import reader_of
from slabfit.sampler.regression.sketch import sketch
from slabfit.sampler.selection.source import BITS, Sketch
from slabfit.sampler.setting import Setting

PANEL = 2**21
"""Cells to a task in a pass. The cuts never depend on the number of threads, so neither do the numbers."""
CHUNK = 2**17
"""Cells to a task that copies its columns: small enough to stay in the cache."""
SHARES = 4
"""Partial sums of the whole Gram matrix."""
CACHE_BYTES = 2**28
"""The budget for kept rows of the correlation matrix."""
REPEATS = 1e-10
"""A candidate repeats the flat named terms if they leave less than this share of its sum of squares."""


class Columns:
    """The candidates, centred and scaled as they are read. The user's matrix is never copied whole.

    Attributes:
        transform: Makes these p columns of the design's candidates. Without groups and text columns, they are the same.
        centre: What the design's candidates are centred on.
        scale: (p,): what each column is divided by, or zero where it cannot enter.
        live: (p,): whether it can. A unit can as a whole, or not at all.
        repeats: The leaders of the units that cannot because they repeat named terms.
        root: (n,): the square roots of the row weights.
        basis: (q, n): an orthonormal basis of the flat named columns times `root`.
        back: (q, q): from coefficients of that basis to those of the flat columns, which must be orthogonal.
        loadings: (q, p): the products of that basis with the candidates times `root`.
        norms: (p,): their sums of squares, once that basis is regressed out.
    """

    def __init__(self, setting: Setting, flat: Floats, pool: Executor, units: Units = NO_UNITS) -> None:
        design = setting.design
        self.pool = pool
        self.transform = transform = Basis(design, units, standardize=setting.standardize, centred=setting.centred)
        self._matrix = transform.matrix
        weights = design.rows.weights
        n, p = self.shape
        firsts = transform.starts[:-1]
        self.centre = transform.origin
        self._centre = transform.centre
        self.scale = transform.scale
        self.live = self.scale > 0
        self._inverse = np.divide(1, self.scale, out=np.zeros(p), where=self.live)
        self.root = np.ones(n) if weights is None else np.sqrt(weights / setting.weight_unit)
        self.weighted = weights is not None
        self._scaled = setting.standardize and setting.centred
        self.basis = flat / np.sqrt(n)
        self.back = np.eye(len(flat)) / np.sqrt(n)
        self.reader = reader_of(self._matrix, self._centre, self._inverse)
        if self.weighted:
            orthogonal, self.back = orthonormal((flat * self.root).T)
            self.basis = np.ascontiguousarray(orthogonal.T)
            squares = self.each_chunk(lambda chunk: (chunk**2 @ self.root**2)[None])[0]
        else:
            squares = n * (transform.sd**2 + transform.offset**2) * self._inverse**2
        only_centring = len(flat) == setting.centred and not self.weighted
        self.loadings = np.zeros((len(flat), p)) if only_centring else self.products(self.basis * self.root)
        self.norms = squares - np.sum(self.loadings**2, axis=0)
        least = REPEATS * np.maximum.reduceat(squares, firsts)
        repeated = self.live[firsts] & (np.maximum.reduceat(self.norms, firsts) <= least)
        self.repeats = transform.leaders[repeated]
        widths = np.diff(transform.starts)
        self.live &= ~repeated.repeat(widths)
        # The data may say nothing of some directions in a text column's effects, which then follow their prior.
        self.norms = np.maximum(self.norms, least.repeat(widths))
        for values in (self.scale, self._inverse, self.loadings.T):
            values[~self.live] = 0.0
        self.norms[~self.live] = 1.0
        self._rows: OrderedDict[int, np.ndarray] = OrderedDict()

    @property
    def shape(self) -> tuple[int, int]:
        """n and p."""
        return self._matrix.shape

    def take(self, columns: Ints) -> Floats:
        """Some candidates, (len(columns), n)."""
        values = np.empty((len(columns), self.shape[0]))
        self.reader.fetch(np.ascontiguousarray(columns, np.int64), values)
        return values

    def expect(self, chance: Floats) -> None:
        """Get ready to be read with these chances, (p,), in each block."""
        self.reader.expect(chance)

    def keep_if_small(self) -> None:
        """Copy them all, if they are few and slow to read."""
        n, p = self.shape
        if 8 * n * p <= constants.SHELF_BYTES // 2:
            self.expect(np.ones(p))

    def products(self, vectors: Floats) -> Floats:
        """`vectors @ X`, (k, p)."""
        return self._pass(self._panels(vectors), max(PANEL // self.shape[0], self.transform.least_panel), len(vectors))

    def _panels(self, vectors: Floats, rough: int = 0) -> Callable[[int, int], Floats]:
        """Single precision will do for the first `rough` vectors, if the columns are scaled."""
        vectors = np.ascontiguousarray(vectors)
        rough = rough * self._scaled
        singles = vectors[:rough].astype(np.float32)

        def panel(start: int, stop: int) -> Floats:
            if not self.reader.passes:
                return self._matrix.products(vectors, start, stop, self._centre[start:stop]) * self._inverse[start:stop]
            out = np.zeros((stop - start, len(vectors)))
            self.reader.products(vectors[rough:], singles, start, out)
            return out.T

        return panel

    def each_chunk(self, function: Callable[[Floats], Floats], results: int = 1) -> Floats:
        """`function` of the candidates, a chunk (m, n) at a time, with its results (results, m) side by side."""
        width = max(CHUNK // self.shape[0], 8)
        return self._pass(lambda start, stop: function(self.take(np.arange(start, stop))), width, results)

    def _pass(self, task: Callable[[int, int], Floats], width: int, results: int) -> Floats:
        p = self.shape[1]
        out = np.empty((results, p))

        def fill(start: int) -> None:
            out[:, start : start + width] = task(start, min(start + width, p))

        list(self.pool.map(fill, range(0, p, width)))
        return out

    def _beside_flat(self, vectors: Floats) -> Floats:
        return vectors - vectors @ self.basis.T @ self.basis

    def gram_rows(self, columns: Ints) -> Floats:
        """Rows of the weighted Gram matrix with the flat terms regressed out, (len(columns), p)."""
        batch = max(16 * PANEL // self.shape[0], 16)
        parts = [np.zeros((0, self.shape[1]))]
        for start in range(0, len(columns), batch):
            some = columns[start : start + batch]
            values = self.take(some)
            if self.weighted:
                values *= self.root**2
            parts.append(self.products(values) - self.loadings[:, some].T @ self.loadings)
        return np.concatenate(parts)

    def whole_gram(self) -> Floats:
        """All of its rows."""
        return self.weighted_gram(self.root) - self.loadings.T @ self.loadings

    def on_rows(self, rows: Ints) -> Floats:
        """All the candidates on some distinct rows, (p, len(rows))."""
        everything = np.arange(self.shape[1])
        values = self._matrix.pick(rows).take(everything) if len(rows) else np.zeros((len(everything), 0))
        standardise(values, everything, self._centre, self._inverse)
        return values

    def weighted_gram(self, root: Floats) -> Floats:
        """With each row times `root`, (n,), from one pass over blocks of the rows."""
        n, p = self.shape
        height = max(PANEL // max(p, 1), 1024)

        def add_up(starts: range) -> Floats:
            total = np.zeros((p, p))
            for start in starts:
                rows = np.arange(start, min(start + height, n))
                values = self.on_rows(rows)
                if (root[rows] != 1).any():
                    values *= root[rows]
                total += values @ values.T
            return total

        shares = [range(first, n, SHARES * height) for first in range(0, min(n, SHARES * height), height)]
        return sum(self.pool.map(add_up, shares), np.zeros((p, p)))

    def correlations(self, columns: Ints) -> Floats:
        """Those rows as correlations. Chains, responses and rounds share them through a cache."""
        wanted = columns.tolist()
        new = np.array([column for column in wanted if column not in self._rows], dtype=np.int64)
        if len(new):
            rows = self.gram_rows(new) / np.sqrt(self.norms) / np.sqrt(self.norms[new, None])
            self._rows.update((column, row.astype(np.float32)) for column, row in zip(new.tolist(), rows, strict=True))
        found = np.empty((len(wanted), self.shape[1]))
        for place, column in enumerate(wanted):
            self._rows.move_to_end(column)
            found[place] = self._rows[column]
        while 4 * self.shape[1] * len(self._rows) > CACHE_BYTES:
            self._rows.popitem(last=False)
        return found

    def sketch(self, members: Ints, late: Callable[[], bool], rng: np.random.Generator) -> Sketch:
        """The weighted columns before any bends, once the flat terms and the columns `members` are regressed out."""
        norms = self.norms[: self.transform.starts[self.transform.unbent]]
        own = self._beside_flat(self.take(members) * self.root)
        return sketch(lambda v: self._panels(self._beside_flat(v) * self.root, BITS), own, norms, self.pool, late, rng)

    def in_user_units(self, theta: csr_array, response_scale: Floats) -> csr_array:
        """Draws of the coefficients, (D, R * p), as those of the design's candidates in the user's units."""
        factors = np.outer(response_scale, self._inverse).ravel()
        converted = csr_array((theta.data * factors[theta.indices], theta.indices, theta.indptr), shape=theta.shape)
        return self.transform.restore(converted, len(response_scale)).sorted_indices()
