"""The checked design: a formula applied to a table and its candidates."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from slabfit.arrays import Floats, Ints
from slabfit.design import state as saved
from slabfit.design.bystanders import Bystander
from slabfit.design.candidates import Candidates, RowNamer, measure
from slabfit.design.checks import check
from slabfit.design.encoder import Encoder, Grouping
from slabfit.design.intake import Call, take_in
from slabfit.design.new_rows import named_columns, open_new
from slabfit.design.rows import Rows
from slabfit.exceptions import InputError
from slabfit.formula.expression import CONSTANTS
from slabfit.formula.parse import parse
from slabfit.formula.terms import Measured, Smooth
from slabfit.output import input_files
from slabfit.read.frames import as_table
from slabfit.read.matching import id_column
from slabfit.read.sources import require_candidates
from slabfit.read.table import Header
from slabfit.wording import counted, listing


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """The fitted rows, what their columns are, and how to encode other rows alike."""

    formula: str
    responses: tuple[str, ...]
    rows: Rows
    named: tuple[str, ...]
    """The named columns, with `Intercept` first if there is one."""
    named_terms: tuple[str, ...]
    """Each named column's term."""
    intercept: bool
    selects: bool
    """Whether the formula has a `.`."""
    smooths: tuple[Smooth, ...]
    groups: tuple[Grouping, ...]
    measured: tuple[Measured, ...]
    candidates: tuple[str, ...]
    mean: Floats
    sd: Floats
    """(p,) each, with divisor n. The standard deviation of a constant is exactly 0."""
    factors: dict[str, tuple[int, ...]]
    """The indicators of each text column with three levels or more."""
    notes: tuple[str, ...]
    """What was left out, imputed or unmatched, a sentence each."""
    complete: bool
    """False for a design restored without all of its candidates."""
    files: tuple[Path, ...] = ()
    """What it was read from, which no output may replace."""
    bystanders: tuple[Bystander, ...] = ()
    """For the checks: columns of the table that might group or order the rows. Subsets and loaded fits have none."""
    _call: Call = field(kw_only=True)
    _encoder: Encoder = field(kw_only=True)
    _base: Candidates = field(kw_only=True)

    def encode(self, new: Any, candidates: Any = None, *, needed: Ints | None = None) -> Rows:
        """Encode new rows. None is dropped: one that cannot be encoded is refused by name.

        Responses, weights, groups and the error models' columns may be absent.

        Args:
            new: A table, as `build_design` takes it.
            candidates: A separate matrix for the new rows. Without it the candidates are columns of `new`.
            needed: The candidates that will be read, by position; by default all. Only they must be present.
        """
        table, source, rows = open_new(self._call, new, candidates, self._base.layout, self.rows.table)
        small = named_columns(self._call, table, self.rows.table, self._call.formula.predictor_columns)
        base = self._base.encode(source, rows, self._base_columns(needed), table.row)
        return self._encoder.rows(small, table.frame.index, base, self._base.mean, table.row)

    def encode_named(self, table: Any) -> Floats:
        """(rows, q): the named columns for a table that holds what they read."""
        new = as_table(table, "the table")
        required = {name for expression in self._call.formula.named.expressions for name in expression.columns}
        return self._encoder.named(named_columns(self._call, new, self.rows.table, required), new.row)

    def subset(self, positions: Ints) -> "Design":
        """Some rows as a design of their own, with the same candidates, learning nothing from the rest."""
        self._require_complete()
        table, index = self._pick(positions)
        stack, row = self._base.matrix.stack.pick(np.asarray(positions)), _namer(index)
        base = Candidates.learn(self._base.layout, stack, row, 1, impute=self._base.imputer is not None)
        return _checked(_assemble(self._call, table, index, base, row), [])

    def held_out(self, positions: Ints, trained: "Design") -> Rows:
        """Some rows, encoded as new rows for `trained`, which is a `subset` of this design."""
        self._require_complete()
        table, index = self._pick(positions)
        stack, row = self._base.matrix.stack.pick(np.asarray(positions)), _namer(index)
        base = trained._base.fill(lambda _: stack, self._base_columns(None), row)
        return trained._encoder.rows(table, index, base, trained._base.mean, row)

    def to_state(self, keep: Ints) -> dict[str, Any]:
        """JSON values and plain arrays that hold the named columns and the candidates `keep`."""
        call, table = self._call, self.rows.table
        return {
            "formula": self.formula,
            "call": {
                "weights": call.weights,
                "uses": list(call.uses),
                "match": call.match,
                "missing": call.missing,
            },
            "table": [[name, saved.column_state(table[name])] for name in table],
            "index": saved.index_state(self.rows.index),
            "candidates": saved.candidates_state(self._base, self._base_columns(keep)),
            "mean": self.mean,
            "sd": self.sd,
            "notes": list(self.notes),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Design":
        """The inverse of `to_state`. The formula is checked and applied to the stored table afresh."""
        table = pd.DataFrame({name: saved.restore_column(column) for name, column in state["table"]})
        index, given = saved.restore_index(state["index"]), state["call"]
        formula = parse(state["formula"], table)
        call = Call(formula, given["weights"], tuple(given["uses"]), given["match"], given["missing"])
        base = saved.restore_candidates(state["candidates"], len(table))
        design = _assemble(call, table, index, base, _namer(index), (state["mean"], state["sd"]))
        return replace(design, notes=tuple(state["notes"]))

    def _base_columns(self, candidates: Ints | None) -> Ints:
        """The columns of `.` that some candidates are, or are products of."""
        p = len(self._base.mean)
        return np.arange(p) if candidates is None else np.unique(np.asarray(candidates, np.int64) % max(p, 1))

    def _pick(self, positions: Ints) -> tuple[pd.DataFrame, pd.Index]:
        return self.rows.table.iloc[positions].reset_index(drop=True), self.rows.index[positions]

    def _require_complete(self) -> None:
        if not self.complete:
            raise InputError("A saved fit keeps only the candidates that it used. Fit again from the data.")


def build_design(
    formula: str,
    data: Any,
    *,
    candidates: Any = None,
    match: str | None = None,
    missing: str = "impute",
    weights: str | None = None,
    uses: tuple[str, ...] = (),
    threads: int | None = None,
) -> Design:
    """Apply a formula to data. The arguments are those of `fit`; `uses` are the error models' columns."""
    if not isinstance(missing, str) or missing not in ("impute", "drop", "raise"):
        raise InputError(f'missing must be "impute", "drop" or "raise", not {missing!r}.')
    if weights is not None and not isinstance(weights, str):
        raise InputError("weights must be the name of a column. Add the weights to the table.")
    call = Call(parse(formula, CONSTANTS), weights, tuple(uses), match, missing)
    for name in call.formula.self_crossed:
        raise InputError(f"In a formula, {name} crossed with itself is just {name}. For its square write I({name}^2).")
    key = id_column(candidates, match)
    table = as_table(data, "the data", call.formula.response_columns, [*call.labels, *([key] if key else [])])
    # Whether `pi` is a column shows only now, but reading the table needed the formula.
    if not set(CONSTANTS).isdisjoint(call.columns):
        call = replace(call, formula=parse(formula, table.header))
    intake = take_in(call, table, candidates, threads)
    design = _assemble(call, intake.table, intake.index, intake.candidates, intake.row)
    return _checked(replace(design, files=input_files(data, candidates), bystanders=intake.bystanders), intake.notes)


def _namer(index: pd.Index) -> RowNamer:
    return lambda position: f"row {index[position : position + 1].tolist()[0]!r}"


def _assemble(
    call: Call,
    table: pd.DataFrame,
    index: pd.Index,
    base: Candidates,
    row: RowNamer,
    moments: tuple[Floats, Floats] | None = None,
) -> Design:
    formula = call.formula
    encoder = Encoder(formula, table, call.weights, row)
    rows = encoder.rows(table, index, base.matrix, base.mean, row)
    names, factors = _candidate_names(base, encoder)
    mean, sd = moments or _moments(rows, base, encoder)
    return Design(
        formula=formula.text,
        responses=tuple(response.name for response in formula.responses),
        rows=rows,
        named=encoder.named.names,
        named_terms=encoder.named.terms,
        intercept=formula.named.intercept,
        selects=bool(formula.dots),
        smooths=formula.smooths,
        groups=tuple(encoder.groupings),
        measured=formula.measured,
        candidates=tuple(names),
        mean=mean,
        sd=sd,
        factors=factors,
        notes=(),
        complete=base.matrix.stack.holds(np.arange(len(base.mean))),
        _call=call,
        _encoder=encoder,
        _base=base,
    )


def _candidate_names(base: Candidates, encoder: Encoder) -> tuple[list[str], dict[str, tuple[int, ...]]]:
    require_candidates(len(base.mean) * len(encoder.multipliers))
    names: list[str] = []
    factors = {}
    for multiplier in encoder.multipliers:
        suffix = f":{multiplier.name}" if multiplier else ""
        for column, positions in base.layout.factors.items():
            factors[column + suffix] = tuple(len(names) + j for j in positions)
        names += [name + suffix for name in base.layout.names] if suffix else base.layout.names
    if any(encoder.multipliers):
        Header(names, "the candidates").require_distinct()
    return names, factors


def _moments(rows: Rows, base: Candidates, encoder: Encoder) -> tuple[Floats, Floats]:
    p = len(base.mean)
    mean, sd = np.tile(base.mean, len(encoder.multipliers)), np.tile(base.matrix.sd, len(encoder.multipliers))
    for number, multiplier in enumerate(encoder.multipliers):
        if multiplier is not None:
            columns = np.arange(number * p, (number + 1) * p)
            mean[columns], sd[columns] = measure(rows.candidates.take, columns, len(rows))
            if encoder.formula.named.intercept:
                sd[columns[base.matrix.sd == 0]] = 0
    return mean, sd


def _checked(design: Design, notes: list[str]) -> Design:
    check(design.rows, design._encoder)
    notes = notes + design._call.formula.notes + design._base.notes
    if constant := [design.candidates[j] for j in np.flatnonzero(design.sd == 0)]:
        notes.append(f"Left out {counted(len(constant), 'constant candidate')} (probability 0): {listing(constant)}.")
    return replace(design, notes=tuple(notes))
