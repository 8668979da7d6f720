"""Finding teams: candidates that explain the response only together, so that none would enter alone.

A team is two closely correlated columns, or one column in several responses whose errors are nearly dependent.
Two teams of the second kind can form a team in turn.
"""

from collections import Counter
from itertools import combinations

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array

from slabfit.arrays import Floats, Ints
from slabfit.sampler.protocols import Columns, Gram, Target
from slabfit.sampler.search import Start, entry_cost, least_squares, root, scores
from slabfit.sampler.support import Support

SKETCH = 32
"""Random projections from which correlations are estimated."""
CLOSE = 0.75
"""The estimated correlation above which two columns are tried as a pair."""
COMPARISONS = 10_000_000
"""About this many pairs are compared, or more in a matrix with many rows, whose passes cost more."""
LEANING = 2.5
"""A member whose variance the others inflate by this factor leans on them."""
VERIFIED, KEPT = 64, 8
MOST_TEAMS, VARIANTS = 48, 4
"""A plan holds at most this many teams, and at most this many on the same columns."""
CROWD = 256
"""The most coefficients in a start from whole columns."""
NONE = np.zeros((0, 2), np.int64)


def find_teams(
    columns: Columns,
    support: Support,
    target: Target,
    information: Floats,
    best: Start,
    rng: np.random.Generator,
) -> Ints:
    """The teams that are worth a joint move, one to a row, padded with -1. Moves `support`.

    Members of `best` that lean on others, or add little to them, are left out first: they may belong to a
    team, and would hide it or a rival that explains the same thing.
    """
    slab = support.slab
    if slab.width > 1 or slab.live < 2:
        return NONE
    gram, size = target.gram(best.index), len(best.index)
    variances = np.sum(np.linalg.inv(root(gram.xx)) ** 2, axis=0)
    noise = max(gram.yy - best.theta @ gram.xy, 0.0) / max(slab.cells - size, 1)
    firm = best.theta**2 > 2 * entry_cost(support, size + 1)[-1] * noise * variances
    base = np.flatnonzero(firm & (variances * gram.xx.diagonal() < LEANING))
    lower = root(gram.xx[base[:, None], base])
    support.place(target, best.index[base], np.linalg.solve(lower @ lower.T, gram.xy[base]), rng)
    z = _open_scores(columns, support, target, information)
    pairs = np.unique(np.sort(_across_columns(columns, z, rng), axis=1), axis=0)
    return _padded([*_verify(pairs, support, target), *_across_responses(support, target, z)])


def more_teams(
    known: Ints, columns: Columns, support: Support, target: Target, information: Floats, draws: csr_array
) -> Ints:
    """`known`, with the teams of responses that a chain's state suggests and that `draws` often hold."""
    slab = support.slab
    if slab.responses == 1:
        return known
    suggested = _across_responses(support, target, _open_scores(columns, support, target, information))
    teams, variants = [], Counter()
    drawn = _drawn_teams(draws, slab.columns) if spans_responses(known, slab.columns) else []
    listed = (*drawn, *suggested, *(row[row >= 0] for row in known))
    for team in dict.fromkeys(tuple(sorted(map(int, team))) for team in listed):
        variants[own := frozenset(unit % slab.columns for unit in team)] += 1
        if variants[own] <= VARIANTS:
            teams.append(np.array(team))
    return _padded(teams[:MOST_TEAMS])


def spans_responses(teams: Ints, p: int) -> bool:
    """Whether any team has members in more than one response."""
    return bool(np.any((teams // p != teams[:, :1] // p) & (teams >= 0)))


def whole_columns(columns: Columns, support: Support, target: Target, information: Floats) -> Start:
    """A start with the most telling columns in every response.

    The errors' covariance adapts to the support and holds it in place, so chains that only ever add to a small
    support can all miss a larger one. Chains that come down from this start pass through it.
    """
    slab = support.slab
    z = scores(columns, target, information) * (slab.weights > 0)
    count = max(min(CROWD, slab.cells // 8) // slab.responses, 1)
    best = np.argsort(-_evidence(target, z.reshape(information.shape)))[:count]
    index = np.union1d(support.index, best[:, None] + slab.columns * np.arange(slab.responses))
    index = index[slab.weights[index] > 0]
    return least_squares(target.gram(index), index, np.arange(len(index)))


def coupling(target: Target, merit: Floats) -> Floats:
    """The correlations under Q of one column in all responses, (R, R): the column with most `merit`, (R, p)."""
    responses, p = merit.shape
    xx = target.gram(merit.max(axis=0).argmax() + p * np.arange(responses)).xx + 1e-100 * np.eye(responses)
    norms = np.sqrt(np.maximum(xx.diagonal(), 1e-100))
    return xx / norms / norms[:, None]


def _open_scores(columns: Columns, support: Support, target: Target, information: Floats) -> Floats:
    """The z scores, (R, p), with zero for the members and for those that cannot enter."""
    z = scores(columns, target, information) * (support.slab.weights > 0)
    z[support.index] = 0.0
    return z.reshape(information.shape)


def _drawn_teams(draws: csr_array, p: int) -> list[tuple[int, ...]]:
    """The commonest sets of responses that share a column, and unions of two whose columns come and go together."""
    sets = []
    for members in np.split(draws.indices, draws.indptr[1:-1])[:: draws.shape[0] // 1000 + 1]:
        column = members % p
        sets.append({j: tuple(members[column == j].tolist()) for j in np.flatnonzero(np.bincount(column) > 1).tolist()})
    shares = Counter(j for found in sets for j in found)
    loose = {j for j, count in shares.most_common(4 * KEPT) if count < 0.95 * len(sets)}
    pairs = [(found, j, k) for found in sets for j, k in combinations(sorted(loose & found.keys()), 2)]
    together = Counter((j, k) for _, j, k in pairs)
    unions = (found[j] + found[k] for found, j, k in pairs if together[j, k] > 0.6 * max(shares[j], shares[k]))
    singles = (team for found in sets for team in found.values())
    return [team for team, _ in Counter(singles).most_common(2 * KEPT) + Counter(unions).most_common(KEPT)]


def _padded(teams: list[Ints]) -> Ints:
    padded = np.full((len(teams), max(map(len, teams), default=2)), -1)
    for row, team in zip(padded, teams, strict=True):
        row[: len(team)] = team
    return padded


def _most_surprising(pairs: Ints, correlation: Floats, z: Floats) -> tuple[Ints, Floats]:
    """The `VERIFIED` pairs whose z scores differ most for their correlation, and those correlations."""
    one, other = z.ravel()[pairs.T]
    surprise = (one - np.sign(correlation) * other) ** 2 / (1.001 - np.abs(correlation)) * (one * other != 0)
    top = np.argpartition(-surprise, VERIFIED)[:VERIFIED] if len(pairs) > VERIFIED else np.arange(len(pairs))
    top = top[surprise[top] > 0]
    return pairs[top], correlation[top]


def _across_columns(columns: Columns, z: Floats, rng: np.random.Generator) -> Ints:
    """Close columns in one response, of which one has a z score that is not small."""
    n, p = columns.shape
    sketch = columns.sketch(SKETCH, rng)
    sketch = np.ascontiguousarray((sketch / np.maximum(np.linalg.norm(sketch, axis=0), 1e-100)).T, np.float32)
    leaders = np.argsort(-np.abs(z).ravel())[: max(COMPARISONS // p, min(n, 2000))]

    def partners(chunk: Ints) -> tuple[Ints, Floats]:
        own, pairs = sketch[chunk % p], [NONE]
        correlations: list[Floats] = [np.zeros(0)]
        for first in range(0, p, 1024):
            similarity = (own @ sketch[first : first + 1024].T).ravel()
            hits = np.flatnonzero(np.abs(similarity) > CLOSE)
            leader, partner = np.divmod(hits, min(1024, p - first))
            found = np.column_stack((chunk[leader], chunk[leader] // p * p + first + partner))
            found, correlation = _most_surprising(found, similarity[hits], z)
            pairs.append(found)
            correlations.append(correlation)
        return _most_surprising(np.concatenate(pairs), np.concatenate(correlations), z)

    parts = zip(*columns.pool.map(partners, np.array_split(leaders, len(leaders) // 256 + 1)), strict=True)
    pairs, correlations = map(np.concatenate, parts)
    return _most_surprising(pairs, correlations, z)[0]


def _evidence(target: Target, z: Floats) -> Floats:
    """Each column's chi-square for an effect on any response, from the z scores, (R, p)."""
    return np.sum(solve_triangular(root(coupling(target, np.abs(z))), z, lower=True) ** 2, axis=0)


def _across_responses(support: Support, target: Target, z: Floats) -> list[Ints]:
    """For the columns with most to say, the best sets of responses that backward elimination passes through."""
    responses, p = z.shape
    if responses == 1:
        return []
    rate, rows, teams = support.rate, support.slab.cells / responses, []
    for column in np.argsort(-_evidence(target, z))[:KEPT]:
        team = np.flatnonzero(z[:, column]) * p + column
        gram, kept, gains = _given_support(team, support, target), np.arange(len(team)), []
        odds = support.slab.log_ratio(len(support.index) + len(team))[len(support.index) :]
        while len(kept):
            inverse = np.linalg.inv(root(gram.xx[kept[:, None], kept] + rate**2 * np.eye(len(kept))))
            white = inverse @ gram.xy[kept]
            slab = len(kept) * np.log(rate * np.sqrt(np.pi / 2)) - rate * np.abs(white @ inverse).sum()
            # The errors' covariance will shrink once the team is in, which makes a large team worth more.
            fit = -rows / 2 * np.log1p(-min(white @ white / rows, 0.9))
            gain = fit + np.log(inverse.diagonal()).sum() + slab + odds[: len(kept)].sum()
            gains.append((gain, team[kept]))
            kept = np.delete(kept, np.argmin((white @ inverse) ** 2 / np.sum(inverse**2, axis=0)))
        if len(gains) > 1 and gains[-1][0] < -3:
            best = sorted(gains[:-1], key=lambda entry: -entry[0])[:2]
            teams += [team for gain, team in best if gain > max(-12, gains[-1][0] - 1)]
    return teams


def _given_support(index: Ints, support: Support, target: Target) -> Gram:
    """The cross products of some candidates, with the members regressed out."""
    size, gram = len(support.index), target.gram(np.concatenate((support.index, index)))
    shared = np.column_stack((gram.xx[:size, size:], gram.xy[:size]))
    known = solve_triangular(root(gram.xx[:size, :size]), shared, lower=True)
    explained = known.T @ known
    xx = gram.xx[size:, size:] - explained[:-1, :-1] + np.diag(1e-6 * gram.xx.diagonal()[size:] + 1e-100)
    return Gram(xx, gram.xy[size:] - explained[-1, :-1], max(gram.yy - explained[-1, -1], 1e-7 * gram.yy))


def _verify(pairs: Ints, support: Support, target: Target) -> Ints:
    """The pairs that, given the support, are nearly worth their cost and worth more than either half."""
    size, involved = len(support.index), np.unique(pairs)
    if not len(pairs) or support.slab.cells < size + 4:
        return NONE
    xx, xy, left = _given_support(involved, support, target)
    j, k = np.searchsorted(involved, pairs).T
    norms = np.sqrt(xx.diagonal())
    z, rho = xy / norms, np.clip(xx[j, k] / (norms[j] * norms[k]), -0.9999, 0.9999)
    cost = entry_cost(support, size + 1)[-1]

    def gain(explained: Floats) -> Floats:
        return -(support.slab.cells - size) / 2 * np.log(np.maximum(1 - explained / left, 1e-7))

    together = gain((z[j] ** 2 + z[k] ** 2 - 2 * rho * z[j] * z[k]) / (1 - rho**2)) - 2 * cost
    worthwhile = (together > -4) & (together > gain(np.maximum(z[j] ** 2, z[k] ** 2)) - cost + 2)
    return pairs[worthwhile][np.argsort(-together[worthwhile])[:KEPT]]
