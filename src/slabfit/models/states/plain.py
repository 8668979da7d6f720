"""Independent normal errors and flat named terms: Q changes only by the factor sigma^2."""

import math
from collections.abc import Sequence

import numpy as np

from slabfit.base.arrays import Floats, Matrix, Vector
from slabfit.jit.structs import Shared, lean
from slabfit.models.errors.variance import Variance
from slabfit.sampler import constants
from slabfit.sampler.adapt.protocols import State
from slabfit.sampler.engine.history import Ragged, Recorded
from slabfit.sampler.engine.loop import Move
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.engine.tally import Tally
from slabfit.sampler.moves.schedule import Schedule
from slabfit.sampler.moves.tuning import Plan, Tuning
from slabfit.sampler.regression.columns import Columns
from slabfit.sampler.regression.fixed import FixedRows, FixedSource, SufficientStatistics, residual_of
from slabfit.sampler.regression.whole import WholeGram
from slabfit.sampler.selection.slab import Slab
from slabfit.sampler.selection.support import Part, Support


class FlatEffects(Recorded):
    """A draw keeps the log variance, and the effects of an orthonormal basis of the flat terms."""

    fit: Shared[Vector]
    """(q,): the basis's products with y. `loadings`, (q, p), are those with the candidates."""
    loadings: Shared[Matrix]

    def __init__(self, fit: Floats, loadings: Floats) -> None:
        self.fit = fit
        self.loadings = loadings
        self.kept = np.zeros(1 + len(fit))


class _DrawFlat(Move):
    """Accepts the part as it stands, and draws the flat effects."""

    source: FixedSource
    part: Part
    flat: FlatEffects

    @lean
    def step(self, rng: np.random.Generator) -> None:
        self.source.accept(self.part)
        flat = self.flat
        support = self.source.support
        variance = self.source.variance
        flat.kept[0] = math.log(variance)
        for j in range(len(flat.fit)):
            value = flat.fit[j] + math.sqrt(variance) * rng.standard_normal()
            loadings = flat.loadings[j]
            for k in support.index:
                value -= loadings[k] * support.values[k]
            flat.kept[1 + j] = value


class _Recording(Schedule):
    """Every iteration is a draw."""

    def __init__(self, source: FixedSource, plan: Plan, tally: Tally, flat: FlatEffects, record: Move) -> None:
        super().__init__(source, plan, tally)
        self._draw = _DrawFlat()
        self._record = record
        self._draw.source = source
        self._draw.flat = flat

    def iteration(self, part: Part, blocks: int) -> list[Move]:
        self._draw.part = part
        return [*super().iteration(part, blocks), self._draw, self._record]


class FixedState(State):
    """A fixed source. Its draws have the `log variance`, (draws, 1), and the `flat effects`."""

    def __init__(self, source: FixedSource, slab: Slab, variance: Variance, flat: FlatEffects) -> None:
        self.source = source
        self.sources = [source]
        self.flat = flat
        self._variance = variance
        source.support = Support(slab)
        source.variance = variance.first
        prior = np.array([variance.shape - slab.cells / 2, variance.rate, variance.scale, variance.floor])
        source.variance_prior = prior if variance.learned else np.zeros(len(prior))

    @property
    def recorded(self) -> list[Recorded]:
        return [self.source.support, self.flat]

    def moves(self, tuning: Tuning, tallies: Sequence[Tally], record: Move) -> list[Move]:
        return _Recording(self.source, tuning.plans[0], tallies[0], self.flat, record).moves()

    def unpack(self, columns: Sequence[Ragged]) -> Record:
        table = columns[1].table()
        return super().unpack(columns) | {"log variance": table[:, :1], "flat effects": table[:, 1:]}

    def height(self) -> float:
        support = self.source.support
        variance = self.source.variance
        gram = self.source.gram(support.index)
        theta = support.theta
        squares = max(gram.yy + float(theta @ (gram.xx @ theta - 2 * gram.xy)), 0.0)
        return self._variance.log_prior(variance) - (support.slab.cells * math.log(variance) + squares / variance) / 2


class PlainState(FixedState):
    """The same, from rows."""

    def __init__(self, columns: Columns, slab: Slab, y: Floats, variance: Variance, named: str, noise: str) -> None:
        """`named` and `noise` are the labels of the pieces whose draws it gives."""
        self._named = named
        self._noise = noise
        n, p = columns.shape
        weighted = y * columns.root
        flat = FlatEffects(columns.basis @ weighted, columns.loadings)
        self._columns = columns
        self._y = weighted - flat.fit @ columns.basis
        xy = columns.products((self._y * columns.root)[None])[0]
        source: FixedSource = FixedRows(columns, self._y, xy)
        if p <= constants.WHOLE_GRAM or p <= min(n, 4 * constants.WHOLE_GRAM):
            source = SufficientStatistics(WholeGram(columns.whole_gram(), n, columns.live, columns.pool), xy, source.yy)
        super().__init__(source, slab, variance, flat)

    def unpack(self, columns: Sequence[Ragged]) -> Record:
        record = super().unpack(columns)
        effects = record["flat effects"] @ self._columns.back.T
        pieces = {self._named: {"effects": effects[:, None]}, self._noise: {"free": record["log variance"]}}
        return record | {"pieces": pieces}

    def errors(self, rng: np.random.Generator) -> Floats:
        """About least squares."""
        return residual_of(self._columns, self._y, self.source.support.index, self.source.support.theta)

    def slopes(self) -> Floats:
        support = self.source.support
        return residual_of(self._columns, self._y, support.index, support.theta) * self._columns.root
