"""The five proofs of the rows' background: alone, beside a second model, beside another K, and in the families."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from families.examples import EXAMPLES, ORDINAL, PRIOR
from oracles.model import DEFAULT_PRIOR

import slabfit as sf
from proofs import joint, test_invariance, test_prediction
from proofs.exact import assert_exact, exact
from proofs.harness import EFFORT, assert_same_law, assert_same_pip, draws_of, fit
from proofs.internals import misled, wrapped
from proofs.pieces import V, fitted, piece
from proofs.related_joint import RelatedJoint
from proofs.test_kinship import related

INSISTING = replace(DEFAULT_PRIOR, background=True)
PIECES = [
    piece("background", prior=INSISTING),
    piece(
        "background and groups",
        "y ~ . + (1 | h)",
        prior=INSISTING,
        errors=sf.Normal(V),
        term_priors={"h": sf.InverseWishart(6, 2)},
    ),
    piece("background and student", prior=INSISTING, errors=sf.StudentT(3, V), rows=9),
    piece("background beside kinship", prior=INSISTING, errors=related(variance=V)),
]
BY_NAME = {one.name: one for one in PIECES}
every_piece = pytest.mark.parametrize("one", PIECES, ids=lambda one: one.name)


@every_piece
def test_the_posterior_is_exact(one):
    # The oracle's intercept is for a background of centred candidates. Predictions test ours.
    assert_exact(fitted(one), exact(one), but=["Intercept"])


def test_so_too_under_a_regions_exponential_prior(monkeypatch):
    def with_usual(make, term, columns, reference, _, scale):
        return make(term, columns, reference, 0.4 * reference, scale)

    wrapped("models.background.model.AxesTerm.__init__", with_usual)(monkeypatch)
    monkeypatch.setattr("oracles.background.relative_variance", lambda uniform: -0.4 * np.log(uniform))
    one = piece("a region's background", prior=INSISTING, errors=related(variance=V))
    assert_exact(fitted(one), exact(one), but=["Intercept"])


def departures(monkeypatch, name):
    monkeypatch.setattr(joint, "_Joint", RelatedJoint)
    return joint.departures(BY_NAME[name])


@pytest.mark.parametrize("name", ["background and groups", "background beside kinship"])
def test_the_joint_law_is_kept(monkeypatch, name):
    assert (found := departures(monkeypatch, name)).empty, f"\n{found.to_string()}"


FAULTS = {
    "background and groups": misled(
        "models.kinship.polygenic.Polygenic.update", "polygenic", lambda variance: variance / 4
    ),
    "background beside kinship": wrapped(
        "models.background.model.AxesTerm.evaluate", lambda f, own, free, system: f(own, free, system) + 0.8 * free[0]
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_error_is_caught(monkeypatch, name):
    FAULTS[name](monkeypatch)
    assert not departures(monkeypatch, name).empty


def _as_kinship(x):
    z = ((x - x.mean()) / x.std(ddof=0)).to_numpy()
    return sf.Kinship(z @ z.T / z.shape[1])


def _assert_same_fit(ours, theirs, names):
    assert_same_pip(ours, theirs)
    assert_same_law(draws_of(ours)[names], draws_of(theirs))


def test_with_more_candidates_than_rows_it_is_the_kinship_of_their_matrix():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(2, 1, (20, 30))).add_prefix("x")
    table = x.assign(y=x @ rng.normal(0, 0.25, 30) + 2 * x["x0"] + rng.normal(size=20))
    ours = fit("y ~ .", table, errors=sf.Normal(), prior=INSISTING, draws=500 * EFFORT)
    theirs = fit("y ~ .", table, errors=_as_kinship(x), draws=500 * EFFORT)
    _assert_same_fit(ours, theirs, ["x0", "x1", "size", "rate"])
    assert ours.fitted().to_numpy() == pytest.approx(theirs.fitted().to_numpy(), abs=0.15)


@pytest.mark.parametrize("name", ["binomial", "negative binomial", "cox", "ordinal"])
def test_in_a_family_it_is_the_kinship_of_the_candidates(name):
    example = (EXAMPLES | ORDINAL)[name]
    table = example.table()
    ours = example.fit(table, prior=replace(PRIOR, background=True), draws=400 * EFFORT)
    theirs = example.fit(table, errors=_as_kinship(table[["x0", "x1", "x2"]]), draws=400 * EFFORT)
    _assert_same_fit(ours, theirs, ["x0", "x1", "x2", "z", "rate"])
    assert_same_law(draws_of(ours)[["background"]], draws_of(theirs).rename(columns={"h2": "background"}))
    pd.testing.assert_frame_equal(ours.predict(table[3:4]), ours.predict(table)[3:4], rtol=1e-5)


@every_piece
def test_units_origins_and_orders(monkeypatch, one):
    monkeypatch.setattr(
        test_invariance, "_rearranged", lambda _, table: table.sample(frac=1, random_state=0).iloc[:, ::-1]
    )
    test_invariance.test_the_same_data_written_another_way(one)


@every_piece
def test_predictions(one):
    test_prediction.test_predictions_are_exact(one)
    test_prediction.test_a_row_alone_or_among_others(one, "mean")
