"""Any terms under any errors: the Gram matrix is rebuilt whenever eta moves."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.models.errors.protocols import Noise
from slabfit.models.states.composed import ComposedModel, ComposedState
from slabfit.models.terms.protocols import Term
from slabfit.sampler.engine.history import Ragged, Recorded
from slabfit.sampler.engine.loop import Move, Repeat
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.engine.tally import Tally
from slabfit.sampler.moves.free import DrawEffects, parameter_moves
from slabfit.sampler.moves.schedule import Schedule
from slabfit.sampler.moves.tuning import Tuning
from slabfit.sampler.regression.columns import Columns
from slabfit.sampler.regression.parameters import Parameters
from slabfit.sampler.regression.rows import RowSource
from slabfit.sampler.selection.slab import Slab


class GeneralState(ComposedState):
    """A mixed model for the responses, and its sparse regression. Any further one has a model of its own."""

    def __init__(self, columns: Columns, slab: Slab, y: Floats, terms: Sequence[Term], noises: Sequence[Noise]) -> None:
        """The last of the `noises` has the errors' law. The others only scale the rows."""
        *_, self.noise = noises
        self.model = ComposedModel(y, terms, noises, self.noise.reach, self.noise.filter)
        self.models = [self.model]
        self._sources = [RowSource(self.model, columns, slab)]
        self._owners = []
        for term in terms:
            own = term.regressions(self.model, self.model.numbering)
            self._sources += own
            self._owners += [term.label] * len(own)
        self.sources = self._sources

    @property
    def parameters(self) -> Sequence[Parameters]:
        return [source.model for source in self._sources]

    def moves(self, tuning: Tuning, tallies: Sequence[Tally], record: Move) -> list[Move]:
        references = iter(tuning.references)
        first, *further = zip(self._sources, tuning.plans, tallies, strict=True)
        rest = self.noise.moves(self.model, parameter_moves(self.model, next(references, None)))
        moves = Schedule(*first, self.noise.collapsed).moves()
        for source, plan, tally in further:
            own = Schedule(source, plan, tally).moves() + parameter_moves(source.model, next(references, None))
            moves += source.around(own)
        return [*moves, *rest, record]

    def draws_by_piece(self, columns: Mapping[Recorded, Ragged]) -> dict[str, Record]:
        pieces = super().draws_by_piece(columns)
        for label, source in zip(self._owners, self._sources[1:], strict=True):
            _, _, coefficients = source.support.unpack(columns[source.support])
            pieces[label].setdefault("coefficients", []).append(coefficients)
            pieces[label].setdefault("models", []).append(columns[source.model].table())
        return pieces

    def settle(self, rng: np.random.Generator) -> None:
        Repeat(self.noise.moves(self.model, parameter_moves(self.model, None))).step(rng)

    def errors(self, rng: np.random.Generator) -> Floats:
        """About a draw of the effects. About their means, the errors of small groups would be too small."""
        DrawEffects(self.model).step(rng)
        self.model.find_errors()
        return self.model.errors[0].copy()

    def height(self) -> float:
        return self.model.log_density() if all(piece.comparable for piece in self.model.pieces) else -math.inf

    def linearise(self) -> None:
        if (working := self.noise.linearised(self.model.errors)) is not None:
            self.model.pieces = [*self.model.pieces[:-1], working]
            self.model.changed()
