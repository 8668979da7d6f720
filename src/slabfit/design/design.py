"""The checked design: a formula applied to a table and its candidates."""

import copy
import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from slabfit.arrays import Floats, Ints
from slabfit.design import state as saved
from slabfit.design.bystanders import Bystander, find_bystanders
from slabfit.design.candidates import Candidates, RowNamer, measure
from slabfit.design.checks import check
from slabfit.design.encoder import Encoder
from slabfit.design.factors import Factor
from slabfit.design.intake import Call, Intake
from slabfit.design.kinship.building import relate
from slabfit.design.kinship.identities import Identities
from slabfit.design.kinship.relationship import Relationship
from slabfit.design.kinship.state import relationship_state, restore_relationship
from slabfit.design.new_rows import named_columns, open_new
from slabfit.design.pairs import Paired, Pairs, weighted_means
from slabfit.design.rows import Rows
from slabfit.exceptions import InputError
from slabfit.formula.expression import CONSTANTS
from slabfit.formula.parse import parse
from slabfit.output import input_files
from slabfit.read.formats import as_table
from slabfit.read.genotypes.opening import genotypes, is_genotypes
from slabfit.read.genotypes.ploidy import ploidies
from slabfit.read.genotypes.variants import FIELDS
from slabfit.read.matching import id_columns, phenotype_namer
from slabfit.read.sources import require_candidates
from slabfit.read.stack import Stack
from slabfit.read.table import Header, row_label
from slabfit.record import Record
from slabfit.wording import counted, listing


class Design:
    """The fitted rows, what their columns are, and how to encode other rows alike.

    Attributes:
        named: The named columns, with `Intercept` first if there is one. `named_terms` has each one's term.
        covariates: The columns that `covariates=` made named terms of.
        labels: What 0 and 1 stand for in `rows.y`, if the response or the event holds labels.
        terms: The formula, parsed.
        selects: Whether the formula has a `.`.
        singles: How many of the candidates come before the products of `.^2`.
        mean: Each candidate's, like `sd`, which has the divisor n and is exactly 0 for a constant.
        indicators: The names of the candidates of `.` that stand for a level of a text column.
        factors: The candidates of each text column with three levels or more, and of each product with one.
        notes: What was left out, imputed or unmatched, a sentence each.
        complete: False for a design restored without all of its candidates.
        files: What it was read from, which no output may replace.
        bystanders: For the checks: columns that might group or order the rows. Subsets and loaded fits have none.
        identities: What tells the rows' samples apart. Nor do they have that.
        kinship: How the rows are related, if the model has a K.
    """

    notes: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    bystanders: tuple[Bystander, ...] = ()
    identities: Identities | None = None
    kinship: Relationship | None = None
    counts: Floats | None = None
    """How many rows each stands for, if `mean` and `sd` allow for that."""
    mean: Floats
    sd: Floats

    def __init__(self, call: Call, table: pd.DataFrame, index: pd.Index, base: Candidates, row: RowNamer) -> None:
        formula = call.formula
        self._call, self._base, self._encoder = call, base, Encoder(formula, table, call.weights, row)
        self._encoder.pairs = pairs = Pairs.of(base.layout, formula) if formula.pairs else None
        self.terms = formula
        self.formula, self.intercept, self.selects = formula.text, formula.named.intercept, bool(formula.dots)
        self.covariates = call.covariates
        self.responses = tuple(response.name for response in formula.responses)
        self.labels: tuple[str, ...] = self._encoder.responses.labels
        self.named, self.named_terms = self._encoder.named.names, self._encoder.named.terms
        self.smooths, self.groups, self.measured = formula.smooths, tuple(self._encoder.groupings), formula.measured
        self.rows = self._encoder.rows(table, index, base.matrix, base.mean, row)
        if pairs and (counts := self.rows.counts) is not None:
            self._encoder.weighted_mean = weighted_means(base.matrix, base.mean, counts)
            self.rows = self._encoder.rows(table, index, base.matrix, base.mean, row)
        self.complete = base.matrix.stack.holds(np.arange(p := len(base.mean)))
        suffixes = [f":{multiplier.name}" if multiplier else "" for multiplier in self._encoder.multipliers]
        require_candidates(p * len(suffixes))
        self.candidates = tuple(name + suffix for suffix in suffixes for name in base.layout.names)
        self.singles = len(self.candidates)
        self.candidates += tuple(pairs.names(base.layout)) if pairs else ()
        if any(suffixes) or (pairs and any(":" in name for name in base.layout.names)):
            Header(list(self.candidates), "the candidates").require_distinct()
        self.indicators = set(base.layout.names) - set(base.layout.columns) if base.layout.levels else set()
        self.factors = {
            column + suffix: tuple(number * p + j for j in positions)
            for number, suffix in enumerate(suffixes)
            for column, positions in base.layout.factors.items()
        }
        for name, numbers in pairs.factors(base.layout).items() if pairs and self.factors else ():
            self.factors[name] = tuple((self.singles + numbers).tolist())

    def checked(self, notes: list[str]) -> Self:
        """Measure the candidates, and refuse rows that cannot inform the model."""
        base, multipliers = self._base, self._encoder.multipliers
        self.mean, self.sd = np.tile(base.mean, len(multipliers)), np.tile(base.matrix.sd, len(multipliers))
        products = np.flatnonzero(np.repeat([multiplier is not None for multiplier in multipliers], len(base.mean)))
        self.mean[products], sd = measure(self.rows.candidates.take, products, len(self.rows))
        self.sd[products] = np.where((self.sd[products] == 0) & self.intercept, 0, sd)
        if isinstance(matrix := self.rows.candidates, Paired):
            mean, sd = matrix.moments()
            self.mean, self.sd = np.append(self.mean, mean), np.append(self.sd, sd)
        check(self.rows, self._encoder)
        constant = [self.candidates[j] for j in np.flatnonzero(self.sd[: self.singles] == 0)]
        note = f"Left out {counted(len(constant), 'constant candidate')} (probability 0): {listing(constant)}."
        self.notes = (*notes, *self._call.formula.notes, *base.notes, *[note] * bool(constant))
        return self

    @property
    def variants(self) -> pd.DataFrame | None:
        """By candidate, if they are genotypes: what each is or is a product of, and its effect allele's frequency.

        The row of a product of two is empty.
        """
        if (variants := self._base.layout.variants) is None:
            return None
        described = variants[FIELDS].assign(frequency=self._base.mean / ploidies(variants))
        repeated = described.iloc[np.arange(self.singles) % len(variants)]
        names = pd.Index(self.candidates, name="candidate")
        return repeated.set_axis(names[: self.singles]).reindex(names)

    @property
    def markers(self) -> tuple[Stack, Floats]:
        """The columns of `.` as they were given, with their empty cells, and their standard deviations."""
        return self._base.matrix.stack, self._base.matrix.sd

    def related(self, matrix: Any, by: str | None, rank: int | None) -> "Design":
        """With the K that these arguments of `Kinship` give."""
        assert self.identities is not None
        kinship, files = relate(self.identities, self._base, matrix, by, rank)
        design = self.with_kinship(kinship)
        design.files = (*self.files, *(path.absolute() for path in files))
        return design

    def with_kinship(self, kinship: Relationship | None) -> "Design":
        """A copy with this K, or none."""
        design = copy.copy(self)
        design.kinship, design.rows = kinship, replace(self.rows, kin=kinship and kinship.rows)
        return design

    def encode(self, new: Any, candidates: Any = None, *, covariates: Any = None, needed: Ints | None = None) -> Rows:
        """Encode new rows, with their separate `candidates` if they have any. A row is refused, never dropped.

        Responses, weights, groups, the error models' columns and candidates that are not `needed` may be absent.
        """
        table, source, rows = open_new(self._call, new, candidates, covariates, self._base.layout, self.rows.table)
        small = named_columns(self._call, table, self.rows.table, self._call.formula.predictor_columns)
        columns, markers = self._base_columns(needed), self.kinship.markers if self.kinship else None
        if markers is not None and markers.columns is not None:
            columns = np.union1d(columns, markers.columns)
        base = self._base.encode(source, rows, columns, table.row)
        encoded = self._encoder.rows(small, table.frame.index, base, self._base.mean, table.row)
        if self.kinship is None:
            return encoded
        identities = Identities.of(table, np.arange(len(table)), self._call.match, self._call.uses, source, rows)
        return replace(encoded, kin=self.kinship.encode(identities, base.stack))

    def encode_named(self, table: Any) -> Floats:
        """(rows, q): the named columns for a table that holds what they read."""
        new = as_table(table, "the table")
        required = {name for expression in self._call.formula.named.expressions for name in expression.columns}
        return self._encoder.named(named_columns(self._call, new, self.rows.table, required), new.row)

    @property
    def base_mean(self) -> Floats:
        """The means of the columns of `.`."""
        return self._base.mean

    @property
    def two_levels(self) -> dict[str, int]:
        """The text columns that are one candidate each, and that candidate."""
        layout = self._base.layout
        if not layout.levels or () not in self.terms.dots:
            return {}
        places = zip(layout.columns, layout.starts.tolist(), strict=False)
        return {column: j for column, j in places if len(layout.levels.get(column, ())) == 2}

    def parents(self, candidates: Ints) -> Ints:
        """(2, len(candidates)): the columns of `.` that each is the product of, or its one column twice."""
        parents, paired = np.tile(candidates % max(len(self._base.mean), 1), (2, 1)), candidates >= self.singles
        if pairs := self._encoder.pairs:
            numbers = candidates[paired] - self.singles
            parents[:, paired] = pairs.first[numbers], pairs.second[numbers]
        return parents

    def factor(self, name: str) -> Factor:
        """One of `factors`."""
        columns = np.array(self.factors[name])
        sides = [np.arange(side[0], side[-1] + 1) for side in self.parents(columns)]
        if columns[0] >= self.singles:
            sd = self.sd[self.terms.dots.index(()) * len(self._base.mean) :]
            spread = math.prod(sd[side[0]] for side in sides if len(side) == 1)
            return Factor(columns, tuple(side for side in sides if len(side) > 1), spread)
        multiplied = self.terms.dots[columns[0] // len(self._base.mean)]
        spread = float(self.rows.candidates.slopes(columns[:1]).values.std()) if multiplied else 1.0
        return Factor(columns, (sides[0],), spread)

    def subset(self, positions: Ints) -> "Design":
        """Some rows as a design of their own, with the same candidates, learning nothing from the rest."""
        table, index, stack, row = self._pick(positions)
        base = Candidates.learn(self._base.layout, stack, row, 1, impute=self._base.imputer is not None)
        design = Design(self._call, table, index, base, row).checked([])
        return design.with_kinship(self.kinship and self.kinship.subset(positions))

    def held_out(self, positions: Ints, trained: "Design") -> Rows:
        """Some rows, encoded as new rows for `trained`, which is a `subset` of this design."""
        table, index, stack, row = self._pick(positions)
        base = trained._base.fill(lambda _: stack, self._base_columns(None), row)
        rows = trained._encoder.rows(table, index, base, trained._base.mean, row)
        return replace(rows, kin=self.kinship and trained.kinship and self.kinship.held_out(positions, trained.kinship))

    def to_state(self, keep: Ints) -> Record:
        """JSON values and plain arrays that hold the named columns and the candidates `keep`."""
        call, frame = self._call, saved.frame_state(self.rows.table, self.rows.index)
        parts = {
            "call": Record(
                "call",
                weights=call.weights,
                uses=list(call.uses),
                match=call.match,
                missing=call.missing,
                covariates=list(call.covariates),
            ),
            "subjects": [[by, saved.frame_state(values, values.index)] for by, values in call.subjects.items()],
            "candidates": saved.candidates_state(self._base, self._base_columns(keep)),
            "kinship": self.kinship and relationship_state(self.kinship),
        }
        own = {
            "formula": self.formula,
            "pairs": self.terms.pairs,
            "mean": self.mean,
            "sd": self.sd,
            "notes": list(self.notes),
        }
        return Record("design", **own, **frame, **parts)

    @classmethod
    def from_state(cls, state: Record) -> "Design":
        """The inverse of `to_state`. The formula is checked and applied to the stored table afresh."""
        (table, index), given = saved.restore_frame(state), state["call"]
        subjects = {by: pd.DataFrame.set_axis(*saved.restore_frame(part)) for by, part in state["subjects"]}
        formula = parse(state["formula"], table, pairs=state["pairs"])
        call = Call(formula, given["weights"], tuple(given["uses"]), given["match"], given["missing"], subjects)
        call = call.with_covariates(given["covariates"])
        base = saved.restore_candidates(state["candidates"], len(table))
        design = cls(call, table, index, base, partial(row_label, index))
        design.mean, design.sd, design.notes = state["mean"], state["sd"], tuple(state["notes"])
        return design.with_kinship(state["kinship"] and restore_relationship(state["kinship"]))

    def _base_columns(self, candidates: Ints | None) -> Ints:
        """The columns of `.` that some candidates are, or are products of."""
        p = len(self._base.mean)
        return np.arange(p) if candidates is None else np.unique(self.parents(np.asarray(candidates, np.int64)))

    def _pick(self, positions: Ints) -> tuple[pd.DataFrame, pd.Index, Stack, RowNamer]:
        if not self.complete:
            raise InputError("A saved fit keeps only the candidates that it used. Fit again from the data.")
        table, index = self.rows.table.iloc[positions].reset_index(drop=True), self.rows.index[positions]
        return table, index, self._base.matrix.stack.pick(np.asarray(positions)), partial(row_label, index)


def build_design(
    formula: str,
    data: Any,
    *,
    candidates: Any = None,
    covariates: Any = None,
    match: str | None = None,
    missing: str = "impute",
    weights: str | None = None,
    uses: tuple[str, ...] = (),
    by: tuple[str, ...] = (),
    family: str | None = None,
    threads: int | None = None,
) -> Design:
    """Apply a formula to data, as `fit` does. `uses` are the error models' columns, and `by` their groups."""
    if not isinstance(missing, str) or missing not in ("impute", "drop", "raise"):
        raise InputError(f'missing must be "impute", "drop" or "raise", not {missing!r}.')
    if weights is not None and not isinstance(weights, str):
        raise InputError("weights must be the name of a column. Add the weights to the table.")
    call = Call(parse(formula, CONSTANTS), weights, tuple(uses), match, missing)
    candidates = genotypes(candidates) if is_genotypes(candidates) else candidates
    labels = [*call.labels, *id_columns(match)]
    table = as_table(data, "the data", call.formula.response_columns, labels, phenotype_namer(candidates))
    # Whether `pi` is a column shows only now, but reading the table needed the formula.
    call = replace(call, formula=parse(formula, table.header))
    taken = Intake(call, table, candidates, covariates, by, family, threads)
    call = taken.call
    design = Design(call, taken.named, taken.table.frame.index[taken.kept], taken.base, taken.row).checked(taken.notes)
    design.bystanders = find_bystanders(taken.table, taken.kept, call.columns, taken.base.layout.columns)
    design.identities = Identities.of(taken.table, taken.kept, match, call.labels, taken.source, taken.matched)
    design.files = input_files(data, candidates, covariates)
    return design
