"""A scan of summary statistics."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from click.testing import CliRunner
from scipy.stats import linregress, norm

import slabfit as sf
from slabfit.cli import main
from slabfit.data.read import delimited
from slabfit.scans.loci import loci


@pytest.fixture(scope="module")
def stats(study):
    """Of a trait with effects at 11,000 and 51,000, in the panel's own samples."""
    y = 2 * study.calls[:, 10] - 2 * study.calls[:, 50] + np.random.default_rng(0).normal(size=120)
    lines = [linregress(column, y) for column in study.calls.T]
    table = pd.DataFrame({"SNP": [f"rs{j}" for j in range(60)], "CHR": 1, "BP": 1000 * np.arange(1, 61), "A1": "A"})
    return table.assign(A2="G", BETA=[own.slope for own in lines], SE=[own.stderr for own in lines], N=120)


def scan(study, stats, **changes):
    return sf.scan_summary(stats, study.folder / "g", **{"window": 8000, "seed": 1, "workers": 1} | changes)


def test_windows_round_peaks_are_merged_where_they_overlap():
    sites = [("2", 100, 9), ("2", 108, 6), ("2", 115, 7), ("2", 200, 6), ("10", 5, 6), ("X", 50, 6), ("chr2", 300, 5)]
    found = loci(pd.DataFrame(sites, columns=["chromosome", "position", "strength"]), 10)
    assert list(map(str, found)) == ["2:90-125", "2:190-210", "2:290-310", "10:1-15", "X:40-60"]


def test_each_locus_is_the_fit_that_a_user_would_make(study, stats, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "PART_ROWS", 7)
    stats.to_csv(path := tmp_path / "gwas.tsv.gz", sep="\t", index=False)
    arguments = ["scan-summary", path, study.folder / "g.bed", "--window", 8000, "--workers", 1, "--out", tmp_path]
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    found = sf.load(tmp_path)
    assert found.credible_sets.set_index("job")["lead"].to_dict() == {"1:3000-19000": "rs10", "1:43000-59000": "rs50"}
    job, rows = found.jobs.index[1], found.pip[17:]
    alone = sf.fit_summary(path, study.folder / "g.bed", region=job, seed=found.jobs.loc[job, "seed"])
    assert rows["pip"].tolist() == alone.pip.tolist() == found.fit(job).pip.tolist()
    assert rows["z"].tolist() == pytest.approx((stats["BETA"] / stats["SE"])[42:59].tolist())
    assert (tmp_path / "report.html").read_text().count("<img") == 2


def test_a_signal_whose_linkage_reaches_past_the_window_is_reported_once(tmp_path):
    rng = np.random.default_rng(0)
    calls = rng.binomial(2, 0.4, (1000, 90))
    for proxy in (40, 80):
        calls[:, proxy] = np.where(rng.random(1000) < 0.7, calls[:, 10], calls[:, proxy])
    y = 0.7 * calls[:, 10] + 0.6 * calls[:, 60] + rng.normal(size=1000)
    sites = {"sid": [f"rs{j}" for j in range(90)], "chromosome": ["1"] * 90, "bp_position": 1000 * np.arange(1, 91)}
    to_bed(tmp_path / "g.bed", calls.astype(np.int8), properties=sites)
    lines = [linregress(column, y) for column in calls.T]
    table = pd.DataFrame({"SNP": sites["sid"], "CHR": 1, "BP": sites["bp_position"], "N": 1000})
    table["Z"] = [own.slope / own.stderr for own in lines]
    found = sf.scan_summary(table, tmp_path / "g.bed", window=4000, seed=1, workers=1)
    assert found.credible_sets.set_index("job")["lead"].to_dict() == {"1:7000-85000": "rs10", "1:57000-65000": "rs60"}
    assert found.pip["candidate"].is_unique


def test_the_panel_places_statistics_of_no_build_or_of_two(study, stats):
    builds = stats.drop(columns="BP").assign(POS38=stats["BP"] + 10**6, POS19=stats["BP"])
    for table in (stats.drop(columns=["CHR", "BP"]), builds):
        assert scan(study, table).jobs["signals"].to_dict() == {"1:3000-19000": 1, "1:43000-59000": 1}


def test_given_regions_and_no_peak(study, stats, tmp_path):
    with pytest.warns(UserWarning, match="no variant in the region 2"):
        assert scan(study, stats, regions=["1:1-20000", "2"]).jobs["converged"].tolist() == [True, False]
    with pytest.warns(UserWarning, match="no locus"):
        empty = scan(study, stats, threshold=1e-300, out=tmp_path)
    empty.report(tmp_path / "report.html")
    assert empty.jobs.empty and empty.pip.empty and "0 of 0 jobs" in sf.load(tmp_path).summary()


def test_refusals(study, stats):
    with pytest.raises(sf.InputError, match="no sample size"):
        scan(study, stats.drop(columns="N"))
    with pytest.raises(sf.InputError, match="p-value between"):
        scan(study, stats, threshold=7.3)
    with pytest.raises(sf.InputError, match="use fit_summary"):
        sf.scan_summary(stats, np.eye(60))


def test_a_scan_reads_a_table_as_a_fit_does(study, stats, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "PART_ROWS", 7)
    z = stats["BETA"] / stats["SE"]
    ratios = stats.assign(BETA=np.exp(stats["BETA"]), P=2 * norm.sf(z.abs()))
    ratios.to_csv(path := tmp_path / "gwas.tsv", sep="\t", index=False)
    found = scan(study, path)
    assert found.pip["z"].tolist() == pytest.approx([*z[2:19], *z[42:59]])
    assert found.jobs["notes"].str.contains("BETA is read as odds ratios").all()


def test_a_p_value_of_0_is_a_peak_and_fails_a_check(study, stats):
    table = stats.drop(columns="SE").assign(P=np.where(stats.index == 30, 0, 0.5))
    assert scan(study, table).jobs["failed_checks"].to_dict() == {"1:23000-39000": "dropped"}


def test_a_scan_of_several_traits_is_refused_at_once(study, stats):
    repeated = pd.concat([stats.assign(batch="a"), stats.assign(batch="b", BETA=stats["BETA"] / 2)])
    for table in (stats.assign(phenotype=np.repeat(["a", "b"], 30)), repeated):
        with pytest.raises(sf.InputError, match="2 traits"):
            scan(study, table)


@pytest.mark.parametrize("layout", ["effects", "z-scores"])
def test_the_score_is_the_sum_of_the_loci_predictions(study, stats, tmp_path, layout):
    if layout == "z-scores":
        stats = stats.assign(Z=-stats["BETA"] / stats["SE"], A1="G", A2="A").drop(columns=["BETA", "SE"])
    found = scan(study, stats, out=tmp_path)
    expected = sum(found.fit(job).predict(study.folder / "g.bed")["mean"].to_numpy() for job in found.jobs.index)
    table = pd.read_csv(tmp_path / "score.tsv", sep="\t")
    calls = study.calls[:, table["variant"].str[2:].astype(int)]
    scores = [np.where(table["effect_allele"] == "A", calls, 2 - calls) @ table["weight"]]
    if shutil.which("plink2"):
        command = ["plink2", "--bfile", study.folder / "g", "--score", "score.tsv", "header", "cols=+scoresums"]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
        scores.append(pd.read_csv(tmp_path / "plink2.sscore", sep="\t")["SCORE1_SUM"].to_numpy())
    for score in scores:
        assert score - score.mean() == pytest.approx(expected - expected.mean(), abs=1e-4)


def test_the_score_counts_a_variant_of_two_regions_once(study, stats, tmp_path):
    scan(study, stats, regions=["1:1-20000", "1:8000-60000"], out=tmp_path)
    weights = pd.read_csv(tmp_path / "score.tsv", sep="\t", index_col="variant")["weight"]
    assert weights.index.is_unique
    assert weights.abs().nlargest(2).sort_index().index.tolist() == ["rs10", "rs50"]
