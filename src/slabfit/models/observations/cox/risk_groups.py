"""Observed and expected survival, in thirds of the rows by their fitted risk."""

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.data.design.rows import Rows, Spells, pick_rows
from slabfit.models.draws.moments import kept_draws
from slabfit.models.draws.posterior import Posterior
from slabfit.models.observations.cox.events import Events, spells_of
from slabfit.models.observations.cox.risk_sets import denominators, moments, risk_sets
from slabfit.models.observations.cox.survival import cumulative_hazards
from slabfit.models.observations.description import RiskGroup, equal_bins
from slabfit.models.observations.link.law import bounded_exp, frequencies
from slabfit.models.observations.link.prediction import predictor

DRAWS, ROWS, TIMES = 50, 500, 150
"""Behind each expected curve."""


def risk_groups(rows: Rows, posterior: Posterior, family: Events, risk: Floats) -> list[RiskGroup]:
    """The lowest risk first."""
    spells = spells_of(rows)
    origin = min(0.0, spells.stop.min()) if np.isinf(spells.start).any() else spells.start.min()
    draws = kept_draws(posterior, DRAWS)
    group = equal_bins(risk, frequencies(rows), 3)
    found = []
    for number in range(group.max() + 1):
        members = np.flatnonzero(group == number)
        times, alive = _kaplan_meier(family, pick_rows(rows, members))
        if len(members) > ROWS:
            members = np.unique(np.random.default_rng(0).choice(members, ROWS))
        some = pick_rows(rows, members)
        grid = np.linspace(origin, times[-1], TIMES)
        strata, which = np.unique(spells_of(some).stratum, return_inverse=True)
        hazards = cumulative_hazards(rows, posterior, family, draws, strata, grid)
        curves = np.exp(-bounded_exp(predictor(posterior, some, draws))[..., None] * hazards[:, which]).mean(axis=0)
        expected = np.average(curves, axis=0, weights=frequencies(some))
        found.append(RiskGroup(np.append(origin, times), np.append(1, alive), grid, expected))
    return found


def _kaplan_meier(family: Events, rows: Rows) -> tuple[Floats, Floats]:
    """Each time at which a row leaves, and the share left after it, over all strata."""
    own = spells_of(rows)
    stratum = np.zeros(len(rows), np.int64)
    times = np.unique(moments(stratum, own.stop))
    sets = risk_sets(times, Spells(own.start, own.stop, stratum), family.events(rows), frequencies(rows))
    others, dying = denominators(sets, sets.counts)
    return times.imag, np.cumprod(others / (others + dying))
