"""What a mean term is: Gaussian effects that are integrated out while the support moves."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy.sparse import csr_array

from slabfit.arrays import Floats, Ints
from slabfit.core.setting import Draws, Piece
from slabfit.design.rows import Rows
from slabfit.regression.sparse import Grouped
from slabfit.regression.system import System
from slabfit.sampler.protocols import Target
from slabfit.sampler.slab import Slab


class Prior(NamedTuple):
    """A term at given free parameters."""

    log_density: float
    """The log prior density of the free parameters, plus half the log determinant of the effects' precision."""
    precision: Floats
    """Of dense effects, (R, columns), zero where flat; of grouped effects, (R, levels or 1, k, k)."""
    offset: Floats | float = 0.0
    """A part of the mean that is not among the effects."""


class Unknown(NamedTuple):
    """The part of a term that the fit cannot know for new rows: `loadings` times standard normals.

    `loadings` is (draws, R, n, k). Rows share their normals where their `label`, (n,), is the same; responses
    do not share them.
    """

    loadings: Floats
    label: Ints


class TermDraws(Draws):
    """A term's posterior. `draws` arguments pick some of the D draws by number."""

    def mean(self, rows: Rows, draws: Ints) -> Floats:
        """The term's part in the mean, (draws, R, n)."""
        raise NotImplementedError

    def unknown(self, rows: Rows, draws: Ints) -> Unknown | None:
        """What varies about that mean, if anything does."""
        return None

    def needed(self) -> Ints:
        """The candidates that `mean` reads."""
        return np.zeros(0, np.int64)


class ModelState(Protocol):
    """What a term's own regressions may ask of the chain that holds it."""

    def free_of(self, piece: Piece) -> Floats:
        """One piece's free parameters."""

    def system(self) -> System:
        """The response's regression at the current eta."""

    def residual(self) -> Floats:
        """The responses less the candidates and all offsets, (R, n)."""

    def refresh(self) -> None:
        """Rebuild the regression, after a piece has changed."""


class Term(Piece):
    """One mean term, as a chain holds it. Every response has its own copy of the effects."""

    columns: Floats | Grouped
    """Dense columns, (columns, n), or grouped ones."""
    slabs: Sequence[Slab] = ()
    """The priors of any sparse regressions of the term's own."""
    keeps_effects = True

    def evaluate(self, free: Floats) -> Prior:
        """The term at these free parameters."""
        raise NotImplementedError

    def targets(self, state: ModelState) -> Sequence[Target]:
        """One for each of `slabs`."""
        return ()

    def finish(self, draws: dict[str, np.ndarray], coefficients: Sequence[csr_array]) -> TermDraws:
        """Turn the draws of `free`, `effects` and whatever `record` keeps into the user's units.

        `coefficients` holds the draws for each of `slabs`, or nothing while only convergence is being judged.
        """
        raise NotImplementedError
