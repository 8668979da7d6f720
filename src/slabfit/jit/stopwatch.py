"""Timing a fit without its compilation."""

import sys
import time

from numba.core import event

from slabfit.jit.cache import cache_folder, note_compiled


class Stopwatch(event.Listener):
    """Inside a `with` block, times all but compilation, and can announce that with one line.

    Numba compiles under one lock, so its events come from one thread at a time.
    """

    def __init__(self, announce: bool) -> None:
        self._announce = announce
        self._depth = 0
        self._began = self._paused = time.monotonic()

    def __enter__(self) -> "Stopwatch":
        event.register("numba:compile", self)
        return self

    def __exit__(self, failure: type | None, *details: object) -> None:
        event.unregister("numba:compile", self)
        if failure is None:
            note_compiled()

    def seconds(self) -> float:
        """The time so far."""
        return (self._paused if self._depth else time.monotonic()) - self._began

    def on_start(self, event: event.Event) -> None:
        if self._announce:
            self._announce = False
            kept = "later runs reuse it" if cache_folder() else "set NUMBA_CACHE_DIR to keep it"
            print(f"slabfit: compiling the sampler, up to half a minute; {kept}.", file=sys.stderr, flush=True)
        if not self._depth:
            self._paused = time.monotonic()
        self._depth += 1

    def on_end(self, event: event.Event) -> None:
        if self._depth == 1:
            self._began += time.monotonic() - self._paused
        self._depth = max(self._depth - 1, 0)
