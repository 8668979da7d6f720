"""The multinomial logit, as the sampler takes it."""

import math
from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy.linalg import helmert
from scipy.sparse import csr_array, eye_array, hstack, kron
from scipy.special import softmax

from slabfit.base.arrays import Floats
from slabfit.base.memory import require_memory
from slabfit.data.design.design import Design
from slabfit.models.confounding.step import NamedModel
from slabfit.models.confounding.working import Working, kish_size
from slabfit.models.draws.moments import few_draws, regression_mean
from slabfit.models.draws.posterior import Posterior, Run
from slabfit.models.errors.protocols import NO_ERRORS
from slabfit.models.observations.assembly import Finished, SampledResponse
from slabfit.models.observations.classes.staged import StagedState, StagedTerm, Stager
from slabfit.models.observations.classes.stages import SoftmaxLikelihood
from slabfit.models.observations.link.law import frequencies
from slabfit.models.observations.link.model import LinkModel
from slabfit.models.observations.protocol import Observation
from slabfit.models.options import Options
from slabfit.models.terms.named import NamedDraws
from slabfit.models.terms.protocols import TermDraws
from slabfit.sampler.adapt.protocols import State
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.engine.run import Sample

INTERCEPT_SD = 10.0
"""Of the log odds between two classes, at the other columns' means."""
WORKING_UNITS = 60
"""About as many as a chain holds the columns of."""


def contrasts_of(shares: Floats) -> Floats:
    """(K, K - 1). Under standard normal coefficients, the difference between any two classes is standard normal.

    So no prior depends on which they are. These are uncorrelated where the classes have these shares.
    """
    basis = helmert(len(shares))
    axes = np.linalg.eigh(basis @ (np.diag(shares) - np.outer(shares, shares)) @ basis.T)[1]
    return basis.T @ axes / math.sqrt(2)


class MultinomialModel(LinkModel):
    """Its `slab` and `columns` are those of selection. A chain's have a column for each contrast."""

    def _first_state(self, design: Design, options: Options, response: SampledResponse) -> State:
        family = self._family
        totals = family.totals(design.rows)
        self.contrasts = contrasts_of(totals / totals.sum())
        count = len(totals) - 1
        columns = len(design.named) + min(self.columns.shape[1], WORKING_UNITS)
        needed = 8 * len(design.rows) * count**2 * (3 * columns * options.chains + 4)
        require_memory(needed, f"Sampling {len(totals)} classes on {len(design.rows):,} rows")
        self.fixed = False
        precision = self._named.precision
        precision[precision == 0] = INTERCEPT_SD**-2
        staged = [StagedTerm(term, self.contrasts, family.labels) for term in self.terms]
        self._named_parts = [staged[0]]
        self.terms = [self._named, *staged[1:]]
        stager = Stager(self.columns, staged, self.contrasts, family.codes(design.rows))
        return StagedState(stager, self.slab.widened(count), cast(SoftmaxLikelihood, self.noises[0]))

    def finish_response(self, named: NamedDraws, terms: list[TermDraws], noises: list[Record]) -> Finished:
        return Finished(self._family, named, terms, NO_ERRORS)

    def by_class(self, coefficients: csr_array) -> list[csr_array]:
        """Each class's draws, (D, p), from those of the contrasts."""
        identity = eye_array(self.columns.shape[1])
        factor = math.sqrt(self.contrasts.shape[1])
        return [csr_array(coefficients @ kron(identity, factor * own[:, None], "csr")) for own in self.contrasts]

    def monitors(self, draws: Record) -> tuple[dict[str, Floats], dict[str, Floats]]:
        first_contrast = draws["coefficients"][:, :: self.contrasts.shape[1]]
        return super().monitors(draws | {"coefficients": first_contrast})

    def at_the_origin(self, finished: Finished, theta: csr_array) -> NamedDraws:
        return super().at_the_origin(finished, self._theta)

    def conclude(self, sample: Sample, run: Run) -> tuple[Observation, Posterior]:
        """The posterior's own `theta` has each unit's effects on the class that it affects most."""
        parts = self.by_class(sample.draws["coefficients"])
        in_user_units = [self.columns.in_user_units(part, self.setting.scale) for part in parts]
        self._theta = csr_array(hstack(in_user_units, "csr"))
        group = self.slab.group_of
        sizes = [np.bincount(group[part.indices], part.data**2, len(self.slab.weights)) for part in parts]
        most = np.argmax(sizes, axis=0)[group]
        strongest = csr_array(hstack(parts, "csr"))[:, most * len(group) + np.arange(len(group))]
        observation: Any
        observation, posterior = super().conclude(
            replace(sample, draws=sample.draws | {"coefficients": strongest}), run
        )
        return replace(observation, theta=self._theta), posterior

    def adjusted(self, observation: Any, posterior: Posterior) -> Posterior:
        """Each class takes its own confounder step, and then their coefficients are made to add up to zero again."""
        moved = super().adjusted(observation, replace(observation, theta=self._theta).class_posterior(posterior))
        if not moved.confounding:
            return posterior
        return replace(
            posterior, named=moved.named - moved.named.mean(axis=1, keepdims=True), confounding=moved.confounding
        )

    def named_model(self) -> NamedModel:
        model = super().named_model()
        count = len(self.contrasts)
        return replace(model, precision=model.precision.repeat(count, axis=0), spread=model.spread.repeat(count))

    def working_regression(self, observation: Any, posterior: Posterior, response: int) -> Working:
        """With q the class's share of all rows, its weights are p (1 - p) / (1 - q).

        The classes' separate steps then differ as in a joint one: exactly so for two classes, or if p is constant.
        """
        rows = self._rows
        eta = regression_mean(posterior, rows, few_draws(posterior, rows))
        chances = softmax(eta, axis=1)[:, response]
        counts = frequencies(rows)
        is_own = observation.codes(rows) == response
        curvature = np.mean(chances * (1 - chances), axis=0) / np.average(~is_own, weights=counts)
        weights = counts * curvature
        pull = counts * (is_own - chances.mean(axis=0)) + weights * eta[:, response].mean(axis=0)
        return Working(weights.__rmul__, weights, pull, kish_size(curvature, counts))
