"""Cutting up a large working set."""

from types import SimpleNamespace

import numpy as np
import pytest
from proofs.pieces import NEW, PIECES, example

from slabfit.model.general import GeneralState
from slabfit.sampler import plan
from slabfit.sampler.orderings import BY_COLUMN, BY_RESPONSE, SHUFFLED, find_leaders, ordering

GENERAL = [
    piece
    for piece in PIECES
    if (len(piece.responses) > 1 or "(" in piece.formula or piece.name.startswith(("ar1", "long", "student", "var")))
    and "shared" not in piece.name
]


@pytest.mark.parametrize("piece", GENERAL, ids=lambda piece: piece.name)
def test_the_factored_form_gives_the_gram_matrix_after_earlier_parts_have_moved(monkeypatch, piece):
    monkeypatch.setattr(plan, "ONE_BLOCK", 0.1)
    monkeypatch.setattr(plan, "_parts", lambda *_: (1, 3))
    factoriser, checked = GeneralState.factoriser, []

    def checking(state):
        factor = factoriser(state)

        def check(index):
            form = factor(index)
            v, r, projected = form.vectors[form.source], form.response, form.projected
            xx = (v[:, None] * form.across[r[:, None], r] * v).sum(axis=2) - projected @ projected.T
            xe = (v * form.pull[r]).sum(axis=1) - projected @ form.explained
            cross = state.system().cross(*state._take(index), state.residual())
            np.testing.assert_allclose(np.column_stack((xx, xe)), cross[:-1], atol=1e-7 * np.abs(cross).max())
            checked.append(index)
            return form

        return check

    monkeypatch.setattr(GeneralState, "factoriser", checking)
    scaled, table = example(piece)
    scaled.fit(table[:-NEW], chains=1, draws=10)
    assert len(checked) >= 20


def test_columns_follow_the_likeliest_one_that_they_are_close_to():
    correlation = np.eye(6)
    for j, k, value in [(0, 4, 0.9), (4, 5, -0.7), (1, 5, 0.95), (2, 3, 0.99)]:
        correlation[j, k] = correlation[k, j] = value
    columns = SimpleNamespace(shape=(10, 6), correlations=lambda wanted: correlation[wanted])
    guess = np.array([[0.3, 0.2, 0.01, 0, 0, 0], [0, 0, 0, 0.01, 0.5, 0]]).ravel()
    assert find_leaders(columns, guess, 6).tolist() == [4, 1, 2, 3, 4, 4]


@pytest.mark.parametrize("kind", [BY_RESPONSE, BY_COLUMN, SHUFFLED])
def test_every_ordering_keeps_a_leader_with_its_columns(kind):
    leader, units = np.array([4, 1, 2, 3, 4, 4]), np.arange(12)
    order = ordering(kind, units, leader, np.random.default_rng(0))
    assert sorted(order) == list(units)
    assert np.ptp(np.argsort(order)[[6, 10, 11]]) == 2


def test_closely_coupled_responses_visit_each_other_s_columns():
    coupling = np.array([[1, -0.6, 0.1], [-0.6, 1, 0.3], [0.1, 0.3, 1]])
    chance = np.array([[1, 0.01, 0.5], [0.01, 0.2, 0], [0.01, 0.01, 1]])
    expected = [[1, 0.12, 0.5], [0.6, 0.2, 0], [0.01, 0.01, 1]]
    np.testing.assert_allclose(plan._shared_chances(chance.ravel(), coupling), np.ravel(expected))
