"""Cutting up a large working set."""

from types import SimpleNamespace

import numpy as np

from slabfit.sampler.adapt.plan import find_leaders
from slabfit.sampler.moves.visits import Order


def test_columns_follow_the_likeliest_one_that_they_are_close_to():
    correlation = np.eye(6)
    for j, k, value in [(0, 4, 0.9), (4, 5, -0.7), (1, 5, 0.95), (2, 3, 0.99)]:
        correlation[j, k] = correlation[k, j] = value
    columns = SimpleNamespace(shape=(10, 6), correlations=lambda wanted: correlation[wanted])
    guess = np.array([[0.3, 0.2, 0.01, 0, 0, 0], [0, 0, 0, 0.01, 0.5, 0]]).ravel()
    assert find_leaders(columns, guess, 6).tolist() == [4, 1, 2, 3, 4, 4]


def test_every_order_keeps_a_leader_with_its_columns():
    order, rng, seen = Order(np.array([4, 1, 2, 3, 4, 4])), np.random.default_rng(0), set()
    for _ in range(100):
        order.draw(np.arange(12), rng)
        assert sorted(order.places) == list(range(12))
        turned = np.roll(order.places, -order.places.tolist().index(6))
        assert turned[:3].tolist() == [6, 10, 11]
        seen.add(tuple(turned))
    assert len(seen) > 4
