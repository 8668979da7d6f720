"""A scan that is stopped, moved to other workers, or pointed at a folder that is not its own."""

import errno
import gc
import pickle
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

import slabfit as sf
from slabfit.base import provenance
from slabfit.scans import folder, running

pytestmark = pytest.mark.filterwarnings("ignore:.* gave no fit")


@pytest.fixture
def performed(monkeypatch):
    names, perform = [], running.perform
    monkeypatch.setattr(running, "perform", lambda *given: names.append(given[-1].name) or perform(*given))
    return names


@pytest.fixture
def copy(study, finished, tmp_path):
    return Path(shutil.copytree(study.folder / "out", tmp_path / "copy"))


def contents(path):
    return {own: own.read_bytes() for own in path.rglob("*.*")}


def test_a_killed_scan_leaves_no_worker_and_resumes_to_the_same_files(study, same, performed, tmp_path):
    command = [sys.executable, "-c", "from slabfit.cli import main; main()", *study.command, "--workers", "2"]
    with subprocess.Popen([*command, "--out", tmp_path], stdout=subprocess.DEVNULL) as process:
        while len(list(tmp_path.glob("jobs/0*"))) < 3 and process.poll() is None:
            time.sleep(0.01)
        workers = psutil.Process(process.pid).children()
        process.kill()
    deadline = time.monotonic() + 60
    while any(own.is_running() and own.status() != psutil.STATUS_ZOMBIE for own in workers):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    kept = sf.load(tmp_path).jobs.query("converged").index
    same(study.scan(out=tmp_path))
    assert len(kept) and sorted([*kept, *performed]) == sorted(study.traits)
    for name in ("pip.tsv", "pip.parquet", "credible_sets.tsv"):
        assert (tmp_path / name).read_bytes() == (study.folder / "out" / name).read_bytes()


def test_a_cluster_gives_the_same_numbers(study, same, local_cluster):
    with local_cluster(2) as cluster:
        same(study.scan(workers=None, scheduler=cluster.scheduler_address))
        assert cluster.scheduler.n_tasks >= 6


def test_a_full_disk_keeps_the_finished_jobs(study, same, tmp_path, monkeypatch):
    write, given = Path.write_bytes, {"traits": ["g1", "quiet"], "out": tmp_path}

    def full(path, content):
        if any(tmp_path.glob("jobs/0*")):
            write(path, content[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    with monkeypatch.context() as patch, pytest.raises(sf.InputError, match=r"No space left.*Finished jobs are kept"):
        patch.setattr(Path, "write_bytes", full)
        study.scan(**given)
    assert len(list((tmp_path / "jobs").iterdir())) == 1
    assert "1 of 2 jobs converged" in (stopped := sf.load(tmp_path)).summary() and not stopped.converged
    same(study.scan(**given))


def test_only_damaged_and_failed_jobs_are_run_again_with_the_folders_seed(study, same, copy, performed):
    cut, altered = copy / "jobs/000001.parquet", copy / "jobs/000002.parquet"
    cut.write_bytes(cut.read_bytes()[:-9])
    content = bytearray(altered.read_bytes())
    content[content.index(b"\x28\xb5\x2f\xfd") + 12] ^= 1
    altered.write_bytes(content)
    (half := copy / "jobs" / f".{'0' * 32}.parquet").touch()
    moved = shutil.copy(study.folder / "c.txt", copy.parent)
    same(study.scan(out=copy, seed=None, threads=2, covariates=moved))
    assert sorted(performed) == ["../x", "far", "flat", "g1"] and not half.exists()


@pytest.mark.parametrize(
    "changes",
    [
        {"seed": 2},
        {"window": 9000},
        {"precision": 0.02},
        {"formula": "rank_normal(trait) ~ ."},
        {"traits": ["g1"]},
        {"prior": sf.SpikeSlab(weights={"rs5": 2})},
        {"errors": sf.Normal()},
    ],
)
def test_other_options_are_refused(study, copy, changes):
    before = contents(copy)
    with pytest.raises(sf.InputError, match=f"other data or options. What differs: {next(iter(changes))}"):
        study.scan(out=copy, **changes)
    assert contents(copy) == before


def test_one_other_genotype_or_cell_is_refused(study, tmp_path):
    for path in study.folder.glob("g.*"):
        shutil.copy(path, tmp_path)
    given = {"traits": ["g1"], "candidates": tmp_path / "g.bed", "out": tmp_path}
    scan = study.scan(study.bed, **given)
    with pytest.raises(sf.InputError, match="What differs: data"):
        study.scan(study.bed.assign(s7=0.5), **given)
    content = bytearray((tmp_path / "g.bed").read_bytes())
    content[200] ^= 3
    (tmp_path / "g.bed").write_bytes(content)
    with pytest.raises(sf.InputError, match="What differs: the contents of the files"):
        study.scan(study.bed, **given)
    with pytest.raises(sf.InputError, match=r"g\.bed has changed"):
        scan.fit("g1")


def test_other_code_reads_the_tables_but_neither_resumes_nor_refits(study, same, copy, monkeypatch):
    for module in (provenance, folder):
        monkeypatch.setattr(module, "running_code", lambda: "slabfit 9")
    same(sf.load(copy))
    for attempt in (lambda: study.scan(out=copy), lambda: sf.load(copy).fit("g1")):
        with pytest.raises(sf.InputError, match="made by other code"):
            attempt()


def test_a_folder_of_something_else_is_left_alone(study, tmp_path):
    (tmp_path / "pip.tsv").write_text("mine")
    with pytest.raises(sf.InputError, match=r"would overwrite its pip\.tsv"):
        study.scan(out=tmp_path)
    with pytest.raises(sf.InputError, match=r"no scan\.json"):
        sf.load(tmp_path)
    assert contents(tmp_path) == {tmp_path / "pip.tsv": b"mine"}


def test_a_scan_without_any_fit_may_be_corrected_in_place(study, same, tmp_path):
    failed = study.scan(traits=["far", "flat"], out=tmp_path)
    failed.report(tmp_path / "report.html")
    assert failed.pip.empty and failed.credible_sets.empty and "0 of 2 jobs converged" in failed.summary()
    same(study.scan(traits=["g1"], out=tmp_path))
    assert not (tmp_path / "report.html").exists()


def test_tables_are_never_replaced_even_without_their_jobs(study, copy):
    shutil.rmtree(copy / "jobs")
    with pytest.raises(sf.InputError, match="What differs: seed"):
        study.scan(out=copy, seed=2)


def test_a_result_never_reads_the_scan_that_replaced_it(study, copy):
    old = sf.load(copy)
    shutil.rmtree(copy)
    study.scan(out=copy, traits=["quiet"])
    with pytest.raises(sf.InputError, match="another scan has replaced it"):
        _ = old.pip


@pytest.mark.skipif(sys.platform == "win32", reason="it has no flock")
def test_two_runs_do_not_share_a_folder(study, tmp_path):
    with pytest.raises(sf.InputError, match="Another run is writing"):
        study.scan(out=tmp_path, progress=lambda *_: study.scan(out=tmp_path))


def test_a_job_in_anothers_place_or_with_an_altered_verdict_is_run_again(study, same, copy, performed):
    shutil.copy(copy / "jobs/000001.parquet", copy / "jobs/000002.parquet")
    altered = copy / "jobs/000003.parquet"
    altered.write_bytes(altered.read_bytes().replace(b'"rows": 120', b'"rows": 121'))
    assert sf.load(copy).jobs["converged"].tolist()[:4] == [True, False, False, True]
    same(study.scan(out=copy))
    assert sorted(performed) == ["../x", "=1+1", "far", "flat"]


def test_no_input_lies_among_the_jobs(study, copy):
    moved = shutil.copy(study.folder / "c.txt", copy / "jobs/000001.parquet.txt")
    with pytest.raises(sf.InputError, match="where the scan writes its jobs"):
        study.scan(out=copy, covariates=moved)


def test_a_pickled_scan_outlives_its_temporary_folder(study, same):
    stored = pickle.dumps(study.scan(traits=["g1"]))
    gc.collect()
    same(scan := pickle.loads(stored))
    assert len(scan.pip) and scan.fit("g1").pip["rs5"] > 0.4


def test_a_larger_max_time_fits_only_the_unconverged_jobs_again(study, same, performed, tmp_path, monkeypatch):
    perform = running.perform

    def hurried(fitter, options, key, job):
        return perform(fitter, replace(options, max_time=1e-6) if job.name == "g1" else options, key, job)

    given = {"traits": ["g1", "quiet"], "out": tmp_path}
    with monkeypatch.context() as patch, pytest.warns(sf.ConvergenceWarning):
        patch.setattr(running, "perform", hurried)
        assert "--max-time" in study.scan(**given, max_time=100).summary()
    performed.clear()
    same(study.scan(**given, max_time=200))
    assert performed == ["g1"]
    assert sf.load(tmp_path).fit("g1").converged
    with pytest.raises(sf.InputError, match=r"What differs: max_time\. Give 200"):
        study.scan(**given, max_time=100)


def test_the_same_max_time_keeps_an_unconverged_job(study, performed, tmp_path):
    for _ in range(2):
        with pytest.warns(sf.ConvergenceWarning):
            study.scan(traits=["g1"], out=tmp_path, max_time=1e-6)
    assert performed == ["g1"]
