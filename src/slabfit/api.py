"""The one call: table -> formula -> model -> sampler -> fit."""

import secrets
import warnings
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from slabfit.blas import single_threaded_blas
from slabfit.design.design import Design, build_design
from slabfit.errors.protocols import ErrorModel
from slabfit.exceptions import ConvergenceWarning
from slabfit.kernels.compiler import Stopwatch
from slabfit.model.choice import choose_model
from slabfit.model.copies import without_copies
from slabfit.model.outcome import posterior_of
from slabfit.options import Options
from slabfit.priors import Gaussian, InverseWishart, MeasurementPrior, SpikeSlab
from slabfit.progress import progress_bar
from slabfit.results.fit import Fit
from slabfit.sampler.run import sample


def fit(
    formula: str,
    data: Any,
    *,
    candidates: Any = None,
    match: str | None = None,
    errors: ErrorModel | Sequence[ErrorModel] | None = None,
    prior: SpikeSlab | None = None,
    term_priors: Mapping[str, Gaussian | InverseWishart | MeasurementPrior] | None = None,
    weights: str | None = None,
    missing: str = "impute",
    standardize: bool = True,
    chains: int = 4,
    threads: int | None = None,
    precision: float = 0.01,
    draws: int | None = None,
    max_time: float = 600.0,
    seed: int | None = None,
    progress: bool = True,
) -> Fit:
    """Compute the posterior of a spike-and-slab regression.

    Args:
        formula: Such as `"y ~ . + age + s(dose) + (1 + week | patient)"`, where `.` stands for the candidates.
        data: A pandas or polars frame, a dict of columns, or a file's path.
        candidates: What `.` stands for: column names, `columns(...)`, or a matrix (a frame, an array, a memory
            map, a sparse matrix, or the path of a table or a PLINK `.bed`). By default, every column that the
            call uses nowhere else.
        match: The ID column by which separate candidates line up with `data`, or `"index"` or `"position"`.
        errors: One error model or a list. By default `Normal()`, unless the residuals show heavy tails or skew:
            then `StudentT(df, centre="mean")` with the `df` that suits them. For several responses, `Unstructured()`.
        prior: The prior on the candidates. By default `SpikeSlab()`.
        term_priors: By name: `Gaussian` for a named term (flat by default), `InverseWishart` for a grouping
            column, `MeasurementPrior` for a covariate in `me()`.
        weights: The name of a column. Row i has its variance divided by its weight.
        missing: For empty candidate cells: `"impute"` them from the columns most like their own, `"drop"` the
            row, or `"raise"`.
        standardize: Apply the slab to candidates of unit variance and a response of unit spread, so that no result
            depends on units. Either way, default priors follow the response's spread, and results are in the
            user's units.
        chains: The number of Markov chains.
        threads: The number of threads; all cores by default. The result does not depend on it.
        precision: Sample until every inclusion probability has a Monte Carlo standard error below this, and
            every nuisance parameter has an effective size of 400 and an R-hat below 1.01 (`size` and `rate`: 100
            and 1.05).
        draws: Keep this many draws in each chain instead.
        max_time: Stop after this many seconds of set-up, warm-up and sampling, not counting compilation.
        seed: The same seed gives the same numbers, unless `max_time` ends the run.
        progress: Show a bar on a terminal or in a notebook.

    Returns:
        The posterior.

    Raises:
        InputError: The data, the formula or an argument cannot be used.

    Warns:
        ConvergenceWarning: The run ended with something unsettled.
    """
    given: dict[str, Any] = {
        "errors": errors,
        "term_priors": term_priors,
        "prior": SpikeSlab() if prior is None else prior,
    }
    options = Options(
        **given,
        weights=weights,
        missing=missing,
        match=match,
        standardize=standardize,
        chains=chains,
        threads=threads,
        precision=precision,
        draws=draws,
        max_time=max_time,
        seed=seed,
        progress=progress,
    )
    result = fit_design(design_for(formula, data, candidates, options), options)
    result.inputs = {"data": data, "candidates": candidates}
    result.checks()  # Now, because the candidates are not copied, and the caller may go on to change them.
    return result


def design_for(formula: str, data: Any, candidates: Any, options: Options) -> Design:
    """Read and check the data."""
    with single_threaded_blas():
        return build_design(
            formula,
            data,
            candidates=candidates,
            match=options.match,
            missing=options.missing,
            weights=options.weights,
            uses=options.columns,
            by=tuple(model.groups for model in options.errors if model.groups),
            threads=options.cores,
        )


def fit_design(design: Design, options: Options) -> Fit:
    """Sample the posterior of a checked design."""
    seed = secrets.randbits(32) if options.seed is None else options.seed
    with (
        workers(options) as pool,
        Stopwatch(options.progress) as clock,
        progress_bar(options.progress) as report,
    ):
        counted = without_copies(design)
        model, found = choose_model(counted, options, pool, lambda: clock.seconds() > options.max_time)
        model.notes += counted.notes[len(design.notes) :]
        drawn = sample(
            model,
            found,
            options,
            seed,
            pool,
            clock.seconds,
            lambda unit: _label(design, unit, options),
            report,
        )
        posterior = posterior_of(model, drawn, options.chains, seed, clock.seconds())
    if posterior.unsettled:
        late = posterior.seconds > options.max_time
        cause = f"max_time={options.max_time:g} seconds" if late else f"draws={options.draws}"
        details = " ".join(posterior.unsettled[:5])
        warnings.warn(f"The fit has not converged within {cause}. {details}", ConvergenceWarning, stacklevel=3)
    return Fit(design, replace(options, seed=seed), posterior)


@contextmanager
def workers(options: Options) -> Generator[Executor]:
    """A pool of threads, with BLAS kept from starting its own."""
    pool = ThreadPoolExecutor(options.cores, thread_name_prefix="slabfit")
    with single_threaded_blas():
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


def _label(design: Design, unit: int, options: Options) -> str:
    response, column = divmod(unit, len(design.candidates))
    alone = len(design.responses) == 1 or options.prior.shared
    return design.candidates[column] + ("" if alone else f" on {design.responses[response]}")
