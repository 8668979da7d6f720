"""The down-up step with some units set aside: those that are all but sure, and those of very many columns.

That step pays for every member in each of its weighings, and for a wide unit one rank at a time. So the units that are
set aside keep their places. Given their slab variances, their coefficients are integrated out by one Cholesky
factorisation, which leaves the others a small Gram matrix. Which units are set aside never depends on the state.
"""

import math

import numpy as np

from slabfit.base.arrays import Indices, Matrix, Vector
from slabfit.jit.kernels.elimination import factor_rows, take_off_rows
from slabfit.jit.kernels.products import dot
from slabfit.jit.structs import Shared, compiled, lean
from slabfit.sampler import constants
from slabfit.sampler.engine.loop import Move
from slabfit.sampler.engine.tally import ESTIMATE, VISITS
from slabfit.sampler.moves.down_up import DownUp
from slabfit.sampler.moves.tuning import Plan
from slabfit.sampler.selection.support import Part
from slabfit.sampler.selection.wide import draw_run_precision


class DownUpBeside(Move):
    """One iteration: the others' down-up step, and a Gibbs step on whether one large unit is in, in either order.

    It is reversible. The table's rows are the members that are set aside, the large unit, the others, and y.
    """

    name = "large unit in or out"
    part: Part
    _rest: Part
    _steps: DownUp
    _chances: Shared[Vector]
    """(units,): of being set aside."""
    _large: int
    _table: Matrix
    _ridge: Vector
    _places: Indices
    """Of the table's rows among the part's coefficients."""
    _members: int
    _factored: int
    """The rows of the members, and those with the large unit's."""
    _member_units: int
    _rest_units: Indices
    _pip: Vector

    def __init__(self, part: Part, plan: Plan) -> None:
        self.part = part
        self._rest = Part(part.support, plan.chance)
        self._steps = DownUp(self._rest, plan)
        self._chances = plan.aside
        self._large = constants.LARGE_UNIT

    @compiled
    def step(self, rng: np.random.Generator) -> None:
        part = self.part
        chosen = self._arrange(rng)
        self._factorise(chosen, rng)
        inside = chosen >= 0 and part.theta[part.starts[chosen]] != 0
        toggle_first = rng.random() < 0.5
        if chosen >= 0 and toggle_first:
            inside = self._toggle(chosen, rng)
        if len(self._rest_units):
            self._move_rest(inside, rng)
        if chosen >= 0 and not toggle_first:
            inside = self._toggle(chosen, rng)
        self._draw(inside, rng)
        part.count(self._pip)

    @compiled
    def _arrange(self, rng: np.random.Generator) -> int:
        """Set some units aside, and order the coefficients. Returns the large unit that may toggle, or -1."""
        part = self.part
        starts = part.starts
        m = len(part.units)
        self._pip = np.zeros(m)
        rest = np.zeros(m, np.int64)
        count = 0
        chosen = -1
        large = 0
        for k in range(m):
            if starts[k + 1] - starts[k] > self._large:
                large += 1
                if rng.random() * large < 1:
                    chosen = k
            elif not rng.random() < self._chances[part.units[k]]:
                rest[count] = k
                count += 1
                continue
            self._pip[k] = part.theta[starts[k]] != 0
        self._rest_units = rest[:count]
        self._places = np.zeros(len(part.theta), np.int64)
        self._member_units = 0
        filled = 0
        for k in range(m):
            if self._pip[k] and k != chosen:
                filled = self._append(k, filled)
                self._member_units += 1
        self._members = filled
        if chosen >= 0:
            filled = self._append(chosen, filled)
        self._factored = filled
        for k in self._rest_units:
            filled = self._append(k, filled)
        self._places = self._places[:filled]
        return chosen

    @lean
    def _append(self, k: int, filled: int) -> int:
        for place in range(self.part.starts[k], self.part.starts[k + 1]):
            self._places[filled] = place
            filled += 1
        return filled

    @compiled
    def _factorise(self, chosen: int, rng: np.random.Generator) -> None:
        part = self.part
        slab = part.support.slab
        places = self._places
        size = len(places)
        self._table = table = np.empty((size, size + 1))
        for j in range(size):
            row = table[j]
            given = part.xx[places[j]]
            for k in range(j, size):
                row[k] = given[np.uint64(places[k])]
            row[size] = part.xy[places[j]]
        self._ridge = ridge = np.empty(self._factored)
        first = 0
        while first < len(ridge):
            group = slab.group_of[part.index[places[first]] % slab.columns]
            width = slab.starts[group + 1] - slab.starts[group]
            precision = draw_run_precision(part.theta[places[first] : places[first] + width], part.support.rate, rng)
            for j in range(first, first + width):
                ridge[j] = part.variance * precision
                table[j, j] = table[j, j] * (1 + 1e-12) + ridge[j]
            first += width
        factor_rows(table, len(ridge))

    @lean
    def _left(self, j: int) -> float:
        """Row j's entry for y, less the fit of the units that are not set aside."""
        value = self._table[j, len(self._places)]
        for k in range(self._factored, len(self._places)):
            value -= self._table[j, k] * self.part.theta[self._places[k]]
        return value

    @lean
    def log_factor(self) -> float:
        """The large unit's log Bayes factor, given the coefficients that are not set aside."""
        total = 0.0
        for j in range(self._members, self._factored):
            total += self._left(j) ** 2 / self.part.variance + math.log(self._ridge[j] / self._table[j, j] ** 2)
        return total / 2

    @lean
    def log_odds(self, chosen: int) -> float:
        """Its log prior odds, given the working set and the other units."""
        part = self.part
        size = self._member_units
        for k in self._rest_units:
            size += part.theta[part.starts[k]] != 0
        return part.log_ratio[size] + math.log(part.tilt[chosen])

    @lean
    def _toggle(self, chosen: int, rng: np.random.Generator) -> bool:
        odds = self.log_odds(chosen) + self.log_factor()
        self._pip[chosen] = 1 / (1 + math.exp(min(-odds, 600.0)))
        inside = rng.random() < self._pip[chosen]
        self.note(inside != (self.part.theta[self.part.starts[chosen]] != 0))
        return inside

    @compiled
    def _move_rest(self, inside: bool, rng: np.random.Generator) -> None:
        part = self.part
        rest = self._rest
        table = self._table
        first = self._factored
        integrated = first if inside else self._members
        places = self._places[first:]
        w = len(places)
        m = len(self._rest_units)
        units = np.zeros(m, np.int64)
        starts = np.zeros(m + 1, np.int64)
        tilt = np.empty(m)
        for j, k in enumerate(self._rest_units):
            units[j] = part.units[k]
            tilt[j] = part.tilt[k]
            starts[j + 1] = starts[j] + part.starts[k + 1] - part.starts[k]
        xx = np.empty((w, w))
        xy = np.empty(w)
        theta = np.empty(w)
        for j in range(w):
            take_off_rows(table, integrated, first + j)
            row = table[first + j, first:]
            for k in range(j, w):
                xx[j, k] = row[k]
                xx[k, j] = row[k]
            xy[j] = row[w]
            theta[j] = part.theta[places[j]]
        others = np.zeros(len(part.others) + integrated, np.int64)
        for j in range(len(others)):
            others[j] = part.index[self._places[j]] if j < integrated else part.others[j - integrated]
        rest.units = units
        rest.starts = starts
        rest.tilt = tilt
        rest.xx = xx
        rest.xy = xy
        rest.theta = theta
        rest.others = others
        rest.variance = part.variance
        rest.log_ratio = part.log_ratio[self._member_units + inside :]
        rest.estimates = np.zeros((VISITS, m))
        self._steps.step(rng)
        for j in range(w):
            part.theta[places[j]] = theta[j]
        for j, k in enumerate(self._rest_units):
            self._pip[k] = rest.estimates[ESTIMATE, j]

    @compiled
    def _draw(self, inside: bool, rng: np.random.Generator) -> None:
        """The coefficients that were integrated out."""
        table = self._table
        count = self._factored if inside else self._members
        drawn = np.zeros(self._factored)
        for j in range(count - 1, -1, -1):
            white = self._left(j) + math.sqrt(self.part.variance) * rng.standard_normal()
            drawn[j] = (white - dot(table[j, j + 1 :], drawn[j + 1 :], count - j - 1)) / table[j, j]
        for j in range(len(drawn)):
            self.part.theta[self._places[j]] = drawn[j]


class StratifiedBeside(DownUpBeside):
    """Where the units are in several strata."""

    def log_odds(self, chosen: int) -> float:
        part = self.part
        slab = part.support.slab
        own = part.units[chosen]
        others = np.setdiff1d(slab.units(np.append(part.others, part.index[part.theta != 0])), own)
        odds = slab.log_prior(np.append(others, own)) - slab.log_prior(others)
        return odds + math.log(part.tilt[chosen] / slab.weights[own])
