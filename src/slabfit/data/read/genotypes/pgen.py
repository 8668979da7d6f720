"""PLINK 2: a `.pgen` with its `.pvar` and `.psam`, through pgenlib."""

import os
import struct
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from slabfit.base.exceptions import InputError
from slabfit.data.read.genotypes.ploidy import Dosages
from slabfit.data.read.genotypes.readers import GenotypeReader, Site, beside, library
from slabfit.data.read.genotypes.samples import plink_samples
from slabfit.data.read.genotypes.variants import Region

_library = partial(library, "pgenlib", "PLINK 2 files", "plink")

_MAGIC = b"\x6c\x1b"
_HEADER = struct.Struct("<2sBIIB")
"""The magic number, the storage mode, the numbers of variants and of samples, and the widths of what follows."""
_BED_MODE, _INDEXED_MODE = 0x01, 0x10
_BLOCK = 2**16
"""The variants that share an offset in the header."""
_NOT_ONE_SET = "They are not of one PLINK set."


class PgenReader(GenotypeReader):
    """Counts each alternative allele."""

    def __init__(self, path: Path) -> None:
        _library()
        self.files = (path, beside(path, ".pvar", ".pvar.zst", ".bim"), beside(path, ".psam", ".fam"))
        self.samples = plink_samples(self.files[2])
        self._variant_count = self._checked_header()

    def _checked_header(self) -> int | None:
        """Returns the number of variants, unless the file is a `.bed`, which does not give it."""
        path, _, psam = self.files
        with path.open("rb") as file:
            header = file.read(_HEADER.size).ljust(_HEADER.size)
            magic, mode, variants, samples, widths = _HEADER.unpack(header)
            if magic != _MAGIC:
                raise InputError(f"{path} is not a PLINK 2 .pgen of genotypes.")
            if mode == _BED_MODE:
                return None
            if mode == _INDEXED_MODE and not _records_add_up(file, variants, widths):
                raise self._damaged("its records do not add up to its size")
        if samples != len(self.samples):
            raise InputError(f"{psam} has {len(self.samples):,} samples, and {path} has {samples:,}. {_NOT_ONE_SET}")
        return variants

    def _damaged(self, sign: str) -> InputError:
        return InputError(f"{self.files[0]} is damaged or cut short: {sign}. Copy or write it again.")

    def sites(self, region: Region | None = None) -> Iterator[Site]:
        pgen, pvar = self.files[:2]
        with _library().PvarReader(os.fsencode(pvar)) as listed:
            count = listed.get_variant_ct()
            if self._variant_count not in (None, count):
                raise InputError(
                    f"{pvar} has {count:,} variants, and {pgen} has {self._variant_count:,}. {_NOT_ONE_SET}"
                )
            with _library().PgenReader(os.fsencode(pgen), len(self.samples), pvar=listed) as calls:
                yield from self._sites(listed, calls, region)

    def _sites(self, listed: Any, calls: Any, region: Region | None) -> Iterator[Site]:
        chromosomes = [listed.get_variant_chrom(j).decode() for j in range(listed.get_variant_ct())]
        wanted = set(chromosomes if region is None else region.spellings(set(chromosomes)))
        start, end = (region or Region("")).ends
        for j, chromosome in enumerate(chromosomes):
            if chromosome in wanted and start <= (position := max(listed.get_variant_pos(j), 0)) <= end:
                name = listed.get_variant_id(j).decode()
                reference, *others = (listed.get_allele_code(j, k).decode() for k in range(listed.get_allele_ct(j)))
                for k, allele in enumerate(others, start=1):
                    yield Site(name, chromosome, position, allele, reference, partial(self._dosages, calls, j, k))

    def _dosages(self, calls: Any, variant: int, allele: int) -> Dosages:
        copies = np.empty(len(self.samples), np.float32)
        try:
            calls.read_dosages(variant, copies, allele)
        except RuntimeError:
            raise self._damaged(f"variant {variant + 1:,} cannot be read") from None
        if copies.max() > 2:
            raise self._damaged(f"variant {variant + 1:,} has a dosage above 2")
        copies[copies < 0] = np.nan
        return Dosages(copies)


def _records_add_up(file: BinaryIO, variants: int, widths: int) -> bool:
    """Whether the lengths in the header lead from each block of records to the next, and to the end of the file.

    pgenlib trusts them, and corrupts its memory when it takes other bytes for a record.
    """
    if widths & 0x08:  # The format reserves these widths.
        return True
    type_bits = 8 if widths & 0x04 else 4
    length_bytes = 1 + (widths & 0x03)
    allele_bytes = widths >> 4 & 0x03
    flag_bits = 1 if widths >> 6 == 3 else 0
    sizes = [min(_BLOCK, variants - first) for first in range(0, variants, _BLOCK)]
    file_size = os.fstat(file.fileno()).st_size
    if variants * length_bytes > file_size:
        return False
    offsets = [int.from_bytes(file.read(8), "little") for _ in sizes]
    for size, start, end in zip(sizes, offsets, [*offsets[1:], file_size], strict=False):
        file.read(-(-size * type_bits // 8))
        digits = np.frombuffer(file.read(size * length_bytes), np.uint8)
        file.read(size * allele_bytes + -(-size * flag_bits // 8))
        total = sum(int(digits[place::length_bytes].sum()) << 8 * place for place in range(length_bytes))
        if start + total != end:
            return False
    return True
