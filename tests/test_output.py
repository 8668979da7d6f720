"""What writing a file leaves as it was."""

import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed

import slabfit as sf
from slabfit.cli.folder import REPORT, write_results
from slabfit.output import atomic

pytestmark = pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")


@pytest.fixture
def fit(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"y": rng.normal(size=20)}).to_csv("t.csv", index=False)
    to_bed("g.bed", rng.integers(0, 3, (20, 3)).astype(np.int8))
    return sf.fit("y ~ .", "t.csv", candidates="g.bed", match="position", draws=20, chains=1, seed=1)


def test_no_output_replaces_an_input(fit, tmp_path, monkeypatch):
    (tmp_path / "alias").symlink_to("t.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.chdir(tmp_path.parent)
    for path in before:
        for write in (fit.save, fit.report):
            with pytest.raises(sf.InputError, match="overwrite an input"):
                write(path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_loaded_fit_may_be_saved_to_its_file_but_not_reported_there(fit):
    fit.save("a.fit")
    sf.load("a.fit").save("a.fit")
    with pytest.raises(sf.InputError, match="overwrite an input"):
        sf.load("a.fit").report("a.fit")


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_mode_and_links_survive(tmp_path, link):
    file, other = tmp_path / "file", tmp_path / "other"
    file.touch(0o640)
    getattr(other, link)(file)
    with atomic(other) as partial:
        assert partial.stat().st_mode & 0o077 == 0
        partial.write_text("new")
    assert (file.read_text(), file.stat().st_mode & 0o777, other.samefile(file)) == ("new", 0o640, True)


def test_a_folder_of_results_keeps_its_modes(fit, tmp_path):
    (tmp_path / REPORT).touch(0o600)
    write_results(fit, tmp_path, True)
    assert (tmp_path / REPORT).stat().st_mode & 0o777 == 0o600
    assert "Intercept" in (tmp_path / REPORT).read_text(encoding="utf-8")


def test_sigterm_leaves_nothing_temporary(tmp_path):
    script = """
import pathlib, signal, types
from slabfit.cli import folder
from slabfit.output import atomic

def report(path):
    with atomic(path) as partial:
        partial.write_text("half")
        signal.raise_signal(signal.SIGTERM)

folder.as_csv = lambda *_, **__: ""
folder.write_results(types.SimpleNamespace(coef=None, variants=None, report=report), pathlib.Path("out"), True)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGTERM
    assert not list(tmp_path.iterdir())
