"""The joint probability of groups of rows, with their unknown terms integrated out."""

import math

import numpy as np
from scipy.special import logsumexp

from slabfit.base.arrays import Floats
from slabfit.models.draws.scores import (
    REFINEMENTS,
    SAMPLES,
    ScoredGroups,
    student_proposal,
)
from slabfit.models.observations.link.law import Law


def group_log_masses(
    law: Law, counts: Floats, eta: Floats, loadings: Floats, groups: ScoredGroups, rng: np.random.Generator
) -> Floats:
    """(draws, groups): exact without unknown terms, else unbiased. `loadings` is (draws, k, n)."""
    if not (k := loadings.shape[1]):
        return groups.padded(counts * law.log_mass(eta)).sum(axis=2)
    padded = groups.padded(loadings).swapaxes(1, 2)
    centre = np.zeros((len(eta), len(groups.rows), k))

    def at(z: Floats) -> Floats:
        return eta + np.einsum("dnk,dkn->dn", z[:, groups.group], loadings)

    for _ in range(2 * REFINEMENTS):
        slope, curvature = (groups.padded(counts * part)[:, :, None] for part in law.derivatives(at(centre)))
        precision = (padded * curvature) @ padded.swapaxes(2, 3) + np.eye(k)
        step = np.linalg.solve(precision, (np.sum(padded * slope, axis=3) - centre)[..., None])
        # Newton's step overshoots where a count lies far above its mean.
        centre += step[..., 0] / np.maximum(np.abs(np.sum(step * padded, axis=2)).max(axis=2, keepdims=True) / 2, 1)
    z, log_weights = student_proposal(centre[:, :, None], precision, rng)
    masses = [groups.padded(counts * law.log_mass(at(z[:, :, s]))).sum(axis=2) for s in range(SAMPLES)]
    return logsumexp(np.stack(masses, axis=2) + log_weights, axis=2) - math.log(SAMPLES)
