"""The five proofs for classes without an order."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from oracles.outcomes import Classes
from proofs.harness import (
    EFFORT,
    assert_agree,
    assert_same_law,
    assert_same_pip,
    chain_mean,
    draws_of,
    features,
    fit,
    inclusion,
)
from proofs.internals import FAULTS
from proofs.paths import case_id, forced
from scipy import special

import slabfit as sf
from families.class_joint import departures
from families.examples import CANDIDATES, EXAMPLES, MULTINOMIAL, PRIOR, Q
from families.test_enumeration import weighted_mean
from families.test_reductions import assert_same_posterior

EXAMPLE = MULTINOMIAL["multinomial"]
SLOPES = [*CANDIDATES, "z"]
ALONE = "only proposals"
RATE = (24.0, 24.0)
"""Under a looser prior, separated classes have tails that importance sampling misses."""


@cache
def _oracle(name):
    example = MULTINOMIAL.get(name, EXAMPLE)
    table = example.table()
    if name == "separated":
        table = table[:15].assign(y=lambda t: np.array(list("abc"))[t["x0"].rank().astype(int) // 6])
    candidates = CANDIDATES[:1] if "g" in table else CANDIDATES
    expected, weights = Classes(table, candidates, Q, RATE).posterior(
        (12000 if "g" in table else 4000) * EFFORT, np.random.default_rng(0)
    )
    assert 1 / np.sum(weights**2) > 200
    return example, table, candidates, expected, weights


@pytest.mark.parametrize(
    ("name", "paths"),
    [
        *((name, []) for name in [*MULTINOMIAL, "separated"]),
        ("multinomial", ["some hard rows", "condensed", ALONE]),
        ("separated", ["all hard rows", "working sets"]),
    ],
    ids=case_id,
)
def test_the_posterior_is_the_oracles(monkeypatch, name, paths):
    example, table, candidates, expected, weights = _oracle(name)
    prior = sf.SpikeSlab(sf.Bernoulli(Q), sf.Gamma(*RATE), debias=False)
    with forced(monkeypatch, paths):
        result = example.fit(table, candidates=candidates, prior=prior, draws=3000 * EFFORT)
    is_in = 1.0 * (expected[[f"b:{name}" for name in candidates]] != 0).set_axis(candidates, axis=1)
    assert_agree(inclusion(result), weighted_mean(is_in, weights))
    drawn = draws_of(result)[expected.columns]
    centre = drawn.median()
    spread = pd.Series(2 * np.abs(drawn - centre).mean())
    assert_agree(
        chain_mean(features(drawn, centre, spread)), weighted_mean(features(expected, centre, spread), weights)
    )


PLANTED = [
    ("binomial terms", False, ["all hard rows", "all rows", ALONE]),
    ("polya-gamma weights", False, ["some hard rows", "condensed", ALONE]),
    ("unit flips", False, ["unit flips", "no proposals"]),
    ("unit swaps", False, ["unit swaps", "no proposals"]),
    ("stretched intercepts", False, ["stretch", "no proposals"]),
    ("shared variance", True, ["some hard rows"]),
]


@pytest.mark.parametrize(("fault", "has_groups", "paths"), PLANTED, ids=[case[0] for case in PLANTED])
@pytest.mark.parametrize("planted", [False, True])
def test_the_joint_law_is_kept_unless_an_error_is_planted(monkeypatch, fault, has_groups, paths, planted):
    with forced(monkeypatch, paths, [FAULTS[fault]] * planted):
        found = departures(has_groups)
    assert found.empty != planted, f"\n{found.to_string()}"


def test_no_candidates_give_statsmodels_answer():
    table = EXAMPLE.table(rows=1500)
    classical = pytest.importorskip("statsmodels.formula.api").mnlogit
    classical = classical("code ~ x0 + z", table.assign(code=table["y"].map("abc".index))).fit(disp=0)
    result = fit("y ~ x0 + z", table, draws=800, chains=2)
    drawn = result.draws(list(result.coef.index))
    for number, label in enumerate("bc"):
        odds = drawn[label] - drawn["a"]
        np.testing.assert_array_less(np.abs(odds.mean() - classical.params[number]), 0.25 * classical.bse[number])
        np.testing.assert_allclose(odds.std(), classical.bse[number], rtol=0.12)


@pytest.mark.parametrize("terms", [". + s(z)", ".^2 + z + (1 + z | g)"])
def test_two_classes_give_the_binomial(terms):
    table = EXAMPLES["binomial"].table(rows=60).assign(f=list("abc") * 20, g=np.arange(60) // 10)
    options = {"candidates": ["x0", "x1", "f"], "prior": PRIOR, "draws": 1200, "chains": 2}
    options["term_priors"] = {"Intercept": sf.Gaussian(0, 3)}
    binomial = fit(f"y ~ {terms}", table, **options)
    multinomial = fit(f"y ~ {terms}", table, family="multinomial", **options)
    assert_same_pip(binomial, multinomial)
    odds = 2 * multinomial.draws([("1", name) for name in binomial.coef.index])["1"]
    others = multinomial.draws(list(multinomial.nuisance.index))
    assert_same_law(draws_of(binomial), pd.concat([odds, others], axis=1).reset_index(drop=True))


def test_weights_count_identical_rows():
    table = EXAMPLE.table().assign(w=lambda t: 1 + 3 * (t["x0"] > 0.5))
    assert_same_posterior(EXAMPLE.fit(table, weights="w"), EXAMPLE.fit(table.loc[table.index.repeat(table["w"])]))


def test_units_origins_and_the_names_and_order_of_the_classes_do_not_matter():
    table = EXAMPLE.table()
    factors = pd.Series([1e-4, -3.0, 1.0, 1e5], SLOPES)
    names = {"a": "z", "b": "x", "c": "y"}
    other = table.assign(**(table[SLOPES] * factors + [5, 1e3, -2, 1e8]), y=table["y"].map(names))[::-1]
    first = EXAMPLE.fit(table)
    second = EXAMPLE.fit(other, seed=2)
    assert_same_pip(first, second)

    def predictors(result, rows, labels):
        drawn = result.draws(["Intercept", *SLOPES])
        columns = rows.sort_index().head(3).assign(Intercept=1.0)[["Intercept", *SLOPES]].T
        return pd.concat([drawn[label] @ columns for label in labels], axis=1, ignore_index=True).add_prefix("eta")

    assert_same_law(predictors(first, table, names), predictors(second, other, names.values()))


def test_predictions_summarise_the_draws():
    result = EXAMPLE.fit(draws=100)
    new = EXAMPLE.table(seed=3).head(5).drop(columns="y").assign(Intercept=1.0)
    drawn = result.draws(["Intercept", *SLOPES])
    eta = np.stack([drawn[label] @ new[["Intercept", *SLOPES]].T for label in "abc"], axis=2)
    found = result.predict(new, level=0.8)
    np.testing.assert_allclose(found.xs("mean", axis=1, level=1), special.softmax(eta, axis=2).mean(axis=0))
    np.testing.assert_allclose(found.xs("lower", axis=1, level=1), np.quantile(special.softmax(eta, axis=2), 0.1, 0))
    np.testing.assert_allclose(result.predict(new, scale="link").xs("mean", axis=1, level=1), eta.mean(axis=0))


def test_a_row_is_predicted_alike_alone_or_among_others():
    example = MULTINOMIAL["multinomial in groups"]
    result = example.fit(draws=100)
    new = example.table(seed=5).head(4).assign(g=[0, 99, 1, 98], x0=[0.0, 1.0, np.nan, 2.0])
    pd.testing.assert_frame_equal(result.predict(new), pd.concat([result.predict(new[i : i + 1]) for i in range(4)]))
