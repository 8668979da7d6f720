"""Which columns become candidates, and how text becomes indicators."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from slabfit.base import limits
from slabfit.base.arrays import Ints
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.base.wording import listing
from slabfit.data.read.cells import EMPTY, are_dates, as_text, as_values, is_factor, is_text, require_numbers, spelling
from slabfit.data.read.genotypes.opening import Genotypes
from slabfit.data.read.levels import in_order, require_one_spelling
from slabfit.data.read.plink import leading_columns
from slabfit.data.read.sources import Source, blocks, numeric, require_candidates
from slabfit.data.read.stack import GAP, Dense, Stack, batches
from slabfit.data.read.table import Header, Table

LEAST_GAPS = 10
"""A column with so many empty cells may say something by being empty."""
_UNNAMED = re.compile(r"Unnamed: [0-9]+(\.[0-9]+)?|__index_level_[0-9]+__")
_COUNTERS = {"index", "level_0", "row", "rowid", "rownames", "row.names", "id", "obs", "...1", "x"}


@dataclass(frozen=True)
class Layout:
    """The source columns of the candidates, in order."""

    columns: list[str]
    levels: dict[str, list[str]]
    """Of the text columns. Two levels give one indicator, of the second."""
    width: int | None = None
    """For an array, its number of columns."""
    variants: pd.DataFrame | None = None
    """For genotypes, what each column is."""
    flagged: tuple[int, ...] = ()
    """The places of the columns whose being empty is a further candidate. Those come last."""

    @cached_property
    def starts(self) -> Ints:
        """Each column's first candidate, then the first of those for empty cells."""
        if not self.levels:
            return np.arange(len(self.columns) + 1)
        return np.cumsum([0, *(len(self._indicated(column)) or 1 for column in self.columns)])

    @cached_property
    def names(self) -> list[str]:
        """The candidates' names."""
        expanded = ([f"{c}[{level}]" for level in self._indicated(c)] or [c] for c in self.columns)
        own = [name for names in expanded for name in names] if self.levels else self.columns
        return own + [f"{self.columns[j]}[missing]" for j in self.flagged] if self.flagged else own

    def with_flags(self, gaps: Ints) -> "Layout":
        """Flag the columns that are often empty. `gaps` counts each candidate's empty cells."""
        often = np.flatnonzero(gaps[self.starts[:-1]] >= LEAST_GAPS).tolist()
        taken = set(self.names)
        return replace(self, flagged=tuple(j for j in often if f"{self.columns[j]}[missing]" not in taken))

    def _owner_of(self, candidates: Ints) -> Ints:
        owners = np.searchsorted(self.starts, candidates, side="right") - 1
        is_flag = candidates >= self.starts[-1]
        owners[is_flag] = np.array(self.flagged, np.int64)[candidates[is_flag] - self.starts[-1]]
        return owners

    @property
    def factors(self) -> dict[str, tuple[int, ...]]:
        """The candidates of each text column with three levels or more."""
        several = np.flatnonzero(np.diff(self.starts) > 1)
        return {self.columns[j]: tuple(range(self.starts[j], self.starts[j + 1])) for j in several}

    def _indicated(self, column: str) -> list[str]:
        levels = self.levels.get(column, [])
        return levels[1:] if len(levels) == 2 else levels

    def owners(self, candidates: Ints) -> Ints:
        """The places among `columns` that some candidates come from."""
        return np.unique(self._owner_of(candidates))

    def sources(self, candidates: Ints) -> list[str]:
        """The user's columns that some candidates come from, in their order."""
        return list(dict.fromkeys(self.columns[j] for j in self._owner_of(candidates)))

    def read(self, source: Source, owners: Ints, places: Ints, rows: Ints) -> Stack:
        """The given rows of some of `columns`, the `owners`, which are at `places` in the source."""
        text = np.array([self.columns[j] in self.levels for j in owners.tolist()], dtype=bool)
        plain = numeric(source, places) & ~text
        starts = self.starts[owners[plain]]
        parts = [(block.pick(rows), starts[at]) for block, at in blocks(source, places[plain])]
        # One block of indicators, and one of the numbers that are not stored as plain numbers.
        for kind, dtype in ((text, np.dtype(np.int8)), (~text & ~plain, np.dtype(np.float64))):
            if not kind.any():
                continue
            if not isinstance(source, Table):
                raise InputError("Some candidates are text columns, so give them in a table, not an array.")
            positions = np.concatenate([np.arange(*self.starts[j : j + 2]) for j in owners[kind]])
            require_memory(len(positions) * len(rows) * dtype.itemsize, "the candidates")
            array = np.empty((len(positions), len(rows)), dtype)
            for j, place in zip(owners[kind], places[kind], strict=True):
                start, stop = np.searchsorted(positions, self.starts[j : j + 2])
                array[start:stop] = self._cells(self.columns[j], source.column(place), source, rows)
            parts.append((Dense(array.T, coded_gaps=dtype == np.int8), positions))
        return self.flag(Stack((len(rows), int(self.starts[-1])), tuple(parts)), owners)

    def flag(self, stack: Stack, owners: Ints) -> Stack:
        """With the indicators of the empty cells of the columns `owners`, which it holds."""
        if not self.flagged:
            return stack
        flagged = np.array(self.flagged)
        numbers = np.flatnonzero(np.isin(flagged, owners))
        empty = np.empty((len(numbers), stack.shape[0]), np.int8)
        for some in batches(np.arange(len(numbers)), stack.shape[0]):
            empty[some] = np.isnan(stack.take(self.starts[flagged[numbers[some]]]))
        part = (Dense(empty.T, coded_gaps=True), self.starts[-1] + numbers)
        return Stack((stack.shape[0], len(self.names)), (*stack.parts, part) if len(numbers) else stack.parts)

    def _cells(self, name: str, column: pd.Series, table: Table, rows: Ints) -> np.ndarray:
        if name not in self.levels:
            if (numbers := require_numbers(column, table)).dtype.kind not in "biuf":
                raise InputError(f"The candidate {name!r} should hold numbers, not dates.")
            return numbers.to_numpy(np.float64)[None, rows]
        levels = self.levels[name]
        found, distinct = pd.factorize(as_text(column).to_numpy()[rows])
        known = {level: code for code, level in enumerate(map(spelling, levels))}
        if not all(cell in known for cell in distinct):
            require_one_spelling(name, distinct, known)
        codes = np.array([*(known.get(cell, -1) for cell in distinct), -1])[found]
        first = len(levels) - len(self._indicated(name))
        indicators = (codes == np.arange(first, len(levels))[:, None]).astype(np.int8)
        # A third level cannot be coded by one indicator, so it counts as unknown.
        indicators[:, codes < 0 if len(levels) == 2 else found < 0] = GAP
        return indicators


def plan(source: Source, places: Ints, rows: Ints, *, chosen: bool) -> tuple[Layout, Ints, list[str]]:
    """What the columns at `places` become, judging by the fitted `rows`; their places; and notes on those left out.

    Columns that the user has `chosen` by name are never taken for labels of the rows.
    """
    names = source.header.names
    if not isinstance(source, Table):
        variants = source.variants.iloc[places] if isinstance(source, Genotypes) else None
        return Layout([names[j] for j in places.tolist()], {}, len(names), variants), places, []
    left_out: dict[str, list[int]] = {"labels of the rows": [], "dates": [], "text that is mostly distinct": []}
    (indexes, dates, identifiers) = left_out.values()
    lead = leading_columns(source.header)
    indexes += [] if chosen else [j for j in places.tolist() if j < lead or _is_row_index(names[j], j, source)]
    levels = {}
    distinct = np.unique(rows, return_index=True)[1]
    for place in np.setdiff1d(places[~numeric(source, places)], indexes).tolist():
        column = source.column(place)
        # Dates are left out whichever way round they are, so they need not be parsed.
        values = None if _is_dated(column) else as_values(column, source).iloc[rows]
        if values is None or values.dtype.kind in "Mm":
            dates.append(place)
        elif is_factor(values):
            found = _levels(values)
            if len(found) > max(2, pd.notna(values.to_numpy()[distinct]).sum() / 2):
                identifiers.append(place)
            else:
                require_levels(names[place], len(found))
                require_one_spelling(names[place], found)
                levels[names[place]] = found or [""]
    places = places[~np.isin(places, indexes + dates + identifiers)]
    layout = Layout([names[j] for j in places.tolist()], levels)
    if levels:
        require_candidates(len(layout.names))
        Header(layout.names, "the candidates").require_distinct()
    shown = {why: [_UNNAMED.sub(f"column {j + 1}", names[j]) for j in at] for why, at in left_out.items() if at}
    return layout, places, [f"Left out of the candidates, as {why}: {listing(found)}." for why, found in shown.items()]


def require_levels(name: str, count: int) -> None:
    """Refuse a factor with more levels than the limit."""
    if count > limits.FACTOR_LEVELS:
        excess = f"{name!r} has {count:,} levels, more than the limit of {limits.FACTOR_LEVELS:,}"
        raise InputError(f"{excess}. Make it a random effect, (1 | {name}), or leave it out.")


def _is_dated(column: pd.Series) -> bool:
    first = next((cell for cell in column.array if isinstance(cell, str) and cell.strip() not in EMPTY), "")
    return any(map(str.isdigit, first)) and are_dates(as_text(column))


def _levels(values: pd.Series) -> list[str]:
    if is_text(values):
        return in_order(cell for cell in set(values.tolist()) if isinstance(cell, str))
    return as_text(values.drop_duplicates().sort_values()).dropna().unique().tolist()


def _is_row_index(name: str, place: int, table: Table) -> bool:
    """An unnamed column, or one with a counter's name that counts the rows."""
    if name.lower() not in _COUNTERS or name == "x":
        return name.startswith(("Unnamed", "__")) and _UNNAMED.fullmatch(name) is not None
    values = table.column(place).to_numpy()
    return values.dtype.kind in "iuf" and values.min() in (0, 1) and bool((np.diff(np.sort(values)) == 1).all())
