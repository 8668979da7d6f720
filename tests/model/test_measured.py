"""me() beside other terms and in other units."""

import numpy as np
import pandas as pd
import pytest

import slabfit as sf

pytestmark = pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")


def test_a_true_value_may_depend_on_a_smooths_variable():
    rng = np.random.default_rng(0)
    z = rng.normal(size=1500)
    true = 0.8 * z + 0.6 * rng.normal(size=1500)
    table = {"z": z, "w": true + 0.7 * rng.normal(size=1500), "y": true + np.sin(z) + 0.5 * rng.normal(size=1500)}
    slope = sf.fit("y ~ me(w, sd=0.7) + s(z)", table, chains=1, draws=150, seed=1).coef.loc["w"]
    assert abs(slope["mean"] - 1) < 4 * slope["sd"] < 0.35


def test_a_large_slope_without_standardising():
    rng = np.random.default_rng(0)
    true = rng.normal(size=300)
    table = {"w": true + 0.1 * rng.normal(size=300), "y": 500 * true + 100 * rng.normal(size=300)}
    errors = sf.Normal(sf.InverseGamma(2, 1e4))
    fit = sf.fit("y ~ me(w, sd=0.1)", table, errors=errors, standardize=False, chains=1, draws=100, seed=1)
    slope = fit.coef.loc["w"]
    assert abs(slope["mean"] - 500) < 4 * slope["sd"] < 40


def _grouped(groups=60, trend=False, serial=False):
    """The true value and the response both differ between groups, in their level or in their trend. The slope is 1."""
    rng = np.random.default_rng(0)
    g, t = np.repeat(np.arange(groups), 8), np.tile(np.arange(8), groups)
    own, others = rng.normal(size=(2, groups))[:, g] * ((t - 3.5) / 2 if trend else 1)
    true = own + 0.5 * rng.normal(size=len(g))
    errors = others + 0.3 * rng.normal(size=len(g))
    if serial:
        errors = rng.multivariate_normal(np.zeros(8), 0.9 ** np.abs(t[:8, None] - t[:8]), groups).ravel()
    w, y = true + 0.5 * rng.normal(size=len(g)), true + errors
    return pd.DataFrame({"g": g, "t": t, "w": w, "y": y})


@pytest.mark.parametrize(
    ("terms", "errors"),
    [
        ("+ (1 | g)", sf.Normal()),
        ("+ (1 + w | g)", sf.Normal()),
        ("+ t + (1 + t | g)", sf.Normal()),
        ("", sf.CompoundSymmetry("g")),
        ("", sf.AR1("t", "g")),
        ("", sf.Unstructured("t", "g")),
    ],
    ids=str,
)
def test_a_true_value_may_differ_between_groups(terms, errors):
    table = _grouped(100, trend="t |" in terms, serial=isinstance(errors, sf.AR1))
    fit = sf.fit(f"y ~ me(w, sd=0.5) {terms}", table, errors=errors, chains=1, draws=100, seed=1)
    slope = fit.coef.loc["w"]
    assert abs(slope["mean"] - 1) < 3.5 * slope["sd"] < 0.3
    assert "sd(true w:w|g)" not in fit.nuisance.index


@pytest.mark.floors
def test_an_independent_true_value_has_no_groups():
    fit = sf.fit("y ~ me(w, sd=0.5, independent=True) + (1 | g)", _grouped(10), chains=1, draws=20, seed=1)
    assert list(fit.nuisance.filter(like="true", axis=0).index) == ["sd(true w)"]


@pytest.mark.parametrize(("terms", "errors"), [("+ (1 + t | g)", sf.Normal()), ("", sf.CompoundSymmetry("g"))], ids=str)
def test_the_groups_of_a_true_value_are_saved(tmp_path, terms, errors):
    table = _grouped(10)
    fit = sf.fit(f"y ~ me(w, sd=0.5) {terms}", table, errors=errors, chains=1, draws=20, seed=1)
    fit.save(tmp_path / "fit.slabfit")
    new, loaded = table.iloc[[0, 40, 41]].assign(g=[0, 5, 99]), sf.load(tmp_path / "fit.slabfit")
    pd.testing.assert_frame_equal(loaded.predict(new), fit.predict(new))
    pd.testing.assert_frame_equal(loaded.predict(new.drop(columns="g")).tail(1), fit.predict(new).tail(1))


def test_default_priors_follow_the_units_without_standardising():
    """Powers of two leave every rounding as it was, so the same seed gives the same draws."""
    table = _grouped(6).assign(x=lambda own: own["w"] + np.sin(own.index))
    fits = [
        sf.fit(
            f"y ~ . + me(w, sd={0.5 * w}) + (1 | g)",
            table.assign(w=table["w"] * w, y=table["y"] * y),
            candidates=["x"],
            errors=sf.Normal(),
            standardize=False,
            chains=1,
            draws=30,
            seed=1,
        )
        for w, y in [(1, 1), (2**10, 2**-6)]
    ]
    assert fits[1].coef.loc["w", "mean"] * 2**16 == pytest.approx(fits[0].coef.loc["w", "mean"])
    own, other = (fit.nuisance["mean"].filter(like="true") for fit in fits)
    pd.testing.assert_series_equal(other / 2**10, own)


@pytest.mark.parametrize("term", ["I(w^2)", "w:t", "s(log(w + 99))"])
def test_a_term_computed_from_the_observed_covariate_is_refused(term):
    with pytest.raises(sf.InputError, match=r"w is in me\(\)"):
        sf.fit(f"y ~ me(w, sd=0.5) + {term}", _grouped())
