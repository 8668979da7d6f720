"""The Gaussian that stands for a likelihood, and what it leaves out.

The *surrogate* is a quadratic about an anchor. With d = eta - anchor, row i has the log density

    q(eta) = slope d - weight d^2 / 2.

Most rows are close to that over the whole posterior. The *hard* ones get a latent observation in each block:

- Where the likelihood has latent variables that make a row exactly Gaussian, those replace the row's quadratic.
- Otherwise the row is *padded*. With m = l'(eta) - q'(eta) for its log likelihood l, and a fixed s, it gets the further
  observation u ~ Normal(eta + m / s, 1 / s) (Titsias and Papaspiliopoulos, Auxiliary gradient-based sampling
  algorithms).

The joint density of the parameters and these observations is that of a Gaussian regression, times exp(excess), where

    excess = sum of l - q over the rows that have a quadratic + sum of m (u - eta) - m^2 / (2 s) over the padded ones.

So any reversible move of that regression may propose, and the change in the excess accepts. Any surrogate is exact.
"""

import math
from dataclasses import dataclass

import numpy as np

from slabfit.base.arrays import Floats, Indices, Ints, Vector
from slabfit.jit.structs import Shared, Struct, lean
from slabfit.sampler import constants
from slabfit.sampler.surrogate.likelihood import LEAST_WEIGHT, Likelihood

ANCHOR_STEPS, LONGEST_STRETCH, LEAST_INFORMATION = 2, 0.4, 4.0
"""Newton's steps by which an anchor follows a likelihood that drifts; the longest; and their ridge."""


@dataclass(frozen=True)
class Surrogate:
    """`anchor`, `slope` and `weights` are (n,). The last two are zero on hard rows that have exact latent variables."""

    anchor: Floats
    slope: Floats
    weights: Floats
    hard: Ints
    padding: Floats
    """s for each hard row; or empty, if they have exact latent variables."""
    tangent: Floats
    """(n,): where the likelihood drifts, its derivatives are taken this far above the anchor."""

    @property
    def exact(self) -> bool:
        """Whether no row has a quadratic, so that nothing needs correcting."""
        return len(self.hard) == len(self.anchor) and not len(self.padding)


class WorkingRows(Struct):
    """One chain's Gaussian rows, for the length of a block."""

    likelihood: Likelihood
    anchor: Vector
    slope: Vector
    weights: Vector
    hard: Shared[Indices]
    latent_weights: Vector
    """Of the hard rows' latent observations, like `latent_responses`."""
    latent_responses: Vector
    exact: bool
    drifts: bool
    """Whether the quadratic changes from block to block."""
    boosted: bool
    """Whether this block has more padding than usual, to get out of places where only short steps are accepted."""
    log_likelihood: float
    """Over the rows that have a quadratic, where the excess was last computed."""
    point: Vector
    """Where the derivatives of a likelihood that drifts are taken."""
    _first_point: Shared[Vector]
    _tangent: Shared[Vector]
    padded_excess: float
    """The padded rows' part of that excess."""
    _padding: Shared[Vector]
    _quadratic: Shared[Vector]
    """(n,): 1 where a row has one, and otherwise 0."""
    _densities: Vector
    _hard_eta: Vector
    _missed: Vector
    """m for each hard row, at `_hard_eta`."""
    _curvature: Vector

    def __init__(self, likelihood: Likelihood, surrogate: Surrogate) -> None:
        self.likelihood = likelihood
        self.drifts = self.drifts or likelihood.drifts
        own = np.copy if self.drifts else np.asarray
        self.anchor = own(surrogate.anchor)
        self.slope = own(surrogate.slope)
        self.weights = own(surrogate.weights)
        self._tangent = surrogate.tangent
        self._first_point = surrogate.anchor + surrogate.tangent
        self.point = np.empty(len(self.anchor))
        self.hard = surrogate.hard
        self.exact = surrogate.exact and likelihood.is_sum
        self._padding = surrogate.padding
        self._quadratic = np.ones(len(self.anchor))
        self._quadratic[self.hard] = len(surrogate.padding) > 0
        self.latent_weights, self.latent_responses = np.zeros((2, len(self.hard)))
        self._densities = np.empty(len(self.anchor))
        self._hard_eta, self._missed, self._curvature = np.empty((3, len(self.hard)))

    @lean
    def varies(self) -> bool:
        """Whether `renew` changes the excess at a given predictor."""
        return self.drifts or len(self._padding) > 0

    @lean
    def renew(self, rng: np.random.Generator) -> None:
        """Draw all that is latent, given the chain's predictor."""
        likelihood = self.likelihood
        likelihood.draw_shared_latents(rng)
        if self.drifts:
            self.expand()
        if len(self._padding):
            self.pad(rng)
        elif len(self.hard):
            likelihood.draw_row_latents(likelihood.eta, self.hard, self.latent_weights, self.latent_responses, rng)

    @lean
    def follow(self) -> None:
        """Stretch the first anchor to about the likelihood's mode along it, which is the direction that drifts most.

        The result must not depend on the chain's predictor, nor on the anchor before.
        """
        likelihood = self.likelihood
        anchor = self.point
        first = self._first_point
        known = likelihood.known
        slope = self.slope
        curvature = self._densities
        stretch = 0.0
        for step in range(ANCHOR_STEPS + 1):
            for i in range(len(anchor)):
                anchor[i] = first[i] + stretch * (first[i] - known[i])
            likelihood.align(anchor)
            if step == ANCHOR_STEPS:
                break
            likelihood.derivatives(anchor, likelihood.all_rows, slope, curvature)
            pull = total = moment = 0.0
            information = LEAST_INFORMATION
            for i in range(len(anchor)):
                direction = first[i] - known[i]
                pull += slope[i] * direction
                total += curvature[i]
                moment += curvature[i] * direction
                information += curvature[i] * direction * direction
            if not likelihood.has_level:
                information -= moment * moment / total
            stretch += min(max(pull / information, -LONGEST_STRETCH), LONGEST_STRETCH)
        for i in range(len(anchor)):
            self.anchor[i] = anchor[i] - self._tangent[i]

    @lean
    def expand(self) -> None:
        """Make the quadratic suit the likelihood as it now is."""
        self.follow()
        self.likelihood.derivatives(self.point, self.likelihood.all_rows, self.slope, self.weights)
        slope = self.slope
        weights = self.weights
        quadratic = self._quadratic
        for i in range(len(weights)):
            slope[i] *= quadratic[i]
            weights[i] = quadratic[i] * (max(weights[i], slope[i] ** 2 / len(weights)) + LEAST_WEIGHT)

    @lean
    def _find_missed(self, eta: Vector) -> None:
        hard = self.hard
        own = self._hard_eta
        missed = self._missed
        for k in range(len(hard)):
            own[k] = eta[hard[k]]
        self.likelihood.derivatives(
            own, hard if len(hard) < len(eta) else self.likelihood.all_rows, missed, self._curvature
        )
        for k in range(len(hard)):
            i = hard[k]
            missed[k] -= self.slope[i] - self.weights[i] * (own[k] - self.anchor[i])

    @lean
    def pad(self, rng: np.random.Generator) -> None:
        self._find_missed(self.likelihood.eta)
        self.boosted = rng.random() < constants.BOOSTED
        boost = constants.BOOST if self.boosted else 1.0
        for k in range(len(self.hard)):
            weight = boost * self._padding[k]
            noise = math.sqrt(weight) * rng.standard_normal()
            self.latent_weights[k] = weight
            self.latent_responses[k] = self._hard_eta[k] + (self._missed[k] + noise) / weight

    @lean
    def excess(self, eta: Vector) -> float:
        if self.exact:
            return 0.0
        true = self.likelihood.total_beside(eta, self.hard, self._quadratic, self._densities)
        anchor = self.anchor
        slope = self.slope
        weights = self.weights
        gaussian = 0.0
        for i in range(len(eta)):
            step = eta[i] - anchor[i]
            gaussian += step * (slope[i] - weights[i] * step / 2)
        self.log_likelihood = true
        return true - gaussian + (self.padding_excess(eta) if len(self._padding) else 0.0)

    @lean
    def padding_excess(self, eta: Vector) -> float:
        self._find_missed(eta)
        total = 0.0
        own = 0.0
        for k in range(len(self.hard)):
            i = self.hard[k]
            step = eta[i] - self.anchor[i]
            own += self._densities[i] - step * (self.slope[i] - self.weights[i] * step / 2)
            missed = self._missed[k]
            total += missed * (self.latent_responses[k] - self._hard_eta[k] - missed / (2 * self.latent_weights[k]))
        self.padded_excess = own + total
        return total

    @lean
    def merge(self, weights: Vector, responses: Vector) -> None:
        """Fill in each row's whole weight and its response, from its quadratic and any latent observation."""
        anchor = self.anchor
        slope = self.slope
        own = self.weights
        for i in range(len(weights)):
            weights[i] = own[i]
            responses[i] = own[i] * anchor[i] + slope[i]
        for k in range(len(self.hard)):
            weights[self.hard[k]] += self.latent_weights[k]
            responses[self.hard[k]] += self.latent_weights[k] * self.latent_responses[k]
        for i in range(len(weights)):
            responses[i] /= weights[i]
