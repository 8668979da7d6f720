"""Running the jobs that a folder lacks."""

import os
import tempfile
import time
import warnings
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from slabfit.base.exceptions import ConvergenceWarning, InputError
from slabfit.base.progress import Counter, job_bar
from slabfit.base.provenance import held
from slabfit.base.wording import counted, listing
from slabfit.fitting import runner
from slabfit.models.options import Options
from slabfit.scans.folder import Folder
from slabfit.scans.outcome import failure, perform
from slabfit.scans.plan import ScanPlan, job_seed
from slabfit.scans.result import PLANNERS, Scan
from slabfit.scans.tables import Tables


def run_scan(
    kind: str, call: dict[str, Any], out: Any, keep_data: bool, workers: runner.Workers, progress: bool | Counter
) -> Scan:
    """`call` has the arguments of the kind's planner."""
    if not isinstance(out, str | os.PathLike | None):
        raise InputError(f"out must be the path of a folder, not {out!r}.")
    began, plan, options = time.time(), PLANNERS[kind](**call), call["options"]
    path = Path(tempfile.mkdtemp(prefix="slabfit-") if out is None else out).expanduser().absolute()
    bar = job_bar(bool(progress), "job") if isinstance(progress, int | None) else nullcontext(progress)
    with held(path):
        folder = Folder.claim(path, kind, None if out is None else call, plan, options.seed, keep_data)
        if out is None:
            folder.make_temporary()
        try:
            with bar as report:
                _finish(plan, folder, replace(options, seed=folder.seed), workers, report)
            tables = Tables(folder)
            if out is not None:
                tables.write()
                folder.tidy(began)
        except InputError as error:
            kept = f" Finished jobs are kept in {out}; run again to resume." * (out is not None)
            raise InputError(f"{error}{kept}") from error
    scan = Scan(tables, (plan, options))
    _warn(scan)
    return scan


def _finish(plan: ScanPlan, folder: Folder, options: Options, workers: runner.Workers, report: Counter) -> None:
    """A job that failed is run again, since its cause may have passed."""
    total = len(plan.jobs)
    # Jobs of one stretch of the genotypes follow one another, so that a worker reads it once.
    waiting = sorted((j for j in range(total) if not folder.succeeded(j)), key=lambda j: str(plan.jobs[j].stretch))
    done = total - len(waiting)

    def keep(place: int, content: bytes | runner.Lost) -> None:
        nonlocal done
        if isinstance(content, runner.Lost):
            content = failure(folder.key, job_seed(folder.seed, jobs[place].name), content.reason)
        folder.write(waiting[place], content)
        report(done := done + 1, total)

    report(done, total)
    jobs = [plan.jobs[j] for j in waiting]
    runner.run(partial(perform, plan.fitter.prepared(jobs, options), options, folder.key), jobs, workers, keep)


def _warn(scan: Scan) -> None:
    jobs = scan.jobs
    if len(errors := jobs["error"].dropna()):
        first = f"{errors.index[0]}: {errors.iloc[0]}"
        warnings.warn(f"{len(errors):,} of {counted(len(jobs), 'job')} gave no fit. {first}", stacklevel=5)
    if unsettled := jobs.index[~jobs["converged"] & jobs["error"].isna()].tolist():
        message = f"{len(unsettled):,} of {counted(len(jobs), 'job')} did not converge: {listing(unsettled)}."
        warnings.warn(message, ConvergenceWarning, stacklevel=5)
