"""me() beside other terms and in other units."""

import numpy as np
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
    assert any("default priors suit" in note for note in fit.notes)
