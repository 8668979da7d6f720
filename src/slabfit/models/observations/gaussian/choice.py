"""Choosing the errors for a user who has not: normal, unless a first fit leaves heavy tails or skew."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import cho_solve
from scipy.sparse import csr_array

from slabfit.base.arrays import Floats, Ints
from slabfit.base.linear import steady_root
from slabfit.data.read.stack import batches
from slabfit.models.errors.student import StudentT
from slabfit.models.observations.assembly import Assembly
from slabfit.models.observations.gaussian.model import GaussianModel
from slabfit.models.observations.gaussian.tails import NEGLIGIBLE, FirstFit, departure, has_two_values
from slabfit.models.options import Options
from slabfit.sampler.adapt.pairs import stand_at
from slabfit.sampler.adapt.search import Findings, search
from slabfit.sampler.constants import SETTLING
from slabfit.sampler.regression.columns import Columns
from slabfit.sampler.selection.source import Source

FEW_ROWS, CLEAR = 2, 3.0
"""A member stays in the first fit if, without so many of its most extreme rows, it still has this z score."""
GROUP_ROUNDS = 10


def choose_errors(build: Callable[[Options], GaussianModel], options: Options, late: Callable[[], bool]) -> Assembly:
    """The model to sample. The choice does not depend on the seed.

    A response of two values has no tails to allow for.
    """
    model = build(options)
    design = model.setting.design
    if options.errors or len(design.responses) > 1 or has_two_values(design.rows.y) or late():
        return model
    first, model.findings = _first_fit(model, late)
    fault = departure(first)
    if fault is None:
        return model
    robust = build(replace(options, errors=(StudentT(fault.df, centre=fault.centre),)))
    # Where the named terms fit most rows exactly, the scale of a Student t would be zero.
    if np.median(np.abs(robust.setting.y)) < NEGLIGIBLE * robust.setting.spread[0]:
        return model
    robust.chosen = True
    polygenic, normal = (", plus the polygenic variance", "Kinship") if design.kinship else ("", "Normal")
    robust.notes.append(
        f"Student t errors were chosen, because under normal errors {fault.finding}. {fault.meaning} sigma2 is the "
        f"square of the errors' scale{polygenic}. errors={normal}() insists on normal errors."
    )
    return robust


def _first_fit(model: Assembly, late: Callable[[], bool]) -> tuple[FirstFit, Findings | None]:
    """The best support of a quick search, less the members that only absorb wild rows, and what the search found."""
    rng = np.random.default_rng(0)
    slab = model.slab
    columns = model.columns
    found = None
    absorbed = False
    state = model.start()
    source = state.sources[0]
    support = state.sources[0].support

    def settle() -> None:
        for _ in range(SETTLING):
            if not late():
                state.settle(rng)

    settle()
    if slab.live:
        found = search(source, source.information(), late)
        settle()
        which = np.unique(slab.unit_of(support.index), return_inverse=True)[1]
        whole, without = _scores(columns, support.index, support.theta, which, state.errors(rng))
        absorbed = bool(np.any(without < np.minimum(CLEAR, whole / 2)))
        stand_at(source, support.index[without[which] > CLEAR])
        _complete_groups(source, rng)
        settle()
    errors = state.errors(rng)
    y = model.setting.design.rows.y[:, 0]
    # Rounding must not tie equal fitted values to the errors.
    fitted = ((y - np.median(y)) / model.setting.scale[0] - errors / columns.root).round(6)
    leverage = np.einsum("qn,qn->n", columns.basis, columns.basis) if model.fixed else np.zeros(len(errors))
    left = 1 - leverage
    seen = left > 1e-6
    errors = errors[seen] / np.sqrt(left[seen]) / model.setting.spread[0]
    return FirstFit(errors, fitted[seen], slab.cells - support.size, absorbed), found


def _complete_groups(source: Source, rng: np.random.Generator) -> None:
    """Give a group of which some columns are in all of them, at a rough posterior draw.

    Least squares would leave a rare level's rows no error, and the search alone would leave them their whole effect.
    """
    support = source.support
    slab = source.support.slab
    index = slab.coefficients(slab.units(support.index))
    if not (wide := slab.group_size(index) > 1).any():
        return
    gram = source.gram(index)
    theta = support.values[index]
    which = np.unique(slab.unit_of(index), return_inverse=True)[1]
    for _ in range(GROUP_ROUNDS):
        noise = max(gram.yy + theta @ (gram.xx @ theta - 2 * gram.xy), 1e-12 * gram.yy) / slab.cells
        variances = np.bincount(which, theta**2) / np.bincount(which)
        root = steady_root(gram.xx + np.diag(wide * noise / variances[which]))
        theta = cho_solve((root, True), gram.xy + root @ (wide * rng.normal(0, np.sqrt(noise), len(index))))
    source.place(index, theta)


def _scores(columns: Columns, members: Ints, theta: Floats, units: Ints, errors: Floats) -> Floats:
    """(2, units): the size of each one's z score, with all the rows and without its few most extreme ones."""
    sizes = np.sqrt(np.bincount(units, theta**2))
    scores = np.empty((2, len(sizes)))
    for some in batches(np.arange(len(sizes)), len(errors)):
        own = np.flatnonzero(np.isin(units, some))
        shares = csr_array((theta[own] / sizes[units[own]], (units[own] - some[0], np.arange(len(own)))))
        x = shares @ columns.take(members[own])
        rest = np.ones(x.shape) * columns.root
        scores[0, some] = sizes[some] * np.linalg.norm(x * rest, axis=1)
        np.put_along_axis(rest, np.argpartition(-np.abs(x * rest), FEW_ROWS, axis=1)[:, :FEW_ROWS], 0.0, axis=1)
        x = (x - np.average(x, axis=1, weights=rest**2, keepdims=True)) * rest
        length = np.maximum(np.linalg.norm(x, axis=1), 1e-6)
        scores[1, some] = x @ errors / length + sizes[some] * length
    return np.abs(scores) / max(errors.std(), 1e-100)
