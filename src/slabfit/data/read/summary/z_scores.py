"""Each row's z-score, from each of the columns that give one, and from the most precise of them."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from slabfit.base.arrays import Flags, Floats
from slabfit.base.exceptions import InputError
from slabfit.data.read.summary.columns import columns_argument
from slabfit.data.read.summary.fields import Fields
from slabfit.data.read.summary.p_values import LOGARITHMS, PValues, as_t, named_kind, z_sizes

COARSE = 0.1
"""A z-score that rounding can have moved further is taken from a more precise column."""
SLACK = 0.01
"""Two z-scores may differ by this much more than their rounding, and still be the same."""


class ZSource(Enum):
    """What a z-score can come from, in the order of trust."""

    STATISTIC = "z"
    ERROR = "se"
    P_VALUE = "p"
    LIMITS = "lower"


@dataclass(frozen=True)
class Meaning:
    """What the numbers of a table are.

    Attributes:
        ratios: The roles of effects that hold odds ratios, or other ratios.
        se_of_ratio: Whether a standard error is that of the ratio, and not of its logarithm.
        level: Of the limits.
        p_role: The role of the column of p-values that is used first, and `p_values` what it holds.
        freedom: Of the t law of the p-values. Infinite for the normal law.
        interchangeable: The sources that give the same z-scores, but for rounding.
    """

    ratios: frozenset[str] = frozenset({"odds_ratio"})
    se_of_ratio: bool = False
    level: float = 0.95
    p_role: str | None = None
    p_values: PValues = PValues.TWO_SIDED
    freedom: float = np.inf
    interchangeable: frozenset[ZSource] = frozenset()


class Span(NamedTuple):
    """By row: a number, and the least and the greatest that its rounding allows."""

    value: Floats
    low: Floats
    high: Floats

    @classmethod
    def around(cls, value: Floats, bound: Floats) -> "Span":
        """Of a number that cannot be negative."""
        return cls(value, np.maximum(value - bound, 0), value + bound)

    @property
    def doubt(self) -> Floats:
        """How far the number can be wrong."""
        return (self.high - self.low) / 2

    def over(self, other: "Span") -> "Span":
        """The quotient."""
        return Span(self.value / other.value, self.low / other.high, self.high / other.low)

    def gap(self, other: "Span") -> Floats:
        """How far apart the two are, beyond rounding."""
        return np.maximum(np.maximum(self.low - other.high, other.low - self.high), 0)

    def replaced(self, rows: Flags, other: "Span") -> "Span":
        """With the other's numbers in some rows."""
        return Span(*(np.where(rows, theirs, own) for own, theirs in zip(self, other, strict=True)))


class LinearEffects(NamedTuple):
    """By row: the effect, or the logarithm of a ratio; how far rounding can have moved it; and which of those it is."""

    value: Floats
    bound: Floats
    is_ratio: Flags

    @classmethod
    def of(cls, fields: Fields, meaning: Meaning) -> "LinearEffects":
        """From the column `beta`, or where that is empty from `odds_ratio`."""
        beta, odds_ratio = (cls._of_role(fields, role, role in meaning.ratios) for role in ("beta", "odds_ratio"))
        return cls(*(np.where(np.isnan(beta.value), *pair) for pair in zip(odds_ratio, beta, strict=True)))

    @classmethod
    def _of_role(cls, fields: Fields, role: str, is_ratio: bool) -> "LinearEffects":
        flags = np.full(len(fields), is_ratio and role in fields)
        if is_ratio:
            ratios = fields.positive(role)
            return cls(np.log(ratios), fields.bounds(role) / ratios, flags)
        return cls(fields.numbers(role), fields.bounds(role), flags)

    @property
    def size(self) -> Span:
        """Without the sign."""
        return Span.around(np.abs(self.value), self.bound)


def sources(fields: Fields, meaning: Meaning) -> list[ZSource]:
    """Those that the table has columns for."""
    has_effects = "beta" in fields or "odds_ratio" in fields
    present = {
        ZSource.STATISTIC: "z" in fields,
        ZSource.ERROR: has_effects and "se" in fields,
        ZSource.P_VALUE: meaning.p_role is not None and meaning.p_role in fields,
        ZSource.LIMITS: has_effects and "lower" in fields and "upper" in fields,
    }
    return [source for source in ZSource if present[source]]


def z_size(fields: Fields, meaning: Meaning, source: ZSource) -> Span:
    """Each row's |z|, from one source alone."""
    if source is ZSource.STATISTIC:
        sizes = np.abs(fields.numbers("z"))
        return Span.around(sizes, fields.bounds("z"))
    if source is ZSource.P_VALUE:
        assert meaning.p_role is not None
        return Span(*as_t(z_sizes(fields, meaning.p_role, meaning.p_values), meaning.freedom))
    effects = LinearEffects.of(fields, meaning)
    if source is ZSource.ERROR:
        return effects.size.over(_listed_errors(fields, meaning, effects))
    return effects.size.over(_errors_from_limits(fields, meaning, effects))


def linear_limits(fields: Fields, effects: LinearEffects) -> tuple[Floats, Floats, Floats]:
    """The limits on the scale of the `effects`, and how far rounding can have moved their difference.

    Limits of a ratio may stand beside its logarithm, and the reverse. The effect lies midway on the right scale.
    """
    limits = np.array([fields.numbers("lower"), fields.numbers("upper")])
    bounds = np.array([fields.bounds("lower"), fields.bounds("upper")])
    logs = np.log(np.where(limits > 0, limits, np.nan))
    of_ratio = np.abs(logs.mean(axis=0) - effects.value) < np.abs(limits.mean(axis=0) - effects.value)
    lower, upper = np.where(of_ratio, logs, limits)
    return lower, upper, np.where(of_ratio, bounds / limits, bounds).sum(axis=0)


def best_z(fields: Fields, meaning: Meaning) -> dict[str, Floats | Flags]:
    """The columns of `statistics_parts` from `z` to `ratio`."""
    effects = LinearEffects.of(fields, meaning)
    best = Span(*np.full((3, len(fields)), np.nan))
    refined, from_p, only_bounded = np.zeros((3, len(fields)), dtype=bool)
    for source, own in _readings(fields, meaning):
        lacking = np.isnan(best.value) & (np.isfinite(effects.value) | (source is ZSource.STATISTIC))
        coarse = (best.doubt > COARSE) & (source in own.interchangeable)
        if not (lacking.any() or coarse.any()):
            continue
        if source is ZSource.P_VALUE:
            _require_p_values(fields, own, lacking)
        span = z_size(fields, own, source)
        usable = np.isfinite(span.value)
        finer = coarse & usable & (span.doubt < best.doubt / 2) & (span.gap(best) <= SLACK)
        best = best.replaced((lacking & usable) | finer, span)
        refined |= finer
        if source is ZSource.P_VALUE:
            from_p |= lacking & usable & np.isinf(own.freedom)
            only_bounded |= lacking & np.isinf(span.value)
    overflow = np.where(np.isnan(best.value) & only_bounded, np.copysign(np.inf, effects.value), np.nan)
    errors = _best_errors(fields, meaning, effects, best, refined)
    return {
        "z": _signed(best.value, fields.numbers("z"), effects.value),
        "overflow": overflow,
        "se": errors.value,
        "z doubt": best.doubt,
        "se doubt": errors.doubt,
        "refined": refined,
        "from p": from_p,
        "ratio": effects.is_ratio,
    }


def _readings(fields: Fields, meaning: Meaning) -> list[tuple[ZSource, Meaning]]:
    """The sources, and last a second column of p-values, which may fill the gaps of the first."""
    found = [(source, meaning) for source in sources(fields, meaning)]
    for role in ("log10p", "p"):
        if role in fields and role != meaning.p_role:
            own = replace(meaning, p_role=role, p_values=named_kind(role), interchangeable=frozenset())
            found.append((ZSource.P_VALUE, own))
    return found


def _signed(sizes: Floats, statistics: Floats, effects: Floats) -> Floats:
    """A column of z-scores or of effects may have lost its signs, which the other still has."""
    signs = np.where((statistics < 0) | (effects < 0), -1.0, 1.0)
    # An effect that was rounded to zero has no sign, which matters unless the z-score is small.
    unsigned = np.isnan(statistics) & (effects == 0)
    return np.where(unsigned, np.where(sizes < 1, 0.0, np.nan), signs * sizes)


def _listed_errors(fields: Fields, meaning: Meaning, effects: LinearEffects) -> Span:
    errors = Span.around(fields.positive("se"), fields.bounds("se"))
    if not meaning.se_of_ratio:
        return errors
    ratios = np.exp(effects.value)
    return errors.over(Span.around(ratios, ratios * effects.bound))


def _errors_from_limits(fields: Fields, meaning: Meaning, effects: LinearEffects) -> Span:
    lower, upper, bound = linear_limits(fields, effects)
    errors_wide = 2 * ndtri((1 + meaning.level) / 2)
    return Span.around(np.where(upper > lower, upper - lower, np.nan) / errors_wide, bound / errors_wide)


def _best_errors(fields: Fields, meaning: Meaning, effects: LinearEffects, z: Span, refined: Flags) -> Span:
    listed = _listed_errors(fields, meaning, effects)
    implied = effects.size.over(z)
    usable = np.isfinite(implied.value) & (implied.value > 0)
    return listed.replaced(usable & (np.isnan(listed.value) | (refined & (implied.doubt < listed.doubt))), implied)


def _require_p_values(fields: Fields, meaning: Meaning, needed: Flags) -> None:
    assert meaning.p_role is not None
    values = fields.numbers(meaning.p_role)
    wrong = np.flatnonzero(needed & ((values < 0) | (values > 1)))
    if meaning.p_values not in LOGARITHMS and len(wrong):
        name = fields.name(meaning.p_role)
        raise InputError(
            f"Column {name!r} has p-values outside 0 to 1: {fields.table.row(wrong[0])} has {values[wrong[0]]:g}. "
            f"Correct it. For logarithms, give {columns_argument(log10p=name, p=None)}."
        )
