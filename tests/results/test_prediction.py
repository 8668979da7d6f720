"""Predictions against dense conditional normals and against quadrature, on the same draws."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import brentq

import slabfit as sf
from results.examples import CANDIDATES, dense_law, fitted, new_rows, short_fit, training
from slabfit.models.draws.quantiles import lower_quantile
from slabfit.models.observations.gaussian import prediction


def mixture_summary(means, sds, tail=0.05):
    limits = [brentq(lambda x, q=q: stats.norm.cdf(x, means, sds).mean() - q, -99, 99) for q in (tail, 1 - tail)]
    return [np.mean(means), *limits]


def conditional(laws, cells, wanted, given):
    means, sds = [], []
    for mean, covariance in laws:
        gain = np.linalg.solve(covariance[np.ix_(given, given)], covariance[given, wanted])
        means.append(mean[wanted] + gain @ (cells - mean)[given])
        sds.append(np.sqrt(covariance[wanted, wanted] - gain @ covariance[given, wanted]))
    return mixture_summary(means, sds)


@pytest.mark.parametrize("name", ["weights", "ar1", "ma1", "compound", "long", "random", "random with ar1", "spline"])
def test_forecasts_are_the_conditional_normal(name):
    table, n = pd.concat([training(), new_rows()[:6]]), len(training())
    laws, cells = list(dense_law(name, table)), table["y"].to_numpy()
    expected = [conditional(laws, cells, wanted, np.arange(n)) for wanted in range(n, len(table))]
    np.testing.assert_allclose(fitted(name).predict(table[n:], level=0.9), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["responses", "graphical"])
def test_a_response_is_conditioned_on_the_rows_others(name):
    table = new_rows()[:7].copy()
    table.iloc[[1, 5], table.columns.get_indexer(["y", "y3"])] = np.nan
    cells, laws = table[["y", "y2", "y3"]].to_numpy().T.ravel(), list(dense_law(name, table))
    found = fitted(name).predict(table, level=0.9).to_numpy().reshape(7, 3, 3)
    for wanted in range(21):
        given = np.array([c for c in range(wanted % 7, 21, 7) if c != wanted and np.isfinite(cells[c])], int)
        expected = conditional(laws, cells, wanted, given)
        np.testing.assert_allclose(found[wanted % 7, wanted // 7], expected, atol=1e-5)


def test_the_mean_of_a_known_group_and_of_a_new_one():
    table, result = new_rows()[3:5], fitted("random")
    means, covariances = map(np.array, zip(*dense_law("random", table), strict=True))
    found = result.predict(table, level=0.9, interval="mean").to_numpy()
    np.testing.assert_allclose(found[0, 1:], np.quantile(means[:, 0], [0.05, 0.95]), atol=1e-6)
    sds = np.sqrt(covariances[:, 1, 1] - result.posterior.nuisance["sigma2"])
    np.testing.assert_allclose(found[1], mixture_summary(means[:, 1], sds), atol=1e-6)


@pytest.mark.parametrize("name", ["mixture", "student"])
def test_other_laws_against_simulation(name):
    result, table, rng = fitted(name), new_rows()[4:5], np.random.default_rng(0)
    draws, posterior = result.draws(["Intercept", *CANDIDATES]).to_numpy(), result.posterior
    errors = posterior.noise.law.density.sample(np.arange(len(draws)), 4000, rng)
    if name == "mixture":
        errors /= np.sqrt(table["wt"].item())
    else:
        errors += posterior.nuisance["sd(Intercept|g)"][:, None] * rng.standard_normal(errors.shape)
    values = draws @ np.append(1, table[CANDIDATES])[:, None] + errors
    _, lower, upper = result.predict(table, level=0.9).iloc[0]
    # Five times the error of 2,000 unstratified pieces, each of which holds a tail share of spread under 0.1.
    np.testing.assert_allclose([np.mean(values < lower), np.mean(values > upper)], 0.05, atol=0.5 / 2000**0.5)


@pytest.mark.parametrize("tail", [1e-6, 0.025, 0.49])
def test_quantiles_of_awkward_mixtures(tail):
    rng = np.random.default_rng(0)
    centres = rng.standard_cauchy((40, 50)) + 100 * rng.integers(0, 2, (40, 50))
    scales = np.exp(3 * rng.standard_normal((40, 50)))
    found = lower_quantile(centres, scales, tail)
    np.testing.assert_allclose(stats.norm.cdf(found[:, None], centres, scales).mean(axis=1), tail, rtol=1e-4)


def test_chunks_do_not_change_the_answer(monkeypatch):
    table = training().assign(x1=lambda t: t["x0"] + t["x1"] / 3)
    result = short_fit("y ~ . + .:z", table, candidates=CANDIDATES, errors=sf.AR1("t", "g"))
    new = new_rows().copy()
    new.iloc[::3, 0] = np.nan
    whole = result.predict(new)
    monkeypatch.setattr(prediction, "CELLS", 200)
    pd.testing.assert_frame_equal(result.predict(new), whole, rtol=1e-7)


@pytest.mark.parametrize("options", [{"level": 95}, {"level": 1}, {"interval": "confidence"}])
def test_bad_arguments(options):
    with pytest.raises(sf.InputError, match=next(iter(options))):
        fitted("normal").predict(new_rows(), **options)
