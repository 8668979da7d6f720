"""A whole run: warm up, then sample until the result is settled or the time is up."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.sampler import constants
from slabfit.sampler.engine.chain import Chain, Runner, acceptances, pooled
from slabfit.sampler.engine.convergence import MOST_UNREPORTED, Diagnosis, diagnose, most_suspect
from slabfit.sampler.engine.protocols import Adaptation, Model, Record
from slabfit.sampler.engine.tally import Estimate


class RunOptions(Protocol):
    """The options that the sampler reads. `slabfit.fit` documents them."""

    @property
    def chains(self) -> int: ...
    @property
    def cores(self) -> int: ...
    @property
    def precision(self) -> float: ...
    @property
    def draws(self) -> int | None: ...
    @property
    def max_time(self) -> float: ...


@dataclass(frozen=True)
class Sample:
    """A run's draws, chain after chain, in the sampler's own units. The reported regressions' units are end to end."""

    pip: Floats
    pip_mcse: Floats
    draws: Record
    nuisance: dict[str, Floats]
    diagnoses: dict[str, Diagnosis]
    unsettled: list[str]
    acceptances: dict[str, tuple[int, int]]
    settings: dict[str, float]


def sample(
    model: Model,
    warm_up: Callable[[Sequence[Chain], Runner, np.random.Generator], Adaptation],
    options: RunOptions,
    seed: int,
    pool: Executor,
    clock: Callable[[], float],
    label: Callable[[int], str],
    report: Callable[[str, float], None],
    spare: int = 1,
) -> Sample:
    """Sample a model.

    `clock` gives the seconds so far, `label` names a unit of selection, and `report` is told the stage and the share
    of it that is done. A run that turns out long may use `spare` threads, if those are more than it was given.
    """
    rng, *streams = np.random.default_rng(seed).spawn(1 + options.chains)
    chains = [Chain(model.start(), stream) for stream in streams]
    goal = math.inf

    def tick() -> None:
        report("warming up" if goal == math.inf else "sampling", min(chain.blocks for chain in chains) / goal)

    runner = Runner(pool, options.cores, lambda: clock() > options.max_time, tick)
    adaptation = warm_up(chains, runner, rng)
    patience = 2
    reserve = None
    while True:
        for chain in chains:
            chain.reset(adaptation.tuning, thinning=options.draws is None)
        runner.run(chains, 1)
        per_block = chains[0].history.seen // chains[0].blocks
        first = max(math.ceil(constants.FIRST_DRAWS / per_block), constants.FIRST_BLOCKS)
        for blocks in _checkpoints(options, first, per_block):
            goal = blocks if goal == math.inf else max(goal, blocks)
            if clock() > constants.LONG_RUN:
                runner.threads = max(options.cores, spare)
            runner.run(chains, blocks)
            if reserve is not None and runner.late() and chains[0].blocks < reserve[0]:
                return reserve[1]
            check = _Check(model, chains, adaptation, options, label)
            shortfall = check.shortfall()
            if runner.late() or options.draws is not None:
                return check.sample()
            if shortfall <= 1 and not len(check.overlooked):
                if (roughness := check.roughness()) <= 1:
                    return check.sample()
                goal = blocks * roughness
                continue
            goal = blocks * shortfall
            if shortfall <= 1 or (blocks >= patience * first and shortfall > constants.FAR):
                break
        # Far from done: what has been drawn becomes more warm-up, so kept draws always follow one fixed tuning.
        # It is held in reserve, in case the time runs out before the new run is as long.
        reserve = (blocks, check.sample())
        adaptation.learn()
        patience *= 8


def _checkpoints(options: RunOptions, first: int, per_block: int) -> Iterator[int]:
    """The block counts at which to test for stopping, each about a quarter above the last."""
    if options.draws is not None:
        return iter([math.ceil(options.draws / per_block)])
    return (first * 2**k * part // 4 for k in itertools.count() for part in (4, 5, 6))


class _Check:
    """The evidence on convergence at one moment, each piece computed when it is first needed."""

    def __init__(
        self, model: Model, chains: Sequence[Chain], adaptation: Adaptation, options: RunOptions,
        label: Callable[[int], str],
    ) -> None:  # fmt: skip
        self._model = model
        self._chains = chains
        self._adaptation = adaptation
        self._options = options
        self._label = label
        self._diagnoses = dict[str, Diagnosis]()
        plans = [(number, plan) for number, plan in enumerate(adaptation.tuning.plans) if plan.reported]
        estimates = [Estimate([chain.tallies[number] for chain in chains], plan) for number, plan in plans]
        self._pip = np.concatenate([estimate.pip for estimate in estimates])
        self._mcse = np.concatenate([estimate.standard_error() for estimate in estimates])
        self._errors = self._mcse / model.leeway
        self._selects = any(plan.chance.any() for _, plan in plans)

    @cached_property
    def _draws(self) -> Record:
        return self._chains[0].state.unpack(pooled(self._chains, self._options.draws))

    @cached_property
    def _monitors(self) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """The nuisance parameters, and all that is diagnosed."""
        reported, unreported = self._model.monitors(self._draws)
        suspects = most_suspect(unreported, len(self._chains))[:MOST_UNREPORTED]
        return dict(reported), {name: unreported[name] for name in suspects} | dict(reported)

    @cached_property
    def overlooked(self) -> Ints:
        """Units that deserved more visits than they had."""
        return self._adaptation.overlooked(self._pip)

    def _diagnose(self, name: str) -> Diagnosis:
        if name not in self._diagnoses:
            self._diagnoses[name] = diagnose(name, self._monitors[1][name], len(self._chains))
        return self._diagnoses[name]

    def shortfall(self) -> float:
        """Roughly how many times as many draws are needed, from the first test that fails; else at most 1."""
        needed = (np.nan_to_num(self._errors, nan=1.0).max(initial=0.0) / self._options.precision) ** 2 * (1 + 1e-9)
        for name in most_suspect(self._monitors[1], len(self._chains)) if needed <= 1 else ():
            if (needed := self._diagnose(name).shortfall) > 1:
                break
        return needed

    def roughness(self) -> float:
        """As `shortfall`, for the coefficients of a fit without candidates, which are then what it is for.

        Each needs the effective size that makes the width of its interval about as precise as a probability would be,
        unless the chains already hold all the draws that they keep.
        """
        if self._selects or self._chains[0].history.spacing > 1:
            return 0.0
        sizes = [self._diagnose(name).ess for name in self._monitors[1] if name not in self._monitors[0]]
        return 1 / self._options.precision**2 / np.nanmin([math.inf, *sizes])

    def sample(self) -> Sample:
        """The result, with everything that is unsettled in it."""
        nuisance, watched = self._monitors
        unsettled = [str(found) for found in map(self._diagnose, watched) if found.shortfall > 1]
        if rough := np.count_nonzero(~(self._errors < self._options.precision)):
            worst = int(self._errors.argmax())
            unsettled.insert(
                0,
                f"The Monte Carlo error is above {self._options.precision:g} for {rough} of the inclusion "
                f"probabilities; the largest is {self._mcse[worst]:.2g}, for {self._label(worst)}.",
            )
        if not unsettled and len(self.overlooked):
            unsettled.append(f"{self._label(int(self.overlooked[0]))} looks likely but was seldom visited.")
        diagnoses = {name: self._diagnose(name) for name in nuisance}
        settings = {"blocks a chain": self._chains[0].blocks, **self._adaptation.tuning.settings()}
        moves = acceptances(self._chains)
        return Sample(self._pip, self._mcse, self._draws, nuisance, diagnoses, unsettled, moves, settings)
