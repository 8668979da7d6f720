"""The frozen choices of a run: which candidates to look at how often, and how long a step is.

Each block of iterations draws a working set: every member of the support, and each other unit k with its own
chance q_k. Given that set, the support's posterior is the usual one on the set with k's prior odds divided by
q_k. So sampling within it is an exact Gibbs step, whatever the chances are; good ones only make it fast.
"""

import math

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.sampler.flips import Flips
from slabfit.sampler.slab import Slab

WORKING_SET = {True: 192, False: 56}
"""The usual size of a working set, by whether the Gram matrix is fixed."""
EVERYTHING = {True: 256, False: 64}
"""Up to this many units, the working set holds them all."""
ALWAYS = 0.03
"""A unit that is likelier than this is in every working set, however large that makes it."""
LEAST_FACTOR = 6.0
"""Any other has a chance of at least this many times its probability."""
EXPLORERS = {True: 16, False: 8}
"""How many more units join a working set, chosen uniformly."""
KEPT = {True: 16, False: 1}
"""Draws from a block, by whether the Gram matrix is fixed. Where it is not, eta moves once a block."""
OVERHEAD, PRODUCTS = 25_000, 160
"""Between updates of eta the support gets up to as much time as they take. Counted in weighings of one
candidate, an update costs the first of these, plus one for so many products in its Gram matrix."""
ONE_BLOCK = 48
"""The largest expected size of support that moves as a whole. Larger ones move in blocks of about half this."""


class Plan:
    """How one regression is sampled.

    Attributes:
        guess: (units,): rough inclusion probabilities, on which all else here is based.
        chance: (units,): q.
        teams: Units that matter only together, a team to a row, padded with -1. They are offered joint moves.
        flips: Set by warm-up where the probabilities are hard to pin down.
        effort: Where eta moves once a block, the share that the support takes of the most time that it may.
        iterations, kept: How many iterations a block takes, and how many of the last are its draws.
        blocks, stay, steps: As `kernels.support.sweep` takes them.
    """

    def __init__(self, slab: Slab, guess: Floats, size: float, teams: Ints, fixed: bool, effort: float) -> None:
        self.guess, self.teams, self.size, self.effort = guess, teams, size, effort
        self.flips: Flips | None = None
        self.chance = _chances(slab, guess, fixed)
        by_column = self.chance.reshape(-1, max(slab.columns, 1))
        columns = teams[teams >= 0] % by_column.shape[1]
        by_column[:, columns] = by_column[:, columns] > 0
        self.core = np.flatnonzero(self.chance == 1)
        self._others = np.flatnonzero((self.chance > 0) & (self.chance < 1))
        self._arrivals = np.cumsum(-np.log1p(-self.chance[self._others]))
        self.blocks = 1 if size <= ONE_BLOCK or slab.width > 1 else math.ceil(2 * size / ONE_BLOCK)
        # The size changes only through the base that drops nobody, so that base is taken as often as all
        # the members that come and go.
        loose = max(size - float(np.sum(guess[guess > 0.9])), 0.0)
        self.stay = max(1.0, loose / self.blocks)
        self.steps = math.ceil(size / self.blocks + self.stay) + 2
        self.kept = self.iterations = KEPT[fixed]
        if not fixed and slab.width == 1:
            passes = self.blocks * self.steps + size + 1
            width = self.chance.sum()
            budget = effort * (OVERHEAD + slab.cells / slab.responses * width**2 / PRODUCTS)
            self.iterations = min(math.ceil(budget / (passes * (width / self.blocks + 50))), 32)

    def visitors(self, rng: np.random.Generator) -> Ints:
        """The units outside the core that join this working set: those hit by a Poisson process.

        A unit that is hit twice is listed twice.
        """
        if not len(self._others):
            return self._others
        total = self._arrivals[-1]
        hits = np.searchsorted(self._arrivals, total * rng.random(rng.poisson(total)))
        return self._others[hits]


def _chances(slab: Slab, guess: Floats, fixed: bool) -> Floats:
    live = slab.weights > 0
    if slab.live <= EVERYTHING[fixed]:
        return live.astype(float)
    wanted = WORKING_SET[fixed] / math.sqrt(slab.width)
    ranked = np.sort(guess)[::-1]
    tails = np.cumsum(ranked[::-1])[::-1]
    # With the first j units always in, the rest share what is left in proportion to their probabilities.
    top = min(int(wanted), len(ranked))
    factors = (wanted - np.arange(top)) / np.maximum(tails[:top], 1e-300)
    factor = max(float(factors[np.argmax(factors * ranked[:top] <= 1)]), LEAST_FACTOR)
    chance = np.minimum(factor * guess + (guess / ALWAYS) ** 2 + EXPLORERS[fixed] / slab.live, 1.0) * live
    chance[chance > 0.7] = 1.0
    return chance
