"""The candidates' columns, checked, measured and filled."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array

from slabfit.base.arrays import Flags, Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.wording import counted, listing
from slabfit.data.design.imputation import Imputer
from slabfit.data.design.layout import Layout
from slabfit.data.design.rows import Filled
from slabfit.data.design.variants import aligned_reader
from slabfit.data.read.genotypes.opening import Genotypes
from slabfit.data.read.sources import ArraySource, Source
from slabfit.data.read.stack import Dense, Stack, batches
from slabfit.data.read.table import Header

RowNamer = Callable[[int], str]
LEAST_GENOTYPES = 5
"""Fewer columns of 0, 1 and 2 may as well be scores."""


def find_gaps(stack: Stack, columns: Ints, layout: Layout, row: RowNamer, *, allowed: bool) -> tuple[Ints, Flags]:
    """Each column's count of empty cells, if these are `allowed`, and the rows that have any. None may be infinite."""
    n, p = stack.shape
    counts = np.zeros(p, dtype=np.int64)
    rows = np.zeros(n, dtype=bool)
    for batch in batches(columns, n):
        values = stack.take(batch)
        empty = np.isnan(values)
        refused = np.isinf(values) if allowed else ~np.isfinite(values)
        if refused.any():
            j, i = np.argwhere(refused)[0]
            what = 'empty in {}. Fill it, or fit with missing="impute"' if empty[j, i] else "infinite in {}. Correct it"
            raise InputError(f"The candidate {layout.sources(batch[[j]])[0]!r} is {what.format(row(int(i)))}.")
        counts[batch] = np.count_nonzero(empty, axis=1)
        rows |= empty.any(axis=0)
    return counts, rows


def with_gaps_flagged(layout: Layout, stack: Stack, row: RowNamer, threads: int | None) -> tuple[Layout, Stack]:
    """With a candidate for the emptiness of each column that is often empty, unless the columns are genotypes."""
    suspect = np.flatnonzero(~np.isfinite(stack.moments(threads)[1]))
    flagged = layout.with_flags(find_gaps(stack, suspect, layout, row, allowed=True)[0])
    columns = layout.starts[list(flagged.flagged)]
    if len(columns) >= LEAST_GENOTYPES and not layout.levels and _are_calls(stack, columns):
        return layout, stack
    return flagged, flagged.flag(stack, np.arange(len(layout.columns)))


def _are_calls(stack: Stack, columns: Ints) -> bool:
    """Whether they hold 0, 1 and 2, and nothing else."""
    found: set[float] = set()
    for batch in batches(columns, stack.shape[0]):
        found.update(np.unique(np.nan_to_num(stack.take(batch))).tolist())
        if len(found) > 3:
            return False
    return found == {0, 1, 2}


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
    """A spread this small against the mean is rounding, as between 0.3 and 0.1 + 0.2."""
    return np.where(sd <= 4 * np.finfo(float).eps * np.abs(mean), 0.0, sd)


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
        (mean, sd) = stack.moments(threads)
        suspect = np.flatnonzero(~np.isfinite(sd))
        gaps, _ = find_gaps(stack, suspect, layout, row, allowed=impute)
        mean[suspect], sd[suspect] = measure(stack.take, suspect, n)
        if huge := layout.sources(np.flatnonzero(~np.isfinite(sd))):
            raise InputError(f"The candidate {huge[0]!r} is too large to square. Give it in larger units.")
        sd = _without_rounding(mean, sd)
        # A column's own indicator says nothing of the values that it hides.
        usable_sd = np.where(np.arange(len(sd)) < layout.starts[-1], sd, 0.0)
        imputer = Imputer.learn(stack, mean.copy(), usable_sd, np.flatnonzero(gaps)) if impute else None
        matrix = Filled(stack, None, sd)
        if imputer is not None and gaps.any():
            matrix = Filled(stack, imputer.patch(stack, imputer.known, gaps)[0], sd)
            mean[suspect], sd[suspect] = measure(matrix.take, suspect, n)
        return cls(layout, matrix, mean, imputer)

    @property
    def notes(self) -> list[str]:
        """What was imputed."""
        if self.matrix.patch is None:
            return []
        counts = np.diff(self.matrix.patch.indptr)
        names = self.layout.sources(np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)])
        what = f"{counted(int(counts.sum()), 'empty cell')} in {counted(len(names), 'candidate')}"
        return [f"Imputed {what} from the most similar columns: {listing(names)}."]

    def without_samples(self, needed: Ints) -> "Candidates":
        """With no rows, but able to fill the `needed` columns of new ones."""
        imputer = self.imputer and Imputer(self.imputer.mean, self.imputer.sd, self.imputer.regressions(needed), None)
        empty = Stack((0, len(self.mean)), ((Dense(np.zeros((0, len(needed)))), needed),))
        return Candidates(self.layout, Filled(empty, None, self.matrix.sd), self.mean, imputer)

    def fill(self, read: Callable[[Ints], Stack], needed: Ints, row: RowNamer) -> Filled:
        """Other rows, filled as the fitted rows were. `read` gives the candidates asked for, if present."""
        stack = read(needed)
        gaps, _ = find_gaps(stack, needed, self.layout, row, allowed=self.imputer is not None)
        patch = None
        doubt = self._unseen_levels(stack)
        if self.imputer is not None and gaps.any():
            regressions = self.imputer.regressions(np.flatnonzero(gaps))
            wider = read(np.union1d(needed, regressions.neighbours[regressions.neighbours >= 0]))
            patch, sd = self.imputer.patch(wider, regressions, gaps)
            doubt += sd
        return Filled(stack, patch, self.matrix.sd, doubt.tocsr() if doubt.nnz else None)

    def _unseen_levels(self, stack: Stack) -> csc_array:
        """The doubt about rows that have none of a factor's levels: as much as if they might have any."""
        cells = [np.empty((2, 0), dtype=np.int64)]
        for positions in filter(stack.holds, map(np.array, self.layout.factors.values())):
            levels = sum(stack.take(part).sum(axis=0) for part in batches(positions, stack.shape[0]))
            cells.append(np.reshape(np.meshgrid(np.flatnonzero(levels == 0), positions), (2, -1)))
        rows, columns = np.hstack(cells)
        return csc_array((self.matrix.sd[columns], (rows, columns)), stack.shape)

    def encode(self, source: Source, rows: Ints, needed: Ints, row: RowNamer) -> Filled:
        """New rows of the `needed` candidates: found by name, as variants, or by position in an array."""
        layout = self.layout
        if isinstance(source, Genotypes) and layout.variants is not None:
            impute = self.imputer is not None
            return self.fill(aligned_reader(layout.variants, source, rows, needed, impute=impute), needed, row)
        if isinstance(source, ArraySource):
            if (width := len(source.header.names)) != (expected := layout.width or len(layout.columns)):
                raise InputError(f"The new candidates have {width:,} columns, not the fit's {expected:,}.")
            if width == len(layout.columns):
                source = ArraySource(source.array, Header(layout.columns, source.header.origin))
        for name in layout.sources(needed):
            source.header.place(name)

        def read(candidates: Ints) -> Stack:
            places = {j: source.header.find(layout.columns[j]) for j in layout.owners(candidates).tolist()}
            found = np.array([pair for pair in places.items() if pair[1] is not None], dtype=np.int64).reshape(-1, 2)
            return layout.read(source, found[:, 0], found[:, 1], rows)

        return self.fill(read, needed, row)
