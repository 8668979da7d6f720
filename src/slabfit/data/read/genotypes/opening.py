"""`genotypes`: some variants of a genotype file, or of one file for each chromosome."""

import os
import zlib
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from gzip import BadGzipFile
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.wording import counted, listing
from slabfit.data.read.genotypes.bed import BedReader
from slabfit.data.read.genotypes.bgen import BgenReader
from slabfit.data.read.genotypes.pgen import PgenReader
from slabfit.data.read.genotypes.ploidy import DIPLOID, ploidies
from slabfit.data.read.genotypes.readers import Calls, GenotypeReader, chosen, frequencies, is_common, read_fields
from slabfit.data.read.genotypes.variants import Region, bare, with_distinct_names
from slabfit.data.read.genotypes.vcf import open_vcf
from slabfit.data.read.packed import Packed
from slabfit.data.read.stack import Block, Dense, Stack
from slabfit.data.read.table import Header, Table

READERS = {
    ".pgen": PgenReader,
    ".bed": BedReader,
    ".bgen": BgenReader,
    **dict.fromkeys((".bcf", ".vcf.gz", ".vcf.bgz", ".vcf"), open_vcf),
}
_COMPANIONS = {".bim": ".bed", ".pvar": ".pgen", ".psam": ".pgen", ".fam": ".bed"}


@dataclass(frozen=True, eq=False, repr=False)
class Genotypes:
    """Some variants of all the samples of a genotype file, as `genotypes` opens them.

    Attributes:
        variants: By name: `chromosome`, `position`, `effect_allele` and `other_allele`; and `ploidy`, if that is
            above 2 for any.
        samples: A frame of `IID`, after `FID` if the file has families.
    """

    variants: pd.DataFrame
    readers: tuple[GenotypeReader, ...]
    calls: tuple[Calls, ...]
    """One for each reader."""
    homes: Ints
    """(2, p): each variant's reader, and its place among that one's `calls`."""
    absent: tuple[str, ...] = ()
    """The IDs that were asked for, and that it lacks."""
    filters: tuple[Region | None, set[str] | None, float] = (None, None, 0)
    """The region, IDs and least frequency with which `calls` were read."""
    lists: tuple[Path, ...] = ()
    """The files of IDs that chose among the variants."""
    shared_ids: dict[str, str] = field(default_factory=dict)
    """By name, the ID in the file of each variant that was renamed because another has the same."""

    def __repr__(self) -> str:
        return f"<Genotypes of {self.origin}: {counted(len(self), 'sample')}, {counted(self.shape[1], 'variant')}>"

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of samples and of variants."""
        return len(self), len(self.variants)

    @property
    def samples(self) -> pd.DataFrame:
        return self.readers[0].samples

    @property
    def files(self) -> tuple[Path, ...]:
        """All that it was read from."""
        return (*(path for reader in self.readers for path in reader.files), *self.lists)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was left out, or not read literally."""
        notes = [note for reader in self.readers for note in reader.notes]
        ploidy = self.ploidy.max(initial=DIPLOID)
        if ploidy > DIPLOID:
            notes.append(
                f"Counted copies up to a ploidy of {ploidy}. A call of lower ploidy is scaled to its variant's."
            )
        if self.absent:
            count = counted(len(self.absent), "listed variant")
            notes.append(f"Left out {count}, absent or filtered out: {listing(self.absent)}.")
        return tuple(notes)

    @property
    def ploidy(self) -> Ints:
        """Of each variant: the most copies that a sample can have."""
        return ploidies(self.variants)

    @property
    def origin(self) -> str:
        """The file, as a message names it."""
        return listing([str(reader.files[0]) for reader in self.readers], 2)

    @cached_property
    def header(self) -> Header:
        """The variants' names."""
        return Header(self.variants.index.tolist(), self.origin)

    @property
    def ids(self) -> Table:
        """The samples, for matching rows."""
        return Table.of(self.samples.set_axis(self.samples["IID"].to_numpy()), self.origin)

    def window(self, region: Any) -> "Genotypes":
        """Those of the variants that lie in a region. No file is read again, and hard calls are not copied."""
        return self.choose(np.flatnonzero(Region.parse(region).require(self.variants, self.origin)))

    def named(self) -> "Genotypes":
        """With a name of its own for each variant."""
        ids = self.variants.index
        variants = with_distinct_names(self.variants)
        renamed = (variants.index.to_numpy() != ids.to_numpy()) & ~ids.isin([".", ""])
        shared = dict(zip(variants.index[renamed], ids[renamed], strict=True))
        return replace(self, variants=variants, shared_ids=self.shared_ids | shared)

    def choose(self, places: Ints) -> "Genotypes":
        """The variants at some places."""
        return replace(self, variants=self.variants.iloc[places], homes=self.homes[:, places], absent=())

    def blocks(self, places: Ints) -> list[tuple[Block, Ints]]:
        """Some variants as blocks, each with its columns' increasing positions among `places`."""
        files, columns = self.homes[:, places]
        parts = []
        for file in np.unique(files):
            at = np.flatnonzero(files == file)
            parts.append((chosen(self.calls[file], columns[at]), at))
        return parts

    @property
    def stack(self) -> Stack:
        """All the variants."""
        return Stack(self.shape, tuple(self.blocks(np.arange(self.shape[1]))))

    def take(self, places: Ints) -> Floats:
        """(len(places), samples): the copies of the effect allele, with NaN for no call."""
        return Stack((len(self), len(places)), tuple(self.blocks(places))).take(np.arange(len(places)))

    def to_frame(self) -> pd.DataFrame:
        """The copies of each effect allele, by `IID` and variant, with NaN for no call."""
        values = self.take(np.arange(self.shape[1])).T
        return pd.DataFrame(values, pd.Index(self.samples["IID"]), self.variants.index, copy=False)

    @cached_property
    def frequency(self) -> Floats:
        """Of each effect allele, among all the samples."""
        values = np.empty(self.shape[1])
        for calls, at in self.blocks(np.arange(self.shape[1])):
            assert isinstance(calls, Packed | Dense)
            values[at] = frequencies(calls, self.ploidy[at])
        return values


def genotypes(path: Any, region: Any = None, maf: float = 0, variants: Any = None) -> Genotypes:
    """Open a genotype file, for the `candidates` of `fit` or `predict`.

    Args:
        path: PLINK 1 (`.bed`), PLINK 2 (`.pgen`), VCF, BCF or BGEN. Dosages are used where the file has them. A list
            of paths is one file for each chromosome, all with the same samples.
        region: Such as `"1:32000000-34000000"`, with both ends included, or a chromosome. Only that part of an indexed
            file is read.
        maf: The least frequency of a variant's rarer allele, among all the file's samples.
        variants: The IDs to keep, or the path of a file with one on each line.

    Raises:
        InputError: A file cannot be read, or no variant is left.
    """
    require_frequency(maf)
    region = None if region is None else Region.parse(region)
    names = listed_ids(variants)
    if isinstance(path, Genotypes):
        found = path if region is None else path.window(region)
        found = found if names is None else found.choose(np.flatnonzero(found.variants.index.isin(names)))
        found = found.choose(np.flatnonzero(is_common(found.frequency, maf))) if maf else found
        listed = found.variants.index
    else:
        unnamed = read_variants(open_readers(path), region, names, maf)
        found = unnamed.named()
        listed = unnamed.variants.index
    found = replace(found, lists=(*found.lists, *list_files(variants)))
    if not len(listed):
        filters = {f" in the region {region}": region, " among the IDs given": names is not None}
        filters[f" of frequency {maf:g} or more"] = maf
        where = "".join(text for text, given in filters.items() if given)
        hint = ""
        if region is not None:
            hint = f" Its chromosomes are {listing(_chromosomes(found.readers), 25)}. Check the genome build."
        raise InputError(f"{found.origin} has no variant{where}.{hint}")
    if names:
        return replace(found, absent=tuple(sorted(names - set(listed))))
    return found


def require_frequency(maf: Any) -> None:
    """Refuse what cannot be the least frequency of a rarer allele."""
    if not isinstance(maf, Real) or not 0 <= float(maf) <= 0.5:
        raise InputError(f"maf must be a frequency from 0 to 0.5, not {maf!r}.")


def read_variants(
    readers: tuple[GenotypeReader, ...], region: Region | None, names: set[str] | None, maf: float
) -> Genotypes:
    """Those that pass the filters, if any do, under their IDs in the files."""
    parts = []
    for reader in readers:
        with reading(reader.files[0]):
            parts.append(reader.read(region, names, maf))
    tables, calls = zip(*parts, strict=True)
    homes = np.hstack([[np.full(len(own), file), np.arange(len(own))] for file, own in enumerate(tables)])
    table = pd.concat([own for own in tables if len(own)] or tables)
    found = Genotypes(table, readers, calls, homes, filters=(region, names, maf))
    if region is None or all(bare(name) == bare(region.chromosome) for name in table["chromosome"].unique()):
        return found
    # Only all the files together show whether 23 and 25 are parts of X.
    known = _chromosomes(readers) if len(readers) > 1 else table["chromosome"].unique()
    return found.choose(np.flatnonzero(table["chromosome"].isin(region.spellings(known))))


def _chromosomes(readers: tuple[GenotypeReader, ...]) -> list[str]:
    names: dict[str, None] = {}
    for reader in readers:
        with reading(reader.files[0]):
            names |= dict.fromkeys(reader.chromosomes())
    return list(names)


def is_genotypes(value: Any) -> bool:
    """Whether a value is opened genotypes, or the path or paths of genotype files."""
    if isinstance(value, list | tuple):
        return len(value) > 0 and all(isinstance(path, str | os.PathLike) and is_genotypes(path) for path in value)
    if not isinstance(value, str | os.PathLike):
        return isinstance(value, Genotypes)
    name = (path := Path(value).expanduser()).name.lower()
    compressed = name.endswith(".bed.gz") and path.with_suffix("").with_suffix(".bim").exists()
    return compressed or name.endswith((*READERS, *_COMPANIONS))


def is_prefix(value: Any) -> bool:
    """Whether a value names a set of genotype files without their ending, as PLINK does."""
    absent = isinstance(value, str | os.PathLike) and not os.path.exists(value)
    return absent and any(os.path.exists(f"{value}{ending}") for ending in READERS)


@contextmanager
def reading(path: Path) -> Generator[None]:
    """Turn the failures of a format's library into refusals."""
    try:
        yield
    except InputError:
        raise
    except (EOFError, zlib.error, BadGzipFile) as error:
        raise InputError(f"{path} is damaged or cut short: {error}. Copy or write it again.") from None
    except MemoryError:
        raise InputError(f"{path} asks for more memory than there is. It is damaged, or needs a region=.") from None
    except (OSError, ValueError, RuntimeError, OverflowError) as error:
        cause = getattr(error, "strerror", None) or (error.args or [error])[0]
        cause = cause.decode(errors="replace") if isinstance(cause, bytes) else str(cause)
        raise InputError(f"Cannot read the genotypes {path}: {cause.strip().rstrip('.')}.") from None


def open_readers(given: Any) -> tuple[GenotypeReader, ...]:
    """One for each path. No call is read yet."""
    paths = list(given) if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError("genotypes() takes the path of a genotype file, or a list of paths.")
    readers = [_reader(Path(path).expanduser()) for path in paths]
    for place, reader in enumerate(readers):
        if reader.samples.empty:
            raise InputError(f"{reader.files[0]} has no samples.")
        if any(reader.files[0].samefile(other.files[0]) for other in readers[:place]):
            raise InputError(f"{reader.files[0]} is listed twice. Give each file once.")
        if reader.samples["IID"].tolist() != readers[0].samples["IID"].tolist():
            raise InputError(f"{reader.files[0]} and {paths[0]} must have the same samples, in the same order.")
    return tuple(readers)


def _reader(path: Path) -> GenotypeReader:
    """As in PLINK, a set may be named without its ending, or by another of its files."""
    if path.name.lower().endswith(".bed.gz"):
        raise InputError(f"{path} is compressed, and a .bed is read in place. Decompress it, as with gunzip -k.")
    path = path.with_suffix(_COMPANIONS.get(path.suffix.lower(), path.suffix)) if path.suffix else path
    for name in (path.name, *(path.name + ending for ending in READERS)):
        kinds = [kind for ending, kind in READERS.items() if name.lower().endswith(ending)]
        if kinds and (found := path.parent / name).is_file():
            with reading(found):
                return kinds[0](found)
    if path.exists():
        raise InputError(f"{path} is not a genotype file by its ending, which must be one of {', '.join(READERS)}.")
    raise InputError(f"Cannot read the genotypes {path}: there is no such file.")


def listed_ids(variants: Any) -> set[str] | None:
    """From the argument `variants` of `genotypes`."""
    if isinstance(variants, str | os.PathLike):
        try:
            return set(read_fields(Path(variants).expanduser(), usecols=[0])[0])
        except InputError as error:
            raise InputError(f"variants must be a list of IDs, or a file with one on each line. {error}") from None
    return None if variants is None else set(map(str, variants))


def list_files(variants: Any) -> tuple[Path, ...]:
    """The file that the argument `variants` of `genotypes` names, if it names one."""
    return (Path(variants).expanduser().absolute(),) if isinstance(variants, str | os.PathLike) else ()
