"""The rows on which the Gaussian regression is solved, and the way back from it to the linear predictor."""

import math

import numpy as np

from slabfit.base.arrays import Floats, Indices, Vector
from slabfit.jit.structs import Shared, Struct, lean, virtual
from slabfit.sampler.moves.free import DrawEffects
from slabfit.sampler.regression.mixed import MixedModel, Piece
from slabfit.sampler.regression.system import System
from slabfit.sampler.surrogate.rows import WorkingRows


class WorkingResponse(Piece):
    """The last piece of a model whose own response is zero. A row has the response `-offset`, of weight `scale^2`."""

    scale: Vector
    offset: Vector

    def __init__(self, rows: int) -> None:
        self.scale = np.ones(rows)
        self.offset = np.zeros(rows)

    @lean
    def evaluate(self, free: Vector, system: System) -> float:
        scale = system.scale
        offset = system.offset
        own_scale = self.scale
        own_offset = self.offset
        for i in range(len(scale)):
            scale[i] = own_scale[i]
            offset[i] = own_offset[i]
        return 0.0


class Frame(Struct):
    """A mixed model for some `WorkingRows`."""

    model: MixedModel
    response: WorkingResponse
    shares_rows: bool = False
    """Whether another frame changes the model's response, or its part of the predictor, between blocks."""
    further_cost = 0.0
    """Of a prediction, beyond reading the columns."""
    effects_before: Vector
    _free_before: Vector
    _draw: DrawEffects

    def __init__(self, model: MixedModel, response: WorkingResponse) -> None:
        self.model = model
        self.response = response
        self.effects_before = model.effects.copy()
        self._free_before = model.free.copy()
        self._draw = DrawEffects(model)

    @virtual
    def observe(self, rows: WorkingRows) -> None:
        """Take their weights and responses."""
        raise NotImplementedError

    @virtual
    def predict(self, before: Vector, index: Indices, change: Vector, eta: Vector) -> None:
        """Fill `eta`, (n,). It was `before` at `remember`, and the coefficients `index` have moved by `change`."""
        raise NotImplementedError

    @lean
    def draw_effects(self, rng: np.random.Generator) -> None:
        """Those of the Gaussian regression, given its coefficients and free parameters."""
        self._draw.step(rng)

    @lean
    def remember(self) -> None:
        """Note the effects and the free parameters."""
        for k in range(len(self.effects_before)):
            self.effects_before[k] = self.model.effects[k]
        for k in range(len(self._free_before)):
            self._free_before[k] = self.model.free[k]

    @lean
    def restore(self) -> None:
        """Go back to them."""
        model = self.model
        for k in range(len(self.effects_before)):
            model.effects[k] = self.effects_before[k]
        for k in range(len(self._free_before)):
            if model.free[k] != self._free_before[k]:
                model.free[k] = self._free_before[k]
                model.changed()


class AllRows(Frame):
    """The rows as they are. `known` is the part of the predictor that the model does not hold."""

    known: Shared[Vector]

    def __init__(self, model: MixedModel, response: WorkingResponse, known: Floats) -> None:
        super().__init__(model, response)
        self.known = known

    @lean
    def observe(self, rows: WorkingRows) -> None:
        scale = self.response.scale
        offset = self.response.offset
        known = self.known
        rows.merge(scale, offset)
        for i in range(len(scale)):
            scale[i] = math.sqrt(scale[i])
            offset[i] = known[i] - offset[i]
        self.model.changed()

    @lean
    def predict(self, before: Vector, index: Indices, change: Vector, eta: Vector) -> None:
        self.model.find_errors()
        errors = self.model.errors[0]
        known = self.known
        for i in range(len(eta)):
            eta[i] = known[i] - errors[i]
