"""Counts that vary more, or much less, than their family allows."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtr, chdtrc, ndtr

from slabfit.models.checks.verdict import LEVEL, Verdict
from slabfit.models.observations.link.evidence import LinkEvidence
from slabfit.models.observations.link.law import CountLaw

MOST_VARIANCE, LEAST_VARIANCE = 1.2, 0.5
"""Of the quantile residuals. Too little only widens the intervals, so it is borne longer."""
LEAST_EXTRA_ZEROS = 0.03
"""As a share of the rows."""


class Remedies(NamedTuple):
    """For too much variance, and for too little."""

    more: str
    less: str


def check_dispersion(evidence: LinkEvidence, remedies: Remedies) -> Verdict | None:
    """The variance of the quantile residuals, and the number of zeros."""
    if not evidence.responses:
        return None
    (response,) = evidence.responses
    family = evidence.family.name
    level = LEVEL / 3
    n = len(response.y)
    variance = float(np.median(np.mean(response.errors**2, axis=1)))
    spread = f"The quantile residuals have a variance of {variance:.2f} where the {family} family expects 1"
    if variance > MOST_VARIANCE and chdtrc(n, n * variance) < level:
        finding = f"{spread}, so intervals are too narrow and candidates enter too easily."
        return Verdict(False, finding, remedies.more)
    if variance < LEAST_VARIANCE and chdtr(n, n * variance) < level:
        return Verdict(False, f"{spread}, so intervals are too wide.", remedies.less)
    law = evidence.outcome_law(evidence.draws, None)
    if isinstance(law, CountLaw):
        chances = law.at_most(np.zeros(n), response.mean)
        zeros = np.count_nonzero(response.y == 0)
        extra = zeros - chances.sum(axis=1)
        z = np.median(extra / np.sqrt(np.sum(chances * (1 - chances), axis=1) + 1))
        if np.median(extra) > LEAST_EXTRA_ZEROS * n and ndtr(-z) < level:
            finding = f"{response.name} has {zeros:,} zeros, where the model expects {zeros - np.median(extra):,.0f}."
            return Verdict(False, finding, remedies.more)
    return Verdict(True, f"The counts vary about as much as the {family} family expects.")
