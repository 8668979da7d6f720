"""K from each of its sources, among the fitted rows and between them and new ones."""

import gzip

import numpy as np
import pandas as pd
import pytest
from oracles.pedigrees import families, kinship, write_bed

import slabfit as sf
from slabfit.design.design import Design, build_design
from slabfit.design.kinship import markers, spectrum

CALLS = families(12, 5, 1200)
CALLS[1], CALLS[7, 3], CALLS[:, 5] = CALLS[0], np.nan, np.arange(60) == 20
IDS = np.array([f"s{i}" for i in range(60)])
FITTED = np.random.default_rng(0).permutation(60)[:45]
K = kinship(CALLS, FITTED)
ALL = pd.DataFrame({"IID": IDS, "y": np.random.default_rng(1).normal(size=60)})
DATA = ALL.assign(y=ALL.y.where(ALL.index.isin(FITTED)))[::-1]
ORDER = np.sort(FITTED)[::-1]


@pytest.fixture
def bed(tmp_path):
    return write_bed(tmp_path / "g.bed", CALLS, IDS)


def between(a, b):
    return a.loadings[a.sample] @ b.loadings[b.sample].T


def assert_gives(design, new, expected=K, order=ORDER):
    """Among the fitted rows, and for all 60 samples as `new` rows; before and after saving."""
    for own in (design, Design.from_state(design.to_state(np.arange(len(design.candidates))))):
        fitted, others = own.rows.kin, own.encode(*new).kin
        np.testing.assert_allclose(between(fitted, fitted), expected[np.ix_(order, order)], atol=1e-4)
        np.testing.assert_allclose(between(others, fitted), expected[:, order], atol=1e-4)
        np.testing.assert_allclose(
            between(others, others).diagonal() + others.leftover[others.sample], expected.diagonal(), atol=2e-4
        )


def test_k_comes_from_the_whole_file_whatever_the_region(bed, tmp_path):
    design = build_design("y ~ .", DATA, candidates=sf.genotypes(bed, "1:10-20")).related(None, None, None)
    assert design.kinship.default
    assert_gives(design, (ALL, sf.genotypes(bed, "1:10-20")))
    # Other IDs, and the other allele.
    turned = {"allele_1": ["C"] * 1200, "allele_2": ["A"] * 1200}
    assert_gives(design, (write_bed(tmp_path / "new.bed", 2 - CALLS, IDS[::-1], **turned),))


def test_k_from_other_genotypes_finds_new_rows_there(bed):
    for given in (bed, sf.genotypes(bed)):
        assert_gives(build_design("y ~ 1", DATA).related(given, None, None), (ALL,))


def test_k_from_plain_candidates():
    calls = CALLS[:, np.abs(np.nanmean(CALLS, axis=0) - 1) <= 0.98]
    design = build_design("y ~ .", DATA, candidates=calls[::-1]).related(None, None, None)
    assert_gives(design, (ALL, calls))


def listed(path, ids, text):
    path.with_name(path.name.removesuffix(".gz").removesuffix(".bin") + ".id").write_text(ids)
    path.write_bytes(text)
    return path


def lines(rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows).encode()


HEADED = "#IID\n" + "\n".join(IDS)
MATRICES = {
    "frame": lambda folder: pd.DataFrame(3 * K, IDS, IDS).iloc[::-1],
    "array": lambda folder: K[::-1, ::-1],
    "square": lambda folder: listed(folder / "k.rel", HEADED, lines(K)),
    "triangle": lambda folder: listed(
        folder / "k.rel.gz", HEADED, gzip.compress(lines(K[i, : i + 1] for i in range(60)))
    ),
    "binary": lambda folder: listed(
        folder / "k.grm.bin", "".join(f"0 {name}\n" for name in IDS), K[np.tril_indices(60)].astype("<f4").tobytes()
    ),
    "table": lambda folder: pd.DataFrame(K, IDS, IDS)[::-1].to_csv(folder / "k.csv") or folder / "k.csv",
}


@pytest.mark.parametrize("form", MATRICES)
def test_a_given_matrix(tmp_path, form):
    assert_gives(build_design("y ~ 1", DATA).related(MATRICES[form](tmp_path), None, None), (ALL,))


def test_a_king_triangle_is_half_of_k(tmp_path):
    blocks = np.kron(np.eye(12), np.full((5, 5), 0.5)) + np.eye(60) / 2
    path = listed(tmp_path / "k.king", HEADED, lines(blocks[i, :i] / 2 for i in range(1, 60)))
    assert_gives(build_design("y ~ 1", DATA).related(path, None, None), (ALL,), blocks)


def test_a_file_without_ids_is_in_the_order_of_the_genotypes(bed, tmp_path):
    np.savetxt(path := tmp_path / "k.cXX.txt", K)
    assert_gives(build_design("y ~ .", DATA, candidates=bed).related(path, None, None), (ALL, bed))


def test_an_id_may_repeat():
    order = np.concatenate([ORDER, ORDER[:9], ORDER[:2]])
    data = pd.DataFrame({"who": IDS[order], "y": np.arange(56.0)})
    design = build_design("y ~ 1", data, uses=("who",)).related(pd.DataFrame(K, IDS, IDS), "who", None)
    assert_gives(design, (pd.DataFrame({"who": IDS}),), order=order)
    loadings = design.rows.kin.loadings[design.rows.kin.sample]
    np.testing.assert_allclose(loadings.T @ loadings, np.diag(design.kinship.values), atol=1e-4)


def test_a_stranger_is_unrelated():
    design = build_design("y ~ 1", DATA).related(pd.DataFrame(K, IDS, IDS), None, None)
    with pytest.warns(UserWarning, match="does not relate 2 new rows"):
        kin = design.encode({"IID": ["x", IDS[ORDER[0]], "x"]}).kin
    np.testing.assert_allclose(between(kin, design.rows.kin), np.outer([0, 1, 0], K[ORDER[0], ORDER]), atol=1e-4)
    np.testing.assert_allclose(kin.leftover[kin.sample], [1, 0, 1], atol=1e-5)


def test_folds_keep_k(bed):
    design, out = build_design("y ~ .", DATA, candidates=bed).related(None, None, None), np.arange(0, 45, 4)
    trained = design.subset(inside := np.setdiff1d(np.arange(45), out))
    held, expected = design.held_out(out, trained).kin, K[np.ix_(ORDER[out], ORDER[inside])]
    np.testing.assert_allclose(between(held, trained.rows.kin), expected, atol=1e-4)
    np.testing.assert_allclose(
        between(held, held).diagonal() + held.leftover[held.sample], K.diagonal()[ORDER[out]], atol=2e-4
    )


@pytest.mark.parametrize("exact", [2000, 0])
def test_leading_eigenvectors(bed, monkeypatch, exact):
    monkeypatch.setattr(markers, "EXACT", exact)
    design = build_design("y ~ .", DATA, candidates=bed).related(None, None, 5)
    values = np.linalg.eigvalsh(K[np.ix_(ORDER, ORDER)])[::-1][:5]
    np.testing.assert_allclose(design.kinship.values, values, rtol=1e-5 if exact else 0.02)
    assert f"{design.kinship.values.sum() / 45:.1%} of its trace" in design.kinship.notes[0]
    again = Design.from_state(design.to_state(np.arange(1200))).encode(DATA.dropna(), bed).kin
    np.testing.assert_allclose(
        again.loadings[again.sample], design.rows.kin.loadings[design.rows.kin.sample], atol=1e-4
    )


def test_later_fits_to_the_same_samples_reuse_the_decomposition(bed, monkeypatch):
    first = build_design("y ~ .", DATA, candidates=sf.genotypes(bed, "1")).related(None, None, None)
    with monkeypatch.context() as patch:
        patch.delattr(spectrum.linalg, "eigh")
        later = build_design("y ~ .", DATA[::-1], candidates=sf.genotypes(bed, "2")).related(None, None, None)
    assert later.kinship.loadings is first.kinship.loadings
    changed = build_design("y ~ .", DATA, candidates=write_bed(bed, CALLS[::-1], IDS)).related(None, None, None)
    np.testing.assert_allclose(
        between(*[changed.rows.kin] * 2), kinship(CALLS[::-1], FITTED)[np.ix_(ORDER, ORDER)], atol=1e-4
    )


def test_rounding_is_allowed_and_worse_is_refused():
    design, frame = build_design("y ~ 1", DATA), pd.DataFrame(K, IDS, IDS)
    rounded = design.related(frame.round(2), None, None).rows.kin
    np.testing.assert_allclose(between(rounded, rounded), K[np.ix_(ORDER, ORDER)], atol=0.03)
    for matrix, message in [
        (frame + np.tri(60), "not symmetric"),
        (frame - 0.6 * np.eye(60), "far from positive"),
        (frame.mask(frame > 1.1), "empty or infinite"),
        (frame.drop(index=IDS[ORDER[0]], columns=IDS[ORDER[0]]), f"lacks 1 sample of the data: '{IDS[ORDER[0]]}'"),
        (K[1:, 1:], "59 rows and no IDs"),
        (CALLS, "must be square"),
        (None, "needs matrix="),
    ]:
        with pytest.raises(sf.InputError, match=message):
            design.related(matrix, None, None)


def test_the_files_of_gemma_and_plink(shared):
    folder = shared / "data"
    design = build_design(
        "FT10 ~ .", folder / "plink_arabidopsis/pheno.txt", candidates=folder / "plink_arabidopsis/chr1.bed"
    )
    names = ("gemma.cXX.txt.gz", "square.rel", "triangle.rel", "plink2.grm.bin")
    first, *others = (design.related(folder / "kinship" / name, None, None).rows.kin for name in names)
    for other in others:
        np.testing.assert_allclose(between(other, other), between(first, first), atol=1e-4)
