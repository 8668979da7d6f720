"""`slabfit colocalise`."""

import warnings
from pathlib import Path

import click

from slabfit.base.exceptions import ConvergenceWarning, InputError
from slabfit.base.output import atomic
from slabfit.cli.folder import as_csv, check_destination
from slabfit.cli.terminal import NOT_CONVERGED, plain_warnings, say, say_json

TABLE, REPORT = "colocalisation.csv", "colocalisation.html"
"""Not the names in a folder of results, so that --out may be one."""
_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("a", type=_PATH)
@click.argument("b", type=_PATH)
@click.option("--p1", type=float, default=1e-4, show_default=True, help="The chance that a variant affects only A.")
@click.option("--p2", type=float, default=1e-4, show_default=True, help="That it affects only B.")
@click.option("--p12", type=float, default=5e-6, show_default=True, help="That it affects both.")
@click.option("--out", type=_PATH, metavar="DIR", help=f"Write {TABLE} and {REPORT} here.")
@click.option("--report", type=_PATH, metavar="FILE", help="Write the report to this file.")
@click.option("--json", "as_json", is_flag=True, help="Print the table as JSON instead of the summary.")
def colocalise(
    a: Path, b: Path, p1: float, p2: float, p12: float, out: Path | None, report: Path | None, as_json: bool
) -> None:
    """Say whether the signals of A and B are the same variants'.

    Each is the folder of a fit or a scan, a saved fit, or a table of log Bayes factors from the eQTL Catalogue or
    FinnGen.

    \b
      slabfit colocalise loci eqtl --out shared
    """
    from slabfit.colocalisation.api import colocalisation
    from slabfit.colocalisation.hypotheses import Priors
    from slabfit.colocalisation.report import summarise, write_report

    if report is None and out is not None:
        report = out / REPORT
    targets = [path for path in (out and out / TABLE, report) if path is not None]
    check_destination(targets, [a, b])
    with plain_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The summary says it.
        found = colocalisation(a, b, Priors(p1, p2, p12))
    try:
        for target in targets:
            target.parent.mkdir(parents=True, exist_ok=True)
        if out is not None:
            with atomic(out / TABLE, (*found.a.files, *found.b.files)) as partial:
                partial.write_text(as_csv(found.table, index=False), encoding="utf-8")
        if report is not None:
            write_report(found, report)
            say(f"Wrote {' and '.join(map(str, targets))}.", err=True)
    except OSError as error:
        raise InputError(f"Cannot write {error.filename}: {error.strerror}.") from None
    finally:
        if as_json:
            say_json({"pairs": found.table.to_dict("records")})
        else:
            say(str(summarise(found)))
    if not found.table["converged"].all():
        raise SystemExit(NOT_CONVERGED)
