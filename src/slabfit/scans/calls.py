"""A scan's arguments as the records of a saved fit: to tell one scan from another, and to fit a job again."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from slabfit.base.record import Record
from slabfit.data.design.state import frame_state, restore_frame
from slabfit.data.design.studies import is_by_study
from slabfit.data.read.formats import as_table
from slabfit.data.read.genotypes.variants import Region
from slabfit.data.read.sources import ArraySource, ColumnChoice, is_matrix
from slabfit.data.read.stack import batches
from slabfit.models.kinship.model import Kinship, kinship_of
from slabfit.models.options import Options
from slabfit.results.codec import encode
from slabfit.results.schema import BINDINGS, rebuilt
from slabfit.scans.panel import Panel

Call = dict[str, Any]
"""The arguments of a planner, by name."""
OPTIONS = [field.name for field in fields(Options)]
TABLES = ("data", "candidates", "covariates", "stats")
"""Arguments that may be tables or matrices in memory."""
_MATRIX = "the matrix of Kinship"


def located(value: Any) -> Any:
    """A path as one that holds in any process; likewise each of several studies."""
    if is_by_study(value):
        return {name: located(own) for name, own in value.items()}
    return Path(value).expanduser().absolute() if isinstance(value, str | os.PathLike) else value


def flattened(call: Call) -> dict[str, Any]:
    """With each of the options as an argument of its own."""
    return {name: value for name, value in call.items() if name != "options"} | vars(call["options"])


def assembled(arguments: Mapping[str, Any]) -> Call:
    """The inverse of `flattened`."""
    options = Options(**{name: arguments[name] for name in OPTIONS})
    return {name: value for name, value in arguments.items() if name not in OPTIONS} | {"options": options}


def withheld(arguments: Mapping[str, Any], keep_data: bool) -> list[str]:
    """The arguments that a folder does not hold: samples' data, unless they are kept; models of the user's own; and
    annotations, since each job keeps its weights.
    """
    names = [name for name in TABLES[:3] if _in_memory(name, arguments.get(name)) and not keep_data]
    known = [binding.cls for binding in BINDINGS.values()]
    matrix = getattr(kinship_of(arguments["errors"]), "matrix", None)
    if any(type(model) not in known for model in arguments["errors"]) or (
        _in_memory(_MATRIX, matrix) and not keep_data
    ):
        names.append("errors")
    return [*names, "annotations"]


def _in_memory(name: str, value: Any) -> bool:
    if isinstance(value, Path | Panel | ColumnChoice | str | None):
        return False
    names_or_paths = isinstance(value, list | tuple) and not is_matrix(value)
    return name in ("data", "stats") or not names_or_paths


def as_records(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """What `write_archive` takes. A saved `Kinship` would lose a matrix that is no file, so that stands apart."""
    records = {name: _argument(name, value) for name, value in arguments.items()}
    if (kinship := kinship_of(arguments.get("errors", ()))) is not None:
        records[_MATRIX] = _argument(_MATRIX, kinship.matrix)
        records["errors"] = _with_matrix(arguments["errors"], None)
    return records


def from_records(records: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `as_records`."""
    arguments = rebuilt(dict(records), _restored)
    if _MATRIX in arguments:
        arguments["errors"] = _with_matrix(arguments["errors"], arguments.pop(_MATRIX))
    return arguments


def _with_matrix(errors: tuple[Any, ...], matrix: Any) -> tuple[Any, ...]:
    return tuple(replace(model, matrix=matrix) if isinstance(model, Kinship) else model for model in errors)


def _argument(name: str, value: Any) -> Any:
    if name == "stats" and is_by_study(value):
        return {study: _argument(name, own) for study, own in value.items()}
    if name not in (*TABLES, _MATRIX) or not _in_memory(name, value):
        return rebuilt(value, _recorded)
    if is_matrix(value):
        array = ArraySource.of(value).array
        return sparse.csr_array(array) if sparse.issparse(array) else array
    table = as_table(value.to_frame() if isinstance(value, pd.Series) else value, name)
    return Record("scan.table", frame=frame_state(table.frame, table.frame.index), indexed=table.indexed)


def _recorded(value: Any) -> Any:
    match value:
        case Path():
            return Record("scan.path", text=str(value))
        case pd.DataFrame():
            return Record("scan.table", frame=frame_state(value, value.index), indexed=True)
        case pd.Series() | pd.Index() | np.ndarray():
            return value.tolist()
        case Region():
            return Record("scan.region", chromosome=value.chromosome, start=value.start, end=value.end)
        case ColumnChoice():
            return Record("scan.columns", first=value.first, last=value.last, regex=value.regex)
        case Panel():
            parts = {"paths": value.paths, "region": value.region, "maf": value.maf}
            return Record("scan.panel", **rebuilt(parts, _recorded), ids=value.ids, homes=value.homes)
    return value


def _restored(value: Any) -> Any:
    match getattr(value, "kind", None):
        case "scan.path":
            return Path(value["text"])
        case "scan.table":
            frame, index = restore_frame(value["frame"])
            return frame.set_axis(index) if value["indexed"] else {name: own.array for name, own in frame.items()}
        case "scan.region":
            return Region(**value)
        case "scan.columns":
            return ColumnChoice(**value)
        case "scan.panel":
            return Panel(**value)
    return value


def digest(name: str, value: Any) -> str:
    """Of one argument. It is the same wherever the files lie, and for 5 and 5.0."""
    text = json.dumps(encode(rebuilt(as_records({name: value}), _comparable), _array_digest))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _comparable(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, Record) and value.kind == "scan.path":
        return None
    if is_dataclass(value):
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
        return [type(value).__name__, rebuilt(parts, _comparable)]
    return value


def _array_digest(array: np.ndarray) -> str:
    found = hashlib.sha256(f"{array.shape} {array.dtype}".encode())
    for rows in batches(np.arange(len(array)), max(array[:1].size, 1)):
        found.update(np.ascontiguousarray(array[rows]).tobytes())
    return found.hexdigest()
