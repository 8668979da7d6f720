"""The design of a fit to summary statistics: variants, their statistics and their correlations, but no rows."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr

from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.record import Record
from slabfit.base.wording import counted
from slabfit.data.design import state as saved
from slabfit.data.design.pairing import pair
from slabfit.data.design.problem import Problem
from slabfit.data.design.spectrum import Spectrum
from slabfit.data.design.summary.dropped import as_dropped
from slabfit.data.design.summary.p_law import with_likeliest_law
from slabfit.data.design.summary.sizes import LEAST_SIZE, listed_sizes, study_size, variant_sizes
from slabfit.data.design.units import Units
from slabfit.data.read.genotypes.variants import FIELDS
from slabfit.data.read.summary.columns import checked_columns
from slabfit.priors import is_number

PER_ALLELE, PER_ALLELE_IN_SD, STANDARDISED = "allele", "allele in sd", "standardised"
"""What an effect is: of one allele, in the units of the statistics' effects or in standard deviations of the trait; or
of one standard deviation of the genotype, in those of the trait."""
UNIT = 0.05
"""Standard errors that imply variances this close to the trait's, for every variant, are of standardised data."""


SAME = 6
"""Identical variants have statistics, and projections of their correlations, that agree to so many decimals."""


class Locus(Problem):
    """Variants, their statistics and their correlations.

    Attributes:
        statistics: By variant: the fields of `variants`; `z`, `n` and `weight`; `unit`, which turns a standardised
            effect into a reported one; and the genotypes' `spread`, where it is known.
        size: The study's, which is the median of the variants'.
        panel: The number of samples behind the correlations, if known.
        spectrum: Of the correlations. Unless the design is `complete`, its vectors have only the rows `kept`.
            It has no eigenvalues if no correlations were given.
        effects: `PER_ALLELE`, `PER_ALLELE_IN_SD` or `STANDARDISED`.
        dropped: By variant that was left out, its `z` and the `reason`. None if the fit was saved without them.
    """

    formula = "trait ~ ."
    responses = ("trait",)

    def __init__(
        self,
        statistics: pd.DataFrame,
        size: float,
        panel: int | None,
        effects: str,
        notes: Sequence[str],
        spectrum: Spectrum,
        kept: Ints,
        dropped: pd.DataFrame | None,
    ) -> None:
        self.dropped = dropped
        self.statistics = statistics
        self.size = size
        self.panel = panel
        self.effects = effects
        self.notes = tuple(notes)
        self.spectrum = spectrum
        self._kept = kept
        self.complete = len(kept) == len(statistics)
        self.has_correlations = bool(len(spectrum.values))
        self.candidates = tuple(statistics.index)
        self.singles = len(statistics)
        self.sd = 1 / statistics["unit"].to_numpy()
        self.factors = {}

    @property
    def sample_count(self) -> int:
        return round(self.size)

    @property
    def variants(self) -> pd.DataFrame | None:
        known = self.statistics[FIELDS].notna().any(axis=None)
        return self.statistics[[*FIELDS, "frequency"]].copy() if known else None

    @property
    def listed_weights(self) -> Floats:
        """(p,): the prior weights in the statistics."""
        return self.statistics["weight"].to_numpy()

    @property
    def size_noise(self) -> Floats:
        """The variance that a size other than the study's adds to a z-score: that between nested samples."""
        return np.abs(self.size / self.statistics["n"].to_numpy() - 1)

    @property
    def scores(self) -> Floats:
        """Each variant's correlation with the trait, times the root of the study's size. It is nearly its z-score."""
        z = self.statistics["z"].to_numpy()
        n = self.statistics["n"].to_numpy()
        return np.sqrt(self.size) * z / np.hypot(z, np.sqrt(n - 2))

    @property
    def associations(self) -> pd.DataFrame:
        """By variant: `beta` and `se`, in the units of the fit's effects; `z`, its two-sided `p`, and `n`."""
        return associations(self.statistics["z"], self.statistics["n"].to_numpy(), self.statistics["unit"].to_numpy())

    def counting(self, sites: pd.DataFrame, signs: Ints) -> "Locus":
        """Under the names and with the `FIELDS` of `sites`. Where a sign is -1, its effect allele is our other."""
        table = self.statistics.set_axis(sites.index).assign(**sites[FIELDS])
        table["z"] *= signs
        table["frequency"] = table["frequency"].where(signs > 0, 1 - table["frequency"])
        spectrum = replace(self.spectrum, vectors=self.spectrum.vectors * signs[:, None])
        locus = Locus(table, self.size, self.panel, self.effects, self.notes, spectrum, self._kept, self.dropped)
        locus.files = self.files
        return locus

    def unit_vectors(self, units: Units, leaders: Ints, effects: Floats) -> Floats:
        """Without correlations a model has one effect, so any variant can stand in for any other."""
        return self._vectors(leaders) if self.has_correlations else np.ones((len(leaders), 1))

    def _vectors(self, columns: Ints) -> Floats:
        root = self.spectrum.vectors[np.searchsorted(self._kept, columns)] * np.sqrt(self.spectrum.values)
        return root / np.linalg.norm(root, axis=1, keepdims=True)

    def first_twins(self, units: Units) -> Ints:
        probes = np.random.default_rng(0).standard_normal((len(self.spectrum.values), 3))
        marks = np.column_stack((self._vectors(np.arange(len(self.sd))) @ probes, self.statistics[["z", "n"]]))
        keys = np.column_stack((marks.round(SAME) + 0.0, self.statistics["weight"]))
        _, first, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        return first[which.ravel()]

    def fits_in(self, size: int) -> bool:
        return self.complete and self.spectrum.vectors.nbytes <= size

    def without_correlations(self) -> "Locus":
        """All of them together are the panel's genotypes, but for a rotation."""
        bare = copy.copy(self)
        bare.spectrum = replace(self.spectrum, vectors=self.spectrum.vectors[:0])
        bare._kept = self._kept[:0]
        bare.complete = False
        return bare

    def to_state(self, keep: Ints | None) -> Record:
        keep = self._kept if keep is None else np.intersect1d(keep, self._kept)
        own = {"size": self.size, "panel": self.panel, "effects": self.effects, "notes": list(self.notes)}
        table = self.statistics.astype({"position": float})
        own |= vars(replace(self.spectrum, vectors=self.spectrum.vectors[np.searchsorted(self._kept, keep)]))
        dropped = None if self.dropped is None else saved.frame_state(self.dropped, self.dropped.index)
        return Record("locus", **own, **saved.frame_state(table, table.index), kept=keep, dropped=dropped)

    @classmethod
    def from_state(cls, state: Record) -> Self:
        table, index = saved.restore_frame(state)
        table = table.astype({"position": "Int64"}).set_axis(index)
        spectrum = Spectrum(state["values"], state["vectors"], state["rounding"])
        dropped = None
        if state["dropped"] is not None:
            columns, names = saved.restore_frame(state["dropped"])
            dropped = as_dropped(names.to_numpy(object), columns["z"].to_numpy(), columns["reason"].to_numpy(object))
        described = (state[name] for name in ("size", "panel", "effects", "notes"))
        return cls(table, *described, spectrum, state["kept"], dropped)


def associations(z: pd.Series, n: Floats, unit: Floats) -> pd.DataFrame:
    """See `Locus.associations`."""
    se = unit / np.hypot(z, np.sqrt(n - 2))
    return pd.DataFrame({"beta": z * se, "se": se, "z": z, "p": 2 * ndtr(-z.abs()), "n": n})


def read_locus(stats: Any, ld: Any, n: Any, panel: Any, region: Any, columns: Any, weights: Any) -> Locus:
    """The arguments are those of `fit_summary`, where `weights` is `prior_weights`."""
    if not isinstance(weights, str | None):
        raise InputError("prior_weights must name a column of stats. A dict goes in prior=SpikeSlab(weights=...).")
    columns = checked_columns(columns) | ({} if weights is None else {"weight": weights})
    given = None if n is None else study_size(n)
    if panel is not None and not (is_number(panel) and panel == int(panel) and panel >= LEAST_SIZE):
        raise InputError(f"panel must be the number of samples behind the correlations, not {panel!r}.")
    if ld is None and panel is not None:
        raise InputError("panel= is the number of samples behind the correlations, and ld is None. Leave it out.")
    table, spectrum, samples, dropped, notes, files = pair(stats, ld, columns, region)
    if samples is not None and panel not in (None, samples):
        raise InputError(f"panel={panel}, but the genotypes have {counted(samples, 'sample')}. Leave panel= out.")
    either = table["frequency"].fillna(table["maf"]).to_numpy()
    listed = np.sqrt(2 * either * (1 - either))
    table["spread"] = np.where(np.isnan(listed), table.get("panel spread", np.nan), listed)
    table["n"] = listed_sizes(table, given, notes)
    table = with_likeliest_law(table, table["spread"].to_numpy(), notes)
    if ld is not None:
        table["n"] = variant_sizes(table, spectrum, samples, notes)
    size = float(table["n"].median())
    table["frequency"] = table["frequency"].fillna(table.get("panel frequency", np.nan))
    effects, table["unit"] = _units(table, bool(np.isfinite(listed).mean() > 0.5))
    table["weight"] = 1.0 if (name := columns.get("weight")) is None else _weights(table["weight"], name, notes)
    statistics = table[[*FIELDS, "frequency", "z", "n", "weight", "unit", "spread"]]
    panel = samples or (None if panel is None else int(panel))
    locus = Locus(statistics, size, panel, effects, notes, spectrum, np.arange(len(table)), dropped)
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


def _units(table: pd.DataFrame, has_frequencies: bool) -> tuple[str, Floats]:
    """A standard error gives the ratio of the trait's spread to the genotypes', and a frequency gives the latter."""
    ratio = (table["se"] * np.hypot(table["z"], np.sqrt(table["n"] - 2))).to_numpy()
    spread = table["spread"].to_numpy()
    if np.isfinite(ratio).mean() > 0.5:
        if np.nanquantile(np.abs(ratio - 1), 0.9) < UNIT:
            return STANDARDISED, np.ones(len(table))
        ratio = np.where(np.isnan(ratio), pd.Series(ratio * spread).dropna().median() / spread, ratio)
        if np.isfinite(ratio).all():
            return PER_ALLELE, ratio
    if has_frequencies and np.isfinite(spread).all():
        return PER_ALLELE_IN_SD, 1 / spread
    return STANDARDISED, np.ones(len(table))
