"""The pass over the candidates: exact Bayes factors for adding each, under the Laplace slab."""

import math

from slabfit.arrays import Floats
from slabfit.kernels.compiler import finite_kernel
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
def least_square(own: int, b: Floats, d: Floats, rate: float, tilt: Floats) -> float:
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
def shortlist(least: float, b: Floats, d: Floats, tilt: Floats, tilts: Floats, places: Floats) -> int:
    """Move the candidates whose b^2 / d is above `least` to the front of `b` and `d`, and count them.

    Their entries of `tilt` go to `tilts`, and their numbers to `places`.
    """
    count = 0
    for k in range(len(b)):
        if b[k] * b[k] > least * d[k]:
            b[count], d[count], tilts[count], places[count] = b[k], d[k], tilt[k], k
            count += 1
    return count
