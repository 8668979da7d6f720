"""How a fit's time and memory grow with its size."""

from dataclasses import replace

import numpy as np

from benchmarks.fitting import Footprint
from benchmarks.rows import Row, at_most
from benchmarks.workloads import Workload


def taller(workload: Workload, factor: int) -> Workload:
    """More rows, with effects smaller in step with their standard errors, so the posterior is as hard."""
    low, high = np.array(workload.effects) / np.sqrt(factor)
    return replace(workload, n=factor * workload.n, effects=(low, high))


def growth(change: str, small: Footprint, large: Footprint, limit: float) -> list[Row]:
    """A row for the time and a row for the memory."""
    converged = small.converged and large.converged
    figures = {"Seconds": (small.seconds, large.seconds), "GB": (small.used, large.used)}
    return [
        {"Case": change, "Unit": unit, "W2": before, "Ten times": after, "Converged": converged}
        | {"Ratio": after / before}
        | at_most(after / before, limit, converged)
        for unit, (before, after) in figures.items()
    ]
