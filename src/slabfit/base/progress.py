"""A progress bar on a terminal or in a notebook, and nothing in a pipe."""

from collections.abc import Callable, Generator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

Counter = Callable[[int, int], None]
"""Is told how many jobs are finished, and of how many."""


@contextmanager
def progress_bar(enabled: bool) -> Generator[Callable[[str, float], None]]:
    """Yield a function that takes the stage's name and the share of it that is done."""
    if not (enabled and (console := _screen())):
        yield lambda stage, share: None
        return
    columns = (TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("preparing", total=1.0)
        yield lambda stage, share: bar.update(task, description=stage, completed=min(share, 0.99))


@contextmanager
def job_bar(enabled: bool, noun: str) -> Generator[Counter]:
    """A count of finished jobs, with the time left."""
    if not (enabled and (console := _screen())):
        yield lambda done, total: None
        return
    count = TextColumn(f"{{task.completed:,.0f}} of {{task.total:,.0f}} {noun}s")
    columns = (count, BarColumn(), TimeElapsedColumn(), "spent,", TimeRemainingColumn(), "left")
    with Progress(*columns, console=console, transient=True, speed_estimate_period=3600) as bar:
        task = bar.add_task(noun, visible=False)
        yield lambda done, total: bar.update(task, completed=done, total=total, visible=True)


def _screen() -> Console | None:
    console = Console(stderr=True)
    return console if console.is_terminal or console.is_jupyter else None
