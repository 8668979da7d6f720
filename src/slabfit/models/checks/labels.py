"""Whether a column's repeated values label groups, measure something, or only restate the response."""

import numpy as np
from scipy.special import chdtr, chdtrc

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.bystanders import LEAST_LEVELS, Bystander
from slabfit.models.checks.evidence import Evidence

CHANCE = 1e-3
SMOOTH = 0.6
"""The correlation of neighbouring values' log counts, in a histogram."""
BINS = 20
LEAST_SUBJECTS = 20
MOST_COMPANIONS = 50
STRAY_SHARE, ORDINARY_GAP, NEIGHBOURS = 0.01, 10.0, 10
"""A cut of the response may misplace this share of the rows. The gap at a cut is at most so many times the median
of so many gaps on either side."""


def is_quantity(column: Bystander) -> bool:
    """Whether it is a yes or no, or the counts of its values rise and fall as in a histogram."""
    if column.numbers is None or column.dated:
        return False
    if len(column.numbers) < LEAST_LEVELS:
        return column.numbers.tolist() == [0, 1]
    counts = np.bincount(column.codes[column.codes >= 0], minlength=len(column.numbers))
    if _rises_and_falls(counts):
        return True
    # A fine measurement has few rows at each value, so only wider bins show its shape. IDs in a run fill their range.
    is_fine = 2 * BINS <= len(counts) < np.ptp(column.numbers) / 2
    return bool(is_fine) and _rises_and_falls(np.histogram(column.numbers, BINS, weights=counts)[0])


def _rises_and_falls(counts: Ints) -> bool:
    if not chdtrc(len(counts) - 1, _unevenness(counts)) < CHANCE:
        return False
    logs = np.log(counts + 0.5)
    return bool(1 - np.mean(np.diff(logs) ** 2) / (2 * logs.var()) > SMOOTH)


def names_subjects(evidence: Evidence, column: Bystander) -> bool:
    """Whether whole numbers are IDs, so that a trend along them is no effect of a quantity.

    They are if their counts are more even than chance would leave them, or a predictor is constant within each.
    """
    inside = np.flatnonzero(column.codes >= 0)
    _, first, which, counts = np.unique(column.codes[inside], True, True, True)
    if len(counts) < LEAST_SUBJECTS or column.dated:
        return False
    if not column.candidate and chdtr(len(counts) - 1, _unevenness(counts)) < CHANCE:
        return True
    rows = evidence.rows
    candidates = np.arange(min(evidence.design.singles, MOST_COMPANIONS) if evidence.design.complete else 0)
    for values in (*rows.named.T[:MOST_COMPANIONS], *rows.candidates.take(candidates)):
        own = values[inside]
        by_subject = own[first]
        # A function of the numbers themselves, such as a band of ages, changes only a few times along them.
        is_scattered = np.count_nonzero(np.diff(by_subject)) > 2 * len(np.unique(by_subject))
        if is_scattered and np.array_equal(own, by_subject[which]):
            return True
    return False


def is_made_of(y: Floats, codes: np.ndarray) -> bool:
    """Whether a column is the response, rounded or cut. Groups that lie wholly apart have wide gaps between them."""
    inside = np.random.default_rng(0).permutation(np.flatnonzero(codes >= 0))
    order = inside[np.argsort(y[inside], kind="stable")]
    levels = len(np.unique(codes[inside]))
    if levels < LEAST_SUBJECTS and len(np.unique(y[inside] + 1j * codes[inside])) == levels:
        return True
    borders = np.flatnonzero(np.diff(codes[order]))
    if len(borders) > levels - 1 + STRAY_SHARE * len(order):
        return False
    distinct = np.unique(y[inside])
    if len(distinct) < 2:
        return False
    places = np.minimum(np.searchsorted(distinct, y[order[borders]]), len(distinct) - 2)
    gaps = np.diff(distinct)
    nearby = gaps[np.clip(places[:, None] + np.arange(-NEIGHBOURS, NEIGHBOURS + 1), 0, len(gaps) - 1)]
    return bool(np.median(gaps[places] / np.median(nearby, axis=1)) < ORDINARY_GAP)


def _unevenness(counts: Ints) -> float:
    return float(np.sum((counts - counts.mean()) ** 2) / counts.mean())
