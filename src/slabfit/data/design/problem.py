"""What rows and a locus share: responses, and the candidates that might explain them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats, Ints
from slabfit.base.record import Record
from slabfit.data.design.factors import Factor
from slabfit.data.design.units import Units


class Problem:
    """All that selection needs to know of the data. `Design` has it from rows, and `Locus` from summary statistics.

    Attributes:
        formula: As the summary shows it.
        candidates: Their names.
        singles: How many of them come before the products of `.^2` and the bends of `s(.)`.
        sd: Each one's standard deviation, which has the divisor n and is exactly 0 for a constant.
        factors: The candidates of each text column with three levels or more, and of each product with one.
        notes: What was left out, imputed or unmatched, a sentence each.
        files: What it was read from, which no output may replace.
        complete: False if it was restored without all of its candidates.
        has_correlations: False if nothing is known of how the candidates go together.
    """

    formula: str
    responses: tuple[str, ...]
    candidates: tuple[str, ...]
    singles: int
    sd: Floats
    factors: dict[str, tuple[int, ...]]
    complete: bool
    has_correlations: bool = True
    notes: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()

    @property
    def has_rows(self) -> bool:
        """Whether it holds each sample's data."""
        return False

    @property
    def later_files(self) -> Sequence[str]:
        """What predictions may read again."""
        return ()

    @property
    def sample_count(self) -> int:
        """How many rows, or people, the data stand for."""
        raise NotImplementedError

    @property
    def variants(self) -> pd.DataFrame | None:
        """By candidate, if they are genotypes: what each is, and its effect allele's frequency."""
        raise NotImplementedError

    @property
    def two_levels(self) -> dict[str, int]:
        """The text columns that are one candidate each, and that candidate."""
        return {}

    @property
    def bend_columns(self) -> Ints:
        """(bends, width): the candidates of each bend of `s(.)`. They come last, and its first has its name."""
        return np.zeros((0, 1), np.int64)

    @property
    def unbent(self) -> int:
        """How many candidates come before the bends."""
        return len(self.candidates) - self.bend_columns.size

    @property
    def listed(self) -> Ints:
        """The candidates that have a row in a fit's tables: all, but that a bend's first stands for the bend."""
        return np.append(np.arange(self.unbent), self.bend_columns[:, 0])

    @property
    def listed_names(self) -> tuple[str, ...]:
        """Theirs."""
        return self.candidates[: self.unbent] + self.candidates[self.unbent :: self.bend_columns.shape[1]]

    @property
    def curves(self) -> dict[str, tuple[int, ...]]:
        """Under `s(.)`, for each numeric column of `.`: its line, then the first candidate of any bend."""
        return {}

    @property
    def flags(self) -> tuple[Ints, Ints]:
        """The candidates that mark a column's empty cells, and the first candidate of each one's column."""
        return np.zeros(0, np.int64), np.zeros(0, np.int64)

    def parents(self, candidates: Ints) -> Ints:
        """(2, len(candidates)): the columns of `.` that each is the product of, or its one column twice."""
        return np.tile(candidates, (2, 1))

    def factor(self, name: str) -> Factor:
        """One of `factors`."""
        raise KeyError(name)

    def unit_vectors(self, units: Units, leaders: Ints, effects: Floats) -> Floats:
        """A vector of length 1 for each of some units. Their products are the units' correlations.

        A unit of several columns stands for their sum, times `effects`, (p,).
        """
        raise NotImplementedError

    def first_twins(self, units: Units) -> Ints:
        """(p,): for each candidate, the first that the data cannot tell from it."""
        raise NotImplementedError

    def fits_in(self, size: int) -> bool:
        """Whether it is complete, and `to_state` can keep all the candidates in so many bytes."""
        raise NotImplementedError

    def to_state(self, keep: Ints | None) -> Record:
        """JSON values and plain arrays, with the data of the candidates `keep`; by default, of all."""
        raise NotImplementedError

    @classmethod
    def from_state(cls, state: Record) -> Self:
        """The inverse of `to_state`."""
        raise NotImplementedError
