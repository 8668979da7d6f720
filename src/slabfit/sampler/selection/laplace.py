"""The pass over the candidates: exact Bayes factors for adding each, under the Laplace slab."""

import math

from slabfit.base.arrays import Floats
from slabfit.jit.compiler import finite_kernel
from slabfit.jit.kernels.special import erfcx_pair, exp_negative


@finite_kernel
def bayes_factors(b: Floats, d: Floats, rate: float, tilt: Floats, out: Floats) -> tuple[float, float]:
    """Write `tilt * BF * exp(-shift)` to `out`, and return its sum and the shift.

        BF = (rate / 2) sqrt(pi / (2 d)) [erfcx((rate - b) / sqrt(2 d)) + erfcx((rate + b) / sqrt(2 d))].

    `b` has shape (m,), and the other vectors at least m entries. `b` and `d` are used up.
    """
    near = b
    scale = d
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
