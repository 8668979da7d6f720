"""One chain's coefficients in one regression, and the moves that update them."""

from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import cast

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.kernels.bookkeeping import working_set
from slabfit.sampler.orderings import KINDS, ordering
from slabfit.sampler.plan import Plan
from slabfit.sampler.protocols import RowTarget, Target, Trace
from slabfit.sampler.slab import Slab
from slabfit.sampler.subset import Subset
from slabfit.sampler.tally import Tally

MOST_LOOSENED = 128
"""Of a working set in parts, a run of up to this many units is loosened: the cost grows with their square."""


@dataclass
class Support:
    """The non-zero coefficients and the slab's rate. Its arrays are replaced, never changed in place."""

    slab: Slab
    rate: float
    index: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    theta: Floats = field(default_factory=lambda: np.zeros(0))
    seen: tuple[Ints, Floats] = field(default_factory=lambda: (np.zeros(0, np.int64), np.zeros(0)))
    """The last working set, and diag(X'QX) on it."""

    def place(self, target: Target, index: Ints, theta: Floats, rng: np.random.Generator) -> None:
        """Put the chain at these coefficients, with zeros among them left out."""
        trace = Trace(index, theta[None], np.array([self.rate]), np.array([target.variance]))
        target.accept(trace, rng)
        self._adopt(trace)

    def move(self, target: Target, plan: Plan, tally: Tally, rng: np.random.Generator) -> Trace:
        """Draw a working set and take some iterations on it."""
        count, visitors = len(self.slab.weights), plan.visitors(rng)
        listed = np.concatenate((plan.core, visitors, self.index % count))
        listed.sort()
        units, theta = working_set(listed, self.index, self.theta, count, self.slab.width)
        scales = np.array([self.rate, target.variance])
        if plan.part:
            pip, thetas, information = self._move_parts(cast(RowTarget, target), plan, units, theta, scales, rng)
            trace = Trace(units, theta[None], scales[:1], scales[1:])
        else:
            whole = Subset(self.slab, plan, units, theta, scales, theta[:0])
            if plan.by_rows and cast(RowTarget, target).holds(len(plan.teams) > 0 and self.slab.width == 1):
                whole.loosen(cast(RowTarget, target), rng)
            target.accept(trace := whole.iterate(target, rng), rng)
            pip, thetas, information = whole.pip, whole.thetas, whole.information
        tally.add(units, pip, thetas, visitors)
        self.seen = (trace.index, information)
        self._adopt(trace)
        return trace

    def _adopt(self, trace: Trace) -> None:
        theta = trace.theta[-1]
        inside = theta.nonzero()[0]
        self.index, self.theta, self.rate = trace.index[inside], theta[inside], float(trace.rate[-1])

    def _move_parts(
        self, target: RowTarget, plan: Plan, units: Ints, theta: Floats, scales: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Floats]:
        """Cut the working set at random, and move each part given the rest. Returns what `Subset` fills in."""
        order = ordering(KINDS[rng.integers(len(KINDS))], units, plan.leader, rng)
        shelves = np.array_split(np.roll(order, rng.integers(len(units) + 1)), len(units) // plan.shelf + 1)
        given_rest = partial(self._given_rest, target, plan, units, theta, scales, rng)
        # The cuts would separate rival teams, so they also move together.
        teamed = np.searchsorted(units, np.unique(plan.teams[plan.teams >= 0]))
        if target.holds(len(teamed) > 0):
            with given_rest(np.sort(shelves[0][:MOST_LOOSENED]) if target.holds(False) else teamed) as some:
                some.loosen(target, rng)
        if len(teamed):
            with given_rest(teamed) as some:
                some.iterate(target, rng)
        (pip, thetas), information = np.empty((2, plan.iterations, len(units))), np.empty(len(units))
        factor = target.factoriser()
        for shelf in shelves:
            with given_rest(shelf) as some:
                some.iterate_parts(factor(some.index), rng)
            pip[:, shelf], thetas[:, shelf], information[shelf] = some.pip, some.thetas, some.information
        return pip, thetas, information

    @contextmanager
    def _given_rest(
        self, target: RowTarget, plan: Plan, units: Ints, theta: Floats, scales: Floats, rng: np.random.Generator,
        places: Ints,
    ) -> Generator[Subset]:  # fmt: skip
        """Lends `units[places]` to a move, then puts their new coefficients in `theta` and in the target."""
        own, theta[places] = theta[places], 0.0
        some = Subset(self.slab, plan, units[places], own, scales, theta[theta != 0])
        target.hold(some.index, own)
        yield some
        target.accept(some.last(), rng)
        theta[places] = own

    def log_prior(self) -> float:
        """Roughly the log prior mass of this support and of the coefficients that the data allow on it."""
        units = self.slab.units(self.index)
        seen, information = self.seen
        volume = -0.5 * np.log((information[np.isin(seen, self.index)] + self.rate**2) / (2 * np.pi))
        slab = len(self.index) * np.log(self.rate / 2) - self.rate * np.abs(self.theta).sum()
        size = self.slab.log_ratio(len(units))[: len(units)].sum() + np.log(self.slab.weights[units]).sum()
        return float(size + slab + volume.sum())
