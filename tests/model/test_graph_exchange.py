"""Jeong and Ghosal's graph prior, on graphs with cycles and with bounds that bind."""

import itertools

import numpy as np
import pandas as pd
import pytest
from proofs.harness import assert_agree, chain_mean, fit

import slabfit as sf
from slabfit.models.errors.graph_exchange import draw_prior, toggle_edges, update_entries

PAIRS = np.triu_indices(4, 1)


def statistics(matrices):
    spectrum = np.linalg.eigvalsh(matrices)
    cycle = matrices[:, 0, 1] * matrices[:, 1, 2] * matrices[:, 2, 3] * matrices[:, 3, 0]
    return pd.DataFrame(np.column_stack((np.abs(matrices).reshape(len(matrices), -1), spectrum, np.tanh(cycle))))


def test_the_draw_on_a_cycle_is_that_of_plain_rejection():
    rng, joined = np.random.default_rng(0), np.abs(np.subtract.outer(range(4), range(4))) % 2 == 1
    upper = np.triu(rng.uniform(-2, 2, (300_000, 4, 4)) * joined)
    plain = upper + upper.mT + np.eye(4) * rng.exponential(1 / 0.6, (len(upper), 4, 1))
    plain = plain[plain.max(axis=(1, 2)) < 4]
    spectrum = np.linalg.eigvalsh(plain)
    plain = plain[(spectrum[:, 0] > 0) & (spectrum[:, -1] < 4)]
    drawn = np.array([draw_prior(joined, np.arange(4), 0.6, 4.0, rng) for _ in range(5000)])
    assert len(plain) > 1000
    assert_agree(chain_mean(statistics(drawn)), chain_mean(statistics(plain)))


@pytest.mark.parametrize("high", [5.0, 100.0])
def test_without_data_each_graph_has_the_probability_of_section_5_6(high):
    rng, prior = np.random.default_rng(1), sf.BoundedGraphPrior(0.3, high, edge=0.7, penalty=0.4, diagonal_rate=0.8)
    omega, scatter, visited = np.eye(4), 1.6 * np.eye(4), []
    for _ in range(15_000):
        assert toggle_edges(omega, scatter, prior.log_odds(4), 0.8, 0.3, high, rng)
        update_entries(omega, scatter, 0, 0.3, high, rng)
        visited.append(omega.copy())
    spectrum, edges = np.linalg.eigvalsh(visited), np.array(visited)[:, *PAIRS] != 0
    assert spectrum.min() > 0.3 and spectrum.max() < high
    graphs = np.array(list(itertools.product((False, True), repeat=6)))
    r = graphs.sum(axis=1)
    weights = 0.7**r * 0.3 ** (6 - r) / r.astype(float) ** (0.4 * r)

    def events(edges):
        return np.hstack(((edges[:, None] == graphs).all(axis=2), edges.sum(axis=1)[:, None] == np.arange(7)))

    expected = pd.Series(weights @ events(graphs) / weights.sum())
    assert_agree(chain_mean(pd.DataFrame(events(edges).astype(float))), (expected, 0 * expected))


def responses(k):
    return pd.DataFrame(np.random.default_rng(2).standard_normal((60, k))).add_prefix("y")


def test_the_bounds_hold_against_the_data_and_a_saved_fit_keeps_them(tmp_path):
    errors = sf.Graphical(prior=sf.BoundedGraphPrior(0.5, 20))
    result = fit("y0 + y1 + y2 ~ 1", responses(3) * [3, 1, 0.05], errors=errors, chains=1, draws=100)
    spectrum = np.linalg.eigvalsh(np.linalg.inv(result.posterior.noise.law.covariance))
    assert 0.5 < spectrum.min() < 0.51 and 19 < spectrum.max() < 20
    result.save(tmp_path / "fit.slabfit")
    loaded = sf.load(tmp_path / "fit.slabfit")
    assert loaded.errors == [errors] and loaded.edges().equals(result.edges())


def test_a_prior_that_cannot_be_drawn_from_is_refused():
    errors = sf.Graphical(prior=sf.BoundedGraphPrior(0.5, 2, diagonal_rate=1e-5, edge=0.99999))
    with pytest.raises(sf.InputError, match="Raise high, diagonal_rate or penalty"):
        fit("y0 + y1 ~ 1", responses(2), errors=errors, chains=1, draws=100)


@pytest.mark.parametrize("given", [{"low": 0}, {"low": 2, "high": 2}, {"penalty": 0}, {"edge": 1}, {"high": np.inf}])
def test_bad_arguments(given):
    with pytest.raises(sf.InputError, match="BoundedGraphPrior"):
        sf.BoundedGraphPrior(**given)
