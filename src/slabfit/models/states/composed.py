"""Mixed models that are made of named pieces, and the states that hold them."""

from collections.abc import Mapping, Sequence

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.models.terms.protocols import Term
from slabfit.sampler.adapt.protocols import State
from slabfit.sampler.engine.history import Ragged, Recorded
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.regression.effects import Effects
from slabfit.sampler.regression.filters import Filter, Reach
from slabfit.sampler.regression.mixed import MixedModel, Piece
from slabfit.sampler.regression.parameters import Parameters
from slabfit.sampler.regression.system import System


class ComposedModel(MixedModel):
    """Mean terms, and then the factors of the errors' precision. `numbering` is that of the terms' effects."""

    def __init__(
        self,
        y: Floats,
        terms: Sequence[Term],
        factors: Sequence[Piece],
        reach: Reach | None = None,
        whitening: Filter | None = None,
    ) -> None:
        self.numbering = effects = Effects([term.columns for term in terms], len(y), reach)
        self._places = {}
        for term, entries, places in zip(terms, effects.entries, effects.places, strict=True):
            term.attach(entries)
            if term.keeps_effects:
                self._places[term.label] = places
        kept = np.concatenate([np.zeros(0, np.int64), *self._places.values()], axis=None)
        super().__init__(y, [*terms, *factors], System(effects, whitening), effects.count, kept)

    def draws_by_piece(self, columns: Mapping[Recorded, Ragged]) -> dict[str, Record]:
        """By each piece's label: its `free` parameters, what it `kept` itself, and any `effects`."""
        table = columns[self].table()
        found = {}
        for piece, first, last in zip(self.pieces, self.ends[:-1], self.ends[1:], strict=True):
            found[piece.label] = {"free": table[:, first:last], "kept": columns[piece].table()}
        first = self.ends[-1]
        for label, places in self._places.items():
            effects = table[:, first : first + places.size].reshape(len(table), *places.shape)
            is_grouped = places.ndim == 3
            found[label]["effects"] = effects.astype(np.float32) if is_grouped else effects
            first += places.size
        return found


class FlatShift(Term):
    """A change to the flat named effects. A second model draws it beside its grouped effects, so that both mix."""

    keeps_effects = False

    def __init__(self, columns: Floats) -> None:
        self.columns = columns
        self.set_precision(np.zeros((1, len(columns))))


class ComposedState(State):
    """Its draws have `pieces`, a record for each label."""

    models: Sequence[ComposedModel]

    @property
    def parameters(self) -> Sequence[Parameters]:
        """The vectors of free parameters, in the order of the tuning's references."""
        return self.models

    @property
    def recorded(self) -> list[Recorded]:
        supports = [source.support for source in self.sources]
        pieces = [piece for model in self.models for piece in model.pieces]
        return [*supports, *self.parameters, *pieces]

    @property
    def ready(self) -> bool:
        return all(piece.ready for model in self.models for piece in model.pieces)

    def free(self, columns: Sequence[Ragged]) -> list[Floats]:
        by_part = dict(zip(self.recorded, columns, strict=True))
        return [by_part[owner].table()[:, : len(owner.free)] for owner in self.parameters]

    def unpack(self, columns: Sequence[Ragged]) -> Record:
        by_part = dict(zip(self.recorded, columns, strict=True))
        return super().unpack(columns) | {"pieces": self.draws_by_piece(by_part)}

    def draws_by_piece(self, columns: Mapping[Recorded, Ragged]) -> dict[str, Record]:
        """Those of all its models."""
        return {label: own for model in self.models for label, own in model.draws_by_piece(columns).items()}
