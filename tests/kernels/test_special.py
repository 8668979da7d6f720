"""The fast formulas against quadrature, SciPy and plain linear algebra."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats
from scipy.special import erfcx, log_ndtr

from slabfit.kernels import weights
from slabfit.kernels.special import (
    draw_coefficient,
    draw_slab_precision,
    draw_variance,
    erfcx_pair,
    exp_negative,
    log_positive,
)
from slabfit.kernels.support import absorb, release

LEVEL = 1e-4


def test_polynomials_match_the_library_functions():
    x = np.append(0.0, np.geomspace(1e-6, 1e12, 400))
    np.testing.assert_allclose([erfcx_pair(v, 2 * v) for v in x], np.column_stack((erfcx(x), erfcx(2 * x))), rtol=1e-9)
    x = -np.append(0.0, np.geomspace(1e-6, 600, 400))
    np.testing.assert_allclose([exp_negative(v) for v in x], np.exp(x), rtol=1e-9)
    x = np.append(np.geomspace(1e-300, 1e300, 401), np.linspace(0.5, 2, 101))
    np.testing.assert_allclose([log_positive(v) for v in x], np.log(x), rtol=1e-13, atol=1e-13)


@pytest.mark.parametrize("rate", [0.01, 1.0, 50.0])
@pytest.mark.parametrize("largest", [3.0, 25.0])
def test_bayes_factors_match_the_normal_tail_formula(rate, largest):
    d = np.geomspace(0.05, 1e6, 37)
    b = np.linspace(-largest, largest, 37) * np.sqrt(d)
    sides = [(rate - s * b) ** 2 / (2 * d) + log_ndtr((s * b - rate) / np.sqrt(d)) for s in (1, -1)]
    expected = np.log(rate / 2 * np.sqrt(2 * np.pi / d)) + np.logaddexp(*sides)
    out, tilt = np.empty(37), np.linspace(1, 2, 37)
    total, shift = weights.bayes_factors(b, d, rate, tilt, out)
    np.testing.assert_allclose(np.log(out / tilt) + shift, expected, atol=1e-7)
    assert total == pytest.approx(out.sum())


@pytest.mark.parametrize("z", [12.0, 30.0, 1e9, 1e12])
def test_a_sure_member_sheds_only_rivals_that_do_not_matter(z):
    b = np.append([z, z - 0.5, z - 1.5], np.linspace(-3, 3, 30))
    vectors, members = np.zeros((weights.ROWS, len(b))), np.zeros(1, np.int64)
    vectors[weights.B], vectors[[weights.D, weights.TILT, weights.OPEN]] = b, 1.0
    vectors[weights.OPEN, 0] = 0.0
    weights.weigh_base(0, 1, members, vectors, np.zeros((1, len(b))), np.eye(1), np.zeros(1), len(b), 1.0, 1.0, b[:2])
    found, full = vectors[weights.WEIGHT], np.empty(len(b))
    weights.bayes_factors(b.copy(), np.ones(len(b)), 1.0, np.ones(len(b)), full)
    assert np.count_nonzero(found) <= 3
    np.testing.assert_allclose(found / found.sum(), full / full.sum(), atol=1e-10)


def test_rank_one_updates_match_a_fresh_solve():
    rng = np.random.default_rng(0)
    x, y, precision = rng.normal(size=(9, 30)), rng.normal(size=30), rng.uniform(0.5, 2, 9)
    gram, block, members = x @ x.T, np.arange(9), np.zeros(9, np.int64)
    vectors, a, c, mu = np.zeros((weights.ROWS, 9)), np.zeros((9, 9)), np.zeros((9, 9)), np.zeros(9)
    vectors[weights.B], vectors[weights.D] = x @ y, gram.diagonal()
    for size, k in enumerate([4, 1, 7, 2, 0]):
        absorb(k, precision[k], size, members, block, gram[k], 1.0, vectors, a, c, mu)
    release(1, 5, members, 9, vectors, a, c, mu)
    inside = members[:4]
    assert sorted(inside) == [0, 2, 4, 7]
    fresh = np.linalg.inv(gram[np.ix_(inside, inside)] + np.diag(precision[inside]))
    np.testing.assert_allclose(c[:4, :4], fresh, atol=1e-12)
    np.testing.assert_allclose(a[:4], fresh @ gram[inside], atol=1e-10)
    np.testing.assert_allclose(vectors[weights.B], x @ y - gram[:, inside] @ fresh @ x[inside] @ y, atol=1e-10)
    np.testing.assert_allclose(vectors[weights.D], np.diag(gram - gram[:, inside] @ fresh @ gram[inside]), atol=1e-10)


def test_symmetric_ratios_match_sums_over_sets():
    w = np.array([0.1, 5.0, 1.0, 1e-6, 30.0])
    sums = np.array([sum(map(math.prod, itertools.combinations(w, s))) for s in range(6)])
    np.testing.assert_allclose(weights.symmetric_ratios(w, 5), sums[1:] / sums[:-1])


def follows(draws, grid, log_density):
    """The p-value of the draws against a density known on a fine grid."""
    height = np.exp(log_density - log_density.max())
    cdf = np.append(0, np.cumsum(height[1:] + height[:-1]))
    return stats.kstest(draws, lambda x: np.interp(x, grid, cdf / cdf[-1])).pvalue


@pytest.mark.parametrize(("b", "d", "rate"), [(0.3, 1.0, 1.0), (-9.0, 4.0, 0.5), (1.0, 1e-9, 3.0), (2.0, 1.0, 2.0)])
def test_coefficient_draws(b, d, rate):
    rng, x = np.random.default_rng(0), np.linspace(-12, 12, 100_001)
    draws = [draw_coefficient(b, d, rate, rng) for _ in range(10_000)]
    assert follows(draws, x, b * x - d * x**2 / 2 - rate * np.abs(x)) > LEVEL


@pytest.mark.parametrize("theta", [1e-4, 0.5, -40.0])
def test_slab_precision_draws(theta):
    rng = np.random.default_rng(0)
    draws = [draw_slab_precision(theta, 2.0, rng) for _ in range(10_000)]
    assert stats.kstest(draws, stats.invgauss(2 / abs(theta) / 4, scale=4).cdf).pvalue > LEVEL


@pytest.mark.parametrize(
    ("shape", "rate", "scale", "floor"),
    [
        (-20, 2, 15, 1e-9),
        (0.5, 1, 0, 1e-30),
        (-3, 0, 2, 1e-9),
        (-20, 2, 0, 1e-3),
        (1, 2, 0.1, 0.7),
        (0, 1, 1, 1e-9),
    ],
)
def test_variance_draws(shape, rate, scale, floor):
    rng, x = np.random.default_rng(0), np.linspace(math.log(floor), 8, 200_001)
    draws = np.log([draw_variance(float(shape), float(rate), float(scale), floor, rng) for _ in range(10_000)])
    assert follows(draws, x, shape * x - rate * np.exp(x) - scale * np.exp(-x)) > LEVEL
