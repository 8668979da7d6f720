"""Saving and loading a fit."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from slabfit.base.arrays import Ints
from slabfit.base.exceptions import InputError
from slabfit.base.output import atomic
from slabfit.base.record import Record
from slabfit.models.draws.moments import needed_candidates
from slabfit.results.archive import read_archive, write_archive
from slabfit.results.result import Result
from slabfit.results.withholding import without_samples

WHOLE_MATRIX_BYTES = 32 * 2**20
"""Candidates that take less than this are all kept, so that a loaded fit can be refitted."""


def save(fit: Result, path: str | os.PathLike[str], data: bool) -> None:
    """Write the file whole or not at all, and never over a file that the fit was read from."""
    target = _as_path(path)
    if data not in (True, False):
        raise InputError(f"data must be True or False, not {data!r:.80}.")
    # A loaded fit, which has no inputs, may go back to its own file.
    protected = fit.design.files if fit.inputs else ()
    if not data:
        fit = without_samples(fit)
    kept = _kept_candidates(fit)
    content = Record(
        "fit",
        design=fit.design.to_state(kept),
        associations=None if kept is None or fit.design.variants is None else fit.associations,
        options=fit.options,
        observation=fit.observation,
        posterior=fit.posterior,
        sets=None if fit.row_summaries is None else fit.default_sets,
        twin_classes=fit.twin_classes,
        checks=fit.check_records,
        row_summaries=fit.row_summaries,
        signals=fit.signals_to_keep(),
    )
    with atomic(target, protected) as partial:
        write_archive(content, partial)


def load(path: str | os.PathLike[str]) -> Result:
    """Read a file that `save` wrote, or raise `InputError`."""
    source = _as_path(path)
    try:
        file = source.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from error
    try:
        with file:
            return _restore(read_archive(file), source)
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


def _kept_candidates(fit: Result) -> Ints | None:
    """All of them if they are small; else those that prediction and credible sets read."""
    if fit.design.fits_in(WHOLE_MATRIX_BYTES):
        return None
    needed = needed_candidates(fit.posterior)
    if fit.row_summaries is not None:
        return needed
    count = len(fit.design.candidates)
    return np.union1d(needed, fit.twin_classes.reshape(-1, count)[:, needed] % count)


def _restore(content: dict[str, Any], source: Path) -> Result:
    observation = content["observation"]
    design = observation.reads.from_state(content["design"])
    design.files = (source.absolute(),)
    fit = Result(design, content["options"], observation, content["posterior"])
    fit.twin_classes = content["twin_classes"]
    fit.row_summaries = content["row_summaries"]
    if content["checks"] is not None:
        fit.check_records = content["checks"]
    if content["associations"] is not None:
        fit.associations = content["associations"]
    if content["sets"] is not None:
        fit.default_sets = content["sets"]
    if content["signals"] is not None:
        fit.found_signals = content["signals"]
    observation.require_consistent(fit)
    if len(design.responses) * len(design.candidates) != fit.posterior.theta.shape[1]:
        raise ValueError("its candidates are not the columns of its draws")
    return fit
