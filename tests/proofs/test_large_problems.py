"""Proof 1 for the moves that only large problems take: random working sets, blocks, parts, teams and flips."""

import numpy as np
import pandas as pd
import pytest
from oracles import orthogonal
from oracles.model import Model
from oracles.posterior import posterior
from scipy import sparse

import slabfit as sf
from proofs.exact import assert_exact, exact
from proofs.harness import EFFORT, assert_agree, chain_mean, fit
from proofs.internals import LARGE_IN_PARTS, expecting, with_chances, with_teams
from proofs.paths import FORCED, FORCED_STUDENT, case_id, forced
from proofs.pieces import BY_NAME, NEW, example

NOISES = {"normal": sf.Normal(1.0), "general": sf.AR1(rho=0, variance=1.0)}
NULLS, DRAWS = {"normal": 1100, "general": 250}, {"normal": 3000, "general": 500}


@pytest.mark.parametrize(("name", "paths"), FORCED + FORCED_STUDENT, ids=case_id)
def test_a_small_problem_forced_down_a_path_stays_exact(monkeypatch, name, paths):
    scaled, table = example(BY_NAME[name])
    draws = 8000 if name in ("gamma", "prior weights", "row weights") else 1500
    draws *= 1 + 2 * ("parts" in paths)  # Parts of one or two units mix slowly.
    with forced(monkeypatch, paths):
        result = scaled.fit(table[:-NEW], chains=1, draws=draws * EFFORT)
    assert_exact(result, exact(BY_NAME[name]))


def _members(result, classes):
    """How many of each class are in, draw by draw."""
    return (result.draws(list(result.pip.index)) != 0).T.groupby(classes).sum().T


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(
    ("size", "counts", "expected"),
    [
        (sf.Geometric(5), [40, 20, 6, 4, 2], (0, 40)),
        (sf.BetaBinomial(1, 300), [10, 6, 4, 4, 52], (60, np.inf)),
    ],
    ids=["sparse", "in blocks"],
)
def test_many_orthogonal_candidates(monkeypatch, noise, size, counts, expected):
    z, weights, counts = (
        np.array([0.3, -1.5, 2.5, -3.3, 4, 6]),
        np.array([1, 3, 1, 0.5, 1, 1]),
        np.array([NULLS[noise], *counts]),
    )
    classes = np.random.default_rng(0).permutation(np.repeat(np.arange(6), counts))
    prior = sf.SpikeSlab(size, 0.15, weights={f"x{j}": weights[c] for j, c in enumerate(classes)})
    with forced(monkeypatch, changes=[*with_chances(np.where(classes == 0, 0.5, 1.0)), *expecting(*expected)]):
        result = fit(
            "y ~ 0 + .",
            {"y": z[classes]},
            candidates=sparse.eye_array(len(classes), format="csc"),
            errors=NOISES[noise],
            prior=prior,
            standardize=False,
            chains=1,
            draws=DRAWS[noise] * EFFORT,
        )
    pip = pd.Series(orthogonal.inclusion(z, counts, weights, size, 0.15))
    counted, error = chain_mean(_members(result, classes))
    assert_agree((counted, error), (pip * counts, 0 * pip), floor=0.01)
    assert_agree((result.pip.groupby(classes).sum(), error), (pip * counts, 0 * pip), floor=0.01)
    each = pip[classes].set_axis(result.pip.index)
    assert_agree((result.pip, result.pip_mcse), (each, 0 * each), floor=0.01)


@pytest.mark.parametrize("noise", NOISES)
def test_many_copies_of_two_columns(monkeypatch, noise):
    z, copies, classes = np.array([5.0, 1.5, 0.0]), 600, np.arange(1200) % 2
    with forced(monkeypatch, changes=with_chances(0.5)):
        result = fit(
            "y ~ 0 + .",
            {"y": z},
            candidates=np.eye(3)[:, classes],
            errors=NOISES[noise],
            prior=sf.SpikeSlab(sf.Bernoulli(1 / copies), 0.7),
            standardize=False,
            chains=1,
            draws=DRAWS[noise] * EFFORT,
        )
    members = _members(result, classes)
    for column in (0, 1):
        law = pd.Series(orthogonal.copies_in(z[column], copies, 1 / copies, 0.7))
        found = pd.DataFrame({count: members[column] == count for count in range(4)})
        assert_agree(chain_mean(found), (law[:4], 0 * law[:4]), floor=0.003)
        total = result.pip[classes == column].sum()
        assert total == pytest.approx(law @ law.index, abs=5 * chain_mean(members)[1][column])


def test_copies_far_apart_in_a_large_support_share_the_probability(monkeypatch):
    """Each effect is too strong to leave, so a copy can enter only from a part that holds the other."""
    rng = np.random.default_rng(0)
    x, places = rng.standard_normal((600, 500)), rng.permutation(500)
    effects, copies = places[:60], places[60:120]
    x[:, copies] = x[:, effects]
    y = x[:, effects].sum(axis=1) + rng.standard_normal(600)
    with forced(monkeypatch, changes=LARGE_IN_PARTS):
        result = fit("y ~ .", {"y": y}, candidates=x, errors=sf.AR1(rho=0), chains=2, draws=150 * EFFORT)
    difference = result.pip.to_numpy()[effects] - result.pip.to_numpy()[copies]
    error = result.pip_mcse.to_numpy()[effects] + result.pip_mcse.to_numpy()[copies]
    assert np.median(error) < 0.05
    assert np.all(np.abs(difference) < 5 * error)


def suppressors(rows, nulls):
    """x0 - x1 and x2 - x3 are both the signal, and swapping the table's halves swaps only the pairs.

    The part of the noise that differs between the halves is orthogonal to every column.
    """
    rng = np.random.default_rng(0)
    u, v, signal, same, opposite = rng.standard_normal((5, rows // 2))
    opposite -= (u - v) * (opposite @ (u - v)) / np.sum((u - v) ** 2)
    first, second, signal = np.append(u, v), np.append(v, u), np.tile(signal, 2)
    pairs = [shared + sign * 0.15 * signal for shared in (first, second) for sign in (1, -1)]
    table = pd.DataFrame(np.column_stack([*pairs, np.tile(rng.standard_normal((rows // 2, nulls)), (2, 1))]))
    return table.add_prefix("x").assign(y=signal + 0.5 * np.append(same + opposite, same - opposite))


def test_a_pair_that_matters_only_together_is_exact(monkeypatch):
    table, prior = suppressors(40, 1).drop(columns=["x2", "x3"]), sf.SpikeSlab(sf.Bernoulli(0.02), 0.5)
    table["y"] += np.random.default_rng(1).standard_normal(40)
    with forced(monkeypatch, changes=with_teams([0, 1])):
        result = fit("y ~ .", table, errors=sf.Normal(), prior=prior, draws=2000 * EFFORT)
    sample = posterior(Model("y ~ .", table, ["x0", "x1", "x4"], prior=prior), 8000 * EFFORT)
    assert 0.05 < sample.mean(sample.inclusion["x0"])[0] < 0.95
    assert_exact(result, sample)


@pytest.mark.parametrize("errors", [sf.Normal(), sf.AR1(rho=0)], ids=["normal", "general"])
def test_two_pairs_that_explain_the_same_thing_share_the_probability(errors):
    result = fit("y ~ .", suppressors(300, 1100), errors=errors, chains=2, draws=1200 * EFFORT)
    half = pd.Series(0.5, ["x0", "x1", "x2", "x3"])
    assert result.pip_mcse[half.index].max() < 0.05
    assert_agree((result.pip[half.index], result.pip_mcse[half.index]), (half, 0 * half), floor=0.02)


def nearly_dependent(effect):
    """y0 + y1 + y2 is nearly zero, and x0 affects all three so as to keep it so. No effect can enter alone."""
    rng = np.random.default_rng(0)
    x, errors = rng.standard_normal((40, 300)), rng.standard_normal((40, 4))
    errors[:, 2] = 0.03 * errors[:, 2] - errors[:, 0] - errors[:, 1]
    y = errors + effect * np.outer(x[:, 0], [1, 1, -2, 0])
    return pd.concat([pd.DataFrame(x).add_prefix("x"), pd.DataFrame(y).add_prefix("y")], axis=1)


def test_chains_cross_between_modes_that_a_graph_holds(monkeypatch):
    """They cross in about one draw of 11, and without the toggles in one of several hundred."""
    with forced(monkeypatch, changes=with_teams([0, 300, 600])):
        result = fit("y0 + y1 + y2 + y3 ~ .", nearly_dependent(1.35), errors=sf.Graphical(), chains=1, draws=500)
    assert np.count_nonzero(np.diff(result.draws([("y0", "x0")]).to_numpy()[:, 0] != 0)) > 10


@pytest.mark.parametrize("errors", [sf.Unstructured(), sf.Graphical()], ids=["unstructured", "graphical"])
def test_a_team_of_responses_is_found_in_few_rows(errors):
    result = fit("y0 + y1 + y2 + y3 ~ .", nearly_dependent(3), errors=errors, chains=1, draws=40)
    assert result.pip["y0", "x0"] > 0.9


@pytest.mark.parametrize("k", [3, 10])
def test_a_graph_learns_how_nearly_the_responses_sum_to_zero(k):
    rng = np.random.default_rng(0)
    y = rng.standard_normal((2000, k))
    table = pd.DataFrame(y - 0.995 * y.mean(axis=1, keepdims=True)).add_prefix("y")
    result = fit(" + ".join(table) + " ~ 1", table, errors=sf.Graphical(), chains=1, draws=60)
    assert 0.8 < result.covariance().to_numpy().sum() / table.sum(axis=1).var() < 1.4


def test_teams_that_the_covariance_holds_in_or_out_are_found_and_mix(shared):
    """Two factors enter together about half the time. Chains that only add to a small support never see them."""
    table = pd.read_csv(shared / "data" / "spls_yeast.csv.gz")
    result = fit(" + ".join(table.columns[:18]) + " ~ .", table, draws=150 * EFFORT)
    present = (result.draws([("alpha0", "STE12_YPD")]).to_numpy() != 0).reshape(4, -1)
    assert np.abs(np.diff(present)).sum(axis=1).min() > 0
    assert result.pip_any["SWI5_YPD"] > 0.9
