"""A matrix of correlations between variants, as arrays, frames and files have it."""

import os
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from slabfit.base import limits
from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.data.read.cells import EMPTY, as_text, require_numbers
from slabfit.data.read.formats import as_table, is_text_file
from slabfit.data.read.summary.plink_matrices import is_triangle, listed_names, read_binary, read_triangle
from slabfit.data.read.table import NUMBER, Table

TOLERANCE = 0.011
"""What rounding to two decimals can do to an entry."""


class Correlations(NamedTuple):
    """A square matrix as it was given, and its variants' names if it has any."""

    values: np.ndarray
    names: list[str] | None
    origin: str

    def among(self, places: Ints) -> Floats:
        """The checked correlations of some variants, from correlations in any unit, covariances, or one triangle."""
        require_memory(40 * len(places) ** 2, f"the correlations of {len(places):,} variants")
        r = self.values[np.ix_(places, places)].astype(np.float64)
        diagonal = r.diagonal().copy()
        whole = self.values if len(self.values) <= limits.SUMMARY_VARIANTS else r
        if any(not np.nan_to_num(half).any() for half in (np.triu(whole, 1), np.tril(whole, -1))):
            r = np.nan_to_num(r) + np.nan_to_num(r.T)
            # PolyFun stores half of the diagonal with its triangle.
            np.fill_diagonal(r, 1.0 if (diagonal == 0.5).all() else diagonal)
        with np.errstate(invalid="ignore"):
            r /= np.outer(root := np.sqrt(r.diagonal()), root)
        faults = {
            "a negative entry on the diagonal": np.diag(diagonal < 0),
            "an empty or infinite entry": ~np.isfinite(r),
            "an entry that differs from its mirror image": np.abs(r - r.T) > TOLERANCE,
            "a correlation outside -1 to 1": np.abs(r) > 1 + TOLERANCE,
        }
        for fault, cells in faults.items():
            if cells.any():
                row, column = places[np.argwhere(cells)[0]] + 1
                raise InputError(
                    f"There is {fault} in {self.origin}, at row {row}, column {column}. Give the signed correlations "
                    "of all pairs, or the panel's genotypes."
                )
        return ((r + r.T) / 2).clip(-1, 1)

    @property
    def varying(self) -> np.ndarray:
        """Programs write no number, or zero, for a variant that is constant in the panel."""
        usable = np.nan_to_num(self.values.diagonal()) != 0
        # R's cor() gives it a diagonal of 1 all the same.
        if len(usable) > 2 and self.values.dtype.kind == "f":
            known = ~np.isnan(self.values)
            usable &= known.sum(axis=0) + known.sum(axis=1) > 2
        return usable


def read_correlations(ld: Any) -> Correlations:
    """From an array, a frame, or a `.npy`, `.npz`, binary or text file."""
    path = Path(ld).expanduser() if isinstance(ld, str | os.PathLike) else None
    origin = "ld" if path is None else str(ld)
    names = None
    if path is not None:
        ld = _matrix_in(path)
    if sparse.issparse(ld):
        require_memory(8 * ld.shape[0] * ld.shape[1], origin)
        ld = ld.toarray()
    if not isinstance(ld, np.ndarray | list | tuple):
        ld, names = _labelled(as_table(ld, origin, namer=_numbered))
    try:
        values = ld if isinstance(ld, np.ndarray) and ld.dtype.kind in "iuf" else np.asarray(ld, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{origin} must be a matrix of numbers, or the genotypes of a panel.") from None
    if values.ndim != 2 or values.shape[0] != values.shape[1]:
        raise InputError(
            f"{origin} must be a square matrix of correlations, as PLINK's --r square writes, or a genotype file. Its "
            f"shape is {values.shape}."
        )
    if path is not None and names is None:
        names = listed_names(path, len(values))
    return Correlations(np.asarray(values), names, origin)


def require_signed(r: Floats, z: Floats, origin: str) -> None:
    """Refuse squared or absolute correlations. A matrix without negative entries may be right, so more must show."""
    if r.min() < 0:
        return
    # Chance brings a sample's correlation near zero, far below what a path through a third variant gives, as often from
    # below as from above. A model's matrix has no such dips, or has them along whole diagonals.
    some = r[:150, :150]
    dips = (some > 0) & (some < (some[:, None] * some).max(axis=2) / 5)
    noisy = dips.sum() >= len(some) and not np.allclose(some[1:, 1:], some[:-1, :-1])
    up = z > 2
    down = z < -2
    close = r > 0.6
    opposed = close[np.ix_(up, down)]
    agreeing = sum(close[np.ix_(side, side)].sum() - side.sum() for side in (up, down)) / 2
    if noisy or (min(opposed.any(axis=0).sum(), opposed.any(axis=1).sum()) >= 3 and opposed.sum() > agreeing / 4):
        raise InputError(
            f"{origin} has no negative entry, and looks like squared or absolute correlations. Give signed ones: "
            "PLINK's --r, not --r2. Or give the panel's genotypes."
        )


def _matrix_in(path: Path) -> Any:
    """The matrix in a file. One that holds a table is left as its path."""
    if ".vcor2" in path.suffixes:
        raise InputError(f"{path} has squared correlations, by its name. Give signed ones: PLINK 2's --r-unphased.")
    suffix = path.suffix.lower()
    if suffix in (".npy", ".npz"):
        return _saved_array(path)
    if suffix == ".bin":
        return read_binary(path)
    # A pipe can be read only once.
    if is_text_file(path) and path.is_file() and is_triangle(path):
        return read_triangle(path)
    return path


def _saved_array(path: Path) -> Any:
    try:
        found = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(found, np.ndarray):
            return found
        with found:
            require_memory(sum(member.file_size for member in found.zip.infolist()), f"reading {path}")
            if "format" in found:
                return sparse.load_npz(path)
            square = [array for array in found.values() if array.ndim == 2 and array.shape[0] == array.shape[1]]
    except InputError:
        raise
    except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read the matrix {path}: {getattr(error, 'strerror', None) or error}.") from None
    if len(square) != 1:
        raise InputError(f"{path} has {len(square)} square arrays. Save the correlations alone.")
    return square[0]


def _numbered(rows: Sequence[Sequence[str]]) -> list[str] | None:
    """Numbers for the columns of a file whose first line is a row of the matrix already."""
    cells = [cell.strip() for cell in rows[0]]
    values = [float(cell.replace(",", ".")) for cell in cells if NUMBER.fullmatch(cell)]
    plain = len(values) + sum(cell in EMPTY for cell in cells) == len(cells) and cells[0] != ""
    is_row = plain and all(abs(value) <= (values[0] if cells[0] not in EMPTY else 1) + TOLERANCE for value in values)
    # A row with a damaged cell is still a row, and its refusal names the cell.
    is_row = is_row or 2 * sum(0 < abs(value) < 1 for value in values) > len(cells)
    return [str(j) if cell or j + 1 < len(cells) else "" for j, cell in enumerate(cells)] if is_row else None


def _labelled(table: Table) -> tuple[Floats, list[str] | None]:
    """The numbers and the columns' names. Labelled rows are put in the columns' order."""
    names = table.header.names
    labels = table.frame.index if table.indexed else None
    first = int(len(names) == len(table) + 1)
    if first:
        names = names[1:]
        labels = table.column(0)
    if len(names) != len(table):
        return np.empty((len(table), len(names))), None
    frame = table.frame.iloc[:, first:]
    if all(dtype.kind in "iuf" for dtype in table.types[1]):
        values = frame.to_numpy(float)
    else:
        values = np.column_stack([require_numbers(table.column(first + j), table) for j in range(len(names))])
    rows = [] if labels is None else as_text(pd.Series(labels)).tolist()
    if set(rows) == set(names):
        values = values[pd.Index(rows).get_indexer(pd.Index(names))]
    counts = [[f"{prefix}{j + start}" for j in range(len(names))] for prefix, start in (("", 0), ("V", 1))]
    return values, None if names in counts else names
