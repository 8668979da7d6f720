"""A chain's state under a likelihood that is not Gaussian, and what warm-up learns of that likelihood."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.jit.structs import lean
from slabfit.models.states.composed import ComposedModel, ComposedState
from slabfit.models.terms.protocols import Term
from slabfit.sampler import constants
from slabfit.sampler.adapt.protocols import State
from slabfit.sampler.adapt.search import Findings
from slabfit.sampler.engine.history import Ragged, Recorded
from slabfit.sampler.engine.loop import Move, Repeat
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.engine.tally import Tally
from slabfit.sampler.moves.free import Coordinates, Elliptical
from slabfit.sampler.moves.tuning import Approximation, Reference, Tuning
from slabfit.sampler.regression.columns import Columns
from slabfit.sampler.regression.parameters import Parameters
from slabfit.sampler.regression.rows import RowSource
from slabfit.sampler.selection.slab import Slab
from slabfit.sampler.surrogate import fitting
from slabfit.sampler.surrogate.carriers import RareColumns
from slabfit.sampler.surrogate.condensed import Condensation, CondensedRows, WeightedGram
from slabfit.sampler.surrogate.correction import Judge
from slabfit.sampler.surrogate.flips import Intercepts
from slabfit.sampler.surrogate.frames import AllRows, WorkingResponse
from slabfit.sampler.surrogate.likelihood import Likelihood
from slabfit.sampler.surrogate.rows import Surrogate, WorkingRows
from slabfit.sampler.surrogate.schedule import CorrectedSchedule, corrected_parameters
from slabfit.sampler.surrogate.witness import Witness

FEW_EFFECTS = 8
"""With more, the likelihood at a draw of them does not say which of two chains is in the better place."""
MOST_NEWTON_STEPS, MOST_HALVINGS = 30, 40
NO_ROWS = np.zeros(0, np.int64)


@dataclass(frozen=True)
class RowApproximation(Approximation):
    """What warm-up has learnt of the likelihood."""

    surrogate: Surrogate
    condensation: Condensation | None
    padding: float
    price: float
    fits: int
    """How many times it has been fitted to draws."""

    @property
    def latent_share(self) -> float:
        return len(self.surrogate.hard) / len(self.surrogate.anchor)

    def gram_for(self, weights: Floats) -> WeightedGram | None:
        """Its whole Gram matrix, if it has one whose weights are close enough to these."""
        if self.condensation is None:
            return None
        whole = self.condensation.whole
        return whole if fitting.weights_differ(whole.weights, weights) < constants.REWEIGHTED else None

    def next_hard_rows(self, excesses: np.ndarray, held: Floats, price: float, acceptance: float) -> Ints:
        """See `fitting.hard_rows`. They become no more while `acceptance` is good enough."""
        old = self.surrogate.hard
        # Rows that are hard no longer show it in the proposals. But the first choice may rest on stray chains.
        hard = fitting.hard_rows(excesses, held, price, old if self.fits > 1 else NO_ROWS)
        begins_padding = held.any() and not len(old)
        enough = constants.FAIR_ACCEPTANCE if begins_padding else constants.GOOD_ACCEPTANCE
        return old if len(hard) > len(old) and acceptance > enough else hard


class _ObserveDraw(Move):
    likelihood: Likelihood

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood = likelihood

    @lean
    def step(self, rng: np.random.Generator) -> None:
        self.likelihood.observe_draw(rng)


def likelihood_moves(likelihood: Likelihood, reference: Reference | None) -> list[Move]:
    """Move its parameters given its predictor, with all latent variables summed out, and ready it for a draw."""
    if not len(likelihood.free):
        return [_ObserveDraw(likelihood)]
    return [
        Coordinates(likelihood) if reference is None else Elliptical(likelihood, reference),
        _ObserveDraw(likelihood),
    ]


class SurrogateState(ComposedState):
    """A mixed model for the linear predictor. Its own response is zero, and `response` gives it a working one."""

    def __init__(self, columns: Columns, slab: Slab, terms: Sequence[Term], likelihood: Likelihood) -> None:
        self.likelihood = likelihood
        self._columns = columns
        columns.keep_if_small()
        self._rare = RareColumns(columns, likelihood.expected_events())
        self._build(columns, slab, terms)
        self.models = [self.model]
        self.sources = [self.source]
        self._witness = Witness(0)
        self._judges: tuple[Judge, ...] = ()
        self._settled_at: tuple[bytes, bytes] | None = None

    def _build(self, columns: Columns, slab: Slab, terms: Sequence[Term]) -> None:
        rows = columns.shape[0]
        self.response = WorkingResponse(rows)
        self.model = ComposedModel(np.zeros((1, rows)), terms, [self.response])
        self.source = RowSource(self.model, columns, slab)
        self._dense = self.model.numbering.own
        self._condensable = self.model.numbering.sparse is None

    @property
    def parameters(self) -> Sequence[Parameters]:
        return [self.model, self.likelihood, *self.models[1:]]

    def draws_by_piece(self, columns: Mapping[Recorded, Ragged]) -> dict[str, Record]:
        free, kept = np.split(columns[self.likelihood].table(), [len(self.likelihood.free)], axis=1)
        return super().draws_by_piece(columns) | {self.likelihood.label: {"free": free, "kept": kept}}

    def moves(self, tuning: Tuning, tallies: Sequence[Tally], record: Move) -> list[Move]:
        learnt = cast(RowApproximation, tuning.approximation)
        surrogate = learnt.surrogate
        likelihood = self.likelihood
        self.follow()
        if learnt.condensation is None:
            frame = AllRows(self.model, self.response, likelihood.known)
            source = self.source
        else:
            frame = CondensedRows(learnt.condensation, self.source, likelihood.known)
            source = frame.source
            self.source.candidates = learnt.condensation.whole
        self._witness = Witness(len(likelihood.eta))
        judge = Judge(WorkingRows(likelihood, surrogate), frame, self._witness, tuning.warming)
        self._judges = (judge,)
        latent = learnt.latent_share
        schedule = CorrectedSchedule(judge, source, self.source.reader, tuning.plans[0], tallies[0], self._rare, latent)
        own_reference, reference = (*tuning.references, None, None)[:2]
        if source.support.slab.live and not (len(self.model.free) or len(likelihood.free) or len(likelihood.kept)):
            return schedule.block(self._intercepts, record)
        moves = schedule.block(self._intercepts, None)
        if len(self.model.free) or not source.support.slab.live:
            moves += corrected_parameters(judge, own_reference)
        if len(self.model.free) and len(surrogate.padding):
            # Many effects take short steps together, so they take several.
            renewals = int(min(learnt.padding / 2, constants.MOST_RENEWALS))
            moves.append(Repeat([judge, *corrected_parameters(judge, own_reference)], renewals))
        return [*moves, *likelihood_moves(likelihood, reference), record]

    @property
    def _constant(self) -> Floats:
        """The column of the first effect, if that is flat and the likelihood sees it."""
        first = self.model.pieces[0]
        flat = self.likelihood.has_level and len(self._dense) and len(first.precision) and first.precision[0] == 0
        return self._dense[0] if flat else np.zeros(0)

    @property
    def _intercepts(self) -> Intercepts:
        constant = self._constant
        return Intercepts(constant[None] if len(constant) else np.zeros((0, 0)))

    def follow(self) -> None:
        """Bring the model's rows and the predictor up to date with the coefficients and the effects."""
        support = self.source.support
        self.model.unexplained = -self.source.fit(support.index, support.theta)
        self.model.changed()
        self.likelihood.eta[:] = self._predictor()
        self.likelihood.changed()

    def _predictor(self) -> Floats:
        fit = -self.model.unexplained
        self.model.system.add_fit(self.model.effects, 1.0, fit)
        return self.likelihood.known + fit[0]

    def linearise(self) -> None:
        self.follow()
        self._observe_working()

    def _observe_working(self) -> None:
        weights, responses = self.likelihood.working_regression()
        self.response.scale = np.sqrt(weights)
        self.response.offset = self.likelihood.known - responses
        self.model.changed()

    def scout(self) -> State:
        twin = copy.deepcopy(self)
        twin.linearise()
        return twin

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        memo[id(self._witness)] = self._witness
        return super().__deepcopy__(memo)

    def height(self) -> float:
        comparable = len(self.model.effects) <= FEW_EFFECTS + len(self._dense)
        return self.likelihood.log_density() if comparable else -math.inf

    def settle(self, rng: np.random.Generator) -> None:
        """Newton's method for the effects, once for each support."""
        support = self.source.support
        if self._settled_at != (support.index.tobytes(), support.theta.tobytes()):
            self._climb(False, rng)
            self._settled_at = (support.index.tobytes(), support.theta.tobytes())

    def lead(self, search: Callable[[], Findings], rng: np.random.Generator) -> Findings:
        """A search sees only the present linearisation, so it is repeated while that changes much."""
        found = search()
        for _ in range(constants.MOST_RELINEARISED):
            before = self.response.scale**2
            self._climb(True, rng)
            if fitting.weights_differ(before, self.response.scale**2) < constants.RELINEARISED:
                break
            earlier = found.best.index
            found = search()
            if set(found.best.index) <= set(earlier):
                self._climb(True, rng)
                break
        support = self.source.support
        return replace(found, best=replace(found.best, theta=support.values[found.best.index]))

    def _climb(self, members_too: bool, rng: np.random.Generator) -> None:
        """Go to about the mode of the effects, and perhaps of the members' coefficients. The model ends linearised."""
        self.follow()
        self._shrink()
        for _ in range(MOST_NEWTON_STEPS):
            self._observe_working()
            if len(self.model.free):
                Coordinates(self.model).step(rng)
            before = self.likelihood.log_density()
            self._newton_step(members_too)
            if len(self.likelihood.free):
                self._move_likelihood(rng)
            if not self.likelihood.log_density() > before + 1 + 2 * len(self.likelihood.free):
                break
        self._observe_working()

    def _move_likelihood(self, rng: np.random.Generator) -> None:
        """At a draw of the effects. Their mode, if they are many, leaves too little for any spread to explain."""
        likelihood = self.likelihood
        eta = likelihood.eta.copy()
        effects = self._effects()
        self.solve_effects(rng)
        likelihood.eta[:] = self._predictor()
        likelihood.changed()
        Coordinates(likelihood).step(rng)
        self._set_effects(effects)
        likelihood.eta[:] = eta
        likelihood.changed()

    def _shrink(self) -> None:
        """Halve the coefficients while that helps. A search on a poor linearisation can overshoot far."""
        support = self.source.support
        likelihood = self.likelihood
        if not len(support.index):
            return
        scratch = np.empty(len(likelihood.eta))
        fit = self._candidates_fit()
        share = 1.0
        height = likelihood.total(likelihood.eta, scratch)
        for _ in range(MOST_HALVINGS):
            halved = likelihood.total(likelihood.eta - (1 - share / 2) * fit, scratch)
            if halved <= height:
                break
            share /= 2
            height = halved
        if share < 1:
            support.set(support.index, share * support.theta)
            self.follow()

    def _candidates_fit(self) -> Floats:
        return -self.model.unexplained[0]

    def _newton_step(self, members_too: bool) -> None:
        source = self.source
        support = source.support
        likelihood = self.likelihood
        index = support.index
        theta = support.theta
        effects = self._effects()
        eta = likelihood.eta.copy()
        if members_too and len(index):
            gram = source.gram(index)
            ridge = support.rate**2 / 2 * support.slab.group_size(index) + 1e-9 * gram.xx.diagonal()
            source.place(index, np.linalg.solve(gram.xx + np.diag(ridge), gram.xy))
        self.solve_effects()
        step = self._predictor() - eta
        scratch = np.empty(len(eta))
        # The prior may ask for some of the likelihood back.
        least = likelihood.total(eta, scratch) - 1 - math.sqrt(len(effects) + len(index))
        share = 1.0
        for _ in range(MOST_HALVINGS):
            if likelihood.total(eta + share * step, scratch) > least:
                break
            share /= 2
        if share < 1:
            source.place(index, theta + share * (support.values[index] - theta))
            self._set_effects(effects + share * (self._effects() - effects))
        likelihood.eta[:] = eta + share * step
        likelihood.changed()

    def _effects(self) -> Floats:
        return self.model.effects.copy()

    def _set_effects(self, effects: Floats) -> None:
        self.model.effects[:] = effects

    def solve_effects(self, rng: np.random.Generator | None = None) -> None:
        """Draw the effects from the working regression or, without `rng`, put them at their means."""
        self.model.log_density()
        self.model.effects[:] = 0.0 if rng is None else rng.standard_normal(len(self.model.effects))
        self.model.system.solve_effects(self.model.effects)

    def approximate(self, states: Sequence[State], earlier: Approximation | None) -> tuple[Approximation, bool]:
        if not isinstance(earlier, RowApproximation):
            return self._first_approximation(), False
        own = cast(Sequence[SurrogateState], states)
        acceptance = self._acceptances(own)[0]
        old = earlier.surrogate
        stuck = min(self._acceptances([state])[0] for state in own) < acceptance / 4
        if acceptance > constants.GOOD_ACCEPTANCE and not len(old.hard) and not stuck:
            return earlier, True
        seen = self._seen(own)
        mean = fitting.moments(seen)
        weights = fitting.positive_weights(mean.slope, mean.curvature)
        arrived = fitting.distance(old.anchor, mean.eta, weights) < self._dimension(own)
        whole = earlier.gram_for(weights)
        if whole is not None:
            weights = whole.weights
        least = constants.FAIR_ACCEPTANCE if self.likelihood.has_row_latents else constants.POOR_ACCEPTANCE
        poor = acceptance < least
        price = earlier.price / 2 if poor and arrived and earlier.fits else earlier.price
        padding = (
            fitting.retuned(earlier.padding, self._padded_acceptance(own)) if len(old.padding) else earlier.padding
        )
        pads = None if self.likelihood.has_row_latents else padding * fitting.unit_padding(mean, weights)
        held = np.zeros(len(weights)) if pads is None else pads * mean.eta_variance
        hard = earlier.next_hard_rows(fitting.row_excesses(seen, mean, weights), held, price, acceptance)
        surrogate = fitting.with_hard_rows(fitting.quadratic(self.likelihood, mean, weights), hard, pads)
        fits = earlier.fits + 1 if arrived else 1
        learnt = RowApproximation(surrogate, self._condensed(surrogate, weights, whole), padding, price, fits)
        return learnt, arrived and not poor and not stuck and len(hard) >= len(old.hard) / 2

    @staticmethod
    def _padded_acceptance(states: Sequence["SurrogateState"]) -> float:
        judges = [state._judges[0] for state in states]
        return sum(judge.padded_acceptance for judge in judges) / max(sum(judge.tried for judge in judges), 1)

    @staticmethod
    def _acceptances(states: Sequence["SurrogateState"]) -> list[float]:
        """Of each judge, over all the chains."""
        return [
            sum(judge.accepted for judge in judges) / max(sum(judge.tried for judge in judges), 1)
            for judges in zip(*(state._judges for state in states), strict=True)
        ]

    def _dimension(self, states: Sequence["SurrogateState"]) -> int:
        """Generously, the number of coefficients and effects."""
        return len(self._effects()) + max(len(state.source.support.index) for state in states) + 10

    def _seen(self, states: Sequence["SurrogateState"]) -> list[fitting.Seen]:
        seen = [fitting.Seen(state.likelihood, state._witness.states, state._witness.proposals) for state in states]
        return fitting.settled(seen, constants.UNSETTLED * math.sqrt(self._dimension(states)))

    def _first_moments(self) -> fitting.Moments:
        likelihood = self.likelihood
        self.follow()
        slope, curvature = np.empty((2, len(likelihood.eta)))
        likelihood.total_derivatives(likelihood.eta, slope, curvature)
        return fitting.Moments(likelihood.eta.copy(), slope, curvature, *np.zeros((2, len(slope))))

    def _first_approximation(self) -> RowApproximation:
        """Laplace's, where this chain stands."""
        mean = self._first_moments()
        weights = fitting.positive_weights(mean.slope, mean.curvature)
        surrogate = fitting.quadratic(self.likelihood, mean, weights)
        condensation = self._condensed(surrogate, weights, None)
        cheap = condensation is None and self.likelihood.has_row_latents
        price = constants.CHEAP_ROWS if cheap else 1.0
        return RowApproximation(surrogate, condensation, constants.FIRST_PADDING, price, 0)

    def _condensed(self, surrogate: Surrogate, weights: Floats, whole: WeightedGram | None) -> Condensation | None:
        if not self._condensable or self.likelihood.drifts or not self._repays_condensing(surrogate):
            return None
        whole = whole or WeightedGram(self._columns, weights, self._dense)
        return Condensation(surrogate, whole, self._columns, self._dense, self.likelihood.known)

    def _repays_condensing(self, surrogate: Surrogate) -> bool:
        n, p = self._columns.shape
        rows_left = len(surrogate.hard) + len(self._dense) + 1
        return p <= constants.WHOLE_GRAM and n > 2 * rows_left + p
