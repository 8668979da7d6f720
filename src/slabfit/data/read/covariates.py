"""A table of covariates, joined to the data by ID."""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from slabfit.base.arrays import Flags, Ints
from slabfit.base.exceptions import InputError
from slabfit.data.read.cells import as_text, as_values
from slabfit.data.read.formats import as_table
from slabfit.data.read.matching import INDEX, POSITION, id_columns, match_rows, turned
from slabfit.data.read.plink import decoded, is_sample_file, numbered_header
from slabfit.data.read.sources import is_matrix
from slabfit.data.read.table import Header, Table

_DESCRIPTIVE = ("FID", "IID", "SID", "PAT", "MAT", "Unnamed: 0")
"""Columns that say who a sample is."""


class Joined(NamedTuple):
    """The data with the covariates' columns, their names, and the rows that the covariates lack."""

    table: Table
    names: tuple[str, ...]
    unmatched: Flags


@dataclass(frozen=True)
class Covariates:
    """Covariates that have been read and lined up with a table's rows."""

    names: tuple[str, ...]
    unmatched: Flags
    added: pd.DataFrame | None = None
    """Those that the table does not have itself."""
    notes: tuple[str, ...] = ()


def join_covariates(table: Table, given: Any, match: str | None, labels: Collection[str]) -> Joined:
    """`given` is as for `read_covariates`, or what that gave for the same rows."""
    found = given if isinstance(given, Covariates) else read_covariates(table, given, match, labels)
    if found.added is not None:
        frame = pd.concat([table.frame, found.added], axis="columns")
        header = Header([*table.header.names, *found.added.columns], table.header.origin)
        table = replace(table, frame=frame, header=header, notes=(*table.notes, *found.notes))
    return Joined(table, found.names, found.unmatched)


def read_covariates(table: Table, given: Any, match: str | None, labels: Collection[str]) -> Covariates:
    """`given` is a table, a matrix, a path, or names of the data's own columns. `labels`: see `as_table`."""
    if given is None or (isinstance(given, list | tuple) and all(isinstance(name, str) for name in given)):
        names = tuple(str(table.named(name).name) for name in given or ())
        return Covariates(names, np.zeros(len(table), dtype=bool))
    if is_matrix(given):
        columns = np.asarray(given).T
        given = {f"COVAR{j + 1}": column for j, column in enumerate(columns)}
        match = POSITION
    key = "IID" if match in (None, POSITION, INDEX) else str(match)
    ours = table
    if not table.has(key) and table.indexed and table.frame.index.dtype.kind not in "iu":
        ours = replace(table, frame=pd.DataFrame({key: table.frame.index.to_flat_index()}, table.frame.index))
        ours = replace(ours, header=Header([key], table.header.origin))
    ids = set(as_text(ours.named(key)).dropna()) if ours.has(key) else set()
    given = given.to_frame() if isinstance(given, pd.Series) else given
    other = as_table(given, "the covariates", [key], [*id_columns(key), *labels], numbered_header(ids, "COVAR"))
    other = decoded(turned(other, ids, key, "covariate", labels) if ids else other)
    if not other.has(key) and other.header.find("IID") is not None:
        names = [key if place == other.header.find("IID") else name for place, name in enumerate(other.header.names)]
        other = replace(other, header=Header(names, other.header.origin))
    labelled = other.has(key) or "Unnamed: 0" in other.header or other.frame.index.dtype.kind not in "iu"
    rows = match_rows(ours, other, key if ids and labelled else match, given, "covariates")
    places = np.delete(np.arange(len(other.header.names)), other.header.places([key, *_DESCRIPTIVE]))
    if isinstance(given, str | os.PathLike) and is_sample_file(Path(given)):
        # PLINK writes a sex and a phenotype even where it knows none.
        places = np.array([place for place in places if other.column(place).notna().any()], dtype=np.int64)
    if not len(places):
        raise InputError(f"There is no column but the IDs in {other.header.origin}. Add the covariates.")
    names = []
    added = {}
    literal = other.header.places(labels)
    for place in places.tolist():
        cells = other.column(place) if place in literal else _typed(other.column(place), other, rows[rows >= 0])
        column = pd.Series(cells.array.take(rows, allow_fill=True), name=other.header.names[place])
        if table.header.find(column.name) is None:
            added[column.name] = column.array
        elif not _agree(column, table.named(str(column.name)), table, rows >= 0):
            raise InputError(
                f"{column.name!r} is a column of both {table.header.origin} and {other.header.origin}, with other "
                "values. Rename or remove one."
            )
        names.append(str(column.name))
    return Covariates(tuple(names), rows < 0, pd.DataFrame(added, table.frame.index), other.notes)


def _typed(column: pd.Series, table: Table, used: Ints) -> pd.Series:
    """Read here, with its own file's decimal mark, so that a refusal names the right file and line."""
    values = as_values(column, table)
    if values.dtype.kind == "f" and len(infinite := used[np.isinf(values.to_numpy()[used])]):
        raise InputError(f"{column.name!r} is infinite in {table.row(int(infinite[0]))}. Correct or empty the cell.")
    return values


def _agree(theirs: pd.Series, ours: pd.Series, table: Table, rows: Flags) -> bool:
    return any(as_text(theirs)[rows].equals(as_text(own)[rows]) for own in (ours, as_values(ours, table)))
