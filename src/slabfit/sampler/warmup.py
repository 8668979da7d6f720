"""Warm-up: start the chains in different places, and learn where they should look."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.sparse import vstack

from slabfit.arrays import Floats, Ints
from slabfit.priors import log_choose
from slabfit.sampler.chain import Chain, Runner
from slabfit.sampler.pairs import find_pairs
from slabfit.sampler.plan import Plan
from slabfit.sampler.protocols import Model
from slabfit.sampler.screen import screen
from slabfit.sampler.search import Findings, Start, floored, search
from slabfit.sampler.tally import Estimate
from slabfit.sampler.teams import NONE, coupling, find_teams, more_teams, padded, spans_responses, whole_columns

ROUND = {True: 2, False: 14}
"""Blocks to a round, by whether the Gram matrix is fixed."""
LEAST_ROUNDS, MOST_ROUNDS = 3, 30
LEAST_EFFORT, EASY = 0.15, 15.0
"""The support gets the least effort while one block estimates every probability to so many times the precision."""
MOST_SEARCHES = 4
"""A pair that enters can uncover another, so the search for pairs is repeated while it finds new ones that do."""
SETTLING = 4
"""Updates of eta that let it catch up with a chain's first coefficients."""


class WarmUp:
    """Holds what has been learnt, and makes the plans from it."""

    def __init__(self, model: Model, chains: Sequence[Chain], runner: Runner, precision: float) -> None:
        self._model, self._chains, self._runner, self._precision = model, chains, runner, precision
        self._information: dict[int, Floats] = {}
        self._looks: dict[int, tuple[int, Floats]] = {}
        self._teams: dict[int, Ints] = {}
        self._pairs: dict[int, list[tuple[int, ...]]] = defaultdict(list)
        self.plans: list[Plan] = []

    def run(self, found: Findings | None, rng: np.random.Generator) -> None:
        """Let the chains settle, and search for pairs from where they are. `found` spares the first search."""
        self._settle(self._chains[:1])
        self.plans = [self._start(number, None if number else found, rng) for number in range(len(self._model.slabs))]
        self._settle(self._chains)
        self._rounds(first=True)
        for _ in range(MOST_SEARCHES):
            new = [self._add_pairs(regression, rng) for regression in range(len(self.plans))]
            if not any(new):
                break
            self._rounds(first=False)
            inside = [set(support.slab.units(support.index).tolist()) for support in self._chains[0].supports]
            if not any(own.issuperset(pair) for own, pairs in zip(inside, new, strict=True) for pair in pairs):
                break

    def _add_pairs(self, regression: int, rng: np.random.Generator) -> list[tuple[int, ...]]:
        """Search from a copy of the first chain, and offer joint moves to the new pairs. Returns them."""
        support, plan, known = self._chains[0].supports[regression], self.plans[regression], self._pairs[regression]
        if support.slab.live < 2 or self._runner.late():
            return []
        target = self._chains[0].state.scout().targets[regression]
        found = find_pairs(self._model.scouted, support, target, floored(target.information()), self._runner.late, rng)
        if new := [pair for pair in dict.fromkeys(tuple(pair.tolist()) for pair in found) if pair not in known]:
            known += new
            self.plans[regression] = self._plan(regression, plan.guess, plan.size, plan.effort)
        return new

    def _rounds(self, first: bool) -> None:
        """Take rounds until no new candidate of note turns up and the size has settled."""
        for number in range(1, 0 if self._runner.late() else MOST_ROUNDS + 1):
            for chain in self._chains:
                chain.reset(self.plans, thinning=True)
            self._runner.run(self._chains, ROUND[self._model.fixed])
            if self._runner.late():
                break
            if first and number == 1 and not self._model.fixed:
                self._information.clear()
            if not self.learn() and number >= LEAST_ROUNDS:
                break

    def look(self) -> None:
        """Score every candidate from the chains' states, for the next plans. The chains do not notice."""
        for regression, (slab, plan) in enumerate(zip(self._model.slabs, self.plans, strict=True)):
            if len(plan.core) < slab.live:
                seen, (count, sums) = self._screen(regression), self._looks.get(regression, (0, 0.0))
                self._looks[regression] = (count + len(seen), sums + seen.sum(axis=0))

    def learn(self) -> bool:
        """Make new plans from the chains' draws and states. Returns whether anything of note changed."""
        changed = moving = False
        self.look()
        for regression, (slab, plan) in enumerate(zip(self._model.slabs, self.plans, strict=True)):
            estimate = Estimate([chain.tallies[regression] for chain in self._chains], plan)
            guess, blocks = estimate.pip, sum(chain.blocks for chain in self._chains)
            roughness = estimate.standard_error() * math.sqrt(blocks) / (EASY * self._precision) * (regression == 0)
            effort = min(max(plan.effort * roughness.max(initial=0.0) ** 2, LEAST_EFFORT), 1.0)
            width, first = slab.responses * slab.columns, self._chains[0]
            draws = vstack([chain.storage.coefficients(regression, width) for chain in self._chains], "csr")
            size = draws.nnz / draws.shape[0] / slab.width
            if len(plan.teams):
                scout = (first.supports[regression], first.state.targets[regression], self._informed(regression))
                self._teams[regression] = more_teams(self._teams[regression], self._model.scouted, *scout, draws)
            if regression in self._looks:
                count, sums = self._looks.pop(regression)
                seen = sums / count
                changed |= bool(np.any((seen > 0.2) & (plan.chance < 0.5)))
                guess = np.where(plan.chance < 1, (guess + seen) / 2, np.maximum(guess, seen / 2))
            moving |= size > 1.25 * plan.size + 2 or plan.size > 1.25 * size + 5
            self.plans[regression] = self._plan(regression, guess, size, effort)
        changed |= moving or self._rescue()
        return not self._model.tune([chain.state for chain in self._chains]) or changed

    def overlooked(self, pip: Floats) -> Ints:
        """Units that the chains now favour, but that the plan has seldom let them visit."""
        plan = self.plans[0]
        if len(plan.core) == self._model.slabs[0].live:
            return plan.core[:0]
        seen = np.median(self._screen(0), axis=0)
        return np.flatnonzero((seen > 0.2) & (seen > 10 * pip) & (plan.chance < 0.2))

    def _plan(self, regression: int, guess: Floats, size: float, effort: float) -> Plan:
        slab, coupled = self._model.slabs[regression], np.ones((1, 1))
        if slab.responses > slab.width and slab.live:
            coupled = coupling(self._chains[0].state.targets[regression], guess.reshape(slab.responses, -1))
        teams = self._teams.get(regression, NONE)
        if pairs := self._pairs[regression]:
            teams = padded([*(team[team >= 0] for team in teams), *map(np.array, pairs)])
        return Plan(self._model, regression, guess, size, teams, effort, coupled)

    def _screen(self, regression: int) -> Floats:
        supports = [chain.supports[regression] for chain in self._chains]
        targets = [chain.state.targets[regression] for chain in self._chains]
        return screen(self._model.scouted, supports, targets, self._informed(regression))

    def _informed(self, regression: int) -> Floats:
        if regression not in self._information:
            self._information[regression] = floored(self._chains[0].state.targets[regression].information())
        return self._information[regression]

    def _settle(self, chains: Sequence[Chain]) -> None:
        for chain in chains:
            for _ in range(SETTLING):
                if not self._runner.late():
                    chain.state.advance(chain.rng)

    def _start(self, regression: int, found: Findings | None, rng: np.random.Generator) -> Plan:
        """Search with the first chain, then give each chain its own start."""
        slab, columns, first = self._model.slabs[regression], self._model.scouted, self._chains[0]
        guess = np.zeros(len(slab.weights))
        if not slab.live:
            return self._plan(regression, guess, 0.0, LEAST_EFFORT)
        scout = (
            columns,
            first.supports[regression],
            first.state.targets[regression],
            self._informed(regression),
        )
        found = found or search(*scout, self._runner.late, rng)
        teams = self._teams[regression] = NONE if self._runner.late() else find_teams(*scout, rng)
        crowd = whole_columns(*scout) if spans_responses(teams, slab.columns) else None
        for number, chain in enumerate(self._chains):
            start = _starting_point(number, found, rng) if crowd is None or number % 4 < 2 else crowd
            # A shared column enters for every response, those that the search left out at almost zero.
            index = slab.coefficients(slab.units(start.index))
            theta = np.full(len(index), 1e-8)
            sorter = np.argsort(index)
            theta[sorter[np.searchsorted(index, start.index, sorter=sorter)]] = start.theta
            chain.supports[regression].place(chain.state.targets[regression], index, theta, chain.rng)
        guess += 1 / slab.live
        guess[slab.units(found.runners_up)] = 0.01
        guess[slab.units(found.generous.index)] = 1.0
        if crowd is not None:
            guess[crowd.index] = 1.0
        return self._plan(regression, guess, len(slab.units(found.generous.index)), LEAST_EFFORT)

    def _rescue(self) -> bool:
        """Move a chain to the best one's place if all the supports of its size together could not match that."""
        heights = [c.state.height() + sum(s.log_prior() for s in c.supports) for c in self._chains]
        best, slab, moved = self._chains[int(np.argmax(heights))], self._model.slabs[0], False
        for chain, height in zip(self._chains, heights, strict=True):
            supports = sum(log_choose(s.slab.live, len(s.index) // s.slab.width) for s in chain.supports)
            if max(heights) > height + supports + 10 + 2 * math.sqrt(slab.cells) > -math.inf:
                chain.follow(best)
                moved = True
        return moved


def _starting_point(number: int, found: Findings, rng: np.random.Generator) -> Start:
    """In turn: the best support found, none, a generous one, and a random half of that."""
    if number % 4 == 0:
        return found.best
    kept = rng.random(len(found.generous.index)) < (0.0, 1.0, 0.5)[number % 4 - 1]
    return Start(found.generous.index[kept], found.generous.theta[kept])
