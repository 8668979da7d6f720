"""The limiting mixture against dense, enumerated formulas."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax

import slabfit as sf
from slabfit.theory import mixture

pytestmark = pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")
N, NAMES, RATE = 36, list("abcde"), 1.5
QUICK = {"chains": 1, "draws": 48, "threads": 1, "seed": 1}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x = (rng.standard_normal((N, 5)) + 0.7 * rng.standard_normal((N, 1))) * [1, 10, 0.1, 1, 3] + 2
    frame = pd.DataFrame(x, columns=NAMES).assign(z=rng.random(N), g=np.arange(N) // 3, t=np.arange(N) % 3)
    frame["y"] = 30 * (0.6 * frame.a - 0.04 * frame.b + frame.z + rng.standard_normal(N))
    frame["y2"] = (0.02 * frame.y + 0.5 * frame.d + rng.standard_normal(N)).mask(np.arange(N) % 5 == 0)
    return frame


def fitted(table, formula, shared=False, weights=None, **options):
    prior = sf.SpikeSlab(sf.Geometric(2), RATE, weights, shared)
    return sf.fit(formula, table, candidates=NAMES, prior=prior, **QUICK | options)


def formula_13(fit, x, y, covariance, nuisance, units=None, weights=None):
    """Every support's weight, mean and variances, in the user's units."""
    white = np.linalg.inv(np.linalg.cholesky(covariance))
    z = white @ nuisance
    x, y = ((np.eye(len(y)) - z @ np.linalg.pinv(z)) @ white @ part for part in (x, y))
    rates = RATE * np.outer(1 / fit.posterior.response_scale, fit.design.sd).ravel()
    units = units or [[j] for j in range(x.shape[1])]
    weights = np.ones(len(units)) if weights is None else np.array(weights)
    log_weights, means, variances = [], [], []
    for size in range(len(units) + 1):
        sets = [list(chosen) for chosen in itertools.combinations(range(len(units)), size)]
        total = sum(weights[chosen].prod() for chosen in sets)
        for chosen in sets:
            s = [j for unit in chosen for j in units[unit]]
            gram, mean, variance = x[:, s].T @ x[:, s], np.zeros(len(rates)), np.zeros(len(rates))
            mean[s], variance[s] = np.linalg.solve(gram, x[:, s].T @ y), np.linalg.inv(gram).diagonal()
            log_weights.append(
                math.log((2 / 3) ** size * weights[chosen].prod() / total)
                + np.log(rates[s] / 2 * math.sqrt(2 * math.pi)).sum()
                + (np.sum((x @ mean) ** 2) - np.linalg.slogdet(gram)[1]) / 2
            )
            means.append(mean)
            variances.append(variance)
    return softmax(log_weights), np.array(means), np.array(variances)


def assert_equal(fit, weights, means, variances):
    found = sf.theory.normal_approximation(fit, points=16)
    assert found.exact and found.pip.index.equals(fit.pip.index) and 0 <= found.total_variation <= 1
    assert found.pip.to_numpy() == pytest.approx(weights @ (variances > 0), abs=1e-7)
    assert found.coef["mean"].to_numpy() == pytest.approx(weights @ means, rel=1e-6)
    sd = np.sqrt(weights @ (variances + means**2) - (weights @ means) ** 2)
    assert found.coef["sd"].to_numpy() == pytest.approx(sd, rel=1e-6)
    for end, share in (("lower", 0.025), ("upper", 0.975)):
        at = found.coef[end].to_numpy() + 1e-5 * sd * np.array([[[-1]], [[1]]])
        below, above = weights @ stats.norm.cdf(at, means, np.sqrt(variances) + 1e-30)
        assert np.all((below < share) & (share < above))


def own_columns(table, *names):
    return table[NAMES].to_numpy(), table.y.to_numpy(), np.column_stack([np.ones(N), table[list(names)]])


def test_autoregressive_errors_and_a_named_term(table):
    fit = fitted(table, "y ~ . + z", errors=sf.AR1(time="t", by="g"), weights={"a": 3, "c": 0.5})
    sigma2, rho = fit.nuisance.loc[["sigma2", "rho"], "mean"]
    covariance = sigma2 * np.kron(np.eye(N // 3), rho ** np.abs(np.subtract.outer(range(3), range(3))))
    x, y, named = own_columns(table, "z")
    assert_equal(fit, *formula_13(fit, x, y, covariance, named, weights=[3, 1, 0.5, 1, 1]))


def test_a_smooth_is_projected_out_and_random_effects_join_the_covariance(table):
    fit = fitted(table, "y ~ . + s(z, df=4) + (1 | g)")
    between = np.mean(fit.posterior.nuisance["sd(Intercept|g)"] ** 2) * np.kron(np.eye(N // 3), np.ones((3, 3)))
    covariance = fit.nuisance.loc["sigma2", "mean"] * np.eye(N) + between
    x, y, _ = own_columns(table)
    assert_equal(fit, *formula_13(fit, x, y, covariance, np.vander(table.z, 4)))


def test_measurement_error_is_theorem_9(table):
    fit = fitted(table, "y ~ . + me(z, sd=0.1, independent=True)")
    slope, spread = fit.draws(["z"])["z"], fit.posterior.nuisance["sd(true z)"] ** 2
    trust = spread / (spread + 0.01)
    variance = np.mean(fit.posterior.nuisance["sigma2"] + slope**2 * trust * 0.01)
    x, y, ones = own_columns(table)
    y = y - np.mean(slope * trust) * table.z.to_numpy()
    assert_equal(fit, *formula_13(fit, x, y, variance * np.eye(N), ones))


@pytest.mark.parametrize("shared", [False, True])
def test_several_responses_with_empty_cells(table, shared, monkeypatch):
    fit = fitted(table, "y + y2 ~ .", shared)
    y = np.append(table.y, table.y2)
    seen = np.isfinite(y)
    x, ones = (np.kron(np.eye(2), part)[seen] for part in (table[NAMES], np.ones((N, 1))))
    covariance = np.kron(fit.covariance(), np.eye(N))[np.ix_(seen, seen)]
    weights, means, variances = formula_13(
        fit, x, y[seen], covariance, ones, [[j, j + 5] for j in range(5)] if shared else None
    )
    assert_equal(fit, weights, means, variances)

    monkeypatch.setattr(mixture, "ENUMERATED", 0)
    sampled = sf.theory.normal_approximation(fit, points=4096)
    assert not sampled.exact and sampled.pip_mcse.max() < 0.03
    assert np.all(np.abs(sampled.pip - weights @ (variances > 0)) < 5 * sampled.pip_mcse + 1e-3)


def test_sampled_weights_honour_prior_weights_repeats_and_the_size_limit(table, monkeypatch):
    fit = fitted(table.assign(e=2 * table.a), "y ~ .", weights={"b": 4, "c": 0})
    whole = sf.theory.normal_approximation(fit, max_size=2, points=16)
    monkeypatch.setattr(mixture, "ENUMERATED", 0)
    sampled = sf.theory.normal_approximation(fit, max_size=2, points=4096)
    assert whole.pip["c"] == 0 and whole.pip["a"] == pytest.approx(whole.pip["e"]) and whole.pip.sum() <= 2
    assert np.all(np.abs(sampled.pip - whole.pip) < 5 * sampled.pip_mcse + 1e-3)
    with pytest.raises(sf.InputError, match="combinations of each other"):
        sf.theory.normal_approximation(fit, support=["a", "e"])


def test_the_distance_falls_as_n_grows():
    found = []
    for n in (40, 400, 4000):
        rng = np.random.default_rng(n)
        x = rng.standard_normal((n, 40))
        data = {"y": x[:, :3].sum(axis=1) + rng.standard_normal(n)}
        fit = sf.fit("y ~ .", data, candidates=x, **QUICK | {"draws": 512})
        found.append(sf.theory.normal_approximation(fit, points=256))
    for smaller, larger in itertools.pairwise(found):
        error = math.hypot(smaller.total_variation_mcse, larger.total_variation_mcse)
        assert smaller.total_variation - larger.total_variation > 2 * error
    assert found[-1].total_variation < 0.1


def test_units_change_nothing_and_a_wrong_support_is_as_far_as_can_be(table):
    strong = table.assign(y=table.y + 300 * table.a)
    plain, scaled = (
        sf.theory.normal_approximation(fitted(frame, "y ~ ."))
        for frame in (strong, strong.assign(y=strong.y * 2.0**70, b=strong.b / 2.0**40))
    )
    assert scaled.total_variation == pytest.approx(plain.total_variation, abs=1e-6)
    assert sf.theory.normal_approximation(fitted(strong, "y ~ ."), support=[]).total_variation > 0.999


def test_refusals(table):
    fit = fitted(table, "y ~ .")
    for given, options, message in [
        (table, {}, "result of sf.fit"),
        (sf.fit("y ~ a", table, **QUICK), {}, "has none"),
        (fitted(table, "y ~ .", draws=4), {}, "at least 16 draws"),
        (fitted(table, "y ~ . + (1 | g)", errors=sf.StudentT(df=4.0)), {}, "Neither paper"),
        (fit, {"support": ["q"]}, "not a label"),
        (fit, {"support": "a"}, "must be a list"),
        (fit, {"points": 2.5}, "points must be"),
        (fit, {"max_size": -1}, "max_size must be"),
    ]:
        with pytest.raises(sf.InputError, match=message):
            sf.theory.normal_approximation(given, **options)
