"""Pólya-Gamma weights, given which a logistic likelihood is exactly Gaussian (Polson, Scott and Windle).

A draw from PG(b, z) takes a time that grows with b. It is the value at time b of a process of positive jumps, whose
Lévy density is

    x^(-3/2) exp(-z^2 x / 2) theta(x) / sqrt(8 pi),    theta(x) = sum over all whole k of (-1)^k exp(-k^2 / (2 x)),

and exp(-pi^2 x / 2) <= theta(x) <= 1. With the lower bound in the place of theta, the jumps add up to an inverse
Gaussian. The gap between the bounds has finitely many: each is (normal / t)^2, with t uniform between |z| and
sqrt(z^2 + pi^2). Thinning those leaves the rest.
"""

import math

import numpy as np

from slabfit.jit.compiler import lean_kernel

_PI2 = math.pi**2


@lean_kernel
def _kept_share(x: float) -> float:
    """Where theta(x) lies between its bounds, from 0 to 1. Each of its two series is exact to 1e-15 on its side."""
    lower = math.exp(-_PI2 * x / 2)
    if x > 0.25:
        return lower * (math.sqrt(8 * math.pi * x) * (1 + lower**8 + lower**24) - 1) / (1 - lower)
    q = math.exp(-0.5 / x) if x > 0.005 else 0.0
    return 1 - 2 * (q - q**4 + q**9 - q**16) / max(1 - lower, 1e-300)


@lean_kernel
def draw_polya_gamma(b: float, z: float, rng: np.random.Generator) -> float:
    """One draw, for b > 0. Its mean is b tanh(z / 2) / (2 z)."""
    low = abs(z)
    high = math.sqrt(z * z + _PI2)
    # Michael, Schucany and Haas's inverse Gaussian, of mean b / (2 high) and shape b^2 / 4.
    w = rng.standard_normal() ** 2 / (b * high)
    ratio = 1 + w + math.sqrt(w * (w + 2))
    total = b / (2 * high) * (1 / ratio if rng.random() * (1 + ratio) < ratio else ratio)
    gap = _PI2 / (high + low)
    left = b * gap / 2 - rng.standard_exponential()
    while left > 0:
        jump = (rng.standard_normal() / (high - gap * rng.random())) ** 2
        total += jump * (rng.random() < _kept_share(jump))
        left -= rng.standard_exponential()
    return total
