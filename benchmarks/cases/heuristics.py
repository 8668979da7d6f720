"""What each heuristic is worth.

The processor time of converged default fits on one thread, with one heuristic switched off, over that with all of them
on: a ratio of sums over the same seeds. A ratio near 1 is within the seeds' noise. "Many weak effects" has two
responses with errors correlated 0.7, and 40 effects in common among 2,000 shuffled candidates in blocks
correlated 0.9. Its fits have `precision=0.03`.
"""

import time
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks import datasets, workloads
from benchmarks.fitting import Problem
from benchmarks.rows import Row
from benchmarks.settings import Settings
from benchmarks.structures import structured
from slabfit import constants

WEAK = "Many weak effects"
SWITCHES = {
    "Scoring all candidates on the way to a restart": ({"LOOKS": 0}, "riboflavin"),
    "Less effort for an easy support": ({"LEAST_EFFORT": 1.0}, "SymmetricMixture"),
    "Flips with the latent weights summed out": ({"FLIPS": 0.0}, "StudentT"),
    "Moving a large support in parts": ({"ONE_BLOCK": 10**6}, WEAK),
    "More visitors beside many sure members": ({"MOST_BOOST": 1.0}, WEAK),
    "Keeping stand-ins in one part": ({"CLOSE": 2.0}, WEAK),
    "Sharing chances between coupled responses": ({"COUPLED": 2.0}, WEAK),
}


def _problem(name: str, settings: Settings) -> Problem:
    if name in datasets.FILES:
        return Problem.plain(*datasets.regression(name, settings))
    if name != WEAK:
        return structured(name, settings.workload("W2"))
    n, p = settings.shape(600, 2000)
    x, rng = workloads.matrix(replace(settings.workload("W2"), n=n, p=p))
    x = np.asfortranarray(x[:, rng.permutation(p)])
    y = (x[:, : p // 50] @ rng.laplace(0, 0.4, p // 50))[:, None] + workloads.equicorrelated(rng, n, 2, 0.7)
    return Problem("a + b ~ .", pd.DataFrame(y, columns=["a", "b"]), x)


def run(settings: Settings) -> list[Row]:
    @cache
    def seconds(name: str, **changes: float) -> tuple[float, bool]:
        problem = _problem(name, settings)
        with patch.dict(vars(constants), changes):
            problem.fit(settings, draws=20)
            start = time.process_time()
            converged = [
                problem.fit(settings, seed=seed, precision=0.01 + 0.02 * (name == WEAK)).converged for seed in seeds
            ]
        return (time.process_time() - start) / len(seeds), all(converged)

    rows, seeds = [], range(1, settings.repeats(6) + 1)
    for heuristic, (changes, name) in SWITCHES.items():
        (on, usual), (off, converged) = seconds(name), seconds(name, **changes)
        row = {"Heuristic": heuristic, "Data": name, "On (s)": on, "Off (s)": off, "Converged": usual and converged}
        rows.append(row | {"Ratio": off / on})
    return rows
