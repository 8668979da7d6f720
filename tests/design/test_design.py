import json

import numpy as np
import pandas as pd
import pytest

from slabfit import InputError
from slabfit.data.design.design import Design, build_design

RICH = "scale(y) + y2 ~ . + .:t + t + C(k)*site + poly(a, 2) + bs(b, df=4) + s(center(z)) + (1 + t | clinic/id)"


@pytest.fixture
def table():
    rng = np.random.default_rng(5)
    frame = pd.DataFrame(rng.normal(size=(120, 8)), columns=["y", "y2", "a", "b", "z", "t", "x1", "x2"])
    frame["x2"] += 3 * frame.x1
    frame.loc[::9, "x1"] = np.nan
    frame.loc[::7, "y2"] = np.nan
    frame.loc[[50, 51], "b"] = -4, 4
    return frame.assign(
        k=rng.integers(1, 4, 120),
        site=rng.choice(["p", "q"], 120),
        kind=rng.choice(["u", "v", "w"], 120),
        clinic=np.repeat(["A", "B", "C"], 40),
        id=np.arange(120) // 4,
        visit=pd.Categorical.from_codes(np.arange(120) % 4, ["pre", "early", "mid", "late"], ordered=True),
        day=pd.date_range("2024-01-01", periods=120),
        w=rng.uniform(1, 2, 120),
    ).set_axis([f"r{i}" for i in range(120)])


@pytest.fixture
def design(table):
    return build_design(RICH, table, weights="w", uses=("visit", "day"))


def numbers(rows):
    candidates = rows.candidates.take(np.arange(rows.candidates.shape[1])).T
    groups = [part for group in rows.groups for part in (group.level, group.values)]
    return np.column_stack([rows.y, rows.named, rows.weights, *rows.smooths, *groups, candidates])


def through_json(state):
    """The state after a trip that only JSON values and plain arrays survive."""
    arrays = []

    def store(array):
        assert array.dtype.kind in "biuf"
        arrays.append(array)
        return {"array": len(arrays) - 1}

    text = json.dumps(state, default=store, allow_nan=False)
    return json.loads(text, object_hook=lambda item: arrays[item["array"]] if "array" in item else item)


def test_what_the_design_says(design):
    assert design.responses == ("scale(y)", "y2")
    assert design.named_terms[:4] == ("Intercept", "t", "C(k)", "C(k)")
    assert [(g.name, g.columns, len(g.levels)) for g in design.groups] == [
        ("clinic", ("Intercept", "t"), 3),
        ("clinic:id", ("Intercept", "t"), 30),
    ]
    assert design.groups[1].levels[11] == "B:11"
    assert design.factors == {"kind": (2, 3, 4), "kind:t": (8, 9, 10)}
    assert design.rows.table.visit.cat.ordered


def test_a_row_is_encoded_alike_alone_or_in_any_batch_or_file(design, table, tmp_path):
    fitted = numbers(design.rows)
    np.testing.assert_allclose(numbers(design.encode(table.iloc[::-1, ::-1])), fitted[::-1])
    for i in (0, 9, 10):
        np.testing.assert_allclose(numbers(design.encode(table[i : i + 1])), fitted[i : i + 1])
    table[:5].to_csv(tmp_path / "new.csv", sep=";", decimal=",")
    new = design.encode(tmp_path / "new.csv")
    np.testing.assert_allclose(numbers(new), fitted[:5])
    assert new.table.visit.dtype == table.visit.dtype
    assert new.table.day.tolist() == table.day[:5].tolist()
    np.testing.assert_array_equal(design.encode_named(table[["t", "k", "site", "a", "b"]]), design.rows.named)


def test_a_restored_design_encodes_exactly_as_before(design, table):
    restored = Design.from_state(through_json(design.to_state(np.arange(10))))
    assert restored.complete
    assert (restored.named, restored.candidates, restored.notes) == (
        design.named,
        design.candidates,
        design.notes,
    )
    pd.testing.assert_frame_equal(restored.rows.table, design.rows.table)
    pd.testing.assert_index_equal(restored.rows.index, design.rows.index)
    np.testing.assert_array_equal(numbers(restored.rows), numbers(design.rows))
    new = table[:12].assign(x2=lambda frame: frame.x2.where(frame.k > 1))
    np.testing.assert_array_equal(numbers(restored.encode(new)), numbers(design.encode(new)))


def test_a_restored_design_holds_only_what_was_kept(design, table):
    keep = np.array([5])
    restored = Design.from_state(through_json(design.to_state(keep)))
    assert not restored.complete
    expected = design.rows.candidates.take(keep)
    np.testing.assert_array_equal(restored.rows.candidates.take(keep), expected)
    np.testing.assert_allclose(restored.encode(table, needed=keep).candidates.take(keep), expected)
    for action in (lambda: restored.rows.candidates.take([1]), lambda: restored.subset(np.arange(50))):
        with pytest.raises(InputError, match="Fit again"):
            action()


def test_a_subset_is_the_design_of_its_rows(design, table):
    train, test = np.arange(20, 120), np.arange(20)
    subset = design.subset(train)
    alone = build_design(RICH, table.iloc[train], weights="w", uses=("visit", "day"))
    np.testing.assert_allclose(numbers(subset.rows), numbers(alone.rows))
    np.testing.assert_allclose(numbers(design.held_out(test, subset)), numbers(alone.encode(table.iloc[test])))


def test_what_new_rows_may_lack(design, table):
    new = table[:3].drop(columns=["y", "y2", "w", "id", "visit", "day", "kind", "x2"])
    rows = design.encode(new, needed=np.array([0]))
    assert np.isnan(rows.y).all()
    assert rows.weights is None
    assert "visit" not in rows.table
    assert rows.groups[0].level.tolist() == [0, 0, 0]
    assert (rows.groups[1].level.tolist(), len(set(rows.groups[1].label))) == ([-1] * 3, 3)


def test_new_groups_beside_known_ones(table):
    design = build_design("y ~ (1 | id)", table)
    (group,) = design.encode({"id": ["new", "7", "new", "other"]}).groups
    assert (group.level.tolist(), group.label.tolist()) == ([-1, 7, -1, -1], [30, 7, 30, 31])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"site": ["p", "zz"]}, "level 'zz' in row 'r1'"),
        ({"k": [1, 9]}, "level 9 in row 'r1'"),
        ({"a": [1, np.nan]}, "'a' is empty in row 'r1'"),
        ({"a": [1, "x"]}, "row 'r1' has 'x'"),
        ({"x2": [1, np.inf]}, "'x2' is infinite in row 'r1'"),
        ({"w": [1, 0]}, "is 0 in row 'r1'"),
    ],
)
def test_a_new_row_is_refused_by_name_and_never_dropped(design, table, change, message):
    with pytest.raises(InputError, match=message):
        design.encode(table[:2].assign(**change))


def test_rows_that_are_left_out_are_counted(table):
    table.loc[["r0", "r1"], "y"] = np.nan
    table.loc["r2", "a"], table.loc["r3", "clinic"], table.loc["r4", "day"], table.loc["r5", "w"] = (
        None,
        None,
        None,
        0,
    )
    design = build_design("y + y2 ~ a + (1 | clinic)", table, weights="w", uses=("day",))
    assert design.rows.index[:2].tolist() == ["r1", "r6"]
    reasons = ("without a response", "without a", "without clinic", "without day", "of weight zero")
    assert design.notes == tuple(f"Left out 1 row {reason}." for reason in reasons)


def test_measurement_errors(table):
    design = build_design("y ~ me(a, sd=e) + me(b, z, cov=[[.2, .1], [.1, .3]])", table.assign(e=table.w / 4))
    first, second = design.rows.measured
    np.testing.assert_allclose(first.error[:, 0, 0], (table.w / 4) ** 2)
    np.testing.assert_array_equal(second.values, table[["b", "z"]])
    assert second.error.tolist() == [[[0.2, 0.1], [0.1, 0.3]]]


def test_named_terms_in_any_units_and_origins_are_accepted(table):
    design = build_design("y ~ a*b + z + day", table.assign(a=table.a + 1e9, z=table.z * 1e-8))
    assert np.diff(design.rows.named[:, design.named.index("day")]).tolist() == [1] * 119


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        ("y ~ a", {"y": 0.1}, "constant"),
        ("y ~ a", {"y": lambda f: f.y.replace(f.y.iloc[3], np.inf)}, "'y' is infinite in row 'r3'"),
        ("y ~ a", {"a": lambda f: f.a.replace(f.a.iloc[3], -np.inf)}, "'a' is infinite in row 'r3'"),
        ("log(y) ~ a", {}, r"'log\(y\)' is not a number in row 'r0'"),
        ("y + y2 ~ a", {"y2": np.nan}, "'y2' has no observed cell"),
        ("y ~ Y", {}, "the same column"),
        ("kind ~ a", {"kind": [a + b for a in "abcde" for b in "abcdef"] * 4}, "'kind' has 30 labels"),
        ("y ~ a + b + z", {"z": lambda f: 1e9 + f.a - 2 * f.b}, "'z' is collinear with a, b"),
        ("y ~ z + a", {"z": lambda f: 1e9 + f.a}, "'a' is collinear with z"),
        ("y ~ a", {"a": 0.1}, "collinear with the intercept"),
        ("y ~ clinic + C(id)", {}, "collinear"),
        ("y ~ site", {"site": "p"}, "only one level"),
        ("y ~ C(id)*k*a", {}, "120 columns"),
        ("y + y2 ~ site", {"y2": lambda f: f.y2.where(f.site == "p")}, "rows that have 'y2'"),
        ("y ~ (1 | id)", {"id": 1}, "only one group"),
        ("y ~ (1 | id)", {"id": range(120)}, "has one row"),
        ("y ~ s(site)", {}, "one number a row"),
        ("y ~ log(site)", {}, "Cannot compute"),
        ("y ~ .:kind", {}, "two levels"),
        ("y ~ me(a, sd=5)", {}, "own variance"),
        ("y ~ me(a, sd=b)", {}, "negative"),
        ("y ~ me(a, b, cov=[[.1, .5], [.5, .1]])", {}, "positive semidefinite"),
        ("y ~ a", {"w": lambda f: f.a}, "cannot be negative"),
        ("y ~ a", {"w": [1, 1] + [0] * 118}, "Too few rows"),
    ],
)
def test_refusals(table, formula, change, message):
    with pytest.raises(InputError, match=message):
        build_design(formula, table.assign(**change), weights="w")
