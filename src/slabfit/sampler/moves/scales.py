"""Exact draws of the slab's rate, and of a variance that only divides the Gram matrix."""

import math

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.jit.compiler import lean_kernel
from slabfit.jit.kernels.products import dot
from slabfit.jit.kernels.special import MOST_TRIES, draw_variance
from slabfit.jit.structs import lean
from slabfit.sampler.engine.loop import Move
from slabfit.sampler.selection.support import Part
from slabfit.sampler.selection.wide import draw_group_variance


@lean_kernel
def residual_squares(gram: Floats, xy: Floats, yy: float, theta: Floats) -> float:
    """(y - X theta)'Q (y - X theta), as the Gram matrix is scaled."""
    squares = yy
    for k in range(len(theta)):
        if theta[k] != 0:
            squares += theta[k] * (dot(gram[k], theta, len(theta)) - 2 * xy[k])
    return max(squares, 0.0)


class Scales(Move):
    """The variance and the rate, each if it is learned, given coefficients with Laplace slabs."""

    part: Part

    def __init__(self, part: Part) -> None:
        self.part = part

    @lean
    def step(self, rng: np.random.Generator) -> None:
        part = self.part
        prior = self.part.variance_prior
        if prior[3] > 0:
            spread = prior[2] + residual_squares(part.xx, part.xy, part.yy, part.theta) / 2
            part.variance = self.draw(prior[0], prior[1], spread, prior[3], rng)
        self.draw_rate(rng)

    @lean
    def draw(self, shape: float, rate: float, scale: float, floor: float, rng: np.random.Generator) -> float:
        return draw_variance(shape, rate, scale, floor, rng)

    @lean
    def draw_rate(self, rng: np.random.Generator) -> None:
        shape = self.part.rate_prior[0]
        total = self.part.rate_prior[1]
        if shape > 0:
            for value in self.part.theta:
                shape = shape + (value != 0)
                total += abs(value)
            self.part.support.rate = self.draw(shape, total, 0.0, 1e-100, rng)


class GroupScales(Scales):
    """Where the part holds groups. Given their t, the rate r has the density r^(shape - 1) exp(-total r - half r^2)."""

    @lean
    def draw_rate(self, rng: np.random.Generator) -> None:
        part = self.part
        support = self.part.support
        shape = part.rate_prior[0]
        total = part.rate_prior[1]
        half = 0.0
        if shape == 0:
            return
        for k in range(len(part.units)):
            m = (part.starts[k + 1] - part.starts[k]) // support.slab.width
            if part.theta[part.starts[k]] == 0:
                continue
            for first in range(part.starts[k], part.starts[k + 1], m):
                if m == 1:
                    shape += 1
                    total += abs(part.theta[first])
                else:
                    shape = shape + 2
                    half = half + draw_group_variance(part.theta[first : first + m], support.rate, rng) / 2
        # The tangent to r^2 gives a gamma that lies above the density, and most closely if it touches at this point.
        point = 2 * shape / (total + math.sqrt(total * total + 8 * half * shape))
        for _ in range(MOST_TRIES):
            support.rate = self.draw(shape, total + 2 * half * point, 0.0, 1e-100, rng)
            if rng.standard_exponential() > half * (support.rate - point) ** 2:
                break
