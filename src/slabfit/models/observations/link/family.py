"""The observation of a family with a link function, from its `Link`."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.data.design.design import Design
from slabfit.data.design.rows import Rows
from slabfit.models.association import likelihood_tests
from slabfit.models.checks.common import COMMON_CHECKS, Check, run_checks
from slabfit.models.checks.verdict import CheckRecord
from slabfit.models.confounding.working import Working
from slabfit.models.draws.labels import require_choice
from slabfit.models.draws.moments import few_draws
from slabfit.models.draws.scores import ScoredGroups, mean_scores, unknown_loadings
from slabfit.models.draws.written import as_written
from slabfit.models.observations.assembly import Assembly
from slabfit.models.observations.description import Description, ResidualWords
from slabfit.models.observations.family import Family
from slabfit.models.observations.link import prediction
from slabfit.models.observations.link.evidence import LinkEvidence
from slabfit.models.observations.link.law import Link, frequencies
from slabfit.models.observations.link.model import LinkModel
from slabfit.models.observations.link.scores import group_log_masses
from slabfit.models.observations.protocol import Fitted, NewRows
from slabfit.models.options import Options
from slabfit.models.signals.factors import BayesFactors

RESIDUALS = (
    "how surprising each row is to the model, on the scale of a bell curve. Chance is added to spread out equal "
    "outcomes."
)


@dataclass(frozen=True)
class LinkFamily(Link, Family):
    """One response, whose rows are independent given their linear predictor. A weight counts identical rows."""

    measure = "probability"
    counts_events: ClassVar[bool] = False
    """Whether its law is a `CountLaw`, so that an observation has limits of its own."""

    def own_checks(self) -> dict[str, Check[LinkEvidence]]:
        """Beside those that every family has."""
        return {}

    def assembly(self, design: Design, options: Options, pool: Executor, late: Callable[[], bool]) -> Assembly:
        return LinkModel(self, design, options, pool)

    def predict(self, fit: Fitted, new: NewRows, level: float, interval: str | None, scale: str) -> pd.DataFrame:
        observed = interval != "mean"
        rows = self.new_rows(fit, new, observed)
        counts = observed and self.counts_events
        return prediction.predict(fit.samples, fit.posterior, self, rows, level, counts, scale == "link")

    def fitted_values(self, fit: Fitted) -> Floats:
        return prediction.fitted_values(fit.samples.rows, fit.posterior, self)

    def residuals(self, fit: Fitted, kind: str | None) -> Floats:
        require_choice("kind", kind or "quantile", "quantile", "raw", "whitened")
        compute = prediction.raw_residuals if kind == "raw" else prediction.quantile_residuals
        return compute(fit.samples.rows, fit.posterior, self)

    def replicates(self, fit: Fitted, count: int, rng: np.random.Generator) -> pd.DataFrame:
        return prediction.replicates(fit.samples.rows, fit.posterior, self, count, rng)

    def covariance(self, fit: Fitted) -> pd.DataFrame:
        raise InputError(f"covariance() needs normal errors, which the {self.name} family lacks.")

    def bayes_factors(self, fit: Fitted) -> BayesFactors:
        rows = fit.samples.rows
        draws = few_draws(fit.posterior, rows)
        eta = prediction.predictor(fit.posterior, rows, draws)
        return self.row_factors(fit, self.working_regression(rows, draws, eta), eta.mean(axis=0))

    def scored(self, rows: Rows) -> list[Any]:
        return [rows.y, rows.trials, frequencies(rows)]

    def log_scores(self, fit: Fitted, rows: Rows, group: Ints) -> Floats:
        posterior = fit.posterior
        groups = ScoredGroups(group)
        rng = np.random.default_rng(posterior.seed)
        training = prediction.fitted_rows(posterior, fit.samples.rows, rng)

        def score(draws: Ints) -> Floats:
            eta = prediction.predictor(posterior, rows, draws)
            loadings = unknown_loadings(posterior, rows, draws, groups)[:, :, 0]
            return group_log_masses(self.law(rows, draws, training), frequencies(rows), eta, loadings, groups, rng)

        return mean_scores(posterior, rows, groups, score, len(training.rows))

    def checks(self, fit: Fitted) -> list[CheckRecord]:
        evidence = LinkEvidence(self, fit.samples, fit.posterior, fit.options)
        return run_checks(COMMON_CHECKS | self.own_checks(), evidence)

    def single_tests(self, fit: Fitted, response: int) -> Floats:
        rows = fit.samples.rows
        draws = few_draws(fit.posterior, rows) if self.nuisance() else np.zeros(1, np.int64)

        def working_at(eta: Floats) -> Working:
            return self.working_regression(rows, draws, np.broadcast_to(eta, (len(draws), len(eta))))

        level = float(prediction.predictor(fit.posterior, rows, draws).mean())
        return likelihood_tests(fit.samples, fit.posterior, working_at, level)

    def describe(self, fit: Fitted) -> Description:
        settings = self.family_line(fit)
        if fit.posterior.errors:
            settings["Errors"] = ", ".join(map(as_written, fit.posterior.errors))
        return Description(
            extent=self.extent(fit),
            settings=settings,
            link=f"the log {self.ratio}",
            effect=f"the {self.ratio} ratio of {self.one_unit(fit)}",
            explanation=f"the factor by which {self.one_more(fit)} multiplies the {self.ratio}",
            assumption=self.combination(fit, "multiply"),
            ratio=self.ratio,
            residuals=ResidualWords("Randomised quantile residual", self.estimates, RESIDUALS, additive=False),
        )
