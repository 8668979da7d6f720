"""Each check fails on its own fault, its remedy can be typed, and the right model passes."""

import json
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter

import slabfit as sf
from results.examples import MODELS, fitted, short_fit
from slabfit.data.design.bystanders import MOST_COLUMNS, Bystander
from slabfit.models.checks.labels import is_quantity
from slabfit.models.checks.regression import added_columns
from slabfit.models.observations.gaussian.influence import without_two

N = 300


def table(seed=0, n=N):
    """Five candidates, of which two matter; subjects of six visits; and `e`, the noise."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.standard_normal((n, 5))).add_prefix("x")
    data["id"], data["visit"] = np.divmod(np.arange(n), 6)
    return data.assign(y=data["x0"] + data["x1"], e=rng.standard_normal(n), u=rng.standard_normal(n)[data["id"]])


def run(data, formula="y ~ . - id - visit", errors=None, **options):
    errors = [sf.Normal()] if errors is None else errors
    return short_fit(formula, data.drop(columns=["e", "u"]), errors=errors, **options)


def failures(result):
    checks = result.checks()
    return checks["remedy"][~checks["passed"]].to_dict()


def series(noise, rho, length):
    return lfilter([1], [1, -rho], noise.to_numpy().reshape(-1, length)).ravel()


@cache
def grouped():
    return run(table().eval("y = y + e + u").sample(frac=1, random_state=0))


def test_the_frame():
    checks = run(table().eval("y = y + e")).checks()
    assert checks.index.tolist() == ["tails", "variance", "curvature", "groups", "serial", "influence", "range"]
    assert checks.columns.tolist() == ["passed", "finding", "remedy"]
    assert checks["passed"].dtype == bool
    assert (checks["finding"] != "").all()
    assert ((checks["remedy"] == "") == checks["passed"]).all()


@pytest.mark.parametrize(
    ("terms", "noise", "errors", "count"),
    [
        ("", lambda t: t["e"], sf.Normal(), 60),
        (" + (1 | id)", lambda t: t["e"] + 2 * t["u"], sf.Normal(), 15),
        ("", lambda t: stats.t.ppf(stats.norm.cdf(t["e"]), 2), sf.StudentT(), 15),
        ("", lambda t: series(t["e"], 0.8, 120), sf.AR1(), 15),
    ],
    ids=["normal", "random", "student", "ar1"],
)
def test_the_right_model_seldom_fails(terms, noise, errors, count):
    tables = (table(seed, 120) for seed in range(count))
    alarms = sum(bool(failures(run(t.assign(y=t["y"] + noise(t)), f"y ~ . - visit{terms}", [errors]))) for t in tables)
    assert alarms <= stats.binom.isf(1e-3, count, 0.04)


@pytest.mark.parametrize(
    ("check", "response", "remedy"),
    [
        ("tails", lambda t: t["y"] + stats.t.ppf(stats.norm.cdf(t["e"]), 2), "errors=sf.StudentT()"),
        ("tails", lambda t: 9 + t["y"] + np.exp(t["e"]), "log(y)"),
        ("variance", lambda t: np.exp(0.4 * t["y"] + 0.3 * t["e"]), "log(y)"),
        ("variance", lambda t: t["y"] + np.exp(t["x2"] / 2) * t["e"], '+ x2, errors=sf.VarianceSpline("x2")'),
        ("curvature", lambda t: t["y"] + t["x0"] ** 2 + t["e"], "s(.)"),
        ("curvature", lambda t: t["y"] + t["x3"] ** 2 + t["e"], "s(.)"),
        ("curvature", lambda t: t["y"] + t["x0"] * t["x1"] + t["e"], "x0:x1"),
        ("groups", lambda t: t["y"] + t["u"] + t["e"], "(1 | id)"),
        ("serial", lambda t: t["y"] + series(t["e"], -0.5, N), "errors=sf.AR1()"),
        ("serial", lambda t: t["y"] + t["u"] + series(t["e"], 0.7, 6), 'errors=sf.AR1(time="visit", by="id")'),
        (
            "range",
            lambda t: stats.poisson.ppf(stats.norm.cdf(t["e"]), np.exp(t["y"] / 2)),
            'family="poisson"',
        ),
        ("range", lambda t: 1 / (1 + np.exp(-2 * t["y"] - t["e"])), "log(y / (1 - y))"),
        ("range", lambda t: 1.0 * (t["y"] > t["e"]), 'family="binomial"'),
        ("range", lambda t: np.minimum(t["y"] + t["e"], 1), 'I(y < 1) ~ ..., family="binomial"'),
    ],
)
def test_a_plain_fault_is_named_with_its_remedy(check, response, remedy):
    found = failures(run(table().assign(y=response))).get(check, "")
    # A series that runs through the subjects may be described by subject too.
    assert found == remedy or (remedy == "errors=sf.AR1()" and found.startswith("errors=sf.AR1("))


def test_remedies_can_be_typed_and_mend_the_fault():
    result = grouped()
    mended = short_fit(f"{result.design.formula} + {failures(result)['groups']}", result.inputs["data"])
    assert "groups" not in failures(mended)
    data = table().eval("y = y + exp(x2 / 2) * e").rename(columns={"x2": "dose (mg)"})
    term, argument = failures(run(data))["variance"].split(", errors=")
    assert "variance" not in failures(run(data, f"y ~ . - id - visit {term}", [eval(argument)]))


@pytest.mark.parametrize("case", ["unused", "candidate", "text", "gaps", "dropped rows", "wide"])
def test_an_id_is_found_wherever_it_is(case):
    data, formula = table().eval("y = y + e + u").sample(frac=1, random_state=0), "y ~ ."
    if case == "text":
        data["id"] = "s" + data["id"].astype(str)
    if case in ("unused", "text", "gaps"):
        formula = "y ~ x0 + x1"
    if case == "gaps":
        data["id"] = data["id"].mask(data["visit"] == 0)
    if case == "dropped rows":
        data["y"] = data["y"].mask(data["visit"] == 0)
    if case == "wide":
        others = pd.DataFrame(np.random.default_rng(1).standard_normal((N, 4 * MOST_COLUMNS)), data.index)
        data = pd.concat([others.iloc[:, ::2], data, others.iloc[:, 1::2]], axis=1)
    assert failures(run(data, formula, draws=150))["groups"] == "(1 | id)"


def test_a_text_id_among_the_candidates_is_selected_whole_and_so_leaves_no_groups():
    data = table().eval("y = y + e + u")
    fit = run(data.assign(id="s" + data["id"].astype(str)), "y ~ .", draws=150)
    assert fit.group_pip()["id"] > 0.99 and "groups" not in failures(fit)


def test_candidates_that_stand_in_for_subjects_do_not_hide_them():
    data = table().eval("y = y + 0.6 * e + u")
    x = np.random.default_rng(1).standard_normal((50, 400))[data["id"]]
    result = run(data, "y ~ . + x0 + x1", candidates=pd.DataFrame(x).add_prefix("g"), draws=300)
    assert result.nuisance.loc["size", "mean"] > 8
    assert "doubtful candidates stand in for differences by id" in result.checks().loc["groups", "finding"]


def test_a_remedy_names_no_level_of_a_text_column():
    data = table().assign(arm=np.resize(list("abc"), N)).eval("y = y + e + 3 * x0 * (arm == 'a') + 3 * (arm == 'a')")
    assert "curvature" in (found := failures(run(data)))
    assert "[" not in " ".join(found.values())


def test_a_trend_in_a_whole_number_makes_no_groups():
    data = table().assign(age=np.random.default_rng(1).integers(20, 60, N)).eval("y = y + e + 3 * sin(age / 8)")
    assert "groups" not in failures(run(data, "y ~ x0 + x1"))


@pytest.mark.parametrize("cells", [[[1], [2]] * 5, [np.inf, 1.0] * 5, [0.5, 1.0] * 5, [None] * 9, list("abc")])
def test_columns_that_cannot_group_are_passed_over(cells):
    assert Bystander.of(pd.Series(cells)) is None


def test_a_table_sorted_by_its_response_is_no_series():
    assert "serial" not in failures(run(table().eval("y = y + e").sort_values("y")))


def test_a_trifling_fault_passes_among_many_rows():
    data = table(n=30_000).eval("y = y + e + 0.05 * x0**2 + 0.1 * u")
    data["y"] += 0.05 * np.roll(data["e"], 1)
    assert stats.linregress(data["x0"] ** 2, data.eval("y - x0 - x1")).pvalue < 1e-9
    assert not failures(run(data))


def test_a_finding_that_rests_on_two_rows_names_them_but_not_in_the_report(tmp_path):
    data = table().assign(rare=0.0).eval("y = y + e").rename(index="case-{}".format)
    data.loc[["case-7", "case-90"], ["rare", "y"]] = 1, 12
    result = run(data)
    assert failures(result)["influence"] == "data.drop(index=['case-7', 'case-90'])"
    result.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "rare rests on 2 rows" in page
    assert "case-7" not in page


def test_skew_that_the_default_allows_for_is_no_fault():
    data = table().eval("y = y + exp(e)")
    assert failures(run(data))["tails"] == 'errors=sf.StudentT(centre="mean")'
    chosen = run(data, errors=[])
    (model,) = chosen.errors
    assert (type(model), model.centre) == (sf.StudentT, "mean")
    assert "Errors   StudentT(" in chosen.summary()
    assert chosen.checks().loc["tails", "passed"]


def test_copied_rows_count_once():
    data, x = table(n=60).eval("y = y + e"), np.random.default_rng(1).standard_normal((60, 100))
    data = pd.concat([data, pd.DataFrame(x).add_prefix("z")], axis=1)
    copied = run(data.iloc[np.arange(60).repeat(4)].reset_index(drop=True))
    assert any("copies" in note for note in copied.notes)
    assert failures(copied) == failures(run(data)) == {}


def test_leaving_out_rows_is_least_squares_without_them():
    rng = np.random.default_rng(0)
    x, y = rng.standard_t(3, (3, 20)), rng.standard_normal(20)
    before, after, rows = without_two(x, y, np.arange(3))

    def size(j, gone):
        own = np.delete(x, gone, axis=1)
        return np.linalg.lstsq(own.T, np.delete(y, gone))[0][j] / np.sqrt(np.linalg.inv(own @ own.T)[j, j])

    for j in range(3):
        sign = np.sign(size(j, []))
        assert before[j] == pytest.approx(sign * size(j, []))
        assert after[j] == pytest.approx([min(sign * size(j, [i]) for i in range(20)), sign * size(j, rows[j])])


def test_added_columns_give_the_classical_f_test():
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((2, 30))
    (p,), (share,) = added_columns(y[None], np.array([[[np.ones(30), x, 2 * x]]]), 1)
    line = stats.linregress(x, y)
    assert (p, share) == pytest.approx((line.pvalue, line.rvalue**2))


def test_each_response_is_checked_on_its_own_cells():
    data = table().eval("y2 = y + x0**2 + e").eval("y = y + e")
    data["y2"] = data["y2"].mask(data["visit"] == 0)
    result = run(data, "y + y2 ~ . - id - visit", errors=[])
    assert result.checks().loc["curvature", "finding"].startswith("The residuals of y2 bend along x0")


def test_weights_and_a_fitted_law_are_allowed_for():
    data = table().eval("w = exp(x0)").eval("y = y + e / sqrt(w)")
    assert "variance" in failures(run(data, "y ~ x0 + x1"))
    assert "variance" not in failures(run(data, "y ~ x0 + x1", weights="w"))
    heavy = table().assign(y=lambda t: t["y"] + stats.t.ppf(stats.norm.cdf(t["e"]), 1.5))
    assert failures(run(heavy, errors=[sf.StudentT(df=30)]))["tails"] == "errors=sf.StudentT()"
    assert "tails" not in failures(run(heavy, errors=[sf.StudentT()]))


def test_later_changes_to_the_data_change_nothing():
    data = table().eval("y = y + x0**2 + e")
    x = np.asfortranarray(data[["x0", "x1"]].to_numpy(copy=True))
    expected, result = (short_fit("y ~ .", data[["y"]], candidates=own) for own in (x.copy("F"), x))
    x[:] = 0
    pd.testing.assert_frame_equal(result.checks(), expected.checks())


def test_a_saved_fit_keeps_the_checks_and_not_the_columns_left_out(tmp_path):
    grouped().save(path := tmp_path / "fit.slabfit")
    pd.testing.assert_frame_equal(sf.load(path).checks(), grouped().checks())
    assert '"visit"' not in json.dumps(json.loads(zipfile.ZipFile(path).read("fit.json")))


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("format_1/*.slabfit")), ids=lambda path: path.stem)
def test_earlier_fits_run_the_checks_that_they_can(path):
    result = sf.load(path)
    assert {"variance", "curvature", "range"} <= set(result.checks().index)
    assert result.family == "gaussian"
    assert result.errors


@pytest.mark.parametrize("name", MODELS)
def test_every_model_is_checked(name):
    assert {"tails", "variance", "curvature", "range"} <= set(fitted(name).checks().index)


def test_failures_stand_beside_the_verdict(tmp_path):
    result = grouped().update(draws=None)
    assert result.converged
    top, *_, last = (" ".join(part.split()) for part in result.summary().split("\n\n"))
    assert top.startswith("CONVERGED, BUT THE MODEL FAILS")
    assert "Try: (1 | id)" in top
    assert "Converged, but the model fails the check of groups" in last
    result.report(tmp_path / "report.html")
    verdict = (tmp_path / "report.html").read_text().split('<div class="verdict doubtful"')[1].split("</div>")[0]
    assert "converged, but" in verdict
    assert result.checks().loc["groups", "finding"] in verdict


def test_a_fine_measurement_is_a_quantity_and_scattered_ids_are_not():
    rng = np.random.default_rng(0)
    areas = pd.Series(rng.lognormal(7.3, 0.3, 3000).round())
    ids = pd.Series(rng.choice(10**6, 1000, replace=False).repeat(rng.integers(1, 6, 1000)))
    by_site = pd.Series((1000 * np.arange(1, 6)[:, None] + np.arange(60)).repeat(4))
    assert [is_quantity(Bystander.of(column)) for column in (areas, ids, by_site)] == [True, False, False]
