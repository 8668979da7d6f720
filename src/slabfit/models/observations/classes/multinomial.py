"""Classes without an order. A candidate enters for all of them at once."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import softmax

from slabfit.base import limits
from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.wording import listing
from slabfit.data.design.design import Design
from slabfit.data.design.rows import Rows
from slabfit.models.checks.common import COMMON_CHECKS, run_checks
from slabfit.models.checks.evidence import Evidence
from slabfit.models.checks.relatedness import check_relatedness
from slabfit.models.checks.verdict import CheckRecord, Verdict
from slabfit.models.draws.doubt import imputation_variance
from slabfit.models.draws.moments import kept_draws, regression_mean, unknown_variance
from slabfit.models.draws.posterior import Posterior
from slabfit.models.observations.assembly import Assembly
from slabfit.models.observations.classes.evidence import ClassEvidence
from slabfit.models.observations.classes.family import ClassFamily, mean_and_limits
from slabfit.models.observations.classes.multinomial_model import MultinomialModel
from slabfit.models.observations.classes.reading import find_classes
from slabfit.models.observations.classes.scores import UNKNOWN_SHARE, group_scores
from slabfit.models.observations.classes.stages import SoftmaxLikelihood, Stages
from slabfit.models.observations.description import Description, ResidualWords
from slabfit.models.observations.link.family import RESIDUALS
from slabfit.models.observations.link.law import frequencies
from slabfit.models.observations.link.prediction import normal_scores
from slabfit.models.observations.protocol import Fitted, Takes
from slabfit.models.options import Options
from slabfit.priors import Gaussian
from slabfit.sampler.surrogate.likelihood import Likelihood


@dataclass(frozen=True)
class Multinomial(ClassFamily):
    """`theta`, (D, K p), has the candidates' draws class after class. They add up to zero, as every term's do."""

    theta: csr_array | None = None

    name = "multinomial"
    takes = Takes(offsets=False, kinship=False)

    @classmethod
    def default_for(cls, design: Design, options: Options) -> str | None:
        if len(design.labels) < 3:
            return None
        return f"{design.responses[0]} has {len(design.labels)} labels. If they have an order, give it with levels="

    @classmethod
    def of(cls, design: Design, options: Options) -> Self:
        """A class without a row is left out."""
        seen = set(design.rows.y[:, 0].tolist())
        declared = find_classes(design, options, cls.name, limits.RESPONSES)
        classes = {label: value for label, value in declared.items() if value in seen}
        most_unasked = 3 if options.family is None else limits.CLASSES
        if len(classes) > max(frequencies(design.rows).sum() / 2, most_unasked):
            raise InputError(
                f"{design.responses[0]} has {len(classes)} values in {len(design.rows):,} rows, so they look like "
                f"names or measurements, not classes: {listing(list(classes))}. Check the column."
            )
        for name, prior in options.term_priors.items():
            if isinstance(prior, Gaussian) and prior.mean != 0:
                raise InputError(f"The prior on {name} is on the log odds of any two classes, so its mean must be 0.")
        return cls(tuple(classes), np.array(list(classes.values())))

    def prepared(self, design: Design, options: Options) -> Design:
        return design if design.kinship is None else design.with_kinship(None)

    def assembly(self, design: Design, options: Options, pool: Executor, late: Callable[[], bool]) -> Assembly:
        return MultinomialModel(self, design, options, pool)

    def level(self, rows: Rows) -> float:
        """As a `Link` gives it, like the next two."""
        return 0.0

    def likelihood(self, rows: Rows, known: Floats) -> Likelihood:
        """Its first stages are at the shares of the classes."""
        totals = self.totals(rows)
        shares = np.broadcast_to((totals / totals.sum())[:, None], (len(totals), len(rows)))
        return SoftmaxLikelihood(Stages(shares, self.codes(rows)), frequencies(rows))

    def latent_variance(self, rows: Rows) -> float:
        """That of the difference between two classes."""
        return math.pi**2 / 3

    def class_posterior(self, posterior: Posterior) -> Posterior:
        assert self.theta is not None
        count = len(self.labels)
        pip, pip_mcse = (np.repeat(values, count, axis=0) for values in (posterior.pip, posterior.pip_mcse))
        return replace(posterior, theta=self.theta, pip=pip, pip_mcse=pip_mcse, response_scale=np.ones(count))

    def _predictors(self, fit: Fitted, rows: Rows, draws: Ints) -> Floats:
        posterior = self.class_posterior(fit.posterior)
        eta = regression_mean(posterior, rows, draws)
        variance = UNKNOWN_SHARE * unknown_variance(posterior, rows, draws)
        variance = variance + imputation_variance(fit.samples, posterior, rows, draws)
        if not variance.any():
            return eta
        # Each class has its own scores, found by its label so that their order does not matter.
        scores = np.random.default_rng(0).permuted(np.tile(normal_scores(len(draws)), len(self.labels)), axis=0)
        eta += np.sqrt(variance) * scores[:, np.argsort(np.argsort(self.labels)), None]
        return eta - eta.mean(axis=1, keepdims=True)

    def probabilities(self, fit: Fitted, rows: Rows, draws: Ints) -> Floats:
        return softmax(self._predictors(fit, rows, draws), axis=1)

    def predict_link(self, fit: Fitted, rows: Rows, level: float) -> pd.DataFrame:
        draws = kept_draws(fit.posterior)
        parts = [mean_and_limits(self._predictors(fit, block, draws), level) for block in self.blocks(rows, draws)]
        return self.by_class(parts, rows.index)

    def ranks(self, fitted: Floats) -> Floats:
        """The likeliest first, so that a large residual is a surprising class."""
        return 1.0 * np.argsort(np.argsort(-fitted, axis=0), axis=0)

    def log_scores(self, fit: Fitted, rows: Rows, group: Ints) -> Floats:
        fitted_rows = float(frequencies(fit.samples.rows).sum())
        return group_scores(self.class_posterior(fit.posterior), rows, self.indicators(rows), group, fitted_rows)

    def checks(self, fit: Fitted) -> list[CheckRecord]:
        evidence = ClassEvidence(self, fit.samples, self.class_posterior(fit.posterior), fit.options)
        return run_checks(COMMON_CHECKS | {"relatedness": _check_relatedness}, evidence)

    def statistics(self, fit: Fitted) -> pd.DataFrame:
        raise InputError("statistics and scans need one effect for each candidate. Fit one class against the rest.")

    def associations(self, fit: Fitted) -> None:
        return None

    def modelled(self, rows: Rows) -> str:
        return f"multinomial (logit): {', '.join(self.counted_classes(rows))}"

    def describe(self, fit: Fitted) -> Description:
        odds = "the odds of the class against the average class"
        return Description(
            extent=f"{self.extent(fit)}, {len(self.labels)} classes",
            settings=self.family_line(fit),
            link="the log odds against the average class",
            effect=f"the factor on {odds}, for {self.one_unit(fit)}",
            explanation=f"the factor by which {self.one_more(fit)} multiplies {odds}",
            assumption=self.combination(fit, "multiply"),
            ratio="odds",
            response_sd=np.ones((1, 1)),
            residuals=ResidualWords("Randomised quantile residual", "probability", RESIDUALS, additive=False),
        )

    def require_consistent(self, fit: Fitted) -> None:
        super().require_consistent(Fitted(fit.design, fit.options, self, self.class_posterior(fit.posterior)))


def _check_relatedness(evidence: Evidence) -> Verdict | None:
    """Without its remedy, `Kinship`, which this family does not take."""
    verdict = check_relatedness(evidence)
    return verdict and verdict._replace(remedy="")
