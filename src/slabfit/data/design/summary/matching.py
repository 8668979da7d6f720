"""Finding the variants of one result in another's, each of which has been read already."""

import numpy as np
import pandas as pd

from slabfit.base.arrays import Ints
from slabfit.base.exceptions import InputError
from slabfit.data.design.summary.rows import has_alleles, without_alleles
from slabfit.data.read.genotypes.alignment import align

LEAST_MATCHED, ENOUGH = 0.05, 100
"""Where both have `ENOUGH` variants in one stretch, a smaller share of them may agree in position by chance."""


def match_variants(ours: pd.DataFrame, theirs: pd.DataFrame) -> tuple[Ints, Ints]:
    """Each of our variants' place among theirs, or -1; and its sign.

    That is 1 where the two count the same allele, -1 where they do not, and 0 where it cannot be told.
    """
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


def require_same_build(ours: pd.DataFrame, theirs: pd.DataFrame, places: Ints, both: str) -> None:
    """`places` are those of `match_variants`, and `both` names the two for the refusal."""
    here = ours["position"].to_numpy(np.int64, na_value=0)
    sites = theirs["position"].to_numpy(np.int64, na_value=0)
    there = np.where(places >= 0, sites[places], 0)
    known = (here > 0) & (there > 0)
    moved = np.flatnonzero(known & (here != there))
    if 2 * len(moved) > known.sum():
        j = moved[0]
        raise _other_builds(both, f"{ours.index[j]} is at {here[j]:,} in one and at {there[j]:,} in the other")
    if ours["chromosome"].nunique() == theirs["chromosome"].nunique() == 1:
        start = max(own.min(where=own > 0, initial=own.max()) for own in (here, sites))
        end = min(here.max(), sites.max())
        fewer = min(np.count_nonzero((start <= own) & (own <= end) & (own > 0)) for own in (here, sites))
        if fewer >= ENOUGH and 0 < known.sum() < LEAST_MATCHED * fewer:
            raise _other_builds(both, f"of {fewer:,} variants where they overlap, only {known.sum():,} agree")


def _other_builds(both: str, evidence: str) -> InputError:
    return InputError(f"{both} seem to be on different genome builds: {evidence}. Lift one over.")
