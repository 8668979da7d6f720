"""Special functions as polynomials, which vectorise, and the scalar draws that the sampler needs."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from slabfit.base.arrays import Floats
from slabfit.jit.compiler import finite_kernel, lean_kernel

_KNEE = 3.0
MOST_TRIES = 1000
"""A rejection sampler accepts at least a tenth of its proposals, so only arguments that are not finite use these up.
It then returns NaN, which the chain turns into an error."""
LEAST_DENSITY, UNREACHED = 1e-240, -1e300
"""A row's mixture density below the first may be `exp_negative`'s floor. A move with the clusters summed out gives
such a state the second as its log likelihood, and neither enters nor leaves it."""


def _erfcx_coefficients() -> tuple[float, ...]:
    """With t = K / (K + x), erfcx(x) / t is smooth on 0 <= t <= 1: this is its series in 2t - 1."""
    series = Chebyshev.interpolate(lambda u: erfcx(_KNEE * (1 - u) / (1 + u)) * 2 / (1 + u), 15)
    return tuple(map(float, series.convert(kind=Polynomial).coef))


_ERFCX = _erfcx_coefficients()
_EXP = tuple(1 / math.factorial(k) for k in range(10))
_LN2 = math.log(2)
_ROOT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))


@intrinsic
def _from_bits(typing_context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.float64))

    return types.float64(types.int64), generate


@intrinsic
def _to_bits(typing_context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.int64))

    return types.int64(types.float64), generate


@finite_kernel
def _erfcx_series(t: float) -> float:
    c = _ERFCX
    u = 2 * t - 1
    v = u * u
    even = c[0] + v * (c[2] + v * (c[4] + v * (c[6] + v * (c[8] + v * (c[10] + v * (c[12] + v * c[14]))))))
    odd = c[1] + v * (c[3] + v * (c[5] + v * (c[7] + v * (c[9] + v * (c[11] + v * (c[13] + v * c[15]))))))
    return t * (even + u * odd)


@finite_kernel
def erfcx_pair(x: float, y: float) -> tuple[float, float]:
    """exp(x^2) erfc(x) for two arguments that are not negative, to ten digits, with one division."""
    share = _KNEE / ((_KNEE + x) * (_KNEE + y))
    return _erfcx_series(share * (_KNEE + y)), _erfcx_series(share * (_KNEE + x))


@finite_kernel
def exp_negative(x: float) -> float:
    """exp(x) for x <= 0, to ten digits. It stops falling at -600, short of the slow subnormal numbers."""
    x = max(x, -600.0)
    power = np.rint(x * (1 / _LN2))
    r = x - power * _LN2
    c = _EXP
    v = r * r
    even = c[0] + v * (c[2] + v * (c[4] + v * (c[6] + v * c[8])))
    odd = c[1] + v * (c[3] + v * (c[5] + v * (c[7] + v * c[9])))
    return (even + r * odd) * _from_bits((np.int64(np.int32(power)) + 1023) << 52)  # ty: ignore


@finite_kernel
def log_positive(x: float) -> float:
    """log(x) for a positive, finite x that is not subnormal, to 1e-13: the series of 2 artanh((m - 1) / (m + 1))."""
    bits = _to_bits(x)  # ty: ignore
    power = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = _from_bits(bits - (power << 52))  # ty: ignore
    s = (mantissa - 1) / (mantissa + 1)
    v = s * s
    series = 1 + v * (1 / 3 + v * (1 / 5 + v * (1 / 7 + v * (1 / 9 + v * (1 / 11 + v * (1 / 13 + v / 15))))))
    return 2 * s * series + _LN2 * np.int32(power)


@lean_kernel
def draw_coefficient(b: float, d: float, rate: float, rng: np.random.Generator) -> float:
    """One draw from the density proportional to exp(b x - d x^2 / 2 - rate |x|)."""
    root = math.sqrt(d)
    near = (rate - abs(b)) / root
    far = (rate + abs(b)) / root
    near_mass, far_mass = erfcx_pair(abs(near) / math.sqrt(2), far / math.sqrt(2))
    if near < 0:
        near_mass = 2 * math.exp(min(near * near / 2, 600.0)) - near_mass
    sign = math.copysign(1.0, b)
    cut = near
    if rng.random() * (near_mass + far_mass) < far_mass:
        sign = -sign
        cut = far
    # What remains is the excess of a standard normal over `cut`, given that it is positive.
    for _ in range(MOST_TRIES if cut < 0.3 else 0):
        excess = rng.standard_normal() - cut
        if excess > 0:
            return sign * excess / root
    gap = 2 / (cut + math.sqrt(cut * cut + 4))
    for _ in range(MOST_TRIES):
        excess = -math.log(1 - rng.random()) / (cut + gap)
        if excess > 0 and rng.random() < math.exp(-0.5 * (excess - gap) ** 2):
            return sign * excess / root
    return math.nan


@lean_kernel
def draw_slab_precision(theta: float, rate: float, rng: np.random.Generator) -> float:
    """1 / tau given theta: inverse Gaussian with mean rate / |theta| and shape rate^2."""
    mean = rate / abs(theta)
    w = mean * rng.standard_normal() ** 2 / (2 * rate * rate)
    ratio = 1 + w + math.sqrt(w * (w + 2))
    return mean / ratio if rng.random() * (1 + ratio) < ratio else mean * ratio


@lean_kernel
def draw_variance(shape: float, rate: float, scale: float, floor: float, rng: np.random.Generator) -> float:
    """One draw from the density proportional to v^(shape - 1) exp(-rate v - scale / v), on v >= floor.

    The density of x = log v is log-concave, so a flat top with the tangents at its two ends lies above it.
    """
    root = math.sqrt(shape * shape + 4 * rate * scale)
    mode = (shape + root) / (2 * rate) if shape > 0 else 2 * scale / max(root - shape, 1e-300)
    mode = max(mode, floor)
    up = rate * mode
    down = scale / mode
    lowest = math.log(floor / mode)
    above = below = min(1.0, 1 / max(math.sqrt(up + down), abs(shape - up + down)))
    # With a shape near zero the top can be far wider than its curvature says.
    while above < 300 and shape * above - up * math.expm1(above) - down * math.expm1(-above) > -0.2:
        above *= 2
    while below < min(300.0, -lowest) and -shape * below - up * math.expm1(-below) - down * math.expm1(below) > -0.2:
        below *= 2
    fall_right = up * math.exp(above) - down * math.exp(-above) - shape
    fall_left = shape - up * math.exp(-below) + down * math.exp(below)
    at_right = shape * above - up * math.expm1(above) - down * math.expm1(-above)
    at_left = -shape * below - up * math.expm1(-below) - down * math.expm1(below)
    right = math.exp(at_right) / fall_right
    left = math.exp(at_left) / fall_left if lowest < -below else 0.0
    for _ in range(MOST_TRIES):
        u = rng.random() * (below + above + right + left)
        excess = -math.log(1 - rng.random())
        if u < below + above:
            x = u - below
            bound = 0.0
        elif u < below + above + right:
            x = above + excess / fall_right
            bound = at_right - excess
        else:
            x = -below - excess / fall_left
            bound = at_left - excess
        if lowest <= x < 600:
            height = shape * x - up * math.expm1(x) - down * math.expm1(-x)
            if not math.log(1 - rng.random()) > height - bound:
                return mode * math.exp(x)
    return math.nan


@finite_kernel
def sum_of_logs(values: Floats) -> float:
    """For values that `log_positive` takes."""
    total = 0.0
    for i in range(len(values)):
        total += log_positive(values[i])
    return total


@lean_kernel
def choose(weight: Floats, mass: float) -> int:
    """The place at which the running sum of `weight` passes `mass`, or -1 if none has any weight."""
    chosen = -1
    for k in range(len(weight)):
        if weight[k] > 0:
            chosen = k
            mass -= weight[k]
            if mass < 0:
                break
    return chosen
