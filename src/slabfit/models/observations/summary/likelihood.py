"""Summary statistics with the study's own correlations, as the sufficient statistics of its samples."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.stats import chi2

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.data.design.locus import Locus
from slabfit.data.design.spectrum import NEGLIGIBLE
from slabfit.data.design.studies import Studies
from slabfit.models.errors.variance import Variance, default_gamma
from slabfit.models.prior_weights import prior_weights
from slabfit.priors import SpikeSlab

SMALL, FEWEST, TOO_LARGE = 0.05, 10, 10.0
"""Along so many of the small eigenvalues or more, squares of z whose median is this many times theirs are noise."""


class GramLikelihood(NamedTuple):
    """Of standardised effects."""

    xx: Floats
    xy: Floats
    yy: float
    root: Floats
    """(p, k): its rows have `xx` as their products."""


def variant_weights(locus: Locus | Studies, prior: SpikeSlab) -> tuple[Floats, list[str]]:
    """The prior's weights times those from the statistics, of which the largest is 1, and notes."""
    (weights,), notes = prior_weights(locus, prior)
    if not (weights := weights * locus.listed_weights).any():
        raise InputError("Every variant has the prior weight 0. Give some a positive one.")
    return weights / weights.max(), notes


def exact_likelihood(locus: Locus) -> GramLikelihood:
    """X'X = n R, X'y = n r and y'y = n, up to the `rounding`: z ~ Normal(R b, sigma2 (R + rounding I))."""
    n = locus.size
    spectrum = locus.spectrum
    p = len(locus.sd)
    require_memory(24 * p**2, f"the correlations of {p:,} variants")
    kept = spectrum.levels / (spectrum.levels + rounding(locus))
    root = spectrum.vectors * np.sqrt(n * spectrum.levels * kept)[:-1]
    return GramLikelihood(root @ root.T, math.sqrt(n) * spectrum.times(kept, locus.scores), n, root)


def exact_variance(locus: Locus) -> Variance:
    """The default of rows, for a standardised trait whose intercept has been regressed out."""
    n = locus.sample_count
    return Variance.standardised(default_gamma(min(len(locus.sd) / (n - 1), 1), n / (n - 1)))


def rounding(locus: Locus) -> float:
    """The least noise in z with which some samples could have given it. For exact numbers it is next to zero.

    It must cover the matrix's negative eigenvalues and the part of z that R has little or no room for, and leave the
    variants less than all of the trait's variance to explain.
    """
    squares = (spectrum := locus.spectrum).squares(locus.scores)
    least = max(2 * spectrum.rounding, squares[-1] / max(spectrum.counts[-1], 1), NEGLIGIBLE**2)
    count = FEWEST
    while count <= np.count_nonzero(spectrum.values < SMALL):
        if np.median(squares[:count] / spectrum.values[:count]) > TOO_LARGE * chi2.median(1):
            least = max(least, np.median(squares[:count]) / chi2.median(1))
        count *= 2

    def excess(log_noise: float) -> float:
        return float(squares[:-1] @ (1 / (spectrum.values + math.exp(log_noise)))) - locus.size

    low = math.log(least)
    high = math.log(len(spectrum.vectors)) + 1
    return least if excess(low) <= 0 else math.exp(brentq(excess, low, high))
