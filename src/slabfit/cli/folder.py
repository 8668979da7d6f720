"""The command's output files: written whole or not at all, and never over an input."""

import shutil
import tempfile
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from slabfit.exceptions import InputError

if TYPE_CHECKING:
    import pandas as pd

    from slabfit.results.fit import Fit

COEFFICIENTS, REPORT, SAVED_FIT = "coefficients.csv", "report.html", "fit.slabfit"


def check_destination(targets: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work is done, files that cannot be written or that are inputs."""
    sources = [path for path in inputs if path is not None]
    for target in targets:
        try:
            if target.is_dir():
                raise InputError(f"Cannot write {target}: it is a folder. Choose another --out.")
            if target.exists() and any(path.exists() and path.samefile(target) for path in sources):
                raise InputError(f"Writing {target} would overwrite an input. Choose another --out.")
            with tempfile.TemporaryFile(dir=_nearest_existing(target.parent)):
                pass
        except OSError as error:
            raise InputError(f"Cannot write {target}: {error.strerror}. Choose another --out.") from None


def write_results(fit: "Fit", folder: Path) -> None:
    """Write all three files beside their destination, and only then move them there."""
    staging = _nearest_existing(folder) / f".slabfit-{uuid.uuid4().hex}"
    try:
        staging.mkdir()
        (staging / COEFFICIENTS).write_text(as_csv(fit.coef, index=True, unnamed="term"), encoding="utf-8")
        fit.report(staging / REPORT)
        fit.save(staging / SAVED_FIT)
        if folder.is_dir():
            for name in (COEFFICIENTS, REPORT, SAVED_FIT):
                (staging / name).replace(folder / name)
        else:
            folder.parent.mkdir(parents=True, exist_ok=True)
            staging.rename(folder)
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def as_csv(frame: "pd.DataFrame", *, index: bool, unnamed: str = "") -> str:
    """CSV whose labels a spreadsheet shows as text. `unnamed` heads an index level that has no name."""
    frame = frame.rename(index=_as_text, columns=_as_text)
    labels = [_as_text(name or unnamed) for name in frame.index.names]
    return frame.to_csv(index=index, index_label=labels, lineterminator="\n")


def _as_text(label: object) -> object:
    formula = isinstance(label, str) and (label.lstrip()[:1] in tuple("=+-@") or label[:1] in ("\t", "\r"))
    return f"'{label}" if formula else label


def _nearest_existing(path: Path) -> Path:
    return next(place for place in (path.absolute(), *path.absolute().parents) if place.exists())
