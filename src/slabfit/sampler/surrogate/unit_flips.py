"""Exact flips of whole units, for those with a level or a column that holds few events.

No quadratic follows such a level's likelihood, which is steep on one side and flat on the other. So the surrogate's
proposals overshoot, or never reach the flat side. Here the unit's slab variance is drawn first. Then its coefficients
and a flat intercept are proposed together, from a Student t about their mode under the likelihood itself.
"""

import math
from typing import Self

import numpy as np

from slabfit.base.arrays import Floats, Matrix, Vector
from slabfit.jit.kernels.elimination import back_substitute, eliminate
from slabfit.jit.kernels.products import add_to, dot, total_of
from slabfit.jit.structs import Shared, Struct, compiled, lean
from slabfit.sampler.constants import TAIL_DF
from slabfit.sampler.regression.readers import Reader
from slabfit.sampler.selection.wide import draw_run_precision
from slabfit.sampler.surrogate.flips import ExactFlips, Walk

MOST_STEPS, MOST_HALVINGS, CONVERGED = 12, 20, 0.1
"""Newton's method stops once its squared step, in standard deviations, is below the last."""


class ModeProposal(Struct):
    """For the coefficients of some columns, (m, n), that are added to a base, (n,). It holds one value of them."""

    value: Vector
    eta: Vector
    """The predictor at `value`."""
    log_weight: float
    """There: the log of the likelihood times the prior, over the proposal's density."""
    _walk: Walk
    _base: Vector
    _columns: Matrix
    _precisions: Vector
    """(m,): of their normal priors, or zero if flat."""
    _mode: Vector
    _root: Matrix
    """The upper Cholesky factor of the curvature, beside a last column of scratch."""

    def __init__(self, walk: Walk) -> None:
        self._walk = walk
        self.eta = np.empty(len(walk.eta))

    @compiled
    def fit(self, base: Vector, columns: Matrix, precisions: Vector) -> None:
        """By Newton's method from zero, so that it does not depend on their present values."""
        m = len(columns)
        self._base = base
        self._columns = columns
        self._precisions = precisions
        self._mode = mode = np.zeros(m)
        self.value = np.zeros(m)
        self._root = root = np.zeros((m + 1, m + 1))
        step = np.empty(m)
        height = self._log_posterior() if m else 0.0
        for _ in range(MOST_STEPS if m else 0):
            self._expand()
            eliminate(root, precisions)
            for j in range(m):
                step[j] = root[j, m]
            if not dot(step, step, m) > CONVERGED:
                break
            back_substitute(root, step)
            for halvings in range(MOST_HALVINGS):
                for j in range(m):
                    self.value[j] = mode[j] + step[j] / 2**halvings
                reached = self._log_posterior()
                if reached > height:
                    break
            else:
                break
            height = reached
            for j in range(m):
                mode[j] = self.value[j]

    @compiled
    def _expand(self) -> None:
        """Fill `_root` with the likelihood's curvature at the mode, and the posterior's slope beside it."""
        walk = self._walk
        columns = self._columns
        root = self._root
        m, n = columns.shape
        walk.derive(self.eta)
        curvature = walk.curvature
        weighted = np.empty(n)
        for j in range(m):
            column = columns[j]
            # Without a level, only a column's differences between rows count.
            centre = 0.0 if walk.likelihood.has_level else dot(column, curvature, n) / total_of(curvature)
            for i in range(n):
                weighted[i] = curvature[i] * (column[i] - centre)
            for k in range(j, m):
                root[j, k] = dot(weighted, columns[k], n)
                root[k, j] = root[j, k]
            root[j, m] = dot(column, walk.slope, n) - self._precisions[j] * self._mode[j]
            root[m, j] = root[j, m]

    @lean
    def _log_posterior(self) -> float:
        """At `value`. It sets `eta`."""
        eta = self.eta
        base = self._base
        for i in range(len(eta)):
            eta[i] = base[i]
        log_prior = 0.0
        for j, precision in enumerate(self._precisions):
            add_to(eta, self.value[j], self._columns[j])
            if precision:
                log_prior += (math.log(precision / (2 * math.pi)) - precision * self.value[j] ** 2) / 2
        return self._walk.height(eta) + log_prior

    @lean
    def weigh(self) -> None:
        """Bring `eta` and `log_weight` up to date with `value`."""
        m = len(self.value)
        root = self._root
        distance = 0.0
        log_density = math.lgamma((TAIL_DF + m) / 2) - math.lgamma(TAIL_DF / 2) - m * math.log(TAIL_DF * math.pi) / 2
        for j in range(m):
            white = 0.0
            for k in range(j, m):
                white += root[j, k] * (self.value[k] - self._mode[k])
            distance += white * white
            log_density += math.log(root[j, j])
        log_density -= (TAIL_DF + m) / 2 * math.log1p(distance / TAIL_DF)
        self.log_weight = self._log_posterior() - log_density

    @lean
    def draw(self, rng: np.random.Generator) -> None:
        """A new `value`, weighed."""
        value = self.value
        spread = math.sqrt(TAIL_DF / (2 * rng.standard_gamma(TAIL_DF / 2)))
        for j in range(len(value)):
            value[j] = spread * rng.standard_normal()
        back_substitute(self._root, value)
        add_to(value, 1.0, self._mode)
        self.weigh()


class UnitFlips(ExactFlips):
    """Each sweep proposes new values for a unit as it is, in or out, and then offers it the other state."""

    name = "exact flip of a unit"
    _reader: Shared[Reader]
    _constant: Shared[Vector]
    _anchor: Shared[Vector]
    _with_unit: ModeProposal
    """For the unit's coefficients, and then for any intercept."""
    _without: ModeProposal

    def of(self, reader: Reader, constant: Floats, anchor: Floats) -> Self:
        """Complete it. `constant` is a flat intercept's column or empty, and `anchor` is any usual predictor."""
        self._reader = reader
        self._constant = constant
        self._anchor = anchor.copy()
        self._with_unit = ModeProposal(self.walk)
        self._without = ModeProposal(self.walk)
        return self

    @lean
    def run(self, rng: np.random.Generator) -> None:
        for k in range(len(self.part.units)):
            self.visit(k, rng)

    @compiled
    def visit(self, k: int, rng: np.random.Generator) -> None:
        part = self.part
        likelihood = self.walk.likelihood
        constant = self._constant
        own = slice(part.starts[k], part.starts[k + 1])
        theta = part.theta[own]
        m = len(theta)
        n = len(likelihood.eta)
        flat = 1 if len(constant) else 0
        columns = np.zeros((m + flat, n))
        self._reader.fetch(part.index[own], columns[:m])
        base = likelihood.eta.copy()
        precisions = np.zeros(m + flat)
        precision = draw_run_precision(theta, part.support.rate, rng)
        for j in range(m):
            add_to(base, -theta[j], columns[j])
            precisions[j] = precision
        level = 0.0
        if flat:
            add_to(columns[m], 1.0, constant)
            level = (dot(base, constant, n) - dot(self._anchor, constant, n)) / dot(constant, constant, n)
            add_to(base, -level, constant)
        self._with_unit.fit(base, columns, precisions)
        self._without.fit(base, columns[m:], precisions[m:])

        inside = theta[0] != 0
        present = self._with_unit if inside else self._without
        for j in range(m if inside else 0):
            present.value[j] = theta[j]
        if flat:
            present.value[len(present.value) - 1] = level
        present.weigh()
        for _ in range(self._sweeps):
            inside = self._sweep(k, inside, rng)

        present = self._with_unit if inside else self._without
        present.weigh()
        for j in range(m):
            theta[j] = present.value[j] if inside else 0.0
        if flat:
            self._source.model.effects[0] += present.value[len(present.value) - 1] - level
        for i in range(n):
            likelihood.eta[i] = present.eta[i]
        likelihood.changed()
        self.walk.moved = True

    @compiled
    def _sweep(self, k: int, inside: bool, rng: np.random.Generator) -> bool:
        """Returns whether unit k is then in."""
        present = self._with_unit if inside else self._without
        other = self._without if inside else self._with_unit
        if len(present.value):
            value = present.value.copy()
            log_weight = present.log_weight
            present.draw(rng)
            if not present.log_weight - log_weight > -rng.standard_exponential():
                present.value = value
                present.log_weight = log_weight
        other.draw(rng)
        odds = self._with_unit.log_weight - self._without.log_weight + self.prior_odds(k, inside)
        if math.isnan(odds):
            odds = math.inf if inside else -math.inf
        self.add_estimate(k, inside, 1 / (1 + math.exp(min(-odds, 600.0))))
        taken = (-odds if inside else odds) > -rng.standard_exponential()
        self.note(taken)
        if taken:
            self._size += -1 if inside else 1
        return inside != taken
