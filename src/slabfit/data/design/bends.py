"""The bends of `s(.)`: for a numeric candidate, a unit of splines that are orthogonal to its line.

The natural cubic splines on a column's knots are spanned by its line and `WIDTH` ramps. The ramps are regressed on the
line, and given the spreads that they would have in a uniform column, so that a skewed column can bend where its rows
are. A bend's columns are their principal axes: uncorrelated, from the smoothest to the roughest, and of falling
spreads, which makes a unit's slab a smoothing prior. The spreads' mean square is 1, so a bend is expected to explain
as much as a line. The columns are computed as they are read, and never stored.
"""

from dataclasses import dataclass, replace

import numpy as np

from slabfit.base.arrays import Flags, Floats, Ints
from slabfit.base.memory import require_memory
from slabfit.base.wording import listing
from slabfit.data.design.candidates import Candidates
from slabfit.data.design.rows import Filled, Matrix, Slopes
from slabfit.data.read.stack import TILE, Stack, batches
from slabfit.jit.kernels.ramps import beside_the_line, distinct_quantiles, spline_products, splines

LEAST_VALUES = 10
"""A column with fewer distinct values has no bend."""
KNOTS = np.array([0.005, 0.05, 0.15, 0.285, 0.428, 0.572, 0.715, 0.85, 0.95, 0.995])
"""As quantiles of the distinct values, so that ties and weights do not move them."""
WIDTH = len(KNOTS) - 2
RAMP_SPREADS = (KNOTS[1:-1] * (1 - KNOTS[1:-1])) ** 1.5
"""In proportion, what the line leaves of each ramp where the values are uniform."""
TEMPER = 0.75
"""The power of the axes' spreads that is kept. Below 1, a sharp bend is not taken for a huge smooth one."""
LEAST_RAMP, LEAST_AXIS = 1e-26, 1e-12
"""Variances below these shares, of the column's and of the first axis's, are rounding."""
WIDEST_RANGE = 1e9
"""In ranges of the central values. Beyond it, rounding in a far row would swamp the bend."""
NODE = np.sqrt(3)
"""Gauss and Hermite's rule of three points has them at 0 and at so many standard deviations, with 1/6 each."""


@dataclass(frozen=True)
class Bends:
    """The b bends of a design. Column k of bend j is number `j * WIDTH + k` among their columns."""

    columns: Ints
    """(b,): the columns of `.` that have one."""
    knots: Floats
    """(b, WIDTH + 2)."""
    weights: Floats
    """(b, WIDTH, WIDTH + 2): from the ramps, the line and the constant to the bend's columns."""
    sd: Floats
    """(b, WIDTH): the columns', under the weights that they were learned with. Their means are zero."""
    spans: Floats
    """(p, 2): the range of every column of `.`, rounded inwards so that it is no row's value."""
    straight: Ints
    """The columns of `.` that have more than two values, and yet no bend."""

    @classmethod
    def learn(cls, base: Candidates, counts: Floats | None, columns: Ints | None = None) -> "Bends":
        """From the fitted rows, each of which stands for `counts`. By default, every column that can have a bend."""
        n, p = base.matrix.shape
        require_memory(8 * p * (WIDTH + 2) ** 2, "the bends of the candidates")
        distinct, ends, knots, suits = _survey(base.matrix.stack, np.arange(p))
        if columns is None:
            columns = np.flatnonzero(suits & (base.matrix.sd > 0))
        straight = np.setdiff1d(np.flatnonzero(distinct > 2), columns)
        shares = np.full(n, 1 / n) if counts is None else counts / counts.sum()
        weights = np.zeros((len(columns), WIDTH, WIDTH + 2))
        sd = np.zeros((len(columns), WIDTH))
        for some in batches(np.flatnonzero(distinct[columns] > 2), n):
            weights[some], sd[some] = _principal_axes(base.matrix.take(columns[some]), knots[columns[some]], shares)
        return cls(columns, knots[columns], weights, sd, _rounded_inwards(ends), straight)

    def __len__(self) -> int:
        return len(self.columns)

    def names(self, base: Candidates) -> list[str]:
        """Each column's. The first has the name of its bend."""
        names = base.layout.names
        suffixes = ["", *(f"[{k + 1}]" for k in range(1, WIDTH))]
        bends = [f"s({names[j]})" for j in self.columns.tolist()]
        return [bend + suffix for bend in bends for suffix in suffixes]

    def notes(self, base: Candidates) -> list[str]:
        """Which columns were kept straight."""
        names = listing([base.layout.names[j] for j in self.straight.tolist()])
        why = f"they have fewer than {LEAST_VALUES} values, or one that is vastly far from the rest"
        return [f"Some candidates can only be straight, because {why}: {names}."] if names else []

    def only(self, columns: Ints) -> "Bends":
        """With zeros for the shapes of all but the bends of these columns of `.`."""
        kept = np.isin(self.columns, columns)[:, None]
        return replace(self, knots=self.knots * kept, weights=self.weights * kept[:, :, None])

    def at(self, numbers: Ints, values: Floats) -> Floats:
        """(len(numbers), n): some of their columns, where those bends' distinct columns of `.` have the `values`."""
        bend, place = np.divmod(numbers, WIDTH)
        distinct, owners = np.unique(bend, return_inverse=True)
        return splines(values, self.knots[distinct], owners, self.weights[bend, place])


def has_bend(stack: Stack, column: int) -> bool:
    """Whether `s(.)` gives one to this column."""
    return bool(_survey(stack, np.array([column]))[-1][0])


def _survey(stack: Stack, columns: Ints) -> tuple[Ints, Floats, Floats, Flags]:
    """Each column's number of values, its range, its knots, and whether it suits a bend.

    Empty cells play no part: imputed, they would give many values to a column of few.
    """
    distinct = np.zeros(len(columns), np.int64)
    ends = np.zeros((len(columns), 2))
    knots = np.zeros((len(columns), len(KNOTS)))
    for some in batches(np.arange(len(columns)), stack.shape[0]):
        ordered = np.sort(stack.take(columns[some]), axis=1)
        distinct[some], ends[some], knots[some] = distinct_quantiles(ordered, KNOTS)
    is_compact = ends[:, 1] - ends[:, 0] <= WIDEST_RANGE * (knots[:, -3] - knots[:, 2])
    return distinct, ends, knots, (distinct >= LEAST_VALUES) & is_compact


def _principal_axes(values: Floats, knots: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """The `weights` and `sd` of some columns' bends."""
    residuals, covariance = beside_the_line(values, knots, shares)
    own = np.diagonal(covariance, axis1=1, axis2=2)
    sizes = RAMP_SPREADS / np.sqrt(np.where(own > LEAST_RAMP, own, np.inf))
    variances, axes = np.linalg.eigh(covariance * sizes[:, :, None] * sizes[:, None])
    variances = variances[:, ::-1]
    axes = axes.swapaxes(1, 2)[:, ::-1]
    spreads = np.sqrt(np.where(variances > LEAST_AXIS * variances[:, :1], variances, 0.0))
    sd = spreads**TEMPER
    sd /= np.maximum(np.sqrt(np.mean(sd**2, axis=1, keepdims=True)), 1e-300)
    scales = np.divide(sd, spreads, out=np.zeros(sd.shape), where=spreads > 0)
    # An axis has either sign, and rounding must not choose: here each turns upwards at its last knots.
    scales *= np.where(axes @ 2.0 ** np.arange(WIDTH) < 0, -1, 1)
    return (scales[:, :, None] * axes * sizes[:, None]) @ residuals, sd


def _rounded_inwards(ends: Floats) -> Floats:
    """Ranges, (p, 2), to the third digit of their lengths."""
    length = ends[:, 1] - ends[:, 0]
    step = 10 ** (np.floor(np.log10(np.where(length > 0, length, 1))) - 2)
    return np.column_stack((np.ceil(ends[:, 0] / step - 1e-9), np.floor(ends[:, 1] / step + 1e-9))) * step[:, None]


@dataclass(frozen=True)
class Bent:
    """Some candidates, then the columns of their bends. See `Filled`."""

    single: Matrix
    bends: Bends

    @property
    def shape(self) -> tuple[int, int]:
        return self.single.shape[0], self.single.shape[1] + WIDTH * len(self.bends)

    @property
    def base(self) -> Filled:
        return self.single.base

    def pick(self, rows: Ints) -> "Bent":
        return Bent(self.single.pick(rows), self.bends)

    def _split(self, columns: Ints) -> tuple[Ints, Ints, Ints]:
        """The places of the single candidates and of the bends' columns among `columns`, and the latter's numbers."""
        bent = columns >= self.single.shape[1]
        return np.flatnonzero(~bent), np.flatnonzero(bent), columns[bent] - self.single.shape[1]

    def _sources(self, numbers: Ints) -> Ints:
        return self.bends.columns[np.unique(numbers // WIDTH)]

    def take(self, columns: Ints) -> Floats:
        columns = np.asarray(columns, dtype=np.int64)
        single, bent, numbers = self._split(columns)
        if not len(bent):
            return self.single.take(columns)
        curves = self.bends.at(numbers, self.base.take(self._sources(numbers)))
        if not len(single):
            return curves
        values = np.empty((len(columns), self.shape[0]))
        values[single] = self.single.take(columns[single])
        values[bent] = curves
        return values

    def products(self, vectors: Floats, start: int, stop: int, centre: Floats) -> Floats:
        centre = np.broadcast_to(centre, stop - start)
        n, p = self.single.shape
        result = np.empty((len(vectors), stop - start))
        cut = min(max(p, start), stop) - start
        if cut:
            result[:, :cut] = self.single.products(vectors, start, start + cut, centre[:cut])
        if start + cut == stop:
            return result
        first, skipped = divmod(start + cut - p, WIDTH)
        bends = self.bends
        vectors = np.ascontiguousarray(vectors, np.float64)
        parts = []
        for some in batches(np.arange(first, (stop - p - 1) // WIDTH + 1), n, TILE):
            values = self.base.take(bends.columns[some])
            found = spline_products(values, bends.knots[some], bends.weights[some], vectors)
            parts.append(found.reshape(len(some) * WIDTH, len(vectors)))
        result[:, cut:] = np.concatenate(parts)[skipped : skipped + stop - start - cut].T
        if centre[cut:].any():
            result[:, cut:] -= np.outer(vectors.sum(axis=1), centre[cut:])
        return result

    def slopes(self, columns: Ints) -> Slopes:
        """A bend's is that of its chord across the doubt about the cell."""
        single, bent, numbers = self._split(columns)
        own = self.single.slopes(columns[single])
        below, _, above, step = self._across_doubt(numbers)
        chords = np.divide(above - below, 2 * step, out=np.zeros(step.shape), where=step > 0)
        return Slopes(
            np.concatenate((single[own.candidate], bent)),
            np.concatenate((own.column, self.bends.columns[numbers // WIDTH])),
            np.concatenate((own.values, chords)),
        )

    def sags(self, columns: Ints) -> Floats:
        """For some of a bend's columns: what the slopes leave of the doubt about each, as a root mean square."""
        below, here, above, _ = self._across_doubt(columns - self.single.shape[1])
        return (below + above - 2 * here) / np.sqrt(12)

    def _across_doubt(self, numbers: Ints) -> tuple[Floats, Floats, Floats, Floats]:
        """Some bends' columns a step below each cell, at it and a step above it; and that step.

        An unknown cell is taken to lie in its column's range, beyond which a steep end would soon run away.
        """
        sources = self._sources(numbers)
        values = self.base.take(sources)
        step = np.zeros(values.shape)
        if self.base.doubt is not None:
            step += NODE * self.base.doubt[:, sources].toarray().T
        low, high = np.hsplit(self.bends.spans[sources], 2)
        below = self.bends.at(numbers, np.maximum(values - step, np.minimum(low, values)))
        above = self.bends.at(numbers, np.minimum(values + step, np.maximum(high, values)))
        owners = np.unique(numbers // WIDTH, return_inverse=True)[1]
        return below, self.bends.at(numbers, values), above, step[owners]


def without_bends(matrix: Matrix) -> Matrix:
    """The candidates that come before any bends."""
    return matrix.single if isinstance(matrix, Bent) else matrix
