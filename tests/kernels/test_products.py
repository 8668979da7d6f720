"""The hand-tiled products and the covariance kernels against NumPy and SciPy."""

import numpy as np
import pytest
from scipy import stats

from slabfit.jit.kernels.products import add_products
from slabfit.jit.kernels.weighted import PANEL, products_with, weighted_products
from slabfit.jit.kernels.wishart import complete, draw_inverse_wishart, factor_patterns

COVARIANCE = np.array([[2.0, 0.9, -0.4], [0.9, 1.0, 0.1], [-0.4, 0.1, 0.5]])


@pytest.mark.parametrize(("m", "n"), [(0, 5), (1, 2), (11, 2 * PANEL + 3)])
def test_weighted_products(m, n):
    rng = np.random.default_rng(0)
    vectors, source, response = rng.normal(size=(7, n)), rng.integers(7, size=m), rng.integers(3, size=m)
    across = rng.normal(size=(4, 4, n))
    weighted_products(
        vectors, source, response, across := across + across.transpose(1, 0, 2), found := np.empty((m, m))
    )
    expected = (vectors[source, None] * across[response[:, None], response] * vectors[source]).sum(axis=2)
    np.testing.assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize(("m", "q"), [(0, 1), (5, 0), (11, 1), (11, 7)])
def test_products_with_other_columns(m, q):
    rng = np.random.default_rng(0)
    vectors, source, response = rng.normal(size=(7, 21)), rng.integers(7, size=m), rng.integers(3, size=m)
    across, others = rng.normal(size=(4, 4, 21)), rng.normal(size=(q, 21))
    products_with(vectors, source, response, across, others, found := np.empty((4 * q, m)))
    expected = (vectors[source, None] * across[response]) @ others.T
    np.testing.assert_allclose(found.T.reshape(m, 4, q), expected, atol=1e-10)


@pytest.mark.parametrize(("m", "k", "n"), [(0, 2, 3), (3, 2, 0), (1, 1, 1), (9, 7, 2500)])
def test_plain_products(m, k, n):
    a, b = np.split(np.random.default_rng(0).normal(size=(m + k, n)), [m])
    for other in (a, b):
        add_products(a, other, other is a, -2.0, found := np.ones((m, len(other))))
        np.testing.assert_allclose(found, 1 - 2 * a @ other.T, atol=1e-9)


def test_each_pattern_gets_the_precision_of_its_observed_part():
    masks = np.array([[1, 1, 1], [1, 0, 1], [0, 0, 0]], dtype=bool)
    _, _, precisions, log_dets = factor_patterns(COVARIANCE, masks)
    for mask, precision, log_det in zip(masks, precisions, log_dets, strict=True):
        expected = np.zeros((3, 3))
        expected[np.ix_(mask, mask)] = np.linalg.inv(COVARIANCE[np.ix_(mask, mask)])
        np.testing.assert_allclose(precision, expected, atol=1e-12)
        assert log_det.sum() == pytest.approx(-np.linalg.slogdet(COVARIANCE[np.ix_(mask, mask)])[1])


def test_completed_vectors_have_the_whole_covariance():
    rng, count = np.random.default_rng(0), 40_000
    observed = rng.random((count, 3)) < 0.5
    values = np.where(observed, rng.multivariate_normal(np.zeros(3), COVARIANCE, count), 99.0)
    whole = complete(values.T.copy(), observed, np.linalg.inv(COVARIANCE), rng)
    np.testing.assert_array_equal(whole.T[observed], values[observed])
    error = np.sqrt((COVARIANCE**2 + np.outer(COVARIANCE.diagonal(), COVARIANCE.diagonal())) / count)
    assert np.all(np.abs(whole @ whole.T / count - COVARIANCE) < 4.5 * error)


def test_inverse_wishart_draws():
    rng = np.random.default_rng(0)
    found = np.array([draw_inverse_wishart(5.5, COVARIANCE, rng) for _ in range(5000)])
    expected = stats.invwishart(5.5, COVARIANCE).rvs(5000, random_state=rng)
    for j, k in zip(*np.triu_indices(3), strict=True):
        assert stats.ks_2samp(found[:, j, k], expected[:, j, k]).pvalue > 1e-4
