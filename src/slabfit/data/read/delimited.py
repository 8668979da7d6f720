"""Text tables: finding the header and the decimal mark, and refusing ragged rows."""

import csv
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from statistics import median_high
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from slabfit.base import limits
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.base.wording import counted, listing
from slabfit.data.read.cells import EMPTY, decimal_mark
from slabfit.data.read.plink import Namer
from slabfit.data.read.table import NUMBER, Header, Table, fold

PART_ROWS = 50_000
_OPEN_CELL = re.compile(r'(?:^|[\t;, ])"(?:[^"]|"")*$')
# Empty rows, a code fence, the annotation round a GEO series matrix, and that above a VCF's header.
_SKIPPED = re.compile(r'[\s,;"]*$|```\w*$|![Ss](?:eries|ample)_|##[\w.-]+=')


Screen = Callable[[Header], Callable[[list[str]], bool] | None]
"""From a file's header to a test of a line's cells. A line that fails it is not parsed."""


def find_header(readings: Mapping[str, Sequence[Sequence[str]]], expected: Collection[str]) -> tuple[str, int]:
    """Given the first lines as each separator splits them: the right separator, and the header's place.

    The header is the first line that has an expected name, is as wide as the table, and stands above a number.
    """
    wanted = set(map(fold, expected))
    ranks = {}
    for separator, rows in readings.items():
        width = median_high(map(len, rows[-5:]))
        for at, (row, below) in enumerate(zip(rows, [*rows[1:], ()], strict=True)):
            named = not wanted.isdisjoint(map(str.strip, fold("\0".join(row)).split("\0")))
            wide = 2 * sum(map(bool, row)) > len(row) > 1 and width - len(row) in (0, 1)
            # Prose splits at blanks too, so they come last.
            ranks[separator, at] = not named, not wide, separator == " ", named > any(map(NUMBER.fullmatch, below)), at
    return min(ranks, key=ranks.__getitem__)


def read_delimited(
    text: Iterable[str], origin: str, expected: Collection[str], labels: Collection[str], namer: Namer | None
) -> Table:
    """Read a table from its lines. The arguments are those of `as_table`."""
    return _open(text, origin, expected, namer).table(labels)


def delimited_parts(
    text: Iterable[str], origin: str, expected: Collection[str], labels: Collection[str], screen: Screen | None
) -> Iterator[Table]:
    """The same table, some rows at a time. The arguments are those of `as_parts`."""
    opened = _open(text, origin, expected, None)
    body = opened.body
    passes = None if screen is None else screen(Header(opened.names, origin))

    def wanted(line: str) -> bool:
        if passes and len(cells := _cells(line, body.separator)) == body.width and not passes(cells):
            return False
        return not _SKIPPED.match(line)

    lines = (pair for pair in body.lines if wanted(pair[1]))
    for first in lines:
        some = _Body(chain([first], islice(lines, PART_ROWS - 1)), body.separator, origin, body.width)
        yield opened._replace(body=some).table(labels)


class _Opened(NamedTuple):
    """A text table whose header has been read."""

    body: "_Body"
    names: list[str]
    decimal: str | None
    notes: tuple[str, ...]

    def table(self, labels: Collection[str]) -> Table:
        """Parse the body."""
        body, names, decimal, notes = self
        frame = _parse(body, decimal, Header(names, body.origin).places(labels))
        if len(names) > 256 and set(frame.dtypes) <= {np.dtype(np.float64), np.dtype(np.int64)}:
            frame = pd.DataFrame(frame.to_numpy(), copy=False)  # Many separate columns are slow to choose among.
        # Spreadsheets save their unused columns too.
        if unused := [j for j, name in enumerate(names) if not name and frame[j].isna().all()]:
            frame = frame.drop(columns=unused)
        kept = [names[j] for j in frame.columns]
        return Table.of(frame, body.origin, kept, lines=np.array(body.numbers), decimal=decimal, notes=notes)


def _open(text: Iterable[str], origin: str, expected: Collection[str], namer: Namer | None) -> _Opened:
    lines = enumerate(text, start=1)
    top = []
    filled = []
    for number, line in lines:
        top.append((number, line))
        if not _SKIPPED.match(line):
            filled.append((number, line))
            if len(filled) == limits.TITLE_LINES + 20 or sum(len(own) > 10_000 for _, own in filled) == 4:
                break
    if not filled:
        raise InputError(f"{origin} is empty.")
    if "\0" in filled[0][1]:
        raise UnicodeError
    filled = list(_records(filled))
    readings = {mark: [_cells(line, mark) for _, line in filled] for mark in "\t;, "}
    separator, at = find_header(readings, expected)
    body = _Body(chain(top[filled[at][0] - 1 :], lines), separator, origin)
    sample = readings[separator][at + 1 :]
    if numbered := (namer(readings[separator][at:]) if namer else None):
        names = numbered
        sample = readings[separator][at:]
    else:
        names = [name.strip() for name in _cells(body.record(*next(body.lines)), separator)]
    if len(names) > limits.FILE_COLUMNS:
        raise InputError(f"{origin} has more columns than the limit of {limits.FILE_COLUMNS:,}. Give an array instead.")
    if sample and all(len(row) == len(names) + 1 for row in sample):
        # Some programs end each row with a separator, and R's write.table gives its row names no header.
        # Among commas, a decimal comma adds a cell too, so there the names must be quoted, words or a count.
        labelled = all(row[0] == str(i + 1) or not NUMBER.fullmatch(row[0]) for i, row in enumerate(sample))
        if not any(row[-1].strip() for row in sample):
            names.append("")
        elif separator != "," or filled[-1][1].startswith('"') or labelled:
            names.insert(0, "")
    body.width = len(names)
    decimal = _file_decimal([row[:2000] for row in sample], separator)
    notes = (f"{origin} has no header, so its columns are named {listing(names)}.",) if numbered else ()
    return _Opened(body, names, decimal, notes)


def _records(lines: list[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Numbered lines, with those joined that a quoted cell runs over."""
    place = 0
    while place < len(lines):
        number, record = lines[place]
        end = place + 1
        if record.count('"') % 2 and _OPEN_CELL.search(record):
            closing = next((at for at in range(end, len(lines)) if lines[at][1].count('"') % 2), None)
            if closing is not None:
                end = closing + 1
        yield number, "".join(line for _, line in lines[place:end])
        place = end


def _cells(record: str, separator: str) -> list[str]:
    if '"' not in record:
        return record.split() if separator == " " else record.rstrip("\n").split(separator)
    record = record.replace("\t", " ").strip() if separator == " " else record
    try:
        return next(csv.reader([record], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [record]  # With the wrong separator, a cell can exceed the reader's limit.


def _file_decimal(rows: list[list[str]], separator: str) -> str | None:
    """The mark that the rows show. Failing that, 2.139 has a point, unless beside 882 or between semicolons."""
    if (mark := decimal_mark(chain.from_iterable(rows))) or separator == ";":
        return mark
    pointed = [{"." in cell for cell in column if NUMBER.fullmatch(cell)} for column in zip(*rows, strict=False)]
    return "." if {True} in pointed and {True, False} not in pointed else None


@dataclass
class _Body:
    """The rows under the header, as a file that leaves out empty rows and refuses ragged ones.

    pandas would fill a short row with empty cells without a word.
    """

    lines: Iterator[tuple[int, str]]
    separator: str
    origin: str
    width: int = 0
    numbers: list[int] = field(default_factory=list)
    """The line of each row so far."""
    _characters: int = 0

    def __iter__(self) -> Iterator[str]:
        for number, line in self.lines:
            if not _SKIPPED.match(line):
                if (count := self._count(record := self.record(number, line))) != self.width:
                    raise InputError(
                        f"Ragged rows: line {number} of {self.origin} has {counted(count, 'cell')}, and the header "
                        f"{self.width:,}. Add or remove separators there, and put quotes round a cell that has one."
                    )
                self.numbers.append(number)
                yield record

    def read(self, size: int) -> str:
        """Whole rows, to about `size` characters."""
        records = []
        start = self._characters
        for record in self:
            records.append(record)
            self._characters += len(record)
            if self._characters - start >= size:
                break
        # A compressed file's size shows only as it is read.
        if self._characters >> 26 > start >> 26:
            require_memory(self._characters, f"the rest of {self.origin}")
        return "".join(records)

    def record(self, number: int, line: str) -> str:
        """A line, with the following ones if a quoted cell runs over them."""
        if line.count('"', 0, line.rfind('"') + 1) % 2 == 0:
            return line
        taken = [line]
        following = (taken.append(other) or other for _, other in self.lines)
        with suppress(csv.Error):
            next(csv.reader(chain([line], following), delimiter=self.separator, skipinitialspace=True, strict=True))
            # A real cell does not run over lines that are whole rows by themselves.
            counts = [self._count(part.replace('"', "'")) for part in taken if part.strip()]
            if len(taken) == 1 or counts[0] < self.width or counts[1] != self.width:
                return "".join(taken)
        raise InputError(f"Cannot read line {number} of {self.origin}: it has a stray quote. Remove or close it.")

    def _count(self, record: str) -> int:
        if self.separator == " ":
            return len(_cells(record, " "))
        quoted = record.rfind('"') + 1
        return (len(_cells(record[:quoted], self.separator)) if quoted else 1) + record.count(self.separator, quoted)


def _parse(body: Any, decimal: str | None, labels: list[int]) -> pd.DataFrame:
    try:
        return pd.read_csv(
            body,
            sep=r"\s+" if body.separator == " " else body.separator,
            header=None,
            decimal=decimal or "\x01",  # While the mark is unknown, a number that has one stays text.
            na_values=EMPTY,
            keep_default_na=False,
            skipinitialspace=True,
            converters=dict.fromkeys(labels, lambda cell: None if cell in EMPTY else cell),
            low_memory=False,
        )
    except pd.errors.EmptyDataError:
        raise InputError(f"{body.origin} has a header but no rows.") from None
