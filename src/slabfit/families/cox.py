"""Times to an event under proportional hazards, by Cox's partial likelihood with Efron's rule for ties."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, cast

import numpy as np

from slabfit import limits
from slabfit.arrays import Flags, Floats, Indices, Ints, Vector
from slabfit.design.design import Design
from slabfit.design.rows import Rows, Spells
from slabfit.exceptions import InputError
from slabfit.families.poisson import PoissonLikelihood
from slabfit.families.protocols import Family, Fitted, Law, bounded_exp, frequencies
from slabfit.families.reading import find_survival_event
from slabfit.families.risk_sets import (
    Ranges,
    RiskSets,
    by_row,
    covered,
    denominators,
    hazard_steps,
    log_denominators,
    moments,
    risk_sets,
)
from slabfit.kernels.compiler import finite_kernel
from slabfit.kernels.products import dot
from slabfit.kernels.special import exp_negative
from slabfit.kernels.structs import Shared, compiled
from slabfit.surrogate.likelihood import Likelihood
from slabfit.wording import counted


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
class Cox(Family):
    """`event` is the value of `rows.y` that marks an event, and `label` its name."""

    event: float
    label: str

    name = "cox"
    ratio = "hazard"
    estimates = "log relative hazard"
    has_level = False

    @classmethod
    def of(cls, design: Design, event: Any) -> Self:
        name, rows = design.responses[0], design.rows
        family = cls(*find_survival_event(design, event))
        if (events := frequencies(rows) @ family.events(rows)) > limits.EVENTS:
            raise InputError(f"{name} has {events:,.0f} events, more than the limit of {limits.EVENTS:,}.")
        _require_variation(design, family.risk_sets(rows))
        return family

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

    def level(self, rows: Rows) -> float:
        return 0.0

    def likelihood(self, rows: Rows, known: Floats) -> Likelihood:
        return PartialLikelihood(self, known, self.risk_sets(rows))

    def describe(self, rows: Rows) -> str:
        events, strata = int(frequencies(rows) @ self.events(rows)), int(spells_of(rows).stratum.max()) + 1
        return f"cox (Efron's ties): the event is {self.label}; {counted(events, 'event')}" + (
            f", {strata:,} strata" * (strata > 1)
        )

    def mean(self, eta: Floats, variance: Floats | float = 0.0) -> Floats:
        return eta

    def baseline(self, draws: Ints, fitted: Fitted, times: np.ndarray | None = None) -> Baseline:
        """Given a draw, each of Efron's denominators adds an exponential variable with that rate."""
        times = self.event_times(fitted.rows) if times is None else times
        sets, found = self.risk_sets(fitted.rows, times), np.empty((3, len(draws), len(times)))
        events = int(sets.deaths.sum())
        for d, eta in enumerate(fitted.predictor(draws)):
            others, tied = denominators(sets, sets.counts * bounded_exp(eta))
            exponentials = np.ones(events) if fitted.rng is None else fitted.rng.standard_exponential(events)
            found[:, d] = *hazard_steps(sets, others, tied, exponentials), others + tied
        return Baseline(times, *found)

    def law(self, rows: Rows, draws: Ints, fitted: Fitted | None) -> Law:
        assert fitted is not None
        times = np.union1d(self.event_times(fitted.rows), self.event_times(rows))
        return _Law(self.baseline(draws, fitted, times), spells_of(rows), self.events(rows), frequencies(rows))


class PartialLikelihood(PoissonLikelihood):
    """One over a denominator is the mass of an exponential variable. Given those, the events are Poisson counts.

    A row's exposure is the sum of the variables at whose times it is at risk.
    """

    has_level = False
    drifts = True
    first: Shared[Indices]
    last: Shared[Indices]
    opens: Shared[Indices]
    dying: Shared[Indices]
    deaths: Shared[Indices]
    weights: Shared[Vector]
    events: int
    """These hold the `RiskSets`, and the sum of their deaths."""

    def __init__(self, family: Cox, known: Floats, sets: RiskSets) -> None:
        super().__init__(family, known)
        self.exposure, self.centre = np.zeros((2, len(known)))
        self.observe(sets)
        self.draw_shared_latents(np.random.default_rng(0))

    def observe(self, sets: RiskSets) -> None:
        """Take these risk sets as the data."""
        (self.first, self.last, self.opens), self.dying, self.deaths, self.weights = sets
        self.counts, self.events = sets.counts * np.isin(np.arange(len(sets.counts)), sets.dying), sets.deaths.sum()

    @compiled
    def expose(self, eta: Vector, exponentials: Vector, exposure: Vector, risk: Vector) -> None:
        """Fill in each row's `exposure`, and its `risk` relative to the highest."""
        sets = RiskSets(Ranges(self.first, self.last, self.opens), self.dying, self.deaths, self.weights)
        weighted, weights = np.empty(len(eta)), self.weights
        _relative_risks(eta, self.counts, risk)
        for i in range(len(eta)):
            weighted[i] = weights[i] * risk[i]
        others, tied = denominators(sets, weighted)
        steps, own = hazard_steps(sets, others, tied, exponentials)
        survived = by_row(sets.survived, steps)
        for i in sets.dying:
            survived[i] += own[self.last[i]]
        for i in range(len(eta)):
            exposure[i] = weights[i] * survived[i]

    @compiled
    def total(self, eta: Vector, scratch: Vector) -> float:
        sets = RiskSets(Ranges(self.first, self.last, self.opens), self.dying, self.deaths, self.weights)
        total = _relative_risks(eta, self.counts, scratch)
        weights = self.weights
        for i in range(len(eta)):
            scratch[i] *= weights[i]
        others, tied = denominators(sets, scratch)
        return total - log_denominators(sets, others, tied)

    @compiled
    def total_derivatives(self, eta: Vector, slope: Vector, curvature: Vector) -> None:
        self.expose(eta, np.ones(self.events), curvature, slope)
        counts = self.counts
        for i in range(len(eta)):
            curvature[i] *= slope[i]
            slope[i] = counts[i] - curvature[i]

    @compiled
    def draw_shared_latents(self, rng: np.random.Generator) -> None:
        exponentials = np.empty(self.events)
        for k in range(self.events):
            exponentials[k] = rng.standard_exponential()
        self.expose(self.eta, exponentials, self.exposure, np.empty(len(self.eta)))
        highest = _highest(self.eta)
        centre = self.centre
        for i in range(len(centre)):
            centre[i] = highest

    @compiled
    def align(self, anchor: Vector) -> None:
        risk = np.empty(len(anchor))
        _relative_risks(anchor, self.counts, risk)
        expected = dot(self.exposure, risk, len(risk))
        shift = self.centre[0] - _highest(anchor) + math.log(self.events / expected)
        for i in range(len(anchor)):
            anchor[i] += shift

    def rough_information(self) -> Floats:
        events = cast(Floats, self.expected_events())
        return events + events.mean() / 2


@finite_kernel
def _highest(eta: Floats) -> float:
    highest = eta[0]
    for i in range(len(eta)):
        highest = max(highest, eta[i])
    return highest


@finite_kernel
def _relative_risks(eta: Floats, counts: Floats, risk: Floats) -> float:
    """Fill in exp(eta) over its highest value. Returns the sum of `counts` times its logarithm."""
    highest, total = _highest(eta), 0.0
    for i in range(len(eta)):
        risk[i], total = exp_negative(eta[i] - highest), total + counts[i] * (eta[i] - highest)
    return total


def spells_of(rows: Rows) -> Spells:
    """Those of a `Surv` response."""
    assert rows.spells is not None
    return rows.spells


def _require_variation(design: Design, sets: RiskSets) -> None:
    """Refuse named terms that no risk set tells apart."""
    first, last = sets.survived.first, sets.survived.last.copy()
    last[sets.dying] += 1
    if (sets.counts[seen := first < last]).sum() < 2 or not len(design.named) > 1:
        return
    # Rows are linked by shared risk sets. A function that is constant over linked rows cancels.
    order = np.flatnonzero(seen)[np.argsort(first[seen], kind="stable")]
    starts = np.flatnonzero(np.append(True, first[order][1:] >= np.maximum.accumulate(last[order])[:-1]))
    values = design.rows.named[order, 1:]
    varies = (np.maximum.reduceat(values, starts) > np.minimum.reduceat(values, starts)).any(axis=0)
    # A level that is never at risk is left to its prior, as one without events is.
    varies |= np.ptp(values, axis=0) == 0
    if not varies.all():
        raise InputError(
            f"The named term {design.named[1 + int(varies.argmin())]!r} is the same for all the rows at risk at any "
            "one time, so the baseline hazard absorbs it, as it does whatever strata() holds. Remove it."
        )


class _Law(Law):
    """A row's place among the fitted rows' events. A later event, or none, counts as less."""

    def __init__(self, baseline: Baseline, spells: Spells, events: Flags, counts: Floats) -> None:
        self.observed, self._baseline, self._spells, self._counts = events * 1.0, baseline, spells, counts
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
        share, expected = risk / (risk + self._at_risk), self.expected(eta)
        return self.observed * (1 - share) - expected, self.observed * share * (1 - share) + expected

    def tails(self, eta: Floats) -> tuple[Floats, Floats]:
        risk = bounded_exp(eta)
        return self.observed * np.exp(-risk * (self._before + self._step)), -np.expm1(-risk * self._before)

    def sample(self, eta: Floats, rng: np.random.Generator) -> dict[str, Floats]:
        times, spells = self._baseline.times, self._spells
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
        spells, events = self._spells, self.observed > 0
        times = np.unique(stops := moments(spells.stratum, spells.stop))
        sets = risk_sets(times, spells, ~events, self._counts)
        staying, leaving = denominators(sets, self._counts)
        steps = np.log1p(leaving / np.maximum(staying, 1e-100))
        rest = covered(times, Spells(spells.stop, np.full(len(events), np.inf), spells.stratum), events)
        rest = rest._replace(first=np.searchsorted(times, stops))
        place = _first_beyond(rest, steps, rng.standard_exponential(len(events)))
        return np.where(events, times.imag[np.minimum(place, rest.last - 1)], spells.stop)


def _first_beyond(ranges: Ranges, steps: Floats, levels: Floats) -> Ints:
    """(n,): the time in each range at which the sum of its steps passes a level, or else the range's end."""
    low, high = ranges.first, ranges.last
    while (low < high).any():
        middle = (low + high) // 2
        passed = by_row(ranges._replace(last=np.minimum(middle + 1, ranges.last)), steps) > levels
        low, high = np.where(passed | (low == high), low, middle + 1), np.where(passed, middle, high)
    return low
