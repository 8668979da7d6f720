"""The package's version."""

import hashlib
from functools import cache
from pathlib import Path

__version__ = "0.1.0"


@cache
def source_digest() -> str:
    """Changes with any line of the package, released or not."""
    home = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for name in sorted(path.relative_to(home).as_posix() for path in home.rglob("[!.]*.py")):
        digest.update(f"{name}\0{(home / name).read_text(encoding='utf-8')}\0".encode())
    return digest.hexdigest()[:12]
