"""Groups, text columns and products, before any sampling."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import slabfit as sf
from slabfit.base import limits
from slabfit.data.design.basis import Basis
from slabfit.data.design.design import build_design
from slabfit.data.design.grouping import find_units
from slabfit.data.formula.parse import parse


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(3, 2, (36, 5)), columns=["y", "a", "b", "c", "t"])
    table.insert(2, "f", np.tile(list("pqr"), 12))
    return table.assign(g=np.repeat(list("uvwx"), 9), sex=rng.choice(["F", "M"], 36))


def basis_of(design, groups=None, **options):
    units = find_units(design, sf.SpikeSlab(groups=groups).groups)
    return units, Basis(design, units, **({"standardize": True, "centred": True} | options))


@pytest.mark.parametrize("right", [".^2", ".**2", ".:.", ".*.", ". + .:.", "(. - id)^2", ".^2 - id", "(. + t)^2"])
def test_spellings_of_the_products(right):
    assert parse(f"y ~ {right}").pairs


@pytest.mark.parametrize("right", [".", ". + .", ".*t", "./t", ". + (a + b)^2", ".:t + .:u"])
def test_formulas_without_them(right):
    assert not parse(f"y ~ {right}").pairs


@pytest.mark.parametrize(
    "right", [".^3", ".:.:.", ".:.:t", ".^2 * t", "(.^2)^2", ".^2 - .", ".^2 - a:b", ".^2 - (c + a:b)"]
)
def test_what_cannot_be_done_with_products_is_refused(right):
    with pytest.raises(sf.InputError, match=r"\.\^2"):
        parse(f"y ~ {right}")


def test_products_are_centred_and_named_in_the_order_of_the_input(table):
    design = build_design("y ~ .^2", table, candidates=["b", "f", "a"])
    levels = ["f[p]", "f[q]", "f[r]"]
    assert design.candidates[5:] == (*(f"b:{f}" for f in levels), "b:a", *(f"{f}:a" for f in levels))
    assert list(design.factors) == ["f", "b:f", "f:a"]
    columns = table[["a", "b"]].assign(**{name: table["f"] == name[2] for name in levels}).astype(float)
    centred = columns - columns.mean()
    products = [centred[name.split(":")].prod(axis=1) for name in design.candidates[5:]]
    expected = np.vstack([columns[list(design.candidates[:5])].T, *products])
    np.testing.assert_allclose(design.rows.candidates.take(np.arange(12)[::-1]), expected[::-1], atol=1e-12)
    np.testing.assert_allclose([design.mean, design.sd], [expected.mean(axis=1), expected.std(axis=1)], atol=1e-12)
    np.testing.assert_allclose(design.encode(table[:2]).candidates.take(np.arange(12)), expected[:, :2], atol=1e-12)


def test_a_named_product_is_not_also_a_candidate(table):
    design = build_design("y ~ .^2 + b:a", table[["y", "a", "b", "c"]])
    assert design.candidates == ("a", "b", "c", "a:c", "b:c")


@pytest.mark.parametrize("count", [1, 30])
@pytest.mark.parametrize("centred", [True, False])
def test_every_way_to_read_the_columns_agrees(table, count, centred):
    design, rng = build_design("y ~ .^2 + .:t", table), np.random.default_rng(1)
    basis = basis_of(design, {"far": ["a", "sex", "b:t"], "products": ["a:b", "f:c"]}, centred=centred)[1]
    k, vectors = len(basis.sd), rng.normal(size=(count, 36))
    values = basis.matrix.take(np.arange(k))
    for start, stop in [(0, k), (1, 2), (2, 40), (k - 30, k - 1)]:
        found = basis.matrix.products(vectors, start, stop, np.zeros(stop - start))
        np.testing.assert_allclose(found, vectors @ values[start:stop].T, atol=1e-9)
    np.testing.assert_allclose([basis.offset, basis.sd], [values.mean(axis=1), values.std(axis=1)], atol=1e-9)
    theta = rng.normal(size=(4, k)) * (rng.random((4, k)) < 0.5)
    own = design.rows.candidates.take(np.arange(len(design.sd))) - basis.origin[:, None]
    np.testing.assert_allclose(basis.restore(csr_array(theta)) @ own, theta @ values, atol=1e-9)


@pytest.mark.floors
def test_a_group_and_a_balanced_factor_are_whitened(table):
    table = table.assign(both=table["a"] - 2e6 * table["c"], flat=1.0)
    units, basis = basis_of(build_design("y ~ .", table), {"abc": ["c", "a", "both", "flat"]})
    assert units.names == ("abc", "f", "g", "sex")
    assert np.diff(basis.starts).tolist() == [2, 2, 1, 1, 3, 1, 1]
    for unit in (0, 1, 4):
        values = basis.matrix.take(np.arange(*basis.starts[unit : unit + 2]))
        np.testing.assert_allclose(values @ values.T / 36, np.eye(len(values)), atol=1e-7)


def test_groups_as_a_series_or_a_dict():
    series = pd.Series({"a": 1, "b": 2, "c": 1, "d": None})
    assert sf.SpikeSlab(groups=series) == sf.SpikeSlab(groups={1: ["a", "c"], 2: "b"})


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"one": ["a", "b"], "two": ["b", "c"]}, "'b' is in two groups"),
        (pd.Series(["one", "two"], ["a", "a"]), "'a' is in two groups"),
        ({"one": ["a"], "two": ["A"]}, "'a' is in two groups"),
        ({"one": ["f"], "two": ["f[p]"]}, "in two groups"),
        ({"one": ["a", "sexx"]}, "'sexx', which is not a candidate. Did you mean 'sex'"),
        ({"one": ["a", "t"]}, "uses it by name"),
        ({"one": ["f[p]", "f[q]"]}, "split the levels of 'f'"),
        ({"one": ["a", "b:c"]}, "size prior of their own"),
        ({"a": ["b", "c"]}, "name of a candidate that is not in it"),
        ({"one": []}, "has no columns"),
        (["a", "b"], "must be a dict"),
    ],
)
def test_groups_that_cannot_be_used_are_refused(table, groups, message):
    with pytest.raises(sf.InputError, match=message):
        basis_of(build_design("y ~ .^2 + t", table), groups)


def test_the_limits(table, monkeypatch):
    with pytest.raises(sf.InputError, match="limit of 3,000"):
        build_design("y ~ .^2", table[["y"]], candidates=np.random.default_rng(0).random((36, 3001)))
    monkeypatch.setattr(limits, "UNIT_WIDTH", 5)
    with pytest.raises(sf.InputError, match="'f:g' has 6 independent columns"):
        basis_of(build_design("y ~ .^2", table))
