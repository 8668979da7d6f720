"""How a table of summary statistics is to be read. Its first rows settle that once, for all its parts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from slabfit.base.arrays import Flags, Floats
from slabfit.base.exceptions import InputError
from slabfit.data.read.genotypes.variants import variant_table
from slabfit.data.read.summary.alleles import AlleleColumns, find_alleles
from slabfit.data.read.summary.columns import EFFECTS, Roles, recognise, spare_columns
from slabfit.data.read.summary.fields import Fields
from slabfit.data.read.summary.frequencies import FrequencyColumn, find_frequencies, shares
from slabfit.data.read.summary.meaning import settle_meaning
from slabfit.data.read.summary.names import MOST_NAMES, alleles_in, share_with_alleles, sites_in
from slabfit.data.read.summary.rounding import Rounding
from slabfit.data.read.summary.traits import find_labels
from slabfit.data.read.summary.z_scores import Meaning, best_z
from slabfit.data.read.table import Table

ADDITIVE = ("ADD", "ADD-CONDTL")
"""The values of `TEST` that mark a variant's own effect. Other rows are those of covariates and interactions."""
ROUNDED = ("z", *EFFECTS, "se", "lower", "upper", "p", "log10p")
MOST_SPARE_IDS = 3


@dataclass(frozen=True)
class Reading:
    """All that the first rows showed.

    Attributes:
        optional: As in `Fields`, like `roles` and `rounding`.
        spare_ids: Unknown columns that may hold the variants' names, if no known one does.
        sited: The column of names that gives the positions, if no other does.
        stemmed: A column of names that end in alleles, such as `rs1_A`.
        labels: The columns that may tell traits apart, by their names in the parts.
        notes: Where the table was not read as its names say.
        is_series: Whether the user gave bare z-scores, by name.
    """

    origin: str
    roles: Roles
    optional: frozenset[str]
    rounding: dict[str, Rounding]
    meaning: Meaning
    alleles: AlleleColumns
    frequency: FrequencyColumn | None
    percentages: frozenset[str]
    spare_ids: tuple[str, ...]
    sited: str | None
    stemmed: str | None
    labels: dict[str, str]
    notes: tuple[str, ...]
    is_series: bool = False

    @classmethod
    def of(cls, sample: Table, given: Mapping[str, str | None], index: list[str]) -> "Reading":
        """`given` is the user's `columns`, and `index` names the columns that were a frame's index."""
        roles = recognise(sample.header, given)
        if "variant" not in roles and "variant" not in given:
            roles |= _ids_in_index(sample, roles, index)
        has_more_than_p = any(role in roles for role in ("z", "se", "lower"))
        fields = Fields(sample, roles, frozenset({"p", "log10p", "flip"} if has_more_than_p else {"flip"}))
        is_additive = _is_additive(fields)
        if not is_additive.all():
            fields = Fields(some_rows(sample, is_additive), roles, fields.optional)
        fields, frequency, percentages, frequency_notes = find_frequencies(fields, given)
        with np.errstate(all="ignore"):
            fields, meaning, notes = settle_meaning(fields, given)
        if not _holds_flags(fields.numbers("flip")):
            fields = fields.without("flip")
        spare_ids = [] if "variant" in roles or "variant" in given else _spare_ids(fields)
        ids = roles.get("variant", spare_ids)
        alleles, allele_notes = find_alleles(fields, given)
        used = {alleles.effect, *alleles.others}
        return cls(
            origin=sample.header.origin,
            roles=fields.roles,
            optional=fields.optional,
            rounding={fields.name(role): Rounding.of(fields.numbers(role)) for role in ROUNDED if role in fields},
            meaning=meaning,
            alleles=alleles,
            frequency=frequency,
            percentages=percentages,
            spare_ids=tuple(spare_ids),
            sited=ids[0] if ids and "position" not in roles else None,
            stemmed=next((name for name in ids if _has_stems(fields.column_texts(name))), None),
            labels={key: name for key, name in find_labels(fields, given).items() if name not in used},
            notes=(*notes, *frequency_notes, *allele_notes),
        )

    def standardised(self, table: Table) -> pd.DataFrame:
        """The rows of additive tests, in the layout of `statistics_parts`."""
        fields = Fields(table, self.roles, self.optional, self.rounding)
        ids = fields.texts("variant")
        variants = variant_table(ids, *self._sites(fields, ids), *self.alleles.read(fields))
        with np.errstate(all="ignore"):
            columns: dict[str, Any] = best_z(fields, self.meaning)
        effective = 4 / (1 / fields.positive("cases") + 1 / fields.positive("controls"))
        columns["n"] = np.where(np.isnan(effective), fields.positive("n"), effective)
        columns |= {role: shares(fields, role, self.percentages) for role in ("frequency", "maf")}
        if self.frequency is not None:
            columns["listed frequency"] = shares(fields, self.frequency.role, self.percentages)
        columns["weight"] = fields.numbers("weight")
        if "flip" in fields:
            columns["flip"] = fields.numbers("flip") == 1
        for name in (*self.roles.get("variant", [])[1:], *self.spare_ids):
            columns[f"variant:{name}"] = fields.column_texts(name)
        if self.stemmed is not None:
            columns[f"variant:{self.stemmed} stem"] = alleles_in(fields.column_texts(self.stemmed))["stem"].to_numpy()
        for name in self.roles.get("position", [])[1:]:
            columns[f"position:{name}"] = pd.array(_positions(fields, name), dtype="Int64")
        columns |= {key: fields.column(name).array for key, name in self.labels.items()}
        variants = variants.assign(**columns)
        return variants[_is_additive(fields)] if "test" in fields else variants

    def _sites(self, fields: Fields, ids: np.ndarray) -> tuple[np.ndarray, Floats]:
        if "position" in fields:
            # pandas writes 1.0 once a column has had an empty cell.
            names = pd.Series(fields.texts("chromosome"), dtype=object).str.removesuffix(".0")
            return names.to_numpy(object), _positions(fields, fields.name("position"))
        # Meta-analyses often have only names such as 1:1026830:A:G.
        return sites_in(ids if "variant" in fields or self.sited is None else fields.column_texts(self.sited))


def some_rows(table: Table, rows: Any) -> Table:
    """By position or by flags."""
    return replace(table, frame=table.frame.iloc[rows], lines=None if table.lines is None else table.lines[rows])


def _is_additive(fields: Fields) -> Flags:
    return pd.Series(fields.texts("test"), dtype=object).fillna("ADD").str.upper().isin(ADDITIVE).to_numpy()


def _ids_in_index(sample: Table, roles: Roles, index: list[str]) -> Roles:
    """The level of the index that tells the most rows apart. R and pandas write one under no name."""
    fields = Fields(sample, roles)
    spare = spare_columns(sample.header, roles)
    levels = [name for name in index if name in spare and fields.column(name).dtype.kind not in "iu"]
    if "Unnamed: 0" in spare and fields.column("Unnamed: 0").dtype.kind not in "iuf":
        levels.append("Unnamed: 0")
    if len(index) > 1:
        levels = [name for name in levels if _could_be_ids(fields.column(name))]
    return {"variant": [max(levels, key=lambda name: fields.column(name).nunique())]} if levels else {}


def _spare_ids(fields: Fields) -> list[str]:
    spare = spare_columns(fields.table.header, fields.roles)
    return [name for name in spare if _could_be_ids(fields.column(name))][:MOST_SPARE_IDS]


def _could_be_ids(column: pd.Series) -> bool:
    """Whether it is text that is no number, no allele and no label of a few groups."""
    cells = pd.Series([cell for cell in column.tolist() if isinstance(cell, str)], dtype=object)
    if cells.empty or 10 * cells.nunique() < len(column):
        return False
    return bool(cells.str.fullmatch(r"(?i)[-+0-9.,e]+|[ACGT]+").mean() < 0.5)


def _has_stems(names: np.ndarray) -> bool:
    """Whether names end in alleles, after something other than a site."""
    return share_with_alleles(names) >= MOST_NAMES and not np.isfinite(sites_in(names)[1]).all()


def _holds_flags(values: Floats) -> bool:
    return bool(np.isin(values[np.isfinite(values)], (0, 1)).all() and np.isfinite(values).any())


def _positions(fields: Fields, name: str) -> Floats:
    values = fields.column_numbers(name)
    is_whole = (np.abs(values) < 2**53) & (values == values.round())
    wrong = np.flatnonzero(~np.isnan(values) & ~is_whole)
    if len(wrong):
        raise InputError(
            f"Column {name!r} should hold positions in base pairs, but {fields.table.row(wrong[0])} has "
            f'{values[wrong[0]]:g}. Correct it, or use columns={{"position": None}}.'
        )
    return values
