"""One chain's coefficients in one regression, and the moves that update them."""

from dataclasses import dataclass, field
from typing import cast

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.kernels.bookkeeping import working_set
from slabfit.kernels.jumps import jump
from slabfit.kernels.support import sweep
from slabfit.sampler.plan import Plan
from slabfit.sampler.protocols import Gram, RowTarget, Selection, Target, Trace
from slabfit.sampler.shared import sweep_shared
from slabfit.sampler.slab import Slab
from slabfit.sampler.tally import Tally

BLOCK_ORDERS = [0, 0, 0, 1, 2]
"""An iteration in blocks takes one of these orderings. The first keeps most stand-ins together."""
JUMPS, JUMP_EVERY = 6, 2
"""The steps that the teams take at a time, and the iterations between those times."""
MOST_INTEGRATED = 48
"""Such a step integrates out up to this many other members, at a cost that grows with their cube."""


@dataclass
class _Set:
    """Some units of a working set, their prior given the coefficients of all others, and room for their draws."""

    units: Ints
    index: Ints
    theta: Floats
    tilt: Floats
    log_ratio: Floats
    rate_prior: Floats
    teams: Ints
    pip: Floats
    thetas: Floats
    scales: Floats


@dataclass
class Support:
    """The non-zero coefficients and the slab's rate. Its arrays are replaced, never changed in place."""

    slab: Slab
    rate: float
    index: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    theta: Floats = field(default_factory=lambda: np.zeros(0))
    seen: tuple[Ints, Floats] = field(default_factory=lambda: (np.zeros(0, np.int64), np.zeros(0)))
    """The last working set, and diag(X'QX) on it."""

    def place(self, target: Target, index: Ints, theta: Floats, rng: np.random.Generator) -> None:
        """Put the chain at these coefficients, with zeros among them left out."""
        trace = Trace(index, theta[None], np.array([self.rate]), np.array([target.variance]))
        target.accept(trace, rng)
        self._adopt(trace)

    def move(self, target: Target, plan: Plan, tally: Tally, rng: np.random.Generator) -> Trace:
        """Draw a working set and take some iterations on it."""
        count, visitors = len(self.slab.weights), plan.visitors(rng)
        listed = np.concatenate((plan.core, visitors, self.index % count))
        listed.sort()
        units, theta = working_set(listed, self.index, self.theta, count, self.slab.width)
        if plan.parts == 1:
            chosen = self._set(units, theta, plan)
            if plan.by_rows:
                self._loosen(cast(RowTarget, target), plan, chosen, rng)
            trace, information = self._iterate(target, plan, chosen, rng)
            pip, thetas = chosen.pip, chosen.thetas
        else:
            pip, thetas, information = self._move_parts(cast(RowTarget, target), plan, units, theta, rng)
            trace = Trace(units, thetas[-1:], np.array([self.rate]), np.array([target.variance]))
        tally.add(units, pip, thetas, visitors)
        self.seen = (trace.index, information)
        self._adopt(trace)
        return trace

    def _adopt(self, trace: Trace) -> None:
        theta = trace.theta[-1]
        inside = theta.nonzero()[0]
        self.index, self.theta = trace.index[inside], theta[inside]

    def _set(self, units: Ints, theta: Floats, plan: Plan, outside: int = 0, outside_sum: float = 0.0) -> _Set:
        """`outside` more coefficients are not zero, and their absolute values add up to `outside_sum`."""
        slab, iterations = self.slab, plan.iterations
        return _Set(
            units,
            slab.coefficients(units),
            theta,
            slab.weights[units] / plan.chance[units],
            slab.log_ratio(outside + len(units))[outside:],
            slab.rate_prior + np.array([outside, outside_sum]) if outside and slab.learns_rate else slab.rate_prior,
            _within(plan.teams, units),
            np.empty((iterations, len(units))),
            np.empty((iterations, len(theta))),
            np.empty((iterations, 2)),
        )

    def _move_parts(
        self, target: RowTarget, plan: Plan, units: Ints, theta: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Floats]:
        """Cut the working set at random, and move each part given the rest: the cost is then linear in its size."""
        (pip, thetas), information = np.empty((2, plan.iterations, len(units))), np.empty(len(units))
        order = np.roll(rng.choice(self._orders(units, rng)), rng.integers(len(units) + 1))
        parts = [np.sort(part) for part in np.array_split(order, plan.parts)]
        if len(plan.teams):
            # The cuts would separate rival teams. Only the first part can be loosened, so theirs is first by turns.
            parts.insert(len(parts) * int(rng.integers(2)), np.flatnonzero(np.isin(units, plan.teams)))
        for number, part in enumerate(parts):
            own, theta[part] = theta[part], 0.0
            chosen = self._set(units[part], own, plan, int(np.count_nonzero(theta)), np.abs(theta).sum())
            target.hold(chosen.index, own)
            if number == 0:
                self._loosen(target, plan, chosen, rng)
            information[part] = self._iterate(target, plan, chosen, rng)[1]
            pip[:, part], thetas[:, part], theta[part] = chosen.pip, chosen.thetas, own
        return pip, thetas, information

    def _loosen(self, target: RowTarget, plan: Plan, chosen: _Set, rng: np.random.Generator) -> None:
        prior = (chosen.tilt, chosen.log_ratio, self.rate)
        selection = Selection(chosen.theta, *prior, chosen.teams, plan.size / plan.parts, plan.effort)
        target.loosen(chosen.index, selection, rng)

    def _iterate(self, target: Target, plan: Plan, chosen: _Set, rng: np.random.Generator) -> tuple[Trace, Floats]:
        """Fill in the set's draws and pass the last ones to the target. Also returns diag(X'QX)."""
        gram, scales = target.gram(chosen.index), np.array([self.rate, target.variance])
        if self.slab.width > 1:
            draws = (chosen.pip, chosen.thetas, chosen.scales)
            sweep_shared(gram, self.slab, chosen.tilt, plan, chosen.theta, scales, *draws, rng)
        else:
            self._sweep(gram, target.variance_prior, plan, chosen, scales, rng)
        kept = slice(-plan.kept, None)
        trace = Trace(chosen.index, chosen.thetas[kept], chosen.scales[kept, 0], chosen.scales[kept, 1])
        target.accept(trace, rng)
        self.rate = float(scales[0])
        return trace, gram.xx.diagonal() / scales[1]

    def _sweep(
        self, gram: Gram, variance_prior: Floats, plan: Plan, chosen: _Set, scales: Floats, rng: np.random.Generator
    ) -> None:
        orders = np.arange(len(chosen.units))[None]
        if plan.blocks > 1:
            orders = self._orders(chosen.units, rng)[BLOCK_ORDERS]
        teams, prior = chosen.teams, (chosen.tilt, chosen.log_ratio)
        stride = JUMP_EVERY if len(teams) else plan.iterations
        for start in range(0, plan.iterations, stride):
            if len(teams):
                jump(gram.xx, gram.xy, *prior, teams, JUMPS, MOST_INTEGRATED, chosen.theta, scales, rng)
            some = slice(start, start + stride)
            sweep(
                gram.xx, gram.xy, gram.yy, *prior, orders, plan.blocks, plan.stay, plan.steps,
                chosen.rate_prior, variance_prior, chosen.theta, scales, chosen.pip[some], chosen.thetas[some],
                chosen.scales[some], rng,
            )  # fmt: skip

    def _orders(self, units: Ints, rng: np.random.Generator) -> Ints:
        """Orderings to cut from: by response and then column, by column, and by shuffled column."""
        columns, column = np.unique(units % self.slab.columns, return_inverse=True)
        shuffled = rng.permutation(len(columns))[column]
        return np.stack([np.argsort(key, kind="stable") for key in (units, column, shuffled)])

    def log_prior(self) -> float:
        """Roughly the log prior mass of this support and of the coefficients that the data allow on it."""
        units = self.slab.units(self.index)
        seen, information = self.seen
        volume = -0.5 * np.log((information[np.isin(seen, self.index)] + self.rate**2) / (2 * np.pi))
        slab = len(self.index) * np.log(self.rate / 2) - self.rate * np.abs(self.theta).sum()
        size = self.slab.log_ratio(len(units))[: len(units)].sum() + np.log(self.slab.weights[units]).sum()
        return float(size + slab + volume.sum())


def _within(teams: Ints, units: Ints) -> Ints:
    """The teams that lie wholly among `units`, as places in it."""
    if not len(teams) or not len(units):
        return teams[:0]
    places = np.searchsorted(units, teams)
    whole = ((units.take(places, mode="clip") == teams) | (teams < 0)).all(axis=1)
    return (places - (teams < 0))[whole]
