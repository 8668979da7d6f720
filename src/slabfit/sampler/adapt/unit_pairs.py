"""Finding pairs of units that explain the response only together, where one has several columns.

With orthonormal columns, scores z and correlations C between two units, the second adds
`r'(I - C'C)^-1 r` to the first's sum of squares, where `r = z_2 - C'z_1`.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular

from slabfit.base.arrays import Floats, Ints
from slabfit.base.linear import steady_root
from slabfit.data.read.stack import batches
from slabfit.sampler import constants
from slabfit.sampler.adapt.search import given_members
from slabfit.sampler.constants import LEAST_PRICE, SLACK
from slabfit.sampler.selection.source import Source

MOST_CORRELATION = 1 - 1e-8
"""Squared."""
MOST_VERIFIED = 8 * constants.NEW_TEAMS


class UnitSearch:
    """In one response, given some members. Scores and gains are in units of the variance that those leave."""

    def __init__(self, source: Source, members: Ints, response: int, z: Floats, noise: float, rows: float) -> None:
        self._source = source
        self._members = members
        self._z = z
        self._noise = noise
        self._rows = rows
        self._slab = slab = source.support.slab
        self._offset = response * slab.columns
        self._firsts = slab.starts[:-1]
        self._widths = np.diff(slab.starts)
        weights = slab.weights[slab.unit_of(self._offset + self._firsts)]
        size = len(slab.units(members))
        self._cost = LEAST_PRICE - slab.log_ratio(size)[min(size, slab.live - 1)] - np.log(weights + 1e-300)
        self._own = np.add.reduceat(z**2, self._firsts)

    def _odds(self, gain: Floats, width: Ints | int, cost: Floats | float) -> Floats:
        """Rough log odds, under the slab variance that suits the gain best."""
        gain = np.clip(gain, 1e-9, self._rows * (1 - 1e-9))
        left = np.maximum(self._rows - width, 1)
        ratio = np.maximum(gain / width / ((self._rows - gain) / left), 1.0)
        return -(self._rows * np.log1p(gain / self._rows * (1 / ratio - 1)) + width * np.log(ratio)) / 2 - cost

    def _worth(self, first: int, others: Ints, gain: Floats) -> Floats:
        """Each pair's rough log odds, or minus infinity if it is worth little more than its better half."""
        own = self._own
        width = self._widths
        cost = self._cost
        apart = np.maximum(*(self._odds(own[k], width[k], cost[k]) for k in (np.array([first]), others)))
        together = self._odds(gain, width[first] + width[others], cost[first] + cost[others])
        return np.where((together > apart + SLACK / 2) & (together > -SLACK), together, -np.inf)

    def pairs(self, late: Callable[[], bool]) -> list[Ints]:
        """As numbers of coefficients. Units are taken up in the order of their own odds, while the budget lasts."""
        n, p = self._source.candidates.shape
        found = {}
        wide = np.flatnonzero((self._widths > 1) & self._slab.open.ravel()[self._offset + self._firsts])
        wide = wide[np.argsort(-(self._own[wide] - self._widths[wide]) / np.sqrt(self._widths[wide]), kind="stable")]
        affordable = np.cumsum(self._widths[wide]) * p * (min(n, p) + constants.UNIT_OVERHEAD) <= constants.UNIT_SEARCH
        if np.count_nonzero(affordable) < constants.LEAST_SEARCHED * len(wide):
            affordable &= self._odds(self._own[wide], self._widths[wide], self._cost[wide]) > -SLACK
        wide = wide[affordable]
        for some in batches(wide, p * int(self._widths[wide].max(initial=1)), 2**21):
            if not late():
                rows = self._source.candidates.correlations(np.concatenate([self._columns(k) for k in some]))
                for k, own in zip(some.tolist(), np.split(rows, np.cumsum(self._widths[some])), strict=False):
                    found |= {(min(k, other), max(k, other)): odds for other, odds in self._partners(k, own)}
        verified = {
            pair: self._verified(*pair) for pair in sorted(found, key=lambda pair: -found[pair])[:MOST_VERIFIED]
        }
        best = sorted((pair for pair in verified if verified[pair] > -np.inf), key=lambda pair: -verified[pair])
        return [self._offset + self._firsts[list(pair)] for pair in best[: constants.NEW_TEAMS]]

    def _columns(self, unit: int) -> Ints:
        return np.arange(*self._slab.starts[unit : unit + 2])

    def _partners(self, unit: int, rows: Floats) -> list[tuple[int, float]]:
        """From its columns' correlations with all. Those of another unit are taken to be orthogonal."""
        columns = self._columns(unit)
        spectrum, axes = np.linalg.eigh(rows[:, columns])
        white = (axes[:, spectrum > 1e-5] / np.sqrt(spectrum[spectrum > 1e-5])).T
        rows = white @ rows
        z = white @ self._z[columns]
        rest = self._z - z @ rows
        squares, shared = (np.add.reduceat(own, self._firsts) for own in (rest**2, np.einsum("kp,kp->p", rows, rows)))
        gain = z @ z + squares / (1 - np.minimum(shared, MOST_CORRELATION))
        others = np.flatnonzero((gain > 2 * (self._cost + self._cost[unit] - SLACK)) & (np.arange(len(gain)) != unit))
        others = others[self._worth(unit, others, gain[others]) > -np.inf]
        # So far the gain was a bound, exact only for a partner of one column.
        for width in np.unique(self._widths[others]):
            alike = others[self._widths[others] == width]
            own = self._firsts[alike, None] + np.arange(width)
            cross = rows[:, own].swapaxes(0, 1)
            pull = np.matvec(cross, rest[own])
            # By Woodbury's identity. Rounding can take a correlation past 1, and so turn the sign.
            left = np.eye(len(rows)) / MOST_CORRELATION - cross @ cross.swapaxes(1, 2)
            gain[alike] = (
                z @ z + squares[alike] + np.abs(np.vecdot(pull, np.linalg.solve(left, pull[..., None])[..., 0]))
            )
        odds = self._worth(unit, others, gain[others])
        best = np.argsort(-odds, kind="stable")[: min(np.count_nonzero(odds > -np.inf), MOST_VERIFIED)]
        return list(zip(others[best].tolist(), odds[best].tolist(), strict=True))

    def _verified(self, first: int, second: int) -> float:
        """A pair's odds, from its exact products."""
        index = self._offset + np.append(self._columns(first), self._columns(second))
        xx, xy, _ = given_members(index, self._members, self._source)
        white = solve_triangular(steady_root(xx), xy, lower=True)
        return float(self._worth(first, np.array([second]), np.array([white @ white / self._noise]))[0])
