"""Looking through pairs of columns by their sketches: 128 random projections, and their signs in two words.

Columns with scores z1 and z2 and correlation r gain ((z1 + z2)^2 (1 + 1 / k) + (z1 - z2)^2 (1 + k)) / 4, where
k = (1 + r) / (1 - r). Their signs differ with the chance arccos(r) / pi, independently, which rules out most pairs.
The squared sum of their projections over the squared difference is k times an F variable, which rules out the rest.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from slabfit.base.arrays import Floats, Ints
from slabfit.jit.compiler import finite_kernel, kernel
from slabfit.sampler.selection.source import BITS

RUN, PROBES = 2048, 8
"""The columns to an inner loop, and the slots in which a pair may be noted."""
_NONE = np.uint64(0)
_MIXERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)
"""Odd numbers with well-spread bits, for multiplicative hashing."""


class Scored(NamedTuple):
    """Sketches of p columns, sorted by the size of their scores, and how to judge a pair of them."""

    words: np.ndarray
    """(2, p): the signs, turned where the score is negative."""
    z: Floats
    size: Floats
    """|z|."""
    projections: np.ndarray
    """(any, BITS): column i has row `row[i]`."""
    row: Ints
    least: float
    """A pair is noted if its gain could be this."""
    most_ratio: Floats
    """(BITS + 1,): the largest k for signatures that differ in so many signs."""
    slack: float
    """k lies within this factor of the projections' estimate."""


@intrinsic
def _ones(typing_context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@finite_kernel
def _gain(one: float, other: float, ratio: float, inverse: float) -> float:
    return ((one + other) ** 2 * (1 + inverse) + (one - other) ** 2 * (1 + ratio)) / 4


@finite_kernel
def _note(i: int, j: int, scored: Scored, pairs: Ints, gains: Floats) -> None:
    """If the projections allow the gain, keep i * p + j and its estimate in a hash table that drops the weakest."""
    one = scored.projections[scored.row[i]]
    other = scored.projections[scored.row[j]]
    plus = minus = np.float32(1.0)
    for k in range(BITS):
        a = np.float32(one[k])
        b = np.float32(other[k])
        plus = plus + (a + b) * (a + b)
        minus = minus + (a - b) * (a - b)
    ratio = float(plus / minus)
    inverse = float(minus / plus)
    slack = scored.slack
    # The gain is convex in k, so it is largest at one of the bounds.
    high = _gain(scored.z[i], scored.z[j], ratio * slack, inverse / slack)
    if max(high, _gain(scored.z[i], scored.z[j], ratio / slack, inverse * slack)) > scored.least:
        pair = min(i, j) * len(scored.z) + max(i, j)
        gain = _gain(scored.z[i], scored.z[j], ratio, inverse)
        weakest = first = np.int64(np.uint64(pair) * _MIXERS[0] >> np.uint64(32)) % (len(pairs) - PROBES)
        for slot in range(first, first + PROBES):
            if pairs[slot] == pair:
                return
            if gains[slot] < gains[weakest]:
                weakest = slot
        if gain > gains[weakest]:
            pairs[weakest] = pair
            gains[weakest] = gain


@finite_kernel
def _hopeless(size: float, high: float, low: float, most: Floats, least: float, outer: int) -> int:
    """Going from `outer` to half of the signs apart, the last count at which a score from `low` to `high` could do."""
    inner = BITS // 2 + (1 if outer < 0 else -1)
    while abs(inner - outer) > 1:
        h = (inner + outer) // 2
        could = max(_gain(size, high, most[h], most[BITS - h]), _gain(size, low, most[h], most[BITS - h])) > least
        inner, outer = (inner, h) if could else (h, outer)
    return outer


@kernel
def compare_leaders(scored: Scored, leaders: Ints, ends: Ints, pairs: Ints, gains: Floats) -> None:
    """Compare each of the `leaders`, i, with every column after it and before `ends[i]`."""
    lows = scored.words[0]
    highs = scored.words[1]
    size = scored.size
    most = scored.most_ratio
    least = scored.least
    hits = np.zeros(RUN, np.uint8)
    eights = hits.view(np.uint64)
    for i in leaders:
        own_low = lows[i]
        own_high = highs[i]
        for start in range(i + 1, ends[i], RUN):
            count = min(RUN, ends[i] - start)
            near = _hopeless(size[i], size[start], size[start + count - 1], most, least, -1)
            far = _hopeless(size[i], size[start], size[start + count - 1], most, least, BITS + 1)
            for k in range(count):
                j = np.uint64(start + k)
                apart = _ones(lows[j] ^ own_low) + _ones(highs[j] ^ own_high)  # ty: ignore
                hits[k] = (apart <= near) | (apart >= far)
            for eight in range((count + 7) // 8):
                if eights[eight]:
                    for j in range(start + 8 * eight, start + min(8 * eight + 8, count)):
                        if hits[j - start]:
                            _note(i, j, scored, pairs, gains)


@kernel
def compare_buckets(scored: Scored, ends: Ints, masks: np.ndarray, most_met: int, pairs: Ints, gains: Floats) -> None:
    """For each of `masks`, (tables, 2), compare the columns whose signs within it are all alike or all opposite.

    Column i meets only those before `ends[i]`, which never rises with i, and any column at most `most_met` others.
    """
    lows = scored.words[0]
    highs = scored.words[1]
    size = scored.size
    most = scored.most_ratio
    least = scored.least
    p = len(size)
    shift = 62
    while 1 << (64 - shift) < 2 * p:
        shift -= 1
    # Each slot heads a chain of the columns filed in it. A link is a column's number plus one, or zero at the end.
    last = np.empty(1 << (64 - shift), np.uint32)
    before = np.empty(p, np.uint32)
    slots = np.empty(p, np.uint32)
    links = np.empty(RUN, np.uint32)
    seekers = np.empty(RUN, np.uint32)
    hits = np.empty((RUN, 2), np.uint32)
    for table in range(len(masks)):
        low_mask = masks[table, 0]
        high_mask = masks[table, 1]
        filed = 0
        both = low_mask * _MIXERS[0] + high_mask * _MIXERS[1]
        for j in range(p):
            key = (lows[j] & low_mask) * _MIXERS[0] + (highs[j] & high_mask) * _MIXERS[1]
            key = min(key, both - key)
            slots[j] = (key ^ (key >> np.uint64(32))) * _MIXERS[0] >> np.uint64(shift)
        for slot in range(len(last)):
            last[slot] = 0
        for stop in range(p, 0, -RUN):
            start = max(stop - RUN, 0)
            count = _NONE
            while filed < stop and start < ends[filed]:
                before[filed] = last[slots[filed]]
                last[slots[filed]] = filed + 1
                filed += 1
            # A run of columns walks its chains in step, with no branch to mispredict.
            for j in range(np.uint64(start), np.uint64(stop)):
                links[count] = last[slots[j]]
                seekers[count] = j
                count += np.uint64(last[slots[j]] > 0)
            for _ in range(most_met):
                walking = count
                count = _NONE
                found = _NONE
                for k in range(walking):
                    i = np.uint32(links[k] - 1)
                    j = seekers[k]
                    apart = _ones(lows[i] ^ lows[j]) + _ones(highs[i] ^ highs[j])  # ty: ignore
                    gain = _gain(size[i], size[j], most[np.uint64(apart)], most[np.uint64(BITS - apart)])
                    hits[found, 0] = i
                    hits[found, 1] = j
                    links[count] = before[i]
                    seekers[count] = j
                    found = found + np.uint64((gain > least) & (i < j))
                    count += np.uint64(before[i] > 0)
                for k in range(found):
                    _note(int(hits[k, 0]), int(hits[k, 1]), scored, pairs, gains)
                if not count:
                    break
