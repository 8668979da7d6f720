"""Where the candidates come from: a table's columns, an array, or a PLINK set."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from slabfit import limits
from slabfit.arrays import Ints
from slabfit.exceptions import InputError
from slabfit.memory import require_memory
from slabfit.read.blocks import Block, Dense, Sparse
from slabfit.read.frames import as_table
from slabfit.read.table import Header, Table

# A frame's run of columns is viewed in place if it has this many cells. Shorter runs are copied together.
_LONG_RUN = 2**18


@dataclass(frozen=True)
class ArraySource:
    """A dense or sparse array of numbers."""

    array: Any
    header: Header
    samples: Table | None = None
    """For a PLINK set: its `FID` and `IID`."""

    def __len__(self) -> int:
        return self.array.shape[0]

    def numeric(self, places: Ints) -> np.ndarray:
        """Which of the columns are stored as plain numbers."""
        return np.ones(len(places), dtype=bool)

    def blocks(self, places: Ints) -> list[tuple[Block, Ints]]:
        """Numeric columns as blocks, each with its columns' increasing positions among `places`."""
        runs = _runs(np.diff(places) != 1, len(places))
        if sparse.issparse(self.array):
            whole = len(runs) == 1 and len(places) == self.array.shape[1]
            return [(Sparse(self.array if whole else self.array[:, places]), np.arange(len(places)))]
        views = [self.array[:, places[run[0]] : places[run[-1]] + 1] for run in runs]
        return [(Dense(v, coded_gaps=self.samples is not None), run) for v, run in zip(views, runs, strict=True)]


@dataclass(frozen=True)
class TableSource:
    """A table's columns, of any types."""

    table: Table

    def __len__(self) -> int:
        return len(self.table)

    @property
    def header(self) -> Header:
        """The columns' names."""
        return self.table.header

    def numeric(self, places: Ints) -> np.ndarray:
        """Which of the columns are stored as plain numbers."""
        codes, dtypes = self._types(places)
        return np.array([isinstance(d, np.dtype) and d.kind in "biuf" for d in dtypes], dtype=bool)[codes]

    def blocks(self, places: Ints) -> list[tuple[Block, Ints]]:
        """Numeric columns as blocks, each with its columns' increasing positions among `places`."""
        frame = self.table.frame
        codes, dtypes = self._types(places)
        blocks: list[tuple[Block, Ints]] = []
        apart = np.ones(len(places), dtype=bool)
        for run in _runs((np.diff(places) != 1) | (np.diff(codes) != 0), len(places)):
            if len(run) * len(frame) >= _LONG_RUN and len(run) >= 2 and self._adjoins(places[run[0]]):
                blocks.append((Dense(frame.iloc[:, places[run[0]] : places[run[-1]] + 1].to_numpy()), run))
                apart[run] = False
        require_memory(
            len(frame)
            * int(
                np.array([d.itemsize if isinstance(d, np.dtype) else 0 for d in dtypes], dtype=np.int64)[
                    codes[apart]
                ].sum()
            ),
            "the candidates",
        )
        if not blocks and 0 <= frame.shape[1] - len(places) < 32 and self._is_wide_numbers(places):
            # pandas takes five times as long to choose among separate columns as to copy them all.
            return ArraySource(frame.to_numpy(np.float64), self.header).blocks(places)
        for code in np.unique(codes[apart]):
            run = np.flatnonzero(apart & (codes == code))
            blocks.append((Dense(frame.iloc[:, places[run]].to_numpy()), run))
        return blocks

    def _adjoins(self, place: int) -> bool:
        """Whether a column and the next lie in one array, so that pandas can give a view of them."""
        pair = self.table.frame.iloc[:, place : place + 2].to_numpy()
        return np.may_share_memory(pair, self.table.column(place).to_numpy())

    def _is_wide_numbers(self, places: Ints) -> bool:
        """Whether `places` are many and in order, in a table of only 64-bit numbers."""
        dtypes = set(self._column_types[1])
        in_order = len(places) > 256 and bool((np.diff(places) > 0).all())
        return in_order and dtypes <= {np.dtype(np.float64), np.dtype(np.int64)}

    def _types(self, places: Ints) -> tuple[Ints, Any]:
        codes, dtypes = self._column_types
        return codes[places], dtypes

    @cached_property
    def _column_types(self) -> tuple[Ints, Any]:
        return pd.factorize(self.table.frame.dtypes.to_numpy())


Source = ArraySource | TableSource


def is_matrix(value: Any) -> bool:
    """Whether a value is a matrix without names."""
    nested = isinstance(value, list | tuple) and len(value) > 0 and np.ndim(value[0]) == 1
    return nested or sparse.issparse(value) or (isinstance(value, np.ndarray) and value.ndim == 2)


def open_source(candidates: Any, ids: Collection[str], labels: Collection[str] = ()) -> Source:
    """Open a separate matrix, whose rows may be labelled by the columns `ids`. `labels`: see `as_table`."""
    if isinstance(candidates, str | os.PathLike) and Path(candidates).suffix.lower() == ".bed":
        return _read_plink(Path(candidates))
    if not is_matrix(candidates):
        return TableSource(as_table(candidates, "the candidates", ids, [*ids, *labels]))
    array = _checked_sparse(candidates) if sparse.issparse(candidates) else _checked_dense(candidates)
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise InputError(f"candidates must be a two-dimensional array of real numbers, not of {array.dtype}.")
    require_candidates(array.shape[1])
    return ArraySource(array, Header([f"x{j}" for j in range(array.shape[1])], "the candidates"))


def require_candidates(count: int) -> None:
    """Refuse more candidates than the limit, or than memory has room to describe."""
    if count > limits.CANDIDATES:
        raise InputError(f"{count:,} candidates are more than the limit of {limits.CANDIDATES:,}. Fit them in parts.")
    require_memory(200 * count, f"{count:,} candidates")


def _runs(breaks: np.ndarray, size: int) -> list[Ints]:
    return np.split(np.arange(size), np.flatnonzero(breaks) + 1) if size else []


def _checked_dense(matrix: Any) -> np.ndarray:
    if isinstance(matrix, np.ma.MaskedArray):
        return matrix.astype(np.result_type(matrix.dtype, np.float32)).filled(np.nan)
    try:
        array = np.asarray(matrix)
        return array.astype(np.float64) if array.dtype == object else array
    except (ValueError, TypeError) as error:
        raise InputError(f"candidates must be a matrix of numbers; give text columns in a frame: {error}.") from None


def _checked_sparse(matrix: Any) -> Any:
    if matrix.ndim != 2:
        return matrix
    require_candidates(matrix.shape[1])
    array = sparse.csc_array(matrix)
    if not array.has_canonical_format:
        array = array.copy()
        array.sum_duplicates()
    return array


def _read_plink(path: Path) -> ArraySource:
    try:
        from bed_reader import open_bed
    except ImportError:
        raise InputError("Reading PLINK files needs bed-reader: pip install 'slabfit[plink]'.") from None
    try:
        with open_bed(path) as bed:
            require_candidates(bed.sid_count)
            require_memory(bed.iid_count * bed.sid_count, f"the genotypes in {path}")
            samples = Table.of(pd.DataFrame({"FID": bed.fid, "IID": bed.iid}), str(path.with_suffix(".fam")))
            names = [
                f"{chromosome}:{position}" if name == "." else name
                for name, chromosome, position in zip(bed.sid.tolist(), bed.chromosome, bed.bp_position, strict=True)
            ]
            header = Header(names, str(path.with_suffix(".bim")))
            header.require_distinct()
            return ArraySource(bed.read(dtype="int8", order="F"), header, samples)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the PLINK set {path}, with its .bim and .fam: {error}") from None
