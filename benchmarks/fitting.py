"""Fits of slabfit, timed and weighed."""

import copy
import multiprocessing
import re
import time
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_limits

import slabfit as sf
from benchmarks import release
from benchmarks.settings import CORES, Settings, Unavailable
from slabfit.base.arrays import Floats

STATUS = Path("/proc/self/status")


@dataclass(frozen=True)
class Problem:
    """What `sf.fit` is given, but for the sampler's options."""

    formula: str
    table: pd.DataFrame
    candidates: Any = None
    errors: Any = None

    @classmethod
    def plain(cls, x: np.ndarray, y: Floats, errors: Any = None) -> "Problem":
        """One response on a matrix of candidates."""
        return cls("y ~ .", pd.DataFrame({"y": y}), x, errors)

    def fit(self, settings: Settings, *, threads: int = 1, seed: int = 1, **options: Any) -> "sf.Fit":
        """Fit it. The benchmarks report `converged` themselves, so its warning is dropped."""
        options = {"max_time": settings.max_time, "progress": False} | options
        with warnings.catch_warnings(action="ignore", category=sf.ConvergenceWarning):
            return sf.fit(
                self.formula,
                self.table,
                candidates=self.candidates,
                errors=self.errors,
                threads=threads,
                seed=seed,
                **options,
            )

    def warm(self, settings: Settings) -> None:
        """Compile or load its kernels, by a short fit to a corner of its matrix."""
        corner = copy.copy(self.candidates[:200, :1100])
        replace(self, table=self.table.iloc[:200], candidates=corner).fit(settings, threads=CORES, draws=20)


@dataclass(frozen=True)
class Timing:
    """The wall seconds of a fit, or their median over seeds, and whether all converged."""

    seconds: float
    converged: bool


@dataclass(frozen=True)
class Footprint(Timing):
    """Sizes in GB: the candidates, the process at its peak, and the candidates plus what the fit added."""

    matrix: float
    peak: float
    used: float


def timed(problem: Problem, settings: Settings, *, seeds: int = 1, threads: int = CORES, **options: Any) -> Timing:
    """Time the whole call of `sf.fit`, once its kernels are loaded."""
    problem.warm(settings)
    seconds, converged = [], True
    with threadpool_limits(threads):
        for seed in range(1, seeds + 1):
            start = time.perf_counter()
            converged &= bool(problem.fit(settings, threads=threads, seed=seed, **options).converged)
            seconds.append(time.perf_counter() - start)
    return Timing(float(np.median(seconds)), converged)


def resident(field: str) -> float:
    """This process's `VmRSS` or `VmHWM`, in GB."""
    # Not getrusage: its peak starts from the parent's size.
    return int(re.search(rf"{field}:\s+(\d+) kB", STATUS.read_text())[1]) * 1024 / 1e9


def _weigh(make: Callable[[], Problem], settings: Settings, seeds: int) -> Footprint:
    problem = make()
    problem.warm(settings)
    before, matrix = resident("VmRSS"), problem.candidates.nbytes / 1e9
    timing = timed(problem, settings, seeds=seeds)
    peak = resident("VmHWM")
    return Footprint(timing.seconds, timing.converged, matrix, peak, matrix + peak - before)


def weighed(make: Callable[[], Problem], settings: Settings, seeds: int = 1) -> Footprint:
    """Make a problem and fit it in a fresh process."""
    if not STATUS.exists():
        raise Unavailable("peak memory is read from /proc, which only Linux has.")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_weigh, make, settings, seeds).result()


@cache
def _load_kernels() -> None:
    values = np.random.default_rng(0).standard_normal((1001, 100)).T
    with warnings.catch_warnings(action="ignore", category=sf.ConvergenceWarning):
        sf.fit(
            "y ~ .",
            {"y": values[:, 0]},
            candidates=values[:, 1:],
            draws=20,
            threads=1,
            seed=1,
            progress=False,
        )


def _warmed(work: Callable[..., Any], job: tuple) -> Any:
    _load_kernels()
    return work(*job)


def in_parallel(work: Callable[..., Any], jobs: Iterable[tuple]) -> list:
    """Call `work` on each tuple of arguments, in single-threaded processes, one to a core."""
    with parallel_config("loky", inner_max_num_threads=1):
        return Parallel(CORES, batch_size=1)(delayed(_warmed)(work, job) for job in jobs)


def in_release(work: Callable[..., Any], jobs: Iterable[tuple]) -> list:
    """As `in_parallel`, with the last release in the place of this code."""
    with release.processes(CORES, threads=1) as pool:
        return [future.result() for future in [pool.submit(_warmed, work, job) for job in jobs]]


def study(trial: Callable[..., dict], repeats: int, *arguments: Any) -> pd.DataFrame:
    """A row of `trial(rng, *arguments)` for each of `repeats` seeded generators."""
    return pd.DataFrame(in_parallel(trial, ((np.random.default_rng(k), *arguments) for k in range(repeats))))


def effects(fit: "sf.Fit") -> pd.DataFrame:
    """The candidates' rows of `fit.coef`, in the order of `fit.pip`."""
    return fit.coef.loc[fit.pip.index]


def coverage(estimates: pd.DataFrame, truth: Floats) -> float:
    """The share of the true non-zero effects that lie in their 95% intervals."""
    inside = (estimates["lower"].to_numpy() <= truth) & (truth <= estimates["upper"].to_numpy())
    return float(inside[truth != 0].mean())


def squared_error(estimates: pd.DataFrame, truth: Floats) -> float:
    """The summed squared error of the posterior means."""
    return float(np.sum((estimates["mean"].to_numpy() - truth) ** 2))
