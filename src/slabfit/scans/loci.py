"""The jobs of `scan_summary`: a locus round each peak. The statistics are read in parts, and never held whole."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri_exp

from slabfit.api import Fit, fit_summary
from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.base.output import input_files
from slabfit.data.design.studies import split_by_study
from slabfit.data.design.summary.sizes import require_size, study_size
from slabfit.data.read.genotypes.opening import reading
from slabfit.data.read.genotypes.variants import Region, bare, chromosome_key
from slabfit.data.read.regions import named_regions
from slabfit.data.read.summary.columns import checked_columns
from slabfit.data.read.summary.statistics import Excerpt, builds, ids_in, likest_ids, open_statistics, statistics_parts
from slabfit.data.read.summary.traits import require_one_named_trait, require_one_trait
from slabfit.models.observations.summary.observation import SummaryStatistics
from slabfit.models.options import Options
from slabfit.priors import is_number
from slabfit.scans.linkage import linked_windows, peaks
from slabfit.scans.panel import Panel
from slabfit.scans.plan import Fitter, Job, ScanPlan, base_pairs, require_jobs, widened

Placer = Callable[[pd.DataFrame], pd.DataFrame]
"""From some statistics to their `chromosome` and `position` on the panel's genome build."""
SITE = ["chromosome", "position"]


@dataclass(frozen=True, eq=False)
class LocusFitter(Fitter):
    """What the jobs share: each study's arguments of `fit_summary`, with a `Panel` as its `ld`."""

    arguments: dict[str, dict[str, Any]]

    def fit(self, job: Job, options: Options) -> Fit:
        """The job's `data` are the statistics of each study that has any there."""
        given: dict[str, Any] = {
            "stats": job.data,
            "ld": {name: self.arguments[name]["ld"].window(job.region, job.stretch) for name in job.data},
        }
        for name in ("n", "panel", "columns", "prior_weights"):
            given[name] = {study: self.arguments[study][name] for study in job.data}
        if len(self.arguments) == 1:
            given = {name: next(iter(own.values())) for name, own in given.items()}
        own = {name: getattr(options, name) for name in SummaryStatistics.arguments}
        return fit_summary(region=job.region, **given, **own)


class _StudyReader:
    """One study's statistics, which are gone through in parts: once for the peaks, and once for the loci."""

    def __init__(self, stats: Any, ld: Panel, n: Any, columns: Any, prior_weights: Any, **_: Any) -> None:
        self._stats = stats
        self._columns = checked_columns(columns) | ({} if prior_weights is None else {"weight": prior_weights})
        self._reading, later = open_statistics(stats, self._columns, None)
        first = next(later)
        self._unread: Iterable[pd.DataFrame] | None = chain([first], later)
        if n is None:
            require_size(first)
        else:
            study_size(n)
        self._place = _placer(first, ld)

    def _parts(self) -> Iterable[pd.DataFrame]:
        parts = self._unread or statistics_parts(self._stats, self._columns)
        self._unread = None
        return parts

    def hits(self, threshold: float) -> pd.DataFrame:
        """The significant variants' `SITE` and `strength`."""
        least = _least_z(threshold)
        hits = pd.concat([part[_strength(part) > least] for part in self._parts()])
        require_one_named_trait(hits, self._reading.origin)
        return self._place(hits).assign(strength=_strength(hits))

    def excerpts(self, windows: list[list[Region]]) -> list[Excerpt | None]:
        """For each locus, from its windows. None for one that has no statistic."""
        excerpts = []
        for own in _rows(self._parts() if windows else (), self._place, windows):
            table = pd.concat(own) if own else None
            if table is not None:
                require_one_trait(table, self._reading.origin)
            excerpts.append(None if table is None else Excerpt(self._reading, table))
        return excerpts


def plan_loci(threshold: Any, window: Any, regions: Any, options: Options, **arguments: Any) -> ScanPlan:
    """The arguments are those of `scan_summary`, with a `Panel` for each `ld`."""
    if not (is_number(threshold) and 0 < threshold < 1):
        raise InputError(f"threshold must be a p-value between 0 and 1, such as 5e-8, not {threshold!r}.")
    reach = base_pairs(window)
    studies = split_by_study(arguments) or {"": arguments}
    readers = {name: _StudyReader(**own) for name, own in studies.items()}
    panels = {name: own["ld"] for name, own in studies.items()}
    if regions is None:
        sites = pd.concat([reader.hits(threshold) for reader in readers.values()])
        if lacking := int(sites[SITE].isna().any(axis="columns").sum()):
            warnings.warn(
                f"{lacking:,} of {len(sites):,} significant variants have no position, so no locus.", stacklevel=4
            )
        windows = loci(sites.dropna(), reach)
        joined = linked_windows(windows, sites.dropna(), reach, list(panels.values()), _least_z(threshold))
        parts = {str(_span(own)): own for own in joined}
        named = {name: _span(own) for name, own in parts.items()}
        if not named:
            warnings.warn(f"There is no locus: no placed variant has a p-value below {threshold:g}.", stacklevel=4)
        title = f"Loci within {reach:,} base pairs of a peak below p = {threshold:g}"
    else:
        named = named_regions(regions)
        parts = {name: [region] for name, region in named.items()}
        title = "Summary statistics in the given regions"
    require_jobs(len(named))
    found = list(named.values())
    # A worker holds the stretches of only two panels.
    stretches = next(iter(panels.values())).stretches(found) if len(panels) == 1 else found
    excerpts = {study: reader.excerpts(list(parts.values())) for study, reader in readers.items()}
    jobs = []
    for number, (name, region) in enumerate(named.items()):
        data = {study: own[number] for study, own in excerpts.items() if own[number] is not None}
        fault = None if data else f"The statistics have no variant in the region {region}."
        jobs.append(Job(name, None, region, stretches[number], data, fault))
    files = input_files(*(own["stats"] for own in studies.values()), regions)
    files += tuple(path for panel in panels.values() for path in panel.files)
    shared = {name: own | {"stats": None, "columns": checked_columns(own["columns"])} for name, own in studies.items()}
    return ScanPlan(title, jobs, LocusFitter(shared), files, {"stats": ScanPlan.ABSENT})


def loci(hits: pd.DataFrame, window: int) -> list[Region]:
    """A window round each hit that lies in no stronger peak's, merged where they overlap, in the genome's order."""
    found = []
    for _, own in hits.groupby(hits["chromosome"].map(bare).to_numpy()):
        name = str(own["chromosome"].iloc[0])
        merged: list[Region] = []
        for peak in sorted(peaks(own, window)["position"].astype(int)):
            locus = widened(Region(name, peak, peak), window)
            overlaps = merged and locus.ends[0] <= merged[-1].ends[1]
            merged.append(Region(name, merged.pop().start, locus.end) if overlaps else locus)
        found += merged
    return sorted(found, key=lambda locus: (not (key := chromosome_key(locus.chromosome)).isdecimal(), key.zfill(9)))


def _span(windows: list[Region]) -> Region:
    return Region(windows[0].chromosome, windows[0].start, windows[-1].end)


def _least_z(threshold: float) -> float:
    return float(-ndtri_exp(np.log(threshold) - np.log(2)))


def _strength(part: pd.DataFrame) -> Floats:
    """A p-value of 0 marks a peak too."""
    return part["z"].fillna(part["overflow"]).abs().to_numpy()


def _placer(first: pd.DataFrame, panel: Panel) -> Placer:
    """Positions are the statistics' own. Where they have none, or those of several builds, the panel decides."""
    placed = first[SITE].notna().all(axis="columns").any()
    if placed and len(builds(first)) == 1:
        return lambda part: part[SITE]
    with reading(panel.paths[0]):
        theirs = pd.concat([reader.variants()[SITE] for reader in panel.readers])
    if placed:
        sites = theirs["position"].dropna().unique()
        build = max(builds(first), key=lambda name: first[name].isin(sites).sum())
        return lambda part: part[["chromosome", build]].set_axis(SITE, axis="columns")
    # The alleles of one site may share its ID.
    theirs = theirs[~theirs.reset_index().duplicated().to_numpy()]
    theirs = theirs[~theirs.index.duplicated(keep=False)]
    column = likest_ids(first, theirs.index)
    if ids_in(first, column).isna().all():
        raise InputError("A scan needs each statistic's position or variant ID. Name their columns in columns=.")
    return lambda part: theirs.reindex(ids_in(part, column))


def _rows(parts: Iterable[pd.DataFrame], place: Placer, windows: list[list[Region]]) -> list[list[pd.DataFrame]]:
    """The statistics in each locus's windows, a part at a time."""
    rows = [[] for _ in windows]
    on = defaultdict(list)
    for number, own in enumerate(windows):
        on[chromosome_key(own[0].chromosome)] += [(number, *region.ends) for region in own]
    for part in parts:
        sites = place(part)
        positions = sites["position"].to_numpy(np.int64, na_value=0)
        for chromosome, at in sites.groupby(sites["chromosome"].to_numpy()).indices.items():
            at = at[np.argsort(positions[at], kind="stable")]
            ordered = positions[at]
            for number, start, end in on[chromosome_key(chromosome)]:
                if len(inside := at[np.searchsorted(ordered, start) : np.searchsorted(ordered, end, "right")]):
                    rows[number].append(part.iloc[np.sort(inside)])
    return rows
