"""Proof 2: with parameters from the prior and data from them, their posterior ranks are uniform."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import slabfit as sf
from proofs.harness import EFFORT, draws_of
from proofs.pieces import NEW, PIECES, simulate

REPLICATIONS = 2 * EFFORT
DRAWS, THINNING = 60, 4
FALSE_ALARM = 1e-4
"""For one piece, over all its quantities."""


def ranks(piece, replications):
    """Each true value's place among its posterior draws, from 0 to 1, with ties broken at random."""
    rng, found = piece.rng(), []
    while len(found) < replications:
        table, truth = simulate(piece, rng)
        # The posterior is conditional on the data, so passing over tables that `me()` refuses biases nothing.
        if (np.linalg.eigvalsh(table[:-NEW][piece.measured].cov(ddof=0)) < 0.5).any():
            continue
        result = piece.fit(table[:-NEW], standardize=False, chains=1, draws=DRAWS, seed=len(found))
        draws = draws_of(result)[::THINNING]
        if piece.measured:  # Beside a random slope and mean, a flat intercept is not a location parameter.
            draws = draws.drop(columns="Intercept")
        tied = np.isclose(draws, truth[draws.columns], rtol=1e-9, atol=0)
        below = ((draws < truth[draws.columns]) & ~tied).sum()
        found.append((below + rng.random(len(below)) * (tied.sum(axis=0) + 1)) / (len(draws) + 1))
    return pd.DataFrame(found)


def p_values(ranks):
    """For each quantity: ranks that lean to one side, and ranks that crowd the middle or the ends."""
    scores, count = special.ndtri(ranks), len(ranks)
    lean = stats.norm.cdf(scores.sum() / np.sqrt(count))
    crowding = stats.chi2.cdf((scores**2).sum(), count)
    tails = pd.DataFrame({"lean": lean, "crowding": crowding}, index=ranks.columns).stack()
    return 2 * np.minimum(tails, 1 - tails) * len(tails)


@pytest.mark.parametrize("piece", [piece for piece in PIECES if piece.calibrates], ids=lambda piece: piece.name)
def test_ranks_are_uniform(piece):
    found = p_values(ranks(piece, REPLICATIONS))
    assert found.min() > FALSE_ALARM, found.nsmallest(5)


def test_a_planted_error_is_caught(monkeypatch):
    """The sampler is given prior odds of one more member that are e times too high."""
    assert p_values(ranks(PIECES[0], 80)).min() > FALSE_ALARM
    right = sf.Geometric.log_ratio
    monkeypatch.setattr(sf.Geometric, "log_ratio", lambda prior, s, p: right(prior, s, p) + 1)
    assert p_values(ranks(PIECES[0], 80)).min() < FALSE_ALARM
