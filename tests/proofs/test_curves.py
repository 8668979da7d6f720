"""The five proofs for the bends of `s(.)`."""

import numpy as np
import pandas as pd
import pytest
from oracles.splines import bend

import slabfit as sf
from proofs import test_prediction as prediction
from proofs.exact import assert_exact, exact
from proofs.harness import EFFORT, assert_agree, assert_same_law, chain_mean, draws_of, fit, inclusion
from proofs.internals import FAULTS, wrapped
from proofs.joint import departures
from proofs.paths import case_id, forced
from proofs.pieces import AR1, NEW, V, example, fitted, piece
from slabfit.data.design.design import build_design

WEIGHTED = sf.SpikeSlab(weights={"x1": 3, "s(x2)": 0.5}, curves=sf.Geometric(0.7))
THREE = sf.SpikeSlab(sf.Bernoulli(0.6), pairs=sf.Bernoulli(0.2), curves=sf.Geometric(0.5))
PIECES = [
    piece("bends", "y ~ s(.)", p=2, errors=sf.Normal(V)),
    piece("weighted bends", "y ~ s(.) + a", p=2, texts=["f"], weights="wt", prior=WEIGHTED),
    piece("bends and products", "y ~ s(.) + .^2", p=2, errors=sf.Normal(V), prior=THREE),
    piece("bends with random effects and ar1", "y ~ s(.) + (1 | h)", p=2, errors=AR1),
    piece("bends with student", "y ~ s(.)", p=1, errors=sf.StudentT(df=3, variance=V), rows=10),
    piece("bends of responses", "y1 + y2 ~ s(.)", p=1, rows=12, errors=sf.Normal(V)),
]
BY_NAME = {one.name: one for one in PIECES}
every_piece = pytest.mark.parametrize("piece", PIECES, ids=lambda piece: piece.name)

ERRORS = FAULTS | {
    "bends' spreads": wrapped("data.design.bends._principal_axes", lambda axes, *given: _doubled(*axes(*given))),
}
PLANTED = [("strata", "bends and products"), ("bends' spreads", "bends")]


def _doubled(weights, sd):
    return 2 * weights, 2 * sd


@pytest.mark.parametrize("shape", [np.positive, np.exp, np.round, lambda x: 1e6 + 1e-3 * np.maximum(x, 0)])
def test_the_columns_are_the_natural_splines_of_the_manual(shape):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": shape(2 * rng.normal(size=300)), "w": rng.uniform(1, 3, 300), "y": rng.normal(size=300)})
    table.loc[299, "x"] = table["x"].max() + table["x"].std()
    design = build_design("y ~ s(.)", table[:-5], weights="w")
    matrix, expected = (
        design.encode(table).candidates,
        bend(table["x"].to_numpy(), table.index < 295, table["w"].to_numpy()),
    )
    columns = matrix.take(np.arange(9))
    np.testing.assert_allclose(columns[1:].T, expected, atol=1e-4)
    np.testing.assert_array_equal(matrix.take(np.array([7, 0, 2])), columns[[7, 0, 2]])
    vectors, centre = rng.normal(size=(3, 300)), design.mean + np.arange(9)
    for some in (slice(0, 9), slice(3, 6)):
        found = matrix.products(vectors, some.start, some.stop, centre[some])
        np.testing.assert_allclose(found, vectors @ (columns - centre[:, None])[some].T, atol=1e-6)
    covariance = np.cov(columns[:, :-5], aweights=table["w"][:-5], bias=True)
    np.testing.assert_allclose(covariance[1:], np.diag(design.sd**2)[1:], atol=1e-8)


@every_piece
def test_the_posterior_is_exact(piece):
    assert_exact(fitted(piece), exact(piece))


@pytest.mark.parametrize(
    ("name", "paths"),
    [("bends and products", ("working sets",)), ("bends with student", ("some hard rows", "condensed"))],
    ids=case_id,
)
def test_it_is_exact_down_every_path(monkeypatch, name, paths):
    scaled, table = example(BY_NAME[name])
    with forced(monkeypatch, paths):
        assert_exact(scaled.fit(table[:-NEW], chains=1, draws=900 * EFFORT), exact(BY_NAME[name]))


def test_a_logistic_bend_is_exact():
    """Against importance sampling from the prior. The flat intercept is drawn from a wide normal."""
    rng, size = np.random.default_rng(0), 400_000
    x = rng.normal(size=24)
    y = 1 * (x**2 + rng.logistic(size=24) > 1)
    columns = np.column_stack([(x - x.mean()) / x.std(), bend(x, np.ones(24, bool), np.ones(24)) / np.sqrt(8)])
    inside = rng.random((size, 2)) < [0.5, 0.3]
    scales = np.sqrt(2 * rng.standard_exponential((size, 2))) * inside
    theta, level = scales.repeat([1, 8], axis=1) * rng.standard_normal((size, 9)), rng.normal(0, 1.5, size)
    eta = level[:, None] + theta @ columns.T
    weight = np.exp(np.sum(y * eta - np.logaddexp(0, eta), axis=1) + level**2 / 4.5)
    weight /= weight.sum()
    values = pd.DataFrame({"x": inside[:, 0], "s(x)": inside[:, 1], "first": theta[:, 1] / np.sqrt(8)}, dtype=float)
    mean = weight @ values
    expected = mean, np.sqrt(weight**2 @ (values - mean) ** 2)

    prior = sf.SpikeSlab(sf.Bernoulli(0.5), 1.0, curves=sf.Bernoulli(0.3))
    result = fit("y ~ s(.)", {"x": x, "y": y}, prior=prior, chains=2, draws=2000 * EFFORT)
    assert_agree(inclusion(result), [part[:2] for part in expected])
    assert_agree(chain_mean(pd.DataFrame({"first": draws_of(result)["s(x)"]})), [part[2:] for part in expected])


@pytest.mark.parametrize("name", ["bends", "bends and products"])
def test_the_joint_law_is_kept(name):
    found = departures(BY_NAME[name])
    assert found.empty, f"\n{found.to_string()}"


@pytest.mark.parametrize(("fault", "name"), PLANTED, ids=case_id)
def test_a_planted_error_is_caught(monkeypatch, fault, name):
    with forced(monkeypatch, [], [ERRORS[fault]]):
        assert not departures(BY_NAME[name]).empty


def _fit(formula, table, **options):
    return fit(formula, table, **{"errors": sf.Normal(V), "chains": 1, "draws": 4000 * EFFORT} | options)


@pytest.fixture(scope="module")
def table():
    return example(BY_NAME["bends"])[1][:-NEW][["y", "x1", "x2"]]


def test_bends_without_weight_leave_the_lines(table):
    straight = _fit("y ~ s(.)", table, prior=sf.SpikeSlab(weights={"s(x1)": 0, "s(x2)": 0}))
    assert_same_law(draws_of(_fit("y ~ .", table)), draws_of(straight))


def test_weights_count_identical_rows(table):
    table = table.assign(y=1 * (table["y"] > table["y"].median()), w=1 + np.arange(len(table)) % 4)
    long = table.loc[table.index.repeat(table["w"])].drop(columns="w")
    options = {"errors": None, "draws": 2000 * EFFORT}
    assert_same_law(
        draws_of(_fit("y ~ s(.)", table, weights="w", **options)), draws_of(_fit("y ~ s(.)", long, **options))
    )


def test_the_same_data_written_another_way(table):
    """Units, a sign and an origin, and the order of rows and columns."""
    other = table.assign(x1=-1e-8 * table["x1"], x2=table["x2"] + 1e9)
    results = _fit("y ~ s(.)", table), _fit("y ~ s(.)", other.iloc[::-1, ::-1])
    assert_agree(*map(inclusion, results))

    def curves(result, rows):
        values = result.design.encode(rows).candidates.take(np.arange(len(result.design.candidates)))
        means = result.posterior.theta @ (values - result.design.mean[:, None])
        return (
            pd.DataFrame(means[:, :6]).add_prefix("row ").join(result.draws(["s(x1)", "s(x2)"]).reset_index(drop=True))
        )

    assert_same_law(*map(curves, results, (table, other)))


@every_piece
def test_a_row_alone_or_among_others(piece):
    prediction.test_a_row_alone_or_among_others(piece, "observation")


@every_piece
def test_predictions_are_exact(piece):
    prediction.test_predictions_are_exact(piece)
