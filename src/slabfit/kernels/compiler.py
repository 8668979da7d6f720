"""Compiling functions once, keeping the result, and saying so while it happens."""

import hashlib
import inspect
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache, cached_property, update_wrapper
from pathlib import Path
from types import CodeType
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache, NullCache

Function = TypeVar("Function", bound=Callable[..., Any])

_HERE = Path(__file__).parent
REORDER = {"reassoc", "contract", "arcp", "nsz"}
"""Sums may be reordered, so that they vectorise."""


@cache
def _cache_folder() -> Path | None:
    """The first writable place for compiled code."""
    user = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for base in filter(None, (os.environ.get("NUMBA_CACHE_DIR"), _HERE / "__pycache__", user)):
        folder = Path(base, "slabfit")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError:
            continue
        return folder
    return None


def has_compiled() -> bool:
    """Whether an earlier run left compiled code."""
    return (folder := _cache_folder()) is not None and any(folder.iterdir())


@cache
def _digest(path: str) -> str | None:
    """Of a source file, as it was when first asked for: on import, and not later, when it may have been replaced."""
    return hashlib.sha256(Path(path).read_bytes()).hexdigest() if Path(path).is_file() else None


_COMPILER = [_digest(str(_HERE / name)) for name in ("compiler.py", "lowering.py")]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _ingredients(function: Any) -> Iterator[str]:
    """The fingerprints of the kernels that a function calls, and the constants that it reads."""
    for value in map(function.__globals__.get, _names(function.__code__)):
        if isinstance(value, Kernel):
            yield value.fingerprint
        elif isinstance(value, int | float | tuple):
            yield repr(value)


class _Cache(NullCache):
    """Numba's cache, in a folder named after all that the code depends on. Its own stamp is of one file alone."""

    def __init__(self, function: Any, key: Callable[[], str]) -> None:
        self._function, self._key = function, key

    @cached_property
    def _inner(self) -> Any:
        config: Any = numba.config
        if (folder := _cache_folder()) is None:
            return NullCache()
        outer, config.CACHE_DIR = config.CACHE_DIR, str(folder / hashlib.sha256(self._key().encode()).hexdigest()[:16])
        try:
            return FunctionCache(self._function)
        finally:
            config.CACHE_DIR = outer

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        return self._inner.load_overload(sig, target_context)

    def save_overload(self, sig: Any, cres: Any) -> None:
        self._inner.save_overload(sig, cres)


class Kernel:
    """A function that is compiled on first use, and releases the GIL.

    It is copied into the kernels that call it. A call could otherwise go to either of two copies that order their
    sums differently, and a seed would give other last digits in the process that compiled it than in later ones.
    """

    def __init__(self, function: Any, **options: Any) -> None:
        update_wrapper(self, function)
        self._function, self._options, self._source = function, options, _digest(inspect.getfile(function))

    @cached_property
    def fingerprint(self) -> str:
        """It changes whenever the compiled code could."""
        options = {name: sorted(value) if isinstance(value, set) else value for name, value in self._options.items()}
        parts = (_COMPILER, self._source, self._function.__qualname__, options, *_ingredients(self._function))
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def dispatcher(self, key: str, **options: Any) -> Any:
        """Numba's own object, with a cache that `key` tells from any other of this function."""
        usual: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
        made: Any = numba.njit(**usual, **self._options, **options)(self._function)
        if self._source is not None:
            made._cache = _Cache(self._function, lambda: self.fingerprint + key)
        return made

    @cached_property
    def _inner(self) -> Any:
        return self.dispatcher("inner", forceinline=True, no_cpython_wrapper=True)

    @cached_property
    def _outer(self) -> Any:
        return self.dispatcher("outer")

    @property
    def _numba_type_(self) -> Any:
        return self._inner._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        return self._outer(*arguments)


def kernel(function: Function) -> Function:
    """Compile a function, for Python or for other compiled code."""
    return cast(Function, Kernel(function, fastmath=REORDER, _nrt=True))


def lean_kernel(function: Function) -> Function:
    """A kernel that makes, keeps and returns no array. It counts no references, so it compiles and runs faster."""
    return cast(Function, Kernel(function, fastmath=REORDER, _nrt=False))


def finite_kernel(function: Function) -> Function:
    """A lean kernel that never meets an infinity or a NaN, which lets maxima vectorise too."""
    return cast(Function, Kernel(function, fastmath=True, _nrt=False))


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
