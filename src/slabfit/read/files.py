"""Reading a table from a file."""

import bz2
import csv
import gzip
import lzma
import os
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from slabfit import limits
from slabfit.exceptions import InputError
from slabfit.memory import require_memory
from slabfit.read.delimited import PARSING_FACTOR, read_delimited
from slabfit.read.table import Table

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_table(file: str | os.PathLike[str], expected: Collection[str], labels: Collection[str]) -> Table:
    """Read a text file, a workbook or a Parquet file. The arguments are those of `as_table`."""
    path = Path(file).expanduser()
    suffix = path.suffix.lower()
    try:
        require_memory(PARSING_FACTOR * path.stat().st_size, f"reading {path}")
        if suffix in (".parquet", ".pq"):
            return _read_parquet(path)
        if suffix in _WORKBOOKS:
            return _read_workbook(path, expected)
        with _OPENERS.get(suffix, open)(path, "rt", encoding="utf-8-sig") as lines:
            return read_delimited(lines, str(path), expected, labels)
    except InputError:
        raise
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text. Save it again as "CSV UTF-8".') from None
    except (OSError, EOFError, ValueError, csv.Error, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def _read_parquet(path: Path) -> Table:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise InputError("Reading Parquet needs pyarrow: pip install 'slabfit[parquet]'.") from None
    try:
        with parquet.ParquetFile(path) as file:
            require_memory(file.metadata.num_rows * file.metadata.num_columns, f"reading {path}")
            frame = file.read().to_pandas()
    except ArrowException as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from None
    return Table.of(frame, str(path))


def _read_workbook(path: Path, expected: Collection[str]) -> Table:
    try:
        from python_calamine import CalamineError
    except ImportError:
        raise InputError("Reading workbooks needs python-calamine: pip install 'slabfit[excel]'.") from None
    wanted = {name.casefold() for name in expected}
    first = None
    try:
        with pd.ExcelFile(path, engine="calamine") as book:
            for name in book.sheet_names:
                sheet: Any = pd.read_excel(book, name, header=None, dtype=object, keep_default_na=False, na_values=[""])
                sheet = sheet.dropna(how="all").dropna(how="all", axis="columns")
                if not sheet.empty:
                    table, recognised = _read_sheet(sheet, wanted, str(path))
                    if recognised or not wanted:
                        return table
                    first = table if first is None else first
    except CalamineError as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}.") from None
    if first is None:
        raise InputError(f"{path} is empty.")
    return first


def _read_sheet(sheet: pd.DataFrame, wanted: set[str], origin: str) -> tuple[Table, bool]:
    """The table under any title, and whether its header has a wanted name."""
    top = sheet.iloc[: limits.TITLE_LINES].fillna("").to_numpy()
    named = [any(str(cell).strip().casefold() in wanted for cell in row) for row in top]
    header = max(range(len(top)), key=lambda i: (np.mean(top[i] != "") > 0.5, named[i]))
    body = sheet.iloc[header + 1 :]
    frame = body.reset_index(drop=True).infer_objects()
    return Table.of(frame, origin, top[header].tolist(), lines=body.index.to_numpy() + 1), named[header]
