import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import slabfit as sf
from slabfit import InputError
from slabfit.base import limits, memory
from slabfit.data.design.design import build_design
from slabfit.data.read.stack import Dense


def values(design_or_rows):
    matrix = getattr(design_or_rows, "rows", design_or_rows).candidates
    return matrix.take(np.arange(matrix.shape[1])).T


def assert_matrix(design, expected):
    np.testing.assert_allclose(values(design), expected, atol=1e-12)
    np.testing.assert_allclose(design.mean, expected.mean(axis=0), atol=1e-12)
    np.testing.assert_allclose(design.sd, expected.std(axis=0), atol=1e-12)
    vectors = np.random.default_rng(0).normal(size=(3, len(expected)))
    start, stop = 1, expected.shape[1] - 1
    products = design.rows.candidates.products(vectors, start, stop, design.mean[start:stop])
    np.testing.assert_allclose(products, vectors @ (expected - design.mean)[:, start:stop], atol=1e-9)


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


FORMS = {
    "C order": np.copy,
    "F order": np.asfortranarray,
    "read-only": read_only,
    "strided": lambda x: np.repeat(np.repeat(x, 2, axis=0), 2, axis=1)[::2, ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "int8": lambda x: x.astype(np.int8),
    "uint16": lambda x: x.astype(np.uint16, order="F"),
    "bool": lambda x: x.astype(bool),
    "float32": lambda x: x.astype(np.float32),
    "big-endian": lambda x: x.astype(">f8"),
    "csr": sparse.csr_matrix,
    "coo int8": lambda x: sparse.coo_array(x.astype(np.int8)),
    "frame": pd.DataFrame,
    "separate columns": lambda x: pd.DataFrame({j: c.copy() for j, c in enumerate(x.T)}, copy=False),
    "mixed frame": lambda x: pd.DataFrame(x).astype({2: "Int64", 5: bool, 6: "float32", 9: object}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kept", [1.0, 0.8, 0.1])
def test_every_form_gives_the_float64_answer(form, kept):
    rng = np.random.default_rng(1)
    x = (rng.random((130, 2100)) < 0.4).astype(float)
    y = np.where(rng.random(130) < kept, rng.normal(size=130), np.nan)
    assert_matrix(build_design("y ~ .", {"y": y}, candidates=FORMS[form](x)), x[~np.isnan(y)])


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
@pytest.mark.parametrize("framed", [False, True])
def test_a_matrix_is_neither_copied_nor_changed(dtype, framed):
    rng = np.random.default_rng(2)
    x = read_only(rng.integers(0, 3, (4000, 1000)).astype(dtype))
    data = pd.DataFrame({"y": rng.normal(size=4000)}).sample(3900, random_state=0)
    candidates = pd.DataFrame(x, copy=False) if framed else x
    data = data if framed else data.reindex(range(4000))
    tracemalloc.start()
    design = build_design("y ~ .", data, candidates=candidates, threads=1)
    design.rows.candidates.products(np.ones((1, 3900)), 0, 1000, design.mean)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.size


def test_a_memory_map_with_more_than_two_billion_cells(tmp_path):
    n, p = 50_000, 44_000
    x = np.memmap(tmp_path / "x", np.int8, "w+", shape=(n, p))
    x[-1, -1], x[-2, -1] = 100, 3
    block = Dense(np.asarray(x)).pick(np.array([0, n - 2, n - 1]))
    assert block.take(np.array([p - 1])).tolist() == [[0, 3, 100]]
    assert block.products(np.ones((1, 3)), p - 2, p).tolist() == [[0, 103]]
    assert block.sums(p - 1, p).ravel().tolist() == [0, 103, 10009]


def test_origins_units_and_threads_do_not_matter():
    rng = np.random.default_rng(3)
    x, data = rng.integers(-8, 9, (40, 5000)) / 8, {"y": rng.normal(size=40)}
    plain = build_design("y ~ .", data, candidates=x, threads=1)
    np.testing.assert_array_equal(build_design("y ~ .", data, candidates=x, threads=3).sd, plain.sd)
    np.testing.assert_allclose(build_design("y ~ .", data, candidates=x * 1e-8).sd, plain.sd * 1e-8)
    origin = np.where(np.arange(5000) % 2, 1e9, 0)
    moved = build_design("y ~ .", data, candidates=x + origin)
    np.testing.assert_allclose(moved.sd, plain.sd, rtol=1e-12)
    vectors = rng.normal(size=(2, 40))
    np.testing.assert_allclose(moved.rows.candidates.products(vectors, 0, 5000, origin), vectors @ x, atol=1e-12)


@pytest.fixture
def table():
    rng = np.random.default_rng(4)
    frame = pd.DataFrame(rng.normal(size=(30, 6)), columns=["y", "a", "g1", "g2", "g3", "time"])
    return frame.set_axis([f"r{i}" for i in range(30)])


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_a_left_out_row_may_hold_anything_and_may_leave_a_constant(table, form):
    x = table.to_numpy(copy=True)
    x[:, 2] = 0.1
    x[0, 1:4] = np.inf, 5, np.nan
    design = build_design("y ~ .", {"y": [np.nan, *table.y[1:]]}, candidates=form(x))
    assert_matrix(design, x[1:])
    assert design.sd[2] == 0
    assert "1 constant candidate (probability 0): x2" in design.notes[1]
    with pytest.raises(InputError, match="'x1' is infinite in row 'r0'"):
        build_design("y ~ .", table, candidates=form(x))


@pytest.mark.parametrize(
    ("formula", "candidates", "expected"),
    [
        ("y ~ . + log(abs(a)) - g2", None, ["g1", "g3", "time"]),
        ("y ~ .", ["g3", "A"], ["g3", "a"]),
        ("y ~ .", np.array(["y", "g1"]), ["g1"]),
        ("y ~ . - g2", sf.columns(first="g1", last="g3"), ["g1", "g3"]),
        ("y ~ .", sf.columns(first="g2", regex="^g"), ["g2", "g3"]),
        ("y ~ . - x1", np.eye(30, 3), ["x0", "x2"]),
        ("y ~ a", None, []),
    ],
)
def test_what_the_dot_stands_for(table, formula, candidates, expected):
    assert list(build_design(formula, table, candidates=candidates).candidates) == expected


def test_a_response_is_never_its_own_candidate(table):
    assert "y" not in build_design("y ~ .", table[["y"]], candidates=table).candidates


def test_text_identifiers_and_row_indexes(table):
    data = table[["y"]].assign(
        index=range(30), sex=["F", "M "] * 15, site=["a", "b", "c"] * 10, name=table.index, day="2024-03-01"
    )
    design = build_design("y ~ .", data)
    assert design.candidates == ("sex[M]", "site[a]", "site[b]", "site[c]")
    assert design.factors == {"site": (1, 2, 3)}
    assert values(design)[:3].tolist() == [[0, 1, 0, 0], [1, 0, 1, 0], [0, 0, 0, 1]]
    assert [note.split(": ")[1] for note in design.notes] == ["index.", "day.", "name."]


def test_products_with_time_do_not_depend_on_origins(table):
    x = table[["a", "g1", "g2", "g3"]].to_numpy()
    time = (table.time - table.time.mean()).to_numpy()[:, None]
    design = build_design("y ~ . + .:time", table)
    assert design.candidates[3:5] == ("g3", "a:time")
    assert_matrix(design, np.hstack([x, (x - x.mean(axis=0)) * time]))
    assert_matrix(build_design("y ~ 0 + .:time", table), x * time)
    moved = build_design("y ~ .:time", table + 1e6)
    np.testing.assert_allclose(values(moved), values(design)[:, 4:], atol=1e-8)
    np.testing.assert_allclose(values(design.encode(table[3:4])), values(design)[3:4])


def test_frames_are_matched_by_index_and_files_by_id(table, tmp_path):
    genes = table[["g1", "g2", "g3"]]
    design = build_design("y ~ .", table[:-1], candidates=genes[:1:-1])
    assert_matrix(design, genes[2:-1].to_numpy())
    assert design.notes == (
        "Left out 2 rows unmatched in the candidates.",
        "Ignored 1 row of the candidates, unmatched in the data.",
    )
    path = tmp_path / "genes.csv"
    genes[::-1].to_csv(path, index_label="id")
    visits = pd.concat([table, table]).reset_index(names="id")
    assert_matrix(build_design("y ~ .", visits, candidates=path, match="id"), np.vstack([genes, genes]))
    assert_matrix(build_design("y ~ .", table, candidates=path, match="position"), genes[::-1].to_numpy())
    with pytest.raises(InputError, match="position"):
        build_design("y ~ .", table, candidates=path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"candidates": pd.DataFrame({"x": [1, 2]}, index=["r1", "r1"])}, "'r1' is repeated"),
        ({"candidates": pd.DataFrame({"x": range(30)})}, "No row"),
        ({"candidates": np.ones((29, 2))}, "29 rows and the data 30"),
        ({"candidates": np.ones((30, 2), complex)}, "real numbers"),
        ({"candidates": np.ones(30)}, "two-dimensional"),
        ({"candidates": np.ones((30, 2)), "match": "a"}, "no IDs"),
        ({"candidates": ["a", "a"]}, "repeated"),
        ({"candidates": "a"}, "list"),
        ({"candidates": sf.columns(regex="zz")}, "no column"),
        ({"match": "a"}, "there is none"),
        ({"missing": "mean"}, "impute"),
    ],
)
def test_refused_candidates(table, options, message):
    with pytest.raises(InputError, match=message):
        build_design("y ~ .", table, **options)


def test_limits_on_candidates_levels_and_memory(table, monkeypatch):
    with pytest.raises(InputError, match="more than the limit"):
        build_design("y ~ .", table, candidates=sparse.coo_array((30, limits.CANDIDATES + 1)))
    many = {"y": np.arange(9000.0), "g": [f"g{i % 3000}" for i in range(9000)]}
    for formula in ("y ~ .", "y ~ g"):
        with pytest.raises(InputError, match="3,000 levels"):
            build_design(formula, many)
    monkeypatch.setattr(memory, "available_memory", lambda: 10**8)
    with pytest.raises(InputError, match=r"needs about 0\.20 GB, and 0\.10 GB"):
        build_design("y ~ .", table, candidates=sparse.coo_array((30, 10**6)))


@pytest.mark.parametrize("order", ["C", "F"])
def test_positions_outside_a_matrix_wrap_or_are_refused_as_in_numpy(order):
    x = np.arange(20.0).reshape(5, 4).copy(order=order)
    last = Dense(x).pick(np.array([-2, -1]))
    np.testing.assert_array_equal(last.take(np.array([-1, 0])), x[-2:, [-1, 0]].T)
    with pytest.raises(IndexError):
        last.take(np.array([4]))
    with pytest.raises(IndexError):
        Dense(x).pick(np.array([5]))
