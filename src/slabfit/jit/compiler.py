"""Compiling a function on first use."""

import hashlib
import inspect
import os
import signal
import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager
from functools import cached_property, update_wrapper
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from slabfit.jit.cache import Cache
from slabfit.jit.fingerprints import constants_of, file_digest
from slabfit.jit.references import Pipeline

Function = TypeVar("Function", bound=Callable[..., Any])

REORDER = {"reassoc", "contract", "arcp", "nsz"}
"""Sums may be reordered, so that they vectorise."""
CHECKED = {"_nrt": True, "boundscheck": True} if os.environ.get("SLABFIT_CHECKED") == "1" else {}
"""With that variable, all compiled code counts references and checks every index."""
_COMPILER = [
    file_digest(str(Path(__file__).with_name(name))) for name in ("compiler.py", "lowering.py", "references.py")
]


@contextmanager
def _interrupt_afterwards() -> Generator[None]:
    """Hold back Ctrl-C until one function is compiled. LLVM calls back into Python, where an exception is lost."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    heard = []
    signal.signal(signal.SIGINT, lambda *arguments: heard.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if heard:
            handler(*heard[0])


class Kernel:
    """A function that is compiled on first use, and releases the GIL.

    It is copied into the kernels that call it. A call could otherwise go to either of two copies that order their
    sums differently, and a seed would give other last digits in the process that compiled it than in later ones.
    """

    def __init__(self, function: Any, **options: Any) -> None:
        update_wrapper(self, function)
        self._function = function
        self._options = options | CHECKED
        self._source = file_digest(inspect.getfile(function))

    @cached_property
    def fingerprint(self) -> str:
        """It changes whenever the compiled code could."""
        options = {name: sorted(value) if isinstance(value, set) else value for name, value in self._options.items()}
        function = self._function
        place = (function.__module__, function.__qualname__, function.__code__.co_firstlineno)
        parts = (_COMPILER, self._source, place, options, constants_of(function))
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def dispatcher(self, key: str, **options: Any) -> Any:
        """Numba's own object, with a cache that `key` tells from any other of this function."""
        usual: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
        made: Any = numba.njit(**usual, **self._options, **options, pipeline_class=Pipeline)(self._function)
        made.compile = _interrupt_afterwards()(made.compile)
        if self._source is not None:
            made._cache = Cache(lambda: self.fingerprint + key)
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
    """A kernel that makes, keeps and returns no array. It compiles and runs faster: see `references.py`."""
    return cast(Function, Kernel(function, fastmath=REORDER, _nrt=False))


def finite_kernel(function: Function) -> Function:
    """A lean kernel that never meets an infinity or a NaN, which lets maxima vectorise too."""
    return cast(Function, Kernel(function, fastmath=True, _nrt=False))
