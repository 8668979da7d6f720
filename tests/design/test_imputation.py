import numpy as np
import pandas as pd
import pytest

import slabfit as sf
from slabfit.data.design import imputation
from slabfit.data.design.design import build_design


def with_gaps(seed, n, effect, p=30):
    """x0 has the effect and lacks a fifth of its cells; x1 has none, and is correlated 0.9 with x0."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p))
    x[:, 1] = 0.9 * x[:, 0] + np.sqrt(0.19) * x[:, 1]
    data = {"y": effect * x[:, 0] + rng.normal(size=n)}
    x[rng.random(n) < 0.2, 0] = np.nan
    return data, x


@pytest.mark.parametrize(("n", "effect"), [(150, 1.0), (500, 3.0), (2000, 10.0)])
def test_a_null_neighbour_is_not_selected(n, effect):
    for seed in range(3):
        data, x = with_gaps(seed, n, effect)
        pip = sf.fit("y ~ .", data, candidates=x, seed=seed, threads=1).pip
        assert pip["x0"] > 0.5 > pip["x1"]


def test_the_column_mean_would_select_the_neighbour():
    data, x = with_gaps(0, 500, 3.0)
    x[:, 0] = np.nan_to_num(x[:, 0], nan=np.nanmean(x[:, 0]))
    assert sf.fit("y ~ .", data, candidates=x, seed=0, threads=1).pip["x1"] > 0.99


def test_a_cell_gets_the_least_squares_prediction_and_the_input_keeps_its_gaps():
    data, x = with_gaps(1, 400, 1.0, p=2)
    empty = np.isnan(x[:, 0])
    design = build_design("y ~ .", data, candidates=x)
    expected = np.where(empty, np.polyval(np.polyfit(x[~empty, 1], x[~empty, 0], 1), x[:, 1]), x[:, 0])
    np.testing.assert_allclose(design.rows.candidates.take([0])[0], expected, atol=1e-4)
    np.testing.assert_allclose([design.mean[0], design.sd[0]], [expected.mean(), expected.std()], atol=1e-5)
    assert np.isnan(x[empty, 0]).all()
    assert f"Imputed {empty.sum()} empty cells in 1 candidate" in design.notes[0]


def test_gaps_in_every_column_with_a_bounded_search(monkeypatch):
    monkeypatch.setattr(imputation, "_SEARCH_BUDGET", 0)
    rng = np.random.default_rng(2)
    truth = np.repeat(rng.integers(0, 3, (300, 200)), 5, axis=1).astype(np.float32)
    x = np.where(rng.random(truth.shape) < 0.03, np.nan, truth)
    design = build_design("y ~ .", {"y": rng.normal(size=300)}, candidates=x)
    filled = design.rows.candidates.take(np.arange(1000)).T
    np.testing.assert_allclose(filled, truth, atol=1e-4)
    vectors = rng.normal(size=(2, 300))
    np.testing.assert_allclose(
        design.rows.candidates.products(vectors, 0, 1000, design.mean), vectors @ (filled - design.mean)
    )
    np.testing.assert_allclose(design.encode(None, x[7:8]).candidates.take(np.arange(1000)).T, filled[7:8])


def test_a_new_gap_in_a_complete_column_and_an_absent_neighbour():
    data, x = with_gaps(3, 400, 1.0, p=2)
    design = build_design("y ~ .", pd.DataFrame({**data, "a": x[:, 0], "b": x[:, 1]}).dropna())
    kept = x[~np.isnan(x[:, 0])]
    expected = np.polyval(np.polyfit(kept[:, 0], kept[:, 1], 1), 2.0)
    assert design.encode({"a": [2.0], "b": [None]}).candidates.take([1]).item() == pytest.approx(expected, 1e-4)
    alone = design.encode({"b": [None]}, needed=np.array([1]))
    assert alone.candidates.take([1]).item() == pytest.approx(design.mean[1])


def test_dropping_and_refusing():
    data, x = with_gaps(4, 100, 1.0)
    empty = np.isnan(x[:, 0])
    design = build_design("y ~ .", data, candidates=x, missing="drop")
    assert design.rows.index.tolist() == np.flatnonzero(~empty).tolist()
    assert design.notes == (f"Left out {empty.sum()} rows with an empty candidate (x0).",)
    message = f"'x0' is empty in row {empty.argmax()}"
    with pytest.raises(sf.InputError, match=message):
        build_design("y ~ .", data, candidates=x, missing="raise")
    with pytest.raises(sf.InputError, match=message):
        design.encode(None, x)
