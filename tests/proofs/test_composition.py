"""Every combination of terms and errors is fitted, or refused with the reason."""

import itertools

import numpy as np
import pandas as pd
import pytest

import slabfit as sf
from proofs.harness import fit

SPLINE = sf.VarianceSpline("z", df=4)
LONG = {"position": "t", "by": "g"}
CORRELATIONS = [
    sf.AR1("t", "g"),
    sf.MA1("t", "g"),
    sf.CompoundSymmetry("g"),
    sf.Unstructured(**LONG),
    sf.Graphical(**LONG),
]
DENSITIES = [sf.StudentT(), *map(sf.SymmetricMixture, ["location", "location-scale", "student"])]
ONE_RESPONSE = [
    *([errors] for errors in [sf.Normal(), SPLINE, *CORRELATIONS, *DENSITIES]),
    *([errors, SPLINE] for errors in [sf.Normal(), *CORRELATIONS]),
    [sf.StudentT(), SPLINE],
    [sf.StudentT(), CORRELATIONS[0]],
    [CORRELATIONS[0], SPLINE, sf.StudentT()],
]
SEVERAL_RESPONSES = [[sf.Normal()], [sf.Unstructured()], [sf.Graphical()]]
TERMS = "a + s(z, df=5) + (1 | clinic)"


def _names(errors):
    return " ".join(getattr(one, "kind", type(one).__name__) for one in errors)


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 90
    table = pd.DataFrame(rng.standard_normal((n, 7)), columns=["x1", "x2", "x3", "a", "z", "true", "y2"])
    return table.assign(
        g=np.arange(n) // 3,
        t=np.arange(n) % 3,
        clinic=np.arange(n) % 7,
        wt=rng.uniform(1, 2, n),
        w=table["true"] + 0.3 * rng.standard_normal(n),
        y=2 * table["x1"] - table["a"] + np.sin(table["z"]) + table["true"] + rng.standard_normal(n),
    )


def quick(formula, table, errors):
    return fit(formula, table, errors=errors, candidates=["x1", "x2", "x3"], weights="wt", chains=1, draws=40)


def assert_recovered(result, table, truth):
    coef = result.coef.loc[list(truth)]
    assert ((coef["mean"] - list(truth.values())).abs() < 4 * coef["sd"]).all(), coef
    assert (coef["sd"] < 0.5).all()
    assert np.isfinite(result.predict(table.head(4))).all(axis=None)
    assert np.isfinite(result.residuals(kind="whitened")).all(axis=None)
    assert "x1" in str(result.summary())


@pytest.mark.parametrize("errors", ONE_RESPONSE, ids=_names)
def test_every_term_goes_with_every_error_model(table, errors):
    result = quick(f"y ~ . + me(w, sd=0.3) + {TERMS}", table, errors)
    assert_recovered(result, table, {"x1": 2, "a": -1, "w": 1})


@pytest.mark.parametrize("errors", SEVERAL_RESPONSES, ids=_names)
def test_every_term_but_me_goes_with_several_responses(table, errors):
    result = quick(f"y + y2 ~ . + {TERMS}", table, errors)
    assert_recovered(result, table, {("y", "x1"): 2, ("y", "a"): -1, ("y2", "a"): 0})


@pytest.mark.parametrize("errors", list(itertools.combinations(CORRELATIONS, 2)), ids=_names)
def test_two_correlations_are_refused(table, errors):
    with pytest.raises(sf.InputError, match="one correlation"):
        quick("y ~ .", table, errors)


@pytest.mark.parametrize("other", [*CORRELATIONS, SPLINE], ids=repr)
def test_a_mixture_with_a_correlation_or_a_variance_spline_is_refused(table, other):
    with pytest.raises(sf.InputError, match="independent and alike"):
        quick("y ~ .", table, [DENSITIES[1], other])


@pytest.mark.parametrize(
    ("errors", "message"),
    [
        *(([sf.StudentT(), other], "no correlation but AR1") for other in CORRELATIONS[1:]),
        ([CORRELATIONS[0], sf.StudentT(variance=2.0)], "give it to AR1"),
        ([CORRELATIONS[0], sf.StudentT(centre="mean")], "leave centre= out"),
    ],
)
def test_what_student_t_cannot_go_with_is_refused(table, errors, message):
    with pytest.raises(sf.InputError, match=message):
        quick("y ~ .", table, errors)


@pytest.mark.parametrize("errors", [[errors] for errors in CORRELATIONS[2:]], ids=_names)
@pytest.mark.parametrize("by", ["g", "renamed"])
def test_a_random_intercept_on_the_groups_of_a_covariance_is_refused(table, errors, by):
    with pytest.raises(sf.InputError, match="same groups"):
        quick(f"y ~ . + (1 | {by})", table.assign(renamed=-table["g"]), errors)


@pytest.mark.parametrize("errors", [[errors] for errors in [*CORRELATIONS, *DENSITIES[:2], SPLINE]], ids=_names)
def test_several_responses_refuse_the_other_error_models(table, errors):
    with pytest.raises(sf.InputError, match="several responses"):
        quick("y + y2 ~ .", table, errors)


def test_several_responses_refuse_me(table):
    with pytest.raises(sf.InputError, match="one response"):
        quick("y + y2 ~ . + me(w, sd=0.3)", table, None)
