"""Saving and loading a fit."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from slabfit.base.arrays import Ints
from slabfit.base.exceptions import InputError
from slabfit.base.output import atomic
from slabfit.base.record import Record
from slabfit.data.design.design import Design
from slabfit.data.design.locus import Locus
from slabfit.data.design.rows import pick_rows
from slabfit.data.read.stack import batches
from slabfit.models.draws.labels import SPARE_INTERCEPT
from slabfit.models.draws.moments import needed_candidates, noise_variance, regression_mean
from slabfit.results.archive import read_archive, write_archive
from slabfit.results.result import Result
from slabfit.results.summary_result import SummaryResult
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
    content = Record(
        "fit",
        design=fit.design.to_state(_kept_candidates(fit)),
        options=fit.options,
        posterior=fit.posterior,
        twin_classes=fit.twin_classes,
        checks=fit.check_records,
        row_summaries=fit.row_summaries,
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


def _kept_candidates(fit: Result) -> Ints:
    """All of them if they are small; else those that prediction and credible sets read."""
    if fit.row_summaries is not None:
        return np.zeros(0, np.int64) if isinstance(fit.design, Locus) else needed_candidates(fit.posterior)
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


def _restore(content: dict[str, Any], source: Path) -> Result:
    """Build the fit, and try its parts on each other now, so that a mismatch is not found mid-analysis."""
    of_summary, posterior = content["design"].kind == "locus", content["posterior"]
    design = (Locus if of_summary else Design).from_state(content["design"])
    design.files = (source.absolute(),)
    fit = (SummaryResult if of_summary else Result)(design, content["options"], posterior)
    fit.twin_classes = content["twin_classes"]
    if content["checks"] is not None:
        fit.check_records = content["checks"]
    fit.row_summaries = content["row_summaries"]
    if design.has_rows:
        row, last = pick_rows(design.rows, np.array([0])), np.array([len(posterior.named) - 1])
        regression_mean(posterior, row, last)
        noise_variance(posterior, row, last)
    named = design.named[posterior.family is not None and not posterior.family.has_level :]
    drawn = tuple("Intercept" if name == SPARE_INTERCEPT else name for name in posterior.named_names[: len(named)])
    if drawn != named or len(fit.pip) != posterior.theta.shape[1]:
        raise ValueError("its formula does not give the columns of its draws")
    return fit
