"""Slice samplers for a mixed model's free parameters, with its effects integrated out, and the draw of those."""

import math

import numpy as np

from slabfit.base.arrays import Matrix, Vector
from slabfit.jit.kernels.products import dot
from slabfit.jit.structs import Shared, compiled, lean
from slabfit.sampler.constants import TAIL_DF, TOGETHER
from slabfit.sampler.engine.loop import Move
from slabfit.sampler.moves.tuning import Reference
from slabfit.sampler.regression.mixed import MixedModel
from slabfit.sampler.regression.parameters import Parameters
from slabfit.sampler.slices import MOST_SHRINKS, Density


class _Along(Density):
    model: Parameters
    j: int

    @lean
    def log_density(self, x: float) -> float:
        self.model.free[self.j] = x
        self.model.changed()
        return self.model.log_density()


class Coordinates(Move):
    """Each coordinate in turn. It needs no tuning, and about six evaluations a coordinate."""

    along: _Along

    def __init__(self, model: Parameters) -> None:
        self.along = _Along()
        self.along.model = model

    @lean
    def step(self, rng: np.random.Generator) -> None:
        along = self.along
        model = self.along.model
        for j in range(len(model.free)):
            along.j = j
            along.slice(model.free[j], 1.0, model.log_density(), rng)


class OneCoordinate(Coordinates):
    """One of them, at random, which is reversible."""

    @lean
    def step(self, rng: np.random.Generator) -> None:
        along = self.along
        model = self.along.model
        along.j = int(rng.random() * len(model.free))
        along.slice(model.free[along.j], 1.0, model.log_density(), rng)


class Elliptical(Move):
    """Elliptical slice sampling about a Student t fitted to earlier draws (Nishihara, Murray and Adams).

    It follows ridges, and takes one or two evaluations where the fit is good. It is exact for any fit.
    """

    name = "point on an elliptical slice"
    model: Parameters
    _centre: Shared[Vector]
    _root: Shared[Matrix]

    def __init__(self, model: Parameters, reference: Reference) -> None:
        self.model = model
        self._centre, self._root = reference

    @compiled
    def step(self, rng: np.random.Generator) -> None:
        model = self.model
        root = self._root
        size = len(self._centre)
        z = np.zeros(size)
        now = np.zeros(size)
        other = np.zeros(size)
        order = np.zeros(size, np.int64)
        parts = -(-size // TOGETHER)
        for j in range(size):
            z[j] = (model.free[j] - self._centre[j] - dot(root[j], z, j)) / root[j, j]
        # One turn leaves the distance from the centre correlated, which the folded R-hat would see.
        for turn in range(2 * parts):
            for j in range(size if turn % parts == 0 else 0):
                k = int(rng.random() * (j + 1))
                order[j] = order[k]
                order[k] = j
            some = order[turn % parts * size // parts : (turn % parts + 1) * size // parts]
            distance = TAIL_DF
            for j in some:
                now[j] = z[j]
                distance += z[j] ** 2
            power = (TAIL_DF + len(some)) / 2
            spread = math.sqrt(distance / (2 * rng.standard_gamma(power)))
            for j in some:
                other[j] = spread * rng.standard_normal()
            level = model.log_density() + power * math.log(distance) - rng.standard_exponential()
            angle = 2 * math.pi * rng.random()
            low = angle - 2 * math.pi
            high = angle
            for left in range(MOST_SHRINKS - 1, -1, -1):
                if left == 0:
                    angle = 0.0
                distance = TAIL_DF
                for j in some:
                    z[j] = now[j] * math.cos(angle) + other[j] * math.sin(angle)
                    distance += z[j] ** 2
                for j in range(size):
                    model.free[j] = self._centre[j] + dot(root[j], z, j + 1)
                model.changed()
                taken = model.log_density() + power * math.log(distance) > level
                self.note(taken)
                if taken:
                    break
                low, high = (angle, high) if angle < 0 else (low, angle)
                angle = low + (high - low) * rng.random()


class DrawEffects(Move):
    """All the Gaussian effects, given everything else."""

    model: MixedModel

    def __init__(self, model: MixedModel) -> None:
        self.model = model

    @lean
    def step(self, rng: np.random.Generator) -> None:
        effects = self.model.effects
        self.model.log_density()
        for k in range(len(effects)):
            effects[k] = rng.standard_normal()
        self.model.system.solve_effects(effects)


def parameter_moves(model: MixedModel, reference: Reference | None) -> list[Move]:
    """Move the free parameters, and then draw the effects."""
    if not len(model.free):
        return [DrawEffects(model)]
    return [Coordinates(model) if reference is None else Elliptical(model, reference), DrawEffects(model)]
