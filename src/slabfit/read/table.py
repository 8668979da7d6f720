"""A user's table, whatever it came as, with its columns found by name."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from slabfit.arrays import Ints
from slabfit.exceptions import InputError
from slabfit.wording import suggestion


@dataclass(frozen=True)
class Header:
    """Column names. A name in another letter case is found where only one column matches."""

    names: list[str]
    origin: str

    @cached_property
    def _exact(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    @cached_property
    def _folded(self) -> dict[str, int | None]:
        places: dict[str, int | None] = {}
        for place, name in enumerate(self.names):
            places[name.casefold()] = None if name.casefold() in places else place
        return places

    def __contains__(self, name: object) -> bool:
        return name in self._exact

    def require_distinct(self) -> None:
        """Refuse repeated names."""
        if len(self._exact) < len(self.names):
            name = Counter(self.names).most_common(1)[0][0]
            first, second, *_ = (place + 1 for place, other in enumerate(self.names) if other == name)
            raise InputError(
                f"The column name {name!r} is repeated in {self.origin} (columns {first} and {second}). "
                "Rename or remove one."
            )

    def find(self, name: object) -> int | None:
        """A column's place, or `None`."""
        text = str(name).strip()
        return self._exact[text] if text in self._exact else self._folded.get(text.casefold())

    def place(self, name: object) -> int:
        """A column's place. A misspelt name is refused with the nearest match."""
        place = self.find(name)
        if place is None:
            raise InputError(f"There is no column {str(name)!r} in {self.origin}. {self._hint(str(name))}")
        return place

    def _hint(self, name: str) -> str:
        if question := suggestion(name, self.names):
            return question
        shown = ", ".join(repr(other[:40]) for other in self.names[:8])
        return f"Its columns are {shown}{', ...' * (len(self.names) > 8)}." if shown else "It has no columns."


@dataclass(frozen=True)
class Table:
    """A frame, which is never modified, and what is known of where it came from."""

    frame: pd.DataFrame
    header: Header
    indexed: bool = False
    """Whether the user gave the frame's index."""
    lines: Ints | None = None
    """For a text file or a workbook: each row's line."""
    decimal: str = "."

    @classmethod
    def of(cls, frame: pd.DataFrame, origin: str, names: Sequence[Any] | None = None, **known: Any) -> "Table":
        """Wrap a frame, tidying its column names or the given ones."""
        given = frame.columns.tolist() if names is None else names
        header = Header([str(name).strip() or f"Unnamed: {j}" for j, name in enumerate(given)], origin)
        header.require_distinct()
        return cls(frame, header, **known)

    def __len__(self) -> int:
        return len(self.frame)

    def column(self, place: int) -> pd.Series:
        """One column, under its tidied name, indexed by position."""
        return pd.Series(self.frame.iloc[:, place].array, name=self.header.names[place], copy=False)

    def row(self, position: int) -> str:
        """A row, as a message names it."""
        if self.lines is not None:
            return f"line {self.lines[position]} of {self.header.origin}"
        return f"row {self.frame.index[position : position + 1].tolist()[0]!r}"
