"""Relatives: the candidates and the dense terms move on rotated rows, with the polygenic values integrated out.

Rotation helps only where all rows have one precision. Any other errors, and the grouped effects, are a second model on
the rows as they are. Given that model, each row's precision is padded up to the largest by a latent observation
(Ghosh and Clyde's orthogonal data augmentation), and rotation helps again.
"""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.data.design.rows import pick_rows
from slabfit.models.errors.protocols import Noise, NoiseDraws
from slabfit.models.kinship.polygenic import Polygenic, PolygenicDraws
from slabfit.models.kinship.rotated import RotatedColumns, Rotation, pad_to_largest
from slabfit.models.states.general import GeneralState, key
from slabfit.models.terms.protocols import Term
from slabfit.sampler.engine.history import Ragged, Recorded
from slabfit.sampler.engine.loop import Move, Repeat
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.engine.tally import Tally
from slabfit.sampler.moves.free import DrawEffects, parameter_moves
from slabfit.sampler.moves.tuning import Reference, Tuning
from slabfit.sampler.regression.columns import Columns
from slabfit.sampler.regression.effects import Effects
from slabfit.sampler.regression.mixed import MixedModel
from slabfit.sampler.regression.system import System
from slabfit.sampler.selection.slab import Slab
from slabfit.sampler.setting import Setting, spaced

AVERAGED = 200
"""The rows over which a variance that changes is averaged."""


def with_residual(draws: PolygenicDraws, noise: NoiseDraws, setting: Setting) -> PolygenicDraws:
    """With the variance of the independent errors, which `noise` describes."""
    if noise.density is not None:
        return replace(draws, residual=noise.nuisance()["sigma2"] / setting.weight_unit)
    rows = setting.design.rows
    variances = noise.variance(pick_rows(rows, spaced(len(rows), AVERAGED)), np.arange(len(draws.variance)))
    return replace(draws, residual=variances.mean(axis=(1, 2)) / setting.weight_unit)


class RotatedState(GeneralState):
    """Normal errors of one variance, but for known weights. Records run: dense terms, `Polygenic`, the rest."""

    def __init__(
        self, setting: Setting, rotation: Rotation, columns: Columns, slab: Slab, terms: Sequence[Term],
        polygenic: Polygenic, noises: Sequence[Noise],
    ) -> None:  # fmt: skip
        rotated = list(map(copy.deepcopy, terms))
        for term in rotated:
            term.columns = rotation.forward(cast(Floats, term.columns))
        self.rotation, self._setting, self._y = rotation, setting, rotation.forward(setting.y)
        self._columns, self._dense = columns, np.concatenate([cast(Floats, term.columns) for term in terms])
        super().__init__(cast(Columns, RotatedColumns(columns, rotation)), slab, self._y, rotated, [polygenic])
        self.polygenic, self.terms, self._noises = polygenic, (*terms, cast(Term, polygenic)), len(noises)

    def unpack(self, columns: Sequence[Ragged]) -> Record:
        record, place = super().unpack(columns), len(self.model.pieces) - 1
        if self.polygenic.whole:
            residual = self.polygenic.variances(record[key(place, "free")])[1]
            record[key(place + self._noises, "free")] = np.log(residual)[:, None]
        return record

    def rotated_fit(self) -> Floats:
        """(1, length): the candidates, the dense terms and the polygenic values, as last drawn."""
        fit = self._y - self.model.unexplained
        self.model.system.add_fit(self.model.effects, 1.0, fit)
        self.polygenic.add_to(fit[0])
        return fit

    def observe(self, y: Floats) -> None:
        """Take another response, (1, n)."""
        rotated = self.rotation.forward(y)
        self.model.unexplained, self._y = rotated - (self._y - self.model.unexplained), rotated
        self.model.changed()

    def errors(self, rng: np.random.Generator) -> Floats:
        Repeat(self.noise.moves(self.model, [DrawEffects(self.model)])).step(rng)
        return self.rotation.back(self._y - self.rotated_fit())[0] * self.rotation.root


class _Shift(Term):
    """A change to the flat named effects, which the second model draws beside grouped ones so that both mix."""

    def __init__(self, columns: Floats) -> None:
        self.columns = columns
        self.set_precision(np.zeros((1, len(columns))))


class PaddedState(RotatedState):
    """The rotated model's response is the padded one. `outer` has the grouped effects and the independent errors."""

    def add_outer(self, grouped: Sequence[Term], noises: Sequence[Noise]) -> None:
        """Complete the state."""
        named = cast(Floats, self.terms[0].columns)
        flat = np.cumprod(self.terms[0].precision == 0).sum() * bool(grouped)
        terms = [_Shift(named[:flat]), *grouped]
        effects = Effects([term.columns for term in terms], 1, None)
        for term, entries in zip(terms, effects.entries, strict=True):
            term.attach(entries)
        self._places, self.terms, self.response = effects.places[1:], (*self.terms, *grouped), self._setting.y
        kept = np.concatenate([np.zeros(0, np.int64), *self._places], axis=None)
        self.outer = MixedModel(self.response, [*terms, *noises], System(effects), effects.count, kept)

    @property
    def recorded(self) -> list[Recorded]:
        return [*super().recorded, self.outer, *self.outer.pieces[1:]]

    def moves(self, tuning: Tuning, tallies: Sequence[Tally], record: Move) -> list[Move]:
        outer = self._outer_moves(tuning.references[1] if tuning.references else None)
        return [Padding(self, outer), *super().moves(tuning, tallies, record)]

    def _outer_moves(self, reference: Reference | None = None) -> Move:
        return Repeat(cast(Noise, self.outer.pieces[-1]).moves(self.outer, parameter_moves(self.outer, reference)))

    @property
    def ready(self) -> bool:
        return all(piece.ready for piece in (*self.model.pieces, *self.outer.pieces))

    def free(self, columns: Sequence[Ragged]) -> list[Floats]:
        return [*super().free(columns), columns[-len(self.outer.pieces)].table()[:, : len(self.outer.free)]]

    def unpack(self, columns: Sequence[Ragged]) -> Record:
        count, ends, before = len(self.outer.pieces), self.outer.ends, len(self.model.pieces) - 1
        record, (main, *tables) = super().unpack(columns[:-count]), (column.table() for column in columns[-count:])
        for number, kept in enumerate(tables, start=1):
            record[key(before + number, "free")] = main[:, ends[number] : ends[number + 1]]
            record[key(before + number, "kept")] = kept
        first = ends[-1]
        for number, places in enumerate(self._places, start=before + 1):
            effects = main[:, first : (first := first + places.size)]
            record[key(number, "effects")] = effects.reshape(len(main), *places.shape).astype(np.float32)
        return record

    def condition(self, moves: Move, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
        """Move the second model. Returns the first one's fit, and each row's precision and error, (n,) each."""
        self.polygenic.add_to((rotated := np.zeros((1, self.rotation.length)))[0])
        outer, support, values = self.outer, self.sources[0].support, self.rotation.back(rotated)
        fit = values + support.theta @ self._columns.take(support.index) + self.model.effects @ self._dense
        if len(self.polygenic.start):
            fit += (self.stretch(fit, values[0], rng) - 1) * values
        outer.unexplained = self.response - fit
        outer.changed()
        moves.step(rng)
        precision, errors = self._errors()
        shift = outer.effects[: len(outer.system.own)]
        fit += shift @ outer.system.own
        self.model.effects[: len(shift)] += shift
        outer.unexplained, shift[:] = self.response - fit, 0.0
        outer.changed()
        return fit[0], precision / self.rotation.root**2, errors

    def _errors(self) -> tuple[Floats, Floats]:
        """Each row's precision and error in the second model."""
        (outer := self.outer).log_density()
        errors = outer.unexplained - outer.system.offset
        outer.system.add_fit(outer.effects, -1.0, errors)
        return outer.system.scale**2, errors[0]

    def _likelihood(self, fit: Floats) -> Callable[[Floats], float]:
        """From a change in this fit to the log likelihood."""
        self.outer.unexplained = self.response - fit
        self.outer.changed()
        precision, errors = self._errors()
        return lambda change: -float(precision @ (errors - change) ** 2) / 2

    def stretch(self, fit: Floats, values: Floats, rng: np.random.Generator) -> float:
        """See `Polygenic.stretch`. The polygenic `values` are a part of `fit`."""
        likelihood = self._likelihood(fit)
        return self.polygenic.stretch(self.model, lambda change: likelihood(change * values), rng)

    def pad(self, fit: Floats, precision: Floats, errors: Floats, rng: np.random.Generator) -> None:
        """Add to each row an observation of `fit` with the precision that it lacks, and observe their weighted mean."""
        weights = precision * self.rotation.root**2
        largest, responses = pad_to_largest(weights, fit + errors, fit, self.rotation, rng)
        self.polygenic.residual = 1 / largest
        self.observe(responses[None])

    def settle(self, rng: np.random.Generator) -> None:
        """A step of Fisher scoring stands in for the padding, whose latent observations would hide what is missing."""
        fit, precision, errors = self.condition(self._outer_moves(), rng)
        self.polygenic.residual = 1 / max(float(precision.mean()), float(precision.max()) / 2)
        self.observe((fit + precision * errors * self.polygenic.residual)[None])
        super().settle(rng)

    def linearise(self) -> None:
        self.settle(np.random.default_rng(0))

    def errors(self, rng: np.random.Generator) -> Floats:
        super().errors(rng)
        return self.condition(DrawEffects(self.outer), rng)[2] * self.rotation.root

    def height(self) -> float:
        return -math.inf


class Padding(Move):
    """Moves the second model, and draws the padded response."""

    def __init__(self, state: PaddedState, outer: Move) -> None:
        self._state, self._outer = state, outer

    def step(self, rng: np.random.Generator) -> None:
        self._state.pad(*self._state.condition(self._outer, rng), rng)
