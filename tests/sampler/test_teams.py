"""Learning teams from draws."""

from types import SimpleNamespace

import numpy as np
from scipy.sparse import csr_array

from slabfit.sampler.teams import NONE, spans_responses, with_partners


def test_partners_are_close_columns_that_come_and_go_together():
    """Two responses and four columns, of which 0 and 1 are close, and so are 2 and 3."""
    first, second, third = np.random.default_rng(0).random((3, 4000)) < 0.3
    inside = np.zeros((4000, 8))
    inside[:, [0, 5, 7]], inside[:, 2], inside[:, 6] = first[:, None], second, third
    close = np.kron(np.eye(2), np.ones((2, 2)))
    columns = SimpleNamespace(shape=(10, 4), correlations=lambda wanted: close[wanted])
    teams = with_partners(NONE, columns, csr_array(inside), np.ones(8))
    assert teams.tolist() == [[0, 5]]
    assert spans_responses(teams, 4)
    assert not spans_responses(np.array([[4, 5, -1]]), 4)
