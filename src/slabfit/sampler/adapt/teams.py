"""Finding teams: candidates that explain the response only together, so that none would enter alone.

A team is a pair of columns, as `pairs` finds them, or one column in several responses whose errors are nearly
dependent. Two teams of the second kind can form a team in turn.
"""

from collections import Counter
from itertools import combinations

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array

from slabfit.base.arrays import Floats, Ints
from slabfit.base.linear import steady_root
from slabfit.sampler.adapt.pairs import firm_members, stand_at
from slabfit.sampler.adapt.search import Start, given_members, least_squares, scores
from slabfit.sampler.constants import CROWD, MOST_TEAMS, NEW_TEAMS, VARIANTS
from slabfit.sampler.selection.source import Source

NONE = np.zeros((0, 2), np.int64)


def find_teams(source: Source, information: Floats) -> Ints:
    """The teams of responses that are worth a joint move, one to a row, padded with -1. Moves the chain.

    Members that lean on others, or add little to them, are left out first: they may belong to a team, and would
    hide it or a rival that explains the same thing.
    """
    if not _teamable(source):
        return NONE
    stand_at(source, firm_members(source)[1])
    return padded(_across_responses(source, information))


def _teamable(source: Source) -> bool:
    slab = source.support.slab
    return slab.responses > slab.width


def more_teams(known: Ints, source: Source, information: Floats, draws: csr_array) -> Ints:
    """`known`, with the teams of responses that a chain's state suggests and that `draws` often hold."""
    if not _teamable(source):
        return known
    slab = source.support.slab
    suggested = _across_responses(source, information)
    teams = []
    variants = Counter()
    drawn = _drawn_teams(draws, slab.columns) if spans_responses(known, slab.columns) else []
    listed = (*drawn, *suggested, *(row[row >= 0] for row in known))
    for team in dict.fromkeys(tuple(sorted(map(int, team))) for team in listed):
        variants[own := frozenset(unit % slab.columns for unit in team)] += 1
        if variants[own] <= VARIANTS:
            teams.append(np.array(team))
    return padded(teams[:MOST_TEAMS])


def spans_responses(teams: Ints, p: int) -> bool:
    """Whether any team has members in more than one response."""
    return bool(np.any((teams // p != teams[:, :1] // p) & (teams >= 0)))


def whole_columns(source: Source, information: Floats) -> Start:
    """A start with the most telling columns in every response.

    The errors' covariance adapts to the support and holds it in place, so chains that only ever add to a small
    support can all miss a larger one. Chains that come down from this start pass through it.
    """
    support = source.support
    slab = source.support.slab
    z = scores(source, information)
    count = max(min(CROWD, slab.cells // 8) // slab.responses, 1)
    best = np.argsort(-_evidence(source, z.reshape(information.shape)))[:count]
    index = np.union1d(support.index, best[:, None] + slab.columns * np.arange(slab.responses))
    index = index[slab.open.ravel()[index]]
    return least_squares(source.gram(index), index, np.arange(len(index)))


def _drawn_teams(draws: csr_array, p: int) -> list[tuple[int, ...]]:
    """The commonest sets of responses that share a column, and unions of two whose columns come and go together."""
    sets = []
    for members in np.split(draws.indices, draws.indptr[1:-1])[:: draws.shape[0] // 1000 + 1]:
        column = members % p
        sets.append({j: tuple(members[column == j].tolist()) for j in np.flatnonzero(np.bincount(column) > 1).tolist()})
    shares = Counter(j for found in sets for j in found)
    loose = {j for j, count in shares.most_common(4 * NEW_TEAMS) if count < 0.95 * len(sets)}
    pairs = [(found, j, k) for found in sets for j, k in combinations(sorted(loose & found.keys()), 2)]
    together = Counter((j, k) for _, j, k in pairs)
    unions = (found[j] + found[k] for found, j, k in pairs if together[j, k] > 0.6 * max(shares[j], shares[k]))
    singles = (team for found in sets for team in found.values())
    return [team for team, _ in Counter(singles).most_common(2 * NEW_TEAMS) + Counter(unions).most_common(NEW_TEAMS)]


def padded(teams: list[Ints]) -> Ints:
    """Teams as rows, filled up with -1."""
    rows = np.full((len(teams), max(map(len, teams), default=2)), -1)
    for row, team in zip(rows, teams, strict=True):
        row[: len(team)] = team
    return rows


def _evidence(source: Source, z: Floats) -> Floats:
    """Each column's chi-square for an effect on any response, from the z scores, (R, p)."""
    # The scores' correlations are taken from one column, the one with the largest.
    xx = source.gram(np.abs(z).max(axis=0).argmax() + z.shape[1] * np.arange(len(z))).xx + 1e-100 * np.eye(len(z))
    norms = np.sqrt(np.maximum(xx.diagonal(), 1e-100))
    return np.sum(solve_triangular(steady_root(xx / norms / norms[:, None]), z, lower=True) ** 2, axis=0)


def _across_responses(source: Source, information: Floats) -> list[Ints]:
    """For the columns with most to say, the best sets of responses that backward elimination passes through."""
    support = source.support
    responses, p = information.shape
    z = scores(source, information).reshape(responses, p) * (support.values == 0).reshape(responses, p)
    rate = support.rate
    rows = support.slab.cells / responses
    teams = []
    for column in np.argsort(-_evidence(source, z))[:NEW_TEAMS]:
        team = np.flatnonzero(z[:, column]) * p + column
        gram = given_members(team, support.index, source)
        kept = np.arange(len(team))
        gains = []
        odds = support.slab.log_ratio(support.size + len(team))[support.size :]
        while len(kept):
            inverse = np.linalg.inv(steady_root(gram.xx[kept[:, None], kept] + (rate / 5) ** 2 * np.eye(len(kept))))
            white = inverse @ gram.xy[kept]
            slab = len(kept) * np.log(rate * np.sqrt(np.pi / 2)) - rate * np.abs(white @ inverse).sum()
            # The errors' covariance will shrink once the team is in, which makes a large team worth more.
            # That covariance is one draw, so the share explained is taken two standard errors up.
            fit = -rows / 2 * np.log1p(-min(white @ white / rows * (1 + 2 * np.sqrt(2 / rows)), 0.9))
            gain = fit + np.log(inverse.diagonal()).sum() + slab + odds[: len(kept)].sum()
            gains.append((gain, team[kept]))
            kept = np.delete(kept, np.argmin((white @ inverse) ** 2 / np.sum(inverse**2, axis=0)))
        if len(gains) > 1 and gains[-1][0] < -3:
            best = sorted(gains[:-1], key=lambda entry: -entry[0])[:2]
            teams += [team for gain, team in best if gain > max(-12, gains[-1][0] - 1)]
    return teams
