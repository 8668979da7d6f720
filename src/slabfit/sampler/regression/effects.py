"""The columns of all the mean terms, and the numbering of their effects: the dense ones, then the grouped."""

from collections.abc import Sequence

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.sampler.regression.filters import Reach
from slabfit.sampler.regression.sparse import Grouped, SparseLayout


class Effects:
    """Each response has its own effects of every column.

    Attributes:
        own: (q, n): the dense columns.
        places: For each term, the numbers of its effects: (R, columns), or (R, levels, k).
        entries: For each term, where a `System` keeps their prior precisions: (R, columns), or (R, levels, k, k).
        count, stored: The numbers of effects and of such entries.
    """

    def __init__(self, columns: Sequence[Floats | Grouped], responses: int, reach: Reach | None) -> None:
        self.responses = responses
        self.own = np.concatenate([part for part in columns if not isinstance(part, Grouped)])
        self.columns = columns
        self.reach = reach
        grouped = [part for part in columns if isinstance(part, Grouped)]
        self.sparse = sparse = SparseLayout(grouped, responses, reach) if grouped else None
        dense = np.arange(responses * len(self.own)).reshape(responses, -1)
        first = 0
        rest = zip(sparse.places, sparse.entries, strict=True) if sparse else iter(())
        self.places: list[Ints] = []
        self.entries: list[Ints] = []
        for part in columns:
            if isinstance(part, Grouped):
                places, entries = (dense.size + numbers for numbers in next(rest))
            else:
                places = entries = dense[:, first : (first := first + len(part))]
            self.places.append(places)
            self.entries.append(entries)
        self.count = sum(places.size for places in self.places)
        self.stored = dense.size + (len(sparse.columns) if sparse else 0)
