"""A table's columns of allele frequencies, and what their names say of whose they are."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.data.read.summary.columns import spare_columns, words
from slabfit.data.read.summary.fields import Fields
from slabfit.data.read.summary.p_values import STRAYS

_FREQUENCY = re.compile(r"\b(af|aaf|eaf|fre?q|frequency)\b")
_OWN_WORDS = re.compile(
    r"af|aaf|eaf|fre?q|frequency|alleles?|effect|eff|ea|coded|tested|alt|a|u|all|meta|controls?|ctrl|1|[0-9]{3,}"
)
"""A name with any other word may be of another allele, or of other people."""
ROLES = ("frequency", "maf", "further frequency")


class Whose(Enum):
    """The allele that a column's name claims the frequency of."""

    EFFECT = auto()
    COLUMN = auto()
    """That in a certain column, such as A1 or ALT."""
    MINOR = auto()
    UNSAID = auto()


@dataclass(frozen=True)
class FrequencyColumn:
    """The column that is compared with a panel's frequencies."""

    role: str
    name: str
    whose: Whose


def find_frequencies(
    fields: Fields, given: Mapping[str, str | None]
) -> tuple[Fields, FrequencyColumn | None, frozenset[str], list[str]]:
    """From a sample of a table's rows: its columns, the one to compare, the roles that hold percentages, and notes."""
    is_ignored = any(given.get(role, "") is None for role in ("frequency", "maf"))
    if "frequency" not in fields and not is_ignored:
        spare = spare_columns(fields.table.header, fields.roles)
        if name := next(filter(_speaks_of_frequency, spare), None):
            fields = fields.with_role("further frequency", name)
    percentages = set()
    notes = []
    for role in [role for role in ROLES if role in fields]:
        values = fields.positive(role)
        values = values[np.isfinite(values)]
        above = values[values > 1]
        if len(above) <= STRAYS * len(values) or len(np.unique(above)) < min(3, len(values)):
            continue
        if 2 < above.max() <= 100:
            percentages.add(role)
            notes.append(f"Column {fields.name(role)} is read as percentages.")
        else:
            notes.append(f"Column {fields.name(role)} is ignored, since it does not hold frequencies from 0 to 1.")
            fields = fields.without(role)
    order = ("frequency", "further frequency", "maf") if given.get("frequency", "") is not None else ()
    role = next((role for role in order if np.isfinite(fields.numbers(role)).any()), None)
    column = None if role is None else FrequencyColumn(role, fields.name(role), _whose(role, fields.name(role), given))
    return fields, column, frozenset(percentages), notes


def shares(fields: Fields, role: str, percentages: frozenset[str]) -> Floats:
    """The frequencies of a role, strictly between 0 and 1."""
    values = fields.positive(role) / (100 if role in percentages else 1)
    return np.where(values < 1, values, np.nan)


def _speaks_of_frequency(name: str) -> bool:
    return bool(_FREQUENCY.search(" ".join(words(name)))) and all(map(_OWN_WORDS.fullmatch, words(name)))


def _whose(role: str, name: str, given: Mapping[str, str | None]) -> Whose:
    said = set(words(name))
    if given.get(role):
        return Whose.EFFECT if role == "frequency" else Whose.MINOR
    if "maf" in said:
        return Whose.MINOR
    if said & {"eaf", "effect", "eff", "ea", "coded", "tested"}:
        return Whose.EFFECT
    return Whose.COLUMN if said & {"1", "2", "alt", "aaf"} else Whose.UNSAID
