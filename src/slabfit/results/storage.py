"""Saving and loading a fit: one zip archive of JSON and `.npy` arrays, with no pickle."""

import io
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from slabfit.arrays import Ints
from slabfit.design.design import Design
from slabfit.design.locus import Locus
from slabfit.design.rows import pick_rows
from slabfit.exceptions import InputError
from slabfit.memory import require_memory
from slabfit.output import atomic
from slabfit.read.stack import batches
from slabfit.record import Record
from slabfit.results.codec import decode, encode
from slabfit.results.migration import MIGRATIONS
from slabfit.results.moments import needed_candidates, noise_variance, regression_mean
from slabfit.results.result import Result
from slabfit.results.schema import FORMAT, from_records, to_records
from slabfit.results.summary_result import SummaryResult
from slabfit.version import __version__

HEADER, CONTENT = "slabfit.json", "fit.json"
WHOLE_MATRIX_BYTES = 32 * 2**20
"""Candidates that take less than this are all kept, so that a loaded fit can be refitted."""


def save(fit: Result, path: str | os.PathLike[str]) -> None:
    """Write the file whole or not at all, and never over a file that the fit was read from."""
    target, arrays = _as_path(path), {}
    # A loaded fit, which has no inputs, may go back to its own file.
    protected = fit.design.files if fit.inputs else ()

    def store(array: np.ndarray) -> str:
        arrays[name := f"arrays/{len(arrays)}.npy"] = array
        return name

    content = Record(
        "fit",
        design=fit.design.to_state(_kept_candidates(fit)),
        options=fit.options,
        posterior=fit.posterior,
        twin_classes=fit.twin_classes,
        checks=fit.check_records,
    )
    text = json.dumps(encode(to_records(content), store), allow_nan=False)
    with (
        atomic(target, protected) as partial,
        zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(HEADER, json.dumps({"format": FORMAT, "written_by": __version__}))
        archive.writestr(CONTENT, text)
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Result:
    """Read a file that `save` wrote, or raise `InputError`."""
    source = _as_path(path)
    try:
        file = source.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from error
    try:
        with file, zipfile.ZipFile(file) as archive:
            return _restore(_read(archive), source)
    except InputError as error:
        raise InputError(f"Cannot load {source}. {error}") from error
    except Exception as error:
        # Whatever a foreign or altered file makes zipfile, NumPy or a constructor raise.
        raise InputError(
            f"{source} is damaged, or is not a fit that slabfit saved ({type(error).__name__}: {error}). "
            "Copy it again, or save the fit again."
        ) from error


def _as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or not Path(path).name:
        raise InputError(f"path must be a file's name, not {path!r}.")
    return Path(path).expanduser()


def _kept_candidates(fit: Result) -> Ints:
    """All of them if they are small; else those that prediction and credible sets read."""
    if isinstance(design := fit.design, Locus):
        if design.complete and design.spectrum.vectors.nbytes <= WHOLE_MATRIX_BYTES:
            return np.arange(len(design.candidates))
    elif design.complete:
        n, p = (matrix := design.rows.candidates.base).shape
        cells = (matrix.take(columns) for columns in batches(np.arange(p), n))
        whole = (np.array_equal(c, c.clip(-128, 127).round()) for c in cells)
        if 8 * n * p <= WHOLE_MATRIX_BYTES or (n * p <= WHOLE_MATRIX_BYTES and all(whole)):
            return np.arange(p)
    needed = needed_candidates(fit.posterior)
    count = len(fit.design.candidates)
    return np.union1d(needed, fit.twin_classes.reshape(-1, count)[:, needed] % count)


def _read(archive: zipfile.ZipFile) -> dict[str, Any]:
    require_memory(2 * sum(member.file_size for member in archive.infolist()), "its contents")
    header = json.loads(archive.read(HEADER))
    if header["format"] > FORMAT:
        raise InputError(
            f"It has format {header['format']}, from a newer slabfit; this one reads format {FORMAT}. Upgrade slabfit."
        )

    def fetch(name: str) -> np.ndarray:
        # Reading a member to its end is what checks its checksum.
        return np.lib.format.read_array(io.BytesIO(archive.read(name)), allow_pickle=False)

    content = decode(json.loads(archive.read(CONTENT)), fetch)
    for earlier in range(header["format"], FORMAT):
        content = MIGRATIONS[earlier](content)
    return from_records(content)


def _restore(content: dict[str, Any], source: Path) -> Result:
    """Build the fit, and try its parts on each other now, so that a mismatch is not found mid-analysis."""
    of_summary, posterior = content["design"].kind == "locus", content["posterior"]
    design = (Locus if of_summary else Design).from_state(content["design"])
    design.files = (source.absolute(),)
    fit = (SummaryResult if of_summary else Result)(design, content["options"], posterior)
    fit.twin_classes = content["twin_classes"]
    if content["checks"] is not None:
        fit.check_records = content["checks"]
    if not of_summary:
        row, last = pick_rows(design.rows, np.array([0])), np.array([len(posterior.named) - 1])
        regression_mean(posterior, row, last)
        noise_variance(posterior, row, last)
    named = design.named[posterior.family is not None and not posterior.family.has_level :]
    if posterior.named_names[: len(named)] != named or len(fit.pip) != posterior.theta.shape[1]:
        raise ValueError("its formula does not give the columns of its draws")
    return fit
