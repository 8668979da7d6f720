"""Exact swaps between units that are one column each, copied for every contrast between some classes.

Where a few members separate the classes, none can leave before another has taken its place.
"""

import math
from typing import Self

import numpy as np

from slabfit.base.arrays import Matrix, Vector
from slabfit.jit.kernels.products import add_to, dot, with_room
from slabfit.jit.structs import Shared, compiled, lean
from slabfit.sampler.constants import RELATED
from slabfit.sampler.regression.readers import Reader
from slabfit.sampler.surrogate.flips import ExactFlips


class UnitSwaps(ExactFlips):
    """A member's coefficients go to a related unit as they are, or all with the other sign. So the slab cancels."""

    name = "exact swap of units"
    _reader: Shared[Reader]
    _room: Matrix
    _columns: Matrix
    _change: Vector

    def of(self, reader: Reader) -> Self:
        """Complete it."""
        self._reader = reader
        self._change = np.empty(reader.rows)
        return self

    @compiled
    def run(self, rng: np.random.Generator) -> None:
        """Take the members in a random order. Each has as many chances as there are units."""
        part = self.part
        m = len(part.units)
        self._room = with_room(self._room, len(part.index), self._reader.rows)
        self._columns = self._room[: len(part.index)]
        self._reader.fetch(part.index, self._columns)
        members = np.zeros(self._size, np.int64)
        self.shuffle_members(members, rng)
        for first in members:
            member = first
            for _ in range(m):
                other = int(rng.random() * m)
                if part.theta[part.starts[other]] == 0 and self.swap(member, other, rng):
                    member = other

    @lean
    def swap(self, member: int, other: int, rng: np.random.Generator) -> bool:
        """Returns whether `other` has taken the member's place."""
        part = self.part
        columns = self._columns
        change = self._change
        n = len(change)
        old = part.starts[member]
        new = part.starts[other]
        width = part.starts[member + 1] - old
        product = dot(columns[old], columns[new], n)
        if product**2 <= RELATED**2 * dot(columns[old], columns[old], n) * dot(columns[new], columns[new], n):
            return False
        sign = math.copysign(1.0, product)
        for i in range(n):
            change[i] = 0.0
        for j in range(width):
            add_to(change, -part.theta[old + j], columns[old + j])
            add_to(change, sign * part.theta[old + j], columns[new + j])
        gain = self.walk.gain(change, 1.0, change, 0.0)
        taken = self.walk.accepts(gain + math.log(part.tilt[other] / part.tilt[member]), rng)
        self.note(taken)
        for j in range(width if taken else 0):
            part.theta[new + j] = sign * part.theta[old + j]
            part.theta[old + j] = 0.0
        return taken
