"""The prior on a design's units. The products of `.^2`, and the bends of `s(.)`, are strata with their own sizes."""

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
    firsts = [0, basis.singles, basis.unbent]
    strata = zip(firsts, (prior.size, prior.pairs, prior.curves), np.hsplit(weights, firsts[1:]), strict=True)
    laws = {first: law for first, law, own in strata if own.any()}
    if len(laws) > 1:
        return StratifiedSlab(prior, list(laws.values()), list(laws)[1:], weights, rows, cells, basis.starts)
    return Slab(replace(prior, size=next(iter(laws.values()), prior.size)), weights, rows, cells, basis.starts)


def sizes_by_stratum(slab: Slab, columns: Columns, theta: csr_array) -> dict[str, Floats]:
    """If there are products or bends: how many other units each draw has, and how many of each of those."""
    basis = columns.transform
    groups = len(basis.leaders)
    if basis.singles == groups:
        return {}
    column = theta.indices % slab.columns
    draw = np.repeat(np.arange(theta.shape[0]), np.diff(theta.indptr))
    group = slab.group_of[column]
    leading = column == slab.starts[group]
    ranges = {
        "size": (0, basis.singles),
        "size(pairs)": (basis.singles, basis.unbent),
        "size(curves)": (basis.unbent, groups),
    }
    return {
        name: np.bincount(draw, leading & (group >= start) & (group < stop), theta.shape[0]) / slab.width
        for name, (start, stop) in ranges.items()
        if start < stop
    }
