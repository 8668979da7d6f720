"""Classes without an order: what they accept, and what is asked of their fits."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from proofs.harness import fit
from scipy import special, stats

import slabfit as sf
from families.examples import CANDIDATES, MULTINOMIAL
from slabfit.cli import main

EXAMPLE = MULTINOMIAL["multinomial"]


@cache
def fitted():
    return EXAMPLE.fit(EXAMPLE.table(rows=400), draws=200)


def quick(formula, table, **options):
    return fit(formula, table, **({"draws": 20, "chains": 1} | options))


def test_probabilities_are_by_candidate_and_coefficients_by_class():
    result = fitted()
    assert result.pip.index.tolist() == CANDIDATES and result.selected()[0] == "x0"
    assert result.coef.index.names == ["class", "term"]
    assert result.coef.loc["c"].index.tolist() == ["Intercept", "z", *CANDIDATES]
    np.testing.assert_allclose(result.coef["mean"].groupby("term").sum(), 0, atol=1e-9)
    np.testing.assert_allclose(result.coef.loc["b", "pip"][CANDIDATES], result.pip)
    assert result.affected().loc["x0", ["b", "c"]].all()


def test_the_right_model_passes_its_checks_and_replicates_resemble_the_data():
    result = fitted()
    table = result.inputs["data"]
    assert len(result.checks()) >= 2 and result.checks()["passed"].all()
    assert stats.kstest(result.residuals(), "norm").pvalue > 1e-3
    np.testing.assert_allclose(result.fitted(), result.predict(table).xs("mean", axis=1, level=1))
    totals = table["x0"] @ (result.simulate(200) == "c")
    assert abs(table["x0"] @ (table["y"] == "c") - totals.mean()) < 3.5 * totals.std()


def test_a_bend_fails_a_check_whose_remedy_finds_it(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((400, 3)), columns=CANDIDATES)
    table["y"] = np.array(list("abc"))[rng.gumbel([np.zeros(400), 1.5 * table["x1"] ** 2 - 1, table["x0"]]).argmax(0)]
    assert quick("y ~ .", table).checks().loc["curvature", "remedy"] == "s(.)"
    result = quick("y ~ s(.)", table, draws=100)
    assert result.curves()["shape"].tolist() == ["straight", "curved", ""]
    curve = result.smooth("x1", at=[-1.5, 0, 1.5])["b", "mean"].to_numpy()
    assert curve[1] < min(curve[0], curve[2]) - 1
    assert "curved" in result.summary()
    result.report(tmp_path / "report.html")


@pytest.mark.parametrize(
    ("formula", "y", "options", "message"),
    [
        ("y ~ x0", [a + b for a in "abcdef" for b in "abcdef"], {}, "36 labels"),
        ("y ~ x0", ["1", "2", "3", "oops"] * 9, {"family": "multinomial"}, "should hold numbers"),
        ("y ~ x0", ["10%", "20%", "35%"] * 12, {}, "should hold numbers"),
        ("y ~ x0", list("abcdefghijklmnopqrs") + ["a"] * 17, {}, "look like names"),
        ("y ~ x0", np.arange(36) / 7, {"family": "multinomial"}, "look like names or measurements"),
        ("y ~ x0", None, {"family": "gaussian"}, '"ordinal" or "multinomial"'),
        ("y ~ x0", None, {"errors": sf.StudentT()}, "It was chosen|Gaussian errors"),
        ("y ~ x0 + offset(o)", None, {}, "cancels"),
        ("y ~ x0", None, {"errors": sf.Kinship(np.eye(36))}, "takes no Kinship"),
        ("y ~ x0", None, {"term_priors": {"x0": sf.Gaussian(1, 1)}}, "mean must be 0"),
    ],
)
def test_refusals(formula, y, options, message):
    table = EXAMPLE.table()
    with pytest.raises(sf.InputError, match=message):
        quick(formula, table if y is None else table.assign(y=y), **options)


@pytest.mark.parametrize("case", ["one row", "separated", "no row"])
def test_awkward_classes_converge(case):
    table = EXAMPLE.table(rows=90)[[*CANDIDATES, "y"]]
    if case == "separated":
        table["y"] = np.array(list("abc"))[np.searchsorted([-0.5, 0.5], table["x0"])]
    elif case == "one row":
        table.loc[0, "y"] = "d"
    else:
        table["y"] = pd.Categorical(table["y"], list("abdc"))
    result = fit("y ~ .", table)
    assert result.converged and np.isfinite(result.coef[["mean", "sd"]]).all(axis=None)


def test_a_new_group_is_scored_with_its_effects_integrated_out():
    example = MULTINOMIAL["multinomial in groups"]
    result = example.fit(draws=250)
    new = example.table(seed=3).head(6).assign(g=99, Intercept=1.0)
    names = ["Intercept", "z", *CANDIDATES]
    eta = np.stack([result.draws(names)[label] @ new[names].T for label in "abc"], axis=2)
    spread = result.draws("sd(Intercept|g)").to_numpy()[:, :, None] / np.sqrt(2)
    effects = spread * np.random.default_rng(0).standard_normal((200, len(eta), 1, 3))
    chances = special.softmax(eta + effects, axis=3)
    expected = chances[..., np.arange(6), new["y"].map("abc".index)].prod(axis=2).mean()
    found = result.observation.log_scores(result, result.design.encode(new), np.zeros(6, int))
    assert found == pytest.approx(np.log(expected), abs=0.05)
    np.testing.assert_allclose(result.predict(new).xs("mean", axis=1, level=1), chances.mean(axis=(0, 1)), atol=0.025)


def test_compare_prefers_it_where_the_classes_have_no_order():
    table = EXAMPLE.table(rows=240)
    table.loc[0, "y"] = "d"
    ordinal = quick("y ~ x0 + z", table, levels=list("abcd"), draws=60)
    with pytest.warns(sf.ConvergenceWarning):
        scores = sf.compare({"ordinal": ordinal, "multinomial": ordinal.update(family="multinomial")}, folds=3)
    assert scores.index[0] == "multinomial" and np.isfinite(scores["elpd"]).all()


@pytest.mark.parametrize("data", [True, False])
def test_a_saved_fit_gives_the_same(data, tmp_path):
    table = MULTINOMIAL["multinomial in groups"].table(rows=80).assign(f=list("pqrs") * 20, arm=list("uv") * 40)
    result = quick("y ~ . + arm + s(z) + (1 | g)", table, candidates=["x0", "f"], draws=50)
    result.save(tmp_path / "fit.slabfit", data=data)
    loaded = sf.load(tmp_path / "fit.slabfit")
    pd.testing.assert_frame_equal(loaded.coef, result.coef)
    pd.testing.assert_frame_equal(loaded.predict(table, all_new=True), result.predict(table, all_new=True))
    assert "x0 on c" in loaded.summary()
    loaded.report(tmp_path / "report.html")
    if data:
        np.testing.assert_allclose(loaded.contrast("arm").xs("mean", axis=1, level=1).sum(axis=1), 0, atol=1e-9)
        assert loaded.random_effects().shape == (4, 6)


def test_the_command_line_fits_reports_saves_and_predicts(tmp_path):
    data = str(tmp_path / "data.csv")
    out = tmp_path / "out"
    EXAMPLE.table(rows=150).to_csv(data, index=False)
    flags = ["--draws", "50", "--threads", "1", "--json", "--out", str(out)]
    printed = json.loads(CliRunner().invoke(main, ["fit", data, EXAMPLE.formula, *flags]).stdout)
    assert printed["family"] == "multinomial" and printed["classes"] == list("abc") and "c~x0" in printed["coef"]
    assert pd.read_csv(out / "coefficients.csv").columns[:2].tolist() == ["class", "term"]
    assert "goes with which class" in (out / "report.html").read_text()
    found = json.loads(CliRunner().invoke(main, ["predict", str(out), data, "--json"]).stdout)
    assert found["b_mean"] == pytest.approx(list(sf.load(out / "fit.slabfit").predict(data)["b", "mean"]))


@pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")
def test_separated_classes_do_not_fill_the_working_set():
    rng = np.random.default_rng(0)
    y = np.arange(48) % 4
    x = rng.normal(size=(48, 600)) + 1.5 * (y[:, None] == np.arange(600) % 4)
    fit = sf.fit("y ~ .", {"y": y}, candidates=x, family="multinomial", chains=2, draws=20, seed=1, threads=1)
    assert fit.posterior.settings["units visited in a block, on average"] < 200
