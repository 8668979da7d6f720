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
from slabfit.scans.panel import Panel
from slabfit.scans.plan import Fitter, Job, ScanPlan, base_pairs, require_jobs, widened

Placer = Callable[[pd.DataFrame], pd.DataFrame]
"""From some statistics to their `chromosome` and `position` on the panel's genome build."""
SITE = ["chromosome", "position"]


@dataclass(frozen=True, eq=False)
class LocusFitter(Fitter):
    """What the jobs share. `arguments` are for `fit_summary`."""

    panel: Panel
    arguments: dict[str, Any]

    def fit(self, job: Job, options: Options) -> Fit:
        ld = self.panel.window(job.region, job.stretch)
        own = {name: getattr(options, name) for name in SummaryStatistics.arguments}
        return fit_summary(job.data, ld, region=job.region, **self.arguments, **own)


def plan_loci(
    stats: Any, ld: Panel, threshold: Any, window: Any, regions: Any, options: Options, **arguments: Any
) -> ScanPlan:
    """The arguments are those of `scan_summary`."""
    if not (is_number(threshold) and 0 < threshold < 1):
        raise InputError(f"threshold must be a p-value between 0 and 1, such as 5e-8, not {threshold!r}.")
    reach = base_pairs(window)
    weights = arguments["prior_weights"]
    columns = checked_columns(arguments["columns"]) | ({} if weights is None else {"weight": weights})

    reading, later = open_statistics(stats, columns, None)
    first = next(later)
    parts = chain([first], later)
    if arguments["n"] is None:
        require_size(first)
    else:
        study_size(arguments["n"])
    place = _placer(first, ld)
    if regions is None:
        least = -ndtri_exp(np.log(threshold) - np.log(2))
        hits = pd.concat([part[_strength(part) > least] for part in parts])
        require_one_named_trait(hits, reading.origin)
        sites = place(hits).assign(strength=_strength(hits))
        if lacking := int(sites[SITE].isna().any(axis="columns").sum()):
            warnings.warn(
                f"{lacking:,} of {len(hits):,} significant variants have no position, so no locus.", stacklevel=4
            )
        named = {str(locus): locus for locus in loci(sites.dropna(), reach)}
        if not named:
            warnings.warn(f"There is no locus: no placed variant has a p-value below {threshold:g}.", stacklevel=4)
        title = f"Loci within {reach:,} base pairs of a peak below p = {threshold:g}"
        parts = statistics_parts(stats, columns) if named else iter(())
    else:
        named = named_regions(regions)
        title = "Summary statistics in the given regions"
    require_jobs(len(named))
    found = list(named.values())
    rows = _rows(parts if found else (), place, found)
    jobs = []
    for (name, region), stretch, own in zip(named.items(), ld.stretches(found), rows, strict=True):
        if own:
            table = pd.concat(own)
            require_one_trait(table, reading.origin)
            jobs.append(Job(name, None, region, stretch, Excerpt(reading, table)))
        else:
            fault = f"The statistics have no variant in the region {region}."
            jobs.append(Job(name, None, region, stretch, fault=fault))
    return ScanPlan(
        title, jobs, LocusFitter(ld, arguments), (*input_files(stats, regions), *ld.files), {"stats": ScanPlan.ABSENT}
    )


def loci(hits: pd.DataFrame, window: int) -> list[Region]:
    """A window round each hit that lies in no stronger peak's, merged where they overlap, in the genome's order."""
    found = []
    for _, own in hits.groupby(hits["chromosome"].map(bare).to_numpy()):
        own = own.sort_values(["strength", "position"], ascending=[False, True])
        name = str(own["chromosome"].iloc[0])
        left = own["position"].to_numpy(np.int64)
        peaks = []
        while len(left):
            peaks.append(int(left[0]))
            left = left[np.abs(left - left[0]) > window]
        merged: list[Region] = []
        for locus in (widened(Region(name, peak, peak), window) for peak in sorted(peaks)):
            overlaps = merged and locus.ends[0] <= merged[-1].ends[1]
            merged.append(Region(name, merged.pop().start, locus.end) if overlaps else locus)
        found += merged
    return sorted(found, key=lambda locus: (not (key := chromosome_key(locus.chromosome)).isdecimal(), key.zfill(9)))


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


def _rows(parts: Iterable[pd.DataFrame], place: Placer, regions: list[Region]) -> list[list[pd.DataFrame]]:
    """The statistics in each region, a part at a time."""
    rows = [[] for _ in regions]
    on = defaultdict(list)
    for number, region in enumerate(regions):
        on[chromosome_key(region.chromosome)].append(number)
    for part in parts:
        sites = place(part)
        positions = sites["position"].to_numpy(np.int64, na_value=0)
        for chromosome, at in sites.groupby(sites["chromosome"].to_numpy()).indices.items():
            at = at[np.argsort(positions[at], kind="stable")]
            ordered = positions[at]
            for number in on[chromosome_key(chromosome)]:
                start, end = regions[number].ends
                if len(inside := at[np.searchsorted(ordered, start) : np.searchsorted(ordered, end, "right")]):
                    rows[number].append(part.iloc[np.sort(inside)])
    return rows
