"""What a mean term is: Gaussian effects that are integrated out while the support moves."""

from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.rows import Rows
from slabfit.data.read.stack import batches
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.regression.effects import Effects
from slabfit.sampler.regression.mixed import MixedModel, Piece
from slabfit.sampler.regression.rows import RowSource
from slabfit.sampler.regression.sparse import Grouped
from slabfit.sampler.setting import Draws


class Unknown(NamedTuple):
    """The part of a term that the fit cannot know for new rows: `loadings` times standard normals.

    `loadings` is (draws, R, n, k). Rows share their normals where their `label`, (n,), is the same; responses
    do not share them.
    """

    loadings: Floats
    label: Ints


class TermDraws(Draws):
    """A term's posterior. `draws` arguments pick some of the D draws by number."""

    is_of_candidates: ClassVar[bool] = False
    """Whether it is made of the candidates, so that a test of one of them by itself leaves it out."""

    def mean(self, rows: Rows, draws: Ints) -> Floats:
        """The term's part in the mean, (draws, R, n)."""
        raise NotImplementedError

    def unknown(self, rows: Rows, draws: Ints) -> Unknown | None:
        """What varies about that mean, if anything does."""
        return None

    def products(self, rows: Rows, vectors: Floats, response: int, count: int) -> Floats:
        """(count, m): the products of `vectors`, (m, n), with one response's `mean` under each of all the draws."""
        runs = batches(np.arange(count), len(rows))
        return np.vstack([self.mean(rows, draws)[:, response] @ vectors.T for draws in runs])

    def loadings(self, rows: Rows, response: int) -> np.ndarray | csr_array | None:
        """If its effects are random, with a learned variance: columns, (n, any), that standard normals multiply."""
        return None

    def without_samples(self) -> Self:
        """Without the effects of the fitted groups and samples. It then serves only new ones."""
        return self

    def needed(self) -> Ints:
        """The candidates that `mean` reads."""
        return np.zeros(0, np.int64)


class Term(Piece):
    """One mean term, as a chain holds it. Every response has its own copy of the effects.

    Its `precision` is that of dense effects, (R, columns), zero where flat, or of grouped ones, (R, levels or 1, k, k).
    """

    columns: Floats | Grouped
    """Dense columns, (columns, n), or grouped ones."""
    keeps_effects = True

    def set_precision(self, precision: Floats) -> None:
        """Give `precision` its first value, and so its shape."""
        self.precision = precision.ravel().copy()
        self.layout = precision.shape

    def attach(self, entries: Ints) -> None:
        """Learn where the system keeps the precisions."""
        self.entries = entries.ravel()
        self.which = np.broadcast_to(np.arange(len(self.precision)).reshape(self.layout), entries.shape).ravel()

    def regressions(self, model: MixedModel, effects: Effects) -> list[RowSource]:
        """Any sparse regressions of the term's own, given the model that holds it. Each has another model."""
        return []

    def finish(self, draws: Record) -> TermDraws:
        """Turn the draws of `free`, `effects` and `kept` into the user's units.

        `coefficients` and `models` list those of its own regressions, and what their mixed models recorded.
        """
        raise NotImplementedError
