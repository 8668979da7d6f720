"""Choosing the errors for a user who has not: normal, unless a first fit leaves heavy tails or skew."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np
from scipy import stats

from slabfit.arrays import Floats, Ints
from slabfit.design.design import Design
from slabfit.errors.student import StudentT
from slabfit.model.assembly import Assembly
from slabfit.model.columns import Columns
from slabfit.options import Options
from slabfit.read.stack import batches
from slabfit.sampler.pairs import stand_at
from slabfit.sampler.search import Findings, search
from slabfit.sampler.support import Support
from slabfit.sampler.warmup import SETTLING

LEVEL = 0.01
"""Of each of the three tests: for one wild row, for skewness and for kurtosis."""
SKEWNESS, KURTOSIS = 0.4, 0.6
"""Less does no harm, however many rows prove it. The excess kurtosis is that of a t with 14 degrees of freedom."""
LEAST_ROWS = 20
"""The tests of skewness and kurtosis need so many."""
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
    errors, found = _first_errors(model, late)
    if (fault := departure(errors)) is None:
        return model, found
    model = Assembly(design, replace(options, errors=(StudentT(centre="mean"),)), pool)
    model.notes += (
        f"Student t errors were chosen, because under normal errors {fault}. Predictions still estimate the mean. "
        "errors=Normal() insists on normal errors.",
    )
    return model, None


def departure(errors: Floats) -> str | None:
    """How some errors plainly fail to be normal, if they do."""
    errors, n = errors - errors.mean(), len(errors)
    if n < 5 or not (squares := float(errors @ errors)) > 0:
        return None
    errors = errors * math.sqrt(n / squares)
    if n >= LEAST_ROWS:
        if abs(skewness := np.mean(errors**3)) > SKEWNESS and stats.skewtest(errors).pvalue < LEVEL:
            return f"the residuals have a skewness of {skewness:.1f}"
        heavy = stats.kurtosistest(errors, alternative="greater").pvalue < LEVEL
        if (kurtosis := np.mean(errors**4) - 3) > KURTOSIS and heavy:
            return f"the residuals have heavy tails (an excess kurtosis of {kurtosis:.1f})"
    share = min(float(np.max(errors**2)) / (n - 1), 1 - 1e-12)
    wildest = math.sqrt((n - 2) * share / (1 - share))
    if 2 * n * stats.t.sf(wildest, n - 2) < LEVEL:
        return f"one residual lies {wildest:.3g} standard deviations from the others"
    return None


def _first_errors(model: Assembly, late: Callable[[], bool]) -> tuple[Floats, Findings | None]:
    """The errors about the best support of a quick search, less the members that only absorb wild rows."""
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
    errors = state.errors(rng)
    return errors[np.isfinite(errors)], found


def _widely_supported(columns: Columns, members: Ints, theta: Floats, errors: Floats) -> Ints:
    """The places of the members whose effects do not rest on their few most extreme rows."""
    n, scores = len(errors), [np.zeros(0)]
    errors = np.nan_to_num(errors)
    for some in batches(np.arange(len(members)), n):
        x = columns.take(members[some])
        rest = np.ones(x.shape) * columns.root
        np.put_along_axis(rest, np.argpartition(-np.abs(x * rest), FEW_ROWS, axis=1)[:, :FEW_ROWS], 0.0, axis=1)
        x = (x - np.average(x, axis=1, weights=rest**2, keepdims=True)) * rest
        length = np.maximum(np.linalg.norm(x, axis=1), 1e-6)
        scores.append(np.abs(x @ errors / length + theta[some] * length))
    return np.flatnonzero(np.concatenate(scores) > CLEAR * errors.std())
