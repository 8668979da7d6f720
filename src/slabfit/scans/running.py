"""Running the jobs that a folder lacks."""

import os
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from slabfit.base.exceptions import ConvergenceWarning, InputError
from slabfit.base.progress import Counter, job_bar
from slabfit.base.provenance import held
from slabfit.base.wording import counted, listing
from slabfit.fitting import runner
from slabfit.models.options import Options
from slabfit.scans.annotations.enrichment import Annotations, Enrichment
from slabfit.scans.folder import Folder
from slabfit.scans.outcome import failure, perform
from slabfit.scans.plan import Job, ScanPlan, job_seed
from slabfit.scans.result import PLANNERS, Scan
from slabfit.scans.tables import Tables


def run_scan(
    kind: str, call: dict[str, Any], out: Any, keep_data: bool, workers: runner.Workers, progress: bool | Counter
) -> Scan:
    """`call` has the arguments of the kind's planner, and any `annotations`."""
    if not isinstance(out, str | os.PathLike | None):
        raise InputError(f"out must be the path of a folder, not {out!r}.")
    began = time.time()
    options = call["options"]
    plan = PLANNERS[kind](**{name: value for name, value in call.items() if name != "annotations"})
    annotations = None
    if given := call.get("annotations"):
        annotations = Annotations(given, plan.jobs, call["window"])
        plan = replace(plan, files=(*plan.files, *(own for own in given if isinstance(own, Path))))
    path = Path(tempfile.mkdtemp(prefix="slabfit-") if out is None else out).expanduser().absolute()
    bar = job_bar(bool(progress), "job") if isinstance(progress, int | None) else nullcontext(progress)
    with held(path):
        folder = Folder.claim(path, kind, call, plan, keep_data, is_temporary=out is None)
        try:
            with bar as report:
                _Passes(plan, replace(options, seed=folder.seed), workers, report).finish(folder, annotations)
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


class _Passes:
    """Runs over the jobs. One that failed is run again, since its cause may have passed."""

    def __init__(self, plan: ScanPlan, options: Options, workers: runner.Workers, report: Counter) -> None:
        self._plan = plan
        self._options = options
        self._workers = workers
        self._report = report
        self._total = len(plan.jobs)
        self._done = 0

    def finish(self, folder: Folder, annotations: Annotations | None) -> None:
        """With annotations, every job is fitted without them, and then under the weights that the others give it."""
        jobs = self._plan.jobs
        if annotations is None:
            return self._run(folder, self._waiting(folder), jobs.__getitem__)
        self._total *= 2
        first = folder.first_pass
        self._run(first, self._waiting(first), jobs.__getitem__)
        enrichment = Enrichment(annotations, jobs, first)
        folder.keep_enrichment(enrichment.record)
        weighted = []
        for number in self._waiting(folder):
            if enrichment.applies_to(number):
                weighted.append(number)
            else:
                folder.keep_unweighted(number)
        self._run(folder, weighted, lambda number: replace(jobs[number], weights=enrichment.weights(number)))

    def _waiting(self, folder: Folder) -> list[int]:
        """Jobs of one stretch of the genotypes follow one another, so that a worker reads it once."""
        jobs = self._plan.jobs
        waiting = [j for j in range(len(jobs)) if not folder.is_finished(j, self._options.max_time)]
        return sorted(waiting, key=lambda j: str(jobs[j].stretch))

    def _run(self, folder: Folder, waiting: list[int], job: Callable[[int], Job]) -> None:
        jobs = self._plan.jobs

        def keep(place: int, content: bytes | runner.Lost) -> None:
            number = waiting[place]
            if isinstance(content, runner.Lost):
                content = failure(folder.key, job_seed(folder.seed, jobs[number].name), content.reason)
            folder.write(number, content)
            self._count(1)

        self._count(len(jobs) - len(waiting))
        fitter = self._plan.fitter.prepared([jobs[j] for j in waiting], self._options)
        runner.run(partial(perform, fitter, self._options, folder.key), _Lazy(waiting, job), self._workers, keep)

    def _count(self, finished: int) -> None:
        self._done += finished
        self._report(self._done, self._total)


@dataclass(frozen=True)
class _Lazy(Sequence[Job]):
    """Jobs that are made as they are sent, so that few have their weights in memory at a time."""

    numbers: list[int]
    job: Callable[[int], Job]

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, place: Any) -> Any:
        return self.job(self.numbers[place])


def _warn(scan: Scan) -> None:
    jobs = scan.jobs
    if len(errors := jobs["error"].dropna()):
        first = f"{errors.index[0]}: {errors.iloc[0]}"
        warnings.warn(f"{len(errors):,} of {counted(len(jobs), 'job')} gave no fit. {first}", stacklevel=5)
    if unsettled := jobs.index[~jobs["converged"] & jobs["error"].isna()].tolist():
        message = f"{len(unsettled):,} of {counted(len(jobs), 'job')} did not converge: {listing(unsettled)}."
        warnings.warn(message, ConvergenceWarning, stacklevel=5)
