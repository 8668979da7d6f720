"""What a lag is."""

import numpy as np
import pandas as pd
import pytest

import slabfit as sf

pytestmark = pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")

STEPS = np.array([0, 1, 2, 4, 5, 8, 9, 10])
Y = np.array([0.3, 1.2, 0.9, -0.4, -1.1, 0.2, 0.8, 0.1])


def fit(times, **options):
    return sf.fit("y ~ 1", {"y": Y, "t": times}, errors=sf.AR1("t", **options), draws=20, chains=1, seed=1)


@pytest.mark.parametrize(
    ("times", "said"),
    [
        (STEPS * 0.1 + 1e6, "0.1 units of t"),
        (STEPS * 6 + 24, "6 units of t"),
        (pd.Timestamp("2024-03-01") + pd.to_timedelta(7 * STEPS, "D"), "7 days of t"),
        (pd.date_range("2024-01-31", periods=11, freq="ME")[STEPS], "1 month of t"),
        (pd.to_timedelta(12 * STEPS, "h"), "0.5 days of t"),
        (pd.Categorical.from_codes(STEPS, list("kjihgfedcba"), ordered=True), "1 level of t"),
    ],
)
def test_every_kind_of_time_gives_the_fit_of_its_steps(times, said):
    result = fit(times)
    assert f"A lag is {said}." in result.notes
    np.testing.assert_allclose(result.nuisance["mean"], fit(STEPS).nuisance["mean"])


def test_times_off_any_grid_use_the_median_gap_and_a_positive_rho():
    times = np.sqrt(np.arange(1, 9))
    result = fit(times)
    assert f"A lag is {np.median(np.diff(times)):g} units of t; lags are fractional." in result.notes
    assert result.draws(["rho"])["rho"].min() > 0
    with pytest.raises(sf.InputError, match="between 0 and 1"):
        fit(times, rho=-0.3)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Europe/London", "America/New_York", "Australia/Lord_Howe"])
@pytest.mark.parametrize(
    ("start", "frequency"), [("2024-01-07", "5W"), ("2024-01-01", "MS"), ("2024-03-05 09:30", "4D")]
)
def test_a_change_of_the_clocks_changes_no_lag(zone, start, frequency):
    local = pd.date_range(start, periods=12, freq=frequency)
    zoned, plain = fit(local[STEPS].tz_localize(zone)), fit(STEPS)
    np.testing.assert_allclose(zoned.nuisance["mean"], plain.nuisance["mean"])
    np.testing.assert_allclose(zoned.predict({"t": local[11:].tz_localize(zone)}), plain.predict({"t": [11]}))


def test_hours_across_a_change_of_the_clocks_are_elapsed_time():
    hours = pd.date_range("2024-10-26 23:00", periods=11, freq="h", tz="Europe/Berlin")[STEPS]
    np.testing.assert_allclose(fit(hours).nuisance["mean"], fit(STEPS).nuisance["mean"])
