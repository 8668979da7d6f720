"""Linear maps L along the rows that make correlated errors independent."""

from typing import NamedTuple

import numpy as np

from slabfit.base.arrays import Floats, Ints, Matrix
from slabfit.jit.structs import Struct, lean


class Filter(Struct):
    """This one changes nothing. Arrays are (any, n)."""

    @lean
    def apply(self, values: Matrix) -> None:
        """L v, in place. Any entries after the first n stay as they are, here and in `transposed`."""

    def whiten(self, values: Floats) -> Floats:
        """L v."""
        white = np.array(values, float, order="C")
        self.apply(white)
        return white

    def transposed(self, values: Floats) -> Floats:
        """L'v."""
        return values

    def colour(self, values: Floats) -> Floats:
        """L^-1 v."""
        return values


class Reach(NamedTuple):
    """A filter's pattern: in `order`, the whitened value at place t depends on places `first[t]` to t."""

    order: Ints
    first: Ints

    def followed_by(self, other: "Reach") -> "Reach":
        """With the pattern of further rows, whose places are numbered after its own."""
        return Reach(np.append(self.order, other.order), np.append(self.first, other.first))
