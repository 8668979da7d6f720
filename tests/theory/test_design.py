import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls
from scipy.sparse import csr_array

import slabfit as sf


def brute_force(x, s):
    """For each support and signs, the nearest point to zero in the hull of the signed columns."""
    first = second = np.inf
    for k in range(1, s + 1):
        for support in itertools.combinations(range(x.shape[1]), k):
            columns = x[:, support]
            second = min(second, np.linalg.svd(columns, compute_uv=False)[-1])
            for signs in itertools.product((1, -1), repeat=k):
                weights = nnls(np.vstack((columns * signs, np.ones(k))), np.eye(len(x) + 1)[-1])[0]
                first = min(first, np.sqrt(k) * np.linalg.norm(columns * signs @ weights) / weights.sum())
    return np.array([first, second]) / np.linalg.norm(x, axis=0).max()


@pytest.mark.parametrize("seed", range(12))
def test_enumeration_is_brute_force_and_the_bounds_bracket_it(seed):
    rng = np.random.default_rng(seed)
    n, s = (5, 12, 200)[seed % 3], 1 + seed // 3
    x = (rng.standard_normal((n, 7)) + seed % 2 * rng.standard_normal((n, 1))) * rng.uniform(0.7, 1.3, 7)
    expected, found = brute_force(x, s), sf.theory.compatibility(x, s)
    assert found.exact and [found.phi1, found.phi2] == pytest.approx(expected, rel=1e-8)
    bounded = sf.theory.compatibility(x, s, bounds=True)
    for value, (lower, upper) in zip(expected, (bounded.phi1_bounds, bounded.phi2_bounds), strict=True):
        assert lower - 1e-9 <= value <= upper + 1e-9
        assert n < 200 or upper - lower < 0.25


def test_a_large_design_gets_labelled_bounds():
    x = np.random.default_rng(0).standard_normal((400, 600))
    found = sf.theory.compatibility(x, 4)
    assert not found.exact and 0 < found.phi2.lower < found.phi2.upper <= found.phi1.upper < 1
    assert "Bounds(lower=" in repr(found)
    x[:, 599] = -3 * x[:, 7]
    assert sf.theory.compatibility(x, 4).phi1 == 0


def test_edges_and_forms():
    x = np.random.default_rng(1).standard_normal((6, 9))
    assert sf.theory.compatibility(np.eye(4), 99).phi1 == pytest.approx(1)
    assert sf.theory.compatibility(x, 7).phi2 == 0
    assert sf.theory.compatibility(np.column_stack((x, x[:, 0] + x[:, 1])), 3).phi1 == 0
    for same in (pd.DataFrame(x), csr_array(x), x.tolist(), x * 1e200):
        assert sf.theory.compatibility(same, 2).phi1 == pytest.approx(sf.theory.compatibility(x, 2).phi1)


@pytest.mark.parametrize(
    ("x", "s", "message"),
    [
        (np.eye(3), 0, "s must be"),
        ([1, 2], 1, "rows and columns"),
        ([[1, "a"]], 1, "matrix of numbers"),
        ([[1, np.nan]], 1, "row 0, column 1"),
        (np.zeros((2, 2)), 1, "all zeros"),
    ],
)
def test_refusals(x, s, message):
    with pytest.raises(sf.InputError, match=message):
        sf.theory.compatibility(x, s)
