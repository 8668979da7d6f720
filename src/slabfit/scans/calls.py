"""A scan's arguments as JSON: to tell one scan from another, and to fit a job again. Nothing is pickled."""

import hashlib
import io
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.core.util.hashing import hash_pandas_object
from scipy import sparse

from slabfit import priors
from slabfit.errors.protocols import ErrorModel
from slabfit.exceptions import InputError
from slabfit.options import Options
from slabfit.read.cells import as_text
from slabfit.read.formats import as_table
from slabfit.read.genotypes.variants import Region
from slabfit.read.sources import ArraySource, Columns
from slabfit.read.stack import batches
from slabfit.scans.panel import Panel

Stored = np.ndarray | pd.DataFrame


def describe(value: Any, stored: dict[str, Stored] | None) -> Any:
    """A value as JSON, in which every object has one key that says what it is.

    Arrays and frames are named by their contents, and put in `stored`. If that is None, the description is for
    comparing: it is the same wherever the files are, and for 5 and 5.0.
    """

    def each(items: Any) -> list[Any]:
        return [describe(item, stored) for item in items]

    match value := value.item() if isinstance(value, np.generic) else value:
        case float() if stored is None and value.is_integer():
            return int(value)
        case None | bool() | int() | float() | str():
            return value
        case Path():
            return {"path": None if stored is None else str(value)}
        case list():
            return each(value)
        case tuple():
            return {"tuple": each(value)}
        case Mapping():
            return {"dict": [each(pair) for pair in value.items()]}
        case pd.Series():
            return {"series": each([value.to_frame("values"), value.name])}
        case np.ndarray() if value.dtype == object or np.ma.isMaskedArray(value):
            return describe(value.tolist() if value.ndim == 1 else ArraySource.of(value).array, stored)
        case np.ndarray() | pd.DataFrame():
            name = _digest(value) + (".npy" if isinstance(value, np.ndarray) else ".parquet")
            ({} if stored is None else stored)[name] = value
            return {"stored": name}
        case _ if sparse.issparse(value):
            own = sparse.csc_array(value)
            return {"sparse": each([own.data, own.indices, own.indptr, own.shape])}
        case _ if is_dataclass(value):
            parts = {part.name: describe(getattr(value, part.name), stored) for part in fields(value) if part.compare}
            return {type(value).__name__: parts}
        case timedelta():
            return {"duration": str(pd.Timedelta(value))}
    # A frame of another library.
    return {"unindexed": each([as_table(value, "an argument").frame])}


def restore(value: Any, fetch: Callable[[str], Stored]) -> Any:
    """The inverse of `describe`. It builds only the package's own values."""
    if isinstance(value, list):
        return [restore(item, fetch) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind in ("path", "stored", "duration"):
        return {"path": Path, "stored": fetch, "duration": pd.Timedelta}[kind](content)
    if isinstance(content, list):
        items = restore(content, fetch)
        match kind:
            case "series":
                return items[0]["values"].rename(items[1])
            case "sparse":
                return sparse.csc_array(tuple(items[:3]), items[3])
            case "unindexed":
                return {name: column.array for name, column in items[0].items()}
        return dict(items) if kind == "dict" else tuple(items)
    known: list[Any] = [
        Options,
        Panel,
        Region,
        Columns,
        *_descendants(ErrorModel),
        *filter(is_dataclass, vars(priors).values()),
    ]
    if (made := next((own for own in known if getattr(own, "__name__", None) == kind), None)) is None:
        raise InputError(f"The scan used {kind}, which is not defined here. Import it first.")
    return made(**{name: restore(part, fetch) for name, part in content.items()})


def as_bytes(value: Stored) -> bytes:
    """The file that `from_file` reads."""
    if isinstance(value, np.ndarray):
        np.save(sink := io.BytesIO(), value, allow_pickle=False)
        return sink.getvalue()
    frame = value.rename(columns=str)
    for name in frame.select_dtypes(exclude="number"):
        if pd.api.types.infer_dtype(frame[name]).startswith("mixed"):
            frame[name] = as_text(frame[name])
    return frame.to_parquet()


def from_file(path: Path) -> Stored:
    """An array or a frame that `as_bytes` gave."""
    return np.load(path, allow_pickle=False) if path.suffix == ".npy" else pd.read_parquet(path)


def _descendants(kind: Any) -> Iterator[Any]:
    for child in kind.__subclasses__():
        yield from (child, *_descendants(child))


def _digest(value: Any) -> str:
    found = hashlib.sha256(repr(value.shape).encode())
    if isinstance(value, np.ndarray):
        found.update(str(value.dtype).encode())
        for rows in batches(np.arange(len(value)), max(value[:1].size, 1)):
            found.update(np.ascontiguousarray(value[rows]).data)
    else:
        kinds = [[str(kind), *getattr(kind, "categories", ())] for kind in value.dtypes]
        found.update(repr((value.columns.tolist(), list(value.index.names), kinds)).encode())
        found.update(hash_pandas_object(value).to_numpy().data)
    return found.hexdigest()[:32]
