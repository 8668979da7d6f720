"""A family as a Gaussian regression: each row gets a latent weight and a latent response, given the linear predictor.

The sampler's own response is zero, so a row's error is a known part of its linear predictor less the whole.
"""

import numpy as np

from slabfit.arrays import Floats, Matrix, Vector
from slabfit.errors.protocols import NoiseDraws, RowNoise
from slabfit.families.flips import Flips
from slabfit.families.likelihood import Likelihood
from slabfit.kernels.structs import Shared, lean, virtual
from slabfit.moves.schedule import Collapsed
from slabfit.moves.tuning import Plan
from slabfit.regression.mixed import MixedModel
from slabfit.regression.rows import RowSource
from slabfit.regression.system import System
from slabfit.selection.support import Part

LEAST_WEIGHT = 1e-10
"""That of a row without information."""
FAR, LONGEST_STEP = 10.0, 3.0
"""A row whose slope exceeds the first gets the weight that holds its Newton step to the second."""


class LatentNoise(RowNoise):
    """Row i's latent response is `known[i] - offset[i]`, and its weight is `scale[i] ** 2`.

    Attributes:
        known: The part of the linear predictor that no term of the model holds.
        eta: The linear predictor, as `locate` left it. `slope` and `curvature` are the likelihood's last derivatives.
        height: The log likelihood at the last `redraw`.
    """

    stateful, misleads = True, True
    likelihood: Likelihood
    known: Shared[Vector]
    eta: Vector
    slope: Vector
    curvature: Vector
    height: float
    _level: float

    def __init__(self, likelihood: Likelihood, known: Floats) -> None:
        self.likelihood, self.known, self.kept = likelihood, known, likelihood.kept.copy()
        self.eta, (self.slope, self.curvature), self.collapsed = known.copy(), np.zeros((2, len(known))), FlipAndRedraw
        working = self.linearised(np.zeros((1, len(known))))
        super().__init__(working.scale, working.offset)

    @virtual
    def draw_rows(self, rng: np.random.Generator) -> None:
        """Draw `scale` and `offset` given `eta`."""
        raise NotImplementedError

    @lean
    def evaluate(self, free: Vector, system: System) -> float:
        scale, offset, own_scale, own_offset = system.scale, system.offset, self.scale, self.offset
        for i in range(len(scale)):
            scale[i], offset[i] = own_scale[i], offset[i] + own_offset[i]
        return self._level

    @lean
    def locate(self, errors: Matrix) -> None:
        """Set `eta` from a model's `errors`."""
        eta, known, own = self.eta, self.known, errors[0]
        for i in range(len(eta)):
            eta[i] = known[i] - own[i]

    @lean
    def redraw(self, rng: np.random.Generator) -> None:
        """Draw all that is latent, given `eta`."""
        eta, known, scale, offset, squares = self.eta, self.known, self.scale, self.offset, 0.0
        self.height = self.likelihood.marginal(eta, self.slope, self.curvature)
        self.likelihood.draw_latent(eta, rng)
        self.draw_rows(rng)
        for i in range(len(eta)):
            squares += (scale[i] * (known[i] - offset[i] - eta[i])) ** 2
        # With this constant, the Gaussian likelihood is the true one at eta, so warm-up can compare chains by it.
        self._level = self.height + squares / 2

    @lean
    def anneal(self) -> None:
        """Set the likelihood's power, in warm-up."""

    @lean
    def update(self, errors: Matrix, rng: np.random.Generator) -> None:
        self.locate(errors)
        self.anneal()
        self.likelihood.update(self.eta, rng)
        for k in range(len(self.kept)):
            self.kept[k] = self.likelihood.kept[k]
        self.redraw(rng)

    def linearised(self, errors: Floats) -> RowNoise:
        """The working regression of Newton's method."""
        slope, curvature = np.empty((2, len(self.known)))
        self.likelihood.marginal(self.known - errors[0], slope, curvature)
        least = np.where(np.abs(slope) > FAR, np.abs(slope) / LONGEST_STEP, slope**2 / len(slope))
        weights = np.maximum(curvature, least) + LEAST_WEIGHT
        return RowNoise(np.sqrt(weights), errors[0] - slope / weights)

    def finish(self, draws: dict[str, np.ndarray]) -> NoiseDraws:
        return self.likelihood.finish(draws["kept"])

    @lean
    def follow(self, model: MixedModel) -> None:
        """Set `eta` to the model's, whose effects must be current."""
        model.find_errors()
        self.locate(model.errors)


class FlipAndRedraw(Collapsed):
    """The flips, and then the latent rows again."""

    noise: LatentNoise
    flips: Flips

    def __init__(self, source: RowSource, part: Part, plan: Plan) -> None:
        super().__init__(source, part, plan)
        self.flips = Flips(self.noise.likelihood, source, part, plan)

    @lean
    def step(self, rng: np.random.Generator) -> None:
        noise, source, part = self.noise, self.source, self.part
        self.flips.ran = len(part.theta) > 0 and rng.random() < self.flips.chance
        if self.flips.ran:
            noise.follow(source.model)
            self.flips.run(noise.eta, rng)
            source.accept(part)
            noise.follow(source.model)
            noise.redraw(rng)
            source.model.changed()
