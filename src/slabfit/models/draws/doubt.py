"""What is unknown about a new row's candidates: its empty cells, and levels that the fit has not seen."""

from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy.sparse import csc_array
from scipy.stats import geninvgauss

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.bends import Bent
from slabfit.data.design.design import Design
from slabfit.data.design.factors import Factor, unseen
from slabfit.data.design.rows import Rows, pick_rows
from slabfit.models.draws.posterior import Posterior


def imputation_variance(design: Design, posterior: Posterior, rows: Rows, draws: Ints) -> Floats:
    """What they add to the variance of the mean, broadcastable to (draws, R, n)."""
    if (doubt := rows.candidates.base.doubt) is None:
        return np.zeros(1)
    responses, p = posterior.pip.shape
    theta = posterior.theta[draws].reshape((len(draws) * responses, p)).tocsc()
    drawn = np.diff(theta.indptr) > 0
    doubtful = np.flatnonzero(np.diff(doubt.indptr))
    variance = np.zeros((theta.shape[0], len(rows)))
    rows = pick_rows(rows, doubtful)
    units = posterior.units
    whole = []
    for leader in units.heads[drawn[units.heads]].tolist():
        if (name := units.factor(leader)) is not None:
            factor = design.factor(name)
            whole += [(levels, unseen(rows.candidates.base, levels)) for levels in factor.sides]
            if (novelty := factor.novelty(rows.candidates, design.base_mean)).any():
                variance[:, doubtful] += np.outer(_slab_variance(posterior, factor, theta, draws), novelty)
    variance[:, doubtful] += _empty_cells(design, rows, theta, whole)
    if isinstance(rows.candidates, Bent):
        for columns in design.bend_columns[drawn[design.bend_columns[:, 0]]]:
            variance[:, doubtful] += (theta[:, columns] @ rows.candidates.sags(columns)) ** 2
    return variance.reshape(len(draws), responses, -1)


def _slab_variance(posterior: Posterior, factor: Factor, theta: csc_array, draws: Ints) -> Floats:
    """(draws * R,): a draw of the unit's t given its effects, in the response's units; zero where it is out."""
    scale = np.tile(posterior.response_scale, len(draws))
    length = np.linalg.norm(theta[:, factor.columns].toarray(), axis=1) / (scale * factor.stretch)
    learned = posterior.nuisance.get("rate")
    rate = np.full(len(scale), posterior.rate) if learned is None else learned[draws].repeat(len(scale) // len(draws))
    inside = length > 0
    m = factor.width
    t = np.zeros(len(scale))
    root = np.sqrt(m) * length[inside]
    rng = np.random.default_rng([posterior.seed, int(factor.columns[0])])
    t[inside] = geninvgauss.rvs(1 - m / 2, root * rate[inside], scale=root / rate[inside], random_state=rng)
    return t * scale**2


def _empty_cells(design: Design, rows: Rows, theta: csc_array, whole: list[tuple[Ints, np.ndarray]]) -> Floats:
    """(draws * R, n). The unknown parts of a row's cells are as correlated as their columns are in the fitted rows.

    `whole` has the levels of the text columns that are units, and the rows with another, which leaves no cell unknown.
    """

    @lru_cache(maxsize=8)
    def root(columns: tuple[int, ...]) -> Floats:
        """Its product with its transpose is the columns' correlation matrix."""
        values, vectors = np.linalg.eigh(design.base_correlations(np.array(columns)))
        return vectors * np.sqrt(np.maximum(values, 0))

    doubt = rows.candidates.base.doubt
    drawn = np.flatnonzero(np.diff(theta.indptr))
    assert doubt is not None
    parents = design.parents(drawn)
    variance = np.zeros((theta.shape[0], len(rows)))
    slopes = rows.candidates.slopes(drawn)
    for i, (start, stop) in enumerate(pairwise(doubt.indptr)):
        sd = np.zeros(doubt.shape[1])
        sd[doubt.indices[start:stop]] = doubt.data[start:stop]
        for levels, new in whole:
            sd[levels] *= not new[i]
        if len(entries := np.flatnonzero(sd[slopes.column])):
            columns, which = np.unique(slopes.column[entries], return_inverse=True)
            sizes = sd[slopes.column[entries]] * slopes.values[entries, i]
            loadings = theta[:, drawn[slopes.candidate[entries]]] @ (sizes[:, None] * root(tuple(columns))[which])
            variance[:, i] = np.einsum("dk,dk->d", loadings, loadings)
            # Where both columns of a product are unknown, so is the product of their unknown parts.
            if len(both := np.flatnonzero(sd[parents].all(axis=0) & (parents[0] != parents[1]))):
                variance[:, i] += theta[:, drawn[both]] ** 2 @ sd[parents[:, both]].prod(axis=0) ** 2
    return variance
