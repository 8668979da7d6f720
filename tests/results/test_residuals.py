"""Fitted values, residuals, replicates, covariances, curves and contrasts."""

import numpy as np
import pandas as pd
import pytest

import slabfit as sf
from results.examples import dense_law, fitted, short_fit, training


@pytest.mark.parametrize("name", ["ar1", "random", "responses"])
def test_fitted_is_the_regression_mean(name):
    result, table = fitted(name), training()
    expected = np.mean([mean for mean, _ in dense_law(name, table)], axis=0)
    np.testing.assert_allclose(result.fitted().to_numpy().T.ravel(), expected, atol=1e-6)
    observed = table[list(result.design.responses)].squeeze()
    np.testing.assert_allclose(result.fitted() + result.residuals(), observed)
    assert result.residuals().index.equals(table.index)


def test_whitened_residuals_undo_the_serial_correlation():
    result, table = fitted("ar1"), training()
    rho, sigma2 = result.nuisance.loc[["rho", "sigma2"], "mean"]
    g, t = table["g"].to_numpy(), table["t"].to_numpy()
    root = np.linalg.cholesky(sigma2 * rho ** np.abs(t[:, None] - t) * (g[:, None] == g))
    expected = np.linalg.solve(root, result.residuals() * np.sqrt(table["wt"]))
    np.testing.assert_allclose(result.residuals("whitened"), expected)


def test_whitened_responses_have_the_mahalanobis_length():
    result = fitted("graphical")
    white, covariance = result.residuals("whitened"), result.covariance()
    assert white.isna().equals(training()[["y", "y2", "y3"]].isna())
    for label, row in result.residuals().iterrows():
        seen = row.dropna()
        expected = seen @ np.linalg.solve(covariance.loc[seen.index, seen.index], seen)
        assert (white.loc[label] ** 2).sum() == pytest.approx(expected)


@pytest.mark.parametrize("name", ["ar1", "ma1", "long", "responses"])
def test_replicates_have_the_right_moments(name):
    result, count = fitted(name), 1600
    cells = result.simulate(count).to_numpy().reshape(len(training()), -1, count).swapaxes(0, 1)[:, :8]
    means, covariances = map(np.array, zip(*dense_law(name, training()[:8]), strict=True))
    cells, expected = cells.reshape(-1, count), covariances.mean(axis=0) + np.cov(means.T, ddof=0)
    seen = np.isfinite(training()[list(result.design.responses)][:8]).to_numpy().T.ravel()
    assert np.isnan(cells[~seen]).all()
    sd = np.sqrt(expected.diagonal())
    assert np.all(np.abs(cells.mean(axis=1) - means.mean(axis=0))[seen] < 5 * sd[seen] / count**0.5)
    errors = ((np.cov(cells) - expected) / np.outer(sd, sd))[np.ix_(seen, seen)]
    assert np.abs(errors).max() < 5 * np.sqrt(2.5 / count)


def test_replicates_repeat_with_the_seed():
    result = fitted("me")
    assert result.simulate(3).equals(result.simulate(3))
    assert not result.simulate(3).equals(result.simulate(3, seed=2))


@pytest.mark.parametrize("name", ["ar1", "ma1", "compound", "long"])
def test_covariance_of_a_whole_group(name):
    group = training().query("g == 3").assign(wt=1.0)
    expected = np.mean([covariance for _, covariance in dense_law(name, group)], axis=0)
    np.testing.assert_allclose(fitted(name).covariance(), expected, atol=1e-9)


def test_covariance_of_independent_errors_is_their_variance():
    result = fitted("weights")
    assert result.covariance().loc["y", "y"] == pytest.approx(result.nuisance.loc["sigma2", "mean"])


def test_variance_is_the_product_of_the_factors():
    result = fitted("spline")
    along = result.variance(at=training()["z"])["mean"]
    assert along.mean() == pytest.approx(result.nuisance.loc["sigma2", "mean"])


def test_a_smooth_is_centred_and_a_density_has_mass_one():
    assert fitted("smooth").smooth("z", at=training()["z"])["mean"].mean() == pytest.approx(0, abs=1e-9)
    density = fitted("mixture").error_density(at=np.linspace(-40, 40, 801))["mean"]
    assert np.trapezoid(density, density.index) == pytest.approx(1, abs=1e-3)


def test_random_effects_rebuild_the_fitted_values():
    result, table = fitted("random"), training()
    effects = result.random_effects("g").loc[table["g"]].set_axis(table.index)
    anonymous = result.predict(table.drop(columns="g"), interval="mean")["mean"]
    own = effects["Intercept"] + effects["t"] * table["t"]
    np.testing.assert_allclose(anonymous + own, result.fitted(), atol=1e-5)


def test_contrasts_at_each_visit():
    result = short_fit("y ~ arm * C(t) + z", training())
    found = result.contrast("arm", reference="placebo", by="t")
    assert found.index.tolist() == [(t, "drug - placebo") for t in range(5)]
    draws = result.draws(["arm[T.placebo]", "arm[T.placebo]:C(t)[T.3]"])
    expected = -draws.sum(axis=1)
    np.testing.assert_allclose(
        found.loc[(3, "drug - placebo"), ["mean", "sd", "upper", "positive"]],
        [expected.mean(), expected.std(ddof=0), expected.quantile(0.975), (expected > 0).mean()],
    )
    shares = training()["t"].value_counts(normalize=True).sort_index().to_numpy()
    assert result.contrast("arm").loc["placebo - drug", "mean"] == pytest.approx(-shares @ found["mean"])
    pd.testing.assert_frame_equal(result.contrast("C(t)", "2"), result.contrast("t", 2))


@pytest.mark.parametrize(
    ("name", "call", "message"),
    [
        ("normal", lambda f: f.edges(), "Graphical"),
        ("responses", lambda f: f.edges(), "Graphical"),
        ("normal", lambda f: f.variance(), "VarianceSpline"),
        ("normal", lambda f: f.error_density(), "SymmetricMixture"),
        ("normal", lambda f: f.smooth("z"), r"s\(z\)"),
        ("normal", lambda f: f.random_effects("g"), r"\(1 \| g\)"),
        ("smooth", lambda f: f.smooth("t"), "one of 'z'"),
        ("smooth", lambda f: f.smooth("z", at=["a"]), "finite number"),
        ("student", lambda f: f.covariance(), "error_density"),
        ("normal", lambda f: f.residuals("pearson"), "whitened"),
        ("normal", lambda f: f.simulate(0), "whole number"),
        ("normal", lambda f: f.contrast("arms"), "Did you mean 'arm'"),
        ("normal", lambda f: f.contrast("arm", "control"), "no level 'control'"),
        ("ar1", lambda f: f.contrast("t"), "no named term"),
        ("no candidates", lambda f: f.sensitivity(), "has none"),
    ],
)
def test_what_a_fit_cannot_give_is_refused(name, call, message):
    with pytest.raises(sf.InputError, match=message):
        call(fitted(name))


def test_a_contrast_is_refused_where_a_candidate_holds_part_of_it():
    rng = np.random.default_rng(0)
    data = {"y": rng.normal(size=30), "dose": rng.normal(size=30), "arm": ["drug", "placebo"] * 15}
    with pytest.raises(sf.InputError, match="also a candidate"):
        short_fit("y ~ . + dose:arm", pd.DataFrame(data)).contrast("arm")
