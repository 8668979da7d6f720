"""Tables of summary statistics, and matrices of correlations."""

import gzip
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import slabfit as sf
from slabfit.data.read import delimited
from slabfit.data.read.summary.correlations import read_correlations
from slabfit.data.read.summary.statistics import statistics_parts

P = 2 * stats.norm.sf(2.5)
OR, LOW, HIGH = np.exp(-0.5 + 0.2 * stats.norm.ppf([0.5, 0.025, 0.975]))
FORMATS = {
    "ssf": "chromosome base_pair_location effect_allele other_allele beta standard_error rsid\n3 70 C T -0.5 0.2 rs1",
    "old catalog": "hm_rsid hm_chrom hm_pos hm_other_allele hm_effect_allele hm_beta hm_odds_ratio effect_allele "
    f"other_allele beta z standard_error\nrs1 3 70 T C NA {OR} T C 0.5 2.5 0.2",
    "plink 2": "#CHROM POS ID REF ALT A1 TEST BETA SE\n3 70 rs1 C T C ADD -0.5 0.2\n3 70 rs1 C T C age 9 1",
    "plink 2 logistic": f"#CHROM POS ID REF ALT A1 TEST OR LOG(OR)_SE\n3 70 rs1 T C C ADD {OR} 0.2",
    "regenie": f"CHROM GENPOS ID ALLELE0 ALLELE1 BETA LOG10P\n3 70 rs1 T C -0.5 {-np.log10(P)}",
    "saige": "CHR POS MarkerID Allele1 Allele2 AF_Allele2 BETA SE Tstat\n3 70 rs1 T C 0.1 -0.5 0.2 -12.5",
    "bolt": "SNP CHR BP GENPOS ALLELE1 ALLELE0 BETA SE\nrs1 3 70 0.01 C T -0.5 0.2",
    "gemma": "chr rs ps allele1 allele0 beta se\n3 rs1 70 C T -5e-01 2e-01",
    "limits": f"SNP CHR BP A1 A2 OR L95 U95\nrs1 3 70 c t {OR} {LOW} {HIGH}",
    "p-value": f"SNP CHR BP EA NEA BETA P\nrs1 3 70 C T -0.5 {P}",
    "saved by pandas": "SNP CHR BP A1 A2 BETA SE\nrs1 3.0 70.0 C T -0.5 0.2",
    "unsigned z": "SNP CHR BP A1 A2 BETA Z\nrs1 3 70 C T -0.5 2.5",
}


def read(*arguments, **options):
    return pd.concat(statistics_parts(*arguments, **options))


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_each_format_gives_the_same_variant(kind, separator, tmp_path):
    (path := tmp_path / "stats.txt").write_text(FORMATS[kind].replace(" ", separator) + "\n")
    (row,) = read(path).itertuples()
    assert row[:5] == ("rs1", "3", 70, "C", "T")
    assert (row.z, row.se) == pytest.approx((-2.5, 0.2))


def test_public_files_agree_with_their_own_p_values(shared):
    for path in sorted((shared / "data/sumstats/formats").iterdir()):
        ours, theirs = read(path), pd.read_csv(path, sep=r"\s+")
        theirs = theirs[theirs["TEST"] == "ADD"] if "TEST" in theirs else theirs
        assert len(ours) == len(theirs) and ours["z"].isna().sum() <= 1, path.name
        assert (ours["effect_allele"] != ours["other_allele"]).all(), path.name
        for name in theirs.columns.intersection(["P", "p_value", "p.value", "P-value", "p_wald", "P_BOLT_LMM_INF"]):
            assert np.nanmax(np.abs(2 * stats.norm.sf(ours["z"].abs()) - theirs[name].to_numpy())) < 0.02, path.name


def test_p_values_below_the_smallest_float_and_of_zero(tmp_path):
    (path := tmp_path / "p.tsv").write_text("SNP\tBETA\tP\na\t1\t1e-400\nb\t1\t0\nc\tNA\t0.5\n")
    z = read(path)["z"]
    assert stats.norm.logsf(z["a"]) + np.log(2) == pytest.approx(-400 * np.log(10))
    assert z[["b", "c"]].isna().all()
    with pytest.raises(sf.InputError, match="log10p"):
        read({"BETA": [1.0], "P": [7.3]})


def test_cases_and_controls_give_the_effective_size_and_names_can_give_positions():
    (row,) = read({"MarkerName": ["chr2:500:A:G"], "Zscore": [1.0], "N_case": [100], "N_ctrl": [900]}).itertuples()
    assert (row.chromosome, row.position, row.n) == ("2", 500, pytest.approx(360))


def test_the_user_names_other_columns():
    table = {"marker id": ["a"], "slope of y": [1.0], "its error": [0.5], "Z": [9.0]}
    columns = {"variant": "marker id", "beta": "slope of y", "se": "its error"}
    assert read(table, columns)["z"].to_dict() == {"a": 2.0}
    with pytest.raises(sf.InputError, match=r"no z-scores.*'slope of y'.*columns="):
        read(table, {"z": None})
    with pytest.raises(sf.InputError, match="no role 'snp'"):
        read(table, {"snp": "marker id"})


@pytest.mark.parametrize("ending", ["tsv.gz", "tsv.bgz", "parquet"])
def test_a_region_comes_from_any_part_of_a_file(ending, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "PART_ROWS", 3)
    table = pd.DataFrame({"CHR": ["chr1", "chrX"] * 20, "POS": np.arange(1, 41) * 10**5, "Z": np.arange(40) / 2})
    if ending == "parquet":
        table.to_parquet(path := tmp_path / "all.parquet")
    else:
        text = "## A title\n" + table.to_csv(sep="\t", index=False).replace("\t1000000\t", "\t1e+06\t")
        (path := tmp_path / f"all.{ending}").write_bytes(gzip.compress(text.encode()))
    assert read(path, region="23:1,000,000-2,000,000")["z"].tolist() == [4.5, 5.5, 6.5, 7.5, 8.5, 9.5]


def test_a_region_takes_little_memory(tmp_path):
    lines = (f"rs{j}\t{j % 22 + 1}\t{j}\tA\tG\t0.123456\t0.234567\n" for j in range(150_000))
    (path := tmp_path / "all.tsv").write_text("SNP\tCHR\tBP\tA1\tA2\tBETA\tSE\n" + "".join(lines))
    tracemalloc.start()
    found, peak = read(path, region="5:1000-3200"), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found) == 100 and peak < path.stat().st_size / 4


def test_a_ragged_line_is_named(tmp_path):
    (path := tmp_path / "cut.tsv").write_text("CHR\tBP\tZ\n" + "1\t5\t0.5\n" * 200 + "1\t6")
    with pytest.raises(sf.InputError, match="line 202"):
        read(path, region="1:1-3")


R = np.array([[1, -0.5, 0.25], [-0.5, 1, 0], [0.25, 0, 1]])
FRAME = pd.DataFrame(R, list("abc"), list("abc"))
WRITERS = {
    "r.npy": lambda path: np.save(path, R.astype(np.float32)),
    "scaled.npz": lambda path: np.savez(path, r=(10_000 * R).astype(np.int16), positions=np.arange(3)),
    "polyfun.npz": lambda path: sparse.save_npz(path, sparse.coo_array(np.tril(R) - np.eye(3) / 2)),
    "covariance.npy": lambda path: np.save(path, R * np.outer([1, 2, 3], [1, 2, 3])),
    "plink.ld": lambda path: np.savetxt(path, R, "%g", "\t"),
    "blanks.ld": lambda path: np.savetxt(path, R, "%g", " ", " \n"),
    "numbered.csv": lambda path: pd.DataFrame(R).to_csv(path),
    "named.tsv": lambda path: FRAME.to_csv(path, sep="\t", index=False),
    "named rows.csv": lambda path: FRAME.iloc[::-1].to_csv(path),
    "named by r.txt": lambda path: FRAME.to_csv(path, sep=" ", index_label=False),
}


@pytest.mark.parametrize("name", WRITERS)
def test_matrices_as_programs_save_them(name, tmp_path):
    WRITERS[name](tmp_path / name)
    found = read_correlations(tmp_path / name)
    assert found.among(np.arange(3)) == pytest.approx(R)
    assert found.among(np.array([2, 0])) == pytest.approx(R[np.ix_([2, 0], [2, 0])])
    assert found.names == (list("abc") if name.startswith("named") else None)


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (R[:2], "square"),
        (-R, "negative"),
        (R + np.triu(R, 1) / 2, "mirror"),
        (3 * R - 2 * np.eye(3), "outside -1 to 1"),
        ("no.npy", "read"),
    ],
)
def test_what_is_no_matrix_of_correlations_is_refused(matrix, cause):
    with pytest.raises(sf.InputError, match=cause):
        read_correlations(matrix).among(np.arange(3))


def ragged(r, separator="\t"):
    return "".join(separator.join(f"{value:g}" for value in row[: j + 1]) + "\n" for j, row in enumerate(r))


PLINK = {
    "triangle.ld": lambda path, r: path.write_text(ragged(r)),
    "spaces.ld.gz": lambda path, r: path.write_bytes(gzip.compress(ragged(r, " ").replace("\n", " \n").encode())),
    "square.ld.bin": lambda path, r: r.tofile(path),
    "square0.ld.bin": lambda path, r: np.tril(r).tofile(path),
    "square4.ld.bin": lambda path, r: r.astype(np.float32).tofile(path),
    "triangle.ld.bin": lambda path, r: r[np.tril_indices(len(r))].tofile(path),
    "triangle4.ld.bin": lambda path, r: r[np.tril_indices(len(r))].astype(np.float32).tofile(path),
}


# The triangle of 8 variants is as large as the square of 6.
@pytest.mark.parametrize("count", [3, 6, 8, 49])
@pytest.mark.parametrize("name", PLINK)
def test_plinks_triangles_and_binary_matrices(name, count, tmp_path):
    r = np.corrcoef(np.random.default_rng(count).normal(size=(count, 60)))
    r[1] = r[:, 1] = np.nan
    PLINK[name](tmp_path / name, r)
    found, varying = read_correlations(tmp_path / name), np.delete(np.arange(count), 1)
    assert np.flatnonzero(found.varying).tolist() == varying.tolist()
    assert found.among(varying) == pytest.approx(r[np.ix_(varying, varying)], abs=1e-6)


@pytest.mark.parametrize("name", ["triangle.ld", "square.ld.bin"])
def test_plinks_list_of_variants_labels_a_matrix_and_a_short_file_is_refused(name, tmp_path):
    PLINK[name](path := tmp_path / name, R)
    (tmp_path / f"{name}.vars").write_text("a\nb\nc\n")
    assert read_correlations(path).names == list("abc")
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(sf.InputError, match="cut short"):
        read_correlations(path)
