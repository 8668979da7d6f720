"""The runner, on local processes and on a Dask cluster of separate processes that each test starts."""

import logging
import os
import signal
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest

import slabfit as sf
from slabfit.fitting import runner
from slabfit.fitting.runner import Lost, Workers
from slabfit.sampler import constants
from slabfit.sampler.engine import chain


def squaring(folder):
    def square(job):
        """Job 3 kills its worker the first time, and job -1 every time."""
        if job == -1 or (job == 3 and not (folder / "died").exists()):
            (folder / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.05)
        return job * job, os.getpid()

    return square


def results(work, jobs, workers):
    found = []
    runner.run(work, jobs, workers, lambda *pair: found.append(pair))
    assert sorted(number for number, _ in found) == list(range(len(jobs)))
    return [result for _, result in sorted(found, key=lambda pair: pair[0])]


@pytest.mark.floors
def test_a_killed_process_costs_nothing_and_a_deadly_job_only_itself(tmp_path):
    deadly, *others = results(squaring(tmp_path), [-1, *range(6)], Workers(2))
    assert isinstance(deadly, Lost) and [value for value, _ in others] == [0, 1, 4, 9, 16, 25]
    assert os.getpid() not in {process for _, process in others}


@pytest.mark.floors
def test_so_too_on_a_cluster(local_cluster, tmp_path):
    with local_cluster(2) as cluster:
        where = Workers(scheduler=cluster.scheduler_address)
        with cluster.get_client() as client:
            client.run(runner.running_code)  # So that neither worker starts late, importing.
        shares = pd.Series([process for _, process in results(squaring(tmp_path), range(10, 50), where)]).value_counts()
        assert len(shares) == 2 and shares.min() >= 10 and os.getpid() not in shares
        found = results(squaring(tmp_path), range(6), where)
        assert (tmp_path / "died").exists() and [value for value, _ in found] == [0, 1, 4, 9, 16, 25]
        cluster.scheduler.allowed_failures = 0
        assert isinstance(results(squaring(tmp_path), [-1], where)[0], Lost)


def test_a_cluster_that_closes_is_a_clear_error(local_cluster, monkeypatch, caplog):
    monkeypatch.setattr(runner, "CONNECT_SECONDS", 2)
    caplog.set_level(logging.CRITICAL)
    with local_cluster(1) as cluster, pytest.raises(sf.InputError, match="did not finish the work"):
        runner.run(time.sleep, [0.2] * 50, Workers(scheduler=cluster.scheduler_address), lambda *_: cluster.close())


def test_a_worker_with_other_code_is_refused(monkeypatch):
    monkeypatch.setattr(runner, "running_code", lambda: "slabfit 9")
    with pytest.raises(sf.InputError, match="this process slabfit 9"):
        results(abs, [1, 2], Workers(2))


def test_with_nothing_compiled_the_first_job_runs_alone(monkeypatch):
    def span(_):
        start = time.monotonic()
        time.sleep(0.1)
        return start, time.monotonic()

    monkeypatch.setattr(runner, "has_compiled", lambda: False)
    first, *others = results(span, range(3), Workers(3, threads=True))
    assert all(start >= first[1] for start, _ in others)


def test_compare_gives_the_same_numbers_on_a_cluster(local_cluster):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(60, 5)), columns=list("yabcd"))
    compare = partial(sf.compare, {"plain": sf.fit("y ~ .", data, seed=1, threads=1)}, 2)
    with local_cluster(1) as cluster:
        pd.testing.assert_frame_equal(compare(scheduler=cluster.scheduler_address), compare(), check_exact=True)


@pytest.mark.parametrize("given", [{"count": 0}, {"count": 1.5}, {"scheduler": 8786}, {"count": 2, "scheduler": "x"}])
def test_bad_arguments(given):
    with pytest.raises(sf.InputError, match=r"workers|scheduler"):
        Workers(**given)


def test_a_long_fit_borrows_threads_and_keeps_its_numbers(monkeypatch):
    monkeypatch.setattr(constants, "LONG_RUN", 0.0)
    monkeypatch.setattr(runner, "available_cores", lambda: 8)
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 4)), columns=["y", "a", "b", "c"])
    used = set()
    found = []
    run = chain.Runner.run
    monkeypatch.setattr(chain.Runner, "run", lambda self, *given: used.add(self.threads) or run(self, *given))
    fit = partial(sf.fit, data=data, seed=1, threads=1)
    for lend in (False, True):
        runner.run(fit, ["y ~ ."], Workers(3, threads=True, lend=lend), lambda _, own: found.append(own))
        assert used == ({1, 3} if lend else {1})
    assert found[0].pip.equals(found[1].pip)
