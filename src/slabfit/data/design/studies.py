"""The design of a fit to several studies of one trait: a `Locus` for each, on one list of variants."""

import os
from collections import defaultdict
from collections.abc import Mapping
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from slabfit.base import limits
from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.record import Record
from slabfit.base.wording import counted, listing
from slabfit.data.design import state as saved
from slabfit.data.design.locus import STANDARDISED, Locus, associations, read_locus
from slabfit.data.design.problem import Problem
from slabfit.data.design.summary.matching import match_variants, require_same_build
from slabfit.data.design.units import Units
from slabfit.data.read.genotypes.variants import FIELDS, with_distinct_names
from slabfit.data.read.summary.statistics import Excerpt

BY_STUDY = ("stats", "ld", "n", "panel", "columns", "prior_weights")
"""The arguments of `fit_summary` that may differ between studies."""
SAME_Z = 0.02
"""Two studies whose z-scores all differ by less are one, rounded in two ways."""


class Studies(Problem):
    """Its candidates are the variants that any study has. Its own effects are the studies' mean, weighted by size.

    Attributes:
        loci: By study, with the shared names and counting the shared alleles.
        places: Of each study's variants among the candidates.
        sizes: (S, p): each variant's sample size, or 0 where a study lacks it.
        effects: The studies' own `effects`, if they agree on that; else `STANDARDISED`.
    """

    formula = Locus.formula
    responses = Locus.responses

    def __init__(self, loci: Mapping[str, Locus], sites: pd.DataFrame, notes: list[str]) -> None:
        """`sites` has the `FIELDS` of each candidate."""
        self.loci = dict(loci)
        self._sites = sites
        self._own_notes = notes
        whose = defaultdict(list)
        for name, locus in loci.items():
            for note in locus.notes:
                whose[note].append(name)
        self.notes = (*notes, *(f"{', '.join(names)}: {note}" for note, names in whose.items()))
        self.files = tuple(path for locus in loci.values() for path in locus.files)
        self.complete = all(locus.complete for locus in loci.values())
        self.candidates = tuple(sites.index)
        self.singles = len(sites)
        self.factors = {}
        self.places = [sites.index.get_indexer(pd.Index(locus.candidates)) for locus in loci.values()]
        self.sizes = np.nan_to_num(self.by_study("n"))
        kinds = {locus.effects for locus in loci.values()}
        self.effects = kinds.pop() if len(kinds) == 1 else STANDARDISED
        self.sd = np.ones(len(sites)) if self.effects == STANDARDISED else 1 / self.pooled("unit")

    def by_study(self, column: str) -> Floats:
        """(S, p): a column of the studies' `statistics`, with NaN where one lacks a variant."""
        values = np.full((len(self.loci), len(self.candidates)), np.nan)
        for row, locus, places in zip(values, self.loci.values(), self.places, strict=True):
            row[places] = locus.statistics[column]
        return values

    def pooled(self, column: str) -> Floats:
        """(p,): its mean over the studies that have a value, weighted by size."""
        values = self.by_study(column)
        total = np.sum(self.sizes * np.isfinite(values), axis=0)
        return np.nansum(self.sizes * values, axis=0) / np.where(total > 0, total, np.nan)

    @property
    def sample_count(self) -> int:
        return sum(locus.sample_count for locus in self.loci.values())

    @property
    def variants(self) -> pd.DataFrame | None:
        if self._sites.isna().all(axis=None):
            return None
        return self._sites.assign(frequency=self.pooled("frequency"))

    @property
    def listed_weights(self) -> Floats:
        """(p,): the mean of the prior weights in those studies that list unequal ones."""
        weights = self.by_study("weight")
        weights = weights[np.nanmax(weights, axis=1) > np.nanmin(weights, axis=1)]
        if not len(weights):
            return np.ones(len(self.candidates))
        mean = pd.DataFrame(weights / np.nanmean(weights, axis=1, keepdims=True)).mean()
        return mean.fillna(mean.median()).to_numpy()

    @property
    def associations(self) -> pd.DataFrame:
        """By variant: `Locus.associations` of a meta-analysis that weights by size, and then each study's z."""
        z = self.by_study("z")
        n = self.sizes.sum(axis=0)
        pooled = pd.Series(np.nansum(np.sqrt(self.sizes / n) * z, axis=0), self._sites.index)
        own = {f"z[{name}]": row for name, row in zip(self.loci, z, strict=True)}
        return associations(pooled, n, 1 / self.sd).assign(**own)

    def unit_vectors(self, units: Units, leaders: Ints, effects: Floats) -> Floats:
        """Two variants' correlation is about the mean of the studies', weighted by size."""
        shares = self.sizes[:, leaders] / self.sizes[:, leaders].sum(axis=0)
        parts = []
        for locus, places, share in zip(self.loci.values(), self.places, shares, strict=True):
            own = pd.Index(places).get_indexer(leaders)
            part = np.zeros((len(leaders), len(locus.spectrum.values)))
            part[own >= 0] = locus.unit_vectors(units, own[own >= 0], effects)
            parts.append(part * np.sqrt(share)[:, None])
        return np.hstack(parts)

    def first_twins(self, units: Units) -> Ints:
        keys = np.full((len(self.candidates), len(self.loci)), -1)
        for s, (locus, places) in enumerate(zip(self.loci.values(), self.places, strict=True)):
            keys[places, s] = locus.first_twins(units)
        _, first, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        return first[which.ravel()]

    def fits_in(self, size: int) -> bool:
        return all(locus.fits_in(size // len(self.loci)) for locus in self.loci.values())

    def without_correlations(self) -> "Studies":
        """See `Locus`."""
        loci = {name: locus.without_correlations() for name, locus in self.loci.items()}
        return Studies(loci, self._sites, self._own_notes)

    def to_state(self, keep: Ints | None) -> Record:
        loci = [
            locus.to_state(None if keep is None else np.flatnonzero(np.isin(places, keep)))
            for locus, places in zip(self.loci.values(), self.places, strict=True)
        ]
        sites = saved.frame_state(self._sites.astype({"position": float}), self._sites.index)
        return Record("studies", names=list(self.loci), loci=loci, sites=sites, notes=self._own_notes)

    @classmethod
    def from_state(cls, state: Record) -> Self:
        sites, index = saved.restore_frame(state["sites"])
        loci = dict(zip(state["names"], map(Locus.from_state, state["loci"]), strict=True))
        return cls(loci, sites.astype({"position": "Int64"}).set_axis(index), state["notes"])


def split_by_study(arguments: Mapping[str, Any]) -> dict[str, dict[str, Any]] | None:
    """Each study's own arguments of `fit_summary`, or None if they are not given by study.

    A dict as `stats` may also be one table's columns, and one as `columns` may serve every study.
    """
    stats = arguments["stats"]
    if not (is_by_study(stats) or isinstance(arguments["ld"], dict)):
        if by_study := [name for name in ("n", "panel") if isinstance(arguments[name], Mapping)]:
            raise InputError(f"{by_study[0]} is a dict by study, so stats and ld must be too.")
        return None
    if not (isinstance(stats, Mapping) and stats):
        raise InputError("ld is a dict by study, so stats must be one too, with the same names.")
    if len(stats) > limits.STUDIES:
        raise InputError(
            f"There are {len(stats):,} studies, and the limit is {limits.STUDIES}. Meta-analyse like ones."
        )
    if len(set(map(str, stats))) < len(stats):
        raise InputError(f"Two of the studies' names look the same: {listing(list(map(repr, stats)))}. Rename one.")
    studies = {key: dict(arguments) for key in stats}
    for name in BY_STUDY:
        given = arguments[name]
        is_split = isinstance(given, dict) or name == "stats"
        if name == "columns":
            is_split = is_split and any(isinstance(own, Mapping) for own in given.values())
        if not is_split:
            continue
        if unknown := [key for key in given if key not in stats]:
            raise InputError(f"{name} has the study {unknown[0]!r}, but stats has {listing(list(map(repr, stats)))}.")
        for key, own in studies.items():
            own[name] = given.get(key)
    if len(studies) > 1 and (lacking := [key for key, own in studies.items() if own["ld"] is None]):
        raise InputError(f"Each of several studies needs its correlations, and ld has none for {lacking[0]!r}.")
    return {str(key): own for key, own in studies.items()}


def is_by_study(stats: Any) -> bool:
    """Whether it is a dict of tables or of their paths, and not one of columns."""
    if not (isinstance(stats, Mapping) and stats):
        return False
    tables = str | os.PathLike | Mapping | Excerpt
    return all(isinstance(own, tables) or hasattr(own, "columns") for own in stats.values())


def read_statistics(arguments: Mapping[str, Any]) -> Locus | Studies:
    """From the arguments of `fit_summary` that hold the data."""
    studies = split_by_study(arguments) or {"": arguments}
    if len(studies) == 1:
        return read_locus(*next(iter(studies.values())).values())
    loci = {}
    for name, own in studies.items():
        try:
            loci[name] = read_locus(*own.values())
        except InputError as error:
            raise InputError(f"In the study {name}: {error}") from None
    return _joined(loci)


def _joined(loci: dict[str, Locus]) -> Studies:
    """A variant has the name and the effect allele of the first study that has it."""
    (first, locus), *later = loci.items()
    sites = locus.statistics[FIELDS]
    found = {first: (np.arange(len(sites)), np.ones(len(sites), int))}
    notes = []
    for name, locus in later:
        own = locus.statistics[FIELDS]
        places, signs = match_variants(own, sites)
        require_same_build(own, sites, places, f"{name} and {listing(list(found))}")
        if (places < 0).all():
            raise InputError(
                f"The study {name} has no variant in common with {listing(list(found))}. Check that they cover the "
                "same region, on the same genome build."
            )
        is_new = (places < 0) | pd.Series(places).duplicated().to_numpy()
        if doubtful := int(np.count_nonzero((signs == 0) & ~is_new)):
            notes.append(f"For {counted(doubtful, 'variant')}, {name} is taken to count the same allele as {first}.")
        places[is_new] = len(sites) + np.arange(is_new.sum())
        found[name] = places, np.where(is_new | (signs == 0), 1, signs)
        sites = pd.concat([sites, own[is_new]])
    sites = with_distinct_names(sites)
    loci = {name: loci[name].counting(sites.iloc[places], signs) for name, (places, signs) in found.items()}
    if sites["position"].notna().all() and sites["chromosome"].nunique() <= 1:
        sites = sites.sort_values("position", kind="stable")
    if partial := int(np.sum(np.bincount(np.concatenate([places for places, _ in found.values()])) < len(loci))):
        notes.append(f"Of the {counted(len(sites), 'variant')}, {partial:,} are not in every study.")
    studies = Studies(loci, sites, notes)
    _require_distinct(studies)
    return studies


def _require_distinct(studies: Studies) -> None:
    """Counting the same people twice would make every finding too sure."""
    for (first, ours), (second, theirs) in combinations(zip(studies.loci, studies.by_study("z"), strict=True), 2):
        gaps = np.abs(np.abs(ours) - np.abs(theirs))[np.isfinite(ours + theirs)]
        if len(gaps) and np.quantile(gaps, 0.9) < SAME_Z:
            raise InputError(
                f"The studies {first} and {second} have the same statistics. Studies must be of different people, so "
                "give these once."
            )
