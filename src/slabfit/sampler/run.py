"""A whole run: warm up, then sample until the result is settled or the time is up."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array, vstack

from slabfit.arrays import Floats
from slabfit.sampler.chain import Chain, Runner
from slabfit.sampler.convergence import MOST_UNREPORTED, Diagnosis, diagnose, most_suspect
from slabfit.sampler.plan import KEPT
from slabfit.sampler.protocols import Model, Record
from slabfit.sampler.search import Findings
from slabfit.sampler.storage import join
from slabfit.sampler.tally import Estimate
from slabfit.sampler.warmup import WarmUp

FIRST_CHECK = {True: 24, False: 160}
"""Blocks before the first test for stopping."""
FAR = 4
"""A run that seems to need more than this many times its draws is worth a better plan."""
LOOKS = 6
"""For that plan, all candidates are scored this many times between two tests."""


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
    """A run's draws, chain after chain, in the sampler's own units."""

    pip: Floats
    pip_mcse: Floats
    coefficients: list[csr_array]
    draws: Record
    nuisance: dict[str, Floats]
    diagnoses: dict[str, Diagnosis]
    unsettled: list[str]


def sample(
    model: Model,
    found: Findings | None,
    options: RunOptions,
    seed: int,
    pool: Executor,
    clock: Callable[[], float],
    label: Callable[[int], str],
    report: Callable[[str, float], None],
) -> Sample:
    """Sample a model.

    `found` is what a search of its candidates has found, if one was made. `clock` gives the seconds so far, `label`
    names a unit of selection, and `report` is told the stage and the share of it that is done.
    """
    rng, *streams = np.random.default_rng(seed).spawn(1 + options.chains)
    chains = [Chain(model, stream) for stream in streams]
    goal = math.inf

    def tick() -> None:
        report("warming up" if goal == math.inf else "sampling", min(chain.blocks for chain in chains) / goal)

    runner = Runner(pool, options.cores, lambda: clock() > options.max_time, tick)
    warm_up = WarmUp(model, chains, runner, options.precision)
    warm_up.run(found, rng)
    patience, reserve = 2 * FIRST_CHECK[model.fixed], None
    while True:
        for chain in chains:
            chain.reset(warm_up.plans, thinning=options.draws is None)
        for blocks in _checkpoints(options, model.fixed):
            goal = blocks if goal == math.inf else max(goal, blocks)
            if goal > FAR * blocks and patience / 2 < blocks <= patience:
                _look_on_the_way(runner, chains, warm_up, blocks)
            runner.run(chains, blocks)
            check = _Check(model, chains, warm_up, options, label)
            if reserve is not None and runner.late() and chains[0].blocks < reserve[0]:
                return reserve[1]
            shortfall = check.shortfall()
            if runner.late() or options.draws is not None:
                return check.sample()
            if shortfall <= 1 and not len(check.overlooked()):
                if (roughness := check.roughness()) <= 1:
                    return check.sample()
                goal = blocks * roughness
                continue
            goal = blocks * shortfall
            if shortfall <= 1 or (blocks >= patience and shortfall > FAR):
                break
        # Far from done: what has been drawn becomes more warm-up, so kept draws always follow one fixed plan.
        # It is held in reserve, in case the time runs out before the new run is as long.
        reserve = (blocks, check.sample())
        warm_up.learn()
        patience *= 8


def _look_on_the_way(runner: Runner, chains: Sequence[Chain], warm_up: WarmUp, blocks: int) -> None:
    """Gather scores for a better plan while the chains go most of the way to `blocks`."""
    for stop in np.linspace(chains[0].blocks, blocks, LOOKS, endpoint=False).astype(int).tolist():
        runner.run(chains, stop)
        if not runner.late():
            warm_up.look()


def _checkpoints(options: RunOptions, fixed: bool) -> Iterator[int]:
    """The block counts at which to test for stopping, each about a quarter above the last."""
    if options.draws is not None:
        return iter([math.ceil(options.draws / KEPT[fixed])])
    return (FIRST_CHECK[fixed] * 2**k * part // 4 for k in itertools.count() for part in (4, 5, 6))


class _Check:
    """The evidence on convergence at one moment."""

    def __init__(
        self,
        model: Model,
        chains: Sequence[Chain],
        warm_up: WarmUp,
        options: RunOptions,
        label: Callable[[int], str],
    ) -> None:
        self._model, self._chains, self._warm_up, self._options, self._label = (
            model,
            chains,
            warm_up,
            options,
            label,
        )
        estimate, slab = Estimate([chain.tallies[0] for chain in chains], warm_up.plans[0]), model.slabs[0]
        self._pip, self._mcse = estimate.pip, estimate.standard_error()
        self._length = min(min(chain.storage.count for chain in chains), options.draws or 2**62)
        records = [chain.storage.record() for chain in chains]
        self._draws = join([{name: v[: self._length] for name, v in record.items()} for record in records])
        reported, unreported = model.monitors(self._draws)
        self._nuisance = dict(reported)
        if slab.columns:
            self._nuisance |= {name: self._draws[name] for name in ("size", "rate")[: 1 + slab.learns_rate]}
        suspects = most_suspect(unreported, len(chains))[:MOST_UNREPORTED]
        self._watched = {name: unreported[name] for name in suspects} | self._nuisance
        self._diagnoses: dict[str, Diagnosis] = {}
        self._overlooked: np.ndarray | None = None

    def _diagnose(self, name: str) -> Diagnosis:
        if name not in self._diagnoses:
            self._diagnoses[name] = diagnose(name, self._watched[name], len(self._chains))
        return self._diagnoses[name]

    def shortfall(self) -> float:
        """Roughly how many times as many draws are needed, from the first test that fails; else at most 1."""
        needed = (np.nan_to_num(self._mcse, nan=1.0).max(initial=0.0) / self._options.precision) ** 2 * (1 + 1e-9)
        for name in most_suspect(self._watched, len(self._chains)):
            if needed > 1:
                break
            needed = self._diagnose(name).shortfall
        return needed

    def roughness(self) -> float:
        """As `shortfall`, for the coefficients of a fit without candidates, which are then what it is for.

        Each needs the effective size that makes the width of its interval about as precise as a probability would be,
        unless the chains already hold all the draws that they keep.
        """
        if self._model.slabs[0].live or self._chains[0].storage.thinned:
            return 0.0
        sizes = [self._diagnose(name).ess for name in self._watched if name not in self._nuisance]
        return 1 / self._options.precision**2 / np.nanmin([math.inf, *sizes])

    def overlooked(self) -> np.ndarray:
        """Units that deserved more visits than they had."""
        if self._overlooked is None:
            self._overlooked = self._warm_up.overlooked(self._pip)
        return self._overlooked

    def sample(self) -> Sample:
        """The result, with everything that is unsettled in it."""
        unsettled = [str(found) for found in map(self._diagnose, self._watched) if found.shortfall > 1]
        if rough := np.count_nonzero(~(self._mcse < self._options.precision)):
            worst = int(self._mcse.argmax())
            unsettled.insert(
                0,
                f"The Monte Carlo error is above {self._options.precision:g} for {rough} of the inclusion "
                f"probabilities; the largest is {self._mcse[worst]:.2g}, for {self._label(worst)}.",
            )
        if not unsettled and len(self.overlooked()):
            unsettled.append(f"{self._label(int(self.overlooked()[0]))} looks likely but was seldom visited.")
        coefficients = [
            vstack(
                [c.storage.coefficients(i, s.responses * s.columns)[: self._length] for c in self._chains],
                "csr",
            )
            for i, s in enumerate(self._model.slabs)
        ]
        diagnoses = {name: self._diagnose(name) for name in self._nuisance}
        return Sample(self._pip, self._mcse, coefficients, self._draws, self._nuisance, diagnoses, unsettled)
