"""The fast formulas against quadrature, SciPy and plain linear algebra."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats
from scipy.special import erfcx, log_ndtr

from slabfit import SpikeSlab
from slabfit.jit.kernels.special import (
    draw_coefficient,
    draw_slab_precision,
    draw_variance,
    erfcx_pair,
    exp_negative,
    log_positive,
)
from slabfit.sampler.selection.conditional import WEIGHT, B, Conditional, D
from slabfit.sampler.selection.laplace import bayes_factors
from slabfit.sampler.selection.slab import Slab, symmetric_ratios
from slabfit.sampler.selection.support import Part, Support
from slabfit.sampler.selection.wide import WideConditional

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
    total, shift = bayes_factors(b, d, rate, tilt, out)
    np.testing.assert_allclose(np.log(out / tilt) + shift, expected, atol=1e-7)
    assert total == pytest.approx(out.sum())


def standing(gram, xy, theta, starts=None):
    """A conditional that has begun at `theta`, under a rate of 1."""
    units = len(xy) if starts is None else len(starts) - 1
    support = Support(Slab(SpikeSlab(rate=1.0), np.ones((1, units)), 10, 10, starts))
    support.set(np.arange(len(xy)), theta)
    (part := Part(support, np.ones(units))).borrow(np.arange(units))
    part.xx, part.xy = gram, xy
    state = Conditional(part, 1.0) if starts is None else WideConditional(part, 1.0, np.zeros(units))
    state.reserve(len(xy))
    state.block, state.width = np.arange(len(xy)), len(xy)
    state.begin(np.random.default_rng(0))
    return state


def test_rank_one_updates_match_a_fresh_solve():
    rng = np.random.default_rng(0)
    x, y, precision = rng.normal(size=(9, 30)), rng.normal(size=30), rng.uniform(0.5, 2, 9)
    state = standing(gram := x @ x.T, x @ y, np.zeros(9))
    for k in [4, 1, 7, 2, 0]:
        state.absorb(k, precision[k])
    state.release(1)
    inside, vectors = state.members[:4], state.vectors[:, :9]
    assert sorted(inside) == [0, 2, 4, 7]
    fresh = np.linalg.inv(gram[np.ix_(inside, inside)] + np.diag(precision[inside]))
    np.testing.assert_allclose(state.c[:4, :4], fresh, atol=1e-12)
    np.testing.assert_allclose(state.a[:4, :9], fresh @ gram[inside], atol=1e-10)
    np.testing.assert_allclose(vectors[B], x @ y - gram[:, inside] @ fresh @ x[inside] @ y, atol=1e-10)
    np.testing.assert_allclose(vectors[D], np.diag(gram - gram[:, inside] @ fresh @ gram[inside]), atol=1e-10)


def test_wide_units_get_the_gaussian_bayes_factors_of_their_variances():
    """From every base, as units come and go: blocks are updated, and the factors of the widest are kept."""
    rng, starts = np.random.default_rng(0), np.array([0, 3, 4, 8, 10, 11, 16])
    x, y, unit = rng.normal(size=(16, 30)), rng.normal(size=30), np.repeat(np.arange(6), np.diff(starts))
    state = standing(x @ x.T, x @ y, 0.3 * np.isin(unit, [0, 1, 3]), starts)

    def evidence(units):
        own = np.isin(unit, units)
        return stats.multivariate_normal.logpdf(y, cov=np.eye(30) + x[own].T / state._precision[own] @ x[own])

    for changing in [4, 0, 5, 1, 2, 5, 4, 0]:
        members = state.chosen[: state.count].tolist()
        for drop in range(-1, len(members)):
            state.weigh(drop)
            base = [k for place, k in enumerate(members) if place != drop]
            wide = [k for k in (0, 2, 3, 5) if k not in base]
            found = np.log(state.vectors[WEIGHT, wide] / state.own * state.base_weight(len(base), 0.0))
            np.testing.assert_allclose(found, [evidence([*base, k]) - evidence(base) for k in wide], atol=1e-9)
            assert not state.vectors[WEIGHT, base].any()
        if changing in members:
            state.leave(members.index(changing))
        else:
            state.enter(changing, rng)


def test_symmetric_ratios_match_sums_over_sets():
    w = np.array([0.1, 5.0, 1.0, 1e-6, 30.0])
    sums = np.array([sum(map(math.prod, itertools.combinations(w, s))) for s in range(6)])
    np.testing.assert_allclose(symmetric_ratios(w, 5), sums[1:] / sums[:-1])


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
        (0, 0.5, 1e-16, 1e-30),
        (0, 0.5, 0, 1e-9),
        (0.02, 2, 0, 1e-30),
    ],
)
def test_variance_draws(shape, rate, scale, floor):
    rng, x = np.random.default_rng(0), np.linspace(math.log(floor), 8, 200_001)
    draws = np.log([draw_variance(float(shape), float(rate), float(scale), floor, rng) for _ in range(10_000)])
    assert follows(draws, x, shape * x - rate * np.exp(x) - scale * np.exp(-x)) > LEVEL
