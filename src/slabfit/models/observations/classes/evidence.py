"""What the checks look at in a multinomial fit: each class, as a yes or no against the rest."""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.design import Design
from slabfit.models.checks.evidence import LEAST_ROWS, Response
from slabfit.models.draws.moments import regression_mean
from slabfit.models.draws.posterior import Posterior
from slabfit.models.observations.binomial import BinomialLaw
from slabfit.models.observations.link.evidence import LinkEvidence
from slabfit.models.observations.link.law import Law
from slabfit.models.options import Options


class ClassEvidence(LinkEvidence):
    """`posterior` has a response for each class."""

    def __init__(self, family: Any, design: Design, posterior: Posterior, options: Options) -> None:
        super().__init__(family, design, posterior, options)
        self._labels = family.labels
        self._indicators = family.indicators(self.rows)
        self.several = True

    def find_responses(self) -> list[Response]:
        if len(self.rows) < LEAST_ROWS:
            return []
        rng = np.random.default_rng([self.posterior.seed, 4])
        eta = regression_mean(self.posterior, self.rows, self.draws)
        responses = []
        for number, (label, observed) in enumerate(zip(self._labels, self._indicators, strict=True)):
            log_odds = eta[:, number] - logsumexp(np.delete(eta, number, axis=1), axis=1)
            responses.append(self.checked(number, label, _yes_or_no(observed), log_odds, rng))
        return responses

    def law_of(self, response: Response, draws: Ints) -> Law:
        return _yes_or_no(response.y)


def _yes_or_no(observed: Floats) -> Law:
    return BinomialLaw(observed, np.ones(len(observed)))
