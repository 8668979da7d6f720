"""PLINK 1: a `.bed`, which stays on the disk, with its `.bim` and `.fam`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from slabfit.base.arrays import Ints
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.data.read.genotypes.readers import Calls, GenotypeReader, beside, frequencies, is_common, read_fields
from slabfit.data.read.genotypes.samples import plink_samples
from slabfit.data.read.genotypes.variants import Region, variant_table
from slabfit.data.read.packed import Packed

MAGIC = b"\x6c\x1b\x01"
SMALL = 2**23
"""A file of no more bytes is copied, so that it may be replaced while a fit is in use."""
_PROBED, _TELLING = 200, 20
"""The most variants whose last bytes are checked against the `.fam`, and the fewest that can show a sample too many."""


class BedReader(GenotypeReader):
    """Counts the first allele of the `.bim`."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            if (magic := file.read(3)) != MAGIC:
                old = "is stored by sample: write it again with plink --make-bed"
                raise InputError(f"{path} {old if magic[:2] == MAGIC[:2] else 'is not a PLINK .bed of genotypes'}.")
        bim = beside(path, ".bim")
        fam = beside(path, ".fam")
        self.files = (path, bim, fam)
        require_memory(10 * bim.stat().st_size, f"the variants of {bim}")
        self.samples = plink_samples(fam)
        fields = read_fields(bim)
        if fields.shape[1] not in (5, 6) or (fields.iloc[:, -1] == "").any():
            raise InputError(f"Each line of {bim} must have a chromosome, an ID, cM, a position and two alleles.")
        position, first, second = (fields.iloc[:, j] for j in (-3, -2, -1))
        self._variants = variant_table(fields[1], fields[0], pd.to_numeric(position).astype(np.int64), first, second)
        n = len(self.samples)
        p = len(fields)
        if (size := path.stat().st_size) != (expected := len(MAGIC) + p * -(-n // 4)):
            raise InputError(
                f"{path} has {size:,} bytes, but the {n:,} samples of its .fam and the {p:,} variants of its .bim "
                f"need {expected:,}. It is cut short, or the three files are not of one PLINK set."
            )
        array = np.memmap(path, np.uint8, "r", len(MAGIC), (p, -(-n // 4)))
        array = np.asarray(array) if size > SMALL else np.frombuffer(array.tobytes(), np.uint8).reshape(array.shape)
        self._calls = Packed(array, n, np.arange(p))
        self._require_last_sample()

    def _require_last_sample(self) -> None:
        """A byte holds four samples, so the size allows a few more or fewer than the `.fam` lists. Spare bits are 0."""
        path, _, fam = self.files
        n = len(self.samples)
        p = len(self._variants)
        probed = np.arange(0, p, -(-p // _PROBED))
        last_bytes = self._calls.array[probed, -1]
        from_last_sample = last_bytes >> 2 * ((n - 1) % 4)
        remedy = "A line that is added to or removed from a .fam gives later samples the wrong calls. Restore it"
        if len(np.unique(from_last_sample >> 2)) > 1:
            raise InputError(f"{path} has calls of more samples than the {n:,} that {fam} lists. {remedy}.")
        # As calls, spare bits are two copies of the first allele. No sample has those everywhere if it is the rarer.
        is_blank = n % 4 != 1 and len(probed) >= _TELLING and not from_last_sample.any()
        if is_blank and frequencies(self._calls.choose(probed)).mean() < 0.45:
            raise InputError(f"{path} has calls of fewer samples than the {n:,} that {fam} lists. {remedy}.")

    def chromosomes(self) -> Iterator[str]:
        return iter(self._variants["chromosome"].unique())

    def count(self, most: int) -> int:
        return min(len(self._variants), most)

    def variants(self) -> pd.DataFrame:
        return self._variants

    def read(self, region: Region | None, names: set[str] | None, maf: float) -> tuple[pd.DataFrame, Calls]:
        inside = np.ones(len(self._variants), dtype=bool) if region is None else region.holds(self._variants)
        places = np.flatnonzero(inside if names is None else inside & self._variants.index.isin(names))
        if maf > 0:
            places = places[is_common(frequencies(self._calls.choose(places)), maf)]
        return self._variants.iloc[places], self._calls.choose(places)

    def hard_calls(self, places: Ints) -> Packed:
        return self._calls.choose(places)
