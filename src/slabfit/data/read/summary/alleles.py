"""Where a table has its alleles, and how surely it says which of them the effects count."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import pandas as pd

from slabfit.base.wording import listing
from slabfit.data.read.summary.columns import SPELLINGS, columns_argument, spare_columns, words
from slabfit.data.read.summary.fields import Fields
from slabfit.data.read.summary.names import MOST_NAMES, alleles_in, capitals, share_with_alleles
from slabfit.data.read.table import fold

_ALLELE = re.compile(r"(?i)[ACGT]+|[IDR*-]|<.+>")
_OTHER = re.compile(r"\b(non ?\w*|other|nea|oa|baseline|omitted|dec\w*|un ?(coded|tested|counted))\b")
_EFFECT = re.compile(r"(effect|tested|coded|counted|assessed)|\b(eff|ea|test|code)\b")
_CUSTOMARY = re.compile(r"\b(alt|alternat\w*|risk|inc\w*)\b")


class Grounds(Enum):
    """Why an allele is taken as the effect allele."""

    NONE = auto()
    """The table has no alleles."""
    GIVEN = auto()
    STATED = auto()
    """Its column's name says so."""
    CUSTOM = auto()
    """It is the alternative allele, or the like."""
    NUMBERED = auto()
    """It is allele 1, as in most programs, but not in all."""
    IN_NAME = auto()
    """It is the last in the variant's name, as the alternative allele is."""
    GUESSED = auto()
    """Its column's name says nothing."""


@dataclass(frozen=True)
class AlleleColumns:
    """The columns of the `effect` allele, and of the `others`: the first of them that differs from it in each row.

    `ids` is a column of names such as `1:100:A:G`, or pairs such as `A/G`, for an allele without a column.
    """

    grounds: Grounds = Grounds.NONE
    effect: str | None = None
    others: tuple[str, ...] = ()
    ids: str | None = None
    first_in_name: bool = False
    """Whether the effect allele is the first in a name."""

    def read(self, fields: Fields) -> tuple[np.ndarray, np.ndarray]:
        """Each row's effect allele and other allele, in capitals."""
        choices = [capitals(fields.column_texts(name)) for name in self.others]
        effect = np.full(len(fields), None) if self.effect is None else capitals(fields.column_texts(self.effect))
        if self.ids is not None:
            named = alleles_in(fields.column_texts(self.ids))
            first = named["first"].to_numpy()
            last = named["last"].to_numpy()
            if self.effect is None and not choices:
                return (first, last) if self.first_in_name else (last, first)
            if self.effect is None:
                return _beside(choices[0], first, last), choices[0]
            choices.append(_beside(effect, first, last))
        other = np.full(len(fields), None)
        for choice in reversed(choices):
            other = np.where(pd.notna(choice) & (choice != effect), choice, other)
        return effect, other

    def argument(self, *, turned: bool) -> str:
        """The `columns` that name the effect allele as it was taken, or `turned`."""
        if self.effect is None and not self.others:
            is_first = self.first_in_name != turned
            return columns_argument(**{"other_allele" if is_first else "effect_allele": self.ids})
        names = [self.effect, self.others[0] if self.others else None]
        pairs = zip(("effect_allele", "other_allele"), reversed(names) if turned else names, strict=True)
        return columns_argument(**{role: name for role, name in pairs if name or role == "effect_allele"})

    def description(self, *, turned: bool) -> str:
        """The effect allele as it was taken, or `turned`, as a message names it."""
        if self.effect is None and not self.others:
            return f"the {'first' if self.first_in_name != turned else 'last'} allele in {self.ids}"
        names = [self.effect, self.others[0] if self.others else None]
        own, opposite = reversed(names) if turned else names
        return own or f"the allele that is not {opposite}"


def find_alleles(fields: Fields, given: Mapping[str, str | None]) -> tuple[AlleleColumns, list[str]]:
    """From a sample of a table's rows: where its alleles are, and notes."""
    effect, other = (fields.name(role) if role in fields else None for role in ("effect_allele", "other_allele"))
    if "effect_allele" in given and effect is None and not given.get("other_allele"):
        return (AlleleColumns() if other is None else AlleleColumns(Grounds.GIVEN, others=(other,))), []
    for name in (effect, other):
        if name is not None and _has_alleles_within(fields, name):
            return AlleleColumns(Grounds.GIVEN, ids=name, first_in_name=name == other), []
    spare = [name for name in spare_columns(fields.table.header, fields.roles) if _is_text(fields.column(name))]
    named = next(
        (name for name in (*fields.roles.get("variant", []), *spare) if _has_alleles_within(fields, name)), None
    )
    unknown = [name for name in spare if _holds_alleles(fields.column(name))]
    if given.get("effect_allele") or given.get("other_allele"):
        grounds = Grounds.GIVEN
    elif named is not None and not (effect or other) and not any(map(_says_effect, unknown)):
        return AlleleColumns(Grounds.IN_NAME, ids=named), _unused(unknown)
    else:
        effect, other, grounds = _by_names(effect, other, unknown)
    if effect is None and other is None:
        return AlleleColumns(), []
    others = [] if other is None else [other]
    if effect is not None and given.get("other_allele", "") is not None:
        others += _further_others(fields, effect, other, unknown)
    if grounds is Grounds.NUMBERED and not (others and re.search(r"[02]$", others[0])):
        grounds = Grounds.CUSTOM
    found = AlleleColumns(grounds, effect, tuple(others), None if effect and others else named)
    if grounds in (Grounds.GIVEN, Grounds.STATED):
        return found, []
    return found, _unused([name for name in unknown if _says_more(fields, found, name)])


def _by_names(effect: str | None, other: str | None, unknown: list[str]) -> tuple[str | None, str | None, Grounds]:
    """The columns that are known by name, completed or overruled by unknown ones."""
    if effect is not None and _says_effect(effect):
        return effect, other, Grounds.STATED
    other = other or next((name for name in unknown if _OTHER.search(_spaced(name))), None)
    rest = [name for name in unknown if name != other]
    if stated := next(filter(_says_effect, rest), None):
        return stated, other, Grounds.STATED
    if effect is not None:
        return effect, other, Grounds.CUSTOM if fold(effect) == "alt" else Grounds.NUMBERED
    if other is not None and len(rest) <= 1:
        return next(iter(rest), None), other, Grounds.STATED if _OTHER.search(_spaced(other)) else Grounds.CUSTOM
    if customary := next((name for name in rest if _CUSTOMARY.search(_spaced(name))), None):
        return customary, other, Grounds.CUSTOM
    return next(iter(rest), None), other, Grounds.GUESSED


def _further_others(fields: Fields, effect: str, other: str | None, unknown: list[str]) -> list[str]:
    """The columns that give the other allele in rows where `other` does not."""
    header = fields.table.header
    own = capitals(fields.column_texts(effect))
    known = [header.names[at] for at in header.places([*SPELLINGS["other_allele"], *SPELLINGS["effect_allele"]])]
    further = [name for name in (*known, *unknown) if name not in (effect, other)]

    def always_differs(name: str) -> bool:
        return not (pd.notna(own) & (capitals(fields.column_texts(name)) == own)).any()

    if other is not None:
        # PLINK 2 tests the rarer allele, which in any row may be REF.
        is_complete = fold(effect) == "alt" if fold(other) == "ref" else always_differs(other)
        return [] if is_complete else further[:1]
    if differing := next(filter(always_differs, further), None):
        return [differing]
    return further[:2] if len(further) > 1 else []


def _has_alleles_within(fields: Fields, name: str) -> bool:
    return share_with_alleles(fields.column(name)) >= MOST_NAMES


def _is_text(column: pd.Series) -> bool:
    return column.dtype.kind not in "biufMm"


def _says_more(fields: Fields, found: AlleleColumns, name: str) -> bool:
    """Whether a column is neither that of the effect alleles over again, nor that of the others."""
    own = capitals(fields.column_texts(name))
    return all(np.mean(own == alleles) < MOST_NAMES for alleles in found.read(fields))


def _unused(names: list[str]) -> list[str]:
    if not names:
        return []
    return [
        f"The alleles in {listing(names)} are not used. If the effects count those, give "
        f"{columns_argument(effect_allele=names[0])}."
    ]


def _holds_alleles(column: pd.Series) -> bool:
    cells = [cell.strip() for cell in column.tolist() if isinstance(cell, str)]
    if 2 * len(cells) <= len(column) or not any(re.fullmatch("(?i)[ACGT]", cell) for cell in cells):
        return False
    return bool(np.mean([bool(_ALLELE.fullmatch(cell)) for cell in cells]) >= MOST_NAMES)


def _says_effect(name: str) -> bool:
    return bool(_EFFECT.search(_spaced(name))) and not _OTHER.search(_spaced(name))


def _spaced(name: str) -> str:
    return " ".join(words(name))


def _beside(allele: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Of two alleles, the one that is not `allele`. None where neither is."""
    return np.where(allele == first, last, np.where(allele == last, first, np.array(None)))
