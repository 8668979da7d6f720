"""The stretch of the genome that counts as a locus, where no region was given."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from slabfit.base.arrays import Flags
from slabfit.data.read.genotypes.variants import chromosome_key

MARGIN = 100_000
"""In base pairs. A signal so near the last variant still shows in it."""


@dataclass(frozen=True)
class Extent:
    """By chromosome, the first and the last position."""

    ends: dict[str, tuple[int, int]]

    @classmethod
    def of(cls, variants: pd.DataFrame) -> "Extent | None":
        """Round some variants. None if none of them has a position."""
        sites = variants[["chromosome", "position"]].dropna()
        by_name = sites.groupby("chromosome")["position"].agg(["min", "max"])
        by_key = by_name.groupby(by_name.index.map(chromosome_key)).agg({"min": "min", "max": "max"})
        ends = {key: (int(first) - MARGIN, int(last) + MARGIN) for key, first, last in by_key.itertuples()}
        return cls(ends) if ends else None

    def may_hold(self, variants: pd.DataFrame, builds: list[str]) -> Flags:
        """Which of them lie in it by one of some columns of positions, or have none."""
        codes, names = pd.factorize(variants["chromosome"])
        first, last = np.array([*(self.ends.get(chromosome_key(name), (1, 0)) for name in names), (1, 0)])[codes].T
        positions = np.array([variants[name].to_numpy(np.int64, na_value=0) for name in builds])
        inside = (positions > 0) & (first <= positions) & (positions <= last)
        return inside.any(axis=0) | (codes < 0) | (positions == 0).all(axis=0)
