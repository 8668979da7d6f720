"""Predictions on the scale of a column whose logarithm or root was fitted."""

import numpy as np
import pandas as pd
import pytest

import slabfit as sf
from results.examples import short_fit


def table(n=200):
    rng = np.random.default_rng(0)
    x, noise = rng.standard_normal((2, n))
    return pd.DataFrame({"x": x, "y": np.exp(3 + 0.3 * x + 0.5 * noise), "z": x + rng.standard_normal(n)})


@pytest.mark.parametrize(
    ("response", "undo"),
    [
        ("log(y)", np.exp),
        ("np.log2(y)", np.exp2),
        ("log10(y)", lambda v: 10**v),
        ("log1p(y)", np.expm1),
        ("log(y + 0.5)", lambda v: np.exp(v) - 0.5),
        ("sqrt(y)", np.square),
    ],
)
def test_limits_are_undone_and_the_mean_is_smeared(response, undo):
    result, new = short_fit(f"{response} ~ x", table(), errors=sf.Normal()), pd.DataFrame({"x": [-1.0, 0, 2]})
    own, found = result.predict(new), result.predict(new, scale="original")
    np.testing.assert_allclose(found[["lower", "upper"]], undo(own[["lower", "upper"]]))

    def smeared(values):
        return undo(np.add.outer(values.to_numpy(), result.residuals().to_numpy())).mean(axis=-1)

    np.testing.assert_allclose(found["mean"], smeared(own["mean"]), rtol=1e-6)
    expected = smeared(result.predict(new, interval="mean"))
    np.testing.assert_allclose(result.predict(new, interval="mean", scale="original"), expected, rtol=1e-6)


def test_the_mean_follows_each_rows_own_variance():
    """A new group's effect and a low weight each widen the law, and so raise a lognormal mean."""
    rng, n = np.random.default_rng(0), 3000
    data = pd.DataFrame({"g": np.arange(n) // 2, "w": rng.choice([1.0, 4.0], n)})
    data["y"] = np.exp(0.7 * rng.standard_normal(n)[data["g"]] + rng.standard_normal(n) / np.sqrt(data["w"]))
    result = short_fit("log(y) ~ (1 | g)", data, weights="w", errors=sf.Normal())
    new = pd.DataFrame({"g": -1, "w": [1.0, 4.0]})
    sigma2, sd = result.nuisance.loc[["sigma2", "sd(Intercept|g)"], "mean"]
    expected = np.exp(result.coef.loc["Intercept", "mean"] + (sd**2 + sigma2 / new["w"]) / 2)
    found = result.predict(new, scale="original")
    # The mean of n lognormal values has a relative error of sqrt((e - 1) / n), most of which the fit shares.
    np.testing.assert_allclose(found["mean"], expected, rtol=2 * np.sqrt(1.72 / n))
    pd.testing.assert_frame_equal(result.predict(new[1:], scale="original"), found[1:])


def test_a_column_as_it_is_stays_and_each_response_is_named_as_its_column():
    data = table()
    plain = short_fit("z ~ x", data)
    for scale in ("link", "original"):
        pd.testing.assert_frame_equal(plain.predict(data[:3], scale=scale), plain.predict(data[:3]))
    both = short_fit("log(y) + z ~ x", data)
    own, found = both.predict(data[:3]), both.predict(data[:3], scale="original")
    pd.testing.assert_frame_equal(found["z"], own["z"])
    np.testing.assert_allclose(found["y", "upper"], np.exp(own["log(y)", "upper"]))


@pytest.mark.parametrize("response", ["arcsinh(y)", "log(y / 2)", "log(log(y))", "I(1 / y)"])
def test_another_transform_is_refused(response):
    with pytest.raises(sf.InputError, match="cannot undo"):
        short_fit(f"{response} ~ x", table()).predict(table(3), scale="original")


def test_an_unknown_scale_is_refused():
    with pytest.raises(sf.InputError, match="'original'"):
        short_fit("y ~ x", table()).predict(table(3), scale="raw")


def test_the_errors_that_polygenic_values_absorb_are_smeared_too():
    rng, family, names = np.random.default_rng(1), np.arange(400) // 2, [f"i{i}" for i in range(400)]
    related = pd.DataFrame(0.1 * np.eye(400) + 0.9 * (family[:, None] == family), names, names)
    logs = np.linalg.cholesky(related) @ rng.normal(size=400) + rng.normal(size=400)
    table = pd.DataFrame({"id": names, "y": np.exp(logs), "x": rng.normal(size=400)})
    fit = sf.fit("log(y) ~ .", table[:300], errors=sf.Kinship(related, by="id"), seed=1, progress=False)
    expected = np.exp(fit.predict(table[300:])["mean"].mean() + fit.nuisance.loc["sigma2", "mean"] / 2)
    assert fit.predict(table[300:], scale="original")["mean"].mean() == pytest.approx(expected, rel=0.1)
