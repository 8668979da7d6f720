"""`slabfit fit-summary`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import slabfit as sf
from slabfit.base.exceptions import InputError
from slabfit.base.output import SAVED_FIT
from slabfit.cli.arguments import read_prior
from slabfit.cli.fit import finish
from slabfit.cli.folder import COEFFICIENTS, KEEP_DATA, REPORT, check_destination
from slabfit.cli.terminal import plain_warnings

_PATH = click.Path(path_type=Path)
_PASSED_ON = (
    *("mismatch", "prior_weights", "chains", "threads"),
    *("precision", "draws", "max_time", "seed", "progress"),
)
_OPTIONS = (
    click.option(
        "--study",
        "studies",
        type=(str, _PATH, _PATH),
        multiple=True,
        metavar="NAME STATS LD",
        help="One of several studies, in place of STATS and LD. --n, --panel and --column then also take NAME:VALUE.",
    ),
    click.option("--n", multiple=True, metavar="N|CASES,CONTROLS", help="The study's size, if STATS has none."),
    click.option("--panel", multiple=True, metavar="N", help="The number of samples behind a matrix LD, if known."),
    click.option("--mismatch/--no-mismatch", default=True, help="Allow for correlations that are not the study's."),
    click.option(
        "--column",
        "--columns",
        "columns",
        multiple=True,
        metavar="ROLE=NAME",
        help='Name a column of STATS, such as "z=STAT"; "position=" ignores one. May be repeated.',
    ),
    click.option("--prior", metavar="PRIOR", help='On the variants: "theory", or "SpikeSlab(...)".'),
    click.option("--size", metavar="PRIOR", help='On the number of effects, such as "Geometric(5)".'),
    click.option("--rate", metavar="PRIOR", help='The slab\'s rate: a number, or "Gamma(2, 0.5)".'),
    click.option("--background/--no-background", default=None, help="Give every candidate a small effect too."),
    click.option("--prior-weights", metavar="COLUMN", help="The column of STATS that holds them, such as SNPVAR."),
    click.option("--chains", type=int, help="The number of chains.  [default: 4]"),
    click.option("--threads", type=int, help="The result does not depend on it.  [default: all cores; in a scan, 1]"),
    click.option("--precision", type=float, help="The largest Monte Carlo error of a probability.  [default: 0.01]"),
    click.option("--draws", type=int, help="A fixed number of draws per chain, instead of --precision."),
    click.option("--max-time", type=float, metavar="SECONDS", help="Stop sampling then.  [default: 600]"),
    click.option("--seed", type=int, help="The same seed gives the same numbers."),
    click.option("--progress/--no-progress", default=True, help="A bar on a terminal."),
)


def summary_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags that `summary_arguments` reads."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def summary_arguments(stats: Path | None, ld: tuple[Path, ...], flags: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `fit_summary` other than the region."""
    studies = flags["studies"]
    names = [name for name, _, _ in studies]
    if bool(studies) == (stats is not None):
        raise InputError("Give either STATS and LD, or --study NAME STATS LD for each of several studies.")
    if len(set(names)) < len(names):
        raise InputError("Each --study needs a name of its own.")
    arguments = {name: flags[name] for name in _PASSED_ON if flags[name] is not None}
    if studies:
        arguments["stats"] = {name: path for name, path, _ in studies}
        arguments["ld"] = {name: path for name, _, path in studies}
    else:
        arguments["stats"] = stats
        arguments["ld"] = ld[0] if len(ld) == 1 else list(ld) or None
    for name, read in (("n", _size), ("panel", _panel), ("columns", _columns)):
        texts = flags[name]
        shared = [text for text in texts if text.partition(":")[0] not in names]
        own = {key: [text.removeprefix(f"{key}:") for text in texts if text.startswith(f"{key}:")] for key in names}
        arguments[name] = {key: read(shared + own[key]) for key in names} if studies else read(shared)
    return arguments | {"prior": read_prior(flags)}


def summary_inputs(arguments: dict[str, Any]) -> list[Path]:
    """The files among them."""
    given = [arguments["stats"], arguments["ld"]]
    lists = [list(own.values()) if isinstance(own, dict) else own if isinstance(own, list) else [own] for own in given]
    return [path for paths in lists for path in paths if path is not None]


def _columns(texts: list[str]) -> dict[str, str | None]:
    pairs = [text.partition("=") for text in texts]
    if wrong := [role for role, equals, _ in pairs if not equals]:
        raise InputError(f'--column: cannot read {wrong[0]!r}. Write ROLE=NAME, as in "z=STAT".')
    return {role.strip(): name or None for role, _, name in pairs}


def _panel(texts: list[str]) -> int | None:
    try:
        return int(texts[-1]) if texts else None
    except ValueError:
        raise InputError(f"--panel: cannot read {texts[-1]!r}. Write a whole number.") from None


def _size(texts: list[str]) -> tuple[float, ...] | None:
    if not texts:
        return None
    text = texts[-1]
    parts = [part.strip() for part in text.split(",")]
    # In 50,000 the comma parts no two counts.
    if len(parts) == 2 and len(parts[0]) <= 3 and len(parts[1]) == 3:
        raise InputError(
            f"--n {text} could be one number or two. Write {''.join(parts)} for the size, or {'/'.join(parts)} for "
            "cases and controls."
        )
    try:
        return tuple(float(count) for part in parts for count in part.split("/")) or None
    except ValueError:
        raise InputError(f"--n: cannot read {text!r}. Write a number, or CASES,CONTROLS.") from None


@click.command("fit-summary")
@click.argument("stats", type=_PATH, required=False)
@click.argument("ld", type=_PATH, nargs=-1)
@click.option("--out", type=_PATH, metavar="DIR", help=f"Write {COEFFICIENTS}, {REPORT} and {SAVED_FIT} here.")
@KEEP_DATA
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of the summary.")
@click.option("--region", metavar="CHR:START-END", help="Only the variants there.")
@summary_flags
def fit_summary(
    stats: Path | None, ld: tuple[Path, ...], out: Path | None, as_json: bool, region: str | None, **flags: Any
) -> None:
    """Fine-map a locus from the association results in STATS.

    LD is a reference panel's genotypes, or a matrix of signed correlations. Without it, one effect at most is allowed.

    \b
      slabfit fit-summary gwas.tsv.gz panel.bed --region 1:25000000-26000000 --out locus
      slabfit fit-summary z.tsv ld.npy --n 10000
      slabfit fit-summary --study EUR eur.tsv eur.bed --study AFR afr.tsv afr.bed --n EUR:400000 --n AFR:60000
    """
    arguments = summary_arguments(stats, ld, flags)
    if out is not None:
        check_destination([out / name for name in (COEFFICIENTS, REPORT, SAVED_FIT)], summary_inputs(arguments))
    with plain_warnings():
        result = sf.fit_summary(region=region, **arguments)
        finish(result, out, as_json=as_json, keep_data=flags["keep_data"])
