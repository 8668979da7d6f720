"""Variants from all over a genotype file, from which relatedness is estimated."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from slabfit.base.arrays import Flags, Ints
from slabfit.data.read.genotypes.alignment import align
from slabfit.data.read.genotypes.opening import Genotypes, reading
from slabfit.data.read.genotypes.readers import GenotypeReader, chosen, is_common
from slabfit.data.read.genotypes.variants import chromosome_key
from slabfit.data.read.stack import Stack

MOST_VARIANTS, LEAST_FREQUENCY = 50_000, 0.01
MOST_READ = 4 * MOST_VARIANTS
"""Of a larger file, only so many evenly spaced variants have their frequencies counted."""
GENOME_WIDE = 1000
"""The least variants of a file that stands for the whole genome. It must have several chromosomes too."""
_UNCOUNTED = {"0", "Y", "MT"}
"""PLINK's code for an unknown chromosome, and those that follow only one line of descent."""


def is_genome_wide(readers: Sequence[GenotypeReader]) -> bool:
    """Whether the files can say how their samples are related."""
    seen = set()
    count = 0
    for reader in readers:
        with reading(reader.files[0]):
            count += reader.count(GENOME_WIDE) if count < GENOME_WIDE else 0
            for name in reader.chromosomes() if len(seen - _UNCOUNTED) < 2 else ():
                seen.add(chromosome_key(name))
                if len(seen - _UNCOUNTED) > 1:
                    break
    return len(seen - _UNCOUNTED) > 1 and count >= GENOME_WIDE


def evenly(count: int, most: int) -> Ints:
    """At most so many evenly spaced numbers below `count`."""
    return np.arange(min(count, most)) * count // max(min(count, most), 1)


def stamp(paths: Sequence[Path]) -> tuple[object, ...]:
    """Equal for as long as the files stay as they are."""
    return tuple((path.resolve(), (s := path.stat()).st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path in paths)


def stamp_of(readers: Sequence[GenotypeReader]) -> tuple[object, ...]:
    """The `stamp` of all their files."""
    return stamp([path for reader in readers for path in reader.files])


def whole_files(readers: Sequence[GenotypeReader]) -> Genotypes:
    """Hard calls of up to `MOST_READ` variants of the files, whatever region was opened."""
    tables = []
    for reader in readers:
        with reading(reader.files[0]):
            tables.append(reader.variants())
    ends = np.cumsum([0, *map(len, tables)])
    spaced = evenly(ends[-1], MOST_READ)
    calls = []
    homes = []
    for file, reader in enumerate(readers):
        places = spaced[(ends[file] <= spaced) & (spaced < ends[file + 1])] - ends[file]
        with reading(reader.files[0]):
            calls.append(reader.hard_calls(places))
        tables[file] = tables[file].iloc[places]
        homes.append([np.full(len(places), file), np.arange(len(places))])
    return Genotypes(pd.concat(tables), tuple(readers), tuple(calls), np.hstack(homes))


def common_variants(genotypes: Genotypes) -> Genotypes:
    """At most `MOST_VARIANTS` evenly spaced ones, of frequency `LEAST_FREQUENCY` or more among all the samples."""
    places = np.flatnonzero(is_common(genotypes.frequency, LEAST_FREQUENCY))
    return genotypes.choose(places[evenly(len(places), MOST_VARIANTS)])


def find_variants(variants: pd.DataFrame, readers: Sequence[GenotypeReader]) -> tuple[Stack, Flags]:
    """Their hard calls in other files, where they are there, and whether those count the other allele."""
    parts = []
    swapped = np.zeros(len(variants), dtype=bool)
    lacking = np.ones(len(variants), dtype=bool)
    for reader in readers:
        with reading(reader.files[0]):
            found = align(variants, reader.variants())
            if len(at := np.flatnonzero(lacking & (found.places >= 0))):
                places, which = np.unique(found.places[at], return_inverse=True)
                parts.append((chosen(reader.hard_calls(places), which), at))
                swapped[at] = found.swapped[at]
                lacking[at] = False
    return Stack((len(readers[0].samples), len(variants)), tuple(parts)), swapped
