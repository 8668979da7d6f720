"""Pairing the rows of summary statistics with those of a matrix of correlations, or with nothing."""

import numpy as np
import pandas as pd

from slabfit.base.arrays import Flags, Floats
from slabfit.base.exceptions import InputError
from slabfit.base.wording import counted
from slabfit.data.design.spectrum import Spectrum
from slabfit.data.design.summary.linkage import likeliest_signs, strongest
from slabfit.data.design.summary.rows import LocusRows, has_alleles, without_alleles
from slabfit.data.read.genotypes.alignment import align
from slabfit.data.read.genotypes.variants import FIELDS, chromosome_key, variant_table, with_distinct_names
from slabfit.data.read.summary.alleles import Grounds
from slabfit.data.read.summary.correlations import Correlations, require_signed
from slabfit.data.read.summary.names import MOST_NAMES, alleles_in, share_with_alleles, sites_in


def pair_with_matrix(rows: LocusRows, matrix: Correlations) -> tuple[pd.DataFrame, Spectrum]:
    """The rows in the matrix's order, and their correlations, which count the statistics' effect alleles."""
    if matrix.names is None:
        rows.read_in_order(len(matrix.values), matrix.origin)
    else:
        _match_labels(rows, matrix.names, matrix.origin)
    _keep_region(rows)
    rows.drop_empty()
    rows.leave_out(~matrix.varying[rows.places], "with no correlations", "no correlations")
    r = matrix.among(rows.places)
    signs = _settle_signs(rows, r, matrix.origin)
    require_signed(r, signs * rows.table["z"].to_numpy(), matrix.origin)
    r *= signs
    r *= signs[:, None]
    return _finished(rows), Spectrum.of_matrix(r, matrix.origin)


def without_partner(rows: LocusRows) -> tuple[pd.DataFrame, Spectrum]:
    """The rows of one locus as they are, and a spectrum that is empty."""
    rows.read_alone()
    _keep_region(rows)
    rows.drop_empty()
    if rows.table["chromosome"].dropna().map(chromosome_key).nunique() > 1:
        raise InputError(f"{rows.origin} has several chromosomes, and a fit is of one locus. Choose it with region=.")
    identities = rows.table[FIELDS].reset_index()
    is_known = (rows.table.index.notna() | rows.table["position"].notna()).to_numpy()
    again = identities.assign(z=rows.table["z"].to_numpy()).duplicated().to_numpy() & is_known
    rows.leave_out(again, "listed again with the same statistic", None)
    return _finished(rows), Spectrum(np.zeros(0), np.zeros((len(rows.table), 0)))


def _keep_region(rows: LocusRows) -> None:
    if rows.region is not None:
        if rows.table["position"].isna().all() or rows.table["chromosome"].isna().all():
            raise InputError(f"A region needs chromosomes and positions, which are not in {rows.origin}. Leave it out.")
        rows.table = rows.table[rows.region.require(rows.table, rows.origin)]


def _finished(rows: LocusRows) -> pd.DataFrame:
    table = rows.table
    if rows.reading.alleles.grounds in (Grounds.IN_NAME, Grounds.GUESSED):
        table = without_alleles(table)  # No panel has shown which of them the effects count.
    return _with_names(table)


def _match_labels(rows: LocusRows, labels: list[str], origin: str) -> None:
    """By the labels as they are; or by the IDs, sites and alleles in them, if that finds more."""
    nothing = np.full(len(labels), None)
    bare = variant_table(labels, nothing, np.zeros(len(labels)), nothing, nothing)
    bare = with_distinct_names(bare) if bare.index.has_duplicates else bare
    parsed, ids = _parsed_labels(bare)
    rows.read_near(parsed if ids else bare, ids, origin)
    found = align(without_alleles(rows.table), bare)
    if ids:
        ours = rows.table
        by_parts = align(ours, parsed, ids) if has_alleles(ours) else align(ours, without_alleles(parsed), ids)
        if np.count_nonzero((by_parts.places >= 0) | by_parts.doubtful) > np.count_nonzero(found.places >= 0):
            found = by_parts
        else:
            others = parsed["other_allele"].to_numpy(object)[found.places]
            counts = parsed["effect_allele"].to_numpy(object)[found.places]
            is_swapped = (ours["effect_allele"] == others) | (ours["other_allele"] == counts)
            found = found._replace(swapped=(found.places >= 0) & is_swapped.to_numpy())
    rows.place(found, parsed if ids else bare, ids, origin)
    rows.table["own label"] = rows.table.index == bare.index[rows.places]
    if ids and not has_alleles(rows.table):
        rows.notes.append(f"The statistics name no alleles, so they are taken to count those that {origin} does.")


def _parsed_labels(bare: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """The variants that labels such as `rs1_A` describe, and each label's ID. Without such labels, no IDs."""
    if share_with_alleles(bare.index) < MOST_NAMES:
        return bare, {}
    parts = alleles_in(bare.index)
    parsed = variant_table(bare.index, *sites_in(parts["stem"]), parts["last"], parts["first"])
    return parsed, dict(zip(bare.index, parts["stem"], strict=True))


def _settle_signs(rows: LocusRows, r: Floats, origin: str) -> Floats:
    """For each variant, -1 if the matrix counts its other allele. The correlations choose among what is said."""
    z = _settle_flips(rows, r)
    table = rows.table
    as_is = np.zeros(len(z), dtype=bool)
    choices: list[tuple[Flags, str]] = [(as_is, "")]
    if "swapped" in table and _is_mixed(table["swapped"].to_numpy()):
        by_labels = table["swapped"].to_numpy(), "by the alleles in its labels"
        # A label that is just the variant's name says less of what was counted.
        choices.insert(1 if table["own label"].all() else 0, by_labels)
    is_major = (table["frequency"] > 0.5).to_numpy()
    if _is_mixed(is_major):
        choices.append((is_major, "since the statistics show that it counts the minor alleles"))
    some = strongest(z)
    signs = [np.where(turned, -1.0, 1.0) for turned, _ in choices]
    best = likeliest_signs(z[some], r[np.ix_(some, some)], [own[some] for own in signs])
    turned, why = choices[best]
    if turned.any():
        count = min(int(turned.sum()), int((~turned).sum()))
        rows.notes.append(f"Turned the correlations of {counted(count, 'variant')} in {origin}, {why}.")
    elif has_alleles(table) and rows.reading.alleles.grounds is not Grounds.IN_NAME:
        rows.notes.append(f"The correlations in {origin} are taken to count the statistics' effect alleles.")
    alleles = rows.reading.alleles
    if alleles.grounds is Grounds.NUMBERED:
        rows.notes.append(f"The effects are taken to count {alleles.effect}.")
    elif alleles.grounds is Grounds.GUESSED:
        rows.notes.append(
            f"No column says which is the effect allele. Name it, as in {alleles.argument(turned=False)}."
        )
    return signs[best]


def _settle_flips(rows: LocusRows, r: Floats) -> Floats:
    """The z-scores, after FINEMAP's column `flip` unless the correlations show that it has been applied already."""
    z = rows.table["z"].to_numpy()
    if "flip" not in rows.table or not rows.table["flip"].any():
        return z
    flips = rows.table["flip"].to_numpy()
    some = strongest(z)
    if likeliest_signs(z[some], r[np.ix_(some, some)], [np.where(flips, -1.0, 1.0)[some], np.ones(len(some))]):
        rows.notes.append("The column flip is not used, since the statistics follow the correlations only without it.")
        return z
    rows.notes.append(f"Turned the sign of {counted(int(flips.sum()), 'variant')}, as the column flip says.")
    rows.table = rows.table.assign(z=np.where(flips, -z, z))
    return rows.table["z"].to_numpy()


def _is_mixed(turned: Flags) -> bool:
    """Turning every variant leaves the correlations as they are."""
    return bool(turned.any() and not turned.all())


def _with_names(table: pd.DataFrame) -> pd.DataFrame:
    places = table["place"].to_numpy(np.int64)
    sited = table["position"].notna() & table["chromosome"].notna()
    names = np.where(table.index.notna(), table.index, np.where(sited, ".", [f"x{j}" for j in places]))
    if not sited.all():
        repeated = pd.Index(names).duplicated(keep=False) & ~sited
        names = np.where(repeated, [f"{name}:{j + 1}" for name, j in zip(names, places, strict=True)], names)
    return with_distinct_names(table.set_axis(names))
