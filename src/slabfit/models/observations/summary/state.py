"""A chain for one `Study`: a block moves the effects and outliers together, and then the slab's rate and the noise."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor

import numpy as np

from slabfit.base.arrays import Floats, Indices, Ints, Matrix, Vector
from slabfit.jit.kernels.products import add_to
from slabfit.jit.structs import Shared, Struct, compiled, lean, virtual
from slabfit.models.observations.summary.study import Study
from slabfit.sampler import constants
from slabfit.sampler.adapt.protocols import State
from slabfit.sampler.adapt.search import Findings, least_squares
from slabfit.sampler.adapt.search import search as search_once
from slabfit.sampler.engine.history import Ragged, Recorded
from slabfit.sampler.engine.loop import Move
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.engine.tally import Tally
from slabfit.sampler.moves.free import Coordinates
from slabfit.sampler.moves.schedule import Schedule
from slabfit.sampler.moves.tuning import Tuning
from slabfit.sampler.regression.sketch import sketch
from slabfit.sampler.selection.slab import Slab
from slabfit.sampler.selection.source import Gram, Sketch, Source
from slabfit.sampler.selection.support import Part, Support

SEARCHES, FIRST_MEMBERS = 2, 20
"""A short search and the noise take turns so often, before the search that the chains start from. Under too little
noise a search takes every statistic for an outlier, so only its leading members are kept."""
SWEEPS = 2
"""Over the noise's parameters, in a block. They are cheap beside its Gram matrix."""


class StudyColumns(Struct):
    """A study's columns under its present noise, as `selection.source.Candidates`."""

    study: Study

    def __init__(self, study: Study, pool: Executor) -> None:
        self.study = study
        self.pool = pool
        self.shape = (len(study.basis.spectrum.values), len(study.variant))

    def products(self, vectors: Floats) -> Floats:
        return vectors

    def correlations(self, columns: Ints) -> Floats:
        lengths = np.sqrt(np.maximum(self.study.information(), 1e-100))
        return self.study.rows(columns) / lengths / lengths[columns, None]

    def expect(self, chance: Floats) -> None:
        pass

    def sketch(self, members: Ints, late: Callable[[], bool], rng: np.random.Generator) -> Sketch:
        """Pairs are sought among the effects, so the outliers get unrelated projections and no share."""
        root = self.study.root()
        norms = np.einsum("jk,jk->j", root, root)
        inside = root[members[members < len(root)]]
        found = sketch(lambda v: lambda start, stop: v @ root[start:stop].T, inside, norms, self.pool, late, rng)
        outliers = self.shape[1] - len(root)
        signatures = rng.integers(2**64, size=(2, outliers), dtype=np.uint64)
        return Sketch(
            np.pad(found.projections, ((0, outliers), (0, 0))),
            np.hstack((found.signatures, signatures)),
            np.pad(found.share, (0, outliers)),
        )


class BuiltSource(Source):
    """Its Gram matrices are built anew for each part."""

    def __init__(self, slab: Slab, padding: float) -> None:
        """Warm-up takes the residual per cell for the variance, so `padding` is added to the y'y that it sees."""
        self.support = Support(slab)
        self._padding = padding

    @virtual
    def build(self, index: Indices, xx: Matrix, xy: Vector) -> float:
        """Fill in X'V^-1 X and X'V^-1 z, which are zero, for some distinct columns. Returns z'V^-1 z."""
        raise NotImplementedError

    @compiled
    def multiply(self, part: Part) -> None:
        width = len(part.index)
        index = np.concatenate((part.index, part.others))
        xx = np.zeros((len(index), len(index)))
        xy = np.zeros(len(index))
        part.yy = self.build(index, xx, xy)
        for j in range(width, len(index)):
            value = self.support.values[index[j]]
            part.yy -= value * (2 * xy[j] - value * xx[j, j])
            add_to(xy, -value, xx[j])
        part.xy = xy[:width]
        part.xx = np.ascontiguousarray(xx[:width, :width])

    @lean
    def accept(self, part: Part) -> None:
        part.give_back()

    def gram(self, index: Ints) -> Gram:
        xx = np.zeros((len(index), len(index)))
        xy = np.zeros(len(index))
        quadratic = self.build(np.ascontiguousarray(index), xx, xy)
        return Gram(xx, xy, quadratic + self._padding)


class StudySource(BuiltSource):
    """It builds them from the study's eigenvectors."""

    study: Study

    def __init__(self, study: Study, slab: Slab, padding: float, pool: Executor) -> None:
        super().__init__(slab, padding)
        self.study = study
        self.candidates = StudyColumns(study, pool)

    @lean
    def build(self, index: Indices, xx: Matrix, xy: Vector) -> float:
        self.study.multiply(index, xx, xy)
        return self.study.quadratic

    def gradient(self) -> Floats:
        return self.study.gradient(self.support.index, self.support.theta)[None]

    def information(self) -> Floats:
        return self.study.information()[None]


class DrawRate(Move):
    """The slab's rate, given the effects alone. The outliers keep their sizes, so their prior does not depend on it."""

    source: StudySource
    _prior: Shared[Vector]
    _effects: int

    def __init__(self, source: StudySource, prior: Floats) -> None:
        """`prior` holds the Gamma's shape and rate."""
        self.source = source
        self._prior = prior
        self._effects = len(source.study.basis.spread)

    @lean
    def step(self, rng: np.random.Generator) -> None:
        support = self.source.support
        shape = self._prior[0]
        total = self._prior[1]
        for column in support.index:
            if column < self._effects:
                shape += 1
                total += abs(support.values[column])
        rate = max(rng.standard_gamma(shape) / total, 1e-50)
        for column in support.index:
            if column >= self._effects:
                support.values[column] *= support.rate / rate
        support.rate = rate
        self.source.study.outlier_unit = rate


class DrawNoise(Move):
    """The noise's parameters, given the coefficients, with the background integrated out."""

    source: StudySource
    _slices: Coordinates

    def __init__(self, source: StudySource) -> None:
        self.source = source
        self._slices = Coordinates(source.study)

    @compiled
    def step(self, rng: np.random.Generator) -> None:
        support = self.source.support
        self.source.study.place(support.index, support.values[support.index])
        for _ in range(SWEEPS):
            self._slices.step(rng)


def find_noise(state: State, rng: np.random.Generator) -> None:
    """Bring the noise from its start to about what the strongest effects leave."""
    source = state.sources[0]
    for _ in range(SEARCHES):
        leading = search_once(source, source.information(), lambda: True).best.index[:FIRST_MEMBERS]
        if len(leading):
            fitted = least_squares(source.gram(leading), leading, np.arange(len(leading)))
            source.place(fitted.index, fitted.theta)
        for _ in range(constants.SETTLING):
            state.settle(rng)


class StudyState(State):
    """The `slab` has a fixed rate. Where `rate_prior` is not zero, the state draws it."""

    def __init__(self, study: Study, slab: Slab, rate_prior: Floats, padding: float, pool: Executor) -> None:
        study.outlier_unit = slab.rate
        self.source = StudySource(study, slab, padding, pool)
        self.sources = [self.source]
        self._rate_prior = rate_prior

    @property
    def recorded(self) -> list[Recorded]:
        return [self.source.support, self.source.study]

    def moves(self, tuning: Tuning, tallies: Sequence[Tally], record: Move) -> list[Move]:
        moves = Schedule(self.source, tuning.plans[0], tallies[0]).moves()
        if self._rate_prior.any():
            moves.append(DrawRate(self.source, self._rate_prior))
        return [*moves, DrawNoise(self.source), record]

    def unpack(self, columns: Sequence[Ragged]) -> Record:
        return super().unpack(columns) | {"free": columns[1].table()}

    def settle(self, rng: np.random.Generator) -> None:
        DrawNoise(self.source).step(rng)

    def lead(self, search: Callable[[], Findings], rng: np.random.Generator) -> Findings:
        """Noise that has settled without any effect hides them, so it starts afresh."""
        source = self.source
        source.study.free = source.study.noise.start.copy()
        source.study.changed()
        find_noise(self, rng)
        return search()

    def height(self) -> float:
        self.source.study.place(self.source.support.index, self.source.support.theta)
        return self.source.study.log_density()
