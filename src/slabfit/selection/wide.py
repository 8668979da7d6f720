"""Units of several coefficients.

Their Bayes factor has no closed form, so each carries its slab variances: a member's from their conditional, any
other's from their prior. Given those, the Bayes factor is Gaussian, with a block of G - G_.S A in the place of d.
"""

import math

import numpy as np

from slabfit.arrays import Floats, Indices, Matrix, Vector
from slabfit.kernels.compiler import lean_kernel
from slabfit.kernels.products import dot
from slabfit.kernels.special import draw_slab_precision, draw_variance
from slabfit.kernels.structs import compiled, lean
from slabfit.selection.conditional import LEAST, OPEN, TILT, WEIGHT, WORK, B, Conditional, D
from slabfit.selection.laplace import bayes_factors


@lean_kernel
def draw_group_variance(theta: Floats, rate: float, rng: np.random.Generator) -> float:
    """t given a group's m coefficients in one response: a generalised inverse Gaussian."""
    m = len(theta)
    return draw_variance(1 - m / 2, rate * rate / 2, m * dot(theta, theta, m) / 2, 1e-200, rng)


class WideConditional(Conditional):
    """The block is the whole part. Units of one coefficient among the wide ones keep their Laplace Bayes factors."""

    _precision: Vector
    """(w,): 1 / tau."""
    _blocks: Matrix
    """(w, widest): each unit's block of G - G_.S A, by rows, unless `_stale`."""
    _stale: bool
    _table: Matrix
    _removed: Matrix
    """(widest, w + 1): L^-1 [A mu] on a leaver's rows, where L L' is its block of C."""
    _slots: Indices

    def reserve(self, width: int) -> None:
        super().reserve(width)
        self.chosen, self._slots = np.empty((2, len(self.members)), np.int64)

    @compiled
    def begin(self, rng: np.random.Generator) -> None:
        self.clear()
        part, vectors, starts, responses = self.part, self.vectors, self.part.starts, self.part.support.slab.width
        self.units, self._precision, widest = len(part.units), np.empty(self.width), 1
        for k in range(self.units):
            vectors[TILT, k] = vectors[OPEN, k] = part.tilt[k]
            m, widest = (starts[k + 1] - starts[k]) // responses, max(widest, starts[k + 1] - starts[k])
            for first in range(starts[k], starts[k + 1], m):
                theta = vectors[WEIGHT, first : first + m]
                if theta[0] == 0:
                    precision = m * self.rate**2 / (2 * rng.standard_exponential())
                elif m == 1:
                    precision = draw_slab_precision(theta[0], self.rate, rng)
                else:
                    precision = m / draw_group_variance(theta, self.rate, rng)
                for i in range(first, first + m):
                    self._precision[i] = precision
            if vectors[WEIGHT, starts[k]] != 0:
                self._add(k)
        self._blocks, self._removed = np.empty((self.width, widest)), np.empty((widest, self.width + 1))
        self._table, self._stale = np.empty((widest + 1, widest)), True

    @lean
    def _add(self, k: int) -> None:
        for i in range(self.part.starts[k], self.part.starts[k + 1]):
            self.absorb(i, self._precision[i])
        self.chosen[self.count], self.vectors[OPEN, k], self._stale = k, 0.0, True
        self.count += 1

    @lean
    def enter(self, k: int, rng: np.random.Generator) -> None:
        first = self.part.starts[k]
        if self.part.starts[k + 1] - first == 1:
            self._precision[first] = self.draw_precision(first, rng)
        self._add(k)

    @lean
    def leave(self, drop: int) -> None:
        k, starts = self.chosen[drop], self.part.starts
        for slot in range(self.size - 1, -1, -1):
            if starts[k] <= self.members[slot] < starts[k + 1]:
                self.release(slot)
        self.count -= 1
        self.chosen[drop], self.vectors[OPEN, k], self._stale = self.chosen[self.count], self.vectors[TILT, k], True

    @lean
    def _refresh(self) -> None:
        gram, starts, a, members, scale = self.part.xx, self.part.starts, self.a, self.members, 1 / self.part.variance
        for k in range(self.units):
            first, last = starts[k], starts[k + 1]
            for i in range(first, last if last - first > 1 else first):
                row = self._blocks[i, : i - first + 1]
                for j in range(len(row)):
                    row[j] = scale * gram[i, first + j]
                for slot in range(self.size):
                    share, given = scale * gram[members[slot], i], a[slot, first:]
                    for j in range(len(row)):
                        row[j] -= share * given[j]
        self._stale = False

    @lean
    def _remove(self, k: int) -> int:
        """Fill `_removed` for unit k, and return its rank."""
        slots, table, removed, width, rank = self._slots, self._table, self._removed, self.width, 0
        for slot in range(self.size):
            slots[rank] = slot
            rank += self.part.starts[k] <= self.members[slot] < self.part.starts[k + 1]
        for r in range(rank):
            row, given, variance = removed[r], self.a[slots[r]], self.c[slots[r], slots[r]]
            for i in range(width):
                row[i] = given[i]
            row[width] = self.mu[slots[r]]
            for j in range(r):
                table[r, j] = share = (self.c[slots[r], slots[j]] - dot(table[r], table[j], j)) * table[j, j]
                for i in range(width + 1):
                    row[i] -= share * removed[j, i]
            table[r, r] = inverse = 1 / math.sqrt(max(variance - dot(table[r], table[r], r), 1e-15 * variance))
            for i in range(width + 1):
                row[i] *= inverse
        return rank

    @lean
    def _log_factor(self, first: int, w: int, rank: int) -> float:
        """Of the w coefficients from `first`, whose b for the base is in the row WORK."""
        table, removed, white, total, growth = self._table, self._removed, self._table[w], 0.0, 1.0
        for i in range(w):
            row, precision = table[i], self._precision[first + i]
            for j in range(i + 1):
                row[j] = self._blocks[first + i, j]
            for r in range(rank):
                share, given = removed[r, first + i], removed[r, first:]
                for j in range(i + 1):
                    row[j] += share * given[j]
            for j in range(i):
                row[j] = (row[j] - dot(row, table[j], j)) * table[j, j]
            pivot = max(row[i] - dot(row, row, i), self.vectors[LEAST, first + i]) + precision
            row[i] = 1 / math.sqrt(pivot)
            white[i] = (self.vectors[WORK, first + i] - dot(row, white, i)) * row[i]
            total, growth = total + white[i] ** 2, growth * pivot / precision
            if growth > 1e50 or i == w - 1:
                total, growth = total - math.log(growth), 1.0
        return total / 2

    @lean
    def weigh(self, drop: int) -> float:
        if self._stale:
            self._refresh()
        vectors, starts, width, removed = self.vectors, self.part.starts, self.width, self._removed
        leaver, b, d = self.chosen[drop] if drop >= 0 else -1, vectors[WORK], vectors[WORK + 1]
        rank, tilt, logs, weight = (
            self._remove(leaver) if drop >= 0 else 0,
            vectors[WORK + 2],
            vectors[WORK + 3],
            vectors[WEIGHT],
        )
        for i in range(width):
            b[i], d[i] = vectors[B, i], vectors[D, i]
        for r in range(rank):
            row, mean = removed[r], removed[r, width]
            for i in range(width):
                b[i], d[i] = b[i] + row[i] * mean, d[i] + row[i] * row[i]
        top, singles = 0.0, 0
        for k in range(self.units):
            first, w, open_ = starts[k], starts[k + 1] - starts[k], vectors[TILT if k == leaver else OPEN, k]
            if w == 1:
                b[singles], d[singles], tilt[singles] = b[first], max(d[first], vectors[LEAST, first]), open_
                singles += 1
            elif open_ > 0:
                logs[k] = self._log_factor(first, w, rank)
                top = max(top, logs[k])
        shift = bayes_factors(b[:singles], d, self.rate, tilt, vectors[WORK + 4])[1]
        top, total, singles = max(top, shift), 0.0, 0
        damping = math.exp(shift - top)
        for k in range(self.units):
            if starts[k + 1] - starts[k] == 1:
                weight[k], singles = damping * vectors[WORK + 4, singles], singles + 1
            else:
                open_ = vectors[TILT if k == leaver else OPEN, k]
                weight[k] = open_ * math.exp(max(logs[k] - top, -600.0)) if open_ > 0 else 0.0
            total += weight[k]
        self.own = self.base_weight(self.count - (drop >= 0), top)
        return self.reweigh(drop, total)

    @lean
    def reweigh(self, drop: int, total: float) -> float:
        """Correct the row WEIGHT, if the units do not all have the part's `log_ratio`. Returns its sum."""
        return total
