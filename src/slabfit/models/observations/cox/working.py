"""The working regression of the partial likelihood, with its whole Hessian."""

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.models.confounding.working import Working
from slabfit.models.observations.cox.risk_sets import RiskSets, by_row, denominators
from slabfit.models.observations.link.law import bounded_exp


def working_regression(sets: RiskSets, eta: Floats) -> Working:
    """At the mean relative risks of some draws' linear predictor `eta`. Tied events share their mean denominator."""
    share = (sets.deaths + 1) / (2 * sets.deaths)

    def at_risk(values: Floats) -> Floats:
        others, tied = denominators(sets, values)
        return others + share * tied

    def exposure(steps: Floats) -> Floats:
        total = by_row(sets.survived, steps)
        total[sets.dying] += (steps * share)[sets.survived.last[sets.dying]]
        return total

    risks = sets.counts * bounded_exp(eta - eta.mean(axis=1, keepdims=True))
    risks /= risks.mean(axis=1, keepdims=True)
    risk = risks.mean(axis=0)
    total = at_risk(risk)
    expected = risk * exposure(sets.deaths / total)

    def times(vectors: Floats) -> Floats:
        shared = [risk * exposure(sets.deaths * at_risk(risk * vector) / total**2) for vector in vectors]
        return expected * vectors - np.reshape(shared, vectors.shape)

    slope = -np.mean([own * exposure(sets.deaths / at_risk(own)) for own in risks], axis=0)
    slope[sets.dying] += sets.counts[sets.dying]
    size = expected.sum() ** 2 / np.sum(expected**2 / sets.counts)
    return Working(times, expected, slope + times(eta.mean(axis=0)[None])[0], float(size))
