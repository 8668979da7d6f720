"""Records in a file: one zip archive of JSON and `.npy` arrays, with no pickle."""

import io
import json
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.base.version import __version__
from slabfit.results.codec import decode, encode
from slabfit.results.migration import MIGRATIONS
from slabfit.results.schema import FORMAT, from_records, to_records

HEADER, CONTENT = "slabfit.json", "fit.json"


def write_archive(content: Any, target: Path | IO[bytes]) -> None:
    """`content` holds plain values, and what the schema lists."""
    arrays = {}

    def store(array: np.ndarray) -> str:
        name = f"arrays/{len(arrays)}.npy"
        arrays[name] = array
        return name

    text = json.dumps(encode(to_records(content), store), allow_nan=False)
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(HEADER, json.dumps({"format": FORMAT, "written_by": __version__}))
        archive.writestr(CONTENT, text)
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_archive(source: Path | IO[bytes]) -> Any:
    """The inverse of `write_archive`, for any format up to today's."""
    with zipfile.ZipFile(source) as archive:
        require_memory(2 * sum(member.file_size for member in archive.infolist()), "its contents")
        found = json.loads(archive.read(HEADER))["format"]
        if found > FORMAT:
            raise InputError(
                f"It has format {found}, from a newer slabfit; this one reads format {FORMAT}. Upgrade slabfit."
            )

        def fetch(name: str) -> np.ndarray:
            # Reading a member to its end is what checks its checksum.
            return np.lib.format.read_array(io.BytesIO(archive.read(name)), allow_pickle=False)

        content = decode(json.loads(archive.read(CONTENT)), fetch)
    for earlier in range(found, FORMAT):
        content = MIGRATIONS[earlier](content)
    return from_records(content)
