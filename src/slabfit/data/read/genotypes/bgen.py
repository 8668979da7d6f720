"""BGEN, through the bgen package."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from slabfit.data.read.genotypes.ploidy import Dosages, copies_by_genotype
from slabfit.data.read.genotypes.readers import GenotypeReader, Site, library, unused_index
from slabfit.data.read.genotypes.samples import bgen_samples
from slabfit.data.read.genotypes.variants import Region

_library = partial(library, "bgen", "BGEN files", "bgen")
# Beside max(), SQLite gives the other columns of the row that has the maximum.
_LAST_VARIANTS = """
    SELECT chromosome, position, rsid, count(*), max(file_start_position + size_in_bytes) AS end_offset
    FROM Variant GROUP BY chromosome ORDER BY end_offset
"""


class BgenReader(GenotypeReader):
    """Counts each allele but the last, which PLINK writes as the reference."""

    def __init__(self, path: Path) -> None:
        listed = path.with_suffix(".sample")
        index = path.with_name(path.name + ".bgi")
        self.files = (path, *filter(Path.is_file, (listed, index)))
        with self._opened() as file:
            own_ids = file.samples if file.header.has_sample_ids else None
            self.samples, self.notes = bgen_samples(path, listed, own_ids, file.header.nsamples)
            self._indexed = _indexed_chromosomes(file, path, index) if index.is_file() else None
        if index.is_file() and self._indexed is None:
            self.notes += (unused_index(index, path),)

    def _opened(self) -> Any:
        return _library().BgenReader(str(self.files[0]), delay_parsing=True)

    def chromosomes(self) -> Iterator[str]:
        if self._indexed is not None:
            yield from self._indexed
            return
        # The library's own list would come from any index that is there.
        with self._opened() as file:
            yield from (variant.chrom for variant in file)

    def sites(self, region: Region | None = None) -> Iterator[Site]:
        with self._opened() as file:
            for variant in file if region is None else self._within(file, region):
                name = variant.rsid if variant.rsid not in ("", ".") else variant.varid
                *counted, last = variant.alleles
                for k, allele in enumerate(counted):
                    yield Site(name, variant.chrom, variant.pos, allele, last, partial(_dosages, variant, k))

    def _within(self, file: Any, region: Region) -> Iterator[Any]:
        start, end = region.ends
        names = region.spellings(dict.fromkeys(self.chromosomes()))
        if self._indexed is not None:
            return (variant for name in names for variant in file.fetch(name, start, end))
        return (variant for variant in file if variant.chrom in names and start <= variant.pos <= end)


def _indexed_chromosomes(file: Any, path: Path, index: Path) -> list[str] | None:
    """None unless the index is this file's: by its count, its end, and the first and each chromosome's last variant."""

    def finds(chromosome: str, position: int, rsid: str) -> bool:
        fetched = file.fetch(chromosome, position, position)
        return (chromosome, position, rsid) in [(variant.chrom, variant.pos, variant.rsid) for variant in fetched]

    try:
        with closing(sqlite3.connect(index)) as database:
            rows = database.execute(_LAST_VARIANTS).fetchall()
        if not rows or sum(row[3] for row in rows) != file.header.nvariants or rows[-1][4] != path.stat().st_size:
            return None
        first = next(file)
        if finds(first.chrom, first.pos, first.rsid) and all(finds(*row[:3]) for row in rows):
            return [row[0] for row in rows]
    except (sqlite3.Error, ValueError, IndexError, OverflowError, TypeError):
        pass  # The index is damaged, or points between variants.
    return None


def _dosages(variant: Any, allele: int) -> Dosages:
    chances = variant.probabilities
    ploidies = variant.ploidy
    alleles = len(variant.alleles)
    copies = np.full(len(ploidies), np.nan)
    for ploidy in range(max(int(ploidies.min()), 1), int(ploidies.max()) + 1):
        alike = ploidies == ploidy
        if not alike.any():
            continue
        if variant.is_phased:
            weights = np.tile(np.arange(alleles) == allele, ploidy).astype(np.float64)
        else:
            weights = copies_by_genotype(allele, alleles, ploidy)
        np.copyto(copies, chances[:, : len(weights)] @ weights, where=alike)
    copies, ploidy = Dosages.of(copies, ploidies)
    return Dosages(copies.round(6).clip(0, ploidy), ploidy)
