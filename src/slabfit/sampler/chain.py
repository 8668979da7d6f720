"""One Markov chain, and running several on threads."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Executor, wait
from dataclasses import replace

import numpy as np

from slabfit.sampler.plan import Plan
from slabfit.sampler.protocols import Model, Record, Trace
from slabfit.sampler.storage import Storage
from slabfit.sampler.support import Support
from slabfit.sampler.tally import Tally, require_finite


class Chain:
    """A model's state, a support for each of its regressions, and the draws since the last `reset`."""

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self.rng = rng
        self.state = model.start(rng)
        self.supports = [Support(slab, slab.rate) for slab in model.slabs]
        self.reset((), thinning=True)

    def reset(self, plans: Sequence[Plan], thinning: bool) -> None:
        """Forget the draws so far, and follow these plans from now on."""
        self.plans, self.tallies = tuple(plans), [Tally(plan) for plan in plans]
        self.storage = Storage(thinning)

    @property
    def blocks(self) -> int:
        """Blocks taken since the last reset."""
        return self.tallies[0].blocks

    def follow(self, other: "Chain") -> None:
        """Move to where another chain is."""
        self.state = other.state.copy()
        self.supports = [replace(support) for support in other.supports]

    def step(self) -> None:
        """One block: each support moves on a fresh working set, then the rest of the model is updated."""
        traces = [
            support.move(target, plan, tally, self.rng)
            for support, target, plan, tally in zip(
                self.supports, self.state.targets, self.plans, self.tallies, strict=True
            )
        ]
        require_finite(part for trace in traces for part in (trace.theta, trace.rate, trace.variance))
        record = self.state.advance(self.rng)
        require_finite(record.values())
        self.storage.add(traces, record | self._scalars(traces[0]))

    def _scalars(self, trace: Trace) -> Record:
        return {"size": (trace.theta != 0).sum(axis=1) / self.supports[0].slab.width, "rate": trace.rate}


class Runner:
    """Runs chains on a pool of threads. A chain's numbers depend only on how many blocks it takes."""

    def __init__(self, pool: Executor, threads: int, late: Callable[[], bool], tick: Callable[[], None]) -> None:
        self._pool, self._threads, self.late, self._tick = pool, threads, late, tick

    def run(self, chains: Sequence[Chain], blocks: int) -> None:
        """Bring every chain to `blocks` blocks or, if time runs out, to at least one."""
        waiting, stop = deque(chains), threading.Event()

        def work() -> None:
            while not stop.is_set():
                try:
                    chain = waiting.popleft()
                except IndexError:
                    return
                if chain.blocks < blocks and not (chain.blocks and self.late()):
                    chain.step()
                    waiting.append(chain)

        futures = [self._pool.submit(work) for _ in range(min(self._threads, len(chains)))]
        try:
            while futures:
                done, pending = wait(futures, timeout=0.1, return_when=FIRST_EXCEPTION)
                for future in done:
                    future.result()
                futures = list(pending)
                self._tick()
        finally:
            stop.set()
