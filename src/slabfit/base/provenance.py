"""What made the results in a folder, so that none is ever resumed by, or mixed with, other work."""

import json
import os
from collections.abc import Generator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from slabfit.base.exceptions import InputError
from slabfit.base.output import atomic
from slabfit.base.version import __version__, source_digest
from slabfit.base.wording import listing

NUMERICAL = ("numba", "numpy", "scipy")
"""The libraries whose release can change what a seed gives."""


@cache
def running_code() -> str:
    """Names the code that is running. It changes with any line of the package, released or not."""
    libraries = ", ".join(f"{name} {version(name)}" for name in NUMERICAL)
    return f"slabfit {__version__} ({source_digest()}), {libraries}"


def read_manifest(path: Path) -> dict[str, Any] | None:
    """What `write_manifest` wrote, or None if there is no such file."""
    try:
        found = json.loads(path.read_text(encoding="utf-8"))
        return {**found, "code": str(found["code"]), "settings": dict(found["settings"])}
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged, or slabfit did not write it. Choose another folder.") from None


def write_manifest(path: Path, settings: Mapping[str, Any], **more: Any) -> None:
    """Make its folder, and say what fills it. `settings` are JSON values that decide the results."""
    _make(path.parent)
    with atomic(path) as partial:
        partial.write_text(json.dumps({"code": running_code(), "settings": settings, **more}), encoding="utf-8")


@contextmanager
def held(folder: Path) -> Generator[None]:
    """Make a folder, and keep other runs out of it where the system has locks. A killed run leaves no lock."""
    _make(folder)
    with ExitStack() as stack:
        with suppress(ImportError, OSError):
            import fcntl

            stack.callback(os.close, opened := os.open(folder, os.O_RDONLY))
            try:
                fcntl.flock(opened, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(
                    f"Another run is writing to {folder}. Wait for it, or choose another folder."
                ) from None
        yield


def _make(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Choose another.") from error


def require_same(manifest: Mapping[str, Any], settings: Mapping[str, Any], holds: str) -> None:
    """Refuse a folder of other code or settings. `holds` starts the message, as in "out holds a scan"."""
    remedy = "Choose another folder, or delete that one to start again."
    if manifest["code"] != running_code():
        raise InputError(f"{holds} made by other code: {manifest['code']}. This is {running_code()}. {remedy}")
    theirs = manifest["settings"]
    if other := [name for name in {**settings, **theirs} if settings.get(name) != theirs.get(name)]:
        raise InputError(f"{holds} of other data or options. What differs: {listing(other, 8)}. {remedy}")
