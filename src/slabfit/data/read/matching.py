"""Opening a separate matrix of candidates, and lining it up with the table's rows."""

import os
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from slabfit.base.arrays import Flags, Ints
from slabfit.base.exceptions import InputError
from slabfit.data.read.cells import as_labels, as_text, as_values, require_numbers
from slabfit.data.read.formats import as_table
from slabfit.data.read.genotypes.opening import Genotypes, genotypes, is_genotypes
from slabfit.data.read.plink import Namer, decoded, numbered_header
from slabfit.data.read.sources import ArraySource, Source, is_matrix, require_candidates
from slabfit.data.read.table import NUMBER, Table, fold

POSITION, INDEX = "position", "index"


class NoMatchError(InputError):
    """Two tables have no ID in common."""


def id_columns(match: str | None) -> list[str]:
    """The columns that may match rows, and so are read as text."""
    if match is not None and not isinstance(match, str):
        raise InputError(f'match must be the name of an ID column, "index" or "position", not {match!r}.')
    return ["IID", "FID"] if match in (None, POSITION) else [match, "IID", "FID"]


def phenotype_namer(candidates: Any) -> Namer | None:
    """For data with no header, if the candidates are opened genotypes."""
    return numbered_header(set(candidates.samples["IID"]), "PHENO") if isinstance(candidates, Genotypes) else None


def open_source(candidates: Any, table: Table, match: str | None, labels: Collection[str] = ()) -> Source:
    """Open the candidates of `table`. `labels`: see `as_table`."""
    if is_genotypes(candidates):
        require_candidates((opened := genotypes(candidates)).shape[1])
        return opened
    if isinstance(candidates, ArraySource) or is_matrix(candidates):
        return candidates if isinstance(candidates, ArraySource) else ArraySource.of(candidates)
    ids = id_columns(match)
    other = as_table(candidates, "the candidates", ids[:1], [*ids, *labels])
    # Row numbers would match numbered columns by accident.
    if match != POSITION and (table.has(ids[0]) or (table.indexed and table.frame.index.dtype.kind not in "iu")):
        key = ids[0] if table.has(ids[0]) else None
        ours = table.named(key) if key else pd.Series(table.frame.index.to_flat_index())
        other = turned(other, set(as_text(ours).dropna()), key, "candidate", labels)
    return decoded(other)


def turned(table: Table, ids: set[str], key: str | None, what: str, labels: Collection[str] = ()) -> Table:
    """A table with a row for each sample, if its header has more of the samples' IDs than its rows do.

    The rows named in `labels` are levels, even if most of their cells are numbers.
    """
    samples = [place for place, name in enumerate(table.header.names) if name in ids]
    names = table.named(key) if key and table.has(key) else _row_names(table, samples)
    if not samples or (names.dtype == float and any(names % 1)) or len(samples) <= as_text(names).isin(ids).sum():
        return table
    titles = as_text(names).fillna("").tolist()
    columns = [table.column(place) for place in samples]
    worded = _worded_rows(columns)
    numeric = [column.mask(worded) for column in columns] if worded.any() else columns
    values = np.array([require_numbers(column, table) for column in numeric], dtype=float)
    index = pd.Index([table.header.names[place] for place in samples], name=key)
    frame = pd.DataFrame(values, index, copy=False)
    literal = set(map(fold, labels))
    for row in np.flatnonzero(worded).tolist():
        cells = pd.Series([column.iloc[row] for column in columns], name=titles[row], dtype=object)
        lines = None if table.lines is None else np.full(len(index), table.lines[row])
        typed = as_labels if fold(titles[row]) in literal else as_values
        frame.isetitem(row, typed(cells, replace(table, frame=frame, lines=lines)).set_axis(index))
    note = f"Read each row of {table.header.origin} as a {what}, since the samples are its columns."
    return Table.of(frame, f"{table.header.origin}, turned round", titles, indexed=True, notes=(note,))


def _row_names(table: Table, samples: list[int]) -> pd.Series:
    """A given index; or else the first column, unless it is a sample's; or else the first other one that has text."""
    index = pd.Series(table.frame.index.to_flat_index())
    if not samples or (table.indexed and not isinstance(table.frame.index, pd.RangeIndex)):
        return index
    if samples[0] > 0:
        return table.column(0)
    others = map(table.column, np.setdiff1d(np.arange(len(table.header.names)), samples).tolist())
    return next((column for column in others if column.is_unique and not is_numeric_dtype(column)), index)


def _worded_rows(columns: list[pd.Series]) -> Flags:
    """Those that have a cell which is neither a number nor empty."""
    worded = np.zeros(len(columns[0]), dtype=bool)
    for column in columns:
        if not is_numeric_dtype(column):
            cells = as_text(column)
            words = [cell for cell in cells.dropna().unique() if not NUMBER.fullmatch(cell)]
            worded |= cells.isin(words).to_numpy()
    return worded


def match_rows(table: Table, source: Source, match: str | None, given: Any, what: str = "candidates") -> Ints:
    """For each row of the table, its row in the source, or -1. The source was opened from `given`, and holds `what`."""
    genotyped = isinstance(source, Genotypes)
    other = source.ids if genotyped else source if isinstance(source, Table) else None
    filed = genotyped or isinstance(given, str | os.PathLike | Table)
    if match is None and other is not None and table.has("IID") and other.has("IID"):
        match = "IID" if filed or other.frame.index.name == "IID" else None
    if match is None and genotyped and table.indexed and table.frame.index.dtype.kind not in "iu":
        match = INDEX
    if match is None and filed:
        raise InputError(
            f"Say how the file of {what} lines up with the data: name the ID column that both have in "
            'match= (--match), or use "position" if their rows are in the same order.'
        )
    if match not in (None, POSITION):
        if other is None:
            raise InputError(f"An array has no IDs to match {match!r} with. Give a frame, or leave match out.")
        if match == INDEX and not table.has(INDEX):
            return _locate(table.frame.index, other.frame.index, "the index", what)
        theirs = "IID" if genotyped and not other.has(match) else match
        keys = [_comparable(table.named(match), table, _ids(other, theirs), other)]
        if theirs.upper() == "IID" and table.has("FID") and other.has("FID"):
            families = _comparable(table.named("FID"), table, other.named("FID"), other)
            # One side may have no families to speak of: 0, or a copy of the IID.
            if not set(families[0]).isdisjoint(families[1]):
                return _locate(*map(pd.MultiIndex.from_arrays, zip(families, *keys, strict=True)), "FID and IID", what)
        return _locate(*keys[0], repr(match), what)
    indexes = [side.frame.index for side in (table, other) if side is not None and side.indexed]
    if match is None and len(indexes) == 2 and not indexes[0].equals(indexes[1]):
        numbered = all(index.dtype.kind in "iu" and len(index) == len(table) for index in indexes)
        if numbered and any(index.name is None and index.equals(pd.RangeIndex(len(table))) for index in indexes):
            raise InputError(
                f"One of the data and the {what} has the index 0, 1, 2, ..., and the other has other numbers, so "
                'rows could match by label or by position. Say match="index" or "position", or give both one index.'
            )
        return _locate(indexes[0], indexes[1], "the index", what)
    if len(source) != len(table):
        counts = f"The {what} have {len(source):,} rows and the data {len(table):,}"
        remedy = f"Give one row of {what} for each row of data, or match by an ID.{source.header.absence}"
        raise InputError(" ".join([f"{counts}, so they cannot be matched by position.", *table.notes, remedy]))
    return np.arange(len(table))


def _ids(table: Table, name: str) -> pd.Series:
    """The column or index `name`, or else any saved or given index."""
    index = table.frame.index
    if not table.has(name) and "Unnamed: 0" in table.header:
        return table.named("Unnamed: 0").rename(name)
    if not table.has(name) and table.indexed and index.nlevels == 1 and not isinstance(index, pd.RangeIndex):
        return pd.Series(index, name=name)
    return table.named(name)


def _comparable(ours: pd.Series, table: Table, theirs: pd.Series, other: Table) -> tuple[pd.Index, pd.Index]:
    """Both sides as whole numbers if both are and no IDs merge, so that 007 finds 7; otherwise as text."""
    texts = as_text(ours), as_text(theirs)
    labels = as_labels(texts[0], table), as_labels(texts[1], other)
    pair = labels if all(side.dtype.kind == "i" for side in labels) else texts
    return pd.Index(pair[0]), pd.Index(pair[1])


def _locate(ours: pd.Index, theirs: pd.Index, key: str, what: str) -> Ints:
    labelled = np.flatnonzero(theirs.get_level_values(-1).notna())
    theirs = theirs[labelled]
    if theirs.has_duplicates:
        repeated = theirs[theirs.duplicated()].tolist()[0]
        raise InputError(f"The ID {repeated!r} is repeated in the {what} ({key}). Keep one row for each ID.")
    found = theirs.get_indexer(ours) if ours.nlevels == theirs.nlevels else np.full(len(ours), -1)
    if (found < 0).all():
        raise NoMatchError(
            f"No row of the data matches a row of the {what} by {key}: the data have {ours[:3].tolist()} "
            f'and the {what} {theirs[:3].tolist()}. Name their ID column in match=, or use "position".'
        )
    return np.where(found < 0, -1, labelled[found])
