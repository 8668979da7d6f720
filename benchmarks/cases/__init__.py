"""One module for each benchmark.

A module's docstring is its title and its method, as the page shows them, and `run(settings)` returns its
rows. It may name the `PEERS` that it needs, and draw its rows with `plot(rows, axes)`.
"""

from importlib import import_module
from types import ModuleType

NAMES = (
    "speed",
    "release",
    "layouts",
    "heuristics",
    "shrinkage",
    "cost",
    "cores",
    "memory",
    "scaling",
    "tall",
    "structured",
    "groups",
    "responses",
    "reading",
    "real",
    "real_structured",
    "hard",
    "pairs",
    "factors",
    "group_lasso",
    "units",
    "curves",
    "tails",
    "finemapping",
    "genotypes",
    "relatives",
    "biobank",
    "summary_loci",
    "summary_simulated",
    "summary_speed",
    "scan",
    "scan_annotations",
    "scan_workers",
    "scan_growth",
    "scan_kills",
    "prediction",
    "priors",
    "family_speed",
    "family_cost",
    "family_prediction",
    "binary_traits",
    "false_discoveries",
    "checks",
    "joint",
    "graph",
    "density",
    "mcycle",
    "measurement",
)


def case(name: str) -> ModuleType:
    """A benchmark's module."""
    return import_module(f"benchmarks.cases.{name}")
