"""`slabfit study`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from slabfit.base.output import atomic
from slabfit.cli.folder import as_csv, check_destination
from slabfit.cli.terminal import say
from slabfit.cli.workers import counting, worker_flags

if TYPE_CHECKING:
    import pandas as pd

NAMES = ("contraction", "dimension", "selection", "shape", "coverage")


@click.command()
@click.argument("name", type=click.Choice([*NAMES, "all"]), metavar="NAME")
@click.option("--model", "models", multiple=True, metavar="NAME", help="Repeatable. By default all eleven.")
@click.option("--priors", multiple=True, type=click.Choice(["papers", "default"]), help="By default both.")
@click.option("--n", multiple=True, type=int, help="Rows in a data set; repeatable. By default 150, 400, 1200.")
@click.option("--p", type=int, help="Candidates, the same at every n. By default they grow with n.")
@click.option("--growth", type=float, help="The candidates are this power of n. By default 1.2.")
@click.option("--s", type=int, help="True effects. By default 5.")
@click.option("--smoothness", type=float, help="Sets the number of B-splines under the papers' priors.")
@click.option("--replicates", type=int, help="Data sets for each model and n. By default 45.")
@click.option("--chains", type=int, help="Chains in each fit. By default 4.")
@click.option("--draws", type=int, help="Draws in each chain. By default, as many as convergence takes.")
@click.option("--max-time", type=float, metavar="SECONDS", help="A fit then stops, unconverged. By default 600.")
@click.option("--seed", type=int, help="By default 1.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="studies",
    show_default=True,
    metavar="DIR",
    help="For the tables, the plots and the finished fits.",
)
@worker_flags
def study(name: str, out: Path, workers: int | None, scheduler: str | None, **settings: Any) -> None:
    """Check the papers' theorems by simulation.

    \b
    contraction  errors against the papers' rates
    dimension    the model's size, and the mass on strict supersets
    selection    the true model's probability, as the smallest effect grows
    shape        total variation from the normal mixture and the single normal
    coverage     95% intervals, beside an oracle's
    all          the five together

    The studies share their fits. A study that is stopped resumes when it is run again with the same --out.
    A folder of other code, or of another --p, --s, --chains, --draws or --seed, is refused.
    """
    from slabfit.fitting.runner import Workers
    from slabfit.theory.studies.catalogue import STUDIES
    from slabfit.theory.studies.grid import Grid
    from slabfit.theory.studies.runner import run
    from slabfit.theory.studies.store import Store

    where = Workers(workers, scheduler)
    names = NAMES if name == "all" else (name,)
    grid = Grid(**{key: value for key, value in settings.items() if value not in (None, ())})
    check_destination([out / f"{name}.{suffix}" for name in names for suffix in ("csv", "png")], [])
    jobs = grid.jobs(tuple(arm for name in names for arm in STUDIES[name].arms))
    with counting(True, "fit") as report:
        fits = run(jobs, Store(out / "fits", grid), where, report)
    for name in names:
        _write(name, fits, out)
    unconverged = int((fits["converged"] == 0).sum())
    say(f"Standard errors are in brackets. The tables and plots are in {out}.")
    remedy = (" Leave out --draws, with another --out." if grid.draws else " Raise --max-time.") * bool(unconverged)
    say(f"Unconverged fits: {unconverged} of {len(fits)}, all included.{remedy}")


def _write(name: str, fits: "pd.DataFrame", out: Path) -> None:
    from slabfit.theory.studies.catalogue import tables
    from slabfit.theory.studies.figure import draw
    from slabfit.theory.studies.summaries import as_text

    found = tables(name, fits)
    for title, table in found.items():
        with atomic(out / f"{title}.csv") as path:
            path.write_text(as_csv(table, index=False), encoding="utf-8")
        say(f"{title}\n{as_text(table).to_string(index=False)}\n")
    with atomic(out / f"{name}.png") as path:
        draw(name, found[name]).savefig(path, dpi=90)
