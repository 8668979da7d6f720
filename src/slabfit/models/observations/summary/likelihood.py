"""The two likelihoods of summary statistics, each as the sufficient statistics of one Gaussian regression."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import chi2

from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.data.design.locus import Locus
from slabfit.data.design.spectrum import NEGLIGIBLE
from slabfit.models.observations.summary.mismatch import Mismatch, estimate_mismatch, outlier_scale
from slabfit.models.prior_weights import prior_weights
from slabfit.priors import SpikeSlab

SURE, NEGLECTED, MOST_DOUBTFUL = 7.0, -9.0, 200
"""By its log odds at the mode, a variant is an outlier for sure, is none, or is left to the sampler."""
SAME_SIZE = 0.01
"""A smaller difference in a variant's share of the samples adds no noise that matters."""
BEYOND_SIZE = 5.0
"""An outlier is sure only if it is this many times what its share of the samples could explain."""
REACH = 2.0
"""Close variants can mimic a panel's errors with huge effects that cancel. So under mismatch the prior has the further
factor exp(-b^2 / 2 t^2), where t is this many times the largest z-score."""
SMALL, FEWEST, TOO_LARGE = 0.05, 10, 10.0
"""Along so many of the small eigenvalues or more, squares of z whose median is this many times theirs are noise."""


class GramLikelihood(NamedTuple):
    """Of standardised effects, and then of the outliers that are in doubt, which are further columns."""

    xx: Floats
    xy: Floats
    yy: float
    root: Floats
    """(columns, any): its rows have roughly `xx` as their products, which is enough for warm-up to search by."""
    weights: Floats
    """The columns' prior weights."""
    doubtful: Ints
    """The variant of each further column."""
    outliers: Floats
    """(p,): the probability that each is an outlier, but for those."""
    errors: Floats
    """(p,): by how much each z-score is off, if it is one."""
    mismatch: Mismatch | None
    """With it the error variance is 1. Without it the variance is learned, from `locus.size - 1` cells."""


def variant_weights(locus: Locus, prior: SpikeSlab) -> tuple[Floats, list[str]]:
    """The prior's weights times those from the statistics, of which the largest is 1, and notes."""
    (weights,), notes = prior_weights(locus, prior)
    if not (weights := weights * locus.statistics["weight"].to_numpy()).any():
        raise InputError("Every variant has the prior weight 0. Give some a positive one.")
    return weights / weights.max(), notes


def exact_likelihood(locus: Locus, weights: Floats) -> GramLikelihood:
    """X'X = n R, X'y = n r and y'y = n, up to the `rounding`: z ~ Normal(R b, sigma2 (R + rounding I))."""
    n, spectrum, levels, z = locus.size, locus.spectrum, locus.spectrum.levels, locus.scores
    _require_room(len(z))
    kept = levels / (levels + rounding(locus))
    root = spectrum.vectors * np.sqrt(n * levels * kept)[:-1]
    xy, nothing = math.sqrt(n) * spectrum.times(kept, z), np.zeros(len(z))
    return GramLikelihood(root @ root.T, xy, n, root, weights, np.zeros(0, np.int64), nothing, nothing, None)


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

    low, high = math.log(least), math.log(len(spectrum.vectors)) + 1
    return least if excess(low) <= 0 else math.exp(brentq(excess, low, high))


def robust_likelihood(locus: Locus, weights: Floats, rate: float) -> GramLikelihood:
    """That of `model.mismatch`, with more variance for sure outliers and for variants of other sample sizes.

    `rate` is the slab's, a priori. The outliers share the slab, so their columns are scaled to suit it.
    """
    n, spectrum, levels, z = locus.size, locus.spectrum, locus.spectrum.levels, locus.scores
    _require_room(p := len(z))
    # A panel of just the study's size may be the study itself, so its size bounds nothing.
    mismatch, suspects = estimate_mismatch(spectrum, z, weights, n, None if locus.panel == n else locus.panel)
    extra = np.where(locus.size_noise < SAME_SIZE, 0.0, locus.size_noise)
    sure = (suspects.margin > SURE) & (suspects.size**2 > BEYOND_SIZE**2 * extra)
    extra[sure] += outlier_scale(z) ** 2
    likeliest = np.argsort(-np.where(sure, -np.inf, suspects.margin), kind="stable")[:MOST_DOUBTFUL]
    doubtful = np.sort(likeliest[~sure[likeliest] & (suspects.margin[likeliest] > NEGLECTED)])

    mean, precision = mismatch.mean(levels), 1 / mismatch.variance(levels)
    effect, outlier, noisy = math.sqrt(n) * mean, rate * outlier_scale(z) / 2, np.flatnonzero(extra)

    def rows(places: Ints) -> Floats:
        """Of V^-1 X."""
        own = spectrum.rows(precision, places)[:, doubtful]
        return np.hstack((spectrum.rows(effect * precision, places), outlier * own))

    xx, white = np.empty((p + len(doubtful),) * 2), spectrum.times(precision, z)
    xx[:p, :p], xx[p:] = spectrum.rows(effect**2 * precision, np.arange(p)), outlier * rows(doubtful)
    xx[:p, p:] = xx[p:, :p].T
    xy, yy = np.append(spectrum.times(effect, white), outlier * white[doubtful]), float(z @ white)
    if len(noisy):
        # Woodbury's identity, for V + diag(extra).
        root = np.linalg.cholesky(spectrum.rows(precision, noisy)[:, noisy] + np.diag(1 / extra[noisy]))
        x, y = solve_triangular(root, rows(noisy), lower=True), solve_triangular(root, white[noisy], lower=True)
        xx -= x.T @ x
        xy, yy = xy - y @ x, yy - float(y @ y)
    xx[np.arange(p), np.arange(p)] += n / (REACH * outlier_scale(z)) ** 2
    weights = np.append(weights, weights.sum() / p * suspects.weight[doubtful])
    outliers = expit(np.where(sure, suspects.margin, suspects.alone))
    parts = (spectrum.root(effect**2 * precision), outlier * spectrum.root(precision)[doubtful])
    return GramLikelihood(xx, xy, yy, np.vstack(parts), weights, doubtful, outliers, suspects.size, mismatch)


def _require_room(p: int) -> None:
    require_memory(24 * p**2, f"the correlations of {p:,} variants")
