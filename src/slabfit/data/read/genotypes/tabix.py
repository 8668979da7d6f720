"""The `.tbi` or `.csi` of a bgzip file: where a stretch of a chromosome starts, and whether the index is this file's.

htslib uses an index without checking that it belongs to its file, and ends a query silently at an error. An offset here
is the formats' virtual one: a block's place in the file, times 2^16, plus a place in the decompressed block.
"""

import gzip
import io
import struct
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from slabfit.base.arrays import Ints
from slabfit.data.read.compression import READ_ERRORS, is_bgzf

Positions = Callable[[int], Generator[tuple[str, int]]]
"""From an offset to the chromosome and position of each record from there on."""


class Chunks(NamedTuple):
    """The runs of records of one chromosome, in the file's order."""

    start: Ints
    """The offset of each run."""
    end: Ints
    """The offset after it."""
    lowest: Ints
    """Its records lie between this position and `highest`."""
    highest: Ints

    def offset(self, position: int) -> int:
        """One from which on lie all the records at or after a position, since the file is sorted."""
        return int(self.end[self.highest < position].max(initial=self.start[0]))


@dataclass(frozen=True)
class TabixIndex:
    """The chunks of each chromosome that has a record, in the file's order."""

    path: Path
    chunks: dict[str, Chunks]


def index_files(path: Path) -> tuple[Path, ...]:
    """Those beside a file."""
    return tuple(filter(Path.is_file, (path.with_name(path.name + ending) for ending in (".csi", ".tbi"))))


def own_index(path: Path, positions: Positions, contigs: list[str] | None = None) -> TabixIndex | None:
    """The first index beside a file that is sound and was made for it. That of a BCF numbers the header's `contigs`."""
    for candidate in index_files(path) if is_bgzf(path) else ():
        try:
            index = _read(candidate, contigs)
            if _describes(index, path, positions):
                return index
        except (*READ_ERRORS, ValueError, LookupError, OverflowError, struct.error):
            continue
    return None


@contextmanager
def opened_at(path: Path, offset: int) -> Generator[Any]:
    """The decompressed bytes of a bgzip file from an offset on."""
    block, within = divmod(offset, 2**16)
    with path.open("rb") as file:
        file.seek(block)
        with io.BufferedReader(gzip.GzipFile(fileobj=file), 2**16) as stream:
            stream.read(within)
            yield stream


def _describes(index: TabixIndex, path: Path, positions: Positions) -> bool:
    """Whether its first and last chunks start with records that belong there, and the file ends where they do."""

    def record_at(offset: int) -> tuple[str, int] | None:
        with closing(positions(int(offset))) as records:
            return next(records, None)

    chromosomes = list(index.chunks.items())
    for place in (0, -1):
        name, chunks = chromosomes[place]
        record = record_at(chunks.start[place])
        if (
            record is None
            or record[0] != name
            or not chunks.lowest[place] <= max(record[1], 1) <= chunks.highest[place]
        ):
            return False
    end = chromosomes[-1][1].end.max()
    return end >> 16 <= path.stat().st_size and record_at(end) is None


def _read(path: Path, contigs: list[str] | None) -> TabixIndex:
    data = io.BytesIO(gzip.decompress(path.read_bytes()))

    def integers(count: int) -> tuple[int, ...]:
        return struct.unpack(f"<{count}i", data.read(4 * count))

    magic = data.read(4)
    if magic == b"TBI\1":
        shift = 14
        depth = 5
        count, *_, length = integers(8)
        names = data.read(length)
    elif magic == b"CSI\1":
        shift, depth, length = integers(3)
        names = data.read(length)[28:]  # After the seven integers that describe the columns.
        (count,) = integers(1)
    else:
        raise ValueError("not an index")
    contigs = names.decode().split("\0") if contigs is None else contigs
    found = {}
    for number in range(count):
        rows = list(_chunk_rows(data, has_offsets=magic == b"CSI\1"))
        if magic == b"TBI\1":
            data.read(8 * integers(1)[0])  # The linear index.
        if rows:
            found[contigs[number]] = _chunks(np.array(rows), shift, depth)
    return TabixIndex(path, dict(sorted(found.items(), key=lambda item: item[1].start[0])))


def _chunk_rows(data: io.BytesIO, *, has_offsets: bool) -> Iterator[tuple[int, int, int]]:
    """Of one chromosome: for each run of records, its bin, its offset and the offset after it."""
    head = struct.Struct("<I8xi" if has_offsets else "<Ii")
    (bins,) = struct.unpack("<i", data.read(4))
    for _ in range(bins):
        number, count = head.unpack(data.read(head.size))
        for start, end in struct.iter_unpack("<qq", data.read(16 * count)):
            yield number, start, end


def _chunks(rows: Ints, shift: int, depth: int) -> Chunks:
    """Bins are numbered level by level. Level 0 is one bin, and each bin has eight in the next level."""
    level_starts = (8 ** np.arange(min(depth, 20) + 2) - 1) // 7
    rows = rows[rows[:, 0] < level_starts[-1]]  # The bin beyond them holds counts.
    bins, start, end = rows[np.argsort(rows[:, 1])].T
    level = np.searchsorted(level_starts, bins, side="right") - 1
    width = 2 ** (shift + 3 * (depth - level))
    before = (bins - level_starts[level]) * width
    return Chunks(start, end, before + 1, before + width)
