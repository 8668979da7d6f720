"""The law of a row's time, given the baseline hazard."""

import numpy as np

from slabfit.base.arrays import Flags, Floats, Ints
from slabfit.data.design.rows import Spells
from slabfit.models.observations.cox.events import Baseline
from slabfit.models.observations.cox.risk_sets import (
    Ranges,
    by_row,
    covered,
    denominators,
    moments,
    risk_sets,
)
from slabfit.models.observations.link.law import Law, bounded_exp


class CoxLaw(Law):
    """A row's place among the fitted rows' events. A later event, or none, counts as less."""

    def __init__(self, baseline: Baseline, spells: Spells, events: Flags, counts: Floats) -> None:
        self.observed = events * 1.0
        self._baseline = baseline
        self._spells = spells
        self._counts = counts
        self._ranges = covered(baseline.times, spells, events)
        self._before = np.array([by_row(self._ranges, steps) for steps in baseline.steps])
        at = np.minimum(self._ranges.last, len(baseline.times) - 1)
        self._step, self._own, self._at_risk = (part[:, at] * events for part in baseline[1:])

    def expected(self, eta: Floats) -> Floats:
        return bounded_exp(eta) * (self._before + self._own)

    def log_mass(self, eta: Floats) -> Floats:
        """Its mean over the baseline is the factor by which the row, if added, multiplies the partial likelihood.

        Among tied events it takes the middle place.
        """
        risk = bounded_exp(eta)
        return -self.observed * np.log1p(self._at_risk / risk) - self.expected(eta)

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        risk = bounded_exp(eta)
        share = risk / (risk + self._at_risk)
        expected = self.expected(eta)
        return self.observed * (1 - share) - expected, self.observed * share * (1 - share) + expected

    def tails(self, eta: Floats) -> tuple[Floats, Floats]:
        risk = bounded_exp(eta)
        return self.observed * np.exp(-risk * (self._before + self._step)), -np.expm1(-risk * self._before)

    def sample(self, eta: Floats, rng: np.random.Generator) -> dict[str, Floats]:
        times = self._baseline.times
        spells = self._spells
        stop, event = np.empty((2, *eta.shape))
        for d, steps in enumerate(self._baseline.steps):
            ends = self._censoring(rng)
            ranges = covered(times, Spells(spells.start, ends, spells.stratum), np.zeros(len(ends), bool))
            place = _first_beyond(ranges, steps, rng.standard_exponential(len(ends)) / bounded_exp(eta[d]))
            event[d] = place < ranges.last
            stop[d] = np.where(event[d], times.imag[np.minimum(place, len(times) - 1)], ends)
        return {"time": stop, "event": event}

    def _censoring(self, rng: np.random.Generator) -> Floats:
        """When each row leaves: as observed or, after an event, by the reverse Kaplan-Meier curve of its stratum."""
        spells = self._spells
        events = self.observed > 0
        stops = moments(spells.stratum, spells.stop)
        times = np.unique(stops)
        sets = risk_sets(times, spells, ~events, self._counts)
        staying, leaving = denominators(sets, self._counts)
        steps = np.log1p(leaving / np.maximum(staying, 1e-100))
        rest = covered(times, Spells(spells.stop, np.full(len(events), np.inf), spells.stratum), events)
        rest = rest._replace(first=np.searchsorted(times, stops))
        place = _first_beyond(rest, steps, rng.standard_exponential(len(events)))
        return np.where(events, times.imag[np.minimum(place, rest.last - 1)], spells.stop)


def _first_beyond(ranges: Ranges, steps: Floats, levels: Floats) -> Ints:
    """(n,): the time in each range at which the sum of its steps passes a level, or else the range's end."""
    low = ranges.first
    high = ranges.last
    while (low < high).any():
        middle = (low + high) // 2
        passed = by_row(ranges._replace(last=np.minimum(middle + 1, ranges.last)), steps) > levels
        low = np.where(passed | (low == high), low, middle + 1)
        high = np.where(passed, middle, high)
    return low
