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
from scipy.special import ndtr, ndtri, stdtr
from scipy.stats import rankdata

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.bystanders import Bystander
from slabfit.data.design.design import Design
from slabfit.data.design.rows import pick_rows
from slabfit.data.formula.terms import Formula
from slabfit.models.checks.regression import standardised
from slabfit.models.checks.verdict import in_formula
from slabfit.models.copies import distinct_rows
from slabfit.models.draws.effects import mean_effects, unit_columns
from slabfit.models.draws.moments import (
    needed_candidates,
    noise_precision,
    noise_variance,
    regression_mean,
    unknown_variance,
)
from slabfit.models.draws.posterior import Posterior
from slabfit.models.errors.density import ErrorDensity
from slabfit.models.errors.protocols import ErrorModel
from slabfit.models.observations.gaussian.tails import has_two_values
from slabfit.models.observations.link.family import Law
from slabfit.models.observations.link.prediction import fitted_rows, predictor, randomised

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
    gaussian: bool = True

    @cached_property
    def scores(self) -> Floats:
        """The normal scores of the errors' ranks, so that their law, right or wrong, sways no other check."""
        return ndtri(rankdata(self.errors, axis=1) / (len(self.y) + 1))

    @cached_property
    def sample(self) -> Ints:
        """At most `MOST_ROWS` of the m, always the same. Evenly spaced ones could keep step with a panel."""
        m = len(self.y)
        return np.arange(m) if m <= MOST_ROWS else np.sort(np.random.default_rng(0).choice(m, MOST_ROWS, False))

    @cached_property
    def two_valued(self) -> bool:
        """Then the errors' law, spread and trend are wrong as a matter of course, which `range` says."""
        return self.gaussian and has_two_values(self.y)

    @property
    def logarithm(self) -> str | None:
        """The response to write for its logarithm, if it has one."""
        if self.column is None or self.y.min() < 0 or self.two_valued or not self.gaussian:
            return None
        return f"log({self.column})" if self.y.min() > 0 else f"log1p({self.column})"


class Evidence:
    """A fit, as the checks see it.

    Attributes:
        models: The error models in use.
        given_errors: Whether the user gave any that no other family takes.
        pip: (R, p).
        rows: Those that the fit counts: without the copies in a bootstrap sample, or with those that weights count.
        kept: Their places among the design's.
    """

    def __init__(
        self, design: Design, posterior: Posterior, models: list[ErrorModel], pip: Floats, given_errors: bool = False
    ) -> None:
        self.given_errors = given_errors
        self.design, self.posterior, self.models, self.pip = design, posterior, models, pip
        self.family, everything = posterior.family, np.arange(len(design.rows))
        self.kept = distinct_rows(design) if design.complete and self.family is None else everything
        if self.family is not None and design.rows.weights is not None:
            self.kept = _repeated(design.rows.weights)
        self.rows = design.rows if np.array_equal(self.kept, everything) else pick_rows(design.rows, self.kept)
        total = len(posterior.named)
        count = int(np.clip(DRAW_CELLS // self.rows.y.size, 1, MOST_DRAWS) - 1) // 2 * 2 + 1
        self.draws = ((np.arange(count) + 0.5) * total / count).astype(np.int64)
        self.law: ErrorDensity | None = posterior.noise[-1].density
        self.correlation = next((model for model in models if model.role == "correlation"), None)
        self.several = len(design.responses) > 1
        self.formula: Formula = design.terms

    @cached_property
    def responses(self) -> list[Response]:
        """Those with enough rows to check."""
        rows, posterior, draws = self.rows, self.posterior, self.draws
        if self.family is not None:
            return [self._outcome()] if len(rows) >= LEAST_ROWS else []
        mean = regression_mean(posterior, rows, draws) + posterior.noise[-1].centre(draws)
        noise = np.broadcast_to(noise_variance(posterior, rows, draws), mean.shape)
        # The doubt about mismeasured covariates adds to each error. Beside another law, that is approximate.
        typical = 1.0 if self.law is None else posterior.noise[-1].precision(rows)(draws).scale ** -2
        sd = np.sqrt(noise + unknown_variance(posterior, rows, draws) / typical)
        errors, whiten = (rows.y.T - mean) / sd, None
        if self.correlation is not None and not self.several:
            precision = noise_precision(posterior, rows)
            own = errors * np.sqrt(noise)
            errors = np.array([precision(draws[d : d + 1]).whiten(own[d]) for d in range(len(draws))])
            whiten = precision(draws).whiten
        found = []
        for r, expression in enumerate(self.formula.responses):
            seen = np.flatnonzero(np.isfinite(rows.y[:, r]))
            if len(seen) >= LEAST_ROWS:
                column = in_formula(expression.name) if expression.bare else None
                scaled = whiten or (1 / sd[:, r, seen].mean(axis=0)).__rmul__
                at, spread, own = (part[:, r, seen] for part in (mean, sd, errors))
                found.append(Response(r, expression.name, column, seen, rows.y[seen, r], at, spread, own, scaled))
        return found

    def outcome_law(self, draws: Ints, rng: np.random.Generator | None) -> Law:
        """That of `rows`, outside the Gaussian family."""
        assert self.family is not None
        return self.family.law(self.rows, draws, fitted_rows(self.posterior, self.design.rows, rng))

    def _outcome(self) -> Response:
        rng, (expression,) = np.random.default_rng([self.posterior.seed, 4]), self.formula.responses
        law, eta = self.outcome_law(self.draws, rng), predictor(self.posterior, self.rows, self.draws)
        parts = np.arange(len(self.rows)), law.observed, eta, np.ones(eta.shape), randomised(*law.tails(eta), rng)
        return Response(0, expression.name, None, *parts, whiten=np.asarray, gaussian=False)

    def below(self, errors: Floats) -> Floats:
        """Under each draw's law, the probability below `errors`, (D, any)."""
        if self.law is None:
            return ndtr(errors)
        law, total = self.law, np.zeros(errors.shape)
        for place, draw in enumerate(self.draws):
            live = np.flatnonzero(law.weight[draw])
            centres = law.location[draw, live, None]
            sides = (centres, -centres) if centres.any() else (centres,)
            z = (errors[place] - np.array(sides)) / law.scale[draw, live, None]
            parts = ndtr(z) if law.df is None else stdtr(law.df[draw], z)
            total[place] = law.weight[draw, live] @ parts.mean(axis=0)
        return total

    def of(self, response: Response) -> str:
        """Words that say whose residuals they are, where that is needed."""
        return f" of {response.name}" * self.several

    def alone(self, response: Response) -> str:
        """A sentence to go with an error model that describes one response."""
        return f" Fit {response.name} by itself." * self.several

    @cached_property
    def readable(self) -> Floats:
        """`pip`, with zero for a candidate whose values a saved fit lacks."""
        if self.design.complete:
            return self.pip
        return self.pip * np.isin(np.arange(self.pip.shape[1]), needed_candidates(self.posterior))

    def found(self, response: Response, least: float) -> Ints:
        """The units that, with their stand-ins, have more than this probability: leaders, the likeliest first."""
        pip = self.readable[response.number] * self.posterior.units.leads(self.pip.shape[1])
        best, some = likeliest(pip, MOST_LIKELY, LEAST_PIP), response.rows[response.sample]
        x = standardised(self.columns(response, best, some[:: -(-len(some) // 2000)]))
        near, left, found = np.abs(x @ x.T) >= STAND_IN * x.shape[1], pip[best] * (pip[best] <= least), []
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
        return unit_columns(self.design, self.rows.candidates.pick(rows), self.posterior.units, leaders, effects)

    def axes(self, response: Response) -> list[Axis]:
        """The formula's own numeric columns, then the likeliest numeric candidates, on the response's rows."""
        most = min(MOST_AXES, max(len(response.y) // 5, 1))
        found = [Axis(name, values[response.rows], False) for name, values in self._numeric[:most]]
        dots = self.formula.dots
        # The candidates of `.` itself come first. Products are no columns that a remedy could name.
        pip = self.readable[response.number, : self.design.singles // len(dots)] if () in dots else np.zeros(0)
        if self.design.indicators:
            pip = pip * [name not in self.design.indicators for name in self.design.candidates[: len(pip)]]
        best = likeliest(pip, most, 0.0 if len(pip) <= most else 0.05)
        values = self.rows.candidates.take(best)[:, response.rows]
        return found + [Axis(self.design.candidates[j], own, True) for j, own in zip(best, values, strict=True)]

    @cached_property
    def _numeric(self) -> list[tuple[str, Floats]]:
        table, read = self.rows.table, self.formula.value_columns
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
        outside = [column.pick(self.kept) for column in self.design.bystanders]
        return outside + [replace(found, numbers=None) for found in own if found is not None]


def _repeated(counts: Floats) -> Ints:
    """Each row as often as it counts or, if that is far more than there are rows, a random part of those."""
    total, most = int(counts.sum()), max(MOST_ROWS, 2 * len(counts))
    some = np.arange(total) if total <= most else np.sort(np.random.default_rng(0).choice(total, most, replace=False))
    return np.searchsorted(np.cumsum(counts), some, "right")


def likeliest(pip: Floats, most: int, least: float) -> Ints:
    """At most so many of the candidates above a probability, the likeliest first."""
    above = np.flatnonzero(pip > least)
    return above[np.argsort(-pip[above], kind="stable")[:most]]
