"""Fits of slabfit, timed and weighed."""

import multiprocessing
import re
import time
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_limits

import slabfit as sf
from benchmarks.settings import CORES, Settings, Unavailable
from benchmarks.warm_up import load_kernels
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
    load_kernels()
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
    load_kernels()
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


def cpu_timed(problem: Problem, settings: Settings, seeds: int = 1, **options: Any) -> Timing:
    """Likewise in processor seconds, on one thread."""
    load_kernels()
    seconds = []
    converged = True
    for seed in range(1, seeds + 1):
        start = time.process_time()
        converged &= bool(problem.fit(settings, seed=seed, **options).converged)
        seconds.append(time.process_time() - start)
    return Timing(float(np.median(seconds)), converged)


def _warmed(work: Callable[..., Any], job: tuple) -> Any:
    load_kernels()
    return work(*job)


def in_parallel(work: Callable[..., Any], jobs: Iterable[tuple]) -> list:
    """Call `work` on each tuple of arguments, in single-threaded processes, one to a core."""
    with parallel_config("loky", inner_max_num_threads=1):
        return Parallel(CORES, batch_size=1)(delayed(_warmed)(work, job) for job in jobs)


def study(trial: Callable[..., dict], repeats: int, *arguments: Any) -> pd.DataFrame:
    """A row of `trial(rng, *arguments)` for each of `repeats` seeded generators."""
    return pd.DataFrame(in_parallel(trial, ((np.random.default_rng(k), *arguments) for k in range(repeats))))
