"""From the user's arguments to the rows and columns that are fitted."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from slabfit.base.arrays import Flags, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.wording import counted, listing
from slabfit.data.design.candidates import Candidates, find_gaps, with_gaps_flagged
from slabfit.data.design.checks import LEAST_ROWS
from slabfit.data.design.layout import plan
from slabfit.data.design.subjects import carried
from slabfit.data.formula.expression import Expression
from slabfit.data.formula.terms import Formula, Linear
from slabfit.data.read import cells, matching, plink
from slabfit.data.read.covariates import join_covariates
from slabfit.data.read.genotypes.opening import Genotypes, is_genotypes
from slabfit.data.read.levels import in_order, require_one_spelling
from slabfit.data.read.outcomes import as_outcome
from slabfit.data.read.sources import ColumnChoice, Source, is_matrix
from slabfit.data.read.table import Header, Table
from slabfit.data.read.totals import without_totals


@dataclass(frozen=True)
class Call:
    """What a fit asks of its data."""

    formula: Formula
    weights: str | None
    uses: tuple[str, ...]
    match: str | None
    missing: str
    subjects: dict[str, pd.DataFrame] = field(default_factory=dict)
    """For a grouping column, the values that were given once for each group."""
    covariates: tuple[str, ...] = ()
    """The named terms that `covariates=` added to the formula, which its text does not show."""

    def with_covariates(self, names: Collection[str]) -> "Call":
        """With these columns as named terms, in place of any that were added before."""
        named = self.formula.named
        earlier = {(Expression.column(name),) for name in self.covariates}
        products = [*(own for own in named.products if own not in earlier), *((Expression.column(n),) for n in names)]
        formula = replace(self.formula, named=Linear(named.intercept, tuple(sorted(products, key=len))))
        return replace(self, formula=formula, covariates=tuple(names))

    @property
    def required(self) -> tuple[str, ...]:
        """The columns without which a row is left out, besides its responses."""
        weights = () if self.weights is None else (self.weights,)
        formula = self.formula
        named = (*formula.predictor_columns, *formula.group_columns, *formula.strata_columns, *self.uses, *weights)
        return tuple(dict.fromkeys(named))

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that is used by name."""
        return tuple(dict.fromkeys((*self.formula.response_columns, *self.required)))

    @property
    def outcome(self) -> str | None:
        """The column of the response that may hold labels."""
        outcome = self.formula.outcome
        return outcome.name if outcome is not None and outcome.bare else None

    @property
    def labels(self) -> set[str]:
        """The columns that only tell rows or groups apart."""
        return set(self.columns) - self.formula.value_columns - {self.weights}


class Intake:
    """Types the named columns, chooses the candidates, and leaves out the rows that cannot be fitted.

    `table` is the user's as it was meant, and `kept` its fitted rows. `named` and `base` hold those rows.
    `matched` has the row in the candidates' `source` of each of the table's.
    """

    def __init__(
        self,
        call: Call,
        table: Table,
        candidates: Any,
        covariates: Any,
        by: tuple[str, ...],
        cases: bool | None,
        classes: bool | None,
        threads: int | None,
    ) -> None:
        responses = [response.name for response in call.formula.responses if response.bare]
        table = plink.decoded(without_totals(table), responses, cases)
        self.table, names, unmatched = join_covariates(
            table, covariates, call.match, [*call.labels, *call.formula.removed]
        )
        taken = set(self.table.header.places([*call.columns, *call.formula.removed]))
        self.call = call = call.with_covariates([name for name in names if self.table.header.find(name) not in taken])
        own = _own_candidates(call, self.table, candidates)
        if own is not None and covariates is None and call.match is not None:
            raise InputError("match= lines a separate matrix of candidates up with the data, and there is none.")
        subjects = self._carry(dict.fromkeys((*call.formula.group_columns, *by)), own)
        self.kept, self.notes = np.arange(len(self.table)), list(self.table.notes)
        named = self._named_columns({call.weights, *responses}, classes)
        self._drop(unmatched, "unmatched in the covariates")
        self._drop_incomplete(named)
        source, places, rows = self._separate(candidates) if own is None else (self.table, own, np.arange(len(named)))
        self.source = source
        self.matched = rows
        for last in (False, True) if call.missing == "drop" else (True,):
            layout, places, notes = plan(source, places, rows[self.kept], chosen=is_list(candidates))
            stack = layout.read(source, np.arange(len(places)), places, rows[self.kept])
            self.notes += notes
            if not last:
                suspect = np.flatnonzero(~np.isfinite(stack.moments(threads)[1]))
                gaps, incomplete = find_gaps(stack, suspect, layout, self.row, allowed=True)
                self._drop(incomplete, f"with an empty candidate ({listing(layout.sources(np.flatnonzero(gaps)))})")
        if call.formula.dots and not layout.columns:
            self.notes.append("No column is left for . to stand for, so nothing is selected.")
        if call.missing == "impute" and isinstance(source, Table):
            layout, stack = with_gaps_flagged(layout, stack, self.row, threads)
        self.base = Candidates.learn(layout, stack, self.row, threads, impute=call.missing == "impute")
        self.named = named.iloc[self.kept].reset_index(drop=True)
        if call.formula.named.intercept and (constant := [n for n in call.covariates if self.named[n].nunique() == 1]):
            self.call = call.with_covariates([name for name in call.covariates if name not in constant])
            self.notes.append(f"Left out {counted(len(constant), 'constant covariate')}: {listing(constant)}.")
        for name, column in self.named.items():
            predictor = name in call.formula.predictor_columns
            # IDs may well differ only in letter case, and categories say that they do.
            if cells.is_text(column) or (predictor and cells.is_factor(column)):
                require_one_spelling(name, levels := list(map(str, column.dropna().unique())))
                if predictor and cells.is_text(column) and (order := in_order(levels)) != sorted(levels):
                    self.named[name] = column.astype(pd.CategoricalDtype(order))  # Plain text sorts letter by letter.
        # A fit keeps nothing of the columns and groups that were left out.
        used = [*layout.columns, *(self.table.named(name).name for name in named)] if subjects else []
        for group, values in subjects.items():
            fitted = cells.as_text(self.table.named(group)).iloc[self.kept]
            call.subjects[group] = values.loc[values.index.isin(fitted), values.columns.isin(used)]

    def row(self, position: int) -> str:
        """A fitted row, as a message names it."""
        return self.table.row(self.kept[position])

    def _drop(self, unwanted: Flags, reason: str) -> None:
        if unwanted.any():
            self.kept = self.kept[~unwanted]
            self.notes.append(f"Left out {counted(int(unwanted.sum()), 'row')} {reason}.")
        if len(self.kept) < LEAST_ROWS:
            count = f"Too few rows: {len(self.kept)} are usable, and a fit needs {LEAST_ROWS}."
            raise InputError(" ".join([count, *self.notes]))

    def _carry(self, groups: Collection[str], own: Ints | None) -> dict[str, pd.DataFrame]:
        """Give each subject's rows the predictors' values that it has once."""
        call = self.call
        find = self.table.header.places
        subjects = {}
        for group in groups if call.missing == "impute" else ():
            places = {*find(call.formula.predictor_columns), *(() if own is None else own.tolist())}
            self.table, subjects[group] = carried(self.table, group, places - set(find((*groups, *call.uses))))
        return {group: values for group, values in subjects.items() if not values.empty}

    def _named_columns(self, numbers: Collection[str | None], classes: bool | None) -> pd.DataFrame:
        call = self.call
        table = self.table
        labels = self.call.labels
        columns = {}
        responses = {table.named(name).name: name for name in call.formula.response_columns}
        for name in call.columns:
            column = table.named(name)
            if (response := responses.get(column.name, name)) != name:
                raise InputError(f"{name!r} and the response {response!r} are the same column. Remove one.")
            if name == call.outcome:
                columns[name] = as_outcome(column, table, False if call.formula.compound else classes)
            elif name in labels:
                columns[name] = cells.as_labels(column, table, dates=name in call.uses)
            else:
                columns[name] = (cells.require_numbers if name in numbers else cells.as_values)(column, table)
        return pd.DataFrame(columns)

    def _drop_incomplete(self, named: pd.DataFrame) -> None:
        call = self.call
        empty = {name: named[name].isna().to_numpy() for name in named}
        responses = [np.logical_or.reduce([empty[name] for name in r.columns]) for r in call.formula.responses]
        for response, unobserved in zip(call.formula.responses, responses, strict=True):
            if len(named) and unobserved.all():
                raise InputError(f"The response {response.name!r} has no observed cell. Check the column.")
        self._drop(np.logical_and.reduce(responses)[self.kept], "without a response")
        for name in call.required:
            self._drop(empty[name][self.kept], f"without {name}")
        if call.weights is not None:
            self._drop(named[call.weights].to_numpy()[self.kept] == 0, "of weight zero")

    def _separate(self, candidates: Any) -> tuple[Source, Ints, Ints]:
        """The candidates' source, their places there, and the source's row for each of the table's."""
        formula = self.call.formula
        table = self.table
        match = self.call.match
        source = matching.open_source(candidates, table, match)
        rows = matching.match_rows(table, source, match, candidates)
        header = source.header
        self._drop(rows[self.kept] < 0, "unmatched in the candidates")
        if unused := len(source) - len(np.unique(rows[rows >= 0])):
            self.notes.append(f"Ignored {counted(unused, 'row')} of the candidates, unmatched in the data.")
        unwanted = [header.place(n) for n in formula.removed if header.find(n) is not None or not table.has(n)]
        if isinstance(source, Genotypes):
            self.notes += source.notes
        if isinstance(source, Table):
            # A response among the candidates would explain itself.
            responses = header.places(formula.response_columns)
            note = f"Left out of the candidates, as a response: {listing([header.names[j] for j in responses])}."
            self.notes += [*source.notes, *[note] * bool(responses)]
            unwanted += responses + header.places(filter(table.has, matching.id_columns(match)))
        return source, np.delete(np.arange(len(header.names)), np.array(unwanted, dtype=np.int64)), rows


def is_list(candidates: Any) -> bool:
    """Whether they are names."""
    flat = getattr(candidates, "ndim", 1) == 1 and not hasattr(candidates, "columns") and not is_matrix(candidates)
    named = flat and isinstance(candidates, Collection) and not isinstance(candidates, str | Mapping)
    return named and not is_genotypes(candidates)


def _own_candidates(call: Call, table: Table, candidates: Any) -> Ints | None:
    """The candidates' places in the table, or `None` if they are a separate matrix."""
    formula = call.formula
    header = table.header
    if candidates is not None and not formula.dots:
        raise InputError('candidates= says what . stands for, but the formula has no ".". Add it: "y ~ .".')
    if isinstance(candidates, str) and header.find(candidates) is not None:
        raise InputError(f"candidates={candidates!r} is read as a path. For a column, give a list of names.")
    if not (candidates is None or isinstance(candidates, ColumnChoice) or is_list(candidates)):
        return None
    named = sorted(set(call.columns) - (formula.product_columns - {*call.uses, call.weights}))
    taken = [*(named if candidates is None else formula.response_columns), *formula.removed]
    places = chosen_columns(header, candidates) if formula.dots else np.arange(0)
    return places[~np.isin(places, header.places(table.named(name).name for name in taken))]


def chosen_columns(header: Header, candidates: Any) -> Ints:
    """The places of some names, or of `columns(...)`; with `None`, of all."""
    if candidates is None:
        return np.arange(len(header.names))
    if not isinstance(candidates, ColumnChoice):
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
