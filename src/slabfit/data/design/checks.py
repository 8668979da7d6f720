"""Refusing fitted rows that cannot inform the model."""

from collections import Counter

import numpy as np
from scipy.linalg import solve_triangular

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.base.linear import inverse_root
from slabfit.base.wording import counted, listing
from slabfit.data.design.encoder import Encoder
from slabfit.data.design.rows import GroupRows, MeasuredRows, Rows

LEAST_ROWS = 3
_EPSILON = np.finfo(float).eps


def check(rows: Rows, encoder: Encoder) -> None:
    """Refuse constant responses, collinear terms, and groups or measurements that say nothing."""
    formula = encoder.formula
    if name := next(iter(formula.self_crossed), None):
        raise InputError(f"In a formula, {name} crossed with itself is just {name}. For its square write I({name}^2).")
    names = [*encoder.named.names, *(name for term in formula.measured for name in term.names)]
    if repeated := next((name for name, count in Counter(names).items() if count > 1), None):
        raise InputError(f"Two named terms are both called {repeated!r}. Rename the column.")
    columns = np.column_stack([rows.named, *(term.values for term in rows.measured)])
    for response, y in zip(formula.responses, rows.y.T, strict=True):
        if formula.compound is None:
            _check_response(response.name, y[~np.isnan(y)], len(names), encoder.responses.labels)
        where = f" in the rows that have {response.name!r}" if np.isnan(y).any() else ""
        if where or response is formula.responses[0]:
            _require_independent(columns[~np.isnan(y)], names, formula.named.intercept, where)
    for term, grouping, group in zip(formula.random, encoder.groupings, rows.groups, strict=True):
        if term.independent and len(grouping.columns) > 1:
            raise InputError(
                f"{grouping.effects.terms[0]!r} has several columns, which || cannot make independent. Write | for "
                f"correlated effects, (1 | {grouping.name}/factor) for a factor, or give each column as a term."
            )
        _check_groups(grouping.name, grouping.columns, group, rows.trials is not None and rows.trials.max() > 1)
    for term, values in zip(formula.measured, rows.measured, strict=True):
        _check_measurement(term.names, values)


def _check_response(name: str, y: Floats, named: int, labels: tuple[str, ...]) -> None:
    if len(y) < LEAST_ROWS:
        raise InputError(f"The response {name!r} has only {counted(len(y), 'row')}. A fit needs {LEAST_ROWS}.")
    if np.abs(y).max() > 1e150:
        raise InputError(f"The response {name!r} is too large to square. Give it in larger units.")
    if np.ptp(y) <= 4 * _EPSILON * np.abs(y).max():
        value = f"one class only, {labels[int(y[0])]!r}" if labels else f"{y[0]:g}"
        raise InputError(f"The response {name!r} is constant ({value}), so there is nothing to explain.")
    if named >= len(y):
        raise InputError(
            f"The named terms have {named:,} columns, but {name!r} has only {len(y):,} rows. "
            "Name fewer terms, and let . choose among the rest."
        )


def _require_independent(columns: Floats, names: list[str], intercept: bool, where: str) -> None:
    """Refuse a column that those before it reproduce to within rounding, in any units and origins."""
    if inverse_root(columns) is not None:
        return
    if intercept:
        columns = columns[:, 1:]
        names = names[1:]
    if not names:
        return
    largest = np.abs(columns).max(axis=0)
    columns = columns / np.where(largest > 0, largest, 1)
    if intercept:
        columns -= columns.mean(axis=0)
    length = np.linalg.norm(columns, axis=0)
    rounding = 8 * _EPSILON * np.sqrt(len(columns))
    if (length <= rounding).any():
        name = names[np.argmax(length <= rounding)]
        reason = "constant, so it is collinear with the intercept" if intercept else "zero"
        raise InputError(f"The named term {name!r} is {reason}{where}. Remove it from the formula.")
    triangle = np.asarray(np.linalg.qr(columns / length, mode="r"))
    np.fill_diagonal(triangle, np.where(np.abs(triangle.diagonal()) < 1e-17, 1e-17, triangle.diagonal()))
    # Column j of the inverse builds a unit vector from the first j columns, magnifying their rounding.
    inverse = np.abs(solve_triangular(triangle, np.eye(len(names))))
    with np.errstate(over="ignore", invalid="ignore"):
        lost = ~((rounding / length + 1e-12) @ inverse < 1)
    if lost.any():
        j = int(lost.argmax())
        partners = [names[k] for k in range(j) if inverse[k, j] > 1e-4 * inverse[j, j]]
        others = listing(partners) or "the intercept"
        raise InputError(f"The named term {names[j]!r} is collinear with {others}{where}. Remove one of them.")


def _check_groups(name: str, effects: tuple[str, ...], group: GroupRows, replicated: bool) -> None:
    """`replicated` says that a row holds several trials, which may differ by more than chance."""
    if len(sizes := np.bincount(group.level)) == 1:
        raise InputError(f"{name!r} has only one group, so no variance between groups can be learned. Remove its term.")
    if sizes.max() == 1 and "Intercept" in effects and not replicated:
        raise InputError(f"Every group of {name!r} has one row, so its intercepts are just noise. Remove its term.")
    for effect, values in zip(effects, group.values.T, strict=True):
        if not values.any():
            raise InputError(f"The random effect {effect!r} of {name!r} is zero in every row. Remove it.")


def _check_measurement(names: tuple[str, ...], term: MeasuredRows) -> None:
    observed = np.atleast_2d(np.cov(term.values, rowvar=False))
    error = term.error.mean(axis=0)
    for name, own, noise in zip(names, observed.diagonal(), error.diagonal(), strict=True):
        if noise >= own:
            raise InputError(
                f"The error variance of {name!r} in me(), {noise:.4g}, is not below the column's own "
                f"variance, {own:.4g}, so nothing of the true value is left. Check sd and its units."
            )
    scale = np.sqrt(np.outer(observed.diagonal(), observed.diagonal()))
    if not np.allclose(error / scale, error.T / scale) or np.linalg.eigvalsh(error / scale)[0] < -1e-12:
        raise InputError(f"cov in me({', '.join(names)}) must be symmetric and positive semidefinite.")
    if np.linalg.eigvalsh((observed - error) / scale)[0] <= 0:
        raise InputError(
            f"The error covariance in me({', '.join(names)}) exceeds the columns' own covariance in some "
            "direction. Check it and its units."
        )
