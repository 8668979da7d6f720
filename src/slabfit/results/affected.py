"""Which responses a column affects, where it is selected for all of them at once."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from slabfit.arrays import Flags, Ints
from slabfit.design.design import Design
from slabfit.results.posterior import Posterior

LEVEL = 0.05
"""The chance that a response which nothing affects is named at all."""
FEWEST_DRAWS = 20


def clear_effects(design: Design, posterior: Posterior, findings: Sequence[Ints]) -> Flags:
    """(findings, R): whether a finding's effect on each response, given that it is in, is clear of zero.

    A finding is one column, or a set of stand-ins. Those trade their effects, so a set's is their sum, in
    standard deviations and with the signs of their correlations with the first.
    """
    responses, p = posterior.pip.shape
    clear = np.zeros((len(findings), responses), bool)
    limit, theta = -ndtri(LEVEL / (2 * max(clear.size, 1))), posterior.theta.tocsc()
    for place, members in enumerate(findings):
        weights = design.sd[members]
        if len(members) > 1:
            values = design.rows.candidates.take(members) - design.mean[members, None]
            weights = weights * np.sign(values @ values[0])
        effects = np.array([theta[:, r * p + members] @ weights for r in range(responses)])
        effects = effects[:, effects.any(axis=0)]
        if effects.shape[1] >= FEWEST_DRAWS:
            clear[place] = np.abs(effects.mean(axis=1)) > limit * effects.std(axis=1)
    return clear
