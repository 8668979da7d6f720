"""The candidates' statistics, and the jobs' p-values."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from slabfit.scans.significance import combined_p


@pytest.mark.parametrize("correlation", [0, 0.9, 0.999])
def test_a_jobs_p_is_uniform_in_its_tail_whatever_the_linkage(correlation):
    lags = np.abs(np.subtract.outer(np.arange(100), np.arange(100)))
    z = np.random.default_rng(0).standard_normal((10_000, 100)) @ np.linalg.cholesky(correlation**lags).T
    found = np.array([combined_p(own) for own in 2 * norm.sf(np.abs(z))])
    assert 0.007 < np.mean(found < 0.01) < 0.014


def test_odd_p_values():
    assert combined_p(np.array([0.03])) == pytest.approx(0.03)
    assert combined_p(np.array([1e-8, 1.0, np.nan])) == pytest.approx(2e-8)
    assert combined_p(np.array([0.0, 0.5])) < 1e-299
    assert combined_p(np.array([np.nan])) is None


def test_q_is_over_the_jobs_that_gave_a_fit(finished):
    jobs = finished.jobs
    assert jobs.index[jobs["q"] < 0.05].tolist() == ["g1", "../x", "=1+1"]
    assert jobs["q"].isna().tolist() == jobs["error"].notna().tolist()
    assert jobs["q"].min() == pytest.approx(4 * jobs["p"].min(), rel=1e-9, abs=0)
    assert "3 of 4 jobs show an effect" in finished.summary()


@pytest.mark.skipif(shutil.which("plink2") is None, reason="it needs PLINK 2")
def test_the_statistics_are_plinks(study, finished, tmp_path):
    study.traits[["g1"]].rename_axis("#IID").to_csv(tmp_path / "y", sep="\t")
    study.covariates.rename_axis("#IID").to_csv(tmp_path / "c", sep="\t")
    command = [
        "plink2",
        "--bfile",
        study.folder / "g",
        "--pheno",
        "y",
        "--covar",
        "c",
        "--glm",
        "hide-covar",
        "omit-ref",
    ]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    ours = finished.pip.query("job == 'g1'").set_index("candidate")
    theirs = pd.read_csv(tmp_path / "plink2.g1.glm.linear", sep="\t", index_col="ID").loc[ours.index]
    assert ours[["beta", "se", "p"]].to_numpy() == pytest.approx(
        theirs[["BETA", "SE", "P"]].to_numpy(), rel=1e-5, abs=0
    )
