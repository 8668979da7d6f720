"""Survival curves for new rows, from a Cox fit."""

from typing import Any

import numpy as np
import pandas as pd

from slabfit.arrays import Floats, Ints
from slabfit.design.design import Design
from slabfit.design.rows import Rows, pick_rows
from slabfit.exceptions import InputError
from slabfit.families.cox import Cox, spells_of
from slabfit.families.protocols import bounded_exp
from slabfit.families.risk_sets import Ranges, by_row, moments, openings
from slabfit.memory import require_memory
from slabfit.read.stack import batches
from slabfit.read.table import row_label
from slabfit.results.moments import CELLS, kept_draws
from slabfit.results.outcomes import doubt, fitted_rows, normal_scores, predictor
from slabfit.results.posterior import Posterior
from slabfit.results.shapes import finite_points


def survival(design: Design, posterior: Posterior, family: Cox, rows: Rows, times: Any, level: float) -> pd.DataFrame:
    """By (row, time): the probability of no event up to and at that time, were the row's covariates to stay."""
    at = finite_points(times, "times must be a finite number or a list of them, in the units of the fit's times.")
    stratum, draws = spells_of(rows).stratum, kept_draws(posterior)
    if (stratum < 0).any():
        raise InputError(
            f"Each stratum has a curve of its own, and {row_label(rows.index, int(stratum.argmin()))} is in none that "
            "the fit knows. Give the columns of strata() one of their fitted values."
        )
    strata, which = np.unique(stratum, return_inverse=True)
    require_memory(8 * len(at) * (12 * len(rows) + len(strata) * len(draws)), f"survival at {len(at):,} times")
    hazards, tail = cumulative_hazards(design.rows, posterior, family, draws, strata, at), (1 - level) / 2
    found = np.empty((3, len(rows), len(at)))
    for places in batches(np.arange(len(rows)), len(draws) * len(at), CELLS):
        block = pick_rows(rows, places)
        spread = np.sqrt(doubt(design, posterior, block, draws)) * normal_scores(len(draws))
        curves = np.exp(
            -bounded_exp(predictor(posterior, block, draws) + spread)[..., None] * hazards[:, which[places]]
        )
        found[:, places] = curves.mean(axis=0), *np.quantile(curves, [tail, 1 - tail], axis=0)
    # After a stratum's last row has left, the data say only that the curve does not rise.
    fitted = spells_of(design.rows)
    found[1] *= at <= pd.Series(fitted.stop).groupby(fitted.stratum).max().to_numpy()[stratum, None]
    labels = rows.index.to_flat_index().repeat(len(at))
    index = pd.MultiIndex.from_arrays([labels, np.tile(at, len(rows))], names=["row", "time"])
    return pd.DataFrame(found.reshape(3, -1).T, index, pd.Index(["mean", "lower", "upper"]))


def cumulative_hazards(
    fitted: Rows, posterior: Posterior, family: Cox, draws: Ints, strata: Ints, at: Floats
) -> Floats:
    """(draws, strata, times): the baseline's. The fit's seed draws it, so it is the same whatever is asked."""
    times, source = (
        family.event_times(fitted),
        fitted_rows(posterior, fitted, np.random.default_rng([posterior.seed, 3])),
    )
    first = np.searchsorted(times.real, strata).repeat(len(at))
    last = np.searchsorted(times, moments(strata[:, None], at).ravel(), "right")
    ranges, found = Ranges(first, last, openings(times)), []
    for some in batches(draws, len(fitted), CELLS // 4):
        found += [by_row(ranges, steps) for steps in family.baseline(some, source).steps]
    return np.reshape(found, (len(draws), len(strata), len(at)))
