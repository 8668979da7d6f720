"""`colocalise`."""

import os
import warnings
import zipfile
from pathlib import Path
from typing import Any

import pandas as pd

from slabfit.base.exceptions import ConvergenceWarning, InputError
from slabfit.base.output import SAVED_FIT
from slabfit.colocalisation.hypotheses import HYPOTHESES, Colocalisation, Priors, compare_signals
from slabfit.colocalisation.matching import overlaps
from slabfit.colocalisation.published import TableSide
from slabfit.colocalisation.sides import FitSide, ScanSide, Side
from slabfit.data.read.formats import is_text_file
from slabfit.loading import load
from slabfit.models.draws.labels import require_share
from slabfit.results.result import Result
from slabfit.scans.result import Scan

COLUMNS = (
    dict.fromkeys(("job_a", "job_b", "signal_a", "signal_b", "lead_a", "lead_b"), object)
    | dict.fromkeys(HYPOTHESES, float)
    | {"variant": object, "variant_probability": float, "direction": "Int64", "variants": int}
    | {"lacking_a": float, "lacking_b": float, "converged": bool, "reason": object}
)


def colocalise(
    a: Any,
    b: Any,
    p1: float = 1e-4,
    p2: float = 1e-4,
    p12: float = 5e-6,
    *,
    report: str | os.PathLike[str] | None = None,
) -> pd.DataFrame:
    """Whether each signal of one trait is the same variant's as each signal of another.

    Args:
        a: A fit, a scan, the path of a saved one or of its folder, or a table of log Bayes factors as the eQTL
            Catalogue and FinnGen publish them.
        b: Another. Variants are matched by position and alleles, or else by name.
        p1: The prior chance that a variant affects only `a`.
        p2: That it affects only `b`.
        p12: That it affects both.
        report: Write a self-contained HTML page here.

    Returns:
        A row for each pair of signals that share variants, by falling `H4`. `signal_a` is a column of `a`'s
        `signals`, and `lead_a` its likeliest variant. `H0` to `H4` are the probabilities of no effect, one on `a`
        alone, one on `b` alone, two distinct variants, and a shared one. `variant` is the likeliest shared one, which
        then has the `variant_probability`. `direction` is 1 if one allele raises both traits, and -1 if it lowers one.
        `lacking_a` is the share of `a`'s signal on variants that `b` lacks; above a half there is no answer, but a
        `reason`. Scans also give `job_a` and `job_b`.

    Raises:
        InputError: A side cannot be read, the two have no variant in common, or they are on other genome builds.

    Warns:
        ConvergenceWarning: Some of the fits had not converged.
    """
    found = colocalisation(a, b, Priors(p1, p2, p12))
    if report is not None:
        from slabfit.colocalisation.report import write_report

        write_report(found, report)
    return found.table


def colocalisation(a: Any, b: Any, priors: Priors) -> Colocalisation:
    """See `colocalise`."""
    for name, value in priors._asdict().items():
        require_share(name, value)
    first = _side(a, "a")
    second = _side(b, "b")
    rows = []
    has_overlap = False
    for overlap in overlaps(first, second):
        has_overlap = True
        rows += compare_signals(overlap, priors)
    if not has_overlap:
        raise InputError(
            f"{_whereabouts(first)} and {_whereabouts(second)} have no variant in common, by position and alleles or "
            "by name. Check that they cover the same region, on the same genome build."
        )
    table = pd.DataFrame(rows, columns=pd.Index(list(COLUMNS))).astype(COLUMNS)
    if not (first.has_jobs or second.has_jobs):
        table = table.drop(columns=["job_a", "job_b"])
    table = table.sort_values("H4", ascending=False, kind="stable", ignore_index=True)
    if doubtful := int((~table["converged"]).sum()):
        message = f"{doubtful:,} of the {len(table):,} pairs rest on a fit that has not converged."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return Colocalisation(first, second, priors, table)


def _side(given: Any, letter: str) -> Side:
    title = letter
    if isinstance(given, str | os.PathLike):
        title = str(given)
        path = Path(given).expanduser()
        if (path / SAVED_FIT).is_file():
            path /= SAVED_FIT
        if path.is_dir() or _is_saved_fit(path):
            given = load(path)
    if isinstance(given, Result):
        return FitSide(given, title)
    if isinstance(given, Scan):
        return ScanSide(given, title)
    if isinstance(given, str | os.PathLike) or hasattr(given, "columns"):
        return TableSide(given, title)
    raise InputError(
        f"{letter} must be a fit, a scan, a table of log Bayes factors, or the path of one, not {given!r:.80}."
    )


def _is_saved_fit(path: Path) -> bool:
    """A fit may be saved under any name. It is a zip archive, as a workbook or a zipped table is too."""
    if path.suffix == Path(SAVED_FIT).suffix:
        return True
    return is_text_file(path) and path.suffix.lower() != ".zip" and path.is_file() and zipfile.is_zipfile(path)


def _whereabouts(side: Side) -> str:
    (region, *others) = side.regions
    return side.title if others or region is None else f"{side.title} (at {region})"
