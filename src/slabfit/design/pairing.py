"""Pairing the rows of summary statistics with the variants of a panel or of a matrix of correlations."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from slabfit import limits
from slabfit.arrays import Flags, Ints
from slabfit.design.spectrum import Spectrum, spreads
from slabfit.exceptions import InputError
from slabfit.output import input_files
from slabfit.read.genotypes.alignment import align
from slabfit.read.genotypes.opening import Genotypes, genotypes, is_genotypes, is_prefix
from slabfit.read.genotypes.variants import FIELDS, Region, variant_table, with_distinct_names
from slabfit.read.summary.correlations import Correlations, read_correlations, require_signed
from slabfit.read.summary.statistics import alternatives, statistics_parts
from slabfit.wording import counted, listing

LEAST_MATCHED = 0.2
"""Where names do not confirm the matches, a smaller share of the shorter table may agree in position by chance."""
LEAST_SPREAD = 1e-8
ALLELES = ["effect_allele", "other_allele"]


class Paired(NamedTuple):
    """The variants that have both a statistic and correlations, in the correlations' order."""

    table: pd.DataFrame
    """As `statistics_parts` gives it, under distinct names and counting the panel's alleles. A panel's genotypes also
    give `panel frequency` and `panel spread`."""
    spectrum: Spectrum
    samples: int | None
    """Of a panel's genotypes."""
    notes: list[str]
    files: tuple[Path, ...]


def pair(stats: Any, ld: Any, columns: Any, region: Any) -> Paired:
    """The arguments are those of `fit_summary`."""
    region = None if region is None else Region.parse(region)
    rows = _Rows(stats, columns, region)
    if is_genotypes(ld) or is_prefix(ld):
        panel = genotypes(ld, region)
        table, spectrum = _with_genotypes(rows, panel)
        return Paired(table, spectrum, len(panel), [*panel.notes, *rows.notes], input_files(stats) + panel.files)
    table, spectrum = _with_matrix(rows, read_correlations(ld))
    return Paired(table, spectrum, None, rows.notes, input_files(stats, ld))


class _Rows:
    """The statistics that are still in, with each one's `place` among the correlations, and notes on the others."""

    table: pd.DataFrame

    def __init__(self, stats: Any, columns: Any, region: Region | None) -> None:
        self._stats, self._columns, self.region = stats, columns, region
        self.origin = str(stats) if isinstance(stats, str | os.PathLike) else "the statistics"
        self.notes: list[str] = []
        self.total = 0

    def read(self, near: Callable[[pd.DataFrame], Flags] | None, most: int, whole: bool = False) -> None:
        """Keep the rows that pass `near`, and count them all. Past `most`, only count."""
        kept, held, self.total = [], 0, 0
        for part in statistics_parts(self._stats, self._columns, None if whole else self.region):
            self.total += len(part)
            if held <= most:
                kept.append(part if near is None or _is_anonymous(part) else part[near(part)])
                held += len(kept[-1])
            if held > most and near is not None:
                raise _too_many(f"More than {most:,}")
        if not self.total:
            where = f" in the region {self.region}. Check the genome build" if self.region else " of an additive test"
            raise InputError(f"There is no variant of {self.origin}{where}.")
        self.table = pd.concat(kept)

    def leave_out(self, flags: Any, why: str) -> None:
        """Drop some rows, with a note."""
        if (flags := np.asarray(flags, dtype=bool)).any():
            names = [name for name in self.table.index[flags] if pd.notna(name)]
            self.notes.append(
                f"Left out {counted(int(flags.sum()), 'variant')} {why}{f': {listing(names)}' * bool(names)}."
            )
            self.table = self.table[~flags]
        if self.table.empty:
            raise InputError(f"No variant of {self.origin} is left. {' '.join(self.notes)}")

    def match(self, theirs: pd.DataFrame, origin: str) -> None:
        """Find the rows among the variants `theirs`, and make them count the same alleles."""
        self.read(_near(theirs), 4 * limits.SUMMARY_VARIANTS)
        if len(self.table) and _is_anonymous(self.table):
            if self.total != len(theirs):
                raise _wrong_size(self, len(theirs), origin)
            self.table = self.table.set_axis(theirs.index)
        ours = _likest(self.table, theirs)
        _require_same_build(ours, theirs, self.origin, origin)
        blind = bool(ours[ALLELES].isna().all(axis=None) or theirs[ALLELES].isna().all(axis=None))
        unknown = dict.fromkeys(ALLELES * blind)
        found = align(ours.assign(**unknown), theirs.assign(**unknown))
        named = (found.places >= 0) & (ours.index.to_numpy(object) == theirs.index.to_numpy(object)[found.places])
        matched = int(np.count_nonzero((found.places >= 0) | found.doubtful))
        if not matched or (2 * named.sum() < matched < LEAST_MATCHED * min(self.total, len(theirs))):
            raise InputError(
                f"Of the {counted(self.total, 'variant')} of {self.origin}, {matched:,} are in {origin} by ID or by "
                "position, with the same alleles. Check that both cover the region, on the same genome build."
            )
        swapped = found.swapped
        self.table = ours.assign(place=found.places, swapped=swapped, flipped=found.flipped, named=named)
        self.table["z"] = np.where(swapped, -ours["z"], ours["z"])
        self.table["frequency"] = np.where(swapped, 1 - ours["frequency"], ours["frequency"])
        self.leave_out(found.doubtful, "of A/T or C/G, whose strand is in doubt")
        self.table = self.table[self.table["place"] >= 0]
        if absent := self.total - matched:
            self.notes.append(f"Left out {counted(absent, 'variant')} that {origin} lacks, or has with other alleles.")
        self.drop_empty()
        self.leave_out(self.table.duplicated(["place", "z"]), "listed again with the same statistic")
        self.leave_out(self.table.duplicated("place", keep=False), "listed more than once, with other statistics")
        if unused := len(theirs) - len(self.table):
            self.notes.append(f"Left out {counted(unused, 'variant')} of {origin} with no statistic to use.")
        self.table = self.table.sort_values("place")

    def drop_empty(self) -> None:
        """And refuse too many of the others."""
        self.leave_out(self.table["z"].isna(), "with no usable statistic")
        if len(self.table) > limits.SUMMARY_VARIANTS:
            raise _too_many(f"{len(self.table):,}")

    @property
    def places(self) -> Ints:
        return self.table["place"].to_numpy(np.int64)


def _with_genotypes(rows: _Rows, panel: Genotypes) -> tuple[pd.DataFrame, Spectrum]:
    rows.match(panel.variants, panel.origin)
    rows.table["panel spread"] = spreads(panel.choose(rows.places))
    rows.leave_out(rows.table["panel spread"] < LEAST_SPREAD, "that the panel has only one genotype of")
    table, panel = rows.table, panel.choose(rows.places)
    rows.notes[:0] = _alignment_notes(table)
    own, theirs = table.index, panel.variants.index
    unusable = own.isna() | own.duplicated(keep=False) | (own.isin(theirs) & (own != theirs))
    table = table.assign(**{name: panel.variants[name].array for name in FIELDS})
    table["panel frequency"] = panel.frequency
    return table.set_axis(pd.Index(np.where(unusable, theirs, own), name="candidate")), Spectrum.of_genotypes(panel)


def _with_matrix(rows: _Rows, matrix: Correlations) -> tuple[pd.DataFrame, Spectrum]:
    size = len(matrix.values)
    if matrix.names is not None:
        nothing = np.full(size, None)
        rows.match(variant_table(matrix.names, nothing, np.zeros(size), nothing, nothing), matrix.origin)
    else:
        # Its rows are those of the statistics: of the region, or else all of them.
        rows.read(None, size)
        if rows.total < size and rows.region is not None:
            rows.read(None, size, whole=True)
        if rows.total != size:
            raise _wrong_size(rows, size, matrix.origin)
        rows.table = rows.table.assign(place=np.arange(size))
    if rows.region is not None:
        if rows.table["position"].isna().all() or rows.table["chromosome"].isna().all():
            raise InputError(f"A region needs chromosomes and positions, which are not in {rows.origin}. Leave it out.")
        rows.table = rows.table[rows.region.require(rows.table, rows.origin)]
    rows.drop_empty()
    rows.leave_out(~matrix.varying[rows.places], "with no correlations")
    table, r = rows.table, matrix.among(rows.places)
    require_signed(r, table["z"].to_numpy(), matrix.origin)
    if table["effect_allele"].notna().any():
        rows.notes.append(f"The correlations in {matrix.origin} are taken to count the statistics' effect alleles.")
    sited = table["position"].notna() & table["chromosome"].notna()
    names = np.where(table.index.notna(), table.index, np.where(sited, ".", [f"x{j}" for j in rows.places]))
    if not sited.all():
        repeated = pd.Index(names).duplicated(keep=False) & ~sited
        names = np.where(repeated, [f"{name}:{j + 1}" for name, j in zip(names, rows.places, strict=True)], names)
    return with_distinct_names(table.set_axis(names)), Spectrum.of_matrix(r, matrix.origin)


def _is_anonymous(variants: pd.DataFrame) -> bool:
    return bool(variants.index.isna().all() and variants["position"].isna().all())


def _names(variants: pd.DataFrame) -> list[Any]:
    return [variants.index, *(variants[name] for name in alternatives(variants, "variant"))]


def _positions(variants: pd.DataFrame) -> list[Any]:
    return [variants[name] for name in ("position", *alternatives(variants, "position"))]


def _near(theirs: pd.DataFrame) -> Callable[[pd.DataFrame], Flags]:
    """A test that passes the rows that share a name or a position with one of `theirs`."""
    names, sites = theirs.index.unique(), pd.Index(theirs["position"].dropna().unique().to_numpy(np.int64))

    def near(part: pd.DataFrame) -> Flags:
        found = [names.get_indexer(pd.Index(own, dtype=object)) for own in _names(part)]
        found += [sites.get_indexer(pd.Index(own.to_numpy(np.int64, na_value=0))) for own in _positions(part)]
        return np.max(found, axis=0) >= 0

    return near


def _likest(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """With those of its columns of IDs and of positions that agree best with `theirs`."""
    names = max(_names(ours), key=lambda own: own.isin(theirs.index).sum())
    position = max(_positions(ours), key=lambda own: own.isin(theirs["position"].dropna()).sum())
    return ours.assign(position=position.array).set_axis(pd.Index(np.asarray(names, dtype=object), dtype=object))


def _require_same_build(ours: pd.DataFrame, theirs: pd.DataFrame, origin: str, other: str) -> None:
    places = theirs.index.get_indexer(ours.index)
    here = ours["position"].to_numpy(np.int64, na_value=0)
    there = np.where(places >= 0, theirs["position"].to_numpy(np.int64, na_value=0)[places], 0)
    known = (here > 0) & (there > 0)
    if 2 * len(moved := np.flatnonzero(known & (here != there))) > known.sum():
        j = moved[0]
        raise InputError(
            f"{origin} and {other} seem to be on different genome builds: {ours.index[j]} is at {here[j]:,} in one and "
            f"{there[j]:,} in the other, and {len(moved):,} of {known.sum():,} variants differ so. Lift one over, or "
            'match by ID alone with columns={"position": None}.'
        )


def _alignment_notes(table: pd.DataFrame) -> list[str]:
    first = f"Matched {counted(len(table), 'variant')} to the panel"
    if renamed := int((~table["named"]).sum()):
        first += f", {renamed:,} of them by position"
    if table["effect_allele"].isna().all():
        return [f"{first}. The statistics name no alleles, so they are taken to count the panel's effect alleles."]
    turned = f"Turned the sign of {table['swapped'].sum():,}, whose alleles are the other way round there."
    notes = [f"{first}. {turned if table['swapped'].any() else 'None had to be turned.'}"]
    if flipped := int(table["flipped"].sum()):
        notes.append(f"Found {counted(flipped, 'variant')} on the other strand.")
    pairs = table["effect_allele"].fillna("").astype(str) + "/" + table["other_allele"].fillna("").astype(str)
    if symmetric := int(pairs.isin(["A/T", "T/A", "C/G", "G/C"]).sum()):
        notes.append(f"The strand of {counted(symmetric, 'variant')} of A/T or C/G cannot be told, and is taken as is.")
    return notes


def _wrong_size(rows: _Rows, size: int, origin: str) -> InputError:
    return InputError(
        f"There are {rows.total:,} variants in {rows.origin} and {size:,} in {origin}, and no names to match them by. "
        "Give the same variants in the same order, or name them on both sides."
    )


def _too_many(count: str) -> InputError:
    return InputError(
        f"{count} variants have both a statistic and correlations, and the limit for one locus is "
        f"{limits.SUMMARY_VARIANTS:,}. Choose a locus with region=."
    )
