"""Records and plain values as JSON and arrays. It knows no class of the package."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from slabfit.base.exceptions import InputError
from slabfit.base.record import Record


def encode(value: Any, store: Callable[[np.ndarray], str]) -> Any:
    """A value as JSON, in which every object has one key that says what it is. `store` names an array."""
    match value.item() if isinstance(value, np.generic) else value:
        case float() as number if not math.isfinite(number):
            return {"float": str(number)}
        case None | bool() | int() | float() | str() as plain:
            return plain
        case np.ndarray():
            return {"array": store(value)}
        case csr_array():
            return {"sparse": encode([value.data, value.indices, value.indptr, value.shape], store)}
        case list():
            return [encode(item, store) for item in value]
        case tuple():
            return {"tuple": encode(list(value), store)}
        case Record():
            return {value.kind: {name: encode(field, store) for name, field in value.items()}}
        case dict():
            return {"dict": [encode(list(pair), store) for pair in value.items()]}
    raise InputError(f"A fit that holds a {type(value).__name__} cannot be saved.")


def decode(value: Any, fetch: Callable[[str], np.ndarray]) -> Any:
    """The inverse of `encode`."""
    if isinstance(value, list):
        return [decode(item, fetch) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    match kind:
        case "float":
            return float(content)
        case "array":
            return fetch(content)
        case "sparse":
            data, indices, pointers, shape = decode(content, fetch)
            matrix = csr_array((data, indices, pointers), shape=shape)
            matrix.check_format(full_check=True)
            return matrix
        case "tuple":
            return tuple(decode(content, fetch))
        case "dict":
            return dict(decode(content, fetch))
    return Record(kind, **{name: decode(field, fetch) for name, field in content.items()})
