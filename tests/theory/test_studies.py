import json
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import slabfit.fitting.runner
from slabfit.base import provenance
from slabfit.cli import main
from slabfit.cli.study import NAMES
from slabfit.theory.studies import runner
from slabfit.theory.studies.catalogue import STUDIES
from slabfit.theory.studies.grid import MAIN, Grid
from slabfit.theory.studies.store import Store
from slabfit.theory.studies.summaries import slope

SMALL = "--model graphical --priors papers --n 100 --n 400 --p 8 --s 2 --replicates 1 --chains 1 --draws 32"
GRID = Grid(("graphical",), ("papers",), (100, 400), 8, 2, 1, 1, 32)
JOBS = GRID.jobs((MAIN,))


def stored(out):
    return list(map(Store(out / "fits", GRID).read, JOBS))


def study(name, out, *flags):
    arguments = ["study", name, "--out", str(out), *SMALL.split(), *flags]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("studies")
    result = study("all", out, "--workers", "1")
    assert result.exit_code == 0, result.output
    return out, result


def test_each_study_writes_a_table_and_a_plot_and_counts_unconverged_fits(finished):
    out, result = finished
    assert set(NAMES) == set(STUDIES)
    for name in NAMES:
        table = pd.read_csv(out / f"{name}.csv")
        assert (out / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert table["unconverged"].tolist() == table["fits"].tolist() == [1] * len(table)
    assert "Unconverged fits: 8 of 8" in result.stdout and "8 of 8 fits are finished" in result.stderr
    assert pd.read_csv(out / "contraction.csv")["distance"].is_monotonic_decreasing


def test_a_stopped_study_resumes_and_redoes_only_what_is_missing(finished, tmp_path, monkeypatch):
    done, measured = Store(finished[0] / "fits", GRID), []

    def measure(job):
        measured.append(job)
        if len(measured) == 2:
            raise KeyboardInterrupt
        return done.read(job)

    monkeypatch.setattr(runner, "measure", measure)
    assert study("shape", tmp_path, "--workers", "1").exit_code == 130
    assert study("shape", tmp_path, "--workers", "1").exit_code == 0
    assert study("coverage", tmp_path, "--workers", "1").exit_code == 0
    assert measured == [JOBS[0], JOBS[1], JOBS[1]]
    assert (tmp_path / "shape.csv").read_text() == (finished[0] / "shape.csv").read_text()

    damaged = next((tmp_path / "fits").glob("graphical-*"))
    damaged.write_text('{"measu')
    study("shape", tmp_path, "--workers", "1")
    assert len(measured) == 4 and json.loads(damaged.read_text())["measures"]
    assert done.read(Grid(("graphical",), ("papers",), (100,), 8, 2, 1, 1, 33).jobs((MAIN,))[0]) is None


def test_a_fit_that_runs_out_of_time_is_counted_and_is_redone_with_more(tmp_path):
    def unconverged(*flags):
        settings = "--model partially-sparse --priors papers --n 100 --p 8 --s 2 --replicates 1 --workers 1"
        result = CliRunner().invoke(main, ["study", "shape", "--out", str(tmp_path), *settings.split(), *flags])
        return result.stdout.splitlines()[-1]

    assert unconverged("--max-time", "1e-9") == "Unconverged fits: 1 of 1, all included. Raise --max-time."
    assert unconverged() == unconverged("--max-time", "1e-9") == "Unconverged fits: 0 of 1, all included."


def test_processes_give_the_same_numbers(finished, tmp_path):
    assert study("shape", tmp_path, "--workers", "2").exit_code == 0
    assert stored(tmp_path) == stored(finished[0])


def test_a_folder_of_other_settings_or_code_is_refused(finished, monkeypatch):
    before = {path: path.read_bytes() for path in finished[0].rglob("*.*")}
    result = study("shape", finished[0], "--draws", "33")
    assert result.exit_code == 2 and "What differs: draws." in result.stderr
    monkeypatch.setattr(provenance, "running_code", lambda: "slabfit 9")
    result = study("shape", finished[0])
    assert result.exit_code == 2 and "made by other code" in result.stderr
    assert {path: path.read_bytes() for path in finished[0].rglob("*.*")} == before


def test_dask_gives_the_same_numbers(finished, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **local) as cluster:
        assert study("shape", tmp_path, "--scheduler", cluster.scheduler_address).exit_code == 0
        assert cluster.workers[0].state.executed_count >= len(JOBS)
    assert stored(tmp_path) == stored(finished[0])


def test_an_unreachable_scheduler_is_a_clear_error_and_keeps_what_is_finished(finished, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(slabfit.fitting.runner, "CONNECT_SECONDS", 0.2)
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{own.getsockname()[1]}"
    before = sorted((finished[0] / "fits").iterdir())
    result = study("shape", finished[0], "--replicates", "2", "--scheduler", address)
    assert result.exit_code == 2 and f"Cannot reach a Dask scheduler at {address}" in result.stderr
    assert sorted((finished[0] / "fits").iterdir()) == before


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("rates", [], "contraction"),
        ("shape", ["--model", "probit"], "partial-linear"),
        ("shape", ["--s", "9"], "from 1 to 8"),
        ("shape", ["--max-time", "0"], "a positive number of seconds"),
    ],
)
def test_bad_input_lists_what_is_known(name, flags, message, tmp_path):
    result = study(name, tmp_path / "out", *flags)
    assert result.exit_code == 2 and message in result.stderr and not (tmp_path / "out").exists()


def test_help_imports_nothing_heavy():
    code = "import sys, slabfit.cli.study; print(sorted({'numba', 'pandas', 'numpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "[]"


def test_a_slope_and_its_error():
    rng, n = np.random.default_rng(0), pd.Series(np.repeat([100, 400, 1600], 20))
    slopes, errors = np.transpose([slope(n, n**-0.5 * np.exp(0.2 * rng.standard_normal(60))) for _ in range(300)])
    assert slopes.mean() == pytest.approx(-0.5, abs=4 * slopes.std() / np.sqrt(300))
    assert errors.mean() == pytest.approx(slopes.std(), rel=0.15)
