"""The weights of the limiting mixtures: Jeong and Ghosal's (13), and the posterior's own."""

import itertools
import math
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import softmax

from slabfit.base.arrays import Floats, Ints
from slabfit.sampler.selection.slab import Slab
from slabfit.sampler.setting import spaced
from slabfit.theory.components import Component, Support, components, supports_of
from slabfit.theory.regression import FittedModel, Regression

ENUMERATED = 2**14
"""Up to this many supports, all are weighed."""
CHAINS = 8
CACHE_BYTES = 2**28

Units = tuple[int, ...]


@dataclass(frozen=True)
class Mixture:
    """A mixture of normals over supports."""

    weights: dict[Support, float]
    parts: dict[Support, Component]
    pip: Floats
    """(R * p,)."""
    pip_mcse: Floats
    path: list[Support] | None = None
    """If the weights are counts: the draws that were counted, chain after chain."""

    def supports(self, count: int, rng: np.random.Generator) -> list[Support]:
        """`count` draws of the support. Those far apart in the list are nearly independent."""
        if self.path is not None:
            return [self.path[i * len(self.path) // count] for i in range(count)]
        known = list(self.weights)
        return [known[i] for i in rng.choice(len(known), count, p=list(self.weights.values()))]


def _counted(regression: Regression, path: list[Support], pip: Floats, pip_mcse: Floats) -> Mixture:
    parts = components(regression, path)
    path = [support for support in path if support in parts]
    weights = {support: count / len(path) for support, count in Counter(path).items()}
    return Mixture(weights, parts, pip, pip_mcse, path)


def _weighed(weights: dict[Support, float], parts: dict[Support, Component], size: int) -> Mixture:
    pip = np.zeros(size)
    for support, weight in weights.items():
        pip[list(support)] += weight
    return Mixture(weights, parts, np.minimum(pip, 1.0), np.zeros(size))


def single_normal(model: FittedModel, regression: Regression, support: Support) -> Mixture:
    """One component alone. It has no weights if the support's columns are dependent."""
    parts = components(regression, [support])
    return _weighed(dict.fromkeys(parts, 1.0), parts, len(model.unit))


def posterior_weights(model: FittedModel, regression: Regression) -> Mixture:
    """Lee, Chae and Lin's mixture, which keeps the posterior's weights."""
    posterior = model.fit.posterior
    return _counted(regression, supports_of(model.theta), posterior.pip.ravel(), posterior.pip_mcse.ravel())


def limiting_weights(
    model: FittedModel, regression: Regression, largest: int, steps: int, rng: np.random.Generator
) -> Mixture:
    """(13) on supports of at most `largest` units: in full, or from about `steps` draws."""
    slab = model.slab
    log_height = math.log(model.rates.mean() / 2)
    counts = itertools.accumulate(math.comb(slab.live, size) for size in range(largest + 1))
    if all(count <= ENUMERATED for count in counts):
        return _enumerate(slab, regression, log_height, largest)
    explorer = _Explorer(slab, regression, log_height, largest)
    paths = []
    pips = []
    typical = model.theta.nnz / len(model.draws) / slab.width
    for start in supports_of(model.theta[np.resize(spaced(len(model.draws), CHAINS), CHAINS)]):
        units = tuple(slab.units(np.array(start, np.int64)).tolist())[:largest]
        path, pip = explorer.run(units, max(steps // CHAINS, round(24 * (typical + 1))), rng)
        paths += [_support(slab, units) for units in path]
        pips.append(np.tile(pip, slab.width))
    mcse = np.std(pips, axis=0, ddof=1) / math.sqrt(CHAINS)
    return _counted(regression, paths, np.minimum(np.mean(pips, axis=0), 1.0), mcse)


def _support(slab: Slab, units: Units) -> Support:
    return tuple(unit + r * slab.columns for r in range(slab.width) for unit in units)


def _enumerate(slab: Slab, regression: Regression, log_height: float, largest: int) -> Mixture:
    live = np.flatnonzero(slab.weights).tolist()
    by_size = np.concatenate(([0.0], np.cumsum(slab.log_ratio(largest) + slab.width * log_height)))
    log_priors = {
        _support(slab, units): by_size[size] + sum(math.log(slab.weights[unit]) for unit in units)
        for size in range(largest + 1)
        for units in itertools.combinations(live, size)
    }
    parts = components(regression, log_priors)
    weights = softmax([log_priors[support] + part.log_evidence for support, part in parts.items()])
    return _weighed(dict(zip(parts, weights.tolist(), strict=True)), parts, len(regression.floor))


class _Explorer:
    """Down-up Gibbs sampling of supports under a flat slab, over all the units.

    From a support S, a base B is drawn evenly from S and S less each member. The next support is B, with
    weight w(B) / (|B| + 1), or B plus one unit k, with weight w(B + k) / (|B| + 2). That leaves w unchanged.
    """

    def __init__(self, slab: Slab, regression: Regression, log_height: float, largest: int) -> None:
        self._slab = slab
        self._regression = regression
        self._largest = largest
        self._live = np.flatnonzero(slab.weights)
        self._index = slab.coefficients(self._live).reshape(-1, slab.width)
        self._blocks, self._products = regression.diagonal(self._index)
        self._floor = regression.floor[self._index]
        self._log_prior = np.log(slab.weights[self._live]) + slab.width * (log_height + math.log(2 * math.pi) / 2)
        kept = max(CACHE_BYTES // (16 * self._index.size * slab.width), 2 * largest)
        self._row = lru_cache(kept)(self._new_row)
        self._chances = lru_cache(kept)(self._new_chances)

    def run(self, start: Units, steps: int, rng: np.random.Generator) -> tuple[list[Units], Floats]:
        """The supports after a burn-in, and each unit's probability, from the weights of the steps."""
        state: Units = ()
        for place in self._live.searchsorted(start).tolist():
            if self._chances(state)[place] > 0:
                state = (*state, place)
        path = []
        total = np.zeros(len(self._live))
        for step, (down, up) in enumerate(rng.random((steps + steps // 4, 2)).tolist()):
            dropped = int(down * (len(state) + 1))
            base = state[:dropped] + state[dropped + 1 :]
            chances = self._chances(base)
            added = int(chances.cumsum().searchsorted(up, side="right"))
            state = base if added == len(chances) else tuple(sorted((*base, added)))
            if step >= steps // 4:
                path.append(tuple(self._live[list(state)].tolist()))
                total += chances
                total[list(base)] += 1
        pip = np.zeros(len(self._slab.weights))
        pip[self._live] = total / steps
        return path, pip

    def _new_row(self, place: int) -> Floats:
        """One unit's rows of the Gram matrix, (width, units, width)."""
        return self._regression.rows(self._index[place])[:, self._index]

    def _new_chances(self, base: Units) -> Floats:
        """The probability of adding each unit to a base. The rest is that of adding none."""
        size = len(base)
        places = np.array(base, np.int64)
        if size >= self._largest:
            return np.zeros(len(self._live))
        blocks, products = self._given(places)
        log_odds = self._log_prior + self._slab.log_ratio(size)[size] + math.log((size + 1) / (size + 2))
        for a in range(self._slab.width):
            pivot = np.where(blocks[:, a, a] > self._floor[:, a], blocks[:, a, a], np.inf)
            log_odds = log_odds + (products[:, a] ** 2 / pivot - np.log(pivot)) / 2
            shares = blocks[:, :, a] / pivot[:, None]
            products = products - shares * products[:, a, None]
            blocks = blocks - shares[:, :, None] * blocks[:, None, a]
        log_odds[places] = -np.inf
        return softmax(np.append(log_odds, 0.0))[:-1]

    def _given(self, places: Ints) -> tuple[Floats, Floats]:
        """Each unit's block and products, once those at `places` are regressed out."""
        if not len(places):
            return self._blocks, self._products
        rows = np.concatenate([self._row(place) for place in places.tolist()])
        root = np.linalg.cholesky(rows[:, places].reshape(len(rows), -1))
        inverse = solve_triangular(root, np.eye(len(root)), lower=True, check_finite=False)
        white = (inverse @ rows.reshape(len(rows), -1)).reshape(rows.shape)
        explained = np.einsum("s,ska->ka", inverse @ self._products[places].ravel(), white)
        return self._blocks - np.einsum("ska,skb->kab", white, white), self._products - explained
