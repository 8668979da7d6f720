"""The Gaussian family's working regression: the response itself, unless its errors are not normal."""

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.data.design.rows import Rows
from slabfit.models.confounding.working import Working, kish_size
from slabfit.models.draws.moments import few_draws, regression_mean, unknown_variance
from slabfit.models.draws.posterior import Posterior

NUDGE = 1e-4
"""Of the errors' scale, for the slope of their log density."""


def working_regression(posterior: Posterior, rows: Rows, response: int, of_the_mean: bool) -> Working:
    """`of_the_mean` says that the coefficients are effects on the mean, whatever the errors' law."""
    draws = few_draws(posterior, rows)
    noise = posterior.noise
    seen = np.isfinite(rows.y[:, response])
    y = np.nan_to_num(rows.y[:, response])
    if rows.y.shape[1] > 1:
        variance = np.broadcast_to(noise.variance(rows, draws), (len(draws), *rows.y.T.shape))[:, response]
        weights = seen / variance.mean(axis=0)
        return Working(weights.__rmul__, weights, weights * y, kish_size(weights))

    precision = noise.precision(rows)(draws)
    factor = 1.0
    pull = None
    if (law := noise.law.density) is not None:
        mean = regression_mean(posterior, rows, draws)[:, 0]
        white = precision.whiten(y - mean)
        if of_the_mean:
            factor = 1 / float(np.mean(white**2))
        else:
            white = precision.whiten(y - mean - noise.law.centres(rows, draws)[:, 0])
            typical = noise.law.typical_variance(draws) ** 0.5
            higher, lower = (law.log_pdf(typical * (white + step), draws) for step in (NUDGE, -NUDGE))
            score = (lower - higher) / (2 * NUDGE)
            factor = float(np.mean(score**2))
            whitened_pull = score.mean(axis=0)[None] + factor * precision.whiten(mean.mean(axis=0)[None])
            pull = precision.transposed(whitened_pull)[0]
    diagonal = factor * np.broadcast_to(precision.scale, len(rows)) ** 2
    # The doubt about a mismeasured covariate adds to each row's error.
    shrink = (1 + diagonal * unknown_variance(posterior, rows, draws).mean(axis=0)[0]) ** -0.5

    def times(values: Floats) -> Floats:
        return factor * shrink * precision.transposed(precision.whiten(shrink * values))

    if pull is None or np.any(shrink < 1):
        pull = times(y[None])[0]
    return Working(times, diagonal, pull, kish_size(diagonal))
