"""Units of several coefficients.

Their Bayes factor has no closed form, so each carries its slab variances: a member's from their conditional, any
other's from a proposal, which stands as their prior while it is out (Carlin and Chib). That is a log-normal about the
`typical` variance that warm-up has seen, mixed with the prior. Given the variances, the
Bayes factor is Gaussian, with a block of G - G_.S A in the place of d.
"""

import math

import numpy as np

from slabfit.base.arrays import Floats, Indices, Matrix, Vector
from slabfit.jit.compiler import lean_kernel
from slabfit.jit.kernels.products import add_to, dot
from slabfit.jit.kernels.special import draw_slab_precision, draw_variance
from slabfit.jit.structs import Shared, compiled, lean
from slabfit.sampler.selection.conditional import LEAST, OPEN, TILT, WEIGHT, WORK, B, Conditional, D
from slabfit.sampler.selection.laplace import bayes_factors
from slabfit.sampler.selection.support import Part

FROM_PRIOR = 0.25
"""The share of those proposals that come from the prior."""
LEAST_KEPT = 4
"""A unit of so many coefficients has its factor kept."""


@lean_kernel
def draw_group_variance(theta: Floats, rate: float, rng: np.random.Generator) -> float:
    """t given a group's m coefficients in one response: a generalised inverse Gaussian."""
    m = len(theta)
    return draw_variance(1 - m / 2, rate * rate / 2, m * dot(theta, theta, m) / 2, 1e-200, rng)


@lean_kernel
def draw_run_precision(theta: Floats, rate: float, rng: np.random.Generator) -> float:
    """The prior precision of each of a unit's coefficients in one response, given them; from its prior if it is out."""
    m = len(theta)
    if theta[0] == 0:
        return m * rate**2 / (2 * rng.standard_exponential())
    if m == 1:
        return draw_slab_precision(theta[0], rate, rng)
    return m / draw_group_variance(theta, rate, rng)


@lean_kernel
def log_spread(m: int) -> float:
    """Of the proposal for log t."""
    return math.sqrt(0.25 + 4 / m)


@lean_kernel
def prior_over_proposal(t: float, rate: float, typical: float, spread: float) -> float:
    """The ratio of the two densities of t."""
    log_prior = math.log(rate * rate * t / 2) - rate * rate * t / 2
    log_normal = -((math.log(t / typical) / spread) ** 2) / 2 - math.log(spread * math.sqrt(2 * math.pi))
    return 1 / (FROM_PRIOR + (1 - FROM_PRIOR) * math.exp(min(log_normal - log_prior, 600.0)))


@lean_kernel
def _whiten(root: Floats, vector: Floats, out: Floats, count: int) -> float:
    """Solve L x = `vector`, where `root` is L with its diagonal inverted. Returns x'x."""
    total = 0.0
    for i in range(count):
        out[i] = (vector[i] - dot(root[i], out, i)) * root[i, i]
        total += out[i] ** 2
    return total


class WideConditional(Conditional):
    """The block is the whole part. Units of one coefficient among the wide ones keep their Laplace Bayes factors."""

    _precision: Vector
    """(w,): 1 / tau."""
    _blocks: Matrix
    """(w, widest): each unit's block of G - G_.S A, by rows."""
    _roots: Matrix
    """Their factors, for the support as it was after `_factored_at` of its `_changes`; likewise `_log_dets`."""
    _log_dets: Vector
    _factored_at: Indices
    _changes: int
    _table: Matrix
    _removed: Matrix
    """(widest, w + 1): L^-1 [A mu] on a leaver's rows, where L L' is its block of C."""
    _slots: Indices
    _typical: Shared[Vector]
    """(all units,): t, or zero to propose from the prior."""

    def __init__(self, part: Part, stay: float, typical: Floats) -> None:
        super().__init__(part, stay)
        self._typical = typical

    def reserve(self, width: int) -> None:
        super().reserve(width)
        self.chosen, self._slots = np.empty((2, len(self.members)), np.int64)

    @compiled
    def begin(self, rng: np.random.Generator) -> None:
        self.clear()
        part = self.part
        vectors = self.vectors
        starts = self.part.starts
        responses = self.part.support.slab.width
        self.units = len(part.units)
        self._precision = np.empty(self.width)
        widest = 1
        for k in range(self.units):
            vectors[TILT, k] = part.tilt[k]
            m = (starts[k + 1] - starts[k]) // responses
            widest = max(widest, starts[k + 1] - starts[k])
            for first in range(starts[k], starts[k + 1], m):
                theta = vectors[WEIGHT, first : first + m]
                typical = self._typical[part.units[k]]
                if m == 1 or not typical or theta[0] != 0 or rng.random() < FROM_PRIOR:
                    precision = draw_run_precision(theta, self.rate, rng)
                else:
                    precision = m / (typical * math.exp(log_spread(m) * rng.standard_normal()))
                if m > 1 and typical:
                    vectors[TILT, k] *= prior_over_proposal(m / precision, self.rate, typical, log_spread(m))
                for i in range(first, first + m):
                    self._precision[i] = precision
            vectors[OPEN, k] = vectors[TILT, k]
            if vectors[WEIGHT, starts[k]] != 0:
                self._add(k, False)
        self._blocks = np.empty((self.width, widest))
        self._removed = np.empty((widest, self.width + 1))
        self._table = np.empty((widest + 1, widest))
        self._roots = np.empty((self.width, widest))
        self._log_dets = np.empty(self.units)
        self._factored_at = np.zeros(self.units, np.int64)
        self._changes = 1
        self._fill_blocks()

    @lean
    def _add(self, k: int, blocks_too: bool) -> None:
        for i in range(self.part.starts[k], self.part.starts[k + 1]):
            self.absorb(i, self._precision[i])
            if blocks_too:
                last = self.size - 1
                self._update_blocks(self.a[last], -1 / self.c[last, last])
        self.chosen[self.count] = k
        self.vectors[OPEN, k] = 0.0
        self.count += 1

    @lean
    def enter(self, k: int, rng: np.random.Generator) -> None:
        first = self.part.starts[k]
        if self.part.starts[k + 1] - first == 1:
            self._precision[first] = self.draw_precision(first, rng)
        self._add(k, True)
        self._changes += 1

    @lean
    def leave(self, drop: int) -> None:
        k = self.chosen[drop]
        starts = self.part.starts
        for slot in range(self.size - 1, -1, -1):
            if starts[k] <= self.members[slot] < starts[k + 1]:
                self._update_blocks(self.a[slot], 1 / self.c[slot, slot])
                self.release(slot)
        self.count -= 1
        self._changes += 1
        self.chosen[drop] = self.chosen[self.count]
        self.vectors[OPEN, k] = self.vectors[TILT, k]

    @compiled
    def _fill_blocks(self) -> None:
        gram = self.part.xx
        starts = self.part.starts
        size = self.size
        scale = 1 / self.part.variance
        products = np.empty((self._blocks.shape[1], size))
        slopes = np.empty(products.shape)
        for k in range(self.units):
            first = starts[k]
            width = starts[k + 1] - first
            if width == 1:
                continue
            for slot in range(size):
                own_products = gram[self.members[slot], first:]
                own_slopes = self.a[slot, first:]
                for i in range(width):
                    products[i, slot] = own_products[i]
                    slopes[i, slot] = own_slopes[i]
            for i in range(width):
                for j in range(i + 1):
                    self._blocks[first + i, j] = scale * (
                        gram[first + i, first + j] - dot(products[i], slopes[j], size)
                    )

    @lean
    def _update_blocks(self, row: Vector, factor: float) -> None:
        """Add `factor` times the outer product of a row of A."""
        starts = self.part.starts
        for k in range(self.units):
            first = starts[k]
            if starts[k + 1] - first > 1:
                for i in range(first, starts[k + 1]):
                    add_to(self._blocks[i, : i - first + 1], factor * row[i], row[first:])

    @lean
    def _remove(self, k: int) -> int:
        """Fill `_removed` for unit k, and return its rank."""
        slots = self._slots
        table = self._table
        removed = self._removed
        width = self.width
        rank = 0
        for slot in range(self.size):
            slots[rank] = slot
            rank += self.part.starts[k] <= self.members[slot] < self.part.starts[k + 1]
        for r in range(rank):
            row = removed[r]
            given = self.a[slots[r]]
            variance = self.c[slots[r], slots[r]]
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
    def _factorise(self, first: int, w: int, rank: int, root: Matrix) -> float:
        """Fill `root` with the Cholesky factor of a unit's block plus its prior precision, the diagonal inverted.

        The block is that for the base without a leaver of this `rank`. Returns the log determinant, less the prior's.
        """
        removed = self._removed
        log_det = 0.0
        growth = 1.0
        for i in range(w):
            row = root[i]
            precision = self._precision[first + i]
            for j in range(i + 1):
                row[j] = self._blocks[first + i, j]
            for r in range(rank):
                share = removed[r, first + i]
                given = removed[r, first:]
                for j in range(i + 1):
                    row[j] += share * given[j]
            for j in range(i):
                row[j] = (row[j] - dot(row, root[j], j)) * root[j, j]
            pivot = max(row[i] - dot(row, row, i), self.vectors[LEAST, first + i]) + precision
            row[i] = 1 / math.sqrt(pivot)
            growth *= pivot / precision
            if growth > 1e50:
                log_det += math.log(growth)
                growth = 1.0
        return log_det + math.log(growth)

    @lean
    def _log_factor(self, k: int, rank: int, leaves: bool) -> float:
        """Unit k's, whose b for the base is in the row WORK. It `leaves` if that base is the support without it."""
        first = self.part.starts[k]
        w = self.part.starts[k + 1] - first
        white = self._table[w]
        if rank > 1 or leaves or w < LEAST_KEPT:
            log_det = self._factorise(first, w, rank, self._table)
            return (_whiten(self._table, self.vectors[WORK, first:], white, w) - log_det) / 2
        # The factor for the whole support serves every base that lacks one coefficient (Sherman and Morrison).
        root = self._roots[first : first + w]
        if self._factored_at[k] != self._changes:
            self._log_dets[k] = self._factorise(first, w, 0, root)
            self._factored_at[k] = self._changes
        total = _whiten(root, self.vectors[WORK, first:], white, w) - self._log_dets[k]
        if rank:
            growth = 1 + _whiten(root, self._removed[0, first:], self._table[0], w)
            total -= math.log(growth) + dot(white, self._table[0], w) ** 2 / growth
        return total / 2

    @lean
    def weigh(self, drop: int) -> float:
        vectors = self.vectors
        starts = self.part.starts
        width = self.width
        removed = self._removed
        leaver = self.chosen[drop] if drop >= 0 else -1
        b = vectors[WORK]
        d = vectors[WORK + 1]
        rank = self._remove(leaver) if drop >= 0 else 0
        tilt = vectors[WORK + 2]
        logs = vectors[WORK + 3]
        weight = vectors[WEIGHT]
        for i in range(width):
            b[i] = vectors[B, i]
            d[i] = vectors[D, i]
        for r in range(rank):
            row = removed[r]
            mean = removed[r, width]
            for i in range(width):
                b[i] += row[i] * mean
                d[i] += row[i] * row[i]
        top = 0.0
        singles = 0
        for k in range(self.units):
            first = starts[k]
            w = starts[k + 1] - starts[k]
            open_ = vectors[TILT if k == leaver else OPEN, k]
            if w == 1:
                b[singles] = b[first]
                d[singles] = max(d[first], vectors[LEAST, first])
                tilt[singles] = open_
                singles += 1
            elif open_ > 0:
                logs[k] = self._log_factor(k, rank, k == leaver)
                top = max(top, logs[k])
        shift = bayes_factors(b[:singles], d, self.rate, tilt, vectors[WORK + 4])[1]
        top = max(top, shift)
        total = 0.0
        singles = 0
        damping = math.exp(shift - top)
        for k in range(self.units):
            if starts[k + 1] - starts[k] == 1:
                weight[k] = damping * vectors[WORK + 4, singles]
                singles += 1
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
