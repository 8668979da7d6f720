"""The layout of all grouped effects, for a sparse Cholesky factorisation whose pattern is found once."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from slabfit.base.arrays import Floats, Ints
from slabfit.base.memory import require_memory
from slabfit.sampler.regression.filters import Reach


@dataclass(frozen=True)
class Grouped:
    """Sparse columns: each row belongs to one of `levels` groups, which has k effects of its own."""

    level: Ints
    """(n,)."""
    values: Floats
    """(n, k)."""
    levels: int


class SparseLayout:
    """The effects' columns in slots, and the factor's pattern, as a `SparseFactor` takes them.

    Effects are numbered in an order that keeps the factor sparse. `places[t]`, (R, levels, k), holds the numbers
    of term t's effects, and `entries[t]`, (R, levels, k, k), the places of their prior precision in the pattern.
    """

    def __init__(self, terms: Sequence[Grouped], responses: int, reach: Reach | None) -> None:
        index = []
        values = []
        response = []
        places = []
        count = 0
        for term in terms:
            k = term.values.shape[1]
            own = count + np.arange(responses * term.levels * k).reshape(responses, term.levels, k)
            places.append(own)
            count += own.size
            for held in _slots(term.level, reach, responses * k):
                for r in range(responses):
                    index += [np.where(held >= 0, own[r, held, j], -1) for j in range(k)]
                    values += [term.values[:, j] * (held == term.level) for j in range(k)]
                    response += [r] * k
        natural = np.array(index)
        self.values = np.array(values)
        self.response = np.array(response, dtype=np.int64)
        number, pattern = _factor_pattern(natural, count)
        self.index = np.where(natural >= 0, number[natural], -1)
        self.places = [number[own] for own in places]
        self.starts = pattern.indptr.astype(np.int64)
        self.columns = pattern.indices.astype(np.int64)
        keys = np.repeat(np.arange(count), np.diff(self.starts)) * count + self.columns
        self.entries = []
        for own in self.places:
            a = own[..., :, None]
            b = own[..., None, :]
            self.entries.append(np.searchsorted(keys, np.maximum(a, b) * count + np.minimum(a, b)))


def _slots(level: Ints, reach: Reach | None, copies: int) -> Ints:
    """Which level each slot holds in each row, (slots, n), or -1.

    Whitening spreads a level's column to later rows. A level keeps its slot as long as that lasts, so one pass of
    the filter over a slot whitens all the columns in it.
    """
    if reach is None:
        return level[None]
    ends = (np.searchsorted(reach.first, np.arange(len(level)), side="right") - 1).tolist()
    spans: list[list[int]] = []
    latest: dict[int, list[int]] = {}
    for place, group in enumerate(level[reach.order].tolist()):
        if group in latest and latest[group][1] >= place - 1:
            latest[group][1] = ends[place]
        else:
            latest[group] = [place, ends[place], group]
            spans.append(latest[group])
    free_from: list[tuple[int, int]] = []
    for span in spans:
        slot = heapq.heappop(free_from)[1] if free_from and free_from[0][0] < span[0] else len(free_from)
        heapq.heappush(free_from, (span[1], slot))
        span.append(slot)
    require_memory(64 * len(level) * len(free_from) * copies, "These grouped effects under this correlation")
    held = np.full((len(free_from), len(level)), -1)
    for start, end, group, slot in spans:
        held[slot, reach.order[start : end + 1]] = group
    return held


def _factor_pattern(index: Ints, count: int) -> tuple[Ints, sparse.csr_array]:
    """A minimum-degree numbering of the effects, and the pattern of the Cholesky factor under it.

    SuperLU factorises the graph's Laplacian, in which no entry cancels, so its pattern is the symbolic one.
    """
    slot, row = np.nonzero(index >= 0)
    touches = sparse.csc_array((np.ones(len(row)), (row, index[slot, row])), shape=(index.shape[1], count))
    links = sparse.csc_array((touches.T @ touches > 0).astype(float))
    laplacian = sparse.csc_array(sparse.diags_array(links.sum(axis=0) * (1 + 1e-9) + 1e-9) - links)
    factor = splu(laplacian, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    pattern = sparse.csr_array(factor.L)
    pattern.eliminate_zeros()
    pattern.sort_indices()
    return factor.perm_c.astype(np.int64), pattern
