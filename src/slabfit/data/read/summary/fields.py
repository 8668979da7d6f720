"""Some rows of a table of summary statistics, with their columns found by role."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.data.read.cells import as_text, require_numbers
from slabfit.data.read.summary.columns import Roles
from slabfit.data.read.summary.rounding import Rounding
from slabfit.data.read.table import Table


@dataclass(frozen=True)
class Fields:
    """A role that has no column is empty in every row.

    Attributes:
        optional: The roles that only bear out others. Text among their numbers counts as empty.
        rounding: By column, where other rows have shown it. Else these rows show it.
    """

    table: Table
    roles: Roles
    optional: frozenset[str] = frozenset()
    rounding: Mapping[str, Rounding] = field(default_factory=dict)
    _numbers: dict[str, Floats] = field(default_factory=dict, repr=False)
    _bounds: dict[str, Floats] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.table)

    def __contains__(self, role: str) -> bool:
        return role in self.roles

    def name(self, role: str) -> str:
        """Of the role's column."""
        return self.roles[role][0]

    def with_role(self, role: str, name: str) -> "Fields":
        """With a role for a column whose name does not tell it."""
        return replace(self, roles=self.roles | {role: [name]}, optional=self.optional | {role})

    def without(self, *roles: str) -> "Fields":
        """With some roles' columns ignored."""
        return replace(self, roles={role: names for role, names in self.roles.items() if role not in roles})

    def numbers(self, role: str) -> Floats:
        """Never to be changed in place."""
        if role not in self.roles:
            return np.full(len(self), np.nan)
        return self.column_numbers(self.name(role), strict=role not in self.optional)

    def positive(self, role: str) -> Floats:
        """Other numbers mark an empty cell."""
        values = self.numbers(role)
        return np.where((values > 0) & (values < np.inf), values, np.nan)

    def bounds(self, role: str) -> Floats:
        """How far rounding can have moved each of the `numbers`."""
        values = self.numbers(role)
        if role not in self.roles:
            return values
        if (name := self.name(role)) not in self._bounds:
            self._bounds[name] = (self.rounding.get(name) or Rounding.of(values)).bounds(values)
        return self._bounds[name]

    def texts(self, role: str) -> np.ndarray:
        """Trimmed, with None for an empty cell."""
        return self.column_texts(self.name(role)) if role in self.roles else np.full(len(self), None)

    def column(self, name: str) -> pd.Series:
        """A part of a file lacks a column that has no name and is empty there."""
        if name not in self.table.header:
            return pd.Series(np.full(len(self), np.nan), name=name)
        return self.table.column(self.table.header.place(name))

    def column_texts(self, name: str) -> np.ndarray:
        """As `texts`, by name."""
        return as_text(self.column(name)).to_numpy()

    def column_numbers(self, name: str, *, strict: bool = True) -> Floats:
        """As `numbers`, by name."""
        if name not in self._numbers:
            self._numbers[name] = self._parsed(self.column(name), strict)
        return self._numbers[name]

    def _parsed(self, column: pd.Series, strict: bool) -> Floats:
        if self.table.decimal == "." and pd.api.types.is_string_dtype(column.dtype):
            try:
                return column.to_numpy(object).astype(float)  # Far quicker, where it works.
            except (TypeError, ValueError):
                pass
        try:
            return require_numbers(column, self.table).to_numpy(float, na_value=np.nan)
        except InputError:
            if strict:
                raise
        cells = as_text(column)
        if self.table.decimal == ",":
            cells = cells.str.replace(",", ".")
        # A p-value such as <1e-300 says no more than one of 0.
        return pd.to_numeric(cells.str.replace(r"^<.*", "0", regex=True), errors="coerce").to_numpy(float)
