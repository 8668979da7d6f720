"""The frozen choices of a run: which candidates to look at how often, and how long a step is.

Each block draws a working set: every member of the support, and each other unit k with its own chance q_k. Given that
set, the support's posterior is the usual one on the set with k's prior odds divided by q_k. So sampling within it is an
exact Gibbs step, whatever the chances are; good ones only make it fast.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from slabfit.base.arrays import Floats, Ints


@dataclass(frozen=True)
class Plan:
    """How one sparse regression is sampled.

    Attributes:
        guess: (units,): rough inclusion probabilities, on which all else here is based.
        chance: (units,): q.
        size: The expected size of the support.
        teams: Units that matter only together, a team to a row, padded with -1. They are offered joint moves.
        mixed: Likewise, the teams that those moves cannot take: with a group, or with a unit of a further stratum.
        effort: The share that the support takes of the most time that it may.
        leader: For a large support: each column's likeliest close neighbour, or itself.
        part: Where the working set moves in parts, each with its own Gram matrix, the most units in one. Otherwise 0.
        blocks: The pieces in which a working set with one Gram matrix moves.
        iterations, steps, stay: Iterations to a Gram matrix, down-up steps to a piece, and the weight of no drop.
        width, cost: The usual number of coefficients in a working set or a part, and the time of an iteration on it.
        aside: (units,): the chance that an iteration leaves each in or out as it is.
        typical: (units,): a group's slab variance t when it is in, or zero if that is not known.
        corrected: Whether the moves are made on a surrogate, and then corrected.
    """

    guess: Floats
    chance: Floats
    size: float
    teams: Ints
    effort: float
    leader: Ints
    part: int
    blocks: int
    iterations: int
    steps: int
    stay: float
    reported: bool
    mixed: Ints
    width: float
    cost: float
    aside: Floats
    typical: Floats
    corrected: bool

    @cached_property
    def core(self) -> Ints:
        """The units that are in every working set."""
        return np.flatnonzero(self.chance == 1)

    @cached_property
    def arrivals(self) -> Floats:
        """(units,): the ends of intervals that a Poisson process hits with the chances of those outside the core."""
        return np.cumsum(-np.log1p(-self.chance * (self.chance < 1)))


class Reference(NamedTuple):
    """The centre of some free parameters' earlier draws, and the Cholesky factor of their covariance."""

    centre: Floats
    root: Floats


class Approximation:
    """What a state has learnt of a likelihood that is not Gaussian."""

    @property
    def latent_share(self) -> float:
        """The share of the rows whose latent observations hold the support in place."""
        return 0.0


@dataclass(frozen=True)
class Tuning:
    """A plan for each sparse regression, and a reference, once there is one, for each vector of free parameters."""

    plans: tuple[Plan, ...] = ()
    references: tuple[Reference | None, ...] = ()
    approximation: Approximation | None = None
    warming: bool = False
    """Whether no draw will be kept, so that a piece may adapt as it goes."""

    def settings(self) -> dict[str, float]:
        """Its main choices for the user's regression."""
        plan = self.plans[0]
        chosen = {
            "expected size of the model": plan.size,
            "units visited in every block": len(plan.core),
            "units visited in a block, on average": plan.chance.sum(),
            "teams": len(plan.teams) + len(plan.mixed),
            "iterations a block": plan.iterations,
            "down-up steps an iteration": plan.steps * plan.blocks,
        }
        if self.approximation is not None:
            chosen["share of hard rows"] = self.approximation.latent_share
        return {name: float(value) for name, value in chosen.items()}
