"""One module for each benchmark.

A module's docstring is its title and its method, as the page shows them, and `run(settings)` returns its
rows. It may name the `PEERS` that it needs, and draw its rows with `plot(rows, axes)`.
"""

from importlib import import_module
from types import ModuleType

NAMES = (
    "tables",
    "speed",
    "memory",
    "structured",
    "units",
    "curves",
    "classes",
    "treatment",
    "finemapping",
    "relatives",
    "summary_simulated",
    "summary_large",
    "colocalisation",
    "ancestries",
    "scan",
    "scan_annotations",
    "scan_workers",
    "prediction",
    "family_speed",
    "family_prediction",
    "false_discoveries",
    "checks",
)


def case(name: str) -> ModuleType:
    """A benchmark's module."""
    return import_module(f"benchmarks.cases.{name}")
