"""Proof 1: the sampler gives what a sum over every support gives."""

import numpy as np
import pandas as pd
import pytest
from oracles.model import Model
from oracles.posterior import posterior

import slabfit as sf
from proofs.exact import assert_exact, assert_means, exact
from proofs.harness import EFFORT, fit
from proofs.pieces import PIECES, fitted


def _entry(frame, row, column):
    return frame.rename(index=str, columns=str).loc[row, column]


SUMMARIES = {
    "covariance": lambda result, row, column: _entry(result.covariance(), row, column),
    "edge": lambda result, row, column: _entry(result.edges(), row, column),
    "variance": lambda result, at: result.variance(at=[float(at)])["mean"].item(),
    "density": lambda result, at: result.error_density(at=[float(at)])["mean"].item(),
}


@pytest.mark.parametrize("piece", PIECES, ids=lambda piece: piece.name)
def test_the_posterior_is_exact(piece):
    result, sample = fitted(piece), exact(piece)
    assert_exact(result, sample)
    found = {
        name: SUMMARIES[name.split()[0]](result, *name.split()[1:])
        for name in sample.values
        if name.split()[0] in SUMMARIES
    }
    if found:
        assert_means(result, found, sample, sample.values[list(found)])


def test_fifteen_real_candidates(shared):
    table = np.log(pd.read_csv(shared / "data" / "uscrime.csv").eval("So = So + 1"))
    # The oracle samples the variance from its prior at first, which the default's is too vague for.
    errors = sf.Normal(sf.Gamma(2, 2 / table["y"].var()))
    sample = posterior(Model("y ~ .", table, table.columns.drop("y"), errors), 3000 * EFFORT)
    assert sample.effective_size > 500
    assert_exact(fit("y ~ .", table, errors=errors, draws=2000 * EFFORT), sample)
