"""Opening text that may be compressed, and refusing a compressed file that is cut short."""

import lzma
import os
import zlib
from collections.abc import Generator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from tarfile import TarError
from typing import Any
from zipfile import BadZipFile

from pandas.io.common import get_handle

from slabfit.base.exceptions import InputError

READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, BadZipFile, TarError)
"""What reading an absent or damaged file raises."""
BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
"""The empty block with which bgzip ends a file."""


@contextmanager
def open_text(path: Path) -> Generator[Any]:
    """UTF-8 text, decompressed as its ending says."""
    ending = path.suffix.lower()
    if ending in (".gz", ".bgz"):
        require_whole_bgzf(path)
    if ending == ".zst":
        _require_whole_zstd(path)
    compression = "gzip" if ending == ".bgz" else "infer"
    with get_handle(path.absolute(), "r", encoding="utf-8-sig", compression=compression) as opened:
        text: Any = opened.handle
        text.reconfigure(newline=None)
        yield text


def is_bgzf(path: Path) -> bool:
    """Whether a file is gzip in blocks, as bgzip writes it."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.read(16)
    return header[:4] == BGZF_END[:4] and header[12:] == BGZF_END[12:16]


def require_whole_bgzf(path: Path) -> None:
    """Each block of bgzip is a whole gzip file, so only the lack of the last one shows a cut between two."""
    if not is_bgzf(path):
        return
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - len(BGZF_END), 0))
        if file.read() != BGZF_END:
            raise InputError(f"{path} is cut short: it lacks the block that ends a bgzip file. Copy or write it again.")


def _require_whole_zstd(path: Path) -> None:
    """zstandard's reader takes a cut for the end of the file."""
    try:
        zstandard = import_module("zstandard")
    except ImportError:
        raise InputError(f"Reading {path} needs zstandard: pip install 'slabfit[plink]'.") from None
    frame = zstandard.ZstdDecompressor().decompressobj()
    with path.open("rb") as file:
        try:
            while pending := file.read(2**16):
                while pending:
                    if frame.eof:
                        frame = zstandard.ZstdDecompressor().decompressobj()
                    frame.decompress(pending)
                    pending = frame.unused_data
        except zstandard.ZstdError as error:
            raise InputError(f"{path} is damaged: {error}. Copy or write it again.") from None
    if not frame.eof:
        raise InputError(f"{path} is cut short. Copy or write it again.")
