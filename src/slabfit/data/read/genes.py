"""The genes of a region, from a BED, GTF or GFF3 file."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from slabfit.base.exceptions import InputError
from slabfit.data.read.formats import text_lines
from slabfit.data.read.genotypes.variants import Region, chromosome_key
from slabfit.data.read.regions import is_bed_header

_NAMES = [re.compile(rf'(?:^|;)\s*{key}[ =]"?([^";]+)') for key in ("gene_name", "Name", "gene_id")]
"""In a GTF's or a GFF3's attributes, the best first."""
_PREAMBLE = ("#", "track", "browser")


@dataclass
class Gene:
    """Positions count from 1, and include both ends."""

    name: str
    start: int
    end: int
    strand: str
    """"+", "-" or empty."""
    exons: set[tuple[int, int]] = field(default_factory=set)


class _Feature(NamedTuple):
    name: str | None
    start: int
    end: int
    strand: str
    exons: list[tuple[int, int]]


def read_genes(given: Any, region: Region) -> list[Gene]:
    """Those that reach into the region. The rows of one name, such as a gene's transcripts, are joined."""
    key_of = cache(chromosome_key)
    wanted = key_of(region.chromosome)
    first, last = region.ends
    genes: dict[str, Gene] = {}
    for where, cells in _rows(given):
        if len(cells) >= 3 and key_of(cells[0]) != wanted:
            continue
        try:
            is_annotation = len(cells) == 9 and not cells[1].isdecimal()
            name, start, end, strand, exons = _annotated(cells) if is_annotation else _bed(cells)
        except (ValueError, IndexError):
            raise InputError(f"Cannot read a gene's chromosome, start and end in {where}. Give BED or GTF.") from None
        if name is not None and start <= last and end >= first:
            gene = genes.setdefault(name, Gene(name, start, end, strand if strand in ("+", "-") else ""))
            gene.start = min(gene.start, start)
            gene.end = max(gene.end, end)
            gene.exons.update(exons)
    return list(genes.values())


def _rows(given: Any) -> Iterator[tuple[str, list[str]]]:
    """Each row's cells, and what a message calls it."""
    if isinstance(given, pd.DataFrame):
        for label, *cells in given.itertuples():
            yield f"row {label!r} of the genes", list(map(str, cells))
        return
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"genes must be the path of a BED or GTF file, or a frame like BED, not {given!r:.80}.")
    for number, line in enumerate(text_lines(Path(given).expanduser()), start=1):
        if line.strip() and not line.startswith(_PREAMBLE):
            cells = line.rstrip("\r\n").split("\t" if "\t" in line else None)
            if number > 1 or not is_bed_header(cells):
                yield f"line {number} of {given}", cells


def _bed(cells: list[str]) -> _Feature:
    start = int(cells[1]) + 1
    end = int(cells[2])
    name = cells[3] if len(cells) > 3 else f"{cells[0]}:{start}"
    exons = []
    if len(cells) == 12 and cells[5] in ("+", "-", "."):
        sizes, offsets = (map(int, text.strip(",").split(",")) for text in cells[10:])
        exons = [(start + offset, start + offset + size - 1) for size, offset in zip(sizes, offsets, strict=True)]
    strand = next((cell for cell in cells[4:6] if cell in ("+", "-")), "")
    return _Feature(name, min(start, end), end, strand, exons)


def _annotated(cells: list[str]) -> _Feature:
    start = int(cells[3])
    end = int(cells[4])
    # In GFF3 the Name of any other feature is its own, not its gene's.
    patterns = _NAMES if cells[2].endswith("gene") else _NAMES[::2]
    name = next((found[1] for pattern in patterns if (found := pattern.search(cells[8]))), None)
    return _Feature(name, start, end, cells[6], [(start, end)] if cells[2] == "exon" else [])
