"""The products of two candidates, for `.^2`. They are computed as they are read, and never stored."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from slabfit.base import limits
from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.data.design.layout import Layout
from slabfit.data.design.rows import Filled, Matrix, Slopes
from slabfit.data.formula.terms import Formula
from slabfit.data.read.table import Header

ROUNDING = 1e-12
"""A product whose variance is below this share of its mean square is constant."""


@dataclass(frozen=True)
class Pairs:
    """Which columns of `.` are multiplied: each with every later one, in the input's order."""

    first: Ints
    second: Ints

    @classmethod
    def of(cls, layout: Layout, formula: Formula) -> "Pairs":
        """Without the pairs of one text column's levels, and those whose product the formula names."""
        if (p := len(layout.names)) > limits.PAIRED_COLUMNS:
            raise InputError(
                f".^2 has {p:,} candidates to multiply, counting levels, more than the limit of "
                f"{limits.PAIRED_COLUMNS:,}. Choose fewer with candidates=."
            )
        wanted = ~np.tri(len(layout.columns), dtype=bool)
        header = Header(layout.columns, "the candidates")
        for product in formula.named.products:
            places = header.places(expression.name for expression in product if expression.bare)
            if len(product) == len(places) == 2:
                wanted[min(places), max(places)] = False
        owner = np.repeat(np.arange(len(layout.columns)), np.diff(layout.starts))
        return cls(*np.nonzero(wanted[owner[:, None], owner]))

    def __len__(self) -> int:
        return len(self.first)

    def names(self, layout: Layout) -> Iterator[str]:
        """Each product's."""
        names = layout.names
        return (f"{names[a]}:{names[b]}" for a, b in zip(self.first.tolist(), self.second.tolist(), strict=True))

    def factors(self, layout: Layout) -> dict[str, Ints]:
        """The products of each pair of the user's columns that has several, because one is text."""
        widths = np.diff(layout.starts)
        count = len(layout.columns)
        owner = np.repeat(np.arange(count), widths)
        a = owner[self.first]
        b = owner[self.second]
        several = np.flatnonzero(widths[a] * widths[b] > 1)
        several = several[np.argsort((a * count + b)[several], kind="stable")]
        starts = np.flatnonzero(np.diff((a * count + b)[several], prepend=-1, append=-1))
        runs = (several[start:stop] for start, stop in pairwise(starts.tolist()))
        return {f"{layout.columns[a[run[0]]]}:{layout.columns[b[run[0]]]}": run for run in runs}


@dataclass(frozen=True)
class Paired:
    """Some candidates, then the products of their centred columns. See `Filled`."""

    single: Matrix
    origin: Floats
    """(p,): the means of the columns of `.` in the fitted rows, under any weights."""
    pairs: Pairs

    @property
    def shape(self) -> tuple[int, int]:
        return self.single.shape[0], self.single.shape[1] + len(self.pairs)

    @property
    def base(self) -> Filled:
        return self.single.base

    @cached_property
    def _centred(self) -> Floats:
        """(p, n). Only a pass over all the products needs it."""
        require_memory(24 * self.shape[0] * len(self.origin), "the products of the candidates")
        return self._sides(np.arange(len(self.origin)))

    def _sides(self, columns: Ints) -> Floats:
        if "_centred" in vars(self):
            return self._centred[columns]
        return self.base.take(columns) - self.origin[columns, None]

    def _split(self, columns: Ints) -> tuple[Ints, Ints, Ints, Ints]:
        """The places of the single candidates and of the products among `columns`, and the products' two columns."""
        paired = columns >= self.single.shape[1]
        numbers = columns[paired] - self.single.shape[1]
        return np.flatnonzero(~paired), np.flatnonzero(paired), self.pairs.first[numbers], self.pairs.second[numbers]

    def pick(self, rows: Ints) -> "Paired":
        return Paired(self.single.pick(rows), self.origin, self.pairs)

    def take(self, columns: Ints) -> Floats:
        single, paired, first, second = self._split(columns := np.asarray(columns, dtype=np.int64))
        products = self._sides(first)
        products *= self._sides(second)
        if not len(single):
            return products
        values = np.empty((len(columns), self.shape[0]))
        values[single] = self.single.take(columns[single])
        values[paired] = products
        return values

    def products(self, vectors: Floats, start: int, stop: int, centre: Floats) -> Floats:
        """A vector's products with all the pairs are the upper triangle of `X' diag(vector) X`."""
        centre = np.broadcast_to(centre, stop - start)
        p = self.single.shape[1]
        result = np.empty((len(vectors), stop - start))
        cut = min(max(p, start), stop) - start
        if cut:
            result[:, :cut] = self.single.products(vectors, start, start + cut, centre[:cut])
        if start + cut < stop:
            first, second = (side[start + cut - p : stop - p] for side in (self.pairs.first, self.pairs.second))
            result[:, cut:] = self._triangle(vectors, first, second) - np.outer(vectors.sum(axis=1), centre[cut:])
        return result

    def _triangle(self, vectors: Floats, first: Ints, second: Ints) -> Floats:
        """One product of matrices for each vector or for each first column, whichever are fewer."""
        values = self._centred
        top = first[0]
        left = second.min()
        if len(vectors) <= first[-1] - top:
            tall = values[top : first[-1] + 1]
            wide = values[left : second.max() + 1]
            return np.array([((tall * vector) @ wide.T)[first - top, second - left] for vector in vectors])
        starts = np.flatnonzero(np.diff(first, prepend=-1))
        runs = zip(first[starts], np.split(second, starts[1:]), strict=True)
        return np.hstack([((vectors * values[a]) @ values[b[0] : b[-1] + 1].T)[:, b - b[0]] for a, b in runs])

    def slopes(self, columns: Ints) -> Slopes:
        single, paired, first, second = self._split(columns)
        own = self.single.slopes(columns[single])
        return Slopes(
            np.concatenate((single[own.candidate], paired, paired)),
            np.concatenate((own.column, first, second)),
            np.concatenate((own.values, self._sides(second), self._sides(first))),
        )

    def moments(self, counts: Floats | None = None) -> tuple[Floats, Floats]:
        """The products' means and standard deviations, from two products of matrices."""
        sd = self.base.sd
        cells = (self.pairs.first, self.pairs.second)
        n = self.shape[0]
        shares = np.full(n, 1 / n) if counts is None else counts / counts.sum()
        values = self._centred * np.divide(1, sd, out=np.zeros(len(sd)), where=sd > 0)[:, None]
        mean = ((scaled := values * np.sqrt(shares)) @ scaled.T)[cells]
        values *= scaled
        square = (values @ values.T)[cells]
        variance = square - mean**2
        unit = sd[cells[0]] * sd[cells[1]]
        return mean * unit, np.sqrt(variance * (variance > ROUNDING * square)) * unit


def weighted_means(base: Filled, mean: Floats, weights: Floats) -> Floats:
    """Of the columns that are at hand: a saved fit may lack those that it never used."""
    found = mean.copy()
    for column in np.arange(len(mean))[:, None]:
        if base.stack.holds(column):
            found[column] += (base.take(column) - mean[column]) @ weights / weights.sum()
    return found
