"""Running many jobs through joblib: on threads, on local processes, or on a Dask cluster."""

import os
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, TypeVar

from joblib import Parallel, ParallelBackendBase, delayed
from joblib.externals.loky.process_executor import TerminatedWorkerError

from slabfit.base import limits
from slabfit.base.exceptions import InputError
from slabfit.base.memory import available_cores
from slabfit.base.provenance import running_code
from slabfit.fitting.run import SPARE_THREADS
from slabfit.jit.cache import has_compiled

CONNECT_SECONDS = 10.0
IN_FLIGHT = 1024
"""Half the jobs that a cluster is given at a time. They do not follow its size, since it may grow."""

Job = TypeVar("Job")


@dataclass(frozen=True)
class Workers:
    """Where jobs run: on `count` local processes or threads, by default one a core, or else on a cluster.

    If they `lend`, a fit that turns out long takes a thread for each local worker, or for each core of its node.
    """

    count: int | None = None
    scheduler: str | None = None
    threads: bool = False
    lend: bool = False

    def __post_init__(self) -> None:
        count = self.count
        whole = isinstance(count, Integral) and not isinstance(count, bool)
        if count is not None and not (whole and 1 <= count <= limits.WORKERS):
            raise InputError(f"workers must be a whole number from 1 to {limits.WORKERS:,}, not {count!r}.")
        if not isinstance(self.scheduler, str | None):
            raise InputError('scheduler must be an address, such as "tcp://head:8786" or cluster.scheduler_address.')
        if count is not None and self.scheduler is not None:
            raise InputError("workers counts local processes, so it cannot go with scheduler. Leave one out.")


class Lost:
    """Stands for the result of a job that ended each worker which ran it."""

    reason = "Its worker died each time that it ran, as when memory runs out. Run fewer workers at once."


def run(work: Callable[[Job], Any], jobs: Sequence[Job], workers: Workers, keep: Callable[[int, Any], None]) -> None:
    """Call `keep` in this process with each job's place and `work(job)`, or `Lost()`, in the order that they finish.

    The jobs of a worker that dies are run again.
    """
    if not jobs:
        return
    if workers.lend:
        work = partial(_with_spare_threads, work, workers.count)
    waiting = set(everything := range(len(jobs)))
    suspects = set()
    # Otherwise every worker would compile the same code.
    batches = deque[Sequence[int]]([everything] if has_compiled() else [everything[:1], everything[1:]])

    def tasks(batch: Sequence[int], started: list[int]) -> Iterator[Any]:
        for number in batch:
            started.append(number)
            yield delayed(_numbered)(running_code(), number, jobs[number], work)

    with _pool(workers, work, len(jobs)) as parallel:
        while batches:
            if not (batch := batches.popleft()):
                continue
            results = None
            try:
                for number, result in (results := parallel()(tasks(batch, started := []))):
                    keep(number, result)
                    waiting.remove(number)
            except TerminatedWorkerError:
                if len(batch) == 1 and batch[0] in suspects:
                    keep(batch[0], Lost())
                    continue
                # One death ends the whole pool, and any job under way may be its cause. Halving them finds it.
                running = [number for number in started or batch[:1] if number in waiting]
                suspects.update(running)
                batches.extend((batch[len(started) or 1 :], running[::2], running[1::2]))
            except BaseException as error:
                if results is not None:
                    results.throw(error)  # So that joblib ends the other jobs now.
                raise


def _with_spare_threads(work: Callable[[Job], Any], count: int | None, job: Job) -> Any:
    token = SPARE_THREADS.set(min(count or limits.WORKERS, available_cores()))
    try:
        return work(job)
    finally:
        SPARE_THREADS.reset(token)


def _numbered(code: str, number: int, job: Job, work: Callable[[Job], Any]) -> tuple[int, Any]:
    if running_code() != code:
        raise InputError(f"A worker has {running_code()}, and this process {code}. Install the same on both.")
    return number, work(job)


@contextmanager
def _pool(workers: Workers, work: Any, jobs: int) -> Generator[Callable[[], Parallel]]:
    parallel = partial(Parallel, return_as="generator_unordered", batch_size=1)
    if workers.scheduler is not None:
        with _client(workers.scheduler) as client, _sent(client, work) as name:
            yield partial(parallel, backend=_Dask(client, name))
    elif workers.threads:
        yield partial(parallel, workers.count or available_cores(), prefer="threads")
    else:
        count = int(workers.count or available_cores())
        # With a count of 1, joblib works in this process, which a crash would end.
        yield partial(parallel, min(count, max(jobs, 2)), initializer=_die_with, initargs=(os.getpid(),))


def _die_with(parent: int) -> None:
    """A worker would otherwise outlive a killed parent by minutes."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.getppid() == parent:
        threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _client(address: str) -> Generator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError('A scheduler needs Dask: pip install "slabfit[dask]".') from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}.") from None
    with client:
        try:
            yield client
        except (OSError, CancelledError) as error:
            raise InputError(f"The Dask cluster at {address} did not finish the work: {error}") from None


@contextmanager
def _sent(client: Any, work: Any) -> Generator[str]:
    """Every worker holds `work` under this name, one that starts later too. Jobs would crowd on a sole holder."""
    from distributed import WorkerPlugin

    plugin = WorkerPlugin()
    vars(plugin)["work"] = work
    name = f"slabfit-{uuid.uuid4()}"
    client.register_plugin(plugin, name)
    try:
        yield name
    finally:
        if client.status == "running" and client.scheduler_comm and not client.scheduler_comm.closed():
            client.unregister_worker_plugin(name)


def _held(name: str, job: Any) -> Any:
    from distributed import get_worker

    return vars(get_worker().plugins[name])["work"](job)


class _Dask(ParallelBackendBase):
    """A cluster as joblib's back end, for work that was `_sent`. Jobs wait for workers that are yet to start.

    joblib's own hangs when a job keeps killing its worker, and never uses a cluster of one thread.
    """

    supports_retrieve_callback = True

    def __init__(self, client: Any, name: str) -> None:
        super().__init__()
        self._client = client
        self._numbers = {}
        self._work = partial(_held, name)

    def effective_n_jobs(self, n_jobs: int) -> int:
        return IN_FLIGHT

    def submit(self, func: Any, callback: Any = None) -> Any:
        ((function, (code, number, job, _), _),) = func.items
        # Dask leaves what is inside a partial alone.
        future = self._client.submit(partial(function, code, number, job, self._work), pure=False)
        self._numbers[future.key] = number
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: Any) -> list[tuple[int, Any]]:
        from distributed import KilledWorker

        number = self._numbers.pop(out.key)
        try:
            return [out.result()]
        except KilledWorker:
            return [(number, Lost())]
        finally:
            out.release()
