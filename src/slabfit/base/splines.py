"""Cubic B-spline bases on a column's range."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BSpline

from slabfit.base import limits
from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError

LEAST_FUNCTIONS = 4
WIDEST_RANGE = {True: 10, False: 1000}
"""In ranges of the central nine tenths of the values. Beyond it even knots (`True`) leave those values in one or
two intervals, and with knots at quantiles the penalty, which goes as the cube of an interval, nears rounding."""


@dataclass(frozen=True)
class Spline:
    """Knots on [0, 1], which stands for `low` to `high`. Beyond that range every function keeps its end value."""

    low: float
    high: float
    knots: Floats

    @classmethod
    def of(cls, name: str, z: Floats, wanted: int | None, usual: int, even: bool) -> tuple["Spline", tuple[str, ...]]:
        """A basis of `wanted` functions, else `usual`, and a note if the column's values allow only fewer.

        The knots are evenly spaced if `even`, else at quantiles of the distinct values.
        """
        distinct = np.unique(z)
        size = usual if wanted is None else wanted
        if not LEAST_FUNCTIONS <= size <= limits.BASIS_SIZE:
            raise InputError(f"{name}: df must be from {LEAST_FUNCTIONS} to {limits.BASIS_SIZE}, not {size}.")
        if len(distinct) < LEAST_FUNCTIONS:
            raise InputError(
                f"{name}: the column has only {len(distinct)} distinct values, and a spline needs "
                f"{LEAST_FUNCTIONS}. Treat it as a factor instead."
            )
        central = distinct[[(trimmed := max(1, len(distinct) // 20)), -1 - trimmed]]
        if np.ptp(distinct) > WIDEST_RANGE[even] * np.ptp(central):
            far = distinct[np.argmax(np.abs(distinct - central.mean()))]
            raise InputError(
                f"{name}: the value {far:.10g} is so far from the rest, mostly {central[0]:g} to {central[1]:g}, that "
                "no curve could be drawn over them. Empty it if it is a code for missing; else take logarithms."
            )
        fewer = f"{name} uses {len(distinct)} basis functions, not {size}: the column has no more distinct values."
        notes = (fewer,) * (len(distinct) < size)
        size = min(size, len(distinct))
        low = float(distinct[0])
        high = float(distinct[-1])
        shares = np.linspace(0, 1, size - 2)
        inner = shares if even else np.quantile((distinct - low) / (high - low), shares)
        return cls(low, high, np.concatenate(([0.0] * 3, inner, [1.0] * 3))), notes

    @property
    def central(self) -> tuple[float, float]:
        """The range without the outer quarter of each end piece, where a curve rests on the fewest values."""
        first = self.knots[4] / 4
        last = 1 - (1 - self.knots[-5]) / 4
        return self.low + first * (self.high - self.low), self.low + last * (self.high - self.low)

    @property
    def size(self) -> int:
        """The number of functions."""
        return len(self.knots) - 4

    def basis(self, z: Floats) -> Floats:
        """The functions at `z`, (len(z), size). They sum to 1."""
        return BSpline(self.knots, np.eye(self.size), 3)(np.clip((z - self.low) / (self.high - self.low), 0, 1))

    def line(self) -> Floats:
        """The coefficients of the straight line from 0 to 1."""
        return np.convolve(self.knots[1:-1], np.ones(3) / 3, mode="valid")

    def roughness(self) -> Floats:
        """A matrix whose product with the coefficients has the curve's integrated squared curvature as its own."""
        edges = self.knots[3:-3]
        half = np.diff(edges)[:, None] / 2
        middle = (edges[1:] + edges[:-1])[:, None] / 2
        nodes = (middle + half * np.array([-1, 1]) / np.sqrt(3)).ravel()
        return BSpline(self.knots, np.eye(self.size), 3)(nodes, nu=2) * np.sqrt(half.repeat(2))[:, None]
