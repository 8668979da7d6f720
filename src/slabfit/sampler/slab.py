"""A spike-and-slab prior, resolved against a set of candidates."""

import math

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.kernels.weights import symmetric_ratios
from slabfit.priors import Gamma, SpikeSlab


class Slab:
    """The prior on the units of selection: (response, column) pairs, or whole columns if they are shared.

    Attributes:
        weights: (units,): the prior weights, zero for a unit that cannot enter.
        live: How many units can enter.
        width: Coefficients to a unit.
        rate: The fixed rate, or the mean of its prior.
        rate_prior: The Gamma's shape and rate, or zeros if the rate is fixed.
        cells: The number of observed responses, less the flat effects.
    """

    def __init__(self, prior: SpikeSlab, weights: Floats, rows: int, cells: int) -> None:
        self.responses, self.columns = weights.shape
        self.width = self.responses if prior.shared else 1
        self.weights = weights[0] if prior.shared else weights.ravel()
        self.live = int(np.count_nonzero(self.weights))
        self.cells = cells
        self.rate_prior = np.zeros(2)
        if isinstance(rate := prior.rate_in_use, Gamma):
            self.rate_prior += (rate.shape, rate.rate)
            self.rate = rate.shape / rate.rate
        elif isinstance(rate, str):
            self.rate = max(1.0, math.sqrt(rows) / max(self.live, 1))
        else:
            self.rate = float(rate)
        self._size = prior.size
        self._log_ratio = np.zeros(1 if self.live == 0 else 0)

    @property
    def learns_rate(self) -> bool:
        """Whether the rate is a parameter."""
        return bool(self.rate_prior[0] > 0)

    def coefficients(self, units: Ints) -> Ints:
        """The numbers of these units' coefficients, unit by unit."""
        return units if self.width == 1 else (units[:, None] + self.columns * np.arange(self.width)).ravel()

    def units(self, coefficients: Ints) -> Ints:
        """The distinct units that these coefficients belong to, sorted."""
        return np.unique(coefficients % self.columns if self.width > 1 else coefficients)

    def log_ratio(self, largest: int) -> Floats:
        """For s up to at least `largest`: log prior(B + k) / prior(B) for |B| = s, less the log of k's weight."""
        known = self._log_ratio
        if len(known) <= min(largest, self.live):
            count = min(2 * largest + 2, self.live)
            sizes = np.arange(count, dtype=float)
            weights = self.weights[self.weights > 0]
            if np.ptp(weights) == 0:
                sets = weights[0] * (self.live - sizes) / (sizes + 1)
            else:
                sets = symmetric_ratios(weights, count)
            # The last entry stands for a full model, where no candidate is left for it to multiply.
            known = np.append(self._size.log_ratio(sizes, self.live) - np.log(sets), [0.0] * (count == self.live))
            self._log_ratio = known
        return known
