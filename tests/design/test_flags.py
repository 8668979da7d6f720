"""A column's being empty, as a candidate."""

import numpy as np
import pandas as pd
import pytest
from proofs.harness import fit

import slabfit as sf

QUICK = {"draws": 150, "chains": 2}


def table(n=400):
    """y is 2 higher where b is empty. c has nine empty cells, and the text column has ten."""
    rng = np.random.default_rng(0)
    found = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc")).assign(text=rng.choice(list("pqr"), n))
    empty = rng.random(n) < 0.2
    found["y"] = found["a"] + 2 * empty + rng.normal(size=n)
    found.loc[empty, "b"] = np.nan
    found.loc[:8, "c"] = np.nan
    found.loc[20:29, "text"] = None
    return found


def test_empty_cells_that_predict_the_response_are_found_and_used(tmp_path):
    result = fit("y ~ .", table(), **QUICK)
    assert list(result.pip.index[-3:]) == ["text[r]", "b[missing]", "text[missing]"]
    assert set(result.selected()) == {"a", "b[missing]"}
    new = pd.DataFrame({"a": 0.0, "b": [0.0, np.nan], "c": 0.0, "text": "p"})
    predicted = result.predict(new)
    assert predicted["mean"].diff().iloc[1] == pytest.approx(2, abs=0.4)
    pd.testing.assert_frame_equal(result.predict(new.tail(1)), predicted.tail(1))
    for data in (True, False):
        result.save(tmp_path / "fit.slab", data=data)
        pd.testing.assert_frame_equal(sf.load(tmp_path / "fit.slab").predict(new), predicted)


@pytest.mark.parametrize("formula", ["y ~ .^2", "y ~ s(.)"])
def test_it_has_no_products_and_no_bend(formula):
    names = fit(formula, table(), **QUICK).pip.index
    assert [name for name in names if "missing" in name] == ["b[missing]", "text[missing]"]


def test_it_has_its_columns_prior_weight():
    assert fit("y ~ .", table(), prior=sf.SpikeSlab(weights={"b": 0}), **QUICK).pip["b[missing]"] == 0


def test_genotypes_and_dropped_rows_have_none():
    rng = np.random.default_rng(0)
    calls = pd.DataFrame(rng.choice([0, 1, 2, np.nan], (100, 8))).add_prefix("rs").assign(y=rng.normal(size=100))
    assert len(fit("y ~ .", calls, **QUICK).pip) == 8
    assert not fit("y ~ .", table(), missing="drop", **QUICK).pip.index.str.contains("missing").any()
