"""The order in which one block moves a sparse regression under a surrogate, and how its time is shared."""

import math
from typing import TypeVar

import numpy as np

from slabfit.base.arrays import Flags, Floats, Ints
from slabfit.sampler import constants
from slabfit.sampler.engine.loop import Move, Repeat, Sometimes
from slabfit.sampler.engine.tally import Tally
from slabfit.sampler.moves.free import Elliptical, OneCoordinate, parameter_moves
from slabfit.sampler.moves.schedule import Schedule
from slabfit.sampler.moves.tuning import Plan, Reference
from slabfit.sampler.moves.visits import Multiply
from slabfit.sampler.regression.readers import Reader
from slabfit.sampler.regression.rows import RowSource
from slabfit.sampler.selection.strata import OneStratum, StratifiedSlab
from slabfit.sampler.selection.support import Part
from slabfit.sampler.surrogate.carriers import Carriers, RareColumns
from slabfit.sampler.surrogate.correction import CorrectedParameters, CorrectedSupport, Judge
from slabfit.sampler.surrogate.flips import (
    STRETCH,
    CarrierWalk,
    ColumnFlips,
    ExactFlips,
    FlipPlan,
    Intercepts,
    RareFlips,
    Stretch,
    Walk,
)
from slabfit.sampler.surrogate.unit_flips import UnitFlips
from slabfit.sampler.surrogate.unit_swaps import UnitSwaps

Flipping = TypeVar("Flipping", bound=ExactFlips)


class CorrectedSchedule(Schedule):
    """The likelihood's own moves, then new Gaussian rows, then corrected proposals.

    Costs are in weighings of one candidate, as a `Plan`'s are.
    """

    def __init__(
        self,
        judge: Judge,
        source: RowSource,
        reader: Reader,
        plan: Plan,
        tally: Tally,
        rare: RareColumns,
        latent: float,
    ) -> None:
        """`reader` has the likelihood's rows.

        `latent` is the share of the rows whose latent observations hold the support in place.
        """
        super().__init__(source, plan, tally)
        self._judge = judge
        self._row_source = source
        self._reader = reader
        self._rare = rare
        # Rows that are all but certain can range as widely as hard ones.
        self._is_hard = judge.rows.weights < constants.CERTAIN * judge.rows.weights.mean()
        self._is_hard[judge.rows.hard] = True
        self._recording: list[Move] = []
        self._counted = np.ones(len(plan.chance))
        self._flipped = np.zeros(len(plan.chance), bool)
        self._latent = latent
        read = min(plan.width, source.support.slab.columns)
        gram = source.reader.rows * read * (1 / constants.CELLS + read / constants.PRODUCTS)
        self._renewal_cost = constants.LATENT_OVERHEAD + gram + constants.LATENT_ROW * len(judge.rows.hard)
        self._evaluation_cost = constants.LATENT_OVERHEAD / 20 + reader.rows * constants.EVALUATION
        moving = plan.size * source.support.slab.mean_width + len(judge.frame.model.system.own)
        self._pass_cost = self._evaluation_cost + reader.rows * moving * constants.AXPY + judge.frame.further_cost

    def _lengths(self) -> tuple[int, int]:
        """The proposals in a block, and the iterations in each."""
        plan = self.plan
        if plan.part:
            iterations = plan.iterations
        else:
            budget = plan.effort * (self._renewal_cost + self._pass_cost) * constants.SUPPORT_SHARE
            iterations = min(math.ceil(budget / plan.cost), constants.MOST_ITERATIONS)
        if self._judge.rows.exact:
            return 1, iterations
        affordable = (self._renewal_cost + iterations * plan.cost) / (2 * self._pass_cost)
        proposals = int(np.clip(round(affordable), 1, min(iterations + 1, constants.MOST_PROPOSALS)))
        longest = max(constants.LONGEST_PROPOSAL, self._pass_cost / plan.cost)
        return proposals, int(np.clip(round(iterations / proposals), 1, longest))

    def gaussian(self, part: Part, teams: bool, iterate: bool) -> list[Move]:
        scales, down_up = self.iteration(part, 1)
        moves: list[Move] = [Multiply(self.source, part)]
        for joint in self.joint(part) if teams else ():
            corrected = CorrectedSupport(self._judge, self.source, part, [joint], Repeat([]), 1, self._counted)
            affordable = 1.0 if part is self._mixed else constants.TEAM_SHARE * self.block_cost() / self._pass_cost
            moves.append(Sometimes(corrected, affordable))
        if iterate:
            proposals, iterations = self._lengths()
            proposal = [down_up, *[scales, down_up] * (iterations - 1)]
            moves.append(
                CorrectedSupport(
                    self._judge,
                    self.source,
                    part,
                    proposal,
                    Repeat([scales, *self._recording]),
                    proposals,
                    self._counted,
                )
            )
        return moves

    def _flip_plan(self, chance: float, shares: Floats, sweeps: int, sticky: bool = False) -> FlipPlan:
        """Only the first move that flips a unit adds to its estimate. `sticky` units may have no other way in."""
        frequency = chance * shares * ~self._flipped
        self._flipped |= shares > 0
        self._counted[frequency == 1] = 0.0
        # Where the count seldom changes it says little, so the flips make up for the blocks without any.
        seldom = (self.plan.guess < constants.UNLIKELY) | sticky
        credit = np.divide(1, frequency, out=1.0 * (frequency > 0), where=seldom & (frequency > 0))
        return FlipPlan(chance, shares, credit, self._counted, sweeps)

    def _flips(self, kind: type[Flipping], walk: Walk, stratum: int, plan: FlipPlan) -> Flipping:
        part = self._part()
        prepare = OneStratum(part, stratum) if isinstance(part.support.slab, StratifiedSlab) else Repeat([])
        return kind(walk, self._row_source, self._working, part, prepare, plan)

    def mixed_chance(self) -> float:
        proposals, iterations = self._lengths()
        return proposals * iterations / constants.KEPT[True]

    def block_cost(self) -> float:
        """About the time of a block."""
        proposals, iterations = self._lengths()
        return self._renewal_cost + proposals * (self._pass_cost + iterations * self.plan.cost)

    def _shares(self, units: Ints, costs: Floats, urgent: Flags) -> Floats:
        """(all units,): the chances of a flip that keep the `urgent` ones, and the rest, within their times."""
        shares = np.zeros(len(self.plan.chance))
        for which, share in ((urgent, constants.URGENT_FLIP_SHARE), (~urgent, constants.LEAST_FLIP_SHARE)):
            time = share * self.block_cost() / max(self.plan.chance[units[which]].sum(), 1.0)
            shares[units[which]] = np.minimum(time / costs[which], 1.0)
        return shares

    def _rare_flips(self, carriers: dict[int, Carriers], stratum: int, constant: float) -> Move:
        """Columns whose carriers are hard have flips in every block, as far as the time allows. The rest have few."""
        units = np.array(list(carriers))
        hard = np.array([self._is_hard[own.rows].mean() > constants.HARD_CARRIERS for own in carriers.values()])
        counts = np.array([len(own.rows) for own in carriers.values()])
        costs = constants.RARE_SWEEPS * (constants.FLIP_OVERHEAD + 3 * constants.EVALUATION * counts)
        shares = self._shares(units, costs, hard & (self.plan.guess[units] > constants.UNLIKELY / 4))
        walk = CarrierWalk(self._judge.rows.likelihood)
        flips = self._flips(RareFlips, walk, stratum, self._flip_plan(1.0, shares, constants.RARE_SWEEPS))
        return flips.of(carriers, constant)

    def _column_flips(self, eligible: Flags, stratum: int, walk: Walk) -> tuple[Move, int]:
        """They get a small share of the time, which grows with the share of latent rows. Also returns their sweeps."""
        share = constants.LEAST_FLIP_SHARE + constants.FLIP_SHARE * self._latent**1.5 * self.plan.effort
        flips = share * self.block_cost() / (1.5 * self._evaluation_cost)
        present = max(float(eligible @ self.plan.chance), 1.0)
        chance = min(flips / min(constants.BURST, present), 1.0)
        shares = np.where(eligible, min(min(flips / chance, constants.MOST_COLLAPSED) / present, 1.0), 0.0)
        sweeps = flips / present
        plan = self._flip_plan(chance, shares, int(np.clip(sweeps, 1, constants.MOST_SWEEPS)))
        move = self._flips(ColumnFlips, walk, stratum, plan).of(self._reader, sweeps >= 1, min((sweeps / 6) ** 2, 1.0))
        return move, plan.sweeps

    def _rare_units(self, eligible: Flags) -> dict[int, Carriers]:
        """The carriers of those of some units of one column that are rare, and often visited."""
        slab = self.source.support.slab
        frequent = np.flatnonzero(eligible & (self.plan.chance > constants.OFTEN_VISITED))
        members = frequent[self.plan.guess[frequent] > 0.5]
        rare = self._rare.separating(slab.starts[members], self._is_hard) | self._rare.among(slab.starts[frequent])
        return {int(slab.group_of[column]): own for column, own in rare.items()}

    def _unit_flips(self, eligible: Flags, stratum: int, walk: Walk, constant: Floats) -> list[Move]:
        """For those of some units that have a thin level."""
        slab = self.source.support.slab
        rows = self._reader.rows
        units = np.flatnonzero(eligible & (slab.widths <= constants.WIDEST_FLIPPED))
        units = units[np.argsort(-self.plan.chance[units], kind="stable")]
        units = self._rare.thin_units(units[rows * np.cumsum(slab.widths[units]) <= constants.THIN_SEARCH], slab.starts)
        if not len(units):
            return []
        widths = slab.widths[units]
        costs = constants.UNIT_EVALUATIONS * (self._evaluation_cost + rows * widths * (1 + widths / 8) * constants.AXPY)
        doubtful = np.minimum(self.plan.guess[units], 1 - self.plan.guess[units]) > constants.UNLIKELY / 4
        shares = self._shares(units, costs, doubtful)
        flips = self._flips(UnitFlips, walk, stratum, self._flip_plan(1.0, shares, constants.UNIT_SWEEPS, sticky=True))
        return [flips.of(self._reader, constant, self._judge.rows.anchor)]

    def exact_moves(self, intercepts: Intercepts) -> list[Move]:
        """Those on the likelihood itself."""
        is_flat = len(intercepts.columns) == 1 and not intercepts.precision
        constant = intercepts.columns[0] if is_flat else np.zeros(0)
        source = self._row_source
        slab = source.support.slab
        likelihood = self._judge.rows.likelihood
        walk = Walk(likelihood)
        has_intercept = len(constant) > 0 and np.ptp(constant) < 1e-9 * abs(constant[0])
        moves: list[Move] = []
        sweeps = 1
        for stratum, units in enumerate(slab.strata):
            live = units & (slab.weights > 0)
            single = live & slab.single
            if has_intercept and (carriers := self._rare_units(single)):
                moves.append(self._rare_flips(carriers, stratum, float(constant[0])))
                # Commoner columns still need the others' swaps.
                for unit, own in carriers.items():
                    single[unit] = len(own.rows) > constants.RARE_SHARE * self._reader.rows
            if single.any():
                move, own_sweeps = self._column_flips(single, stratum, walk)
                sweeps = max(sweeps, own_sweeps)
                moves.append(move)
            without_rare_flips = single & (self.plan.chance > constants.OFTEN_VISITED) & (not has_intercept)
            moves += self._unit_flips((live & ~slab.single) | without_rare_flips, stratum, walk, constant)
            if slab.copies > 1 and self._latent > constants.HELD:
                shares = 1.0 * (live & (slab.widths == slab.copies))
                plan = FlipPlan(1.0, shares, np.zeros(len(shares)), self._counted, 1)
                moves.append(self._flips(UnitSwaps, walk, stratum, plan).of(self._reader))
        is_loose = self._is_hard.mean() > constants.STRETCHED
        if (is_loose or likelihood.drifts) and (slab.learns_rate or slab.single.all()):
            spread = min(STRETCH, constants.STRETCH_ROWS / math.sqrt(self._reader.rows))
            moves.append(Stretch(walk, source, self._reader, intercepts, 2 * sweeps**2, spread))
        return moves

    def block(self, intercepts: Intercepts, record: Move | None) -> list[Move]:
        """All that moves the candidates. It leaves the judge's rows drawn.

        If nothing else moves, give it `record`, so that every proposal can be a draw.
        """
        if not self.source.support.slab.live:
            return [self._judge]
        last = [] if record is None else [record]
        if not self.plan.part:
            self._recording = last
            last = []
        # The flips come first, since they settle which counts the visits add to the plain estimates.
        exact = self.exact_moves(intercepts)
        working, *visits = self.moves()
        return [working, *exact, self._judge, *visits, *last]


def corrected_parameters(judge: Judge, reference: Reference | None) -> list[Move]:
    """Moves of the free parameters of the judge's model, and so of its effects."""
    model = judge.frame.model
    count = len(model.free)
    if judge.rows.exact or not count:
        return [CorrectedParameters(judge, parameter_moves(model, reference)[:-1])]
    if reference is not None and count <= constants.TOGETHER:
        return [CorrectedParameters(judge, [Elliptical(model, reference)])]
    return [Repeat([CorrectedParameters(judge, [OneCoordinate(model)])], count)]
