"""Random projections of columns, once some of them are regressed out."""

from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.sampler.selection.source import BITS, Sketch

PANEL = 1024
"""Columns to a task."""
UNIT = 5000
"""The standard deviation of a projection, before it is rounded."""


def sketch(
    products: Callable[[Floats], Callable[[int, int], Floats]],
    members: Floats,
    norms: Floats,
    pool: Executor,
    late: Callable[[], bool],
    rng: np.random.Generator,
) -> Sketch:
    """Sketch p columns, whose sums of squares are `norms`, in one pass. `members` is (s, n).

    `products(vectors)(start, stop)` multiplies some vectors, (k, n), with a run of the columns. Once it is `late`, the
    sketch is left unfinished.
    """
    basis = np.linalg.qr(members.T)[0].T
    p = len(norms)
    directions = rng.standard_normal((BITS, members.shape[1]))
    panel = products(np.concatenate((directions - directions @ basis.T @ basis, basis)))
    found = Sketch(np.empty((p, BITS), np.int16), np.empty((2, p), np.uint64), np.empty(p))

    def fill(start: int) -> None:
        if late():
            return
        stop = min(start + PANEL, p)
        some = slice(start, stop)
        values = panel(start, stop)
        found.share[some] = 1 - np.einsum("sk,sk->k", values[BITS:], values[BITS:]) / norms[some]
        scale = UNIT / np.sqrt(np.maximum(found.share[some], 1e-12) * norms[some])
        found.projections[some] = np.clip(values[:BITS] * scale, -32767, 32767).T
        found.signatures[:, some] = np.packbits(found.projections[some] > 0, axis=1).view(np.uint64).T

    list(pool.map(fill, range(0, p, PANEL)))
    return found
