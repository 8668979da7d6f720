"""Scoring new samples' genotypes with the effects of a fit to summary statistics."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.data.design.locus import STANDARDISED, Locus
from slabfit.data.design.variants import aligned_reader
from slabfit.data.read.cells import require_numbers
from slabfit.data.read.formats import as_table
from slabfit.data.read.genotypes.opening import genotypes, is_genotypes
from slabfit.data.read.genotypes.ploidy import DIPLOID
from slabfit.data.read.sources import ArraySource, is_matrix
from slabfit.data.read.stack import batches
from slabfit.models.draws.effects import mean_effects
from slabfit.models.draws.moments import needed_candidates
from slabfit.models.draws.posterior import Posterior
from slabfit.sampler.setting import spaced

MOST_DRAWS = 4000
BACKGROUND_DRAWS = 64
"""A fit keeps so many draws of the small effects, for their part in a score's interval."""


def genetic_scores(
    locus: Locus, posterior: Posterior, background: Floats | None, new: Any, level: float
) -> pd.DataFrame:
    """`mean`, `lower` and `upper` of each sample's sum of effects, from the average sample's if that is known.

    `background` holds the small effects in evenly spaced draws.
    """
    needed = needed_candidates(posterior) if background is None else np.arange(len(locus.sd))
    theta = posterior.theta[:, needed]
    index, read, ploidy = _open(locus, new, needed)
    require_memory(24 * len(index) * len(needed), f"the genotypes of {len(index):,} samples")
    values, doubt = _as_fitted(locus, needed, read(), ploidy)
    draws = theta[spaced(theta.shape[0], MOST_DRAWS)]
    mean = mean_effects(theta) @ values
    limits = np.empty((2, len(index)))
    for some in batches(np.arange(len(index)), draws.shape[0]):
        limits[:, some] = np.quantile(draws @ values[:, some], [(1 - level) / 2, (1 + level) / 2], axis=0)
    # A call that is not known could be any other sample's.
    further = mean_effects(theta.power(2)) @ doubt
    if background is not None and posterior.background is not None:
        sparse = theta[spaced(theta.shape[0], len(background))] @ values
        added = np.var(sparse + background @ values, axis=0, ddof=1) - np.var(sparse, axis=0, ddof=1)
        further += np.maximum(added, 0.0) + np.mean(background**2, axis=0) @ doubt
        small = posterior.background[0] @ values
        mean += small
        limits += small
    widened = mean + np.array([[-1], [1]]) * np.hypot(limits - mean, ndtri((1 + level) / 2) * np.sqrt(further))
    lower, upper = np.where(further > 0, widened, limits)
    return pd.DataFrame({"mean": mean, "lower": lower, "upper": upper}, index)


def _open(locus: Locus, new: Any, needed: Ints) -> tuple[pd.Index, Callable[[], Floats], int]:
    """The samples' labels, a function that reads the `needed` variants, (len(needed), samples), and their ploidy."""
    if is_genotypes(new):
        if locus.statistics["effect_allele"].isna().all():
            raise InputError(
                "The statistics named no alleles, so a genotype file cannot be aligned to them. Give a frame of the "
                "copies of the allele that they count."
            )
        source = genotypes(new)
        reader = aligned_reader(locus.statistics, source, np.arange(len(source)), needed, impute=True)
        return source.ids.frame.index, lambda: reader(needed).take(needed), int(source.ploidy.max())
    if is_matrix(new):
        array = ArraySource.of(new).array
        p = len(locus.candidates)
        if array.shape[1] != p:
            raise InputError(f"The new genotypes have {array.shape[1]:,} columns, not the fit's {p:,}.")
        chosen = array[:, needed]
        index = pd.RangeIndex(array.shape[0])
        return index, lambda: (chosen if isinstance(chosen, np.ndarray) else chosen.toarray()).T, DIPLOID
    names = [locus.candidates[j] for j in needed]
    table = as_table(new, "the new genotypes", names[:1000])
    columns = [require_numbers(table.named(name), table).to_numpy(float) for name in names]
    return table.frame.index, lambda: np.reshape(columns, (len(names), len(table))), DIPLOID


def _as_fitted(locus: Locus, needed: Ints, calls: Floats, ploidy: int) -> tuple[Floats, Floats]:
    """The calls, centred and in the effects' unit, with zero for an empty one; and each one's variance."""
    known = locus.statistics.iloc[needed]
    calls = calls.astype(float)
    centre = ploidy * known["frequency"].to_numpy()[:, None]
    spread = known["spread"].to_numpy()[:, None]
    if np.isinf(calls).any():
        raise InputError("The new genotypes have an infinite cell. Correct it.")
    if locus.effects == STANDARDISED and np.isnan(spread).any():
        if calls.size and not (calls < 0).any():
            raise InputError(
                "The effects are for standardised genotypes, and this fit has no frequencies to standardise these by. "
                "Give standardised genotypes, or fit again with frequencies in the statistics or a panel's genotypes."
            )
        centre = np.zeros(centre.shape)
        spread = np.ones(spread.shape)
    if len(lost := np.flatnonzero(np.isnan(calls).any(axis=1) & np.isnan(centre[:, 0]))):
        raise InputError(
            f"{known.index[lost[0]]} lacks some calls, and this fit has no frequency of its effect allele to fill them "
            "with. Impute them, or fit again with a panel's genotypes."
        )
    unit = spread if locus.effects == STANDARDISED else 1.0
    empty = np.isnan(calls)
    return np.where(empty, 0, calls - np.nan_to_num(centre)) / unit, np.where(empty, (spread / unit) ** 2, 0)
