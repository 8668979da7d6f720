"""The frozen choices of a run: which candidates to look at how often, and how long a step is.

Each block of iterations draws a working set: every member of the support, and each other unit k with its own
chance q_k. Given that set, the support's posterior is the usual one on the set with k's prior odds divided by
q_k. So sampling within it is an exact Gibbs step, whatever the chances are; good ones only make it fast.
"""

import math

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.sampler.orderings import find_leaders
from slabfit.sampler.protocols import Model
from slabfit.sampler.slab import Slab

WORKING_SET, PER_LOOSE = {True: (96, 192), False: (56, 56)}, 24
"""The usual size of a working set, by whether the Gram matrix is fixed: within this range, so many units for each
member that comes and goes."""
EVERYTHING = {True: 256, False: 64}
"""Up to this many units, the working set holds them all."""
ALWAYS = 0.03
"""A unit that is likelier than this is in every working set. A large support raises the bar up to threefold."""
LEAST_FACTOR, MOST_BOOST = 6.0, 2.5
"""Any other has a chance of at least this many times its probability; a large support raises that up to so much."""
NEARLY_ALWAYS = 0.7
"""A larger chance becomes 1."""
COUPLED = 0.5
"""Responses are closely coupled if their errors have a larger partial correlation."""
EXPLORERS = {True: 16, False: 8}
"""At least this many more units join a working set, chosen uniformly."""
KEPT = {True: 16, False: 1}
"""Draws from a block, by whether the Gram matrix is fixed. Where it is not, eta moves once a block."""
OVERHEAD, CELLS, PRODUCTS = 24_000, 8, 700
"""Between updates of eta the support gets up to about as much time as they take. Counted in weighings of one
candidate, an update costs the first of these, plus one for so many cells read and products in its Gram matrix."""
ONE_BLOCK = 48
"""The largest expected size of support that moves as a whole. Larger ones move in blocks of about half this."""
LEAST_WIDTH, LEAST_PRODUCTS = 128, 10**7
"""Where the Gram matrix is rebuilt each time, they move instead in parts, each with a matrix of its own, if the whole
matrix would have at least so many columns and take so many products."""
PART, PART_CELLS, SHELF_CELLS = (21, 48), 36_000, 2**19
"""A part has a number of units in this range, with about so many cells, which stay in a core's cache. Several parts
are read together, up to the last number of cells."""
MOST_ITERATIONS, UNITS_PER_ITERATION = 32, 10
"""The most in a block. A part soon settles and then waits on the others, so it takes one for so many units."""


class Plan:
    """How one regression is sampled.

    Attributes:
        guess: (units,): rough inclusion probabilities, on which all else here is based.
        chance: (units,): q.
        teams: Units that matter only together, a team to a row, padded with -1. They are offered joint moves.
        effort: Where eta moves once a block, the share that the support takes of the most time that it may.
        part, shelf: Where the working set moves in parts, the most units in one, and to read at a time. Otherwise 0.
        leader: For a large support, as `orderings.find_leaders` gives it.
        by_rows: Whether the target is a `RowTarget`.
        iterations, kept: How many iterations a block takes, and how many of the last are its draws.
        blocks, stay, steps: As `kernels.support.sweep` takes them.
    """

    def __init__(
        self, model: Model, regression: int, guess: Floats, size: float, teams: Ints, effort: float, coupling: Floats
    ) -> None:
        """`size` is the expected size of the support, and `coupling` is as `teams.coupling` gives it."""
        slab, fixed = model.slabs[regression], model.fixed
        self.guess, self.teams, self.size, self.effort = guess, teams, size, effort
        large = size > ONE_BLOCK and slab.width == 1
        self.chance = _chances(slab, guess, size, fixed)
        if large:
            self.chance = _shared_chances(self.chance, coupling)
        self.chance[teams[teams >= 0]] = 1.0
        self.core = np.flatnonzero(self.chance == 1)
        self._others = np.flatnonzero((self.chance > 0) & (self.chance < 1))
        self._arrivals = np.cumsum(-np.log1p(-self.chance[self._others]))
        self.by_rows, width = not fixed and regression == 0, self.chance.sum()
        self.leader = find_leaders(model.scouted, guess, math.ceil(2 * size)) if large else self.core[:0]
        self.part, self.shelf = _parts(slab, width) if large and self.by_rows else (0, 0)
        self.blocks = math.ceil(2 * size / ONE_BLOCK) if large and not self.part else 1
        pieces = max(width / self.part, 1.0) if self.part else self.blocks
        # The size changes only through the base that drops nobody, so that base is taken as often as all
        # the members that come and go.
        loose = max(size - float(np.sum(guess[guess > 0.9])), 0.0)
        self.stay = max(1.0, loose / pieces)
        self.steps = math.ceil(size / pieces + self.stay) + 2
        self.kept = self.iterations = KEPT[fixed]
        if not fixed and slab.width == 1:
            self.iterations = (
                max(self.part // UNITS_PER_ITERATION, 1) if self.part else self._affordable(slab, width, size - loose)
            )

    def _affordable(self, slab: Slab, width: float, sure: float) -> int:
        """The iterations that take the support's share of a block, with about `sure` members always in."""
        # Without a sure member, few candidates are worth weighing.
        passes = (self.blocks * self.steps + self.size + 1) * (1 - 0.6 * sure / (self.size + self.stay))
        read = min(width, slab.columns)
        budget = OVERHEAD + slab.cells / slab.responses * read * (1 / CELLS + read / PRODUCTS)
        return min(math.ceil(self.effort * budget / (passes * (width / self.blocks + 50))), MOST_ITERATIONS)

    def visitors(self, rng: np.random.Generator) -> Ints:
        """The units outside the core that join this working set: those hit by a Poisson process.

        A unit that is hit twice is listed twice.
        """
        if not len(self._others):
            return self._others
        total = self._arrivals[-1]
        hits = np.searchsorted(self._arrivals, total * rng.random(rng.poisson(total)))
        return self._others[hits]


def _parts(slab: Slab, width: float) -> tuple[int, int]:
    """The units to a part and to a shelf, or zeros if one Gram matrix of this width is cheap enough."""
    rows = slab.cells / slab.responses
    if width < LEAST_WIDTH or rows * width**2 / 2 < LEAST_PRODUCTS:
        return 0, 0
    part = int(np.clip(PART_CELLS / rows, *PART))
    return part, max(int(SHELF_CELLS / rows), part)


def _chances(slab: Slab, guess: Floats, size: float, fixed: bool) -> Floats:
    live = slab.weights > 0
    if slab.live <= EVERYTHING[fixed]:
        return live.astype(float)
    loose = np.sum(guess[guess < 0.9])
    wanted = np.clip(PER_LOOSE * loose, *WORKING_SET[fixed]) / math.sqrt(slab.width)
    ranked = np.sort(guess)[::-1]
    tails = np.cumsum(ranked[::-1])[::-1]
    # With the first j units always in, the rest share what is left in proportion to their probabilities.
    top = min(int(wanted), len(ranked))
    factors = (wanted - np.arange(top)) / np.maximum(tails[:top], 1e-300)
    factor = max(float(factors[np.argmax(factors * ranked[:top] <= 1)]), LEAST_FACTOR)
    # Among many weak effects, the time is better spent on rare units: one that is seldom visited seldom leaves.
    always, explorers = ALWAYS * min(max(size / ONE_BLOCK, 1.0), 3.0), max(EXPLORERS[fixed], loose)
    if size > ONE_BLOCK and not fixed:
        # Sure members make a block costly, so more visitors add little to it.
        boost = size / max(loose, size / MOST_BOOST)
        factor, explorers = max(factor, boost * LEAST_FACTOR), max(explorers, size)
    chance = np.minimum(factor * guess + (guess / always) ** 2 + explorers / slab.live, 1.0) * live
    chance[chance > NEARLY_ALWAYS] = 1.0
    return chance


def _shared_chances(chance: Floats, coupling: Floats) -> Floats:
    """Visit a column in one response nearly as often as in any that is closely coupled to it.

    A rare unit that has joined the same column in such a response leaves only as often as it would be visited.
    """
    own = chance.reshape(len(coupling), -1)
    shared = own.copy()
    for r, s in np.argwhere(np.abs(coupling - np.eye(len(coupling))) > COUPLED):
        shared[r] = np.maximum(shared[r], abs(coupling[r, s]) * own[s] * (own[r] > 0))
    return np.where(shared > NEARLY_ALWAYS, 1.0, shared).ravel()
