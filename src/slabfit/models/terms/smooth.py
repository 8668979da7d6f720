"""Smooth functions of one column."""

import math
from dataclasses import dataclass

import numpy as np

from slabfit.base.arrays import Floats, Ints, Vector
from slabfit.base.splines import Spline
from slabfit.data.design.rows import Rows
from slabfit.jit.structs import Shared, lean
from slabfit.models.terms.protocols import Term, TermDraws
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.regression.system import System
from slabfit.sampler.setting import SMOOTH_SIZE, Setting, by_response, spaced


@dataclass(frozen=True)
class SmoothDraws(TermDraws):
    """The design's smooth number `number`: its B-spline coefficients, (D, R, df).

    `centre`, (df,), is the basis's mean over the data. `wiggle`, (D, R), is the prior standard deviation of the
    curve about its straight line, if it is penalised.
    """

    name: str
    number: int
    responses: tuple[str, ...]
    spline: Spline
    centre: Floats
    coefficients: Floats
    wiggle: Floats | None

    def curve(self, at: Floats, draws: Ints) -> Floats:
        """The smooth, centred on the data, (draws, R, len(at))."""
        return self.coefficients[draws] @ (self.spline.basis(at) - self.centre).T

    def nuisance(self) -> dict[str, Floats]:
        return {} if self.wiggle is None else by_response(f"sd(s({self.name}))", self.wiggle, self.responses)

    def monitors(self) -> dict[str, Floats]:
        spline = self.spline
        watched = {}
        at = spline.low + (spline.high - spline.low) * spline.line()[spaced(spline.size, 5)[1:-1]]
        curve = self.curve(at, np.arange(len(self.coefficients)))
        for j, z in enumerate(at):
            watched |= by_response(f"s({self.name}) at {z:.4g}", curve[:, :, j], self.responses)
        return watched

    def mean(self, rows: Rows, draws: Ints) -> Floats:
        return self.coefficients[draws] @ self.spline.basis(rows.smooths[self.number]).T

    def products(self, rows: Rows, vectors: Floats, response: int, count: int) -> Floats:
        return self.coefficients[:, response] @ (vectors @ self.spline.basis(rows.smooths[self.number])).T


class SmoothTerm(Term):
    """A cubic spline, centred on the data.

    Penalised, it has knots at quantiles, a flat prior on its straight line and, on the rest, a normal prior
    whose precision is the integrated squared curvature. That rest is made orthogonal to the line on the data
    and scaled to a mean variance of wiggle^2 a row, and wiggle is half-t with 3 degrees of freedom and scale 1.
    Unpenalised, it has evenly spaced knots and standard normal B-spline coefficients. Both are for a response of
    unit spread.
    """

    _lines: int
    _spread: Shared[Vector]

    def __init__(self, setting: Setting, number: int, flat: Floats) -> None:
        self.own_label = f"smooth {number}"
        self._spec = setting.design.smooths[number]
        self._number = number
        self._setting = setting
        spec = self._spec
        z = setting.design.rows.smooths[number]
        self._spread = setting.spread
        usual = min(SMOOTH_SIZE, max(6, len(z) // 4))
        self._spline, self.notes = Spline.of(f"s({spec.name})", z, spec.df, usual, even=not spec.penalty)
        basis = self._spline.basis(z)
        self._centre = basis.mean(axis=0)
        if spec.penalty:
            self._transform, self._lines = self._penalised(basis, flat)
            self.start = np.log(setting.spread / 2)
        else:
            self._transform = np.eye(self._spline.size) - setting.centred * self._centre
            self._lines = 0
        self.columns = np.ascontiguousarray((basis @ self._transform).T)
        self.set_precision(self.precision_at(setting.spread))

    def _penalised(self, basis: Floats, flat: Floats) -> tuple[Floats, int]:
        """B-spline coefficients of the line, unless the columns `flat` hold it already, and of the curves."""
        line = self._spline.line() - self._centre @ self._spline.line()
        line /= np.std(basis @ line)
        _, stiffness, axes = np.linalg.svd(self._spline.roughness(), full_matrices=False)
        bent = self._spline.size - 2
        curves = (axes[:bent] / stiffness[:bent, None]).T
        curves -= self._centre @ curves
        curves -= np.outer(line, (basis @ line) @ (basis @ curves) / len(basis))
        curves /= np.sqrt(np.sum((basis @ curves) ** 2) / len(basis))
        values = basis @ line
        if np.mean((values - np.linalg.lstsq(flat.T, values)[0] @ flat) ** 2) < 1e-10:
            self.notes += (
                f"Other terms hold the straight line in {self._spec.name}; the smooth is what departs from it.",
            )
            return curves, 0
        return np.column_stack((line, curves)), 1

    @property
    def flat(self) -> Floats:
        """The columns with a flat prior."""
        return np.asarray(self.columns)[: self._lines]

    def precision_at(self, sd: Floats) -> Floats:
        """Where each response's curves have this standard deviation."""
        return np.where(np.arange(self._transform.shape[1]) >= self._lines, sd[:, None] ** -2, self._setting.weak)

    @lean
    def evaluate(self, free: Vector, system: System) -> float:
        total = 0.0
        size = len(self.precision) // len(self._spread)
        for r in range(len(free)):
            variance = math.exp(2 * free[r])
            total += (1 - size + self._lines) * free[r] - 2 * math.log1p(variance / (3 * self._spread[r] ** 2))
            for j in range(self._lines, size):
                self.precision[r * size + j] = 1 / variance
        return total

    def finish(self, draws: Record) -> TermDraws:
        scale = self._setting.scale
        responses = self._setting.design.responses
        values = draws["effects"] * scale[:, None] @ self._transform.T
        wiggle = np.exp(draws["free"]) * scale if self._spec.penalty else None
        return SmoothDraws(self._spec.name, self._number, responses, self._spline, self._centre, values, wiggle)
