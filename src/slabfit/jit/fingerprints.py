"""Everything that a function's compiled code depends on, as text."""

import hashlib
import inspect
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np


@cache
def file_digest(path: str) -> str | None:
    """Of a source file, as it was when first asked for: on import, and not later, when it may have been replaced."""
    if not Path(path).is_file():
        return None
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def constants_of(function: Any) -> list[str]:
    """What Numba freezes into a function: the globals that it names, its closure and its default arguments."""
    names = list(dict.fromkeys(_names(function.__code__)))
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    values += function.__defaults__ or ()
    return [_describe(value, names, ()) for value in values]


def _names(code: CodeType) -> Iterator[str]:
    """Of globals and of attributes alike."""
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _describe(value: Any, names: list[str], within: tuple[ModuleType, ...]) -> str:
    """The same in every process. A module stands for those of its attributes that are among `names`."""
    if isinstance(value, ModuleType):
        if value in within:
            return value.__name__
        members = [vars(value)[name] for name in names if name in vars(value)]
        return repr([_describe(member, names, (*within, value)) for member in members])
    if isinstance(value, np.ndarray):
        return f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
    if isinstance(value, tuple):
        return repr([*getattr(value, "_fields", ()), *(_describe(item, names, within) for item in value)])
    if isinstance(value, int | float | complex | str | bytes | np.generic | None):
        return repr(value)
    if hasattr(type(value), "fingerprint"):
        return value.fingerprint
    if isinstance(value, type):
        return f"{value.__qualname__} {getattr(value, '_fields', ())}"
    # Numba's own kinds of function, such as intrinsics, wrap a Python one.
    inner = inspect.unwrap(value)
    if inner is not value and inspect.isfunction(inner):
        return f"{inner.__qualname__} {file_digest(inspect.getfile(inner))}"
    return getattr(value, "__name__", type(value).__name__)
