"""The rows' background in use: when it is chosen, what it predicts, and where it is refused."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from proofs.harness import fit

import slabfit as sf
from slabfit.base.output import SAVED_FIT
from slabfit.cli import main

INSISTING, WITHOUT = sf.SpikeSlab(background=True), sf.SpikeSlab(background=False)
FITTED = 300


def simulated(small):
    """One large effect among 200 candidates. The rows after `FITTED` are new."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(5, 2, (2 * FITTED, 200))).add_prefix("x")
    return x.assign(y=x @ rng.normal(0, small, 200) + 0.6 * x["x7"] + rng.normal(size=len(x)))


@pytest.fixture(scope="module")
def polygenic():
    table = simulated(0.05)
    return table, fit("y ~ .", table[:FITTED], draws=150)


def test_it_is_chosen_for_many_small_effects_and_predicts_better(polygenic):
    table, result = polygenic
    new = table[FITTED:]
    assert result.selected() == ["x7"]
    assert "background was chosen" in result.summary()
    share = result.nuisance.loc["background"]
    assert share["lower"] < 200 * 4 * 0.05**2 / table["y"].var() < share["upper"]
    predicted = result.predict(new)
    sparse = fit("y ~ .", table[:FITTED], prior=WITHOUT, draws=40, chains=2).predict(new)
    assert np.mean((predicted["mean"] - new["y"]) ** 2) < 0.95 * np.mean((sparse["mean"] - new["y"]) ** 2)
    assert new["y"].between(predicted["lower"], predicted["upper"]).mean() == pytest.approx(0.95, abs=0.04)


def test_it_is_not_chosen_for_a_sparse_truth_nor_under_the_papers_prior():
    assert "background" not in fit("y ~ .", simulated(0)[:FITTED], draws=20).nuisance.index
    assert (
        "background" not in fit("y ~ .", simulated(0.05)[:FITTED], prior=sf.SpikeSlab.theory(), draws=20).nuisance.index
    )


def test_it_is_chosen_among_linked_candidates_where_weak_findings_could_mop_the_small_effects_up():
    rng = np.random.default_rng(0)
    x = np.repeat(rng.normal(size=(2000, 15)), 10, axis=1) + 0.3 * rng.normal(size=(2000, 150))
    table = pd.DataFrame(x).add_prefix("x").assign(y=x @ rng.normal(0, 0.025, 150) + x[:, 7] + rng.normal(size=2000))
    sparse, default = (fit("y ~ .", table, draws=100, chains=2, **own) for own in ({"prior": WITHOUT}, {}))
    assert len(sparse.credible_sets()) > 2
    assert list(map(list, default.credible_sets()["members"])) == [["x7"]]


def test_the_predictive_coefficients_give_the_predictions(polygenic):
    table, result = polygenic
    new = table[FITTED:].assign(Intercept=1.0)
    weights = result.coef["predictive"]
    assert (new[weights.index] @ weights).to_numpy() == pytest.approx(result.predict(new)["mean"].to_numpy(), abs=1e-3)


@pytest.mark.parametrize("data", [True, False])
def test_it_is_saved(polygenic, tmp_path, data):
    table, result = polygenic
    result.save(tmp_path / "fit", data=data)
    loaded = sf.load(tmp_path / "fit")
    pd.testing.assert_frame_equal(loaded.coef, result.coef)
    found, expected = (own.predict(table[FITTED:]) for own in (loaded, result))
    assert found["mean"].to_numpy() == pytest.approx(expected["mean"].to_numpy(), abs=1e-3)
    widths = (found["upper"] - found["lower"]) / (expected["upper"] - expected["lower"])
    assert widths.between(0.95, 1.01 if data else 1.5).all()


def test_the_estimator_and_the_command_take_it(tmp_path):
    table = simulated(0.05)[:60].iloc[:, -21:]
    x = table.drop(columns="y")
    estimator = sf.SpikeSlabRegressor(prior=INSISTING, precision=0.05, random_state=1).fit(x, table["y"])
    assert np.all(estimator.coef_ != 0)
    assert estimator.predict(x) == pytest.approx(x.to_numpy() @ estimator.coef_ + estimator.intercept_, abs=1e-3)
    table.to_csv(tmp_path / "table.csv", index=False)
    arguments = ["fit", tmp_path / "table.csv", "y ~ .", "--background", "--draws", 50, "--out", tmp_path / "out"]
    CliRunner().invoke(main, list(map(str, arguments)))
    assert "background" in sf.load(tmp_path / "out" / SAVED_FIT).nuisance.index


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y + x0 ~ .", {}, "one response"),
        ("y ~ . + me(x0, sd=0.1)", {}, r"me\(\)"),
        ("y ~ .", {"errors": sf.AR1()}, "AR1"),
        ("y ~ .", {"errors": sf.Kinship()}, "their background already"),
    ],
)
def test_where_it_cannot_be_had_only_a_request_is_refused(formula, options, cause):
    table = simulated(0.05)[:FITTED]
    table = table if formula != "y ~ ." else table.assign(**{name: table[name] // 3 % 3 for name in table.columns[:-1]})
    with pytest.raises(sf.InputError, match=cause):
        fit(formula, table, prior=INSISTING, **options)
    assert "background" not in fit(formula, table, draws=10, chains=1, **options).nuisance.index
