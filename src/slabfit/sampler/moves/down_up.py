"""The down-up Gibbs step: drop a member or none, then add a unit or none, each from its exact conditional."""

import numpy as np

from slabfit.base.arrays import Vector
from slabfit.jit.kernels.special import choose
from slabfit.jit.structs import lean, virtual
from slabfit.sampler.engine.loop import Move
from slabfit.sampler.moves.tuning import Plan
from slabfit.sampler.moves.visits import Order
from slabfit.sampler.selection.conditional import PIP, WEIGHT, Conditional
from slabfit.sampler.selection.strata import StratifiedConditional, StratifiedSlab
from slabfit.sampler.selection.support import Part
from slabfit.sampler.selection.wide import WideConditional


class DownUp(Move):
    """One iteration: for each piece of the part in turn, some steps, its inclusion estimates, and its coefficients.

    With one piece, it is reversible.
    """

    name = "down-up step"
    conditional: Conditional
    _order: Order
    _blocks: int
    _steps: int
    _pip: Vector

    def __init__(self, part: Part, plan: Plan, blocks: int = 1) -> None:
        slab = part.support.slab
        if isinstance(slab, StratifiedSlab):
            self.conditional = StratifiedConditional(part, plan.stay, plan.typical)
        elif slab.mean_width > 1:
            self.conditional = WideConditional(part, plan.stay, plan.typical)
        else:
            self.conditional = Conditional(part, plan.stay)
        self._order = Order(plan.leader)
        self._blocks = blocks
        self._steps = plan.steps

    @virtual
    def _reserve(self, w: int) -> None:
        self._pip = np.empty(w + w // 4)

    @lean
    def step(self, rng: np.random.Generator) -> None:
        state = self.conditional
        blocks = self._blocks
        w = len(state.part.theta)
        if w // blocks >= len(state.block):
            state.reserve(w // blocks + 1)
        if w > len(self._pip):
            self._reserve(w)
        if blocks > 1:
            self._order.draw(state.part.units, rng)
        for piece in range(blocks):
            first = piece * w // blocks
            state.width = (piece + 1) * w // blocks - first
            for i in range(state.width):
                state.block[i] = self._order.places[first + i] if blocks > 1 else i
            state.begin(rng)
            weight = state.vectors[WEIGHT, : state.units]
            for _ in range(self._steps):
                pick = rng.random() * (state.stay + state.count)
                drop = int(pick) if pick < state.count else -1
                total = state.weigh(drop)
                mass = rng.random() * (total + state.own)
                if drop >= 0:
                    mass -= weight[state.chosen[drop]]
                    if mass < 0:
                        self.note(False)
                        continue
                    weight[state.chosen[drop]] = 0.0
                    state.leave(drop)
                k = choose(weight, mass - state.own) if mass >= state.own else -1
                self.note(drop >= 0 or k >= 0)
                if k >= 0:
                    state.enter(k, rng)
            state.estimate()
            for i in range(state.units):
                self._pip[state.block[i]] = state.vectors[PIP, i]
            state.finish(rng)
        state.part.count(self._pip)
