"""The candidates' columns, checked, measured and filled."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from slabfit.arrays import Flags, Floats, Ints
from slabfit.design.imputation import Imputer
from slabfit.design.layout import Layout
from slabfit.design.matrices import Filled
from slabfit.exceptions import InputError
from slabfit.read.sources import ArraySource, Source
from slabfit.read.stack import Stack, batches
from slabfit.wording import counted, listing

RowNamer = Callable[[int], str]

# A spread this small against the mean is rounding, as between 0.3 and 0.1 + 0.2.
_ROUNDING = 4 * np.finfo(float).eps


@dataclass(frozen=True)
class Gaps:
    """Where the empty cells are."""

    counts: Ints
    """(p,): by column."""
    rows: Flags
    """(n,): whether a row has any."""

    @property
    def columns(self) -> Ints:
        """The columns that have any."""
        return np.flatnonzero(self.counts)


def find_gaps(stack: Stack, columns: Ints, names: list[str], row: RowNamer, *, allowed: bool) -> Gaps:
    """Count the empty cells of some columns. Refuse an infinite cell, and an empty one unless `allowed`."""
    n, p = stack.shape
    counts, rows = np.zeros(p, dtype=np.int64), np.zeros(n, dtype=bool)
    for batch in batches(columns, n):
        values = stack.take(batch)
        empty = np.isnan(values)
        refused = np.isinf(values) if allowed else ~np.isfinite(values)
        if refused.any():
            j, i = np.argwhere(refused)[0]
            what = 'empty in {}. Fill it, or fit with missing="impute"' if empty[j, i] else "infinite in {}. Correct it"
            raise InputError(f"The candidate {names[batch[j]]!r} is {what.format(row(int(i)))}.")
        counts[batch] = np.count_nonzero(empty, axis=1)
        rows |= empty.any(axis=0)
    return Gaps(counts, rows)


def measure(take: Callable[[Ints], Floats], columns: Ints, n: int) -> tuple[Floats, Floats]:
    """The mean and standard deviation of some columns, over the cells that are not empty."""
    mean, sd = np.zeros((2, len(columns)))
    for places in batches(np.arange(len(columns)), n):
        values = take(columns[places])
        empty = np.isnan(values)
        count = np.maximum(n - np.count_nonzero(empty, axis=1), 1)
        first = np.nan_to_num(values[np.arange(len(places)), empty.argmin(axis=1)])
        with np.errstate(over="ignore", invalid="ignore"):
            values -= first[:, None]
            values[empty] = 0
            shift = values.sum(axis=1) / count
            mean[places] = first + shift
            sd[places] = np.sqrt(np.maximum(np.einsum("ij,ij->i", values, values) / count - shift**2, 0))
    return mean, _without_rounding(mean, sd)


def _without_rounding(mean: Floats, sd: Floats) -> Floats:
    return np.where(sd <= _ROUNDING * np.abs(mean), 0.0, sd)


@dataclass(frozen=True)
class Candidates:
    """The columns of `.` over the fitted rows."""

    layout: Layout
    matrix: Filled
    mean: Floats
    imputer: Imputer | None
    """`None` unless empty cells are imputed."""

    @classmethod
    def learn(cls, layout: Layout, stack: Stack, row: RowNamer, threads: int | None, *, impute: bool) -> "Candidates":
        """Check and measure the columns, and fill their empty cells if `impute`."""
        n = stack.shape[0]
        mean, sd = stack.moments(threads)
        suspect = np.flatnonzero(~np.isfinite(sd))
        gaps = find_gaps(stack, suspect, layout.names, row, allowed=impute)
        mean[suspect], sd[suspect] = measure(stack.take, suspect, n)
        if not np.isfinite(sd).all():
            name = layout.names[np.argmin(np.isfinite(sd))]
            raise InputError(f"The candidate {name!r} is too large to square. Give it in larger units.")
        sd = _without_rounding(mean, sd)
        imputer = Imputer.learn(stack, mean.copy(), sd.copy(), gaps.columns) if impute else None
        matrix = Filled(stack, None, sd)
        if imputer is not None and gaps.rows.any():
            matrix = Filled(stack, imputer.patch(stack, imputer.known, gaps.counts), sd)
            mean[suspect], sd[suspect] = measure(matrix.take, suspect, n)
        return cls(layout, matrix, mean, imputer)

    @property
    def notes(self) -> list[str]:
        """What was imputed."""
        if self.matrix.patch is None:
            return []
        counts = np.diff(self.matrix.patch.pointers)
        names = [self.layout.names[j] for j in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]]
        return [
            f"Imputed {counted(int(counts.sum()), 'empty cell')} in {counted(len(names), 'candidate')} "
            f"from the most similar columns: {listing(names)}."
        ]

    def fill(self, read: Callable[[Ints], Stack], needed: Ints, row: RowNamer) -> Filled:
        """Other rows, filled as the fitted rows were. `read` gives the candidates asked for, if present."""
        stack = read(needed)
        gaps = find_gaps(stack, needed, self.layout.names, row, allowed=self.imputer is not None)
        if self.imputer is None or not gaps.rows.any():
            return Filled(stack, None, self.matrix.sd)
        regressions = self.imputer.regressions(gaps.columns)
        wider = read(np.union1d(needed, regressions.neighbours[regressions.neighbours >= 0]))
        return Filled(stack, self.imputer.patch(wider, regressions, gaps.counts), self.matrix.sd)

    def encode(self, source: Source, rows: Ints, needed: Ints, row: RowNamer) -> Filled:
        """New rows of the `needed` candidates, found in `source` by name, or by position in an array."""
        layout = self.layout
        header = source.header
        unnamed = isinstance(source, ArraySource) and source.samples is None
        expected = layout.width or len(layout.columns)
        if unnamed and len(header.names) != expected:
            raise InputError(f"The new candidates have {len(header.names):,} columns, not the fit's {expected:,}.")
        by_position = unnamed and expected == len(layout.columns)
        if not by_position:
            for j in layout.owners(needed):
                header.place(layout.columns[j])

        def read(candidates: Ints) -> Stack:
            owners = layout.owners(candidates)
            if by_position:
                return layout.read(source, owners, owners, rows)
            found = [(j, place) for j in owners if (place := header.find(layout.columns[j])) is not None]
            owners, places = np.array(found, dtype=np.int64).reshape(-1, 2).T
            return layout.read(source, owners, places, rows)

        return self.fill(read, needed, row)
