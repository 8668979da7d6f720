"""Finding the traits of two sides that have variants in common, and those variants."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from slabfit.base.arrays import Ints
from slabfit.base.exceptions import InputError
from slabfit.colocalisation.sides import Side, TraitSignals
from slabfit.data.design.summary.rows import has_alleles, without_alleles
from slabfit.data.read.genotypes.alignment import align
from slabfit.data.read.genotypes.variants import Region, chromosome_key

LEAST_MATCHED, ENOUGH = 0.05, 100
"""Where both have `ENOUGH` variants in one stretch, a smaller share of them may agree in position by chance."""


class Overlap(NamedTuple):
    """Two traits, and the variants that both have."""

    a: TraitSignals
    b: TraitSignals
    in_a: Ints
    in_b: Ints
    signs: Ints
    """1 where they count the same allele, -1 where not, and 0 where that cannot be told."""

    def turned(self) -> "Overlap":
        """With the traits exchanged."""
        return Overlap(self.b, self.a, self.in_b, self.in_a, self.signs)


def overlaps(a: Side, b: Side) -> Iterator[Overlap]:
    """Of each pair of traits that has any."""
    if len(a.regions) > len(b.regions):
        yield from (own.turned() for own in overlaps(b, a))
        return
    # Two single traits are always compared, so that names can show positions of another build.
    neighbours = {0: [0]} if len(b.regions) == 1 else _neighbours(a.regions, b.regions)
    a.expect(neighbours)
    b.expect(set().union(*neighbours.values()))
    for number, others in neighbours.items():
        yield from _with_each(a.trait(number), [b.trait(other) for other in others])


def _neighbours(ours: Sequence[Region | None], theirs: Sequence[Region | None]) -> dict[int, list[int]]:
    """For each of our regions, those of theirs that may meet it."""
    on = defaultdict(list)
    for number, region in enumerate(theirs):
        on[region and chromosome_key(region.chromosome)].append(number)
    starts, ends = np.array([region.ends if region else (0, 0) for region in theirs]).T
    found = {}
    for number, region in enumerate(ours):
        if region is None:
            found[number] = list(range(len(theirs)))
            continue
        near = np.array(on[chromosome_key(region.chromosome)], np.int64)
        start, end = region.ends
        found[number] = near[(starts[near] <= end) & (ends[near] >= start)].tolist() + on[None]
    return {number: others for number, others in found.items() if others}


def _with_each(trait: TraitSignals, others: list[TraitSignals]) -> Iterator[Overlap]:
    """The others mostly repeat the same variants, which are aligned once."""
    listed = pd.concat([other.variants for other in others])
    keys = [listed.index, listed["position"].array, listed["effect_allele"].array, listed["other_allele"].array]
    codes = listed.groupby(keys, sort=False, dropna=False).ngroup().to_numpy()
    distinct = listed.iloc[np.unique(codes, return_index=True)[1]]
    places, signs = _aligned(distinct, trait.variants)
    _require_same_build(distinct, trait.variants, places)
    ends = np.cumsum([len(other.variants) for other in others])
    for other, own in zip(others, np.split(codes, ends[:-1]), strict=True):
        in_a, in_b = np.unique(places[own], return_index=True)
        in_b = in_b[in_a >= 0]
        if len(in_b):
            yield Overlap(trait, other, in_a[in_a >= 0], in_b, signs[own[in_b]])


def _aligned(ours: pd.DataFrame, theirs: pd.DataFrame) -> tuple[Ints, Ints]:
    """Each of our variants' place among theirs, or -1; and `Overlap.signs`."""
    theirs = theirs.set_axis(theirs.index.astype(object))
    if not (has_alleles(ours) and has_alleles(theirs)):
        places = align(without_alleles(ours), without_alleles(theirs)).places
        # Candidates without alleles, as a table's columns are, count the same thing under the same name.
        return places, np.full(len(ours), int(not (has_alleles(ours) or has_alleles(theirs))))
    found = align(ours, theirs)
    places = found.places
    if found.doubtful.any():
        places[found.doubtful] = align(without_alleles(ours[found.doubtful]), without_alleles(theirs)).places
    return places, np.where(found.doubtful, 0, np.where(found.swapped, -1, 1))


def _require_same_build(ours: pd.DataFrame, theirs: pd.DataFrame, places: Ints) -> None:
    here = ours["position"].to_numpy(np.int64, na_value=0)
    sites = theirs["position"].to_numpy(np.int64, na_value=0)
    there = np.where(places >= 0, sites[places], 0)
    known = (here > 0) & (there > 0)
    moved = np.flatnonzero(known & (here != there))
    advice = "The two sides seem to be on different genome builds: {}. Lift one over, and fit it again."
    if 2 * len(moved) > known.sum():
        j = moved[0]
        raise InputError(advice.format(f"{ours.index[j]} is at {here[j]:,} in one and at {there[j]:,} in the other"))
    if ours["chromosome"].nunique() == theirs["chromosome"].nunique() == 1:
        start = max(own.min(where=own > 0, initial=own.max()) for own in (here, sites))
        end = min(here.max(), sites.max())
        fewer = min(np.count_nonzero((start <= own) & (own <= end) & (own > 0)) for own in (here, sites))
        if fewer >= ENOUGH and 0 < known.sum() < LEAST_MATCHED * fewer:
            raise InputError(advice.format(f"of {fewer:,} variants where they overlap, only {known.sum():,} agree"))
