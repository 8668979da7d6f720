"""What the sampler asks of a likelihood."""

import math
from typing import Any

import numpy as np

from slabfit.base.arrays import Floats, Indices, Ints, Vector
from slabfit.jit.compiler import kernel
from slabfit.jit.kernels.products import dot, total_of
from slabfit.jit.structs import Scratch, Shared, lean, virtual
from slabfit.sampler.engine.history import Stream
from slabfit.sampler.regression.parameters import FARTHEST, Parameters

LEAST_WEIGHT = 1e-10
"""That of a row without information."""
STEEP, LONGEST_STEP = 10.0, 3.0
"""A row whose slope exceeds the first gets the weight that holds its Newton step to the second."""


ALL_ROWS = np.zeros(0, np.int64)


@kernel
def on_rows(values: Floats, rows: Ints) -> Floats:
    """Those of some rows; or all of them, if none are named."""
    if not len(rows):
        return values
    picked = np.empty(len(rows))
    for k in range(len(rows)):
        picked[k] = values[np.uint64(rows[k])]
    return picked


class Likelihood(Parameters):
    """That of n rows, as one chain holds it. Its methods take a linear predictor `eta`, and fill vectors, all (n,).

    A subclass gives `densities` and `derivatives`. If it has parameters, they are `free`, and it gives `log_prior`.
    Those two methods may be asked for some `rows` only, which `on_rows` picks from the data.
    """

    eta: Vector
    """The chain's present linear predictor. Whoever changes it, or `free`, calls `changed`."""
    known: Shared[Vector]
    """The part of it that no term of the model holds."""
    version: int
    """Counts those changes."""
    has_level: bool = True
    """Whether it changes with the intercept."""
    has_row_latents: bool = False
    """Whether it has `draw_row_latents`."""
    is_sum: bool = True
    """Whether `densities` add up to it. If they only come close, it gives `total` and `total_beside`."""
    drifts: bool = False
    """Whether its parameters or shared latent variables move all the slopes together, which no fixed surrogate can
    follow. The surrogate is then expanded afresh in each block."""
    notes: tuple[str, ...] = ()
    all_rows: Shared[Indices]
    """Empty, which stands for all."""
    _densities: Scratch[Vector]
    _log_density: float
    _evaluated: int = -1

    def __init__(self, known: Floats, start: Floats | None = None) -> None:
        self.known = known
        self.eta = known.copy()
        self.free = np.zeros(0) if start is None else start

    @virtual
    def densities(self, eta: Vector, rows: Indices, out: Vector) -> None:
        """Each row's log likelihood, given any shared latent variables, less any part that is free of `eta`."""
        raise NotImplementedError

    @virtual
    def derivatives(self, eta: Vector, rows: Indices, slope: Vector, curvature: Vector) -> None:
        """The first derivative of each, and minus the second."""
        raise NotImplementedError

    @lean
    def log_prior(self) -> float:
        """That of `free`, plus whatever `densities` leaves out and depends on it."""
        return 0.0

    @lean
    def stretch(self, log_factor: float) -> float:
        """Multiply any parameters that are in the predictor's units by a factor. Returns the change in `log_prior`."""
        return 0.0

    @virtual
    def draw_row_latents(
        self, eta: Vector, rows: Indices, weights: Vector, responses: Vector, rng: np.random.Generator
    ) -> None:
        """For each of `rows`, a latent weight and response, given which its likelihood is exactly Gaussian."""
        raise NotImplementedError

    @lean
    def draw_shared_latents(self, rng: np.random.Generator) -> None:
        """Draw the latent variables that make the rows independent, if they are not."""

    @lean
    def align(self, anchor: Vector) -> None:
        """Without a level, shift `anchor` to the one that the shared latent variables imply."""

    @lean
    def total(self, eta: Vector, scratch: Vector) -> float:
        """The log likelihood, with any shared latent variables summed out."""
        self.densities(eta, self.all_rows, scratch)
        return total_of(scratch)

    @lean
    def total_beside(self, eta: Vector, rows: Indices, quadratic: Vector, densities: Vector) -> float:
        """The log likelihood, less the `densities` of those hard `rows` where `quadratic`, (n,), is zero."""
        self.densities(eta, self.all_rows, densities)
        return dot(quadratic, densities, len(eta))

    @lean
    def total_derivatives(self, eta: Vector, slope: Vector, curvature: Vector) -> None:
        """Those of `total`. They serve only to propose, so the curvature may be rough."""
        self.derivatives(eta, self.all_rows, slope, curvature)

    @lean
    def changed(self) -> None:
        self.version += 1

    @virtual
    def _make_room(self) -> None:
        self._densities = np.empty(len(self.eta))

    @lean
    def log_density(self) -> float:
        if self._evaluated == self.version:
            return self._log_density
        if not len(self._densities):
            self._make_room()
        value = self.log_prior()
        for parameter in self.free:
            if not abs(parameter) < FARTHEST:
                value = -math.inf
        if value > -math.inf:
            value += self.total(self.eta, self._densities)
        self._log_density = value if math.isfinite(value) else -math.inf
        self._evaluated = self.version
        return self._log_density

    @lean
    def observe_draw(self, rng: np.random.Generator) -> None:
        """Fill `kept`, if a draw keeps more than `free`."""

    @lean
    def record(self, stream: Stream) -> None:
        for value in self.free:
            stream.put(value)
        for value in self.kept:
            stream.put(value)

    def working_regression(self) -> tuple[Floats, Floats]:
        """The weights and the responses of Newton's method at `eta`."""
        slope, curvature = np.empty((2, len(self.eta)))
        self.total_derivatives(self.eta, slope, curvature)
        least = np.where(np.abs(slope) > STEEP, np.abs(slope) / LONGEST_STEP, slope**2 / len(slope))
        weights = np.maximum(curvature, least) + LEAST_WEIGHT
        return weights, self.eta + slope / weights

    def tangent(self, variance: Floats) -> Floats:
        """How far above a predictor's mean the derivatives equal their own means, given its variance."""
        return np.zeros(len(variance))

    def expected_events(self) -> Floats | None:
        """(n,): the curvature without any effects. None unless rows without events leave their predictor unbounded."""
        slope, curvature = np.empty((2, len(self.known)))
        self.total_derivatives(self.known, slope, curvature)
        return curvature

    def rough_information(self) -> Floats:
        """(n,): about proportional to the rows' mean curvature, from the data alone."""
        raise NotImplementedError

    def finish(self, draws: dict[str, np.ndarray]) -> Any:
        """Turn the draws of `free` and of `kept`, each (D, any), into the user's units."""
        raise NotImplementedError
