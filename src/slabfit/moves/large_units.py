"""The down-up step beside units of very many columns, such as a factor of hundreds of levels.

That step would factorise such a unit again for each base, one rank at a time. Here LAPACK does it once: given their
slab variances t, the large units' coefficients are integrated out, which leaves the others a small Gram matrix.
"""

import math

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit

from slabfit import constants
from slabfit.arrays import Floats, Ints
from slabfit.engine.loop import Move
from slabfit.engine.tally import ESTIMATE
from slabfit.moves.down_up import DownUp
from slabfit.moves.tuning import Plan
from slabfit.selection.support import Part
from slabfit.selection.wide import draw_group_variance


class BesideLargeUnits(Move):
    """One iteration: a Gibbs step on whether one large unit is in, and the others' down-up step, in either order.

    It is reversible.
    """

    part: Part
    _small: Part
    _steps: DownUp

    def __init__(self, part: Part, plan: Plan) -> None:
        self.part, self._small = part, Part(part.support, plan.chance)
        self._steps = DownUp(self._small, plan)

    def step(self, rng: np.random.Generator) -> None:
        part = self.part
        widths, inside = np.diff(part.starts), part.theta[part.starts[:-1]] != 0
        large = widths > constants.LARGE_UNIT
        chosen = rng.permutation(np.flatnonzero(large))[:1]
        others = np.setdiff1d(np.flatnonzero(large & inside), chosen)
        pip, small = inside * 1.0, np.flatnonzero(~large.repeat(widths))
        factor = _Factorised(part, np.append(others, chosen), small, rng)
        for toggles in rng.permutation(2):
            if not toggles:
                pip[~large] = self._move_small(factor, ~large, small, np.flatnonzero(large & inside), rng)
            elif len(chosen):
                inside = np.where(large, inside, part.theta[part.starts[:-1]] != 0)
                pip[chosen] = expit(
                    self._odds(chosen[0], inside) + factor.log_factor(part.theta[small], widths[chosen[0]])
                )
                inside[chosen] = rng.random() < pip[chosen]
        factor.draw(part.theta, small, int(widths[large & inside].sum()), rng)
        part.count(pip)

    def _odds(self, unit: int, inside: np.ndarray) -> float:
        """Its log prior odds, given the working set and the other units."""
        part, slab = self.part, self.part.support.slab
        own = part.units[unit]
        rest = np.append(slab.units(part.others), np.setdiff1d(part.units[inside], own))
        return (
            slab.log_prior(np.append(rest, own)) - slab.log_prior(rest) + math.log(part.tilt[unit] / slab.weights[own])
        )

    def _move_small(
        self, factor: "_Factorised", units: np.ndarray, places: Ints, members: Ints, rng: np.random.Generator
    ) -> Floats:
        """Returns their inclusion estimates. `members` are the large units that are in."""
        part, small, widths = self.part, self._small, np.diff(self.part.starts)
        if not units.any():
            return np.zeros(0)
        count = int(widths[members].sum())
        small.units, small.tilt, small.theta = part.units[units], part.tilt[units], part.theta[places]
        small.starts, small.estimates = np.append(0, np.cumsum(widths[units])), np.zeros((3, len(small.units)))
        small.others, small.log_ratio = (
            np.append(part.others, part.index[factor.places[:count]]),
            part.log_ratio[len(members) :],
        )
        cross, small.variance = factor.cross[:count], part.variance
        small.xx, small.xy = (
            part.xx[np.ix_(places, places)] - cross.T @ cross,
            part.xy[places] - factor.white[:count] @ cross,
        )
        self._steps.step(rng)
        part.theta[places] = small.theta
        return small.estimates[ESTIMATE]


class _Factorised:
    """Some large units at a draw of their t. All but the last are in, so any support of them is a leading block.

    Attributes:
        root: L, the Cholesky factor of their Gram matrix plus their prior precision times the error variance.
        cross, white: L^-1 times their products with the small units, and with y.
    """

    def __init__(self, part: Part, units: Ints, small: Ints, rng: np.random.Generator) -> None:
        rate, self._variance, responses = part.support.rate, part.variance, part.support.slab.width
        runs = [run for k in units for run in np.split(np.arange(*part.starts[k : k + 2]), responses)]
        self.places, self._ridge = np.concatenate([small[:0], *runs]), np.zeros(0)
        for theta in (part.theta[run] for run in runs):
            t = draw_group_variance(theta, rate, rng) if theta[0] != 0 else 2 * rng.standard_exponential() / rate**2
            self._ridge = np.append(self._ridge, np.full(len(theta), self._variance * len(theta) / t))
        rows = part.xx[self.places]
        own = rows.take(self.places, axis=1)
        np.fill_diagonal(own, own.diagonal() * (1 + 1e-12) + self._ridge)
        self._root = np.linalg.cholesky(own)
        solved = solve_triangular(
            self._root, np.column_stack((rows[:, small], part.xy[self.places])), lower=True, check_finite=False
        )
        self.cross, self.white = solved[:, :-1], solved[:, -1]

    def log_factor(self, theta: Floats, width: int) -> float:
        """The last unit's log Bayes factor, given the small units' coefficients."""
        white = self.white[-width:] - self.cross[-width:] @ theta
        return (
            float(white @ white / self._variance + np.log(self._ridge / self._root.diagonal() ** 2)[-width:].sum()) / 2
        )

    def draw(self, theta: Floats, small: Ints, count: int, rng: np.random.Generator) -> None:
        """Draw the first `count` coefficients, and make the rest zero."""
        white = (
            self.white - self.cross @ theta[small] + math.sqrt(self._variance) * rng.standard_normal(len(self.white))
        )
        white[count:] = 0.0
        theta[self.places] = solve_triangular(self._root, white, lower=True, trans="T", check_finite=False)
