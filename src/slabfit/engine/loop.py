"""The shape of a move, and the one loop that makes them."""

from collections.abc import Sequence

import numpy as np

from slabfit.kernels.structs import Struct, lean, virtual


class Move(Struct):
    """An update that leaves the posterior alone. It is built on one chain's state, and changes that in place."""

    @virtual
    def step(self, rng: np.random.Generator) -> None:
        """Make the move once."""
        raise NotImplementedError


class Repeat(Move):
    """Some moves in turn, so many times."""

    moves: list[Move]
    times: int

    def __init__(self, moves: Sequence[Move], times: int = 1) -> None:
        self.moves, self.times = list(moves), times

    @lean
    def step(self, rng: np.random.Generator) -> None:
        for _ in range(self.times):
            for move in self.moves:
                move.step(rng)
