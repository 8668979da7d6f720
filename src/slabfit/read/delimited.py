"""Text tables: finding the header and the separator, and refusing ragged rows."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from slabfit import limits
from slabfit.exceptions import InputError
from slabfit.memory import require_memory
from slabfit.read.cells import EMPTY
from slabfit.read.table import Header, Table
from slabfit.wording import counted

PARSING_FACTOR = 3
"""Parsing holds the text, an offset for each cell and the numbers at once."""

_SEPARATORS = ("\t", ";", ",", " ")
_CONTENT = re.compile(r'[^\s,;"]')
_NUMBER = re.compile(r"\s*[-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?\s*")
_DECIMAL_COMMA = re.compile(r"[-+]?(?:[0-9]*,[0-9]+)(?:[eE][-+]?[0-9]+)?")
_DECIMAL_POINT = re.compile(r"[-+]?(?:[0-9]*\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")

Line = tuple[int, str]


def read_delimited(text: Iterable[str], origin: str, expected: Collection[str], labels: Collection[str]) -> Table:
    """Read a table from its lines. The arguments are those of `as_table`."""
    lines = enumerate(text, start=1)
    top = _top(lines)
    filled = [line for line in top if _CONTENT.search(line[1])]
    if not filled:
        raise InputError(f"{origin} is empty.")
    if "\0" in filled[0][1]:
        raise InputError(f'{origin} is not UTF-8 text. Save it again as "CSV UTF-8".')
    number, separator = _find_header(filled, {name.casefold() for name in expected})
    rest = chain(top[number - 1 :], lines)
    names = _cells(_record(next(rest)[1], rest, separator), separator)
    if len(names) > limits.FILE_COLUMNS:
        raise InputError(
            f"{origin} has more columns than the limit of {limits.FILE_COLUMNS:,}. "
            "Give the candidates as an array or a PLINK set."
        )
    sample = [line for at, line in filled if at > number]
    if sample and _has_row_names(sample, separator, len(names)):
        names.insert(0, "")
    body = _Body(rest, separator, len(names), origin)
    decimal = _decimal_mark(sample, separator)
    header = Header([name.strip() for name in names], origin)
    frame = _parse(body, decimal, [j for name in labels if (j := header.find(name)) is not None])
    # Spreadsheets save their unused columns too.
    if unused := [j for j, name in enumerate(header.names) if not name and frame[j].isna().all()]:
        frame = frame.drop(columns=unused)
        names = [names[j] for j in frame.columns]
    return Table.of(frame, origin, names, lines=np.array(body.numbers), decimal=decimal)


def _top(lines: Iterator[Line]) -> list[Line]:
    """Enough lines to find the header: fewer if they are long."""
    top: list[Line] = []
    long = 0
    for line in islice(lines, limits.TITLE_LINES + 20):
        top.append(line)
        long += len(line[1]) > 10_000 and _CONTENT.search(line[1]) is not None
        if long == 4:
            break
    return top


def _cells(record: str, separator: str) -> list[str]:
    if '"' not in record:
        return record.split() if separator == " " else record.rstrip("\n").split(separator)
    record = record.replace("\t", " ").strip() if separator == " " else record
    return next(csv.reader([record], delimiter=separator, skipinitialspace=True))


def _record(line: str, lines: Iterator[Line], separator: str) -> str:
    """A line, with the following ones if a quoted cell runs over them."""
    if line.count('"', 0, line.rfind('"') + 1) % 2 == 0:
        return line
    taken = [line]

    def continuation() -> Iterator[str]:
        yield line
        for _, following in lines:
            taken.append(following)
            yield following

    next(csv.reader(continuation(), delimiter=separator, skipinitialspace=True, strict=True))
    return "".join(taken)


def _find_header(lines: list[Line], wanted: set[str]) -> tuple[int, str]:
    """The first line, and its separator, that looks most like a header over the lines below it."""
    best: tuple[tuple[bool, ...], int, str] = ((), 0, "")
    for at, (number, line) in enumerate(lines):
        for separator in _SEPARATORS:
            if separator != "," and separator not in line:
                continue
            try:
                cells = [cell.strip() for cell in _cells(line, separator)]
                below = [_cells(following, separator) for _, following in lines[at + 1 : at + 4]]
            except csv.Error:
                continue  # With the wrong separator, a whole line can exceed the reader's limit for a cell.
            marks = (
                not wanted or not wanted.isdisjoint(map(str.casefold, cells)),
                2 * sum(map(bool, cells)) > len(cells) > 1 and not (separator == " " and _is_delimited(lines[at:])),
                any(len(row) - len(cells) in (0, 1) for row in below),
                any(_NUMBER.fullmatch(cell) or cell in EMPTY[1:] for row in below[:1] for cell in row),
            )
            if all(marks):
                return number, separator
            if marks > best[0]:
                best = marks, number, separator
    return best[1:] if best[0] else (lines[0][0], ",")


def _is_delimited(lines: list[Line]) -> bool:
    """Whether blanks would cut across another separator."""
    return any(separator in lines[0][1] and separator in lines[-1][1] for separator in ",;")


def _has_row_names(sample: list[str], separator: str, width: int) -> bool:
    """Whether each row starts with a label that has no header, as R's `write.table` saves it."""
    rows = [_cells(line, separator) for line in sample]
    if any(len(row) != width + 1 for row in rows) or not any(row[-1].strip() for row in rows):
        return False
    first = [row[0] for row in rows]
    counts = first == [str(i + 1) for i in range(len(first))]
    named = all(line.startswith('"') for line in sample) or not any(map(_NUMBER.fullmatch, first))
    # Only among commas can a decimal comma add a cell to every row.
    return len(set(first)) == len(first) and (counts or named or separator != ",")


def _decimal_mark(sample: list[str], separator: str) -> str:
    if separator == ",":
        return "."
    cells = [cell.strip() for line in sample for cell in _cells(line, separator)[:2000]]
    clear = [cell for cell in cells if not _THOUSANDS.fullmatch(cell)]
    for evidence in (clear, cells) if separator == ";" else (clear,):
        commas, points = (sum(bool(mark.fullmatch(c)) for c in evidence) for mark in (_DECIMAL_COMMA, _DECIMAL_POINT))
        if commas != points:
            return "," if commas > points else "."
    return "," if separator == ";" else "."


@dataclass
class _Body:
    """The rows under the header, as a file that leaves out empty rows and refuses ragged ones.

    pandas would fill a short row with empty cells without a word.
    """

    lines: Iterator[Line]
    separator: str
    width: int
    origin: str
    numbers: list[int] = field(default_factory=list)
    """The line of each row so far."""
    _characters: int = 0
    _trailing: bool = False

    def __iter__(self) -> Iterator[str]:
        for number, line in self.lines:
            if _CONTENT.search(line):
                record = _record(line, self.lines, self.separator)
                self.numbers.append(number)
                yield record if self._count(record) == self.width else self._trimmed(record, number)

    def read(self, size: int) -> str:
        """Whole rows, to about `size` characters."""
        records, start = [], self._characters
        for record in self:
            records.append(record)
            self._characters += len(record)
            if self._characters - start >= size:
                break
        # A compressed file's size shows only as it is read.
        if self._characters >> 26 > start >> 26:
            require_memory(self._characters, f"the rest of {self.origin}")
        return "".join(records)

    def _count(self, record: str) -> int:
        if self.separator == " ":
            return len(_cells(record, " "))
        quoted = record.rfind('"') + 1
        before = len(_cells(record[:quoted], self.separator)) if quoted else 1
        return before + record.count(self.separator, quoted)

    def _trimmed(self, record: str, number: int) -> str:
        """A row without the separator that some programs end every row with."""
        count, stripped = self._count(record), record.rstrip(" \n")
        if len(self.numbers) == 1:
            self._trailing = count == self.width + 1
        if self._trailing and count == self.width + 1 and stripped.endswith(self.separator):
            return stripped[:-1] + "\n"
        raise InputError(
            f"Ragged rows: line {number} of {self.origin} has {counted(count, 'cell')}, and the header "
            f"{self.width:,}. Add or remove separators there, and put quotes round a cell that contains one."
        )


def _parse(body: Any, decimal: str, labels: list[int]) -> pd.DataFrame:
    try:
        return pd.read_csv(
            body,
            sep=r"\s+" if body.separator == " " else body.separator,
            header=None,
            decimal=decimal,
            na_values=EMPTY,
            keep_default_na=False,
            skipinitialspace=True,
            converters=dict.fromkeys(labels, str),
            low_memory=False,
        )
    except pd.errors.EmptyDataError:
        raise InputError(f"{body.origin} has a header but no rows.") from None
