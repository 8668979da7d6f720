"""Metropolis moves of the support on the likelihood itself, given the effects.

They reach the supports that the surrogate underrates. And latent observations adapt to the present support and hold it
in place, above all where the classes are nearly separated; these moves have them summed out.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self, cast

import numpy as np

from slabfit.base.arrays import Floats, Indices, Matrix, Vector
from slabfit.jit.compiler import lean_kernel
from slabfit.jit.kernels.products import add_to, dot, total_of, with_room
from slabfit.jit.structs import Shared, Struct, compiled, lean, virtual
from slabfit.sampler.constants import RELATED
from slabfit.sampler.engine.loop import Move
from slabfit.sampler.engine.tally import Tally
from slabfit.sampler.moves.visits import WorkingSet
from slabfit.sampler.regression.mixed import FACTORISED
from slabfit.sampler.regression.readers import Reader
from slabfit.sampler.regression.rows import RowSource
from slabfit.sampler.selection.support import Part
from slabfit.sampler.surrogate.carriers import Carriers
from slabfit.sampler.surrogate.likelihood import Likelihood, on_rows

STRETCH = 0.4
"""The standard deviation of the logarithm of a factor on one coefficient, or on all."""


@lean_kernel
def entry_proposal(column: Floats, slope: Floats, curvature: Floats, rate: float) -> tuple[float, float]:
    """The mean and the precision of a normal for a coefficient that is now zero.

    It is Newton's step, bent as if the curvature changed exponentially. Plain Newton overshoots on a rare column.
    """
    pull = 0.0
    information = rate * rate / 2
    third = 0.0
    for i in range(len(column)):
        weighted = max(curvature[i], 0.0) * column[i] * column[i]
        pull += slope[i] * column[i]
        information += weighted
        third += weighted * column[i]
    step = pull / information
    growth = max(step * third / information, -0.7)
    bend = math.log1p(growth) / growth if abs(growth) > 1e-6 else 1.0
    return step * bend, 0.7 * information * (1 + growth)


@lean_kernel
def _log_slab_over_proposal(value: float, mean: float, precision: float, rate: float, from_prior: float) -> float:
    normal = (math.log(precision / (2 * math.pi)) - precision * (value - mean) ** 2) / 2
    gap = normal - math.log(rate / 2) + rate * abs(value)
    top = max(gap, 0.0)
    return -top - math.log(from_prior * math.exp(-top) + (1 - from_prior) * math.exp(gap - top))


class Walk(Struct):
    """Trial changes to a likelihood's predictor, and the choice between the last one and the present."""

    likelihood: Likelihood
    eta: Vector
    """The present predictor on the rows that move. It is the likelihood's own array if they all do."""
    trial: Vector
    slope: Vector
    curvature: Vector
    moved: bool
    """Whether a trial has been accepted since `begin`."""
    _height: float
    _trial_height: float
    _scratch: Vector

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood = likelihood
        self.eta = likelihood.eta
        self.trial, self.slope, self.curvature, self._scratch = np.empty((4, len(likelihood.eta)))

    @lean
    def begin(self) -> None:
        self._height = self.likelihood.log_density() - self.likelihood.log_prior()
        self.moved = False

    @lean
    def height(self, eta: Vector) -> float:
        return self.likelihood.total(eta, self._scratch)

    @lean
    def derive(self, eta: Vector) -> None:
        """Fill `slope` and `curvature`."""
        self.likelihood.total_derivatives(eta, self.slope, self.curvature)

    @lean
    def gain(self, column: Vector, change: float, other: Vector, other_change: float) -> float:
        """In log likelihood, from adding multiples of two columns."""
        eta = self.eta
        trial = self.trial
        for i in range(len(eta)):
            trial[i] = eta[i] + change * column[i] + other_change * other[i]
        self._trial_height = self.height(trial)
        return self._trial_height - self._height

    @lean
    def accepts(self, log_ratio: float, rng: np.random.Generator) -> bool:
        if not log_ratio > -rng.standard_exponential():
            return False
        eta = self.eta
        trial = self.trial
        for i in range(len(eta)):
            eta[i] = trial[i]
        self._height = self._trial_height
        self.likelihood.changed()
        self.moved = True
        return True


class CarrierWalk(Walk):
    """The same on a few rows, for a likelihood whose rows are independent."""

    _rows: Indices

    @compiled
    def focus(self, rows: Indices) -> None:
        self._rows = rows
        self.eta = on_rows(self.likelihood.eta, rows)
        self.trial = np.empty(len(rows))
        self._height = self.height(self.eta)

    @lean
    def release(self) -> None:
        """Write the rows back."""
        for k in range(len(self._rows)):
            self.likelihood.eta[self._rows[k]] = self.eta[k]

    @lean
    def begin(self) -> None:
        self.moved = False

    @lean
    def height(self, eta: Vector) -> float:
        densities = self._scratch[: len(eta)]
        self.likelihood.densities(eta, self._rows, densities)
        return total_of(densities)

    @lean
    def derive(self, eta: Vector) -> None:
        self.likelihood.derivatives(eta, self._rows, self.slope[: len(eta)], self.curvature[: len(eta)])


class FlipPlan(NamedTuple):
    """How often units are flipped, and how that counts in their plain estimates. Vectors are (units,)."""

    chance: float
    """The share of the blocks that have any flips."""
    shares: Floats
    """Each unit's chance of a flip in such a block, if it is in the working set."""
    credit: Floats
    """The weight of a flip's estimate."""
    counted: Floats
    """1 where that estimate corrects the count, and 0 where it takes its place."""
    sweeps: int


class ExactFlips(Move):
    """Offers some units of the working set to enter or leave. A subclass says how in `run`."""

    part: Part
    walk: Walk
    _source: RowSource
    _working: WorkingSet
    _tally: Tally
    _prepare: Move
    _chance: float
    _shares: Shared[Vector]
    _credit: Shared[Vector]
    _counted: Shared[Vector]
    _sweeps: int
    _size: int
    """The part's units that are in."""

    def __init__(
        self, walk: Walk, source: RowSource, working: WorkingSet, part: Part, prepare: Move, plan: FlipPlan
    ) -> None:
        """`prepare` is for the part, once it is borrowed."""
        self.walk = walk
        self.part = part
        self._source = source
        self._working = working
        self._tally = working.tally
        self._prepare = prepare
        self._chance, self._shares, self._credit, self._counted, self._sweeps = plan

    @virtual
    def run(self, rng: np.random.Generator) -> None:
        """Move the part's coefficients, and the predictor with them."""
        raise NotImplementedError

    @compiled
    def step(self, rng: np.random.Generator) -> None:
        if not rng.random() < self._chance:
            return
        units = np.zeros(len(self._working.units), np.int64)
        count = 0
        for unit in self._working.units:
            units[count] = unit
            count += rng.random() < self._shares[unit]
        if not count:
            return
        part = self.part
        part.borrow(units[:count])
        self._prepare.step(rng)
        self._size = 0
        for k in range(count):
            self._size += part.theta[part.starts[k]] != 0
        self.walk.begin()
        self.run(rng)
        if self.walk.moved:
            self._source.read(part)
            self._source.accept(part)

    @lean
    def shuffle_members(self, members: Indices, rng: np.random.Generator) -> None:
        """Fill `members` with the part's units that are in, in a random order."""
        part = self.part
        count = 0
        for k in range(len(part.units)):
            if part.theta[part.starts[k]] != 0:
                place = int(rng.random() * (count + 1))
                members[count] = members[place]
                members[place] = k
                count += 1

    @lean
    def prior_odds(self, k: int, inside: bool) -> float:
        """Unit k's log odds given the others, where it is now `inside` or not."""
        return self.part.log_ratio[self._size - inside] + math.log(self.part.tilt[k])

    @lean
    def add_estimate(self, k: int, inside: bool, probability: float) -> None:
        """Count one sweep's estimate of a unit that was `inside` or not."""
        unit = self.part.units[k]
        self._tally.add_plain(unit, self._credit[unit] * (probability - self._counted[unit] * inside) / self._sweeps)


class SingleFlips(ExactFlips):
    """For units of one column."""

    from_prior: float = 0.15
    """The share of an entrant's proposals that come from the slab, which bounds the weight of any."""
    rescaling: float = STRETCH
    _derived: int
    """The likelihood's version at which the walk's derivatives are its predictor's, or -1."""

    @lean
    def flip_and_tally(self, k: int, column: Vector, rng: np.random.Generator) -> None:
        inside = self.part.theta[k] != 0
        self.add_estimate(k, inside, self.flip(k, column, rng))

    @lean
    def flip(self, k: int, column: Vector, rng: np.random.Generator) -> float:
        """Offer unit k to enter or leave. Returns its probability given all else, the offered value among that."""
        part = self.part
        walk = self.walk
        likelihood = walk.likelihood
        rate = part.support.rate
        value = part.theta[k]
        inside = value != 0
        gain = 0.0
        if inside:
            gain = -walk.gain(column, -value, column, 0.0)
            walk.derive(walk.trial)
            self._derived = -1
        elif self._derived != likelihood.version:
            walk.derive(walk.eta)
            self._derived = likelihood.version
        mean, precision = entry_proposal(column, walk.slope, walk.curvature, rate)
        if not inside:
            if rng.random() < self.from_prior:
                value = math.copysign(rng.standard_exponential() / rate, rng.random() - 0.5)
            else:
                value = mean + rng.standard_normal() / math.sqrt(precision)
            gain = walk.gain(column, value, column, 0.0)
        odds = gain + _log_slab_over_proposal(value, mean, precision, rate, self.from_prior)
        odds += self.prior_odds(k, inside)
        if math.isnan(odds):
            return 1.0 if inside else 0.0
        taken = walk.accepts(-odds if inside else odds, rng)
        self.note(taken)
        if taken:
            part.theta[k] = 0.0 if inside else value
            self._size += -1 if inside else 1
        return 1 / (1 + math.exp(min(-odds, 600.0)))

    @lean
    def rescale(self, k: int, column: Vector, rng: np.random.Generator) -> None:
        """Multiply a member's coefficient by a factor."""
        value = self.part.theta[k]
        if value == 0:
            return
        log_factor = self.rescaling * rng.standard_normal()
        change = value * math.expm1(log_factor)
        prior = log_factor - self.part.support.rate * (abs(value + change) - abs(value))
        if self.walk.accepts(self.walk.gain(column, change, column, 0.0) + prior, rng):
            self.part.theta[k] += change


class RareFlips(SingleFlips):
    """For rare columns, at the cost of their carriers. A flat intercept makes up for the change in the other rows."""

    name = "exact flip of a rare column"
    from_prior = 0.5
    rescaling = 2 * STRETCH
    _carrier_walk: CarrierWalk
    _place: Shared[Indices]
    """(units,): each one's number among the rare columns, whose carriers lie end to end."""
    _starts: Shared[Indices]
    _rows: Shared[Indices]
    _values: Shared[Vector]
    _usual: Shared[Vector]
    """In units of the intercept's column."""

    def of(self, carriers: Mapping[int, Carriers], constant: float) -> Self:
        """Complete it with the carriers of each unit, and the value of the intercept's column."""
        self._carrier_walk = cast(CarrierWalk, self.walk)
        place = np.zeros(len(self._shares), np.int64)
        place[list(carriers)] = np.arange(len(carriers))
        self._place = place
        usual, rows, values = zip(*carriers.values(), strict=True)
        self._starts = np.cumsum([0, *map(len, rows)])
        self._rows = np.concatenate(rows)
        self._values = np.concatenate(values)
        self._usual = np.array(usual) / constant
        return self

    @lean
    def run(self, rng: np.random.Generator) -> None:
        part = self.part
        for k in range(len(part.theta)):
            place = self._place[part.units[k]]
            own = slice(self._starts[place], self._starts[place + 1])
            before = part.theta[k]
            self._carrier_walk.focus(self._rows[own])
            self._derived = -1
            for _ in range(self._sweeps):
                self.flip_and_tally(k, self._values[own], rng)
                self.rescale(k, self._values[own], rng)
            self._carrier_walk.release()
            self._source.model.effects[0] -= (part.theta[k] - before) * self._usual[place]


class ColumnFlips(SingleFlips):
    """For any columns. If there is time, members are also offered to stand-ins, and rescaled."""

    name = "exact flip of a column"
    columns: Matrix
    _reader: Shared[Reader]
    _swaps: bool
    _unrelated: float
    _room: Matrix

    def of(self, reader: Reader, swaps: bool, unrelated: float) -> Self:
        """Complete it. `unrelated` is the chance that a swap is tried between columns that are not much correlated."""
        self._reader = reader
        self._swaps = swaps
        self._unrelated = unrelated
        return self

    @compiled
    def run(self, rng: np.random.Generator) -> None:
        count = len(self.part.units)
        self._room = with_room(self._room, count, self._reader.rows)
        self.columns = columns = self._room[:count]
        self._reader.fetch(self.part.index, columns)
        self._derived = -1
        for _ in range(self._sweeps):
            for k in range(count):
                self.flip_and_tally(k, columns[k], rng)
            if self._swaps and self._size:
                self.swaps(rng)
            if self._sweeps > 1:
                for k in range(count):
                    self.rescale(k, columns[k], rng)

    @compiled
    def swaps(self, rng: np.random.Generator) -> None:
        """Take the members in a random order. Each has as many chances at a swap as there are units."""
        theta = self.part.theta
        columns = self.columns
        m, n = columns.shape
        lengths = np.empty(m)
        for k in range(m):
            lengths[k] = math.sqrt(dot(columns[k], columns[k], n))
        count = self._size
        members = np.zeros(count, np.int64)
        self.shuffle_members(members, rng)
        own = np.zeros((count, n))
        for j in range(count):
            add_to(own[j], 1.0, columns[members[j]])
        cross = np.zeros((count, m))
        self._reader.multiply(own, columns, False, 1.0, cross)
        for j in range(count):
            member = members[j]
            products = cross[j]
            for _ in range(m):
                other = int(rng.random() * m)
                correlation = products[other] / (lengths[member] * lengths[other])
                if theta[other] != 0 or not (abs(correlation) > RELATED or rng.random() < self._unrelated):
                    continue
                if self.swap(member, other, math.copysign(lengths[member] / lengths[other], correlation), rng):
                    member = other
                    for k in range(m):
                        products[k] = dot(columns[member], columns[k], n)

    @lean
    def swap(self, member: int, other: int, factor: float, rng: np.random.Generator) -> bool:
        """Offer a member's coefficient, times a factor, to another unit."""
        part = self.part
        theta = part.theta
        value = factor * theta[member]
        gain = self.walk.gain(self.columns[member], -theta[member], self.columns[other], value)
        gain += part.support.rate * (abs(theta[member]) - abs(value))
        if not self.walk.accepts(gain + math.log(abs(factor) * part.tilt[other] / part.tilt[member]), rng):
            return False
        theta[member] = 0.0
        theta[other] = value
        return True


class Intercepts(NamedTuple):
    """A model's first effects, if they are intercepts: their columns, (any, n), and their prior precision."""

    columns: Floats
    precision: float = 0.0


class Stretch(Move):
    """Multiplies the coefficients, the intercepts and any cut points by a factor, and divides a learned rate by it.

    Separated classes allow any such factor. Under a fixed rate, every unit must have one column.
    """

    name = "stretch of all coefficients"
    walk: Walk
    _source: RowSource
    _reader: Shared[Reader]
    _intercepts: Shared[Matrix]
    _precision: float
    _times: int
    _spread: float

    def __init__(
        self, walk: Walk, source: RowSource, reader: Reader, intercepts: Intercepts, times: int, spread: float
    ) -> None:
        self.walk = walk
        self._source = source
        self._reader = reader
        self._intercepts, self._precision = intercepts
        self._times = times
        self._spread = spread

    @compiled
    def step(self, rng: np.random.Generator) -> None:
        support = self._source.support
        model = self._source.model
        index = support.index
        if not len(index):
            return
        theta = np.empty(len(index))
        absolute = 0.0
        for k in range(len(index)):
            theta[k] = support.values[index[k]]
            absolute += abs(theta[k])
        fit = np.zeros(self._reader.rows)
        self._reader.add_fit(index, theta, fit)
        levels = len(self._intercepts)
        squares = self._precision * dot(model.effects, model.effects, levels)
        for k in range(levels):
            add_to(fit, model.effects[k], self._intercepts[k])
        shape, total = support.slab.rate_prior
        whole = 1.0
        self.walk.begin()
        for _ in range(self._times):
            log_factor = self._spread * rng.standard_normal()
            factor = math.exp(log_factor)
            if shape > 0:
                prior = -shape * log_factor - total * support.rate * (1 / factor - 1)
            else:
                prior = len(index) * log_factor - support.rate * whole * absolute * (factor - 1)
            prior += levels * log_factor - squares * whole**2 * (factor**2 - 1) / 2
            prior += self.walk.likelihood.stretch(log_factor)
            gain = self.walk.gain(fit, whole * (factor - 1), fit, 0.0)
            taken = self.walk.accepts(gain + prior, rng)
            self.note(taken)
            if taken:
                whole *= factor
                if shape > 0:
                    support.rate /= factor
            else:
                self.walk.likelihood.stretch(-log_factor)
        if whole == 1:
            return
        for number in index:
            support.values[number] *= whole
        for k in range(levels):
            model.effects[k] *= whole
        self._source.gather(index)
        self._source.add_fit(self._source.columns, theta, 1 - whole, model.unexplained)
        model.fresh = min(model.fresh, FACTORISED)
