"""Whether a column of effects holds ratios or their logarithms, whatever its name says."""

from dataclasses import replace

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.data.read.summary.agreement import RELATED, misfit, spans
from slabfit.data.read.summary.columns import columns_argument
from slabfit.data.read.summary.fields import Fields
from slabfit.data.read.summary.p_values import STRAYS, possible_kinds
from slabfit.data.read.summary.z_scores import LinearEffects, Meaning, ZSource

FEW, SEVERAL, MANY = 8, 20, 100
"""Counts of distinct effects: enough for a slope, for a suspicion, and for a suspicion to be sure."""
CLEARLY = 5
"""A reading wins if its misfit is so many times less."""
BY_EFFECTS, BY_TESTS = (ZSource.ERROR, ZSource.LIMITS), (ZSource.STATISTIC, ZSource.P_VALUE)


def settle_scale(fields: Fields, meaning: Meaning, role: str, is_given: bool) -> tuple[Meaning, list[str]]:
    """The meaning with the right scale for the effects of that role, and notes. `is_given` if the user named them."""
    name = fields.name(role)
    values = fields.numbers(role)
    values = values[np.isfinite(values)]
    named_ratios = role in meaning.ratios
    other = replace(meaning, ratios=meaning.ratios ^ {role})
    named_as, other_as = ("odds ratios", "log odds") if named_ratios else ("effects", "odds ratios")

    def changed(why: str) -> tuple[Meaning, list[str]]:
        return other, [f"Column {name} is read as {other_as}, since {why}."]

    # A whole number, such as -9, may mark an empty cell.
    if np.count_nonzero((values < 0) & (values != values.round())) > STRAYS * len(values):
        return changed("some of its values are negative") if named_ratios else (meaning, [])
    values = values[values > 0]
    verdict = _by_agreement(fields, meaning, other)
    if verdict is None and _is_odd(values, named_ratios, FEW):
        verdict = _by_slope(fields, meaning, other)
    if verdict is not None:
        return changed("only so does it agree with the tests") if verdict else (meaning, [])
    if not _is_odd(values, named_ratios, SEVERAL):
        return meaning, []
    named_z = _z_by_effects(fields, meaning)
    other_z = _z_by_effects(fields, other)
    if len(named_z) and np.quantile(named_z, 0.1) < 2:
        return meaning, []
    sign = "far below 1" if named_ratios else "positive and near 1"
    if is_given:
        return meaning, [f"Column {name} is read as {named_as}, as columns= says, though its values are {sign}."]
    if len(named_z) and np.median(named_z) > CLEARLY * np.median(other_z):
        is_sure = len(np.unique(values)) >= MANY or np.median(named_z) > 25
        if is_sure:
            return changed(f"its values are {sign}, and as {named_as} nearly all would be significant")
    raise InputError(
        f"Column {name!r} of {fields.table.header.origin} may hold {other_as}, not {named_as}: its values are {sign}. "
        f"For odds ratios give {columns_argument(odds_ratio=name)}, and for effects or log odds "
        f"{columns_argument(beta=name)}."
    )


def _is_odd(values: Floats, named_ratios: bool, least: int) -> bool:
    """Whether positive values look like what they are not named. Ratios gather round 1, and effects round 0."""
    if len(np.unique(values)) < least:
        return False
    if named_ratios:
        return bool(np.median(values) < 1 / 3)
    return bool(2 / 3 < np.median(values) < 3 / 2 and np.quantile(values, 0.1) > 0.3)


def _by_agreement(fields: Fields, named: Meaning, other: Meaning) -> bool | None:
    """Whether the other scale is the right one, by the z-scores that each gives. None if that does not tell."""
    named_misfit = _least_misfit(fields, named)
    other_misfit = _least_misfit(fields, other)
    if named_misfit is None or other_misfit is None:
        return None
    if other_misfit < RELATED and CLEARLY * other_misfit < named_misfit:
        return True
    return False if named_misfit < RELATED else None


def _least_misfit(fields: Fields, meaning: Meaning) -> float | None:
    """Between the effects over their errors and a test, whatever kind of p-value that has."""
    kinds = [meaning.p_values] if meaning.p_role is None else possible_kinds(fields, meaning.p_role)
    misfits = []
    for kind in kinds:
        found = spans(fields, replace(meaning, p_values=kind))
        pairs = [(first, second) for first in BY_EFFECTS for second in BY_TESTS if first in found and second in found]
        misfits += [misfit(found[first], found[second]) for first, second in pairs]
    return min((own for own in misfits if own is not None), default=None)


def _by_slope(fields: Fields, named: Meaning, other: Meaning) -> bool | None:
    """The same without standard errors. On the right scale, an effect is in proportion to its z-score."""
    found = spans(fields, named)
    tests = [found[source].value for source in BY_TESTS if source in found]
    if not tests:
        return None
    named_gap, other_gap = (
        abs(_log_slope(LinearEffects.of(fields, own).value, tests[0]) - 1) for own in (named, other)
    )
    if named_gap < 0.6:
        return False
    return True if other_gap < 0.4 else None


def _log_slope(effects: Floats, z: Floats) -> float:
    logs = np.log([z, np.abs(effects)])
    logs = logs[:, np.isfinite(logs).all(axis=0)]
    if logs.shape[1] < FEW or not np.ptp(logs[0]):
        return np.nan
    return float(np.cov(logs)[0, 1] / np.var(logs[0], ddof=1))


def _z_by_effects(fields: Fields, meaning: Meaning) -> Floats:
    found = spans(fields, meaning)
    z = next((found[source].value for source in BY_EFFECTS if source in found), np.zeros(0))
    return z[np.isfinite(z)]
