"""A hazard ratio that changes with time."""

import numpy as np
from scipy.special import ndtr

from slabfit.base.arrays import Floats
from slabfit.base.wording import listing
from slabfit.models.checks.evidence import Evidence
from slabfit.models.checks.regression import standardised
from slabfit.models.checks.verdict import LEVEL, Verdict, in_formula
from slabfit.models.observations.cox.events import Events
from slabfit.models.observations.cox.risk_sets import RiskSets, by_row, denominators
from slabfit.models.observations.link.law import bounded_exp
from slabfit.models.observations.link.prediction import predictor

MOST_COLUMNS, LEAST_EVENTS = 40, 10
FEW = 100
"""So few candidates are all tested."""
LEAST_CHANGE = 0.3
"""In the log hazard ratio for one standard deviation, from the first event to the last."""
MOST_LEVELS = 10
"""A column of more values is cut at its median to make strata."""


def check_hazards(family: Events, evidence: Evidence) -> Verdict | None:
    """Grambsch and Therneau's score test, of the named columns and the candidates, against the events' ranks."""
    design = evidence.design
    rows = design.rows
    if not evidence.responses:
        return None
    named = list(range(1, len(design.named)))[:MOST_COLUMNS]
    found = evidence.found(evidence.responses[0], 0.5)[:MOST_COLUMNS]
    if design.complete and design.singles <= FEW:
        # An effect that changes its sign can average to nothing, and so never be found.
        units = evidence.posterior.units
        alone = np.setdiff1d(np.flatnonzero(evidence.pip[0, : design.singles] > 0), units.wide)
        found = np.union1d(found, alone)
    columns = np.vstack((rows.named[:, named].T, evidence.columns(evidence.responses[0], found, np.arange(len(rows)))))
    times = family.event_times(rows)
    sets = family.risk_sets(rows, times)
    if not len(columns) or sets.deaths.sum() < LEAST_EVENTS:
        return None
    place = np.unique(times.imag, return_inverse=True)[1]
    tied = np.bincount(place, sets.deaths)
    ranks = ((np.cumsum(tied) - tied / 2) / tied.sum() - 0.5)[place]
    eta = predictor(evidence.posterior, rows, evidence.draws).mean(axis=0)
    z, change = trends(sets, bounded_exp(eta), standardised(columns), ranks)
    failing = np.flatnonzero((2 * ndtr(-np.abs(z)) * len(z) < LEVEL) & (np.abs(change) > LEAST_CHANGE))
    if not len(failing):
        return Verdict(True, "No hazard ratio changes much with time.")
    worst, *rest = failing[np.argsort(-np.abs(z[failing]))]
    names = [*(design.named[j] for j in named), *evidence.names(found)]
    finding = (
        f"The hazard ratio of {names[worst]} {'rises' if z[worst] > 0 else 'falls'} with time "
        f"({abs(z[worst]):.1f} standard errors), so its estimate is only an average over the follow-up."
    )
    if rest:
        finding += f" Others that change: {listing([names[j] for j in rest], 3)}."
    if worst < len(named):
        return Verdict(False, finding, _strata(evidence, design.named_terms[named[worst]], columns[worst], True))
    # A group or a product is no column to stratify by, so the column most like its effect stands for it.
    sources = np.unique(design.parents(evidence.posterior.units.columns(int(found[worst - len(named)]))))
    values = rows.candidates.base.take(sources)
    best = int(np.abs(standardised(values) @ columns[worst]).argmax())
    return Verdict(False, finding, _strata(evidence, design.candidates[sources[best]], values[best], False))


def trends(sets: RiskSets, risk: Floats, x: Floats, ranks: Floats) -> tuple[Floats, Floats]:
    """For each row of `x`, (k, n), times `ranks`, (K,): its z score given all of `x`, and its one-step coefficient.

    Tied events share their mean denominator.
    """
    risk = sets.counts * risk
    d = sets.deaths
    share = (d + 1) / (2 * d)

    def at_risk(values: Floats) -> Floats:
        others, tied = denominators(sets, values)
        return others + share * tied

    total = at_risk(risk)
    means = np.array([at_risk(risk * column) for column in x]) / total
    observed = np.array([denominators(sets, sets.counts * column)[1] for column in x])

    def information(weights: Floats) -> Floats:
        steps = weights * d / total
        exposure = by_row(sets.survived, steps)
        exposure[sets.dying] += (steps * share)[sets.survived.last[sets.dying]]
        return (x * (risk * exposure)) @ x.T - (means * (weights * d)) @ means.T

    plain, mixed, trend = (information(ranks**power) for power in range(3))
    back = np.linalg.pinv(plain, 1e-10, hermitian=True) @ mixed
    residuals = observed - d * means
    score = residuals @ ranks - residuals.sum(axis=1) @ back
    variance = np.maximum(trend.diagonal() - np.sum(mixed * back, axis=0), 1e-6)
    return score / np.sqrt(variance), score / variance


def _strata(evidence: Evidence, term: str, values: Floats, named: bool) -> str:
    """Strata for the column behind a term. Where they hold all of it, the term must go."""
    expressions = {expression.name: expression for expression in evidence.formula.named.expressions}
    source = expressions.get(term.split(":")[0]) if named else None
    column = term.partition("[")[0] if source is None else source.columns[0]
    if not evidence.can_name(not named) or column in evidence.formula.strata_columns:
        return ""
    table = evidence.design.rows.table
    own = table.get(column, values)
    if len(np.unique(own)) <= MOST_LEVELS or own.dtype.kind not in "iuf":
        spelt = term if source is not None and not source.bare else in_formula(term)
        return f"- {spelt} + " * named + f"strata({in_formula(column)})"
    return f"strata({in_formula(column)} > {np.median(own):.4g})"
