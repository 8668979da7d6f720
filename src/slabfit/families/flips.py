"""Metropolis moves of the support on a family's own likelihood, given the effects.

Latent rows adapt to the current support and hold it in place, above all where the classes are nearly separated or a
column carries few events. These moves have the latent rows summed out.
"""

import math

import numpy as np

from slabfit import constants
from slabfit.arrays import Floats, Matrix, Vector
from slabfit.constants import RELATED
from slabfit.families.likelihood import Likelihood
from slabfit.kernels.compiler import lean_kernel
from slabfit.kernels.products import add_products, add_to, dot, with_room
from slabfit.kernels.structs import Struct, compiled, lean
from slabfit.moves.tuning import Plan
from slabfit.regression.rows import RowSource
from slabfit.selection.support import Part

FROM_PRIOR = 0.15
"""The share of an entrant's proposals that come from the slab, which bounds the weight of any."""
STRETCH = 0.4
"""The standard deviation of the logarithm of a factor on one coefficient, or on all."""


@lean_kernel
def entry_proposal(column: Floats, slope: Floats, curvature: Floats, rate: float) -> tuple[float, float]:
    """The mean and the precision of a normal for a coefficient that is now zero.

    It is Newton's step, bent as if the curvature changed exponentially. Plain Newton overshoots on a rare column.
    """
    pull, information, third = 0.0, rate * rate / 2, 0.0
    for i in range(len(column)):
        weighted = curvature[i] * column[i] * column[i]
        pull, information, third = pull + slope[i] * column[i], information + weighted, third + weighted * column[i]
    step = pull / information
    growth = max(step * third / information, -0.7)
    return step * (math.log1p(growth) / growth if abs(growth) > 1e-6 else 1.0), 0.7 * information * (1 + growth)


@lean_kernel
def _log_slab_over_proposal(value: float, mean: float, precision: float, rate: float) -> float:
    normal = (math.log(precision / (2 * math.pi)) - precision * (value - mean) ** 2) / 2
    gap = normal - math.log(rate / 2) + rate * abs(value)
    return -max(gap, 0.0) - math.log(FROM_PRIOR * math.exp(-max(gap, 0.0)) + (1 - FROM_PRIOR) * math.exp(min(gap, 0.0)))


class _Point(Struct):
    """A linear predictor, and the log likelihood and its derivatives there."""

    eta: Vector
    slope: Vector
    curvature: Vector
    height: float
    derived: bool
    """Whether the derivatives are up to date."""

    def __init__(self, rows: int) -> None:
        self.eta, self.slope, self.curvature = np.zeros((3, rows))


class Flips(Struct):
    """For a part whose units are single columns.

    Attributes:
        estimates: (m,): of the inclusion probabilities, unbiased, from the last `run`.
    """

    likelihood: Likelihood
    source: RowSource
    part: Part
    estimates: Vector
    chance: float
    ran: bool
    """The share of the blocks in which it runs, and whether it did in this one."""
    sweeps: int
    unrelated: float
    """The chance that a swap is tried between two columns that are not much correlated."""
    _now: _Point
    _trial: _Point
    _size: int
    _room: Matrix

    def __init__(self, likelihood: Likelihood, source: RowSource, part: Part, plan: Plan) -> None:
        self.likelihood, self.source, self.part, rows = likelihood, source, part, source.reader.rows
        affordable = constants.FLIP_ROWS * plan.effort / rows
        self.sweeps, self.unrelated = (
            int(np.clip(affordable / 2, 1, constants.MOST_SWEEPS)),
            min((affordable / 12) ** 2, 1.0),
        )
        self.chance = float(np.clip(constants.TALL / rows, constants.LEAST_FLIPPED, 1))
        self._now, self._trial = _Point(rows), _Point(rows)

    @compiled
    def run(self, eta: Vector, rng: np.random.Generator) -> None:
        """Update the part's coefficients, which give the linear predictor `eta`."""
        now, theta = self._now, self.part.theta
        self.estimates, self._size = np.zeros(len(theta)), 0
        lengths, columns = np.empty(len(theta)), self.source.columns
        for k in range(len(theta)):
            self._size, lengths[k] = self._size + (theta[k] != 0), math.sqrt(dot(columns[k], columns[k], len(eta)))
        for i in range(len(eta)):
            now.eta[i] = eta[i]
        now.height, now.derived = self.likelihood.marginal(now.eta, now.slope, now.curvature), True
        for _ in range(self.sweeps):
            for k in range(len(theta)):
                self.estimates[k] += self.toggle(k, rng) / self.sweeps
            if self._size:
                self.swaps(lengths, rng)
            for k in range(len(theta) if self.sweeps > 1 else 0):
                self.rescale(k, rng)
            for _ in range(self.sweeps):
                self.stretch(rng)

    @lean
    def _try(self, column: Vector, change: float, other: Vector, other_change: float) -> float:
        """The gain in log likelihood from adding multiples of two columns."""
        trial, eta, moved = self._trial, self._now.eta, self._trial.eta
        for i in range(len(eta)):
            moved[i] = eta[i] + change * column[i] + other_change * other[i]
        trial.height = self.likelihood.height(moved, trial.slope, trial.curvature)
        return trial.height - self._now.height

    @lean
    def accepts(self, log_ratio: float, rng: np.random.Generator) -> bool:
        """Metropolis's choice between the last trial and the present."""
        if not log_ratio > -rng.standard_exponential():
            return False
        now, eta, moved = self._now, self._now.eta, self._trial.eta
        for i in range(len(eta)):
            eta[i] = moved[i]
        now.height, now.derived = self._trial.height, False
        return True

    @lean
    def toggle(self, k: int, rng: np.random.Generator) -> float:
        """Offer unit k to enter or leave. Returns its probability given all else, the offered value among that."""
        part, column, rate = self.part, self.source.columns[k], self.part.support.rate
        value, inside, out = part.theta[k], part.theta[k] != 0, self._now
        if inside:
            out, eta, moved = self._trial, self._now.eta, self._trial.eta
            for i in range(len(eta)):
                moved[i] = eta[i] - value * column[i]
        if inside or not out.derived:
            out.height, out.derived = self.likelihood.marginal(out.eta, out.slope, out.curvature), True
        gain = self._now.height - out.height
        mean, precision = entry_proposal(column, out.slope, out.curvature, rate)
        if not inside:
            if rng.random() < FROM_PRIOR:
                value = math.copysign(rng.standard_exponential() / rate, rng.random() - 0.5)
            else:
                value = mean + rng.standard_normal() / math.sqrt(precision)
            gain = self._try(column, value, column, 0.0)
        odds = gain + _log_slab_over_proposal(value, mean, precision, rate)
        odds += part.log_ratio[self._size - inside] + math.log(part.tilt[k])
        if math.isnan(odds):
            return 1.0 * inside
        if self.accepts(-odds if inside else odds, rng):
            part.theta[k], self._size = 0.0 if inside else value, self._size + 1 - 2 * inside
        return 1 / (1 + math.exp(min(-odds, 600.0)))

    @compiled
    def swaps(self, lengths: Vector, rng: np.random.Generator) -> None:
        """Take the members in a random order. Each has as many chances at a swap as there are units."""
        theta, columns, m = self.part.theta, self.source.columns, len(self.part.theta)
        members, count = np.zeros(self._size, np.int64), 0
        for k in range(m):
            if theta[k] != 0:
                place = int(rng.random() * (count + 1))
                members[count], count = members[place], count + 1
                members[place] = k
        self._room = with_room(self._room, count, columns.shape[1])
        own, cross = self._room[:count], np.zeros((count, m))
        for j in range(count):
            row, given = own[j], columns[members[j]]
            for i in range(len(row)):
                row[i] = given[i]
        add_products(own, columns, False, 1.0, cross)
        for j in range(count):
            member, products = members[j], cross[j]
            for _ in range(m):
                other = int(rng.random() * m)
                correlation = products[other] / (lengths[member] * lengths[other])
                if theta[other] != 0 or not (abs(correlation) > RELATED or rng.random() < self.unrelated):
                    continue
                if self.swap(member, other, math.copysign(lengths[member] / lengths[other], correlation), rng):
                    member = other
                    for k in range(m):
                        products[k] = dot(columns[member], columns[k], columns.shape[1])

    @lean
    def swap(self, member: int, other: int, factor: float, rng: np.random.Generator) -> bool:
        """Offer a member's coefficient, times a factor, to another unit."""
        part, columns, theta = self.part, self.source.columns, self.part.theta
        value = factor * theta[member]
        gain = self._try(columns[member], -theta[member], columns[other], value)
        gain += part.support.rate * (abs(theta[member]) - abs(value))
        if not self.accepts(gain + math.log(abs(factor) * part.tilt[other] / part.tilt[member]), rng):
            return False
        theta[member], theta[other] = 0.0, value
        return True

    @lean
    def rescale(self, k: int, rng: np.random.Generator) -> None:
        """Multiply a member's coefficient by a factor."""
        value, column = self.part.theta[k], self.source.columns[k]
        if value != 0:
            log_factor = STRETCH * rng.standard_normal()
            change = value * math.expm1(log_factor)
            prior = log_factor - self.part.support.rate * (abs(value + change) - abs(value))
            if self.accepts(self._try(column, change, column, 0.0) + prior, rng):
                self.part.theta[k] += change

    @compiled
    def stretch(self, rng: np.random.Generator) -> None:
        """Multiply the coefficients and a flat intercept by one factor, and divide a learned rate by it.

        Separated classes allow any such factor.
        """
        if not self._size:
            return
        part, theta, fit, total = self.part, self.part.theta, np.zeros(len(self._now.eta)), 0.0
        for k in range(len(theta)):
            if theta[k] != 0:
                add_to(fit, theta[k], self.source.columns[k])
                total += abs(theta[k])
        log_factor, rate, shape = STRETCH * rng.standard_normal(), part.support.rate, part.rate_prior[0]
        factor = math.exp(log_factor)
        if shape > 0:
            prior = -shape * log_factor - part.rate_prior[1] * rate * (1 / factor - 1)
        else:
            prior = self._size * log_factor - rate * total * (factor - 1)
        model = self.source.model
        level = self.likelihood.has_level and len(model.system.own) > 0 and model.system.prior[0] == 0
        if level:
            add_to(fit, model.effects[0], model.system.own[0])
        if self.accepts(self._try(fit, factor - 1, fit, 0.0) + prior + level * log_factor, rng):
            if level:
                model.effects[0] *= factor
            part.support.rate = rate / factor if shape > 0 else rate
            for k in range(len(theta)):
                theta[k] *= factor
