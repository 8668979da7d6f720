"""Coefficients, selected lists, groups, models and credible sets."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from proofs.harness import fit
from scipy.sparse import csr_array

import slabfit as sf
from results.examples import fitted, short_fit, training
from slabfit.results.selection import any_in, selected


@cache
def stand_ins():
    """x0 stands alone; x1 to x3 are nearly one column; x4 and x5 are the same column."""
    rng = np.random.default_rng(1)
    x = rng.standard_normal((100, 40))
    x[:, 2:4] = x[:, [1]] * [1, -1] + 0.02 * x[:, 2:4]
    x[:, 5], x[:, 7], x[:, 8] = x[:, 4], x[:, 6], 2 * x[:, 6]
    y = x[:, 0] + x[:, 1] - x[:, 4] + rng.standard_normal(100)
    return short_fit("y ~ .", {"y": y}, candidates=x, draws=400), x


def test_coefficients_summarise_the_draws():
    result, _ = stand_ins()
    draws = result.draws(result.coef.index)
    table = result.coef
    inside = draws.where(draws != 0)
    for suffix, own in (("", draws), ("_in", inside)):
        np.testing.assert_allclose(table["mean" + suffix], own.mean(), atol=1e-12)
        np.testing.assert_allclose(table["sd" + suffix], own.std(ddof=0), atol=1e-12)
    np.testing.assert_allclose(table["lower_in"], inside.quantile(0.025))
    for field, level in (("lower", 0.025), ("upper", 0.975)):
        near = draws.quantile([level - 2 / len(draws), level + 2 / len(draws)])
        assert table[field].between(near.iloc[0], near.iloc[1]).all()


def test_the_tables_means_predict_as_the_fit_does():
    """Stand-ins far from zero, twins among them, cancel only if every mean comes from the same draws."""
    x = stand_ins()[1][:, :9] + 1e4
    y = x[:, 0] + x[:, 1] - x[:, 4] + np.random.default_rng(2).standard_normal(100)
    result = short_fit("y ~ .", {"y": y}, candidates=x, draws=100)
    mean, intercept = result.coef["mean"].to_numpy(), result.coef.loc["Intercept"]
    assert intercept["lower"] < intercept["mean"] < intercept["upper"]
    new = x + np.random.default_rng(3).standard_normal(x.shape)
    np.testing.assert_allclose(mean[0] + new @ mean[1:], result.predict(new)["mean"], atol=1e-6)
    np.testing.assert_allclose(mean[0] + x @ mean[1:], result.fitted(), atol=1e-6)


def test_a_candidate_never_drawn():
    row = short_fit("y ~ .", training().assign(x1=3.0), candidates=["x0", "x1"]).coef.loc["x1"]
    assert (row[:5] == 0).all()
    assert row[5:].drop("predictive").isna().all()


def test_identical_columns_alone_get_equal_probabilities():
    pip = stand_ins()[0].pip
    assert (pip["x4"], pip["x6"]) == (pip["x5"], pip["x7"])
    assert stand_ins()[0].twin_classes[4:9].tolist() == [4, 4, 6, 6, 8]


def test_identical_columns_with_other_prior_weights_differ():
    table = training().assign(twin=lambda t: t["x0"])
    prior = sf.SpikeSlab(sf.Complexity(5), weights={"twin": 9})
    pip = short_fit("y ~ .", table, candidates=["x0", "twin"], prior=prior, draws=200).pip
    assert pip["twin"] > 0.75 > 0.25 > pip["x0"]


@pytest.mark.parametrize("coverage", [0.6, 0.95])
def test_credible_sets_are_what_they_say(coverage):
    result, x = stand_ins()
    sets = result.credible_sets(coverage)
    names = [name for members in sets["members"] for name in members]
    assert len(names) == len(set(names))
    for members, probability, purity in sets.itertuples(index=False):
        present = result.draws(members) != 0
        assert probability == pytest.approx(present.any(axis=1).mean())
        assert probability >= coverage
        columns = x[:, [int(name[1:]) for name in members]]
        assert purity == pytest.approx(np.abs(np.corrcoef(columns.T)).min())
        if "x4" not in members:
            assert all(present.drop(columns=name).any(axis=1).mean() < coverage for name in members)


def test_credible_sets_find_the_stand_ins():
    result, _ = stand_ins()
    assert sorted(map(sorted, result.credible_sets()["members"])) == [
        ["x0"],
        ["x1", "x2", "x3"],
        ["x4", "x5"],
    ]
    assert sorted(map(sorted, result.credible_sets(min_purity=1)["members"])) == [["x0"], ["x4", "x5"]]


def test_credible_sets_on_real_genotypes(shared):
    table = pd.read_csv(next((shared / "data").glob("n3finemapping.csv*")))
    sets = fit("Y1 ~ . - Y2", table, draws=300).credible_sets()["members"].tolist()
    assert ["X653"] in sets
    assert any("X773" in members for members in sets)


def test_several_responses():
    result = fitted("graphical")
    assert result.pip.index.names == ["response", "candidate"]
    assert {("y", "x0"), ("y2", "x2")} <= set(result.selected())
    sets = result.credible_sets()
    assert ["x2"] in sets.loc[sets["response"] == "y2", "members"].tolist()
    assert result.draws("x0").columns.tolist() == [("y", "x0"), ("y2", "x0"), ("y3", "x0")]
    np.testing.assert_array_equal(result.draws(("y2", "x2")), result.draws(["x2"]).iloc[:, [1]])
    assert result.pip_any["x1"] == result.group_pip({"any": "x1"}).item()
    assert result.group_pip({"one": [("y3", "x1")]}).item() == result.pip["y3", "x1"]


def test_a_group_is_not_the_sum_of_its_members():
    theta = csr_array(np.tile([[1.0, 1, 0], [0, 0, 1], [0, 0, 0], [0, 0, 0]], (5, 1)))
    membership = csr_array(np.array([[1.0, 1], [1, 0], [0, 1]]))
    np.testing.assert_allclose(any_in(theta, np.full(3, 0.25), membership), [0.25, 0.5])


def test_a_text_column_stands_for_its_levels():
    table = training().assign(site=lambda t: t["t"].map(dict(enumerate("abcab"))))
    result = short_fit("y ~ .", table, candidates=["x0", "site"])
    both = result.group_pip({"whole": "site", "parts": ["site[a]", "site[b]", "site[c]"]})
    assert both["whole"] == both["parts"] >= result.pip[1:].max()


def test_selection_by_false_discovery_rate():
    pip = pd.Series({"a": 0.4, "b": 1.0, "c": 0.8, "d": 0.4, "e": 0.0})
    assert selected(pip, None) == selected(pip, 0.11) == ["b", "c"]
    assert selected(pip, 0.05) == ["b"]
    assert selected(pip, 0.3) == ["b", "c"], "a and d are tied, and both would exceed the rate"
    assert selected(pip, 1) == ["b", "c", "a", "d"]


def test_models_count_the_supports():
    result, _ = stand_ins()
    present, models = result.draws(result.pip.index) != 0, result.models(3)
    np.testing.assert_allclose(models["probability"], present.value_counts(normalize=True)[:3])
    for members, size, probability in models.itertuples(index=False):
        assert (present == present.columns.isin(members)).all(axis=1).mean() == pytest.approx(probability)
        assert size == len(members)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f.selected(fdr=10), "fdr"),
        (lambda f: f.credible_sets(coverage=95), "coverage"),
        (lambda f: f.credible_sets(min_purity=-1), "min_purity"),
        (lambda f: f.models(top=0), "top"),
        (lambda f: f.draws(["sigma"]), "Did you mean 'sigma2'"),
        (lambda f: f.group_pip(["x0"]), "dict"),
        (lambda f: f.group_pip({"a": ["x00"]}), "Did you mean 'x0'"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(sf.InputError, match=message):
        call(fitted("normal"))
