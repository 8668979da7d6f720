"""Proof 5: a row's prediction is the oracle's, and does not depend on the rows beside it."""

import pandas as pd
import pytest

from proofs.exact import assert_means, exact
from proofs.pieces import NEW, PIECES, example, fitted

pytestmark = pytest.mark.parametrize("piece", PIECES, ids=lambda piece: piece.name)


@pytest.mark.parametrize("interval", ["observation", "mean"])
def test_a_row_alone_or_among_others(piece, interval):
    result, table = fitted(piece), example(piece)[1]
    new = table.tail(NEW + 3)
    together = result.predict(new, interval=interval)
    alone = [result.predict(new.loc[[row], ::-1], interval=interval) for row in new.index[-NEW - 1 :]]
    pd.testing.assert_frame_equal(pd.concat(alone), together.tail(NEW + 1), rtol=1e-6)


def test_a_forecast_does_not_use_the_response_that_it_predicts(piece):
    result, new, name = fitted(piece), example(piece)[1].tail(NEW), piece.responses[-1]
    blind, told = result.predict(new), result.predict(new.assign(**{name: 50.0}))
    if len(piece.responses) > 1:
        blind, told = blind[name], told[name]
    pd.testing.assert_frame_equal(blind, told)


def test_predictions_are_exact(piece):
    result, sample, found, values = fitted(piece), exact(piece), {}, {}
    predicted = result.predict(example(piece)[1].tail(NEW), level=0.7)
    for name in sample.values.filter(like="forecast"):
        _, row, response = name.split()
        own = (predicted if len(piece.responses) == 1 else predicted[response]).loc[int(row)]
        cell = sample.values[name]
        found |= {name: own["mean"], f"{name} below": 0.15, f"{name} above": 0.15}
        values |= {name: cell, f"{name} below": cell < own["lower"], f"{name} above": cell > own["upper"]}
    assert len(found) >= 3 * NEW
    assert_means(result, found, sample, pd.DataFrame(values).astype(float))
