"""The model of a family with a link function: its likelihood, as the sampler takes it."""

from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from slabfit.data.design.bends import without_bends
from slabfit.data.design.design import Design
from slabfit.data.design.pairs import Paired
from slabfit.data.read.stack import batches
from slabfit.models.confounding.working import Working
from slabfit.models.draws.moments import few_draws
from slabfit.models.draws.posterior import Posterior
from slabfit.models.errors.protocols import NO_ERRORS
from slabfit.models.kinship.default import with_chosen_kinship
from slabfit.models.observations.assembly import Assembly, Finished, SampledResponse
from slabfit.models.observations.link.prediction import predictor
from slabfit.models.options import Options
from slabfit.models.terms.named import NamedBasis, NamedDraws
from slabfit.models.terms.protocols import TermDraws
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.setting import Setting

WEAK_SD = 2.5
"""Of the prior on what would be a flat slope, per standard deviation of its column."""


class LinkModel(Assembly):
    """`family` is a `LinkFamily`."""

    def __init__(self, family: Any, design: Design, options: Options, pool: Executor) -> None:
        self._family = family
        rows = design.rows
        counted = _as_counted(design)
        weights = counted.rows.weights
        basis = NamedBasis(design, options.term_priors)
        if weights is not None:
            basis.weigh(weights)

        first = basis.prior_mean.copy()
        known = rows.named @ first + (0.0 if rows.offset is None else rows.offset)
        if basis.constant is not None:
            shift = family.level(rows) - known.mean()
            first += shift * basis.constant
            known += shift

        setting = Setting(
            counted,
            options.standardize,
            y=np.zeros((1, len(rows))),
            observed=np.ones((1, len(rows)), bool),
            scale=np.ones(1),
            spread=np.ones(1),
            weight_unit=1.0 if weights is None else float(weights.mean()),
            centred=basis.constant is not None,
            weak=WEAK_SD**-2,
        )
        errors = tuple(model for model in with_chosen_kinship(options.errors, design) if model.any_family)
        likelihood = family.likelihood(rows, known)
        response = SampledResponse(setting, basis, first[None], errors, [likelihood], family.latent_variance(rows))
        super().__init__(design, options, pool, response)

    def finish_response(self, named: NamedDraws, terms: list[TermDraws], noises: list[Record]) -> Finished:
        (likelihood,) = noises
        return Finished(self._family.with_parameters(likelihood["free"]), named, terms, NO_ERRORS)

    def working_regression(self, observation: Any, posterior: Posterior, response: int) -> Working:
        draws = few_draws(posterior, self._rows)
        return observation.working_regression(self._rows, draws, predictor(posterior, self._rows, draws))

    def shown(self, named: NamedDraws) -> NamedDraws:
        return named if self._family.shows_intercept else named.without_intercept()

    def at_the_origin(self, finished: Finished, theta: csr_array) -> NamedDraws:
        """Without a level, the intercept is that at which the average fitted row's linear predictor is zero."""
        named = super().at_the_origin(finished, theta)
        if self._family.has_level:
            return named
        design = self.setting.design
        rows = design.rows
        offset = 0.0 if rows.offset is None else np.average(rows.offset, weights=rows.weights)
        means = np.average(rows.named, axis=0, weights=rows.weights)[1:]
        coefficients = named.coefficients.copy()
        candidates = theta @ design.mean + self.small_effects(finished) @ design.mean
        coefficients[:, 0, 0] = -(coefficients[:, 0, 1:] @ means + candidates + offset)
        return replace(named, coefficients=coefficients)


def _as_counted(design: Design) -> Design:
    """The design with the candidates' means and spreads that it would have with a row for each weight and trial."""
    rows = design.rows
    if (counts := rows.counts) is None:
        return design
    counted = design.with_rows(replace(rows, weights=counts))
    counted.counts = counts
    counted.mean = design.mean.copy()
    counted.sd = design.sd.copy()
    for some in batches(np.flatnonzero(design.sd[: design.singles]), len(rows)):
        values = rows.candidates.take(some) - design.mean[some, None]
        shift = values @ counts / counts.sum()
        sd = np.sqrt((values - shift[:, None]) ** 2 @ counts / counts.sum())
        counted.mean[some] = design.mean[some] + shift
        counted.sd[some] = sd * (sd > 1e-10 * design.sd[some])
    if isinstance(matrix := without_bends(rows.candidates), Paired):
        products = slice(design.singles, design.unbent)
        counted.mean[products], counted.sd[products] = matrix.moments(counts)
    return counted
