"""The Gaussian family: each response is its regression mean plus an error, from any of the error models."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.wording import listing
from slabfit.data.design.design import Design
from slabfit.data.design.rows import Rows
from slabfit.models.association import t_tests
from slabfit.models.checks.common import COMMON_CHECKS, run_checks
from slabfit.models.checks.verdict import CheckRecord
from slabfit.models.draws.labels import require_choice
from slabfit.models.draws.written import as_written
from slabfit.models.observations.assembly import Assembly
from slabfit.models.observations.description import Description, ResidualWords
from slabfit.models.observations.family import Family
from slabfit.models.observations.gaussian import original, prediction, residuals
from slabfit.models.observations.gaussian.check_range import check_range
from slabfit.models.observations.gaussian.check_tails import check_tails
from slabfit.models.observations.gaussian.check_variance import check_variance
from slabfit.models.observations.gaussian.choice import choose_errors
from slabfit.models.observations.gaussian.covariance import error_covariance
from slabfit.models.observations.gaussian.evidence import GaussianEvidence
from slabfit.models.observations.gaussian.model import GaussianModel
from slabfit.models.observations.gaussian.scores import log_scores
from slabfit.models.observations.gaussian.working import working_regression
from slabfit.models.observations.protocol import Fitted, NewRows, Takes
from slabfit.models.options import Options
from slabfit.models.signals.factors import BayesFactors

CHECKS = {"tails": check_tails, "variance": check_variance, **COMMON_CHECKS, "range": check_range}
RESIDUALS = "what the model failed to explain in each row, scaled (“whitened”) by the noise that it expected there."


@dataclass(frozen=True)
class GaussianFamily(Family):
    """Its errors' draws are the posterior's `noise`."""

    name = "gaussian"
    measure = "density"
    takes = Takes(several_responses=True, measurement_error=True, error_models=True, fractional_weights=True)
    plots = (*Family.plots, "variance", "density")

    @classmethod
    def of(cls, design: Design, options: Options) -> Self:
        if options.event is not None or design.labels:
            what = "event=" if options.event is not None else f"A response of labels, as {design.responses[0]} is,"
            family = 'family="ordinal" or "multinomial"' if len(design.labels) > 2 else 'family="binomial"'
            raise InputError(f"{what} needs {family}, with no error model, or Surv. For a Gaussian fit, give numbers.")
        return cls()

    def assembly(self, design: Design, options: Options, pool: Executor, late: Callable[[], bool]) -> Assembly:
        return choose_errors(lambda chosen: GaussianModel(self, design, chosen, pool), options, late)

    def require_theorems(self, tool: str) -> None:
        """They are about this family."""

    def predict(self, fit: Fitted, new: NewRows, level: float, interval: str | None, scale: str) -> pd.DataFrame:
        design = fit.samples
        undo = scale == "original" and any(part.function for part in original.transforms(design))
        observed = interval != "mean"
        rows = self.new_rows(fit, new, observed)
        training = design.rows if design.has_rows and not new.all_new else None
        found = prediction.predict(design, fit.posterior, training, rows, level, observed)
        if not undo:
            return found
        smearing = self.kept_of_rows(fit) if fit.row_summaries is None else fit.row_summaries.kept
        return original.to_original(design, fit.posterior, smearing, training, rows, found, observed)

    def bayes_factors(self, fit: Fitted) -> BayesFactors:
        posterior = fit.posterior
        is_normal = posterior.noise.law.density is None
        learns_scale = is_normal and np.ptp(posterior.nuisance.get("sigma2", 0.0)) > 0
        rows = fit.samples.rows
        working = working_regression(posterior, rows, 0, of_the_mean=False)
        return self.row_factors(fit, working, np.nan_to_num(rows.y[:, 0]), bool(learns_scale))

    def kept_of_rows(self, fit: Fitted) -> Any:
        """What `scale="original"` needs of the residuals."""
        if not original.can_undo(fit.samples):
            return None
        return original.smearing(fit.samples, fit.posterior, fit.fitted_values)

    def fitted_values(self, fit: Fitted) -> Floats:
        return residuals.fitted_values(fit.samples.rows, fit.posterior)

    def residuals(self, fit: Fitted, kind: str | None) -> Floats:
        require_choice("kind", kind or "raw", "raw", "whitened")
        rows = fit.samples.rows
        raw = rows.y.T - fit.fitted_values
        return residuals.whitened(rows, fit.posterior, raw) if kind == "whitened" else raw

    def replicates(self, fit: Fitted, count: int, rng: np.random.Generator) -> pd.DataFrame:
        return residuals.replicates(fit.samples, fit.posterior, count, rng)

    def covariance(self, fit: Fitted) -> pd.DataFrame:
        return error_covariance(fit.samples, fit.posterior)

    def scored(self, rows: Rows) -> list[Any]:
        return [rows.y]

    def log_scores(self, fit: Fitted, rows: Rows, group: Ints) -> Floats:
        return log_scores(fit.posterior, rows, group)

    def checks(self, fit: Fitted) -> list[CheckRecord]:
        return run_checks(CHECKS, GaussianEvidence(fit.samples, fit.posterior, fit.options))

    def single_tests(self, fit: Fitted, response: int) -> Floats:
        working = working_regression(fit.posterior, fit.samples.rows, response, of_the_mean=False)
        return t_tests(fit.samples, fit.posterior, response, working)

    def describe(self, fit: Fitted) -> Description:
        responses = fit.design.responses
        errors = ", ".join(map(as_written, fit.posterior.errors))
        if fit.options.weights is not None:
            errors += f", weighted by {fit.options.weights}"
        outcome = listing(responses) if len(responses) == 1 else "the outcome"
        return Description(
            extent=self.extent(fit),
            settings={"Errors": errors},
            link=responses[0],
            effect=f"the effect of {self.one_unit(fit)}",
            explanation=f"the change in {outcome} that goes with {self.one_more(fit)}",
            assumption=f"{self.combination(fit, 'add up')} It takes the noise to be {_noise_in_words(fit)}.",
            response_sd=fit.samples.response_sd[:, None],
            residuals=ResidualWords("Whitened residual", responses[0], RESIDUALS, additive=True),
        )


def _noise_in_words(fit: Fitted) -> str:
    roles = {model.role for model in fit.posterior.errors}
    shape = "symmetric, with a shape learned from the data" if "density" in roles else "bell-shaped"
    if "spline" in roles or fit.options.weights is not None:
        shape += ", larger in some rows than in others"
    if "correlation" in roles or "kinship" in roles:
        return f"{shape}, and correlated between related measurements"
    return f"{shape}, and independent between measurements"
