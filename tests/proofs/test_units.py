"""The five proofs for groups, text columns and products."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from oracles.groups import group_posterior

import slabfit as sf
from proofs import test_prediction as prediction
from proofs.exact import assert_exact, exact
from proofs.harness import EFFORT, assert_agree, assert_same_law, chain_mean, draws_of, fit, inclusion
from proofs.internals import FAULTS
from proofs.joint import departures
from proofs.paths import case_id, forced
from proofs.pieces import AR1, MEASURED, NEW, V, example, fitted, piece

PAIR = {"pair": ["x1", "x2"]}
GROUPED = sf.SpikeSlab(groups=PAIR)
FEW_PAIRS = sf.SpikeSlab(sf.Bernoulli(0.6), pairs=sf.Geometric(0.3))
PIECES = [
    piece("group", errors=sf.Normal(V), prior=GROUPED),
    piece("factor", p=1, texts=["f"], errors=sf.Normal(V)),
    piece("group of a factor", "y ~ 0 + .", p=2, texts=["f"], prior=sf.SpikeSlab(groups={"both": ["f", "x2"]})),
    piece("weighted units", "y ~ . + a", texts=["f"], weights="wt", prior=replace(GROUPED, weights={"f": 3})),
    piece("units with random effects and ar1", "y ~ . + (1 | h)", p=2, texts=["f"], errors=AR1, prior=GROUPED),
    piece("units with student", errors=sf.StudentT(df=3, variance=V), prior=GROUPED, rows=9),
    piece("units with a mixture", errors=sf.SymmetricMixture(), prior=GROUPED, rows=6),
    piece("units with me", "y ~ . + me(w, sd=0.6)", term_priors={"w": MEASURED}, prior=GROUPED, p=2, rows=10),
    piece("units of responses", "y1 + y2 ~ .", p=1, texts=["f"], rows=10),
    piece("units shared", "y1 + y2 ~ .", prior=replace(GROUPED, shared=True), rows=10),
    piece("products", "y ~ .^2", errors=sf.Normal(V), prior=sf.SpikeSlab(weights={"x1": 2, "x2:x3": 0.5})),
    piece("products with a factor", "y ~ .^2 + a", p=1, texts=["f"], errors=AR1, prior=sf.SpikeSlab(rate=2.0)),
    piece("products with student", "y ~ .^2", errors=sf.StudentT(df=3, variance=V), rows=9, prior=FEW_PAIRS),
    piece("products of responses", "y1 + y2 ~ .^2", p=2, rows=10, prior=sf.SpikeSlab(pairs=sf.Bernoulli(0.4))),
]
FAINT = piece("faint factor", p=1, texts=["f"], errors=sf.Normal(3.0), prior=sf.SpikeSlab(sf.Bernoulli(0.7), 3.0))
"""The data say little, so an error in the slab stands out."""
WIDE = piece("wide group", p=2, texts=["f"], errors=sf.Normal(V), prior=sf.SpikeSlab(groups={"both": ["f", "x2"]}))
"""Wide enough for its factor to be kept."""
MIXED = piece("products with a mixture", "y ~ .^2", errors=sf.SymmetricMixture("location"), rows=6, prior=FEW_PAIRS)
BY_NAME = {one.name: one for one in [*PIECES, FAINT, WIDE, MIXED]}
every_piece = pytest.mark.parametrize("piece", PIECES, ids=lambda piece: piece.name)

PLANTED = [
    ("wide units", "group", []),
    ("groups' variance", "faint factor", []),
    ("levels' scale", "faint factor", []),
    ("groups' rate", "group", []),
    ("large units", "group", ["large units"]),
    ("set aside", "group", ["set aside"]),
    ("odds beside", "group", ["set aside"]),
    ("pseudo-prior", "faint factor", ["pseudo-prior"]),
    ("kept factors", "wide group", ["kept factors"]),
    ("strata", "products", []),
    ("one stratum", "products with a mixture", ["flips"]),
    *((fault, "group", ["together"]) for fault in ["together", "together's proposal"]),
]
FORCED = [
    *dict.fromkeys((name, tuple(paths)) for _, name, paths in PLANTED if paths),
    ("weighted units", ("working sets",)),
    ("products", ("working sets", "pairs of both strata")),
    ("weighted units", ("working sets", "large units")),
    *((name, ("large units",)) for name in ["products with a factor", "units shared"]),
    ("units shared", ("together",)),
    ("units with random effects and ar1", ("together",)),
    ("units of responses", ("teams",)),
    ("weighted units", ("set aside", "large units", "pseudo-prior")),
    ("units shared", ("pseudo-prior",)),
    ("products", ("set aside",)),
    ("units with student", ("set aside", "some hard rows", "condensed")),
    ("units with student", ("large units", "stretch")),
    ("products with student", ("column flips", "no hard rows")),
]
JOINT = [
    *dict.fromkeys((name, tuple(paths)) for _, name, paths in PLANTED),
    *((name, ()) for name in ["units with random effects and ar1", "units of responses", "units shared"]),
]
"""Whatever fails with an error planted must pass without it."""


@every_piece
def test_the_posterior_is_exact(piece):
    assert_exact(fitted(piece), exact(piece))


@pytest.mark.parametrize(("name", "paths"), FORCED, ids=case_id)
def test_it_is_exact_down_every_path(monkeypatch, name, paths):
    scaled, table = example(BY_NAME[name])
    with forced(monkeypatch, paths):
        assert_exact(scaled.fit(table[:-NEW], chains=1, draws=900 * EFFORT), exact(BY_NAME[name]))


@pytest.mark.parametrize("response", ["bwt", "low"])
def test_eight_real_groups(shared, response):
    table, rng = pd.read_csv(shared / "data" / "birthwt_groups.csv"), np.random.default_rng(0)
    groups = pd.read_csv(shared / "data" / "birthwt_groups_map.csv", index_col="column")["group"]
    prior, y = sf.SpikeSlab(groups=groups), table[response].to_numpy()
    # The oracle draws the variance from its prior, which the default's is too vague for.
    errors = sf.Normal(sf.Gamma(8, 10 / y.var())) if response == "bwt" else None
    sample = group_posterior(table, y, groups, prior.size, 8000 * EFFORT, errors and partial(rng.gamma, 8, 1 / 10), rng)
    assert sample.effective_size > 400
    result = fit(f"{response} ~ .", table, candidates=list(groups.index), errors=errors, prior=prior)
    assert_agree([part.groupby(groups).first() for part in inclusion(result)], sample.mean(sample.inclusion))
    assert_agree(chain_mean(result.draws(["rate"])), sample.mean(sample.values))


@pytest.mark.parametrize(("name", "paths"), JOINT, ids=case_id)
def test_the_joint_law_is_kept(monkeypatch, name, paths):
    with forced(monkeypatch, paths):
        found = departures(BY_NAME[name])
    assert found.empty, f"\n{found.to_string()}"


@pytest.mark.parametrize(("fault", "name", "paths"), PLANTED, ids=case_id)
def test_a_planted_error_is_caught(monkeypatch, fault, name, paths):
    with forced(monkeypatch, paths, [FAULTS[fault]]):
        assert not departures(BY_NAME[name]).empty


def _fit(formula, table, **options):
    return fit(formula, table, errors=sf.Normal(), chains=1, draws=4000 * EFFORT, **options)


@pytest.fixture(scope="module")
def table():
    return example(BY_NAME["factor"])[1][:-NEW][["y", "x1", "x2", "x3", "f"]]


def test_units_of_one_column_give_the_ungrouped_posterior(table):
    table = table.drop(columns="f")
    plain = _fit("y ~ .", table)
    singles = _fit("y ~ .", table, prior=sf.SpikeSlab(groups={name.upper() + "s": [name] for name in ["x1", "x3"]}))
    pd.testing.assert_frame_equal(singles.coef, plain.coef)
    # A copy adds nothing to a group's rank, so this goes through the transform and comes back as the same effect.
    doubled = _fit("y ~ .", table.assign(copy=-2 * table["x1"]), prior=sf.SpikeSlab(groups={"x": ["x1", "copy"]}))
    draws = draws_of(doubled)
    assert_same_law(draws_of(plain), draws.assign(x1=draws["x1"] - 2 * draws["copy"]))


def test_a_balanced_factor_is_the_group_of_its_indicators(table):
    table = table[:12].assign(f=list("pqr") * 4)
    indicators = pd.get_dummies(table, columns=["f"], dtype=float, prefix_sep="[").rename(
        columns=lambda c: c + "]" * ("[" in c)
    )
    grouped = _fit("y ~ .", indicators, prior=sf.SpikeSlab(groups={"f": ["f[p]", "f[q]", "f[r]"]}))
    assert_same_law(draws_of(_fit("y ~ .", table)), draws_of(grouped))


def test_products_are_the_columns_written_out(table):
    """Under one Bernoulli law, the two strata are one."""
    table, prior = table.drop(columns="f"), sf.SpikeSlab(sf.Bernoulli(0.4), pairs=sf.Bernoulli(0.4))
    centred = table - table.mean()
    written = table.assign(
        **{f"{a}:{b}": centred[a] * centred[b] for a, b in [("x1", "x2"), ("x1", "x3"), ("x2", "x3")]}
    )
    draws = draws_of(_fit("y ~ .^2", table, prior=prior))
    assert_same_law(
        draws_of(_fit("y ~ .", written, prior=prior)), draws.assign(size=draws["size"] + draws["size(pairs)"])
    )


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ .^2"])
def test_the_same_data_written_another_way(table, formula):
    """Units and origins, the order of rows, columns and levels, the levels' names, and any basis of a group."""
    prior = GROUPED if formula == "y ~ ." else sf.SpikeSlab()
    other = table.assign(x3=1e-8 * table["x3"], f=table["f"].map(dict(zip("pqrs", "dbca", strict=True))))
    other["x2"] = table["x2"] + 3 * table["x1"] * (prior is GROUPED) + 1e9
    first, second = _fit(formula, table, prior=prior), _fit(formula, other.iloc[::-1, ::-1], prior=prior)

    def by_unit(result):
        leads = result.posterior.units.leads(len(result.pip))
        names = [":".join(sorted(name.split(":"))) for name in result.unit_names]
        return [part[leads].set_axis(names) for part in inclusion(result)]

    assert_agree(by_unit(first), by_unit(second))
    levels = dict(zip(["f[d]", "f[b]", "f[c]", "f[a]"], ["f[p]", "f[q]", "f[r]", "f[s]"], strict=True))
    assert_same_law(draws_of(first)[[*levels.values(), "sigma2", "rate"]], draws_of(second).rename(columns=levels))


@every_piece
def test_a_row_alone_or_among_others(piece):
    prediction.test_a_row_alone_or_among_others(piece, "observation")


@pytest.mark.parametrize("piece", [one for one in PIECES if one.name != "group of a factor"], ids=lambda one: one.name)
def test_predictions_are_exact(piece):
    """The last row has a new level, whose effect comes from the prior unless its column is in a group."""
    prediction.test_predictions_are_exact(piece)
