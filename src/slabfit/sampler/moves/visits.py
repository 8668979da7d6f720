"""Drawing a working set, and lending some or all of it to other moves."""

from collections.abc import Sequence

import numpy as np

from slabfit.base.arrays import IndexMatrix, Indices, Ints, Vector
from slabfit.jit.compiler import lean_kernel
from slabfit.jit.structs import Shared, Struct, compiled, lean
from slabfit.sampler.engine.loop import Move, Repeat
from slabfit.sampler.engine.tally import Tally
from slabfit.sampler.moves.tuning import Plan
from slabfit.sampler.selection.source import Source
from slabfit.sampler.selection.support import Part, Support

BY_RESPONSE, BY_COLUMN = 0.6, 0.8
"""An order is by response up to the first share of the time, by column up to the second, and otherwise shuffled."""


@lean_kernel
def _place(ordered: np.ndarray, value: float) -> int:
    """How many of `ordered` are below `value`."""
    low = 0
    high = len(ordered)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] < value else (low, middle)
    return low


class WorkingSet(Move):
    """The core, the units that a Poisson process hits, and the members."""

    units: Indices
    """Sorted."""
    tally: Tally
    _support: Support
    _core: Shared[Indices]
    _arrivals: Shared[Vector]
    _hits: Indices

    def __init__(self, support: Support, plan: Plan, tally: Tally) -> None:
        self._support = support
        self._core = plan.core
        self._arrivals = plan.arrivals
        self.tally = tally
        self._hits = np.empty(len(plan.chance), np.int64)

    @compiled
    def step(self, rng: np.random.Generator) -> None:
        core = self._core
        arrivals = self._arrivals
        hits = self._hits
        members = self._support.index
        count = 0
        time = 0.0
        # The process has no memory, so it can start afresh at the end of each interval that it hits.
        while True:
            hit = _place(arrivals, time + rng.standard_exponential() + 1e-15 * (1 + time))
            if hit == len(arrivals):
                break
            hits[count] = hit
            count += 1
            time = arrivals[hit]
            self.tally.visit(hit)
        units = np.zeros(len(core) + count + len(members), np.int64)
        length = len(core) + count
        taken = 0
        for k in range(length):
            if taken < count and (k - taken == len(core) or hits[taken] < core[k - taken]):
                units[k] = hits[taken]
                taken += 1
            else:
                units[k] = core[k - taken]
        for member in members:
            unit = self._support.slab.unit(member)
            place = _place(units[:length], unit)
            if place == length or units[place] != unit:
                for k in range(length, place, -1):
                    units[k] = units[k - 1]
                units[place] = unit
                length += 1
        self.units = units[:length]


class Order(Struct):
    """Random orders of units, in which each column lies beside its leader, so that stand-ins are cut apart seldom.

    The leaders keep the order of the input, in which neighbours are often related, unless they are shuffled.
    """

    places: Indices
    _leader: Shared[Indices]

    def __init__(self, leader: Ints) -> None:
        self._leader = leader

    @compiled
    def draw(self, units: Indices, rng: np.random.Generator) -> None:
        """Fill `places` with such an order, turned so that it begins anywhere."""
        m = len(units)
        p = len(self._leader)
        kind = rng.random()
        salt = int(rng.random() * 2**30) * 2 + 1
        keys = np.zeros(m, np.int64)
        self.places = np.zeros(m, np.int64)
        for k in range(m):
            key = self._leader[units[k] % p]
            keys[k] = key + units[k] // p * p if kind < BY_RESPONSE else key if kind < BY_COLUMN else key * salt % 2**31
        order = np.argsort(keys, kind="mergesort")
        turn = int(rng.random() * m)
        for k in range(m):
            self.places[k] = order[(k + turn) % m]


class Visit(Move):
    """Lends the whole working set to some moves, as `part`. If it `counts`, their estimates go to the tally."""

    _working: WorkingSet
    _source: Source
    _part: Part
    _moves: Repeat
    _counts: bool
    _teams: Shared[IndexMatrix]

    def __init__(
        self, working: WorkingSet, source: Source, part: Part, moves: Sequence[Move], teams: Ints, counts: bool
    ) -> None:
        self._working = working
        self._source = source
        self._part = part
        self._moves = Repeat(moves)
        self._teams = teams
        self._counts = counts
        part.teams = teams.copy()

    @lean
    def lend(self, units: Indices, rng: np.random.Generator) -> None:
        """If there are teams, the units must be sorted and hold them all."""
        part = self._part
        teams = self._teams
        part.borrow(units)
        for team in range(len(teams)):
            for k in range(teams.shape[1]):
                part.teams[team, k] = _place(units, teams[team, k]) - (teams[team, k] < 0)
        self._source.read(part)
        self._moves.step(rng)
        self._source.accept(part)
        if self._counts:
            self._working.tally.add(units, part.estimates, 1 / part.iterations)

    @lean
    def step(self, rng: np.random.Generator) -> None:
        self.lend(self._working.units, rng)


class VisitSome(Visit):
    """Lends those of its units that are `eligible`, (units,)."""

    eligible: Shared[Indices]

    @compiled
    def step(self, rng: np.random.Generator) -> None:
        units = np.zeros(len(self._working.units), np.int64)
        count = 0
        for unit in self._working.units:
            units[count] = unit
            count += self.eligible[unit]
        self.lend(units[:count], rng)


class VisitParts(Visit):
    """Cuts it at random into runs of at most `length` units, and lends each in turn; unless it counts, only one."""

    order: Order
    length: int

    @compiled
    def step(self, rng: np.random.Generator) -> None:
        units = self._working.units
        self.order.draw(units, rng)
        m = len(units)
        parts = -(-len(units) // self.length)
        for part in range(parts if self._counts else min(parts, 1)):
            first = part * m // parts
            some = np.zeros((part + 1) * m // parts - first, np.int64)
            for k in range(len(some)):
                some[k] = units[self.order.places[first + k]]
            self.lend(some, rng)


class Multiply(Move):
    """Makes the Gram matrix for the moves that follow."""

    _source: Source
    _part: Part

    def __init__(self, source: Source, part: Part) -> None:
        self._source = source
        self._part = part

    @lean
    def step(self, rng: np.random.Generator) -> None:
        self._source.multiply(self._part)
