"""A user's table, whatever it came as, with its columns found by name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from slabfit.base.arrays import Ints
from slabfit.base.exceptions import InputError
from slabfit.base.wording import listing, suggestion

NUMBER = re.compile(r"\s*[-+]?(?:[0-9]*[.,])?[0-9]+(?:[eE][-+]?[0-9]+)?\s*")


def fold(name: object) -> str:
    """A name without its letter case, its Unicode form, or the `#` that may open a header."""
    return unicodedata.normalize("NFC", str(name)).casefold().lstrip("#").strip()


def row_label(index: pd.Index, position: int) -> str:
    """A frame's row, as a message names it."""
    return f"row {index[position : position + 1].tolist()[0]!r}"


@dataclass(frozen=True)
class Header:
    """Column names. A name that is spelt otherwise, as `fold` allows, is found where only one column matches."""

    names: list[str]
    origin: str

    @cached_property
    def _exact(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    @cached_property
    def _folded(self) -> dict[str, int]:
        counts = Counter(folded := list(map(fold, self.names)))
        return {name: place for place, name in enumerate(folded) if counts[name] == 1}

    def __contains__(self, name: object) -> bool:
        return name in self._exact

    def require_distinct(self) -> None:
        """Refuse repeated names."""
        if len(self._exact) < len(self.names):
            name = Counter(self.names).most_common(1)[0][0]
            first, second, *_ = (place + 1 for place, other in enumerate(self.names) if other == name)
            where = f"{self.origin} (columns {first} and {second})"
            raise InputError(f"The column name {name!r} is repeated in {where}. Rename or remove one.{self.absence}")

    def find(self, name: object) -> int | None:
        """A column's place, or `None`."""
        text = str(name).strip()
        return self._exact[text] if text in self._exact else self._folded.get(fold(text))

    def places(self, names: Iterable[object]) -> list[int]:
        """The places of those of the columns that are there."""
        return [place for place in map(self.find, names) if place is not None]

    def place(self, name: object) -> int:
        """A column's place. A misspelt name is refused with the nearest match."""
        if (place := self.find(name)) is None:
            shown = listing([repr(other[:40]) for other in self.names], 8) or "none"
            hint = suggestion(str(name), self.names) or f"Its columns are {shown}."
            raise InputError(f"There is no column {str(name)!r} in {self.origin}. {hint}{self.absence}")
        return place

    @property
    def absence(self) -> str:
        """A further sentence for a refusal, if these look like a row of data."""
        return " If it has no header, add a row that names the columns." * any(map(NUMBER.fullmatch, self.names))


@dataclass(frozen=True)
class Table:
    """A frame, which is never modified, and what is known of where it came from."""

    frame: pd.DataFrame
    header: Header
    indexed: bool = False
    """Whether the user gave the frame's index."""
    lines: Ints | None = None
    """For a text file or a workbook: each row's line."""
    decimal: str | None = "."
    """The decimal mark, or `None` for a file whose first rows do not show it."""
    notes: tuple[str, ...] = ()
    """Where it was not read literally."""

    @classmethod
    def of(cls, frame: pd.DataFrame, origin: str, names: Sequence[Any] | None = None, **known: Any) -> "Table":
        """Wrap a frame, tidying its column names or the given ones."""
        given = frame.columns.tolist() if names is None else names
        header = Header([str(name).strip() or f"Unnamed: {j}" for j, name in enumerate(given)], origin)
        header.require_distinct()
        return cls(frame, header, **known)

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def types(self) -> tuple[Ints, Any]:
        """Each column's place among the distinct types, and those."""
        return pd.factorize(self.frame.dtypes.to_numpy())

    def column(self, place: int) -> pd.Series:
        """One column, under its tidied name, indexed by position."""
        return pd.Series(self.frame.iloc[:, place].array, name=self.header.names[place], copy=False)

    def has(self, name: str) -> bool:
        """Whether `named` finds it."""
        return self.header.find(name) is not None or name in self.frame.index.names

    def named(self, name: str) -> pd.Series:
        """The column `name`, or else the index of that name."""
        if self.header.find(name) is None and name in self.frame.index.names:
            return pd.Series(self.frame.index.get_level_values(name), name=name)
        return self.column(self.header.place(name))

    def row(self, position: int) -> str:
        """A row, as a message names it."""
        if self.lines is not None:
            return f"line {self.lines[position]} of {self.header.origin}"
        return row_label(self.frame.index, position)

    def numbered(self, name: str) -> "Table":
        """With a further column that counts the rows."""
        frame = self.frame.copy(deep=False)
        frame.insert(frame.shape[1], name, np.arange(len(frame)), allow_duplicates=True)
        return replace(self, frame=frame, header=replace(self.header, names=[*self.header.names, name]))

    def with_columns(self, columns: Mapping[int, pd.Series], note: str) -> "Table":
        """With other columns at some places. `note` says why, and is followed by their names."""
        if not columns:
            return self
        frame = self.frame.copy(deep=False)
        for place, column in columns.items():
            frame.isetitem(place, column.set_axis(frame.index))
        names = listing([self.header.names[place] for place in columns])
        return replace(self, frame=frame, notes=(*self.notes, f"{note}: {names}."))
