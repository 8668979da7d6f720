"""A quick search for good supports, from which chains start. Nothing exact rests on it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from slabfit.base.arrays import Floats, Ints
from slabfit.base.linear import steady_root
from slabfit.sampler import constants
from slabfit.sampler.adapt.lasso import descend
from slabfit.sampler.selection.slab import Slab
from slabfit.sampler.selection.source import Gram, Source


@dataclass(frozen=True)
class Start:
    """Some candidates in order of importance, with their coefficients."""

    index: Ints
    theta: Floats


@dataclass(frozen=True)
class Findings:
    """The best support found, a more generous one, and the candidates that came next."""

    best: Start
    generous: Start
    runners_up: Ints


def floored(information: Floats) -> Floats:
    """Kept from zero, and from rounding below it."""
    return np.maximum(information, 1e-12 * information.max() + 1e-100)


def scores(source: Source, information: Floats) -> Floats:
    """Each candidate's z score against the current residual, up to a common factor, or zero if it cannot enter."""
    return (source.candidates.products(source.gradient()) / np.sqrt(information) * source.support.slab.open).ravel()


def search(source: Source, information: Floats, late: Callable[[], bool]) -> Findings:
    """Alternate a pass over all candidates with a lasso path on the most promising. Moves the source's chain."""
    slab = source.support.slab
    information = floored(information)
    live = source.support.slab.open.ravel()
    best = generous = Start(np.zeros(0, np.int64), np.zeros(0))
    top_gain = 0.0
    index = best.index
    for _ in range(constants.SEARCH_ROUNDS):
        count = max(min(constants.SHORTLIST // 2 * (1 + slab.responses), constants.LONGEST_LIST), 2 * len(best.index))
        if everything := live.sum() <= 2 * count:
            index = np.flatnonzero(live)
        else:
            strength = np.abs(scores(source, information))
            index = np.union1d(
                np.append(generous.index, source.support.index), np.argpartition(-strength, count)[:count]
            )
            index = index[live[index]]
        gram = source.gram(index)
        gain, order, size = _best_on_path(gram, slab, index)
        if gain <= top_gain + 1:
            break
        wider = order[: min(2 * size + 2, slab.cells // 2)]
        units = np.cumsum(_enters(slab, index[wider]))
        wider = wider[units <= 2 * units[size - 1] + 2]
        top_gain = gain
        best = least_squares(gram, index, order[:size])
        generous = least_squares(gram, index, wider)
        source.place(best.index, best.theta)
        if everything or late():
            break
    return Findings(best, generous, index)


def entry_cost(slab: Slab, largest: int) -> Floats:
    """Roughly what each further member costs in log posterior, by the number that are in already."""
    sizes = np.minimum((np.arange(largest) / slab.mean_width).astype(int), slab.live - 1)
    return math.log(slab.cells / slab.responses + 1) / 2 - slab.log_ratio(largest)[sizes] / slab.mean_width


def _enters(slab: Slab, index: Ints) -> np.ndarray:
    """Which of these coefficients are the first of their unit."""
    return np.isin(np.arange(len(index)), np.unique(slab.unit_of(index), return_index=True)[1])


def _costs(slab: Slab, index: Ints) -> Floats:
    """Those of some coefficients that enter in turn. A group's first pays for the group, and the rest little."""
    doubt = -np.log(slab.weights[slab.unit_of(index)])
    if not slab.grouped:
        return entry_cost(slab, len(index)) + doubt / slab.width
    first = _enters(slab, index)
    odds = slab.log_ratio(len(index))[np.minimum(np.cumsum(first) - 1, slab.live - 1)]
    price = math.log(slab.cells / slab.responses + 1) / 2 + np.sqrt(slab.group_size(index) * slab.width) - 1
    return np.where(first, price + doubt - odds, 1.0)


def least_squares(gram: Gram, index: Ints, chosen: Ints) -> Start:
    """The fit of those among the candidates `index` that `chosen` numbers."""
    xx = gram.xx[chosen[:, None], chosen]
    return Start(index[chosen], np.linalg.solve(xx + 1e-6 * np.diag(xx.diagonal()), gram.xy[chosen]))


def given_members(index: Ints, members: Ints, source: Source) -> Gram:
    """The cross products of some candidates, with the `members` regressed out."""
    size = len(members)
    gram = source.gram(np.concatenate((members, index)))
    shared = np.column_stack((gram.xx[:size, size:], gram.xy[:size]))
    known = solve_triangular(steady_root(gram.xx[:size, :size]), shared, lower=True)
    explained = known.T @ known
    xx = gram.xx[size:, size:] - explained[:-1, :-1] + np.diag(1e-8 * gram.xx.diagonal()[size:] + 1e-100)
    return Gram(xx, gram.xy[size:] - explained[-1, :-1], max(gram.yy - explained[-1, -1], 1e-7 * gram.yy))


def _best_on_path(gram: Gram, slab: Slab, index: Ints) -> tuple[float, Ints, int]:
    """Rank the lasso's coefficients at each penalty, and find the ranking whose best prefix gains most."""
    cells = slab.cells
    norms = np.sqrt(np.maximum(gram.xx.diagonal(), 1e-100))
    theta = np.zeros(len(norms))
    gradient = gram.xy.copy()
    best = (0.0, np.zeros(0, np.int64), 0)
    for penalty in np.abs(gradient / norms).max(initial=0.0) * np.geomspace(0.7, 1e-3, 14):
        descend(gram.xx, gradient, theta, penalty, 60)
        active = np.count_nonzero(theta)
        order = np.argsort(-np.abs(theta) * norms, kind="stable")[: min(active, cells // 2)]
        if not len(order):
            continue
        explained = solve_triangular(steady_root(gram.xx[order[:, None], order]), gram.xy[order], lower=True) ** 2
        left = np.maximum(gram.yy - np.append(0.0, np.cumsum(explained)), 1e-7 * gram.yy)
        gains = np.cumsum(
            (cells - np.arange(len(order))) / 2 * np.log(left[:-1] / left[1:]) - _costs(slab, index[order])
        )
        if gains.max() > best[0]:
            best = (float(gains.max()), order, int(gains.argmax()) + 1)
        if active > 0.95 * min(cells, len(norms)) or (len(norms) < cells / 2 and active > 40 + 4 * best[2]):
            break
    return best
