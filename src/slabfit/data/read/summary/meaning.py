"""What the numbers of a table mean. The names propose a reading, and the columns' agreement decides."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product

import numpy as np

from slabfit.base.exceptions import InputError
from slabfit.base.wording import listing
from slabfit.data.read.summary.agreement import (
    ENOUGH_ROWS,
    MOST_ROWS,
    RELATED,
    are_related,
    likeliest_law,
    same_share,
    shared_rows,
    spans,
    total_misfit,
)
from slabfit.data.read.summary.columns import EFFECTS, columns_argument, spare_columns, words
from slabfit.data.read.summary.fields import Fields
from slabfit.data.read.summary.p_values import named_kind, p_role, possible_kinds
from slabfit.data.read.summary.scale import CLEARLY, settle_scale
from slabfit.data.read.summary.single_source import by_single_source
from slabfit.data.read.summary.z_scores import COARSE, LinearEffects, Meaning, ZSource, linear_limits, sources, z_size

Given = Mapping[str, str | None]
LEVELS = (0.95, 0.9, 0.99, 0.8, 0.6827)
EXACT = 1e-4
"""A misfit that leaves no other reading anything to explain."""
MOST_TRIED = 60
"""Of the unknown columns."""
_LIMIT = {
    "lower": re.compile(r"^l ?\d\d$|\b(lower|low|lci|lcl|lb|l95)\b"),
    "upper": re.compile(r"^u ?\d\d$|\b(upper|high|up|uci|ucl|ub|u95)\b"),
}


def settle_meaning(fields: Fields, given: Given) -> tuple[Fields, Meaning, list[str]]:
    """From a sample of a table's rows: its columns as they are to be used, what they mean, and notes on that."""
    fields = _with_limits(fields, given)
    fields, meaning, notes = _settle_effects(fields, given)
    fields, found = _with_unnamed_tests(fields, meaning, given)
    _require_source(fields)
    named = _as_named(fields, meaning)
    meaning = _best_agreeing(fields, named) or by_single_source(fields, named, given)
    fields, meaning, outvoted = _without_contradiction(fields, meaning, given)
    notes += [*found, *_changes(fields, meaning), *outvoted]
    return fields, _with_interchangeable(fields, meaning), notes


def _as_named(fields: Fields, meaning: Meaning) -> Meaning:
    """With the p-values and the level that the columns' names and ranges suggest."""
    if (role := p_role(fields)) is not None:
        meaning = replace(meaning, p_role=role, p_values=possible_kinds(fields, role)[0])
    return replace(meaning, level=_named_level(fields))


def _named_level(fields: Fields) -> float:
    numbers = [word for word in words(fields.name("lower")) if word.isdecimal()] if "lower" in fields else []
    return int(numbers[0]) / 100 if len(numbers) == 1 and 50 <= int(numbers[0]) < 100 else LEVELS[0]


def _with_limits(fields: Fields, given: Given) -> Fields:
    """With two unknown columns whose names speak of limits."""
    if any(role in fields or role in given for role in _LIMIT):
        return fields
    spare = spare_columns(fields.table.header, fields.roles)
    found = fields
    for role, pattern in _LIMIT.items():
        names = [name for name in spare if pattern.search(" ".join(words(name)))]
        if len(names) != 1:
            return fields
        found = found.with_role(role, names[0])
    return found


def _settle_effects(fields: Fields, given: Given) -> tuple[Fields, Meaning, list[str]]:
    """Find their scale, and ignore limits that are not theirs."""
    meaning = _as_named(fields, Meaning())
    notes = []
    if present := [role for role in EFFECTS if role in fields]:
        role = max(present, key=lambda role: np.isfinite(fields.numbers(role)).sum())
        meaning, notes = settle_scale(fields, meaning, role, role in given)
    if ZSource.LIMITS in sources(fields, meaning):
        effects = LinearEffects.of(fields, meaning)
        lower, upper, bound = linear_limits(fields, effects)
        outside = np.maximum(lower - effects.value, effects.value - upper) > bound + effects.bound
        if outside.sum() > (1 - MOST_ROWS) * np.isfinite(lower + effects.value).sum():
            notes.append(f"Columns {fields.name('lower')} and {fields.name('upper')} are not limits of the effects.")
            fields = fields.without("lower", "upper")
    return fields, meaning, notes


def _with_unnamed_tests(fields: Fields, meaning: Meaning, given: Given) -> tuple[Fields, list[str]]:
    """With an unknown column that gives the same z-scores as the best known one, but better."""
    found = sources(fields, meaning)
    if not found:
        return fields, []
    known = z_size(fields, meaning, found[0])
    if found[0] is ZSource.P_VALUE:
        wanted = {"z": "z-scores or t statistics", "se": "standard errors"}
    elif len(found) == 1 and (known.doubt > COARSE).any():
        wanted = {"z": "z-scores or t statistics", "p": "p-values", "log10p": "-log10 of the p-values"}
    else:
        return fields, []
    spare = spare_columns(fields.table.header, fields.roles)[:MOST_TRIED]
    for role, name in product(wanted, spare):
        if role not in given and role not in fields and _is_same_test(fields.with_role(role, name), meaning, role):
            note = f"Column {name} is read as {wanted[role]}, since so it agrees with {_named(fields, found[0])}."
            return fields.with_role(role, name), [note]
    return fields, []


def _is_same_test(fields: Fields, meaning: Meaning, role: str) -> bool:
    """Whether the column of that role and the only other source are the same, but for rounding."""
    meaning = _as_named(fields, meaning)
    found = {source: z_size(fields, meaning, source) for source in sources(fields, meaning)[:2]}
    if len(found) < 2 or len(np.unique(fields.numbers(role)[shared_rows(*found.values())])) < ENOUGH_ROWS:
        return False
    if role == "z" and (_opposed_share(fields, meaning) > 1 - MOST_ROWS or not _has_signs(fields)):
        return False
    if role in ("p", "log10p") and meaning.p_values is not named_kind(role):
        return False
    if found.pop(ZSource.P_VALUE, None) is None:
        return same_share(*found.values()) >= MOST_ROWS
    return likeliest_law(fields, meaning, *found.values())[1] >= MOST_ROWS


def _has_signs(fields: Fields) -> bool:
    return any(role in fields for role in EFFECTS) or bool((fields.numbers("z") < 0).any())


def _require_source(fields: Fields) -> None:
    has_effects = any(role in fields for role in EFFECTS)
    has_errors = any(role in fields for role in ("se", "p", "log10p")) or ("lower" in fields and "upper" in fields)
    if "z" not in fields and not (has_effects and has_errors):
        header = fields.table.header
        shown = listing([repr(name[:40]) for name in header.names], 12)
        raise InputError(
            f"Found no z-scores in {header.origin}, nor effects with standard errors or p-values. Its columns are "
            f'{shown}. Name them, as in columns={{"beta": "B", "se": "S"}} or columns={{"z": "STAT"}}.{header.absence}'
        )


def _best_agreeing(fields: Fields, named: Meaning) -> Meaning | None:
    """The reading nearest to the named one that no other clearly beats. None if no two sources can be compared."""
    if (named_misfit := total_misfit(fields, named)) is None:
        return None
    if named_misfit < EXACT:
        return named
    misfits = {meaning: total_misfit(fields, meaning) for meaning in _readings(fields, named)}
    known = {meaning: misfit for meaning, misfit in misfits.items() if misfit is not None}
    least = min(known.values())
    if least > RELATED / CLEARLY:
        return named
    good = [meaning for meaning, misfit in known.items() if misfit <= max(CLEARLY * least, EXACT)]
    return min(good, key=lambda meaning: (_distance(meaning, named), known[meaning]))


def _readings(fields: Fields, named: Meaning) -> Iterator[Meaning]:
    found = sources(fields, named)
    of_ratio = (False, True) if ZSource.ERROR in found else (False,)
    kinds = [named.p_values] if named.p_role is None else possible_kinds(fields, named.p_role)
    levels = dict.fromkeys((named.level, *LEVELS)) if ZSource.LIMITS in found else (named.level,)
    for se_of_ratio, kind, level in product(of_ratio, kinds, levels):
        yield replace(named, se_of_ratio=se_of_ratio, p_values=kind, level=level)


def _distance(meaning: Meaning, named: Meaning) -> int:
    return sum(getattr(meaning, name) != getattr(named, name) for name in ("se_of_ratio", "p_values", "level"))


def _without_contradiction(fields: Fields, meaning: Meaning, given: Given) -> tuple[Fields, Meaning, list[str]]:
    """Ignore a source that two others outvote, or one that the user named. Refuse any other contradiction."""
    found = spans(fields, meaning)
    if len(found) < 2:
        return fields, meaning, []
    first, *others = found
    is_given = _roles(meaning, first)[0] in given
    if first is ZSource.STATISTIC and _opposed_share(fields, meaning) > 1 - MOST_ROWS:
        fields = _without_opposed_effects(fields, is_given)
        return fields, meaning, ["The effects are ignored, since their signs are not those of the z-scores."]
    others = [source for source in others if len(shared_rows(found[first], found[source])) >= ENOUGH_ROWS]
    against = [source for source in others if not are_related(found[first], found[source])]
    if not against:
        return fields, meaning, []
    if is_given or len(against) < len(others):
        losers = against
        winner = first
    elif len(against) > 1 and are_related(found[against[0]], found[against[1]]):
        losers = [first]
        winner = against[0]
    else:
        raise _contradiction(fields, meaning, first, against[0])
    notes = [f"{_named(fields, loser)} is ignored, since it contradicts {_named(fields, winner)}." for loser in losers]
    fields = fields.without(*(role for loser in losers for role in _roles(meaning, loser)))
    return fields, replace(meaning, p_role=p_role(fields)), notes


def _opposed_share(fields: Fields, meaning: Meaning) -> float:
    """Of the rows whose z-score and effect have other signs, unless one of the columns has no signs."""
    z = fields.numbers("z")
    effects = LinearEffects.of(fields, meaning).value
    products = (z * effects)[np.isfinite(z * effects) & (z * effects != 0)]
    return float(np.mean(products < 0)) if len(products) and (z < 0).any() and (effects < 0).any() else 0.0


def _without_opposed_effects(fields: Fields, is_given: bool) -> Fields:
    if is_given:
        return fields.without(*EFFECTS)
    role = next(role for role in EFFECTS if role in fields)
    z = fields.name("z")
    effect = fields.name(role)
    raise InputError(
        f"Columns {z!r} and {effect!r} of {fields.table.header.origin} disagree in sign, so they count other alleles. "
        f"Name the one that counts the effect allele: {columns_argument(z=z)} or {columns_argument(**{role: effect})}."
    )


def _contradiction(fields: Fields, meaning: Meaning, first: ZSource, second: ZSource) -> InputError:
    one, two = (z_size(fields, meaning, source) for source in (first, second))
    rows = shared_rows(one, two)
    row = rows[np.argsort(np.abs(one.value - two.value)[rows])[int(MOST_ROWS * len(rows))]]
    keep_first, keep_second = (columns_argument(**dict.fromkeys(_roles(meaning, own))) for own in (second, first))
    return InputError(
        f"The columns of {fields.table.header.origin} contradict each other in most rows. In {fields.table.row(row)}, "
        f"{_named(fields, first)} gives |z| = {one.value[row]:.3g} and {_named(fields, second)} gives "
        f"{two.value[row]:.3g}. To use the first, give {keep_first}; for the second, {keep_second}."
    )


def _roles(meaning: Meaning, source: ZSource) -> tuple[str, ...]:
    """Those that only this source uses."""
    if source is ZSource.LIMITS:
        return "lower", "upper"
    return (meaning.p_role or "p",) if source is ZSource.P_VALUE else (source.value,)


def _named(fields: Fields, source: ZSource) -> str:
    """A source as a message names it."""
    if source is ZSource.STATISTIC:
        return fields.name("z")
    if source is ZSource.P_VALUE:
        return fields.name(p_role(fields) or "p")
    if source is ZSource.LIMITS:
        return f"the interval from {fields.name('lower')} to {fields.name('upper')}"
    return f"{fields.name(next(role for role in EFFECTS if role in fields))} over {fields.name('se')}"


def _changes(fields: Fields, meaning: Meaning) -> list[str]:
    notes = []
    if meaning.se_of_ratio and "se" in fields:
        notes.append(f"Column {fields.name('se')} is read as the standard error of the odds ratio, not of its log.")
    if meaning.p_role is not None and meaning.p_values is not named_kind(meaning.p_role):
        notes.append(f"Column {fields.name(meaning.p_role)} is read as {meaning.p_values.value}.")
    if "lower" in fields and meaning.level != _named_level(fields):
        notes.append(
            f"Columns {fields.name('lower')} and {fields.name('upper')} are read as {meaning.level:.0%} limits."
        )
    return notes


def _with_interchangeable(fields: Fields, meaning: Meaning) -> Meaning:
    """With the sources that may stand in for the first, where rounding has spoilt it."""
    found = list(spans(fields, meaning))
    if len(found) < 2:
        return meaning
    first = z_size(fields, meaning, found[0])
    same = set()
    for source in found[1:]:
        if source is ZSource.P_VALUE:
            freedom, share = likeliest_law(fields, meaning, first)
            meaning = replace(meaning, freedom=freedom) if share >= MOST_ROWS else meaning
        else:
            share = same_share(first, z_size(fields, meaning, source))
        if share >= MOST_ROWS:
            same.add(source)
    return replace(meaning, interchangeable=frozenset(same))
