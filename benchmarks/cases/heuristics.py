"""What the heuristics are worth.

The processor time of converged default fits on one thread, with one heuristic switched off, over that with all of them
on: a ratio of sums over the same seeds. A fit without a heuristic is stopped after four times the slowest fit with it,
and the ratio is then a lower bound.

The six responses are those of [the benchmark of ten](#responses), with W2's columns shuffled. The rare events are 500
among 5,000 rows. The other data are those of [the structured models](#structured), [the hard posteriors](#hard) and
[the real data](#real). The teams' moves and the search for pairs are not here, since tests fail without them.
"""

import time
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np

from benchmarks import datasets
from benchmarks.cases import hard, responses
from benchmarks.fitting import Problem, in_parallel
from benchmarks.outcomes import rare_events
from benchmarks.rows import Row
from benchmarks.settings import Settings
from benchmarks.structures import structured
from slabfit.sampler import constants
from slabfit.sampler.adapt.warmup import WarmUp
from slabfit.sampler.surrogate import fitting

PATIENCE = 4
Switch = Callable[[], AbstractContextManager]


def _set(**changes: float) -> Switch:
    return partial(patch.dict, vars(constants), changes)


def _every_row(excesses: np.ndarray, *_: object) -> np.ndarray:
    return np.arange(excesses.shape[1])


@contextmanager
def _all_rows_hard() -> Generator[None]:
    with _set(GOOD_ACCEPTANCE=2.0)(), patch.object(fitting, "hard_rows", _every_row):
        yield


SWITCHES: dict[str, dict[str, Switch]] = {
    "Six responses": {
        "Keeping stand-ins in one part": _set(LIKELY=2.0),
        "More visitors for a large support": _set(MOST_BOOST=1.0),
    },
    "nci60_krt18": {"Starting again with a better tuning": _set(FAR=np.inf)},
    "Rare events": {"The surrogate": _all_rows_hard},
    "SymmetricMixture": {"Less effort for an easy support": _set(LEAST_EFFORT=1.0)},
    "StudentT": {
        "Flips with the latent weights summed out": _set(LEAST_FLIP_SHARE=1e-9, FLIP_SHARE=0.0, URGENT_FLIP_SHARE=1e-9)
    },
    "The trap": {
        "Moving a chain that is far below the best": partial(patch.object, WarmUp, "_rescue", lambda _: False)
    },
}


def _problem(name: str, settings: Settings) -> tuple[Problem, dict]:
    rng, workload = np.random.default_rng(0), settings.workload("W2")
    if name == "Six responses":
        problem = responses.several(workload, 6)
        return replace(problem, candidates=np.asfortranarray(problem.candidates[:, rng.permutation(workload.p)])), {}
    if name == "The trap":
        return hard.trap(rng)
    if name == "Rare events":
        return rare_events(*settings.shape(5000, 1000), 0.1)[1], {}
    real = name in datasets.FILES
    return Problem.plain(*datasets.regression(name, settings)) if real else structured(name, workload), {}


def _rows(name: str, settings: Settings) -> list[Row]:
    (problem, options), rows = _problem(name, settings), []
    problem.fit(settings, draws=20, **options)

    def runs(switch: Switch, most: float) -> tuple[np.ndarray, bool]:
        ends, converged = [time.process_time()], True
        with switch():
            for seed in range(1, settings.repeats(3) + 1):
                converged &= problem.fit(settings, seed=seed, max_time=most, **options).converged
                ends.append(time.process_time())
        return np.diff(ends), converged

    on, converged = runs(nullcontext, settings.max_time)
    for heuristic, switch in SWITCHES[name].items():
        off, settled = runs(switch, min(PATIENCE * on.max(), settings.max_time))
        ratio = off.sum() / on.sum()
        row = {"Heuristic": heuristic, "Data": name, "On (s)": on.mean(), "Converged": converged, "Off (s)": off.mean()}
        rows.append(row | {"Ratio": ratio if settled else f"> {ratio:.2g}"})
    return rows


def run(settings: Settings) -> list[Row]:
    return [row for rows in in_parallel(_rows, ((name, settings) for name in SWITCHES)) for row in rows]
