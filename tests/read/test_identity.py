"""What makes a sample or a variant the same one, and PLINK's codes."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from bed_reader import to_bed

from slabfit import InputError
from slabfit.data.design.design import Design, build_design

RNG = np.random.default_rng(0)
CALLS = RNG.integers(0, 3, (24, 4)).astype(np.int8)
DATA = pd.DataFrame({"IID": [f"s{i}" for i in range(24)], "y": RNG.normal(size=24).round(3)})
USUAL = {"iid": DATA.IID, "sid": list("abcd"), "chromosome": ["1", "1", "1", "23"], "bp_position": [1, 2, 3, 4]}
USUAL |= {"allele_1": list("AACA"), "allele_2": list("GCTT")}


def values(rows, columns=range(4)):
    return getattr(rows, "rows", rows).candidates.take(np.array(columns)).T


@pytest.fixture
def fileset(tmp_path):
    def write(calls=CALLS, **properties):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.bed"
        to_bed(path, calls, properties=USUAL | properties)
        return path

    return write


@pytest.fixture
def text(tmp_path):
    def write(frame, **options):
        frame.to_csv(path := tmp_path / "table.txt", **{"sep": "\t", "index": False} | options)
        return path

    return write


@pytest.mark.parametrize(
    ("calls", "changes"),
    [
        (2 - CALLS, {"allele_1": list("GCTT"), "allele_2": list("AACA")}),
        (CALLS, {"sid": list("dcba"), "chromosome": ["chr1", "chr1", "chr1", "chrX"]}),
        (CALLS, {"bp_position": [11, 12, 13, 14]}),
        (CALLS, {"allele_1": list("0aca")}),
        (CALLS[:, ::-1].copy(), {name: list(own)[::-1] for name, own in USUAL.items() if name != "iid"}),
    ],
)
def test_a_variant_is_its_position_and_alleles(fileset, calls, changes):
    design = Design.from_state(build_design("y ~ .", DATA, candidates=fileset()).to_state(np.arange(4)))
    np.testing.assert_array_equal(values(design.encode(DATA, fileset(calls, **changes))), CALLS)


def test_the_other_strand_is_aligned_unless_in_doubt(fileset):
    design = build_design("y ~ .", DATA, candidates=fileset())
    flipped = fileset(2 - CALLS, allele_1=list("CGAA"), allele_2=list("TTGT"))
    np.testing.assert_array_equal(values(design.encode(DATA, flipped, needed=np.arange(3)), range(3)), CALLS[:, :3])
    with pytest.warns(UserWarning, match=r"1 is A/T or C/G, on a strand that is in doubt \('d'\).*imputed"):
        rows = design.encode(DATA, flipped)
    np.testing.assert_allclose(values(rows)[:, 3], CALLS[:, 3].mean())
    np.testing.assert_allclose(rows.candidates.doubt.toarray()[0], [0, 0, 0, CALLS[:, 3].std()])
    with pytest.warns(UserWarning, match=r"1 is not in .* with those alleles \('a'\)"):
        design.encode(DATA, fileset(allele_2=list("CCTT")))
    with pytest.raises(InputError, match=r"strand.*'d'"):
        build_design("y ~ .", DATA, candidates=fileset(), missing="raise").encode(DATA, flipped)
    with pytest.raises(InputError, match="4 are not in"):
        design.encode(DATA, fileset(sid=list("wxyz"), bp_position=[5, 6, 7, 8]))


def test_variants_without_an_id_of_their_own(fileset):
    path = fileset(sid=[".", "rs1", "rs1", "d"], bp_position=[1, 2, 2, 4])
    assert build_design("y ~ .", DATA, candidates=path).candidates == ("1:1", "1:2:A:C", "1:2:C:T", "d")


@pytest.mark.parametrize("first", ["FID", "#FID"])
def test_a_sample_is_its_family_and_individual(fileset, text, first):
    ids = {"fid": [f"f{i // 4}" for i in range(24)], "iid": [str(i % 4) for i in range(24)]}
    data = pd.DataFrame({first: ids["fid"], "IID": ids["iid"], "y": DATA.y})[::-1]
    np.testing.assert_array_equal(values(build_design("y ~ .", text(data), candidates=fileset(**ids))), CALLS[::-1])


def test_families_on_one_side_only_are_ignored(fileset):
    design = build_design("y ~ .", DATA.assign(FID=DATA.IID)[::-1], candidates=fileset())
    np.testing.assert_array_equal(values(design), CALLS[::-1])


@pytest.mark.parametrize("name", ["#IID", "IID"])
def test_minus_nine_is_empty_in_a_phenotype_file(fileset, text, name):
    data = DATA.assign(y=DATA.y.mask(DATA.index < 3, -9)).rename(columns={"IID": name})
    design = build_design("y ~ .", text(data), candidates=fileset())
    np.testing.assert_array_equal(design.rows.y[:, 0], DATA.y[3:])
    assert "-9" in design.notes[0]


def test_minus_nine_is_a_number_elsewhere(text):
    for data in (DATA.assign(y=np.arange(24) - 12), DATA.assign(y=[-9, *range(23)]).rename(columns={"IID": "who"})):
        assert -9 in build_design("y ~ 1", text(data)).rows.y


def test_case_codes_or_counts(text):
    path = text(DATA.assign(y=CALLS[:, 0]).rename(columns={"IID": "#IID"}))
    with pytest.raises(InputError, match=r"missing, control and case.*I\(y\)"):
        build_design("y ~ 1", path)
    assert len(build_design("I(y) ~ 1", path).rows) == 24
    assert len(build_design("y ~ 1", path, cases=False).rows) == 24
    np.testing.assert_array_equal(build_design("y ~ 1", path, cases=True).rows.y[:, 0], CALLS[CALLS[:, 0] > 0, 0])


def test_the_leading_columns_of_a_raw_file_are_no_candidates(text):
    lead = pd.DataFrame({"FID": range(24), "IID": DATA.IID, "PAT": 0, "MAT": 0, "SEX": 1, "PHENOTYPE": DATA.y})
    path = text(lead.join(pd.DataFrame(CALLS, columns=list("abcd")))[::-1], sep=" ")
    design = build_design("y ~ .", DATA, candidates=path)
    np.testing.assert_array_equal(values(design), CALLS)
    assert design.candidates == build_design("PHENOTYPE ~ .", path).candidates == tuple("abcd")


def test_samples_may_be_columns(text):
    genes = pd.DataFrame(CALLS.T, list("abcd"), DATA.IID).iloc[:, ::-1]
    path = text(genes, index=True, index_label="ID_REF", quoting=2)
    title = '!Series_title\t"A study"\n!Sample_geo_accession\t' + "\t".join(DATA.IID) + "\n!series_matrix_table_begin\n"
    path.write_text(title + path.read_text() + "!series_matrix_table_end\n")
    data = DATA.rename(columns={"IID": "sample"})
    for given, candidates, match in ((data, path, "sample"), (data.set_index("sample"), genes, None)):
        design = build_design("y ~ .", given, candidates=candidates, match=match)
        assert design.candidates == tuple("abcd")
        np.testing.assert_array_equal(values(design), CALLS)
        np.testing.assert_array_equal(values(design.encode(given[:1], candidates)), CALLS[:1])


def test_long_ids_stay_distinct_beside_an_empty_cell(tmp_path, text):
    frame = pl.DataFrame({"y": DATA.y.to_numpy(), "g": [None, *(31 * 10**16 + i // 4 for i in range(1, 24))]})
    frame.write_parquet(tmp_path / "t.parquet")
    nullable = DATA.assign(g=pd.array(frame["g"].to_list(), dtype="Int64"))
    for data in (frame, tmp_path / "t.parquet", nullable, text(nullable)):
        assert len(build_design("y ~ (1 | g)", data).groups[0].levels) == 6


def test_an_index_may_be_labels_or_positions():
    shuffled = pd.DataFrame(CALLS).sample(frac=1, random_state=0)
    with pytest.raises(InputError, match='"index" or "position"'):
        build_design("y ~ .", DATA, candidates=shuffled)
    np.testing.assert_array_equal(values(build_design("y ~ .", DATA, candidates=shuffled, match="index")), CALLS)
    np.testing.assert_array_equal(values(build_design("y ~ .", DATA, candidates=shuffled, match="position")), shuffled)


def test_frames_are_matched_by_an_index_of_several_levels():
    index = pd.MultiIndex.from_product([list("abcdef"), range(4)])
    design = build_design("y ~ .", DATA.set_axis(index), candidates=pd.DataFrame(CALLS, index)[::-1])
    np.testing.assert_array_equal(values(design), CALLS)


def test_a_named_index_is_found_like_a_column(tmp_path):
    DATA.assign(g=np.arange(24) // 4).set_index("g").to_parquet(path := tmp_path / "t.parquet")
    design = build_design("y ~ . + (1 | g)", path)
    np.testing.assert_array_equal(design.encode(path).groups[0].level, np.arange(24) // 4)


def test_the_response_is_no_candidate_in_another_letter_case():
    assert build_design("y ~ .", DATA, candidates={"Y": DATA.y, "x": CALLS[:, 0]}).candidates == ("x",)
