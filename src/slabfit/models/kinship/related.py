"""Relatives: the candidates and the dense terms move on rotated rows, with the polygenic values integrated out.

Rotation helps only where all rows have one precision. Any other errors, and the grouped effects, are a second model on
the rows as they are. Given that model, each row's precision is padded up to the largest by a latent observation
(Ghosh and Clyde's orthogonal data augmentation), and rotation helps again.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.data.design.rows import pick_rows
from slabfit.models.errors.protocols import Noise, NoiseDraws
from slabfit.models.kinship.polygenic import Polygenic, PolygenicDraws
from slabfit.models.kinship.rotated import RotatedColumns, Rotation, pad_to_largest, rotated_terms
from slabfit.models.states.composed import ComposedModel, FlatShift
from slabfit.models.states.general import GeneralState
from slabfit.models.terms.protocols import Term
from slabfit.sampler.engine.history import Ragged, Recorded
from slabfit.sampler.engine.loop import Move, Repeat
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.engine.tally import Tally
from slabfit.sampler.moves.free import DrawEffects, parameter_moves
from slabfit.sampler.moves.tuning import Reference, Tuning
from slabfit.sampler.regression.columns import Columns
from slabfit.sampler.regression.parameters import Parameters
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
    """Normal errors of one variance, but for known weights."""

    def __init__(
        self, setting: Setting, rotation: Rotation, columns: Columns, slab: Slab, terms: Sequence[Term],
        polygenic: Polygenic, law: str,
    ) -> None:  # fmt: skip
        """`law` is the label of the independent errors."""
        rotated = rotated_terms(terms, rotation)
        self.rotation = rotation
        self.polygenic = polygenic
        self._setting = setting
        self._y = rotation.forward(setting.y)
        self._columns = columns
        self._dense = np.concatenate([cast(Floats, term.columns) for term in terms])
        self._law = law
        super().__init__(cast(Columns, RotatedColumns(columns, rotation)), slab, self._y, rotated, [polygenic])

    def draws_by_piece(self, columns: Mapping[Recorded, Ragged]) -> dict[str, Record]:
        pieces = super().draws_by_piece(columns)
        if self.polygenic.whole:
            residual = self.polygenic.variances(pieces[self.polygenic.label]["free"])[1]
            pieces[self._law] = {"free": np.log(residual)[:, None]}
        return pieces

    def slopes(self) -> Floats:
        return self.rotation.transposed(super().slopes()[None])[0]

    def rotated_fit(self) -> Floats:
        """(1, length): the candidates, the dense terms and the polygenic values, as last drawn."""
        fit = self._y - self.model.unexplained
        self.model.system.add_fit(self.model.effects, 1.0, fit)
        self.polygenic.add_to(fit[0])
        return fit

    def observe(self, y: Floats) -> None:
        """Take another response, (1, n)."""
        rotated = self.rotation.forward(y)
        self.model.unexplained = rotated - (self._y - self.model.unexplained)
        self._y = rotated
        self.model.changed()

    def errors(self, rng: np.random.Generator) -> Floats:
        Repeat(self.noise.moves(self.model, [DrawEffects(self.model)])).step(rng)
        return self.rotation.back(self._y - self.rotated_fit())[0] * self.rotation.root


class PaddedState(RotatedState):
    """The rotated model's response is the padded one. `outer` has the grouped effects and the independent errors."""

    def add_outer(self, named: Term, grouped: Sequence[Term], noises: Sequence[Noise]) -> None:
        """Complete the state."""
        flat = np.cumprod(named.precision == 0).sum() if grouped else 0
        self.response = self._setting.y
        self.outer = ComposedModel(self.response, [FlatShift(self._dense[:flat]), *grouped], noises)
        self.models = [self.model, self.outer]
        *_, self._outer_noise = noises

    @property
    def parameters(self) -> Sequence[Parameters]:
        return self.models

    def moves(self, tuning: Tuning, tallies: Sequence[Tally], record: Move) -> list[Move]:
        outer = self._outer_moves(tuning.references[1] if tuning.references else None)
        return [Padding(self, outer), *super().moves(tuning, tallies, record)]

    def _outer_moves(self, reference: Reference | None = None) -> Move:
        return Repeat(self._outer_noise.moves(self.outer, parameter_moves(self.outer, reference)))

    def condition(self, moves: Move, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
        """Move the second model. Returns the first one's fit, and each row's precision and error, (n,) each."""
        self.polygenic.add_to((rotated := np.zeros((1, self.rotation.length)))[0])
        outer = self.outer
        support = self.sources[0].support
        values = self.rotation.back(rotated)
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
        outer.unexplained = self.response - fit
        shift[:] = 0.0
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
        self._state = state
        self._outer = outer

    def step(self, rng: np.random.Generator) -> None:
        self._state.pad(*self._state.condition(self._outer, rng), rng)
