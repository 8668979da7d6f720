"""Relatives, in a family whose latent rows need a correction.

The rows get `families.langevin`'s latent responses, padded to one weight so that they can be rotated, and its excess
accepts or refuses each Gaussian move. The polygenic effects are their conditional mean plus standard normals times
their conditional deviations. Those normals stay fixed during a move, so that the effects follow it, and have an
elliptical slice sampler of their own.
"""

import math
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from slabfit import constants
from slabfit.arrays import Floats
from slabfit.core.slices import MOST_SHRINKS
from slabfit.engine.loop import Move, Repeat
from slabfit.engine.tally import Tally
from slabfit.families.langevin import Corrected, LangevinNoise
from slabfit.model.related import PaddedState
from slabfit.moves.free import OneCoordinate
from slabfit.moves.tuning import Tuning
from slabfit.regression.mixed import MixedModel
from slabfit.regression.rows import RowSource


class CorrectedState(PaddedState):
    """The second model's `LangevinNoise` learns the rows' curvature, and moves any grouped effects."""

    def moves(self, tuning: Tuning, tallies: Sequence[Tally], record: Move) -> list[Move]:
        cast(LangevinNoise, self.outer.pieces[-1]).begin(tuning.warming)
        rows, model = RotatedRows(self, self._outer_moves(), tuning.warming), self.model
        schedule = rows.schedule(cast(RowSource, self.sources[0]), tuning.plans[0], tallies[0])
        parameters = Corrected(
            rows, model, [OneCoordinate(model) if len(model.free) else Repeat([])], len(model.free) + 1
        )
        renew, rest = _Call(rows.renew), [parameters, _Call(rows.turn)]
        return [Repeat([renew, *rest], constants.FURTHER_PADDINGS), renew, *schedule.moves(), *rest, record]


class _Call(Move):
    def __init__(self, function: Callable[[np.random.Generator], None]) -> None:
        self._function = function

    def step(self, rng: np.random.Generator) -> None:
        self._function(rng)


class RotatedRows(LangevinNoise):
    """The latent rows of the rotated model, for as long as one block."""

    def __init__(self, state: CorrectedState, outer: Move, warming: bool) -> None:
        self._state, self._outer, self._noise = state, outer, cast(LangevinNoise, state.outer.pieces[-1])
        super().__init__(self._noise.likelihood, self._noise.known)
        self.warming, self._located, self.collapsed = warming, False, None

    def renew(self, rng: np.random.Generator) -> None:
        """Move the second model, and draw the latent responses."""
        state, noise, weights = self._state, self._noise, self._state.rotation.root**2
        fit = state.condition(self._outer, rng)[0]
        noise.follow(state.outer)
        self.eta, self._base = noise.eta.copy(), noise.eta - fit
        self.likelihood.evaluate(self.eta, self.slope, self.curvature)
        # Where the curvature is far from the usual, only short steps are accepted.
        self._boosted = rng.random() < constants.BOOSTED
        factor = max(constants.LEAST_ROTATED_PADDING / noise.padding, 1) * (constants.BOOST if self._boosted else 1)
        largest = float(np.max((noise.usual + factor * noise.pad) / weights))
        self.usual, self.pad = noise.usual.copy(), largest * weights - noise.usual
        latent = self.eta + (self.slope + np.sqrt(self.pad) * rng.standard_normal(len(fit))) / (largest * weights)
        self.offset, state.polygenic.residual = self.known - latent, 1 / largest
        state.observe((latent - self._base)[None])
        mean, sd = self._conditional()
        self._normals = (state.polygenic.kept - mean) / sd

    def _conditional(self) -> tuple[Floats, Floats]:
        (model := self._state.model).log_density()
        model.find_errors()
        return self._state.polygenic.conditional(model.errors[0])

    def follow(self, model: MixedModel) -> None:
        if not self._located:
            mean, self._sd = self._conditional()
            self._state.polygenic.kept = mean + self._sd * self._normals
            self.eta = self._base + self._state.rotation.back(self._state.rotated_fit())[0]

    def turn(self, rng: np.random.Generator) -> None:
        """Move the standard normals, and end the block."""
        state, model, polygenic = self._state, self._state.model, self._state.polygenic
        height, self._located = self.excess(model), True
        normals = np.vstack((self._normals, rng.standard_normal((constants.TURNS, len(self._normals)))))
        rotated = np.zeros((len(normals), state.rotation.length))
        rotated[:, : normals.shape[1]] = normals * self._sd * np.sqrt(state.rotation.values)
        (now, *others), own = np.vstack([state.rotation.back(row[None]) for row in rotated]), normals[0]
        centre = self.eta - now
        for other, fresh in zip(others, normals[1:], strict=True):
            level, angle = height - rng.standard_exponential(), 2 * math.pi * rng.random()
            low, high = angle - 2 * math.pi, angle
            for left in range(MOST_SHRINKS - 1, -1, -1):
                angle *= left > 0
                self.eta = centre + (moved := now * math.cos(angle) + other * math.sin(angle))
                if (height := self.excess(model)) > level:
                    break
                low, high = (angle, high) if angle < 0 else (low, angle)
                angle = low + (high - low) * rng.random()
            now, own = moved, own * math.cos(angle) + fresh * math.sin(angle)
        polygenic.kept, self._located = polygenic.kept + self._sd * (own - normals[0]), False
        if not self._boosted:
            self._noise.tried, self._noise.taken = self._noise.tried + self.tried, self._noise.taken + self.taken
        self.tried = self.taken = 0
