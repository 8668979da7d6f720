"""BCF, through cyvcf2."""

import struct
import warnings
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

import pandas as pd

from slabfit.base.exceptions import InputError
from slabfit.data.read.genotypes.readers import GenotypeReader, Site, unused_index
from slabfit.data.read.genotypes.tabix import index_files, opened_at, own_index
from slabfit.data.read.genotypes.variants import Region
from slabfit.data.read.genotypes.vcf_fields import VcfRecord, cyvcf2, record_sites

_RECORD_START = struct.Struct("<IIii")
"""The lengths of a record's two parts, which begin after them; its contig's number; and its position, from 0."""


class BcfReader(GenotypeReader):
    """Counts each alternative allele."""

    def __init__(self, path: Path) -> None:
        self.files = (path, *index_files(path))
        with self._opened() as file:
            self.samples = pd.DataFrame({"IID": file.samples}, dtype=object)
            self._contigs = [line["ID"] for line in file.header_iter() if line.type == "CONTIG"]
        self._index = own_index(path, self._positions, self._contigs)
        if self._index is None:
            self.notes = tuple(unused_index(index, path) for index in self.files[1:])

    @contextmanager
    def _opened(self) -> Generator[Any]:
        try:
            # An absolute path, since htslib would fetch a name that looks like an address.
            with closing(cyvcf2().VCF(str(self.files[0].absolute()))) as file:
                yield file
        except Exception as error:
            if type(error) is not Exception:  # Which is what cyvcf2 raises for a damaged record.
                raise
            raise self._damaged() from None

    def _damaged(self) -> InputError:
        return InputError(f"{self.files[0]} is damaged or cut short. Copy or write it again.")

    def chromosomes(self) -> Iterator[str]:
        return super().chromosomes() if self._index is None else iter(self._index.chunks)

    def sites(self, region: Region | None = None) -> Iterator[Site]:
        with self._opened() as file:
            if region is None:
                variants = file
            else:
                variants = self._scanned(file, region) if self._index is None else self._queried(file, region)
            yield from record_sites(map(_record, variants), self.files[0], len(self.samples))

    def _scanned(self, file: Any, region: Region) -> Iterator[Any]:
        start, end = region.ends
        wanted = set(region.spellings(self._contigs))
        return (variant for variant in file if variant.CHROM in wanted and start <= variant.POS <= end)

    def _queried(self, file: Any, region: Region) -> Iterator[Any]:
        """cyvcf2 ends a query silently at a damaged block. So it must pass the region's end or the last record."""
        assert self._index is not None
        file.set_index(str(self._index.path.absolute()))
        start, end = region.ends
        for name in region.spellings(self._index.chunks):
            reached = start - 1
            for variant in _from_position(file, name, start):
                reached = max(reached, variant.POS)
                if end < variant.POS:
                    break
                if start <= variant.POS:
                    yield variant
            if reached <= end and reached < self._last_position(name):
                raise self._damaged()

    def _last_position(self, name: str) -> int:
        assert self._index is not None
        records = self._positions(int(self._index.chunks[name].start[-1]))
        return max(position for _, position in takewhile(lambda record: record[0] == name, records))

    def _positions(self, offset: int) -> Generator[tuple[str, int]]:
        with opened_at(self.files[0], offset) as stream:
            while head := stream.read(_RECORD_START.size):
                shared, individual, contig, position = _RECORD_START.unpack(head)
                yield self._contigs[contig], position + 1
                stream.read(shared + individual - 8)


def _from_position(file: Any, chromosome: str, start: int) -> Iterator[Any]:
    variants = file(f"{chromosome}:{start}-" if start else chromosome)
    with warnings.catch_warnings(action="ignore"):  # That there is none.
        first = next(variants, None)
    if first is not None:
        yield first
        yield from variants


def _record(variant: Any) -> VcfRecord:
    alternatives = variant.ALT or ["."]
    fields = variant.FORMAT or ["."]
    return VcfRecord(variant.ID or ".", variant.CHROM, variant.POS, variant.REF, alternatives, fields, lambda: variant)
