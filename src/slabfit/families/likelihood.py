"""A family's likelihood as a chain holds it, and the two sums that all of them come down to."""

import math

import numpy as np

from slabfit.arrays import Floats, Vector
from slabfit.errors.protocols import NoiseDraws
from slabfit.kernels.compiler import finite_kernel
from slabfit.kernels.special import exp_negative, log_positive
from slabfit.kernels.structs import Struct, lean, virtual

HIGHEST = 100.0
"""No mean exceeds its row's count by a larger logarithm. The likelihood is zero long before."""


class Likelihood(Struct):
    """Its methods take the linear predictor `eta`, (n,). Given its latent variables, if any, rows are independent."""

    kept: Vector
    """Its parameters, as a draw keeps them."""
    has_level: bool = True
    """Whether it changes with the intercept."""
    saturated: float = -math.inf
    power: float = 1.0
    """A likelihood without a spread of its own gives its highest possible value, and is raised to this power."""
    family: NoiseDraws

    @virtual
    def evaluate(self, eta: Vector, slope: Vector, curvature: Vector) -> float:
        """The log likelihood given the latent variables. Fills in each row's derivative, and minus its second."""
        raise NotImplementedError

    @lean
    def marginal(self, eta: Vector, slope: Vector, curvature: Vector) -> float:
        """The same with the latent variables summed out. The derivatives serve only to propose."""
        return self.evaluate(eta, slope, curvature)

    @lean
    def height(self, eta: Vector, slope: Vector, curvature: Vector) -> float:
        """What `marginal` returns. It may skip the derivatives."""
        return self.marginal(eta, slope, curvature)

    @lean
    def draw_latent(self, eta: Vector, rng: np.random.Generator) -> None:
        """Draw the latent variables afresh."""

    @lean
    def update(self, eta: Vector, rng: np.random.Generator) -> None:
        """Move the parameters, with the latent variables summed out."""

    def finish(self, kept: Floats) -> NoiseDraws:
        """The family with the draws of `kept`, (D, any)."""
        return self.family


@finite_kernel
def logistic_sum(
    eta: Floats, shift: float, a: float, successes: Floats, b: float, failures: Floats, slope: Floats, curvature: Floats
) -> float:
    """The sum of a `successes` log(p) + b `failures` log(1 - p), where p has the log odds eta - `shift`."""
    total = 0.0
    for i in range(len(eta)):
        odds, hits, misses = eta[i] - shift, a * successes[i], b * failures[i]
        small = exp_negative(-abs(odds))
        large = 1 / (1 + small)
        total -= (hits + misses) * log_positive(1 + small) + hits * max(-odds, 0.0) + misses * max(odds, 0.0)
        slope[i] = large * (hits * small - misses if odds > 0 else hits - misses * small)
        curvature[i] = (hits + misses) * small * large * large
    return total


@finite_kernel
def poisson_sum(
    eta: Floats, centre: Floats, counts: Floats, exposure: Floats, power: float, slope: Floats, curvature: Floats
) -> float:
    """`power` times the sum of `counts` (1 + x) - `exposure` exp(x), with x = eta - `centre` to keep it small."""
    total = 0.0
    for i in range(len(eta)):
        x = min(eta[i] - centre[i], HIGHEST)
        mean = exposure[i] * exp_negative(x)
        total += counts[i] * x + (counts[i] - mean)
        slope[i], curvature[i] = power * (counts[i] - mean), power * mean
    return power * total
