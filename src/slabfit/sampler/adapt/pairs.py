"""Finding pairs of columns that explain the response only together, so that neither would enter alone."""

import math
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.base.linear import steady_root
from slabfit.sampler import constants
from slabfit.sampler.adapt.hashing import promising_pairs
from slabfit.sampler.adapt.search import entry_cost, given_members
from slabfit.sampler.adapt.unit_pairs import UnitSearch
from slabfit.sampler.constants import LEAST_PRICE, SLACK
from slabfit.sampler.selection.source import Gram, Sketch, Source

SHADOWED, COPY = 0.1, 1e-8
"""The members leave less than the first share of a column that they hide, and than the second of one they repeat."""
BATCH = 32
"""The pairs whose gain is computed at a time."""


def firm_members(source: Source) -> tuple[Ints, Ints]:
    """The members that are worth their cost, found by backward elimination, and those of them that lean on none."""
    support = source.support
    gram = source.gram(support.index)
    kept = np.arange(len(support.index))
    cells = support.slab.cells
    cost = entry_cost(support.slab, len(kept) + 1)[-1]
    inverse = np.linalg.inv(steady_root(gram.xx))
    inverse = inverse.T @ inverse
    while len(kept):
        theta = inverse @ gram.xy[kept]
        noise = max(gram.yy - theta @ gram.xy[kept], 0.0) / max(cells - len(kept), 1)
        squares = theta**2 / np.maximum(inverse.diagonal(), 1e-300)
        weakest = int(np.argmin(squares))
        if squares[weakest] > 2 * max(cost, 1.0) * noise:
            break
        rest = np.arange(len(kept)) != weakest
        inverse = (inverse - np.outer(inverse[weakest], inverse[weakest]) / inverse[weakest, weakest])[rest][:, rest]
        kept = kept[rest]
    alone = inverse.diagonal() * gram.xx.diagonal()[kept] < constants.LEANING
    return support.index[kept], support.index[kept[alone]]


def stand_at(source: Source, members: Ints) -> Gram:
    """Move the chain to the least squares of `members`, and return their products."""
    gram = source.gram(members)
    lower = steady_root(gram.xx)
    source.place(members, np.linalg.solve(lower @ lower.T, gram.xy))
    return gram


def find_pairs(source: Source, information: Floats, late: Callable[[], bool], rng: np.random.Generator) -> list[Ints]:
    """Pairs of units that are worth a joint move, given the firm members. It spoils the chain.

    Members that lean on each other may be such a pair. Without them, the search finds them again, and any rival that
    explains the same thing. With them, it finds pairs that their large effects would drown.
    """
    slab = source.support.slab
    found = []
    firm, alone = firm_members(source)
    leaning = np.unique(np.setdiff1d(firm, alone) // slab.columns).tolist()
    for members, responses in ((alone, leaning), (firm, range(slab.responses))):
        if responses and slab.cells >= len(members) + 4 * slab.responses and not late():
            search = _PairSearch(source, information, members, late, rng)
            for response in responses:
                found += [] if late() else search.within(response) + search.of_groups(response)
    return [units for units in map(slab.units, found) if len(units) == 2]


class _PairSearch:
    """A search given some members. Gains are sums of squares, in units of the variance that the members leave."""

    def __init__(
        self, source: Source, information: Floats, members: Ints, late: Callable[[], bool], rng: np.random.Generator
    ) -> None:
        self._late = late
        support = source.support
        slab = source.support.slab
        size = len(source.support.slab.units(members))
        self._columns = source.candidates
        self._source = source
        self._members = members
        self._rng = rng
        gram = stand_at(source, members)
        self._noise = max(gram.yy - support.values[members] @ gram.xy, 1e-9 * gram.yy, 1e-100) / (
            slab.cells - len(members)
        )
        self._rows = (slab.cells - len(members)) / slab.responses
        scale = np.sqrt(information * self._noise / source.variance)
        self._scores = self._columns.products(source.gradient()) * slab.open / scale
        self._single = slab.group_size(np.arange(slab.columns)) == 1
        self._size = size

    def _scopes(self) -> Iterator[tuple[int, float]]:
        """How many columns to search, from the first, and what a member costs there: each stratum with those before."""
        slab = self._source.support.slab
        groups = len(self._source.support.slab.starts) - 1
        for stratum in slab.strata:
            if not (stratum & slab.single).any():
                continue
            weights = slab.weights[stratum & (slab.weights > 0)]
            odds = slab.log_ratio(self._size)[min(self._size, slab.live - 1)] + math.log(weights.mean())
            end = slab.starts[np.flatnonzero(stratum[:groups])[-1] + 1]
            yield int(end), max(min(math.log(self._rows) / 2, LEAST_PRICE) - odds, LEAST_PRICE)

    def _needed(self, log_ratio: float) -> float:
        """The gain that raises the log likelihood so much, when the variance falls with it."""
        return -self._rows * math.expm1(-2 * log_ratio / self._rows)

    def _log_ratio(self, gain: Floats) -> Floats:
        return -self._rows / 2 * np.log(np.maximum(1 - gain / self._rows, 1e-9))

    def within(self, response: int) -> list[Ints]:
        """The pairs of single columns in one response, as numbers of coefficients."""
        if not self._single.any():
            return []
        p = self._columns.shape[1]
        found = []
        own = self._members[self._members // p == response]
        sketch = self._columns.sketch(own % p, self._late, self._rng)
        if self._late():
            return []
        z = (self._scores[response] * self._single)[: len(sketch.share)]
        z *= (sketch.share > COPY) / np.sqrt(np.maximum(sketch.share, COPY))
        for end, cost in self._scopes():
            part = Sketch(
                sketch.projections[:end], np.ascontiguousarray(sketch.signatures[:, :end]), sketch.share[:end]
            )
            found += self._among(part, z[:end], cost, response, own)
        return found

    def of_groups(self, response: int) -> list[Ints]:
        """Those in which a unit has several columns."""
        if self._single.all():
            return []
        search = UnitSearch(self._source, self._members, response, self._scores[response], self._noise, self._rows)
        return search.pairs(self._late)

    def _among(self, sketch: Sketch, z: Floats, cost: float, response: int, own: Ints) -> list[Ints]:
        p = self._columns.shape[1]
        share = sketch.share
        pairs = promising_pairs(sketch, z, self._needed(2 * cost), self._columns.pool, self._late, self._rng)
        if self._late():
            return []
        pairs = pairs[: constants.MOST_VERIFIED] + response * p
        odds = [self._odds(pairs[start : start + BATCH], cost) for start in range(0, len(pairs), BATCH)]
        shadowed = np.flatnonzero((share < SHADOWED) & (self._log_ratio(z**2) > max(cost - SLACK, SLACK)))
        shadowed = shadowed[np.argsort(-np.abs(z[shadowed]), kind="stable")[: constants.NEW_TEAMS]] + response * p
        return _best(pairs, np.concatenate([[], *odds])) + self._with_members(shadowed, own)

    def _odds(self, pairs: Ints, cost: float) -> Floats:
        """Each pair's rough log odds, or minus infinity if it is worth little more than its better half."""
        involved = np.unique(pairs)
        xx, xy, _ = given_members(involved, self._members, self._source)
        j, k = np.searchsorted(involved, pairs).T
        norms = np.sqrt(np.maximum(xx.diagonal(), 1e-100))
        z = xy / norms / math.sqrt(self._noise)
        r = np.clip(xx[j, k] / (norms[j] * norms[k]), COPY - 1, 1 - COPY)
        together = self._log_ratio((z[j] ** 2 + z[k] ** 2 - 2 * r * z[j] * z[k]) / (1 - r**2)) - 2 * cost
        apart = self._log_ratio(np.maximum(z[j] ** 2, z[k] ** 2)) - cost
        return np.where(together > apart - SLACK * (np.abs(r) > 1 - SHADOWED) + SLACK / 2, together, -np.inf)

    def _with_members(self, shadowed: Ints, members: Ints) -> list[Ints]:
        """Each of these columns with the member that is most like it."""
        if not len(shadowed):
            return []
        xx = self._source.gram(np.concatenate((members, shadowed))).xx
        likeness = xx[len(members) :, : len(members)] ** 2 / np.maximum(xx.diagonal()[: len(members)], 1e-100)
        return list(np.column_stack((members[likeness.argmax(axis=1)], shadowed)))


def _best(pairs: Ints, odds: Floats) -> list[Ints]:
    """The likeliest pairs, with few variants of any one: ordinary steps reach a member's stand-ins."""
    kept = []
    used = Counter()
    for number in np.argsort(-odds, kind="stable")[: np.count_nonzero(odds > -SLACK)]:
        if len(kept) < constants.NEW_TEAMS and all(
            used[column] < constants.PAIRS_PER_COLUMN for column in pairs[number]
        ):
            kept.append(pairs[number])
            used.update(pairs[number])
    return kept
