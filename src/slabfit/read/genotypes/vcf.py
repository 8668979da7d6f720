"""VCF and BCF, through cyvcf2."""

import warnings
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from slabfit.arrays import Floats
from slabfit.exceptions import InputError
from slabfit.read.genotypes.readers import Reader, Site, library
from slabfit.read.genotypes.variants import Region

_ABSENT = -2
"""In cyvcf2's array of alleles: past the end of a call of lower ploidy. -1 is an allele that was not called."""

_library = partial(library, "cyvcf2", "VCF and BCF files", "vcf")


class VcfReader(Reader):
    """Counts each alternative allele: by `DS` if a record has it, else by `GP`, else by `GT`.

    As in PLINK, a haploid call counts twice. A call that is half missing is missing.
    """

    def __init__(self, path: Path) -> None:
        indexes = (path.with_name(path.name + suffix) for suffix in (".tbi", ".csi"))
        self.files = (path, *filter(Path.is_file, indexes))
        with self._opened() as file:
            self.samples = pd.DataFrame({"IID": file.samples}, dtype=object)

    @contextmanager
    def _opened(self) -> Generator[Any]:
        try:
            # An absolute path, since htslib would fetch a name that looks like an address.
            with closing(_library().VCF(str(self.files[0].absolute()))) as file:
                yield file
        except Exception as error:
            if type(error) is not Exception:  # Which is what cyvcf2 raises for a damaged record.
                raise
            raise InputError(f"Cannot read {self.files[0]}: {error}. It is damaged or cut short.") from None

    def _query(self, file: Any, chromosome: str, start: int, end: int) -> Iterator[Any]:
        records = file(f"{chromosome}:{max(start, 1)}-{end}" if start else chromosome)
        with warnings.catch_warnings(action="ignore"):  # That the region is empty.
            first = next(records, None)
        if first is not None:
            yield first
            yield from records

    def chromosomes(self) -> Iterator[str]:
        if len(self.files) == 1:
            yield from super().chromosomes()
            return
        with self._opened() as file:
            yield from (name for name in file.seqnames if next(self._query(file, name, 0, 0), None) is not None)

    def sites(self, region: Region | None = None) -> Iterator[Site]:
        start, end = (region or Region("")).ends
        with self._opened() as file:
            records, wanted = file, {}
            if region is not None and len(self.files) > 1:
                names = region.spellings(file.seqnames)
                records = (record for name in names for record in self._query(file, name, start, end))
            for record in records:
                if (chromosome := record.CHROM) not in wanted:
                    wanted[chromosome] = region is None or chromosome in region.spellings({chromosome, *_contigs(file)})
                if wanted[chromosome] and start <= record.POS <= end:
                    for k, allele in enumerate(record.ALT or ["."], start=1):
                        dosages = partial(_dosages, record, k, len(self.samples))
                        yield Site(record.ID or ".", chromosome, record.POS, allele, record.REF, dosages)


def _contigs(file: Any) -> list[str]:
    return [line["ID"] for line in file.header_iter() if line.type == "CONTIG"]


def _dosages(record: Any, allele: int, n: int) -> Floats:
    values, ploidy, fields = np.full(n, np.nan), np.full(n, 2), record.FORMAT
    if "GT" in fields:
        alleles = record.genotype.array()[:, :-1]
        called = (alleles != -1).all(axis=1) & (alleles[:, 0] != _ABSENT)
        ploidy = np.where(called, np.count_nonzero(alleles != _ABSENT, axis=1), 2)
        values = np.where(called, np.count_nonzero(alleles == allele, axis=1), np.nan)
    given = None
    if "DS" in fields and (doses := _numbers(record, "DS")).shape[1] == len(record.ALT):
        given = doses[:, allele - 1]
    elif "GP" in fields and len(record.ALT) == 1 and (chances := _numbers(record, "GP")).shape[1] == 3:
        # Before version 4.3, GP could be on the Phred scale. Then it does not sum to 1, and the calls are used.
        given = np.where(np.abs(chances.sum(axis=1) - 1) < 0.02, np.minimum(chances @ [0, 1, 2], 2), np.nan)
    if given is not None:
        values = np.where(np.isnan(given), values, given)
        ploidy = np.where(values > ploidy, 2, ploidy)  # Some programs have doubled a haploid dosage already.
    values = 2 * values / ploidy
    if np.any((values < 0) | (values > 2.01)):
        raise InputError(f"A dosage at {record.CHROM}:{record.POS} is not between 0 and 2. Correct the file.")
    return values


def _numbers(record: Any, field: str) -> Floats:
    if (values := record.format(field)).dtype.kind not in "fi":
        raise InputError(f"The header of the VCF does not declare {field} as a Float. Add its ##FORMAT line.")
    with np.errstate(invalid="ignore"):  # htslib marks an empty cell with a signalling NaN, or the least integers.
        return np.where(values < -(2**30), np.nan, values.astype(np.float64))
