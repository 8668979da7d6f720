"""Ordered levels, with one odds ratio at every cut point."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import Self, cast

import numpy as np
import pandas as pd
from scipy.special import expit

from slabfit.base import limits
from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.wording import listing
from slabfit.data.design.design import Design
from slabfit.data.design.rows import Rows
from slabfit.models.association import likelihood_tests
from slabfit.models.checks.common import Check
from slabfit.models.confounding.working import Working
from slabfit.models.draws.posterior import Posterior
from slabfit.models.errors.protocols import NO_ERRORS
from slabfit.models.observations.assembly import Assembly, Finished
from slabfit.models.observations.classes.check_odds import check_odds
from slabfit.models.observations.classes.cumulative import (
    CumulativeLaw,
    CumulativeLikelihood,
    at_its_maximum,
    centring_weights,
    marginal_cuts,
)
from slabfit.models.observations.classes.family import ClassFamily
from slabfit.models.observations.classes.reading import find_classes
from slabfit.models.observations.description import Description
from slabfit.models.observations.link import prediction
from slabfit.models.observations.link.evidence import LinkEvidence
from slabfit.models.observations.link.family import LinkFamily
from slabfit.models.observations.link.law import FittedRows, frequencies
from slabfit.models.observations.link.model import LinkModel
from slabfit.models.observations.protocol import Fitted
from slabfit.models.options import Options
from slabfit.models.terms.named import NamedDraws
from slabfit.models.terms.protocols import TermDraws
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.surrogate.likelihood import Likelihood


@dataclass(frozen=True)
class Ordinal(ClassFamily, LinkFamily):
    """`cuts`, (D, K - 1), go with a predictor that has an intercept. The user sees them less that intercept."""

    cuts: Floats = field(default_factory=lambda: np.zeros((0, 0)))

    name = "ordinal"
    ratio = "odds"
    estimates = "log odds"
    shows_intercept = False

    @classmethod
    def default_for(cls, design: Design, options: Options) -> str | None:
        if options.levels is not None:
            return "levels= gives an order"
        is_graded = design.has_ordered_labels and len(design.labels) > 2
        return f"{design.responses[0]} has ordered categories" if is_graded else None

    @classmethod
    def of(cls, design: Design, options: Options) -> Self:
        if design.labels and options.levels is None and not design.has_ordered_labels:
            raise InputError(
                f"The labels of {design.responses[0]}, {listing([repr(label) for label in design.labels])}, have no "
                'order. List them from lowest to highest, as in levels=["low", "medium", "high"] (--levels '
                "low,medium,high), or make the column an ordered categorical."
            )
        if "Intercept" in options.term_priors or not design.intercept:
            raise InputError("The cut points take the intercept's place, so it cannot be removed or given a prior.")
        classes = find_classes(design, options, cls.name, limits.CLASSES)
        return cls(tuple(classes), np.array(list(classes.values())))

    def assembly(self, design: Design, options: Options, pool: Executor, late: Callable[[], bool]) -> Assembly:
        return OrdinalModel(self, design, options, pool)

    def level(self, rows: Rows) -> float:
        totals = self.totals(rows)
        return -float(centring_weights(totals) @ marginal_cuts(totals))

    def likelihood(self, rows: Rows, known: Floats) -> Likelihood:
        return CumulativeLikelihood(known, self.codes(rows), frequencies(rows), len(self.labels))

    def latent_variance(self, rows: Rows) -> float:
        """The logistic law's."""
        return math.pi**2 / 3

    def nuisance(self) -> dict[str, Floats]:
        names = (f"cut({lower}|{upper})" for lower, upper in zip(self.labels, self.labels[1:], strict=False))
        return dict(zip(names, self.cuts.T, strict=True))

    def mean(self, eta: Floats, variance: Floats | float = 0.0) -> Floats:
        return eta

    def law(self, rows: Rows, draws: Ints, fitted: FittedRows | None) -> CumulativeLaw:
        return CumulativeLaw(self.codes(rows), self.cuts[draws])

    def working_regression(self, rows: Rows, draws: Ints, eta: Floats) -> Working:
        return self.law(rows, draws, None).working_regression(eta, frequencies(rows))

    def single_tests(self, fit: Fitted, response: int) -> Floats:
        """Each candidate has its own cut points."""
        rows = fit.samples.rows
        codes = self.codes(rows)
        counts = frequencies(rows)

        def working_at(eta: Floats) -> Working:
            return at_its_maximum(codes, counts, eta).working_regression(eta[None], counts)

        return likelihood_tests(fit.samples, fit.posterior, working_at, 0.0)

    def probabilities(self, fit: Fitted, rows: Rows, draws: Ints) -> Floats:
        eta = prediction.predictor(fit.posterior, rows, draws)
        eta += np.sqrt(prediction.doubt(fit.samples, fit.posterior, rows, draws)) * prediction.normal_scores(len(draws))
        at_most = expit(self.cuts[draws, :, None] - eta[:, None])
        return np.diff(at_most, axis=1, prepend=0.0, append=1.0)

    def predict_link(self, fit: Fitted, rows: Rows, level: float) -> pd.DataFrame:
        return prediction.predict(fit.samples, _without_intercept(fit.posterior), self, rows, level, False, True)

    def ranks(self, fitted: Floats) -> Floats:
        return np.broadcast_to(np.arange(len(fitted), dtype=float)[:, None], fitted.shape)

    def pinned(self, options: Options) -> Options:
        return replace(options, family=self.name, levels=self.labels)

    def own_checks(self) -> dict[str, Check[LinkEvidence]]:
        return {"odds": check_odds}

    def modelled(self, rows: Rows) -> str:
        return f"ordinal (cumulative logit): {' < '.join(self.counted_classes(rows))}"

    def describe(self, fit: Fitted) -> Description:
        return replace(
            super().describe(fit),
            link="the log odds of a higher level",
            effect=f"the odds ratio of a higher level, for {self.one_unit(fit)}",
            explanation=f"the factor by which {self.one_more(fit)} multiplies the odds of a higher level",
            assumption=self.combination(fit, "multiply") + " Each is the same wherever the levels are cut in two.",
            raised=fit.design.responses[0],
        )


def _without_intercept(posterior: Posterior) -> Posterior:
    """Its predictor goes with the cut points that the user sees."""
    named = posterior.named_term
    coefficients = named.coefficients.copy()
    coefficients[:, :, 0] = 0.0
    terms = (replace(named, coefficients=coefficients) if term is named else term for term in posterior.terms)
    return replace(posterior, terms=tuple(terms))


class OrdinalModel(LinkModel):
    """It reports the cut points where the candidates and the named terms are zero."""

    def finish_response(self, named: NamedDraws, terms: list[TermDraws], noises: list[Record]) -> Finished:
        (draws,) = noises
        cuts = cast(CumulativeLikelihood, self.noises[0]).cut_points(draws["free"])
        return Finished(replace(self._family, cuts=cuts), named, terms, NO_ERRORS)

    def monitors(self, draws: Record) -> tuple[dict[str, Floats], dict[str, Floats]]:
        reported, unreported = super().monitors(draws)
        finished = self.finish(draws)
        theta = self.columns.in_user_units(draws["coefficients"], self.setting.scale)
        intercept = self.at_the_origin(finished, theta).coefficients[:, 0, 0]
        cuts = {name: values - intercept for name, values in finished.observation.nuisance().items()}
        return reported | cuts, unreported
