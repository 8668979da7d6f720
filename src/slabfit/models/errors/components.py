"""Moving a mixture's components with the rows' clusters and signs summed out.

Given their rows, components that overlap can barely move. So fix only each cluster's first row, its anchor, in
some order of the rows. With masses g_k that are standard exponential, the Dirichlet process's law of the
partition is that of every other row choosing, in proportion to g, among the clusters anchored before it. Those
choices are independent, so they sum out exactly and no cluster can vanish.
"""

import math

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.jit.compiler import finite_kernel, kernel
from slabfit.jit.kernels.special import LEAST_DENSITY, UNREACHED, exp_negative, log_positive
from slabfit.models.errors.clusters import COUNT, DF, LOCATION, SIGMA2, VARIANCE, Hyper, sigma2_prior


@finite_kernel
def _fill(heights: Floats, errors: Floats, own: Ints, k: int, location: float, variance: float, df: float) -> None:
    """Component k's mirrored density at each error, up to a constant, or zero where the row may not use it.

    `own[i]` is k at k's anchor, and otherwise minus the number of anchors before row i.
    """
    front = 1 / math.sqrt(variance)
    half = 0.5 / variance
    if df > 0:
        for i in range(len(errors)):
            left = (errors[i] - location) ** 2
            right = (errors[i] + location) ** 2
            power = -(df + 1) / 2
            unit = 1 / (df * variance)
            heights[i] = exp_negative(power * log_positive(1 + left * unit))
            heights[i] += exp_negative(power * log_positive(1 + right * unit))
    else:
        for i in range(len(errors)):
            left = (errors[i] - location) ** 2
            right = (errors[i] + location) ** 2
            heights[i] = exp_negative(-half * left) + exp_negative(-half * right)
    for i in range(len(errors)):
        heights[i] = front * heights[i] if own[i] == k or own[i] < -k else 0.0


@finite_kernel
def _log_likelihood(table: Floats, masses: Floats, total: Floats) -> float:
    """Also holds the prior of the log masses: the anchors' factors of g cancel its Jacobian."""
    n = len(total)
    mass = 0.0
    for i in range(n):
        total[i] = 1e-290
    for k in range(len(masses)):
        mass += masses[k]
        for i in range(n):
            total[i] += masses[k] * table[k, i]
    result = -mass - (n - len(masses)) * math.log(mass)
    least = 1.0
    for i in range(n):
        result = result + log_positive(total[i])
        least = min(least, total[i])
    return result if least > LEAST_DENSITY else UNREACHED


@kernel
def _log_prior(atoms: Floats, sigma2: float, hyper: Hyper) -> float:
    """Of log sigma^2, the locations and, where they differ, the log variances."""
    total = sigma2_prior(sigma2, atoms, atoms.shape[1], hyper)
    for k in range(atoms.shape[1]):
        if abs(atoms[LOCATION, k]) >= hyper.bound or atoms[VARIANCE, k] < hyper.least:
            return -math.inf
        if hyper.location_sd > 0:
            total -= (atoms[LOCATION, k] / hyper.location_sd) ** 2 / 2
        total -= hyper.spread_shape * math.log(atoms[VARIANCE, k])
    return total


@kernel
def move_components(
    errors: Floats, label: Ints, atoms: Floats, used: int, shape: Floats, hyper: Hyper, rounds: int,
    rng: np.random.Generator,
) -> None:  # fmt: skip
    """Metropolis steps on each component's mass, location and variance, then new clusters for the rows.

    Arguments are as for `update_mixture`, and are updated in place. Signs and weights are left stale.
    """
    n = len(errors)
    first = int(rng.random() * len(errors))
    ordered = np.empty(n)
    own = np.empty(n, np.int64)
    place = np.full(used, -1)
    now = np.empty((3, used))
    trial = np.empty((3, used))
    anchors = 0
    for i in range(n):
        row = (first + i) % n
        ordered[i] = errors[row]
        own[i] = -anchors
        if place[label[row]] < 0:
            own[i] = place[label[row]] = anchors
            now[COUNT, anchors] = rng.standard_gamma(atoms[COUNT, label[row]])
            now[LOCATION, anchors] = atoms[LOCATION, label[row]]
            now[VARIANCE, anchors] = atoms[VARIANCE, label[row]]
            anchors += 1
    # The draws above have the right shares, but the total of `used` standard exponentials is gamma too.
    factor = rng.standard_gamma(float(used)) / now[COUNT].sum()
    for k in range(used):
        now[COUNT, k] *= factor
    table = np.empty((used, n))
    total = np.empty(n)
    df = shape[DF]
    for k in range(used):
        _fill(table[k], ordered, own, k, now[LOCATION, k], now[VARIANCE, k], df)
    height = _log_likelihood(table, now[COUNT], total)
    if height == UNREACHED:
        return
    height += _log_prior(now, shape[SIGMA2], hyper)

    for turn in range(3 * used * rounds):
        k = turn // 3 % used
        kind = turn % 3
        mass = 0.0
        for j in range(used):
            mass += now[COUNT, j]
            for field in range(3):
                trial[field, j] = now[field, j]
        step = rng.standard_normal() * 4.0 ** -rng.random()
        narrow = step * min(1.0, 3 / math.sqrt(n * now[COUNT, k] / mass))
        sigma2 = shape[SIGMA2]
        jacobian = 0.0
        low = k
        high = k + 1
        if kind == 0:
            trial[COUNT, k] *= math.exp(2 * step)
            high = low
        elif hyper.spread_shape > 0:
            # In polar form, the radius is what the data fix and the angle is what they leave open.
            radius = math.sqrt(now[LOCATION, k] ** 2 + now[VARIANCE, k])
            angle = math.asin(now[LOCATION, k] / radius) + (step if kind == 2 else 0.0)
            growth = math.exp(narrow) if kind == 1 else 1.0
            if abs(angle) >= math.pi / 2:
                continue
            trial[LOCATION, k] = growth * radius * math.sin(angle)
            trial[VARIANCE, k] = (growth * radius * math.cos(angle)) ** 2
            jacobian = 2 * math.log(growth) - math.log(trial[VARIANCE, k] / now[VARIANCE, k]) / 2
        elif kind == 1:
            trial[LOCATION, k] += 2 * narrow * math.sqrt(sigma2)
        else:
            # Trade the common variance against all the locations' spread, keeping the sum.
            between = 0.0
            for j in range(used):
                between += now[COUNT, j] / mass * now[LOCATION, j] ** 2
            sigma2 *= math.exp(step)
            ratio = (between + shape[SIGMA2] - sigma2) / between
            if not 0 < ratio < 1e100:
                continue
            for j in range(used):
                trial[LOCATION, j] = now[LOCATION, j] * math.sqrt(ratio)
                trial[VARIANCE, j] = sigma2
            jacobian = (used / 2 - 1) * math.log(ratio)
            low = 0
            high = used
        proposed = _log_prior(trial, sigma2, hyper)
        if proposed > -math.inf:
            for j in range(low, high):
                _fill(table[j], ordered, own, j, trial[LOCATION, j], trial[VARIANCE, j], df)
            proposed += _log_likelihood(table, trial[COUNT], total)
            if math.log(1 - rng.random()) < proposed - height + jacobian:
                now, trial, height, shape[SIGMA2] = trial, now, proposed, sigma2
            else:
                for j in range(low, high):
                    _fill(table[j], ordered, own, j, now[LOCATION, j], now[VARIANCE, j], df)

    _log_likelihood(table, now[COUNT], total)
    for k in range(used):
        atoms[COUNT, k] = 0.0
        atoms[LOCATION, k] = now[LOCATION, k]
        atoms[VARIANCE, k] = now[VARIANCE, k]
    for i in range(n):
        k = max(own[i], 0)
        point = rng.random() * total[i]
        while k < -own[i] - 1 and point >= now[COUNT, k] * table[k, i]:
            point -= now[COUNT, k] * table[k, i]
            k += 1
        label[(first + i) % n] = k
        atoms[COUNT, k] += 1
