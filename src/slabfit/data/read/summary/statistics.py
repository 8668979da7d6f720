"""A table of summary statistics in any program's format, read in parts, in one layout."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from slabfit.base.arrays import Flags
from slabfit.base.exceptions import InputError
from slabfit.data.read.cells import EMPTY
from slabfit.data.read.formats import as_parts
from slabfit.data.read.genotypes.variants import Region, chromosome_key
from slabfit.data.read.summary.columns import EFFECTS, SPELLINGS, TEXTS, checked_columns, recognise
from slabfit.data.read.summary.gwas_vcf import GwasVcf, is_vcf, refuse_bcf
from slabfit.data.read.summary.reading import Reading, some_rows
from slabfit.data.read.table import Header, Table

SAMPLE_ROWS = 1_000
"""The first rows that have a statistic settle how a table is read, whichever region is asked for."""
MOST_SEARCHED = 200_000
"""Of the rows that are held while those are looked for."""
Given = Mapping[str, str | None]


@dataclass(frozen=True)
class Excerpt:
    """Rows that `statistics_parts` gave, which it gives again as they are."""

    reading: Reading
    table: pd.DataFrame


def statistics_parts(stats: Any, columns: Any = None, region: Any = None) -> Iterator[pd.DataFrame]:
    """Read summary statistics some rows at a time, so that no file is ever held whole.

    Args:
        stats: A path, a frame, or a Series or an array of z-scores.
        columns: By role, the names of columns that are not recognised.
        region: Keep only the rows there, if the table gives positions.

    Yields:
        Tables of variants, by ID or else by None. What the file does not give is empty. The further columns are:

        - `z`, or for a row with only a p-value of 0 an infinite `overflow`;
        - `se`, and how far rounding can have moved the two, as `z doubt` and `se doubt`;
        - whether z was `refined` by a more precise column, whether it is `from p` alone by the normal law, and
          whether the effect is the logarithm of a `ratio`;
        - `n`, `frequency` (of the effect allele), `maf` and `weight`;
        - where the file has them, `listed frequency`, of whichever allele, and FINEMAP's `flip`;
        - further columns of IDs and positions, as of another genome build, as `variant:NAME` and `position:NAME`;
        - columns that tell traits apart, or might, as `trait:NAME` and `label:NAME`.
    """
    return open_statistics(stats, columns, region)[1]


def open_statistics(stats: Any, columns: Any, region: Any) -> tuple[Reading, Iterator[pd.DataFrame]]:
    """How the statistics are read, and their `statistics_parts`."""
    if isinstance(stats, Excerpt):
        return stats.reading, iter([stats.table])
    given = checked_columns(columns)
    region = None if region is None else Region.parse(region)
    tables = _tables(stats, given, region)
    if (first := next(tables, None)) is None:
        raise InputError(f"{stats} has a header but no rows.")
    index = list(_index_levels(first))
    tables = chain([first], tables)
    if is_vcf(first.header):
        tables = map(GwasVcf(stats, first.header, given).plain, tables)
        given = {role: name for role, name in given.items() if role != "trait"}
    tables = map(_with_index_as_columns, tables)
    held, sample = _sample(tables, given)
    reading = replace(Reading.of(sample, given, index), is_series=isinstance(stats, pd.Series))
    parts = map(reading.standardised, _released(held, tables))
    return reading, (part if region is None or not _is_placed(part) else part[_within(part, region)] for part in parts)


def id_columns(part: pd.DataFrame) -> list[str | None]:
    """Its columns of IDs. None stands for the index."""
    return [None, *(name for name in part.columns if name.startswith("variant:"))]


def ids_in(part: pd.DataFrame, column: str | None) -> pd.Index:
    """One of its `id_columns`."""
    return pd.Index(np.asarray(part.index if column is None else part[column], dtype=object), dtype=object)


def likest_ids(part: pd.DataFrame, names: pd.Index) -> str | None:
    """The first of its `id_columns` that has the most of the names."""
    return max(id_columns(part), key=lambda column: ids_in(part, column).isin(names).sum())


def builds(part: pd.DataFrame) -> list[str]:
    """Its columns of positions."""
    return ["position", *(name for name in part.columns if name.startswith("position:"))]


def _within(part: pd.DataFrame, region: Region) -> Flags:
    """Which rows lie in the region by any of their positions."""
    return np.any([region.holds(part.assign(position=part[name])) for name in builds(part)], axis=0)


def _tables(stats: Any, given: Given, region: Region | None) -> Iterator[Table]:
    refuse_bcf(stats)
    expected = [*(name for name in given.values() if name), *SPELLINGS["z"], *SPELLINGS["se"], *SPELLINGS["p"]]
    labels = [name for role in TEXTS for name in (*SPELLINGS[role], given.get(role)) if name]
    screen = None if region is None else lambda header: _screen(header, given, region)
    return as_parts(_as_columns(stats), "the statistics", expected, labels, screen)


def _released(held: list[Table], rest: Iterator[Table]) -> Iterator[Table]:
    """All the parts, of which none is held once it has passed."""
    while held:
        yield held.pop(0)
    yield from rest


def _is_placed(variants: pd.DataFrame) -> bool:
    return bool((variants["chromosome"].notna() & variants["position"].notna()).any())


def _as_columns(stats: Any) -> Any:
    if isinstance(stats, pd.Series):
        return stats.to_frame("z")
    if isinstance(stats, np.ndarray | Sequence) and not isinstance(stats, str | os.PathLike):
        try:
            z = np.atleast_1d(np.squeeze(np.asarray(stats, dtype=float)))
        except (TypeError, ValueError):
            z = np.empty((0, 0))
        if z.ndim != 1:
            raise InputError("stats must be a table, a file's path, or one z-score for each variant.")
        return {"z": z}
    return stats


def _index_levels(table: Table) -> dict[str, int]:
    """Those that are more than a count of the rows, and no column already, by their names as columns."""
    index = table.frame.index
    found = {}
    for level, name in enumerate(index.names):
        is_count = name is None and index.get_level_values(level).dtype.kind in "iu"
        if not is_count and (name is None or table.header.find(name) is None):
            found[f"index level {level}" if name is None else str(name).strip()] = level
    return found


def _with_index_as_columns(table: Table) -> Table:
    if not (levels := _index_levels(table)):
        return table
    frame = table.frame.set_axis(table.header.names, axis="columns")
    frame = frame.assign(**{name: frame.index.get_level_values(level).array for name, level in levels.items()})
    return replace(table, frame=frame, header=Header(list(frame.columns), table.header.origin))


def _statistic_places(header: Header, given: Given) -> list[int]:
    roles = recognise(header, given)
    return [header.place(roles[role][0]) for role in ("z", *EFFECTS) if role in roles]


def _sample(tables: Iterator[Table], given: Given) -> tuple[list[Table], Table]:
    """The first parts, and their first rows that have a statistic."""
    held = []
    chosen = []
    for table in tables:
        held.append(table)
        filled = [table.column(place).notna().to_numpy() for place in _statistic_places(table.header, given)]
        rows = np.flatnonzero(np.any(filled, axis=0)) if filled else np.arange(len(table))
        chosen.append(some_rows(table, rows[: SAMPLE_ROWS - sum(map(len, chosen))]))
        if sum(map(len, chosen)) == SAMPLE_ROWS or sum(map(len, held)) >= MOST_SEARCHED:
            break
    chosen = [table for table in chosen if len(table)] or chosen[:1]
    first = chosen[0]
    frame = pd.concat([table.frame.set_axis(table.header.names, axis="columns") for table in chosen])
    lines = (
        None if first.lines is None else np.concatenate([table.lines for table in chosen if table.lines is not None])
    )
    return held, replace(first, frame=frame, header=Header(list(frame.columns), first.header.origin), lines=lines)


def _screen(header: Header, given: Given, region: Region) -> Callable[[list[str]], bool] | None:
    """A quick test of a line's cells that passes the sample, and whatever could lie in the region.

    It spares parsing the rest.
    """
    if is_vcf(header):
        given = {role: name for role, name in given.items() if name is None}
    roles = recognise(header, given)
    if not roles.keys() >= {"chromosome", "position"}:
        return None
    column = header.place(roles["chromosome"][0])
    places = [header.place(name) for name in roles["position"]]
    statistics = _statistic_places(header, given)
    start, end = region.ends
    wanted = chromosome_key(region.chromosome)
    is_wanted: dict[str, bool] = {}
    sampled = 0

    def passes(cells: list[str]) -> bool:
        nonlocal sampled
        if sampled < SAMPLE_ROWS and (not statistics or any(cells[at].strip() not in EMPTY for at in statistics)):
            sampled += 1
            return True
        if (name := cells[column]) not in is_wanted:
            is_wanted[name] = chromosome_key(name.removesuffix(".0")) == wanted
        return is_wanted[name] and any(not cells[at].isdecimal() or start <= int(cells[at]) <= end for at in places)

    return passes
