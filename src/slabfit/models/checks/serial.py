"""Errors that resemble their neighbours in time, or in the table."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.bystanders import LEAST_LEVELS, Bystander
from slabfit.models.checks.evidence import Evidence, Response
from slabfit.models.checks.groups import groupings
from slabfit.models.checks.verdict import LEVEL, Verdict
from slabfit.models.errors.ar1 import AR1
from slabfit.models.errors.grouping import group_codes
from slabfit.models.errors.ma1 import MA1

LEAST_CORRELATION = 0.15
LEAST_INFORMATION = 8.0
"""About the number of pairs of neighbours that a test needs."""
MOST_TIMES = 3


class SeriesOrder(NamedTuple):
    """Rows by `time`, or else as in the table, within each group of `by`, if any."""

    by: str | None
    groups: np.ndarray
    time: Bystander | None
    across: bool = False
    """Whether the table is one series, of which the groups are stretches."""


class Lag(NamedTuple):
    """The correlation of neighbours, and how many standard errors it is."""

    order: SeriesOrder
    response: Response
    correlation: float
    z: float


def check_serial(evidence: Evidence) -> Verdict | None:
    """Durbin and Watson's test within groups, in each order that might be time."""
    # Residuals beside me() also hold the doubt about the true values, which the errors' correlation does not describe.
    if not evidence.forms_series or (evidence.design.measured and evidence.correlation is not None):
        return None
    tests = (_lag_one(order, response) for order in _orders(evidence) for response in evidence.responses)
    made = [test for test in tests if test is not None]
    if not made:
        return None
    failing = [t for t in made if 2 * ndtr(-abs(t.z)) * len(made) < LEVEL and abs(t.correlation) >= LEAST_CORRELATION]
    if not failing:
        return Verdict(True, "Neighbouring residuals are not much alike.")
    # Where orders say nearly the same, the first is the best described.
    strongest = max(abs(test.z) for test in failing)
    (by, _, time, _), response, correlation, _ = next(test for test in failing if abs(test.z) > 0.9 * strongest)
    where = ("in the table" if time is None else f"in {time.name}") + ("" if by is None else f", within {by},")
    finding = f"Residuals{evidence.of(response)} that are neighbours {where} are correlated {correlation:.2f}."
    return Verdict(False, finding + evidence.alone(response), evidence.serial_remedy(by, time))


def _orders(evidence: Evidence) -> Iterator[SeriesOrder]:
    """The errors' own order if they have one. Else times before the table's order, and groups before none."""
    rows = evidence.rows
    model = None if evidence.several else evidence.correlation
    if isinstance(model, AR1 | MA1):
        time = None
        if model.time is not None:
            time = Bystander(model.time, pd.factorize(rows.table[model.time], sort=True)[0], None, False, False)
        yield SeriesOrder(model.by, group_codes(rows, model.by), time)
        return
    if hasattr(model, "position"):
        return
    # Groups that the model lacks make neighbours alike by themselves, and have a check of their own.
    lacking = next((found.column for found in groupings(evidence)[1] if found.levels >= LEAST_LEVELS), None)
    if lacking is not None:
        groups = {lacking.name: lacking.codes}
    else:
        own = [model.groups] if model else [*(term.by[0] for term in evidence.formula.random[:2]), None]
        groups = {by: group_codes(rows, by) for by in own}
    named = (Bystander.of(rows.table[name]) for name in evidence.formula.predictor_columns[:20])
    times = [column for column in (*named, *evidence.bystanders) if column is not None and _is_regular(column)]
    for by, codes in groups.items():
        # A time with gaps would lose rows, and one that repeats in a group is refused by the error models.
        keys = ((time, codes.astype(np.int64) * len(codes) + time.codes) for time in times if time.codes.min() >= 0)
        usable = [time for time, key in keys if pd.Index(key).is_unique]
        yield from (SeriesOrder(by, codes, time) for time in (*usable[:MOST_TIMES], None))
    if lacking is not None and lacking.codes.min() >= 0:
        stretches = np.cumsum(np.diff(lacking.codes, prepend=lacking.codes[:1]) != 0)
        yield SeriesOrder(None, stretches, None, across=True)


def _is_regular(column: Bystander) -> bool:
    """Whether it holds dates, or whole numbers that fill half their grid."""
    if column.numbers is None:
        return False
    step = np.diff(column.numbers).min()
    return column.dated or bool(np.ptp(column.numbers) < 2 * step * len(column.numbers))


def _lag_one(order: SeriesOrder, response: Response) -> Lag | None:
    """With u the scores less their group's mean, and m its size, the statistic is sum(u[t] u[t + 1] + u[t]^2 / m).

    That has mean zero. Its variance, over that of the errors squared, is also its slope in the correlation.
    Across groups, the products of the neighbours on either side of each border are added.
    """
    groups = order.groups[response.rows].astype(np.int64)
    times = np.arange(len(groups)) if order.time is None else order.time.codes[response.rows]
    places = np.argsort(groups * len(order.groups) + times, kind="stable")
    places = places[groups[places] >= 0]
    groups = groups[places]
    linked = np.diff(groups) == 0
    counts = np.bincount(groups)
    m = counts[counts > 0]
    information = np.sum((m - 1) - 4 * np.maximum(m - 1.5, 0) / m + 2 * (m - 1) * (m - 2) / m**2)
    borders = np.flatnonzero(~linked) if order.across else np.zeros(0, np.int64)
    information += len(borders)
    if information < LEAST_INFORMATION or _is_sorted(np.diff(response.y[places])[linked | order.across]):
        return None
    scores = response.scores[:, places]
    u = np.array([_less_means(own, groups, counts) for own in scores])
    total = (u[:, 1:] * u[:, :-1]) @ linked + u**2 @ (1 / counts[groups])
    variance = np.maximum(np.sum(u**2, axis=1) / max(len(groups) - len(m), 1), 1e-9)
    across = np.sum(scores[:, borders] * scores[:, borders + 1], axis=1)
    correlation = float(np.median(total / variance + across) / information)
    return Lag(order, response, float(np.clip(correlation, -0.99, 0.99)), correlation * np.sqrt(information))


def _less_means(values: Floats, groups: Ints, counts: Ints) -> Floats:
    return values - (np.bincount(groups, values) / np.maximum(counts, 1))[groups]


def _is_sorted(steps: Floats) -> bool:
    """Sorting a table by its response makes neighbours' errors alike, and harms nothing."""
    return bool((steps >= 0).all() or (steps <= 0).all())
