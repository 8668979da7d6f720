"""A variant's distance from its trait, as annotations: a power law, and its bends at each half of a decade."""

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats
from slabfit.data.read.genotypes.variants import Region

KNOTS = (300, 1_000, 3_000, 10_000, 30_000, 100_000, 300_000, 1_000_000, 3_000_000)
"""The weight is flat within the first."""
FARTHEST = 10_000_000
"""Without a window, more distant variants count as this far, like those of other chromosomes."""
STEPS = 8
"""Distances are rounded to so many between two knots, so that a job has few distinct ones."""


class Distance:
    """`reach` is the window. Ratios are against a variant that is so far away."""

    def __init__(self, reach: int | None) -> None:
        self.reach = max(FARTHEST if reach is None else min(reach, FARTHEST), 2 * KNOTS[0])
        self._knots = np.array([*(knot for knot in KNOTS if 2 * knot <= self.reach), self.reach])
        self.names = tuple(f"distance {in_bases(knot)}" for knot in self._knots[:-1])

    def of(self, candidates: pd.DataFrame, site: Region | None) -> Floats:
        """(p, knots). A variant without a position counts as far away."""
        distances = np.full(len(candidates), float(self.reach))
        if site is not None:
            start, end = site.ends
            positions = candidates["position"].to_numpy(float, na_value=np.nan)
            near = Region(site.chromosome).holds(candidates) & np.isfinite(positions)
            distances[near] = np.maximum(start - positions, positions - end)[near]
        return self._columns(distances)

    @property
    def contrasts(self) -> Floats:
        """The columns at each of `names`."""
        return self._columns(self._knots[:-1])

    def _columns(self, distances: Floats) -> Floats:
        count = len(self._knots) - 1
        nearness = np.interp(np.log(np.maximum(distances, 1)), np.log(self._knots), np.arange(count, -1, -1))
        nearness = np.round(nearness * STEPS) / STEPS
        return np.column_stack((nearness, (nearness[:, None] - np.arange(count)).clip(0, 1)))


def in_bases(distance: int) -> str:
    """Such as "30 kb"."""
    size, unit = next(pair for pair in ((10**6, "Mb"), (10**3, "kb"), (1, "bp")) if distance >= pair[0])
    return f"{distance / size:g} {unit}"
