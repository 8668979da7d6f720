"""PLINK 2: a `.pgen` with its `.pvar` and `.psam`, through pgenlib."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from slabfit.arrays import Floats
from slabfit.exceptions import InputError
from slabfit.read.genotypes.readers import Reader, Site, beside, library, read_fields
from slabfit.read.genotypes.variants import Region

_library = partial(library, "pgenlib", "PLINK 2 files", "plink")


class PgenReader(Reader):
    """Counts each alternative allele."""

    def __init__(self, path: Path) -> None:
        _library()
        self.files = (path, beside(path, ".pvar", ".pvar.zst", ".bim"), beside(path, ".psam", ".fam"))
        self.samples = _samples(self.files[2])

    def sites(self, region: Region | None = None) -> Iterator[Site]:
        pgen, pvar = map(os.fsencode, self.files[:2])
        with (
            _library().PvarReader(pvar) as listed,
            _library().PgenReader(pgen, len(self.samples), pvar=listed) as calls,
        ):
            chromosomes = [listed.get_variant_chrom(j).decode() for j in range(listed.get_variant_ct())]
            wanted = set(chromosomes if region is None else region.spellings(set(chromosomes)))
            start, end = (region or Region("")).ends
            for j, chromosome in enumerate(chromosomes):
                if chromosome in wanted and start <= (position := max(listed.get_variant_pos(j), 0)) <= end:
                    name = listed.get_variant_id(j).decode()
                    reference, *others = (listed.get_allele_code(j, k).decode() for k in range(listed.get_allele_ct(j)))
                    for k, allele in enumerate(others, start=1):
                        yield Site(name, chromosome, position, allele, reference, partial(self._dosages, calls, j, k))

    def _dosages(self, calls: Any, variant: int, allele: int) -> Floats:
        values = np.empty(len(self.samples), np.float32)
        calls.read_dosages(variant, values, allele)
        values[values < 0] = np.nan
        return values


def _samples(path: Path) -> pd.DataFrame:
    """The header is the last line that starts with `#`. Without one, the columns are those of a `.fam`."""
    with path.open(encoding="utf-8-sig") as file:
        comments = next((number for number, line in enumerate(file) if not line.startswith("#")), 0)
    if comments == 0:
        return read_fields(path, usecols=[0, 1]).set_axis(["FID", "IID"], axis="columns")
    table = read_fields(path, skiprows=comments - 1, header=0).rename(columns=lambda name: name.lstrip("#"))
    if "IID" not in table:
        raise InputError(f"The header of {path} must start with #FID IID or #IID.")
    return table.filter(["FID", "IID"])
