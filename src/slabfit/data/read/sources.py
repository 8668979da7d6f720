"""Where the candidates come from: a table's columns, an array, or genotypes."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from slabfit.base import limits
from slabfit.base.arrays import Flags, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.data.read.genotypes.opening import Genotypes
from slabfit.data.read.stack import Block, Dense, Sparse
from slabfit.data.read.table import Header, Table

# A frame's run of columns is viewed in place if it has this many cells. Shorter runs are copied together.
_LONG_RUN = 2**18


@dataclass(frozen=True)
class ColumnChoice:
    """A choice of columns, made by `columns`."""

    first: str | None = None
    last: str | None = None
    regex: str | None = None


def columns(first: str | None = None, last: str | None = None, regex: str | None = None) -> ColumnChoice:
    """Choose candidates by their place in the table, by their names, or by both.

    Args:
        first: The first column of a range. By default the table's first.
        last: The last column of the range, included. By default the table's last.
        regex: A regular expression that must occur in a column's name. Anchor it with `^` and `$`.

    Returns:
        A value for the `candidates` argument of `fit`.
    """
    try:
        return ColumnChoice(first, last, None if regex is None else re.compile(regex).pattern)
    except (re.error, TypeError) as error:
        raise InputError(f"columns: regex {regex!r} is not a regular expression: {error}.") from None


@dataclass(frozen=True)
class ArraySource:
    """A dense or sparse array of numbers."""

    array: Any
    header: Header

    @classmethod
    def of(cls, matrix: Any) -> "ArraySource":
        """A user's matrix, with the names x0, x1, ..."""
        try:
            if isinstance(matrix, np.ma.MaskedArray):
                matrix = matrix.astype(np.result_type(matrix.dtype, np.float32)).filled(np.nan)
            array: Any = matrix if sparse.issparse(matrix) else np.asarray(matrix)
            array = array.astype(np.float64) if array.dtype == object else array
        except (ValueError, TypeError) as error:
            raise InputError(f"candidates must be a matrix of numbers; give text in a frame: {error}.") from None
        if array.ndim != 2 or array.dtype.kind not in "biuf":
            raise InputError(f"candidates must be a two-dimensional array of real numbers, not of {array.dtype}.")
        require_candidates(array.shape[1])
        if sparse.issparse(array) and not (array := sparse.csc_array(array)).has_canonical_format:
            array = array.copy()
            array.sum_duplicates()
        return cls(array, Header([f"x{j}" for j in range(array.shape[1])], "the candidates"))

    def __len__(self) -> int:
        return self.array.shape[0]


Source = ArraySource | Genotypes | Table


def numeric(source: Source, places: Ints) -> Flags:
    """Which of the columns are stored as plain numbers."""
    if not isinstance(source, Table):
        return np.ones(len(places), dtype=bool)
    codes, dtypes = source.types
    return np.array([isinstance(d, np.dtype) and d.kind in "biuf" for d in dtypes], dtype=bool)[codes[places]]


def blocks(source: Source, places: Ints) -> list[tuple[Block, Ints]]:
    """Numeric columns as blocks, each with its columns' increasing positions among `places`."""
    if isinstance(source, Genotypes):
        return source.blocks(places)
    codes = source.types[0][places] if isinstance(source, Table) else np.zeros(len(places))
    runs = np.split(np.arange(len(places)), np.flatnonzero((np.diff(places) != 1) | (np.diff(codes) != 0)) + 1)
    views = [(slice(places[run[0]], places[run[-1]] + 1), run) for run in runs if len(run)]
    if isinstance(source, ArraySource):
        if not sparse.issparse(array := source.array):
            return [(Dense(array[:, view]), run) for view, run in views]
        whole = len(runs) == 1 and len(places) == array.shape[1]
        return [(Sparse(array if whole else array[:, places]), np.arange(len(places)))]
    views = [(view, run) for view, run in views if len(run) * len(source) >= _LONG_RUN and len(run) >= 2]
    apart = np.setdiff1d(np.arange(len(places)), np.concatenate([[], *(run for _, run in views)]))
    require_memory(8 * len(source) * len(apart), "the candidates")
    copies = [(places[run], run) for run in (apart[codes[apart] == code] for code in np.unique(codes[apart]))]
    return [(Dense(source.frame.iloc[:, columns].to_numpy()), run) for columns, run in (*views, *copies)]


def is_matrix(value: Any) -> bool:
    """Whether a value is a matrix without names."""
    nested = isinstance(value, list | tuple) and len(value) > 0 and np.ndim(value[0]) == 1
    return nested or sparse.issparse(value) or (isinstance(value, np.ndarray) and value.ndim == 2)


def require_candidates(count: int) -> None:
    """Refuse more candidates than the limit, or than memory has room to describe."""
    if count > limits.CANDIDATES:
        raise InputError(f"{count:,} candidates are more than the limit of {limits.CANDIDATES:,}. Fit them in parts.")
    require_memory(200 * count, f"{count:,} candidates")
