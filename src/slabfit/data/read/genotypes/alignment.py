"""Finding variants in another table of variants, and which way round their alleles are there."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from slabfit.base.arrays import Flags, Floats, Ints
from slabfit.data.read.genotypes.variants import chromosome_key

_COMPLEMENT = str.maketrans("ACGT", "TGCA")
_UNKNOWN = ("0", ".", "")
"""PLINK writes 0 or . for an allele that no sample has."""
LEAST_TOLERANCE = 0.1
"""Frequencies that differ by less always agree."""
ENOUGH = 10
"""Of the variants that leave no doubt, to show how the two tables compare."""
BY_BOTH, BY_SITE, BY_NAME = range(3)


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
    settled: Flags
    """Whether it is an A/T or C/G variant whose strand the frequencies told."""
    plain: Flags
    """Whether it was found, and its alleles can be read only one way: it is no A/T or C/G variant, and no indel."""
    unlike: Flags
    """Whether it was not found, though a variant with other alleles has its name or its position."""


def align(
    ours: pd.DataFrame,
    theirs: pd.DataFrame,
    ids: Mapping[str, str] | None = None,
    frequencies: Callable[[Ints], Floats] | None = None,
    *,
    overrule: bool = False,
) -> Alignment:
    """Match by position and alleles, or else by name and alleles. Any field may be empty in either table.

    On the other strand, an A/T or C/G variant looks just like one with its alleles swapped. So its strand is in doubt
    if any other variant is flipped, or if it is swapped and no other variant shows the strand. Likewise an insertion
    with its alleles swapped looks just like a deletion.

    Args:
        ours: A table of variants.
        theirs: Another.
        ids: For some of their names, an ID that several variants share, as the alleles of one site do.
        frequencies: Of their effect alleles, at some places. With our column `frequency`, they settle doubts.
        overrule: Let the frequencies turn an A/T or C/G variant even if nothing else casts doubt on its strand.
    """
    nearby = _nearby(ours, theirs, ids or {})
    pairs = _with_same_alleles(nearby, ours, theirs)
    pairs["ours"] = np.nan if frequencies is None else ours["frequency"].to_numpy(float)[pairs["here"]]
    pairs["theirs"] = np.nan if frequencies is None or pairs.empty else frequencies(pairs["there"].to_numpy())
    plain = _best(pairs[~pairs["symmetric"] & ~pairs["indel"]], ["flipped", "rank", "swapped"])
    tolerance = _tolerance(plain)
    best = _best_of_each(pairs, plain, tolerance)

    symmetric = best["symmetric"].to_numpy()
    in_doubt = symmetric & (best["flipped"].any() | (symmetric.all() & best["swapped"].to_numpy()))
    as_is = _gaps(best, best["swapped"])
    turned = _gaps(best, ~best["swapped"])
    must_turn = (turned <= tolerance) & (as_is > np.where(in_doubt, 2, 3) * tolerance)
    must_turn &= in_doubt | (symmetric & overrule & (len(plain) >= ENOUGH))
    settled = must_turn | (in_doubt & (as_is <= tolerance) & (turned > 2 * tolerance))

    result = Alignment(np.full(len(ours), -1), *np.zeros((6, len(ours)), dtype=bool))
    here = best["here"].to_numpy()
    doubtful = in_doubt & ~settled
    result.places[here] = np.where(doubtful, -1, best["there"])
    result.swapped[here] = (best["swapped"] ^ must_turn) & ~doubtful
    result.flipped[here] = best["flipped"] | must_turn
    result.doubtful[here] = doubtful
    result.settled[here] = settled
    result.plain[here] = ~symmetric & ~best["indel"]
    result.unlike[nearby["here"]] = True
    result.unlike[here] = False
    return result


def _nearby(ours: pd.DataFrame, theirs: pd.DataFrame, ids: Mapping[str, str]) -> pd.DataFrame:
    """The places `here` and `there` of the pairs that share a site or a name, and the `rank` of that evidence."""
    # The name decides among duplicates, and finds a variant whose position is unknown or of another build.
    sited = _sites(ours).merge(_sites(theirs), on=["chromosome", "position"])[["place_x", "place_y"]]
    their_names = _names(theirs)
    if ids:
        shared = their_names.assign(name=their_names["name"].map(ids).astype(object)).dropna()
        their_names = pd.concat([their_names, shared])
    named = _names(ours).merge(their_names, on="name")[["place_x", "place_y"]]
    ranked = [sited.merge(named).assign(rank=BY_BOTH), sited.assign(rank=BY_SITE), named.assign(rank=BY_NAME)]
    pairs = pd.concat(ranked).drop_duplicates(["place_x", "place_y"])
    return pairs.set_axis(["here", "there", "rank"], axis="columns").astype(np.int64).reset_index(drop=True)


def _with_same_alleles(pairs: pd.DataFrame, ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """Those whose alleles agree in some way, with that way, and with what kind of variant they are."""
    mine, turned = _alleles(ours, pairs["here"].to_numpy())
    other = _alleles(theirs, pairs["there"].to_numpy())[0]
    readings = np.array([_agree(a, b) for a in (mine, turned) for b in (other, other[::-1])])
    flipped, swapped = np.divmod(readings.argmax(axis=0), 2)
    lengths = np.vectorize(len, otypes=[int])(mine)
    pairs = pairs.assign(
        flipped=flipped == 1,
        swapped=swapped == 1,
        symmetric=(mine[0] == turned[1]) & (mine[0] != mine[1]),
        indel=(lengths[0] != lengths[1]) & lengths.all(axis=0),
    )
    return pairs[readings.any(axis=0)].reset_index(drop=True)


def _best(pairs: pd.DataFrame, costs: list[str]) -> pd.DataFrame:
    """For each of our variants, the pair of the least cost."""
    return pairs.sort_values([*costs, "there"], kind="stable").drop_duplicates("here")


def _best_of_each(pairs: pd.DataFrame, plain: pd.DataFrame, tolerance: float) -> pd.DataFrame:
    """Each of our variants' match. An indel has none if the frequencies or the alleles' order show another variant."""
    swapped_share = plain["swapped"].mean() if len(plain) else 0.0
    is_orderly = len(plain) >= ENOUGH and swapped_share in (0, 1)
    gaps = _gaps(pairs, pairs["swapped"])
    unnamed = pairs["rank"] == BY_SITE
    unusual = pairs["swapped"] != (swapped_share > 0.5)
    far = (gaps > 3 * tolerance) & (unusual | unnamed)
    out_of_order = is_orderly & unusual & unnamed & ~(gaps <= tolerance)
    pairs = pairs.assign(cost=4 * pairs["rank"] + 2 * (gaps > tolerance) + unusual)
    best = _best(pairs[~(pairs["indel"] & (far | out_of_order))], ["flipped", "cost"])
    # An insertion and a deletion may both have come to one variant.
    return best[~best["indel"] | (best["cost"] == best.groupby("there")["cost"].transform("min"))]


def _gaps(pairs: pd.DataFrame, swapped: pd.Series) -> Floats:
    return np.abs(np.where(swapped, 1 - pairs["ours"], pairs["ours"]) - pairs["theirs"].to_numpy())


def _tolerance(plain: pd.DataFrame) -> float:
    """How far the frequencies of one allele differ between the tables, at nearly the most."""
    gaps = _gaps(plain, plain["swapped"])
    gaps = gaps[np.isfinite(gaps)]
    least = LEAST_TOLERANCE if len(gaps) >= ENOUGH else 1.5 * LEAST_TOLERANCE
    return max(least, float(np.quantile(gaps, 0.98))) if len(gaps) else least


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
    known = (mine != "") & (other != "")
    same = mine == other
    return same.all(axis=0) | (known.any(axis=0) & (same | ~known).all(axis=0))
