"""Proofs 4 and 5 for the families: what must not matter does not, and each row is predicted by itself."""

import numpy as np
import pandas as pd
import pytest
from proofs.harness import assert_agree, assert_same_law, assert_same_pip, chain_mean, draws_of, fit

from families.examples import EXAMPLES, PLAIN
from slabfit.models.observations.link.prediction import predictor

SLOPES = ["x0", "x1", "x2", "z"]


@pytest.mark.parametrize("name", [*PLAIN[:3], "cox with spells"])
def test_units_origins_and_order_do_not_matter(name):
    example, factors = EXAMPLES[name], pd.Series([1e-4, -3.0, 1.0, 1e5], SLOPES)
    table = example.table()
    other = table.assign(**(table[SLOPES] * factors + [5, 1e3, -2, 1e8]), o=table["o"] + 30).sample(
        frac=1, random_state=1
    )
    if example.family == "cox":
        other[["start", "stop"]] = np.exp(other[["start", "stop"]] / 3) - 2
        other["site"] = other["site"].map({"north": 7, "south": 2})
    first, second = example.fit(table), example.fit(other[other.columns[::-1]], seed=2)
    assert_same_pip(first, second)
    assert_same_law(draws_of(first)[SLOPES], draws_of(second)[SLOPES] * factors)
    links = [
        pd.DataFrame(predictor(one.posterior, one.design.encode(rows.sort_index().head(4)), np.arange(2000)))
        for one, rows in ((first, table), (second, other))
    ]
    assert_agree(*map(chain_mean, links))


def test_the_other_event_turns_the_signs():
    example = EXAMPLES["binomial"]
    table = example.table()
    first, second = example.fit(table), example.fit(table.assign(o=-table["o"]), event=0, seed=2)
    assert_same_pip(first, second)
    assert_same_law(draws_of(first)[[*SLOPES, "Intercept"]], -draws_of(second))


def test_the_reference_level_does_not_matter_even_without_events():
    table = pd.DataFrame({"f": list("abc") * 8, "y": [0, 3, 1, 0, 0, 2] * 4})
    tables = table, table.assign(f=table["f"].replace("a", "z"))
    first, second = (draws_of(fit("y ~ f", one, family="poisson", draws=2000, chains=2)) for one in tables)
    second = pd.DataFrame({"f[T.b]": -second["f[T.z]"], "f[T.c]": second["f[T.c]"] - second["f[T.z]"]})
    assert_same_law(first[second.columns], second)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_row_is_predicted_alike_alone_or_among_others(name):
    example = EXAMPLES[name]
    result, new = example.fit(draws=100), example.table(seed=5).drop(columns="y").head(7)
    if "g" in new:
        new.loc[[2, 3], "g"] = 99
    asks = [result.predict, lambda rows: result.predict(rows, scale="link")]
    for ask in asks + [lambda rows: result.survival(rows, [2, 6.5])] * (example.family == "cox"):
        pd.testing.assert_frame_equal(ask(new), pd.concat([ask(new.loc[[i]]) for i in new.index]), rtol=1e-7)
