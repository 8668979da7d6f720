"""Reading the data, and sampling: table -> formula -> model -> sampler -> result."""

import secrets
import threading
import warnings
from collections.abc import Generator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from slabfit.base.blas import single_threaded_blas
from slabfit.base.exceptions import ConvergenceWarning
from slabfit.base.progress import progress_bar
from slabfit.data.design.design import Design, build_design
from slabfit.fitting.outcome import posterior_of
from slabfit.jit.cache import compile_until
from slabfit.jit.stopwatch import Stopwatch
from slabfit.models.assembly import Assembly
from slabfit.models.copies import with_copied_groups, without_copies
from slabfit.models.draws.posterior import Posterior
from slabfit.models.kinship.default import with_relatives
from slabfit.models.observations.choice import choose_family
from slabfit.models.observations.gaussian.choice import choose_model
from slabfit.models.options import Options
from slabfit.results.result import Result
from slabfit.sampler.adapt.warmup import WarmUp
from slabfit.sampler.engine.run import sample


def design_for(formula: str, data: Any, candidates: Any, options: Options, covariates: Any = None) -> Design:
    """Read and check the data."""
    with single_threaded_blas():
        return build_design(
            formula,
            data,
            candidates=candidates,
            covariates=covariates,
            match=options.match,
            missing=options.missing,
            weights=options.weights,
            uses=options.columns,
            by=tuple(model.groups for model in options.errors if model.groups),
            family=options.family,
            threads=options.cores,
        )


def fit_design(design: Design, options: Options) -> Result:
    """Sample the posterior of a checked design."""
    design = with_relatives(design, options)
    seed = secrets.randbits(32) if options.seed is None else options.seed
    with (
        workers(options) as pool,
        Stopwatch(options.progress) as clock,
        progress_bar(options.progress) as report,
    ):
        family = choose_family(design, options.family, options.event, options.errors)
        counted = design if family else without_copies(design)
        model, found = choose_model(counted, options, pool, lambda: clock.seconds() > options.max_time)
        model.notes += counted.notes[len(design.notes) :]
        drawn = sample(
            model,
            partial(WarmUp, model.fixed, found, options.precision),
            options,
            seed,
            pool,
            clock.seconds,
            lambda unit: _label(model, unit),
            report,
        )
        posterior = posterior_of(model, drawn, options.chains, seed, clock.seconds())
        if counted is not design and design.groups:
            posterior = replace(posterior, terms=with_copied_groups(design, posterior.terms))
    warn_if_unsettled(posterior, options)
    return Result(design, replace(options, seed=seed), posterior)


def warn_if_unsettled(posterior: Posterior, options: Options) -> None:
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
    pool = ThreadPoolExecutor(options.cores, "slabfit", initializer=compile_until, initargs=(abandoned,))
    with single_threaded_blas():
        try:
            yield pool
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)


def _label(model: Assembly, unit: int) -> str:
    design, leaders = model.setting.design, model.columns.transform.leaders
    response, group = divmod(unit, len(leaders))
    alone = model.slab.width == len(design.responses)
    return str(model.units.name(int(leaders[group]), design.candidates)) + (
        "" if alone else f" on {design.responses[response]}"
    )
