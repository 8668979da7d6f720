"""A spike-and-slab prior, resolved against a set of candidates."""

import copy
import math

import numpy as np

from slabfit.base.arrays import Flags, Floats, Indices, Ints, Vector
from slabfit.jit.compiler import kernel
from slabfit.jit.structs import Shared, Struct, lean
from slabfit.priors import Gamma, SpikeSlab


class Slab(Struct):
    """The prior on the units of selection. Column j of response r has the coefficient number `r * columns + j`.

    Neighbouring columns form groups, by default of one. A unit is a group in one response or, if the prior is shared,
    in all. In each response, the m coefficients of a group that is in are Normal(0, t I / m), where t is exponential
    with rate `rate^2 / 2`. For one column, that is the Laplace slab.

    Attributes:
        live: How many units can enter.
        open: (responses, columns): which coefficients can.
        grouped: Whether the units are unlike: in their widths, or in their size priors.
        rate: The fixed rate, or the mean of its prior.
        cells: The number of observed responses, less the flat effects.
        reported: Whether the user sees the inclusion probabilities.
    """

    columns: int
    width: int
    """Responses to a unit."""
    weights: Shared[Vector]
    """(units,): the prior weights, zero for a unit that cannot enter."""
    starts: Shared[Indices]
    """(groups + 1,): each group's first column, and then the number of columns."""
    group_of: Shared[Indices]
    """(columns,)."""
    rate_prior: Shared[Vector]
    """The Gamma's shape and rate, or zeros if the rate is fixed."""

    def __init__(
        self, prior: SpikeSlab, weights: Floats, rows: int, cells: int, starts: Ints | None = None,
        reported: bool = True,
    ) -> None:  # fmt: skip
        """`weights` is (responses, groups)."""
        self.responses, groups = weights.shape
        self.cells = cells
        self.copies = 1
        self.reported = reported
        self.starts = np.arange(groups + 1) if starts is None else starts
        self.group_of = np.repeat(np.arange(groups), np.diff(self.starts))
        self.columns = int(self.starts[-1])
        self.width = self.responses if prior.shared else 1
        self.grouped = self.columns > groups
        self.weights = weights[0] if prior.shared else weights.ravel()
        self.live = int(np.count_nonzero(self.weights))
        self.open = (self.weights > 0)[self.unit_of(np.arange(self.responses * self.columns))].reshape(len(weights), -1)
        self.rate_prior = np.zeros(2)
        if isinstance(rate := prior.rate_in_use, Gamma):
            self.rate_prior = np.array([rate.shape, rate.rate])
            self.rate = rate.shape / rate.rate
        else:
            self.rate = max(1.0, math.sqrt(rows) / max(self.live, 1)) if isinstance(rate, str) else float(rate)
        self._size = prior.size
        self._log_ratio = np.zeros(1 if self.live == 0 else 0)

    def widened(self, copies: int) -> "Slab":
        """With so many columns in the place of each, and so many times the cells."""
        slab = copy.deepcopy(self)
        slab.starts = self.starts * copies
        slab.group_of = self.group_of.repeat(copies)
        slab.columns = self.columns * copies
        slab.open = self.open.repeat(copies, axis=1)
        slab.grouped = self.grouped or copies > 1
        slab.cells = self.cells * copies
        slab.copies = copies
        return slab

    @property
    def learns_rate(self) -> bool:
        """Whether the rate is a parameter."""
        return bool(self.rate_prior[0] > 0)

    @property
    def mean_width(self) -> float:
        """Coefficients to a unit that can enter."""
        return self.width if not self.grouped else max(np.count_nonzero(self.open), 1) / max(self.live, 1)

    @property
    def strata(self) -> list[Flags]:
        """(units,) each: the units that share a size prior."""
        return [np.ones(len(self.weights), bool)]

    @property
    def widths(self) -> Ints:
        """(units,): the coefficients of each."""
        return self.width * np.resize(np.diff(self.starts), len(self.weights))

    @property
    def single(self) -> Flags:
        """(units,): those of one column."""
        return np.resize(np.diff(self.starts) == 1, len(self.weights))

    def log_prior(self, units: Ints) -> float:
        """Of a support, over that of the empty one."""
        return float(self.log_ratio(len(units))[: len(units)].sum() + np.log(self.weights[units]).sum())

    def weights_beside(self, support: Ints) -> Floats:
        """(units,): the weights that go with `log_ratio` for one more unit, where these coefficients are in."""
        return self.weights

    def unit_of(self, coefficients: Ints) -> Ints:
        """The unit of each."""
        response, column = np.divmod(coefficients, max(self.columns, 1))
        return self.group_of[column] + response // self.width * (len(self.starts) - 1)

    @lean
    def unit(self, coefficient: int) -> int:
        """`unit_of`, for compiled code."""
        response, column = divmod(coefficient, self.columns)
        return self.group_of[column] + response // self.width * (len(self.starts) - 1)

    def units(self, coefficients: Ints) -> Ints:
        """The distinct units that these coefficients belong to, sorted."""
        return np.unique(self.unit_of(coefficients))

    def group_size(self, coefficients: Ints) -> Ints:
        """The m of each."""
        group = self.group_of[coefficients % max(self.columns, 1)]
        return self.starts[group + 1] - self.starts[group]

    def coefficients(self, units: Ints) -> Ints:
        """The numbers of these units' coefficients, unit by unit."""
        first, group = np.divmod(units, max(len(self.starts) - 1, 1))
        starts = ((first[:, None] + np.arange(self.width)) * self.columns + self.starts[group, None]).ravel()
        counts = np.repeat(self.starts[group + 1] - self.starts[group], self.width)
        return np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())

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
            known = np.append(
                self._size.log_ratio(sizes, self.live) - np.log(sets), [0.0] if count == self.live else []
            )
            self._log_ratio = known
        return known


@kernel
def symmetric_ratios(weights: Floats, count: int) -> Floats:
    """e_(s+1) / e_s for s below `count`, where e are the elementary symmetric polynomials of `weights`."""
    ratios = np.zeros(count)
    before = np.zeros(count)
    for seen, w in enumerate(weights):
        ratios, before = before, ratios
        ratios[0] = before[0] + w
        for s in range(1, min(seen + 1, count)):
            ratios[s] = before[s - 1] * (before[s] + w) / (before[s - 1] + w)
    return ratios
