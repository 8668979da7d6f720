"""From the user's arguments to the rows and columns that are fitted."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from slabfit.arrays import Flags, Ints
from slabfit.design.bystanders import Bystander, find_bystanders
from slabfit.design.candidates import Candidates, RowNamer, find_gaps
from slabfit.design.checks import LEAST_ROWS
from slabfit.design.layout import plan
from slabfit.exceptions import InputError
from slabfit.formula.terms import Formula
from slabfit.read.cells import as_labels, as_values, require_numbers
from slabfit.read.matching import id_column, match_rows
from slabfit.read.selection import Columns
from slabfit.read.sources import ArraySource, Source, TableSource, is_matrix, open_source
from slabfit.read.table import Header, Table
from slabfit.wording import counted, listing


@dataclass(frozen=True)
class Call:
    """What a fit asks of its data."""

    formula: Formula
    weights: str | None
    uses: tuple[str, ...]
    match: str | None
    missing: str

    @property
    def required(self) -> tuple[str, ...]:
        """The columns without which a row is left out, besides its responses."""
        weights = () if self.weights is None else (self.weights,)
        return tuple(
            dict.fromkeys((*self.formula.predictor_columns, *self.formula.group_columns, *self.uses, *weights))
        )

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that is used by name."""
        return tuple(dict.fromkeys((*self.formula.response_columns, *self.required)))

    @property
    def labels(self) -> set[str]:
        """The columns that only tell rows or groups apart."""
        return set(self.columns) - self.formula.value_columns - {self.weights}


@dataclass(frozen=True)
class Intake:
    """The fitted rows."""

    table: pd.DataFrame
    index: pd.Index
    candidates: Candidates
    notes: list[str]
    row: RowNamer
    bystanders: tuple[Bystander, ...]


class _Sieve:
    """The rows that are still in, and why the others are not."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.kept = np.arange(len(table))
        self.notes: list[str] = []

    def drop(self, unwanted: Flags, reason: str) -> None:
        if unwanted.any():
            self.kept = self.kept[~unwanted]
            self.notes.append(f"Left out {counted(int(unwanted.sum()), 'row')} {reason}.")
        if len(self.kept) < LEAST_ROWS:
            raise InputError(
                " ".join([f"Too few rows: {len(self.kept)} are usable, and a fit needs {LEAST_ROWS}.", *self.notes])
            )

    def row(self, position: int) -> str:
        return self.table.row(self.kept[position])


def take_in(call: Call, table: Table, candidates: Any, threads: int | None) -> Intake:
    """Type the named columns, choose the candidates, and leave out the rows that cannot be fitted."""
    small = _named_columns(call, table)
    sieve = _Sieve(table)
    _drop_incomplete(call, small, sieve)
    source, places, rows = _locate_candidates(call, table, candidates, sieve)
    chosen = _is_list(candidates)
    layout, places, notes = plan(source, places, rows[sieve.kept], chosen=chosen)
    stack = layout.read(source, np.arange(len(places)), places, rows[sieve.kept])
    if call.missing == "drop":
        suspect = np.flatnonzero(~np.isfinite(stack.moments(threads)[1]))
        gaps = find_gaps(stack, suspect, layout.names, sieve.row, allowed=True)
        sieve.drop(gaps.rows, f"with an empty candidate ({listing([layout.names[j] for j in gaps.columns])})")
        layout, places, more = plan(source, places, rows[sieve.kept], chosen=chosen)
        stack, notes = layout.read(source, np.arange(len(places)), places, rows[sieve.kept]), notes + more
    if call.formula.dots and not layout.columns:
        notes.append("No column is left for . to stand for, so nothing is selected.")
    learned = Candidates.learn(layout, stack, sieve.row, threads, impute=call.missing == "impute")
    small = small.iloc[sieve.kept].reset_index(drop=True)
    bystanders = find_bystanders(table, sieve.kept, call.columns, layout.columns)
    return Intake(small, table.frame.index[sieve.kept], learned, sieve.notes + notes, sieve.row, bystanders)


def _named_columns(call: Call, table: Table) -> pd.DataFrame:
    _require_one_spelling(call, table.header)
    labels = call.labels
    numeric = {call.weights, *(response.name for response in call.formula.responses if response.bare)}
    columns = {}
    for name in call.columns:
        column = table.column(table.header.place(name))
        if name in labels:
            columns[name] = as_labels(column, table, dates=name in call.uses)
        else:
            columns[name] = require_numbers(column, table) if name in numeric else as_values(column, table)
    return pd.DataFrame(columns)


def _require_one_spelling(call: Call, header: Header) -> None:
    """Refuse a response that is used again in another letter case."""
    responses = {header.place(name): name for name in call.formula.response_columns}
    for name in call.columns:
        if (response := responses.get(header.place(name), name)) != name:
            raise InputError(f"{name!r} and the response {response!r} are the same column. Remove one.")


def _drop_incomplete(call: Call, small: pd.DataFrame, sieve: _Sieve) -> None:
    empty = {name: small[name].isna().to_numpy() for name in small}
    responses = [np.logical_or.reduce([empty[name] for name in r.columns]) for r in call.formula.responses]
    for response, unobserved in zip(call.formula.responses, responses, strict=True):
        if len(small) and unobserved.all():
            raise InputError(f"The response {response.name!r} has no observed cell. Check the column.")
    sieve.drop(np.logical_and.reduce(responses), "without a response")
    for name in call.required:
        sieve.drop(empty[name][sieve.kept], f"without {name}")
    if call.weights is not None:
        sieve.drop(small[call.weights].to_numpy()[sieve.kept] == 0, "of weight zero")


def _is_list(candidates: Any) -> bool:
    if isinstance(candidates, str | Mapping) or is_matrix(candidates):
        return False
    return (
        isinstance(candidates, Collection)
        and getattr(candidates, "ndim", 1) == 1
        and not hasattr(candidates, "columns")
    )


def _require_usable(formula: Formula, header: Header, candidates: Any) -> None:
    if candidates is not None and not formula.dots:
        raise InputError('candidates= says what . stands for, but the formula has no ".". Add it: "y ~ .".')
    if isinstance(candidates, str) and header.find(candidates) is not None:
        raise InputError(f"candidates={candidates!r} is read as a path. For a column, give a list of names.")
    if _is_list(candidates) and any(isinstance(c, float) and header.find(c) is None for c in candidates):
        raise InputError("candidates must be names or a two-dimensional matrix. Reshape a vector to (n, 1).")


def _locate_candidates(call: Call, table: Table, candidates: Any, sieve: _Sieve) -> tuple[Source, Ints, Ints]:
    """The candidates' source, their places there, and the source's row for each of the table's."""
    formula = call.formula
    _require_usable(formula, table.header, candidates)
    if candidates is None or isinstance(candidates, Columns) or _is_list(candidates):
        if call.match is not None:
            raise InputError("match= lines a separate matrix of candidates up with the data, and there is none.")
        taken = set(call.columns) - (formula.product_columns - {*call.uses, call.weights})
        unwanted = [*(taken if candidates is None else formula.response_columns), *formula.removed]
        places = _chosen(table.header, candidates) if formula.dots else np.arange(0)
        places = places[~np.isin(places, [table.header.place(name) for name in unwanted])]
        return TableSource(table), places, np.arange(len(table))
    key = id_column(candidates, call.match)
    source = open_source(candidates, [] if key is None else [key])
    rows = match_rows(table, source, call.match, from_file=isinstance(candidates, str | os.PathLike))
    unused = len(source) - len(np.unique(rows[rows >= 0]))
    sieve.drop(rows[sieve.kept] < 0, "unmatched in the candidates")
    if unused:
        sieve.notes.append(f"Ignored {counted(unused, 'row')} of the candidates, unmatched in the data.")
    header = source.header
    unwanted = [header.place(n) for n in formula.removed if header.find(n) is not None or table.header.find(n) is None]
    if not isinstance(source, ArraySource):
        # A response among the candidates would explain itself.
        responses = [name for name in formula.response_columns if name in header]
        if responses:
            sieve.notes.append(f"Left out of the candidates, as a response: {listing(responses)}.")
        unwanted += [header.place(name) for name in responses]
        if key is not None and header.find(key) is not None:
            unwanted.append(header.place(key))
    return source, np.delete(np.arange(len(header.names)), np.array(unwanted, dtype=np.int64)), rows


def _chosen(header: Header, candidates: Any) -> Ints:
    if candidates is None:
        return np.arange(len(header.names))
    if not isinstance(candidates, Columns):
        places = [header.place(name) for name in candidates]
        Header([header.names[j] for j in places], "candidates").require_distinct()
        return np.array(sorted(places) if isinstance(candidates, set | frozenset) else places, dtype=np.int64)
    first = 0 if candidates.first is None else header.place(candidates.first)
    last = len(header.names) - 1 if candidates.last is None else header.place(candidates.last)
    if first > last:
        raise InputError(f"columns: {candidates.first!r} comes after {candidates.last!r} in the table. Swap them.")
    pattern = re.compile(candidates.regex or "")
    places = [j for j in range(first, last + 1) if pattern.search(header.names[j])]
    if not places:
        raise InputError(f"columns: no column's name matches {candidates.regex!r}.")
    return np.array(places, dtype=np.int64)
