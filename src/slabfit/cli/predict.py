"""`slabfit predict`."""

from pathlib import Path

import click

from slabfit.base.output import SAVED_FIT, atomic, input_files
from slabfit.cli.arguments import read_matrix
from slabfit.cli.folder import as_csv, check_destination
from slabfit.cli.terminal import plain_warnings, say, say_json

_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("fitted", metavar="DIR", type=_PATH)
@click.argument("new", type=_PATH)
@click.option(
    "--candidates", type=_PATH, multiple=True, metavar="FILE", help="The new rows' candidates, matched as in the fit."
)
@click.option("--covariates", type=_PATH, metavar="FILE", help="The new rows' covariates, likewise.")
@click.option("--level", type=float, default=0.95, show_default=True, help="The intervals' probability.")
@click.option(
    "--interval",
    type=click.Choice(["observation", "mean"]),
    help="For a new observation, or for its mean alone.  [default: observation; for summary statistics, mean]",
)
@click.option(
    "--scale",
    type=click.Choice(["response", "link", "original"]),
    default="response",
    show_default=True,
    help="link gives the linear predictor. original undoes a log or sqrt of the response in the formula.",
)
@click.option("--times", metavar="T,T", help="For a Cox fit: give the probability of survival to these times.")
@click.option("--all-new", is_flag=True, help="The rows are of no fitted group or series, and have no fitted relative.")
@click.option("--out", type=_PATH, metavar="FILE", help="Write the CSV here instead of printing it.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with a list for each column.")
def predict(
    fitted: Path,
    new: Path,
    candidates: tuple[Path, ...],
    covariates: Path | None,
    level: float,
    interval: str | None,
    scale: str,
    times: str | None,
    all_new: bool,
    out: Path | None,
    as_json: bool,
) -> None:
    """Predict the rows of the table NEW from the fit that `slabfit fit --out DIR` saved.

    Prints a CSV with one line for each row of NEW, in the same order; with --times, for each row and time.
    NEW may be a genotype file.
    """
    import pandas as pd

    from slabfit.api import load_fit
    from slabfit.data.read.genotypes.opening import is_genotypes, open_readers

    saved = fitted / SAVED_FIT if fitted.is_dir() else fitted
    if out is not None:
        sets = [open_readers(path) for path in (new, *candidates) if is_genotypes(path)]
        files = [path for readers in sets for reader in readers for path in reader.files]
        check_destination([out], [saved, new, *candidates, covariates, *files])
    matrix = read_matrix(candidates[0]) if len(candidates) == 1 else list(candidates) or None
    with plain_warnings():
        fit = load_fit(saved)
        if times is None:
            frame = fit.predict(new, matrix, level, interval, scale, covariates, all_new)
        else:
            frame = fit.survival(new, at := times.split(","), matrix, level, covariates, all_new).reset_index()
            frame.index, frame["row"] = pd.Index(frame["row"]), frame.index // len(at) + 1
    for caution in frame.attrs.get("cautions", ()):
        say(f"Note: {caution}", err=True)
    if frame.columns.nlevels > 1:
        frame.columns = [f"{response}_{field}" for response, field in frame.columns]
    if is_genotypes(new):
        frame.insert(0, "IID", frame.index)
    if out is not None:
        with atomic(out, input_files(*fit.design.later_files)) as partial:
            out.parent.mkdir(parents=True, exist_ok=True)
            partial.write_text(as_csv(frame, index=False), encoding="utf-8")
    if as_json:
        say_json(frame.to_dict("list"))
    elif out is None:
        say(as_csv(frame, index=False).rstrip("\n"))
