"""The checked design: a formula applied to a table and its candidates."""

import copy
import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.output import input_files
from slabfit.base.record import Record
from slabfit.base.wording import counted, listing
from slabfit.data.design import state as saved
from slabfit.data.design.bends import WIDTH, Bends, Bent, without_bends
from slabfit.data.design.bystanders import Bystander, find_bystanders
from slabfit.data.design.candidates import Candidates, RowNamer, measure
from slabfit.data.design.checks import check
from slabfit.data.design.encoder import Encoder
from slabfit.data.design.factors import Factor
from slabfit.data.design.intake import Call, Intake
from slabfit.data.design.kinship.building import relate
from slabfit.data.design.kinship.identities import Identities
from slabfit.data.design.kinship.relationship import Relationship
from slabfit.data.design.kinship.state import relationship_state, restore_relationship
from slabfit.data.design.learned import Learned
from slabfit.data.design.new_rows import named_columns, open_new
from slabfit.data.design.pairs import Paired, Pairs, weighted_means
from slabfit.data.design.problem import Problem
from slabfit.data.design.rows import KinRows, Matrix, Rows
from slabfit.data.design.summaries import ColumnSummaries, template_of
from slabfit.data.design.twins import first_twins
from slabfit.data.design.units import Units
from slabfit.data.formula.expression import CONSTANTS
from slabfit.data.formula.parse import parse
from slabfit.data.read.formats import as_table
from slabfit.data.read.genotypes.opening import genotypes, is_genotypes
from slabfit.data.read.genotypes.ploidy import ploidies
from slabfit.data.read.genotypes.variants import FIELDS
from slabfit.data.read.matching import id_columns, phenotype_namer
from slabfit.data.read.sources import require_candidates
from slabfit.data.read.stack import Stack, batches
from slabfit.data.read.table import Header, row_label

MOST_CORRELATED = 256
ROW = "row"
"""In `(1 | row)` it numbers the rows, unless the table has such a column."""
NO_ROWS = (
    "This needs the fitted rows, and the fit was saved without them. fit.update(data=..., candidates=...) fits the "
    "same again from the data. To keep the rows, save with data=True, or give --keep-data."
)


class Design(Problem):
    """The fitted rows, what their columns are, and how to encode other rows alike.

    Attributes:
        named: The named columns, with `Intercept` first if there is one. `named_terms` has each one's term.
        covariates: The columns that `covariates=` made named terms of.
        labels: What 0, 1 and so on stand for in `rows.y`, if the response or the event holds labels.
        has_ordered_labels: Whether they are the user's ordered categories.
        terms: The formula, parsed.
        selects: Whether the formula has a `.`.
        mean: Each candidate's.
        indicators: The names of the candidates of `.` that stand for a level of a text column.
        bystanders: For the checks: columns that might group or order the rows. Subsets and loaded fits have none.
        has_own_candidates: Whether they are columns of the data, which a formula could name.
        identities: What tells the rows' samples apart. Nor do they have that.
        kinship: How the rows are related, if the model has a K.
        template: A table with the types and the levels of the named columns: the fitted one, if there are rows.
        summaries: What stands for the rows, if there are none.
    """

    bystanders: tuple[Bystander, ...] = ()
    has_own_candidates: bool = False
    identities: Identities | None = None
    kinship: Relationship | None = None
    counts: Floats | None = None
    """How many rows each stands for, if `mean` and `sd` allow for that."""
    mean: Floats

    def __init__(
        self,
        call: Call,
        table: pd.DataFrame,
        index: pd.Index,
        base: Candidates,
        row: RowNamer,
        summaries: ColumnSummaries | None = None,
        bends: Bends | Ints | None = None,
    ) -> None:
        """With `summaries`, the table is only a template, and the design has no rows.

        For `s(.)`, `bends` are those that were learned, or the columns to learn them for; by default, all that suit.
        """
        formula = call.formula
        self._call = call
        self._base = base
        self.template = table
        self.summaries = summaries
        self._encoder = Encoder(formula, table, call.weights, row, summaries.learned if summaries else Learned())
        self._encoder.pairs = pairs = Pairs.of(base.layout, formula) if formula.pairs else None
        self.terms = formula
        self.formula, self.intercept, self.selects = formula.text, formula.named.intercept, bool(formula.dots)
        self.covariates = call.covariates
        self.responses = tuple(response.name for response in formula.responses)
        self.labels: tuple[str, ...] = self._encoder.responses.labels
        self.has_ordered_labels = self._encoder.responses.ordered
        self.named = self._encoder.named.names
        self.named_terms = self._encoder.named.terms
        self.smooths, self.groups, self.measured = formula.smooths, tuple(self._encoder.groupings), formula.measured
        self._rows = None if summaries else self._encoder.rows(table, index, base.matrix, base.mean, row)
        if pairs and self._rows is not None and (counts := self._rows.counts) is not None:
            self._encoder.learned.weighted_mean = weighted_means(base.matrix, base.mean, counts)
            self._rows = self._encoder.rows(table, index, base.matrix, base.mean, row)
        if formula.curves:
            learned = bends if isinstance(bends, Bends) else Bends.learn(base, self.rows.counts, bends)
            self._encoder.bends = learned
            if learned and self._rows is not None:
                self._rows = replace(self._rows, candidates=Bent(self._rows.candidates, learned))
        p = len(base.mean)
        self.complete = self.has_rows and base.matrix.stack.holds(np.arange(p))
        suffixes = [f":{multiplier.name}" if multiplier else "" for multiplier in self._encoder.multipliers]
        require_candidates(p * len(suffixes))
        self.candidates = tuple(name + suffix for suffix in suffixes for name in base.layout.names)
        self.singles = len(self.candidates)
        self.candidates += tuple(pairs.names(base.layout)) if pairs else ()
        self.candidates += tuple(self.bends.names(base)) if self.bends else ()
        like_product = pairs and any(":" in name for name in base.layout.names)
        like_bend = self.bends and any(name.startswith("s(") for name in base.layout.names)
        if any(suffixes) or like_product or like_bend:
            Header(list(self.candidates), "the candidates").require_distinct()
        self.indicators = set()
        if base.layout.levels or base.layout.flagged:
            self.indicators = set(base.layout.names) - set(base.layout.columns)
        self.factors = {
            column + suffix: tuple(number * p + j for j in positions)
            for number, suffix in enumerate(suffixes)
            for column, positions in base.layout.factors.items()
        }
        for name, numbers in pairs.factors(base.layout).items() if pairs and self.factors else ():
            self.factors[name] = tuple((self.singles + numbers).tolist())

    @property
    def bends(self) -> Bends | None:
        """Those of `s(.)`, if the formula has it."""
        return self._encoder.bends

    @cached_property
    def bend_columns(self) -> Ints:
        count = WIDTH * len(self.bends or ())
        return np.arange(len(self.candidates) - count, len(self.candidates)).reshape(-1, WIDTH)

    @cached_property
    def curves(self) -> dict[str, tuple[int, ...]]:
        if self.bends is None:
            return {}
        names = self._base.layout.names
        found = {name: (j,) for j, name in enumerate(names) if name not in self.indicators}
        pairs = zip(self.bends.columns.tolist(), self.bend_columns[:, 0].tolist(), strict=True)
        return found | {names[line]: (line, bend) for line, bend in pairs}

    @property
    def has_rows(self) -> bool:
        """False for a fit that was saved without them."""
        return self._rows is not None

    @property
    def rows(self) -> Rows:
        """The fitted rows."""
        if self._rows is None:
            raise InputError(NO_ROWS)
        return self._rows

    def require_rows(self) -> None:
        """Refuse a design that was saved without them."""
        if not self.has_rows:
            raise InputError(NO_ROWS)

    def require_complete(self) -> None:
        """Refuse to refit without all the candidates."""
        self.require_rows()
        if not self.complete:
            raise InputError(
                "This fit was saved with only the candidates that it used, because the matrix is large, so it "
                "cannot be refitted as it is. Use update(data=..., candidates=...)."
            )

    def unit_columns(self, matrix: Matrix, units: Units, leaders: Ints, effects: Floats) -> Floats:
        """(len(leaders), rows), centred: a candidate's own column, or the sum of a unit's times `effects`, (p,)."""
        values = matrix.take(leaders) - self.mean[leaders, None]
        for place in np.flatnonzero(np.isin(leaders, units.wide)):
            parts = batches(units.columns(int(leaders[place])), matrix.shape[0])
            values[place] = sum(effects[some] @ (matrix.take(some) - self.mean[some, None]) for some in parts)
        return values

    def unit_vectors(self, units: Units, leaders: Ints, effects: Floats) -> Floats:
        values = self.unit_columns(self.rows.candidates, units, leaders, effects)
        return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-300)

    def first_twins(self, units: Units) -> Ints:
        matrix = without_bends(self.rows.candidates)
        first = first_twins(matrix, self.mean, self.sd[: self.unbent], self.singles, units.wide)
        return np.append(first, self.bend_columns)

    def fits_in(self, size: int) -> bool:
        if not self.complete:
            return False
        matrix = self.rows.candidates.base
        n, p = matrix.shape
        if 8 * n * p <= size:
            return True
        blocks = (matrix.take(columns) for columns in batches(np.arange(p), n))
        return n * p <= size and all(np.array_equal(cells, cells.clip(-128, 127).round()) for cells in blocks)

    def with_rows(self, rows: Rows) -> Self:
        """A copy in which other rows stand for the fitted ones."""
        design = copy.copy(self)
        design._rows = rows
        return design

    @property
    def later_files(self) -> Sequence[str]:
        return self.kinship.home if self.kinship else ()

    @property
    def sample_count(self) -> int:
        return self.summaries.rows if self.summaries else len(self.rows)

    @property
    def response_sd(self) -> Floats:
        """(responses,)."""
        return self.summaries.response_sd if self.summaries else np.nanstd(self.rows.y, axis=0)

    def group_counts(self, columns: Collection[str]) -> dict[str, int]:
        """The number of groups of each random-effect term, and in each of the errors' grouping `columns`."""
        if self.summaries:
            return self.summaries.group_counts
        counts = {group.name: len(group.levels) for group in self.groups}
        return counts | {name: self.rows.table[name].nunique() for name in columns}

    def base_correlations(self, columns: Ints) -> Floats:
        """Among some columns of `.`."""
        if self.summaries:
            return self.summaries.correlations_of(columns)
        values = self._base.matrix.take(columns)
        values -= values.mean(axis=1, keepdims=True)
        values /= np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-300)
        return values @ values.T

    def without_samples(self, needed: Ints, groups: Collection[str], ids: Collection[str]) -> "Design":
        """A design that can encode new rows, and holds nothing of any fitted one.

        `needed` are the candidates that predictions read, the most used first. `groups` are the errors' grouping
        columns, and `ids` any further ones that tell samples apart.
        """
        call = self._call
        n = self.sample_count
        used = pd.unique(self.parents(needed).T.ravel())
        correlated = np.sort(used[: min(n // 2, MOST_CORRELATED)])
        summaries = ColumnSummaries(
            rows=n,
            response_sd=self.response_sd,
            group_counts=self.group_counts(groups),
            polygenic_variance=self._polygenic_variance,
            correlated=correlated,
            correlations=self.base_correlations(correlated),
            learned=self._encoder.learned.without_samples(n),
        )
        hidden = {*call.formula.group_columns, *groups, *ids} - set(call.formula.predictor_columns)
        template = template_of(self.rows.table, hidden)
        call = replace(call, subjects={by: pd.DataFrame(columns=own.columns) for by, own in call.subjects.items()})
        base = self._base.without_samples(np.sort(used))
        bends = None if self.bends is None else self.bends.only(used)
        design = Design(call, template, template.index, base, partial(row_label, template.index), summaries, bends)
        design.mean = self.mean
        design.sd = self.sd
        design.notes = self.notes
        return design

    @property
    def _polygenic_variance(self) -> float | None:
        if self.summaries:
            return self.summaries.polygenic_variance
        return None if self.kinship is None else float(self.kinship.values.sum() / len(self.kinship.sample))

    def checked(self, notes: list[str]) -> Self:
        """Measure the candidates, and refuse rows that cannot inform the model."""
        base = self._base
        multipliers = self._encoder.multipliers
        self.mean = np.tile(base.mean, len(multipliers))
        self.sd = np.tile(base.matrix.sd, len(multipliers))
        products = np.flatnonzero(np.repeat([multiplier is not None for multiplier in multipliers], len(base.mean)))
        self.mean[products], sd = measure(self.rows.candidates.take, products, len(self.rows))
        self.sd[products] = np.where((self.sd[products] == 0) & self.intercept, 0, sd)
        if isinstance(matrix := without_bends(self.rows.candidates), Paired):
            mean, sd = matrix.moments()
            self.mean = np.append(self.mean, mean)
            self.sd = np.append(self.sd, sd)
        if self.bends is not None:
            self.mean = np.append(self.mean, np.zeros(self.bend_columns.size))
            self.sd = np.append(self.sd, self.bends.sd)
            notes = [*notes, *self.bends.notes(base)]
        check(self.rows, self._encoder)
        constant = [self.candidates[j] for j in np.flatnonzero(self.sd[: self.singles] == 0)]
        note = f"Left out {counted(len(constant), 'constant candidate')} (probability 0): {listing(constant)}."
        self.notes = (*notes, *self._call.formula.notes, *base.notes, *[note] * bool(constant))
        return self

    @property
    def variants(self) -> pd.DataFrame | None:
        """By candidate, if they are genotypes: what each is or is a product of, and its effect allele's frequency.

        The row of a product of two, or of a bend, is empty.
        """
        if (variants := self._base.layout.variants) is None:
            return None
        described = variants[FIELDS].assign(frequency=self._base.mean / ploidies(variants))
        repeated = described.iloc[np.arange(self.singles) % len(variants)]
        names = pd.Index(self.listed_names, name="candidate")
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

    def with_kinship(self, kinship: Relationship | None) -> Self:
        """A copy with this K, or none."""
        design = copy.copy(self)
        design.kinship = kinship
        if self.has_rows:
            design._rows = replace(self.rows, kin=kinship and kinship.rows)
        return design

    def encode(
        self,
        new: Any,
        candidates: Any = None,
        *,
        covariates: Any = None,
        needed: Ints | None = None,
        unrelated: bool = False,
    ) -> Rows:
        """Encode new rows, with their separate `candidates` if they have any. A row is refused, never dropped.

        Responses, weights, groups, the error models' columns and candidates that are not `needed` may be absent.
        `unrelated` rows are of no fitted group, and have no fitted relative.
        """
        call = self._call
        if unrelated:
            call = replace(call, subjects={by: values.iloc[:0] for by, values in call.subjects.items()})
        table, source, rows = open_new(call, new, candidates, covariates, self._base.layout, self.template)
        small = named_columns(call, table, self.template, call.formula.predictor_columns)
        columns = self._base_columns(needed)
        markers = self.kinship.markers if self.kinship and not unrelated else None
        if markers is not None and markers.columns is not None:
            columns = np.union1d(columns, markers.columns)
        base = self._base.encode(source, rows, columns, table.row)
        encoded = self._encoder.rows(small, table.frame.index, base, self._base.mean, table.row)
        if unrelated:
            return self._as_unrelated(encoded)
        if self.kinship is None:
            return encoded
        identities = Identities.of(table, np.arange(len(table)), self._call.match, self._call.uses, source, rows)
        return replace(encoded, kin=self.kinship.encode(identities, base.stack))

    def _as_unrelated(self, rows: Rows) -> Rows:
        n = len(rows)
        rows = replace(rows, groups=tuple(replace(group, level=np.full(n, -1)) for group in rows.groups))
        if (variance := self._polygenic_variance) is None:
            return rows
        loadings = np.zeros((1, len(self.kinship.values) if self.kinship else 0), np.float32)
        return replace(rows, kin=KinRows(loadings, np.array([variance]), np.zeros(n, np.int64)))

    def encode_named(self, table: Any) -> Floats:
        """(rows, q): the named columns for a table that holds what they read."""
        new = as_table(table, "the table")
        required = {name for expression in self._call.formula.named.expressions for name in expression.columns}
        return self._encoder.named(named_columns(self._call, new, self.template, required), new.row)

    @property
    def base_mean(self) -> Floats:
        """The means of the columns of `.`."""
        return self._base.mean

    @property
    def two_levels(self) -> dict[str, int]:
        layout = self._base.layout
        if not layout.levels or () not in self.terms.dots:
            return {}
        places = zip(layout.columns, layout.starts.tolist(), strict=False)
        return {column: j for column, j in places if len(layout.levels.get(column, ())) == 2}

    def levels(self, column: str) -> list[str]:
        """Those of a text column among the candidates."""
        return self._base.layout.levels[column]

    @property
    def flags(self) -> tuple[Ints, Ints]:
        layout = self._base.layout
        blocks = len(layout.names) * np.arange(len(self._encoder.multipliers))[:, None]
        flags = blocks + layout.starts[-1] + np.arange(len(layout.flagged))
        return flags.ravel(), (blocks + layout.starts[list(layout.flagged)]).ravel()

    def parents(self, candidates: Ints) -> Ints:
        parents = np.tile(candidates % max(len(self._base.mean), 1), (2, 1))
        bent = candidates >= self.unbent
        if self.bends:
            parents[:, bent] = self.bends.columns[(candidates[bent] - self.unbent) // WIDTH]
        if pairs := self._encoder.pairs:
            paired = (candidates >= self.singles) & ~bent
            numbers = candidates[paired] - self.singles
            parents[:, paired] = pairs.first[numbers], pairs.second[numbers]
        return parents

    def factor(self, name: str) -> Factor:
        columns = np.array(self.factors[name])
        sides = [np.arange(side[0], side[-1] + 1) for side in self.parents(columns)]
        if columns[0] >= self.singles:
            sd = self.sd[self.terms.dots.index(()) * len(self._base.mean) :]
            spread = math.prod(sd[side[0]] for side in sides if len(side) == 1)
            return Factor(columns, tuple(side for side in sides if len(side) > 1), spread)
        multiplier = self._encoder.multipliers[columns[0] // len(self._base.mean)]
        return Factor(columns, (sides[0],), multiplier.sd if multiplier else 1.0)

    def subset(self, positions: Ints) -> "Design":
        """Some rows as a design of their own, with the same candidates, learning nothing from the rest."""
        table, index, stack, row = self._pick(positions)
        base = Candidates.learn(self._base.layout, stack, row, 1, impute=self._base.imputer is not None)
        bends = None if self.bends is None else self.bends.columns
        design = Design(self._call, table, index, base, row, bends=bends).checked([])
        return design.with_kinship(self.kinship and self.kinship.subset(positions))

    def held_out(self, positions: Ints, trained: "Design") -> Rows:
        """Some rows, encoded as new rows for `trained`, which is a `subset` of this design."""
        table, index, stack, row = self._pick(positions)
        base = trained._base.fill(lambda _: stack, self._base_columns(None), row)
        rows = trained._encoder.rows(table, index, base, trained._base.mean, row)
        return replace(rows, kin=self.kinship and trained.kinship and self.kinship.held_out(positions, trained.kinship))

    def to_state(self, keep: Ints | None) -> Record:
        call = self._call
        frame = saved.frame_state(self.template, self.rows.index if self.has_rows else self.template.index)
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
            "summaries": self.summaries and saved.summaries_state(self.summaries),
        }
        own = {
            "formula": self.formula,
            "pairs": self.terms.pairs,
            "bends": None if self.bends is None else self.bends.only(self._base_columns(keep)),
            "mean": self.mean,
            "sd": self.sd,
            "notes": list(self.notes),
        }
        return Record("design", **own, **frame, **parts)

    @classmethod
    def from_state(cls, state: Record) -> Self:
        """The formula is checked and applied to the stored table afresh."""
        (table, index) = saved.restore_frame(state)
        given = state["call"]
        subjects = {by: pd.DataFrame.set_axis(*saved.restore_frame(part)) for by, part in state["subjects"]}
        formula = parse(state["formula"], table, pairs=state["pairs"])
        call = Call(formula, given["weights"], tuple(given["uses"]), given["match"], given["missing"], subjects)
        call = call.with_covariates(given["covariates"])
        summaries = state["summaries"] and saved.restore_summaries(state["summaries"])
        base = saved.restore_candidates(state["candidates"], 0 if summaries else len(table))
        design = cls(call, table, index, base, partial(row_label, index), summaries, state["bends"])
        design.mean, design.sd, design.notes = state["mean"], state["sd"], tuple(state["notes"])
        return design.with_kinship(state["kinship"] and restore_relationship(state["kinship"]))

    def _base_columns(self, candidates: Ints | None) -> Ints:
        """The columns of `.` that some candidates are, or are products of."""
        p = len(self._base.mean)
        return np.arange(p) if candidates is None else np.unique(self.parents(np.asarray(candidates, np.int64)))

    def _pick(self, positions: Ints) -> tuple[pd.DataFrame, pd.Index, Stack, RowNamer]:
        if self.has_rows and not self.complete:
            raise InputError("A saved fit keeps only the candidates that it used. Fit again from the data.")
        table = self.rows.table.iloc[positions].reset_index(drop=True)
        index = self.rows.index[positions]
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
    cases: bool | None = None,
    classes: bool | None = None,
    threads: int | None = None,
) -> Design:
    """Apply a formula to data, as `fit` does.

    `uses` are the error models' columns, and `by` their groups. `cases` says whether the response is of cases and
    controls, and `classes` whether it is of classes, if the user has said.
    """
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
    if ROW in call.formula.group_columns and not table.has(ROW):
        table = table.numbered(ROW)
    taken = Intake(call, table, candidates, covariates, by, cases, classes, threads)
    call = taken.call
    design = Design(call, taken.named, taken.table.frame.index[taken.kept], taken.base, taken.row).checked(taken.notes)
    design.bystanders = find_bystanders(taken.table, taken.kept, call.columns, taken.base.layout.columns)
    design.identities = Identities.of(taken.table, taken.kept, match, call.labels, taken.source, taken.matched)
    design.has_own_candidates = taken.source is taken.table
    design.files = input_files(data, candidates, covariates)
    return design
