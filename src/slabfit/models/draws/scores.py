"""What scoring groups of rows that a fit has not seen needs in any family.

For one draw, the terms that are unknown add U z to the regression mean, where z is standard normal.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import gammaln, logsumexp

from slabfit.base.arrays import Floats, Ints
from slabfit.base.memory import require_memory
from slabfit.data.design.rows import Rows
from slabfit.data.read.stack import batches
from slabfit.models.draws.moments import (
    CELLS,
    kept_draws,
    unknown_parts,
)
from slabfit.models.draws.posterior import Posterior

DRAWS = 1000
SAMPLES, TAIL, REFINEMENTS = 16, 4.0, 8
"""Under other laws, z is integrated by importance sampling: so many samples a draw, from a Student t with
`TAIL` degrees of freedom about a robust estimate that is refined so many times."""


class ScoredGroups:
    """`rows`, (groups, largest), lists each group's rows, padded with -1."""

    def __init__(self, group: Ints) -> None:
        self.group = np.unique(group, return_inverse=True)[1]
        place = self.ranks(np.arange(len(group)))
        self.rows = np.full((self.group.max() + 1, place.max() + 1), -1)
        self.rows[self.group, place] = np.arange(len(group))

    def ranks(self, label: Ints) -> Ints:
        """Each row's label, numbered from 0 within its group."""
        keys, which = np.unique(self.group + 1j * label, return_inverse=True)
        return which - np.searchsorted(keys.real, self.group)

    def padded(self, values: Floats) -> Floats:
        """(..., n) as (..., groups, largest), with zeros for padding."""
        return values[..., self.rows] * (self.rows >= 0)


def unknown_loadings(posterior: Posterior, rows: Rows, draws: Ints, groups: ScoredGroups) -> Floats:
    """The columns of U: (draws, columns, R, n). Groups are independent, so they share columns."""
    responses = rows.y.shape[1]
    blocks = [np.zeros((len(draws), 0, responses, len(rows)))]
    for part in unknown_parts(posterior, rows, draws):
        column = groups.ranks(part.label)
        owns = column == np.arange(column.max() + 1)[:, None]
        spread = np.einsum("drnk,cn,sr->dcksrn", part.loadings, owns, np.eye(responses))
        blocks.append(spread.reshape(len(draws), -1, responses, len(rows)))
    return np.concatenate(blocks, axis=1)


def mean_scores(
    posterior: Posterior, rows: Rows, groups: ScoredGroups, score: Callable[[Ints], Floats], cells: int = 0
) -> Floats:
    """(groups,): the log of the mean density, from `score`, which gives some draws' logs, (draws, groups).

    `cells` is the size of any further array that it makes for one draw.
    """
    draws = kept_draws(posterior, DRAWS)
    width = 1 + unknown_loadings(posterior, rows, draws[:1], groups).shape[1]
    own = SAMPLES * width * groups.rows.size * rows.y.shape[1]
    require_memory(8 * own, "scoring the held-out groups")
    scores = [score(some) for some in batches(draws, max(own, cells), CELLS)]
    return logsumexp(np.concatenate(scores), axis=0) - math.log(len(draws))


def student_proposal(centre: Floats, precision: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Samples of z, (draws, groups, SAMPLES, k), and the log of their prior over their proposal density.

    They come from a Student t about `centre`, (draws, groups, 1, k).
    """
    root = np.linalg.cholesky(precision)
    shape = (*centre.shape[:2], SAMPLES)
    k = centre.shape[3]
    steps = rng.standard_normal((*shape, k)) / np.sqrt(rng.chisquare(TAIL, (*shape, 1)) / TAIL)
    z = centre + steps @ np.linalg.inv(root)
    proposal = gammaln((TAIL + k) / 2) - gammaln(TAIL / 2) - k / 2 * math.log(TAIL * math.pi)
    proposal += np.linalg.slogdet(root)[1][:, :, None] - (TAIL + k) / 2 * np.log1p(np.sum(steps**2, 3) / TAIL)
    return z, -(np.sum(z**2, axis=3) + k * math.log(2 * math.pi)) / 2 - proposal
