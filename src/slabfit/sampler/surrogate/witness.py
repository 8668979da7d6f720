"""A sample of a chain's linear predictors, from which the next surrogate is fitted."""

from collections.abc import Callable
from typing import Annotated

import numpy as np

from slabfit.base.arrays import Floats, Vector
from slabfit.jit.structs import Struct, lean
from slabfit.sampler import constants


class Witness(Struct):
    """Keeps an even random sample of the states from which proposals started, and of those proposals (Vitter)."""

    _states: Annotated[np.ndarray, "f4", 2]
    _proposals: Annotated[np.ndarray, "f4", 2]
    _seen: int

    def __init__(self, rows: int) -> None:
        """With no rows, it keeps nothing."""
        room = int(np.clip(constants.WITNESS_CELLS // rows, *constants.WITNESSED)) if rows else 0
        self._states, self._proposals = np.empty((2, room, rows), np.float32)

    @lean
    def see(self, state: Vector, proposal: Vector, rng: np.random.Generator) -> None:
        self._seen += 1
        slot = self._seen - 1 if self._seen <= len(self._states) else int(rng.random() * self._seen)
        if slot < len(self._states):
            for i in range(len(state)):
                self._states[slot, i] = state[i]
                self._proposals[slot, i] = proposal[i]

    def convert(self, function: Callable[[Floats], Floats]) -> None:
        """Replace each predictor that it holds by a function of it."""
        for held in (self._states, self._proposals):
            for eta in held[: self._seen]:
                eta[:] = function(eta.astype(np.float64))

    @property
    def states(self) -> Floats:
        """(any, n)."""
        return self._states[: self._seen].astype(np.float64)

    @property
    def proposals(self) -> Floats:
        """One for each of `states`."""
        return self._proposals[: self._seen].astype(np.float64)
