"""A chain for several studies: one regression whose Gram matrix is the sum of theirs.

Its columns are a group of S for each of the p variants (see `sharing`), and then each study's outliers.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor

import numpy as np

from slabfit.base.arrays import Floats, IndexMatrix, Indices, Ints, Matrix, Vector
from slabfit.jit.kernels.products import add_to, dot
from slabfit.jit.structs import Shared, Struct, compiled, lean
from slabfit.models.observations.studies.sharing import Sharing
from slabfit.models.observations.summary.state import SWEEPS, BuiltSource, find_noise
from slabfit.models.observations.summary.study import Study
from slabfit.sampler.adapt.protocols import State
from slabfit.sampler.adapt.search import Findings
from slabfit.sampler.engine.history import Ragged, Recorded
from slabfit.sampler.engine.loop import Move
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.engine.tally import Tally
from slabfit.sampler.moves.free import Coordinates
from slabfit.sampler.moves.schedule import Schedule
from slabfit.sampler.moves.tuning import Tuning
from slabfit.sampler.selection.slab import Slab
from slabfit.sampler.selection.source import BITS, Sketch
from slabfit.sampler.selection.wide import draw_group_variance


class JointColumns(Struct):
    """The joint regression's columns, each a weighted sum of one column from each study. It is `PlainCandidates`."""

    studies: list[Study]
    sharing: Sharing
    effects: int
    """How many columns the variants have."""
    own: Shared[IndexMatrix]
    """(S, columns): each study's column, or -1."""
    _slots: Indices

    def __init__(
        self, studies: Sequence[Study], places: Sequence[Ints], p: int, sharing: Sharing, pool: Executor
    ) -> None:
        """`places` are those of each study's variants among all p."""
        self.studies = list(studies)
        self.sharing = sharing
        self.pool = pool
        count = len(studies)
        self.effects = p * count
        outliers = [np.arange(len(among), len(study.variant)) for study, among in zip(studies, places, strict=True)]
        starts = self.effects + np.cumsum([0, *map(len, outliers)])
        self.own = np.full((count, starts[-1]), -1)
        for s, among in enumerate(places):
            self.own[s, among[:, None] * count + np.arange(count)] = np.arange(len(among))[:, None]
            self.own[s, starts[s] : starts[s + 1]] = outliers[s]
        self._slots = np.full(max(len(study.variant) for study in studies), -1)
        self.shape = (sum(len(study.basis.spectrum.values) for study in studies) // count, int(starts[-1]))

    @compiled
    def in_study(self, s: int, index: Indices, slots: Indices, weights: Vector) -> Indices:
        """The study's distinct columns behind some of ours. Fills in which each is, or -1, and its weight."""
        own = self.own[s]
        loadings = self.sharing.loadings[s]
        seen = self._slots
        distinct = np.empty(len(index), np.int64)
        count = 0
        for i in range(len(index)):
            column = own[index[i]]
            if column >= 0 and seen[column] < 0:
                seen[column] = count
                distinct[count] = column
                count += 1
            slots[i] = seen[column] if column >= 0 else -1
            weights[i] = loadings[index[i] % len(loadings)] if index[i] < self.effects else 1.0
        for k in range(count):
            seen[distinct[k]] = -1
        return distinct[:count]

    @compiled
    def multiply(self, index: Indices, xx: Matrix, xy: Vector) -> float:
        """Add X'V^-1 X and X'V^-1 z for some distinct columns to zeros. Returns z'V^-1 z."""
        slots = np.empty(len(index), np.int64)
        weights = np.empty(len(index))
        quadratic = 0.0
        for s in range(len(self.studies)):
            study = self.studies[s]
            distinct = self.in_study(s, index, slots, weights)
            own_xx = np.zeros((len(distinct), len(distinct)))
            own_xy = np.zeros(len(distinct))
            study.multiply(distinct, own_xx, own_xy)
            quadratic += study.quadratic
            spread = np.zeros((len(distinct), len(index)))
            for k in range(len(distinct)):
                for i in range(len(index)):
                    if slots[i] >= 0:
                        spread[k, i] = weights[i] * own_xx[k, slots[i]]
            for i in range(len(index)):
                if slots[i] >= 0:
                    add_to(xx[i], weights[i], spread[slots[i]])
                    xy[i] += weights[i] * own_xy[slots[i]]
        return quadratic

    @compiled
    def place(self, index: Indices, values: Vector) -> None:
        """Give each study its own coefficients, for its noise."""
        slots = np.empty(len(index), np.int64)
        weights = np.empty(len(index))
        for s in range(len(self.studies)):
            distinct = self.in_study(s, index, slots, weights)
            theta = np.zeros(len(distinct))
            for i in range(len(index)):
                if slots[i] >= 0:
                    theta[slots[i]] += weights[i] * values[i]
            self.studies[s].place(distinct, theta)

    def _weights(self, s: int) -> Floats:
        """(columns,)."""
        weights = np.ones(self.shape[1])
        weights[: self.effects] = np.resize(self.sharing.loadings[s], self.effects)
        return weights * (self.own[s] >= 0)

    def gradient(self, index: Ints, values: Floats) -> Floats:
        """X'V^-1 (z - X theta), for all columns."""
        gradient = np.zeros(self.shape[1])
        for s, study in enumerate(self.studies):
            weights = self._weights(s)
            theta = np.bincount(self.own[s, index].clip(0), values * weights[index], len(study.variant))
            gradient += weights * study.gradient(np.flatnonzero(theta), theta[theta != 0])[self.own[s]]
        return gradient

    def information(self) -> Floats:
        """diag(X'V^-1 X)."""
        parts = [self._weights(s) ** 2 * study.information()[self.own[s]] for s, study in enumerate(self.studies)]
        return np.sum(parts, axis=0)

    def products(self, vectors: Floats) -> Floats:
        return vectors

    def correlations(self, columns: Ints) -> Floats:
        rows = np.zeros((len(columns), self.shape[1]))
        for s, study in enumerate(self.studies):
            weights = self._weights(s)
            distinct, which = np.unique(self.own[s, columns].clip(0), return_inverse=True)
            rows += (study.rows(distinct)[:, self.own[s]] * weights)[which] * weights[columns, None]
        lengths = np.sqrt(np.maximum(self.information(), 1e-100))
        return rows / lengths / lengths[columns, None]

    def expect(self, chance: Floats) -> None:
        pass

    def sketch(self, members: Ints, late: Callable[[], bool], rng: np.random.Generator) -> Sketch:
        """It serves the search for pairs of single columns. Those are outliers, which get no share."""
        count = self.shape[1]
        signatures = rng.integers(2**64, size=(2, count), dtype=np.uint64)
        return Sketch(np.zeros((count, BITS), np.int16), signatures, np.zeros(count))


class JointSource(BuiltSource):
    """Its Gram matrices are built anew from the studies'."""

    columns: JointColumns

    def __init__(self, columns: JointColumns, slab: Slab, padding: float) -> None:
        super().__init__(slab, padding)
        self.columns = columns
        self.candidates = columns

    @lean
    def build(self, index: Indices, xx: Matrix, xy: Vector) -> float:
        return self.columns.multiply(index, xx, xy)

    def gradient(self) -> Floats:
        return self.columns.gradient(self.support.index, self.support.theta)[None]

    def information(self) -> Floats:
        return self.columns.information()[None]


class DrawSharing(Move):
    """Each member's t; then the correlations and the rate, given those and the effects, which stay as they are."""

    source: JointSource
    _slices: Coordinates

    def __init__(self, source: JointSource) -> None:
        self.source = source
        self._slices = Coordinates(source.columns.sharing)

    @compiled
    def step(self, rng: np.random.Generator) -> None:
        support = self.source.support
        columns = self.source.columns
        sharing = columns.sharing
        values = support.values
        count = len(sharing.loadings)
        theta = np.zeros((len(support.index), count))
        scatter = np.zeros((count, count))
        sharing.members = 0
        sharing.total = 0.0
        for k, first in enumerate(support.index):
            if first < columns.effects and first % count == 0:
                eta = values[first : first + count]
                t = draw_group_variance(eta, support.rate, rng)
                for s in range(count):
                    theta[k, s] = dot(sharing.loadings[s], eta, count)
                for s in range(count):
                    add_to(scatter[s], theta[k, s] / t, theta[k])
                sharing.members += 1
                sharing.total += t
        sharing.scatter = scatter
        self._slices.step(rng)
        sharing.factorise()

        rate = math.exp(sharing.free[count]) if len(sharing.free) > count else support.rate
        for k, first in enumerate(support.index):
            if first >= columns.effects:
                # The outliers keep their sizes, so that their prior does not depend on the rate.
                values[first] *= support.rate / rate
            elif first % count == 0:
                for axis in range(count):
                    values[first + axis] = dot(sharing.inverse[axis], theta[k], count)
        support.rate = rate
        for study in columns.studies:
            study.outlier_unit = rate


class DrawEachNoise(Move):
    """Each study's noise, given the coefficients."""

    source: JointSource
    _slices: list[Move]

    def __init__(self, source: JointSource) -> None:
        self.source = source
        self._slices = [Coordinates(study) for study in source.columns.studies]

    @compiled
    def step(self, rng: np.random.Generator) -> None:
        support = self.source.support
        self.source.columns.place(support.index, support.values[support.index])
        for _ in range(SWEEPS):
            for slices in self._slices:
                slices.step(rng)


class JointState(State):
    """The `slab` has a fixed rate, which `Sharing` draws if it is learned."""

    def __init__(self, columns: JointColumns, slab: Slab, padding: float) -> None:
        for study in columns.studies:
            study.outlier_unit = slab.rate
        self.source = JointSource(columns, slab, padding)
        self.sources = [self.source]

    @property
    def recorded(self) -> list[Recorded]:
        return [self.source.support, self.source.columns.sharing, *self.source.columns.studies]

    def moves(self, tuning: Tuning, tallies: Sequence[Tally], record: Move) -> list[Move]:
        moves = Schedule(self.source, tuning.plans[0], tallies[0]).moves()
        return [*moves, DrawSharing(self.source), DrawEachNoise(self.source), record]

    def unpack(self, columns: Sequence[Ragged]) -> Record:
        _, sharing, *studies = columns
        likeness, loadings = np.hsplit(sharing.table(), [len(studies)])
        own = {"likeness": likeness, "loadings": loadings, "free": [study.table() for study in studies]}
        return super().unpack(columns) | own

    def settle(self, rng: np.random.Generator) -> None:
        """The loadings stay, since warm-up hands the first chain's coefficients to the others."""
        DrawEachNoise(self.source).step(rng)

    def lead(self, search: Callable[[], Findings], rng: np.random.Generator) -> Findings:
        """Noise that has settled without any effect hides them, so it starts afresh."""
        source = self.source
        for study in source.columns.studies:
            study.free = study.noise.start.copy()
            study.changed()
        find_noise(self, rng)
        return search()

    def height(self) -> float:
        self.source.columns.place(self.source.support.index, self.source.support.theta)
        return sum(study.log_density() for study in self.source.columns.studies)
