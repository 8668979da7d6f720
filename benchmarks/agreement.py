"""Whether a default fit converges, and whether another seed gives the same probabilities."""

import time

import numpy as np

from benchmarks.fitting import Problem
from benchmarks.rows import Row, tally, target
from benchmarks.settings import CORES, Settings

# Without it, a probability near 0 or 1 that neither run saw move would be judged by an error of nothing.
ERROR_FLOOR = 0.001


def _fit(problem: Problem, settings: Settings, seed: int) -> tuple:
    start = time.perf_counter()
    fit = problem.fit(settings, seed=seed, threads=CORES)
    return time.perf_counter() - start, bool(fit.converged), fit.pip.to_numpy(), fit.pip_mcse.to_numpy()


def agreement(name: str, problem: Problem, settings: Settings) -> Row:
    """Fit with two seeds."""
    fits = [_fit(problem, settings, seed) for seed in (1, 2)]
    seconds, converged, pips, errors = zip(*fits, strict=True)
    difference = np.abs(pips[0] - pips[1])
    score = np.max(difference / np.maximum(np.hypot(*errors), ERROR_FLOOR))
    return {
        "Data": name,
        "Rows": len(problem.table),
        "Candidates": len(difference),
        "Seconds": max(seconds),
        "Converged": tally(converged),
        "Largest difference": difference.max(),
        "In standard errors": score,
    } | target("both converge; ≤ 5", all(converged) and score <= 5)
