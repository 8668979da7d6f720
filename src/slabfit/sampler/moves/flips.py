"""Metropolis moves of the support with the rows' latent weights or clusters summed out.

The latent variables adapt to the current support and hold it in place: given them, a member looks far better
than its stand-ins. Without them, row i has the density

    sum over k of masses[k, i] * (f((e - location_k) / scale_k) + f((e + location_k) / scale_k)),

where f is the kernel of a normal density or, if `df` is positive, of a Student t.
"""

import math

import numpy as np

from slabfit.base.arrays import Floats, Matrix, Vector
from slabfit.jit.compiler import finite_kernel, kernel, lean_kernel
from slabfit.jit.kernels.products import plain_products
from slabfit.jit.kernels.special import LEAST_DENSITY, UNREACHED, choose, exp_negative, log_positive
from slabfit.jit.structs import compiled
from slabfit.sampler import constants
from slabfit.sampler.constants import RARE, RELATED, SWAPS
from slabfit.sampler.moves.schedule import Collapsed
from slabfit.sampler.moves.tuning import Plan
from slabfit.sampler.regression.rows import RowSource
from slabfit.sampler.selection.support import Part


@finite_kernel
def student_log_kernel(errors: Floats, variance: float, df: float) -> float:
    """The sum of -(df + 1) / 2 * log(1 + e^2 / (df * variance))."""
    total = 0.0
    unit = 1 / (df * variance)
    for i in range(len(errors)):
        total += log_positive(1 + errors[i] * errors[i] * unit)
    return -(df + 1) / 2 * total


@finite_kernel
def _add_side(errors: Floats, masses: Floats, location: float, variance: float, df: float, out: Floats) -> None:
    """Add one side of one component to each row's density, `out[0]`, and to minus its slope, `out[1]`."""
    density = out[0]
    slope = out[1]
    if df > 0:
        for i in range(len(errors)):
            gap = errors[i] - location
            spread = 1 + gap * gap / (df * variance)
            height = masses[i] * exp_negative(-(df + 1) / 2 * log_positive(spread))
            density[i] += height
            slope[i] += height * gap * (df + 1) / (df * variance * spread)
    else:
        for i in range(len(errors)):
            gap = errors[i] - location
            height = masses[i] * exp_negative(-gap * gap / (2 * variance))
            density[i] += height
            slope[i] += height * gap / variance


@finite_kernel
def _log_likelihood(errors: Floats, masses: Floats, atoms: Floats, df: float, work: Floats) -> float:
    """Up to a constant. Leaves the score, minus its derivative in each error, in `work[1]`."""
    density = work[0]
    score = work[1]
    if df > 0 and len(masses) == 1 and atoms[0, 0] == 0:
        for i in range(len(errors)):
            score[i] = (df + 1) * errors[i] / (df * atoms[1, 0] + errors[i] * errors[i])
        return student_log_kernel(errors, atoms[1, 0], df)
    for i in range(len(errors)):
        density[i] = 1e-290
        score[i] = 0.0
    for k in range(len(masses)):
        _add_side(errors, masses[k], atoms[0, k], atoms[1, k], df, work)
        _add_side(errors, masses[k], -atoms[0, k], atoms[1, k], df, work)
    total = 0.0
    least = 1.0
    for i in range(len(errors)):
        total += log_positive(density[i])
        least = min(least, density[i])
        score[i] /= density[i]
    return total if least > LEAST_DENSITY else UNREACHED


@kernel
def within_reach(errors: Floats, masses: Floats, atoms: Floats, df: float) -> bool:
    """Whether every row is near enough to some component for `flip` and `draw_sides` to be exact."""
    return _log_likelihood(errors, masses, atoms, df, np.empty((2, len(errors)))) > UNREACHED


@lean_kernel
def _scoring_step(column: Floats, squares: float, score: Floats) -> tuple[float, float]:
    """The mean and precision of an entrant's proposal: one step of Fisher scoring from zero."""
    pull = information = 0.0
    for i in range(len(score)):
        pull += column[i] * score[i]
        information += score[i] * score[i]
    precision = max(information / len(score) * squares, 1e-100)
    return pull / precision, 0.7 * precision


@lean_kernel
def _absorbing_step(column: Floats, errors: Floats, variance: float) -> tuple[float, float]:
    """The mean and precision of a proposal that fits one row: of those where the column is large, the wildest."""
    top = 0
    largest = -1.0
    for i in range(len(errors)):
        if abs(column[i] ** 3 * errors[i]) > largest:
            top = i
            largest = abs(column[i] ** 3 * errors[i])
    square = max(column[top] ** 2, 1e-100)
    return errors[top] * column[top] / square, 0.5 * square / variance


@lean_kernel
def _propose(
    column: Floats, squares: float, errors: Floats, score: Floats, variance: float, value: float,
    rng: np.random.Generator,
) -> tuple[float, float]:  # fmt: skip
    """An entrant's coefficient, drawn unless `value` is given, and the log density of its proposal.

    A wild row has almost no score, so a rare column would never be offered the coefficient that absorbs it. Such a
    column gets that offer half of the time.
    """
    highest = 0.0
    for i in range(len(column)):
        highest = max(highest, column[i] ** 2)
    mean, precision = other, firmness = _scoring_step(column, squares, score)
    if highest > RARE * squares:
        other, firmness = _absorbing_step(column, errors, variance)
    if value == 0:
        normal = rng.standard_normal()
        first = rng.random() < 0.5
        value = mean + normal / math.sqrt(precision) if first else other + normal / math.sqrt(firmness)
    one = math.log(precision) - precision * (value - mean) ** 2
    two = math.log(firmness) - firmness * (value - other) ** 2
    return value, (max(one, two) - math.log(8 * math.pi)) / 2 + math.log1p(math.exp(-abs(one - two) / 2))


@kernel
def _affinities(cross: Floats) -> tuple[Floats, Floats]:
    """Symmetric weights for choosing a swap, (m, m), and each row's sum."""
    weights = np.zeros(cross.shape)
    totals = np.zeros(len(cross))
    for j in range(len(cross)):
        for k in range(len(cross)):
            square = cross[j, k] ** 2 / max(cross[j, j] * cross[k, k], 1e-300)
            weights[j, k] = square * square if j != k and square > RELATED**2 else 0.0
            totals[j] += weights[j, k]
    return weights, totals


class Flips(Collapsed):
    """The base of such a move, for one response. Its `step` must `flip`, and then draw the latent variables again."""

    name = "flip, with latent scales summed out"
    attempts: float
    masses: Matrix
    atoms: Matrix
    """(2, components): the locations and the squared scales."""
    df: float

    def __init__(self, source: RowSource, part: Part, plan: Plan) -> None:
        super().__init__(source, part, plan)
        self.attempts = constants.FLIPS * plan.effort
        self.masses = np.ones((1, source.reader.rows))
        self.atoms = np.zeros((2, 1))

    @compiled
    def flip(self, errors: Vector, rng: np.random.Generator) -> None:
        """Update the part's coefficients and the errors. In a swap, a stand-in takes over a coefficient, rescaled."""
        self.source.scale_columns()
        part = self.part
        columns = self.source.scaled
        masses = self.masses
        atoms = self.atoms
        df = self.df
        theta = part.theta
        tilt = part.tilt
        log_ratio = part.log_ratio
        rate = part.support.rate
        m, n = columns.shape
        cross = plain_products(columns)
        affinity, totals = _affinities(cross)
        now = errors.copy()
        trial = np.empty(n)
        work = np.empty((2, n))
        trial_work = np.empty((2, n))
        height = _log_likelihood(now, masses, atoms, df, work)
        inside = np.zeros(m)
        size = 0
        for k in range(m):
            inside[k] = theta[k] != 0
            size += theta[k] != 0
        for _ in range(math.ceil(self.attempts * m / len(masses))):
            leaver = -1
            entrant = -1
            k = int(rng.random() * m)
            if rng.random() < SWAPS:
                leaver = choose(inside, rng.random() * size)
                entrant = choose(affinity[leaver], rng.random() * totals[leaver]) if size else -1
                if entrant < 0 or inside[entrant]:
                    continue
                stretch = math.sqrt(cross[leaver, leaver] / cross[entrant, entrant])
                value = theta[leaver] * math.copysign(stretch, cross[leaver, entrant])
                gain = math.log(stretch * totals[leaver] / totals[entrant] * tilt[entrant] / tilt[leaver])
            elif inside[k]:
                leaver = k
                value = 0.0
                gain = -log_ratio[size - 1] - math.log(tilt[k] * rate / 2)
            else:
                value, density = _propose(columns[k], cross[k, k], now, work[1], atoms[1, 0], 0.0, rng)
                entrant = k
                gain = log_ratio[size] + math.log(tilt[k] * rate / 2) - density
            gone = theta[leaver] if leaver >= 0 else 0.0
            lost = columns[leaver]
            won = columns[entrant]
            for i in range(n):
                trial[i] = now[i] + gone * lost[i] - value * won[i]
            proposed = _log_likelihood(trial, masses, atoms, df, trial_work)
            if entrant < 0:
                gain += _propose(lost, cross[leaver, leaver], trial, trial_work[1], atoms[1, 0], gone, rng)[1]
            taken = math.log(1 - rng.random()) < proposed - height + gain + rate * (abs(gone) - abs(value))
            self.note(taken)
            if taken:
                now, trial, work, trial_work, height = trial, now, trial_work, work, proposed
                if leaver >= 0:
                    theta[leaver] = 0.0
                    inside[leaver] = 0.0
                    size -= 1
                if entrant >= 0:
                    theta[entrant] = value
                    inside[entrant] = 1.0
                    size += 1
        for i in range(n):
            errors[i] = now[i]


@kernel
def draw_sides(errors: Floats, masses: Floats, atoms: Floats, df: float, rng: np.random.Generator) -> np.ndarray:
    """For each row, twice the number of its component, plus one if it belongs to the mirror image."""
    n = len(errors)
    sides = np.zeros(n, np.int64)
    work = np.zeros((2, n))
    before = np.zeros(n)
    for side in range(2 * len(masses)):
        k = side // 2
        _add_side(errors, masses[k], atoms[0, k] * (1 - 2 * (side % 2)), atoms[1, k], df, work)
        for i in range(n):
            if masses[k, i] > 0 and rng.random() * work[0, i] >= before[i]:
                sides[i] = side
            before[i] = work[0, i]
    return sides
