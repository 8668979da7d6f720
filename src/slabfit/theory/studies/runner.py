"""Running the jobs that a store lacks, on local processes or a Dask cluster."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import asdict

import pandas as pd
from joblib import Parallel, delayed, parallel_config

from slabfit.exceptions import InputError
from slabfit.theory.studies.grid import Job
from slabfit.theory.studies.measurement import Measures, measure
from slabfit.theory.studies.store import Store

CONNECT_SECONDS = 10.0


def run(
    jobs: Sequence[Job],
    store: Store,
    workers: int | None = None,
    scheduler: str | None = None,
    report: Callable[[int, int], None] = lambda done, total: None,
) -> pd.DataFrame:
    """A row for each job, with its settings and its measurements.

    Only this process writes to the store, so a cluster needs no shared disk. `workers` is the number of local
    processes, all cores by default. `report` is told how many jobs are finished, and of how many.
    """
    found = {job: store.read(job) for job in jobs}
    waiting = [job for job, measures in found.items() if measures is None]
    report(len(found) - len(waiting), len(found))
    if waiting:
        with _local(workers) if scheduler is None else _cluster(scheduler, store):
            results = Parallel(return_as="generator_unordered", batch_size=1)(map(delayed(_labelled), waiting))
            for done, (job, measures) in enumerate(results, len(found) - len(waiting) + 1):
                store.write(job, measures)
                found[job] = measures
                report(done, len(found))
    return pd.DataFrame([asdict(job) | (measures or {}) for job, measures in found.items()])


def _labelled(job: Job) -> tuple[Job, Measures]:
    return job, measure(job)


def _local(workers: int | None) -> parallel_config:
    return parallel_config("loky", n_jobs=workers or -1)


@contextmanager
def _cluster(address: str, store: Store) -> Generator[None]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError('--scheduler needs Dask: pip install "slabfit[dask]".') from None
    kept = f"Finished fits are kept in {store.folder}; run the command again to resume."
    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}. {kept}") from None
    with client:
        try:
            with parallel_config("dask", n_jobs=-1, client=client, wait_for_workers_timeout=CONNECT_SECONDS):
                yield
        except (OSError, CancelledError, KilledWorker) as error:
            raise InputError(f"The Dask cluster at {address} did not finish the work: {error}. {kept}") from None
