"""Candidates that stand in for the effects of groups.

Among many candidates that are constant within a subject, some combination matches the subjects' own effects. Each
draw then has such a combination, and its errors show no groups at all. But the combinations differ from draw to
draw, so the groups show again in what the firm findings alone leave unexplained.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import fdtrc

from slabfit.base.arrays import Floats, Ints
from slabfit.data.read.stack import batches
from slabfit.models.checks.evidence import Evidence, Response
from slabfit.models.draws.effects import mean_effects
from slabfit.models.draws.moments import CELLS

FIRM = 0.95
LEAST_GROUPS, LEAST_PROXIES = 10, 3
LEAST_BETWEEN = 0.5
"""A proxy's own correlation within groups."""
LEAST_RATIO = 2.2
"""Of the groups' variance. It is high, because a few real effects that are in doubt raise it too."""


class Proxies(NamedTuple):
    """How many there are in a draw, and the groups' variance ratio without them."""

    number: int
    ratio: float


def find_proxies(evidence: Evidence, response: Response, codes: Ints, level: float) -> Proxies | None:
    """For groups numbered from 0 without a gap. A row in no group has the code -1."""
    place = len(evidence.draws) // 2
    p = evidence.pip.shape[1]
    theta = evidence.posterior.theta
    draw = evidence.draws[place]
    entries = slice(theta.indptr[draw], theta.indptr[draw + 1])
    owner, support = np.divmod(theta.indices[entries], max(p, 1))
    units = evidence.posterior.units
    effects = np.zeros(p)
    effects[support[owner == response.number]] = theta.data[entries][owner == response.number]
    support = np.flatnonzero((effects != 0) & units.leads(p))
    doubtful = evidence.pip[response.number, support] <= FIRM
    inside = np.flatnonzero(codes >= 0)
    counts = np.bincount(codes[inside])
    n = len(inside)
    levels = len(counts)
    if levels < LEAST_GROUPS or doubtful.sum() < LEAST_PROXIES:
        return None
    gather = csr_array((counts[codes[inside]] ** -0.5, (codes[inside], np.arange(n))), shape=(levels, n))

    def split(values: Floats) -> tuple[Floats, Floats]:
        """Each group's mean times the root of its size, about the grand mean; and the variance within groups."""
        values = values[:, inside] - values[:, inside].mean(axis=1, keepdims=True)
        between = (gather @ values.T).T
        return between, (np.sum(values**2, axis=1) - np.sum(between**2, axis=1)) / (n - levels)

    def of_groups(columns: Ints, effects: Floats) -> Floats:
        """Those group means of some units under `effects`, (p,), for the ones that vary mostly between groups."""
        found = [np.zeros((0, levels))]
        for some in batches(np.arange(len(columns)), len(evidence.rows), CELLS):
            values = evidence.design.unit_columns(evidence.rows.candidates, units, columns[some], effects)
            values *= np.where(np.isin(columns[some], units.wide), 1.0, effects[columns[some]])[:, None]
            between, within = split(response.whiten(values[:, response.rows]))
            total = (within * (n - levels) + np.sum(between**2, axis=1)) / n
            found.append(between[within < (1 - LEAST_BETWEEN) * total])
        return np.vstack(found)

    proxies = of_groups(support[doubtful], effects)
    if len(proxies) < LEAST_PROXIES:
        return None
    # Stand-ins for a real effect are each in doubt, and are accounted for by the likeliest of them.
    leaders = evidence.found(response, FIRM)
    typical = mean_effects(theta).reshape(-1, p)[response.number]
    alone = np.setdiff1d(leaders, units.wide)
    typical[alone] = response.y.std() / evidence.design.sd[alone]
    firm = of_groups(leaders, typical)
    (means,), (within,) = split(response.errors[place, None])
    # One large effect that is in doubt makes no groups, so the largest is given the benefit of that doubt.
    largest = np.sum(proxies**2, axis=1).argmax()
    means = means + np.delete(proxies, largest, axis=0).sum(axis=0)
    df = levels - 1 - len(firm)
    number = len(proxies) - np.count_nonzero(evidence.pip[response.number, leaders] <= FIRM)
    if df < 1 or number < LEAST_PROXIES or not within > 0:
        return None
    ratio = float(np.sum((means - np.linalg.lstsq(firm.T, means)[0] @ firm) ** 2) / df / within)
    return Proxies(int(number), ratio) if ratio >= LEAST_RATIO and fdtrc(df, n - levels, ratio) < level else None
