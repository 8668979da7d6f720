"""The shape of a move, and the one loop that makes them."""

from collections.abc import Sequence

import numpy as np

from slabfit.jit.structs import Struct, lean, virtual


class Move(Struct):
    """An update that leaves the posterior alone. It is built on one chain's state, and changes that in place."""

    tried: int
    accepted: int
    name = ""
    """What `fit.tuning` calls it, if it counts its proposals."""

    @virtual
    def step(self, rng: np.random.Generator) -> None:
        """Make the move once."""
        raise NotImplementedError

    @lean
    def note(self, accepted: bool) -> None:
        """Count a proposal."""
        self.tried += 1
        self.accepted += accepted

    def with_parts(self) -> list["Move"]:
        """Itself and the moves that it makes, each once."""
        found: dict[int, Move] = {}
        waiting: list[Move] = [self]
        while waiting:
            move = waiting.pop()
            if id(move) in found:
                continue
            found[id(move)] = move
            for value in vars(move).values():
                items = value if isinstance(value, list) else [value]
                waiting += [item for item in items if isinstance(item, Move)]
        return list(found.values())


class Repeat(Move):
    """Some moves in turn, so many times."""

    moves: list[Move]
    times: int

    def __init__(self, moves: Sequence[Move], times: int = 1) -> None:
        self.moves = list(moves)
        self.times = times

    @lean
    def step(self, rng: np.random.Generator) -> None:
        for _ in range(self.times):
            for move in self.moves:
                move.step(rng)


class EitherWay(Move):
    """Some moves in turn, forwards or backwards at random. It is reversible if each of them is."""

    moves: list[Move]

    def __init__(self, moves: Sequence[Move]) -> None:
        self.moves = list(moves)

    @lean
    def step(self, rng: np.random.Generator) -> None:
        last = len(self.moves) - 1
        backwards = rng.random() < 0.5
        for place in range(len(self.moves)):
            self.moves[last - place if backwards else place].step(rng)


class Sometimes(Move):
    """A move, with a fixed chance."""

    move: Move
    chance: float

    def __init__(self, move: Move, chance: float) -> None:
        self.move = move
        self.chance = chance

    @lean
    def step(self, rng: np.random.Generator) -> None:
        if rng.random() < self.chance:
            self.move.step(rng)
