"""Writing a file whole or not at all, and never over an input."""

import os
import shutil
import signal
import threading
import uuid
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from slabfit.base.exceptions import InputError

SAVED_FIT = "fit.slabfit"
"""In a command's folder of results."""
SPREADSHEET_FORMULA = r"\s*[=+@-]|[\t\r]"
"""A spreadsheet would compute a cell that starts so."""
_SETS = {".bed": (".bim", ".fam"), ".pgen": (".pvar", ".psam"), ".bgen": (".sample",)}


def input_files(*inputs: Any) -> tuple[Path, ...]:
    """The files behind some arguments: paths, opened genotypes, the rest of a genotype set, and memory maps."""
    lists = [
        value if isinstance(value, list | tuple) else getattr(type(value), "files", None) and value.files
        for value in inputs
    ]
    given = [path for own in lists for path in own or ()] + [
        getattr(value, "filename", None) if hasattr(value, "flush") else value for value in inputs
    ]
    paths = [Path(value).expanduser().absolute() for value in given if isinstance(value, str | os.PathLike)]
    return (*paths, *(path.with_suffix(suffix) for path in paths for suffix in _SETS.get(path.suffix.lower(), ())))


def require_no_input(target: Path, inputs: Iterable[Path]) -> None:
    """Refuse a target that is one of the `inputs`, under any name."""
    if target.exists() and any(path.exists() and path.samefile(target) for path in inputs):
        raise InputError(f"Writing {target} would overwrite an input. Choose another name.")


@contextmanager
def atomic(path: str | os.PathLike[str], inputs: Iterable[Path] = ()) -> Generator[Path]:
    """Yield a temporary path beside `path`, and put it there if the block finishes."""
    target = Path(path).expanduser()
    try:
        require_no_input(target, inputs)
        if target.exists() and not target.is_file():
            yield target  # A pipe or a device takes the bytes as they come.
            return
        target = Path(os.path.realpath(target))
        partial = target.with_name(f".{uuid.uuid4().hex}{Path(path).suffix}")
        with unwinding_on_sigterm():
            try:
                if target.exists():
                    partial.touch(0o600)
                yield partial
                _replace(target, partial)
            finally:
                partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _replace(target: Path, partial: Path) -> None:
    if target.exists():
        if target.stat().st_nlink > 1:
            shutil.copyfile(partial, target)  # Renaming would part the file from its other names.
            return
        shutil.copymode(target, partial)
    partial.replace(target)


class _Terminated(BaseException):
    """SIGTERM arrived."""


@contextmanager
def unwinding_on_sigterm() -> Generator[None]:
    """Let the block's `finally` clauses run before SIGTERM ends the process. A program's own handler stays."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def unwind(*_: object) -> None:
        raise _Terminated

    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    except _Terminated:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
        # A container's first process does not die of a signal that it leaves to the default.
        raise SystemExit(128 + signal.SIGTERM) from None
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
