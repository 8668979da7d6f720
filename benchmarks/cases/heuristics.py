"""What two heuristics are worth.

The processor time of converged default fits on one thread, with one heuristic switched off, over that with all of them
on: a ratio of sums over the same seeds. A ratio near 1 is within the seeds' noise.
"""

import time
from functools import cache
from unittest.mock import patch

from benchmarks.rows import Row
from benchmarks.settings import Settings
from benchmarks.structures import structured
from slabfit import constants

SWITCHES = {
    "Less effort for an easy support": ({"LEAST_EFFORT": 1.0}, "SymmetricMixture"),
    "Flips with the latent weights summed out": ({"FLIPS": 0.0}, "StudentT"),
}


def run(settings: Settings) -> list[Row]:
    @cache
    def seconds(name: str, **changes: float) -> tuple[float, bool]:
        problem = structured(name, settings.workload("W2"))
        with patch.dict(vars(constants), changes):
            problem.fit(settings, draws=20)
            start = time.process_time()
            converged = [problem.fit(settings, seed=seed).converged for seed in seeds]
        return (time.process_time() - start) / len(seeds), all(converged)

    rows, seeds = [], range(1, settings.repeats(4) + 1)
    for heuristic, (changes, name) in SWITCHES.items():
        (on, usual), (off, converged) = seconds(name), seconds(name, **changes)
        row = {"Heuristic": heuristic, "Data": name, "On (s)": on, "Off (s)": off, "Converged": usual and converged}
        rows.append(row | {"Ratio": off / on})
    return rows
