"""The sparse regression of a mismeasured covariate's true value, with the true values themselves integrated out.

Two things inform covariate j's mean m_j, given the others': the response, whose mean moves by (P E slope)_j for each
unit of m_j; and the observed covariate, with precision P_jj in each row. So it is a mixed model on 2n rows, the
response's and below them the covariate's. The true value's effects act on both halves, and the response's on the first.
A series in the true value adds n rows more, for its prior.
"""

import math
from collections.abc import Sequence

import numpy as np

from slabfit.base.arrays import Cube, Floats, IndexMatrix, Indices, Ints, Matrix, Vector
from slabfit.jit.kernels.products import with_room
from slabfit.jit.structs import Scratch, Shared, compiled, lean
from slabfit.models.errors.protocols import RowNoise
from slabfit.models.errors.timeline import Series
from slabfit.models.terms.protocols import Term
from slabfit.models.terms.true_series import BothFilters, SeriesPrior
from slabfit.sampler.engine.loop import Move
from slabfit.sampler.regression.columns import Columns
from slabfit.sampler.regression.effects import Effects
from slabfit.sampler.regression.filters import Reach
from slabfit.sampler.regression.mixed import MixedModel
from slabfit.sampler.regression.rows import RowSource
from slabfit.sampler.regression.sparse import Grouped
from slabfit.sampler.regression.system import System
from slabfit.sampler.selection.slab import Slab


class MeasuredState(Term):
    """What the true values' regressions read and move of the term for k covariates, each of unit variance."""

    values: Shared[Matrix]
    """(n, k): as observed."""
    means: Matrix
    """(n, k): m."""
    inverse: Cube
    """(n or 1, k, k): P, as last evaluated."""
    doubt: Matrix
    """(n or 1, k): P E slope, likewise."""


class _GroupEffects(Term):
    """Normal, with a half-t standard deviation on the scale of the covariate. The free parameter is its log."""

    start = np.log([0.5])

    def __init__(self, entries: Ints) -> None:
        self.set_precision(np.ones((1, 1, 1, 1)))
        self.attach(entries)

    @lean
    def evaluate(self, free: Vector, system: System) -> float:
        self.precision[0] = math.exp(-2 * free[0])
        return (1 - len(self.entries)) * free[0] - 2 * math.log1p(1 / (3 * self.precision[0]))


def _stacked(part: Floats | Grouped, factors: Sequence[float]) -> Floats | Grouped:
    """The columns in each block of rows, times that block's factor."""
    if isinstance(part, Grouped):
        values = np.vstack([factor * part.values for factor in factors])
        return Grouped(np.tile(part.level, len(factors)), values, part.levels)
    return np.hstack([factor * part for factor in factors])


class TrueValues(RowSource):
    """Its model records the free parameters of the groups and of any series, the flat effects, and the groups'."""

    term: MeasuredState
    j: int
    level: float
    """The prior mean of the intercept, which the first flat effect is measured from."""
    _outer: MixedModel
    _noise: RowNoise
    _tall_room: Scratch[Matrix]
    _loading: Vector
    """(n,): what a unit of m_j adds to the response."""
    _selected: Vector
    """(n,): the level plus the candidates' part in m_j."""
    _below: Vector
    """(n,): what m_j is to explain in the lower rows."""
    _first_own: int
    _own_values: Shared[Matrix]
    """The slots' values where they belong to the true value's groups, and elsewhere zero."""
    _entries: Shared[IndexMatrix]
    """(2, any): where the two systems keep the prior precisions of the response's effects."""

    def __init__(
        self, term: MeasuredState, j: int, outer: MixedModel, effects: Effects, candidates: Columns, slab: Slab,
        flat: Floats, level_prior: Floats, groups: Sequence[Grouped], series: Series | None,
    ) -> None:  # fmt: skip
        """`flat`, (q, n), begins with the constant, whose effect has the mean and the precision `level_prior`."""
        n = flat.shape[1]
        count = len(effects.columns)
        blocks = 2 if series is None else 3
        columns = [_stacked(part, (1.0, 0.0, 0.0)[:blocks]) for part in effects.columns]
        columns += [_stacked(part, (1.0, 1.0, 0.0)[:blocks]) for part in (flat, *groups)]
        recorded = slice(count, len(columns))
        whitening = outer.system.filter
        reach = effects.reach
        if reach is not None:
            reach = reach.followed_by(Reach(n + np.arange(n), n + np.arange(n)))
        priors = []
        if series is not None:
            assert reach is not None
            prior = SeriesPrior(series, 2 * n)
            priors.append(prior)
            columns.append(_stacked(Grouped(np.arange(n), np.ones((n, 1)), n), (1.0, 1.0, 1.0)))
            whitening = BothFilters(whitening, prior.recursion)
            reach = reach.followed_by(prior.reach)
        stack = Effects(columns, 1, reach)
        self._noise = RowNoise(np.ones(blocks * n))
        system = System(stack, whitening)
        own = np.concatenate(stack.places[count:], axis=None)
        self.level, system.prior[stack.entries[count][0, 0]] = level_prior
        pieces = [*map(_GroupEffects, stack.entries[recorded][1:]), *priors, self._noise]
        kept = np.concatenate(stack.places[recorded], axis=None)
        super().__init__(MixedModel(np.zeros((1, blocks * n)), pieces, system, stack.count, kept), candidates, slab)
        self.term = term
        self.j = j
        self._outer = outer
        self._first_own = len(effects.own)
        self._grouped = bool(groups or priors)
        self._own_values = system.sparse.values * np.isin(system.sparse.index + len(stack.own), own[len(flat) :])
        self._entries = np.array([np.concatenate(side.entries[:count], axis=None) for side in (effects, stack)])
        self._loading = np.zeros(n)
        self._selected = np.full(n, self.level)
        self._below = np.zeros(n)

    @compiled
    def begin(self) -> None:
        """Make the model that of the current eta."""
        outer = self._outer
        term = self.term
        j = self.j
        system = self.model.system
        loading = self._loading
        outer.log_density()
        n = len(loading)
        scale = self._noise.scale
        unexplained = self.model.unexplained[0]
        varies = len(term.doubt) > 1
        for i in range(n):
            inverse = term.inverse[i * varies, j]
            loading[i] = term.doubt[i * varies, j]
            pull = 0.0
            for k in range(len(inverse)):
                pull += inverse[k] * (term.values[i, k] - term.means[i, k])
            scale[i] = outer.system.scale[i]
            scale[n + i] = math.sqrt(inverse[j])
            self._below[i] = term.means[i, j] + pull / inverse[j]
            unexplained[i] = outer.unexplained[0, i] - outer.system.offset[i]
            unexplained[i] += loading[i] * (term.means[i, j] - self._selected[i])
            unexplained[n + i] = self._below[i] - self._selected[i]
        own = system.own.copy()
        values = system.sparse.values.copy()
        for k in range(self._first_own, len(own)):
            for i in range(n):
                own[k, i] = own[k, n + i] * loading[i]
        for k in range(len(values)):
            for i in range(n):
                if self._own_values[k, i] != 0:
                    values[k, i] = self._own_values[k, i] * loading[i]
        system.own = own
        system.sparse.values = values
        for k in range(self._entries.shape[1]):
            system.prior[self._entries[1, k]] = outer.system.prior[self._entries[0, k]]
        self.model.changed()

    @compiled
    def end(self) -> None:
        """Hand m_j, at the effects last drawn, to the term."""
        n = len(self._loading)
        model = self.model
        fitted = np.zeros(model.unexplained.shape)
        model.system.add_fit(model.effects, 1.0, fitted)
        for i in range(n):
            self._selected[i] = self._below[i] - model.unexplained[0, n + i]
            self.term.means[i, self.j] = self._selected[i] + fitted[0, n + i]
        self._outer.changed()

    @compiled
    def gather(self, index: Indices) -> None:
        self.fetch(index)
        plain = self.columns
        loading = self._loading
        n = len(self._loading)
        self._tall_room = with_room(self._tall_room, len(plain), len(self._noise.scale))
        self.columns = self._tall_room[: len(plain)]
        for k in range(len(plain)):
            given = plain[k]
            row = self.columns[k]
            for i in range(n):
                row[i] = given[i] * loading[i]
                row[n + i] = given[i]
            for i in range(2 * n, len(row)):
                row[i] = 0.0

    def around(self, moves: list[Move]) -> list[Move]:
        return [_Turn(self, False), *moves, _Turn(self, True)]

    def prepare(self) -> None:
        self.begin()
        super().prepare()

    def gradient(self) -> Floats:
        n = len(self._loading)
        upper, lower, _ = np.hsplit(super().gradient(), [n, 2 * n])
        return upper * self._loading + lower

    def information(self) -> Floats:
        self.prepare()
        if not self._grouped:
            return self.stored.norms[None] * np.mean(self._noise.scale[len(self._loading) :] ** 2)
        system = self.model.system
        loading = self._loading
        rest = ((0, 0), (0, len(system.scale) - 2 * len(loading)))
        return self.stored.each_chunk(
            lambda chunk: system.information(np.pad(np.hstack((chunk * loading, chunk)), rest))
        )

    def place(self, index: Ints, theta: Floats) -> None:
        super().place(index, theta)
        self.model.log_density()
        self.model.effects[:] = 0.0
        self.model.system.solve_effects(self.model.effects)
        self.end()


class _Turn(Move):
    source: TrueValues
    ends: bool

    def __init__(self, source: TrueValues, ends: bool) -> None:
        self.source = source
        self.ends = ends

    @lean
    def step(self, rng: np.random.Generator) -> None:
        if self.ends:
            self.source.end()
        else:
            self.source.begin()
