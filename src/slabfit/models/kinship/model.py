"""The errors of relatives, as the user writes them. `polygenic.py` samples them."""

import os
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from slabfit.base.exceptions import InputError
from slabfit.data.read.genotypes.opening import Genotypes, is_genotypes
from slabfit.models.errors.protocols import ErrorModel
from slabfit.models.errors.variance import VariancePrior, require_variance

UNSAVED = "<"
"""Starts the description that a saved fit has in place of a matrix that was no file."""


@dataclass(frozen=True, eq=False, repr=False)
class Kinship(ErrorModel):
    """Errors of covariance `sigma2 * (h2 K + (1 - h2) I)`, where K has a mean diagonal of 1 and `h2` is learned.

    It goes with `StudentT`, `VarianceSpline`, random effects and every family.

    Attributes:
        matrix: K, as a frame labelled by ID, an array in the rows' order, or a file (`.rel`, `.grm.bin`, `.cXX.txt`,
            `.king`); or genotypes to compute it from. By default it comes from the candidates' whole file, less
            their chromosome if they are all on one.
        by: The column of IDs, which may repeat. By default `IID`, or the index.
        rank: Keep only so many leading eigenvectors. By default all up to 10,000 samples, and 100 above that.
        variance: `sigma2`, as for `Normal`. Beside another model, random effects or a family: the polygenic variance.
    """

    matrix: Any = None
    by: str | None = None
    rank: int | None = None
    variance: VariancePrior = None

    role = "kinship"
    any_family = True

    def __post_init__(self) -> None:
        require_variance(self)
        if (rank := self.rank) is not None and (not isinstance(rank, Integral) or isinstance(rank, bool) or rank < 1):
            raise InputError(f"Kinship: rank must be a whole number, 1 or more, not {rank!r}.")
        if isinstance(self.matrix, os.PathLike):
            object.__setattr__(self, "matrix", os.fspath(self.matrix))
        elif isinstance(self.matrix, list | tuple) and is_genotypes(self.matrix):
            object.__setattr__(self, "matrix", list(map(os.fspath, self.matrix)))

    @property
    def source(self) -> str | list[str] | None:
        """`matrix` if it is made of paths, or else a description."""
        if (matrix := self.matrix) is None or isinstance(matrix, str):
            return matrix
        if isinstance(matrix, Genotypes):
            return repr(matrix)
        return matrix if is_genotypes(matrix) else f"{UNSAVED}matrix>"

    def same_matrix(self, other: "Kinship") -> bool:
        """Whether both give one K."""
        named = all(isinstance(own.matrix, str) or own.matrix is own.source for own in (self, other))
        same = self.matrix is other.matrix or (named and self.matrix == other.matrix)
        return same and (self.by, self.rank) == (other.by, other.rank)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Kinship) and self.same_matrix(other) and self.variance == other.variance

    def __hash__(self) -> int:
        return hash((self.by, self.rank))

    def __repr__(self) -> str:
        return f"Kinship(matrix={self.source!r}, by={self.by!r}, rank={self.rank!r}, variance={self.variance!r})"


def kinship_of(errors: tuple[ErrorModel, ...] | list[ErrorModel]) -> Kinship | None:
    """The one among some error models, if there is one."""
    return next((model for model in errors if isinstance(model, Kinship)), None)
