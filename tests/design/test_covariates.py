"""`covariates=`, files with no header, and `rank_normal`."""

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from scipy.stats import norm, rankdata

import slabfit as sf
from slabfit import InputError
from slabfit.data.design.design import Design, build_design

RNG = np.random.default_rng(0)
IDS = [f"s{i}" for i in range(30)]
DATA = pd.DataFrame({"IID": IDS, "y": RNG.normal(size=30).round(4), "x": RNG.normal(size=30).round(4)})
COVARIATES = pd.DataFrame({"IID": IDS, "age": RNG.uniform(20, 70, 30).round(2), "pc 1": RNG.normal(size=30).round(4)})
EXPECTED = np.column_stack([np.ones(30), COVARIATES.iloc[:, 1:]])
CALLS = RNG.integers(0, 3, (30, 4)).astype(np.int8)


def saved(path, frame, **options):
    frame.to_csv(path, **{"sep": "\t", "index": False} | options)
    return path


@pytest.fixture
def bed(tmp_path):
    to_bed(tmp_path / "g.bed", CALLS, properties={"iid": IDS, "sid": list("abcd")})
    return tmp_path / "g.bed"


FORMS = {
    "frame": lambda path: COVARIATES[::-1].reset_index(drop=True),
    "indexed": lambda path: COVARIATES.set_index("IID")[::-1].rename_axis(None),
    "array": lambda path: EXPECTED[:, 1:],
    "file": lambda path: saved(path, COVARIATES[::-1], sep=";", decimal=","),
    "plink": lambda path: saved(path, COVARIATES[::-1].assign(FID=0)[["FID", "IID", "age", "pc 1"]]),
    "no header": lambda path: saved(path, COVARIATES[::-1], header=False),
    "families and no header": lambda path: saved(
        path, COVARIATES[["IID", "IID", "age", "pc 1"]], header=False, sep=" "
    ),
    "samples as columns": lambda path: saved(path, COVARIATES.set_index("IID")[::-1].T, index=True, index_label="id"),
    "and their names last": lambda path: saved(path, COVARIATES.set_index("IID").T.assign(id=["age", "pc 1"])),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_column_is_a_named_term(tmp_path, form):
    given = FORMS[form](tmp_path / "c.txt")
    design = Design.from_state(build_design("y ~ .", DATA, covariates=given).to_state(np.arange(1)))
    assert (design.formula, design.candidates) == ("y ~ .", ("x",))
    assert design.named[1:] == (("COVAR1", "COVAR2") if form == "array" or "no header" in form else ("age", "pc 1"))
    np.testing.assert_allclose(design.rows.named, EXPECTED)
    np.testing.assert_allclose(design.encode(DATA, covariates=given).named, EXPECTED)
    with pytest.raises(InputError, match="covariates="):
        design.encode(DATA)


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}, None], ids=["tabs", "decimal commas", "frame"])
def test_samples_as_columns_may_have_a_row_of_labels(tmp_path, options):
    upright = COVARIATES.assign(batch=[None, *"ABC" * 9, "A", "B"]).set_index("IID")
    given = upright.T.rename_axis("id")
    if options is not None:
        spelt = given.map(lambda cell: str(cell).replace(".", options.get("decimal", ".")), na_action="ignore")
        given = saved(tmp_path / "c.txt", spelt, index=True, **options)
    design = build_design("y ~ .", DATA, covariates=given)
    assert design.named == ("Intercept", "age", "pc 1", "batch[T.B]", "batch[T.C]")
    np.testing.assert_allclose(design.rows.named, build_design("y ~ .", DATA, covariates=upright).rows.named)


def test_a_stray_word_in_a_row_of_numbers_is_refused(tmp_path):
    given = COVARIATES.assign(age=["ND", *range(29)]).set_index("IID").T
    with pytest.raises(InputError, match=r"'age' should hold numbers, but line 2 of \S*c.txt has 'ND'"):
        build_design("y ~ .", DATA, covariates=saved(tmp_path / "c.txt", given, index=True, index_label="id"))


def test_the_formula_may_use_or_remove_a_covariate():
    assert build_design("y ~ . - AGE", DATA, covariates=COVARIATES).named == ("Intercept", "pc 1")
    assert build_design("y ~ . + log(age)", DATA, covariates=COVARIATES).named == ("Intercept", "log(age)", "pc 1")
    assert build_design("y ~ 1", DATA, covariates=DATA).named == ("Intercept", "x")
    assert build_design("y ~ 1", DATA, covariates=["x"]).named == ("Intercept", "x")


def test_rows_and_columns_that_cannot_be_used_are_counted():
    given = COVARIATES[2:].assign(sex="F", site=["a", "b"] * 14)
    given.loc[5, "age"] = np.nan
    design = build_design("y ~ .", DATA.assign(y=DATA.y.mask(DATA.index == 9)), covariates=given)
    assert list(design.rows.index) == [i for i in range(2, 30) if i not in (5, 9)]
    assert design.named == ("Intercept", "age", "pc 1", "site[T.b]")
    assert all(
        part in " ".join(design.notes) for part in ("2 rows unmatched in the covariates", "constant covariate: sex")
    )


def test_refusals(tmp_path):
    for given, message in [
        (COVARIATES.assign(x=1.0), "'x' is a column of both"),
        (pd.concat([COVARIATES] * 2), "repeated in the covariates"),
        (saved(tmp_path / "d.txt", COVARIATES.assign(age=["<5", *range(29)])[::-1]), r"line 31 of \S*d.txt"),
        (COVARIATES[["IID"]], "no column but the IDs"),
        (saved(tmp_path / "c.txt", COVARIATES.drop(columns="IID")), "file of covariates lines up"),
    ]:
        with pytest.raises(InputError, match=message):
            build_design("y ~ .", DATA, covariates=given)


@pytest.mark.parametrize("lead", [["IID"], ["IID", "IID"]])
def test_a_phenotype_file_with_no_header(tmp_path, bed, lead):
    stranger = pd.DataFrame({"IID": ["nobody"], "y": [0.5], "x": [0.5]})
    data = pd.concat([stranger, DATA.assign(x=DATA.x.mask(DATA.index == 3, -9))[::-1]])
    design = build_design(
        "PHENO2 ~ .", saved(tmp_path / "p.txt", data[[*lead, "y", "x"]], header=False), candidates=bed
    )
    kept = np.delete(np.arange(30), 3)[::-1]
    np.testing.assert_array_equal(design.rows.y[:, 0], DATA.x[kept])
    np.testing.assert_array_equal(design.rows.candidates.take(np.arange(4)).T, CALLS[kept])


def test_genotypes_alone_are_new_rows(bed):
    rows = build_design("y ~ .", DATA, candidates=bed, covariates=COVARIATES).encode(bed, covariates=COVARIATES[::-1])
    assert list(rows.index) == IDS
    np.testing.assert_allclose(rows.named, EXPECTED)


def test_rank_normal_scores_new_rows_by_the_fitted_ones():
    data = DATA.assign(y=np.exp(DATA.y).round(0))
    design = build_design("rank_normal(y) ~ rank_normal(x)", data)
    for ours, column in ((design.rows.y[:, 0], data.y), (design.rows.named[:, 1], data.x)):
        np.testing.assert_allclose(ours, norm.ppf((rankdata(column) - 0.375) / 30.25))
    new = design.encode(pd.DataFrame({"x": [data.x[4], 1e9]})).named[:, 1]
    np.testing.assert_allclose(new, [design.rows.named[4, 1], design.rows.named[:, 1].max()])


def test_a_covariate_that_absorbs_one_odd_sample_is_no_finding():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(100, 3)), columns=["y", "x", "pc"])
    data["y"] += data["x"]
    data.loc[0, ["y", "pc"]] = 12, 200
    options = {"errors": sf.Normal(), "seed": 1, "threads": 1}
    assert not sf.fit("y ~ . + pc", data, **options).checks().loc["influence", "passed"]
    assert sf.fit("y ~ .", data, covariates=["pc"], **options).checks().loc["influence", "passed"]
