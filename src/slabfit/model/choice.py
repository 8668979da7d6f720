"""Choosing the errors for a user who has not: normal, unless a first fit leaves heavy tails or skew."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.design.design import Design
from slabfit.errors.student import StudentT
from slabfit.model.assembly import Assembly
from slabfit.model.tails import departure
from slabfit.options import Options
from slabfit.read.stack import batches
from slabfit.regression.columns import Columns
from slabfit.sampler.pairs import stand_at
from slabfit.sampler.search import Findings, search
from slabfit.sampler.support import Support
from slabfit.sampler.warmup import SETTLING

FEW_ROWS, CLEAR = 2, 3.0
"""A member stays in the first fit if, without so many of its most extreme rows, it still has this z score."""


def choose_model(
    design: Design, options: Options, pool: Executor, late: Callable[[], bool]
) -> tuple[Assembly, Findings | None]:
    """The model to sample, and what a search of its candidates found, if one was made.

    The choice does not depend on the seed. A response of two values has no tails to allow for.
    """
    model, y = Assembly(design, options, pool), design.rows.y
    if options.errors or y.shape[1] > 1 or np.all((y == y.min()) | (y == y.max())):
        return model, None
    raw, leverage, found = _first_errors(model, late)
    fitted, seen = (y[:, 0] - np.median(y)) / model.setting.scale[0] - raw / model.columns.root, leverage < 1 - 1e-6
    errors = raw[seen] / np.sqrt(1 - leverage[seen])
    if (fault := departure(errors, fitted[seen].round(6))) is None:
        return model, found
    model = Assembly(design, replace(options, errors=(StudentT(fault.df, centre="mean"),)), pool)
    model.notes += (
        f"Student t errors were chosen, because under normal errors {fault.finding}. Predictions still estimate the "
        "mean, and sigma2 is the square of the errors' scale. errors=Normal() insists on normal errors.",
    )
    return model, None


def _first_errors(model: Assembly, late: Callable[[], bool]) -> tuple[Floats, Floats, Findings | None]:
    """The errors about the best support of a quick search, less the members that only absorb wild rows.

    Also returns the share of each error's variance that the named terms took, and what the search found.
    """
    rng, slab, found = np.random.default_rng(0), model.slabs[0], None
    state, support = model.start(rng), Support(slab, slab.rate)

    def settle() -> None:
        for _ in range(0 if model.fixed else SETTLING):
            if not late():
                state.advance(rng)

    settle()
    if slab.live:
        target = state.targets[0]
        found = search(model.scouted, support, target, target.information(), late, rng)
        settle()
        kept = _widely_supported(model.columns, support.index, support.theta, state.errors(rng))
        stand_at(support, target, support.index[kept], rng)
        settle()
    basis = model.columns.basis
    return state.errors(rng), np.einsum("qn,qn->n", basis, basis) * model.fixed, found


def _widely_supported(columns: Columns, members: Ints, theta: Floats, errors: Floats) -> Ints:
    """The places of the members whose effects do not rest on their few most extreme rows."""
    n, scores = len(errors), [np.zeros(0)]
    for some in batches(np.arange(len(members)), n):
        x = columns.take(members[some])
        rest = np.ones(x.shape) * columns.root
        np.put_along_axis(rest, np.argpartition(-np.abs(x * rest), FEW_ROWS, axis=1)[:, :FEW_ROWS], 0.0, axis=1)
        x = (x - np.average(x, axis=1, weights=rest**2, keepdims=True)) * rest
        length = np.maximum(np.linalg.norm(x, axis=1), 1e-6)
        scores.append(np.abs(x @ errors / length + theta[some] * length))
    return np.flatnonzero(np.concatenate(scores) > CLEAR * errors.std())
