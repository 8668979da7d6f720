"""The pass over the candidates: Laplace Bayes factors for every addition to a base set."""

import math

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.kernels.compiler import finite_kernel, kernel
from slabfit.kernels.special import erfcx_pair, exp_negative


@finite_kernel
def bayes_factors(
    b: Floats,
    d: Floats,
    least: Floats,
    a: Floats,
    mean_step: float,
    variance_step: float,
    rate: float,
    tilt: Floats,
    out: Floats,
    work: Floats,
) -> tuple[float, float]:
    """Write `tilt * BF * exp(-shift)` to `out`, and return its sum and the shift.

    With b' = b + a * mean_step and d' = max(d + a^2 * variance_step, least), which remove one member,

        BF = (rate / 2) sqrt(pi / (2 d')) [erfcx((rate - b') / sqrt(2 d')) + erfcx((rate + b') / sqrt(2 d'))].

    `b` has shape (m,); the other vectors have at least m entries, and `work` is (2, at least m).
    """
    near, scale = work[0], work[1]
    lowest = 0.0
    for k in range(len(b)):
        scale[k] = 1 / math.sqrt(2 * max(d[k] + a[k] * a[k] * variance_step, least[k]))
        near[k] = (rate - abs(b[k] + a[k] * mean_step)) * scale[k] if tilt[k] > 0 else 0.0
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


@kernel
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
    removed = vectors[LEAST]
    if drop >= 0:
        variance_step = 1 / c[drop, drop]
        mean_step = mu[drop] * variance_step
        base, removed = size - 1, a[drop]
        vectors[OPEN, members[drop]] = vectors[TILT, members[drop]]
    total, shift = bayes_factors(
        vectors[B][:width],
        vectors[D],
        vectors[LEAST],
        removed,
        mean_step,
        variance_step,
        rate,
        vectors[OPEN],
        vectors[WEIGHT],
        vectors[WORK:],
    )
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
# set to zero; the weights of the last base; inclusion estimates; two rows of scratch.
B, D, LEAST, TILT, OPEN, WEIGHT, PIP, WORK = range(8)
ROWS = WORK + 2
