"""Writing a file whole or not at all."""

import os
import uuid
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from slabfit.exceptions import InputError


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Generator[Path]:
    """Yield a temporary path beside `path`, and move it there if the block finishes."""
    target = Path(path)
    partial = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        try:
            yield partial
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from error
