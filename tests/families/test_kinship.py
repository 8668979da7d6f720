"""`Kinship` in the families. Four subjects' rows share their polygenic values. `test_joint.py` has the joint law."""

import numpy as np
import pandas as pd
import pytest
from oracles.outcomes import Regression
from proofs.harness import (
    EFFORT,
    assert_agree,
    assert_same_law,
    chain_mean,
    draws_of,
    features,
    inclusion,
)
from scipy import stats

import slabfit as sf
from families.examples import CANDIDATES, LOADINGS, RATE, Example, K, Q
from families.test_enumeration import weighted_mean

EXAMPLES = {
    "binomial": Example("binomial", rows=20),
    "negative binomial": Example("negative-binomial", rows=20),
    "cox": Example("cox", "Surv(stop, y)", rows=12),
}


def table_of(example):
    table = example.table()
    return table.assign(who=np.arange(len(table)) % 4)


class _Related(Regression):
    """The group effects are those of the loadings, and h2 is uniform."""

    def __init__(self, family, table):
        super().__init__(family, table, CANDIDATES, Q, RATE)
        self.groups, self.others = LOADINGS[table["who"]].T, [*self.others, "log sd", "u0", "u1", "u2"]
        self.latent = {"binomial": np.pi**2 / 3, "cox": np.pi**2 / 6}.get(family, np.log1p(1 / table["y"].mean()))

    def log_joint(self, members, values):
        sd = np.exp(values[:, -4])
        return super().log_joint(members, values) - stats.t.logpdf(sd, 3) + np.log(sd) - 2 * np.log(sd**2 + self.latent)


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_posterior_is_the_oracles(name):
    oracle = _Related((example := EXAMPLES[name]).family, table := table_of(example))
    expected, weights = oracle.posterior(1500 * EFFORT, np.random.default_rng(0))
    assert 1 / np.sum(weights**2) > 200
    expected["h2"] = 1 / (1 + oracle.latent / expected.pop("sd(Intercept|g)") ** 2)
    result = example.fit(table, errors=sf.Kinship(K, "who"), draws=400 * EFFORT)
    assert_agree(inclusion(result), weighted_mean(1.0 * (expected[CANDIDATES] != 0), weights))
    drawn = draws_of(result)[expected.columns]
    centre, spread = drawn.median(), pd.Series(2 * np.abs(drawn - drawn.median()).mean())
    assert_agree(
        chain_mean(features(drawn, centre, spread)), weighted_mean(features(expected, centre, spread), weights)
    )


def test_orders_and_weights_change_nothing_nor_other_rows_a_prediction():
    table, given = table_of(example := EXAMPLES["binomial"]), {"errors": sf.Kinship(K, "who"), "draws": 300 * EFFORT}
    counts = 1 + np.arange(len(table)) % 3
    repeated = example.fit(table.loc[table.index.repeat(counts)][::-1], **given)
    weighted = example.fit(table.assign(w=counts), weights="w", **given)
    assert_same_law(draws_of(repeated), draws_of(weighted))
    pd.testing.assert_frame_equal(weighted.predict(table[3:4]), weighted.predict(table)[3:4], rtol=1e-6)
