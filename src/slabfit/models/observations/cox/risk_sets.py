"""Who is at risk at each time of an event, and sums over them that subtract nothing.

A difference of running sums would lose a small risk set beside a large one that has ended.
"""

from typing import NamedTuple

import numpy as np

from slabfit.base.arrays import Flags, Floats, Ints
from slabfit.data.design.rows import Spells
from slabfit.jit.compiler import kernel
from slabfit.jit.kernels.special import sum_of_logs


class Ranges(NamedTuple):
    """Among K times in order of stratum and time, row i covers those from `first[i]` to before `last[i]`."""

    first: Ints
    last: Ints
    opens: Ints
    """(K,): as `openings` gives it."""


class RiskSets(NamedTuple):
    """The n fitted rows at K times."""

    survived: Ranges
    """The times at which a row is at risk and has no event."""
    dying: Ints
    """The rows that have an event, which is at their time `survived.last`."""
    deaths: Ints
    """(K,): how many events each time has."""
    counts: Floats
    """(n,): how many identical rows each stands for."""


def moments(stratum: Ints, time: Floats) -> np.ndarray:
    """Pairs as complex numbers, which NumPy sorts and searches by their first part and then their second."""
    pairs = np.empty(np.broadcast(stratum, time).shape, np.complex128)
    pairs.real = stratum
    pairs.imag = time
    return pairs


def openings(times: np.ndarray) -> Ints:
    """1 where each of the sorted `times`, from `moments`, is the first of its stratum."""
    return (np.diff(times.real, prepend=-2) != 0).astype(np.int64)


def covered(times: np.ndarray, spells: Spells, events: Flags) -> Ranges:
    """The sorted `times`, from `moments`, that each row lives through: not that of its own event."""
    first = np.searchsorted(times, moments(spells.stratum, spells.start), "right")
    stops = moments(spells.stratum, spells.stop)
    last = np.where(events, np.searchsorted(times, stops, "left"), np.searchsorted(times, stops, "right"))
    return Ranges(first, last, openings(times))


def risk_sets(times: np.ndarray, spells: Spells, events: Flags, counts: Floats) -> RiskSets:
    """`times` must hold that of every event."""
    survived = covered(times, spells, events)
    dying = np.flatnonzero(events)
    deaths = np.bincount(survived.last[dying], counts[dying], len(times)).astype(np.int64)
    return RiskSets(survived, dying, deaths, counts)


@kernel
def by_time(ranges: Ranges, values: Floats) -> Floats:
    """(K,): the sum of `values`, (n,), over the rows that cover each time.

    A row that enters late is spread over a binary tree of the times. The others need only a running sum.
    """
    first, last, opens = ranges
    size = len(opens)
    late = False
    total = np.zeros(size)
    tree = np.zeros(2 * size)
    for i in range(len(values)):
        left = first[i] + size
        right = last[i] + size
        if left < right and opens[first[i]]:
            total[last[i] - 1] += values[i]
            continue
        late |= left < right
        while left < right:
            tree[left] += values[i] * (left & 1)
            tree[right - 1] += values[i] * (right & 1)
            left = (left + 1) >> 1
            right = right >> 1
    running = 0.0
    for k in range(size - 1, -1, -1):
        total[k] = running = running + total[k]
        if opens[k]:
            running = 0.0
    for node in range(2, 2 * size * late):
        tree[node] += tree[node >> 1]
    for k in range(size * late):
        total[k] += tree[size + k]
    return total


@kernel
def by_row(ranges: Ranges, values: Floats) -> Floats:
    """(n,): the sum of `values`, (K,), over the times that each row covers."""
    first, last, opens = ranges
    size = len(opens)
    running = np.empty(size)
    tree = np.empty(2 * size)
    total = np.zeros(len(first))
    for k in range(size):
        running[k] = values[k] + (0.0 if opens[k] else running[k - 1])
        tree[size + k] = values[k]
    for node in range(size - 1, 0, -1):
        tree[node] = tree[2 * node] + tree[2 * node + 1]
    for i in range(len(first)):
        left = first[i] + size
        right = last[i] + size
        if left < right and opens[first[i]]:
            total[i] = running[last[i] - 1]
            continue
        while left < right:
            total[i] += tree[left] * (left & 1) + tree[right - 1] * (right & 1)
            left = (left + 1) >> 1
            right = right >> 1
    return total


@kernel
def denominators(sets: RiskSets, values: Floats) -> tuple[Floats, Floats]:
    """(K,) each: the sums of `values`, (n,), over the rows at risk without an event, and over those with one.

    Of d tied events, Efron's l-th denominator is the first plus 1 - l / d of the second, for l from 0.
    """
    tied = np.zeros(len(sets.deaths))
    for i in sets.dying:
        tied[sets.survived.last[i]] += values[i]
    return by_time(sets.survived, values), tied


@kernel
def log_denominators(sets: RiskSets, others: Floats, tied: Floats) -> float:
    """The sum of the logarithms of all Efron's denominators, given those two sums. Each time must have an event."""
    deaths = sets.deaths
    total = sum_of_logs(others + tied)
    if deaths.sum() > len(deaths):
        each = np.empty(deaths.sum() - len(deaths))
        event = 0
        for k in range(len(tied)):
            for place in range(1, deaths[k]):
                each[event] = others[k] + (1 - place / deaths[k]) * tied[k]
                event += 1
        total += sum_of_logs(each)
    return total


@kernel
def hazard_steps(sets: RiskSets, others: Floats, tied: Floats, exponentials: Floats) -> tuple[Floats, Floats]:
    """(K,) each: the baseline hazard at each time, and the part of it that a row with its event then is exposed to.

    `exponentials` has one standard exponential for each event, which is divided by that event's denominator.
    """
    whole = np.zeros(len(tied))
    own = np.zeros(len(tied))
    event = 0
    for k in range(len(tied)):
        for place in range(sets.deaths[k]):
            share = 1 - place / sets.deaths[k]
            step = exponentials[event] / (others[k] + share * tied[k])
            whole[k] = whole[k] + step
            own[k] = own[k] + share * step
            event += 1
    return whole, own
