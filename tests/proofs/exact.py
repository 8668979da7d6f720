"""A piece's example under the oracle, and the comparison of a fit with it."""

from functools import cache

import numpy as np
import pandas as pd
from oracles.model import Model
from oracles.posterior import posterior

from proofs.harness import EFFORT, RARE, assert_agree, chain_mean, draws_of, features, inclusion
from proofs.pieces import NEW, example

LEAST_EFFECTIVE = 700


@cache
def exact(piece):
    """An importance sample, made larger where few of its draws count."""
    scaled, table = example(piece)
    model = Model(scaled.formula, table, scaled.candidates, **scaled.options, held_out=NEW)
    sample = posterior(model, 4000 * EFFORT)
    if (short := 1.5 * LEAST_EFFECTIVE * EFFORT / sample.effective_size) > 1:
        sample = posterior(model, int(4000 * EFFORT * min(short, 12)), seed=1)
    assert sample.effective_size > LEAST_EFFECTIVE / 4, "the oracle is too rough to prove anything"
    return sample


def assert_exact(result, sample, but=()):
    """The inclusion probabilities, and the joint law of every coefficient and nuisance parameter."""
    found, draws = inclusion(result), draws_of(result).drop(columns=list(but))
    assert_agree(found, sample.mean(sample.inclusion[found[0].index]), floor=RARE / len(draws))
    values = sample.values[draws.columns]
    centre, spread = draws.median(), 2 * (draws - draws.median()).abs().mean()
    assert_agree(
        chain_mean(features(draws, centre, spread)), sample.mean(features(values, centre, spread)), 1 / len(draws)
    )
    coefficients = found[0].index
    drawn, true = (
        pd.concat([part[coefficients], part[coefficients].add_suffix("^2") ** 2], axis=1) for part in (draws, values)
    )
    # A chain that happens to miss a rare large value also understates its error, which independent draws bound.
    (mean, error), expected = chain_mean(drawn), sample.mean(true)
    independent = np.sqrt(sample.mean((true - expected[0]) ** 2)[0] / len(draws))
    assert_agree((mean, np.maximum(error, independent)), expected)


def assert_means(result, found, sample, values):
    """For means that come without draws: they are taken to mix as slowly as the fit's slowest quantity."""
    draws = draws_of(result)
    draws = draws.loc[:, draws.nunique() > 1].rank()
    effective = min((draws.var() / chain_mean(draws)[1] ** 2).min(), len(draws))
    expected = sample.mean(values)
    spread = np.sqrt(sample.mean((values - expected[0]) ** 2)[0])
    assert_agree((pd.Series(found), spread / np.sqrt(effective)), expected)
