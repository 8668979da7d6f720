"""Pairing the rows of summary statistics with the variants of a panel's genotypes."""

from functools import partial

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.wording import counted
from slabfit.data.design.spectrum import Spectrum, correlations, spreads
from slabfit.data.design.summary.frequencies import MOST_MINOR, compare_frequencies, settle_frequencies
from slabfit.data.design.summary.linkage import likeliest_signs, strongest
from slabfit.data.design.summary.rows import LocusRows, has_alleles, without_alleles
from slabfit.data.design.variants import frequencies_at
from slabfit.data.read.genotypes.alignment import Alignment, align
from slabfit.data.read.genotypes.opening import Genotypes
from slabfit.data.read.genotypes.variants import FIELDS
from slabfit.data.read.summary.alleles import Grounds

LEAST_SPREAD = 1e-8


def pair_with_panel(rows: LocusRows, panel: Genotypes) -> tuple[pd.DataFrame, Spectrum]:
    """The rows in the panel's order and counting its alleles, and their correlations."""
    rows.read_near(panel.variants, panel.shared_ids, panel.origin)
    if not has_alleles(panel.variants):
        rows.table = without_alleles(rows.table)
    is_confirmed = _settle_alleles(rows, panel)
    rows.place(_align(rows.table, panel, by_frequency=True), panel.variants, panel.shared_ids, panel.origin)
    rows.table["panel spread"] = spreads(panel.choose(rows.places))
    is_constant = rows.table["panel spread"] < LEAST_SPREAD
    rows.leave_out(is_constant, "that the panel has only one genotype of", "constant in the panel")
    rows.notes[:0] = [*_alignment_notes(rows.table), *_doubts(rows, is_confirmed)]

    table = rows.table
    panel = panel.choose(rows.places)
    swapped = table["swapped"].to_numpy()
    table = table.assign(**{name: panel.variants[name].array for name in FIELDS})
    table["z"] = np.where(swapped, -table["z"], table["z"])
    table["frequency"] = np.where(swapped, 1 - table["frequency"], table["frequency"])
    table["panel frequency"] = panel.frequency
    own = table.index
    theirs = panel.variants.index
    unusable = own.isna() | own.duplicated(keep=False) | (own.isin(theirs) & (own != theirs))
    return table.set_axis(pd.Index(np.where(unusable, theirs, own), name="candidate")), Spectrum.of_genotypes(panel)


def _align(table: pd.DataFrame, panel: Genotypes, *, by_frequency: bool) -> Alignment:
    if not has_alleles(table):
        return align(table, without_alleles(panel.variants))
    if not by_frequency or "listed frequency" not in table:
        return align(table, panel.variants, panel.shared_ids)
    listed = table["listed frequency"]
    # Frequencies that never pass a half may be the minor alleles', whatever their name.
    overrule = bool((listed > MOST_MINOR).any())
    ours = table.assign(frequency=listed)
    frequencies = partial(frequencies_at, panel)
    return align(ours, panel.variants, panel.shared_ids, frequencies, overrule=overrule)


def _settle_alleles(rows: LocusRows, panel: Genotypes) -> bool:
    """Let the panel check which allele the effects count. Returns whether its frequencies bore that out."""
    found = _align(rows.table, panel, by_frequency=False)
    if "flip" in rows.table:
        _settle_flips(rows, panel, found)
    is_in_name = rows.reading.alleles.grounds is Grounds.IN_NAME and has_alleles(rows.table)
    if is_in_name and _counts_the_panels(rows, panel, found):
        rows.table = without_alleles(rows.table)
        found = _align(rows.table, panel, by_frequency=False)
    is_confirmed = False
    if "listed frequency" in rows.table:
        theirs = frequencies_at(panel, found.places[found.plain])
        theirs = np.where(found.swapped[found.plain], 1 - theirs, theirs)
        likeness = compare_frequencies(rows.table["listed frequency"].to_numpy()[found.plain], theirs)
        is_confirmed = settle_frequencies(rows, likeness)
    if has_alleles(rows.table) and not is_confirmed:
        _require_effect_allele(rows, panel, found)
    return is_confirmed


def _likeliest(rows: LocusRows, panel: Genotypes, found: Alignment, signs: list[Floats]) -> int:
    """Of some ways to turn the rows' z-scores towards the panel's alleles."""
    z = np.where(found.places >= 0, rows.table["z"], np.nan)
    some = _varying(panel, found.places, strongest(z))
    if len(some) < 2:
        return 0
    return likeliest_signs(z[some], correlations(panel.choose(found.places[some])), [own[some] for own in signs])


def _varying(panel: Genotypes, places: Ints, some: Ints) -> Ints:
    return some[spreads(panel.choose(places[some])) >= LEAST_SPREAD] if len(some) else some


def _settle_flips(rows: LocusRows, panel: Genotypes, found: Alignment) -> None:
    """The column speaks of a matrix. Beside a panel, the alleles say all, unless the correlations show otherwise."""
    flips = rows.table["flip"].to_numpy()
    if not flips.any():
        return
    signs = np.where(found.swapped, -1.0, 1.0)
    if _likeliest(rows, panel, found, [signs, np.where(flips, -signs, signs)]):
        rows.table = rows.table.assign(z=np.where(flips, -rows.table["z"], rows.table["z"]))
        rows.notes.append(f"Turned the sign of {counted(int(flips.sum()), 'variant')}, as the column flip says.")
    else:
        rows.notes.append("The column flip is not used, since the alleles are aligned to the panel's.")


def _counts_the_panels(rows: LocusRows, panel: Genotypes, found: Alignment) -> bool:
    """Whether statistics count the panel's effect alleles, rather than the last allele in their names."""
    by_name = np.where(found.swapped, -1.0, 1.0)
    by_panel = np.ones(len(found.places))
    if not found.swapped.any():
        return False
    if rows.reading.is_series and _has_the_panels_names(rows, panel):
        return not _likeliest(rows, panel, found, [by_panel, by_name])
    return bool(_likeliest(rows, panel, found, [by_name, by_panel]))


def _has_the_panels_names(rows: LocusRows, panel: Genotypes) -> bool:
    return bool(rows.table.index.isin(panel.variants.index).mean() > 0.5)


def _require_effect_allele(rows: LocusRows, panel: Genotypes, found: Alignment) -> None:
    """Refuse where two readings give opposite effects, and nothing speaks for one."""
    alleles = rows.reading.alleles
    taken = alleles.description(turned=False)
    other = alleles.description(turned=True)
    is_opposite = (found.places >= 0).any() and found.swapped[found.places >= 0].all()
    may_count_the_panels = alleles.grounds is Grounds.IN_NAME and is_opposite and _has_the_panels_names(rows, panel)
    if alleles.grounds is Grounds.GUESSED or may_count_the_panels:
        raise InputError(
            f"Nothing in {rows.origin} says which allele the effects count. If it is {taken}, give "
            f"{alleles.argument(turned=False)}. If it is {other}, give {alleles.argument(turned=True)}."
        )


def _doubts(rows: LocusRows, is_confirmed: bool) -> list[str]:
    """On an effect allele that only custom speaks for."""
    alleles = rows.reading.alleles
    if not has_alleles(rows.table):
        hint = (
            f" If their names end in the effect allele, give {alleles.argument(turned=False)}." if alleles.ids else ""
        )
        return [f"The statistics name no effect alleles, so they are taken to count the panel's.{hint}"]
    if is_confirmed or alleles.grounds not in (Grounds.NUMBERED, Grounds.IN_NAME):
        return []
    return [
        f"The effects are taken to count {alleles.description(turned=False)}. If they count "
        f"{alleles.description(turned=True)}, their signs are reversed: give {alleles.argument(turned=True)}."
    ]


def _alignment_notes(table: pd.DataFrame) -> list[str]:
    first = f"Matched {counted(len(table), 'variant')} to the panel"
    if renamed := int((~table["named"]).sum()):
        first += f", {renamed:,} of them by position"
    if not has_alleles(table):
        return [f"{first}."]
    turned = f"Turned the sign of {table['swapped'].sum():,}, whose alleles are the other way round there."
    notes = [f"{first}. {turned if table['swapped'].any() else 'None had to be turned.'}"]
    if flipped := int(table["flipped"].sum()):
        notes.append(f"Found {counted(flipped, 'variant')} on the other strand.")
    if settled := int(table["settled"].sum()):
        notes.append(f"Frequencies settled the strand of {counted(settled, 'variant')} of A/T or C/G.")
    pairs = table["effect_allele"].fillna("").astype(str) + "/" + table["other_allele"].fillna("").astype(str)
    if symmetric := int((pairs.isin(["A/T", "T/A", "C/G", "G/C"]) & ~table["settled"]).sum()):
        notes.append(f"The strand of {counted(symmetric, 'variant')} of A/T or C/G cannot be told, and is taken as is.")
    return notes
