"""One Markov chain, and running several on threads."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Executor, wait
from typing import Generic, TypeVar

import numpy as np

from slabfit.sampler import constants
from slabfit.sampler.engine.history import History, Ragged, join
from slabfit.sampler.engine.loop import Move, Repeat
from slabfit.sampler.engine.protocols import ChainState, FixedTuning
from slabfit.sampler.engine.tally import Tally

Own = TypeVar("Own", bound=ChainState)


class Chain(Generic[Own]):
    """A `ChainState`, and its history and tallies since the last `reset`."""

    def __init__(self, state: Own, rng: np.random.Generator) -> None:
        self.state = state
        self.rng = rng
        self.blocks = 0
        self.stride = 1

    def reset(self, tuning: FixedTuning, thinning: bool) -> None:
        """Forget the draws so far, and follow this tuning from now on."""
        self.blocks, self.history = 0, History(self.state.recorded, thinning)
        self.tallies = [Tally(plan) for plan in tuning.plans]
        self._loop = Repeat([*self.state.moves(tuning, self.tallies, self.history), *self.tallies])

    @property
    def moves(self) -> list[Move]:
        """All that a block can make."""
        return self._loop.with_parts()

    def advance(self, blocks: int) -> None:
        """Take so many blocks in one call of the compiled loop. `stride` becomes the number that suits the next."""
        began = time.perf_counter()
        self._loop.times = blocks
        self._loop.step(self.rng)
        self.stride = int(min(constants.TURN * blocks / (time.perf_counter() - began + 1e-9), 8 * self.stride)) or 1
        self.blocks += blocks
        self.history.collect()


def acceptances(chains: Sequence[Chain]) -> dict[str, tuple[int, int]]:
    """By kind of move: its proposals since the last `reset`, and how many of them changed the state."""
    counts: dict[str, tuple[int, int]] = {}
    for move in (move for chain in chains for move in chain.moves if move.tried):
        tried, accepted = counts.get(move.name, (0, 0))
        counts[move.name] = (tried + move.tried, accepted + move.accepted)
    return dict(sorted(counts.items()))


def pooled(chains: Sequence[Chain], most: int | None = None) -> list[Ragged]:
    """What the chains have recorded, chain after chain, with equally many draws of each."""
    count = min(most or 2**62, *(chain.history.count for chain in chains))
    return [join(parts) for parts in zip(*(chain.history.columns(count) for chain in chains), strict=True)]


class Runner:
    """Runs chains on a pool of threads. A chain's numbers depend only on how many blocks it takes."""

    def __init__(self, pool: Executor, threads: int, late: Callable[[], bool], tick: Callable[[], None]) -> None:
        self._pool = pool
        self.threads = threads
        self.late = late
        self._tick = tick

    def run(self, chains: Sequence[Chain], blocks: int) -> None:
        """Bring every chain to `blocks` blocks or, if time runs out, to at least one."""
        waiting = deque(chains)
        stop = threading.Event()

        def work() -> None:
            while not stop.is_set():
                try:
                    chain = waiting.popleft()
                except IndexError:
                    return
                if count := min(blocks - chain.blocks, int(not chain.blocks) if self.late() else chain.stride):
                    chain.advance(count)
                    waiting.append(chain)

        futures = [self._pool.submit(work) for _ in range(min(self.threads, len(chains)))]
        try:
            while futures:
                done, pending = wait(futures, timeout=0.1, return_when=FIRST_EXCEPTION)
                for future in done:
                    future.result()
                futures = list(pending)
                self._tick()
        finally:
            stop.set()
