"""Fine-mapping from summary statistics, as users meet it."""

import json
from pathlib import Path

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from oracles.summary import associations, linked, write_panel

import slabfit as sf
from slabfit.base import limits
from slabfit.cli import main
from slabfit.data.design.locus import read_locus
from slabfit.data.design.units import NO_UNITS
from slabfit.results import storage

RUN = {"seed": 1, "threads": 1}
RNG = np.random.default_rng(2)
STUDY, PANEL = np.split(linked(8400, 60, RNG, keep=0.95), [8000])
TABLE = associations(STUDY, 0.3 * STUDY[:, 20] + RNG.normal(size=8000))
FLIPPED = TABLE.assign(BETA=np.where(TABLE.index == 26, -1, 1) * TABLE["BETA"])
R = np.corrcoef(PANEL.T)


@pytest.fixture(scope="module")
def panel(tmp_path_factory):
    return write_panel(tmp_path_factory.mktemp("panel") / "panel.bed", PANEL)


@pytest.fixture(scope="module")
def fit(panel):
    return sf.fit_summary(FLIPPED, panel, **RUN)


def locus(stats, ld, n=None, panel=None, region=None, columns=None, weights=None):
    return read_locus(stats, ld, n, panel, region, columns, weights)


def sets(fit):
    return fit.credible_sets()["members"].tolist()


@pytest.mark.parametrize("known", [True, False])
def test_a_flipped_allele_is_an_outlier_and_makes_no_set(fit, known):
    fit = fit if known else sf.fit_summary(FLIPPED, R, **RUN)
    assert fit.converged and fit.checks()["passed"].all()
    assert ["rs20" in members for members in sets(fit)] == [True]
    assert fit.outliers["rs26"] > 0.99 and fit.outliers.drop("rs26").max() < 0.5
    assert fit.statistics.loc["rs26", "expected"] == pytest.approx(-fit.statistics.loc["rs26", "z"], abs=1.5)


@pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")
def test_the_check_fails_when_the_correlations_do_not_suit_the_likelihood():
    twins = np.repeat(np.arange(60), 2)
    scores = np.where(np.arange(120) == 41, -1, 1) * (TABLE["BETA"] / TABLE["SE"]).to_numpy()[twins]
    exact = sf.fit_summary(scores, R[np.ix_(twins, twins)], n=8000, mismatch=False, draws=100, **RUN)
    assert exact.checks().loc["correlations"].tolist()[::2] == [False, "mismatch=True"]
    scrambled = TABLE.assign(BETA=np.random.default_rng(0).choice([-1, 1], 60) * TABLE["BETA"])
    assert not sf.fit_summary(scrambled, R, draws=100, **RUN).checks()["passed"].any()


def test_a_variant_without_neighbours_is_an_effect_and_never_an_outlier():
    z = np.array([0.3, 9.0, -1.2, 0.5, -6.5, 1.1])
    fit = sf.fit_summary(z, np.corrcoef(np.random.default_rng(0).normal(size=(6, 500))), n=100_000, **RUN)
    assert fit.selected() in (["x1", "x4"], ["x4", "x1"]) and not fit.outliers.any()


@pytest.mark.parametrize("twins", [1, 2])
def test_a_strong_effect_with_few_neighbours_is_no_outlier_among_more_variants_than_samples(twins):
    rng = np.random.default_rng(0)
    calls = linked(6150, 600, rng, keep=0.985)
    lone = np.where(rng.random(6150) < 0.6, calls[:, 290], rng.permutation(calls[:, 290]))
    calls[:, 300 : 300 + twins] = lone[:, None]
    table = associations(calls[:6000], 0.35 * lone[:6000] + rng.normal(size=6000))
    fit = sf.fit_summary(table, np.corrcoef(calls[6000:].T), panel=150, **RUN)
    assert ["rs300" in members for members in sets(fit)] == [True] and fit.outliers["rs300"] < 0.01


@pytest.mark.parametrize("mismatch", [True, False])
@pytest.mark.parametrize("decimals", [2, 4, 15])
def test_a_z_of_200_among_identical_variants_and_rounded_correlations(mismatch, decimals):
    rng = np.random.default_rng(decimals)
    calls = linked(300, 80, rng, keep=0.98)
    calls[:, 41] = calls[:, 40]
    r, n = np.corrcoef(calls.T), 10**6
    scores = 200 * r[40] + rng.multivariate_normal(np.zeros(80), r) * np.sqrt(1 - 200**2 / n)
    fit = sf.fit_summary(scores / np.sqrt(1 - scores**2 / n), r.round(decimals), n=n, mismatch=mismatch, **RUN)
    assert fit.converged and [{"x40", "x41"} <= set(members) for members in sets(fit)] == [True]


def test_variants_are_matched_turned_and_counted(panel):
    table = TABLE.copy()
    table.loc[1, ["A1", "A2", "BETA"]] = "g", "a", -table.loc[1, "BETA"]
    table.loc[2, ["A1", "A2"]] = "T", "C"
    table.loc[3, "SNP"], table.loc[4, "A2"], table.loc[5, "BETA"] = "other", "C", np.nan
    extra = table.loc[[6, 7, 8]].assign(
        BETA=[table.loc[6, "BETA"], 1, 1], SNP=["rs6", "rs7", "far"], BP=[7000, 8000, 5]
    )
    found = locus(pd.concat([table.drop(9), extra]).sample(frac=1, random_state=0), panel)
    expected = (TABLE["BETA"] / TABLE["SE"]).drop([4, 5, 7, 9])
    assert found.statistics["z"].to_numpy() == pytest.approx(expected.to_numpy())
    assert found.candidates[:5] == ("rs0", "rs1", "rs2", "other", "rs6")
    notes = " ".join(found.notes)
    counts = ["56 variants to the panel, 1 of them by position", "sign of 1,", "1 variant on the other strand"]
    counts += ["2 variants that", "no usable statistic: rs5", "same statistic: rs6", "other statistics: rs7, rs7"]
    assert all(count in notes for count in [*counts, "4 variants of"]), notes


def test_a_doubtful_strand_is_never_guessed_silently(tmp_path):
    panel = write_panel(tmp_path / "p.bed", PANEL, allele_2=["T", *"G" * 59])
    table = TABLE.assign(A2=["T", *"G" * 59])
    assert "strand of 1 variant of A/T or C/G cannot be told" in " ".join(locus(table, panel).notes)
    table.loc[2, ["A1", "A2"]] = "T", "C"
    assert "strand is in doubt: rs0" in " ".join((found := locus(table, panel)).notes)
    assert "rs0" not in found.candidates


def test_a_matrix_is_matched_by_name_or_by_order_and_a_region_cuts_both():
    frame, region = pd.DataFrame(R, TABLE["SNP"], TABLE["SNP"]), "chr1:11,000-20,000"
    for stats, ld in ((TABLE[::-1], frame), (TABLE, R), (TABLE, R[10:20, 10:20])):
        found = locus(stats, ld, region=region)
        assert found.candidates == tuple(TABLE["SNP"][10:20])
        vectors = found.unit_vectors(NO_UNITS, np.arange(10), None)
        assert vectors @ vectors.T == pytest.approx(R[10:20, 10:20])
    holed = frame.copy()
    holed.loc["rs3"] = holed["rs3"] = np.nan
    assert "with no correlations: rs3" in " ".join(locus(TABLE, holed).notes)


def test_the_better_of_two_builds_is_used_and_ids_alone_can_match(panel):
    two = TABLE.drop(columns=["SNP", "BP"]).assign(POS19=TABLE["BP"] + 77, POS38=TABLE["BP"])
    assert len(locus(two, panel).candidates) == 60
    assert len(locus(TABLE.assign(BP=TABLE["BP"] + 77), panel, columns={"position": None}).candidates) == 60


def test_effects_are_per_allele_where_the_table_allows(panel):
    z = TABLE.drop(columns=["BETA", "SE"]).assign(Z=TABLE["BETA"] / TABLE["SE"])
    frequency, spread = STUDY.mean(axis=0) / 2, STUDY.std(axis=0)
    per_sd = TABLE.assign(BETA=TABLE["BETA"] * spread, SE=TABLE["SE"] * spread)
    kinds = [locus(stats, panel).effects for stats in (TABLE, z.assign(EAF=frequency), z, per_sd)]
    assert kinds == ["allele", "allele in sd", "standardised", "standardised"]
    fit = sf.fit_summary(z, panel, **RUN)
    assert "standardised effect" in fit.summary()
    assert fit.predict(PANEL)["mean"].std() == pytest.approx(0.3 * spread[20], rel=0.15)


def test_sizes_and_weights(panel):
    assert locus(TABLE.drop(columns="N"), R, n=(1000, 9000)).size == pytest.approx(3600)
    weights = np.where(TABLE.index == 20, 0, 1e-6)
    fit = sf.fit_summary(TABLE.assign(SNPVAR=weights), panel, prior_weights="SNPVAR", **RUN)
    assert fit.pip["rs20"] == 0 and fit.pip[["rs19", "rs21"]].sum() > 0.9


def test_variants_with_fewer_samples_make_no_set_and_no_outlier():
    rng = np.random.default_rng(1)
    y = 0.4 * STUDY[:, 20] + rng.normal(size=8000)
    table, half = associations(STUDY, y), associations(STUDY[:3000], y[:3000])
    table.loc[17::4] = half.loc[17::4]
    fit = sf.fit_summary(table, R, **RUN)
    assert ["rs20" in members for members in sets(fit)] == [True] and fit.outliers.max() < 0.5


WIDE = np.corrcoef(linked(100, 60, np.random.default_rng(0), keep=0.9).T)
SIGNS = np.where(np.arange(60) % 2, 1, -1)
REFUSED = {
    "squared": ((TABLE, WIDE**2), {}),
    "squared or absolute": ((TABLE.assign(BETA=SIGNS * TABLE["BETA"]), np.abs(R)), {}),
    "60 variants in the statistics and 59": ((TABLE, R[1:, 1:]), {}),
    "No samples could have": ((TABLE, np.where(np.eye(60), 1, -0.5)), {}),
    "different genome builds": ((TABLE.assign(BP=TABLE["BP"] + 77), None), {}),
    "same genome build": ((TABLE.assign(SNP=None, BP=TABLE["BP"] + 77 * (TABLE.index > 2)), None), {}),
    "no sample size": ((TABLE.drop(columns="N"), R), {}),
    "n must be": ((TABLE, R), {"n": (5, 0)}),
    "Leave panel= out": ((TABLE, None), {"panel": 5000}),
    "no variant": ((TABLE, R), {"region": "2:1-5"}),
    "needs chromosomes": ((TABLE[["BETA", "SE", "N"]], R), {"region": "1:1-5"}),
    "no column 'SNPVAR'": ((TABLE, R), {"prior_weights": "SNPVAR"}),
    "0 or more": ((TABLE.assign(w=SIGNS), R), {"prior_weights": "w"}),
    "mismatch must be": ((TABLE, R), {"mismatch": "no"}),
    "groups=": ((TABLE, R), {"prior": sf.SpikeSlab(groups={"gene": ["rs1", "rs2"]})}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals(cause, panel):
    (stats, ld), options = REFUSED[cause]
    with pytest.raises(sf.InputError, match=cause):
        sf.fit_summary(stats, panel if ld is None else ld, **options)


def test_positive_correlations_from_a_model_are_not_taken_for_squares():
    steps, places = np.abs(np.subtract.outer(range(60), range(60))), np.sort(np.random.default_rng(0).random(60))
    uneven, blocks = np.exp(-9 * np.abs(places - places[:, None])), np.kron(np.eye(6), 0.2 * np.eye(10) + 0.8)
    for r in (0.9**steps, 0.9**steps**2, uneven, blocks, np.corrcoef(STUDY.T)):
        assert r.min() >= 0 and locus(FLIPPED, r).size == 8000


def test_too_many_variants_ask_for_a_region(panel, monkeypatch):
    monkeypatch.setattr(limits, "SUMMARY_VARIANTS", 10)
    with pytest.raises(sf.InputError, match="region="):
        locus(TABLE, panel)


def test_what_needs_rows_refuses(fit):
    calls = [fit.fitted, fit.residuals, fit.simulate, fit.covariance, lambda: fit.plot("qq")]
    calls += [lambda: sf.compare({"a": fit, "b": fit}), lambda: sf.theory.detectable_effect(fit)]
    for call in [*calls, lambda: fit.predict(PANEL, interval="observation")]:
        with pytest.raises(sf.InputError, match="summary statistics"):
            call()
    for call in (fit.smooth, fit.variance, fit.error_density, fit.edges, fit.random_effects, lambda: fit.contrast("a")):
        with pytest.raises(sf.InputError):
            call()


def test_the_other_members_work(fit):
    assert fit.group_pip({"peak": ["rs19", "rs20", "rs21"]})["peak"] > 0.95
    assert fit.nuisance.loc["size", "mean"] == pytest.approx(fit.pip.sum(), abs=0.1)
    assert fit.models(1)["members"][0] == ["rs20"] and fit.draws("rs20").shape[1] == 1
    assert "rs20" in fit.to_arviz().posterior["term"]
    assert fit.sensitivity().loc["rs20"].min() > 0.9
    assert fit.update(region="1:1-30000").pip.index[-1] == "rs29"
    for kind in ("pip", "manhattan", "forest", "trace", "heatmap", "locus"):
        ax = fit.plot(kind, matplotlib.figure.Figure().add_subplot())
    assert [text.get_text() for text in ax.get_legend().texts] == ["rs20", "1 outlier"]
    assert ax.collections[-1].get_offsets()[0, 0] == 0.027


def test_scores_fill_missing_calls_and_widen(fit):
    calls = PANEL[:2].copy()
    calls[0, 20] = np.nan
    whole, holed = fit.predict(PANEL[:2]), fit.predict(calls)
    assert abs(holed["mean"][0]) < 0.05 and holed["upper"][0] - holed["lower"][0] > 0.6
    pd.testing.assert_series_equal(whole.loc[1], holed.loc[1])


@pytest.mark.parametrize("whole", [True, False])
def test_a_saved_fit_gives_the_same(fit, whole, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "WHOLE_MATRIX_BYTES", 2**25 * whole)
    fit = fit if whole else fit.update(prior=sf.SpikeSlab(weights={"rs0": 0}))
    fit.save(tmp_path / "fit.slabfit")
    loaded = sf.load(tmp_path / "fit.slabfit")
    assert loaded.summary() == fit.summary()
    pd.testing.assert_series_equal(loaded.outliers, fit.outliers)
    pd.testing.assert_frame_equal(loaded.predict(PANEL), fit.predict(PANEL))
    if whole:
        pd.testing.assert_series_equal(loaded.update().pip, fit.pip)
    else:
        with pytest.raises(sf.InputError, match="stats= and ld="):
            loaded.update()


def test_one_command_goes_from_files_to_a_report(panel, tmp_path):
    FLIPPED.rename(columns={"SE": "error"}).drop(columns="N").to_csv(stats := tmp_path / "gwas.tsv.gz", sep="\t")
    command = ["fit-summary", str(stats), str(panel), "--region", "1:5000-50000", "--column", "se=error"]
    run = CliRunner().invoke(main, [*command, "--n", "4000,4000", "--seed", "1", "--out", str(tmp_path), "--json"])
    assert run.exit_code == 0, run.output
    assert (answer := json.loads(run.stdout))["n"] == 8000 and answer["outliers"]["rs26"] > 0.99
    page, table = (tmp_path / "report.html").read_text(), pd.read_csv(tmp_path / "coefficients.csv", index_col=0)
    assert "Plot: The locus" in page and "<td>rs26</td>" in page
    assert table.loc["rs20", "credible_set"] == 1 and table["outlier"].idxmax() == "rs26"
    scores = CliRunner().invoke(main, ["predict", str(tmp_path), str(panel)])
    assert scores.exit_code == 0 and scores.stdout.startswith("IID,mean,lower,upper")
    assert "one number or two" in CliRunner().invoke(main, [*command, "--n", "50,000"]).output


def test_public_loci(shared):
    data = shared / "data/sumstats"
    flip = sf.fit_summary(data / "flip/z.tsv", data / "flip/ld.npy", n=10_000, **RUN)
    assert [flip.pip.index[50] in members for members in sets(flip)] == [True] and flip.outliers.argmax() == 157
    thin = sf.fit_summary(data / "polyfun/sumstats.tsv", data / "polyfun/chr1.bed", region="1:46000000-49000000", **RUN)
    assert "Turned the sign of 10," in thin.notes[0] and thin.pip["rs2088102"] > 0.9


def test_a_lead_that_the_panel_lacks_is_shown_and_saved(fit, tmp_path):
    assert fit.dropped.empty and list(fit.dropped.columns) == ["z", "reason"] and "dropped" not in fit.checks().index
    labelled = pd.DataFrame(R, TABLE["SNP"], TABLE["SNP"]).drop(index="rs20", columns="rs20")
    lacking = sf.fit_summary(TABLE, labelled, **RUN)
    assert lacking.dropped["z"].to_dict() == pytest.approx({"rs20": TABLE["BETA"][20] / TABLE["SE"][20]})
    assert not lacking.checks().loc["dropped", "passed"] and "rs20" in lacking.checks().loc["dropped", "finding"]
    assert "Left out: associated variants" in lacking.summary()
    lacking.report(tmp_path / "report.html")
    assert "<td>rs20</td>" in (tmp_path / "report.html").read_text()
    for own in (fit, lacking):
        own.save(tmp_path / "fit.slabfit")
        loaded = sf.load(tmp_path / "fit.slabfit")
        pd.testing.assert_frame_equal(loaded.dropped, own.dropped)
        assert loaded.summary() == own.summary()


def test_a_fit_of_format_2_cannot_say_what_it_dropped():
    old = sf.load(Path(__file__).parent / "results/format_2/summary.slabfit")
    assert "Left out:" not in old.summary()
    with pytest.raises(sf.InputError, match="Fit it again"):
        _ = old.dropped


def test_what_a_small_panel_cannot_span_fails_no_check_but_a_wrong_order_does():
    rng = np.random.default_rng(0)
    root = np.linalg.cholesky(0.9 ** np.abs(np.subtract.outer(range(1200), range(1200))))
    z = root @ (12 * root[600] + rng.standard_normal(1200))
    panel = np.corrcoef(root @ rng.standard_normal((1200, 150)))
    options = {"n": 50_000, "panel": 150, "precision": 0.05, "seed": 1, "progress": False}
    assert sf.fit_summary(z, panel, **options).checks().loc["correlations", "passed"]
    assert not sf.fit_summary(rng.permutation(z), panel, **options).checks().loc["correlations", "passed"]


def test_effects_that_cancel_and_that_their_statistics_deny_fail_the_check():
    loadings = np.array([[0.99, 0], [0.94, 0.31], *[[0.5, 0.5], [0.5, -0.5]] * 40])
    r = loadings @ loadings.T
    np.fill_diagonal(r, 1)
    z = 120 * r[0] - 90 * r[1]
    z[1] *= -1
    fit = sf.fit_summary(z, r, n=10**6, prior=sf.SpikeSlab(background=False), precision=0.05, seed=1, progress=False)
    assert "x1 has a huge effect" in fit.checks().loc["correlations", "finding"]
