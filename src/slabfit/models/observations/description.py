"""What an observation gives the summary, the plots and the report: words and numbers, in no layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.base.wording import counted
from slabfit.data.design.problem import Problem
from slabfit.data.design.units import Units


class Listing(NamedTuple):
    """A table of its own. Without rows it is not shown."""

    title: str
    gloss: str
    """A few words, for the summary."""
    heading: str
    explanation: str
    """With `heading`, for the report's reader."""
    header: tuple[str, ...]
    align: str
    """By column: "<" or ">"."""
    rows: Sequence[tuple[str | float, ...]]
    """A number among the cells is a probability."""
    total: int
    """How many rows the `source` has."""
    source: str
    """Where the rest are, to follow "3 more"."""


class ResidualWords(NamedTuple):
    """For the plots of residuals."""

    name: str
    fitted: str
    """What they are plotted against."""
    explanation: str
    additive: bool
    """Whether raw ones are in the units of the coefficients, so that they can be drawn about a curve."""


@dataclass(frozen=True)
class Description:
    """One fit's."""

    extent: str
    """Such as "180 rows, 40 candidates"."""
    settings: dict[str, str]
    """The model, a line each."""
    link: str
    """What one response's coefficients add to."""
    effect: str
    """What a coefficient is, in a few words."""
    explanation: str
    """The same for the report. It follows "Effect is"."""
    assumption: str = ""
    """What else the model takes for granted, in the report's words."""
    ratio: str | None = None
    """What the exponential of a coefficient is a ratio of, if that is shown in its place."""
    raised: str | None = None
    """What a positive effect makes higher, if not the `ratio` or the response."""
    response_sd: Floats | float = 1.0
    """(R, 1): what makes the effects on several responses comparable."""
    residuals: ResidualWords | None = None
    listings: Sequence[Listing] = ()

    @property
    def effect_name(self) -> str:
        """What is shown of a coefficient: "effect", or such as "odds ratio"."""
        return "effect" if self.ratio is None else f"{self.ratio} ratio"


class Calibration(NamedTuple):
    """Each row's fitted mean, its events and its trials, (n,) each."""

    fitted: Floats
    events: Floats
    trials: Floats
    bounded: bool
    """Whether a trial has one event at most."""


class RiskGroup(NamedTuple):
    """Rows of like fitted risk: their Kaplan-Meier curve, and what the model expects of them."""

    times: Floats
    observed: Floats
    grid: Floats
    expected: Floats


def candidate_count(design: Problem, units: Units) -> str:
    """Such as "16 candidates in 8 units", then how many products and bends there are."""
    leads = units.leads(len(design.candidates))
    singles = int(np.count_nonzero(leads[: design.singles]))
    products = int(np.count_nonzero(leads[design.singles : design.unbent]))
    text = counted(design.singles, "candidate")
    if singles < design.singles:
        text += f" in {counted(singles, 'unit')}"
    further = {"product": products, "bend": len(design.bend_columns)}
    *first, last = [text, *(counted(count, kind) for kind, count in further.items() if count)]
    return f"{', '.join(first)} and {last}" if first else last


def equal_bins(values: Floats, sizes: Floats, count: int) -> Ints:
    """Up to `count` groups of about equal total size, in order of the values. Equal values stay together."""
    _, which = np.unique(values.round(10), return_inverse=True)
    mass = np.bincount(which, sizes)
    middles = (np.cumsum(mass) - mass / 2) / mass.sum()
    bins = np.minimum(middles * count, count - 1).astype(np.int64)
    return np.unique(bins, return_inverse=True)[1][which]
