"""Relationship matrices, as PLINK, GCTA, GEMMA and KING write them."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.data.read.cells import as_text, require_numbers
from slabfit.data.read.compression import READ_ERRORS, open_text
from slabfit.data.read.formats import as_table
from slabfit.data.read.listed_matrices import ListedMatrix
from slabfit.data.read.table import Table

_BARE = (".cxx.txt", ".sxx.txt")
_ENDINGS = (
    "Other matrices are known by their endings: .rel, .king and .grm, each also with .bin, .gz or .zst after it; "
    ".cXX.txt, .sXX.txt and .npy."
)


class KinshipMatrix(NamedTuple):
    """A square matrix, with its samples if it names them: `IID`, after any `FID`."""

    matrix: np.ndarray
    ids: pd.DataFrame | None
    files: tuple[Path, ...] = ()
    from_king: bool = False
    """Whether it holds KING's coefficients, which are a covariance only once they are centred."""


def read_kinship(given: Any) -> KinshipMatrix:
    """From a labelled frame, an array or a file."""
    if isinstance(given, str | os.PathLike):
        try:
            found = _read_file(Path(given).expanduser())
        except InputError:
            raise
        except (*READ_ERRORS, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"Cannot read the kinship matrix {given}: {cause}.") from None
    elif isinstance(given, pd.DataFrame):
        found = _labelled(given)
    else:
        found = KinshipMatrix(np.asarray(given.toarray() if sparse.issparse(given) else given), None)
    if found.matrix.ndim != 2 or len(found.matrix) != found.matrix.shape[1] or found.matrix.dtype.kind not in "biuf":
        raise InputError(
            f"Kinship: the matrix must be square and hold numbers, but it is {found.matrix.dtype} of shape "
            f"{found.matrix.shape}. For K from genotypes, give their file, or make them the candidates."
        )
    return found


def kinship_files(path: Path) -> tuple[Path, ...]:
    """A matrix's file and that of its IDs, where they exist."""
    if not path.is_file():
        return ()
    listed = ListedMatrix.named(path)
    return (path, listed.id_file) if listed is not None and listed.id_file.is_file() else (path,)


def _labelled(frame: pd.DataFrame) -> KinshipMatrix:
    rows, columns = (as_text(pd.Series(labels.to_flat_index())) for labels in (frame.index, frame.columns))
    if len(rows) == len(columns) and not rows.equals(columns):
        if columns.is_unique and set(rows) == set(columns):
            frame = frame.iloc[:, pd.Index(columns).get_indexer(rows)]
        elif isinstance(frame.index, pd.RangeIndex):
            frame = frame.set_axis(frame.columns)
        elif not isinstance(frame.columns, pd.RangeIndex):
            raise InputError("Kinship: the rows and the columns of the matrix must have the same IDs.")
    levels = [as_text(pd.Series(frame.index.get_level_values(j))) for j in range(frame.index.nlevels)][-2:]
    return KinshipMatrix(frame.to_numpy(), pd.DataFrame(dict(zip(["FID", "IID"][-len(levels) :], levels, strict=True))))


def _read_file(path: Path) -> KinshipMatrix:
    name = path.name.lower().removesuffix(".gz")
    size = path.stat().st_size
    listed = ListedMatrix.named(path)
    if listed is not None:
        ids = listed.ids()
        return KinshipMatrix(listed.matrix(len(ids)), ids, (path, listed.id_file), listed.kind == "king")
    require_memory(5 * size, f"reading {path}")
    if name.endswith(".npy"):
        return KinshipMatrix(np.load(path, mmap_mode="r", allow_pickle=False), None, (path,))
    if name.endswith(_BARE):
        with open_text(path) as text:
            return KinshipMatrix(np.loadtxt(text, ndmin=2), None, (path,))
    if name.endswith((".bin", ".id")) or (path.suffix[1:].isdecimal() and ListedMatrix.named(path.with_suffix(""))):
        raise InputError(
            f"{path} is not a whole kinship matrix, by its ending. A table has the IDs as its header. {_ENDINGS}"
        )
    return _table(as_table(path, "the kinship matrix"))._replace(files=(path,))


def _table(table: Table) -> KinshipMatrix:
    """The header has the IDs, which a column may repeat. Without one, the rows are in the header's order."""
    names = table.header.names
    labels = _row_labels(table)
    if labels is not None:
        found = [table.header.find(label) for label in labels]
        if None in found:
            row = found.index(None)
            raise InputError(
                f"The sample {labels[row]!r} in {table.row(row)} has no column. Add it, or remove the row."
            )
        places = sorted(table.header.places(labels))
        order = np.argsort(table.header.places(labels))
    elif len(names) - len(table) in (0, 1):
        places = list(range(len(names) - len(table), len(names)))
        order = np.arange(len(table))
    else:
        raise InputError(
            f"{table.header.origin} is not a square table with the IDs as its header: it has {len(table):,} rows "
            f"and {len(names):,} columns. {_ENDINGS}"
        )
    values = np.column_stack([require_numbers(table.column(place), table) for place in places])
    return KinshipMatrix(values[order], pd.DataFrame({"IID": [names[place] for place in places]}))


def _row_labels(table: Table) -> list[str] | None:
    """The cells of a column that names the rows by the header's IDs."""
    for place, dtype in enumerate(table.frame.dtypes):
        is_spare = place == 0 and len(table.header.names) > len(table)
        if is_spare or not pd.api.types.is_numeric_dtype(dtype):
            labels = as_text(table.column(place)).fillna("").tolist()
            known = table.header.places(labels)
            if 2 * len(known) > len(labels) and len(set(known)) == len(known):
                return labels
    return None
