"""Finding closely correlated candidates that explain the response only together."""

import numpy as np
from scipy.linalg import solve_triangular

from slabfit.arrays import Floats, Ints
from slabfit.sampler.protocols import Columns, Target
from slabfit.sampler.search import Start, entry_cost, root, scores
from slabfit.sampler.support import Support

SKETCH = 32
"""Random projections from which correlations are estimated."""
CLOSE = 0.75
"""The estimated correlation above which two candidates are tried as a pair."""
COMPARISONS = 10_000_000
"""About this many pairs are compared, or as many as the matrix has cells if that is more."""
VERIFIED, KEPT = 64, 8
NONE = np.zeros((0, 2), np.int64)


def find_pairs(
    columns: Columns,
    support: Support,
    target: Target,
    information: Floats,
    best: Start,
    rng: np.random.Generator,
) -> Ints:
    """Up to `KEPT` pairs that are worth a joint move, (any, 2). Moves `support`.

    Members of `best` that lean on each other are left out first: they may be such a pair, and would hide a
    rival that explains the same thing.
    """
    slab = support.slab
    if slab.width > 1 or slab.live < 2:
        return NONE
    gram = target.gram(best.index)
    inflation = np.sum(np.linalg.inv(root(gram.xx)) ** 2, axis=0) * gram.xx.diagonal()
    base = np.flatnonzero(inflation < 2.5)
    lower = root(gram.xx[base[:, None], base])
    support.place(target, best.index[base], np.linalg.solve(lower @ lower.T, gram.xy[base]), rng)
    z = scores(columns, target, information) * (slab.weights > 0)
    z[support.index] = 0.0
    return _verify(_close_pairs(columns, z.reshape(information.shape), rng), support, target)


def _close_pairs(columns: Columns, z: Floats, rng: np.random.Generator) -> Ints:
    """The close pairs whose z scores differ most, among those with one score that is not small."""
    n, p = columns.shape
    sketch = columns.sketch(SKETCH, rng)
    sketch = np.ascontiguousarray((sketch / np.maximum(np.linalg.norm(sketch, axis=0), 1e-100)).T, np.float32)
    leaders = np.argsort(-np.abs(z).ravel())[: max(COMPARISONS // p, n)]
    found, surprises = [NONE], [np.zeros(0)]
    for start in range(0, len(leaders), 256):
        chunk = leaders[start : start + 256]
        for first in range(0, p, 1024):
            similarity = (sketch[chunk % p] @ sketch[first : first + 1024].T).ravel()
            hits = np.flatnonzero(np.abs(similarity) > CLOSE)
            leader, partner = np.divmod(hits, min(1024, p - first))
            one = chunk[leader]
            other = one // p * p + first + partner
            gap = z.ravel()[one] - np.sign(similarity[hits]) * z.ravel()[other]
            surprise = gap**2 / (1.001 - np.abs(similarity[hits])) * (z.ravel()[one] * z.ravel()[other] != 0)
            top = np.argpartition(-surprise, VERIFIED)[:VERIFIED] if len(hits) > VERIFIED else slice(None)
            found.append(np.column_stack((one[top], other[top])))
            surprises.append(surprise[top])
    surprise = np.concatenate(surprises)
    top = np.argsort(-surprise, kind="stable")[:VERIFIED]
    return np.unique(np.sort(np.concatenate(found)[top[surprise[top] > 0]], axis=1), axis=0)


def _verify(pairs: Ints, support: Support, target: Target) -> Ints:
    """The pairs that, given the support, are nearly worth their cost and worth more than either half."""
    size, involved = len(support.index), np.unique(pairs)
    if not len(pairs) or support.slab.cells < size + 4:
        return NONE
    gram = target.gram(np.concatenate((support.index, involved)))
    known = solve_triangular(
        root(gram.xx[:size, :size]), np.column_stack((gram.xx[:size, size:], gram.xy[:size])), lower=True
    )
    xx = gram.xx[size:, size:] - known[:, :-1].T @ known[:, :-1]
    xy = gram.xy[size:] - known[:, -1] @ known[:, :-1]
    left = max(gram.yy - known[:, -1] @ known[:, -1], 1e-7 * gram.yy)
    j, k = np.searchsorted(involved, pairs).T
    norms = np.sqrt(np.maximum(xx.diagonal(), 1e-6 * gram.xx.diagonal()[size:] + 1e-100))
    z, rho = xy / norms, np.clip(xx[j, k] / (norms[j] * norms[k]), -0.9999, 0.9999)
    cost = entry_cost(support, size + 1)[-1]

    def gain(explained: Floats) -> Floats:
        return -(support.slab.cells - size) / 2 * np.log(np.maximum(1 - explained / left, 1e-7))

    together = gain((z[j] ** 2 + z[k] ** 2 - 2 * rho * z[j] * z[k]) / (1 - rho**2)) - 2 * cost
    worthwhile = (together > -4) & (together > gain(np.maximum(z[j] ** 2, z[k] ** 2)) - cost + 2)
    return pairs[worthwhile][np.argsort(-together[worthwhile])[:KEPT]]
