"""Moves among some units of a working set, given the coefficients of all the others."""

import math

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.kernels.jumps import jump
from slabfit.kernels.leaps import leap
from slabfit.kernels.parts import sweep_parts
from slabfit.kernels.support import sweep
from slabfit.sampler.orderings import KINDS, ordering
from slabfit.sampler.plan import Plan
from slabfit.sampler.protocols import Factored, Gram, RowTarget, Selection, Target, Trace
from slabfit.sampler.shared import sweep_shared
from slabfit.sampler.slab import Slab

JUMPS, LEAPS, JUMP_EVERY = 6, 4, 2
"""The down-up steps and the leaps that the teams take at a time, and the iterations between those times."""
MOST_INTEGRATED = 48
"""Such a step integrates out up to this many other members, at a cost that grows with their cube."""


class Subset:
    """Some units, their prior given the other coefficients, and room for their draws.

    Attributes:
        index, theta: The numbers of the units' coefficients, and their values, which the moves update in place.
        scales: The rate and the variance, likewise.
        pip, thetas: Each iteration's inclusion estimates and coefficients.
        information: diag(X'QX).
    """

    def __init__(self, slab: Slab, plan: Plan, units: Ints, theta: Floats, scales: Floats, others: Floats) -> None:
        self._slab, self._plan, self.units, self.theta, self.scales = slab, plan, units, theta, scales
        self.index, self._tilt = slab.coefficients(units), slab.weights[units] / plan.chance[units]
        self._log_ratio, self._rate_prior = slab.log_ratio(len(others) + len(units))[len(others) :], slab.rate_prior
        if len(others) and slab.learns_rate:
            self._rate_prior = slab.rate_prior + np.array([len(others), np.abs(others).sum()])
        self.pip, self.thetas = np.empty((plan.iterations, len(units))), np.empty((plan.iterations, len(theta)))
        self.information = np.empty(len(theta))

    def last(self) -> Trace:
        """The current state, as one draw."""
        return Trace(self.index, self.theta[None], self.scales[:1], self.scales[1:])

    def loosen(self, target: RowTarget, rng: np.random.Generator) -> None:
        """Move without the part of eta that holds the coefficients in place. The units must be sorted."""
        plan, prior = self._plan, (self._tilt, self._log_ratio, float(self.scales[0]))
        size = plan.guess[self.units].sum() if plan.part else plan.size
        selection = Selection(self.theta, prior, _within(plan.teams, self.units), size, plan.effort)
        target.loosen(self.index, selection, rng)

    def iterate(self, target: Target, rng: np.random.Generator) -> Trace:
        """Take the plan's iterations with one Gram matrix, and return those it keeps. The units must be sorted."""
        gram, plan, scale_draws = target.gram(self.index), self._plan, np.empty((self._plan.iterations, 2))
        if self._slab.width > 1:
            self._leap(gram, target.variance_prior, _within(plan.teams, self.units), rng)
            draws = (self.pip, self.thetas, scale_draws)
            sweep_shared(gram, self._slab, self._tilt, plan, self.theta, self.scales, *draws, rng)
        else:
            self._sweep(gram, target.variance_prior, scale_draws, rng)
        self.information = gram.xx.diagonal() / self.scales[1]
        kept = slice(-plan.kept, None)
        return Trace(self.index, self.thetas[kept], scale_draws[kept, 0], scale_draws[kept, 1])

    def iterate_parts(self, factored: Factored, rng: np.random.Generator) -> None:
        """Take the plan's iterations on each run of neighbouring units in turn."""
        plan, parts = self._plan, math.ceil(len(self.units) / self._plan.part)
        sweep_parts(
            *factored, self._tilt, self._log_ratio, parts, plan.stay, plan.steps, self._rate_prior, self.theta,
            self.scales, self.pip, self.thetas, self.information, rng,
        )  # fmt: skip

    def _sweep(self, gram: Gram, variance_prior: Floats, scale_draws: Floats, rng: np.random.Generator) -> None:
        plan, orders = self._plan, np.arange(len(self.units))[None]
        if plan.blocks > 1:
            orders = np.stack([ordering(kind, self.units, plan.leader, rng) for kind in range(3)])[KINDS]
        teams, prior = _within(plan.teams, self.units), (self._tilt, self._log_ratio)
        stride = JUMP_EVERY if len(teams) else plan.iterations
        for start in range(0, plan.iterations, stride):
            if len(teams):
                jump(gram.xx, gram.xy, *prior, teams, JUMPS, MOST_INTEGRATED, self.theta, self.scales, rng)
            self._leap(gram, variance_prior, teams, rng)
            some = slice(start, start + stride)
            sweep(
                gram.xx, gram.xy, gram.yy, *prior, orders, plan.blocks, plan.stay, plan.steps, self._rate_prior,
                variance_prior, self.theta, self.scales, self.pip[some], self.thetas[some], scale_draws[some], rng,
            )  # fmt: skip

    def _leap(self, gram: Gram, variance_prior: Floats, teams: Ints, rng: np.random.Generator) -> None:
        if len(teams):
            leap(
                *gram, self._tilt, self._log_ratio, teams, LEAPS, MOST_INTEGRATED, self._rate_prior, variance_prior,
                self.theta, self.scales, rng,
            )  # fmt: skip


def _within(teams: Ints, units: Ints) -> Ints:
    """The teams that lie wholly among the sorted `units`, as places in it."""
    if not len(teams) or not len(units):
        return teams[:0]
    places = np.searchsorted(units, teams)
    whole = ((units.take(places, mode="clip") == teams) | (teams < 0)).all(axis=1)
    return (places - (teams < 0))[whole]
