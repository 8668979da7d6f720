"""The command's output files: written whole or not at all, and never over an input."""

import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from slabfit.base.exceptions import InputError
from slabfit.base.output import (
    SAVED_FIT,
    SPREADSHEET_FORMULA,
    atomic,
    input_files,
    require_no_input,
    unwinding_on_sigterm,
)

if TYPE_CHECKING:
    import pandas as pd

    from slabfit.api import Fit

COEFFICIENTS, REPORT = "coefficients.csv", "report.html"
KEEP_DATA = click.option("--keep-data", is_flag=True, help="Let --out hold the samples' data too.")


def check_destination(targets: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work is done, files that cannot be written or that are inputs."""
    sources = input_files(*inputs)
    for target in targets:
        try:
            if target.is_dir():
                raise InputError(f"Cannot write {target}: it is a folder. Choose another --out.")
            require_no_input(target, sources)
            with tempfile.TemporaryFile(dir=_nearest_existing(target.parent)):
                pass
        except OSError as error:
            raise InputError(f"Cannot write {target}: {error.strerror}. Choose another --out.") from None


@unwinding_on_sigterm()
def write_results(fit: "Fit", folder: Path, keep_data: bool) -> None:
    """Write all three files beside their destination, and only then move them there."""
    staging = _nearest_existing(folder) / f".slabfit-{uuid.uuid4().hex}"
    try:
        staging.mkdir(0o700 if folder.is_dir() else 0o777)
        (staging / COEFFICIENTS).write_text(as_csv(_coefficients(fit), index=True, unnamed="term"), encoding="utf-8")
        fit.report(staging / REPORT)
        fit.save(staging / SAVED_FIT, data=keep_data)
        if folder.is_dir():
            with ExitStack() as replacements:
                for name in (COEFFICIENTS, REPORT, SAVED_FIT):
                    shutil.copyfile(staging / name, replacements.enter_context(atomic(folder / name, fit.design.files)))
        else:
            folder.parent.mkdir(parents=True, exist_ok=True)
            staging.rename(folder)
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _coefficients(fit: "Fit") -> "pd.DataFrame":
    import pandas as pd

    from slabfit.results.positions import with_variants

    further = fit.observation.candidate_columns(fit)
    if fit.variants is None and further.empty:
        return fit.coef
    table = with_variants(fit.coef, fit.variants)
    if fit.parts:
        further = pd.concat({name: part.observation.candidate_columns(part) for name, part in fit.parts.items()})
    table = table.assign(**further)
    keys = table.index.get_level_values(-1) if fit.parts or fit.effects is not fit else table.index
    numbers = {}
    for number, found in enumerate(fit.credible_sets().to_dict("records"), start=1):
        numbers |= {(found["response"], name) if "response" in found else name: number for name in found["members"]}
    return table.assign(credible_set=[numbers.get(key) for key in keys]).astype({"credible_set": "Int64"})


def as_csv(frame: "pd.DataFrame", *, index: bool, unnamed: str = "") -> str:
    """CSV whose labels and cells a spreadsheet shows as text. `unnamed` heads an index level that has no name."""
    frame = frame.rename(index=_as_text, columns=_as_text)
    texts = frame.select_dtypes(exclude=["number", "bool"])
    frame[texts.columns] = texts.map(_as_text)
    labels = [_as_text(name or unnamed) for name in frame.index.names]
    return frame.to_csv(index=index, index_label=labels, lineterminator="\n")


def _as_text(label: object) -> object:
    formula = isinstance(label, str) and re.match(SPREADSHEET_FORMULA, label)
    return f"'{label}" if formula else label


def _nearest_existing(path: Path) -> Path:
    return next(place for place in (path.absolute(), *path.absolute().parents) if place.exists())
