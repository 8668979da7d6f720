"""Groups, text columns and products, as a user meets them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from proofs.harness import assert_agree, assert_same_law, draws_of, fit

import slabfit as sf
from slabfit.cli import main
from slabfit.results import storage

GROUPS = {"curve": ["x0", "x1", "x2"], 7: ["x3", "x4"]}


def simulated(n=240, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 7))).add_prefix("x")
    table = table.assign(site=rng.choice(list("ABCDE"), n), junk=rng.choice(list("pqrstu"), n))
    table["sex"] = rng.choice(["F", "M"], n)
    signal = 0.5 * (table["x0"] - table["x2"]) + table["site"].map({"A": 1, "B": -1}).fillna(0) + (table["sex"] == "M")
    return table.assign(y=signal + 0.6 * rng.normal(size=n))


@pytest.fixture(scope="module")
def grouped():
    return fit("y ~ .", simulated(), prior=sf.SpikeSlab(groups=GROUPS))


@pytest.fixture(scope="module")
def crossed():
    table = simulated()
    table["y"] += table["x5"] * table["x6"] + table["x3"] * (table["site"] == "C") * 1.5
    return fit("y ~ .^2", table)


def test_results_name_units_and_keep_a_row_for_each_column(grouped):
    whole = grouped.group_pip()
    assert grouped.converged and list(whole.index) == ["curve", 7, "site", "junk", "sex"]
    assert set(whole.index[whole > 0.5]) == {"curve", "site", "sex"}
    assert set(grouped.selected()) == {"x0", "x1", "x2", "sex[M]", *(f"site[{level}]" for level in "ABCDE")}
    assert (grouped.pip[["x3", "x4"]] == whole[7]).all() and (grouped.pip.filter(like="junk") == whole["junk"]).all()
    assert sorted(grouped.credible_sets()["members"]) == [["curve"], ["sex"], ["site"]]
    assert grouped.models(1).iloc[0].tolist()[:2] == [["curve", "site", "sex"], 3]
    assert grouped.nuisance.loc["size", "mean"] == pytest.approx(whole.sum() + grouped.pip[["x5", "x6"]].sum(), abs=0.1)
    assert grouped.group_pip({"any": ["x3", 7]})["any"] == whole[7]
    levels = grouped.draws([f"site[{level}]" for level in "ABCDE"])
    np.testing.assert_allclose(levels.sum(axis=1), 0, atol=1e-12)
    np.testing.assert_allclose(levels.mean(), [1, -1, 0, 0, 0], atol=0.25)


def test_the_pages_show_the_effects_inside_a_unit(grouped, tmp_path):
    lines = [" ".join(line.split()) for line in grouped.summary().splitlines()]
    assert "19 candidates in 7 units" in lines[0]
    assert lines[lines.index("site (5 levels) >0.99") + 1].startswith(
        f"site[A] {grouped.coef['mean_in']['site[A]']:.2f}"
    )
    grouped.report(tmp_path / "report.html")
    assert '<td class="inside">site[A]' in (tmp_path / "report.html").read_text()
    ticks = [[tick.get_text() for tick in grouped.plot(kind, axes()).get_yticklabels()] for kind in ("pip", "forest")]
    assert ticks[0] == ["curve", "7", "x5", "x6", "site", "junk", "sex"] and "site[B]" in ticks[1]


def axes():
    from matplotlib.figure import Figure

    return Figure().add_subplot()


def test_products_are_found(crossed):
    found = {name for members in crossed.credible_sets()["members"] for name in members}
    assert crossed.converged and {"x5:x6", "x3:site"} == {name for name in found if ":" in name}
    assert crossed.coef.loc["x5:x6", "mean"] == pytest.approx(1, abs=0.15)
    assert crossed.nuisance.loc["size(pairs)", "lower"] == 2
    assert "19 candidates in 10 units and 45 products" in crossed.summary()
    assert crossed.checks()["passed"].all()


@pytest.mark.parametrize("whole_matrix", [0, storage.WHOLE_MATRIX_BYTES])
@pytest.mark.parametrize("name", ["grouped", "crossed"])
def test_a_saved_fit_is_the_same(request, monkeypatch, tmp_path, name, whole_matrix):
    result, new = (
        request.getfixturevalue(name),
        simulated(4, 1).assign(site=["A", "new", None, "B"], x5=[1, 2, 3, None]),
    )
    monkeypatch.setattr(storage, "WHOLE_MATRIX_BYTES", whole_matrix)
    result.save(tmp_path / "fit.slabfit")
    loaded = sf.load(tmp_path / "fit.slabfit")
    pd.testing.assert_frame_equal(loaded.predict(new), result.predict(new))
    assert loaded.summary() == result.summary() and loaded.options.prior == result.options.prior


def test_an_unseen_level_or_an_empty_cell_widens_the_interval(crossed):
    new = (
        simulated(1, 1).loc[[0] * 5].assign(site=["D", "new", "new", "D", "D"], x3=[0, 0, 3, 0, 0], x6=[0, 0, 0, 0, 2])
    )
    new["x5"] = [0, 0, 0, None, None]
    found = crossed.predict(new, interval="mean")
    known, unseen, with_slope, empty, empty_with_slope = found["upper"] - found["lower"]
    assert 3 * known < unseen < with_slope / 1.5 and known < empty < empty_with_slope
    assert empty_with_slope == pytest.approx(2 * 1.96 * 2, rel=0.25)


def test_stand_ins_of_different_widths_share_a_set():
    table = simulated().assign(region=lambda t: t["site"].replace({"D": "C", "E": "C"}), x6=lambda t: t["x0"] - t["x2"])
    table["twin"] = table["site"].str.lower()
    result = fit("y ~ . - region - x6", table, prior=sf.SpikeSlab(groups=GROUPS))
    assert ["site", "twin"] in map(sorted, result.credible_sets()["members"])


@pytest.mark.parametrize("more", [3, 60])
def test_a_group_is_fitted_on_its_rank(more):
    table = simulated(40)[["y", "x0", "x1", "x2", "x3", "x4"]]
    mixing = pd.DataFrame(np.random.default_rng(1).normal(size=(3, more)), ["x0", "x1", "x2"]).add_prefix("m")
    wider = table.join(table[mixing.index] @ mixing).assign(flat=2.0)
    first, second = (
        fit("y ~ .", own, prior=sf.SpikeSlab(groups={"g": own.columns.drop(["y", "x3", "x4"])}))
        for own in (table, wider)
    )
    assert_agree(*((one.pip[table.columns[1:]], one.pip_mcse[table.columns[1:]]) for one in (first, second)))
    draws = draws_of(second)
    draws[mixing.index] += draws[mixing.columns] @ mixing.T
    assert_same_law(draws_of(first), draws)
    assert second.converged and second.pip["flat"] == 0


def test_a_group_that_spans_the_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 32))
    prior = sf.SpikeSlab(groups={"wide": [f"x{j}" for j in range(2, 32)]})
    result = fit("y ~ .", {"y": 3 * x[:, 0] + rng.normal(size=20)}, candidates=x, prior=prior)
    assert result.converged and result.selected()[0] == "x0" and np.isfinite(result.coef["mean"]).all()


def test_a_factor_beside_named_terms_that_repeat_it():
    table = simulated().assign(north=lambda t: t["site"].isin(["A", "C"]) * 1.0, same=lambda t: t["junk"])
    result = fit("y ~ . + north + same", table)
    assert result.converged and result.group_pip()["site"] > 0.99 and result.group_pip()["junk"] == 0
    assert "because they repeat named terms: junk." in " ".join(result.notes)


def test_weights_name_units():
    table = simulated(60)
    result = fit("y ~ .^2", table, prior=sf.SpikeSlab(groups=GROUPS, weights={"curve": 0, "sex": 0}), draws=50)
    assert not result.pip.filter(regex="x[012]|sex").any() and result.pip.filter(regex="^(?!.*(x[012]|sex))").all()
    for name, unit in [("x1", "curve"), ("site[A]", "site")]:
        with pytest.raises(sf.InputError, match=f"Weight '{unit}' whole"):
            fit("y ~ .", table, prior=sf.SpikeSlab(groups=GROUPS, weights={name: 2}))


def test_refits(grouped):
    assert grouped.update(prior=None, draws=400, precision=0.5).pip["x1"] < 0.5 < grouped.pip["x1"]
    table = simulated(60)
    table.loc[0, "site"] = "rare"
    fits = {formula: fit(formula, table, precision=0.1) for formula in ("y ~ .", "y ~ . - site")}
    assert sf.compare(fits, folds=3).index[0] == "y ~ ."
    assert (fits["y ~ ."].sensitivity().loc["site[A]"] > 0.9).all()


def test_the_theory_tools_refuse(grouped, crossed):
    for result in (grouped, crossed):
        with pytest.raises(sf.InputError, match="one column each"):
            sf.theory.check_prior(result)


@pytest.mark.parametrize(
    "text",
    ["column,group\nx0,curve\nx1,curve\nx5,\n", "My groups\n\nGroup;Column\ncurve;x0\n\ncurve;X1\n"],
)
def test_groups_from_a_file(tmp_path, text):
    simulated().to_csv(data := tmp_path / "data.csv", index=False)
    (groups := tmp_path / "groups.csv").write_text(text)
    found = json.loads(CliRunner().invoke(main, ["fit", str(data), "y ~ .", "--groups", str(groups), "--json"]).stdout)
    assert found["group_pip"]["curve"] == found["pip"]["x1"] > 0.99 > found["pip"]["x5"]


@pytest.mark.parametrize("family", ["binomial", "poisson", "cox", "kinship"])
def test_units_and_products_go_with_other_models(family):
    table, rng = simulated(300)[["x0", "x1", "x2", "site", "junk"]], np.random.default_rng(1)
    eta = table["site"].map({"A": 1.3, "B": -1.3}).fillna(0) + np.tanh(table["x1"]) * np.tanh(table["x2"]) * 3
    related, left = rng.normal(size=(300, 20)), "Surv(y, event)" if family == "cox" else "y"
    outcome = {
        "binomial": {"y": rng.logistic(size=300) < eta},
        "poisson": {"y": rng.poisson(np.exp(eta))},
        "cox": {"y": rng.exponential(np.exp(-eta)), "event": 1},
        "kinship": {"y": eta + related @ rng.normal(0, 0.2, 20) + rng.normal(size=300)},
    }[family]
    options = {"errors": sf.Kinship(related @ related.T)} if family == "kinship" else {"family": family}
    result = fit(f"{left} ~ .^2", table.assign(**outcome), precision=0.05, **options)
    whole = result.group_pip()
    assert result.converged and whole["site"] > 0.9 > 0.5 > whole["junk"] and result.pip["x1:x2"] > 0.9
    if family == "binomial":
        known, new = result.predict(table[:2].assign(x0=0, x1=0, x2=0, site=["C", "new"], junk="p")).eval(
            "upper - lower"
        )
        assert new > 1.5 * known


@pytest.mark.parametrize("kind", ["text and number", "two groups"])
def test_units_that_hide_each_other_are_found(kind):
    """The response follows only what one leaves of the other, so neither explains anything alone."""
    rng, n = np.random.default_rng(0), 300
    table, codes, gap = (
        pd.DataFrame(rng.normal(size=(n, 600))).add_prefix("x"),
        rng.integers(6, size=n),
        rng.normal(size=n),
    )
    table = table.assign(y=gap + rng.normal(size=n))
    if kind == "two groups":
        groups = {f"g{j}": [f"x{k}" for k in range(j, j + 3)] for j in range(0, 600, 3)}
        table["x301"], pair = table["x4"] + 0.05 * gap, ["x4", "x301"]
    else:
        groups, pair = None, ["x0", "f[0]"]
        table = table.assign(f=pd.Categorical(codes), x0=(codes - 2.5) / 2 + 0.05 * gap)
    result = fit("y ~ .", table, prior=sf.SpikeSlab(groups=groups), precision=0.05)
    assert result.converged and (result.pip[pair] > 0.95).all()


def test_a_factor_of_many_levels_leaves_normal_errors_normal():
    rng = np.random.default_rng(0)
    codes = rng.integers(100, size=300)
    table = simulated(300)[["x0", "x1"]].assign(
        f=pd.Categorical(codes), y=3 * rng.normal(size=100)[codes] + rng.normal(size=300)
    )
    result = fit("y ~ .", table, precision=0.05)
    assert result.errors == [sf.Normal()] and result.checks()["passed"].all()
    assert result.converged and result.nuisance.loc["sigma2", "mean"] == pytest.approx(1, abs=0.3)


def test_a_fit_saved_with_a_candidate_for_each_level():
    old = sf.load(Path(__file__).parent / "results" / "format_1" / "a13c977" / "imputed.slabfit")
    (name, levels), *_ = old.design.factors.items()
    assert old.pip.iloc[list(levels)].nunique() > 1 and old.group_pip()[name] >= old.pip.iloc[list(levels)].max()
    with pytest.raises(sf.InputError, match=r"update\(\)"):
        old.sensitivity()
    assert old.update(draws=None, precision=0.1).pip.iloc[list(levels)].nunique() == 1


def test_a_group_that_a_file_spells_two_ways_is_refused(tmp_path):
    (groups := tmp_path / "groups.csv").write_text("column,group\nx0,curve\nx1,Curve\n")
    result = CliRunner().invoke(main, ["fit", "data.csv", "y ~ .", "--groups", str(groups)])
    assert result.exit_code == 2 and "both 'curve' and 'Curve'" in result.output
