"""The command that runs the benchmarks."""

import time
import traceback
from pathlib import Path

import click

from benchmarks import page, peers, store
from benchmarks.cases import NAMES, case
from benchmarks.settings import Settings, Unavailable

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def measure(name: str, settings: Settings) -> None:
    """Run one benchmark, print its tables and, unless the run is quick, store them."""
    module = case(name)
    context = store.context(settings, {peer: peers.version(peer) for peer in getattr(module, "PEERS", ())})
    start = time.perf_counter()
    rows = store.plain(module.run(settings))
    seconds = round(time.perf_counter() - start)
    click.echo(f"{page.tables(rows)}\n({seconds} s)\n")
    if not settings.quick:
        store.save(name, context | {"seconds": seconds, "rows": rows})
        page.write()
    elif hasattr(module, "plot"):
        page.draw(module, rows)


@click.command(epilog=f"Names: {', '.join(NAMES)}.")
@click.argument("names", nargs=-1, type=click.Choice(NAMES), metavar="[NAME]...")
@click.option("--data", type=click.Path(path_type=Path), default=DATA, help="The folder of real data sets.")
@click.option("--quick", is_flag=True, help="Use tiny sizes and store nothing.")
@click.option(
    "--max-time",
    type=click.FloatRange(0, min_open=True),
    help="Seconds after which a fit is stopped, unconverged.  [default: 600, or 2 with --quick]",
)
@click.option(
    "--share",
    type=click.FloatRange(0, 1, min_open=True),
    default=1.0,
    help="Run only this share of each study's data sets. The page says so.",
)
@click.option("--page-only", is_flag=True, help="Rewrite the page from the stored results, and run nothing.")
def main(
    names: tuple[str, ...], data: Path, quick: bool, max_time: float | None, share: float, page_only: bool
) -> None:
    """Run the named benchmarks, or all; store their results; rewrite docs/benchmarks.md."""
    if page_only:
        page.write()
        return
    settings = Settings(data, quick, max_time or (2 if quick else 600), share)
    failed = []
    for name in names or NAMES:
        click.secho(name, bold=True)
        try:
            measure(name, settings)
        except Unavailable as reason:
            click.echo(f"Skipped: {reason}\n")
        except Exception:
            # One failure must not cost a long run its other results.
            traceback.print_exc()
            failed.append(name)
    if failed:
        raise click.ClickException(f"These failed, and keep their earlier results: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
