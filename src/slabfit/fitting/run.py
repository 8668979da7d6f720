"""The one driver: inputs -> design -> observation -> sampler -> result."""

import secrets
import threading
import warnings
from collections.abc import Generator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any

from slabfit.base.blas import single_threaded_blas
from slabfit.base.exceptions import ConvergenceWarning
from slabfit.base.progress import progress_bar
from slabfit.data.design.design import Design
from slabfit.data.design.problem import Problem
from slabfit.jit.cache import compile_until
from slabfit.jit.stopwatch import Stopwatch
from slabfit.models.draws.posterior import Posterior, Run
from slabfit.models.observations.family import Family
from slabfit.models.observations.protocol import Observation
from slabfit.models.observations.registry import choose_observation, named_family
from slabfit.models.options import Options
from slabfit.results.result import Result
from slabfit.sampler.adapt.warmup import WarmUp
from slabfit.sampler.engine.run import sample

SPARE_THREADS = ContextVar("spare threads", default=1)
"""How many a fit may take if it turns out long. The runner of many fits sets it."""


def read(kind: type[Observation], inputs: dict[str, Any], options: Options) -> Problem:
    """Read and check the data of a kind of observation."""
    return kind.read(inputs, options, named_family(options))


def read_rows(formula: str, data: Any, candidates: Any, options: Options, covariates: Any = None) -> Design:
    """`read`, from the arguments of `fit`."""
    inputs = {"formula": formula, "data": data, "candidates": candidates, "covariates": covariates}
    return Family.read(inputs, options, named_family(options))


def fit_inputs(design: Problem, inputs: dict[str, Any], options: Options) -> Result:
    """As `fit_design`, for a user's call. The result keeps the `inputs` that gave the design."""
    first = fit_design(design, options)
    result = Result(first.design, first.options, *first.observation.completed(first, _posterior))
    result.inputs = inputs
    result.checks()  # Now, because the candidates are not copied, and the caller may go on to change them.
    _warn_if_unsettled(result.posterior, options)
    return result


def fit_design(design: Problem, options: Options) -> Result:
    """Sample the posterior of a checked design."""
    observation, notes = choose_observation(design, options)
    return _posterior(observation, observation.prepared(design, options), options, notes)


def _posterior(observation: Observation, design: Problem, options: Options, notes: tuple[str, ...] = ()) -> Result:
    seed = secrets.randbits(32) if options.seed is None else options.seed
    observation, posterior = observation.solved(design, options, seed) or _drawn(observation, design, options, seed)
    posterior = replace(posterior, notes=notes + posterior.notes)
    return Result(design, replace(options, seed=seed), observation, posterior)


def _drawn(observation: Observation, design: Problem, options: Options, seed: int) -> tuple[Observation, Posterior]:
    with (
        workers(options) as pool,
        Stopwatch(options.progress) as clock,
        progress_bar(options.progress) as report,
    ):
        target = observation.target(design, options, pool, lambda: clock.seconds() > options.max_time)
        warm_up = partial(WarmUp, target.fixed, target.findings, options.precision)
        drawn = sample(target, warm_up, options, seed, pool, clock.seconds, target.label, report, SPARE_THREADS.get())
        return target.conclude(drawn, Run(options.chains, seed, clock.seconds()))


def _warn_if_unsettled(posterior: Posterior, options: Options) -> None:
    """At the user's call, which is three frames up."""
    if posterior.unsettled:
        late = posterior.seconds > options.max_time
        cause = f"max_time={options.max_time:g} seconds" if late else f"draws={options.draws}"
        details = " ".join(posterior.unsettled[:5])
        warnings.warn(f"The fit has not converged within {cause}. {details}", ConvergenceWarning, stacklevel=4)


@contextmanager
def workers(options: Options) -> Generator[Executor]:
    """A pool of threads, with BLAS kept from starting its own."""
    abandoned = threading.Event()
    threads = max(options.cores, min(SPARE_THREADS.get(), options.chains))
    pool = ThreadPoolExecutor(threads, "slabfit", initializer=compile_until, initargs=(abandoned,))
    with single_threaded_blas():
        try:
            yield pool
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)
