"""Lining a separate matrix up with the table's rows."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from slabfit.arrays import Ints
from slabfit.exceptions import InputError
from slabfit.read.cells import as_labels, as_text
from slabfit.read.sources import ArraySource, Source
from slabfit.read.table import Table

POSITION = "position"


def id_column(candidates: Any, match: str | None) -> str | None:
    """The column that matches rows, if one does."""
    if match is not None and not isinstance(match, str):
        raise InputError(f'match must be the name of an ID column, or "position", not {match!r}.')
    if match is None and isinstance(candidates, str | Path) and Path(candidates).suffix.lower() == ".bed":
        return "IID"
    return None if match == POSITION else match


def match_rows(table: Table, source: Source, match: str | None, *, from_file: bool) -> Ints:
    """For each row of the table, its row in the source, or -1."""
    other = source.samples if isinstance(source, ArraySource) else source.table
    plink = isinstance(source, ArraySource) and other is not None
    if match is None and plink and table.header.find("IID") is not None:
        match = "IID"
    if match is None and from_file:
        raise InputError(
            "Say how the file of candidates lines up with the data: name the ID column that both have in "
            'match= (--match), or use "position" if their rows are in the same order.'
        )
    if match not in (None, POSITION):
        if other is None:
            raise InputError(f"An array has no IDs to match {match!r} with. Give a frame, or leave match out.")
        theirs = _ids(other, "IID" if plink and other.header.find(match) is None else match, unnamed=True)
        return _locate(*_comparable(_ids(table, match), table, theirs, other), repr(match))
    if match is None and other is not None and other.indexed and table.indexed:
        if table.frame.index.equals(other.frame.index):
            return np.arange(len(table))
        return _locate(table.frame.index, other.frame.index, "the index")
    if len(source) != len(table):
        raise InputError(
            f"The candidates have {len(source):,} rows and the data {len(table):,}, so they cannot be "
            "matched by position. Give one row of candidates for each row of data, or match by an ID."
        )
    return np.arange(len(table))


def _ids(table: Table, name: str, *, unnamed: bool = False) -> pd.Series:
    """The column `name`, or the index of that name; or, if `unnamed`, any saved or given index."""
    if table.header.find(name) is None:
        index = table.frame.index
        if name in index.names:
            return pd.Series(index.get_level_values(name), name=name)
        if unnamed and "Unnamed: 0" in table.header:
            return table.column(table.header.place("Unnamed: 0"))
        if unnamed and table.indexed and index.nlevels == 1 and not isinstance(index, pd.RangeIndex):
            return pd.Series(index, name=name)
    return table.column(table.header.place(name))


def _comparable(ours: pd.Series, table: Table, theirs: pd.Series, other: Table) -> tuple[pd.Index, pd.Index]:
    """Both sides as numbers if both are, so that 007 finds 7; otherwise both as text."""
    texts = as_text(ours), as_text(theirs)
    labels = as_labels(texts[0], table), as_labels(texts[1], other)
    pair = labels if all(side.dtype.kind == "i" for side in labels) else texts
    return pd.Index(pair[0]), pd.Index(pair[1])


def _locate(ours: pd.Index, theirs: pd.Index, key: str) -> Ints:
    labelled = np.arange(len(theirs)) if theirs.nlevels > 1 else np.flatnonzero(theirs.notna())
    theirs = theirs[labelled]
    if theirs.has_duplicates:
        repeated = theirs[theirs.duplicated()].tolist()[0]
        raise InputError(f"The ID {repeated!r} is repeated in the candidates ({key}). Keep one row for each ID.")
    found = theirs.get_indexer(ours) if ours.nlevels == theirs.nlevels else np.full(len(ours), -1)
    if (found < 0).all():
        raise InputError(
            f"No row of the data matches a row of the candidates by {key}: the data have {ours[:3].tolist()} "
            f'and the candidates {theirs[:3].tolist()}. Name their ID column in match=, or use "position".'
        )
    return np.where(found < 0, -1, labelled[found])
