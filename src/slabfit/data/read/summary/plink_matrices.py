"""Matrices of correlations that are no tables: PLINK's ragged triangles, and its binary files."""

import math
import re
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np

from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.base.wording import counted
from slabfit.data.read.cells import EMPTY
from slabfit.data.read.formats import text_lines
from slabfit.data.read.table import NUMBER

_COMPRESSION = re.compile(r"(?i)\.(gz|zst)$")


def read_binary(path: Path) -> np.ndarray:
    """As `--r bin` or `bin4` writes it, square or a triangle. Only its size and its diagonal of ones tell which."""
    try:
        size = path.stat().st_size
    except OSError as error:
        raise InputError(f"Cannot read the matrix {path}: {error.strerror}.") from None
    for dtype in (np.dtype("<f8"), np.dtype("<f4")):
        count, rest = divmod(size, dtype.itemsize)
        if rest or not count:
            continue
        values = np.memmap(path, dtype, mode="r")
        side = math.isqrt(count)
        if side**2 == count and _is_diagonal(values[:: side + 1]):
            return values.reshape(side, side)
        side = math.isqrt(2 * count)
        ends = np.cumsum(np.arange(1, side + 1))
        if ends[-1] == count and _is_diagonal(values[ends - 1]):
            return _lower_triangle(np.split(values, ends[:-1]), path)
    raise InputError(
        f"{path} is no matrix of correlations as PLINK's --r bin or bin4 writes it: its {size:,} bytes make no square "
        "or triangle with ones on the diagonal. It may be cut short, or be one part of a --parallel run."
    )


def is_triangle(path: Path) -> bool:
    """Whether a text file starts as `--r triangle` writes it: one number, and below it two."""
    with closing(text_lines(path)) as lines:
        rows = [_cells(line, is_first=not number) for number, line in enumerate(islice(filter(str.strip, lines), 2))]
    is_numbers = all(NUMBER.fullmatch(cell) or cell in EMPTY for row in rows for cell in row)
    return is_numbers and list(map(len, rows)) == [1, 2]


def read_triangle(path: Path) -> np.ndarray:
    """The lower triangle, with zeros above it."""
    rows = []
    for number, line in enumerate(text_lines(path), start=1):
        if not (cells := _cells(line, is_first=not rows)):
            continue
        if len(cells) != len(rows) + 1:
            raise InputError(
                f"{path} is a triangle, but line {number} has {counted(len(cells), 'cell')}, not {len(rows) + 1:,}. It "
                "is damaged or cut short."
            )
        try:
            rows.append(np.array(["nan" if cell in EMPTY else cell for cell in cells], dtype=float))
        except ValueError as error:
            raise InputError(f"Line {number} of {path} should hold numbers: {error}.") from None
        if len(rows) % 1000 == 0:
            require_memory(8 * len(rows) ** 2, f"the correlations in {path}")
    return _lower_triangle(rows, path)


def listed_names(path: Path, count: int) -> list[str] | None:
    """The IDs in the `.vars` file that PLINK 2 writes beside a matrix, if there is one."""
    listing = path.with_name(_COMPRESSION.sub("", path.name) + ".vars")
    if not listing.is_file():
        return None
    names = [line.strip() for line in text_lines(listing) if line.strip()]
    if len(names) != count:
        raise InputError(
            f"{listing} lists {counted(len(names), 'variant')}, and {path} has {count:,}. Make both again."
        )
    return names


def _is_diagonal(values: np.ndarray) -> bool:
    """A variant that is constant in the panel has no number there, or zero."""
    with np.errstate(invalid="ignore"):
        ones = np.abs(values - 1) < 1e-3
    return bool(ones.any() and (ones | np.isnan(values) | (values == 0)).all())


def _lower_triangle(rows: list[np.ndarray], path: Path) -> np.ndarray:
    require_memory(rows[0].itemsize * len(rows) ** 2, f"the correlations in {path}")
    matrix = np.zeros((len(rows), len(rows)), rows[0].dtype)
    for number, row in enumerate(rows):
        matrix[number, : number + 1] = row
    return matrix


def _cells(line: str, *, is_first: bool) -> list[str]:
    """A comma separates the cells unless something else does. Then it is the decimal mark."""
    line = line.replace('"', "").replace("\u2212", "-").strip().rstrip(",;")
    if is_first or (re.search(r"[\s;]", line) and ", " not in line):
        return line.replace(",", ".").replace(";", " ").split()
    return line.replace(",", " ").split()
