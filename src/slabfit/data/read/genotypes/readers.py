"""What a reader of one genotype file gives, and the part that all formats but PLINK 1 share."""

from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from slabfit.base.arrays import Flags, Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.data.read.compression import READ_ERRORS, open_text
from slabfit.data.read.genotypes.ploidy import DIPLOID, Dosages, diploid_calls
from slabfit.data.read.genotypes.variants import Region, variant_table
from slabfit.data.read.packed import Packed, pack
from slabfit.data.read.stack import Dense, batches

Calls = Packed | Dense
"""Copies of the effect allele: packed if all are 0, 1 or 2, and otherwise as float32."""


class Site(NamedTuple):
    """A variant as a file lists it. `dosages` must be called, if at all, before the next is read."""

    name: str
    chromosome: str
    position: int
    effect_allele: str
    other_allele: str
    dosages: Callable[[], Dosages]


class GenotypeReader:
    """One file. A subclass sets `samples`, and supplies `sites` or else replaces the methods that use it.

    Attributes:
        samples: `IID`, after `FID` if the file has families.
        files: All that it reads.
        notes: Where it was not read literally.
    """

    samples: pd.DataFrame
    files: tuple[Path, ...]
    notes: tuple[str, ...] = ()

    def sites(self, region: Region | None = None) -> Iterator[Site]:
        """The variants of a region, in the file's order."""
        raise NotImplementedError

    def chromosomes(self) -> Iterator[str]:
        """Each chromosome that has a variant, at least once."""
        return (site.chromosome for site in self.sites())

    def count(self, most: int) -> int:
        """The number of variants, up to `most`."""
        return sum(1 for _ in islice(self.sites(), most))

    def variants(self) -> pd.DataFrame:
        """Every variant, under its ID in the file."""
        return _table([site[:5] for site in self.sites()])

    def read(self, region: Region | None, names: set[str] | None, maf: float) -> tuple[pd.DataFrame, Calls]:
        """The variants that pass all three filters, and their calls."""
        kept = []
        ploidies = []

        def columns() -> Iterator[Floats]:
            for site in self.sites(region):
                if names is None or site.name in names:
                    copies, ploidy = site.dosages()
                    if maf == 0 or is_common(frequency(copies, ploidy), maf):
                        kept.append(site[:5])
                        ploidies.append(ploidy)
                        yield copies

        calls = collect(columns(), len(self.samples))
        variants = _table(kept)
        if max(ploidies, default=DIPLOID) > DIPLOID:
            variants["ploidy"] = ploidies
        return variants, calls

    def hard_calls(self, places: Ints) -> Calls:
        """The `diploid_calls` of the variants at some increasing places among `variants`."""
        wanted = set(places.tolist())
        columns = (diploid_calls(*site.dosages()) for place, site in enumerate(self.sites()) if place in wanted)
        return collect(columns, len(self.samples))


def _table(sites: list[tuple[Any, ...]]) -> pd.DataFrame:
    return variant_table(*([site[field] for site in sites] for field in range(5)))


def collect(columns: Iterable[Floats], n: int) -> Calls:
    """Variants, (n,) or (any, n) at a time. They stay packed unless one has a value other than 0, 1 and 2."""
    columns = iter(columns)
    packed = bytearray()
    count = 0
    for values in columns:
        if ((np.floor(values) < values) | (np.abs(values - 1) > 1)).any():
            so_far = _packed(packed, count, n)
            earlier = map(so_far.take, batches(np.arange(count), n))
            cells = bytearray()
            for row in chain(earlier, [values], columns):
                _extend(cells, row.astype(np.float32))
            return Dense(np.frombuffer(cells, np.float32).reshape(-1, n).T)
        _extend(packed, pack(values))
        count += values.size // n
    return _packed(packed, count, n)


def _extend(store: bytearray, values: np.ndarray) -> None:
    if (len(store) + values.nbytes) >> 26 > len(store) >> 26:
        require_memory(2**27, f"more than {len(store) / 1e9:.1f} GB of genotypes (region= reads a part)")
    store += values.tobytes()


def _packed(store: bytearray, count: int, n: int) -> Packed:
    array = np.frombuffer(store, np.uint8).reshape(count, -(-n // 4))
    array.flags.writeable = False  # As a memory map is, so that the kernels are compiled once.
    return Packed(array, n, np.arange(count))


def frequency(dosages: Floats, ploidy: Ints | int) -> Floats:
    """Of the effect allele, along the last axis, over the samples with a call. 0 if none has one."""
    called = np.count_nonzero(~np.isnan(dosages), axis=-1)
    return np.nansum(dosages, axis=-1, dtype=np.float64) / np.maximum(ploidy * called, 1)


def frequencies(calls: Calls, ploidies: Ints | int = DIPLOID) -> Floats:
    """Each variant's `frequency`."""
    if isinstance(calls, Packed):
        two, _, one, none = calls.counts().T
        return (2 * two + one) / np.maximum(ploidies * (two + one + none), 1)
    n, p = calls.array.shape
    means = np.concatenate([[], *(frequency(calls.take(part), 1) for part in batches(np.arange(p), n))])
    return means / ploidies


def chosen(calls: Calls, columns: Ints) -> Calls:
    """Some of the variants. Hard calls are not copied, nor is a run of dosages."""
    if isinstance(calls, Packed):
        return calls.choose(columns)
    is_run = (np.diff(columns) == 1).all()
    return Dense(calls.array[:, slice(columns[0], columns[-1] + 1) if is_run else columns])


def is_common(frequencies: Floats, maf: float) -> Flags:
    """Whether the rarer allele has the frequency `maf` or more, whichever allele is counted."""
    return np.minimum(frequencies, 1 - frequencies) >= maf - 1e-12


def library(module: str, what: str, extra: str) -> Any:
    """A format's library, or the command that installs it."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"Reading {what} needs {module}: pip install 'slabfit[{extra}]'.") from None


def unused_index(index: Path, path: Path) -> str:
    """The note on an index that does not describe its file."""
    return f"Did not use {index.name}, which is damaged or was made for another file. Index {path} again, for speed."


def beside(path: Path, *suffixes: str) -> Path:
    """The file of the same name with the first of these endings that exists."""
    for suffix in suffixes:
        for other in (path.with_name(path.stem + suffix), path.with_name(path.stem + suffix.upper())):
            if other.is_file():
                return other
    raise InputError(f"The PLINK set {path} lacks {path.stem}{suffixes[0]}. Put it in the same folder.")


def read_fields(path: Path, header: int | None = None, **options: Any) -> pd.DataFrame:
    """A file of blank-separated text, such as a `.fam`. No ID stands for an empty cell."""
    try:
        with open_text(path) as text:
            return pd.read_csv(text, sep=r"\s+", na_filter=False, quoting=3, header=header, dtype=object, **options)
    except InputError:
        raise
    except (*READ_ERRORS, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error).strip()
        raise InputError(f"Cannot read {path}: {cause}.") from None
