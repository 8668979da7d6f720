"""What a variant's name holds besides: a site as in `1:100:A:G`, and alleles as there or in `rs1_A`."""

import re
from typing import Any

import numpy as np
import pandas as pd

from slabfit.arrays import Floats

MOST_NAMES = 0.9
"""The share of the names that must hold alleles, for the others to count as exceptions."""
_CHROMOSOME = r"(?:chr)?([0-9]{1,2}|XY?|Y|MT?)"
_SITE = re.compile(
    rf"(?i)^{_CHROMOSOME}(?:[:_]|[-|/. ](?=[0-9]+\W+[ACGT]))([0-9]{{1,10}})(?:[:_].*|\W.*[ACGT].*|[ACGT]+[>/][ACGT]+)?$"
)
_BUILD = r"(?:b|hg|GRCh)[0-9]{2}"
_ALLELES = re.compile(
    rf"(?i)^(.*?[0-9])(?:\[{_BUILD}\]|[\W_]+|(?=[ACGT]+[>/]))([ACGT]+)(?:[\W_]+([ACGT]+))?[)\]]?(?:[\W_]{_BUILD})?$"
)


def sites_in(names: Any) -> tuple[np.ndarray, Floats]:
    """Each name's chromosome and position, where it has them."""
    sites = _as_series(names).str.extract(_SITE)
    return sites[0].to_numpy(object, na_value=None), sites[1].to_numpy(float, na_value=np.nan)


def alleles_in(names: Any) -> pd.DataFrame:
    """Each name's `stem`, and its `first` and `last` allele in capitals. One that stands alone is the last."""
    names = _as_series(names)
    stem, one, two = (own.astype(object) for _, own in names.str.extract(_ALLELES).items())
    parts = pd.DataFrame({"first": one.where(two.notna()), "last": two.where(two.notna(), one)})
    parts = parts.map(str.upper, na_action="ignore").astype(object)
    return parts.where(parts.notna(), None).assign(stem=stem.where(stem.notna(), names))


def share_with_alleles(names: Any) -> float:
    """Among those that are not empty."""
    names = _as_series(names)
    return float(alleles_in(names[names != ""])["last"].notna().mean()) if (names != "").any() else 0.0


def _as_series(names: Any) -> pd.Series:
    return pd.Series(np.asarray(names, dtype=object), dtype=object).fillna("")
