"""Inclusion probabilities and their Monte Carlo errors, from the weights of each block.

There are two unbiased estimates: the share c of iterations with k in the support, and the weights' estimate e.
Their difference is the expected flow into the support less the flow out. For a two-state chain, c + f (e - c)
has no variance at all when f = (1 - pip) / P(k leaves | its base is taken), so that is the f used. It is near 1
for a rare candidate or one among stand-ins, and near 0 for one that is nearly always in.

Under a surrogate, c and e are reweighted, and can be wrong without showing it (see `surrogate.correction`). The flow of
proposals that were lost bounds that error, and joins the standard error. A unit gets the plain estimate, from its count
and its exact flips, if the two disagree or the plain one is clearly the more precise.
"""

from collections.abc import Iterable, Sequence
from typing import Annotated, Protocol

import numpy as np

from slabfit.base.arrays import Floats, Indices, Ints, Matrix
from slabfit.jit.structs import lean, virtual
from slabfit.sampler import constants
from slabfit.sampler.engine.history import require_finite
from slabfit.sampler.engine.loop import Move

ESTIMATE, INSIDE, DEPARTURES, PLAIN, LOST, VISITS = range(6)
"""What is summed for a unit: e; c; c (1 - e); the plain estimate and the lost flow, under a surrogate; and the working
sets that it was drawn for."""
DISAGREEMENT = 4.0
"""In standard errors."""
CLEARLY = 1.1
"""The ratio of the two standard errors beyond which the plain estimate is preferred."""


class Visits(Protocol):
    """For each unit, its chance of joining a working set and a rough probability. The core's chance is 1."""

    @property
    def chance(self) -> Floats: ...
    @property
    def guess(self) -> Floats: ...
    @property
    def core(self) -> Ints: ...
    @property
    def corrected(self) -> bool:
        """Whether the estimates come from a surrogate."""

    @property
    def reported(self) -> bool:
        """Whether the user sees these probabilities, which must then be precise."""


class Tally(Move):
    """One chain's running sums under one plan. Its step is to end a block.

    A unit gets a row of the tables when it is first met. Those of the core come first.
    """

    blocks: int
    batch_length: int = 1
    rows: int
    units: Indices
    sums: Matrix
    batches: Annotated[np.ndarray, "f4", 2]
    """(rows, batches): e."""
    counts: Matrix
    """(core, batches): c."""
    plain: Annotated[np.ndarray, "f4", 2]
    """(rows, batches): the plain estimate. It has no columns unless there is a surrogate."""
    _row: Indices
    """(units,): one more than each one's row, or zero."""

    def __init__(self, plan: Visits) -> None:
        self.rows = len(plan.core)
        self.units = plan.core
        width = 2 * constants.BATCHES
        self._row = np.zeros(len(plan.chance), np.int64)
        self._row[plan.core] = np.arange(self.rows) + 1
        self.sums = np.zeros((self.rows, VISITS + 1))
        self.batches, self.counts = np.zeros((2, self.rows, width))
        self.plain = np.zeros((self.rows, width if plan.corrected else 0))

    @lean
    def _find(self, unit: int) -> int:
        if not self._row[unit]:
            if self.rows == len(self.units):
                self._grow()
            self.units[self.rows] = unit
            self.rows += 1
            self._row[unit] = self.rows
        return self._row[unit] - 1

    @virtual
    def _grow(self) -> None:
        more = min(self.rows + 1024, len(self._row) - self.rows)
        self.units = np.pad(self.units, (0, more))
        self.sums = np.pad(self.sums, ((0, more), (0, 0)))
        self.batches = np.pad(self.batches, ((0, more), (0, 0)))
        self.plain = np.pad(self.plain, ((0, more), (0, 0)))

    @lean
    def visit(self, unit: int) -> None:
        """Count a unit that was drawn for this working set."""
        row = self._find(unit)
        self.sums[row, VISITS] += 1

    @lean
    def add(self, units: Indices, estimates: Matrix, share: float) -> None:
        """Count `share` times the sums before `VISITS`, (5, m). Each unit of a working set comes here once a block."""
        batch = self.blocks // self.batch_length
        for k in range(len(units)):
            row = self._find(units[k])
            for kind in range(VISITS):
                self.sums[row, kind] += share * estimates[kind, k]
            self.batches[row, batch] += share * estimates[ESTIMATE, k]
            if row < len(self.counts):
                self.counts[row, batch] += share * estimates[INSIDE, k]
            if self.plain.shape[1]:
                self.plain[row, batch] += share * estimates[PLAIN, k]

    @lean
    def add_plain(self, unit: int, change: float) -> None:
        """Add something of mean zero to a unit's plain estimate in this block."""
        row = self._find(unit)
        self.sums[row, PLAIN] += change
        self.plain[row, self.blocks // self.batch_length] += change

    @lean
    def step(self, rng: np.random.Generator) -> None:
        self.blocks += 1
        if self.blocks == self.batch_length * self.batches.shape[1]:
            self._merge()

    @virtual
    def _merge(self) -> None:
        self.batch_length *= 2
        for table in (self.batches, self.counts, self.plain):
            half = table.shape[1] // 2
            table[:, :half] = table[:, ::2] + table[:, 1::2]
            table[:, half:] = 0.0


class Estimate:
    """The chains' tallies, pooled.

    A unit outside the core is averaged over the visits that it really had, which removes the noise in their
    number. The plan's guess counts as one more, so that a unit never visited is not reported as impossible.
    """

    def __init__(self, tallies: Sequence[Tally], plan: Visits) -> None:
        self._tallies = tallies
        self._plan = plan
        core = len(plan.core)
        self._blocks = sum(t.blocks for t in tallies)
        self._units = np.concatenate([t.units[: t.rows] for t in tallies])
        sums = np.concatenate([tally.sums[: tally.rows] for tally in tallies])
        require_finite(sums)
        self._visits = self._by_unit(sums[:, VISITS])
        own = np.sum([tally.sums[:core] for tally in tallies], axis=0).T
        outside = 1 - np.minimum((own[ESTIMATE] + own[INSIDE]) / (2 * self._blocks), 1.0)
        self._factor = np.minimum(outside * (own[INSIDE] + 1) / (own[DEPARTURES] + 1), 2.0)
        pip = (plan.chance * self._by_unit(sums[:, ESTIMATE]) + plan.guess) / (self._visits + 1)
        pip[plan.core] = self._combine(own[ESTIMATE], own[INSIDE]) / self._blocks
        self.pip = np.clip(pip, 0.0, 1.0) * (plan.chance > 0)
        self._error: Floats | None = None
        if plan.corrected:
            self._guard(self._by_unit(sums[:, PLAIN]) / self._blocks, self._by_unit(sums[:, LOST]) / self._blocks)

    def _guard(self, plain: Floats, lost: Floats) -> None:
        """Choose between `pip` and the `plain` estimates."""
        reweighted = self.pip
        error = np.sqrt(self._variance() + lost**2)
        plain = plain.clip(0.0, 1.0)
        # A count that has seldom changed understates its own error, and it changes only in a visit.
        spread = np.maximum(plain * (1 - plain), reweighted * (1 - reweighted))
        visits = np.maximum(self._plan.chance * self._blocks, 1.0)
        plain_error = np.sqrt(np.maximum(self._plain_variance(), spread / visits))
        disagrees = np.abs(plain - reweighted) > DISAGREEMENT * np.hypot(plain_error, error) + 2 / visits
        replaced = disagrees | (CLEARLY * plain_error < error)
        self.pip = np.where(replaced, plain, reweighted)
        self._error = np.where(replaced, plain_error, error)

    def _by_unit(self, values: Floats | Sequence[Floats]) -> Floats:
        """Add up something that is given for all chains' rows."""
        flat = values if isinstance(values, np.ndarray) else np.concatenate(values)
        return np.bincount(self._units, flat, len(self._plan.chance)) * 1.0

    def _combine(self, estimates: np.ndarray, counts: Floats) -> Floats:
        """Both have the rows on their last axis, and `counts` only those of the core."""
        combined = estimates.astype(float)
        core = len(self._factor)
        combined[..., :core] = counts + self._factor * (combined[..., :core] - counts)
        return combined

    def standard_error(self) -> Floats:
        """That of `pip`."""
        return np.sqrt(self._variance()) if self._error is None else self._error

    def _variance(self) -> Floats:
        """That of the estimates from the weights."""
        core = len(self._factor)
        totals = [
            self._combine(tally.sums[: tally.rows, ESTIMATE], tally.sums[:core, INSIDE]) for tally in self._tallies
        ]
        batches = (self._combine(tally.batches[: tally.rows].T, tally.counts.T) for tally in self._tallies)
        # A few visits say little about their own spread: take each to be as uncertain as it is large.
        least = (self._plan.chance < 1) * self.pip**2 / (self._visits + 1)
        return np.clip(self._variance_of(totals, batches), least, 0.25)

    def _plain_variance(self) -> Floats:
        totals = [tally.sums[: tally.rows, PLAIN] for tally in self._tallies]
        batches = (tally.plain[: tally.rows].T.astype(float) for tally in self._tallies)
        return np.minimum(self._variance_of(totals, batches), 0.25)

    def _variance_of(self, totals: Sequence[Floats], batches: Iterable[Floats]) -> Floats:
        """The larger of those of a mean that are estimated from batch means and from the differences between chains.

        Each chain gives its rows' `totals`, and their `batches`, (batches, rows).
        """
        means = [total / tally.blocks for total, tally in zip(totals, self._tallies, strict=True)]
        sums = []
        squares = []
        count = 0
        length = 0
        for own, tally in zip(batches, self._tallies, strict=True):
            full = own[: tally.blocks // tally.batch_length]
            sums.append(full.sum(axis=0))
            squares.append(np.einsum("bk,bk->k", full, full) / tally.batch_length)
            count += len(full)
            length += len(full) * tally.batch_length
        chains = len(means)
        centre = self._by_unit(means) / chains
        spread = self._by_unit(squares) - centre * (2 * self._by_unit(sums) - length * centre)
        variance = spread / (count - 1) / self._blocks if count > 1 else np.full(len(centre), 0.25)
        if chains > 1:
            between = self._by_unit([mean**2 for mean in means]) / chains - centre**2
            variance = np.maximum(variance, between / (chains - 1))
        return variance
