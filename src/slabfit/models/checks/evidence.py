"""What the checks look at.

Residuals from a posterior mean are shrunk and correlated by the fitting, the more so with many terms. The errors
that one *draw* of the parameters implies are not: if the data come from the model, they have the model's own law
(Yuan and Johnson's pivotal quantities). So a classical test of them holds its level whatever the model is. Each
test is made on a few draws, and judged by its median. Outside the Gaussian family, a draw's errors are its randomised
quantile residuals.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from slabfit.base.arrays import Flags, Floats, Ints
from slabfit.data.design.bystanders import Bystander
from slabfit.data.design.design import Design
from slabfit.data.design.rows import pick_rows
from slabfit.data.formula.terms import Formula
from slabfit.models.checks.regression import standardised
from slabfit.models.draws.effects import mean_effects
from slabfit.models.draws.moments import (
    needed_candidates,
)
from slabfit.models.draws.posterior import Posterior
from slabfit.models.draws.written import as_written
from slabfit.models.errors.density import ErrorDensity
from slabfit.models.errors.normal import Normal
from slabfit.models.options import Options
from slabfit.models.terms.named import NamedDraws

MOST_DRAWS, DRAW_CELLS = 9, 2**16
"""Large data get fewer draws, down to one."""
MOST_ROWS = 20_000
"""Tests of shape use this many at most, which show any effect of practical size."""
LEAST_ROWS = 10
MOST_AXES = 20
MOST_LIKELY, LEAST_PIP, STAND_IN = 200, 0.01, 0.7
"""So many candidates, above this probability, count towards a likelier one with which they have this correlation."""


@dataclass(frozen=True)
class Axis:
    """A numeric column of the table or a candidate, along which the errors might change."""

    name: str
    values: Floats
    candidate: bool


@dataclass(frozen=True)
class Response:
    """One response, on the m rows where it is observed. Arrays are (m,), or (D, m) by draw."""

    number: int
    name: str
    column: str | None
    """As a formula spells it, if the response is a column as it is."""
    rows: Ints
    y: Floats
    mean: Floats
    """The centre of the errors' law, or the linear predictor."""
    sd: Floats
    """By which each error is its law's, before any whitening."""
    errors: Floats
    """Independent and alike: standard normal, or from `Evidence.law`."""
    whiten: Callable[[Floats], Floats]
    """Does to columns, (any, m), about what was done to the errors."""
    two_valued: bool = False
    """Whether it has two values where the model expects many. Then the errors' law, spread and trend are wrong as a
    matter of course, which `range` says."""
    logarithm: str | None = None
    """The response to write for its logarithm, if that could be fitted instead."""

    @cached_property
    def scores(self) -> Floats:
        """The normal scores of the errors' ranks, so that their law, right or wrong, sways no other check."""
        return ndtri(rankdata(self.errors, axis=1) / (len(self.y) + 1))

    @cached_property
    def sample(self) -> Ints:
        """At most `MOST_ROWS` of the m, always the same. Evenly spaced ones could keep step with a panel."""
        m = len(self.y)
        return np.arange(m) if m <= MOST_ROWS else np.sort(np.random.default_rng(0).choice(m, MOST_ROWS, False))


class Evidence:
    """A fit, as the checks see it. Each kind of family has a subclass.

    Attributes:
        models: The error models in use.
        given_errors: Whether the user gave any that no other family takes.
        pip: (R, p).
        rows: Those that the fit counts: without the copies in a bootstrap sample, or with those that weights count.
        kept: Their places among the design's.
    """

    forms_series = True
    """Whether the order of the rows could be one of time."""

    def __init__(self, design: Design, posterior: Posterior, options: Options, kept: Ints) -> None:
        self.design = design
        self.posterior = posterior
        self.models = posterior.errors
        self.pip = posterior.pip
        self.formula: Formula = design.terms
        self.given_errors = any(not model.any_family and model != Normal() for model in options.errors)
        self.named_family = options.family
        self.kept = kept
        is_whole = np.array_equal(kept, np.arange(len(design.rows)))
        self.rows = design.rows if is_whole else pick_rows(design.rows, kept)
        count = int(np.clip(DRAW_CELLS // self.rows.y.size, 1, MOST_DRAWS) - 1) // 2 * 2 + 1
        self.draws = ((np.arange(count) + 0.5) * len(posterior.named) / count).astype(np.int64)
        self.law: ErrorDensity | None = posterior.noise.law.density
        self.correlation = next((model for model in self.models if model.role == "correlation"), None)
        self.several = len(design.responses) > 1

    @cached_property
    def responses(self) -> list[Response]:
        """Those with enough rows to check."""
        return self.find_responses()

    def find_responses(self) -> list[Response]:
        """Compute `responses`."""
        raise NotImplementedError

    def without_two(self, response: Response, columns: Floats, which: Ints) -> tuple[Floats, Floats, Ints]:
        """Leave out the rows that support some coefficients most. `columns` is (k, m), and `which` picks among them.

        Returns:
            Their sizes in standard errors; the same after each of two rows has gone, (len(which), 2), negative if the
            sign has changed; and those rows.
        """
        raise NotImplementedError

    def error_per_effect(self, response: Response, draw: int, rows: Ints) -> Floats | float:
        """By how much a unit that the regression mean lacks raises the errors of some rows, under one of `draws`."""
        raise NotImplementedError

    def proxies(self, response: Response, codes: Ints, level: float) -> tuple[int, float] | None:
        """If candidates stand in for the effects of some groups: how many, and the groups' variance ratio without."""
        return None

    def serial_remedy(self, by: str | None, time: Bystander | None) -> str:
        """For errors that resemble their neighbours."""
        raise NotImplementedError

    def bend_remedy(self, response: Response) -> str:
        """For a bend in the mean that no column and no product explains."""
        return ""

    def less_other_terms(self, response: Response, values: Floats) -> Floats:
        """`values`, (m,), less the smooths, the groups' effects and `me()`."""
        for term in self.posterior.terms:
            if not isinstance(term, NamedDraws):
                values = values - term.mean(self.rows, self.draws)[:, response.number, response.rows].mean(axis=0)
        return values

    def can_name(self, candidate: bool) -> bool:
        """Whether a remedy can name a column, which may be a `candidate`."""
        return self.design.has_own_candidates or not candidate

    def new_term(self, term: str) -> str:
        """A remedy that is a term, unless the formula has it already."""
        return "" if "".join(term.split()) in "".join(self.formula.text.split()) else term

    def other_errors(self, *roles: str) -> list[str]:
        """The error models in use, as one would type them, but for `Normal()` and those of some roles."""
        return [as_written(model) for model in self.models if model.role not in (*roles, "independent")]

    def of(self, response: Response) -> str:
        """Words that say whose residuals they are, where that is needed."""
        return f" of {response.name}" if self.several else ""

    def alone(self, response: Response) -> str:
        """A sentence to go with an error model that describes one response."""
        return f" Fit {response.name} by itself." if self.several else ""

    @cached_property
    def readable(self) -> Floats:
        """`pip`, with zero for a candidate whose values a saved fit lacks."""
        if self.design.complete:
            return self.pip
        return self.pip * np.isin(np.arange(self.pip.shape[1]), needed_candidates(self.posterior))

    def found(self, response: Response, least: float) -> Ints:
        """The units that, with their stand-ins, have more than this probability: leaders, the likeliest first."""
        pip = self.readable[response.number] * self.posterior.units.leads(self.pip.shape[1])
        best = likeliest(pip, MOST_LIKELY, LEAST_PIP)
        some = response.rows[response.sample]
        x = standardised(self.columns(response, best, some[:: -(-len(some) // 2000)]))
        near = np.abs(x @ x.T) >= STAND_IN * x.shape[1]
        left = pip[best] * (pip[best] <= least)
        found = []
        for place, candidate in enumerate(best):
            if pip[candidate] > least or (left[place] > 0 and left @ near[place] > least):
                found.append(candidate)
                left[near[place]] = 0
        return np.array(found, np.int64)

    def names(self, leaders: Ints) -> list[str]:
        """Those units'."""
        return [str(self.posterior.units.name(j, self.design.candidates)) for j in leaders.tolist()]

    def columns(self, response: Response, leaders: Ints, rows: Ints) -> Floats:
        """(len(leaders), len(rows)), centred: each unit's column or, if it has several, its fitted effect."""
        effects = mean_effects(self.posterior.theta).reshape(self.pip.shape)[response.number]
        return self.design.unit_columns(self.rows.candidates.pick(rows), self.posterior.units, leaders, effects)

    def axes(self, response: Response) -> list[Axis]:
        """The formula's own numeric columns, then the likeliest numeric candidates, on the response's rows."""
        most = min(MOST_AXES, max(len(response.y) // 5, 1))
        found = [Axis(name, values[response.rows], False) for name, values in self._numeric[:most]]
        pip = self.readable[response.number, : len(self.numeric_candidates)] * self.numeric_candidates
        return found + self.candidate_axes(response, likeliest(pip, most, 0.0 if len(pip) <= most else 0.05))

    def candidate_axes(self, response: Response, candidates: Ints) -> list[Axis]:
        """Some of the `numeric_candidates`."""
        values = self.rows.candidates.take(candidates)[:, response.rows]
        return [Axis(self.design.candidates[j], own, True) for j, own in zip(candidates, values, strict=True)]

    @cached_property
    def numeric_candidates(self) -> Flags:
        """For each column of `.` itself, which come first: whether it varies, and stands for no level of a text."""
        design = self.design
        count = len(design.base_mean) if () in self.formula.dots else 0
        numeric = design.sd[:count] > 0
        if design.indicators:
            numeric &= [name not in design.indicators for name in design.candidates[:count]]
        return numeric

    @cached_property
    def _numeric(self) -> list[tuple[str, Floats]]:
        table = self.rows.table
        read = self.formula.value_columns
        names = [name for name in self.formula.predictor_columns if name in read and table[name].dtype.kind in "iuf"]
        return [(name, table[name].to_numpy(np.float64)) for name in names[:MOST_AXES]]

    @cached_property
    def bystanders(self) -> list[Bystander]:
        """The columns outside the model, and those that an error model reads but gives no common level."""
        modelled = {model.groups for model in self.models if model.spans_intercept}
        modelled |= {term.by[0] for term in self.formula.random if len(term.by) == 1 and term.effects.intercept}
        labels = [*(model.groups for model in self.models), *self.formula.group_columns]
        names = [name for name in dict.fromkeys(labels) if name is not None and name not in modelled]
        own = (Bystander.of(self.rows.table[name]) for name in names)
        # A column that numbers the rows can only be a time. Where weights repeat the rows, it would pass for groups.
        useful = [one for one in self.design.bystanders if self.forms_series or one.codes.max() < len(one.codes) - 1]
        outside = [column.pick(self.kept) for column in useful]
        return outside + [replace(found, numbers=None) for found in own if found is not None]


def likeliest(pip: Floats, most: int, least: float) -> Ints:
    """At most so many of the candidates above a probability, the likeliest first."""
    above = np.flatnonzero(pip > least)
    return above[np.argsort(-pip[above], kind="stable")[:most]]
