"""Latent rows for any likelihood, and the Metropolis step that makes Gaussian moves on them exact.

Row i has a fixed weight w = h + s: its usual curvature h, and some padding s. With g its slope at the present eta, it
gets the latent response

    z ~ Normal(eta + g / w, s / w^2).

The joint density of eta and z is then that of a Gaussian regression of z with the weights w, times exp(excess), where

    excess = log likelihood - sum (w (z - eta) - g)^2 / (2 s) + sum w (z - eta)^2 / 2.

So any reversible move of that regression may propose, and the change in the excess accepts. The excess is constant if
the curvature is always h. Otherwise more padding means shorter steps, and more are accepted. Any h and s are exact.

The padding is a pseudo-observation of the present eta, so it holds the support in place. Where the likelihood is nearly
Gaussian, most draws therefore use a surrogate instead: w = h, and z is warm-up's mean of eta + g / w. The excess then
lacks its middle term.
"""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np

from slabfit import constants
from slabfit.arrays import Floats, Indices, Matrix, Vector
from slabfit.constants import (
    ACCEPTANCE,
    BOOST,
    BOOSTED,
    COOLING,
    FLIP_SHARE,
    LEAST_SURROGATE,
    MOST_DISPERSION,
    SURROGATE,
)
from slabfit.engine.loop import Move, Repeat
from slabfit.engine.tally import ESTIMATE, INSIDE, Tally
from slabfit.families.flips import Flips
from slabfit.families.latent import FAR, LEAST_WEIGHT, LONGEST_STEP, FlipAndRedraw, LatentNoise
from slabfit.families.likelihood import Likelihood
from slabfit.kernels.structs import Shared, compiled, lean
from slabfit.moves.free import DrawEffects, OneCoordinate
from slabfit.moves.schedule import Schedule
from slabfit.moves.tuning import Plan
from slabfit.moves.visits import Multiply
from slabfit.regression.mixed import MixedModel
from slabfit.regression.rows import RowSource
from slabfit.selection.support import Part

CLIMB = 50.0
"""In warm-up, a step that gains this much log likelihood is taken whatever the excess: the chain is far from home."""
STEADY = 0.1
"""A row's curvature is taken to vary by at least this share."""
LEAST_PADDING, MOST_PADDING = 0.2, 1e5
FEW_EFFECTS = 8


class CorrectedSchedule(Schedule):
    """Each Gaussian move is accepted or refused by itself."""

    def __init__(self, source: RowSource, plan: Plan, tally: Tally, noise: "LangevinNoise") -> None:
        super().__init__(source, plan, tally, noise.collapsed)
        self._noise = noise
        self._flips: Flips | None = None

    def collapsed(self, part: Part) -> Move:
        move = cast(FlipAndRedraw, super().collapsed(part))
        self._flips = move.flips
        return move

    def gaussian(self, part: Part, teams: bool, iterate: bool) -> list[Move]:
        source, plan = cast(RowSource, self.source), self.plan
        if not source.support.slab.live:
            return [Idle(part)]
        noise, (scales, down_up) = self._noise, self.iteration(part, 1)
        moves: list[Move] = [Multiply(source, part)]
        if teams:
            moves.append(CorrectedSupport(noise, source, part, self.joint(part), 1))
        if iterate:
            move = Counted(noise, source, part, [down_up], min(plan.iterations, constants.MOST_CORRECTED))
            move.before = Repeat([scales])
            if self._flips is not None and self._flips.part is part:
                move.flips, move.flipped = self._flips, True
                move.rare = (plan.guess < constants.UNLIKELY * self._flips.chance**2).astype(np.int64)
            moves.append(move)
        return moves


class LangevinNoise(LatentNoise):
    """Warm-up learns each row's usual curvature and its spread, and the multiple of that which pads it.

    Attributes:
        usual, pad: h, and s before the `boost` that some draws get. A boost of zero stands for the surrogate.
        likeness: The share of the surrogate's proposals that were accepted lately in warm-up.
    """

    usual: Vector
    pad: Vector
    boost: float = 1.0
    warming: bool = True
    padding: float = 2.0
    likeness: float = 0.5
    found: float
    _retune: bool
    tried: int
    taken: int
    _seen: int
    _mean: Vector
    _spread: Vector
    _mean_eta: Vector
    _mean_slope: Vector
    """Over the `_seen` draws since the chain last climbed: the curvature's mean and variance, and two more means."""
    _surrogate: Matrix
    """Its `scale` and its `offset`."""
    _climbed_to: float = -math.inf
    _hottest: float = math.inf
    _effects = 0

    def __init__(self, likelihood: Likelihood, known: Floats) -> None:
        super().__init__(likelihood, known)
        self.usual, self.pad = self.scale**2 / 2, self.scale**2 / 2
        self._mean, self._spread, self._mean_eta, self._mean_slope = np.zeros((4, len(known)))
        self._surrogate = np.zeros((2, len(known)))

    @property
    def ready(self) -> bool:
        return self._seen >= constants.CURVATURES

    @property
    def comparable(self) -> bool:
        """Each chain's padding changes the determinant of the effects' precision, which matters if they are many."""
        return self._effects <= FEW_EFFECTS

    def begin(self, warming: bool) -> None:
        self.warming, self._retune = warming, True
        if not warming:
            self.likelihood.power, self._hottest = 1.0, 1.0

    @lean
    def anneal(self) -> None:
        """Divide the log likelihood by its mean deviance, as an error variance would, but by less and less.

        Large counts that are still far from their means would admit every candidate, and never let them go.
        """
        likelihood = self.likelihood
        if self._hottest > 1:
            height = likelihood.marginal(self.eta, self.slope, self.curvature) / likelihood.power
            deviance = 2 * (likelihood.saturated - height) / len(self.eta)
            self._hottest = min(COOLING * self._hottest, 10 * deviance) if deviance > MOST_DISPERSION else 1.0
            likelihood.power, self._seen = 1 / max(min(deviance, self._hottest), 1.0), 0

    @lean
    def adapt(self) -> None:
        """Set h and s from the draws so far, and the padding from the steps since the last time."""
        if self.tried:
            gain = 1.0 if self.tried > 200 else max(3 / math.sqrt(self._seen), 0.2)
            change = math.exp(gain * (ACCEPTANCE - self.taken / self.tried))
            self.padding, self.tried, self.taken = min(max(self.padding * change, LEAST_PADDING), MOST_PADDING), 0, 0
        usual, pad, mean, spread, slope, total = self.usual, self.pad, self._mean, self._spread, self.slope, 0.0
        for value in mean:
            total += value
        # A row that has so far been all but certain may not stay so.
        least = STEADY * min(total / len(mean), 0.1) + LEAST_WEIGHT
        for i in range(len(usual)):
            usual[i], pad[i] = mean[i], self.padding * (math.sqrt(spread[i]) + STEADY * mean[i] + least)
            weight = max(mean[i], self._mean_slope[i] ** 2 / len(mean)) + LEAST_WEIGHT
            self._surrogate[0, i] = math.sqrt(weight)
            self._surrogate[1, i] = self.known[i] - self._mean_eta[i] - self._mean_slope[i] / weight
            if abs(slope[i]) > FAR:
                pad[i] = max(pad[i], abs(slope[i]) / LONGEST_STEP - mean[i])

    @lean
    def draw_rows(self, rng: np.random.Generator) -> None:
        eta, slope, curvature, mean, spread = self.eta, self.slope, self.curvature, self._mean, self._spread
        self.likelihood.evaluate(eta, slope, curvature)
        if self.warming and abs(self.height - self._climbed_to) > CLIMB + 5 * math.sqrt(len(eta)):
            self._seen, self._climbed_to = 0, self.height
        self._seen += 1
        share, mean_eta, mean_slope = 1 / self._seen, self._mean_eta, self._mean_slope
        for i in range(len(eta)):
            gap = curvature[i] - mean[i]
            mean_eta[i] += share * (eta[i] - mean_eta[i])
            mean_slope[i] += share * (slope[i] - mean_slope[i])
            mean[i], spread[i] = (
                (1 - share) * mean[i] + share * curvature[i],
                (1 - share) * (spread[i] + share * gap**2),
            )
        if self.warming or self._retune:
            self._retune = False
            self.adapt()
        # Without a level, eta wanders away from any fixed place.
        chance = min(max(2 * self.likeness - 0.3, LEAST_SURROGATE * self.warming), SURROGATE)
        if rng.random() < chance * self.likelihood.has_level:
            self.boost, scale, offset, surrogate = 0.0, self.scale, self.offset, self._surrogate
            for i in range(len(eta)):
                scale[i], offset[i] = surrogate[0, i], surrogate[1, i]
            return
        # Where the curvature is far from the usual, only short steps are accepted.
        self.boost = BOOST if rng.random() < BOOSTED else 1.0
        scale, offset, known, usual, pad, boost = self.scale, self.offset, self.known, self.usual, self.pad, self.boost
        for i in range(len(eta)):
            offset[i] = rng.standard_normal()
        for i in range(len(eta)):
            weight = usual[i] + boost * pad[i]
            scale[i] = math.sqrt(weight)
            offset[i] = known[i] - eta[i] - (slope[i] + math.sqrt(boost * pad[i]) * offset[i]) / weight

    @lean
    def excess(self, model: MixedModel) -> float:
        """At the model's coefficients and effects. Leaves the log likelihood there in `found`."""
        self.follow(model)
        eta, slope, known, offset, usual, pad = self.eta, self.slope, self.known, self.offset, self.usual, self.pad
        self.found, boost, total = self.likelihood.evaluate(eta, slope, self.curvature), self.boost, 0.0
        scale = self.scale
        for i in range(0 if boost else len(eta)):
            total += (scale[i] * (known[i] - offset[i] - eta[i])) ** 2
        for i in range(len(eta) if boost else 0):
            gap, padding = known[i] - offset[i] - eta[i], boost * pad[i]
            pull = (usual[i] + padding) * gap
            total += pull * gap - (pull - slope[i]) ** 2 / padding
        return self.found + total / 2

    def schedule(self, source: RowSource, plan: Plan, tally: Tally) -> Schedule:
        return CorrectedSchedule(source, plan, tally, self)

    def moves(self, model: MixedModel, usual: list[Move]) -> list[Move]:
        self._effects, proposal = len(model.effects), OneCoordinate(model) if len(model.free) else Repeat([])
        again = int(min(self.padding / 2, constants.MOST_RENEWALS)) if len(model.free) else 0
        renewals = Repeat(super().moves(model, [Corrected(self, model, [Repeat([])], 1)]), again)
        return [*super().moves(model, [Corrected(self, model, [proposal], len(model.free) + 1)]), renewals]


class Corrected(Move):
    """So many times, each of some moves proposes, with a draw of the effects, and the excess accepts or refuses.

    A move must be reversible in the Gaussian regression with the effects integrated out.
    """

    noise: LangevinNoise
    model: MixedModel
    proposals: list[Move]
    times: int
    before: Move
    """What needs no correction, and comes first each time."""
    _effects: Move

    def __init__(self, noise: LangevinNoise, model: MixedModel, proposals: Sequence[Move], times: int) -> None:
        self.noise, self.model, self.proposals, self.times = noise, model, list(proposals), times
        self.before, self._effects = Repeat([]), DrawEffects(model)

    @lean
    def remember(self) -> None:
        """Note whatever a proposal changes, besides the free parameters and the effects."""

    @lean
    def propose(self, move: Move, rng: np.random.Generator) -> None:
        move.step(rng)

    @lean
    def restore(self) -> None:
        """Go back to what was remembered."""
        self.model.changed()

    @lean
    def count(self, time: int) -> None:
        """End one of the times."""

    @lean
    def accepts(self, log_ratio: float, rng: np.random.Generator) -> bool:
        return log_ratio > -rng.standard_exponential()

    @compiled
    def step(self, rng: np.random.Generator) -> None:
        noise, model = self.noise, self.model
        model.log_density()
        excess = noise.excess(model)
        height = noise.found
        for time in range(self.times):
            self.before.step(rng)
            for move in self.proposals:
                free, effects = model.free.copy(), model.effects.copy()
                self.remember()
                self.propose(move, rng)
                self._effects.step(rng)
                proposed = noise.excess(model)
                taken = self.accepts(proposed - excess, rng) or (noise.warming and noise.found > height + CLIMB)
                if noise.boost == 1:
                    noise.tried, noise.taken = noise.tried + 1, noise.taken + taken
                elif noise.warming and not noise.boost:
                    noise.likeness += (taken - noise.likeness) / 50
                if taken:
                    excess, height = proposed, noise.found
                else:
                    model.free, model.effects = free, effects
                    self.restore()
            self.count(time)


class CorrectedSupport(Corrected):
    """For moves of a part's coefficients and the rate."""

    source: RowSource
    part: Part
    _theta: Vector
    _rate: float

    def __init__(
        self, noise: LangevinNoise, source: RowSource, part: Part, proposals: Sequence[Move], times: int
    ) -> None:
        super().__init__(noise, source.model, proposals, times)
        self.source, self.part = source, part

    @compiled
    def remember(self) -> None:
        self._theta, self._rate = self.part.theta.copy(), self.part.support.rate

    @lean
    def propose(self, move: Move, rng: np.random.Generator) -> None:
        move.step(rng)
        self.source.accept(self.part)

    @lean
    def restore(self) -> None:
        part = self.part
        for k in range(len(part.theta)):
            part.theta[k] = self._theta[k]
        part.support.rate = self._rate
        self.source.accept(part)


class Counted(CorrectedSupport):
    """It also estimates the inclusion probabilities, for which the Gaussian moves' own estimates would be biased.

    A unit's is the share of the times that it is in. Where it was `flipped`, the flips' estimate joins that or, if the
    unit is `rare`, replaces it, with the weight that makes up for the blocks without flips.
    """

    flips: Flips
    flipped: bool
    rare: Shared[Indices]
    _shares: Vector

    @compiled
    def count(self, time: int) -> None:
        part = self.part
        if not time:
            self._shares = np.zeros(len(part.units))
        shares = self._shares
        for k in range(len(shares)):
            shares[k] += (part.theta[part.starts[k]] != 0) / self.times
        if time == self.times - 1:
            for k in range(len(shares) if self.flipped and self.flips.ran else 0):
                weight = 1 / self.flips.chance if self.rare[part.units[k]] else FLIP_SHARE
                shares[k] += weight * (self.flips.estimates[k] - shares[k])
            part.estimates, part.iterations = np.zeros(part.estimates.shape), 1
            for k in range(len(shares)):
                part.estimates[ESTIMATE, k] = part.estimates[INSIDE, k] = shares[k]


class Idle(Move):
    """An iteration of a regression that has no candidates."""

    part: Part

    def __init__(self, part: Part) -> None:
        self.part = part

    @lean
    def step(self, rng: np.random.Generator) -> None:
        self.part.iterations = 1
