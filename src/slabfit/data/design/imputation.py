"""Predicting empty cells from the columns most like their own.

A column and its few best neighbours are taken to be jointly normal, and an empty cell gets its conditional
mean given the neighbours that its row has. What remains of the true value is then uncorrelated with those
neighbours, so none of them can stand in for it. Adding noise to the mean, or using the column's own mean,
would leave a remainder that a neighbour predicts. The response is never used.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array

from slabfit.base.arrays import Floats, Ints
from slabfit.base.memory import require_memory
from slabfit.data.read.stack import Stack, batches

NEIGHBOURS = 8

_SEARCH_BUDGET = 10**10
"""Rows times columns searched for times columns searched among."""
_LEAST_REACH = 128
_BATCH_CELLS = 2**21
_ROWS_PER_NEIGHBOUR = 5
_RIDGE = 1e-6


@dataclass(frozen=True)
class Regressions:
    """For m columns, each one's joint law with its K neighbours, in standard units. The column comes last."""

    columns: Ints
    """(m,), increasing."""
    neighbours: Ints
    """(m, K), with -1 for none."""
    mean: Floats
    covariance: Floats
    """(m, K + 1) and (m, K + 1, K + 1)."""

    @classmethod
    def empty(cls, columns: Ints) -> "Regressions":
        """Regressions on no neighbours."""
        m = len(columns)
        size = NEIGHBOURS + 1
        return cls(columns, np.full((m, NEIGHBOURS), -1), np.zeros((m, size)), np.zeros((m, size, size)))


@dataclass(frozen=True)
class Imputer:
    """What the fitted rows say about each column."""

    mean: Floats
    sd: Floats
    """(p,) each, over the cells that are not empty."""
    known: Regressions
    stack: Stack | None
    """The fitted rows, from which further columns' regressions are learned when new rows need them."""

    @classmethod
    def learn(cls, stack: Stack, mean: Floats, sd: Floats, columns: Ints) -> "Imputer":
        """Learn the regressions of the `columns` that have empty cells."""
        return cls(mean, sd, _NeighbourSearch(stack, mean, sd, columns, len(columns)).regressions(columns), stack)

    def regressions(self, columns: Ints) -> Regressions:
        """The regressions of some columns, which are in increasing order."""
        if np.array_equal(columns, self.known.columns):
            return self.known
        result = Regressions.empty(columns)
        sources = [self.known]
        if self.stack is not None:
            search = _NeighbourSearch(self.stack, self.mean, self.sd, self.known.columns, len(self.mean))
            sources.append(search.regressions(np.setdiff1d(columns, self.known.columns)))
        for source in sources:
            _, here, there = np.intersect1d(columns, source.columns, return_indices=True)
            for name, array in vars(result).items():
                array[here] = getattr(source, name)[there]
        return result

    def patch(self, stack: Stack, regressions: Regressions, counts: Ints) -> tuple[csc_array, csc_array]:
        """Values for the empty cells of `stack`, of which each column has `counts`, and their standard deviations."""
        n = stack.shape[0]
        pointers = np.concatenate([[0], np.cumsum(counts)])
        require_memory(20 * int(pointers[-1]), "the imputed cells")
        pointers = pointers.astype(np.int32 if max(n, pointers[-1]) < 2**31 else np.int64)
        at, filled, doubt = (np.empty(pointers[-1], dtype) for dtype in (pointers.dtype, float, float))
        for places in batches(np.arange(len(regressions.columns)), n * NEIGHBOURS, _BATCH_CELLS):
            columns = regressions.columns[places]
            values, slots = _neighbourhood(stack, self.mean, self.sd, columns, regressions.neighbours[places])
            owner, rows = np.nonzero(np.isnan(values[slots[:, -1]]))
            given = values[slots[owner, :-1], rows[:, None]]
            predicted, left = _conditional(given, regressions, places[owner])
            cells = slice(pointers[columns[0]], pointers[columns[-1] + 1])
            mean = self.mean[columns[owner]]
            sd = self.sd[columns[owner]]
            at[cells], filled[cells], doubt[cells] = rows, mean + sd * predicted, sd * np.sqrt(left)
        return csc_array((filled, at, pointers), stack.shape), csc_array((doubt, at, pointers), stack.shape)


def _neighbourhood(stack: Stack, mean: Floats, sd: Floats, columns: Ints, near: Ints) -> tuple[Floats, Ints]:
    """Standardised columns, and (m, K + 1) places among them. No neighbour reads as a column of NaN."""
    distinct, slots = np.unique(np.column_stack([near, columns]), return_inverse=True)
    read = np.where(distinct < 0, columns[0], distinct)
    values = (stack.take(read) - mean[read, None]) / np.where(sd[read] > 0, sd[read], 1)[:, None]
    values[distinct < 0] = np.nan
    return values, slots.reshape(len(columns), -1)


def _conditional(given: Floats, regressions: Regressions, owner: Ints) -> tuple[Floats, Floats]:
    """For each cell, the mean and variance given its neighbours' values, (cells, K). One solve a pattern of gaps."""
    seen = np.isfinite(given)
    pattern = owner * 2**NEIGHBOURS + seen @ 2 ** np.arange(NEIGHBOURS)
    _, first, inverse = np.unique(pattern, return_index=True, return_inverse=True)
    covariance = regressions.covariance[owner[first]]
    mask = seen[first]
    among = covariance[:, :-1, :-1] * (mask[:, :, None] & mask[:, None, :]) + _RIDGE * np.eye(NEIGHBOURS)
    slopes = np.linalg.solve(among, covariance[:, :-1, -1:] * mask[:, :, None])[:, :, 0]
    mean = regressions.mean[owner]
    left = np.where(mask.any(axis=1), covariance[:, -1, -1] - (slopes * covariance[:, :-1, -1]).sum(axis=1), 1)
    return mean[:, -1] + (np.where(seen, given - mean[:, :-1], 0) * slopes[inverse]).sum(axis=1), left.clip(0)[inverse]


@dataclass(frozen=True)
class _NeighbourSearch:
    """The search for neighbours: among all columns if the budget allows, else among those on either side."""

    stack: Stack
    mean: Floats
    sd: Floats
    incomplete: Ints
    """The columns that have empty cells."""
    load: int
    """The number of columns that share the budget."""

    def regressions(self, columns: Ints) -> Regressions:
        require_memory(1000 * len(columns), "the imputation's regressions")
        n = self.stack.shape[0]
        result = Regressions.empty(columns)
        for places, pool in self._pools(columns):
            result.neighbours[places] = self._most_alike(columns[places], pool)
        for places in batches(np.flatnonzero(result.neighbours[:, 0] >= 0), n * NEIGHBOURS, _BATCH_CELLS // 4):
            self._fit(result, places)
        return result

    def _pools(self, columns: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Places among `columns`, and where their neighbours are sought."""
        n, p = self.stack.shape
        reach = max(_LEAST_REACH, _SEARCH_BUDGET // (3 * n * max(self.load, 1)))
        reach = p if 3 * reach >= p else reach
        stretches, starts = np.unique(columns // max(reach, 1), return_index=True)
        for stretch, places in zip(stretches, np.split(np.arange(len(columns)), starts[1:]), strict=False):
            pool = np.arange(max(0, (stretch - 1) * reach), min(p, (stretch + 2) * reach))
            for batch in batches(places, max(n, 2048), _BATCH_CELLS):
                yield batch, pool

    def _most_alike(self, columns: Ints, pool: Ints) -> Ints:
        """(m, K): the columns most correlated with each, beyond what chance gives in a pool of this size."""
        targets = self._unit(columns)
        n = self.stack.shape[0]
        best = np.zeros((len(columns), NEIGHBOURS), dtype=np.int64)
        for others in batches(pool, max(len(columns), 256), _BATCH_CELLS // 2):
            strength = np.abs(self._correlations(targets, others))
            strength[(strength**2 * n < 2 * np.log(len(pool))) | (columns[:, None] == others)] = 0
            # One integer holds the rounded strength above the position, so that ties always fall alike.
            keys = np.hstack([best, (np.rint(strength * 2**24).astype(np.int64) << 32) + others])
            best = np.partition(keys, -NEIGHBOURS, axis=1)[:, -NEIGHBOURS:]
        best = np.sort(best, axis=1)[:, ::-1]
        return np.where(best >> 32 > 0, best & (2**32 - 1), -1)

    def _correlations(self, targets: Floats, others: Ints) -> Floats:
        """Of unit columns with a run of columns. The targets sum to zero, which centres the others."""
        n = self.stack.shape[0]
        sd = self.sd[others]
        # Columns with empty cells or a large mean must be centred before they are multiplied.
        careful = (np.abs(self.mean[others]) >= 100 * sd) | np.isin(others, self.incomplete)
        result = np.full((len(targets), len(others)), np.nan)
        if careful.mean() < 0.5:
            with np.errstate(all="ignore"):
                result = self.stack.products(targets, int(others[0]), int(others[-1]) + 1) / (sd * np.sqrt(n))
        for places in batches(np.flatnonzero(careful | ~np.isfinite(result).all(axis=0)), n):
            result[:, places] = targets @ self._unit(others[places]).T
        return result

    def _unit(self, columns: Ints) -> Floats:
        """Centred columns of length one, with zeros in the empty cells."""
        values = self.stack.take(columns)
        values -= self.mean[columns, None]
        empty = np.isnan(values)
        values[empty] = 0
        length = self.sd[columns] * np.sqrt(values.shape[1] - np.count_nonzero(empty, axis=1))
        values /= np.where(length > 0, length, np.inf)[:, None]
        return values

    def _fit(self, result: Regressions, places: Ints) -> None:
        """Estimate each joint law on its complete rows, passing over neighbours that leave too few."""
        neighbours = result.neighbours[places]
        values, slots = _neighbourhood(self.stack, self.mean, self.sd, result.columns[places], neighbours)
        seen = ~np.isnan(values)
        values[~seen] = 0
        complete = seen[slots[:, -1]]
        least = complete.sum(axis=1) / 3
        taken = np.zeros(len(places))
        for k in range(NEIGHBOURS):
            fewer = complete & seen[slots[:, k]]
            enough = np.count_nonzero(fewer, axis=1) >= np.maximum(least, _ROWS_PER_NEIGHBOUR * (taken + 1))
            complete[enough] = fewer[enough]
            neighbours[~enough, k] = -1
            taken += enough
        sample = values[slots]
        sample *= complete[:, None, :]
        count = complete.sum(axis=1)[:, None]
        mean = sample.sum(axis=2) / count
        result.neighbours[places] = neighbours
        result.mean[places] = mean
        moments = sample @ sample.transpose(0, 2, 1) / count[:, :, None]
        result.covariance[places] = moments - mean[:, :, None] * mean[:, None, :]
