"""Proof 4: units, origins, the order of rows and columns, and the labels of groups change nothing."""

import pytest

from proofs.harness import EFFORT, assert_same_law, assert_same_pip, draws_of
from proofs.pieces import NEW, PIECES, example, fitted, in_units

TINY, FAR = 1e-8, 1e9


def _moved(piece, table):
    """Origins matter to a model without a flat intercept, and a named term's prior is in its own units."""
    table, named = table.copy(), piece.formula.split(" + ")
    if "0 + ." not in piece.formula and "Intercept" not in piece.options.get("term_priors", {}):
        table[[*piece.responses, "x2"]] += FAR
    table[[*piece.responses, "x1"]] *= TINY
    table["clock"] = 7 * table["clock"] + 1e4
    table["z"] *= 1 if "z" in named else TINY
    table["t"] = 7 * table["t"] + FAR if "t | g" not in piece.formula and "t" not in named else table["t"]
    return table


def _rearranged(piece, table):
    labels = {name: [f"group {-code}" for code in table[name].factorize()[0]] for name in ("g", "h", "sub", "id")}
    table = table.assign(**labels).iloc[:, ::-1]
    order_is_time = getattr(piece.options.get("errors"), "time", "t") is None
    return table if order_is_time else table.sample(frac=1, random_state=0)


def _power(name):
    """The power of the response's unit that a quantity is in, once x1 is in the same unit."""
    if name.endswith("x1") or name.startswith(("rho", "h2", "background", "cor(", "df", "size", "rate", "sd(true")):
        return 0
    return 2 if name.startswith("sigma2") else 1


@pytest.mark.parametrize("piece", PIECES, ids=lambda piece: piece.name)
def test_the_same_data_written_another_way(piece):
    scaled, table = example(piece)
    table = _rearranged(piece, _moved(piece, table[:-NEW]))
    result = in_units(scaled, TINY).fit(table, candidates=piece.candidates[::-1], chains=1, draws=240 * EFFORT)
    draws = draws_of(result)
    assert_same_pip(result, fitted(piece))
    expected = draws_of(fitted(piece)).filter(regex=r"^(?!(\w+:)?Intercept$)")
    assert_same_law(expected, draws / [TINY ** _power(name) for name in draws])
