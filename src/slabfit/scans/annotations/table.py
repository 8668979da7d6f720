"""Tables of annotations by variant. A genome's may not fit in memory, so they are read in parts to a scratch file."""

import tempfile
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from slabfit.base.arrays import Flags, Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.data.read.cells import as_text, is_factor, require_numbers
from slabfit.data.read.formats import as_parts
from slabfit.data.read.genotypes.variants import chromosome_key
from slabfit.data.read.stack import batches
from slabfit.data.read.summary.columns import SPELLINGS
from slabfit.data.read.table import NUMBER, Table

IDS = ("candidate", *SPELLINGS["variant"])
ALLELES = (*SPELLINGS["effect_allele"], *SPELLINGS["other_allele"])
WORDS = {"yes": "1", "y": "1", "true": "1", "no": "0", "n": "0", "false": "0"}
FARTHEST = 5.0
"""In standard deviations. A wilder value would decide a job's weights by itself."""


class AnnotatedRows(NamedTuple):
    """Some rows. Each has a key for its ID and one for its site, or zero where it has none."""

    names: tuple[str, ...]
    ids: np.ndarray
    sites: np.ndarray
    values: np.ndarray


class AnnotationTable:
    """All the rows that have one set of columns, as from a file for each chromosome.

    Attributes:
        two_valued: Which annotations are measured by the step between their values, and not by their spread.
    """

    def __init__(self, parts: list[Iterator[AnnotatedRows]], names: tuple[str, ...]) -> None:
        self.names = names
        ids = []
        sites = []
        with tempfile.TemporaryFile() as file:
            for source in parts:
                for part in source:
                    ids.append(part.ids)
                    sites.append(part.sites)
                    file.write(part.values.tobytes())
            file.flush()
            self._values = np.memmap(file, np.float32, "r").reshape(-1, len(names))
        self._by_id = _Keys(np.concatenate(ids))
        self._by_site = _Keys(np.concatenate(sites))
        self._mean, self._unit, self.two_valued = _measured(self._values)

    def of(self, candidates: pd.DataFrame) -> tuple[Floats, Flags]:
        """(p, annotations): in their units, from their means, which an empty cell takes; and who has a row."""
        rows = self._by_id.find(_id_keys(candidates["candidate"]))
        if "position" in candidates:
            by_site = self._by_site.find(_site_keys(candidates["chromosome"], candidates["position"]))
            rows = max(rows, by_site, key=lambda found: np.count_nonzero(found >= 0))
        values = np.nan_to_num((self._values[rows] - self._mean) / self._unit).clip(-FARTHEST, FARTHEST)
        values[rows < 0] = 0
        return values, rows >= 0


def read_tables(sources: list[Any]) -> list[AnnotationTable]:
    """One for each set of columns among some tables or paths."""
    alike: dict[tuple[str, ...], list[Iterator[AnnotatedRows]]] = {}
    for source in sources:
        alike.setdefault(next(_parts(source)).names, []).append(_parts(source))
    return [AnnotationTable(parts, names) for names, parts in alike.items()]


class _Keys:
    def __init__(self, keys: np.ndarray) -> None:
        self._keys, self._rows = np.unique(keys, return_index=True)

    def find(self, keys: np.ndarray) -> Ints:
        """The first row of each, or -1."""
        places = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        return np.where((self._keys[places] == keys) & (keys != 0), self._rows[places], -1)


def _hashes(texts: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(texts, categorize=False)  # ty: ignore[not-callable]


def _id_keys(ids: pd.Series) -> np.ndarray:
    return _hashes(ids.to_numpy(object)) * ids.notna().to_numpy()


def _site_keys(chromosomes: pd.Series, positions: pd.Series) -> np.ndarray:
    codes, names = pd.factorize(chromosomes)
    starts = _hashes(np.array([*map(chromosome_key, names), ""], object))
    places = positions.to_numpy(float, na_value=0).clip(0, 2**40).astype(np.uint64)
    return (starts[codes] + places) * ((codes >= 0) & (places > 0))


def _parts(source: Any) -> Iterator[AnnotatedRows]:
    labels = (*IDS, *SPELLINGS["chromosome"])
    layout = None
    for table in as_parts(source, "the annotations", labels, labels):
        if len(table):
            layout = layout or _Layout(table)
            yield layout.part(table)
    if layout is None:
        raise InputError("A table of annotations has no rows.")


class _Layout:
    """Which columns say what variant a row is for. All others are annotations."""

    def __init__(self, table: Table) -> None:
        header = table.header
        ids = header.places(IDS)
        chromosomes = header.places(SPELLINGS["chromosome"])
        positions = header.places(SPELLINGS["position"])
        self._site = (chromosomes[0], positions[0]) if chromosomes and positions else None
        index = table.frame.index
        self._is_indexed = not ids and index.nlevels == 1 and index.dtype.kind not in "iu"
        if not (ids or self._is_indexed or self._site) and header.names and _is_labels(table.column(0)):
            ids = [0]
        if not (ids or self._is_indexed or self._site):
            raise InputError(
                f"Nothing in {header.origin} says which variant a row is for. Give it a column named variant, or "
                "columns named chromosome and position."
            )
        self._id = ids[0] if ids else None
        # A1 is an allele only if it holds letters. LDSC's files have a position in centimorgans too.
        alleles = [place for place in header.places(ALLELES) if _is_labels(table.column(place))]
        taken = {*ids, *chromosomes, *positions, *alleles, *header.places(["cm"] if self._site else [])}
        self._places = [place for place in range(len(header.names)) if place not in taken]
        if not self._places:
            raise InputError(f"There is no annotation in {header.origin}. Add a column of numbers, or of yes and no.")

    def part(self, table: Table) -> AnnotatedRows:
        ids = sites = np.zeros(len(table), np.uint64)
        if self._is_indexed:
            ids = _id_keys(as_text(pd.Series(table.frame.index)))
        elif self._id is not None:
            ids = _id_keys(as_text(table.column(self._id)))
        if self._site is not None:
            chromosomes, positions = map(table.column, self._site)
            sites = _site_keys(as_text(chromosomes), require_numbers(positions, table))
        values = np.column_stack([_numbers(table.column(place), table) for place in self._places])
        return AnnotatedRows(tuple(table.header.names[place] for place in self._places), ids, sites, values)


def _is_labels(column: pd.Series) -> bool:
    cells = as_text(column.head(100)).dropna()
    return any(cell.lower() not in WORDS and not NUMBER.fullmatch(cell) for cell in cells)


def _numbers(column: pd.Series, table: Table) -> np.ndarray:
    if is_factor(column) or isinstance(column.dtype, pd.StringDtype):
        column = as_text(column).map(lambda cell: WORDS.get(cell.lower(), cell), na_action="ignore")
    numbers = require_numbers(column, table)
    if numbers.dtype.kind not in "biuf":
        raise InputError(f"The annotation {column.name!r} must hold numbers, or yes and no.")
    with np.errstate(over="ignore"):
        values = numbers.to_numpy(np.float32)
    if (huge := np.isinf(values)).any():
        raise InputError(f"The annotation {column.name!r} is infinite in {table.row(int(huge.argmax()))}. Correct it.")
    return values


def _measured(values: np.ndarray) -> tuple[Floats, Floats, Flags]:
    """Each column's mean; its unit, which is the step between two values or else the spread; and which it is."""
    low = np.nan_to_num(np.fmin.reduce(values)).astype(float)
    step = np.nan_to_num(np.fmax.reduce(values)) - low
    count, total, squares, between = np.zeros((4, values.shape[1]))
    for rows in batches(np.arange(len(values)), values.shape[1]):
        above = values[rows] - low
        count += np.isfinite(above).sum(axis=0)
        total += np.nansum(above, axis=0)
        squares += np.nansum(above**2, axis=0)
        between += ((above > 0) & (above < step)).sum(axis=0)
    mean = total / np.maximum(count, 1)
    spread = np.sqrt(np.maximum(squares / np.maximum(count, 1) - mean**2, 0))
    unit = np.where(between > 0, spread, step)
    return low + mean, np.where(unit > 0, unit, 1.0), between == 0
