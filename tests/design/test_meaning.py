"""Tables that mean something else than they literally hold."""

import numpy as np
import pandas as pd
import pytest

import slabfit as sf
from slabfit import InputError
from slabfit.data.design.design import Design, build_design

pytestmark = pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")


@pytest.fixture
def table():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(36, 2)), columns=["y", "x"])
    return frame.assign(site=["Paris", "Orléans", "Lyon"] * 12, g=np.arange(36) // 4)


@pytest.mark.parametrize("terms", [".", "site", "C(site)", "(1 | site)"])
@pytest.mark.parametrize("spelling", ["PARIS", "Paris.", "\uff30aris"])
def test_levels_that_differ_only_in_spelling_are_refused(table, terms, spelling):
    changed = table.assign(site=[spelling, *table.site[1:]])
    with pytest.raises(InputError, match=f"'site'.*{spelling}"):
        build_design(f"y ~ {terms}", changed)
    with pytest.raises(InputError, match=f"'site'.*{spelling}"):
        build_design(f"y ~ {terms}", table).encode(changed[:1])


@pytest.mark.parametrize("terms", [".", "site"])
def test_categories_that_differ_only_in_spelling_are_refused(table, terms):
    with pytest.raises(InputError, match="'M'"):
        build_design(f"y ~ {terms}", table.assign(site=pd.Categorical(["m", "M", "k"] * 12)))


def test_the_case_of_genotypes_and_of_categorical_ids_counts(table):
    table = table.assign(site=["AA", "Aa", "aa"] * 12, g=pd.Categorical(["xY", "Xy", "XY", "z"] * 9))
    design = build_design("y ~ . + (1 | g)", table)
    assert (len(design.factors["site"]), len(design.groups[0].levels)) == (3, 4)
    assert design.encode(table).candidates.doubt is None


def test_numbered_levels_are_in_the_order_of_their_numbers(table):
    table["site"] = ["V10", "V2", "V12"] * 12
    design = Design.from_state(build_design("y ~ site", table).to_state(np.arange(0)))
    assert design.named == ("Intercept", "site[T.V10]", "site[T.V12]")
    assert design.encode(table[:1]).named.tolist() == [[1, 1, 0]]
    assert build_design("y ~ . - x - g", table.assign(site=["10 mg", "2.5 mg"] * 18)).candidates == ("site[10 mg]",)


@pytest.mark.parametrize("kind", [object, str])
def test_numbers_with_a_label_are_no_factor(table, kind):
    table["years"] = pd.Categorical(np.array(["refused", *[8, 9, 10, 11, 12] * 7], dtype=kind))
    with pytest.raises(InputError, match=r"'years'.*row 0 has 'refused'"):
        build_design("y ~ .", table)
    assert len(build_design("y ~ C(years)", table).named) == 6


@pytest.mark.parametrize("label", ["Total", "Grand total:", "MEAN (n = 34)"])
def test_rows_of_totals_are_left_out(table, label):
    table.index = [*range(10), "Lyon Total", *range(24), label]
    design = build_design("y ~ x", table)
    assert len(design.rows) == 34
    assert f"row {label!r}" in design.notes[0]


def test_a_block_of_statistics_under_the_table_is_left_out(table):
    table.index = pd.MultiIndex.from_arrays([[*map(str, range(33)), "Mean", "SD", "N"], table.g])
    assert len(build_design("y ~ x", table).rows) == 33


def test_a_level_called_total_is_kept(table):
    assert len(build_design("y ~ site", table.assign(site=["Partial", "Total"] * 18)).rows) == 36
    assert len(build_design("y ~ site", table.assign(site=["n", *["y", "n"] * 17, "Total"])).rows) == 35


@pytest.mark.parametrize(("terms", "by"), [(". + (1 | g)", ()), (". + age + C(sex) + (1 | g)", ()), (".", ("g",))])
def test_a_value_given_once_holds_for_the_subject(table, terms, by, tmp_path):
    def numbers(rows):
        return np.column_stack([rows.named, rows.candidates.take(np.arange(rows.candidates.shape[1])).T])

    full = table.assign(
        age=30.5 + table.g**2, sex=np.where(table.g % 2, "F", "M"), y=table.y.mask(table.index % 4 == 0)
    )
    sparse = full.assign(**{name: full[name].where(table.index % 4 == 0) for name in ("age", "sex")})
    sparse.to_csv(path := tmp_path / "visits.csv", index=False)
    design, clean = (build_design(f"y ~ {terms}", data, uses=by, by=by) for data in (path, full))
    np.testing.assert_allclose(numbers(design.rows), numbers(clean.rows))
    restored = Design.from_state(design.to_state(np.arange(len(design.candidates))))
    for rows, shift in ((slice(5, 7), 0), (slice(4, 8), 100)):
        given, meant = (data[rows].assign(g=table.g + shift) for data in (sparse, full))
        np.testing.assert_allclose(numbers(restored.encode(given)), numbers(clean.encode(meant)))


def test_a_fit_keeps_nothing_of_a_subjects_unused_columns(table):
    once = table.index % 4 == 0
    table = table.assign(name=np.where(once, "Secret" + table.g.astype(str), None), age=table.g.where(once) * 1.5)
    state = build_design("y ~ . - name + (1 | g)", table).to_state(np.arange(0))
    assert "age" in str(state["subjects"])
    assert "Secret" not in str(state)


def test_a_value_that_varies_within_subjects_is_not_carried(table):
    design = build_design("y ~ x + (1 | g)", table.assign(x=table.x.where(table.index % 4 < 2)))
    assert len(design.rows) == 18


@pytest.mark.parametrize(("term", "far"), [("s(x)", 999_999), ("s(x)", -99_999), ("s(x, penalty=False)", 999)])
def test_one_far_value_in_a_smooth_is_refused(table, term, far):
    with pytest.raises(InputError, match=f"value {far} is so far"):
        sf.fit(f"y ~ {term}", table.assign(x=[far, *table.x[1:]]))


def test_messages_name_the_users_column(table):
    table.loc[0, "site"] = None
    with pytest.raises(InputError, match="'site' is empty"):
        build_design("y ~ .", table, missing="raise")
    assert build_design("y ~ .", table).notes[0].endswith(": site.")
    assert build_design("y ~ .", table.rename(columns={"x": ""})).notes[0].endswith(": column 2.")


@pytest.mark.parametrize("lacking", [["a"], ["a", "b"], ["c"]])
def test_unknown_cells_widen_the_interval_by_what_is_unknown(lacking):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(3000, 3)) @ np.array([[1, 0.8, 0], [0, 0.6, 0], [0, 0, 1]])
    data = pd.DataFrame(x, columns=list("abc")).assign(y=x @ [3, 2, 2] + rng.normal(size=3000))
    fit = sf.fit("y ~ .", data, errors=sf.Normal(), draws=200, chains=1, seed=1)
    new = data[:2].copy()
    new.loc[0, lacking] = np.nan
    band = fit.predict(new)
    unknown = {"a": 9 * 0.36, "ab": 9 + 4 + 2 * 6 * 0.8, "c": 4}["".join(lacking)]
    # A standard deviation from 3,000 rows has a relative error of 0.013.
    np.testing.assert_allclose((band.upper - band.lower) / 3.92, np.sqrt([1 + unknown, 1]), rtol=0.06)


def test_the_mean_on_the_original_scale_allows_for_an_unknown_cell():
    x, noise = np.random.default_rng(2).normal(size=(2, 3000))
    fit = sf.fit("log(y) ~ .", {"x": x, "y": np.exp(x + 0.1 * noise)}, draws=200, chains=1, seed=1)
    # The mean and half the variance of x have a joint standard error of 0.022.
    assert np.log(fit.predict({"x": [np.nan]}, scale="original")["mean"].item()) == pytest.approx(0.505, abs=0.09)


@pytest.mark.parametrize("terms", [".", ". + .:x"])
def test_an_unseen_level_widens_the_interval(table, terms):
    table["y"] = 0.1 * table.y + 5 * (table.site == "Lyon")
    band = sf.fit(f"y ~ {terms}", table, draws=200, chains=1, seed=1).predict(table[:2].assign(site=["Nice", "Lyon"]))
    width = band.upper - band.lower
    assert width[0] > 3.5 * table.y.std() > 5 * width[1]
