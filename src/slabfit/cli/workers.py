"""What the commands that run many fits share."""

import sys
from collections.abc import Callable, Generator
from contextlib import contextmanager

import click

from slabfit.base import limits
from slabfit.cli.terminal import say

LINES = 20
"""Of progress, in a log."""


def worker_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `--workers` and `--scheduler`."""
    command = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead.")(command)
    count = click.IntRange(1, limits.WORKERS)
    return click.option("--workers", type=count, help="Local processes. By default one for each core.")(command)


@contextmanager
def counting(enabled: bool, noun: str) -> Generator[Callable[[int, int], None]]:
    """A bar on a terminal, and a line now and then in a log."""
    from slabfit.base.progress import job_bar

    with job_bar(enabled, noun) as bar:

        def report(done: int, total: int) -> None:
            bar(done, total)
            if enabled and not sys.stderr.isatty() and (done % max(total // LINES, 1) == 0 or done == total):
                say(f"{done:,} of {total:,} {noun}s are finished.", err=True)

        yield report
