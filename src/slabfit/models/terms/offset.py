"""`offset()`: a term whose coefficient is known to be 1."""

from dataclasses import dataclass

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.rows import Rows
from slabfit.models.terms.protocols import TermDraws


@dataclass(frozen=True)
class OffsetDraws(TermDraws):
    """The same in every draw. The sampler never sees it as a term: it is part of the response or of the family."""

    def mean(self, rows: Rows, draws: Ints) -> Floats:
        return np.broadcast_to(0.0 if rows.offset is None else rows.offset, (len(draws), 1, len(rows)))

    def products(self, rows: Rows, vectors: Floats, response: int, count: int) -> Floats:
        return np.broadcast_to(0.0 if rows.offset is None else vectors @ rows.offset, (count, len(vectors)))
