"""Genotypes as a worker gets them: paths and filters, from which it reads a stretch of the genome at a time."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from slabfit.base import limits
from slabfit.base.arrays import Ints
from slabfit.base.exceptions import InputError
from slabfit.data.read.genotypes.opening import (
    Genotypes,
    genotypes,
    list_files,
    listed_ids,
    open_readers,
    read_variants,
    require_frequency,
)
from slabfit.data.read.genotypes.readers import GenotypeReader
from slabfit.data.read.genotypes.variants import Region, chromosome_key

STRETCH = 10**10
"""The most samples times base pairs that are read ahead. At a variant in 100, their dosages take 0.4 GB."""


@dataclass(frozen=True, eq=False)
class Panel:
    """Genotype files, and which of their variants count.

    Attributes:
        homes: For genotypes that the user opened: those of `Genotypes`, among the variants that pass the filters.
        lists: The files that `ids` came from. They are not read again, so a scan's folder does not record them.
        token: Tells this scan's from that of an earlier one, whose files a worker may still have open.
    """

    paths: tuple[Path, ...]
    region: Region | None
    ids: np.ndarray | None
    maf: float
    homes: Ints | None
    lists: tuple[Path, ...] = field(default=(), compare=False)
    token: str = field(default_factory=lambda: uuid.uuid4().hex, compare=False)

    @classmethod
    def of(cls, given: Any, maf: Any = 0, variants: Any = None) -> "Panel":
        """From the arguments of `genotypes`."""
        require_frequency(maf)
        if isinstance(given, Genotypes):
            opened = genotypes(given, None, maf, variants)
            readers = opened.readers
            (region, ids, maf) = opened.filters
            homes = opened.homes
            lists = opened.lists
        else:
            readers = open_readers(given)
            region = None
            ids = listed_ids(variants)
            homes = None
            lists = list_files(variants)
        paths = tuple(reader.files[0].absolute() for reader in readers)
        return cls(paths, region, None if ids is None else np.array(sorted(ids)), float(maf), homes, lists)

    def __hash__(self) -> int:
        return hash(self.token)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Panel) and self.token == other.token

    @property
    def readers(self) -> tuple[GenotypeReader, ...]:
        """Opened once in each process."""
        return _readers(self)

    @property
    def files(self) -> tuple[Path, ...]:
        """All that it reads."""
        return (*(path for reader in self.readers for path in reader.files), *self.lists)

    @property
    def without_variants(self) -> Genotypes:
        """Enough to match samples with."""
        return Genotypes(pd.DataFrame(), self.readers, (), np.empty((2, 0), np.int64))

    def stretches(self, regions: Sequence[Region | None]) -> list[Region | None]:
        """For each region, the stretch to read for it. Neighbours share one, and so one reading."""
        longest = STRETCH // len(self.readers[0].samples)
        found = list(regions)
        bounded = [(own.chromosome, *own.ends, j) for j, own in enumerate(regions) if own and own.end]
        runs: list[tuple[str, int, int, list[int]]] = []
        for chromosome, start, end, number in sorted(bounded):
            name, first, last, members = runs[-1] if runs else ("", 0, 0, [])
            # A gap may be as long as the region, so that no more than half of what is read is wasted.
            if name == chromosome and start - last <= end - start + 1 and end - first <= longest:
                members.append(number)
                runs[-1] = name, first, max(last, end), members
            else:
                runs.append((chromosome, start, end, [number]))
        for name, first, last, members in runs:
            for number in members:
                found[number] = Region(name, first, last)
        return found

    def within(self, region: Region) -> Genotypes:
        """The variants of a region that pass the filters, if any do."""
        found = _stretch(self, region if self.homes is None else self.region)
        inside = found.variants["chromosome"].map(chromosome_key) == chromosome_key(region.chromosome)
        return found.choose(np.flatnonzero(inside & found.variants["position"].between(*region.ends)))

    def window(self, region: Region | None, stretch: Region | None) -> Genotypes:
        """What `genotypes` gives for a region, which lies in the stretch."""
        found = _stretch(self, stretch if self.homes is None else self.region)
        if region is not None:
            return found.window(region).named()
        if not found.shape[1]:
            raise InputError(f"No variant of {found.origin} passes maf and variants.")
        return found.named()


@lru_cache(maxsize=limits.STUDIES)
def _readers(panel: Panel) -> tuple[GenotypeReader, ...]:
    return open_readers(panel.paths)


# One for the candidates, and one for K.
@lru_cache(maxsize=2)
def _stretch(panel: Panel, stretch: Region | None) -> Genotypes:
    found = read_variants(panel.readers, stretch, None if panel.ids is None else set(panel.ids.tolist()), panel.maf)
    if panel.homes is None:
        return found
    places = pd.MultiIndex.from_arrays(list(found.homes)).get_indexer(pd.MultiIndex.from_arrays(list(panel.homes)))
    return found.named().choose(places)
