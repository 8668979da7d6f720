"""The small effects' posterior, as a term of the mean."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.rows import Rows
from slabfit.data.read.stack import batches
from slabfit.models.background.axes import Axes
from slabfit.models.terms.protocols import TermDraws, Unknown

PUBLISHED = 32
"""Where all the directions would give the rows away, a fit without its samples keeps at most so many."""
NEGLIGIBLE = 1e-4
"""Less of a row's squared length is rounding."""


class Placed(NamedTuple):
    """Some rows, as the background sees them."""

    average: Floats
    """(n,): the fit of the mean effects."""
    along: np.ndarray
    """(n, r): their coordinates."""
    across: Floats
    """(n,): the squared length that those leave."""


@dataclass(frozen=True)
class BackgroundDraws(TermDraws):
    """A draw is `average`, (m,), in the user's units, plus a row of `deviations`, (D, r), along the axes.

    Each effect of Z has the prior `variance`, (D,). Across the axes the effects follow it if `is_whole`, and else are
    zero. `share`, (D,), is what the user sees.
    """

    axes: Axes
    average: Floats
    deviations: np.ndarray
    variance: Floats
    share: Floats
    is_whole: bool
    fitted_rows: int

    is_of_candidates = True

    @classmethod
    def of(cls, axes: Axes, effects: np.ndarray, **fields: Any) -> Self:
        """From draws of the effects along the axes."""
        mean = effects.mean(axis=0, dtype=np.float64).astype(np.float32)
        return cls(axes, (mean @ axes.directions) * axes.factor, (effects - mean).astype(np.float32), **fields)

    @cached_property
    def _latest(self) -> list[tuple[object, Placed]]:
        return []

    def _placed(self, rows: Rows) -> Placed:
        """The checks ask for the same rows again and again, and each answer takes a pass over all the candidates."""
        for candidates, placed in self._latest:
            if candidates is rows.candidates:
                return placed
        axes = self.axes
        average = np.full(len(rows), self.average @ axes.centre)
        along = np.zeros((len(axes.directions), len(rows)))
        squares = np.zeros(len(rows))
        for part, z in axes.tiles(rows):
            average += (self.average[part] / axes.factor[part]) @ z
            along += axes.directions[:, part] @ z
            squares += np.einsum("ji,ji->i", z, z)
        across = squares - np.einsum("ki,ki->i", along, along)
        placed = Placed(average, along.T, np.where(across > NEGLIGIBLE * squares, across, 0.0))
        self._latest[:] = [(rows.candidates, placed), *self._latest[:1]]
        return placed

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_latest"}

    def on_all(self, count: int) -> Floats:
        """`average`, for all of so many candidates."""
        effects = np.zeros(count)
        effects[self.axes.columns] = self.average
        return effects

    def on_values(self, values: Floats, draws: Ints) -> Floats:
        """(draws, n): `mean`, from the m candidates' values, (m, n)."""
        axes = self.axes
        along = axes.directions @ ((values - axes.centre[:, None]) * axes.factor[:, None])
        return self.average @ values + self.deviations[draws] @ along

    def nuisance(self) -> dict[str, Floats]:
        return {"background": self.share}

    def needed(self) -> Ints:
        return self.axes.columns

    def mean(self, rows: Rows, draws: Ints) -> Floats:
        placed = self._placed(rows)
        return (placed.average + self.deviations[draws] @ placed.along.T)[:, None]

    def products(self, rows: Rows, vectors: Floats, response: int, count: int) -> Floats:
        placed = self._placed(rows)
        along = (vectors @ placed.along).T
        runs = batches(np.arange(count), len(along))
        return vectors @ placed.average + np.vstack([self.deviations[draws] @ along for draws in runs])

    def loadings(self, rows: Rows, response: int) -> np.ndarray:
        return self._placed(rows).along * math.sqrt(np.median(self.variance))

    def unknown(self, rows: Rows, draws: Ints) -> Unknown | None:
        across = self._placed(rows).across
        if not (self.is_whole and across.any()):
            return None
        return Unknown(np.sqrt(np.outer(self.variance[draws], across))[:, None, :, None], np.arange(len(rows)))

    def without_samples(self) -> Self:
        """The means stay. The directions that go are given their prior variance, which is a little too large."""
        if 2 * len(self.axes.directions) <= self.fitted_rows:
            return self
        count = min(PUBLISHED, self.fitted_rows // 8)
        return replace(self, axes=self.axes.leading(count), deviations=self.deviations[:, :count].copy())
