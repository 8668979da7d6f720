"""The prior on a design's units. The products of `.^2` are a stratum with a size prior of its own."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from slabfit.base.arrays import Floats
from slabfit.priors import SpikeSlab
from slabfit.sampler.regression.columns import Columns
from slabfit.sampler.selection.slab import Slab
from slabfit.sampler.selection.strata import StratifiedSlab


def slab_of(prior: SpikeSlab, weights: Floats, columns: Columns, rows: int, cells: int) -> Slab:
    """`weights` is by response and candidate."""
    basis = columns.transform
    weights = weights[:, basis.leaders] * columns.live[basis.starts[:-1]]
    singles, products = (part.any() for part in np.hsplit(weights, [basis.singles]))
    if singles and products:
        return StratifiedSlab(prior, prior.pairs, basis.singles, weights, rows, cells, basis.starts)
    return Slab(replace(prior, size=prior.pairs) if products else prior, weights, rows, cells, basis.starts)


def sizes_by_stratum(slab: Slab, columns: Columns, theta: csr_array) -> dict[str, Floats]:
    """If there are products: how many other units each draw has, and how many of them."""
    if (split := columns.transform.singles) == len(slab.starts) - 1:
        return {}
    column = theta.indices % slab.columns
    draw = np.repeat(np.arange(theta.shape[0]), np.diff(theta.indptr))
    group = slab.group_of[column]
    leading = column == slab.starts[group]
    sizes = (np.bincount(draw, leading & own, theta.shape[0]) / slab.width for own in (group < split, group >= split))
    return dict(zip(("size", "size(pairs)"), sizes, strict=True))
