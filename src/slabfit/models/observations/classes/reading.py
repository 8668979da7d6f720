"""The classes of a response, and their order."""

import math

from slabfit.base.exceptions import InputError
from slabfit.base.wording import listing
from slabfit.data.design.design import Design
from slabfit.data.read.cells import spelling
from slabfit.data.read.table import NUMBER
from slabfit.models.observations.reading import value_names
from slabfit.models.options import Options


def find_classes(design: Design, options: Options, family: str, most: int) -> dict[str, float]:
    """Each class's label and its value in `rows.y`, in order. A level that is only declared may have no value."""
    name = design.responses[0]
    if options.event is not None:
        raise InputError(f'event= goes with a yes-or-no response or with Surv, not with family="{family}". Drop it.')
    seen = value_names(design)
    if options.levels is not None:
        classes = _declared(design, options.levels, seen)
    elif design.has_ordered_labels:
        classes = {label: float(code) for code, label in enumerate(design.labels)}
    else:
        classes = {label: value for value, label in seen.items()}
    if len(classes) > most:
        raise InputError(
            f'{name} has {len(classes):,} values, and family="{family}" takes up to {most}. '
            'Merge some, or fit numbers with family="gaussian".'
        )
    return classes


def _declared(design: Design, levels: tuple[str, ...], seen: dict[float, str]) -> dict[str, float]:
    codes = {label.casefold(): float(code) for code, label in enumerate(design.labels)}
    classes = {}
    for level in levels:
        if design.labels:
            value = codes.get(level.casefold(), math.nan)
        else:
            value = float(level) if NUMBER.fullmatch(level) else math.nan
        if value in classes.values() and not math.isnan(value):
            raise InputError(f"levels= has {spelling(value)} twice. Give each level once.")
        classes[seen.get(value, level)] = value
    if absent := [repr(label) for label in seen.values() if label not in classes]:
        raise InputError(f"{design.responses[0]} has {listing(absent)}, which levels= lacks. List them all, in order.")
    return classes
