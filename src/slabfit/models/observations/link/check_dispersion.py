"""Counts that vary more, or much less, than their family allows."""

import numpy as np
from scipy.special import chdtr, chdtrc, ndtr

from slabfit.models.checks.evidence import Evidence, Response
from slabfit.models.checks.verdict import LEVEL, Verdict
from slabfit.models.observations.binomial import Binomial
from slabfit.models.observations.link.family import CountLaw
from slabfit.models.observations.poisson import Poisson

MOST_VARIANCE, LEAST_VARIANCE = 1.2, 0.5
"""Of the quantile residuals. Too little only widens the intervals, so it is borne longer."""
LEAST_EXTRA_ZEROS = 0.03
"""As a share of the rows."""


def check_dispersion(evidence: Evidence) -> Verdict | None:
    """The variance of the quantile residuals, and the number of zeros. A yes or no cannot vary too much."""
    family, trials = evidence.family, evidence.rows.trials
    grouped = isinstance(family, Binomial) and trials is not None and trials.max() > 1
    if family is None or not (family.counts_events or grouped) or not evidence.responses:
        return None
    (response,), level = evidence.responses, LEVEL / 3
    n, variance = len(response.y), float(np.median(np.mean(response.errors**2, axis=1)))
    spread = f"The quantile residuals have a variance of {variance:.2f} where the {family.name} family expects 1"
    if variance > MOST_VARIANCE and chdtrc(n, n * variance) < level:
        finding = f"{spread}, so intervals are too narrow and candidates enter too easily."
        if grouped:
            return Verdict(False, f"{finding} A column row that numbers the rows gives each its own odds.", "(1 | row)")
        return Verdict(False, finding, _instead(evidence, response))
    if variance < LEAST_VARIANCE and chdtr(n, n * variance) < level:
        return Verdict(False, f"{spread}, so intervals are too wide.", 'family="gaussian"' if not grouped else _SHARE)
    if isinstance(law := evidence.outcome_law(evidence.draws, None), CountLaw):
        chances, zeros = law.at_most(np.zeros(n), response.mean), np.count_nonzero(response.y == 0)
        extra = zeros - chances.sum(axis=1)
        z = np.median(extra / np.sqrt(np.sum(chances * (1 - chances), axis=1) + 1))
        if np.median(extra) > LEAST_EXTRA_ZEROS * n and ndtr(-z) < level:
            finding = f"{response.name} has {zeros:,} zeros, where the model expects {zeros - np.median(extra):,.0f}."
            return Verdict(False, finding, _instead(evidence, response))
    return Verdict(True, f"The counts vary about as much as the {family.name} family expects.")


_SHARE = "I(successes / trials) ~ ..., weights=trials"


def _instead(evidence: Evidence, response: Response) -> str:
    if isinstance(evidence.family, Poisson):
        return 'family="negative-binomial"'
    return f"I({response.name} > 0) ~ ..."
