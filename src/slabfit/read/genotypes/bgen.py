"""BGEN, through the bgen package."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from slabfit.arrays import Floats
from slabfit.exceptions import InputError
from slabfit.read.genotypes.readers import Reader, Site, library, read_fields
from slabfit.read.genotypes.variants import Region

_library = partial(library, "bgen", "BGEN files", "bgen")


class BgenReader(Reader):
    """Counts each allele but the last, which PLINK writes as the reference. A haploid call counts twice."""

    def __init__(self, path: Path) -> None:
        listed, index = path.with_suffix(".sample"), path.with_name(path.name + ".bgi")
        self.files, self._indexed = (path, *filter(Path.is_file, (listed, index))), index.is_file()
        with _library().BgenReader(str(path)) as file:
            if listed.is_file():
                table = read_fields(listed, header=0).iloc[1:].reset_index(drop=True)
                ids = table.iloc[:, : 1 + ("ID_2" in table.columns.str.upper())]
                self.samples = ids.set_axis(["FID", "IID"][-ids.shape[1] :], axis="columns")
            elif file.header.has_sample_ids:
                self.samples = pd.DataFrame({"IID": file.samples}, dtype=object)
            else:
                raise InputError(f"{path} does not name its samples. Put {listed.name} in the same folder.")
            if len(self.samples) != (count := file.header.nsamples):
                raise InputError(f"{listed} has {len(self.samples):,} samples, and {path} has {count:,}.")

    def chromosomes(self) -> Iterator[str]:
        with _library().BgenReader(str(self.files[0])) as file:
            return iter(dict.fromkeys(file.chroms()))

    def sites(self, region: Region | None = None) -> Iterator[Site]:
        start, end = (region or Region("")).ends
        names = [] if region is None else region.spellings(self.chromosomes())
        with _library().BgenReader(str(self.files[0])) as file:
            fetched = (variant for name in names for variant in file.fetch(name, start, end))
            for variant in fetched if region is not None and self._indexed else file:
                if region is None or (variant.chrom in names and start <= variant.pos <= end):
                    name = variant.rsid if variant.rsid not in ("", ".") else variant.varid
                    *counted, last = variant.alleles
                    for k, allele in enumerate(counted):
                        yield Site(name, variant.chrom, variant.pos, allele, last, partial(_dosages, variant, k))


def _dosages(variant: Any, allele: int) -> Floats:
    chances, ploidy, count = variant.probabilities, variant.ploidy, len(variant.alleles)
    values = np.full(len(ploidy), np.nan)
    for copies in np.unique(ploidy[ploidy > 0]).tolist():
        if variant.is_phased:
            counts = np.tile(np.arange(count) == allele, copies)
        else:
            # The format lists genotypes in colexicographic order.
            genotypes = sorted(combinations_with_replacement(range(count), copies), key=lambda own: own[::-1])
            counts = np.array([genotype.count(allele) for genotype in genotypes])
        values[ploidy == copies] = chances[ploidy == copies, : len(counts)] @ (2 * counts / copies)
    return values.round(6).clip(0, 2)
