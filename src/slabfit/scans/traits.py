"""The jobs of `scan`. The data and the covariates are read here, once for all."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from slabfit.api import Fit, fit
from slabfit.base.exceptions import InputError
from slabfit.base.output import input_files
from slabfit.data.design.intake import Call, chosen_columns, is_list
from slabfit.data.design.kinship.building import last_decomposition
from slabfit.data.formula.expression import CONSTANTS
from slabfit.data.formula.parse import parse
from slabfit.data.read import plink
from slabfit.data.read.covariates import Covariates, read_covariates
from slabfit.data.read.formats import as_table
from slabfit.data.read.genotypes.variants import Region
from slabfit.data.read.matching import INDEX, POSITION, id_columns, match_rows, turned
from slabfit.data.read.regions import named_regions
from slabfit.data.read.sources import ColumnChoice
from slabfit.data.read.table import Header, Table
from slabfit.data.read.totals import without_totals
from slabfit.data.read.traits import BED_NAMES, is_phenotype_bed, read_phenotype_bed
from slabfit.fitting.run import read_rows
from slabfit.models.kinship.default import with_relatives
from slabfit.models.observations.family import Family
from slabfit.models.options import Options
from slabfit.scans.panel import Panel
from slabfit.scans.plan import Fitter, Job, ScanPlan, base_pairs, require_jobs, widened
from slabfit.scans.relatives import as_received, files_of_k, may_have_k

TRAIT = "trait"
TRIES = 10


@dataclass(frozen=True, eq=False)
class TraitFitter(Fitter):
    """What the jobs share. Of the traits, `table` has only those that the call also uses by name."""

    formula: str
    table: Table
    candidates: Any
    covariates: Covariates | None
    recall_k: Callable[[], object] | None = None

    def fit(self, job: Job, options: Options) -> Fit:
        if self.recall_k is not None:
            self.recall_k()
        table, candidates = self._inputs(job)
        received = as_received(options)
        arguments = {name: getattr(received, name) for name in Family.arguments}
        return fit(self.formula, table, candidates=candidates, covariates=self.covariates, **arguments)

    def prepared(self, jobs: Sequence[Job], options: Options) -> Fitter:
        """K is decomposed for the samples of the first job that can be read."""
        for job in jobs[:TRIES] if may_have_k(options, self.candidates) else ():
            with suppress(InputError):
                design = read_rows(self.formula, *self._inputs(job), own := as_received(options), self.covariates)
                related = with_relatives(design, own).kinship is not None
                return replace(self, recall_k=last_decomposition()) if related else self
        return self

    def _inputs(self, job: Job) -> tuple[Table, Any]:
        table = self.table
        candidates = self.candidates
        if job.trait is not None:
            if isinstance(candidates, list):
                candidates = [name for name in candidates if name != job.trait]
            frame = table.frame.copy(deep=False)
            frame.insert(frame.shape[1], TRAIT, job.data)
            table = replace(table, frame=frame, header=Header([*table.header.names, TRAIT], table.header.origin))
        if isinstance(candidates, Panel):
            candidates = candidates.window(job.region, job.stretch)
        return table, candidates


def plan_traits(
    formula: str, data: Any, traits: Any, window: Any, regions: Any, candidates: Any, covariates: Any, options: Options
) -> ScanPlan:
    """The arguments are those of `scan`. What would fail every job alike is refused here."""
    call = Call(parse(formula, CONSTANTS), options.weights, options.columns, options.match, options.missing)
    panel = candidates if isinstance(candidates, Panel) else None
    _require_sense(call, traits, window, regions, panel)
    table, sites, default = _read(call, data, traits, panel)
    call = replace(call, formula=parse(formula, table.header))
    places = _trait_places(call, table, default if traits is None else traits, regions)
    named = [table.named(name).name for name in call.columns if not (places and name == TRAIT)]
    named += call.formula.removed
    if window is not None and sites is None:
        raise InputError(
            f"window needs each trait's position, and {table.header.origin} is no phenotype BED file, whose header "
            "opens with #chr, start, end and phenotype_id. Give one, or use regions."
        )
    joined = None
    if covariates is not None:
        joined = read_covariates(plink.decoded(table), covariates, call.match, [*call.labels, *call.formula.removed])
        named += joined.names
    shared = candidates
    if panel is not None:
        match_rows(table, panel.without_variants, call.match, None)
    elif isinstance(candidates, ColumnChoice) or is_list(candidates):
        named += (shared := [table.header.names[place] for place in chosen_columns(table.header, candidates)])
    elif isinstance(candidates, Path):
        shared = as_table(candidates, "the candidates", id_columns(call.match)[:1], id_columns(call.match))
    unused = places if default is None else range(len(table.header.names))
    common = _without(table, set(unused) - set(table.header.places(named)))
    if places and TRAIT in (*common.header.names, *(joined.names if joined else ())):
        raise InputError(
            f"In the formula, {TRAIT} stands for each of the traits, and a column has that name. Rename it."
        )
    files = (*input_files(data, covariates, regions), *(panel.files if panel else input_files(candidates)))
    files += files_of_k(options)
    jobs = _jobs(table, places, None if panel is None else sites, window, regions)
    if panel is not None:
        stretches = panel.stretches([job.region for job in jobs])
        jobs = [replace(job, stretch=stretch) for job, stretch in zip(jobs, stretches, strict=True)]
    return ScanPlan(formula, jobs, TraitFitter(formula, common, shared, joined), files, {"covariates": covariates})


def _require_sense(call: Call, traits: Any, window: Any, regions: Any, panel: Panel | None) -> None:
    if not call.formula.dots:
        raise InputError(f'A scan selects among candidates, so its formula needs a ".", as in "{TRAIT} ~ .".')
    if traits is not None and TRAIT not in call.columns:
        raise InputError(f'The formula must say {TRAIT} where each of the traits goes, as in "{TRAIT} ~ .".')
    if window is not None and regions is not None:
        raise InputError("window gives each trait a region of its own, so it cannot go with regions. Leave one out.")
    if panel is None and not (window is None and regions is None):
        raise InputError("window and regions choose among variants. Give a genotype file as the candidates.")


def _read(call: Call, data: Any, traits: Any, panel: Panel | None) -> tuple[Table, list[Region | None] | None, Any]:
    """The data with a row for each sample; each column's site, if it has them; and the traits, if all are."""
    ids = set() if panel is None else set(panel.readers[0].samples["IID"])
    key = "IID" if call.match in (None, POSITION, INDEX) else str(call.match)
    listed = map(str, traits) if isinstance(traits, list) else ()
    expected = [*BED_NAMES, *listed, *(name for name in call.formula.response_columns if name != TRAIT)]
    labels = [*call.labels, *id_columns(call.match), *BED_NAMES]
    table = as_table(data, "the data", expected, labels, plink.numbered_header(ids, "PHENO"))
    if is_phenotype_bed(table):
        return *read_phenotype_bed(table, key), ColumnChoice()
    if not table.has(key) and (upright := turned(table, ids, key, TRAIT)) is not table:
        return upright, None, ColumnChoice()
    return without_totals(table), None, None


def _trait_places(call: Call, table: Table, traits: Any, regions: Any) -> list[int]:
    """Empty if the formula names its own response."""
    if TRAIT not in call.columns or (traits is None and table.has(TRAIT)):
        if regions is None:
            raise InputError(f"There is only one fit to make. Give regions, or give traits and say {TRAIT} for them.")
        return []
    if traits is None:
        raise InputError(
            f"Say which columns of {table.header.origin} are the traits: a list of names or columns(...) in traits=, "
            "or --traits. Only in a phenotype BED file is each row one by default."
        )
    if isinstance(traits, ColumnChoice):
        # A range or a pattern never means the IDs, or a column that the call has another use for.
        taken = table.header.places([*id_columns(call.match), *(name for name in call.columns if name != TRAIT)])
        places = np.setdiff1d(chosen_columns(table.header, traits), taken).tolist()
    else:
        places = list(dict.fromkeys(table.header.place(name) for name in traits))
    if not places:
        raise InputError("traits is empty. Name at least one.")
    return places


def _without(table: Table, places: Collection[int]) -> Table:
    kept = np.delete(np.arange(len(table.header.names)), list(places))
    header = Header([table.header.names[place] for place in kept], table.header.origin)
    return replace(table, frame=table.frame.iloc[:, kept].copy(), header=header)


def _jobs(table: Table, places: list[int], sites: list[Region | None] | None, window: Any, regions: Any) -> list[Job]:
    traits = [Job(name := table.header.names[at], name, None, data=table.column(at).array) for at in places]
    if sites is not None:
        traits = [replace(job, site=sites[at]) for job, at in zip(traits, places, strict=True)]
    if window is not None:
        reach = base_pairs(window)
        unplaced = "It has no chromosome, start or end to put a window round."
        return [
            replace(job, region=widened(job.site, reach)) if job.site else replace(job, fault=unplaced)
            for job in traits
        ]
    if regions is None:
        return traits
    named = named_regions(regions)
    require_jobs(len(traits) * len(named))
    if not traits:
        return [Job(name, None, region) for name, region in named.items()]
    jobs = [replace(job, name=f"{job.name}@{name}", region=own) for job in traits for name, own in named.items()]
    _require_distinct(job.name for job in jobs)
    return jobs


def _require_distinct(names: Iterable[str]) -> None:
    ((name, count),) = Counter(names).most_common(1)
    if count > 1:
        raise InputError(f"Two jobs would be named {name!r}. Rename the trait or the region that has an @.")
