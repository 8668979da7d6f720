"""Compiling the kernels once, and saying so while it happens."""

import hashlib
import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_HERE = Path(__file__).parent
_REORDER = {"reassoc", "contract", "arcp", "nsz"}


@cache
def _cache_folder() -> str | None:
    """The first writable place for compiled code, named after the source of all the kernels.

    Numba stamps each kernel with its own file alone, so it would keep code whose callee has changed.
    """
    source = b"".join(path.read_bytes() for path in sorted(_HERE.glob("*.py")))
    name = f"slabfit-{hashlib.sha256(source).hexdigest()[:16]}"
    user = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for base in filter(None, (os.environ.get("NUMBA_CACHE_DIR"), _HERE / "__pycache__", user)):
        folder = Path(base, name)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError:
            continue
        return str(folder)
    return None


def _compile(function: Function, nogil: bool = True, **options: Any) -> Function:
    """Every kernel is copied into those that call it.

    A call could go to either of two copies that order their sums differently: the callee's own in the process that
    compiled it, and the caller's in later ones. A seed would then give other last digits.
    """
    folder = _cache_folder()
    config: Any = numba.config
    outer, config.CACHE_DIR = config.CACHE_DIR, folder or ""
    try:
        decorate = numba.njit(cache=folder is not None, nogil=nogil, error_model="numpy", forceinline=True, **options)
        return cast(Function, decorate(function))
    finally:
        config.CACHE_DIR = outer


def kernel(function: Function) -> Function:
    """Compile a function that releases the GIL. Sums may be reordered, so that they vectorise."""
    return _compile(function, fastmath=_REORDER)


def brief_kernel(function: Function) -> Function:
    """A kernel that keeps the GIL, because handing it over would take longer than the work."""
    return _compile(function, nogil=False, fastmath=_REORDER)


def finite_kernel(function: Function) -> Function:
    """A kernel that never meets an infinity or a NaN, which lets maxima vectorise too."""
    return _compile(function, fastmath=True)


class Stopwatch(event.Listener):
    """Inside a `with` block, times all but compilation, and can announce that with one line.

    Numba compiles under one lock, so its events come from one thread at a time.
    """

    def __init__(self, announce: bool) -> None:
        self._announce, self._depth = announce, 0
        self._began = self._paused = time.monotonic()

    def __enter__(self) -> "Stopwatch":
        event.register("numba:compile", self)
        return self

    def __exit__(self, *failure: object) -> None:
        event.unregister("numba:compile", self)

    def seconds(self) -> float:
        """The time so far."""
        return (self._paused if self._depth else time.monotonic()) - self._began

    def on_start(self, event: event.Event) -> None:
        if self._announce:
            self._announce = False
            kept = "later runs reuse it" if _cache_folder() else "set NUMBA_CACHE_DIR to keep it"
            print(f"slabfit: compiling the sampler, up to half a minute; {kept}.", file=sys.stderr, flush=True)
        if not self._depth:
            self._paused = time.monotonic()
        self._depth += 1

    def on_end(self, event: event.Event) -> None:
        if self._depth == 1:
            self._began += time.monotonic() - self._paused
        self._depth = max(self._depth - 1, 0)
