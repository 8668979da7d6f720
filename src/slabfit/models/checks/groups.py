"""A column outside the model whose groups share their errors."""

from typing import NamedTuple

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.base.wording import listing
from slabfit.data.design.bystanders import LEAST_LEVELS, Bystander
from slabfit.models.checks.evidence import LEAST_ROWS, Evidence, Response
from slabfit.models.checks.labels import is_made_of, is_quantity, names_subjects
from slabfit.models.checks.regression import f_test, standardised
from slabfit.models.checks.verdict import LEVEL, Verdict, in_formula

LEAST_CORRELATION, LEAST_RATIO = 0.02, 1.2
"""Within groups; and the variance of a group's mean, over what independent rows would give it."""
MOST_PIECES = 8


class AlikeGroups(NamedTuple):
    """A column within whose groups one response's errors are alike."""

    column: Bystander
    response: Response
    levels: int
    correlation: float
    proxies: int
    """How many selected candidates hide it from the errors."""


def check_groups(evidence: Evidence) -> Verdict | None:
    """A one-way analysis of the errors' variance by each column that repeats its values."""
    tested, failing = groupings(evidence)
    if not tested:
        return None
    if not failing:
        return Verdict(True, f"The residuals are not grouped by {listing(tested)}.")
    worst = failing[0]
    name = failing[0].column.name
    finding = (
        f"The residuals{evidence.of(worst.response)} are correlated {worst.correlation:.2f} within each {name}, "
        "so its rows are not independent evidence."
    )
    if worst.proxies:
        finding = (
            f"About {worst.proxies} doubtful candidates stand in for differences by {name}. Without them, the "
            f"residuals{evidence.of(worst.response)} are correlated {worst.correlation:.2f} within each {name}."
        )
    if others := [other for other in dict.fromkeys(found.column.name for found in failing) if other != name]:
        finding += f" The residuals are also grouped by {listing(others, 3)}."
    term = f"(1 | {in_formula(name)})" if worst.levels >= LEAST_LEVELS else f"C({in_formula(name)})"
    return Verdict(False, finding, evidence.new_term(term))


def groupings(evidence: Evidence) -> tuple[list[str], list[AlikeGroups]]:
    """The columns that could be tested, and the groupings that they show, the highest correlation first."""
    pairs = [
        (column, response, codes)
        for response in evidence.responses
        for column in evidence.bystanders
        if (codes := _repeating(column.codes[response.rows])) is not None
        and not is_quantity(column)
        and not is_made_of(response.y, codes)
    ]
    found = [grouping for pair in pairs if (grouping := _grouping(evidence, *pair, LEVEL / len(pairs))) is not None]
    # Of two columns that explain much the same, the one with few groups has its correlation by luck.
    found.sort(key=lambda grouping: -grouping.correlation * (1 - np.sqrt(1 / grouping.levels)))
    return list(dict.fromkeys(column.name for column, _, _ in pairs)), found


def _repeating(codes: np.ndarray) -> np.ndarray | None:
    """The codes, if they make two groups or more with enough rows to spare."""
    counts = np.bincount(codes[codes >= 0])
    levels = np.count_nonzero(counts)
    return codes if levels >= 2 and counts.sum() - levels >= LEAST_ROWS / 2 else None


def _grouping(
    evidence: Evidence, column: Bystander, response: Response, codes: np.ndarray, level: float
) -> AlikeGroups | None:
    inside = codes >= 0
    counts = np.bincount(codes[inside])
    present = np.flatnonzero(counts)
    codes = np.where(inside, np.cumsum(counts > 0)[codes] - 1, -1)
    counts = counts[present]
    n = counts.sum()
    levels = len(counts)
    numbers = None if column.numbers is None or names_subjects(evidence, column) else column.numbers[present]
    p, ratio = _analyse(response.scores[:, inside], codes[inside], counts, numbers)
    proxies = 0
    if not p < level:
        found = evidence.proxies(response, codes, level)
        proxies, ratio = (0, 1.0) if found is None else found
    correlation = (ratio - 1) / (ratio - 1 + (n - counts @ counts / n) / (levels - 1))
    if correlation < LEAST_CORRELATION or ratio < LEAST_RATIO:
        return None
    return AlikeGroups(column, response, levels, correlation, proxies)


def _analyse(scores: Floats, codes: Ints, counts: Ints, numbers: Floats | None) -> tuple[float, float]:
    """The p-value and the variance ratio."""
    n = len(codes)
    levels = len(counts)
    root = np.sqrt(counts)
    sums = np.array([np.bincount(codes, own) for own in scores]) / root
    trend = np.linalg.qr(_trend(numbers, levels) * root[:, None])[0]
    df = levels - trend.shape[1]
    explained = np.sum(sums**2, axis=1)
    within = np.sum(scores**2, axis=1) - explained
    p, share = f_test(explained - np.sum((sums @ trend) ** 2, axis=1), within, df, n - levels)
    middle = min(float(np.median(share)), 1 - 1e-9)
    return float(np.median(p)), middle / df / ((1 - middle) / (n - levels))


def _trend(numbers: Floats | None, levels: int) -> Floats:
    """(levels, k): a constant, and for whole numbers a broken line. They may be a measurement, such as an age."""
    if numbers is None or levels < LEAST_LEVELS:
        return np.ones((levels, 1))
    x = standardised(numbers)
    knots = np.quantile(x, np.linspace(0, 1, min(1 + levels // 10, MOST_PIECES), endpoint=False))
    return np.column_stack((np.ones(levels), np.abs(x[:, None] - knots)))
