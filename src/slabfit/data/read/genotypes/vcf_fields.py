"""Dosages from the fields `GT`, `GP`, `HDS` and `DS` of a record of a VCF or BCF, which cyvcf2 has parsed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import comb
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from slabfit.base.arrays import Flags, Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.wording import listing
from slabfit.data.read.genotypes.ploidy import DIPLOID, Dosages, copies_by_genotype
from slabfit.data.read.genotypes.readers import Site, library
from slabfit.data.read.genotypes.variants import may_be_haploid

NUMERIC_FIELDS = ("DS", "HDS", "GP")
_GENOTYPE_FIELDS = frozenset(("GT", *NUMERIC_FIELDS))
_NOT_CALLED, _PAST_THE_END = -1, -2
"""In cyvcf2's array of alleles: a dot, and a place that a call of lower ploidy does not have."""
_DOT_BITS = 0x7F800001
"""The NaN with which htslib marks a dot among floats. Another one marks the places past the end of a cell."""
_ROUNDING = 0.01

cyvcf2 = partial(library, "cyvcf2", "VCF and BCF files", "vcf")


@dataclass(slots=True)
class VcfRecord:
    """A record whose samples' cells are parsed only on demand."""

    name: str
    chromosome: str
    position: int
    reference: str
    alternatives: Sequence[str]
    fields: Sequence[str]
    parse: Callable[[], Any]
    """Gives cyvcf2's `Variant`."""


def record_sites(records: Iterable[VcfRecord], path: Path, samples: int) -> Iterator[Site]:
    """One for each alternative allele. Records of which none has genotypes are refused."""
    has_genotypes = False
    other_fields: dict[str, None] = {}
    for record in records:
        if not has_genotypes:
            has_genotypes = not _GENOTYPE_FIELDS.isdisjoint(record.fields)
            other_fields |= dict.fromkeys(record.fields)
        for allele, letters in enumerate(record.alternatives, start=1):
            dosages = partial(_dosages, record, allele, path, samples)
            yield Site(record.name, record.chromosome, record.position, letters, record.reference, dosages)
    if other_fields and not has_genotypes:
        raise InputError(
            f"{path} has no genotypes: its records have the FORMAT {listing(list(other_fields))}, and none of GT, DS, "
            "HDS and GP. Call the genotypes first, as with bcftools call."
        )


class _Copies(NamedTuple):
    """What one field says, by sample. Where `copies` is NaN, `ploidy` is at most a guess."""

    copies: Floats
    ploidy: Ints

    def over(self, fallback: "_Copies") -> "_Copies":
        """These, and the fallback's for the samples that these lack."""
        lacking = np.isnan(self.copies)
        if not lacking.any():
            return self
        copies = np.where(lacking, fallback.copies, self.copies)
        return _Copies(copies, np.where(lacking, fallback.ploidy, self.ploidy))


class _FieldError(ValueError):
    """What is wrong with a record, as a sentence whose subject it is."""


def _dosages(record: VcfRecord, allele: int, path: Path, samples: int) -> Dosages:
    """Each sample's from the first of `DS`, `HDS`, `GP` and `GT` that it has."""
    try:
        return _from_fields(record, allele, samples)
    except _FieldError as error:
        raise InputError(f"The record at {record.chromosome}:{record.position} of {path} {error}") from None


def _from_fields(record: VcfRecord, allele: int, samples: int) -> Dosages:
    variant = record.parse()
    alleles = 1 + len(record.alternatives)
    numbers = {field: _numbers(variant, field) for field in NUMERIC_FIELDS if field in record.fields}
    has_calls = _has_calls(variant, record.fields)
    found = _calls(variant, allele, alleles) if has_calls else _Copies(np.full(samples, np.nan), np.zeros(samples, int))
    if "GP" in numbers:
        found = _probabilities(numbers["GP"], allele, alleles).over(found)
    if "HDS" in numbers and alleles == 2:
        found = _haplotype_dosages(numbers["HDS"], found).over(found)
    if "DS" in numbers and len(numbers["DS"]) == alleles - 1:
        doses = _plain(numbers["DS"][allele - 1])
        found = _Copies(doses, _ploidy_of_doses(doses, found, record.chromosome)).over(found)
    if numbers:
        _require_range(found)
    if not has_calls and np.isnan(found.copies).all():
        _require_empty(numbers)
    return Dosages.of(*found)


def _numbers(variant: Any, field: str) -> np.ndarray:
    """(values, samples), in single precision and with htslib's own NaNs."""
    values = variant.format(field, float)
    if values is None:
        # A BCF has the type that its header declares. Among integers, a dot and the end of a cell are the least.
        whole = variant.format(field, int)
        if whole is None:
            raise _FieldError(f"has a {field} that the header does not declare as a Float. Correct its ##FORMAT line.")
        values = np.where(whole < -(2**30), np.nan, whole).astype(np.float32)
    return np.ascontiguousarray(values.T)


def _plain(values: np.ndarray) -> Floats:
    with np.errstate(invalid="ignore"):  # htslib's NaNs are signalling ones.
        return values.astype(np.float64)


def _has_calls(variant: Any, fields: Sequence[str]) -> bool:
    if "GT" not in fields[1:]:
        return "GT" in fields
    # Cells may leave out their last fields. Asked for a GT that every cell has left out, htslib ends the process.
    place = fields.index("GT")
    return any(cell.split(":")[place] != "." for cell in str(variant).rstrip().split("\t")[9:])


def _calls(variant: Any, allele: int, alleles: int) -> _Copies:
    """`GT`. A call that is half missing is missing."""
    codes = np.ascontiguousarray(variant.genotype.array()[:, :-1].T)  # The last column is the phase.
    if codes.max() >= alleles:
        raise _FieldError(f"has a call of allele {codes.max()}, which its ALT does not list. Correct it.")
    ploidy = (codes != _PAST_THE_END).sum(axis=0)
    copies = (codes == allele).sum(axis=0, dtype=np.float64)
    copies[(codes == _NOT_CALLED).any(axis=0) | (ploidy == 0)] = np.nan
    return _Copies(copies, ploidy)


def _probabilities(values: np.ndarray, allele: int, alleles: int) -> _Copies:
    """`GP`: one for each genotype, so that their number gives the ploidy."""
    chances = _plain(values)
    counts = (~np.isnan(chances)).sum(axis=0)
    copies = np.full(len(counts), np.nan)
    ploidies = np.zeros(len(counts), int)
    for ploidy in range(1, len(chances)):
        genotypes = comb(alleles + ploidy - 1, ploidy)
        if genotypes > len(chances):
            break
        # Before version 4.3, GP could be on the Phred scale. Then it does not sum to 1.
        fits = (counts == genotypes) & (np.abs(chances[:genotypes].sum(axis=0) - 1) < 2 * _ROUNDING)
        if fits.any():
            expected = copies_by_genotype(allele, alleles, ploidy) @ chances[:genotypes]
            copies = np.where(fits, np.minimum(expected, ploidy), copies)
            ploidies[fits] = ploidy
    return _Copies(copies, ploidies)


def _haplotype_dosages(values: np.ndarray, known: _Copies) -> _Copies:
    """`HDS`: one for each haplotype. A dot among them is a missing one, unless the call shows that it only pads."""
    doses = _plain(values)
    ploidy = (~np.isnan(doses)).sum(axis=0)
    has_dot = (values.view(np.int32) == _DOT_BITS).any(axis=0)
    whole = (ploidy > 0) & (~has_dot | (ploidy == known.ploidy))
    return _Copies(np.where(whole, np.nansum(doses, axis=0), np.nan), ploidy)


def _ploidy_of_doses(doses: Floats, known: _Copies, chromosome: str) -> Ints:
    """What each sample's `DS` is out of, which only the other fields can say."""
    highest = max(known.ploidy.max(), DIPLOID)
    if known.ploidy.min() == highest:
        return known.ploidy
    # PLINK 2 writes a dot for each allele of an uncertain call. Others write `.` or `./.` whatever the ploidy.
    called = ~np.isnan(known.copies)
    plausible = [*np.unique(known.ploidy[called]), *([1] if may_be_haploid(chromosome) else [])]
    ploidy = np.where(np.isin(known.ploidy, plausible), known.ploidy, highest)
    haploid: Flags = ploidy == 1
    above_one = haploid & (doses > 1 + _ROUNDING)
    if (above_one & called).any():
        ploidy[haploid] = DIPLOID  # The program has doubled the haploid dosages already.
    elif above_one.any():
        ploidy[haploid & ~called] = highest
    return ploidy


def _require_range(found: _Copies) -> None:
    outside = (found.copies < 0) | (found.copies > found.ploidy + _ROUNDING)
    if outside.any():
        sample = outside.argmax()
        raise _FieldError(
            f"has the dosage {found.copies[sample]:.4g}, which is not between 0 and the ploidy of "
            f"{found.ploidy[sample]}. Correct it, or add a GT that shows the ploidy."
        )


def _require_empty(numbers: dict[str, np.ndarray]) -> None:
    """Of a record that gave no dosage."""
    needs = {
        "DS": "one value for each ALT allele",
        "HDS": "one ALT allele, and a value for each haplotype",
        "GP": "a probability for each genotype, which sum to 1",
    }
    for field, values in numbers.items():
        if (_plain(values) > 0).any():
            raise _FieldError(f"has no GT, and its {field} cannot be used: that needs {needs[field]}. Correct it.")
