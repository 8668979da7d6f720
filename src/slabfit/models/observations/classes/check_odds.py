"""An effect that differs between the cut points of an ordered response."""

import numpy as np
from scipy.special import chdtrc, expit

from slabfit.base.arrays import Floats
from slabfit.models.checks.influence import findings_and_columns
from slabfit.models.checks.verdict import LEVEL, Verdict
from slabfit.models.observations.classes.cumulative import at_its_maximum
from slabfit.models.observations.link.evidence import LinkEvidence

LEAST_SIDE = 10
"""A cut point with fewer rows on one side is not tested."""
LEAST_SPREAD = 0.25
"""Of the log odds ratios of a standard deviation, over the cut points, weighted by their information."""


def check_odds(evidence: LinkEvidence) -> Verdict | None:
    """Brant's idea, as a score test: each split of the levels is a yes or no, and should have the same slopes."""
    if not evidence.responses:
        return None
    (response,) = evidence.responses
    names, columns = findings_and_columns(evidence, response, with_levels=True)
    codes = np.unique(response.y, return_inverse=True)[1]
    eta = response.mean.mean(axis=0)
    cuts = at_its_maximum(codes, np.ones(len(eta)), eta).cuts[0]
    above = codes > np.arange(len(cuts))[:, None]
    tested = np.minimum(above.sum(axis=1), (~above).sum(axis=1)) >= LEAST_SIDE
    if tested.sum() < 2 or not any(names):
        return None
    chances = expit(np.clip(eta - cuts[tested, None], -30, 30))
    errors = above[tested] - chances
    found = [
        (*_differences(column, errors, chances), name) for name, column in zip(names, columns, strict=True) if name
    ]
    failing = [(p, spread, name) for p, spread, name in found if p * len(found) < LEVEL and spread > LEAST_SPREAD]
    if not failing:
        return Verdict(True, "Each effect is about the same at every cut point.")
    _, spread, name = min(failing)
    finding = (
        f"The effect of {name} differs between the cut points, by about {spread:.2f} in the log odds of a standard "
        "deviation, and the model gives it one odds ratio."
    )
    return Verdict(False, finding, 'family="multinomial"')


def _differences(column: Floats, errors: Floats, chances: Floats) -> tuple[float, float]:
    """The p-value of one slope for all the splits, and the spread of their own slopes.

    `errors` and `chances` are (splits, n). A row that is above a split is above all the lower ones.
    """
    weights = chances * (1 - chances)
    x = column - (weights @ column / weights.sum(axis=1))[:, None]
    information = np.maximum(np.sum(weights * x**2, axis=1), 1e-300)
    steps = np.sum(x * errors, axis=1) / information
    shared = np.triu((x * (1 - chances)) @ (x * chances).T)
    covariance = (shared + np.triu(shared, 1).T) / np.outer(information, information)
    differences = np.diff(steps)
    statistic = differences @ np.linalg.lstsq(np.diff(np.diff(covariance, axis=0)), differences)[0]
    deviations = steps - np.average(steps, weights=information)
    return float(chdtrc(len(differences), statistic)), float(np.sqrt(np.average(deviations**2, weights=information)))
