"""What each heuristic is worth.

The processor time of converged default fits on one thread, with one heuristic switched off, over that with all of them
on: a ratio of sums over the same seeds. A ratio near 1 is within the seeds' noise. "Ten responses" has 2,000
shuffled candidates in blocks correlated 0.9. The responses come in pairs that have ten effects in common and errors
correlated 0.7. Its fits have `precision=0.02`.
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

TEN = "Ten responses"
SWITCHES = {
    "Scoring all candidates on the way to a restart": ({"LOOKS": 0}, "riboflavin"),
    "Less effort for an easy support": ({"LEAST_EFFORT": 1.0}, "SymmetricMixture"),
    "Flips with the latent weights summed out": ({"FLIPS": 0.0}, "StudentT"),
    "Moving a large support in parts": ({"ONE_BLOCK": 10**6}, TEN),
    "More visitors beside many sure members": ({"MOST_BOOST": 1.0}, TEN),
    "Keeping stand-ins in one part": ({"CLOSE": 2.0}, TEN),
    "Sharing chances between coupled responses": ({"COUPLED": 2.0}, TEN),
}


def _problem(name: str, settings: Settings) -> Problem:
    if name in datasets.FILES:
        return Problem.plain(*datasets.regression(name, settings))
    if name != TEN:
        return structured(name, settings.workload("W2"))
    workload = replace(settings.workload("W2"), p=settings.shape(0, 2000)[1])
    x, rng = workloads.matrix(workload)
    pairs = [
        workloads.signal(rng, x, workload)[:, None] + workloads.equicorrelated(rng, len(x), 2, 0.7) for _ in range(5)
    ]
    table = pd.DataFrame(np.hstack(pairs)).add_prefix("y")
    return Problem(f"{' + '.join(table)} ~ .", table, np.asfortranarray(x[:, rng.permutation(workload.p)]))


def run(settings: Settings) -> list[Row]:
    @cache
    def seconds(name: str, **changes: float) -> tuple[float, bool]:
        problem = _problem(name, settings)
        with patch.dict(vars(constants), changes):
            problem.fit(settings, draws=20)
            start = time.process_time()
            converged = [
                problem.fit(settings, seed=seed, precision=0.01 + 0.01 * (name == TEN)).converged for seed in seeds
            ]
        return (time.process_time() - start) / len(seeds), all(converged)

    rows, seeds = [], range(1, settings.repeats(4) + 1)
    for heuristic, (changes, name) in SWITCHES.items():
        (on, usual), (off, converged) = seconds(name), seconds(name, **changes)
        row = {"Heuristic": heuristic, "Data": name, "On (s)": on, "Off (s)": off, "Converged": usual and converged}
        rows.append(row | {"Ratio": off / on})
    return rows
