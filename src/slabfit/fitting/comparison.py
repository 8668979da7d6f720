"""Comparing fits by cross-validation."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats, Ints
from slabfit.base.blas import single_threaded_blas
from slabfit.base.exceptions import ConvergenceWarning, InputError
from slabfit.data.design.design import Design
from slabfit.data.design.rows import pick_rows
from slabfit.fitting import runner
from slabfit.fitting.folds import correlated_groups, nested, split
from slabfit.fitting.run import fit_design
from slabfit.models.draws.labels import require_count
from slabfit.models.options import Options
from slabfit.results.result import Result


def compare(
    fits: Mapping[str, Result],
    folds: int = 10,
    by: Any = None,
    *,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Compare fits of the same rows by how well they predict groups that they have not seen.

    Each fit is made again on each fold, selection included. A held-out group is scored by its joint log
    predictive density, with its random effects integrated out.

    Args:
        fits: By name.
        folds: The number of folds, or of groups if they are fewer.
        by: A column, or a label for each fitted row. By default the models' own groups; without any, single
            rows, or stretches of time if a model has all rows as one series.
        seed: Assigns the groups to folds.
        workers: How many refits run at a time, on threads. By default as many as the first fit has threads.
        scheduler: The address of a Dask cluster to run them on instead. The numbers are the same.

    Returns:
        A row for each fit, the best first: `elpd`, the sum of the scores; its `difference` from the best;
        that difference's standard error `se`; and `unconverged`, how many of its refits did not converge.

    Raises:
        InputError: The fits differ in their rows or responses, or a fold cannot be fitted.

    Warns:
        ConvergenceWarning: Some refits did not converge.
    """
    _require_comparable(fits)
    require_count("folds", folds, 2)
    require_count("seed", seed, 0)
    count = next(iter(fits.values())).options.cores if workers is None and scheduler is None else workers
    where = runner.Workers(count, scheduler, threads=True)
    group, fold = split(list(fits.values()), folds, by, seed)
    held = [np.flatnonzero(fold == number) for number in np.unique(fold)]
    tasks = [
        partial(_score, name, fit.samples, fit.observation.pinned(fit.options), out, group[out], _separate(fit, group))
        for name, fit in fits.items()
        for out in held
    ]
    results: list[Any] = [None] * len(tasks)
    with single_threaded_blas():
        runner.run(lambda task: task(), tasks, where, results.__setitem__)
    if any(isinstance(result, runner.Lost) for result in results):
        raise InputError(f"compare: a refit is missing. {runner.Lost.reason}")
    scores = np.concatenate([own for own, _ in results]).reshape(len(fits), -1)
    unconverged = np.reshape([not converged for _, converged in results], (len(fits), -1)).sum(axis=1)
    if unconverged.any():
        counts = ", ".join(f"{n} of {len(held)} for {name}" for name, n in zip(fits, unconverged, strict=True) if n)
        warnings.warn(f"Some refits have not converged: {counts}.", ConvergenceWarning, stacklevel=2)
    differences = scores - scores[scores.sum(axis=1).argmax()]
    table = {
        "elpd": scores.sum(axis=1),
        "difference": differences.sum(axis=1),
        "se": differences.std(axis=1, ddof=1) * np.sqrt(scores.shape[1]),
        "unconverged": unconverged,
    }
    return pd.DataFrame(table, pd.Index(list(fits), name="model")).sort_values("elpd", ascending=False)


def _require_comparable(fits: Any) -> None:
    if not (isinstance(fits, Mapping) and fits and all(isinstance(fit, Result) for fit in fits.values())):
        raise InputError('compare takes fits by name, such as {"plain": first, "serial": second}.')
    first_name, first = next(iter(fits.items()))
    for name, fit in fits.items():
        ours = first.samples.rows
        theirs = fit.samples.rows
        fit.samples.require_complete()
        if not ours.index.equals(theirs.index):
            raise InputError(
                f"{first_name!r} and {name!r} do not have the same rows in the same order ({len(ours):,} and "
                f"{len(theirs):,} rows). Fit both to the rows that both can use."
            )
        if first.observation.measure != fit.observation.measure:
            raise InputError(
                f"{first_name!r} is {first.family} and {name!r} is {fit.family}, whose scores are of different kinds: "
                "densities, probabilities, or partial likelihoods. Compare fits of one kind."
            )
        if not all(map(_same, first.observation.scored(ours), fit.observation.scored(theirs))):
            raise InputError(
                f"{first_name!r} and {name!r} have different responses, so cannot be compared. "
                "Give both the same response, transformed alike, and any strata and counts of rows alike."
            )


def _same(ours: Any, theirs: Any) -> bool:
    return ours is theirs or (ours is not None and theirs is not None and np.array_equal(ours, theirs, equal_nan=True))


def _separate(fit: Result, group: Ints) -> bool:
    """Whether correlated errors cross the groups, which must then be scored one at a time."""
    own = correlated_groups(fit)
    return own is not None and not nested(own, group)


def _score(name: str, design: Design, options: Options, out: Ints, group: Ints, separate: bool) -> tuple[Floats, bool]:
    """Refit without the rows `out`. Returns their groups' scores, and whether the refit converged."""
    try:
        trained = design.subset(np.setdiff1d(np.arange(len(design.rows)), out))
        rows = design.held_out(out, trained)
        refit = fit_design(trained, replace(options, threads=1, progress=False))
        parts = [np.flatnonzero(group == g) for g in np.unique(group)] if separate else [np.arange(len(out))]
        scores = [refit.observation.log_scores(refit, pick_rows(rows, part), group[part]) for part in parts]
    except InputError as error:
        raise InputError(f"compare: {name!r} cannot be refitted and scored on a fold. {error}") from error
    return np.concatenate(scores), refit.converged
