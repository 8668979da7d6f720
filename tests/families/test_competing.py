"""The risk of an event among competing causes."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from proofs.harness import fit
from statsmodels.duration.survfunc import CumIncidenceRight

import slabfit as sf

TIMES = [0.3, 1.0, 2.0]
pytestmark = pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")
NEW = pd.DataFrame({"x": [-1.0, 1.0], "u": [1.0, -1.0], "z": 0.0})


def table(n=1500):
    """x raises the hazard of cause 1, and u that of cause 2."""
    rng = np.random.default_rng(0)
    found = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "u", "z"])
    times = rng.exponential(1 / np.array([np.full(n, 0.2), *hazards(found)]))
    return found.assign(time=times.min(axis=0), status=times.argmin(axis=0))


def hazards(rows):
    return 0.4 * np.exp(0.7 * rows["x"].to_numpy()), 0.8 * np.exp(0.7 * rows["u"].to_numpy())


def quick(rows, formula="Surv(time, status) ~ .", **options):
    return fit(formula, rows, **{"event": 1, "draws": 250, "chains": 2} | options)


@cache
def fitted():
    return quick(table())


def test_the_risk_is_the_cumulative_incidence():
    own, other = (hazard[:, None] for hazard in hazards(NEW))
    risk = own / (own + other) * -np.expm1(-(own + other) * TIMES)
    found = fitted().survival(NEW, TIMES)
    errors = (found["upper"] - found["lower"]) / 4
    assert (abs(1 - found["mean"] - risk.ravel()) < 3.5 * errors).all()
    assert "competing cause 2" in " ".join(fitted().notes)


def test_without_covariates_it_is_aalen_and_johansens():
    rows = table()
    with np.errstate(divide="ignore", invalid="ignore"):  # At the last time, when nobody is left.
        oracle = CumIncidenceRight(rows["time"], rows["status"])
    places = np.searchsorted(oracle.times, TIMES, side="right") - 1
    found = quick(rows, "Surv(time, status) ~ z").survival(NEW.head(1), TIMES)
    np.testing.assert_allclose(1 - found["mean"], oracle.cinc[0][places], atol=0.004)
    np.testing.assert_allclose((found["upper"] - found["lower"]) / 3.92, oracle.cinc_se[0][places], rtol=0.2)


def test_a_time_or_a_row_alone_gets_the_same_answer():
    together = fitted().survival(NEW, TIMES)
    pd.testing.assert_frame_equal(fitted().survival(NEW.tail(1), TIMES[1]), together.loc[[(1, TIMES[1])]])
    assert fitted().survival(NEW, -1)["mean"].tolist() == [1, 1]


@pytest.mark.parametrize("data", [True, False])
def test_a_saved_fit_keeps_both_hazards(tmp_path, data):
    fitted().save(tmp_path / "fit.slab", data=data)
    found = sf.load(tmp_path / "fit.slab").survival(NEW, TIMES)
    pd.testing.assert_frame_equal(found, fitted().survival(NEW, TIMES), atol=0.003)


def test_codes_that_are_no_cause_are_censored():
    rows = table()
    net = quick(rows.assign(status=1 * (rows["status"] == 1))).survival(NEW, TIMES)
    pd.testing.assert_frame_equal(fitted().survival(NEW, TIMES, censored=[0, 2]), net)


def test_without_a_zero_the_censored_codes_must_be_named():
    rows = table(300)
    rows["status"] = rows["status"].map({0: "alive", 1: "relapse", 2: "died"})
    result = quick(rows, event="relapse")
    with pytest.raises(sf.InputError, match="censored="):
        result.survival(NEW, 1)
    named = result.survival(NEW, 1, censored="Alive")
    pd.testing.assert_frame_equal(named, quick(table(300)).survival(NEW, 1))
    with pytest.raises(sf.InputError, match="censored= names 'lost'"):
        quick(rows, event="relapse", censored="lost")
    with pytest.raises(sf.InputError, match="censored= goes with"):
        fit("time ~ x", rows, censored=0)
