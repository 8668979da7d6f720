"""Judging from a first fit's errors whether they are normal and, if not, how heavy a Student t should stand for them.

Its degrees of freedom stay fixed in the fit. Were they learned, rare candidates could absorb the wild rows, and be
rewarded with normal errors for all the others.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

from slabfit.base.arrays import Floats
from slabfit.base.wording import counted

LEVEL = 0.01
"""Of each test."""
SKEWNESS, KURTOSIS, DEPENDENCE = 0.4, 0.6, 0.15
"""Less does no harm, however many rows prove it. The excess kurtosis is that of a t with 14 degrees of freedom, and
the last is a rank correlation between the errors' sizes and the fitted values."""
LEAST_ROWS, LEAST_FREEDOM = 20, 6
"""With fewer degrees of freedom than the first, only a wild row is tested for; than the second, nothing."""
NEGLIGIBLE = 1e-5
"""Errors below this share of the response's spread are what an exact fit leaves."""
MOST_STRAY = 3
LEAST_DF, MOST_DF = 1.5, 10.0
UNSURPRISING = 0.25
"""A row is within a law's reach if so many as far out are expected."""


class FirstFit(NamedTuple):
    """What a quick fit under normal errors leaves."""

    errors: Floats
    """In units of the response's spread."""
    fitted: Floats
    freedom: int
    """The errors' degrees of freedom."""
    absorbed: bool
    """Whether it had taken in candidates that rest on a row or two."""


class Departure(NamedTuple):
    """What is not normal about the errors, the Student t that allows for it, and a sentence on what that estimates."""

    finding: str
    df: float
    centre: str = "mean"
    meaning: str = "The named terms and the predictions still estimate the mean."


def has_two_values(y: Floats) -> bool:
    """Whether a response takes no value between its least and its largest."""
    return bool(np.all((y == y.min()) | (y == y.max())))


def departure(first: FirstFit) -> Departure | None:
    """How the errors plainly fail to be normal, if they do and a Student t is the remedy.

    Where their spread changes with the mean, large errors mark the rows of large mean, and discounting them would
    estimate something else than the mean. A t is then used only against candidates that would absorb a wild row, and
    is no heavier than that takes.
    """
    if first.freedom < LEAST_FREEDOM or not first.errors.std() > NEGLIGIBLE:
        return None
    errors = (first.errors - first.errors.mean()) / first.errors.std()
    wild = _wild_row(errors, first.freedom)
    shape = _shape(errors) if first.freedom >= LEAST_ROWS else None
    if (finding := shape or wild) is None:
        return None
    errors = errors - np.median(errors)
    errors /= np.quantile(np.abs(errors), 0.75) or 1.0
    df, location, _ = _fit(errors, LEAST_DF, MOST_DF)
    if _spread_changes(errors, first.fitted):
        if wild is None or not first.absorbed:
            return None
        df = next((lighter for lighter in np.geomspace(MOST_DF, df, 6) if _reaches(errors, lighter)), df)
        meaning = "Their spread also changes with the mean, so the candidates' effects on it may be larger than shown."
        return Departure(finding, float(f"{df:.2g}"), meaning=meaning)
    if count := _stray_rows(errors - location):
        meaning = f"The named terms and the predictions discount {counted(count, 'stray row')}, as mistakes."
        return Departure(finding, float(f"{df:.2g}"), "bulk", meaning)
    return Departure(finding, float(f"{df:.2g}"))


def _stray_rows(errors: Floats) -> int:
    """How many rows, if only a few, each move the mean of errors that are otherwise centred by a plain margin."""
    ordered = errors[np.argsort(-np.abs(errors))]
    for count in range(1, min(MOST_STRAY, len(errors) - 3) + 1):
        margin = 2 * ordered[count:].std() / math.sqrt(len(errors))
        if abs(ordered[count - 1]) / len(errors) > margin > abs(ordered[count:].mean()):
            return count
    return 0


def _shape(errors: Floats) -> str | None:
    """D'Agostino's tests. Light tails do no harm."""
    if abs(skewness := np.mean(errors**3)) > SKEWNESS and stats.skewtest(errors).pvalue < LEVEL:
        return f"the residuals have a skewness of {skewness:.1f}"
    kurtosis = np.mean(errors**4) - 3
    if kurtosis > KURTOSIS and stats.kurtosistest(errors, alternative="greater").pvalue < LEVEL:
        return f"the residuals have heavy tails (an excess kurtosis of {kurtosis:.1f})"
    return None


def _wild_row(errors: Floats, freedom: int) -> str | None:
    """Grubbs's test."""
    n = len(errors)
    share = min(float(np.max(errors**2)) / (n - 1), 1 - 1e-12)
    wildest = math.sqrt((n - 2) * share / (1 - share))
    found = 2 * n * stats.t.sf(wildest, freedom - 1) < LEVEL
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
