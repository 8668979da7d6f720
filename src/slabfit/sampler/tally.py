"""Inclusion probabilities and their Monte Carlo errors, from the weights of each block.

There are two unbiased estimates: the share c of iterations with k in the support, and the weights' estimate e.
Their difference is the expected flow into the support less the flow out. For a two-state chain, c + f (e - c)
has no variance at all when f = (1 - pip) / P(k leaves | its base is taken), so that is the f used. It is near 1
for a rare candidate or one among stand-ins, and near 0 for one that is nearly always in.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.exceptions import InputError
from slabfit.kernels.bookkeeping import count_block
from slabfit.sampler.plan import Plan

BATCHES = 16
"""A chain keeps between this many batch sums and twice as many."""


def require_finite(parts: Iterable[np.ndarray]) -> None:
    """Stop a run that has met an infinity or a NaN."""
    if not math.isfinite(sum(np.add.reduce(part, axis=None, dtype=float) for part in parts)):
        raise InputError(
            "The sampler reached a state that is not finite. That happens where the model fits the response almost "
            "exactly, or a prior lies many orders of magnitude from the data. Look for rows or columns that copy "
            "others, or give the error variance as a number."
        )


class Tally:
    """One chain's running sums under one plan.

    `sums` holds e for every unit, then c for the units of the core, each as a sum over blocks.
    """

    def __init__(self, plan: Plan) -> None:
        self.blocks, self._core, self._units = 0, plan.core, len(plan.chance)
        self.sums = np.zeros(self._units + len(plan.core))
        self.departures = np.zeros(len(plan.core))
        self.visits = np.zeros(self._units, np.int32)
        self.batches: list[np.ndarray] = []
        self.batch_length = 1
        self._before = np.zeros(len(self.sums))

    def add(self, units: Ints, pip: Floats, theta: Floats, visitors: Ints) -> None:
        """Count one block, from each iteration's estimates and coefficients on the working set `units`."""
        count_block(units, pip, theta, self._core, self.sums, self.departures)
        self.visits[visitors] += 1  # A repeated index counts once.
        self.blocks += 1
        if self.blocks % self.batch_length == 0:
            self.batches.append((self.sums - self._before).astype(np.float32))
            self._before[:] = self.sums
            if len(self.batches) == 2 * BATCHES:
                self.batches = [a + b for a, b in zip(self.batches[::2], self.batches[1::2], strict=True)]
                self.batch_length *= 2


class Estimate:
    """The chains' tallies, pooled.

    A unit outside the core is averaged over the visits that it really had, which removes the noise in their
    number. The plan's guess counts as one more, so that a unit never visited is not reported as impossible.
    """

    def __init__(self, tallies: Sequence[Tally], plan: Plan) -> None:
        self._tallies, self._plan, units = tallies, plan, len(plan.chance)
        self._blocks = sum(tally.blocks for tally in tallies)
        self._visits = np.sum([tally.visits for tally in tallies], axis=0)
        sums = np.sum([tally.sums for tally in tallies], axis=0)
        require_finite([sums])
        departures, inside = np.sum([tally.departures for tally in tallies], axis=0), sums[units:]
        outside = 1 - np.minimum((sums[plan.core] + inside) / (2 * self._blocks), 1.0)
        self._factor = np.minimum(outside * (inside + 1) / (departures + 1), 2.0)
        pip = (plan.chance * sums[:units] + plan.guess) / (self._visits + 1)
        pip[plan.core] = self._combine(sums)[plan.core] / self._blocks
        self.pip = np.clip(pip, 0.0, 1.0) * (plan.chance > 0)

    def _combine(self, sums: np.ndarray) -> np.ndarray:
        units, core = len(self._plan.chance), self._plan.core
        combined, counted = sums[..., :units].copy(), sums[..., units:]
        combined[..., core] = counted + self._factor * (combined[..., core] - counted)
        return combined

    def standard_error(self) -> Floats:
        """The larger of the errors estimated from batch means and from the differences between chains."""
        means = np.array([self._combine(tally.sums) / tally.blocks for tally in self._tallies])
        centre = means.mean(axis=0).astype(np.float32)
        squares, count = np.zeros(len(centre)), 0
        for tally in self._tallies:
            gaps = self._combine(np.array(tally.batches)) / np.float32(tally.batch_length) - centre
            squares += tally.batch_length * np.einsum("bk,bk->k", gaps, gaps)
            count += len(gaps)
        variance = squares / (count - 1) / self._blocks if count > 1 else np.full(len(centre), 0.25)
        if len(means) > 1:
            variance = np.maximum(variance, means.var(axis=0, ddof=1) / len(means))
        # A few visits say little about their own spread: take each to be as uncertain as it is large.
        return np.sqrt(np.clip(variance, (self._plan.chance < 1) * self.pip**2 / (self._visits + 1), 0.25))
