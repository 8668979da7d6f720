"""The levels of text: their order, and spellings that are probably one level."""

import re
import unicodedata
from collections.abc import Iterable

from slabfit.base.exceptions import InputError

_NUMBERS = re.compile(r"([0-9]+(?:\.[0-9]+)?)")


def in_order(levels: Iterable[str]) -> list[str]:
    """Sorted, with numbers by their value: VISIT2 before VISIT10."""
    parts = {level: _NUMBERS.split(level) for level in sorted(levels)}
    return sorted(parts, key=lambda level: [float(part) if j % 2 else part for j, part in enumerate(parts[level])])


def require_one_spelling(name: object, levels: Iterable[str], known: Iterable[str] = ()) -> None:
    """Refuse levels that differ, from each other or from `known` ones, only in case, spacing or a final stop."""
    known = set(known)
    spellings = {_skeleton(level): level for level in known}
    new = [level for level in levels if level not in known]
    # In genotypes such as AA, Aa and aa, the case is the meaning.
    genotypes = all(re.fullmatch(r"(?i)(.)\1", level) for level in new) and any(map(str.istitle, [*new, *known]))
    for level in () if genotypes else new:
        if (other := spellings.setdefault(_skeleton(level), level)) != level:
            raise InputError(
                f"Column {name!r} has both {other!r} and {level!r}{', with the fitted rows' * bool(known)}. "
                "Spell them alike if they are one level; if they are two, rename one."
            )


def _skeleton(level: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", level).casefold().split()).removesuffix(".")
