"""One side of a colocalisation: the signals of a fit, or of each job of a scan."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.data.read.genotypes.variants import FIELDS, Region, variant_table
from slabfit.results.result import Result
from slabfit.results.signals import signal_names

if TYPE_CHECKING:
    from slabfit.scans.result import Scan

KEPT_JOBS = 256
"""Neighbouring loci meet the same jobs, so the latest are not read again."""


@dataclass(frozen=True, eq=False)
class TraitSignals:
    """One trait's, at p variants."""

    job: str | None
    variants: pd.DataFrame
    """By name: `FIELDS`, any of which may be empty."""
    names: list[str]
    """Of the K signals."""
    log_factors: Floats
    """(p, K)."""
    directions: np.ndarray
    """(p, K): the sign of each effect, or 0 if it is not known."""
    statistics: pd.DataFrame
    """Whatever is known of each variant's own `z`, `beta`, `se` and `p`."""
    converged: bool = True


class Side:
    """Some traits, which are read as they are needed.

    Attributes:
        title: What the report calls it.
        regions: Where each trait's variants lie. None if they may lie anywhere.
        has_jobs: Whether its traits have names.
        files: What it was read from.
    """

    title: str
    regions: list[Region | None]
    has_jobs: bool = True
    files: tuple[Path, ...] = ()

    def expect(self, numbers: Collection[int]) -> None:
        """Get ready to give those traits."""

    def trait(self, number: int) -> TraitSignals:
        """One of them."""
        raise NotImplementedError

    def named(self, job: str | None) -> TraitSignals:
        """One that it has given already."""
        return self.trait(0)


class FitSide(Side):
    """One trait."""

    has_jobs = False

    def __init__(self, fit: Result, title: str) -> None:
        self.title = title
        self.files = fit.design.files
        self._fit = fit
        signals = fit.found_signals
        variants = unplaced(fit.design.candidates) if fit.variants is None else fit.variants[FIELDS]
        names = signal_names(signals.log_factors.shape[1]).tolist()
        try:
            statistics = fit.statistics
        except InputError:  # It was saved without them, and only the report's plots would use them.
            statistics = pd.DataFrame()
        self._trait = TraitSignals(
            None, variants, names, signals.log_factors, signals.directions, statistics, fit.converged
        )
        self.regions = [region_of(variants)]

    def trait(self, number: int) -> TraitSignals:
        return self._trait


class ScanSide(Side):
    """The jobs that gave a fit."""

    def __init__(self, scan: "Scan", title: str) -> None:
        self.title = title
        self.files = scan.files
        self._scan = scan
        self._jobs = scan.jobs[scan.jobs["error"].isna()]
        if self._jobs.empty:
            raise InputError(f"No job of the scan {title} gave a fit. Its table of jobs has the errors.")
        self.regions = [None if pd.isna(text) else Region.parse(text) for text in self._jobs["region"]]
        self._read = lru_cache(KEPT_JOBS)(self._read_job)

    def trait(self, number: int) -> TraitSignals:
        return self._read(number)

    def named(self, job: str | None) -> TraitSignals:
        return self.trait(self._jobs.index.tolist().index(job))

    def _read_job(self, number: int) -> TraitSignals:
        job = str(self._jobs.index[number])
        signals = self._scan.found_signals(job)
        rows = self._scan.candidates(job).set_index("candidate")
        variants = unplaced(rows.index) if "position" not in rows else rows[FIELDS].astype({"position": "Int64"})
        names = signal_names(signals.log_factors.shape[1]).tolist()
        statistics = rows.filter(["z", "beta", "se", "p"])
        converged = bool(self._jobs["converged"].iloc[number])
        return TraitSignals(job, variants, names, signals.log_factors, signals.directions, statistics, converged)


def unplaced(names: Collection[str]) -> pd.DataFrame:
    """A table of variants of which only the names are known."""
    nothing = np.full(len(names), None)
    return variant_table(names, nothing, np.zeros(len(names)), nothing, nothing)


def region_of(variants: pd.DataFrame) -> Region | None:
    """The stretch that they span, if they lie on one chromosome."""
    sites = variants[["chromosome", "position"]].dropna()
    if sites["chromosome"].nunique() != 1:
        return None
    return Region(str(sites["chromosome"].iloc[0]), int(sites["position"].min()), int(sites["position"].max()))
