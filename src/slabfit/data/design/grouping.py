"""Finding the units: the user's groups, and the text columns."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from slabfit.base.exceptions import InputError
from slabfit.base.wording import listing, suggestion
from slabfit.data.design.design import Design
from slabfit.data.design.units import Units
from slabfit.data.read.table import Header

Groups = Mapping[Any, Sequence[str]]


def find_units(design: Design, groups: Groups | None) -> Units:
    """The user's groups, the text columns outside them, then the bends. A constant column is left out of its group."""
    texts = design.factors | {column: (j,) for column, j in design.two_levels.items()}
    found = _grouped(design, groups, texts) if groups else {}
    taken = set(chain.from_iterable(found.values()))
    whole = {members: name for name, members in design.factors.items()}
    levels = set(chain.from_iterable(whole))
    for name, members in found.items():
        found[name] = tuple(j for j in members if design.sd[j] > 0 or j in levels) or members
    found |= {name: members for name, members in texts.items() if members[0] not in taken}
    bends = design.bend_columns
    return Units(
        (*found, *design.listed_names[design.unbent :]),
        np.cumsum([0, *map(len, found.values()), *[bends.shape[1]] * len(bends)]),
        np.append(np.fromiter(chain.from_iterable(found.values()), np.int64), bends),
        (*(whole.get(members) for members in found.values()), *[None] * len(bends)),
    )


def _grouped(design: Design, groups: Groups, texts: dict[str, tuple[int, ...]]) -> dict[Any, tuple[int, ...]]:
    """Each group's candidates, in the input's order. A text column's name stands for its levels."""
    p = len(design.candidates)
    names = [*design.candidates, *texts]
    header = Header(names, "the candidates")
    owners = {}
    found = {}

    def meant(place: int) -> tuple[int, ...]:
        return (place,) if place < p else texts[names[place]]

    for name, columns in groups.items():
        places = [_place(design, header, column, name) for column in columns]
        found[name] = members = tuple(sorted(set(chain.from_iterable(map(meant, places)))))
        for j in members:
            if (other := owners.setdefault(j, name)) != name:
                raise InputError(f"{names[j]!r} is in two groups, {other!r} and {name!r}. Keep it in one.")
        if members[-1] >= design.unbent:
            raise InputError(
                f"The group {name!r} lists the bend {names[members[-1]]!r}, which is a unit of its own. Take it out; "
                "group_pip() gives the probability of any set of lines and bends."
            )
        if members[0] < design.singles <= members[-1]:
            raise InputError(
                f"The group {name!r} has both {names[members[0]]!r} and the product {names[members[-1]]!r}. "
                "Products have a size prior of their own, so make them a group of their own."
            )
    for text, members in design.factors.items():
        if len({owners.get(j) for j in members}) > 1:
            raise InputError(f"The groups split the levels of {text!r}, which enter together. List {text!r} itself.")
    for name in found:
        if str(name) in header and meant(header.place(name))[0] not in owners:
            raise InputError(f"The group {name!r} has the name of a candidate that is not in it. Rename the group.")
    return found


def _place(design: Design, header: Header, column: str, group: Any) -> int:
    if (place := header.find(column)) is not None:
        return place
    if column in design.rows.table:
        hint = "The call uses it by name, so it is not selected. Take it out of the group."
    else:
        hint = suggestion(column, header.names) or f"The candidates are: {listing(header.names) or 'none'}."
    raise InputError(f"The group {group!r} lists {column!r}, which is not a candidate. {hint}")
