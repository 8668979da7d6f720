"""Any terms under any errors: the Gram matrix is rebuilt whenever eta moves."""

import math
from collections.abc import Sequence

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.models.errors.protocols import Noise
from slabfit.models.terms.protocols import Term
from slabfit.sampler.adapt.protocols import State
from slabfit.sampler.engine.history import Ragged, Recorded
from slabfit.sampler.engine.loop import Move, Repeat
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.engine.tally import Tally
from slabfit.sampler.moves.free import DrawEffects, parameter_moves
from slabfit.sampler.moves.schedule import Schedule
from slabfit.sampler.moves.tuning import Tuning
from slabfit.sampler.regression.columns import Columns
from slabfit.sampler.regression.effects import Effects
from slabfit.sampler.regression.mixed import MixedModel
from slabfit.sampler.regression.rows import RowSource
from slabfit.sampler.regression.system import System
from slabfit.sampler.selection.slab import Slab


def key(piece: int, name: str) -> str:
    """Where a record keeps something of the piece with this number: terms first, then noises."""
    return f"{piece}/{name}"


class GeneralState(State):
    """A mixed model for the responses, and its sparse regression. Any further one has a model of its own."""

    def __init__(self, columns: Columns, slab: Slab, y: Floats, terms: Sequence[Term], noises: Sequence[Noise]) -> None:
        self.noise, effects = noises[-1], Effects([term.columns for term in terms], len(y), noises[-1].reach)
        for term, entries in zip(terms, effects.entries, strict=True):
            term.attach(entries)
        self._kept = {number: effects.places[number] for number, term in enumerate(terms) if term.keeps_effects}
        system, kept = System(effects, self.noise.filter), np.concatenate([*self._kept.values()], axis=None)
        self.model = MixedModel(y, [*terms, *noises], system, effects.count, kept)
        owned = [term.regressions(self.model, effects) for term in terms]
        further = {key(n, f"model{j}"): source for n, own in enumerate(owned) for j, source in enumerate(own)}
        self.sources = self._sources = [RowSource(self.model, columns, slab), *further.values()]
        self.regressions, self._keys = [len(own) for own in owned], list(further)
        self.models = [source.model for source in self._sources]

    @property
    def recorded(self) -> list[Recorded]:
        return [*(source.support for source in self.sources), *self.models, *self.model.pieces]

    def moves(self, tuning: Tuning, tallies: Sequence[Tally], record: Move) -> list[Move]:
        references, (first, *further) = iter(tuning.references), zip(self._sources, tuning.plans, tallies, strict=True)
        rest = self.noise.moves(self.model, parameter_moves(self.model, next(references, None)))
        moves = Schedule(*first, self.noise.collapsed).moves()
        for source, plan, tally in further:
            own = Schedule(source, plan, tally).moves() + parameter_moves(source.model, next(references, None))
            moves += source.around(own)
        return [*moves, *rest, record]

    def free(self, columns: Sequence[Ragged]) -> list[Floats]:
        own = zip(self.models, columns[len(self.sources) :], strict=False)
        return [column.table()[:, : len(model.free)] for model, column in own]

    def unpack(self, columns: Sequence[Ragged]) -> Record:
        main, *tables = (column.table() for column in columns[len(self.sources) :])
        record, ends = super().unpack(columns) | dict(zip(self._keys, tables, strict=False)), self.model.ends
        for number, kept in enumerate(tables[len(self._keys) :]):
            record |= {key(number, "free"): main[:, ends[number] : ends[number + 1]], key(number, "kept"): kept}
        first = ends[-1]
        for number, places in self._kept.items():
            effects = main[:, first : (first := first + places.size)].reshape(len(main), *places.shape)
            record[key(number, "effects")] = effects.astype(np.float32) if places.ndim == 3 else effects
        return record

    @property
    def ready(self) -> bool:
        return all(piece.ready for piece in self.model.pieces)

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
