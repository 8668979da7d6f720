"""Finding variants in another table of variants, and which way round their alleles are there."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from slabfit.arrays import Flags, Ints
from slabfit.read.genotypes.variants import chromosome_key

_COMPLEMENT = str.maketrans("ACGT", "TGCA")
_UNKNOWN = ("0", ".", "")
"""PLINK writes 0 or . for an allele that no sample has."""


class Alignment(NamedTuple):
    """By variant of the first table."""

    places: Ints
    """Its place in the second table, or -1 if it is not there with those alleles or is `doubtful`."""
    swapped: Flags
    """Whether the second table counts its other allele."""
    flipped: Flags
    """Whether the second table has it on the other strand."""
    doubtful: Flags
    """Whether it is an A/T or C/G variant that is there, but on a strand that cannot be told."""


def align(ours: pd.DataFrame, theirs: pd.DataFrame) -> Alignment:
    """Match by position and alleles, or else by name and alleles. Any field may be empty in either table.

    On the other strand, an A/T or C/G variant looks just like one with its alleles swapped. So its strand is in doubt
    if any other variant is flipped, or if it is swapped and no other variant shows the strand.
    """
    # The name decides among duplicates, and finds a variant whose position is unknown or of another build.
    sited = _sites(ours).merge(_sites(theirs), on=["chromosome", "position"])[["place_x", "place_y"]]
    named = _names(ours).merge(_names(theirs), on="name")[["place_x", "place_y"]]
    pairs = pd.concat([sited.merge(named), sited, named], keys=range(3))
    rank, (here, there) = pairs.index.get_level_values(0).to_numpy(), pairs.to_numpy(np.int64).T
    (mine, turned), other = _alleles(ours, here), _alleles(theirs, there)[0]
    readings = np.array([_agree(a, b) for a in (mine, turned) for b in (other, other[::-1])])
    flipped, swapped = np.divmod(readings.argmax(axis=0), 2)
    order = np.lexsort((there, swapped, rank, flipped))
    order = order[readings[:, order].any(axis=0)]
    best = order[np.unique(here[order], return_index=True)[1]]
    symmetric = ((mine[0] == turned[1]) & (mine[0] != mine[1]))[best]
    doubtful = symmetric & (flipped[best].any() | (symmetric.all() & (swapped[best] == 1)))
    result = Alignment(np.full(len(ours), -1), *np.zeros((3, len(ours)), dtype=bool))
    result.doubtful[here[best[doubtful]]] = True
    found = here[best := best[~doubtful]]
    result.places[found], result.swapped[found], result.flipped[found] = there[best], swapped[best], flipped[best]
    return result


def _sites(variants: pd.DataFrame) -> pd.DataFrame:
    codes, names = pd.factorize(variants["chromosome"])
    position = variants["position"].to_numpy(np.int64, na_value=0)
    known = np.flatnonzero((codes >= 0) & (position > 0))
    keys = np.array([chromosome_key(name) for name in names], dtype=object)[codes[known]]
    return pd.DataFrame({"chromosome": pd.Series(keys, dtype=object), "position": position[known], "place": known})


def _names(variants: pd.DataFrame) -> pd.DataFrame:
    names = pd.Series(variants.index.to_numpy(object), dtype=object)
    return pd.DataFrame({"name": names, "place": np.arange(len(names))})[names.notna() & (names != ".")]


def _alleles(variants: pd.DataFrame, places: Ints) -> tuple[np.ndarray, np.ndarray]:
    """(2, len(places)) each: the alleles in capitals, or "" if unknown; and as the other strand has them."""
    codes, distinct = pd.factorize(variants[["effect_allele", "other_allele"]].to_numpy(object)[places].T.ravel())
    spelt = ["" if (text := str(allele).upper()) in _UNKNOWN else text for allele in [*distinct, ""]]
    turned = [text.translate(_COMPLEMENT)[::-1] if not text.strip("ACGT") else text for text in spelt]
    return np.array(spelt, dtype=object)[codes].reshape(2, -1), np.array(turned, dtype=object)[codes].reshape(2, -1)


def _agree(mine: np.ndarray, other: np.ndarray) -> Flags:
    """Whether the alleles that both sides know are the same, and there is one, or neither side knows any."""
    known, same = (mine != "") & (other != ""), mine == other
    return same.all(axis=0) | (known.any(axis=0) & (same | ~known).all(axis=0))
