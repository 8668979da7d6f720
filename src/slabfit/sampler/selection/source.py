"""Where a sparse regression's Gram matrices come from.

Given its other parameters eta, a model is one or more Gaussian regressions on candidates, with every dense effect
integrated out of the precision Q.
"""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import NamedTuple, Protocol

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.jit.structs import Struct, lean, virtual
from slabfit.sampler.selection.support import Part, Support

BITS = 128
"""The random projections in a sketch."""


class Gram(NamedTuple):
    """X'QX, X'Qy and y'Qy for some candidates, each multiplied by the source's `variance`."""

    xx: Floats
    xy: Floats
    yy: float


class Sketch(NamedTuple):
    """What is left of the columns, in brief."""

    projections: np.ndarray
    """(p, BITS): random projections, of columns scaled alike, as 16-bit whole numbers."""
    signatures: np.ndarray
    """(2, p): their signs."""
    share: Floats
    """(p,): the share of each column's sum of squares that is left."""


class PlainCandidates(Protocol):
    """The candidates apart from any noise, for deciding where to look. Nothing exact rests on these."""

    @property
    def shape(self) -> tuple[int, int]:
        """n and p."""

    @property
    def pool(self) -> Executor:
        """The threads for passes over them."""

    def products(self, vectors: Floats) -> Floats:
        """The products of k gradients with the candidates, (k, p)."""

    def correlations(self, columns: Ints) -> Floats:
        """The correlations of some columns with all, (k, p), once the flat named terms are regressed out."""

    def sketch(self, members: Ints, late: Callable[[], bool], rng: np.random.Generator) -> Sketch:
        """The columns once those terms and the columns `members` are regressed out. It may leave out any bends."""

    def expect(self, chance: Floats) -> None:
        """Get ready to be read with these chances, (p,), in each block. No chain is running."""


class Source(Struct):
    """One chain's view of one sparse regression. The first three methods serve the moves, and the rest warm-up."""

    support: Support
    variance: float = 1.0
    """A factor that Q is divided by."""
    candidates: PlainCandidates

    @lean
    def read(self, part: Part) -> None:
        """Get the columns of a part that has just been borrowed."""

    @virtual
    def multiply(self, part: Part) -> None:
        """Fill in its Gram matrix at the current eta."""
        raise NotImplementedError

    @virtual
    def accept(self, part: Part) -> None:
        """Take its coefficients as the current ones, and give it back. That may be done more than once."""
        raise NotImplementedError

    def gram(self, index: Ints) -> Gram:
        """The cross products of the coefficients `index`, as if no others were in."""
        raise NotImplementedError

    def gradient(self) -> Floats:
        """One row for each response, which `candidates.products` turns into X'Q (y - X theta)."""
        raise NotImplementedError

    def information(self) -> Floats:
        """Roughly diag(X'QX), (responses, p)."""
        raise NotImplementedError

    def place(self, index: Ints, theta: Floats) -> None:
        """Put the chain at these coefficients."""
        self.support.set(index, theta)
