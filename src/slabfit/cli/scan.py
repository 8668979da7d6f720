"""`slabfit scan` and `slabfit scan-summary`."""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import slabfit as sf
from slabfit.base.exceptions import InputError
from slabfit.base.wording import listing
from slabfit.cli.arguments import candidates_file, file_or_names, fit_options, read_candidates
from slabfit.cli.fit import fit
from slabfit.cli.fit_summary import summary_arguments, summary_flags
from slabfit.cli.folder import KEEP_DATA, check_destination
from slabfit.cli.terminal import NOT_CONVERGED, plain_warnings, say, say_json
from slabfit.cli.workers import counting, worker_flags
from slabfit.scans.layout import FILES, REPORT, SCORE, TABLES

if TYPE_CHECKING:
    from slabfit.scans.result import Scan

_PATH = click.Path(path_type=Path)
_OPTIONS = (
    click.option(
        "--regions",
        "--region",
        "regions",
        multiple=True,
        metavar="FILE|CHR:START-END",
        help="A BED file of regions to fit; or one region, which may be repeated.",
    ),
    click.option(
        "--annotations",
        multiple=True,
        metavar="FILE|distance",
        help="Learn prior weights from a table by variant, or from the distance to the trait. It may be repeated.",
    ),
    click.option(
        "--out",
        type=_PATH,
        default="scan",
        show_default=True,
        metavar="DIR",
        help="For the tables and the report. A stopped scan resumes from it.",
    ),
    KEEP_DATA,
    click.option("--json", "as_json", is_flag=True, help="Print the jobs and the credible sets as one JSON object."),
    worker_flags,
)


def _scan_flags(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@click.command()
@click.argument("data", type=_PATH)
@click.argument("formula")
@click.option("--traits", metavar="FILE|A,B", help="Their names. By default each row of a phenotype BED file.")
@click.option("--first-trait", metavar="COLUMN", help="The first of a range of traits.")
@click.option("--last-trait", metavar="COLUMN", help="The last of that range.")
@click.option("--trait-regex", metavar="PATTERN", help="The traits are the columns whose names contain this pattern.")
@click.option("--window", type=float, metavar="BP", help="Fit each trait to the variants this near its position.")
@_scan_flags
def scan(data: Path, formula: str, window: float | None, **flags: Any) -> None:
    """Fit FORMULA to each trait of DATA, in each region. In it, the word trait stands for each of them.

    \b
      slabfit scan expression.bed.gz "rank_normal(trait) ~ ." --candidates chr22.bed \\
          --covariates covariates.txt.gz --window 1000000 --annotations distance --out eqtl
      slabfit scan pheno.tsv "trait ~ . + age" --traits ldl,hdl --candidates all.pgen --regions loci.bed

    Exit status 3 means that a job has not converged or gave no fit. The others are written all the same.
    """
    arguments = fit_options(flags) | {"traits": _traits(flags), "covariates": file_or_names(flags["covariates"])}
    arguments |= {"maf": flags["maf"] or 0, "variants": file_or_names(flags["variants"])}
    files = flags["candidates"]
    candidates = (
        list(files) if len(files) > 1 else read_candidates(flags | dict.fromkeys(("region", "maf", "variants")))
    )
    listed = [candidates_file(flags[name]) for name in ("traits", "variants")]
    inputs = [*listed, flags["prior_weights"], flags["groups"]]
    _run(partial(sf.scan, formula, data, window=window, candidates=candidates, **arguments), flags, inputs)


scan.params += [
    own for own in fit.params if own.name not in ("data", "formula", "out", "keep_data", "as_json", "dry_run", "region")
]


@click.command("scan-summary")
@click.argument("stats", type=_PATH, required=False)
@click.argument("ld", type=_PATH, nargs=-1)
@click.option("--threshold", type=float, default=5e-8, show_default=True, help="The p-value that makes a peak.")
@click.option("--window", type=float, default=500_000, show_default=True, metavar="BP", help="To each side of a peak.")
@_scan_flags
@summary_flags
def scan_summary(stats: Path | None, ld: tuple[Path, ...], threshold: float, window: float, **flags: Any) -> None:
    """Fine-map every locus of the association results in STATS. LD is a reference panel's genotypes.

    \b
      slabfit scan-summary gwas.tsv.gz panel.bed --out loci

    Exit status 3 means that a locus has not converged or gave no fit. The others are written all the same.
    """
    arguments = summary_arguments(stats, ld, flags) | {"threshold": threshold, "window": window}
    _run(partial(sf.scan_summary, **arguments), flags, [])


def _traits(flags: dict[str, Any]) -> Any:
    text = flags["traits"]
    chosen = [flags[name] for name in ("first_trait", "last_trait", "trait_regex")]
    if any(chosen):
        if text is not None:
            raise InputError("--first-trait, --last-trait and --trait-regex choose the traits. Drop --traits.")
        return sf.columns(*chosen)
    if not isinstance(found := file_or_names(text), Path):
        return found
    try:
        return [name for line in found.read_text(encoding="utf-8-sig").splitlines() if (name := line.strip())]
    except (OSError, UnicodeError) as error:
        raise InputError(f"--traits must be names, or a text file with one on each line: {error}.") from None


def _run(start: Callable[..., "Scan"], flags: dict[str, Any], inputs: list[Path | None]) -> None:
    """Run, write, print, and exit with the verdict."""
    out = flags["out"]
    regions = flags["regions"]
    check_destination([out / name for name in FILES], inputs)
    where = {name: flags[name] for name in ("out", "keep_data", "workers", "scheduler", "annotations")}
    with plain_warnings(), counting(flags["progress"], "job") as report:
        warnings.filterwarnings("ignore", r"[0-9,]+ of [0-9,]+ jobs? ")  # The summary says it.
        result = start(regions=regions[0] if len(regions) == 1 else list(regions) or None, progress=report, **where)
    try:
        result.report(out / REPORT)
        tables = [name for name in TABLES if (out / f"{name}.tsv").exists()]
        others = [name for name in (SCORE, REPORT) if (out / name).exists()]
        say(f"Wrote {listing(tables)}, as Parquet and TSV, and {' and '.join(others)} in {out}.", err=True)
    finally:
        if flags["as_json"]:
            frames = {"jobs": result.jobs.reset_index(), "credible_sets": result.credible_sets}
            frames["enrichment"] = result.enrichment.reset_index()
            records = {name: frame.to_dict("records") for name, frame in frames.items()}
            say_json({"converged": result.converged, "seed": result.seed, **records, "notes": result.notes})
        else:
            say(str(result.summary()))
    if not result.converged:
        sys.exit(NOT_CONVERGED)
