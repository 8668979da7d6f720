"""Units: the sets of candidates that enter or leave the model as one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from slabfit.base.arrays import Ints


@dataclass(frozen=True, eq=False)
class Units:
    """The groups, the text columns and the bends. Every other candidate is a unit of its own.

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
