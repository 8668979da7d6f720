"""VCF as text. Its lines are checked here, and cyvcf2 parses only their samples' cells.

Given the file itself, cyvcf2 ends the process at a blank line or a second header.
"""

import gzip
import io
import os
import re
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, closing
from functools import partial
from itertools import count, repeat
from pathlib import Path
from typing import Any

import pandas as pd

from slabfit.base.exceptions import InputError
from slabfit.base.wording import counted
from slabfit.data.read.compression import require_whole_bgzf
from slabfit.data.read.genotypes.bcf import BcfReader
from slabfit.data.read.genotypes.readers import GenotypeReader, Site, unused_index
from slabfit.data.read.genotypes.tabix import index_files, opened_at, own_index
from slabfit.data.read.genotypes.variants import Region
from slabfit.data.read.genotypes.vcf_fields import NUMERIC_FIELDS, VcfRecord, cyvcf2, record_sites

_COLUMNS = ("#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT")
_CONTIG = re.compile(r"##contig=<ID=([^,>]+)")
_FORMAT = re.compile(r"##FORMAT=<ID=([A-Za-z_][0-9A-Za-z_.]*)")

Line = tuple[int | None, bytes]
"""With its number, unless it was reached through the index."""


def open_vcf(path: Path) -> GenotypeReader:
    """A VCF or a BCF, by its content."""
    cyvcf2()
    require_whole_bgzf(path)
    with _opened(path) as stream:
        is_binary = stream.read(3) == b"BCF"
    return BcfReader(path) if is_binary else VcfReader(path)


def _opened(path: Path) -> AbstractContextManager[Any]:
    with path.open("rb") as file:
        compressed = file.read(2) == b"\x1f\x8b"
    return io.BufferedReader(gzip.GzipFile(path), 2**16) if compressed else path.open("rb", buffering=2**16)


class VcfReader(GenotypeReader):
    """Counts each alternative allele. Blank lines are skipped, as are the headers of files that were joined."""

    def __init__(self, path: Path) -> None:
        self.files = (path, *index_files(path))
        self._contigs: set[str] = set()
        self._fields: set[str] = set()
        self._columns = self._read_header()
        self.samples = pd.DataFrame({"IID": [name.decode() for name in self._columns[len(_COLUMNS) :]]}, dtype=object)
        self._index = own_index(path, self._positions)
        if self._index is None:
            self.notes = tuple(unused_index(index, path) for index in self.files[1:])

    def _read_header(self) -> list[bytes]:
        """Returns the names of the columns."""
        with _opened(self.files[0]) as stream:
            for line in stream:
                if line.startswith(b"#CHROM\t"):
                    return line.rstrip().split(b"\t")
                if not _is_filler(line):
                    break
                text = line.decode(errors="replace")
                self._contigs.update(_CONTIG.findall(text))
                self._fields.update(_FORMAT.findall(text))
        raise InputError(
            f"{self.files[0]} is not a VCF: no line of #CHROM and the samples, separated by tabs, ends its header."
        )

    def chromosomes(self) -> Iterator[str]:
        if self._index is not None:
            return iter(self._index.chunks)
        return (self._position(line)[0] for line in self._lines())

    def sites(self, region: Region | None = None) -> Iterator[Site]:
        if region is None:
            lines = self._lines()
        else:
            lines = self._scanned(region) if self._index is None else self._queried(region)
        with closing(self._parser()) as parser:
            records = (self._record(line, parser) for line in lines)
            yield from record_sites(records, self.files[0], len(self.samples))

    def _lines(self, offset: int | None = None) -> Generator[Line]:
        """Those that should be records: all, or from an offset of the index on."""
        path = self.files[0]
        with _opened(path) if offset is None else opened_at(path, offset) as stream:
            for number, text in zip(count(1) if offset is None else repeat(None), stream, strict=False):
                if not _is_filler(text):
                    yield number, text
                elif text.startswith(b"#CHROM\t") and text.rstrip().split(b"\t") != self._columns:
                    raise self._refusal(
                        (number, text),
                        "is a second header, with other samples or another order of them. Join files with bcftools "
                        "concat or merge",
                    )

    def _positions(self, offset: int) -> Generator[tuple[str, int]]:
        for line in self._lines(offset):
            yield self._position(line)

    def _scanned(self, region: Region) -> Iterator[Line]:
        start, end = region.ends
        wanted: dict[str, bool] = {}
        for line in self._lines():
            chromosome, position = self._position(line)
            if chromosome not in wanted:
                wanted[chromosome] = chromosome in region.spellings({*self._contigs, *wanted, chromosome})
            if wanted[chromosome] and start <= position <= end:
                yield line

    def _queried(self, region: Region) -> Iterator[Line]:
        assert self._index is not None
        start, end = region.ends
        for name in region.spellings(self._index.chunks):
            for line in self._lines(self._index.chunks[name].offset(start)):
                chromosome, position = self._position(line)
                if chromosome != name or position > end:
                    break
                if position >= start:
                    yield line

    def _position(self, line: Line) -> tuple[str, int]:
        fields = line[1].split(b"\t", 2)
        if len(fields) < 3 or not fields[1].lstrip(b"+-").isdigit():
            raise self._refusal(line, "does not start with a chromosome and a position, separated by tabs. Correct it")
        return fields[0].decode(), int(fields[1])

    def _record(self, line: Line, parser: Any) -> VcfRecord:
        chromosome, position = self._position(line)
        text = line[1].rstrip()
        columns = 1 + text.count(b"\t")
        if columns != len(self._columns):
            widths = f"{counted(columns, 'column')}, and the header {len(self._columns):,}"
            raise self._refusal(line, f"has {widths}. Correct it, or copy the file again if it is cut short")
        _, _, name, reference, alternatives, _, _, _, keys, cells = text.split(b"\t", len(_COLUMNS))
        return VcfRecord(
            name.decode() or ".",
            chromosome,
            position,
            reference.decode() or ".",
            (alternatives.decode() or ".").split(","),
            keys.decode().split(":"),
            partial(self._parsed, line, position, keys, cells, parser),
        )

    def _parser(self) -> Any:
        """cyvcf2 parses single lines only as a writer. The fields that are not used stay text."""
        unused = sorted(self._fields - {"GT", *NUMERIC_FIELDS})
        header = [
            "##fileformat=VCFv4.3",
            "##contig=<ID=position>",
            '##FORMAT=<ID=GT,Number=1,Type=String,Description="">',
            *(f'##FORMAT=<ID={field},Number=.,Type=Float,Description="">' for field in NUMERIC_FIELDS),
            *(f'##FORMAT=<ID={field},Number=.,Type=String,Description="">' for field in unused),
            "\t".join([*_COLUMNS, *map(str, range(len(self.samples)))]),
        ]
        return cyvcf2().Writer.from_string(os.devnull, "\n".join(header) + "\n")

    def _parsed(self, line: Line, position: int, keys: bytes, cells: bytes, parser: Any) -> Any:
        text = b"position\t%d\t.\tN\t.\t.\t.\t.\t%b\t%b" % (max(position, 0), keys, cells)
        try:
            return parser.variant_from_string(text.decode(errors="replace"))
        except Exception:  # cyvcf2 raises no narrower one.
            raise self._refusal(line, f"has a cell that is not of its FORMAT, {keys.decode()}. Correct it") from None

    def _refusal(self, line: Line, fault: str) -> InputError:
        number, text = line
        which = "A line" if number is None else f"Line {number:,}"
        opening = " ".join(text[:40].decode(errors="replace").split())
        return InputError(f"{which} of {self.files[0]}, which starts {opening!r}, {fault}.")


def _is_filler(line: bytes) -> bool:
    return line.startswith(b"#") or line.isspace()
