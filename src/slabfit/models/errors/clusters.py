"""Updating a symmetrised Dirichlet-process mixture, with no truncation (Neal's algorithm 8).

`atoms` has one column for each cluster in use, with the rows COUNT, LOCATION and VARIANCE. `shape` holds the
common variance sigma^2, the concentration and the components' degrees of freedom (0 for normal components).
"""

import math

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.jit.compiler import kernel, lean_kernel
from slabfit.jit.kernels.special import MOST_TRIES, draw_variance
from slabfit.jit.structs import Struct

COUNT, LOCATION, VARIANCE = range(3)
SIGMA2, CONCENTRATION, DF = range(3)
SPARE = 2
"""Fresh components offered to each row."""


class Hyper(Struct):
    """The prior, in the sampler's units."""

    shape: float
    """With `rate` and `scale`: v = sigma^power has density v^(shape - 1) exp(-rate v - scale / v)."""
    rate: float
    scale: float
    power: float
    least: float
    """The floor under every variance; `most` is the ceiling on sigma^2."""
    most: float
    location_sd: float
    """A fixed standard deviation of the locations, or 0 for `location_ratio` times sigma."""
    location_ratio: float
    bound: float
    spread_shape: float
    """With `spread_scale`: the inverse gamma on variance / sigma^2, or 0 if all variances are sigma^2."""
    spread_scale: float
    mass_shape: float
    """With `mass_rate`: the concentration's gamma prior, or 0 if it is fixed."""
    mass_rate: float
    df_shape: float
    df_rate: float

    def __init__(self, *values: float) -> None:
        for name, value in zip(Hyper.__annotations__, values, strict=True):
            setattr(self, name, value)


@lean_kernel
def draw_atom(atoms: Floats, k: int, sigma2: float, hyper: Hyper, rng: np.random.Generator) -> None:
    """Fill column k from the base measure."""
    sd = hyper.location_sd + hyper.location_ratio * math.sqrt(sigma2)
    for _ in range(MOST_TRIES):
        if hyper.bound > sd:
            location = sd * rng.standard_normal()
            accepted = abs(location) < hyper.bound
        else:
            location = hyper.bound * (2 * rng.random() - 1)
            accepted = rng.random() < math.exp(-0.5 * (location / sd) ** 2)
        if accepted:
            break
    else:
        location = math.nan
    ratio = hyper.spread_scale / rng.standard_gamma(hyper.spread_shape) if hyper.spread_shape > 0 else 1.0
    atoms[COUNT, k] = 0.0
    atoms[LOCATION, k] = location
    atoms[VARIANCE, k] = sigma2 * ratio


@lean_kernel
def _log_kernel(z2: float, df: float) -> float:
    return -(df + 1) / 2 * math.log1p(z2 / df) if df > 0 else -z2 / 2


@kernel
def _reassign(
    errors: Floats, label: Ints, sign: Floats, atoms: Floats, used: int, shape: Floats, hyper: Hyper,
    rng: np.random.Generator,
) -> int:  # fmt: skip
    """Redraw each row's cluster and sign. Returns the new number of clusters.

    The spare components are kept from row to row (Favaro and Teh's reuse): a cluster that empties replaces
    one of them at random, and one that is taken is replaced from the base measure.
    """
    weight = np.empty(2 * atoms.shape[1])
    for k in range(used, used + SPARE):
        draw_atom(atoms, k, shape[SIGMA2], hyper, rng)
    for i in range(len(errors)):
        own = label[i]
        atoms[COUNT, own] -= 1
        if atoms[COUNT, own] == 0:
            spare = used + int(rng.random() * SPARE)
            last = used - 1
            for row in range(3):
                atoms[row, spare] = atoms[row, own]
                atoms[row, own] = atoms[row, last]
                atoms[row, last] = atoms[row, last + SPARE]
            for other in range(len(errors)):
                if label[other] == last:
                    label[other] = own
            used = last
        top = -1e300
        for k in range(used + SPARE):
            for side in range(2):
                z2 = (errors[i] - (1 - 2 * side) * atoms[LOCATION, k]) ** 2 / atoms[VARIANCE, k]
                weight[2 * k + side] = _log_kernel(z2, shape[DF]) if atoms[VARIANCE, k] >= hyper.least else -1e300
                top = max(top, weight[2 * k + side])
        total = 0.0
        for k in range(used + SPARE):
            mass = (atoms[COUNT, k] if k < used else shape[CONCENTRATION] / SPARE) / math.sqrt(atoms[VARIANCE, k])
            for side in range(2):
                gap = weight[2 * k + side] - top
                total += mass * math.exp(gap) if gap > -60 else 0.0
                weight[2 * k + side] = total
        point = rng.random() * total
        chosen = 0
        while weight[chosen] <= point and chosen < 2 * (used + SPARE) - 1:
            chosen += 1
        k = chosen // 2
        sign[i] = 1 - 2 * (chosen % 2)
        if k >= used:
            for row in range(3):
                atoms[row, k], atoms[row, used] = atoms[row, used], atoms[row, k]
            k = used
            used += 1
            draw_atom(atoms, used + SPARE - 1, shape[SIGMA2], hyper, rng)
        label[i] = k
        atoms[COUNT, k] += 1
    return used


@lean_kernel
def _df_density(df: float, squares: Floats, hyper: Hyper) -> float:
    total = hyper.df_shape * math.log(df) - hyper.df_rate * df
    total += len(squares) * (math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - math.log(df) / 2)
    for z2 in squares:
        total += _log_kernel(z2, df)
    return total


@lean_kernel
def sigma2_prior(sigma2: float, atoms: Floats, used: int, hyper: Hyper) -> float:
    """The log prior of log sigma^2, with every factor of the atoms' prior that depends on it."""
    if not hyper.least <= sigma2 <= hyper.most:
        return -math.inf
    v = sigma2 ** (hyper.power / 2)
    total = hyper.shape * math.log(v) - hyper.rate * v - hyper.scale / v
    for k in range(used):
        if hyper.location_ratio > 0:
            total -= (math.log(sigma2) + (atoms[LOCATION, k] / hyper.location_ratio) ** 2 / sigma2) / 2
        if hyper.spread_shape > 0:
            total += hyper.spread_shape * math.log(sigma2) - hyper.spread_scale * sigma2 / atoms[VARIANCE, k]
    return total


@lean_kernel
def _mass_density(mass: float, used: int, count: int, hyper: Hyper) -> float:
    prior = hyper.mass_shape * math.log(mass) - hyper.mass_rate * mass
    return prior + used * math.log(mass) + math.lgamma(mass) - math.lgamma(mass + count)


@kernel
def update_mixture(
    errors: Floats, label: Ints, sign: Floats, weight: Floats, atoms: Floats, used: int, shape: Floats,
    hyper: Hyper, rng: np.random.Generator,
) -> int:  # fmt: skip
    """One sweep over everything, in place. Returns the new number of clusters.

    `errors`, `label`, `sign` and `weight` (a Student t row's gamma weight) are (n,); `atoms` is (3, n + SPARE).
    """
    n = len(errors)
    used = _reassign(errors, label, sign, atoms, used, shape, hyper, rng)
    if shape[DF] > 0:
        for i in range(n):
            weight[i] = (sign[i] * errors[i] - atoms[LOCATION, label[i]]) ** 2 / atoms[VARIANCE, label[i]]
        height = _df_density(shape[DF], weight, hyper)
        for _ in range(2):
            df = shape[DF] * math.exp(0.5 * rng.standard_normal())
            proposed = _df_density(df, weight, hyper)
            if df >= 1 and math.log(1 - rng.random()) < proposed - height:
                shape[DF] = df
                height = proposed
        for i in range(n):
            weight[i] = 2 * rng.standard_gamma((shape[DF] + 1) / 2) / (shape[DF] + weight[i])

    sums = np.zeros((3, used))
    for i in range(n):
        sums[0, label[i]] += weight[i]
        sums[1, label[i]] += weight[i] * sign[i] * errors[i]
    sd = hyper.location_sd + hyper.location_ratio * math.sqrt(shape[SIGMA2])
    for k in range(used):
        precision = sums[0, k] / atoms[VARIANCE, k] + 1 / sd**2
        mean = sums[1, k] / atoms[VARIANCE, k] / precision
        # A slice of this normal is an interval, which makes the bound easy to respect.
        reach = math.sqrt((atoms[LOCATION, k] - mean) ** 2 - 2 * math.log(1 - rng.random()) / precision)
        low = max(mean - reach, -hyper.bound)
        high = min(mean + reach, hyper.bound)
        atoms[LOCATION, k] = low + (high - low) * rng.random()
    squares = 0.0
    for i in range(n):
        square = weight[i] * (sign[i] * errors[i] - atoms[LOCATION, label[i]]) ** 2
        sums[2, label[i]] += square
        squares += square
    for k in range(used if hyper.spread_shape > 0 else 0):
        scale = hyper.spread_scale * shape[SIGMA2] + sums[2, k] / 2
        atoms[VARIANCE, k] = draw_variance(-hyper.spread_shape - atoms[COUNT, k] / 2, 0.0, scale, hyper.least, rng)

    step = 2.5 / math.sqrt(1 + (used if hyper.spread_shape > 0 else n / 2))
    for _ in range(6):
        sigma2 = shape[SIGMA2] * math.exp(step * rng.standard_normal())
        gain = sigma2_prior(sigma2, atoms, used, hyper) - sigma2_prior(shape[SIGMA2], atoms, used, hyper)
        if hyper.spread_shape == 0:
            gain -= (n * math.log(sigma2 / shape[SIGMA2]) + squares / sigma2 - squares / shape[SIGMA2]) / 2
        if math.log(1 - rng.random()) < gain:
            shape[SIGMA2] = sigma2
        mass = shape[CONCENTRATION] * math.exp(rng.standard_normal())
        gain = _mass_density(mass, used, n, hyper) - _mass_density(shape[CONCENTRATION], used, n, hyper)
        if hyper.mass_shape > 0 and math.log(1 - rng.random()) < gain:
            shape[CONCENTRATION] = mass
    for k in range(0 if hyper.spread_shape > 0 else used):
        atoms[VARIANCE, k] = shape[SIGMA2]
    return used
