"""Regions of the genome with their names, from a list or a BED file."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from slabfit.base.exceptions import InputError
from slabfit.data.read.cells import as_text, require_numbers
from slabfit.data.read.formats import as_table
from slabfit.data.read.genotypes.variants import Region
from slabfit.data.read.table import NUMBER, Table, fold

CHROMOSOME = ("chr", "chrom", "chromosome")
_STARTS, _ENDS = ("start", "chromstart"), ("end", "chromend", "stop")


def is_bed_header(names: Sequence[str]) -> bool:
    """Whether the first three name a chromosome, a start and an end."""
    return all(fold(name) in own for name, own in zip([*names, "", ""], (CHROMOSOME, _STARTS, _ENDS), strict=False))


def spans(table: Table) -> list[Region | None]:
    """The first three columns of a BED table, whose starts count from 0. A row with an empty one has none."""
    chromosomes, starts, ends = as_text(table.column(0)), *(require_numbers(table.column(j), table) for j in (1, 2))
    known = chromosomes.notna() & starts.notna() & ends.notna()
    if (wrong := known & ~((starts % 1 == 0) & (ends % 1 == 0) & (starts >= 0) & (starts <= ends))).any():
        where = table.row(int(wrong.argmax()))
        raise InputError(f"The start and end in {where} must be whole numbers of base pairs, in that order.")
    return [
        Region(chromosome, int(min(start + 1, end)), int(end)) if has else None
        for chromosome, start, end, has in zip(chromosomes, starts, ends, known, strict=True)
    ]


def named_regions(given: Any) -> dict[str, Region]:
    """From the path or frame of a BED file, a list of regions, or a dict of them by name."""
    if isinstance(given, os.PathLike | pd.DataFrame):
        pairs = _from_bed(given)
    elif isinstance(given, Mapping):
        pairs = [(str(name), Region.parse(region)) for name, region in given.items()]
    elif isinstance(given, Iterable):
        pairs = [(str(Region.parse(region)), Region.parse(region)) for region in given]
    else:
        raise InputError(f'regions must be a BED file or a list such as ["1:32000000-34000000"], not {given!r}.')
    found: dict[str, Region] = {}
    for name, region in pairs:
        if found.setdefault(name, region) != region:
            raise InputError(f"Two regions are named {name!r}: {found[name]} and {region}. Rename one.")
    if not found:
        raise InputError("regions is empty. Give at least one, or leave it out.")
    return found


def _from_bed(given: Any) -> list[tuple[str, Region]]:
    table = as_table(given, "the regions", CHROMOSOME, [*CHROMOSOME, "name"], _unheaded)
    if len(table.header.names) < 3:
        raise InputError(f"Each row of {table.header.origin} must have a chromosome, a start and an end.")
    names = as_text(table.column(3)) if len(table.header.names) > 3 else [None] * len(table)
    pairs = []
    for at, (name, region) in enumerate(zip(names, spans(table), strict=True)):
        if region is None:
            raise InputError(f"The region in {table.row(at)} lacks a chromosome, a start or an end. Fill it.")
        pairs.append((name or str(region), region))
    return pairs


def _unheaded(rows: Sequence[Sequence[str]]) -> list[str] | None:
    width = len(first := rows[0])
    if width < 3 or not any(map(NUMBER.fullmatch, first[1:3])):
        return None
    return ["chrom", "start", "end", "name", *(f"column {j + 1}" for j in range(4, width))][:width]
