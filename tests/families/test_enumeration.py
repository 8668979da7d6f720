"""Proof 1 for the families: a fit agrees with importance sampling over every support."""

import numpy as np
import pandas as pd
import pytest
from oracles.outcomes import Regression
from proofs.harness import EFFORT, assert_agree, chain_mean, draws_of, features, inclusion
from slabfit.models.observations.langevin import LangevinNoise

from families.examples import CANDIDATES, EXAMPLES, RATE, Q


def weighted_mean(frame, weights):
    mean = weights @ frame
    return mean, np.sqrt(weights**2 @ (frame - mean) ** 2)


@pytest.mark.parametrize("name", ["rare events", "poisson in groups", "negative binomial"])
def test_so_it_is_where_most_draws_use_the_surrogate(monkeypatch, name):
    noises, begin = [], LangevinNoise.begin

    def trusting(noise, warming):
        begin(noise, warming)
        noise.likeness = 1.0
        noises.append(noise)

    monkeypatch.setattr(LangevinNoise, "begin", trusting)
    test_the_posterior_is_the_oracles(name)
    noise, rng = noises[-1], np.random.default_rng(0)
    assert sum(noise.draw_rows(rng) or noise.boost == 0 for _ in range(100)) > 60


@pytest.mark.parametrize("name", [*EXAMPLES, "separated"])
def test_the_posterior_is_the_oracles(name):
    example = EXAMPLES.get(name, EXAMPLES["binomial"])
    table = example.table() if name in EXAMPLES else example.table(rows=16).assign(y=lambda t: 1 * (t["x0"] > 0.3))
    oracle = Regression(example.family, table, CANDIDATES, Q, RATE)
    expected, weights = oracle.posterior(4000 * EFFORT, np.random.default_rng(0))
    assert 1 / np.sum(weights**2) > 500
    result = example.fit(table, draws=3000 * EFFORT)
    assert_agree(inclusion(result), weighted_mean(1.0 * (expected[CANDIDATES] != 0), weights))
    drawn = draws_of(result)[expected.columns]
    centre, spread = drawn.median(), pd.Series(2 * np.abs(drawn - drawn.median()).mean())
    assert_agree(
        chain_mean(features(drawn, centre, spread)), weighted_mean(features(expected, centre, spread), weights)
    )
