"""Running the jobs that a store lacks."""

from collections.abc import Sequence
from dataclasses import asdict

import pandas as pd

from slabfit.base.exceptions import InputError
from slabfit.base.progress import Counter
from slabfit.fitting import runner
from slabfit.theory.studies.grid import Replicate
from slabfit.theory.studies.measurement import Measures, measure
from slabfit.theory.studies.store import Store


def run(jobs: Sequence[Replicate], store: Store, workers: runner.Workers, report: Counter) -> pd.DataFrame:
    """A row for each job, with its settings and its measurements.

    Only this process writes to the store, so a cluster needs no shared disk.
    """
    found = {job: store.read(job) for job in jobs}
    waiting = [job for job, measures in found.items() if measures is None]
    done = len(found) - len(waiting)

    def keep(number: int, measures: Measures | runner.Lost) -> None:
        nonlocal done
        if not isinstance(measures, runner.Lost):
            store.write(waiting[number], measures)
            found[waiting[number]] = measures
            report(done := done + 1, len(found))

    report(done, len(found))
    try:
        runner.run(measure, waiting, workers, keep)
        if lost := [job for job in waiting if found[job] is None]:
            raise InputError(f"A fit of {lost[0].model} to {lost[0].n:,} rows is missing. {runner.Lost.reason}")
    except InputError as error:
        raise InputError(f"{error} Finished fits are kept in {store.folder}; run again to resume.") from error
    return pd.DataFrame([asdict(job) | (measures or {}) for job, measures in found.items()])
