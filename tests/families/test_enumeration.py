"""Proof 1 for the families: a fit agrees with importance sampling over every support."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from oracles.outcomes import Regression
from proofs.harness import EFFORT, assert_agree, chain_mean, draws_of, features, inclusion
from proofs.paths import case_id, forced

from families.examples import CANDIDATES, EXAMPLES, ORDINAL, RATE, Q


def weighted_mean(frame, weights):
    mean = weights @ frame
    return mean, np.sqrt(weights**2 @ (frame - mean) ** 2)


def _separated(table):
    return table[:16].assign(y=lambda t: 1 * (t["x0"] > 0.3))


def _carriers_without_events(table):
    return table.assign(y=table["y"] * (table["x2"] == 0))


def _far_value(table):
    return table.assign(x1=table["x1"].where(table.index != 5, 40.0))


POOR = {
    "separated": ("binomial", _separated),
    "separated levels": ("ordinal", lambda table: table[:16].assign(y=lambda t: 1 + t["x0"].rank().astype(int) // 5)),
    "levels without rows": ("ordinal", lambda table: table.assign(y=table["y"].replace({2: 1, 4: 3}))),
    **{f"{name}, carriers without events": (name, _carriers_without_events) for name in ["binomial", "poisson", "cox"]},
    **{f"{name}, a far value": (name, _far_value) for name in ["binomial", "poisson", "cox"]},
}
"""Changes to an example's table that no quadratic can follow."""
FORCED = [
    ("binomial", ["no hard rows", "condensed", "only proposals"]),
    ("rare events", ["some hard rows", "condensed", "rare flips"]),
    ("trials in groups", ["some hard rows", "padded"]),
    ("trials in groups", ["all hard rows", "one coordinate"]),
    ("poisson", ["some hard rows", "padded", "all rows", "working sets"]),
    ("poisson", ["all hard rows", "parts"]),
    ("poisson in groups", ["no hard rows", "pairs"]),
    ("negative binomial", ["some hard rows", "condensed", "parts", "only proposals"]),
    ("negative binomial", ["set aside", "stretch"]),
    ("cox", ["some hard rows", "column flips"]),
    ("cox with spells", ["no hard rows", "only proposals"]),
    ("ordinal", ["some hard rows", "padded", "only proposals"]),
    ("ordinal", ["all hard rows", "working sets"]),
    ("separated", ["some hard rows", "padded", "stretch"]),
    ("poisson, carriers without events", ["no hard rows", "rare flips"]),
]


@cache
def _oracle(name):
    """The example, its table, and weighted draws from its posterior."""
    base, change = POOR.get(name, (name, lambda table: table))
    example = (EXAMPLES | ORDINAL)[base]
    table = change(example.table())
    oracle = Regression(example.family, table, CANDIDATES, Q, RATE)
    expected, weights = oracle.posterior(4000 * EFFORT, np.random.default_rng(0))
    assert 1 / np.sum(weights**2) > 500
    return example, table, expected, weights


@pytest.mark.parametrize(("name", "paths"), [*((name, []) for name in EXAMPLES | ORDINAL | POOR), *FORCED], ids=case_id)
def test_the_posterior_is_the_oracles(monkeypatch, name, paths):
    example, table, expected, weights = _oracle(name)
    with forced(monkeypatch, paths):
        result = example.fit(table, draws=3000 * EFFORT)
    assert_agree(inclusion(result), weighted_mean(1.0 * (expected[CANDIDATES] != 0), weights))
    drawn = draws_of(result)[expected.columns]
    centre, spread = drawn.median(), pd.Series(2 * np.abs(drawn - drawn.median()).mean())
    assert_agree(
        chain_mean(features(drawn, centre, spread)), weighted_mean(features(expected, centre, spread), weights)
    )
