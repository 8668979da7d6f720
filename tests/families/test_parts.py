"""The families' small exact parts, against formulas and slow sums."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles.outcomes import efron

from slabfit.data.design.rows import Spells
from slabfit.models.observations.cox.risk_sets import by_row, by_time, covered, denominators, moments, risk_sets
from slabfit.models.observations.link.polya_gamma import draw_polya_gamma


@pytest.mark.parametrize(("b", "z"), [(1, 0), (1, 1.5), (1, -9), (0.3, 0.2), (7, 3), (1, 200)])
def test_polya_gamma_draws_have_the_laplace_transform(b, z):
    rng = np.random.default_rng(0)
    draws = np.array([draw_polya_gamma(float(b), float(z), rng) for _ in range(20_000)])
    for t in np.array([0.1, 1, 5]) / draws.mean():
        exact, found = (np.cosh(z / 2) / np.cosh(np.sqrt(z * z / 4 + t / 2))) ** b, np.exp(-t * draws)
        assert abs(found.mean() - exact) < 4.5 * found.std() / np.sqrt(len(found))


def spells(rng, n):
    start = np.where(rng.random(n) < 0.5, -np.inf, rng.integers(0, 9, n))
    return Spells(start, np.maximum(start, 0) + rng.integers(1, 9, n), rng.integers(0, 3, n)), rng.random(n) < 0.7


@given(st.integers(0, 1000), st.integers(1, 40))
def test_sums_over_risk_sets_keep_small_values_beside_huge_ones(seed, n):
    rng = np.random.default_rng(seed)
    own, events = spells(rng, n)
    times = np.unique(moments(own.stratum, own.stop))
    covers = (own.stratum == times.real[:, None]) & (own.start < times.imag[:, None])
    covers &= np.where(events, times.imag[:, None] < own.stop, times.imag[:, None] <= own.stop)
    ranges, rows, steps = (
        covered(times, own, events),
        np.exp(rng.normal(0, 50, n)),
        np.exp(rng.normal(0, 50, len(times))),
    )
    np.testing.assert_allclose(by_time(ranges, rows), covers @ rows, rtol=1e-12)
    np.testing.assert_allclose(by_row(ranges, steps), steps @ covers, rtol=1e-12)


def test_the_denominators_are_efrons():
    rng = np.random.default_rng(1)
    (own, events), eta = spells(rng, 60), rng.standard_normal(60)
    sets = risk_sets(np.unique(moments(own.stratum, own.stop)[events]), own, events, np.ones(60))
    others, tied = denominators(sets, np.exp(eta))
    logs = [np.log(a + (1 - k / d) * b) for a, b, d in zip(others, tied, sets.deaths, strict=True) for k in range(d)]
    assert sets.deaths.max() > 2
    assert eta @ events - sum(logs) == pytest.approx(efron(eta[None], own.start, own.stop, events, own.stratum)[0])
