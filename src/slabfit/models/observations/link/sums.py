"""The two log likelihoods that the families come down to, row by row."""

from slabfit.base.arrays import Floats
from slabfit.jit.compiler import finite_kernel
from slabfit.jit.kernels.special import exp_negative, log_positive

HIGHEST = 100.0
"""No mean exceeds its row's count by a larger logarithm. The likelihood is zero long before."""


@finite_kernel
def logistic_densities(eta: Floats, shift: float, hits: Floats, factor: float, misses: Floats, out: Floats) -> None:
    """`hits` log(p) + `factor` `misses` log(1 - p), where p has the log odds eta - `shift`."""
    for i in range(len(eta)):
        odds = eta[i] - shift
        trials = hits[i] + factor * misses[i]
        softplus = log_positive(1 + exp_negative(-abs(odds)))
        out[i] = -trials * softplus - hits[i] * max(-odds, 0.0) - factor * misses[i] * max(odds, 0.0)


@finite_kernel
def logistic_derivatives(
    eta: Floats, shift: float, hits: Floats, factor: float, misses: Floats, slope: Floats, curvature: Floats
) -> None:
    """Those of `logistic_densities`."""
    for i in range(len(eta)):
        odds = eta[i] - shift
        failures = factor * misses[i]
        ratio = exp_negative(-abs(odds))
        larger = 1 / (1 + ratio)
        slope[i] = larger * (hits[i] * ratio - failures if odds > 0 else hits[i] - failures * ratio)
        curvature[i] = (hits[i] + failures) * ratio * larger * larger


@finite_kernel
def poisson_densities(eta: Floats, centre: Floats, counts: Floats, exposure: Floats, out: Floats) -> None:
    """`counts` (1 + x) - `exposure` exp(x), with x = eta - `centre` to keep it small."""
    for i in range(len(eta)):
        x = min(eta[i] - centre[i], HIGHEST)
        out[i] = counts[i] * x + (counts[i] - exposure[i] * exp_negative(x))


@finite_kernel
def poisson_derivatives(
    eta: Floats, centre: Floats, counts: Floats, exposure: Floats, slope: Floats, curvature: Floats
) -> None:
    """Those of `poisson_densities`."""
    for i in range(len(eta)):
        mean = exposure[i] * exp_negative(min(eta[i] - centre[i], HIGHEST))
        slope[i] = counts[i] - mean
        curvature[i] = mean
