"""K from each of its sources, among the fitted rows and between them and new ones."""

import gzip

import numpy as np
import pandas as pd
import pytest
from oracles.pedigrees import families, kinship, write_bed

import slabfit as sf
from slabfit.data.design.design import Design, build_design
from slabfit.data.design.kinship import markers, spectrum
from slabfit.data.read.kinship import read_kinship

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


def test_k_comes_from_the_other_chromosomes_of_the_whole_file(bed, tmp_path):
    region = sf.genotypes(bed, "1:10-20")
    expected = kinship(CALLS[:, sf.genotypes(bed).variants["chromosome"] != "1"], FITTED)
    design = build_design("y ~ .", DATA, candidates=region).related(None, None, None)
    assert design.kinship.default
    assert_gives(design, (ALL, region), expected)
    # Other IDs, and the other allele.
    turned = {"allele_1": ["C"] * 1200, "allele_2": ["A"] * 1200}
    assert_gives(design, (write_bed(tmp_path / "new.bed", 2 - CALLS, IDS[::-1], **turned),), expected)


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
    "table with its IDs last": lambda folder: (
        pd.DataFrame(K, columns=IDS).assign(id=IDS)[::-1].to_csv(folder / "k.csv", index=False) or folder / "k.csv"
    ),
}


@pytest.mark.parametrize("form", MATRICES)
def test_a_given_matrix(tmp_path, form):
    assert_gives(build_design("y ~ 1", DATA).related(MATRICES[form](tmp_path), None, None), (ALL,))


def plink_file(folder, kind, matrix, shape, encoding):
    """As PLINK's options of these names write it."""
    first_above = 0 if kind == "king" else 1
    triangle = [row[: i + first_above] for i, row in enumerate(matrix)]
    rows = {"square": matrix, "square0": np.tril(matrix), "triangle": triangle}[shape]
    (folder / f"k.{kind}.id").write_text(HEADED)
    if encoding.startswith("bin"):
        np.concatenate(rows).astype("<f4" if encoding == "bin4" else "<f8").tofile(folder / f"k.{kind}.bin")
        return folder / f"k.{kind}.bin"
    return compressed(folder / f"k.{kind}", lines(rows).lstrip(), encoding)


def compressed(path, text, encoding):
    if encoding == "zst":
        text = pytest.importorskip("zstandard").compress(text)
    if encoding == "gz":
        text = gzip.compress(text)
    path = path if encoding == "text" else path.with_name(f"{path.name}.{encoding}")
    path.write_bytes(text)
    return path


def king(calls):
    """The robust estimator between families."""
    calls = np.nan_to_num(calls, nan=1)
    heterozygous = np.sum(calls == 1, axis=1)
    distances = np.sum((calls[:, None] - calls) ** 2, axis=2)
    return 0.5 - distances / (4 * np.minimum.outer(heterozygous, heterozygous))


@pytest.mark.floors
@pytest.mark.parametrize("encoding", ["text", "gz", "zst", "bin", "bin4"])
@pytest.mark.parametrize("shape", ["square", "square0", "triangle"])
@pytest.mark.parametrize("kind", ["rel", "king"])
def test_each_shape_and_encoding_of_plink(tmp_path, kind, shape, encoding):
    matrix = king(CALLS) if kind == "king" else K
    found = read_kinship(plink_file(tmp_path, kind, matrix, shape, encoding))
    np.testing.assert_allclose(found.matrix, matrix, atol=1e-6)
    assert found.ids["IID"].tolist() == IDS.tolist()


@pytest.mark.parametrize("encoding", ["text", "gz", "zst"])
def test_the_list_of_gcta(tmp_path, encoding):
    (tmp_path / "k.grm.id").write_text("".join(f"0\t{name}\n" for name in IDS))
    pairs = [(i + 1, j + 1, 1200, K[i, j]) for i in range(60) for j in range(i + 1)]
    np.testing.assert_allclose(read_kinship(compressed(tmp_path / "k.grm", lines(pairs), encoding)).matrix, K)
    with pytest.raises(sf.InputError, match=r"1,829 pairs.*cut short"):
        read_kinship(compressed(tmp_path / "k.grm", lines(pairs[:-1]), encoding))


def test_a_binary_file_is_refused_for_its_own_fault(tmp_path):
    path = plink_file(tmp_path, "rel", K[1:, 1:], "square", "bin")
    with pytest.raises(sf.InputError, match=r"bytes, but the 60 samples of k\.rel\.id"):
        read_kinship(path)
    with pytest.raises(sf.InputError, match="not a whole kinship matrix"):
        read_kinship(path.rename(tmp_path / "k.grm.N.bin"))


def test_king_is_centred_on_the_fitted_samples(tmp_path):
    coefficients = king(families(12, 5, 5000))
    centring = np.eye(60) - np.isin(np.arange(60), FITTED) / 45
    expected = centring @ coefficients @ centring.T
    expected /= expected.diagonal()[FITTED].mean()
    path = plink_file(tmp_path, "king", coefficients, "triangle", "text")
    assert_gives(build_design("y ~ 1", DATA).related(path, None, None), (ALL,), expected)


def test_king_loses_its_negative_part(tmp_path):
    calls = families(12, 5, 40, seed=1)
    coefficients = king(calls)
    centring = np.eye(60) - 1 / 60
    centred = centring @ coefficients @ centring
    values, vectors = np.linalg.eigh(centred / centred.diagonal().mean())
    assert values[0] < -0.25
    path = plink_file(tmp_path, "king", coefficients, "square", "bin")
    kin = build_design("y ~ 1", ALL).related(path, None, None).rows.kin
    np.testing.assert_allclose(between(kin, kin), vectors * values.clip(0) @ vectors.T, atol=0.01)


def test_king_without_heterozygous_calls(tmp_path):
    coefficients = king(CALLS)
    unfitted = np.setdiff1d(np.arange(60), FITTED)[0]
    coefficients[unfitted, :] = coefficients[:, unfitted] = -np.inf
    path = plink_file(tmp_path, "king", coefficients, "triangle", "text")
    assert len(build_design("y ~ 1", DATA).related(path, None, None).kinship.ids) == 59
    with pytest.raises(sf.InputError, match=r"59 pairs of fitted samples.*without heterozygous calls"):
        build_design("y ~ 1", ALL).related(path, None, None)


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


def test_later_fits_to_the_same_samples_and_chromosome_reuse_the_decomposition(bed, monkeypatch):
    first = build_design("y ~ .", DATA, candidates=sf.genotypes(bed, "1")).related(None, None, None)
    with monkeypatch.context() as patch:
        patch.delattr(spectrum.linalg, "eigh")
        later = build_design("y ~ .", DATA[::-1], candidates=sf.genotypes(bed, "1:10-20")).related(None, None, None)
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
