"""Whatever the user gave as data, as a table."""

import os
from collections.abc import Collection, Generator, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from slabfit.base import limits
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.data.read.cells import decimal_mark
from slabfit.data.read.compression import READ_ERRORS, open_text
from slabfit.data.read.delimited import PART_ROWS, Screen, delimited_parts, find_header, read_delimited
from slabfit.data.read.plink import Namer, fam_header, is_sample_file
from slabfit.data.read.table import Table, fold

_PARQUET, _WORKBOOKS = (".parquet", ".pq"), (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def as_table(
    data: Any, origin: str, expected: Collection[str] = (), labels: Collection[str] = (), namer: Namer | None = None
) -> Table:
    """Read a frame or a dict of columns, which messages call `origin`, or a file.

    `expected` names show which line of a file is its header. The columns `labels` are kept as written, so that
    `1.1` and `1.10` stay distinct. `namer` names the columns of a text file that has no header.
    """
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        return _read_file(Path(data).expanduser(), expected, labels, namer)
    if isinstance(data, pd.DataFrame):
        return Table.of(data, origin, indexed=True)
    columns = data if isinstance(data, Mapping) else _columns_of(data, origin)
    try:
        frame = pd.DataFrame(dict(columns), copy=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"The columns of {origin} must be one-dimensional and equally long: {error}.") from None
    return Table.of(frame, origin, indexed=any(isinstance(column, pd.Series) for column in columns.values()))


def as_parts(
    data: Any, origin: str, expected: Collection[str], labels: Collection[str], screen: Screen | None = None
) -> Iterator[Table]:
    """As `as_table`, but a text or Parquet file comes some rows at a time. `screen` may spare lines of text."""
    if not isinstance(data, str | os.PathLike) or Path(data).suffix.lower() in _WORKBOOKS:
        yield as_table(data, origin, expected, labels)
        return
    with _reading(path := Path(data).expanduser()):
        if path.suffix.lower() in _PARQUET:
            with _parquet_file(path) as file:
                yield from (_arrow_table(batch, path, labels) for batch in file.iter_batches(PART_ROWS))
        else:
            with open_text(path) as text:
                yield from delimited_parts(text, str(path), expected, labels, screen)


def is_text_file(path: Path) -> bool:
    """Whether a file is read as text, by its ending."""
    return path.suffix.lower() not in (*_PARQUET, *_WORKBOOKS)


def text_lines(path: Path) -> Generator[str]:
    """The lines of a text file that is no table."""
    with _reading(path), open_text(path) as text:
        yield from text


def _columns_of(data: Any, origin: str) -> dict[str, Any]:
    import narwhals as nw

    if isinstance(frame := nw.from_native(data, pass_through=True), nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        raise InputError(
            f"Cannot read {origin} from a {type(data).__name__}. Give a pandas or polars frame, a dict of "
            "columns or a file's path. A matrix goes in candidates=."
        )
    columns = {}
    for series in frame.iter_columns():
        # Beside an empty cell whole numbers would become floats, which cannot tell long IDs apart.
        long = series.dtype.is_integer() and series.null_count() > 0 and (series.max() or 0) >= 2**53
        values = series.to_numpy() if series.dtype.is_numeric() and not long else np.array(series.to_list(), object)
        if isinstance(series.dtype, nw.Enum):
            values = pd.Categorical(values, categories=series.dtype.categories, ordered=True)
        elif series.dtype == nw.Categorical:
            values = pd.Categorical(values)
        columns[series.name] = values
    return columns


def _read_file(path: Path, expected: Collection[str], labels: Collection[str], namer: Namer | None) -> Table:
    with _reading(path):
        # Parsing holds the text, an offset for each cell and the numbers at once.
        require_memory(3 * path.stat().st_size, f"reading {path}")
        if path.suffix.lower() in _PARQUET:
            with _parquet_file(path) as file:
                require_memory(file.metadata.num_rows * file.metadata.num_columns, f"reading {path}")
                return _arrow_table(file.read(), path, labels)
        if path.suffix.lower() in _WORKBOOKS:
            return _read_workbook(path, expected)
        with open_text(path) as text:
            return read_delimited(text, str(path), expected, labels, fam_header if is_sample_file(path) else namer)


@contextmanager
def _reading(path: Path) -> Generator[None]:
    try:
        yield
    except InputError:
        raise
    except UnicodeError:
        raise InputError(f'{path} is not UTF-8 text. Save it again as "CSV UTF-8".') from None
    except (*READ_ERRORS, ValueError, ImportError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


@contextmanager
def _parquet_file(path: Path) -> Generator[Any]:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise InputError("Reading Parquet needs pyarrow: pip install 'slabfit[parquet]'.") from None
    try:
        with parquet.ParquetFile(path) as file:
            yield file
    except ArrowException as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from None


def _arrow_table(stored: Any, path: Path, labels: Collection[str]) -> Table:
    frame = stored.to_pandas()
    wanted = set(map(fold, labels))
    for name in (name for name in frame.columns if fold(name) in wanted and frame[name].dtype == float):
        # Beside an empty cell whole numbers became floats, which cannot tell long IDs apart.
        frame[name] = stored[str(name)].to_pandas(integer_object_nulls=True).to_numpy()
    return Table.of(frame, str(path))


def _read_workbook(path: Path, expected: Collection[str]) -> Table:
    """The first sheet that has an expected name, or else the first."""
    try:
        from python_calamine import CalamineError
    except ImportError:
        raise InputError("Reading workbooks needs python-calamine: pip install 'slabfit[excel]'.") from None
    found = None
    try:
        with pd.ExcelFile(path, engine="calamine") as book:
            for name in book.sheet_names:
                sheet: Any = pd.read_excel(book, name, header=None, dtype=object, keep_default_na=False, na_values=[""])
                if (sheet := sheet.dropna(how="all").dropna(how="all", axis="columns")).empty:
                    continue
                top = [list(map(str, row)) for row in sheet.iloc[: limits.TITLE_LINES + 1].fillna("").to_numpy()]
                _, at = find_header({"": top}, expected)
                named = not set(map(fold, expected)).isdisjoint(map(fold, top[at]))
                found = (sheet.iloc[at + 1 :], top[at]) if named or found is None else found
                if named or not expected:
                    break
    except CalamineError as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}.") from None
    if found is None:
        raise InputError(f"{path} is empty.")
    body, names = found
    decimal = decimal_mark(cell for cell in body.iloc[:100].to_numpy().flat if isinstance(cell, str)) or "."
    frame = body.reset_index(drop=True).infer_objects()
    return Table.of(frame, str(path), names, lines=body.index.to_numpy() + 1, decimal=decimal)
