"""Taking the chance correlations of the strongest variants out of a panel.

A panel of m samples correlates a variant with every distant one by about 1 / sqrt(m). Among thousands of variants those
add up to as much as its real correlations, and a strong effect's true pattern of z-scores is then one that the panel's
samples cannot make. Effects that cancel each other can, and would be found.
"""

import math

import numpy as np
from scipy.ndimage import distance_transform_cdt

from slabfit.base.arrays import Floats

STRONG, MOST_LEADS, LEAST_LEFT = 6.0, 10, 0.1
"""A lead has a larger |z| given the earlier ones, in units of the panel's noise. They leave at least the third share
of its variance."""
REAL, REACH = 3.5, 50
"""A correlation beyond so many standard errors is kept, with those of so many variants on each side. Over as many
again, they fade. That must be gradual, since the relations among neighbours are almost exact."""


def tapered(root: Floats, z: Floats, positions: Floats, panel: int) -> Floats:
    """`root`, (p, k), has the correlations as its rows' products, as has the result.

    Each lead in turn is one direction among the samples, along which the variants' coordinates are tapered.
    """
    order = np.argsort(positions, kind="stable")
    result = root.copy()
    directions = np.zeros((0, root.shape[1]))
    left = np.ones(len(z))
    residual = z.copy()
    for _ in range(MOST_LEADS):
        scores = np.abs(residual) / np.sqrt(np.maximum(left, LEAST_LEFT)) * (left > LEAST_LEFT)
        lead = int(scores.argmax())
        if scores[lead] < STRONG * math.sqrt(1 + np.max(z**2) / panel):
            break
        direction = root[lead] - directions @ root[lead] @ directions
        direction /= np.linalg.norm(direction)
        directions = np.vstack((directions, direction))
        r = root @ direction
        kept = np.empty(len(r))
        kept[order] = _shares_kept(np.abs(r[order]) > min(REAL / math.sqrt(panel), abs(r[lead]) / 2))
        result -= np.outer(r * (1 - kept), direction)
        residual -= r * kept * residual[lead] / r[lead]
        left -= r**2
    return result


def _shares_kept(is_real: np.ndarray) -> Floats:
    return np.clip(2 - distance_transform_cdt(~is_real) / REACH, 0.0, 1.0)
