"""Which rows have the event, when, and the baseline hazard that follows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slabfit.base.arrays import Flags, Floats, Ints
from slabfit.data.design.rows import Rows, Spells
from slabfit.models.observations.cox.risk_sets import (
    RiskSets,
    denominators,
    hazard_steps,
    moments,
    risk_sets,
)
from slabfit.models.observations.link.law import FittedRows, bounded_exp, frequencies


class Baseline(NamedTuple):
    """The baseline hazard under D draws, at K times. Arrays are (D, K)."""

    times: np.ndarray
    """(K,): from `moments`."""
    steps: Floats
    own: Floats
    """The part of a step that a row with its event then is exposed to."""
    at_risk: Floats
    """The sum of the fitted rows' relative hazards."""


@dataclass(frozen=True)
class Events:
    """The rows whose value of `rows.y` is `event` have one."""

    event: float

    def events(self, rows: Rows) -> Flags:
        """(n,): whether each row ends in an event."""
        return rows.y[:, 0] == self.event

    def event_times(self, rows: Rows) -> np.ndarray:
        """The distinct strata and times of the events, in order, as `moments` gives them."""
        spells = spells_of(rows)
        return np.unique(moments(spells.stratum, spells.stop)[self.events(rows)])

    def risk_sets(self, rows: Rows, times: np.ndarray | None = None) -> RiskSets:
        """At `times`, which are by default those of the events."""
        times = self.event_times(rows) if times is None else times
        return risk_sets(times, spells_of(rows), self.events(rows), frequencies(rows))

    def baseline(self, draws: Ints, fitted: FittedRows, times: np.ndarray | None = None) -> Baseline:
        """Given a draw, each of Efron's denominators adds an exponential variable with that rate."""
        times = self.event_times(fitted.rows) if times is None else times
        sets = self.risk_sets(fitted.rows, times)
        events = int(sets.deaths.sum())
        found = np.empty((3, len(draws), len(times)))
        for d, eta in enumerate(fitted.predictor(draws)):
            others, tied = denominators(sets, sets.counts * bounded_exp(eta))
            exponentials = np.ones(events) if fitted.rng is None else fitted.rng.standard_exponential(events)
            found[:, d] = *hazard_steps(sets, others, tied, exponentials), others + tied
        return Baseline(times, *found)


def spells_of(rows: Rows) -> Spells:
    """Those of a `Surv` response."""
    assert rows.spells is not None
    return rows.spells
