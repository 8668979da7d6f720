"""Judging from a first fit's errors whether they are normal and, if not, how heavy a Student t should stand for them.

Its degrees of freedom stay fixed in the fit. Were they learned, rare candidates could absorb the wild rows, and be
rewarded with normal errors for all the others.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

from slabfit.arrays import Floats

LEVEL = 0.01
"""Of each test."""
SKEWNESS, KURTOSIS, DEPENDENCE = 0.4, 0.6, 0.15
"""Less does no harm, however many rows prove it. The excess kurtosis is that of a t with 14 degrees of freedom, and
the last is a rank correlation between the errors' sizes and the fitted values."""
LEAST_ROWS = 20
"""Fewer rows are tested for a wild one alone."""
LEAST_DF, MOST_DF = 1.5, 10.0
UNSURPRISING = 0.25
"""A row is within a law's reach if so many as far out are expected."""


class Departure(NamedTuple):
    """What is not normal about the errors, and the degrees of freedom that allow for it."""

    finding: str
    df: float


def departure(errors: Floats, fitted: Floats) -> Departure | None:
    """How the errors plainly fail to be normal, if they do and a Student t is the remedy.

    Where their spread changes with the mean, large errors mark the rows of large mean, and discounting them would
    estimate something else than the mean. The t is then only as heavy as a wild row makes necessary.
    """
    if len(errors) < 5 or not errors.std() > 0:
        return None
    errors = (errors - errors.mean()) / errors.std()
    wild, shape = _wild_row(errors), _shape(errors) if len(errors) >= LEAST_ROWS else None
    if shape is None and wild is None:
        return None
    errors = errors - np.median(errors)
    errors /= np.quantile(np.abs(errors), 0.75) or 1.0
    df = _fit(errors, LEAST_DF, MOST_DF)[0]
    if _spread_changes(errors, fitted):
        if wild is None:
            return None
        df = next((lighter for lighter in np.geomspace(MOST_DF, df, 6) if _reaches(errors, lighter)), df)
    return Departure(shape or wild or "", float(f"{df:.2g}"))


def _shape(errors: Floats) -> str | None:
    """D'Agostino's tests. Light tails do no harm."""
    if abs(skewness := np.mean(errors**3)) > SKEWNESS and stats.skewtest(errors).pvalue < LEVEL:
        return f"the residuals have a skewness of {skewness:.1f}"
    kurtosis = np.mean(errors**4) - 3
    if kurtosis > KURTOSIS and stats.kurtosistest(errors, alternative="greater").pvalue < LEVEL:
        return f"the residuals have heavy tails (an excess kurtosis of {kurtosis:.1f})"
    return None


def _wild_row(errors: Floats) -> str | None:
    """Grubbs's test."""
    n = len(errors)
    share = min(float(np.max(errors**2)) / (n - 1), 1 - 1e-12)
    wildest = math.sqrt((n - 2) * share / (1 - share))
    found = 2 * n * stats.t.sf(wildest, n - 2) < LEVEL
    return f"one residual lies {wildest:.3g} standard deviations from the others" if found else None


def _spread_changes(errors: Floats, fitted: Floats) -> bool:
    """Judged about the median error of each fifth of the fitted values, which a poor first fit cannot sway."""
    if len(errors) < LEAST_ROWS or np.ptp(fitted) == 0:
        return False
    ranks = stats.rankdata(fitted)
    fifths = (5 * (ranks - 1) / len(ranks)).astype(int)
    sizes = np.abs(errors)
    for fifth in np.unique(fifths):
        sizes[fifths == fifth] = np.abs(errors[fifths == fifth] - np.median(errors[fifths == fifth]))
    if np.ptp(sizes) == 0:
        return False
    correlation, chance = stats.spearmanr(ranks, sizes)
    return bool(abs(correlation) > DEPENDENCE and chance < LEVEL)


def _fit(errors: Floats, least: float, most: float) -> tuple[float, float, float]:
    """The degrees of freedom, within these bounds, the location and the scale of the likeliest Student t."""

    def loss(point: Floats) -> float:
        return -float(np.mean(stats.t.logpdf(errors, math.exp(point[0]), point[1], math.exp(point[2]))))

    bounds = [(math.log(least), math.log(most)), (-2, 2), (-4, 4)]
    log_df, location, log_scale = optimize.minimize(loss, [np.mean(bounds[0]), 0.0, 0.0], bounds=bounds).x
    return math.exp(log_df), location, math.exp(log_scale)


def _reaches(errors: Floats, df: float) -> bool:
    _, location, scale = _fit(errors, df, df)
    return bool(2 * len(errors) * stats.t.sf(np.abs(errors - location).max() / scale, df) > UNSURPRISING)
