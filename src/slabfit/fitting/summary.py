"""Fitting summary statistics, once or again: statistics and correlations -> likelihood -> sampler -> result."""

import secrets
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from slabfit.base.blas import single_threaded_blas
from slabfit.base.exceptions import InputError
from slabfit.base.progress import progress_bar
from slabfit.data.design.locus import Locus, read_locus
from slabfit.fitting.run import warn_if_unsettled, workers
from slabfit.jit.stopwatch import Stopwatch
from slabfit.models.draws.posterior import Posterior
from slabfit.models.observations.summary.model import SummaryModel
from slabfit.models.observations.summary.noise import SummaryNoise
from slabfit.models.options import Options
from slabfit.priors import SpikeSlab
from slabfit.results.summary_result import SummaryResult
from slabfit.sampler.adapt.warmup import WarmUp
from slabfit.sampler.engine.run import Sample, sample

INPUTS = ("stats", "ld", "n", "panel", "region", "columns", "prior_weights")
OPTIONS = ("prior", "chains", "threads", "precision", "draws", "max_time", "seed", "progress")
MOST_CORRELATION = 1 - 1e-9


def fit_statistics(inputs: dict[str, Any], mismatch: Any, options: Options, locus: Locus | None) -> SummaryResult:
    """Read the `inputs`, unless their `locus` is given, and sample."""
    if mismatch not in (True, False):
        raise InputError(f"mismatch must be True or False, not {mismatch!r}.")
    if options.prior.groups is not None:
        raise InputError("A fit to summary statistics selects single variants. Leave out groups=, and use group_pip().")
    with single_threaded_blas():
        locus = locus or read_locus(*(inputs[name] for name in INPUTS))
    seed = secrets.randbits(32) if options.seed is None else options.seed
    with workers(options) as pool, Stopwatch(options.progress) as clock, progress_bar(options.progress) as report:
        model = SummaryModel(locus, bool(mismatch), options.prior, pool)
        warm_up = partial(WarmUp, model.fixed, None, options.precision)
        drawn = sample(model, warm_up, options, seed, pool, clock.seconds, model.label, report)
        posterior = _posterior(model, locus, drawn, options, seed, clock.seconds())
        result = SummaryResult(locus, replace(options, seed=seed), posterior)
        result.inputs = inputs
        result.checks()
    warn_if_unsettled(posterior, options)
    return result


def update(fit: SummaryResult, changes: dict[str, Any]) -> SummaryResult:
    """Keep the locus, unless the changes need it read again."""
    if unknown := [name for name in changes if name not in (*INPUTS, "mismatch", *OPTIONS)]:
        known = ", ".join((*INPUTS, "mismatch", *OPTIONS))
        raise InputError(f"update() has no argument {unknown[0]!r} for summary statistics. It takes: {known}.")
    given = {name: changes[name] for name in OPTIONS if name in changes}
    options = replace(fit.options, **given | {"prior": given.get("prior", fit.options.prior) or SpikeSlab()})
    mismatch = changes.get("mismatch", fit.noise.mismatch is not None)
    if fit.design.complete and changes.keys().isdisjoint(INPUTS):
        return fit_statistics(fit.inputs, mismatch, options, fit.design)
    inputs = fit.inputs | {name: changes[name] for name in INPUTS if name in changes}
    if not inputs.keys() >= {"stats", "ld"}:
        raise InputError(
            "This needs the statistics read again, and a loaded fit does not have the originals. Give update() both "
            "stats= and ld=, with any n=, panel=, region=, columns= and prior_weights=."
        )
    return fit_statistics(dict.fromkeys(INPUTS) | inputs, mismatch, options, None)


def _posterior(
    model: SummaryModel, locus: Locus, drawn: Sample, options: Options, seed: int, seconds: float
) -> Posterior:
    """Part the effects from the outliers, and put them in the user's units."""
    likelihood, p, n = model.likelihood, len(locus.candidates), locus.statistics["n"].to_numpy()
    theta = drawn.draws["coefficients"][0][:, :p]
    theta.data = theta.data / locus.sd[theta.indices]
    outliers = likelihood.outliers.copy()
    outliers[likelihood.doubtful] = drawn.pip[p:]
    expected = ((locus.scores - likelihood.errors) / np.sqrt(locus.size)).clip(-MOST_CORRELATION, MOST_CORRELATION)
    return Posterior(
        chains=options.chains,
        pip=drawn.pip[None, :p],
        pip_mcse=drawn.pip_mcse[None, :p],
        theta=theta,
        named=np.zeros((theta.shape[0], 1, 0)),
        named_names=(),
        nuisance=drawn.nuisance,
        ess={name: found.ess for name, found in drawn.diagnoses.items()},
        rhat={name: found.rhat for name, found in drawn.diagnoses.items()},
        terms=(),
        noise=(SummaryNoise(likelihood.mismatch, outliers, expected * np.sqrt((n - 2) / (1 - expected**2))),),
        response_scale=np.ones(1),
        candidate_scale=locus.sd,
        rate=None if model.slab.learns_rate else model.slab.rate,
        unsettled=tuple(drawn.unsettled),
        notes=tuple(model.notes),
        seed=seed,
        seconds=seconds,
        errors=(),
    )
