"""`s(.)` as a user meets it: names, awkward columns, every kind of model, saving and the pages."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from proofs.harness import fit

import slabfit as sf
from slabfit.cli import main

QUICK = {"chains": 2, "draws": 200}


def _table(rows=200, seed=0):
    """`line` is straight, `u` only bends, `both` does both, and the rest have no effect."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["line", "u", "both", "idle"])
    table = table.assign(few=rng.integers(0, 4, rows), text=rng.choice(list("abc"), rows))
    return table.assign(y=_truth(table) + 0.5 * rng.normal(size=rows))


def _truth(table):
    return table["line"] + 0.7 * table["u"] ** 2 + 0.8 * table["both"] + np.sin(2 * table["both"])


@pytest.fixture(scope="module")
def table():
    return _table()


@pytest.fixture(scope="module")
def curved(table):
    return fit("y ~ s(.)", table)


def test_a_bend_has_one_row_in_every_table(curved):
    names = ["line", "u", "both", "idle", "few", "text[a]", "text[b]", "text[c]"]
    names += ["s(line)", "s(u)", "s(both)", "s(idle)"]
    for found in (curved.pip, curved.pip_mcse, curved.pip_any, curved.statistics, curved.coef[1:]):
        assert list(found.index) == names
    assert curved.converged
    assert {"line", "both", "s(u)", "s(both)"} <= set(curved.selected()) <= {"line", "u", "both", "s(u)", "s(both)"}
    assert curved.draws(["s(u)"])["s(u)"].mean() == pytest.approx(curved.coef.loc["s(u)", "mean"])
    assert ["s(u)"] in curved.credible_sets()["members"].tolist()


def test_a_column_matters_by_its_line_or_its_bend(curved):
    groups, curves = curved.group_pip(), curved.curves()
    assert list(groups.index) == ["text", "line", "u", "both", "idle", "few"]
    assert groups["u"] > 0.99
    assert curved.pip[["idle", "s(idle)"]].max() <= groups["idle"] <= curved.pip[["idle", "s(idle)"]].sum()
    np.testing.assert_allclose(curves["pip"], groups[1:])
    assert curves["shape"].tolist() == ["straight", "curved", "curved", "", ""]


def test_a_curve_is_the_line_and_the_bend(curved, table):
    at = np.linspace(-1.5, 1.5, 7)
    row = table.iloc[[0] * len(at)]
    for name in ("line", "u", "both", "few"):
        curve = curved.smooth(name, at=at)
        level = _truth(table.iloc[[0] * len(table)].assign(**{name: table[name].to_numpy()})).mean()
        truth = _truth(row.assign(**{name: at})).to_numpy() - level
        assert np.all(np.abs(curve["mean"] - truth) < np.maximum(curve["upper"] - curve["lower"], 0.02))
        predicted = curved.predict(row.assign(**{name: at}), interval="mean")["mean"]
        np.testing.assert_allclose(np.diff(curve["mean"]), np.diff(predicted), atol=5e-3)
    assert curved.smooth("u", at=table["u"])["mean"].mean() == pytest.approx(0, abs=1e-9)
    # The row of a bend in `coef` is its spread.
    bend = curved.smooth("u", at=table["u"])["mean"] - curved.coef.loc["u", "mean"] * table["u"].to_numpy()
    assert bend.std(ddof=0) == pytest.approx(curved.coef.loc["s(u)", "mean"], rel=0.03)
    for wrong in (None, "text", "s(u)"):
        with pytest.raises(sf.InputError, match="numeric candidate"):
            curved.smooth(wrong)


def test_the_pages_say_straight_or_curved(curved, tmp_path):
    rows = [line.split()[:2] for line in curved.summary().splitlines()]
    assert all(row in rows for row in (["line", "straight"], ["u", "curved"], ["both", "curved"]))
    assert "8 candidates in 6 units and 4 bends" in curved.summary()
    assert "can only be straight" in curved.notes[0] and curved.notes[0].endswith(": few.")
    curved.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert [f"changes with {name}" in page for name in ("u", "both", "line", "idle")] == [True, True, False, False]


def test_the_check_advises_it_once_and_it_can_be_added(curved, table):
    assert fit("y ~ .", table, **QUICK).checks().loc["curvature", "remedy"] == "s(.)"
    assert curved.checks().loc["curvature", "passed"]
    for formula in ("y ~ . + s(.)", "y ~ s( . ) + ."):
        pd.testing.assert_frame_equal(fit(formula, table).coef, curved.coef)
    other = table.assign(y=table["y"] + (table["few"] - 1.5) ** 2)
    assert fit("y ~ s(.)", other, **QUICK).checks().loc["curvature", "remedy"] == "s(few)"


@pytest.mark.parametrize(
    ("formula", "prior", "message"),
    [
        ("y ~ s(., df=5)", {}, "no options"),
        ("y ~ s(.) - s(u)", {}, "give its bend no weight"),
        ("y ~ s(.):few", {}, "a term of its own"),
        ("y ~ (s(.) | text)", {}, "a term of its own"),
        ("s(.) ~ u", {}, "a term of its own"),
        ("y ~ s(.)", {"groups": {"all": ["u", "s(u)"]}}, "a unit of its own"),
        ("y ~ s(.)", {"curves": 2}, "curves"),
    ],
)
def test_refusals(table, formula, prior, message):
    with pytest.raises(sf.InputError, match=message):
        fit(formula, table, prior=sf.SpikeSlab(**prior))


def test_a_column_with_the_name_of_a_bend_is_refused(table):
    with pytest.raises(sf.InputError, match=r"s\(u\)"):
        fit("y ~ s(.)", table.assign(**{"s(u)": table["few"]}))


def test_a_bend_has_its_column_s_weight_unless_it_has_its_own(table):
    result = fit("y ~ s(.)", table, prior=sf.SpikeSlab(weights={"u": 0, "s(both)": 0}), **QUICK)
    assert result.pip[["u", "s(u)", "s(both)"]].tolist() == [0, 0, 0]
    assert result.pip["both"] > 0.9


def test_no_odd_column_refuses_the_rest(table):
    rng, rows = np.random.default_rng(1), len(table)
    noise = rng.normal(size=(8, rows))
    odd = table.assign(
        constant=1.0,
        empty=np.nan,
        binary=np.where(rng.random(rows) < 0.04, np.nan, noise[0] > 0),
        ties=np.where(np.arange(rows) < 12, noise[1], 0.0),
        far=np.append(1e7, noise[2, 1:]),
        vast=np.append(1e30, noise[3, 1:]),
        skewed=np.exp(4 * noise[4]),
        clumps=np.sign(noise[5]) + 1e-9 * noise[6],
        tiny=1e-100 * noise[7],
        copy=table["idle"],
        u=table["u"].mask(np.arange(rows) < 5),
    )
    result = fit("y ~ s(.)", odd)
    assert result.converged
    assert np.isfinite(result.coef["mean"]).all()
    assert {"line", "both", "s(u)", "s(both)"} <= set(result.selected())
    bends = {name[2:-1] for name in result.pip.index if name.startswith("s(")}
    assert bends == {"line", "u", "both", "idle", "ties", "far", "skewed", "clumps", "tiny", "copy"}
    assert np.isfinite(result.predict(odd)).all(axis=None)


def test_a_far_value_does_not_hide_its_column_s_curve(table):
    result = fit("y ~ s(.)", table.assign(u=np.append(-9999, table["u"][1:])))
    assert result.pip["s(u)"] > 0.99
    assert np.diff(result.smooth("u", at=[0, 1.5])["mean"]) == pytest.approx(0.7 * 1.5**2, abs=0.35)


def test_without_a_column_to_bend_it_is_the_dot(table):
    table = table[["y", "few", "text"]]
    result = fit("y ~ s(.)", table, **QUICK)
    pd.testing.assert_frame_equal(result.coef, fit("y ~ .", table, **QUICK).coef)
    assert result.curves()["bend"].tolist() == [0]


def test_intervals_widen_beyond_the_range_and_for_an_empty_cell(curved, table):
    new = table.iloc[[0] * 5].assign(u=[0, table["u"].max(), 6, 1e6, np.nan])
    found = curved.predict(new)
    width = (found["upper"] - found["lower"]).to_numpy()
    assert np.isfinite(found).all(axis=None)
    assert np.all(np.diff(width[:4]) > 0)
    # The cell is imputed at the bottom of the U, where it has no slope.
    assert width[4] > 1.5 * width[0]


RELATED = np.kron(np.eye(50), np.full((4, 4), 0.5)) + 0.5 * np.eye(200)
MODELS = {
    "binomial": ("I(y > 0.7) ~ s(.)", {}),
    "poisson": ("count ~ s(.)", {"family": "poisson"}),
    "negative binomial": ("count ~ s(.)", {"family": "negative-binomial"}),
    "ordinal": ("count ~ s(.)", {"family": "ordinal"}),
    "cox": ("Surv(time, event) ~ s(.)", {}),
    "student": ("y ~ s(.)", {"errors": sf.StudentT()}),
    "series": ("y ~ s(.)", {"errors": [sf.VarianceSpline("z", df=4), sf.AR1(by="g")], "weights": "w"}),
    "kinship": ("y ~ s(.)", {"errors": sf.Kinship(RELATED)}),
    "terms": ("y ~ s(.) + s(z) + (1 | g) + .:w + w", {}),
    "measured": ("y ~ s(.) + me(z, sd=0.3)", {}),
    "products": ("y ~ s(.) + .^2", {"prior": sf.SpikeSlab(groups={"two": ["line", "idle"]})}),
    "responses": ("y + z ~ s(.)", {}),
    "shared": ("y + z ~ 0 + s(.)", {"prior": sf.SpikeSlab(shared=True), "standardize": False}),
}


@pytest.mark.parametrize("name", MODELS)
def test_it_goes_with_every_model(table, tmp_path, name):
    formula, options = MODELS[name]
    rng, eta = np.random.default_rng(2), _truth(table).clip(upper=4)
    more = table.assign(count=rng.poisson(np.exp(eta / 2)), time=rng.exponential(np.exp(-eta)), event=1)
    more = more.assign(g=np.arange(200) // 4, z=rng.normal(size=200), w=rng.uniform(1, 2, 200))
    result = fit(formula, more, candidates=list(table)[:-1], **options, **QUICK)
    assert result.pip_any["s(u)"] > 0.9 > result.pip_any["s(idle)"]
    assert "curved" in result.summary()

    new = more[:3].assign(u=[np.nan, 0, 9])
    result.save(tmp_path / "bare.slabfit", data=False)
    loaded = sf.load(tmp_path / "bare.slabfit")
    pd.testing.assert_frame_equal(loaded.predict(new, all_new=True), result.predict(new, all_new=True), rtol=1e-4)
    pd.testing.assert_frame_equal(loaded.smooth("u"), result.smooth("u"))
    pd.testing.assert_frame_equal(loaded.coef, result.coef)
    if name in ("cox", "responses", "shared"):
        (loaded if name == "cox" else result).report(tmp_path / "report.html")
        assert "changes with u" in (tmp_path / "report.html").read_text()


def test_a_large_fit_is_saved_with_the_bends_that_it_used(monkeypatch, table, tmp_path):
    monkeypatch.setattr("slabfit.results.storage.WHOLE_MATRIX_BYTES", 0)
    wide = table.join(pd.DataFrame(np.random.default_rng(3).normal(size=(200, 300))).add_prefix("x"))
    result = fit("y ~ s(.)", wide, **QUICK)
    result.save(tmp_path / "fit.slabfit")
    loaded = sf.load(tmp_path / "fit.slabfit")
    unused = next(name for name in wide.filter(regex="^x") if not result.coef.loc[[name, f"s({name})"], "mean"].any())
    pd.testing.assert_frame_equal(loaded.predict(wide[:5].drop(columns=unused)), result.predict(wide[:5]))
    pd.testing.assert_series_equal(loaded.fitted(), result.fitted())
    assert loaded.summary() == result.summary()
    assert not loaded.smooth(unused).any(axis=None)


def test_refits(curved, table, tmp_path):
    curved.save(tmp_path / "fit.slabfit")
    pd.testing.assert_frame_equal(sf.load(tmp_path / "fit.slabfit").update().coef, curved.coef)
    # A fold may leave this column fewer values than a bend needs.
    table = table.assign(rare=np.where(np.arange(200) < 9, np.arange(200) + 1, 0))
    fits = {"curved": fit("y ~ s(.)", table), "straight": fit("y ~ .", table)}
    assert sf.compare(fits, folds=2).index[0] == "curved"
    changes = fits["curved"].sensitivity().loc["s(idle)"]
    assert changes["size / 4"] < changes["size * 4"] / 1.5


def test_the_command_line(table, tmp_path):
    table.to_csv(data := tmp_path / "table.csv", index=False)
    arguments = ["fit", str(data), "y ~ s(.)", "--curves", "Geometric(0.5)", "--seed", "1", "--threads", "1"]
    done = CliRunner().invoke(main, [*arguments, "--out", str(tmp_path / "out"), "--json"])
    assert done.exit_code == 0, done.output
    assert json.loads(done.stdout)["pip"]["s(u)"] > 0.99
    assert sf.load(tmp_path / "out" / "fit.slabfit").options.prior.curves == sf.Geometric(0.5)
    done = CliRunner().invoke(main, ["predict", str(tmp_path / "out"), str(data)])
    assert done.exit_code == 0, done.output
