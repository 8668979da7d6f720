"""Finding the traits of two sides that have variants in common, and those variants."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from slabfit.base.arrays import Ints
from slabfit.colocalisation.sides import Side, TraitSignals
from slabfit.data.design.summary.matching import match_variants, require_same_build
from slabfit.data.read.genotypes.variants import Region, chromosome_key


class Overlap(NamedTuple):
    """Two traits, and the variants that both have."""

    a: TraitSignals
    b: TraitSignals
    in_a: Ints
    in_b: Ints
    signs: Ints
    """Those of `match_variants`."""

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
    places, signs = match_variants(distinct, trait.variants)
    require_same_build(distinct, trait.variants, places, "The two sides")
    ends = np.cumsum([len(other.variants) for other in others])
    for other, own in zip(others, np.split(codes, ends[:-1]), strict=True):
        in_a, in_b = np.unique(places[own], return_index=True)
        in_b = in_b[in_a >= 0]
        if len(in_b):
            yield Overlap(trait, other, in_a[in_a >= 0], in_b, signs[own[in_b]])
