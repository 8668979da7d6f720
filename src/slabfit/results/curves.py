"""What a fit says of the curves of `s(.)`."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.design import Design
from slabfit.data.design.problem import Problem
from slabfit.models.draws.labels import by_response
from slabfit.models.draws.posterior import Posterior
from slabfit.results.selection import any_in


def listed_draws(design: Problem, theta: csr_array) -> csr_array:
    """`theta` with a column for each `listed` candidate. A bend's is its size: its spread over the fitted rows."""
    if not len(design.bend_columns):
        return theta
    listed = design.listed
    response, column = np.divmod(theta.indices, len(design.candidates))
    bent = column >= design.unbent
    values = np.where(bent, (theta.data * design.sd[column]) ** 2, theta.data)
    places = response * len(listed) + np.searchsorted(listed, column, side="right") - 1
    shape = (theta.shape[0], len(design.responses) * len(listed))
    sums = csr_array((values, places, theta.indptr.copy()), shape=shape)
    sums.sum_duplicates()
    np.sqrt(sums.data, out=sums.data, where=sums.indices % len(listed) >= design.unbent)
    return sums


def curve_table(design: Problem, posterior: Posterior, pip: Floats) -> pd.DataFrame:
    """By numeric column: the probabilities of its line or its bend, of each, and its shape. `pip` is (R, p)."""
    curves = design.curves
    responses, p = pip.shape
    lines = posterior.units.leaders(p)[[own[0] for own in curves.values()]]
    bends = np.array([own[-1] for own in curves.values()], np.int64)
    has_bend = np.tile(bends >= design.unbent, responses)
    offsets = p * np.arange(responses)[:, None]
    lines = (lines + offsets).ravel()
    bends = (bends + offsets).ravel()
    rows = np.arange(len(lines))
    cells = (np.append(lines, bends[has_bend]), np.append(rows, rows[has_bend]))
    membership = csr_array((np.ones(len(cells[0])), cells), shape=(pip.size, len(rows)))
    pip = pip.ravel()
    index = by_response(design.responses, pd.Index(list(curves), name="candidate"))
    either = any_in(posterior.theta, pip, membership)
    table = pd.DataFrame({"pip": either, "line": pip[lines], "bend": pip[bends] * has_bend}, index)
    shapes = np.where(table["bend"] > either / 2, "curved", "straight")
    return table.assign(shape=np.where(either > 0.5, shapes, ""))


def curve_draws(design: Design, posterior: Posterior, name: str, at: Floats, draws: Ints) -> Floats:
    """(draws, R, len(at)): a column's line and bend, centred on the data."""
    line, *bend = design.curves[name]
    columns = np.array([line])
    values = (at - design.mean[line])[None]
    if bend:
        assert design.bends is not None
        own = posterior.units.columns(bend[0])
        columns = np.append(columns, own)
        values = np.vstack((values, design.bends.at(own - design.unbent, at[None])))
    responses, p = posterior.pip.shape
    theta = posterior.theta[draws]
    return np.stack([theta[:, r * p + columns] @ values for r in range(responses)], axis=1)
