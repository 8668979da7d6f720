"""Results on disk: a JSON file for each benchmark, with what it was measured on."""

import json
import os
import platform
import re
import subprocess
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.rows import Row
from benchmarks.settings import Settings
from slabfit.base.output import atomic

RESULTS = Path(__file__).parent / "results"
PACKAGES = ("slabfit", "numpy", "scipy", "numba", "pandas", "scikit-learn")


def _hardware() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    processor = model[1] if model else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, {memory:.0f} GiB, {platform.system()}"


def _commit() -> str:
    command = ["git", "rev-parse", "--short", "HEAD"]
    return subprocess.run(command, cwd=RESULTS.parent, capture_output=True, text=True).stdout.strip()


def context(settings: Settings, peers: dict[str, str]) -> dict[str, Any]:
    """When and on what a benchmark is about to run."""
    return {
        "date": date.today().isoformat(),
        "commit": _commit(),
        "hardware": _hardware(),
        "versions": {"Python": platform.python_version()} | {name: version(name) for name in PACKAGES},
        "peers": peers,
        "max_time": settings.max_time,
        "share": settings.share,
    }


def plain(rows: list[Row]) -> list[Row]:
    """The rows with Python's own scalars, floats rounded to five digits."""

    def cell(value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, float):
            return float(f"{value:.5g}") if np.isfinite(value) else None
        return value

    return [{key: cell(value) for key, value in row.items()} for row in rows]


def save(name: str, result: dict[str, Any]) -> None:
    """Replace a benchmark's stored result."""
    RESULTS.mkdir(exist_ok=True)
    with atomic(RESULTS / f"{name}.json") as path:
        path.write_text(json.dumps(result, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def load(name: str) -> dict[str, Any] | None:
    """A benchmark's stored result, if it has one."""
    path = RESULTS / f"{name}.json"
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else None
