"""A column outside the model whose groups share their errors."""

from typing import NamedTuple

import numpy as np

from slabfit.design.bystanders import LEAST_LEVELS, Bystander
from slabfit.results.checks.evidence import LEAST_ROWS, Evidence, Response
from slabfit.results.checks.regression import f_test, standardised
from slabfit.results.checks.verdict import LEVEL, Verdict, in_formula
from slabfit.wording import listing

LEAST_CORRELATION, LEAST_RATIO = 0.02, 1.2
"""Within groups; and the variance of a group's mean, over what independent rows would give it."""


class Grouping(NamedTuple):
    """One column's analysis of variance, for one response."""

    column: Bystander
    response: Response
    levels: int
    p: float
    correlation: float
    ratio: float


def check_groups(evidence: Evidence) -> Verdict | None:
    """A one-way analysis of the errors' variance by each column that repeats its values."""
    tested, failing = groupings(evidence)
    if not tested:
        return None
    if not failing:
        return Verdict(True, f"The residuals are not grouped by {listing(tested)}.")
    worst, name = failing[0], failing[0].column.name
    finding = (
        f"The residuals{evidence.of(worst.response)} are correlated {worst.correlation:.2f} within each {name}, "
        "so its rows are not independent evidence."
    )
    if others := [other for other in dict.fromkeys(found.column.name for found in failing) if other != name]:
        finding += f" They are also grouped by {listing(others, 3)}."
    term = f"(1 | {in_formula(name)})" if worst.levels >= LEAST_LEVELS else f"C({in_formula(name)})"
    return Verdict(False, finding, term)


def groupings(evidence: Evidence) -> tuple[list[str], list[Grouping]]:
    """The columns that could be tested, and the tests that fail, the highest correlation first."""
    tests = (_analyse(column, response) for response in evidence.responses for column in evidence.bystanders)
    made = [test for test in tests if test is not None]
    failing = [
        test
        for test in made
        if test.p * len(made) < LEVEL and test.correlation >= LEAST_CORRELATION and test.ratio >= LEAST_RATIO
    ]
    # Of two columns that explain much the same, the one with few groups has its correlation by luck.
    failing.sort(key=lambda test: -test.correlation * (1 - np.sqrt(1 / test.levels)))
    return list(dict.fromkeys(test.column.name for test in made)), failing


def _analyse(column: Bystander, response: Response) -> Grouping | None:
    codes = column.codes[response.rows]
    scores = response.scores if codes.min() >= 0 else response.scores[:, codes >= 0]
    codes = codes[codes >= 0].astype(np.int64)
    counts = np.bincount(codes)
    present = np.flatnonzero(counts)
    n, levels = len(codes), len(present)
    if levels < 2 or n - levels < LEAST_ROWS / 2:
        return None
    root = np.sqrt(counts[present])
    sums = np.array([np.bincount(codes, own)[present] for own in scores]) / root
    # Whole numbers may be a measurement, such as an age, and a smooth trend in them makes no groups.
    degree = 0 if column.numbers is None or levels < LEAST_LEVELS else min(levels // 4, 2)
    numbers = root if column.numbers is None else column.numbers[present]
    trend = np.linalg.qr(np.vander(standardised(numbers), degree + 1) * root[:, None])[0]
    df, explained = levels - degree - 1, np.sum(sums**2, axis=1)
    within = np.sum(scores**2, axis=1) - explained
    p, share = f_test(explained - np.sum((sums @ trend) ** 2, axis=1), within, df, n - levels)
    middle = min(float(np.median(share)), 1 - 1e-9)
    ratio, size = middle / df / ((1 - middle) / (n - levels)), (n - counts @ counts / n) / (levels - 1)
    return Grouping(column, response, levels, float(np.median(p)), (ratio - 1) / (ratio + size - 1 + 1e-300), ratio)
