"""Relationship matrices, as PLINK, GCTA, GEMMA and KING write them."""

import gzip
import os
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from slabfit.arrays import Floats
from slabfit.exceptions import InputError
from slabfit.memory import require_memory
from slabfit.read.cells import as_text, require_numbers
from slabfit.read.formats import as_table
from slabfit.read.genotypes.readers import read_fields
from slabfit.read.table import Header, Table, fold

_LISTED = (".rel", ".grm.bin", ".king")
"""Formats whose samples are listed in a file beside them."""
_BARE = (".cxx.txt", ".sxx.txt", ".npy")


class Relatedness(NamedTuple):
    """A square matrix, with its samples if it names them: `IID`, after any `FID`."""

    matrix: np.ndarray
    ids: pd.DataFrame | None
    files: tuple[Path, ...] = ()


def read_kinship(given: Any) -> Relatedness:
    """From a labelled frame, an array or a file."""
    if isinstance(given, str | os.PathLike):
        try:
            found = _read_file(Path(given).expanduser())
        except InputError:
            raise
        except (OSError, ValueError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"Cannot read the kinship matrix {given}: {cause}.") from None
    elif isinstance(given, pd.DataFrame):
        found = _labelled(given)
    else:
        found = Relatedness(np.asarray(given.toarray() if sparse.issparse(given) else given), None)
    if found.matrix.ndim != 2 or len(found.matrix) != found.matrix.shape[1] or found.matrix.dtype.kind not in "biuf":
        raise InputError(
            f"Kinship: the matrix must be square and hold numbers, but it is {found.matrix.dtype} of shape "
            f"{found.matrix.shape}. For K from genotypes, give their file, or make them the candidates."
        )
    return found


def kinship_files(path: Path) -> tuple[Path, ...]:
    """A matrix's file and that of its IDs, where they exist."""
    return tuple(filter(Path.is_file, (path, _id_file(path)))) if path.is_file() else ()


def _id_file(path: Path) -> Path:
    return path.with_name(path.name[: len(path.name.lower().removesuffix(".gz").removesuffix(".bin"))] + ".id")


def _labelled(frame: pd.DataFrame) -> Relatedness:
    rows, columns = (as_text(pd.Series(labels.to_flat_index())) for labels in (frame.index, frame.columns))
    if len(rows) == len(columns) and not rows.equals(columns):
        if columns.is_unique and set(rows) == set(columns):
            frame = frame.iloc[:, pd.Index(columns).get_indexer(rows)]
        elif isinstance(frame.index, pd.RangeIndex):
            frame = frame.set_axis(frame.columns)
        elif not isinstance(frame.columns, pd.RangeIndex):
            raise InputError("Kinship: the rows and the columns of the matrix must have the same IDs.")
    levels = [as_text(pd.Series(frame.index.get_level_values(j))) for j in range(frame.index.nlevels)][-2:]
    return Relatedness(frame.to_numpy(), pd.DataFrame(dict(zip(["FID", "IID"][-len(levels) :], levels, strict=True))))


def _read_file(path: Path) -> Relatedness:
    name = path.name.lower().removesuffix(".gz")
    require_memory(5 * path.stat().st_size, f"reading {path}")
    if name.endswith(".npy"):
        return Relatedness(np.load(path, mmap_mode="r", allow_pickle=False), None, (path,))
    if name.endswith(_BARE):
        return Relatedness(np.loadtxt(path, ndmin=2, encoding="utf-8-sig"), None, (path,))
    if not name.endswith(_LISTED):
        return _table(as_table(path, "the kinship matrix"))._replace(files=(path,))
    if not (listed := _id_file(path)).is_file():
        raise InputError(f"The kinship matrix {path} needs {listed.name}, which lists its samples, in the same folder.")
    ids = read_fields(listed)
    names = list(map(str.upper, map(fold, ids.iloc[0])))
    ids = (
        ids.iloc[1:].set_axis(names, axis="columns")
        if "IID" in names
        else ids.rename(columns={ids.shape[1] - 2: "FID", ids.shape[1] - 1: "IID"})
    )
    if name.endswith(".bin"):
        values = np.fromfile(path, "<f4")
    else:
        with (gzip.open if name != path.name.lower() else open)(path, "rt", encoding="utf-8-sig") as file:
            values = np.concatenate([[], *(np.array(line.split(), dtype=np.float64) for line in file)])
    matrix = _square(values, len(ids), path, king := name.endswith(".king"))
    if king:
        # KING's coefficients are half of K's. Between populations they are negative, by what the intercept absorbs.
        matrix = 2 * (matrix - min(matrix.mean(), 0))
    return Relatedness(matrix, ids.filter(["FID", "IID"]).reset_index(drop=True), (path, listed))


def _square(values: Floats, n: int, path: Path, king: bool) -> Floats:
    """From all the entries, or the lower triangle by rows. KING's has no diagonal, which is one half."""
    if len(values) == n * n:
        matrix = values.reshape(n, n)
        return matrix if np.triu(matrix, 1).any() else matrix + np.tril(matrix, -1).T
    if len(values) != (expected := n * (n + (-1 if king else 1)) // 2):
        raise InputError(
            f"{path} has {len(values):,} entries, but the {n:,} samples listed beside it need {n * n:,}, or "
            f"{expected:,} as a triangle. The two files do not belong together."
        )
    matrix, lower = np.full((n, n), 0.5, values.dtype), np.tri(n, k=-king, dtype=bool)
    matrix[lower] = matrix.T[lower] = values
    return matrix


def _table(table: Table) -> Relatedness:
    """The header has the IDs, which a first column may repeat."""
    width, names = len(table.header.names), table.header.names
    if width - len(table) not in (0, 1):
        raise InputError(
            f"{table.header.origin} is not a square table with the IDs as its header. Other matrices are known by "
            f"their endings: {', '.join(_LISTED)}, .cXX.txt and .npy."
        )
    places = range(width - len(table), width)
    values = np.column_stack([require_numbers(table.column(place), table) for place in places])
    if width > len(table):
        order = Header([names[place] for place in places], "").places(as_text(table.column(0)))
        values = values[np.argsort(order)] if len(set(order)) == len(table) else values
    return Relatedness(values, pd.DataFrame({"IID": [names[place] for place in places]}))
