"""Credible sets: small, disjoint sets of stand-ins, of which at least one is very probably in the model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.problem import Problem
from slabfit.data.design.units import Units
from slabfit.data.read.stack import batches
from slabfit.models.draws.effects import mean_effects
from slabfit.models.draws.posterior import Posterior

LEAST_SEED = 0.005
"""A set grows from a candidate that is in at least this share of the draws."""
SEEDS = 256
"""Seeds whose correlations are computed together."""
CELLS = 2**22
ROUNDING = 1e-9
COVERAGE, PURITY = 0.95, 0.5
"""The defaults."""


@dataclass(frozen=True)
class FoundSet:
    """One set. Its `members` are the leaders of units, the likeliest first."""

    response: int
    members: Ints
    probability: float
    purity: float
    correlations: Floats
    """Each member's with the first."""


def find_sets(
    design: Problem, posterior: Posterior, pip: Floats, classes: Ints, coverage: float, min_purity: float
) -> list[FoundSet]:
    """The sets of each response, the most probable first. `classes` says which coefficients are twins."""
    p = len(design.candidates)
    sets = []
    for r in range(len(design.responses)):
        own = slice(r * p, (r + 1) * p)
        theta = posterior.theta[:, own]
        search = _SetSearch(design, posterior.units, theta, classes[own] - r * p, coverage, min_purity)
        for members, probability, purity in sorted(search.run(), key=lambda found: -found[1]):
            members = members[np.argsort(-pip[own][members], kind="stable")]
            vectors = design.unit_vectors(posterior.units, members, mean_effects(theta))
            sets.append(FoundSet(r, members, probability, purity, vectors @ vectors[0]))
    return sets


def set_table(design: Problem, units: Units, sets: list[FoundSet]) -> pd.DataFrame:
    """A row for each, with its members by name."""
    rows = []
    for found in sets:
        names = [units.name(j, design.candidates) for j in found.members.tolist()]
        purity = found.purity if design.has_correlations else np.nan
        rows.append((design.responses[found.response], names, found.probability, purity))
    frame = pd.DataFrame(rows, columns=pd.Index(["response", "members", "probability", "purity"]))
    frame = frame.astype({"members": object, "probability": float, "purity": float})
    return frame if len(design.responses) > 1 else frame.drop(columns="response")


class _SetSearch:
    """Works on the units that were drawn at least once, with identical candidates as one.

    Two units are as correlated as their fitted effects.
    """

    def __init__(
        self, design: Problem, named: Units, theta: csr_array, classes: Ints, coverage: float, min_purity: float
    ) -> None:
        self._named, self._effects = named, mean_effects(theta)
        self._design = design
        self._classes = classes
        self._draws = theta.shape[0]
        self._needed = coverage * self._draws - ROUNDING
        self._least = min_purity - ROUNDING
        draws, columns = theta.nonzero()
        draws = draws[leads := named.leads(len(classes))[columns]]
        columns = columns[leads]
        self._columns, units = np.unique(classes[columns], return_inverse=True)
        shape = (len(self._columns), self._draws)
        self._present = csr_array((np.ones(len(units)), (units, draws)), shape=shape)
        self._present.data[:] = 1
        self._counts = np.diff(self._present.indptr)
        self._sizes = np.bincount(classes)[self._columns]
        self._free = np.ones(len(self._columns), dtype=bool)

    def run(self) -> Iterator[tuple[Ints, float, float]]:
        """Units that suffice alone, then sets grown from the likeliest units that are left."""
        for unit in np.flatnonzero(self._counts >= self._needed):
            yield self._claim(np.array([unit]))
        order = np.argsort(-self._counts, kind="stable")
        seeds = order[self._free[order] & (self._counts[order] >= LEAST_SEED * self._draws)]
        tried = ~self._free
        for start in range(0, len(seeds), SEEDS):
            some = seeds[start : start + SEEDS]
            some = some[~tried[some]]
            for seed, near in zip(some, self._near(some), strict=True):
                pool = np.flatnonzero(near & self._free)
                if tried[seed] or self._counts[pool].sum() < self._needed:
                    continue
                members, enough = self._grow(seed, pool)
                tried[members] = True
                if enough:
                    yield self._claim(self._prune(members))

    def _unit_columns(self, units: Ints) -> Floats:
        """Centred and of length one."""
        return self._design.unit_vectors(self._named, self._columns[units], self._effects)

    def _near(self, seeds: Ints) -> np.ndarray:
        """(seeds, units): whether the two could share a set."""
        near = np.zeros((len(seeds), len(self._columns)), dtype=bool)
        n = self._unit_columns(seeds[:1]).shape[1]
        for some in batches(np.arange(len(seeds)), n, 8 * CELLS):
            own = self._unit_columns(seeds[some])
            for units in batches(np.arange(len(self._columns)), n, CELLS // 16):
                near[np.ix_(some, units)] = np.abs(own @ self._unit_columns(units).T) >= self._least
        return near

    def _grow(self, seed: int, pool: Ints) -> tuple[Ints, bool]:
        """Add units from `pool` until they cover enough draws or cannot. Returns them, and which it was."""
        present = self._present[pool]
        counts = self._counts[pool]
        if np.count_nonzero(present.sum(axis=0)) < self._needed:
            return np.array([seed]), False
        values = self._unit_columns(pool)
        allowed = np.ones(len(pool), dtype=bool)
        uncovered = np.ones(self._draws)
        members = [int(np.searchsorted(pool, seed))]
        while True:
            last = members[-1]
            uncovered[present.indices[present.indptr[last] : present.indptr[last + 1]]] = 0
            lacking = self._needed - (self._draws - uncovered.sum())
            allowed &= np.abs(values @ values[last]) >= self._least
            gains = present @ uncovered * allowed
            if lacking <= 0 or gains.sum() < lacking:
                return pool[members], lacking <= 0
            # A stand-in is in just when the others are out. The share of a unit's draws that are new
            # keeps a strong, separate effect nearby from being taken for one.
            members.append(int(np.argmax(gains * (gains / counts) / self._sizes[pool])))

    def _prune(self, members: Ints) -> Ints:
        """Drop the members that later ones made needless, the least useful first."""
        while True:
            present = self._present[members]
            cover = present.sum(axis=0)
            alone = present @ (cover == 1)
            if np.count_nonzero(cover) - alone.min() < self._needed or len(members) == 1:
                return members
            members = np.delete(members, np.argmin(alone))

    def _claim(self, units: Ints) -> tuple[Ints, float, float]:
        """Its members, its probability and its purity."""
        self._free[units] = False
        values = self._unit_columns(units)
        purity = 1.0 if len(units) == 1 else min(float(np.abs(values @ values.T).min()), 1.0)
        probability = np.count_nonzero(self._present[units].sum(axis=0)) / self._draws
        return np.flatnonzero(np.isin(self._classes, self._columns[units])), probability, purity
