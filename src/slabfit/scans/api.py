"""The calls that scan."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from slabfit.base.exceptions import InputError
from slabfit.base.memory import available_cores
from slabfit.base.progress import Counter
from slabfit.base.wording import suggestion
from slabfit.data.design.intake import is_list
from slabfit.data.read.formats import as_table
from slabfit.data.read.genotypes.opening import is_genotypes, is_prefix
from slabfit.data.read.genotypes.readers import library
from slabfit.data.read.genotypes.variants import Region
from slabfit.data.read.sources import ColumnChoice
from slabfit.fitting.runner import Workers
from slabfit.models.observations.family import Family
from slabfit.models.observations.registry import named_family
from slabfit.models.observations.summary.observation import SummaryStatistics
from slabfit.models.options import Options
from slabfit.priors import SpikeSlab
from slabfit.scans.calls import located
from slabfit.scans.layout import DISTANCE
from slabfit.scans.panel import Panel
from slabfit.scans.relatives import for_sending
from slabfit.scans.result import Scan


def scan(
    formula: str,
    data: Any,
    *,
    traits: Any = None,
    window: int | None = None,
    regions: Any = None,
    candidates: Any = None,
    covariates: Any = None,
    maf: float = 0,
    variants: Any = None,
    annotations: Any = None,
    out: str | os.PathLike[str] | None = None,
    keep_data: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool | Counter = True,
    **options: Any,
) -> Scan:
    """Make a fit for each trait, each region, or each trait in each region.

    Args:
        formula: As for `fit`, with `trait` standing for each of the traits, as in `"rank_normal(trait) ~ ."`.
        data: As for `fit`, or a phenotype BED file: `#chr`, `start`, `end`, `phenotype_id`, then the samples.
        traits: Their names, or `columns(...)`. By default each row of a phenotype BED file.
        window: Fit each trait to the variants within this many base pairs of its position.
        regions: A BED file, or a list such as `["1:32000000-34000000"]`. Every trait is fitted in each.
        candidates: As for `fit`, like `covariates`. By default the columns that are no traits and have no other use.
        maf: As for `genotypes`, like `variants`.
        annotations: A table or a path by variant, of numbers or yes and no; `"distance"`, from the trait's position; or
            a list of these. The scan learns prior weights from all its jobs' signals, and fits each again under them.
        out: A folder for the tables. A scan that was stopped resumes from it, and `load` reads it. With a larger
            `max_time`, its unconverged jobs are fitted again.
        keep_data: Copy the data that are given in memory into `out`, so that a loaded scan can fit a job again.
        workers: The number of local processes. By default one for each core.
        scheduler: The address of a Dask cluster to run on instead, whose workers can read the genotype files.
        progress: Show a bar; or a function to call with the number of finished jobs and the number of all.
        **options: The other arguments of `fit`, for each job. By default a job has one thread, and more if it
            takes long. Its seed comes from `seed` and its name, so its numbers depend on no worker and no restart.

    Returns:
        The results. A job that cannot be fitted has an `error` there, and does not stop the others.

    Raises:
        InputError: The data or an argument cannot be used, or `out` holds a scan of other data, options or code.

    Warns:
        ConvergenceWarning: Some jobs did not converge.
    """
    checked = _options("scan", options, Family.arguments)
    named_family(checked)
    if is_genotypes(candidates):
        candidates = Panel.of(candidates, maf, variants)
    elif maf or variants is not None:
        raise InputError("maf and variants choose among genotypes. Give their file as the candidates.")
    if not isinstance(traits, Iterable | ColumnChoice | None):
        raise InputError(f"traits must be a list of names or columns(...), not {traits!r}.")
    call = {
        "formula": formula,
        "data": located(data),
        "traits": [traits] if isinstance(traits, str) else _listed(traits),
        "window": window,
        "regions": _regions(regions),
        "candidates": _listed(candidates) if is_list(candidates) else located(candidates),
        "covariates": located(covariates),
        "options": for_sending(checked),
    }
    call |= _annotations(annotations, checked)
    return _run("scan", call, out, keep_data, _workers(workers, scheduler, options.get("threads")), progress)


def scan_summary(
    stats: Any,
    ld: Any,
    *,
    threshold: float = 5e-8,
    window: int = 500_000,
    regions: Any = None,
    n: Any = None,
    panel: int | Mapping[str, int] | None = None,
    mismatch: bool = True,
    columns: Mapping[str, Any] | None = None,
    prior_weights: str | Mapping[str, str] | None = None,
    annotations: Any = None,
    out: str | os.PathLike[str] | None = None,
    keep_data: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool | Counter = True,
    **options: Any,
) -> Scan:
    """Fine-map every locus of an association study.

    Args:
        stats: A frame or a file, as for `fit_summary`. Without positions, the variants take the panel's, by ID.
            For several studies it is a dict, as `ld` is, and a peak in any of them makes a locus.
        ld: A reference panel's genotypes: a path, a path for each chromosome, or `genotypes(...)`.
        threshold: A peak has a p-value below this, and lies outside the window of every stronger one.
        window: A locus reaches this many base pairs to either side of its peak. Loci that overlap are merged.
        regions: A BED file or a list, to fit instead of loci round peaks.
        n: As for `fit_summary`, like `panel`, `mismatch`, `columns` and `prior_weights`.
        annotations: Tables or paths, as for `scan`.
        out: As for `scan`, like `keep_data`, `workers`, `scheduler` and `progress`. It also gets `score.tsv`.
        **options: The other arguments of `fit_summary`, for each job, as for `scan`.

    Returns:
        The results, with a job for each locus.

    Raises:
        InputError: The data or an argument cannot be used, or `out` holds a scan of other data, options or code.

    Warns:
        ConvergenceWarning: Some jobs did not converge.
    """
    checked = _options("scan_summary", options | {"mismatch": mismatch}, SummaryStatistics.arguments)
    panels = {name: _panel(own) for name, own in ld.items()} if isinstance(ld, dict) else _panel(ld)
    call = {"stats": located(stats), "ld": panels, "threshold": threshold, "window": window}
    call |= {"regions": _regions(regions), "n": n, "panel": panel, "columns": columns}
    call |= {"prior_weights": prior_weights, "options": checked}
    call |= _annotations(annotations, checked, prior_weights)
    return _run("scan_summary", call, out, keep_data, _workers(workers, scheduler, options.get("threads")), progress)


def _panel(ld: Any) -> Panel:
    if not (is_genotypes(ld) or is_prefix(ld)):
        raise InputError("A scan needs a reference panel's genotypes as ld. For one locus's matrix, use fit_summary.")
    return Panel.of(ld)


def _options(function: str, given: dict[str, Any], known: Any) -> Options:
    for name in given.keys() - set(known):
        hint = suggestion(name, [*known, "regions", "traits", "workers", "window", "annotations"]) or ""
        raise InputError(f"{function} has no argument {name!r}. {hint}".strip())
    defaults: dict[str, Any] = {"prior": SpikeSlab(), "threads": 1}
    return Options(**given | {name: value for name, value in defaults.items() if given.get(name) is None})


def _annotations(given: Any, options: Options, prior_weights: Any = None) -> dict[str, Any]:
    """The argument, if there is one, as a list of `DISTANCE`, paths and frames."""
    sources = list(given) if isinstance(given, list | tuple) else [given]
    if given is None or not sources:
        return {}
    if options.prior.weights or prior_weights is not None:
        raise InputError(
            "annotations learns the prior weights, so it cannot go with given ones. Give their logarithm as an "
            "annotation, and the scan learns how far to trust them."
        )
    if options.prior.groups is not None:
        raise InputError("annotations weights single variants, so it cannot go with groups. Leave one out.")
    return {"annotations": [_annotation(source) for source in sources]}


def _annotation(source: Any) -> Any:
    if isinstance(source, str) and source == DISTANCE:
        return source
    if isinstance(source, str | os.PathLike):
        return located(source)
    if isinstance(source, pd.Series):
        return source.to_frame("annotation" if source.name is None else source.name)
    return as_table(source, "the annotations").frame


def _workers(count: int | None, scheduler: str | None, threads: int | None) -> Workers:
    """`threads` is as the user gave it."""
    if count is None and scheduler is None:
        count = max(available_cores() // (threads or 1), 1)
    return Workers(count, scheduler, lend=threads is None)


def _run(kind: str, call: dict[str, Any], out: Any, keep_data: bool, workers: Workers, progress: Any) -> Scan:
    library("pyarrow", "a scan's tables", "parquet")
    from slabfit.scans.running import run_scan

    return run_scan(kind, call, out, bool(keep_data), workers, progress)


def _listed(names: Any) -> Any:
    if isinstance(names, ColumnChoice | None):
        return names
    return sorted(names, key=str) if isinstance(names, set | frozenset) else list(names)


def _regions(given: Any) -> Any:
    """Text is a file's name, unless it is a region and no file."""
    if (
        isinstance(given, str)
        and not os.path.isfile(os.path.expanduser(given))
        and not Path(given).suffix.lstrip(".0123456789")
    ):
        return [given]
    if isinstance(given, Region) or (
        isinstance(given, tuple) and len(given) == 3 and not isinstance(given[1], str | tuple)
    ):
        return [given]
    plain = isinstance(given, str | os.PathLike | Mapping | pd.DataFrame) or not isinstance(given, Iterable)
    return located(given) if plain else _listed(given)
