"""Slice samplers for the few continuous parameters that have no conjugate update."""

import math
from collections.abc import Callable

import numpy as np

from slabfit.arrays import Floats

MOST_STEPS, MOST_SHRINKS = 30, 100
"""How often a slice's bracket may widen, and shrink. By the last shrinking nothing is left of it but the old point."""
TAIL_DF = 6.0
"""Degrees of freedom of the elliptical sampler's reference law: heavy tails forgive a poor fit."""
TOGETHER = 4
"""The elliptical sampler moves this many directions at a time."""


def slice_step(
    log_density: Callable[[float], float],
    x: float,
    width: float,
    rng: np.random.Generator,
    height: float | None = None,
) -> float:
    """Neal's slice sampler, stepping out. The point returned is the last one evaluated."""
    level = (log_density(x) if height is None else height) - rng.standard_exponential()
    low = x - width * rng.random()
    high, down = low + width, int(MOST_STEPS * rng.random())
    for _ in range(down):
        if not log_density(low) > level:
            break
        low -= width
    for _ in range(MOST_STEPS - 1 - down):
        if not log_density(high) > level:
            break
        high += width
    for _ in range(MOST_SHRINKS):
        point = low + (high - low) * rng.random()
        if log_density(point) > level:
            return point
        low, high = (point, high) if point < x else (low, point)
    log_density(x)
    return x


class Coordinates:
    """Slice-samples each coordinate in turn. It needs no tuning, and about six evaluations a coordinate."""

    def move(
        self, log_density: Callable[[Floats], float], x: Floats, height: float, rng: np.random.Generator
    ) -> Floats:
        """A new point, which is the last one evaluated. `height` is the log density at `x`."""
        x = x.copy()
        for j in range(len(x)):

            def along(value: float, j: int = j) -> float:
                nonlocal height
                x[j] = value
                height = log_density(x)
                return height

            x[j] = slice_step(along, x[j], 1.0, rng, height)
        return x


class Elliptical:
    """Elliptical slice sampling about a Student t fitted to earlier draws (Nishihara, Murray and Adams).

    It follows ridges, and takes one or two evaluations where the fit is good. It is exact for any fit.
    """

    def __init__(self, history: Floats) -> None:
        count, size = history.shape
        covariance = np.atleast_2d(np.cov(history.T))
        shrink = size / (size + count)
        covariance = (1 - shrink) * covariance + np.diag(shrink * covariance.diagonal() + 1e-10)
        self._centre, self._root = history.mean(axis=0), np.linalg.cholesky(covariance)
        self._inverse = np.linalg.inv(self._root)

    def move(
        self, log_density: Callable[[Floats], float], x: Floats, height: float, rng: np.random.Generator
    ) -> Floats:
        """A new point, which is the last one evaluated. `height` is the log density at `x`."""
        z = self._inverse @ (x - self._centre)
        # One turn leaves the distance from the centre correlated, which the folded R-hat would see.
        parts = [slice(None)] * 2
        if len(z) > TOGETHER:
            count = math.ceil(len(z) / TOGETHER)
            parts = [order[j::count] for order in (rng.permutation(len(z)) for _ in parts) for j in range(count)]
        for part in parts:
            now = z[part].copy()
            power, distance = (TAIL_DF + len(now)) / 2, TAIL_DF + now @ now
            other = rng.standard_normal(len(now)) * math.sqrt(distance / (2 * rng.standard_gamma(power)))
            level = height + power * math.log(distance) - rng.standard_exponential()
            angle = 2 * math.pi * rng.random()
            low, high = angle - 2 * math.pi, angle
            for left in reversed(range(MOST_SHRINKS)):
                angle *= left > 0
                z[part] = point = now * math.cos(angle) + other * math.sin(angle)
                x = self._centre + self._root @ z
                height = log_density(x)
                if height + power * math.log(TAIL_DF + point @ point) > level:
                    break
                low, high = (angle, high) if angle < 0 else (low, angle)
                angle = low + (high - low) * rng.random()
        return x
