"""Relatives, under a likelihood that is not Gaussian.

Rotated rows must all have one weight, in the rotation's units, so no row can be hard. Yet the polygenic effects are too
many to be drawn afresh from any fixed surrogate. So a block has two parts, on one model:

- The candidates move with the effects following. Those are their conditional means under the plain surrogate, plus
  standard normals times their conditional deviations, and the normals are held. So the surrogate may depend on the
  normals: its anchor moves to where they put the predictor.
- The variances and the effects are drawn with all the rows padded to one weight. That holds the polygenic variance in
  place, so it also moves with the effects following, and with the effects in proportion to its root.

Grouped effects are a second model, on the rows as they are.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from slabfit.base.arrays import Floats, Indices, Vector
from slabfit.models.kinship.polygenic import Polygenic
from slabfit.models.kinship.rotated import RotatedColumns, Rotation, pad_to_largest, rotated_terms
from slabfit.models.states.composed import ComposedModel, FlatShift
from slabfit.models.states.surrogate import SurrogateState, likelihood_moves
from slabfit.models.terms.protocols import Term
from slabfit.sampler import constants
from slabfit.sampler.adapt.protocols import State
from slabfit.sampler.engine.loop import Move, Repeat
from slabfit.sampler.engine.tally import Tally
from slabfit.sampler.moves.tuning import Approximation, Tuning
from slabfit.sampler.regression.columns import Columns
from slabfit.sampler.regression.mixed import MixedModel
from slabfit.sampler.regression.rows import RowSource
from slabfit.sampler.regression.sparse import Grouped
from slabfit.sampler.selection.slab import Slab
from slabfit.sampler.surrogate import fitting
from slabfit.sampler.surrogate.correction import Judge
from slabfit.sampler.surrogate.frames import AllRows, Frame, WorkingResponse
from slabfit.sampler.surrogate.likelihood import ALL_ROWS, Likelihood
from slabfit.sampler.surrogate.rows import Surrogate, WorkingRows
from slabfit.sampler.surrogate.schedule import CorrectedSchedule, corrected_parameters
from slabfit.sampler.surrogate.witness import Witness


@dataclass(frozen=True)
class RelatedApproximation(Approximation):
    """What warm-up has learnt of the likelihood. Paddings are multiples of the surrogate's weights."""

    plain: Surrogate
    grouped: Surrogate
    """For the second model."""
    unexplained: Floats
    """The rotated model's, as a mean over the chains."""
    skew: float
    """How fast the logarithm of the total curvature grows with the level."""
    padding: float
    grouped_padding: float


class RotatedRows(Frame):
    """Rows of one weight, turned to K's eigenvectors. If it `holds` the polygenic normals, the effects only follow."""

    def __init__(self, state: "RelatedState", holds: bool) -> None:
        super().__init__(state.model, state.response)
        self._state = state
        self._holds = holds
        self._responses = np.zeros(0)
        self.shares_rows = True
        self.further_cost = constants.ROTATION_OVERHEAD + state.rotation.cost * constants.AXPY / 2

    def observe(self, rows: WorkingRows) -> None:
        state = self._state
        weights, responses = np.empty((2, len(rows.anchor)))
        rows.merge(weights, responses)
        self._base = state.likelihood.known + state.grouped_fit()
        responses -= self._base
        if not np.array_equal(responses, self._responses):
            self._responses = responses
            self._rotated = state.rotation.forward(responses[None])[0]
        state.observe(weights, self._rotated)
        if self._holds:
            self._normals = state.normals()

    def remember(self) -> None:
        super().remember()
        self._before = self._state.polygenic.kept.copy()

    def restore(self) -> None:
        super().restore()
        self._state.polygenic.kept = self._before

    def draw_effects(self, rng: np.random.Generator) -> None:
        super().draw_effects(rng)
        mean, sd = self._state.conditional()
        self._state.polygenic.kept = mean + sd * (self._normals if self._holds else rng.standard_normal(len(sd)))

    def predict(self, before: Vector, index: Indices, change: Vector, eta: Vector) -> None:
        eta[:] = self._base + self._state.rotated_models_fit()


class _FollowingRows(WorkingRows):
    """The plain surrogate's weights, about the predictor that the polygenic effects' normals imply."""

    def __init__(self, state: "RelatedState", learnt: RelatedApproximation) -> None:
        self.drifts = True
        plain = learnt.plain
        super().__init__(state.likelihood, plain)
        self._state = state
        self._learnt = learnt
        responses = plain.anchor + plain.slope / plain.weights - state.likelihood.known - state.grouped_fit()
        self._rotated, self._rotated_ones = state.rotation.forward(np.vstack((responses, np.ones(len(responses)))))

    def _level(self) -> float:
        """How far above the plain surrogate the latent variables put a level that the likelihood does not see."""
        aligned = self._learnt.plain.anchor.copy()
        self.likelihood.align(aligned)
        return float(aligned[0] - self._learnt.plain.anchor[0])

    def expand(self) -> None:
        state = self._state
        likelihood = self.likelihood
        anchor = self.anchor
        curvature = np.empty(len(anchor))
        state.observe(self.weights, self._rotated + self._level() * self._rotated_ones)
        anchor[:] = state.predictor_with(self._learnt.unexplained, state.normals())
        likelihood.align(anchor)
        likelihood.derivatives(anchor, ALL_ROWS, self.slope, curvature)
        if state.has_intercept:
            anchor += np.clip(self.slope.sum() / self.weights.sum(), -1.0, 1.0)
            likelihood.derivatives(anchor, ALL_ROWS, self.slope, curvature)


class _ConstantWeights(WorkingRows):
    """A surrogate that drifts keeps its weights, which must stay in proportion to the rotation's."""

    def expand(self) -> None:
        self.follow()
        self.likelihood.derivatives(self.point, ALL_ROWS, self.slope, np.empty(len(self.anchor)))


class _PaddedLatents(WorkingRows):
    """Every row has exact latent variables, and is then padded."""

    def __init__(self, likelihood: Likelihood, surrogate: Surrogate, rotation: Rotation) -> None:
        super().__init__(likelihood, surrogate)
        self._rotation = rotation

    def renew(self, rng: np.random.Generator) -> None:
        super().renew(rng)
        weights = self.latent_weights
        responses = self.latent_responses
        largest, responses[:] = pad_to_largest(weights, responses, self.likelihood.eta, self._rotation, rng)
        weights[:] = largest * self._rotation.root**2


class _Call(Move):
    def __init__(self, function: Callable[[np.random.Generator], None]) -> None:
        self._function = function

    def step(self, rng: np.random.Generator) -> None:
        self._function(rng)


class GroupedRows(AllRows):
    """The second model. Its dense effects are a change to the named ones, which mix badly apart from the grouped."""

    def __init__(self, state: "RelatedState") -> None:
        assert state.grouped is not None
        super().__init__(state.grouped, state.grouped_response, state.likelihood.known)
        self._state = state
        self.shares_rows = True

    def observe(self, rows: WorkingRows) -> None:
        self.known = self._state.likelihood.eta - self._state.grouped_fit()
        super().observe(rows)


class RelatedState(SurrogateState):
    """The rotated model has the dense terms and `polygenic`. The model `grouped` has the other terms, if any."""

    def __init__(
        self, rotation: Rotation, columns: Columns, slab: Slab, terms: Sequence[Term], polygenic: Polygenic,
        likelihood: Likelihood,
    ) -> None:  # fmt: skip
        self.rotation = rotation
        self.polygenic = polygenic
        dense = [term for term in terms if not isinstance(term.columns, Grouped)]
        grouped = [term for term in terms if isinstance(term.columns, Grouped)]
        super().__init__(columns, slab, dense, likelihood)
        self.grouped: ComposedModel | None = None
        if grouped:
            flat = int(np.cumprod(dense[0].precision == 0).sum())
            rows = columns.shape[0]
            self.grouped_response = WorkingResponse(rows)
            second = [FlatShift(self._dense[:flat]), *grouped]
            self.grouped = ComposedModel(np.zeros((1, rows)), second, [self.grouped_response])
            self.models = [self.model, self.grouped]

    def _build(self, columns: Columns, slab: Slab, terms: Sequence[Term]) -> None:
        rotation = self.rotation
        self.response = WorkingResponse(rotation.length)
        factors = [self.response, self.polygenic]
        self.model = ComposedModel(np.zeros((1, rotation.length)), rotated_terms(terms, rotation), factors)
        self.source = RowSource(self.model, cast(Columns, RotatedColumns(columns, rotation)), slab)
        self._dense = np.concatenate([cast(Floats, term.columns) for term in terms])

    def observe(self, weights: Floats, rotated: Floats) -> None:
        """Give the rotated model this response. The rows' `weights` must be in proportion to the rotation's."""
        self.response.offset = -rotated
        self.polygenic.residual = float(self.rotation.root[0] ** 2 / weights[0])
        self.model.changed()

    def slopes(self) -> Floats:
        return self.rotation.transposed(super().slopes()[None])[0]

    def normals(self) -> Floats:
        """The polygenic effects, standardised by `conditional`."""
        mean, sd = self.conditional()
        return (self.polygenic.kept - mean) / sd

    def on_rows(self, effects: Floats) -> Floats:
        """(n,): the polygenic values of these effects."""
        rotated = np.zeros((1, self.rotation.length))
        rotated[0, : len(effects)] = np.sqrt(self.rotation.values) * effects
        return self.rotation.back(rotated)[0]

    def predictor_with(self, unexplained: Floats, normals: Floats) -> Floats:
        """(n,): with these in the rotated model, and the dense effects at their means."""
        model = self.model
        present = model.unexplained.copy()
        effects = self._effects()
        model.unexplained[:] = unexplained
        model.changed()
        super().solve_effects()
        mean, sd = self.conditional()
        self.polygenic.kept = mean + sd * normals
        eta = self._predictor()
        model.unexplained[:] = present
        model.changed()
        self._set_effects(effects)
        return eta

    @property
    def has_intercept(self) -> bool:
        """Whether the first effect is a flat one that the likelihood sees, and is the same in every row."""
        return len(self._constant) > 0 and bool(np.ptp(self._constant) < 1e-9)

    def stretch(self, skew: float, rng: np.random.Generator) -> None:
        """See `Polygenic.stretch`. A wider spread raises the mean response, so the intercept falls in step."""
        likelihood = self.likelihood
        values = self.on_rows(self.polygenic.kept)
        rise = skew * self.has_intercept * float(np.mean(values**2)) / 2
        scratch = np.empty(len(values))

        def moved(change: float) -> Floats:
            return likelihood.eta + change * values - rise * change * (2 + change)

        factor = self.polygenic.stretch(self.model, lambda change: likelihood.total(moved(change), scratch), rng)
        likelihood.eta[:] = moved(factor - 1)
        likelihood.changed()
        if rise:
            self.model.effects[0] -= rise * (factor**2 - 1) / self._constant[0]

    def _pass_shift(self, rng: np.random.Generator) -> None:
        """Hand the second model's change in the named effects to the first."""
        second = cast(MixedModel, self.grouped)
        shift = second.effects[: len(second.system.own)]
        self.model.effects[: len(shift)] += shift
        shift[:] = 0.0

    def conditional(self) -> tuple[Floats, Floats]:
        """The means and the standard deviations of the polygenic effects, given all else in the rotated model."""
        self.model.log_density()
        self.model.find_errors()
        return self.polygenic.conditional(self.model.errors[0])

    def rotated_models_fit(self) -> Floats:
        """(n,): that of the candidates, the dense terms and the polygenic values."""
        fit = -self.model.unexplained
        self.model.system.add_fit(self.model.effects, 1.0, fit)
        self.polygenic.add_to(fit[0])
        return self.rotation.back(fit)[0]

    def grouped_fit(self) -> Floats:
        """(n,)."""
        fit = np.zeros((1, len(self.likelihood.eta)))
        if self.grouped is not None:
            self.grouped.system.add_fit(self.grouped.effects, 1.0, fit)
        return fit[0]

    def _predictor(self) -> Floats:
        return self.likelihood.known + self.grouped_fit() + self.rotated_models_fit()

    def _candidates_fit(self) -> Floats:
        return -self.rotation.back(self.model.unexplained)[0]

    def _observe_working(self) -> None:
        """A step of Fisher scoring, with one weight."""
        likelihood = self.likelihood
        weights, responses = likelihood.working_regression()
        units = self.rotation.root**2
        weight = max(float(weights.sum() / units.sum()), float(np.max(weights / units)) / 4)
        target = likelihood.eta + weights * (responses - likelihood.eta) / (weight * units)
        self.observe(weight * units, self.rotation.forward((target - likelihood.known - self.grouped_fit())[None])[0])

    def _effects(self) -> Floats:
        return np.append(self.model.effects, self.polygenic.kept)

    def _set_effects(self, effects: Floats) -> None:
        self.model.effects[:], self.polygenic.kept = np.split(effects, [len(self.model.effects)])

    def solve_effects(self, rng: np.random.Generator | None = None) -> None:
        super().solve_effects(rng)
        mean, sd = self.conditional()
        self.polygenic.kept = mean if rng is None else mean + sd * rng.standard_normal(len(sd))

    def height(self) -> float:
        return -math.inf

    def moves(self, tuning: Tuning, tallies: Sequence[Tally], record: Move) -> list[Move]:
        learnt = cast(RelatedApproximation, tuning.approximation)
        likelihood = self.likelihood
        self.follow()
        self._witness = Witness(len(likelihood.eta))
        references = (*tuning.references, None, None, None)
        held = Judge(_FollowingRows(self, learnt), RotatedRows(self, True), Witness(0), tuning.warming)
        fresh = Judge(self._padded_rows(learnt), RotatedRows(self, False), self._witness, tuning.warming)
        self._judges = (held, fresh)
        moves: list[Move] = []
        if self.source.support.slab.live:
            plan = tuning.plans[0]
            schedule = CorrectedSchedule(held, self.source, self._columns.reader, plan, tallies[0], self._rare, 0.0)
            moves += schedule.block(self._intercepts, None)
        renewal = [fresh, *corrected_parameters(fresh, references[0])]
        renewal += [_Call(partial(self.stretch, learnt.skew))] * len(self.polygenic.start)
        if len(self.model.free):
            plain = Judge(_ConstantWeights(likelihood, learnt.plain), RotatedRows(self, True), Witness(0), False)
            renewal += [plain, *corrected_parameters(plain, references[0])]
        moves.append(Repeat(renewal, constants.POLYGENIC_RENEWALS))
        if self.grouped is not None:
            second = Judge(WorkingRows(likelihood, learnt.grouped), GroupedRows(self), Witness(0), tuning.warming)
            self._judges += (second,)
            moves += [second, *corrected_parameters(second, references[2]), _Call(self._pass_shift)]
        return [*moves, *likelihood_moves(likelihood, references[1]), record]

    def _padded_rows(self, learnt: RelatedApproximation) -> WorkingRows:
        everything = np.arange(len(self.likelihood.eta))
        if self.likelihood.has_row_latents:
            return _PaddedLatents(
                self.likelihood, fitting.with_hard_rows(learnt.plain, everything, None), self.rotation
            )
        padded = replace(learnt.plain, hard=everything, padding=learnt.padding * learnt.plain.weights)
        return _ConstantWeights(self.likelihood, padded)

    def approximate(self, states: Sequence[State], earlier: Approximation | None) -> tuple[Approximation, bool]:
        own = cast(Sequence[RelatedState], states)
        if not isinstance(earlier, RelatedApproximation):
            first = constants.FIRST_PADDING
            return self._learnt(self._first_moments(), own[:1], 8 * first, first), False
        _, fresh, *grouped = self._acceptances(own)
        grouped_padding = fitting.retuned(earlier.grouped_padding, grouped[0]) if grouped else earlier.grouped_padding
        mean = fitting.moments(self._seen(own))
        learnt = self._learnt(mean, own, fitting.retuned(earlier.padding, fresh), grouped_padding)
        return learnt, min([fresh, *grouped]) > constants.POOR_ACCEPTANCE

    def _learnt(
        self, mean: fitting.Moments, states: Sequence["RelatedState"], padding: float, grouped_padding: float
    ) -> RelatedApproximation:
        likelihood = self.likelihood
        weights = fitting.positive_weights(mean.slope, mean.curvature)
        units = self.rotation.root**2
        plain = fitting.quadratic(likelihood, mean, units * (weights.sum() / units.sum()))
        pads = None if likelihood.has_row_latents else grouped_padding * fitting.unit_padding(mean, weights)
        grouped = fitting.with_hard_rows(fitting.quadratic(likelihood, mean, weights), np.arange(len(weights)), pads)
        unexplained = np.mean([state.model.unexplained for state in states], axis=0)
        return RelatedApproximation(plain, grouped, unexplained, self._skew(), padding, grouped_padding)

    def _skew(self) -> float:
        slope, below, above = np.empty((3, len(self.likelihood.eta)))
        self.likelihood.derivatives(self.likelihood.eta - 0.01, ALL_ROWS, slope, below)
        self.likelihood.derivatives(self.likelihood.eta + 0.01, ALL_ROWS, slope, above)
        return float(np.clip(100 * (above - below).sum() / np.abs(above + below).sum(), -1.0, 1.0))
