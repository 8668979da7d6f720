"""The relationship matrices that PLINK and GCTA write, each with a file beside it that lists its samples."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.data.read.compression import open_text
from slabfit.data.read.genotypes.readers import read_fields
from slabfit.data.read.table import fold

_NAME = re.compile(r"(?P<stem>.*\.(?P<kind>rel|king|grm))(?P<encoding>\.bin|\.gz|\.bgz|\.zst)?", re.IGNORECASE)
_APART = "It is cut short, or the two files do not belong together."


class ListedMatrix(NamedTuple):
    """A file such as `k.rel.bin`, which is of the `kind` rel and has its samples in `k.rel.id`."""

    path: Path
    id_file: Path
    kind: str
    binary: bool

    @classmethod
    def named(cls, path: Path) -> "ListedMatrix | None":
        """None if it does not have the ending of one."""
        parts = _NAME.fullmatch(path.name)
        if parts is None:
            return None
        return cls(path, path.with_name(parts["stem"] + ".id"), parts["kind"].lower(), path.suffix.lower() == ".bin")

    def ids(self) -> pd.DataFrame:
        """`IID`, after any `FID`."""
        if not self.id_file.is_file():
            raise InputError(
                f"The kinship matrix {self.path} needs {self.id_file.name}, which lists its samples, beside it."
            )
        table = read_fields(self.id_file)
        header = [fold(name).upper() for name in table.iloc[0]]
        if "IID" in header:
            return table.iloc[1:].set_axis(header, axis="columns").filter(["FID", "IID"]).reset_index(drop=True)
        table = table.iloc[:, :2]
        return table.set_axis(["FID", "IID"][-table.shape[1] :], axis="columns")

    def matrix(self, n: int) -> Floats:
        """Among its n samples, with both triangles."""
        require_memory(16 * n * n, f"reading {self.path}")
        if self.binary:
            return self._square(self._binary_entries(n), n)
        with open_text(self.path) as text:
            if self.kind == "grm":
                return self._from_pairs(np.loadtxt(text, ndmin=2), n)
            rows = [np.array(line.split(), dtype=np.float64) for line in text]
        return self._square(np.concatenate([[], *rows]), n)

    def _triangle_size(self, n: int) -> int:
        """KING's triangle has no diagonal."""
        return n * (n - 1) // 2 if self.kind == "king" else n * (n + 1) // 2

    def _binary_entries(self, n: int) -> Floats:
        """Nothing in the file gives its shape or its precision, but each of the four has another size."""
        size = self.path.stat().st_size
        for dtype in map(np.dtype, ("<f4", "<f8")):
            if size in (dtype.itemsize * n * n, dtype.itemsize * self._triangle_size(n)):
                return np.fromfile(self.path, dtype)
        raise InputError(
            f"{self.path} has {size:,} bytes, but the {n:,} samples of {self.id_file.name} need {n * n:,} numbers of 4 "
            f"or 8 bytes, or {self._triangle_size(n):,} as a triangle. {_APART}"
        )

    def _square(self, entries: Floats, n: int) -> Floats:
        """From a square, of which the upper triangle may be zeros, or from the lower triangle by rows."""
        if len(entries) == n * n:
            matrix = entries.reshape(n, n)
            return matrix if np.triu(matrix, 1).any() else matrix + np.tril(matrix, -1).T
        if len(entries) != self._triangle_size(n):
            raise InputError(
                f"{self.path} has {len(entries):,} entries, but the {n:,} samples of {self.id_file.name} need "
                f"{n * n:,}, or {self._triangle_size(n):,} as a triangle. {_APART}"
            )
        matrix = np.full((n, n), 0.5, entries.dtype)  # KING's coefficient of a sample with itself.
        lower = np.tri(n, k=-1 if self.kind == "king" else 0, dtype=bool)
        matrix[lower] = entries
        matrix.T[lower] = entries
        return matrix

    def _from_pairs(self, lines: Floats, n: int) -> Floats:
        """GCTA's list has a line for each pair: two numbers of samples, from 1; their shared variants; the entry."""
        if lines.shape[1] != 4:
            raise InputError(
                f"Each line of {self.path} must have two samples' numbers, a count and their relationship."
            )
        if len(lines) != self._triangle_size(n) or not np.isin(lines[:, :2], np.arange(1, n + 1)).all():
            raise InputError(
                f"{self.path} has {len(lines):,} pairs, of samples up to {lines[:, :2].max():g}, but the {n:,} samples "
                f"of {self.id_file.name} need {self._triangle_size(n):,}. {_APART}"
            )
        first, second = lines[:, :2].T.astype(np.int64) - 1
        matrix = np.full((n, n), np.nan)
        matrix[first, second] = lines[:, 3]
        matrix[second, first] = lines[:, 3]
        return matrix
