"""Copies of an allele in calls of any ploidy.

A variant's ploidy is the highest among its calls, and at least 2. A call of lower ploidy is scaled up to it, as PLINK
counts a haploid call twice. So a variant's copies run from 0 to its ploidy, and the other allele has the rest.
"""

from functools import cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats, Ints

DIPLOID = 2


class Dosages(NamedTuple):
    """One variant: each sample's copies of the effect allele, or NaN for no call."""

    copies: Floats
    ploidy: int = DIPLOID

    @classmethod
    def of(cls, copies: Floats, ploidies: Ints) -> "Dosages":
        """From each sample's copies out of its own ploidy."""
        ploidy = max(int(ploidies.max()), DIPLOID)
        if ploidies.min() < ploidy:
            copies = copies * ploidy / np.maximum(ploidies, 1)
        return cls(copies, ploidy)


def ploidies(variants: pd.DataFrame) -> Ints:
    """Of a table of variants, which has the column `ploidy` only if some are polyploid."""
    if "ploidy" not in variants:
        return np.full(len(variants), DIPLOID)
    return variants["ploidy"].fillna(DIPLOID).to_numpy(np.int64)


def diploid_calls(copies: Floats, ploidy: Ints | int) -> Floats:
    """Rounded to whole copies, and scaled to run from 0 to 2. K comes from these."""
    return copies.round().clip(0, ploidy) * DIPLOID / ploidy


@cache
def copies_by_genotype(allele: int, alleles: int, ploidy: int) -> Floats:
    """Those of one of the alleles in each unphased genotype, in the colexicographic order of VCF and BGEN."""
    genotypes = sorted(combinations_with_replacement(range(alleles), ploidy), key=lambda genotype: genotype[::-1])
    return np.array([genotype.count(allele) for genotype in genotypes], dtype=np.float64)
