"""Cutting the rows into groups that are scored together, and the groups into folds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from slabfit.base.arrays import Ints
from slabfit.base.exceptions import InputError
from slabfit.data.read.table import Header
from slabfit.models.errors.grouping import group_codes
from slabfit.results.result import Result

RUN = 20
"""One series is scored in runs of about this many rows."""


def correlated_groups(fit: Result) -> Ints | None:
    """The groups within which the errors of different rows are correlated, if they are."""
    for model in fit.options.errors:
        if model.role == "correlation" and len(fit.samples.responses) == 1:
            return group_codes(fit.samples.rows, model.groups)
    return None


def nested(inner: Ints, outer: Ints) -> bool:
    """Whether each inner group lies within one outer group."""
    return len(np.unique(inner + 1j * outer)) == len(np.unique(inner))


def split(fits: Sequence[Result], folds: int, by: Any, seed: int) -> tuple[Ints, Ints]:
    """Each row's group and fold."""
    group = _own_groups(fits) if by is None else _given_groups(fits, by)
    if group is None and (order := _series_order(fits)) is not None:
        # Whole stretches are held out, so that the rows left keep their neighbours.
        n = len(order)
        place = np.argsort(order)
        folds = min(folds, n)
        runs = folds * max(round(n / (folds * RUN)), 1)
        return place * runs // n, place * folds // n
    group = np.arange(len(fits[0].samples.rows)) if group is None else group
    if group.max() == 0:
        raise InputError("compare() holds whole groups out, and there is only one. Choose another by=.")
    return group, np.random.default_rng(seed).permutation(group.max() + 1)[group] % folds


def _own_groups(fits: Sequence[Result]) -> Ints | None:
    """The coarsest of the models' groupings, if the others lie within it."""
    found = {}
    for fit in fits:
        rows = fit.samples.rows
        found |= {spec.name: own.level for spec, own in zip(fit.samples.groups, rows.groups, strict=True)}
        found |= {by: group_codes(rows, by) for model in fit.options.errors if (by := model.groups)}
    groupings = [codes for codes in found.values() if codes.max() > 0]
    if not groupings:
        return None
    coarsest = min(groupings, key=np.max)
    if not all(nested(codes, coarsest) for codes in groupings):
        raise InputError(f"The models' groups ({', '.join(found)}) are crossed. Say with by= which to hold out.")
    return coarsest


def _given_groups(fits: Sequence[Result], by: Any) -> Ints:
    index = fits[0].samples.rows.index
    if isinstance(by, str):
        columns: dict[str, Any] = {str(name): index.get_level_values(name) for name in index.names if name is not None}
        columns |= {str(name): column for fit in fits for name, column in fit.samples.rows.table.items()}
        if by not in columns and isinstance(data := fits[0].inputs.get("data"), pd.DataFrame) and by in data:
            return _given_groups(fits, data[by])
        header = Header(list(columns), "the fits' named columns (by= also takes a label for each row)")
        by = np.asarray(columns[header.names[header.place(by)]])
    elif isinstance(by, pd.Series) and not by.index.equals(index):
        if not by.index.is_unique:
            raise InputError("compare: by has repeated row labels. Give an array, one label for each row.")
        by = by.reindex(index)
    if np.shape(by) != (len(index),) or pd.isna(np.asarray(by)).any():
        raise InputError(f"compare: by must be a column or a label for each of the {len(index):,} fitted rows.")
    return pd.factorize(np.asarray(by))[0].astype(np.int64)


def _series_order(fits: Sequence[Result]) -> Ints | None:
    """The rows in time order, if a model has them all as one series."""
    for fit in fits:
        if correlated_groups(fit) is not None:
            rows = fit.samples.rows
            times = [time for model in fit.options.errors if (time := getattr(model, "time", None))]
            return rows.table[times[0]].argsort().to_numpy() if times else np.arange(len(rows))
    return None
