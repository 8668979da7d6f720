"""What the numbers mean where only one source gives z-scores. Its own pattern must tell, or the frequencies.

A standard error times the root of n f (1 - f) is nearly the same for all variants. For log odds it is the root of 2,
with n the effective size.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.data.read.summary.agreement import ENOUGH_ROWS
from slabfit.data.read.summary.columns import columns_argument, words
from slabfit.data.read.summary.fields import Fields
from slabfit.data.read.summary.p_values import LOGARITHMS, PValues, possible_kinds
from slabfit.data.read.summary.z_scores import LinearEffects, Meaning, ZSource, sources, z_size

EVENER = 3
"""A reading wins if its standard errors scatter so many times less than any other's."""
NEAR = 0.04
"""The share by which limits may miss the width that the counts of cases and controls imply."""


def by_single_source(fields: Fields, named: Meaning, given: Mapping[str, str | None]) -> Meaning:
    """The reading that the names suggest, unless another is clearly right."""
    source = sources(fields, named)[0]
    is_ratio = LinearEffects.of(fields, named).is_ratio.any()
    if source is ZSource.P_VALUE:
        return _by_p_values(fields, named, given)
    if source is ZSource.ERROR and is_ratio:
        return _evenest(fields, source, [named, replace(named, se_of_ratio=True)]) or named
    if source is ZSource.LIMITS and is_ratio and named.level == 0.95 and _are_90_percent(fields, named):
        return replace(named, level=0.9)
    return named


def _by_p_values(fields: Fields, named: Meaning, given: Mapping[str, str | None]) -> Meaning:
    assert named.p_role is not None
    role = named.p_role
    kinds = possible_kinds(fields, role)
    values = fields.numbers(role)
    if PValues.UPPER_TAIL in kinds and (tail := _tail(values, LinearEffects.of(fields, named).value)):
        return replace(named, p_values=tail)
    if evenest := _evenest(fields, ZSource.P_VALUE, [replace(named, p_values=kind) for kind in kinds]):
        return evenest
    if role not in given and PValues.ONE_SIDED in kinds and _stop_at_a_half(values):
        return replace(named, p_values=PValues.ONE_SIDED)
    if role == "p" and named.p_values in LOGARITHMS:
        name = fields.name(role)
        raise InputError(
            f"Column {name!r} has p-values outside 0 to 1. For logarithms to base 10, give "
            f"{columns_argument(log10p=name, p=None)}."
        )
    return named


def _tail(values: Floats, effects: Floats) -> PValues | None:
    """A test of one direction has its p-values above a half just where the effects have the other."""
    rows = np.isfinite(values + effects) & (effects != 0) & (values != 0.5)
    values = values[rows]
    effects = effects[rows]
    small = values < 0.5
    positive = effects > 0
    if min(small.sum(), (~small).sum()) < ENOUGH_ROWS:
        return None
    # Linkage can make that pattern by chance. But then the effects with the larger p-values are the smaller ones.
    if np.corrcoef(values[~small], np.abs(effects[~small]))[0, 1] < 0:
        return None
    if (small == positive).all():
        return PValues.UPPER_TAIL
    return PValues.LOWER_TAIL if (small != positive).all() else None


def _stop_at_a_half(values: Floats) -> bool:
    """Whether p-values that never pass a half are many right up to it."""
    counts = np.histogram(np.unique(values[np.isfinite(values)]), np.linspace(0.25, 0.5, 6))[0]
    return bool(counts.all() and counts.sum() >= 2 * ENOUGH_ROWS)


def _scaled_errors(fields: Fields, meaning: Meaning, source: ZSource) -> Floats:
    """The standard errors that a source implies, times the root of f (1 - f). Empty where the effect is too rough."""
    frequency = np.where(np.isnan(fields.numbers("frequency")), fields.numbers("maf"), fields.numbers("frequency"))
    effects = LinearEffects.of(fields, meaning)
    errors = np.abs(effects.value) / z_size(fields, meaning, source).value
    return np.where(effects.bound < np.abs(effects.value) / 10, errors * np.sqrt(frequency * (1 - frequency)), np.nan)


def _evenest(fields: Fields, source: ZSource, readings: list[Meaning]) -> Meaning | None:
    """The reading under which the standard errors follow the frequencies and sizes, if one clearly does so best."""
    sizes = np.nan_to_num(fields.positive("n"), nan=1)
    logs = np.log([_scaled_errors(fields, meaning, source) * np.sqrt(sizes) for meaning in readings])
    rows = np.isfinite(logs).all(axis=0)
    if len(np.unique(LinearEffects.of(fields, readings[0]).value[rows])) < ENOUGH_ROWS:
        return None
    logs = logs[:, rows]
    scatters = np.abs(logs - np.median(logs, axis=1, keepdims=True)).mean(axis=1)
    best, second = np.argsort(scatters, kind="stable")[:2]
    return readings[best] if EVENER * scatters[best] < scatters[second] else None


def _are_90_percent(fields: Fields, named: Meaning) -> bool:
    """Whether limits of odds ratios are narrower than the cases and controls allow, by just that much."""
    if "odds_ratio" in fields and "hazard" in words(fields.name("odds_ratio")):
        return False
    effective = 4 / (1 / fields.positive("cases") + 1 / fields.positive("controls"))
    shares = _scaled_errors(fields, named, ZSource.LIMITS) * np.sqrt(effective / 2)
    shares = shares[np.isfinite(shares)] * ndtri(0.975) / ndtri(0.95)
    return len(shares) >= ENOUGH_ROWS and bool(np.median(np.abs(shares - 1)) < NEAR)
