"""The default model and priors, on ordinary data that break the textbook ones."""

import numpy as np
import pandas as pd
import pytest
from proofs.harness import assert_agree, assert_same_law, assert_same_pip, draws_of, fit
from scipy import stats

import slabfit as sf
from slabfit.fitting.run import read_rows
from slabfit.models.observations.gaussian.copies import distinct_rows
from slabfit.models.observations.gaussian.tails import FirstFit, departure
from slabfit.models.options import Options
from slabfit.models.prior_weights import prior_weights
from slabfit.models.terms import factor

NOISES = {
    "lognormal": lambda rng, n: rng.lognormal(size=n),
    "t2": lambda rng, n: rng.standard_t(2, n),
    "two wild rows": lambda rng, n: rng.normal(size=n) + 12 * (np.arange(n) % 50 == 7),
}


def judged(errors, fitted, absorbed=False):
    return departure(FirstFit(errors, fitted, len(errors) - 1, absorbed))


def design(table, candidates=None, formula="y ~ ."):
    return read_rows(formula, table, candidates, Options())


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ . + (1 | g)"])
@pytest.mark.parametrize("noise", NOISES)
def test_wild_errors_are_noticed_though_rare_candidates_could_absorb_them(noise, formula):
    """Each row has a candidate of its own."""
    rng, n = np.random.default_rng(1), 100
    x = np.column_stack((rng.normal(size=n), np.eye(n), rng.normal(size=(n, 400))))
    table = {"y": 3 * x[:, 0] + NOISES[noise](rng, n), "g": np.arange(n) // 5}
    result = fit(formula, table, candidates=x, draws=100)
    assert [(type(model), model.centre, model.df < 4) for model in result.errors] == [(sf.StudentT, "mean", True)]
    assert "Student t errors were chosen" in str(result.summary())
    assert list(result.credible_sets()["members"]) == [["x0"]]


def test_normal_errors_stay_beside_skewed_and_rare_predictors_with_large_effects():
    rng, n = np.random.default_rng(2), 200
    x = np.column_stack((rng.lognormal(size=n), np.arange(n) < 4, rng.normal(size=(n, 30))))
    errors = rng.permutation(stats.norm.ppf((np.arange(n) + 0.5) / n))
    result = fit("y ~ .", {"y": 3 * x[:, 0] + 9 * x[:, 1] + errors}, candidates=x, draws=100)
    assert result.errors == [sf.Normal()]
    assert set(result.selected()) == {"x0", "x1"}


@pytest.mark.parametrize("df", [2, 5])
def test_the_degrees_of_freedom_are_those_of_the_errors(df):
    quantiles = stats.t.ppf((np.arange(5000) + 0.5) / 5000, df)
    assert judged(7 + 1e-3 * quantiles, np.zeros(5000)).df == pytest.approx(df, abs=0.1)


@pytest.mark.parametrize("n", [8, 30, 500])
def test_normal_errors_are_seldom_doubted(n):
    doubted = sum(judged(row, np.arange(n)) is not None for row in np.random.default_rng(n).normal(size=(400, n)))
    assert doubted <= stats.binom.isf(1e-4, 400, 0.03)


def test_errors_that_spread_with_the_mean_get_heavy_tails_only_against_a_candidate_that_absorbs_a_row():
    rng = np.random.default_rng(0)
    fitted = np.repeat([0.0, 1.0], [240, 60])
    errors = rng.uniform(-1, 1, 300) * (1 + 9 * fitted)
    assert judged(errors, rng.permutation(fitted)).df < 2
    assert judged(errors, fitted, absorbed=True) is None
    errors[-1] = 18
    assert judged(errors, fitted) is None
    assert judged(errors, fitted, absorbed=True).df > 2


@pytest.mark.parametrize(
    "response",
    [
        lambda rng, g: (rng.random(len(g)) < 0.15 + 0.25 * g) * rng.gamma(2, 50, len(g)),
        lambda rng, g: rng.negative_binomial(1, 1 / (2 + 2 * g)),
        lambda rng, g: np.exp(g + rng.normal(size=len(g))),
    ],
    ids=["mostly zeros", "counts", "lognormal"],
)
def test_an_effect_that_multiplies_a_skewed_response_is_the_difference_of_the_means(response):
    g = np.arange(400) % 2
    y = response(np.random.default_rng(0), g)
    effect = fit("y ~ g", {"y": y, "g": g}, draws=400).coef.loc["g"]
    assert effect["mean"] == pytest.approx(y[g == 1].mean() - y[g == 0].mean(), abs=5 * effect["sd"] / 40)


def test_one_mistyped_response_does_not_move_the_predictions():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": (x := rng.normal(size=100)), "y": x + rng.normal(size=100)})
    table.loc[3, "y"] = 999
    result = fit("y ~ x", table, draws=100)
    assert abs(result.predict({"x": [0.0]})["mean"].item()) < 0.4
    assert "discount 1 stray row" in " ".join(result.notes)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ ."])
def test_a_response_that_is_exact_in_most_rows_is_fitted(formula):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 30, 100) * 1.0
    result = fit(formula, {"x": x, "y": x + (rng.random(100) < 0.1) * rng.integers(1, 5, 100)}, draws=100)
    assert result.coef.loc["x", "mean"] == pytest.approx(1, abs=0.04)


def test_an_exact_fit_or_a_handful_of_rows_says_nothing_of_the_tails():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=(60, 5))
    assert fit("y ~ .", {"y": x[:, 0] + x[:, 1]}, candidates=x, draws=20).errors == [sf.Normal()]
    assert judged(np.array([0, 0, 1e-3, 0, 5]), np.zeros(5)) is None


@pytest.mark.parametrize("whole_groups", [False, True])
def test_a_bootstrap_sample_that_candidates_and_groups_together_could_fit(whole_groups):
    rng, g = np.random.default_rng(0), np.arange(80) // 4
    x = rng.normal(size=(80, 45))
    y = x[:, 0] + 2 * rng.normal(size=20)[g] + 0.5 * rng.normal(size=80)
    rows = (4 * rng.integers(20, size=(20, 1)) + np.arange(4)).ravel() if whole_groups else rng.integers(80, size=80)
    table = {"y": y[rows], "g": g if whole_groups else g[rows]}
    result = fit("y ~ . + (1 | g)", table, candidates=x[rows], errors=sf.Normal(), draws=150)
    assert result.selected() == ["x0"]
    assert result.nuisance.loc["sigma2", "lower"] < 0.25 < result.nuisance.loc["sigma2", "upper"]
    assert result.residuals().std() < 0.6


def test_a_named_error_model_and_a_response_of_two_values_are_left_alone():
    rng = np.random.default_rng(3)
    x, y = rng.normal(size=(100, 3)), rng.lognormal(size=100)
    assert fit("y ~ .", {"y": y}, candidates=x, errors=sf.Normal(), draws=10).errors == [sf.Normal()]
    assert fit("y ~ .", {"y": (y > 4) * 1.0}, candidates=x, family="gaussian", draws=10).errors == [sf.Normal()]


def test_predictions_under_skewed_errors_estimate_the_mean(tmp_path):
    rng, n = np.random.default_rng(4), 3000
    x = rng.normal(size=n)
    table = pd.DataFrame({"x": x, "y": 2 * x + rng.lognormal(size=n)})
    train, test = table[:600], table[600:]
    result = fit("y ~ x", train, draws=200)
    bulk = fit("y ~ x", train, errors=sf.StudentT(result.errors[0].df), draws=200)
    errors, intercept = train["y"] - 2 * train["x"], result.coef.loc["Intercept"]
    assert abs(result.residuals().mean()) < 5 * intercept["sd"] / np.sqrt(800)
    assert intercept["sd"] == pytest.approx(errors.sem(), rel=0.15)
    assert bulk.coef.loc["Intercept", "mean"] < intercept["mean"] - 0.4
    band = result.predict(test)
    # Limits from 600 rows, judged on 2,400.
    for missed in (test["y"] < band["lower"], test["y"] > band["upper"]):
        assert abs(missed.mean() - 0.025) < 3 * np.sqrt(0.025 * (1 / 600 + 1 / 2400))
    assert abs((test["y"] - band["mean"]).mean()) < 4 * errors.sem()
    assert result.simulate(50).stack().median() == pytest.approx(bulk.simulate(50).stack().median(), abs=0.1)
    result.save(tmp_path / "a.slabfit")
    again = sf.load(tmp_path / "a.slabfit")
    assert again.errors == result.errors
    pd.testing.assert_frame_equal(again.predict(test[:5]), band[:5])


@pytest.mark.parametrize("whole_numbers", [False, True])
def test_a_wide_bootstrap_sample_is_fitted_as_its_distinct_rows(whole_numbers):
    rng = np.random.default_rng(5)
    x = rng.binomial(2, 0.3, size=(50, 80))
    y = 2 * x[:, 0] + rng.normal(size=50)
    y, rows = y.round() if whole_numbers else y, rng.integers(0, 50, 50)
    drawn, distinct = (
        fit("y ~ .", {"y": y[some]}, candidates=x[some], errors=sf.Normal()) for some in (rows, np.unique(rows))
    )
    assert drawn.converged
    assert len(drawn.fitted()) == 50
    assert "each distinct row counts once" in " ".join(drawn.notes)
    assert_same_pip(drawn, distinct)
    assert_same_law(*(one.draws(["Intercept", "x0", "sigma2"]).reset_index(drop=True) for one in (distinct, drawn)))


def test_rows_that_coincide_or_cannot_be_fitted_exactly_all_count():
    rng = np.random.default_rng(6)
    rows = rng.integers(0, 60, 60)
    narrow = design({"y": rng.normal(size=60)[rows]}, rng.normal(size=(60, 10))[rows])
    # Six of these rows have no candidate at all, and the same response.
    coarse = design({"y": (np.arange(20) < 4) * 1.0}, np.eye(20, 14))
    replicated = design({"y": rng.integers(0, 3, 60)}, np.repeat(rng.normal(size=(6, 100)), 10, axis=0)[:, :12])
    for one in (narrow, replicated):
        assert len(distinct_rows(one)) == 60
    assert len(distinct_rows(coarse)) == 20


def test_many_rows_of_coarse_data_all_count_however_many_columns_there_are():
    rng, n = np.random.default_rng(0), 600
    arm, pattern = np.arange(n) % 3, rng.integers(40, size=n)
    scores = {"y": rng.integers(1, 3, n) + arm, "arm": arm, "g": np.arange(n) // 10}
    cases = {"y": np.where(arm, 0, rng.random(n) < 0.3), "arm": arm, "g": np.arange(n) // 10}
    haplotypes = rng.binomial(2, 0.3, (40, 200))[pattern]
    for one in (
        design(scores, formula="y ~ arm + (1 | g)"),
        design(cases, formula="y ~ arm + (1 | g)"),
        design({"y": (np.arange(n) < 2) * 1.0}, haplotypes),
        design({"y": (pattern < 2) * 1.0}, haplotypes),
    ):
        assert len(distinct_rows(one)) == n


@pytest.mark.parametrize("p", [1, 6, 40, 1000])
def test_the_default_size_prior_never_favours_one_more_candidate(p):
    s = np.arange(p, dtype=float)
    odds = np.exp(sf.SpikeSlab().size.log_ratio(s, p)) * (s + 1) / (p - s)
    np.testing.assert_allclose(odds, np.minimum(5 / 6 * (s + 1) / (p - s), 0.75))


def test_with_few_rows_and_no_candidates_intervals_are_those_of_least_squares():
    rng = np.random.default_rng(7)
    table = pd.DataFrame(rng.normal(size=(13, 5)), columns=list("yabcd"))
    result, z = fit("y ~ a + b + c + d", table, errors=sf.Normal()), np.c_[np.ones(13), table[list("abcd")]]
    variance = np.linalg.lstsq(z, table["y"])[1][0] / 8
    classical = 2 * stats.t.ppf(0.975, 8) * np.sqrt(variance * np.linalg.inv(z.T @ z).diagonal())
    assert len(result.posterior.named) >= 8000
    # The width's Monte Carlo error is 1.3%.
    np.testing.assert_allclose(result.coef["upper"] - result.coef["lower"], classical, rtol=0.07)


@pytest.mark.parametrize("prior", [None, sf.SpikeSlab(rate=2.0)])
@pytest.mark.parametrize(
    ("formula", "errors"),
    [
        ("y ~ . + s(z) + (1 | g)", sf.Normal()),
        ("y ~ .", sf.SymmetricMixture()),
        ("y + z ~ .", None),
        ("y + z ~ .", sf.Graphical()),
    ],
)
def test_without_standardising_default_priors_follow_the_units_and_a_given_rate_does_not(formula, errors, prior):
    rng = np.random.default_rng(8)
    x = rng.normal(size=(30, 3))
    table = pd.DataFrame({"y": 0.6 * x[:, 0] + rng.normal(size=30), "z": rng.normal(size=30), "g": np.arange(30) // 5})
    options = {"candidates": x, "errors": errors, "standardize": False, "chains": 2, "draws": 400}
    small = fit(formula, table, prior=prior, **options)
    prior = prior and sf.SpikeSlab(rate=prior.rate / 1000)
    large = fit(formula, table.assign(y=1000 * table["y"], z=1000 * table["z"]), prior=prior, **options)
    assert_same_pip(small, large)
    units = [1e6 if "sigma2" in name else 1 if name in ("size", "rate") else 1e3 for name in draws_of(small)]
    assert_same_law(draws_of(small), draws_of(large) / units)


@pytest.mark.parametrize(
    ("weights", "other", "expected", "said"),
    [
        ({"x0": 10, "x1": 10}, None, 1, ""),
        ({"x0": 1e-6}, None, 1, ""),
        ({f"x{j}": 0.1 for j in range(20)}, None, 1, ""),
        ({f"x{j}": 0.02 for j in range(49)}, None, 0.02, "leave out 1 candidate, which got their median"),
        ({f"x{j}": 1e-8 * (1 + j) for j in range(11)}, None, 6e-8, "leave out 39 candidates"),
        ({f"x{j}": 0.02 for j in range(49)}, 1, 1, ""),
        ({"x0": 2, "rs1": 3, "rs2": 4}, None, 1, "2 names that no candidate has: rs1, rs2"),
    ],
)
def test_the_prior_weight_of_a_candidate_that_is_not_named(weights, other, expected, said):
    rng = np.random.default_rng(9)
    wide = design({"y": rng.normal(size=10)}, rng.normal(size=(10, 50)))
    found, notes = prior_weights(wide, sf.SpikeSlab(weights=weights, other_weight=other))
    assert found[0, 49] / found[0, 0] == pytest.approx(expected / weights["x0"])
    assert said in " ".join(notes)
    assert bool(notes) == bool(said)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ . + a + f", {"errors": sf.StudentT(df=4), "weights": "w"}),
        ("y ~ 0 + f + . + a + b", {"errors": sf.AR1(rho=0.5), "term_priors": {"b": sf.Gaussian(1, 0.2)}}),
        ("y + b ~ . + f", {}),
    ],
)
def test_a_large_named_factor_has_the_same_posterior_as_grouped_effects(monkeypatch, formula, options):
    rng, n = np.random.default_rng(10), 30
    table = pd.DataFrame(rng.normal(3, 1, size=(n, 5)), columns=["y", "a", "b", "x1", "x2"])
    table = table.assign(f=list("pqrst") * 6, w=rng.uniform(1, 3, n), y=table["y"] + table["x1"] + np.arange(n) % 5)
    dense = fit(formula, table, candidates=["x1", "x2"], draws=500, **options)
    monkeypatch.setattr(factor, "LEAST_LEVELS", 4)
    splits, split = [], factor._largest_factor
    monkeypatch.setattr(factor, "_largest_factor", lambda *given: splits.append(split(*given)) or splits[-1])
    assert_same_law(draws_of(dense), draws_of(fit(formula, table, candidates=["x1", "x2"], draws=500, **options)))
    assert splits[0] is not None


@pytest.mark.parametrize("weights", [None, "w"])
def test_a_factor_of_many_levels_gives_least_squares(weights):
    rng, n = np.random.default_rng(11), 600
    table = pd.DataFrame({"f": pd.Categorical(np.arange(n) % 120), "a": rng.normal(size=n), "w": rng.uniform(1, 9, n)})
    table["y"] = np.arange(n) % 120 + table["a"] + rng.normal(size=n)
    coef = fit("y ~ f + a", table, weights=weights, errors=sf.Normal(), draws=250).coef
    root = np.sqrt(table["w"].to_numpy()) if weights else np.ones(n)
    z = np.c_[np.ones(n), pd.get_dummies(table["f"], drop_first=True), table["a"]].astype(float)
    expected = pd.Series(np.linalg.lstsq(z * root[:, None], table["y"] * root)[0], coef.index)
    assert_agree((coef["mean"], coef["sd"] / np.sqrt(1000)), (expected, 0 * expected))
