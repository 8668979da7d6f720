"""The pass over the candidates: Laplace Bayes factors for every addition to a base set."""

import math

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.kernels.compiler import finite_kernel, kernel
from slabfit.kernels.special import erfcx_pair, exp_negative

NEGLIGIBLE = 1e-10
"""Candidates that together have less than this share of a base's weight, the polynomials' own error, get none."""


@finite_kernel
def bayes_factors(b: Floats, d: Floats, rate: float, tilt: Floats, out: Floats) -> tuple[float, float]:
    """Write `tilt * BF * exp(-shift)` to `out`, and return its sum and the shift.

        BF = (rate / 2) sqrt(pi / (2 d)) [erfcx((rate - b) / sqrt(2 d)) + erfcx((rate + b) / sqrt(2 d))].

    `b` has shape (m,), and the other vectors at least m entries. `b` and `d` are used up.
    """
    near, scale = b, d
    lowest = 0.0
    for k in range(len(b)):
        scale[k] = 1 / math.sqrt(2 * d[k])
        near[k] = (rate - abs(b[k])) * scale[k] if tilt[k] > 0 else 0.0
        lowest = min(lowest, near[k])
    shift = lowest * lowest
    damping = math.exp(-min(shift, 600.0))
    front = rate * math.sqrt(math.pi) / 2
    total = 0.0
    for k in range(len(b)):
        z = near[k]
        inner, outer = erfcx_pair(abs(z), 2 * rate * scale[k] - z)
        peak = 2 * exp_negative(min(z * z - shift, 0.0)) if z < 0 else 0.0
        out[k] = tilt[k] * front * scale[k] * (peak + damping * (outer + (-inner if z < 0 else inner)))
        total += out[k]
    return total, shift


@finite_kernel
def _least_square(own: int, b: Floats, d: Floats, rate: float, tilt: Floats) -> float:
    """The b^2 / d below which candidates are negligible beside candidate `own`. No BF exceeds exp(b^2 / 2d)."""
    exponent = max(abs(b[own]) - rate, 0.0) ** 2 / (2 * d[own])
    if exponent < -math.log(NEGLIGIBLE):
        return 0.0
    total = 0.0
    for k in range(len(b)):
        total += tilt[k]
    # The first factor keeps `own` above the bound even where rounding swamps the logarithm.
    return 2 * (
        (1 - 1e-9) * exponent + math.log(NEGLIGIBLE * tilt[own] / total * rate * math.sqrt(math.pi / (8 * d[own])))
    )


@finite_kernel
def _weigh_rivals(least_square: float, width: int, rate: float, vectors: Floats) -> tuple[float, float]:
    """`bayes_factors` for the few candidates whose b^2 / d is above `least_square`. The others get zero."""
    count = 0
    for k in range(width):
        vectors[WEIGHT, k] = 0.0
    for k in range(width):
        b, d = vectors[WORK, k], vectors[WORK + 1, k]
        if b * b > least_square * d:
            vectors[WORK, count], vectors[WORK + 1, count] = b, d
            vectors[WORK + 2, count], vectors[WORK + 3, count] = vectors[OPEN, k], k
            count += 1
    found = bayes_factors(vectors[WORK, :count], vectors[WORK + 1], rate, vectors[WORK + 2], vectors[WORK + 4])
    for k in range(count):
        vectors[WEIGHT, int(vectors[WORK + 3, k])] = vectors[WORK + 4, k]
    return found


@finite_kernel
def weigh_base(
    drop: int,
    size: int,
    members: Ints,
    vectors: Floats,
    a: Floats,
    c: Floats,
    mu: Floats,
    width: int,
    rate: float,
    stay: float,
    log_ratio: Floats,
) -> tuple[float, float]:
    """Weigh the supports open to the base that leaves out member number `drop`, or nobody if it is negative.

    `vectors` has the rows named below, each of at least `width` entries; `a`, `c` and `mu` are A, C and mu for
    the first `size` of `members`. `log_ratio[s]` is the log prior odds of one more member where s are in.
    Fills the row WEIGHT, and returns its sum and the base's own weight on the same scale.
    """
    mean_step, variance_step, base = 0.0, 0.0, size
    removed, b, d = vectors[LEAST], vectors[WORK, :width], vectors[WORK + 1]
    if drop >= 0:
        variance_step = 1 / c[drop, drop]
        mean_step = mu[drop] * variance_step
        base, removed = size - 1, a[drop]
        vectors[OPEN, members[drop]] = vectors[TILT, members[drop]]
    for k in range(width):
        b[k] = vectors[B, k] + removed[k] * mean_step
    for k in range(width):
        d[k] = max(vectors[D, k] + removed[k] * removed[k] * variance_step, vectors[LEAST, k])
    least_square = _least_square(members[drop], b, d, rate, vectors[OPEN]) if drop >= 0 else 0.0
    if least_square > 3:
        total, shift = _weigh_rivals(least_square, width, rate, vectors)
    else:
        total, shift = bayes_factors(b, d, rate, vectors[OPEN], vectors[WEIGHT])
    if drop >= 0:
        vectors[OPEN, members[drop]] = 0.0
    own = stay * (stay + base + 1) / (stay + base) * math.exp(min(-log_ratio[base] - shift, 600.0))
    return total, own


@kernel
def inclusion(
    size: int,
    members: Ints,
    vectors: Floats,
    a: Floats,
    c: Floats,
    mu: Floats,
    width: int,
    rate: float,
    stay: float,
    log_ratio: Floats,
) -> None:
    """Fill the row PIP with an unbiased estimate of each inclusion probability, from all the bases.

    It is the sum over bases B of h(B | S) / h(B | B + k) * P(B + k | B), where a step takes B = S with
    probability h = stay / (stay + |S|) and each S less one member with 1 / (stay + |S|).
    """
    pip, weight = vectors[PIP], vectors[WEIGHT]
    for k in range(width):
        pip[k] = 0.0
    for drop in range(-1, size):
        total, own = weigh_base(drop, size, members, vectors, a, c, mu, width, rate, stay, log_ratio)
        share = (1.0 if drop >= 0 else stay * (stay + size + 1) / (stay + size)) / (total + own)
        for k in range(width):
            pip[k] += share * weight[k]


@kernel
def symmetric_ratios(weights: Floats, count: int) -> Floats:
    """e_(s+1) / e_s for s below `count`, where e are the elementary symmetric polynomials of `weights`."""
    ratios, before = np.zeros(count), np.zeros(count)
    for seen, w in enumerate(weights):
        ratios, before = before, ratios
        ratios[0] = before[0] + w
        for s in range(1, min(seen + 1, count)):
            ratios[s] = before[s - 1] * (before[s] + w) / (before[s - 1] + w)
    return ratios


# The rows of `vectors`: b; d; d's floor against rounding; each candidate's prior tilt; the same with members
# set to zero; the weights of the last base; inclusion estimates; five rows of scratch.
B, D, LEAST, TILT, OPEN, WEIGHT, PIP, WORK = range(8)
ROWS = WORK + 5
