"""Draws of an error density, evaluated quickly, and their mean's score."""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp

from slabfit.base.arrays import Floats, Ints
from slabfit.models.errors.density import ErrorDensity

BULK = 8.0
"""Within this many typical errors of zero, a log density is read from a spline."""


class Densities:
    """Some draws of a symmetric density whose errors are of about the size `typical`.

    Attributes:
        detail: The scale of the narrowest component that matters.
    """

    def __init__(self, law: ErrorDensity, draws: Ints, typical: float) -> None:
        self._law = law
        self._draws = draws
        self._typical = typical
        self.detail = min(float(law.scale[draws][law.weight[draws] > 0.01].min(initial=np.inf)), typical)
        grid = np.linspace(0, BULK * typical, min(int(6 * BULK * typical / self.detail), 4096))
        splines = CubicSpline(grid, law.log_pdf(grid, draws).T, bc_type=("clamped", "not-a-knot"))
        self._splines = [CubicSpline.construct_fast(splines.c[..., d].copy(), grid) for d in range(len(draws))]

    def __len__(self) -> int:
        return len(self._draws)

    def log_pdf(self, number: int, x: Floats) -> Floats:
        """The log density of one of the draws."""
        heights = self._splines[number](np.abs(x))
        far = np.abs(x) > BULK * self._typical
        if far.any():
            heights[far] = self._law.log_pdf(x[far], self._draws[number, None])[0]
        return heights

    def _log_mean(self, x: Floats) -> Floats:
        return logsumexp([self.log_pdf(number, x) for number in range(len(self))], axis=0) - np.log(len(self))

    def score(self, x: Floats) -> Floats:
        """Minus the slope of the log of the mean density."""
        step = 1e-3 * self.detail
        below, above = self._log_mean(np.stack((x - step, x + step)))
        return (below - above) / (2 * step)

    def information(self) -> float:
        """The mean density's Fisher information for a shift."""
        x = self.detail * np.sinh(np.linspace(0, np.arcsinh(BULK * self._typical / self.detail), 400))
        tail = np.geomspace(x[-1], 100 * x[-1], 41)[1:]
        heights = np.append(self._log_mean(x), logsumexp(self._law.log_pdf(tail, self._draws), axis=0))
        heights[len(x) :] -= np.log(len(self))
        x = np.append(x, tail)
        return float(8 * np.trapezoid(np.gradient(np.exp(heights / 2), x) ** 2, x))
