"""Summary statistics: each variant's association with a trait, and the variants' correlations."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.data.design.locus import STANDARDISED, Locus
from slabfit.models.checks.verdict import CheckRecord
from slabfit.models.draws.posterior import Posterior
from slabfit.models.observations.description import Description
from slabfit.models.observations.protocol import Fitted, NewRows, RowSummaries, Target
from slabfit.models.observations.summary.check_correlations import check_exact, check_robust
from slabfit.models.observations.summary.check_dropped import check_dropped
from slabfit.models.observations.summary.common import FromStatistics, genotypes_to_score
from slabfit.models.observations.summary.cross_products import exact_products, study_products
from slabfit.models.observations.summary.description import describe
from slabfit.models.observations.summary.genetic_scores import genetic_scores
from slabfit.models.observations.summary.likelihood import variant_weights
from slabfit.models.observations.summary.mismatch import Mismatch
from slabfit.models.observations.summary.model import prior_in_use, summary_model
from slabfit.models.observations.summary.study import Study
from slabfit.models.options import Options
from slabfit.models.signals.factors import BayesFactors, LaplaceFactors, rate_law
from slabfit.priors import SpikeSlab


@dataclass(frozen=True)
class OneStudy(FromStatistics):
    """What needs no correlations."""

    reads = Locus

    def prior(self, fit: Fitted) -> SpikeSlab:
        return prior_in_use(_locus(fit), fit.options)

    def predict(self, fit: Fitted, new: NewRows, level: float, interval: str | None, scale: str) -> pd.DataFrame:
        return genetic_scores(_locus(fit), fit.posterior, None, genotypes_to_score(new, interval), level)

    def statistics(self, fit: Fitted) -> pd.DataFrame:
        return _locus(fit).associations

    def dropped(self, fit: Fitted) -> pd.DataFrame:
        dropped = _locus(fit).dropped
        if dropped is None:
            raise InputError("This fit was saved before fits kept the variants that were left out. Fit it again.")
        return dropped.copy()

    def candidate_columns(self, fit: Fitted) -> pd.DataFrame:
        return self.statistics(fit)[["z"]]

    def allele_scale(self, fit: Fitted) -> Floats:
        locus = _locus(fit)
        return locus.statistics["spread"].to_numpy() if locus.effects == STANDARDISED else np.ones(len(locus.sd))

    def facts(self, fit: Fitted) -> dict[str, Any]:
        locus = _locus(fit)
        return {"n": locus.size, "effects": locus.effects, "dropped": self.dropped(fit)["reason"].to_dict()}

    def without_samples(self, fit: Fitted) -> tuple[Locus, Posterior, RowSummaries]:
        return _locus(fit).without_correlations(), fit.posterior, RowSummaries()


@dataclass(frozen=True)
class SummaryStatistics(OneStudy):
    """Once fitted, it says how the statistics stray from the correlations."""

    mismatch: Mismatch | None = None
    """None if the correlations were taken as exact."""
    outlying: Floats | None = None
    """(p,): the probability that each statistic is an outlier."""
    expected: Floats | None = None
    """(p,): each z-score as its neighbours predict it."""
    detectable: float | None = None
    """About how large a z-score a further signal would need, to make a credible set."""
    background: Floats | None = None
    """(any, p): the small effects, in evenly spaced draws."""

    @classmethod
    def is_needed(cls, design: Locus) -> bool:
        return design.has_correlations

    def target(self, design: Locus, options: Options, pool: Executor, late: Callable[[], bool]) -> Target:
        return summary_model(type(self), design, options, pool)

    def predict(self, fit: Fitted, new: NewRows, level: float, interval: str | None, scale: str) -> pd.DataFrame:
        return genetic_scores(_locus(fit), fit.posterior, self.background, genotypes_to_score(new, interval), level)

    def checks(self, fit: Fitted) -> list[CheckRecord]:
        locus = _locus(fit)
        if self.mismatch is None:
            correlations = check_exact(locus, fit.posterior)
        else:
            correlations = check_robust(locus, fit.posterior, self.mismatch, self.outliers(fit).to_numpy())
        verdicts = {"correlations": correlations, "dropped": check_dropped(locus)}
        return [(name, *verdict) for name, verdict in verdicts.items() if verdict is not None]

    def describe(self, fit: Fitted) -> Description:
        return describe(_locus(fit), self.mismatch, self.detectable, self.statistics(fit).assign(outlier=self.outlying))

    def statistics(self, fit: Fitted) -> pd.DataFrame:
        return super().statistics(fit).assign(expected=self.expected)

    def outliers(self, fit: Fitted) -> pd.Series:
        return pd.Series(self.outlying, pd.Index(fit.design.candidates, name="candidate"), name="outlier", copy=True)

    def bayes_factors(self, fit: Fitted) -> BayesFactors:
        locus = _locus(fit)
        if self.mismatch is None and fit.posterior.background is None:
            products = exact_products(locus)
        else:
            outliers = np.flatnonzero(self.outliers(fit).to_numpy() > 0.5)
            products = study_products(Study.as_fitted(locus, self.mismatch, fit.posterior.nuisance, outliers))
        prior = self.prior(fit)
        return LaplaceFactors(products, variant_weights(locus, prior)[0], rate_law(prior, fit.posterior))

    def candidate_columns(self, fit: Fitted) -> pd.DataFrame:
        return super().candidate_columns(fit).assign(outlier=self.outlying)

    def facts(self, fit: Fitted) -> dict[str, Any]:
        return super().facts(fit) | {"outliers": self.outliers(fit).to_dict()}


def _locus(fit: Fitted) -> Locus:
    return cast(Locus, fit.design)
