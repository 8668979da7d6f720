"""Awkward numbers: each gives the right answer, or a refusal that names the cause."""

import numpy as np
import pandas as pd
import pytest
from proofs.harness import assert_agree, assert_same_pip, fit, inclusion
from scipy import sparse

import slabfit as sf


def regression(n=50, p=6, effects=(1.0, 0.35), seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.standard_normal((n, p))).add_prefix("x")
    signal = table.iloc[:, : len(effects)].to_numpy() @ np.array(effects)
    return pd.concat([table, pd.Series(signal + rng.standard_normal(n), name="y")], axis=1)


def assert_finite(result):
    assert result.pip.between(0, 1).all()
    assert np.isfinite(result.coef[["mean", "sd", "lower", "upper"]]).all(axis=None)
    assert np.isfinite(result.nuisance[["mean", "sd"]]).all(axis=None)
    assert "nan" not in str(result.summary()).lower().split()


def assert_rest_unchanged(result, plain):
    assert_agree([part[plain.pip.index] for part in inclusion(result)], inclusion(plain), floor=1e-3)


@pytest.fixture(scope="module")
def plain():
    return fit("y ~ .", regression())


def test_a_constant_candidate_has_probability_zero_and_no_effect(plain):
    result = fit("y ~ .", regression().assign(flat=0.1))
    assert result.pip["flat"] == 0
    assert "constant" in str(result.summary())
    assert_rest_unchanged(result, plain)


def test_a_candidate_made_constant_by_dropped_rows(plain):
    table = regression().assign(flat=0.1)
    table.loc[50] = {**table.loc[0], "y": np.nan, "flat": 7.0}
    result = fit("y ~ .", table)
    assert result.pip["flat"] == 0
    assert "constant" in str(result.summary())
    assert_rest_unchanged(result, plain)


def test_identical_candidates_share_the_probability_and_one_credible_set():
    table = regression()
    result = fit("y ~ .", table.assign(twin=table["x0"]))
    assert abs(result.pip["x0"] - result.pip["twin"]) < 5 * result.pip_mcse[["x0", "twin"]].sum()
    assert ["twin", "x0"] in [sorted(members) for members in result.credible_sets()["members"]]


def test_a_candidate_that_repeats_a_named_term_is_left_out():
    table = regression().rename(columns={"x0": "age"})
    result = fit("y ~ . + age", table.assign(months=12 * table["age"] + 5))
    assert result.pip.get("months", 0) == 0
    assert "months" in str(result.summary())
    assert_rest_unchanged(result, fit("y ~ . + age", table))


def test_collinear_named_terms_are_refused():
    table = regression()
    with pytest.raises(sf.InputError, match="total"):
        fit("y ~ . + x0 + x1 + total", table.assign(total=table["x0"] + 2 * table["x1"]))


def test_more_named_terms_than_rows_are_refused():
    with pytest.raises(sf.InputError, match="rows"):
        fit("y ~ . + x0 + x1 + x2 + x3 + x4", regression(n=4))


@pytest.mark.parametrize("column", ["y", "x0", "x1", "x5"])
@pytest.mark.parametrize(("unit", "origin"), [(1e-8, 0), (1e8, 0), (1, 1e9)])
def test_units_and_origins_do_not_matter(column, unit, origin):
    table = regression()
    moved = table.assign(**{column: table[column] * unit + origin})
    assert_same_pip(fit("y ~ . + x5", moved), fit("y ~ . + x5", table))


def test_a_named_term_that_explains_nearly_everything_changes_nothing():
    table = regression()
    swamped = table.assign(y=table["y"] + 1e3 * table["x5"])
    assert_same_pip(fit("y ~ . + x5", swamped), fit("y ~ . + x5", table))


def test_the_order_of_rows_and_columns_does_not_matter(plain):
    assert_same_pip(fit("y ~ .", regression().iloc[::-1, ::-1]), plain)


@pytest.mark.parametrize(("n", "p"), [(30, 1), (30, 0), (3, 1), (3, 6), (3, 400), (2, 2), (1, 2)])
def test_tiny_problems_are_fitted_or_refused(n, p):
    table = regression(n, p, effects=[1.0][:p])
    try:
        result = fit("y ~ .", table)
    except sf.InputError as refusal:
        assert n <= 3 or p == 0
        assert "row" in str(refusal) or "candidate" in str(refusal)
    else:
        assert_finite(result)
        assert np.isfinite(result.predict(table)).all(axis=None)


def test_a_constant_response_is_refused():
    with pytest.raises(sf.InputError, match=r"constant|same value"):
        fit("y ~ .", regression().assign(y=0.1))


@pytest.mark.parametrize("column", ["y", "x1", "x5"])
def test_an_infinite_value_is_refused(column):
    table = regression()
    table.loc[7, column] = -np.inf
    with pytest.raises(sf.InputError, match=column):
        fit("y ~ . + x5", table)


@pytest.mark.parametrize("errors", [None, sf.AR1(), sf.StudentT(), sf.SymmetricMixture()], ids=repr)
@pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")
def test_an_exact_combination_is_found(errors):
    table = regression(p=300)
    table["y"] = 2 * table["x3"] - table["x77"] + 0.5 * table["x200"] + 4
    result = fit("y ~ .", table, errors=errors, draws=60)
    assert sorted(result.selected()) == ["x200", "x3", "x77"]
    assert result.coef.loc[["x3", "x77", "x200"], "mean"].tolist() == pytest.approx([2, -1, 0.5], abs=1e-3)
    assert_finite(result)


def test_an_exact_combination_converges():
    table = regression(p=300)
    assert fit("y ~ .", table.assign(y=2 * table["x3"] - table["x77"]), max_time=30).converged


def test_pure_noise_selects_nothing_and_still_predicts():
    table = regression(n=100, p=600, effects=())
    result = fit("y ~ .", table)
    assert result.selected() == []
    assert result.credible_sets().empty
    assert_finite(result)
    assert (result.predict(table)["mean"] - table["y"].mean()).abs().max() < 0.5


def test_there_is_no_cap_on_the_number_of_effects():
    result = fit("y ~ .", regression(n=600, p=700, effects=[1.0, -1.0] * 75), draws=100, chains=2)
    assert (result.pip.iloc[:150] > 0.5).all()
    assert (result.pip.iloc[150:] > 0.5).sum() <= 5


def _read_only(matrix):
    matrix = matrix.copy()
    matrix.flags.writeable = False
    return matrix


STORAGE = {
    "int8": lambda matrix: matrix.astype(np.int8),
    "bool": lambda matrix: matrix.astype(bool),
    "float32": lambda matrix: matrix.astype(np.float32),
    "nullable": lambda matrix: pd.DataFrame(matrix).add_prefix("x").astype("Int64"),
    "read-only": _read_only,
    "strided": lambda matrix: np.repeat(matrix, 2, axis=1)[:, ::2],
    "fortran": np.asfortranarray,
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
    "coo": sparse.coo_array,
}


@pytest.mark.parametrize("storage", STORAGE)
def test_storage_does_not_matter_and_is_not_modified(storage):
    rng = np.random.default_rng(0)
    matrix = (rng.random((300, 8)) < 0.6).astype(float)
    table = pd.DataFrame({"y": matrix[:, :2] @ [1, 0.25] + rng.standard_normal(300)})
    stored, response = STORAGE[storage](matrix), table.copy()
    result, expected = (fit("y ~ .", table, candidates=candidates) for candidates in (stored, matrix))
    assert_same_pip(result, expected)
    assert result.coef.loc["x0", "mean"] == pytest.approx(expected.coef.loc["x0", "mean"], abs=0.03)
    assert np.array_equal(stored.toarray() if sparse.issparse(stored) else stored, matrix)
    assert table.equals(response)


def test_more_cells_than_a_32_bit_index_can_count():
    n, p, rng = 30_000, 72_000, np.random.default_rng(0)
    assert n * p > 2**31
    rows = np.concatenate([rng.integers(n, size=3 * (p - 1)), np.arange(n - 300, n)])
    columns = np.concatenate([np.repeat(np.arange(p - 1), 3), np.full(300, p - 1)])
    matrix = sparse.csc_array((np.ones(len(rows)), (rows, columns)), shape=(n, p))
    table = {"y": 2.0 * (np.arange(n) >= n - 300) + rng.standard_normal(n)}
    result = fit("y ~ .", table, candidates=matrix, draws=16, chains=1)
    assert result.pip.idxmax() == f"x{p - 1}"
    assert result.coef.loc[f"x{p - 1}", "mean"] == pytest.approx(2, abs=0.3)


def test_rows_of_zero_weight_are_left_out(plain):
    table = pd.concat([regression().assign(wt=1.0), 50 * regression(seed=1).assign(wt=0.0)], ignore_index=True)
    result = fit("y ~ .", table, weights="wt")
    assert len(result.fitted()) == 50
    assert_same_pip(result, plain)


def test_negative_weights_are_refused():
    with pytest.raises(sf.InputError, match="wt"):
        fit("y ~ .", regression().assign(wt=np.linspace(-0.1, 2, 50)), weights="wt")


def test_a_job_too_large_for_memory_is_refused_with_the_estimate():
    with pytest.raises(sf.InputError, match=r"\d [GTP]i?B"):
        fit("y ~ .", regression(), draws=10**12)


def test_a_smooth_of_few_distinct_values_is_refused_or_said_to_be_reduced():
    table = regression().assign(dose=np.arange(50) % 3)
    try:
        said = str(fit("y ~ . + s(dose, df=10)", table, draws=50).summary())
    except sf.InputError as refusal:
        said = str(refusal)
    assert "dose" in said
    assert "distinct" in said


@pytest.mark.parametrize("errors", [sf.SymmetricMixture(), sf.StudentT()], ids=repr)
def test_one_response_a_million_times_too_large_is_shrugged_off(errors):
    table = regression(n=100, p=20, effects=(1.0, -1.0))
    table.loc[3, "y"] *= 1e6
    result = fit("y ~ .", table, errors=errors, draws=200, chains=2)
    assert sorted(result.selected()) == ["x0", "x1"]
    assert result.coef.loc[["x0", "x1"], "mean"].tolist() == pytest.approx([1, -1], abs=0.35)


@pytest.mark.parametrize(
    "errors", [sf.StudentT(), *map(sf.SymmetricMixture, ["location", "location-scale", "student"])], ids=repr
)
def test_many_ties_do_not_collapse_the_variance(errors):
    table = regression(n=100, p=10, effects=(0.3,))
    table["y"] = (table["y"] / 2).round()
    assert (table["y"] == 0).mean() > 0.6
    result = fit("y ~ .", table, errors=errors, draws=200, chains=1)
    assert_finite(result)
    # An intercept known far better than a mean of 100 rounded values can be is the mark of a collapse.
    assert result.coef.loc["Intercept", "sd"] > 0.1 * table["y"].std() / np.sqrt(100)


@pytest.mark.parametrize("kind", ["location", "location-scale", "student"])
def test_a_balanced_binary_predictor_is_not_mistaken_for_two_humps(kind):
    table = regression(n=120, p=20, effects=()).assign(arm=np.arange(120) % 2)
    table["y"] += 8 * table["arm"]
    result = fit("y ~ .", table, errors=sf.SymmetricMixture(kind), draws=30)
    assert (result.draws(["arm"]) > 6).all(axis=None)


def test_measurement_error_restores_the_slope_and_leaves_a_stand_in_out():
    rng, table = np.random.default_rng(0), regression(n=600, p=5, effects=())
    true = 0.6 * table["x0"] + 0.8 * rng.standard_normal(600)
    table = table.assign(w=true + rng.standard_normal(600), y=true + 0.5 * table["y"])
    naive, corrected = fit("y ~ . + w", table), fit("y ~ . + me(w, sd=1)", table, draws=300, chains=1)
    assert naive.coef.loc["w", "upper"] < 0.6
    assert naive.selected() == ["x0"]
    assert corrected.coef.loc["w", "lower"] < 1 < corrected.coef.loc["w", "upper"]
    assert corrected.selected() == []
