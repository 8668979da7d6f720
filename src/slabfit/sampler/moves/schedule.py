"""The order in which one block moves a sparse regression."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from slabfit.base.arrays import Ints
from slabfit.sampler import constants
from slabfit.sampler.engine.loop import Move, Repeat, Sometimes
from slabfit.sampler.engine.tally import Tally
from slabfit.sampler.moves.aside import DownUpBeside, StratifiedBeside
from slabfit.sampler.moves.down_up import DownUp
from slabfit.sampler.moves.jumps import Jumps
from slabfit.sampler.moves.leaps import Leaps
from slabfit.sampler.moves.scales import GroupScales, Scales
from slabfit.sampler.moves.together import Together
from slabfit.sampler.moves.tuning import Plan
from slabfit.sampler.moves.visits import Multiply, Order, Visit, VisitParts, VisitSome, WorkingSet
from slabfit.sampler.regression.rows import RowSource
from slabfit.sampler.selection.source import Source
from slabfit.sampler.selection.strata import OneStratum, StratifiedSlab
from slabfit.sampler.selection.support import Part


class Collapsed(Move):
    """A move of units of one column, with the latent variables of the model's last piece, `noise`, summed out.

    It comes first in a block, while the effects are still current, and ends by drawing those variables again.
    """

    source: RowSource
    part: Part
    only_teams = False

    def __init__(self, source: RowSource, part: Part, plan: Plan) -> None:
        self.source = source
        self.part = part
        self.noise: Any = source.model.pieces[-1]


class Schedule:
    """The usual moves of one chain's regression. A model that needs others extends it."""

    def __init__(self, source: Source, plan: Plan, tally: Tally, collapsed: type[Collapsed] | None = None) -> None:
        self.source = source
        self.plan = plan
        self._working = WorkingSet(source.support, plan, tally)
        self._mixed = self._part()
        self._collapsed = collapsed

    def mixed_chance(self) -> float:
        """That of a block to offer a move to a team of groups."""
        return 1.0

    def collapsed(self, part: Part) -> Move:
        """The model's `Collapsed` move, on this part."""
        assert self._collapsed is not None
        return self._collapsed(cast(RowSource, self.source), part, self.plan)

    def iteration(self, part: Part, blocks: int) -> list[Move]:
        """What is repeated with one Gram matrix."""
        slab = part.support.slab
        scales = GroupScales(part) if slab.grouped else Scales(part)
        if blocks == 1 and (self.plan.aside.any() or slab.widths.max(initial=0) > constants.LARGE_UNIT):
            beside = StratifiedBeside if isinstance(slab, StratifiedSlab) else DownUpBeside
            return [scales, beside(part, self.plan)]
        return [scales, DownUp(part, self.plan, blocks)]

    def joint(self, part: Part) -> list[Move]:
        """The Gaussian moves of a part's teams. Each is reversible."""
        if part is self._mixed:
            return [Together(part)]
        return [Jumps(part), Leaps(part)] if part.support.slab.width == 1 else [Leaps(part)]

    def gaussian(self, part: Part, teams: bool, iterate: bool) -> list[Move]:
        """All that is done with one Gram matrix: the teams' moves, the iterations, or both."""
        joint = self.joint(part) if teams else []
        if not iterate:
            return [Multiply(self.source, part), *joint]
        stride = constants.JUMP_EVERY if teams else self.plan.iterations
        iterations = Repeat(self.iteration(part, self.plan.blocks), stride)
        return [Multiply(self.source, part), Repeat([*joint, iterations], math.ceil(self.plan.iterations / stride))]

    def moves(self) -> list[Move]:
        """Draw a working set and move it."""
        plan = self.plan
        slab = self.source.support.slab
        teamed = bool(len(plan.teams))
        moves = list[Move]([self._working])
        only_teams = self._collapsed is not None and self._collapsed.only_teams
        collapses = teamed and slab.width == 1 if only_teams else self._collapsed is not None
        if not plan.part and not slab.grouped:
            part = self._part()
            own = [self.collapsed(part)] if collapses else []
            return [*moves, Visit(*self._lending(part, own + self.gaussian(part, teamed, True), plan.teams, True))]
        # Only units of one column take these moves, and cuts would part rival teams, so each has a visit of its own.
        members = self._members(plan.teams)
        if collapses and only_teams:
            part = self._part()
            moves.append(self._some(members, part, [self.collapsed(part)], plan.teams))
        elif collapses and plan.part:
            part = self._part()
            moves.append(self._runs(constants.MOST_COLLAPSED, part, [self.collapsed(part)], False))
        elif collapses:
            for stratum, units in enumerate(slab.strata):
                part = self._part()
                moves.append(self._some(slab.single & units, part, [self.collapsed(part)], plan.teams[:0], stratum))
        if teamed:
            among = members if plan.part else slab.single & slab.strata[0]
            part = self._part()
            moves.append(self._some(among, part, self.gaussian(part, True, bool(plan.part)), plan.teams))
        if len(plan.mixed):
            together = self.gaussian(self._mixed, True, False)
            visit = self._some(self._members(plan.mixed), self._mixed, together, plan.mixed)
            moves.append(Sometimes(visit, self.mixed_chance()))
        part = self._part()
        rest = self.gaussian(part, False, True)
        whole = self._runs(plan.part, part, rest, True) if plan.part else None
        return [*moves, whole or Visit(*self._lending(part, rest, plan.teams[:0], True))]

    def _part(self) -> Part:
        return Part(self.source.support, self.plan.chance)

    def _members(self, teams: Ints) -> np.ndarray:
        return np.bincount(teams[teams >= 0], minlength=len(self.plan.chance)) > 0

    def _lending(
        self, part: Part, moves: Sequence[Move], teams: Ints, counts: bool
    ) -> tuple[WorkingSet, Source, Part, Sequence[Move], Ints, bool]:
        return self._working, self.source, part, moves, teams, counts

    def _some(self, eligible: np.ndarray, part: Part, moves: Sequence[Move], teams: Ints, stratum: int = 0) -> Move:
        moves = [OneStratum(part, stratum), *moves] if isinstance(part.support.slab, StratifiedSlab) else moves
        visit = VisitSome(*self._lending(part, moves, teams, False))
        visit.eligible = eligible
        return visit

    def _runs(self, length: int, part: Part, moves: Sequence[Move], counts: bool) -> Move:
        visit = VisitParts(*self._lending(part, moves, self.plan.teams[:0], counts))
        visit.order = Order(self.plan.leader)
        visit.length = length
        return visit
