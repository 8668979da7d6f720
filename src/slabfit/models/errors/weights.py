"""Known row weights."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.rows import Rows
from slabfit.models.errors.protocols import NoiseDraws, Precision, RowNoise


@dataclass(frozen=True)
class WeightDraws(NoiseDraws):
    """Row i has its variance divided by its weight. A new row without one has weight 1."""

    def variance(self, rows: Rows, draws: Ints) -> Floats:
        return np.ones((1, 1, 1)) if rows.weights is None else 1 / rows.weights[None, None]

    def precision(self, rows: Rows) -> Callable[[Ints], Precision]:
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        precision = Precision(np.isfinite(rows.y).sum(axis=1) * np.log(weights), np.sqrt(weights))
        return lambda draws: precision


class Weights(RowNoise):
    """The factor of the precision that the weights give. Its scale is their root."""

    constant = True

    def finish(self, draws: dict[str, np.ndarray]) -> NoiseDraws:
        return WeightDraws()
