"""Tables of log Bayes factors: the eQTL Catalogue's, FinnGen's, and `Fit.signals`. A file is read in parts."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

from slabfit.base.exceptions import InputError
from slabfit.base.output import input_files
from slabfit.base.wording import listing
from slabfit.colocalisation.sides import Side, TraitSignals
from slabfit.data.read.cells import as_text, require_numbers
from slabfit.data.read.formats import as_parts
from slabfit.data.read.genotypes.variants import FIELDS, Region, variant_table
from slabfit.data.read.summary.names import alleles_in, sites_in
from slabfit.data.read.table import Table, fold

TEXTS = {
    "name": ("variant", "rsid", "v", "variant_id", "candidate", "snp", "id"),
    "trait": ("molecular_trait_id", "trait", "phenotype_id", "job"),
    "region": ("region",),
    "chromosome": ("chromosome", "chrom", "chr"),
    "effect_allele": ("effect_allele", "alt", "allele2"),
    "other_allele": ("other_allele", "ref", "allele1"),
}
NUMBERS = {"position": ("position", "pos"), "beta": ("beta",), "se": ("se",), "p": ("p", "pvalue")}
"""The columns that may hold each field, the best first. FinnGen's effects count `allele2`."""
FACTOR = re.compile(r"(?:lbf_variable|lbf|set|l)_?([0-9]+)|lbf|rest")
FLAT = 1e-3
"""SuSiE leaves an effect that it does not use with log Bayes factors of zero."""


class TableSide(Side):
    """A trait for each of the table's traits and regions."""

    def __init__(self, source: Any, title: str) -> None:
        self.title = title
        self.files = input_files(source)
        self._source = source
        self._traits: dict[int, TraitSignals] = {}
        spans = pd.concat([_spans(_identities(part)) for part in self._parts()])
        if spans.empty:
            raise InputError(f"The table {title} has no rows.")
        spans = spans.groupby(level=[0, 1, 2], sort=False).agg({"min": "min", "max": "max"}).reset_index("chromosome")
        spans.loc[spans.index.duplicated(keep=False), "chromosome"] = ""
        spans = spans[~spans.index.duplicated()]
        self._keys: list[tuple[str, str]] = spans.index.tolist()
        self.regions = [
            Region(chromosome, int(start), int(end)) if chromosome and pd.notna(start) else None
            for chromosome, start, end in spans.itertuples(index=False)
        ]
        self.has_jobs = any(map(any, self._keys))

    def expect(self, numbers: Collection[int]) -> None:
        wanted = {self._keys[number]: number for number in numbers}
        rows = defaultdict(list)
        for part in self._parts():
            identities = _identities(part)
            groups = identities.groupby(["trait", "region"], sort=False).indices
            if found := wanted.keys() & groups.keys():
                whole = pd.concat([identities, _numbers(part)], axis="columns")
                for key in found:
                    rows[key].append(whole.iloc[groups[key]])
        regions = Counter(trait for trait, _ in self._keys)
        for (trait, region), number in wanted.items():
            job = trait if trait and regions[trait] == 1 else f"{trait} {region}".strip()
            self._traits[number] = self._trait(job or None, pd.concat(rows[trait, region]))

    def trait(self, number: int) -> TraitSignals:
        return self._traits[number]

    def named(self, job: str | None) -> TraitSignals:
        return next(trait for trait in self._traits.values() if trait.job == job or not self.has_jobs)

    def _parts(self) -> Iterator[Table]:
        labels = [name for names in TEXTS.values() for name in names]
        return as_parts(self._source, f"the table {self.title}", [*labels, "lbf_variable1"], labels)

    def _trait(self, job: str | None, rows: pd.DataFrame) -> TraitSignals:
        factors = rows.filter(regex="^factor:").dropna(axis="columns", how="all")
        is_used = factors.abs().max() > FLAT
        factors = factors.loc[:, is_used]
        # A variant is listed again for each of its rsIDs.
        is_kept = (factors.notna().all(axis="columns") & ~rows.duplicated([*FIELDS, *factors, "key"])).to_numpy()
        rows = rows[is_kept]
        if (repeated := rows.duplicated([*FIELDS, "key"])).any():
            raise InputError(
                f"The table {self.title} lists {rows['name'][repeated].iloc[0]} twice, with other Bayes factors. "
                "If it has several traits, name them in a column trait."
            )
        alleles = alleles_in(rows["name"].to_numpy(object)).set_axis(rows.index)
        effect = rows["effect_allele"].fillna(alleles["last"].where(alleles["first"].notna()))
        other = rows["other_allele"].fillna(alleles["first"])
        variants = variant_table(rows["name"], rows["chromosome"], rows["position"], effect, other)
        names = [name.removeprefix("factor:") for name in factors]
        effects = rows.reindex(columns=[f"effect:{name}" for name in names]).to_numpy(float)
        directions = np.sign(np.nan_to_num(effects)).astype(np.int8)
        statistics = rows.filter(["beta", "se", "p"])
        return TraitSignals(job, variants, names, factors.to_numpy(float)[is_kept], directions, statistics)


def _column(part: Table, names: tuple[str, ...]) -> pd.Series | None:
    return next((part.named(name) for name in names if part.has(name)), None)


def _identities(part: Table) -> pd.DataFrame:
    """By row: `TEXTS`, the `position`, and a `key` that is its name unless its site and alleles identify it."""
    _signal_columns(part)
    found = {field: _column(part, names) for field, names in TEXTS.items()}
    if found["name"] is None and part.indexed and not isinstance(part.frame.index, pd.RangeIndex):
        found["name"] = pd.Series(part.frame.index)
    empty = pd.Series(None, range(len(part)), object)
    table = pd.DataFrame({field: empty if own is None else as_text(own) for field, own in found.items()}, dtype=object)
    position = _column(part, NUMBERS["position"])
    if position is not None:
        position = require_numbers(position, part)
        if (wrong := position.notna() & ~((position % 1 == 0) & (position.abs() < 2**62))).any():
            raise InputError(f"The position in {part.row(int(wrong.argmax()))} must be a whole number.")
    if position is None or found["chromosome"] is None:
        chromosomes, positions = sites_in(table["name"])
        table["chromosome"] = table["chromosome"].fillna(pd.Series(chromosomes))
        position = pd.Series(positions) if position is None else position
    table["position"] = position
    is_sited = table[["chromosome", "position"]].notna().all(axis="columns")
    if (is_lost := table["name"].isna() & ~is_sited).any():
        raise InputError(
            f"The variant in {part.row(int(is_lost.argmax()))} has neither a name nor a position. Give a column "
            "variant, or chromosome and position."
        )
    unnamed = table.loc[table["name"].isna(), ["chromosome", "position"]]
    table.loc[unnamed.index, "name"] = [f"{own}:{int(at)}" for own, at in unnamed.to_numpy()]
    table["key"] = table["name"].mask(is_sited & table["effect_allele"].notna(), "")
    return table.fillna({"trait": "", "region": ""})


def _spans(identities: pd.DataFrame) -> pd.DataFrame:
    """By trait, region and chromosome: the first and last positions."""
    groups = identities.fillna({"chromosome": ""}).groupby(["trait", "region", "chromosome"], sort=False)
    return groups.agg(min=("position", "min"), max=("position", "max"))


def _signal_columns(part: Table) -> dict[str, str | None]:
    """Each column of log Bayes factors, and the signal's number."""
    matches = {name: FACTOR.fullmatch(fold(name)) for name in part.header.names}
    if not any(matches.values()):
        raise InputError(
            f"No column of {part.header.origin} holds log Bayes factors, as lbf_variable1 or set1 would. Its columns "
            f"are {listing(part.header.names, 8)}. For association results, run fit_summary first."
        )
    return {name: found[1] for name, found in matches.items() if found}


def _numbers(part: Table) -> pd.DataFrame:
    """By row: `factor:` and, if known, `effect:` for each signal; and its own statistics."""
    columns = {field: _column(part, NUMBERS[field]) for field in ("beta", "se", "p")}
    for name, number in _signal_columns(part).items():
        columns[f"factor:{name}"] = part.named(name)
        columns[f"effect:{name}"] = _column(part, (f"mean{number}", "beta"))
    table = pd.DataFrame({field: require_numbers(own, part) for field, own in columns.items() if own is not None})
    if (wrong := np.isinf(table.filter(regex="^factor:").to_numpy(float)).any(axis=1)).any():
        raise InputError(f"A log Bayes factor in {part.row(int(wrong.argmax()))} is infinite. Correct it.")
    return table
