"""The table of variants, and regions of the genome.

A table of variants is indexed by name, and has the columns `FIELDS`. An unknown position is `pd.NA`.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from slabfit.arrays import Flags
from slabfit.exceptions import InputError

FIELDS = ["chromosome", "position", "effect_allele", "other_allele"]

_ALIASES = {"23": "X", "24": "Y", "25": "XY", "26": "MT", "M": "MT"}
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
        fields = variants.iloc[unnamed][FIELDS].fillna({"position": 0}).itertuples(index=False)
        names[unnamed] = [":".join(map(str, (*own, j + 1)[:parts])) for own, j in zip(fields, unnamed, strict=True)]
    return variants.set_axis(pd.Index(names, name="candidate"))


def bare(chromosome: object) -> str:
    """A chromosome's name without `chr`, leading zeros or letter case."""
    name = str(chromosome).strip().upper().removeprefix("CHR")
    return str(int(name)) if name.isdecimal() else name


def chromosome_key(chromosome: object) -> str:
    """The same for `chr1` and `1`, and for `X` and `23`."""
    return _ALIASES.get(name := bare(chromosome), name)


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
        """Those of a file's distinct names that mean this chromosome. In cattle, which have both, 23 is not X."""
        alike = [name for name in chromosomes if chromosome_key(name) == chromosome_key(self.chromosome)]
        return [name for name in alike if bare(name) == bare(self.chromosome)] or alike

    def require(self, variants: pd.DataFrame, origin: str) -> Flags:
        """As `holds`, but there must be one."""
        if not (inside := self.holds(variants)).any():
            raise InputError(f"There is no variant in the region {self} of {origin}.")
        return inside

    def holds(self, variants: pd.DataFrame) -> Flags:
        """Which of the variants lie in it."""
        chromosomes, (start, end) = variants["chromosome"], self.ends
        position = variants["position"].to_numpy(np.int64, na_value=0)
        inside = chromosomes.isin(self.spellings(chromosomes.unique())).to_numpy()
        return inside & (start <= position) & (position <= end)
