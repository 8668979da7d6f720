"""Listing the pairs of columns that could explain much together, with a known chance of missing one.

Columns with scores z1 and z2 and correlation r gain (z1^2 + z2^2 - 2 r z1 z2) / (1 - r^2). Below some |r| that takes
large scores, so the few pairs that have them are all compared. Above it, a pair is found by locality-sensitive
hashing (Charikar): the two columns agree on a random handful of signs in at least one of many tables.
"""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, betaincinv, fdtri, gammaln

from slabfit.base.arrays import Floats, Ints
from slabfit.data.read.stack import batches
from slabfit.sampler.adapt.signatures import Scored, compare_buckets, compare_leaders
from slabfit.sampler.selection.source import BITS, Sketch

MISS = 1e-3
"""The chance of missing a pair that gains just enough: 80% of it in the hashing, and 10% in each of two filters."""
BANDS = (1.0, 0.999, 0.98, 0.95, 0.92, 0.89, 0.86, 0.82, 0.78)
"""Each range of |r| has tables of its own, down to where comparing all is the cheaper."""
LOOKUP, COLLISION = 25, 25
"""Looking a column up in a table, and finding another there, take as long as so many comparisons."""
MOST_SIGNS, MOST_MET = 48, 256
"""The signs that a table reads, and the columns that any one meets in it."""
TASKS, SLOTS = 4, 2**15
"""The search is cut into so many tasks, each of which keeps the best of its pairs in so many slots."""
WORK_AT_ONCE = 2**27
"""The comparisons between two looks at the clock."""


class _Band(NamedTuple):
    ends: Ints
    signs: int
    tables: int


def promising_pairs(
    sketch: Sketch, z: Floats, least: float, pool: Executor, late: Callable[[], bool], rng: np.random.Generator
) -> Ints:
    """Pairs, (any, 2), that may gain more than `least`, the most promising first. A score of zero rules one out."""
    order = np.argsort(-np.abs(z))[: np.count_nonzero(z)]
    if (p := len(order)) < 2:
        return np.zeros((0, 2), np.int64)
    words = np.where(z < 0, ~sketch.signatures, sketch.signatures).take(order, axis=1)
    slack = fdtri(BITS, BITS, 1 - MISS / 10)
    scored = Scored(words, z[order], np.abs(z[order]), sketch.projections, order, least, _most_ratios(), float(slack))
    ends, bands = _cheapest(scored.size, least)
    masks = [np.packbits(rng.random((b.tables, BITS)).argsort(axis=1) < b.signs, axis=1).view(np.uint64) for b in bands]

    abandoned = threading.Event()
    at_once = max(WORK_AT_ONCE // p, 1)

    def steps(task: int) -> Iterator[Callable[[Ints, Floats], None]]:
        for leaders in batches(np.arange(task, p, TASKS), 1, at_once):
            yield partial(compare_leaders, scored, leaders, ends)
        for band, own in zip(bands, masks, strict=True):
            for tables in batches(np.arange(task, band.tables, TASKS), LOOKUP, at_once):
                yield partial(compare_buckets, scored, band.ends, own[tables], MOST_MET)

    def work(task: int) -> tuple[Ints, Floats]:
        found = np.zeros(SLOTS, np.int64), np.zeros(SLOTS)
        for step in steps(task):
            if abandoned.is_set() or late():
                break
            step(*found)
        return found

    try:
        pairs, gains = map(np.concatenate, zip(*pool.map(work, range(TASKS)), strict=True))
    finally:
        abandoned.set()
    pairs, first = np.unique(pairs[gains > 0], return_index=True)
    pairs = pairs[np.argsort(-gains[gains > 0][first], kind="stable")]
    return np.sort(order[np.column_stack(np.divmod(pairs, p))], axis=1)


def _ends(size: Floats, least: float, r: float) -> Ints:
    """For each of the falling scores, how many are large enough to gain `least` with it at a correlation of r."""
    return np.searchsorted(-size, r * size - np.sqrt(np.maximum(least - size**2, 0) * (1 - r * r)), side="right")


def _cheapest(size: Floats, least: float) -> tuple[Ints, list[_Band]]:
    """The `_ends` of the pairs that are all compared, and the bands that are hashed."""
    p = len(size)
    hashing = 0.0
    bands = []
    lowest = math.inf
    best = (np.zeros(0, np.int64), bands)
    for upper, lower in zip(BANDS, (*BANDS[1:], None), strict=True):
        ends = _ends(size, least, upper)
        count = float(np.maximum(ends - np.arange(1, p + 1), 0).sum())
        if hashing + count < lowest:
            lowest = hashing + count
            best = (ends, bands)
        if lower is None or hashing > lowest:
            break
        # Nearly equal columns can afford more signs, which tell them from a crowd of similar ones.
        fewest = max(min(int(0.7 * math.pi / math.acos(lower)), MOST_SIGNS), 8)
        cost, signs = min(
            (_tables(lower, k) * (LOOKUP * p + COLLISION * count / 2 ** (k - 1)), k) for k in range(fewest, fewest + 20)
        )
        hashing = hashing + cost
        bands = [*bands, _Band(ends, signs, _tables(lower, signs))]
    return best


@cache
def _tables(r: float, signs: int) -> int:
    """How many tables of so many signs it takes to find a pair of this correlation."""
    h = np.arange(BITS + 1)
    chances = -np.diff(bdtrc(h - 1, BITS, math.acos(r) / math.pi), append=0.0)
    alike = np.maximum(BITS - h, signs)
    ways = gammaln(alike + 1) - gammaln(alike - signs + 1)
    apart = 1 - np.exp(ways - ways[0]) * (BITS - h >= signs)
    low = 0
    high = 2**24
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if apart**middle @ chances <= 0.8 * MISS else (middle, high)
    return high


@cache
def _most_ratios() -> Floats:
    """From Clopper and Pearson's lower limit on the chance that a sign differs."""
    h = np.arange(1, BITS + 1)
    angle = np.pi * np.append(0.0, betaincinv(h, BITS - h + 1, MISS / 10))
    return np.maximum(np.tan(angle / 2), 1e-6) ** -2
