"""Warm-up: start the chains in different places, and learn where they should look."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from slabfit.base.arrays import Floats, Ints
from slabfit.priors import log_choose
from slabfit.sampler import constants
from slabfit.sampler.adapt.pairs import find_pairs
from slabfit.sampler.adapt.plan import make_plan, typical_variances
from slabfit.sampler.adapt.screen import screen
from slabfit.sampler.adapt.search import Findings, Start, floored, search
from slabfit.sampler.adapt.teams import NONE, find_teams, more_teams, padded, spans_responses, whole_columns
from slabfit.sampler.engine.chain import Chain, Runner, pooled
from slabfit.sampler.engine.tally import Estimate
from slabfit.sampler.moves.tuning import Approximation, Plan, Reference, Tuning
from slabfit.sampler.selection.source import Source

HISTORY = 2000
"""The most draws of a chain from which a reference is fitted."""


class _Learner:
    """What has been learnt of one sparse regression."""

    plan: Plan
    approximation: Approximation | None = None

    def __init__(self, number: int, chains: Sequence[Chain], fixed: bool) -> None:
        self._number = number
        self._chains = chains
        self._fixed = fixed
        self.slab = chains[0].state.sources[number].support.slab
        self._typical = np.zeros(len(self.slab.weights))
        self._teams = NONE
        self._pairs = list[tuple[int, ...]]()

    @property
    def _sources(self) -> list[Source]:
        return [chain.state.sources[self._number] for chain in self._chains]

    @cached_property
    def information(self) -> Floats:
        """As the first chain began. The screen brings it to each chain's present level of noise."""
        return floored(self._chains[0].state.scout().sources[self._number].information())

    def _screen(self) -> Floats:
        return screen([chain.state.scout().sources[self._number] for chain in self._chains], self.information)

    def _replan(self, guess: Floats, size: float, effort: float) -> None:
        teams = padded([*(self.slab.units(team[team >= 0]) for team in self._teams), *map(np.array, self._pairs)])
        self.plan = make_plan(
            self._sources[0], self._fixed, guess, size, teams, effort, self._typical, self.approximation
        )

    def replan(self) -> None:
        """For new teams, or a new approximation."""
        self._replan(self.plan.guess, self.plan.size, self.plan.effort)

    def start(self, found: Findings | None, runner: Runner, rng: np.random.Generator) -> None:
        """Search with the first chain, unless that has been done, then give each chain its own start."""
        slab = self.slab
        first = self._sources[0]
        guess = np.zeros(len(self.slab.weights))
        if not slab.live:
            return self._replan(guess, 0.0, constants.LEAST_EFFORT)
        if found is None and self._number:
            found = search(first, self.information, runner.late)
        elif found is None:
            found = self._chains[0].state.lead(lambda: search(first, self.information, runner.late), rng)
        self._teams = NONE if runner.late() or slab.responses == 1 else find_teams(first, self.information)
        crowd = whole_columns(first, self.information) if spans_responses(self._teams, slab.columns) else None
        for number, source in enumerate(self._sources):
            start = _starting_point(number, found, rng) if crowd is None or number % 4 < 2 else crowd
            # A unit enters whole, with the coefficients that the search left out at almost zero.
            index = np.sort(slab.coefficients(slab.units(start.index)))
            theta = np.full(len(index), 1e-8)
            theta[np.searchsorted(index, start.index)] = np.where(start.theta == 0, 1e-8, start.theta)
            source.place(index, theta)
        guess += 1 / slab.live
        guess[slab.units(found.runners_up)] = 0.01
        guess[slab.units(np.append(found.generous.index, (crowd or found.best).index))] = constants.SURE
        self._replan(guess, len(slab.units(found.generous.index)), constants.LEAST_EFFORT)

    def add_pairs(self, runner: Runner, rng: np.random.Generator) -> list[tuple[int, ...]]:
        """Search from a copy of the first chain, and offer joint moves to the new pairs. Returns them."""
        if self.slab.live < 2 or runner.late():
            return []
        state = copy.deepcopy(self._chains[0].state)
        state.linearise()
        source = state.sources[self._number]
        found = find_pairs(source, floored(source.information()), runner.late, rng)
        if new := [pair for pair in dict.fromkeys(tuple(pair.tolist()) for pair in found) if pair not in self._pairs]:
            self._pairs += new
            self.replan()
        return new

    def holds(self, units: tuple[int, ...]) -> bool:
        """Whether the first chain has them all."""
        return bool(np.isin(units, self.slab.units(self._sources[0].support.index)).all())

    def learn(self, draws: csr_array, size: float, precision: float) -> tuple[bool, bool]:
        """Make a new plan. Returns whether a new candidate of note has turned up, and whether the size has changed."""
        plan = self.plan
        estimate = Estimate([chain.tallies[self._number] for chain in self._chains], plan)
        guess = estimate.pip
        effort = constants.LEAST_EFFORT
        new = False
        if plan.reported and not self._fixed:
            variance = estimate.standard_error().max(initial=0.0) ** 2 * sum(chain.blocks for chain in self._chains)
            effort = min(max(plan.effort * variance / (constants.EASY * precision) ** 2, effort), 1.0)
        if self.slab.grouped:
            self._typical = typical_variances(self.slab, draws, self._typical)
        if len(plan.teams) + len(plan.mixed):
            self._teams = more_teams(self._teams, self._sources[0], self.information, draws)
        if len(plan.core) < self.slab.live:
            seen = self._screen().mean(axis=0)
            new = bool(np.any((seen > 0.2) & (plan.chance < 0.5)))
            guess = np.where(plan.chance < 1, (guess + seen) / 2, np.maximum(guess, seen / 2))
        self._replan(guess, size, effort)
        return new, size > 1.25 * plan.size + 2 or plan.size > 1.25 * size + 5

    def overlooked(self, pip: Floats) -> np.ndarray:
        if len(self.plan.core) == self.slab.live:
            return np.zeros(len(pip), bool)
        seen = np.median(self._screen(), axis=0)
        return (seen > 0.2) & (seen > 10 * pip) & (self.plan.chance < 0.2)


class WarmUp:
    """Lets the chains settle, and searches for pairs from where they are. See `engine.protocols.Adaptation`."""

    def __init__(
        self, fixed: bool, found: Findings | None, precision: float, chains: Sequence[Chain], runner: Runner,
        rng: np.random.Generator,
    ) -> None:  # fmt: skip
        """`found` is what a search of the first regression has found, if one was made."""
        self._fixed = fixed
        self._chains = chains
        self._runner = runner
        self._precision = precision
        self._learners = [_Learner(number, chains, fixed) for number in range(len(chains[0].state.sources))]
        self._references: tuple[Reference | None, ...] = ()
        self._approximation: Approximation | None = None
        self._past: dict[int, Floats] = {}
        self._settle(chains[:1])
        for number, learner in enumerate(self._learners):
            learner.start(None if number else found, runner, rng)
        self._settle(chains)
        self._approximate()
        self._learners[0].replan()
        self._rounds(constants.LEAST_ROUNDS)
        for _ in range(constants.MOST_SEARCHES):
            if not (new := [(learner, pair) for learner in self._learners for pair in learner.add_pairs(runner, rng)]):
                break
            absent = [(learner, pair) for learner, pair in new if not learner.holds(pair)]
            self._rounds(1)
            if not any(learner.holds(pair) for learner, pair in absent):
                break

    @property
    def tuning(self) -> Tuning:
        return Tuning(tuple(learner.plan for learner in self._learners), self._references, self._approximation)

    def _approximate(self) -> bool:
        """Returns whether the approximation has settled."""
        states = [chain.state for chain in self._chains]
        self._approximation, settled = states[0].approximate(states, self._approximation)
        self._learners[0].approximation = self._approximation
        return settled

    def _settle(self, chains: Sequence[Chain]) -> None:
        for chain in chains:
            for number in range(constants.SETTLING):
                # The first is needed in any case, for latent variables to have values.
                if not number or not self._runner.late():
                    chain.state.settle(chain.rng)

    def _rounds(self, least: int) -> None:
        """Take rounds until no new candidate of note turns up and the size has settled."""
        for number in range(1, 0 if self._runner.late() else constants.MOST_ROUNDS + 1):
            for chain in self._chains:
                chain.reset(replace(self.tuning, warming=True), thinning=True)
            self._runner.run(self._chains, self._round())
            if self._runner.late():
                break
            if not self.learn() and number >= least:
                break

    def _round(self) -> int:
        """Its blocks. Where an iteration is slow, a block has several."""
        slow = self._learners[0].plan.cost > constants.SLOW_ITERATION
        return constants.SHORT_ROUND if slow and self._approximation is not None else constants.ROUND[self._fixed]

    def learn(self) -> bool:
        """Returns whether anything of note changed."""
        state = self._chains[0].state
        columns = pooled(self._chains)
        changes = []
        steady = self._approximate()
        for learner, source, column in zip(self._learners, state.sources, columns, strict=False):
            _, sizes, draws = source.support.unpack(column)
            changes.append(learner.learn(draws, sizes.mean(), self._precision))
        new, moving = np.any(changes, axis=0)
        fitted = self._fit_references(state.free(columns)) and all(chain.state.ready for chain in self._chains)
        return bool(moving or self._rescue() or new or not fitted or not steady)

    def _fit_references(self, drawn: Sequence[Floats]) -> bool:
        """Fit them to the later half of the chains' past. Returns whether that is long enough."""
        references = []
        enough = True
        for number, free in enumerate(drawn):
            free = free.reshape(len(self._chains), len(free) // len(self._chains), free.shape[1])
            past = self._past[number] = np.concatenate((self._past.get(number, free[:, :0]), free), axis=1)[
                :, -HISTORY:
            ]
            later = np.concatenate(past[:, past.shape[1] // 2 :])
            count, size = later.shape
            references.append(_reference(later) if size and count >= 4 * size + 8 else None)
            enough &= not size or count >= 5 * (size + 1) * len(self._chains)
        self._references = tuple(references)
        return enough

    def overlooked(self, pip: Floats) -> Ints:
        reported = [learner for learner in self._learners if learner.slab.reported]
        parts = np.split(pip, np.cumsum([len(learner.slab.weights) for learner in reported]))
        return np.flatnonzero(np.concatenate([one.overlooked(own) for one, own in zip(reported, parts, strict=False)]))

    def _rescue(self) -> bool:
        """Move a chain to the best one's place if all the supports of its size together could not match that."""
        heights = [chain.state.height() + sum(map(_log_prior, chain.state.sources)) for chain in self._chains]
        best = self._chains[int(np.argmax(heights))]
        cells = self._learners[0].slab.cells
        moved = False
        for chain, height in zip(self._chains, heights, strict=True):
            supports = sum(log_choose(s.support.slab.live, s.support.size) for s in chain.state.sources)
            if max(heights) > height + supports + 10 + 2 * math.sqrt(cells) > -math.inf:
                chain.state = copy.deepcopy(best.state)
                moved = True
        return moved


def _reference(draws: Floats) -> Reference:
    count, size = draws.shape
    covariance = np.atleast_2d(np.cov(draws.T))
    shrink = size / (size + count)
    covariance = (1 - shrink) * covariance + np.diag(shrink * covariance.diagonal() + 1e-10)
    return Reference(draws.mean(axis=0), np.linalg.cholesky(covariance))


def _log_prior(source: Source) -> float:
    """Roughly the log prior mass of a support and of the coefficients that the data allow on it."""
    support = source.support
    slab = source.support.slab
    information = source.gram(support.index).xx.diagonal() / source.variance
    rate = support.rate * np.sqrt(slab.group_size(support.index))
    each = np.log(rate / 2) - rate * np.abs(support.theta) - np.log((np.abs(information) + rate**2) / (2 * np.pi)) / 2
    return slab.log_prior(slab.units(support.index)) + float(each.sum())


def _starting_point(number: int, found: Findings, rng: np.random.Generator) -> Start:
    """In turn: the best support found, none, a generous one, and a random half of that."""
    if number % 4 == 0:
        return found.best
    kept = rng.random(len(found.generous.index)) < (0.0, 1.0, 0.5)[number % 4 - 1]
    return Start(found.generous.index[kept], found.generous.theta[kept])
