"""The table of variants, and regions of the genome.

A table of variants is indexed by name, and has the columns `FIELDS`. An unknown position is `pd.NA`. If some
are polyploid, it also has their `ploidy`.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from slabfit.base.arrays import Flags
from slabfit.base.exceptions import InputError

FIELDS = ["chromosome", "position", "effect_allele", "other_allele"]

_PSEUDOAUTOSOMAL = {"PAR1", "PAR2", "XY", "25"}
"""PLINK's names for the ends of X, whose positions are those of X."""
_ALIASES = {"23": "X", "24": "Y", "26": "MT", "M": "MT"} | dict.fromkeys(_PSEUDOAUTOSOMAL, "X")
_REGION = re.compile(r"([^\s:]+)(?::\s*([0-9][0-9,_]{0,19})(?:\s*(?:-|\u2013|\.\.)\s*([0-9][0-9,_]{0,19}))?)?")
_LAST = 2**31 - 1


def variant_table(ids: Any, chromosome: Any, position: Any, effect_allele: Any, other_allele: Any) -> pd.DataFrame:
    """Under the given IDs, which may repeat. Files write 0 or less for an unknown position."""
    known = pd.Series(np.asarray(position), dtype="Int64").to_numpy(np.int64, na_value=0)
    places = pd.arrays.IntegerArray(known, known <= 0)
    texts = (np.asarray(column, dtype=object) for column in (chromosome, effect_allele, other_allele))
    columns = dict(zip(FIELDS, (next(texts), places, *texts), strict=True))
    return pd.DataFrame(columns, pd.Index(np.asarray(ids, dtype=object), name="candidate"))


def with_distinct_names(variants: pd.DataFrame) -> pd.DataFrame:
    """A variant whose ID is `.` or repeated is named by its position, then by its alleles too, then by its place."""
    names = variants.index.to_numpy(object, copy=True)
    for parts in (2, 4, 5):
        unnamed = np.flatnonzero(pd.Index(names).duplicated(keep=False) | (names == ".") | (names == ""))
        if not len(unnamed):
            break
        fields = variants.iloc[unnamed][FIELDS].fillna({"position": 0}).itertuples(index=False)
        names[unnamed] = [":".join(map(str, (*own, j + 1)[:parts])) for own, j in zip(fields, unnamed, strict=True)]
    return variants.set_axis(pd.Index(names, name="candidate"))


def bare(chromosome: object) -> str:
    """A chromosome's name without `chr`, leading zeros or letter case."""
    name = str(chromosome).strip().upper().removeprefix("CHR")
    return str(int(name)) if name.isdecimal() else name


def chromosome_key(chromosome: object) -> str:
    """The same for `chr1` and `1`, and for `X`, `23` and the parts of X."""
    name = bare(chromosome)
    return _ALIASES.get(name, name)


def may_be_haploid(chromosome: object) -> bool:
    """Whether some samples of a diploid species have only one copy."""
    return chromosome_key(chromosome) in ("X", "Y", "Z", "W", "MT") and bare(chromosome) not in _PSEUDOAUTOSOMAL


def _numbers_are_autosomes(names: set[str]) -> bool:
    """Whether a file's `bare` names show that 23 to 26 are not PLINK's codes, as in cattle."""
    return "27" in names or {"23", "X"} <= names or {"24", "Y"} <= names


@dataclass(frozen=True)
class Region:
    """A stretch of a chromosome, counted from 1, with both of its ends. Without them, the whole chromosome."""

    chromosome: str
    start: int | None = None
    end: int | None = None

    @classmethod
    def parse(cls, region: Any) -> "Region":
        """From text such as `chr1:32,000,000-34,000,000` or `X`, or from (chromosome, start, end)."""
        if isinstance(region, Region):
            return region
        text = "{}:{}-{}".format(*region) if isinstance(region, tuple) and len(region) == 3 else str(region)
        if not (found := _REGION.fullmatch(text.strip())):
            raise InputError(f'Cannot read the region {region!r}. Write it as "1:32000000-34000000", or as "1".')
        if found[2] is None:
            return cls(found[1])
        start, end = (int(re.sub("[,_]", "", part)) for part in (found[2], found[3] or found[2]))
        if start > end:
            raise InputError(f"The region {text!r} ends before it starts. Swap its ends.")
        return cls(found[1], start, end)

    def __str__(self) -> str:
        return self.chromosome if self.start is None else f"{self.chromosome}:{self.start}-{self.end}"

    @property
    def ends(self) -> tuple[int, int]:
        """The first and last positions, within the range that indexes allow."""
        return (0, _LAST) if self.start is None or self.end is None else (max(self.start, 1), min(self.end, _LAST))

    def spellings(self, chromosomes: Iterable[Any]) -> list[Any]:
        """Those of a file's distinct names that mean this chromosome, in their order."""
        bare_names = {name: bare(name) for name in chromosomes}
        meant = self._meant(set(bare_names.values()))
        return [name for name, own in bare_names.items() if own in meant]

    def _meant(self, names: set[str]) -> set[str]:
        """Among a file's `bare` names."""
        wanted = bare(self.chromosome)
        alike = {name for name in names if chromosome_key(name) == chromosome_key(wanted)}
        if _numbers_are_autosomes(names):
            if wanted.isdecimal():
                return {wanted}
            alike = {name for name in alike if not name.isdecimal()}
        if wanted.isdecimal():
            # A file of one autosome cannot show its species, so no number stands for another.
            alike = {name for name in alike if name == wanted or not name.isdecimal()}
        if wanted not in _PSEUDOAUTOSOMAL:
            return alike
        parts = alike & _PSEUDOAUTOSOMAL
        if wanted in ("XY", "25") and parts:
            return parts
        if wanted in names:
            return {wanted}
        # In a file that does not have the part by that name, only positions can tell it from the rest of X.
        return set() if self.start is None or wanted.isdecimal() else alike

    def require(self, variants: pd.DataFrame, origin: str) -> Flags:
        """As `holds`, but there must be one."""
        if not (inside := self.holds(variants)).any():
            raise InputError(f"There is no variant in the region {self} of {origin}.")
        return inside

    def holds(self, variants: pd.DataFrame) -> Flags:
        """Which of the variants lie in it."""
        chromosomes = variants["chromosome"]
        start, end = self.ends
        position = variants["position"].to_numpy(np.int64, na_value=0)
        inside = chromosomes.isin(self.spellings(chromosomes.unique())).to_numpy()
        return inside & (start <= position) & (position <= end)
