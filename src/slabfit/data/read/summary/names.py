"""What a variant's name holds besides: a site as in `1:100:A:G`, and alleles as there or in `rs1_A`."""

import re
from typing import Any

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats

MOST_NAMES = 0.9
"""The share of the names that must hold alleles, for the others to count as exceptions."""
_CHROMOSOME = r"(?:chr)?([0-9]{1,2}|XY?|Y|MT?)"
_SITE = re.compile(
    rf"(?i)^{_CHROMOSOME}(?:[:_]|[-|/. ](?=[0-9]+\W+[ACGT]))([0-9]{{1,10}})(?:[:_].*|\W.*[ACGT].*|[ACGT]+[>/][ACGT]+)?$"
)
_BUILD = r"(?:b|hg|GRCh)[0-9]{2}"
_ALLELES = re.compile(
    rf"""(?ix) ^ (?:
        (.*?[0-9]) (?: \[{_BUILD}\] | [\W_]+ | (?=[ACGT]+[>/]) )  # An ID or a site,
        | \W* (?=[ACGT]+[\W_]+[ACGT])                            # or nothing before two alleles.
    )
    (?: ([ACGT]+) [\W_]+ )? ([ACGT]+) [)\]"']* (?: [\W_]{_BUILD} )? $"""
)


def sites_in(names: Any) -> tuple[np.ndarray, Floats]:
    """Each name's chromosome and position, where it has them."""
    chromosomes, positions = _groups(_SITE, names).T
    return chromosomes, positions.astype(float)


def alleles_in(names: Any) -> pd.DataFrame:
    """Each name's `stem`, and its `first` and `last` allele in capitals. One that stands alone is the last."""
    stems, first, last = _groups(_ALLELES, names).T
    columns = {"stem": np.where(pd.isna(stems), names, stems), "first": capitals(first), "last": capitals(last)}
    return pd.DataFrame(columns, dtype=object)


def share_with_alleles(names: Any) -> float:
    """Among those that are not empty."""
    found = [_ALLELES.match(name) is not None for name in names if isinstance(name, str)]
    return float(np.mean(found)) if found else 0.0


def capitals(alleles: np.ndarray) -> np.ndarray:
    """With None for an empty one."""
    codes, distinct = pd.factorize(alleles)
    return np.array([*(allele.upper() for allele in distinct), None], dtype=object)[codes]


def _groups(pattern: re.Pattern[str], names: Any) -> np.ndarray:
    """(names, groups), with None where a name does not match. pandas' `extract` is slower."""
    nothing = (None,) * pattern.groups
    matches = (pattern.match(name) if isinstance(name, str) else None for name in np.asarray(names, dtype=object))
    groups = [nothing if match is None else match.groups() for match in matches]
    return np.array(groups, dtype=object).reshape(-1, pattern.groups)
