"""A team of units of any kind enters or leaves at once.

It is a Metropolis step with the team's coefficients integrated out. Their slab variances t, the rate and any error
variance are proposed with it, each near where the team's least squares would put it.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from slabfit.base.arrays import Floats, Ints
from slabfit.sampler.engine.loop import Move
from slabfit.sampler.selection.support import Part
from slabfit.sampler.selection.wide import draw_group_variance

SPREAD = 0.8
"""Of the proposal for log t."""


class _Point(NamedTuple):
    """Where a team is: `t` is empty if it is out."""

    t: Floats
    rate: float
    variance: float


class Together(Move):
    """Picks one of the part's teams. Unless it is partly in, offers it the other state."""

    name = "team of groups in or out"
    part: Part

    def __init__(self, part: Part) -> None:
        self.part = part

    def step(self, rng: np.random.Generator) -> None:
        part = self.part
        team = part.teams[rng.integers(len(part.teams))]
        team = team[team >= 0]
        if (inside := part.theta[part.starts[team]] != 0).any() and not inside.all():
            return
        target = _Team(part, team, rng)
        old = _Point(
            _variances(part.theta[target.places], target.widths, part.support.rate, rng),
            part.support.rate,
            part.variance,
        )
        new = target.propose(not inside.any(), rng)
        taken = rng.standard_exponential() > target.log_weight(old) - target.log_weight(new)
        self.note(taken)
        if taken:
            part.theta[target.places] = target.draw(new, rng)
            part.support.rate = new.rate
            part.variance = new.variance


def _variances(theta: Floats, widths: Ints, rate: float, rng: np.random.Generator) -> Floats:
    """A draw of t for each run of coefficients that is not zero."""
    runs = np.split(theta, np.cumsum(widths))[:-1]
    return np.array([draw_group_variance(run, rate, rng) for run in runs if run[0] != 0])


class _Team:
    """Its posterior given all other coefficients and their slab variances. A run is a unit in one response."""

    def __init__(self, part: Part, team: Ints, rng: np.random.Generator) -> None:
        slab = part.support.slab
        theta = part.theta.copy()
        self._part = part
        self.places = np.concatenate([np.arange(*part.starts[k : k + 2]) for k in team])
        self.widths = np.repeat(np.diff(part.starts)[team] // slab.width, slab.width)
        theta[self.places] = 0.0
        pull = part.xx @ theta
        self._xx = part.xx[np.ix_(self.places, self.places)]
        self._xy = (part.xy - pull)[self.places]
        self._yy = max(part.yy + theta @ (pull - 2 * part.xy), 0.0)
        others = np.append(part.others, part.index[theta != 0])
        values = np.append(part.support.values[part.others], theta[theta != 0])[np.argsort(others)]
        others.sort()
        columns = others % slab.columns
        widths = slab.group_size(others[columns == slab.starts[slab.group_of[columns]]])
        self._others = _variances(values, widths, part.support.rate, rng)
        units = slab.units(others)
        self._odds = slab.log_prior(np.append(units, part.units[team])) - slab.log_prior(units)
        # A ridge as weak as the vaguest likely slab keeps collinear columns from spoiling the proposal.
        self._inverse = np.linalg.inv(self._xx + 1e-6 * self._xx.diagonal().max(initial=1e-100) * np.eye(len(self._xy)))
        self._estimate = self._inverse @ self._xy

    def _variance_law(self, inside: bool) -> tuple[float, float]:
        """The shape and the scale of an inverse gamma."""
        shape, _, scale, floor = self._part.variance_prior
        squares = max(self._yy - inside * (self._estimate @ self._xy), 0.0)
        return max(-shape - inside * len(self._xy) / 2, 1.0), scale + squares / 2 + floor

    def _typical(self, variance: float) -> Floats:
        """log t, run by run."""
        firsts = np.cumsum(self.widths) - self.widths
        squares = self._estimate**2
        noise = variance * np.einsum("ij,ij->i", self._inverse @ self._xx, self._inverse)
        signal = np.add.reduceat(squares - noise, firsts)
        return np.log(
            np.maximum(signal, variance * self.widths / np.add.reduceat(self._xx.diagonal() + 1e-100, firsts))
        )

    def _rate_law(self, t: Floats) -> tuple[float, float, float, float]:
        """The rate's density is r^(shape - 1) exp(-total r - half r^2). Last comes the rate of a gamma near it."""
        shape, total = self._part.support.slab.rate_prior
        shape = shape + 2 * (len(t) + len(self._others))
        half = (t.sum() + self._others.sum()) / 2
        return shape, total, half, (total + math.sqrt(total * total + 8 * half * shape)) / 2

    def propose(self, inside: bool, rng: np.random.Generator) -> _Point:
        part = self._part
        shape, scale = self._variance_law(inside)
        variance = scale / rng.standard_gamma(shape) if part.variance_prior[3] > 0 else part.variance
        t = np.exp(rng.normal(self._typical(variance), SPREAD)) if inside else np.zeros(0)
        shape, _, _, total = self._rate_law(t)
        return _Point(
            t, rng.standard_gamma(shape) / total if part.support.slab.learns_rate else part.support.rate, variance
        )

    def _root(self, point: _Point) -> Floats:
        return np.linalg.cholesky(
            self._xx / point.variance
            + np.diag(np.repeat(self.widths / point.t, self.widths))
            + 1e-12 * np.diag(self._xx.diagonal()) / point.variance
        )

    def log_weight(self, point: _Point) -> float:
        """The log of its posterior density over that of its proposal."""
        part = self._part
        t, rate, variance = point
        shape, total, half, near = self._rate_law(t)
        weight = -self._yy / (2 * variance) + len(t) * math.log(rate**2 / 2) - rate**2 * t.sum() / 2
        if part.support.slab.learns_rate:
            weight += (shape - 2 * len(t)) * math.log(rate) - total * rate - (half - t.sum() / 2) * rate**2
            weight -= _log_gamma(shape, near * rate)
        if part.variance_prior[3] > 0:
            shape, total, scale, floor = part.variance_prior
            own_shape, own_scale = self._variance_law(len(t) > 0)
            weight += (
                shape * math.log(variance) - total * variance - scale / variance if variance >= floor else -math.inf
            )
            weight -= _log_gamma(own_shape, own_scale / variance)
        if len(t):
            root = self._root(point)
            white = solve_triangular(root, self._xy / variance, lower=True)
            weight += (
                self._odds + (white @ white + self.widths @ np.log(self.widths / t)) / 2 - np.log(root.diagonal()).sum()
            )
            gaps = (np.log(t) - self._typical(variance)) / SPREAD
            weight += np.sum(np.log(t) + gaps**2 / 2 + math.log(SPREAD * math.sqrt(2 * math.pi)))
        return float(weight)

    def draw(self, point: _Point, rng: np.random.Generator) -> Floats:
        """The team's coefficients."""
        if not len(point.t):
            return np.zeros(len(self._xy))
        root = self._root(point)
        return cho_solve((root, True), self._xy / point.variance + root @ rng.standard_normal(len(root)))


def _log_gamma(shape: float, x: float) -> float:
    """The density of log x, for a standard gamma."""
    return shape * math.log(x) - x - math.lgamma(shape)
