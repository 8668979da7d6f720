"""The design of a fit to summary statistics: variants, their statistics and their correlations, but no rows."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from slabfit.arrays import Floats, Ints
from slabfit.design import state as saved
from slabfit.design.design import Design
from slabfit.design.pairing import pair
from slabfit.design.spectrum import Spectrum
from slabfit.exceptions import InputError
from slabfit.priors import is_number
from slabfit.read.genotypes.variants import FIELDS
from slabfit.read.summary.columns import checked_columns
from slabfit.record import Record
from slabfit.wording import counted

PER_ALLELE, PER_ALLELE_IN_SD, STANDARDISED = "allele", "allele in sd", "standardised"
"""What an effect is: of one allele, in the units of the statistics' effects or in standard deviations of the trait; or
of one standard deviation of the genotype, in those of the trait."""
LEAST_SIZE = 4
UNIT = 0.05
"""Standard errors that imply variances this close to the trait's, for every variant, are of standardised data."""
UNEVEN = 0.1
"""Sizes that differ by more than this share are worth a note."""


class Locus(Design):
    """A design whose `rows` refuse, and with them all that needs rows.

    Attributes:
        statistics: By variant: the fields of `variants`; `z`, `n` and `weight`; `unit`, which turns a standardised
            effect into a reported one; and the genotypes' `spread`, where it is known.
        size: The study's, which is the median of the variants'.
        panel: The number of samples behind the correlations, if known.
        spectrum: Of the correlations. Unless the design is `complete`, its vectors have only the rows `kept`.
        effects: `PER_ALLELE`, `PER_ALLELE_IN_SD` or `STANDARDISED`.
    """

    formula, responses, selects, intercept = "trait ~ .", ("trait",), True, False
    named = named_terms = smooths = groups = measured = covariates = ()
    summaries = _rows = None

    def __init__(
        self,
        statistics: pd.DataFrame,
        size: float,
        panel: int | None,
        effects: str,
        notes: Sequence[str],
        spectrum: Spectrum,
        kept: Ints,
    ) -> None:
        self.statistics, self.size, self.panel, self.effects = statistics, size, panel, effects
        self.notes, self.spectrum, self._kept, self.complete = (
            tuple(notes),
            spectrum,
            kept,
            len(kept) == len(statistics),
        )
        self.candidates, self.singles = tuple(statistics.index), len(statistics)
        self.sd, self.factors, self.indicators = 1 / statistics["unit"].to_numpy(), {}, set()

    @property
    def rows(self) -> NoReturn:
        raise InputError(
            "This needs each sample's data, and this fit has only summary statistics. Where you have the genotypes "
            "and the trait, use slabfit.fit."
        )

    @property
    def variants(self) -> pd.DataFrame | None:
        known = self.statistics[FIELDS].notna().any(axis=None)
        return self.statistics[[*FIELDS, "frequency"]].copy() if known else None

    @property
    def two_levels(self) -> dict[str, int]:
        return {}

    def parents(self, candidates: Ints) -> Ints:
        return np.tile(candidates, (2, 1))

    @property
    def size_noise(self) -> Floats:
        """The variance that a size other than the study's adds to a z-score: that between nested samples."""
        return np.abs(self.size / self.statistics["n"].to_numpy() - 1)

    @property
    def scores(self) -> Floats:
        """Each variant's correlation with the trait, times the root of the study's size. It is nearly its z-score."""
        z, n = self.statistics["z"].to_numpy(), self.statistics["n"].to_numpy()
        return np.sqrt(self.size) * z / np.hypot(z, np.sqrt(n - 2))

    def unit_vectors(self, columns: Ints) -> Floats:
        """A vector of length 1 for each of some variants. Their products are the correlations."""
        root = self.spectrum.vectors[np.searchsorted(self._kept, columns)] * np.sqrt(self.spectrum.values)
        return root / np.linalg.norm(root, axis=1, keepdims=True)

    def without_correlations(self) -> "Locus":
        """All of them together are the panel's genotypes, but for a rotation."""
        bare = copy.copy(self)
        bare.spectrum = replace(self.spectrum, vectors=self.spectrum.vectors[:0])
        bare._kept = self._kept[:0]
        bare.complete = False
        return bare

    def to_state(self, keep: Ints) -> Record:
        """JSON values and plain arrays, with the correlations of the variants `keep`."""
        own = {"size": self.size, "panel": self.panel, "effects": self.effects, "notes": list(self.notes)}
        table = self.statistics.astype({"position": float})
        own |= vars(replace(self.spectrum, vectors=self.spectrum.vectors[np.searchsorted(self._kept, keep)]))
        return Record("locus", **own, **saved.frame_state(table, table.index), kept=keep, dropped=None)

    @classmethod
    def from_state(cls, state: Record) -> "Locus":
        table, index = saved.restore_frame(state)
        table = table.astype({"position": "Int64"}).set_axis(index)
        spectrum = Spectrum(state["values"], state["vectors"], state["rounding"])
        return cls(table, *(state[name] for name in ("size", "panel", "effects", "notes")), spectrum, state["kept"])


def read_locus(stats: Any, ld: Any, n: Any, panel: Any, region: Any, columns: Any, weights: Any) -> Locus:
    """The arguments are those of `fit_summary`, where `weights` is `prior_weights`."""
    if not isinstance(weights, str | None):
        raise InputError("prior_weights must name a column of stats. A dict goes in prior=SpikeSlab(weights=...).")
    columns = checked_columns(columns) | ({} if weights is None else {"weight": weights})
    given = None if n is None else study_size(n)
    if panel is not None and not (is_number(panel) and panel == int(panel) and panel >= LEAST_SIZE):
        raise InputError(f"panel must be the number of samples behind the correlations, not {panel!r}.")
    table, spectrum, samples, notes, files = pair(stats, ld, columns, region)
    if samples is not None and panel not in (None, samples):
        raise InputError(f"panel={panel}, but the genotypes have {counted(samples, 'sample')}. Leave panel= out.")
    table["n"] = sizes = study_sizes(table["n"].to_numpy(), given)
    size = float(np.median(sizes))
    if np.ptp(sizes) > UNEVEN * size:
        notes.append(f"Sample sizes range from {sizes.min():,.0f} to {sizes.max():,.0f}, and each variant's is used.")
    either = table["frequency"].fillna(table["maf"]).to_numpy()
    listed = np.sqrt(2 * either * (1 - either))
    table["spread"] = np.where(np.isnan(listed), table.get("panel spread", np.nan), listed)
    table["frequency"] = table["frequency"].fillna(table.get("panel frequency", np.nan))
    effects, table["unit"] = _units(table, bool(np.isfinite(listed).mean() > 0.5))
    table["weight"] = 1.0 if (name := columns.get("weight")) is None else _weights(table["weight"], name, notes)
    statistics = table[[*FIELDS, "frequency", "z", "n", "weight", "unit", "spread"]]
    panel = samples or (None if panel is None else int(panel))
    locus = Locus(statistics, size, panel, effects, notes, spectrum, np.arange(len(table)))
    locus.files = files
    return locus


def _weights(listed: pd.Series, name: str, notes: list[str]) -> pd.Series:
    if len(wrong := listed[(listed < 0) | np.isinf(listed)]):
        raise InputError(f"A prior weight must be 0 or more, and {name!r} is {wrong.iloc[0]:g} for {wrong.index[0]}.")
    if not (listed > 0).any():
        raise InputError(f"Column {name!r} gives none of these variants a positive prior weight. Choose another.")
    empty = f" Its median stands in for {counted(int(listed.isna().sum()), 'empty cell')}." * listed.hasnans
    notes.append(f"The prior weights are the column {name}.{empty}")
    return listed.fillna(listed.median())


def study_size(n: Any) -> float:
    """From the argument `n`."""
    counts = list(n) if isinstance(n, tuple | list | np.ndarray) and np.ndim(n) == 1 else [n]
    if len(counts) in (1, 2) and all(is_number(count) and count > 0 for count in counts):
        size = counts[0] if len(counts) == 1 else 4 / (1 / counts[0] + 1 / counts[1])
        if size >= LEAST_SIZE:
            return float(size)
    raise InputError(f"n must be the study's size, {LEAST_SIZE} or more, or (cases, controls), not {n!r:.80}.")


def study_sizes(listed: Floats, given: float | None) -> Floats:
    """A size that is given replaces the median, and the listed ones keep their proportions."""
    if np.isnan(listed).all():
        if given is None:
            raise InputError("The statistics have no sample size. Give n=, or n=(cases, controls) for a binary trait.")
        return np.full(len(listed), given)
    typical = float(np.nanmedian(listed))
    if (given or typical) < LEAST_SIZE:
        raise InputError(f"The statistics' sample size is {typical:g}, which is too small. Give the study's as n=.")
    return np.maximum(np.nan_to_num(listed, nan=typical) * (given or typical) / typical, LEAST_SIZE)


def _units(table: pd.DataFrame, has_frequencies: bool) -> tuple[str, Floats]:
    """A standard error gives the ratio of the trait's spread to the genotypes', and a frequency gives the latter."""
    ratio = (table["se"] * np.hypot(table["z"], np.sqrt(table["n"] - 2))).to_numpy()
    spread = table["spread"].to_numpy()
    if np.isfinite(ratio).mean() > 0.5:
        if np.nanquantile(np.abs(ratio - 1), 0.9) < UNIT:
            return STANDARDISED, np.ones(len(table))
        ratio = np.where(np.isnan(ratio), pd.Series(ratio * spread).median() / spread, ratio)
        if np.isfinite(ratio).all():
            return PER_ALLELE, ratio
    if has_frequencies and np.isfinite(spread).all():
        return PER_ALLELE_IN_SD, 1 / spread
    return STANDARDISED, np.ones(len(table))
