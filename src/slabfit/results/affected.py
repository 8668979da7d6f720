"""Which responses a column affects, where it is selected for all of them at once."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import pinvh
from scipy.special import chdtrc, ndtri

from slabfit.base.arrays import Flags, Floats, Ints
from slabfit.data.design.problem import Problem
from slabfit.models.draws.posterior import Posterior

LEVEL = 0.05
"""The chance that a response which nothing affects is named at all."""
FEWEST_DRAWS = 20


def clear_effects(design: Problem, posterior: Posterior, findings: Sequence[tuple[Ints, Floats]]) -> Flags:
    """(findings, R): whether a finding's effect on each response, given that it is in, is clear of zero.

    A finding is one unit, or a set of stand-ins, by their leaders, with their correlations with the first. They
    trade their effects, so a set's is their sum, in standard deviations and with those signs. Where a unit has several
    columns, all are tested at once.
    """
    responses, p = posterior.pip.shape
    clear = np.zeros((len(findings), responses), bool)
    limit = -ndtri(LEVEL / (2 * max(clear.size, 1)))
    theta = posterior.theta.tocsc()
    for place, (members, correlations) in enumerate(findings):
        if np.isin(members, posterior.units.wide).any():
            columns = np.concatenate([posterior.units.columns(leader) for leader in members.tolist()])
            effects = [theta[:, r * p + columns].toarray() * design.sd[columns] for r in range(responses)]
            clear[place] = [_p_value(own[own.any(axis=1)]) < LEVEL / clear.size for own in effects]
            continue
        weights = design.sd[members] * np.sign(correlations)
        effects = np.array([theta[:, r * p + members] @ weights for r in range(responses)])
        effects = effects[:, effects.any(axis=0)]
        if effects.shape[1] >= FEWEST_DRAWS:
            clear[place] = np.abs(effects.mean(axis=1)) > limit * effects.std(axis=1)
    return clear


def _p_value(draws: Floats) -> float:
    """Wald's, for the mean of draws, (any, k), to be zero. Their covariance may be singular."""
    if len(draws) < max(FEWEST_DRAWS, 2 * draws.shape[1]):
        return 1.0
    precision, rank = pinvh(np.cov(draws, rowvar=False), rtol=1e-10, return_rank=True)
    return float(chdtrc(rank, (mean := draws.mean(axis=0)) @ precision @ mean))
