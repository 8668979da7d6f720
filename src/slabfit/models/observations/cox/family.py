"""Times to an event under proportional hazards, by Cox's partial likelihood with Efron's rule for ties."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from slabfit.base import limits
from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.wording import counted, listing
from slabfit.data.design.design import Design
from slabfit.data.design.rows import Rows
from slabfit.models.checks.common import Check
from slabfit.models.confounding.working import Working
from slabfit.models.draws.posterior import Posterior
from slabfit.models.observations.cox.causes import competing_causes
from slabfit.models.observations.cox.check_hazards import check_hazards
from slabfit.models.observations.cox.events import Events, spells_of
from slabfit.models.observations.cox.law import CoxLaw
from slabfit.models.observations.cox.likelihood import PartialLikelihood
from slabfit.models.observations.cox.risk_groups import risk_groups
from slabfit.models.observations.cox.risk_sets import (
    RiskSets,
)
from slabfit.models.observations.cox.survival import LifeTable, life_table, survival
from slabfit.models.observations.cox.working import working_regression
from slabfit.models.observations.description import RiskGroup
from slabfit.models.observations.link.evidence import LinkEvidence
from slabfit.models.observations.link.family import LinkFamily
from slabfit.models.observations.link.law import FittedRows, Law, frequencies
from slabfit.models.observations.protocol import Fitted, NewRows, Refit
from slabfit.models.observations.reading import find_survival_event, value_names
from slabfit.models.options import Options
from slabfit.sampler.surrogate.likelihood import Likelihood


@dataclass(frozen=True)
class Cox(Events, LinkFamily):
    """`label` is the event's name, and `statuses` are all those of the data, unless the rows must say."""

    label: str
    statuses: tuple[str, ...] | None = None
    other_causes: LifeTable | None = None
    """The baseline hazard of the causes that compete with the event. Their regression is the posterior's `further`."""

    name = "cox"
    ratio = "hazard"
    estimates = "log relative hazard"
    has_level = False
    shows_intercept = False
    measure = "partial likelihood"
    plots = (*LinkFamily.plots, "survival")

    @classmethod
    def is_needed(cls, design: Design) -> bool:
        return design.rows.spells is not None

    @classmethod
    def of(cls, design: Design, options: Options) -> Self:
        name = design.responses[0]
        rows = design.rows
        if rows.spells is None:
            raise InputError(f'family="cox" needs the response Surv(time, event), not {name}.')
        statuses = tuple(value_names(design).values())
        family = cls(*find_survival_event(design, options.event), statuses)
        competing_causes(statuses, family.label, options.censored)
        if (events := frequencies(rows) @ family.events(rows)) > limits.EVENTS:
            raise InputError(f"{name} has {events:,.0f} events, more than the limit of {limits.EVENTS:,}.")
        _require_variation(design, family.risk_sets(rows))
        return family

    def level(self, rows: Rows) -> float:
        return 0.0

    def likelihood(self, rows: Rows, known: Floats) -> Likelihood:
        return PartialLikelihood(known, self.risk_sets(rows))

    def latent_variance(self, rows: Rows) -> float:
        """Gumbel's."""
        return math.pi**2 / 6

    def working_regression(self, rows: Rows, draws: Ints, eta: Floats) -> Working:
        return working_regression(self.risk_sets(rows), eta)

    def completed(self, fit: Fitted, refit: Refit) -> tuple[Self, Posterior]:
        """With a hazard for all the other causes together, if there are any."""
        design = fit.samples
        names = value_names(design)
        causes = competing_causes(list(names.values()), self.label, fit.options.censored)
        if not causes:
            return self, fit.posterior
        is_other = np.isin(design.rows.y, [value for value, name in names.items() if name in causes])
        rows = replace(design.rows, y=is_other.astype(float))
        other = Cox(1.0, listing(causes))
        further = refit(other, design.with_rows(rows), replace(fit.options, debias=False)).posterior
        note = (
            f"The hazard ratios are for {self.label} among those still at risk. survival() allows for the competing "
            f"{'cause' if len(causes) == 1 else 'causes'} {other.label}; censored= names the codes that are no cause."
        )
        unsettled = tuple(f"For the other causes: {sentence}" for sentence in further.unsettled)
        posterior = fit.posterior
        posterior = replace(
            posterior, further=further, notes=(*posterior.notes, note), unsettled=posterior.unsettled + unsettled
        )
        return replace(self, other_causes=life_table(rows, further, other)), posterior

    def survival(self, fit: Fitted, new: NewRows, times: Any, level: float) -> pd.DataFrame:
        statuses = self.statuses or list(value_names(fit.samples).values())
        causes = competing_causes(statuses, self.label, fit.options.censored)
        if causes is None:
            raise InputError(
                f"The status has {listing(list(statuses))}, and the risk of {self.label} depends on which of the "
                "others are competing causes. Name those that only mark the end of follow-up with censored=."
            )
        if causes and self.other_causes is None:
            raise InputError(
                f"The risk of {self.label} needs a hazard for the competing {listing(causes)}, which this fit lacks. "
                "update() fits one."
            )
        rows = self.new_rows(fit, new, observed=False)
        table = None if fit.row_summaries is None else fit.row_summaries.kept
        return survival(fit.samples, fit.posterior, self, table, self.other_causes, rows, times, level)

    def kept_of_rows(self, fit: Fitted) -> LifeTable:
        return life_table(fit.samples.rows, fit.posterior, self)

    def scored(self, rows: Rows) -> list[Any]:
        spells = spells_of(rows)
        return [self.events(rows), frequencies(rows), spells.start, spells.stop, pd.factorize(spells.stratum)[0]]

    def pinned(self, options: Options) -> Options:
        return replace(options, family=self.name, event=self.label, censored=None)

    def log_scores(self, fit: Fitted, rows: Rows, group: Ints) -> Floats:
        if np.mean(spells_of(rows).stratum < 0) > 0.5:
            raise InputError("It holds whole strata out, whose baseline hazards are then unknown. Choose another by=.")
        return super().log_scores(fit, rows, group)

    def own_checks(self) -> dict[str, Check[LinkEvidence]]:
        return {"hazards": partial(check_hazards, self)}

    def risk_groups(self, fit: Fitted) -> list[RiskGroup]:
        return risk_groups(fit.samples.rows, fit.posterior, self, fit.fitted_values[0])

    def modelled(self, rows: Rows) -> str:
        events = int(frequencies(rows) @ self.events(rows))
        strata = int(spells_of(rows).stratum.max()) + 1
        text = f"cox (Efron's ties): the event is {self.label}; {counted(events, 'event')}"
        return f"{text}, {strata:,} strata" if strata > 1 else text

    def mean(self, eta: Floats, variance: Floats | float = 0.0) -> Floats:
        return eta

    def law(self, rows: Rows, draws: Ints, fitted: FittedRows | None) -> Law:
        assert fitted is not None
        times = np.union1d(self.event_times(fitted.rows), self.event_times(rows))
        return CoxLaw(self.baseline(draws, fitted, times), spells_of(rows), self.events(rows), frequencies(rows))


def _require_variation(design: Design, sets: RiskSets) -> None:
    """Refuse named terms that no risk set tells apart."""
    first = sets.survived.first
    last = sets.survived.last.copy()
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
