"""Units: the sets of candidates that enter or leave the model as one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import numpy as np

from slabfit.base.arrays import Ints
from slabfit.base.exceptions import InputError
from slabfit.base.wording import listing, suggestion
from slabfit.data.design.design import Design
from slabfit.data.read.table import Header

Groups = Mapping[Any, Sequence[str]]


@dataclass(frozen=True, eq=False)
class Units:
    """The groups and the text columns. Every other candidate is a unit of its own.

    A unit's leader is its first candidate, which is in a draw just when the unit is.
    """

    names: tuple[Any, ...] = ()
    starts: Ints = field(default_factory=lambda: np.zeros(1, np.int64))
    """Where each one's candidates start in `members`, then the length of that."""
    members: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    factors: tuple[str | None, ...] = ()
    """For each one that is exactly one of the design's `factors`, its name there."""

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Ints]:
        """Each one's candidates."""
        return (self.members[start:stop] for start, stop in pairwise(self.starts.tolist()))

    @property
    def heads(self) -> Ints:
        """Their leaders."""
        return self.members[self.starts[:-1]]

    @property
    def wide(self) -> Ints:
        """The candidates that share their unit with others."""
        widths = np.diff(self.starts)
        return self.members[np.repeat(widths > 1, widths)]

    @cached_property
    def _numbers(self) -> dict[int, int]:
        return {leader: number for number, leader in enumerate(self.heads.tolist())}

    def leaders(self, p: int) -> Ints:
        """(p,): the leader of each candidate's unit."""
        leaders = np.arange(p)
        leaders[self.members] = np.repeat(self.heads, np.diff(self.starts))
        return leaders

    def leads(self, p: int) -> np.ndarray:
        """(p,): whether each candidate leads its unit."""
        return self.leaders(p) == np.arange(p)

    def columns(self, leader: int) -> Ints:
        """The candidates of the unit that has this leader."""
        if (number := self._numbers.get(leader)) is None:
            return np.array([leader])
        return self.members[self.starts[number] : self.starts[number + 1]]

    def name(self, leader: int, candidates: Sequence[str]) -> Any:
        """The name of the unit that has this leader."""
        return candidates[leader] if (number := self._numbers.get(leader)) is None else self.names[number]

    def spelt_out(self, names: Sequence[Any], candidates: Sequence[str]) -> list[str]:
        """Some units' names, with those of its candidates in place of each group's and text column's."""
        own = dict(zip(self.names, self, strict=True))
        return [part for name in names for part in ([candidates[j] for j in own[name]] if name in own else [name])]

    def factor(self, leader: int) -> str | None:
        """Its entry in `factors`."""
        return None if (number := self._numbers.get(leader)) is None else self.factors[number]


NO_UNITS = Units()
"""Where every candidate is a unit of its own."""


def find_units(design: Design, groups: Groups | None) -> Units:
    """The user's groups, then the text columns outside them. A constant column is left out of its group."""
    texts = design.factors | {column: (j,) for column, j in design.two_levels.items()}
    found = _grouped(design, groups, texts) if groups else {}
    taken = set(chain.from_iterable(found.values()))
    whole = {members: name for name, members in design.factors.items()}
    levels = set(chain.from_iterable(whole))
    for name, members in found.items():
        found[name] = tuple(j for j in members if design.sd[j] > 0 or j in levels) or members
    found |= {name: members for name, members in texts.items() if members[0] not in taken}
    return Units(
        tuple(found),
        np.cumsum([0, *map(len, found.values())]),
        np.fromiter(chain.from_iterable(found.values()), np.int64),
        tuple(whole.get(members) for members in found.values()),
    )


def _grouped(design: Design, groups: Groups, texts: dict[str, tuple[int, ...]]) -> dict[Any, tuple[int, ...]]:
    """Each group's candidates, in the input's order. A text column's name stands for its levels."""
    p, names = len(design.candidates), [*design.candidates, *texts]
    header, owners, found = Header(names, "the candidates"), {}, {}

    def meant(place: int) -> tuple[int, ...]:
        return (place,) if place < p else texts[names[place]]

    for name, columns in groups.items():
        places = [_place(design, header, column, name) for column in columns]
        found[name] = members = tuple(sorted(set(chain.from_iterable(map(meant, places)))))
        for j in members:
            if (other := owners.setdefault(j, name)) != name:
                raise InputError(f"{names[j]!r} is in two groups, {other!r} and {name!r}. Keep it in one.")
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
