"""A model or a prior as the user would type it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from slabfit.data.read.genotypes.opening import Genotypes


def as_written(value: Any) -> str:
    """A model or a prior as one would type it, less the arguments left at their defaults."""
    if isinstance(value, Genotypes):
        return repr(value)
    if dataclasses.is_dataclass(value):
        given = [
            ("" if _default(field) is dataclasses.MISSING else f"{field.name}=") + as_written(own)
            for field in dataclasses.fields(value)
            if _differs(own := getattr(value, field.name), _default(field))
        ]
        return f"{type(value).__name__}({', '.join(given)})"
    if isinstance(value, Mapping):
        return f"<{len(value):,} given>"
    if len(shape := getattr(value, "shape", ())) == 2:
        return f"<{shape[0]:,} x {shape[1]:,} matrix>"
    if isinstance(value, tuple):
        return f"<{len(value)} x {len(value)} matrix>"
    return f"{value:g}" if isinstance(value, float) else f'"{value}"' if isinstance(value, str) else str(value)


def _differs(value: Any, default: Any) -> bool:
    return value is not None if default is None else value != default


def _default(field: dataclasses.Field) -> Any:
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
