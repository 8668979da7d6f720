"""From the user's arguments to the rows and columns that are fitted."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from slabfit.arrays import Flags, Ints
from slabfit.design.candidates import Candidates, find_gaps
from slabfit.design.checks import LEAST_ROWS
from slabfit.design.layout import plan
from slabfit.design.subjects import carried
from slabfit.exceptions import InputError
from slabfit.formula.terms import Formula
from slabfit.read.cells import as_labels, as_values, is_text, require_numbers
from slabfit.read.levels import in_order, require_one_spelling
from slabfit.read.matching import POSITION, match_rows, open_source
from slabfit.read.plink import decoded
from slabfit.read.selection import Columns
from slabfit.read.sources import Source, is_matrix, numeric
from slabfit.read.table import Header, Table
from slabfit.read.totals import without_totals
from slabfit.wording import counted, listing


@dataclass(frozen=True)
class Call:
    """What a fit asks of its data."""

    formula: Formula
    weights: str | None
    uses: tuple[str, ...]
    match: str | None
    missing: str
    subjects: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """For a grouping column, the values that were given once for each group."""

    @property
    def required(self) -> tuple[str, ...]:
        """The columns without which a row is left out, besides its responses."""
        weights = () if self.weights is None else (self.weights,)
        named = (*self.formula.predictor_columns, *self.formula.group_columns, *self.uses, *weights)
        return tuple(dict.fromkeys(named))

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that is used by name."""
        return tuple(dict.fromkeys((*self.formula.response_columns, *self.required)))

    @property
    def labels(self) -> set[str]:
        """The columns that only tell rows or groups apart."""
        return set(self.columns) - self.formula.value_columns - {self.weights}


class Sieve:
    """The rows that are still in, and why the others are not."""

    def __init__(self, table: Table) -> None:
        self.table, self.kept, self.notes = table, np.arange(len(table)), list(table.notes)

    def drop(self, unwanted: Flags, reason: str) -> None:
        if unwanted.any():
            self.kept = self.kept[~unwanted]
            self.notes.append(f"Left out {counted(int(unwanted.sum()), 'row')} {reason}.")
        if len(self.kept) < LEAST_ROWS:
            count = f"Too few rows: {len(self.kept)} are usable, and a fit needs {LEAST_ROWS}."
            raise InputError(" ".join([count, *self.notes]))

    def row(self, position: int) -> str:
        return self.table.row(self.kept[position])


def as_meant(call: Call, table: Table, by: tuple[str, ...]) -> tuple[Call, Table]:
    """The table without rows of totals or PLINK's codes, and with each subject's values in all of its rows."""
    formula, subjects = call.formula, {}
    table = decoded(without_totals(table), [response.name for response in formula.responses if response.bare])
    for group in dict.fromkeys((*formula.group_columns, *by)) if call.missing == "impute" else ():
        fixed = [*formula.response_columns, *formula.group_columns, *formula.removed, *call.uses, call.weights]
        gappy = table.frame.isna().any() | ~numeric(table, np.arange(table.frame.shape[1]))
        places = set(np.flatnonzero(gappy).tolist()) - {table.header.find(name) for name in fixed if name}
        table, values = carried(table, group, sorted(places))
        subjects |= {} if values.empty else {group: values}
    return replace(call, subjects=subjects), table


def take_in(call: Call, table: Table, candidates: Any, threads: int | None) -> tuple[pd.DataFrame, Candidates, Sieve]:
    """Type the named columns, choose the candidates, and leave out the rows that cannot be fitted."""
    small, sieve = _named_columns(call, table), Sieve(table)
    _drop_incomplete(call, small, sieve)
    source, places, rows = _locate_candidates(call, table, candidates, sieve)
    chosen = _is_list(candidates)
    layout, places, notes = plan(source, places, rows[sieve.kept], chosen=chosen)
    stack = layout.read(source, np.arange(len(places)), places, rows[sieve.kept])
    if call.missing == "drop":
        suspect = np.flatnonzero(~np.isfinite(stack.moments(threads)[1]))
        gaps, incomplete = find_gaps(stack, suspect, layout, sieve.row, allowed=True)
        sieve.drop(incomplete, f"with an empty candidate ({listing(layout.sources(np.flatnonzero(gaps)))})")
        layout, places, more = plan(source, places, rows[sieve.kept], chosen=chosen)
        stack, notes = layout.read(source, np.arange(len(places)), places, rows[sieve.kept]), notes + more
    if call.formula.dots and not layout.columns:
        notes.append("No column is left for . to stand for, so nothing is selected.")
    learned = Candidates.learn(layout, stack, sieve.row, threads, impute=call.missing == "impute")
    sieve.notes += notes
    return small.iloc[sieve.kept].reset_index(drop=True), learned, sieve


def _named_columns(call: Call, table: Table) -> pd.DataFrame:
    labels, columns = call.labels, {}
    numbers = {call.weights, *(response.name for response in call.formula.responses if response.bare)}
    responses = {table.named(name).name: name for name in call.formula.response_columns}
    for name in call.columns:
        column = table.named(name)
        if (response := responses.get(column.name, name)) != name:
            raise InputError(f"{name!r} and the response {response!r} are the same column. Remove one.")
        if name in labels:
            columns[name] = as_labels(column, table, dates=name in call.uses)
        else:
            columns[name] = require_numbers(column, table) if name in numbers else as_values(column, table)
        if is_text(columns[name]):
            require_one_spelling(name, levels := columns[name].dropna().unique())
            # Plain text sorts letter by letter.
            if name in call.formula.predictor_columns and (order := in_order(levels)) != sorted(levels):
                columns[name] = columns[name].astype(pd.CategoricalDtype(order))
    return pd.DataFrame(columns)


def _drop_incomplete(call: Call, small: pd.DataFrame, sieve: Sieve) -> None:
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
    flat = getattr(candidates, "ndim", 1) == 1 and not hasattr(candidates, "columns") and not is_matrix(candidates)
    return flat and isinstance(candidates, Collection) and not isinstance(candidates, str | Mapping)


def _locate_candidates(call: Call, table: Table, candidates: Any, sieve: Sieve) -> tuple[Source, Ints, Ints]:
    """The candidates' source, their places there, and the source's row for each of the table's."""
    formula = call.formula
    if candidates is not None and not formula.dots:
        raise InputError('candidates= says what . stands for, but the formula has no ".". Add it: "y ~ .".')
    if isinstance(candidates, str) and table.header.find(candidates) is not None:
        raise InputError(f"candidates={candidates!r} is read as a path. For a column, give a list of names.")
    if candidates is None or isinstance(candidates, Columns) or _is_list(candidates):
        if call.match is not None:
            raise InputError("match= lines a separate matrix of candidates up with the data, and there is none.")
        named = set(call.columns) - (formula.product_columns - {*call.uses, call.weights})
        taken = [*(named if candidates is None else formula.response_columns), *formula.removed]
        places = _chosen(table.header, candidates) if formula.dots else np.arange(0)
        unwanted = [table.header.find(table.named(name).name) for name in taken]
        return table, places[~np.isin(places, [j for j in unwanted if j is not None])], np.arange(len(table))
    source = open_source(candidates, table, call.match)
    rows = match_rows(table, source, call.match, candidates)
    sieve.drop(rows[sieve.kept] < 0, "unmatched in the candidates")
    if unused := len(source) - len(np.unique(rows[rows >= 0])):
        sieve.notes.append(f"Ignored {counted(unused, 'row')} of the candidates, unmatched in the data.")
    header = source.header
    unwanted = [header.place(n) for n in formula.removed if header.find(n) is not None or not table.has(n)]
    if isinstance(source, Table):
        # A response among the candidates would explain itself.
        responses = [j for name in formula.response_columns if (j := header.find(name)) is not None]
        note = f"Left out of the candidates, as a response: {listing([header.names[j] for j in responses])}."
        sieve.notes += [*source.notes, *[note] * bool(responses)]
        key = None if call.match in (None, POSITION) else header.find(call.match)
        unwanted += responses if key is None else [*responses, key]
    return source, np.delete(np.arange(len(header.names)), np.array(unwanted, dtype=np.int64)), rows


def _chosen(header: Header, candidates: Any) -> Ints:
    if candidates is None:
        return np.arange(len(header.names))
    if not isinstance(candidates, Columns):
        if any(isinstance(name, float) and header.find(name) is None for name in candidates):
            raise InputError("candidates must be names or a two-dimensional matrix. Reshape a vector to (n, 1).")
        places = [header.place(name) for name in candidates]
        Header([header.names[j] for j in places], "candidates").require_distinct()
        return np.array(sorted(places) if isinstance(candidates, set | frozenset) else places, dtype=np.int64)
    first = 0 if candidates.first is None else header.place(candidates.first)
    last = len(header.names) - 1 if candidates.last is None else header.place(candidates.last)
    if first > last:
        raise InputError(f"columns: {candidates.first!r} comes after {candidates.last!r} in the table. Swap them.")
    pattern = re.compile(candidates.regex or "")
    if not (places := [j for j in range(first, last + 1) if pattern.search(header.names[j])]):
        raise InputError(f"columns: no column's name matches {candidates.regex!r}.")
    return np.array(places, dtype=np.int64)
