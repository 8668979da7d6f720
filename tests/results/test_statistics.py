"""`Fit.statistics` against each candidate's own regression, done the slow way."""

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from scipy import optimize, stats
from scipy.special import expit

import slabfit as sf

pytestmark = pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")
N, NAMES = 240, [f"x{j}" for j in range(6)]
QUICK = {"candidates": NAMES, "seed": 1, "threads": 1, "chains": 2, "draws": 200}


@pytest.fixture
def data():
    rng = np.random.default_rng(5)
    table = pd.DataFrame(rng.binomial(2, 0.3, (N, 6)), columns=NAMES).astype(float)
    table["age"] = rng.normal(size=N) + table["x1"]
    table["eta"] = 1.1 * table["x0"] + 0.5 * table["age"] - 1
    table["y"] = table["eta"] + rng.normal(size=N)
    table["w"] = rng.uniform(0.3, 3, N)
    table["g"] = np.arange(N) // 6
    table["case"] = rng.binomial(1, expit(table["eta"]))
    table["count"] = rng.poisson(table["w"] * np.exp(table["eta"] / 2))
    table["time"] = rng.exponential(np.exp(-table["eta"]))
    table["dead"] = rng.binomial(1, 0.8, N)
    return table


def least_squares(data, y, covariance, named=("age",)):
    white = np.linalg.inv(np.linalg.cholesky(covariance))
    rows = []
    for name in NAMES:
        x = white @ data[[name, *named]].assign(level=1).to_numpy()
        beta, (squares,) = np.linalg.lstsq(x, white @ y)[:2]
        freedom = len(x) - x.shape[1]
        se = np.sqrt(squares / freedom * np.linalg.inv(x.T @ x)[0, 0])
        rows.append([beta[0], se, beta[0] / se, 2 * stats.t.sf(abs(beta[0] / se), freedom)])
    return np.array(rows)


def test_normal_errors_give_least_squares_whatever_the_origins(data):
    expected = least_squares(data, data["y"] - data["w"], np.diag(1 / data["w"]))
    moved = data.assign(y=data["y"] + 1e6, x2=data["x2"] + 1e6, age=data["age"] * 1e5 + 1e9)
    fit = sf.fit("y ~ . + age + offset(w)", moved, weights="w", errors=sf.Normal(), **QUICK)
    assert list(fit.statistics) == ["beta", "se", "z", "p"]
    assert fit.statistics.to_numpy() == pytest.approx(expected, rel=1e-6)


def test_each_response_has_its_own_rows(data):
    data["other"] = data["time"].where(data.index % 5 > 0)
    found = sf.fit("y + other ~ . + age", data, **QUICK).statistics
    seen = data.dropna()
    assert found.loc["other"].to_numpy() == pytest.approx(least_squares(seen, seen["other"], np.eye(len(seen))))


@pytest.mark.parametrize(
    ("formula", "errors"), [("y ~ . + age + (1 | g)", sf.Normal()), ("y ~ . + age", sf.CompoundSymmetry(by="g"))]
)
def test_groups_give_generalised_least_squares(data, formula, errors):
    data["y"] += 2 * np.random.default_rng(0).normal(size=N)[data["g"]]
    data["x3"] = data["x3"].to_numpy()[data["g"]]
    found = sf.fit(formula, data, errors=errors, **QUICK).statistics
    residuals = data["y"] - data["eta"]
    within = residuals.groupby(data["g"]).var().mean()
    same = np.equal.outer(data["g"].to_numpy(), data["g"].to_numpy())
    expected = least_squares(data, data["y"], within * np.eye(N) + (residuals.var() - within) * same)
    assert found["se"].to_numpy() == pytest.approx(expected[:, 1], rel=0.1)
    assert found["z"].to_numpy() == pytest.approx(expected[:, 2], abs=0.15)


def test_heavy_tails_discount_a_wild_row(data):
    clean = least_squares(data, data["y"], np.eye(N))
    data.loc[0, "y"] = 500
    found = sf.fit("y ~ . + age", data, errors=sf.StudentT(4), **QUICK).statistics
    assert found["beta"].to_numpy() == pytest.approx(clean[:, 0], abs=clean[0, 1])
    assert found["se"].to_numpy() == pytest.approx(clean[:, 1], rel=0.15)


def partial_likelihood(data, eta):
    at_risk = np.less_equal.outer(data["time"].to_numpy(), data["time"].to_numpy())
    return data["dead"] @ (eta - np.log(at_risk @ np.exp(eta)))


LIKELIHOODS = {
    "binomial": ("case ~ . + age", lambda data, eta: stats.bernoulli.logpmf(data["case"], expit(eta)).sum()),
    "poisson": (
        "count ~ . + age + offset(log(w))",
        lambda data, eta: stats.poisson.logpmf(data["count"], data["w"] * np.exp(eta)).sum(),
    ),
    "cox": ("Surv(time, dead) ~ . + age", partial_likelihood),
}


@pytest.mark.parametrize("family", LIKELIHOODS)
def test_a_family_gives_the_maximum_of_its_likelihood(data, family):
    formula, log_likelihood = LIKELIHOODS[family]
    found = sf.fit(formula, data, family=family, **QUICK).statistics
    for name in NAMES:
        x = data.assign(level=1)[[name, "age", *["level"] * (family != "cox")]].to_numpy()

        def loss(beta, x=x):
            return -log_likelihood(data, x @ beta)

        beta = optimize.minimize(loss, np.zeros(x.shape[1])).x
        hessian = optimize.approx_fprime(beta, lambda at: optimize.approx_fprime(at, loss, 1e-4), 1e-4)
        se = np.sqrt(np.linalg.inv(hessian)[0, 0])
        tolerance = 0.002 if name == "x0" else 0.1
        assert found.loc[name, "se"] == pytest.approx(se, rel=tolerance)
        assert found.loc[name, "beta"] == pytest.approx(beta[0], abs=tolerance * se)


def test_a_candidate_that_separates_is_significant_and_one_without_an_effect_of_its_own_is_empty(data):
    data = data.assign(x2=data["case"], x3=1.0, x4=2 * data["age"])
    found = sf.fit("case ~ . + age", data, **QUICK).statistics
    assert found.loc["x2", "p"] < 1e-30
    assert found.index[found.isna().any(axis=1)].tolist() == ["x3", "x4"]


def test_a_fit_to_genotypes_keeps_them_without_its_data(data, tmp_path):
    ids = [f"s{i}" for i in range(N)]
    fields = {"iid": ids, "sid": NAMES, "chromosome": ["1"] * 6, "bp_position": np.arange(1, 7)}
    to_bed(tmp_path / "g.bed", np.array(data[NAMES], np.int8), properties=fields)
    fit = sf.fit("y ~ .", data[["y"]].assign(IID=ids), **QUICK | {"candidates": tmp_path / "g.bed"})
    fit.save(tmp_path / "genotypes.slabfit", data=False)
    pd.testing.assert_frame_equal(sf.load(tmp_path / "genotypes.slabfit").statistics, fit.statistics)
    sf.fit("y ~ .", data, **QUICK).save(tmp_path / "table.slabfit", data=False)
    with pytest.raises(sf.InputError, match="saved without them"):
        _ = sf.load(tmp_path / "table.slabfit").statistics
