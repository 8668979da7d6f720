"""Inclusion probabilities and their Monte Carlo errors, from the weights of each block."""

from collections.abc import Sequence

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.sampler.plan import Plan

BATCHES = 16
"""A chain keeps between this many batch sums and twice as many."""


class Tally:
    """One chain's running sums."""

    def __init__(self, units: int) -> None:
        self.blocks = 0
        self.total = np.zeros(units)
        self.visits = np.zeros(units, np.int32)
        self.batches: list[np.ndarray] = []
        self.batch_length = 1
        self._before = np.zeros(units)

    def add(self, units: Ints, pip: Floats, visitors: Ints) -> None:
        """Count one block, with its estimates for the working set `units`."""
        self.total[units] += pip
        self.visits[visitors] += 1
        self.blocks += 1
        if self.blocks % self.batch_length == 0:
            self.batches.append((self.total - self._before).astype(np.float32))
            self._before[:] = self.total
            if len(self.batches) == 2 * BATCHES:
                self.batches = [a + b for a, b in zip(self.batches[::2], self.batches[1::2], strict=True)]
                self.batch_length *= 2


def estimate(tallies: Sequence[Tally], plan: Plan) -> Floats:
    """The inclusion probabilities, before clipping to 1.

    A unit outside the core is averaged over the visits that it really had, which removes the noise in their
    number. The plan's guess counts as one more, so that a unit never visited is not reported as impossible.
    """
    total = np.sum([tally.total for tally in tallies], axis=0)
    visits = np.sum([tally.visits for tally in tallies], axis=0)
    pip = (plan.chance * total + plan.guess) / (visits + 1)
    pip[plan.core] = total[plan.core] / sum(tally.blocks for tally in tallies)
    return pip * (plan.chance > 0)


def standard_error(tallies: Sequence[Tally], plan: Plan, pip: Floats) -> Floats:
    """The larger of the errors estimated from batch means and from the differences between chains."""
    blocks = sum(tally.blocks for tally in tallies)
    means = np.array([tally.total / tally.blocks for tally in tallies])
    centre = means.mean(axis=0).astype(np.float32)
    squares, count = np.zeros(len(pip)), 0
    for tally in tallies:
        gaps = np.array(tally.batches) / np.float32(tally.batch_length) - centre
        squares += tally.batch_length * np.einsum("bk,bk->k", gaps, gaps)
        count += len(gaps)
    variance = squares / (count - 1) / blocks if count > 1 else np.full(len(pip), 0.25)
    if len(tallies) > 1:
        variance = np.maximum(variance, means.var(axis=0, ddof=1) / len(tallies))
    visits = np.sum([tally.visits for tally in tallies], axis=0)
    # A few visits say little about their own spread: take each to be as uncertain as it is large.
    return np.sqrt(np.maximum(variance, (plan.chance < 1) * pip**2 / (visits + 1)))
