"""Neal's slice sampler, for a number that has no conjugate update."""

from collections.abc import Callable

import numpy as np

from slabfit.jit.structs import Struct, lean, virtual

MOST_STEPS, MOST_SHRINKS = 30, 100
"""How often a slice's bracket may widen, and shrink. By the last shrinking nothing is left of it but the old point."""


class Density(Struct):
    """A density of one number."""

    @virtual
    def log_density(self, x: float) -> float:
        raise NotImplementedError

    @lean
    def slice(self, x: float, width: float, height: float, rng: np.random.Generator) -> float:
        """One step from `x`, where the log density is `height`. The point returned is the last one evaluated."""
        level = height - rng.standard_exponential()
        low = x - width * rng.random()
        high = low + width
        down = int(MOST_STEPS * rng.random())
        for _ in range(down):
            if not self.log_density(low) > level:
                break
            low -= width
        for _ in range(MOST_STEPS - 1 - down):
            if not self.log_density(high) > level:
                break
            high += width
        for _ in range(MOST_SHRINKS):
            point = low + (high - low) * rng.random()
            if self.log_density(point) > level:
                return point
            low, high = (point, high) if point < x else (low, point)
        self.log_density(x)
        return x


def slice_step(
    log_density: Callable[[float], float], x: float, width: float, rng: np.random.Generator, height: float | None = None
) -> float:
    """The same step, for a Python function."""
    density = Density()
    vars(density)["log_density"] = log_density
    return density.slice(x, width, log_density(x) if height is None else height, rng)
