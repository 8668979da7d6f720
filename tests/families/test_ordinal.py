"""Ordered levels: reductions, invariance, prediction, input and results. Proofs 1 and 2 are with the other families."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from oracles.outcomes import level_probabilities
from proofs.harness import assert_same_law, assert_same_pip, draws_of, fit
from scipy import stats

import slabfit as sf
from families.examples import CANDIDATES, EXAMPLES, ORDINAL
from families.test_reductions import assert_classical, assert_same_posterior
from slabfit.cli import main

EXAMPLE = ORDINAL["ordinal"]
SLOPES = [*CANDIDATES, "z"]
CUTS = ["cut(1|2)", "cut(2|3)", "cut(3|4)"]
WORDS = ["none", "mild", "moderate", "severe"]


@cache
def fitted():
    return EXAMPLE.fit(EXAMPLE.table(rows=400), draws=200)


def in_words(table):
    return table.assign(y=np.array(WORDS)[table["y"] - 1])


def quick(table, **options):
    return fit("y ~ x0", table, **({"draws": 20, "chains": 1} | options))


def ordered_model(table, columns):
    model = pytest.importorskip("statsmodels.miscmodels.ordinal_model").OrderedModel
    return model(table["y"], table[columns], distr="logit").fit(method="newton", disp=0)


def test_no_candidates_give_statsmodels_answer():
    table = EXAMPLE.table(rows=1500)
    result = fit("y ~ x0 + z", table, family="ordinal", draws=800, chains=2)
    classical = ordered_model(table, ["x0", "z"])
    assert_classical(result, classical.params[:2].to_dict(), classical.bse[:2])
    cuts = result.nuisance.loc[CUTS]
    expected = classical.model.transform_threshold_params(classical.params)[1:-1]
    np.testing.assert_array_less(np.abs(cuts["mean"] - expected), 0.25 * cuts["sd"])


def test_a_candidate_by_itself_has_statsmodels_test():
    table = EXAMPLE.table(rows=600)
    found = fit("y ~ . + z", table, candidates=CANDIDATES, family="ordinal", draws=20).statistics.loc["x0"]
    classical = ordered_model(table, ["x0", "z"])
    np.testing.assert_allclose(found[["beta", "se"]], [classical.params["x0"], classical.bse["x0"]], rtol=1e-3)


def test_two_levels_give_the_binomial():
    table = EXAMPLES["binomial"].table()
    ordinal = EXAMPLE.fit(table, levels=[0, 1])
    binomial = EXAMPLES["binomial"].fit(table, seed=2)
    assert_same_pip(ordinal, binomial)
    assert_same_law(draws_of(binomial), draws_of(ordinal).assign(Intercept=lambda d: -d["cut(0|1)"]))


def test_weights_count_identical_rows():
    table = EXAMPLE.table().assign(w=lambda t: 1 + 3 * (t["x0"] > 0.5))
    assert_same_posterior(EXAMPLE.fit(table, weights="w"), EXAMPLE.fit(table.loc[table.index.repeat(table["w"])]))


def test_units_and_labels_do_not_matter_and_the_reversed_order_turns_the_signs():
    table = EXAMPLE.table()
    factors = pd.Series([1e-4, -3.0, 1.0, 1e5], SLOPES)
    other = in_words(table).assign(**table[SLOPES] * factors, o=-table["o"])[::-1]
    first = EXAMPLE.fit(table)
    second = EXAMPLE.fit(other, levels=WORDS[::-1], seed=2)
    assert_same_pip(first, second)
    turned = -draws_of(second)[SLOPES] * factors
    turned[CUTS[::-1]] = -draws_of(second).filter(like="cut(").to_numpy()
    assert_same_law(draws_of(first)[[*SLOPES, *CUTS]], turned)


def test_predictions_summarise_the_draws():
    result = fitted()
    new = EXAMPLE.table(seed=3).head(5).drop(columns="y")
    eta = result.draws(SLOPES).to_numpy() @ new[SLOPES].T.to_numpy() + new["o"].to_numpy()
    expected = level_probabilities(eta, result.draws(CUTS).to_numpy())
    found = result.predict(new, level=0.8)
    assert found.columns[:3].tolist() == [("1", "mean"), ("1", "lower"), ("1", "upper")]
    np.testing.assert_allclose(found.xs("mean", axis=1, level=1), expected.mean(axis=0))
    np.testing.assert_allclose(found.xs("upper", axis=1, level=1), np.quantile(expected, 0.9, axis=0))
    np.testing.assert_allclose(result.predict(new, scale="link")["mean"], eta.mean(axis=0))


def test_a_row_is_predicted_alike_alone_or_among_others():
    example = ORDINAL["ordinal in groups"]
    result = example.fit(draws=100)
    new = example.table(seed=5).head(4).assign(g=[0, 99, 1, 98])
    pd.testing.assert_frame_equal(result.predict(new), pd.concat([result.predict(new[i : i + 1]) for i in range(4)]))


def test_the_right_model_passes_its_checks_and_replicates_resemble_the_data():
    result = fitted()
    table = result.inputs["data"]
    assert "odds" in result.checks().index and result.checks()["passed"].all()
    assert stats.kstest(result.residuals(), "norm").pvalue > 1e-3
    assert result.residuals("raw").columns.tolist() == list("1234")
    totals = table["x0"] @ result.simulate(200)
    assert abs(table["x0"] @ table["y"] - totals.mean()) < 3.5 * totals.std()


def test_an_effect_on_the_spread_fails_the_check_of_odds():
    rng = np.random.default_rng(0)
    x0 = rng.standard_normal(600)
    table = pd.DataFrame({"x0": x0, "y": np.searchsorted([-1.0, 0.0, 1.0], rng.logistic(x0 / 2, np.exp(x0 / 2)))})
    assert quick(table, family="ordinal").checks().loc["odds", "remedy"] == 'family="multinomial"'


def test_a_table_of_counts_is_not_grouped_by_its_row_numbers():
    cells = EXAMPLE.table(rows=600).round().groupby(["x0", "y"]).size().reset_index(name="w")
    assert "groups" not in quick(cells.reset_index(), family="ordinal", weights="w").checks().index


def test_a_confounded_term_is_given_with_its_confounders_held_fixed():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((600, 40))).add_prefix("x")
    confounders = [f"x{j}" for j in range(6)]
    table["d"] = rng.normal(0.8 * table[confounders].sum(axis=1))
    table["y"] = np.searchsorted(
        [-1.0, 0.0, 1.0], rng.logistic(0.3 * table["d"] + 0.12 * table[confounders].sum(axis=1))
    )
    result = fit("y ~ . + d", table, family="ordinal", draws=400, chains=2)
    classical = ordered_model(table, ["d", *confounders])
    assert_classical(result, {"d": classical.params["d"]}, classical.bse["d"], shift=0.4, width=0.2)


def test_the_order_comes_from_categories_levels_or_numbers():
    table = EXAMPLE.table()
    categories = pd.Categorical(in_words(table)["y"], [*WORDS, "fatal"], ordered=True)
    assert quick(table.assign(y=categories)).fitted().columns.tolist() == [*WORDS, "fatal"]
    assert quick(in_words(table), levels=[word.upper() for word in WORDS]).fitted().columns.tolist() == WORDS
    assert quick(table.assign(y=table["y"] * 5), family="ordinal").fitted().columns.tolist() == ["5", "10", "15", "20"]
    assert quick(table.assign(y=table["y"].astype(str).replace("4", "4+")), levels=[1, 2, 3, "4+"]).family == "ordinal"
    grades = table.assign(y=pd.Categorical(table["y"], ordered=True))
    assert [quick(grades, family=family).family for family in (None, "gaussian")] == ["ordinal", "gaussian"]


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (["low", "medium", "high"] * 12, {"family": "ordinal"}, r"no order.*levels=\["),
        (["low", "medium", "high"] * 12, {"levels": ["low", "high"]}, "'medium', which levels= lacks"),
        (["1", "2", "3", "oops"] * 9, {"family": "ordinal"}, "should hold numbers"),
        ([1, 2, 3] * 12, {"levels": "1,2,3"}, "must list the levels"),
        ([1, 2, 3] * 12, {"levels": [1, 2, 3, "3.0"]}, "twice"),
        ([1, 2, 3] * 12, {"levels": [1, 2, 3], "family": "poisson"}, "levels= orders"),
        ([1, 2, 3] * 12, {"family": "ordinal", "event": 3}, "event= goes with"),
        (range(36), {"family": "ordinal"}, "takes up to 20"),
    ],
)
def test_refusals(y, options, message):
    with pytest.raises(sf.InputError, match=message):
        quick(EXAMPLE.table().assign(y=y), **options)


@pytest.mark.parametrize("case", ["one row", "separated", "no row"])
def test_awkward_levels_converge(case):
    table = EXAMPLE.table(rows=90)[[*CANDIDATES, "y"]]
    table["y"] = table["y"].clip(upper=3)
    if case == "separated":
        table["y"] = np.searchsorted([-0.5, 0.0, 0.5], table["x0"]) + 1
    if case == "one row":
        table.loc[0, "y"] = 4
    result = fit("y ~ .", table, levels=[1, 2, 3, 4])
    assert result.converged and np.isfinite(result.coef["mean"]).all() and np.isfinite(result.nuisance["sd"]).all()


def test_compare_scores_a_level_that_a_fold_lacks():
    table = EXAMPLE.table(rows=150)
    table.loc[0, "y"] = 5
    options = {"family": "ordinal", "draws": 100, "chains": 1}
    fits = {"both": fit("y ~ x0 + z", table, **options), "none": fit("y ~ 1", table, **options)}
    with pytest.warns(sf.ConvergenceWarning):
        scores = sf.compare(fits, folds=3)["elpd"]
    shares = table["y"].value_counts(normalize=True)
    assert scores["both"] > scores["none"] == pytest.approx(150 * shares @ np.log(shares), abs=8)


def test_the_command_line_fits_reports_saves_and_predicts(tmp_path):
    data = str(tmp_path / "data.csv")
    out = tmp_path / "out"
    in_words(EXAMPLE.table(rows=100)).to_csv(data, index=False)
    flags = ["--levels", ", ".join(WORDS), "--draws", "50", "--threads", "1", "--out", str(out)]
    summary = CliRunner().invoke(main, ["fit", data, EXAMPLE.formula, *flags]).stdout
    assert all(text in summary for text in ("odds ratio of a higher level", "cut(none|mild)", ") < severe ("))
    assert "odds of a higher level" in (out / "report.html").read_text()
    found = json.loads(CliRunner().invoke(main, ["predict", str(out), data, "--json"]).stdout)
    assert found["mild_mean"] == pytest.approx(list(sf.load(out / "fit.slabfit").predict(data)["mild", "mean"]))
