"""The estimated total variation against quadrature, in cases of one or two candidates."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import slabfit as sf
from slabfit.theory.distance import bridged_distance

pytestmark = pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")

GRID, STEP = np.linspace(-4, 4, 200, retstep=True)
# Every point of the plane, of each axis, and the origin; and the measure of each.
FIRST, SECOND = (part.ravel() for part in np.meshgrid(np.append(GRID, 0), np.append(GRID, 0)))
THETA = np.column_stack((FIRST, SECOND))
SIZE = np.count_nonzero(THETA, axis=1)
LOG_MEASURE = SIZE * np.log(STEP)


def table(n, seed, heavy=False):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, 2)) @ [[1, 0.6], [0, 0.8]]
    return x, x @ [0.8, 0.0] + (rng.standard_t(3, n) if heavy else rng.standard_normal(n))


def fitted(x, y, errors, rate, draws):
    frame = pd.DataFrame({"y": y, "a": x[:, 0], "b": x[:, 1]})
    prior = sf.SpikeSlab(sf.Bernoulli(0.5), rate)
    options = {"standardize": False, "chains": 2, "threads": 1, "seed": 1}
    return sf.fit("y ~ 0 + .", frame, errors=errors, prior=prior, draws=draws, **options)


def masses(log_density):
    return np.exp(log_density + LOG_MEASURE - logsumexp(log_density + LOG_MEASURE))


def agrees(found, exact):
    assert found.total_variation_mcse < 0.04
    assert found.total_variation == pytest.approx(exact, abs=4 * found.total_variation_mcse + 0.002)


@pytest.mark.parametrize(("n", "rate"), [(12, 3.0), (40, 1.0), (15, sf.Gamma(2, 1))])
def test_normal_errors_of_unknown_variance(n, rate):
    x, y = table(n, n)
    fit = fitted(x, y, sf.Normal(sf.InverseGamma(1, 1)), rate, 1024)
    squares, norm = np.sum((y - THETA @ x.T) ** 2, axis=1), np.abs(THETA).sum(axis=1)
    if isinstance(rate, sf.Gamma):
        rates = np.linspace(0.05, 16, 64)[:, None]
        log_slab = logsumexp(np.log(rates) - rates + SIZE * np.log(rates / 2) - rates * norm, axis=0)
        rate = fit.nuisance.loc["rate", "mean"]
    else:
        log_slab = SIZE * np.log(rate / 2) - rate * norm
    posterior = masses(log_slab - (1 + n / 2) * np.log(1 + squares / 2))
    log_limit = SIZE * np.log(rate / 2) - squares / (2 * fit.nuisance.loc["sigma2", "mean"])
    single = masses(np.where((FIRST != 0) & (SECOND == 0), log_limit, -np.inf))

    agrees(sf.theory.normal_approximation(fit), np.abs(posterior - masses(log_limit)).sum() / 2)
    agrees(sf.theory.normal_approximation(fit, support=["a"]), np.abs(posterior - single).sum() / 2)


def test_student_errors_keep_the_exact_weights():
    x, y = table(14, 3, heavy=True)
    fit = fitted(x, y, sf.StudentT(df=3.0, variance=1.0), 1.0, 300)
    log_likelihood = stats.t.logpdf(y - THETA @ x.T, 3).sum(axis=1)
    posterior = masses(log_likelihood + SIZE * np.log(0.5) - np.abs(THETA).sum(axis=1))
    information, pilot = 4 / 6, x @ fit.coef["mean"].to_numpy()
    working = pilot + 4 * (y - pilot) / (3 + (y - pilot) ** 2) / information
    log_limit = -information * np.sum((working - THETA @ x.T) ** 2, axis=1) / 2
    support, limit = (FIRST != 0) + 2 * (SECOND != 0), np.zeros(len(THETA))
    for code in range(4):
        limit += posterior[support == code].sum() * masses(np.where(support == code, log_limit, -np.inf))

    found = sf.theory.normal_approximation(fit)
    pd.testing.assert_series_equal(found.pip, fit.pip)
    assert found.coef["mean"].to_numpy() == pytest.approx(limit @ THETA, abs=0.05)
    agrees(found, np.abs(posterior - limit).sum() / 2)


@pytest.mark.parametrize("gap", [0.0, 0.5, 3.0, 60.0])
def test_two_normals_with_an_unknown_constant(gap):
    rng = np.random.default_rng(0)
    pooled = np.append(rng.standard_normal(3000), gap + rng.standard_normal(6000))
    log_ratio = stats.norm.logpdf(pooled) - stats.norm.logpdf(pooled, gap) + 1234.5
    found = bridged_distance(log_ratio, np.arange(9000) < 3000, np.zeros(9000, np.int64))
    assert found == pytest.approx(2 * stats.norm.cdf(gap / 2) - 1, abs=0.015)
