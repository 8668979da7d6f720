"""Compiled code on disk. A cache that is damaged, or cannot be written, costs only the time to compile again."""

import hashlib
import os
import pickle
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target

from slabfit.base.version import source_digest

_HERE = Path(__file__).parent
_CHECKSUM_BYTES = 32
_thread = threading.local()


@cache
def cache_folder() -> Path | None:
    """The first writable place for code that is compiled with these libraries, for this processor."""
    user = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for base in filter(None, (os.environ.get("NUMBA_CACHE_DIR"), _HERE / "__pycache__", user)):
        folder = Path(base, "slabfit", _platform())
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError:
            continue
        return folder
    return None


def _platform() -> str:
    processor = cpu_target.target_context.codegen().magic_tuple()
    return _digest(repr((processor, sys.version, numba.__version__, np.__version__)))[:16]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def has_compiled() -> bool:
    """Whether a fit by this very version of the package has left its compiled code here."""
    folder = cache_folder()
    return folder is not None and (folder / f"{source_digest()}.used").exists()


@cache
def note_compiled() -> None:
    """A fit has run to its end."""
    if (folder := cache_folder()) is not None:
        with suppress(OSError):
            (folder / f"{source_digest()}.used").touch()


def compile_until(abandoned: threading.Event) -> None:
    """Once the event is set, this thread starts to compile nothing more. Only the main thread hears Ctrl-C."""
    _thread.abandoned = abandoned


class Cache(NullCache):
    """One function's code: a file for each signature, which starts with its checksum.

    Numba's own cache sees changes to one source file alone, and runs whatever it finds.
    """

    def __init__(self, fingerprint: Callable[[], str]) -> None:
        self._fingerprint = fingerprint

    def _path(self, signature: Any) -> Path | None:
        folder = cache_folder()
        if folder is None:
            return None
        arguments = [_describe_type(kind) for kind in getattr(signature, "args", signature)]
        return folder / f"{_digest(repr((self._fingerprint(), arguments)))[:32]}.code"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if hasattr(_thread, "abandoned") and _thread.abandoned.is_set():
            raise KeyboardInterrupt
        path = self._path(sig)
        if path is None:
            return None
        try:
            content = path.read_bytes()
        except OSError:
            return None
        checksum = content[:_CHECKSUM_BYTES]
        code = content[_CHECKSUM_BYTES:]
        if checksum != _checksum(path, code):
            return None
        target_context.refresh()
        return CompileResult._rebuild(target_context, *pickle.loads(code))

    def save_overload(self, sig: Any, cres: Any) -> None:
        path = self._path(sig)
        if path is None or cres.library.has_dynamic_globals:
            return
        code = serialize.dumps(cres._reduce())
        partial = path.with_name(f".{uuid.uuid4().hex}")
        try:
            partial.write_bytes(_checksum(path, code) + code)
            partial.replace(path)
        except OSError:
            with suppress(OSError):
                partial.unlink()


def _checksum(path: Path, code: bytes) -> bytes:
    """It covers the name too, so that no file can stand in for another."""
    return hashlib.sha256(path.name.encode() + code).digest()


def _describe_type(kind: Any) -> str:
    """Numba's name for a named tuple leaves out its fields."""
    if isinstance(kind, types.BaseNamedTuple):
        return f"{kind.instance_class.__module__}.{kind} {kind.fields} {[_describe_type(own) for own in kind.types]}"
    return str(kind)
