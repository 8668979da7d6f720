"""The five proofs of `Kinship`, on rotated rows alone and padded beside a second model."""

import numpy as np
import pandas as pd
import pytest
from oracles.pedigrees import families, kinship, write_bed

import slabfit as sf
from proofs import joint, test_enumeration, test_invariance, test_prediction
from proofs.harness import EFFORT, assert_same_law, assert_same_pip, draws_of, fit
from proofs.internals import altered, constant, misled, wrapped
from proofs.pieces import NEW, V, covariates, example, fitted, piece
from proofs.related_joint import RelatedJoint


def _matrix(ids, markers):
    return pd.DataFrame(2.5 * kinship(families(-(-len(ids) // 4), 4, markers)[: len(ids)]), ids, ids)


BY_ROW = _matrix(sorted({*covariates(14)["sub"], *covariates(9)["sub"]}), 40)
BY_SUBJECT, SINGULAR = _matrix([*range(1, 10), 99], 40), _matrix(list(BY_ROW.index), 8)


def related(matrix=BY_ROW, by="sub", **options):
    return sf.Kinship(matrix, by, **options)


PIECES = [
    piece("kinship", errors=related()),
    piece("kinship singular", "y ~ . + a", errors=related(SINGULAR, variance=V), weights="wt"),
    piece("kinship of subjects", "y ~ . + s(z, df=5)", errors=related(BY_SUBJECT, "id", variance=V)),
    piece("kinship of low rank", errors=related(rank=3, variance=V)),
    piece("kinship of known variance", errors=related(variance=1.5)),
    piece(
        "kinship and groups",
        "y ~ . + (1 | h)",
        errors=[related(variance=V), sf.Normal(V)],
        term_priors={"h": sf.InverseWishart(6, 2)},
    ),
    piece("kinship and student", errors=[related(variance=V), sf.StudentT(3, V)], weights="wt", rows=9),
    piece("kinship and a spline", errors=[related(), sf.VarianceSpline("z", 4, sf.InverseGaussian(1, 2))]),
]
BY_NAME = {one.name: one for one in PIECES}
every_piece = pytest.mark.parametrize("one", PIECES, ids=lambda one: one.name)


@every_piece
def test_the_posterior_is_exact(one):
    test_enumeration.test_the_posterior_is_exact(one)


def departures(monkeypatch, name):
    monkeypatch.setattr(joint, "_Joint", RelatedJoint)
    return joint.departures(BY_NAME[name])


@pytest.mark.parametrize(
    "name", ["kinship singular", "kinship of low rank", "kinship and groups", "kinship and a spline"]
)
def test_the_joint_law_is_kept(monkeypatch, name):
    assert (found := departures(monkeypatch, name)).empty, f"\n{found.to_string()}"


_POLYGENIC = "models.kinship.polygenic.Polygenic"
FAULTS = {
    "determinant": ("kinship singular", misled(f"{_POLYGENIC}.evaluate", "_rows", lambda rows: rows + 10)),
    "variances": (
        "kinship of low rank",
        wrapped(
            f"{_POLYGENIC}.evaluate", lambda f, own, free, system: f(own, free, system) + 0.9 * free[-1] + 2 * free[0]
        ),
    ),
    "polygenic values": (
        "kinship singular",
        misled(f"{_POLYGENIC}.update", "polygenic", lambda variance: variance / 4),
    ),
    "padding": (
        "kinship and a spline",
        altered("models.kinship.related.PaddedState.pad", errors=lambda errors: 0 * errors),
    ),
    "second model": (
        "kinship and groups",
        misled("models.kinship.related.PaddedState.condition", "response", lambda y: 0.8 * y),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_error_is_caught(monkeypatch, fault):
    name, plant = FAULTS[fault]
    plant(monkeypatch)
    assert not departures(monkeypatch, name).empty


def test_blocks_of_ones_give_a_random_intercept():
    table, labels, shared = (
        example(PIECES[0])[1][:-NEW],
        list("abcdef"),
        {"candidates": ["x1", "x2", "x3"], "draws": 500 * EFFORT},
    )
    ours = fit(
        "y ~ .", table, errors=sf.Kinship(np.equal.outer(*[table["g"].to_numpy(object)] * 2), variance=V), **shared
    )
    by_id = fit("y ~ .", table, errors=sf.Kinship(pd.DataFrame(np.eye(6), labels, labels), "g", variance=V), **shared)
    theirs = fit("y ~ .", table, errors=sf.CompoundSymmetry("g", sf.Uniform(0, 1), V), **shared)
    for result in (ours, by_id):
        assert_same_pip(result, theirs)
        assert_same_law(draws_of(result).rename(columns={"h2": "rho"}), draws_of(theirs))


def test_columns_that_are_rotated_as_they_are_read(monkeypatch):
    for one in (BY_NAME["kinship"], BY_NAME["kinship of low rank"]):
        (scaled, table), stored = example(one), fitted(one)
        with monkeypatch.context() as patch:
            constant("sampler.constants.ROTATED_BYTES", 0)(patch)
            assert_same_law(draws_of(stored), draws_of(scaled.fit(table[:-NEW], chains=1, draws=400 * EFFORT)))


@pytest.mark.parametrize(("trait", "share"), [("CD8", 0.6097), ("MCH", 0.6359)])
def test_no_candidates_gives_gemmas_share(mice, trait, share):
    result = fit(f"{trait} ~ 1", mice.with_name("pheno.tsv"), errors=sf.Kinship(mice), draws=200)
    assert result.nuisance.loc["h2", "mean"] == pytest.approx(share, abs=0.01)


@every_piece
def test_units_origins_and_orders(monkeypatch, one):
    monkeypatch.setattr(
        test_invariance, "_rearranged", lambda _, table: table.sample(frac=1, random_state=0).iloc[:, ::-1]
    )
    test_invariance.test_the_same_data_written_another_way(one)


def test_the_counted_allele_and_the_order_of_the_file(tmp_path):
    calls, ids, rng = families(10, 6, 1000), np.array([f"s{i}" for i in range(60)]), np.random.default_rng(0)
    table, turned = (
        pd.DataFrame({"y": calls[:, 2] + calls @ rng.normal(0, 0.04, 1000) + rng.normal(size=60)}, ids),
        np.arange(1000) % 2 == 0,
    )
    files = (
        write_bed(tmp_path / "a.bed", calls, ids),
        write_bed(tmp_path / "b.bed", np.where(turned, 2 - calls, calls)[::-1], ids[::-1]),
    )
    first, second = (fit("y ~ .", table, candidates=sf.genotypes(path, "1:1-4"), draws=300 * EFFORT) for path in files)
    assert first.errors == [sf.Kinship()]
    assert_same_pip(first, second)
    assert_same_law(draws_of(first).drop(columns="Intercept"), draws_of(second).eval("v0 = -v0\nv2 = -v2"))


@every_piece
def test_predictions(one):
    test_prediction.test_predictions_are_exact(one)
    test_prediction.test_a_row_alone_or_among_others(one, "mean")
    test_prediction.test_a_forecast_does_not_use_the_response_that_it_predicts(one)
