"""Metropolis moves of the support on a family's own likelihood, given the effects.

Latent rows adapt to the current support and hold it in place, above all where the classes are nearly separated or a
column carries few events. These moves have the latent rows summed out.
"""

import math

import numpy as np

from slabfit import constants
from slabfit.arrays import Floats, Vector
from slabfit.families.likelihood import Likelihood
from slabfit.kernels.compiler import lean_kernel
from slabfit.kernels.products import add_to, dot
from slabfit.kernels.structs import Struct, compiled, lean
from slabfit.moves.tuning import Plan
from slabfit.regression.rows import RowSource
from slabfit.selection.support import Part

FROM_PRIOR = 0.15
"""The share of an entrant's proposals that come from the slab, which bounds the weight of any."""
STRETCH = 0.3
"""The standard deviation of the logarithm of a factor on all the coefficients."""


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
    sweeps: int
    swaps: float
    """Attempts in a sweep, for each unit."""
    _now: _Point
    _trial: _Point
    _size: int

    def __init__(self, likelihood: Likelihood, source: RowSource, part: Part, plan: Plan) -> None:
        self.likelihood, self.source, self.part, rows = likelihood, source, part, source.reader.rows
        affordable = constants.FLIP_ROWS * plan.effort / rows
        self.sweeps, self.swaps = int(np.clip(affordable / 2, 1, constants.MOST_SWEEPS)), min(affordable / 2, 1.0)
        self._now, self._trial = _Point(rows), _Point(rows)

    @compiled
    def run(self, eta: Vector, rng: np.random.Generator) -> None:
        """Update the part's coefficients, which give the linear predictor `eta`."""
        now, theta = self._now, self.part.theta
        self.estimates, self._size = np.zeros(len(theta)), 0
        for value in theta:
            self._size += value != 0
        for i in range(len(eta)):
            now.eta[i] = eta[i]
        now.height = self.likelihood.marginal(now.eta, now.slope, now.curvature)
        for _ in range(self.sweeps):
            for k in range(len(theta)):
                self.estimates[k] += self.toggle(k, rng) / self.sweeps
            for _ in range(int(self.swaps * len(theta))):
                self.swap(rng)
            self.stretch(rng)

    @lean
    def _try(self, column: Vector, change: float, other: Vector, other_change: float) -> float:
        """The gain in log likelihood from adding multiples of two columns."""
        trial, eta, moved = self._trial, self._now.eta, self._trial.eta
        for i in range(len(eta)):
            moved[i] = eta[i] + change * column[i] + other_change * other[i]
        trial.height = self.likelihood.marginal(moved, trial.slope, trial.curvature)
        return trial.height - self._now.height

    @compiled
    def accepts(self, log_ratio: float, rng: np.random.Generator) -> bool:
        """Metropolis's choice between the last trial and the present."""
        if not log_ratio > -rng.standard_exponential():
            return False
        now, trial = self._now, self._trial
        now.eta, now.slope, now.curvature = trial.eta.copy(), trial.slope.copy(), trial.curvature.copy()
        now.height = trial.height
        return True

    @lean
    def toggle(self, k: int, rng: np.random.Generator) -> float:
        """Offer unit k to enter or leave. Returns its probability given all else, the offered value among that."""
        part, column, rate = self.part, self.source.columns[k], self.part.support.rate
        value, inside, out = part.theta[k], part.theta[k] != 0, self._now
        gain = 0.0
        if inside:
            gain, out = -self._try(column, -value, column, 0.0), self._trial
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

    @lean
    def swap(self, rng: np.random.Generator) -> None:
        """Offer a member's coefficient to any other unit, rescaled to the length of its column."""
        part, columns, theta, n = self.part, self.source.columns, self.part.theta, len(self._now.eta)
        place, leaver, entrant = int(rng.random() * self._size), 0, int(rng.random() * len(theta))
        if not self._size or theta[entrant] != 0:
            return
        while place > 0 or theta[leaver] == 0:
            place, leaver = place - (theta[leaver] != 0), leaver + 1
        lost, won = columns[leaver], columns[entrant]
        factor = math.sqrt(dot(lost, lost, n) / dot(won, won, n))
        value = theta[leaver] * (factor if dot(lost, won, n) >= 0 else -factor)
        gain = self._try(lost, -theta[leaver], won, value) + part.support.rate * (abs(theta[leaver]) - abs(value))
        if self.accepts(gain + math.log(factor * part.tilt[entrant] / part.tilt[leaver]), rng):
            theta[leaver], theta[entrant] = 0.0, value

    @compiled
    def stretch(self, rng: np.random.Generator) -> None:
        """Multiply the coefficients by one factor, and divide a learned rate by it. Separated classes allow any."""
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
        if self.accepts(self._try(fit, factor - 1, fit, 0.0) + prior, rng):
            part.support.rate = rate / factor if shape > 0 else rate
            for k in range(len(theta)):
                theta[k] *= factor
