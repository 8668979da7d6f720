"""Checked rows: what the model reads, whether to fit or to predict."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
from scipy.sparse import csc_array, csr_array

from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.data.read.stack import Stack, batches

# Centring after multiplying loses about this factor of accuracy, so larger centres are subtracted first.
_LARGEST_CENTRE = 1e3


class Slopes(NamedTuple):
    """How some candidates change with the columns of `.`: an entry for each column that one is computed from."""

    candidate: Ints
    """(entries,): its place among those asked for."""
    column: Ints
    values: Floats
    """(entries, n)."""


class Matrix(Protocol):
    """The candidates on some rows, in the user's units. `Filled` documents the methods."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def base(self) -> "Filled":
        """The columns of `.` that they are computed from."""

    def pick(self, rows: Ints) -> "Matrix": ...

    def take(self, columns: Ints) -> Floats: ...

    def products(self, vectors: Floats, start: int, stop: int, centre: Floats) -> Floats: ...

    def slopes(self, columns: Ints) -> Slopes: ...


@dataclass(frozen=True)
class Filled:
    """The user's untouched columns, with a patch over their empty cells. Safe to read from many threads."""

    stack: Stack
    patch: csc_array | None
    """Its stored entries, zeros too, are the values of the empty cells."""
    sd: Floats
    """(p,): the spread against which a centre is judged."""
    doubt: csr_array | None = None
    """For new rows with unknown cells: the standard deviation of each."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.stack.shape

    @property
    def base(self) -> "Filled":
        return self

    def slopes(self, columns: Ints) -> Slopes:
        """Their derivatives in the columns of `.`, row by row."""
        return Slopes(np.arange(len(columns)), columns, np.ones((len(columns), self.shape[0])))

    def pick(self, rows: Ints) -> "Filled":
        """Some distinct rows, without a copy."""
        patch, doubt = (None if cells is None else cells[rows] for cells in (self.patch, self.doubt))
        return Filled(self.stack.pick(rows), patch, self.sd, doubt)

    def take(self, columns: Ints) -> Floats:
        """A new C-ordered array, (len(columns), n): each row is one candidate, in the user's units."""
        columns = np.asarray(columns, dtype=np.int64)
        if not self.stack.holds(columns):
            raise InputError("This needs candidates that were not saved with the fit. Fit again from the data.")
        values = self.stack.take(columns)
        if (patch := self.patch) is not None:
            # SciPy's own indexing costs more than the reading of a few columns.
            counts = patch.indptr[columns + 1] - (first := patch.indptr[columns])
            cells = np.arange(counts.sum()) + np.repeat(first - (np.cumsum(counts) - counts), counts)
            values[np.repeat(np.arange(len(columns)), counts), patch.indices[cells]] = patch.data[cells]
        return values

    def products(self, vectors: Floats, start: int, stop: int, centre: Floats) -> Floats:
        """`vectors @ (X[:, start:stop] - centre)`, accurate even where a centre is 1e9 times its column's spread."""
        centre = np.broadcast_to(centre, stop - start)
        careful = np.abs(centre) > _LARGEST_CENTRE * self.sd[start:stop]
        if self.patch is not None:
            careful |= np.diff(self.patch.indptr[start : stop + 1]) > 0
        if careful.sum() > 0.75 * len(careful):
            result = np.empty((len(vectors), stop - start))
            careful[:] = True
        else:
            with np.errstate(invalid="ignore", over="ignore"):
                result = self.stack.products(vectors, start, stop)
                if centre.any():
                    result -= np.outer(vectors.sum(axis=1), centre)
            # Rows that were left out still take part, times zero, and they may hold anything.
            careful |= ~np.isfinite(result[:1]).all(axis=0)
        for columns in batches(np.flatnonzero(careful), self.shape[0]):
            values = self.take(columns + start)
            values -= centre[columns, None]
            result[:, columns] = vectors @ values.T
        return result


@dataclass(frozen=True)
class Crossed:
    """The columns of `.` and of each `.:time`, one set after another, computed as they are read. See `Filled`."""

    base: Filled
    origin: Floats
    """(p,): subtracted from the base columns before they are multiplied."""
    multipliers: tuple[Floats | None, ...]
    """For each set, (n,), or `None` for the base columns as they are."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.base.shape[0], self.base.shape[1] * len(self.multipliers)

    def slopes(self, columns: Ints) -> Slopes:
        sets, places = np.divmod(columns, self.base.shape[1])
        multipliers = np.array([np.ones(self.shape[0]) if values is None else values for values in self.multipliers])
        return Slopes(np.arange(len(columns)), places, multipliers[sets])

    def pick(self, rows: Ints) -> "Crossed":
        multipliers = tuple(None if values is None else values[rows] for values in self.multipliers)
        return Crossed(self.base.pick(rows), self.origin, multipliers)

    def take(self, columns: Ints) -> Floats:
        sets, places = np.divmod(np.asarray(columns, dtype=np.int64), self.base.shape[1])
        values = self.base.take(places)
        for number, multiplier in enumerate(self.multipliers):
            if multiplier is not None:
                here = sets == number
                values[here] = (values[here] - self.origin[places[here], None]) * multiplier
        return values

    def products(self, vectors: Floats, start: int, stop: int, centre: Floats) -> Floats:
        centre = np.broadcast_to(centre, stop - start)
        result = np.empty((len(vectors), stop - start))
        p = self.base.shape[1]
        for number, multiplier in enumerate(self.multipliers):
            left = max(start - number * p, 0)
            right = min(stop - number * p, p)
            if left >= right:
                continue
            here = slice(number * p + left - start, number * p + right - start)
            if multiplier is None:
                result[:, here] = self.base.products(vectors, left, right, centre[here])
            else:
                result[:, here] = self.base.products(vectors * multiplier, left, right, self.origin[left:right])
                result[:, here] -= np.outer(vectors.sum(axis=1), centre[here])
        return result


@dataclass(frozen=True)
class GroupRows:
    """One random-effect term's data."""

    level: Ints
    """(n,): each row's place among the term's levels, or -1 for a group that the fit has not seen."""
    label: Ints
    """(n,): equal for rows of one group, whether or not the fit has seen it."""
    values: Floats
    """(n, k): the columns whose coefficients vary by group."""


@dataclass(frozen=True)
class MeasuredRows:
    """One `me()` term's data."""

    values: Floats
    """(n, k): the covariates as observed."""
    error: Floats
    """(n, k, k), or (1, k, k) where it is the same for every row: the covariance of the measurement error."""


@dataclass(frozen=True)
class Spells:
    """When the rows of a `Surv` response are at risk: after `start`, up to and at `stop`. (n,) each."""

    start: Floats
    """Minus infinity for `Surv(time, event)`."""
    stop: Floats
    stratum: Ints
    """-1 for one that the fit has not seen, or that the row does not give."""

    def pick(self, rows: Ints) -> "Spells":
        """Some of the rows."""
        return Spells(self.start[rows], self.stop[rows], self.stratum[rows])


@dataclass(frozen=True)
class KinRows:
    """The polygenic value of sample i is `loadings[i]` times the fit's effects, and a part that is its own."""

    loadings: np.ndarray
    """(samples, r)."""
    leftover: Floats
    """(samples,): the variance of that part, in the units of K."""
    sample: Ints
    """(n,): each row's."""


@dataclass(frozen=True)
class Rows:
    """A table's rows, encoded for one formula."""

    index: pd.Index
    """The rows' labels in the user's table."""
    y: Floats
    """(n, responses), with NaN for an empty or absent cell. Labels are numbered from 0. For `cbind` it holds the
    successes, and for `Surv` the event's column."""
    named: Floats
    """(n, q): the named terms' columns."""
    weights: Floats | None
    table: pd.DataFrame
    """The columns that the call uses by name, under the names that it uses, indexed from 0."""
    smooths: tuple[Floats, ...]
    """Each smooth's argument, (n,)."""
    groups: tuple[GroupRows, ...]
    measured: tuple[MeasuredRows, ...]
    candidates: Matrix
    offset: Floats | None
    """(n,): the sum of the `offset()` terms."""
    trials: Floats | None
    """(n,), for `cbind`."""
    spells: Spells | None
    kin: KinRows | None = None

    def __len__(self) -> int:
        return len(self.index)

    @property
    def counts(self) -> Floats | None:
        """(n,): the weights times the trials, if there are either."""
        given = [part for part in (self.weights, self.trials) if part is not None]
        return np.prod(given, axis=0) if given else None


def pick_rows(rows: Rows, places: Ints) -> Rows:
    """Some of the rows."""
    return replace(
        rows,
        index=rows.index[places],
        y=rows.y[places],
        named=rows.named[places],
        weights=None if rows.weights is None else rows.weights[places],
        table=rows.table.iloc[places].reset_index(drop=True),
        smooths=tuple(z[places] for z in rows.smooths),
        groups=tuple(GroupRows(g.level[places], g.label[places], g.values[places]) for g in rows.groups),
        measured=tuple(
            MeasuredRows(m.values[places], m.error if len(m.error) == 1 else m.error[places]) for m in rows.measured
        ),
        candidates=rows.candidates.pick(places),
        kin=rows.kin and replace(rows.kin, sample=rows.kin.sample[places]),
        offset=None if rows.offset is None else rows.offset[places],
        trials=None if rows.trials is None else rows.trials[places],
        spells=None if rows.spells is None else rows.spells.pick(places),
    )
