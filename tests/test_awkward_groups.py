"""Awkward groups, times and responses: each gives the right answer, or a refusal that names the cause.

The exact likelihood of shuffled rows, gaps and groups of one is proved in `proofs`.
"""

import numpy as np
import pandas as pd
import pytest
from proofs.harness import assert_same_law, draws_of, fit

import slabfit as sf


def visits(groups=30, size=4, seed=0):
    rng, n = np.random.default_rng(seed), groups * size
    table = pd.DataFrame(rng.standard_normal((n, 3)), columns=["x0", "x1", "x2"])
    table["y"] = table["x0"] + rng.standard_normal(n)
    return table.assign(g=np.repeat(np.arange(groups), size), t=np.tile(np.arange(size), groups))


def responses(count=3, n=90, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.standard_normal((n, 3)), columns=["x0", "x1", "x2"])
    return table.assign(**{f"y{r}": table[f"x{r}"] + rng.standard_normal(n) for r in range(count)})


@pytest.mark.parametrize("errors", [sf.AR1(time="t", by="g"), sf.MA1(time="t", by="g")], ids=repr)
def test_dates_and_ordered_categories_are_times(errors):
    table = visits().drop([1, 6, 7, 9, 10, 11]).sample(frac=1, random_state=0)
    dates = pd.Timestamp("2020-02-20") + pd.to_timedelta(7 * table["t"], unit="D")
    seasons = pd.Categorical.from_codes(table["t"], ["spring", "summer", "autumn", "winter"], ordered=True)
    expected, *others = (
        draws_of(fit("y ~ .", table.assign(t=t), errors=errors, draws=400, chains=1))
        for t in (table["t"], dates, seasons)
    )
    for found in others:
        assert_same_law(expected, found)


@pytest.mark.parametrize(
    ("errors", "t", "cause"),
    [
        (sf.AR1(time="t", by="g"), [0, 1, 1, 2], r"repeat|twice|more than once"),
        (sf.AR1(time="t", by="g"), list("abcd"), r"text|ordered"),
        (sf.MA1(time="t", by="g", step=1), [0, 2, 4, 6], r"lag|step"),
        (sf.Unstructured(position="t", by="g"), [0, 1, 1, 2], r"repeat|twice|more than once"),
    ],
)
def test_unusable_times_are_refused(errors, t, cause):
    with pytest.raises(sf.InputError, match=cause):
        fit("y ~ .", visits().assign(t=t * 30), errors=errors)


@pytest.mark.parametrize("groups", [np.arange(120), 1], ids=["all of size one", "only one"])
def test_a_random_intercept_needs_several_groups_with_several_rows(groups):
    with pytest.raises(sf.InputError, match="clinic"):
        fit("y ~ x0 + (1 | clinic)", visits().assign(clinic=groups))


@pytest.mark.parametrize(
    "errors", [sf.CompoundSymmetry(by="g"), sf.AR1(time="t", by="g"), sf.MA1(time="t", by="g")], ids=repr
)
def test_negative_correlation_is_estimated_as_negative(errors):
    table = visits(groups=100, size=2)
    table["y"] -= 0.35 * (table["y"] - table["x0"]).groupby(table["g"]).transform("mean")
    assert fit("y ~ .", table, errors=errors, draws=200, chains=1).nuisance.loc["rho", "upper"] < 0


@pytest.mark.parametrize("term", ["(1 | g)", "(1 + t | g)"])
def test_a_random_effect_of_no_variance_converges(term):
    result = fit(f"y ~ . + t + {term}", visits())
    assert result.converged
    assert result.nuisance.loc["sd(Intercept|g)", "lower"] < 0.1


@pytest.mark.parametrize("errors", [sf.Unstructured(), sf.Graphical()], ids=repr)
def test_responses_never_seen_together_are_fitted_and_named(errors):
    table = responses()
    table.loc[:44, "y0"] = table.loc[45:, "y2"] = np.nan
    result = fit("y0 + y1 + y2 ~ .", table, errors=errors, draws=200, chains=1)
    assert all(result.pip[f"y{r}", f"x{r}"] > 0.9 for r in range(3))
    sentences = " ".join(str(result.summary()).split()).split(". ")
    assert any("together" in sentence and "y0" in sentence and "y2" in sentence for sentence in sentences)


def test_no_row_needs_every_response():
    table = responses()
    for r in range(3):
        table.loc[r::3, f"y{r}"] = np.nan
    result = fit("y0 + y1 + y2 ~ .", table, draws=200, chains=1)
    assert len(result.fitted()) == 90
    assert all(result.pip[f"y{r}", f"x{r}"] > 0.9 for r in range(3))


def test_a_response_with_no_value_is_refused():
    with pytest.raises(sf.InputError, match="y1"):
        fit("y0 + y1 + y2 ~ .", responses().assign(y1=np.nan))


@pytest.mark.parametrize("errors", [sf.Unstructured(), sf.Graphical()], ids=repr)
@pytest.mark.parametrize("blur", [0, 1e-3])
def test_responses_that_sum_to_a_constant_are_fitted_and_explained(errors, blur):
    table = responses()
    table["y2"] = 100 - table["y0"] - table["y1"] + blur * np.random.default_rng(1).standard_normal(90)
    result = fit("y0 + y1 + y2 ~ .", table, errors=errors, draws=100, chains=1)
    assert np.isfinite(result.coef[["mean", "sd"]]).all(axis=None)
    assert np.isfinite(result.covariance()).all(axis=None)
    said = " ".join(str(result.summary()).split())
    assert "constant" in said
    assert "selection" in said.lower() or "selected" in said.lower()


def test_an_error_variance_above_the_columns_own_is_refused():
    with pytest.raises(sf.InputError, match="x1"):
        fit("y ~ x0 + me(x1, sd=1.5)", visits())


@pytest.fixture(scope="module")
def curved():
    table = visits().assign(z=np.linspace(0, 1, 120), site=list("abc") * 40)
    table["y"] += np.sin(6 * table["z"]) + 3 * (table["g"] % 2)
    formula = "y ~ . + C(site) + s(z) + (1 | g)"
    return fit(formula, table, errors=sf.VarianceSpline("z"), draws=200, chains=1), table


def test_rows_of_one_level_keep_the_fits_coding_knots_and_scales(curved):
    result, table = curved
    some = table[(table["site"] == "c") & (table["z"] < 0.3)]
    pd.testing.assert_frame_equal(result.predict(some.iloc[:, ::-1]), result.predict(table).loc[some.index])


def test_an_unseen_level_of_a_named_factor_is_refused(curved):
    result, table = curved
    with pytest.raises(sf.InputError, match="site"):
        result.predict(table.head(1).assign(site="d"))


def test_a_new_group_is_less_certain_than_a_known_one(curved):
    result, table = curved
    known, new = (result.predict(table.head(1).assign(g=g), interval="mean").iloc[0] for g in (0, 999))
    assert new["upper"] - new["lower"] > 1.2 * (known["upper"] - known["lower"])


def test_extrapolation_is_at_most_linear(curved):
    result, table = curved
    far = result.predict(table.iloc[[0] * 3].assign(z=[2.0, 3.0, 4.0]))
    assert np.diff(far["mean"], 2) == pytest.approx(0, abs=1e-6)
    assert np.isfinite(far).all(axis=None)
    assert (result.variance(at=[-50.0, 50.0])["mean"] > 0).all()
