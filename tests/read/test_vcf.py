"""The fields of a VCF or BCF at each ploidy, and files that are untidy or damaged."""

import gzip

import numpy as np
import pytest
from oracles.genotype_files import as_bcf, bgzf_block, vcf_text, write_vcf

import slabfit as sf

pytestmark = pytest.mark.floors
NAN = np.nan
DOSAGES = {
    "haploid probabilities": ("X C GT:GP 1:0.2,0.8 .:0.7,0.3 0/1:0.1,0.6,0.3", [1.6, 0.6, 1.2]),
    "probabilities alone": ("X C GP 0.2,0.8 0.5,0.5,0 .", [1.6, 0.5, NAN]),
    "a haploid call with three probabilities": ("X C GT:GP 1:0.2,0,0.8 0:1,0,0 0/1:0,1,0", [1.6, 0, 1]),
    "probabilities on the Phred scale": ("1 C GT:GP 0/0:0,30,60 0/1:20,0,20 1/1:50,9,0", [0, 1, 2]),
    "haploid dosages without a call": ("X C GT:DS 1:0.95 .:0.7 ./.:0.7", [1.9, 1.4, 0.7]),
    "no haploid call beside them": ("X C GT:DS .:0.3 .:0.7 0/1:1.1", [0.6, 1.4, 1.1]),
    "a haploid autosome": ("1 C GT:DS 1:0.95 .:0.7 0:0", [1.9, 1.4, 0]),
    "one dot for a diploid call": ("1 C GT:DS 0/1:0.95 .:0.7 0/0:0", [0.95, 0.7, 0]),
    "one dot for a female's call": ("X C GT:DS 1:0.9 .:0.7 .:1.4", [1.8, 0.7, 1.4]),
    "haploid dosages that are doubled": ("X C GT:DS 1:1.9 0:0.4 0/1:1.1", [1.9, 0.4, 1.1]),
    "haplotypes alone": ("X C HDS 0.1,0.8 0.3 0.5,.", [0.9, 0.6, NAN]),
    "haplotypes before calls": ("X C GT:HDS 0|1:0.1,0.8 0:0.3,. 1|1", [0.9, 0.6, 2]),
    "haplotypes that show the ploidy": ("X C DS:HDS 0.9:0.1,0.8 0.3:0.3 2:1,1", [0.9, 0.6, 2]),
    "each sample's best field": ("1 C GT:DS:GP 0/1:0.9:0,1,0 0/1:.:0,0.8,0.2 1/1", [0.9, 1.2, 2]),
    "dosages of two alleles": ("X C,G GT:DS 1/2:0.9,1.1 2:0.1,0.8 .:0.5,0", [[0.9, 0.2, 1], [1.1, 1.6, 0]]),
    "probabilities of two alleles": ("X C,G GP 0,0,0,0.5,0.5,0 0.1,0.2,0.7 0,0,1,0,0,0", [[0.5, 0.4, 2], [1, 1.4, 0]]),
    "tetraploid calls": ("1 C,G GT 0/0/0/1 1/1/2/2 ./././.", [[1, 2, NAN], [0, 2, NAN]]),
    "tetraploid dosages": ("1 C GT:DS 0/1/1/1:3.1 ./.:2.6 .:0.5", [3.1, 2.6, 0.5]),
    "triploid probabilities": ("1 C GP 0,0,0.5,0.5 1,0,0,0 0,1,0,0", [2.5, 0, 1]),
    "mixed ploidy": ("1 C GT 0/1/1/1 0/1 1", [3, 2, 4]),
    "a last GT that no cell has": ("1 C DS:GT 1 0.5 2", [1, 0.5, 2]),
}
GOOD = ["1 5 a A C . . . GT 0/1 1/1", "1 9 b A C . . . GT 0/0 0/1"]
LATER = ["2 5 c A C . . . GT 1/1 0/0"]


def one_record(folder, record):
    chromosome, alternatives, cells = record.split(" ", 2)
    return write_vcf(folder / "g.vcf", list("pqr"), [f"{chromosome} 5 . A {alternatives} . . . {cells}"])


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("case", DOSAGES)
def test_dosages(tmp_path, case, binary):
    record, expected = DOSAGES[case]
    path = one_record(tmp_path, record)
    found = sf.genotypes(as_bcf(path) if binary else path).to_frame().T
    np.testing.assert_allclose(found, np.atleast_2d(expected), atol=1e-6)


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ("1 C GT:DS 0/1:3.1 0/0:0 0/0:0", "at 1:5 of .* dosage 3.1, which is not between 0 and the ploidy of 2"),
        ("1 C GT 0/1 0/2 0/0", "allele 2, which its ALT does not list"),
        ("1 C AD:PL 1,2:0,3,9 . .", "no genotypes: its records have the FORMAT AD, PL"),
        ("1 C GP 0,30,60 20,0,20 .", "no GT, and its GP cannot be used"),
        ("1 C,G DS 1 0 2", "one value for each ALT allele"),
        ("1 C,G HDS 0,1 0,0 1,1", "its HDS cannot be used"),
    ],
)
def test_fields_that_cannot_be_used(tmp_path, record, cause):
    with pytest.raises(sf.InputError, match=cause):
        sf.genotypes(one_record(tmp_path, record), maf=0.01)


UNTIDY = {
    "blank lines": vcf_text("pq", ["", GOOD[0], "", " ", GOOD[1], *LATER, ""]),
    "joined files": vcf_text("pq", GOOD) + vcf_text("pq", LATER),
    "no contigs": vcf_text("pq", GOOD + LATER, contigs=()),
    "Windows": vcf_text("pq", GOOD + LATER).replace("\n", "\r\n").rstrip(),
}


@pytest.mark.parametrize("case", UNTIDY)
def test_untidy_files_are_read(tmp_path, case):
    path = tmp_path / "g.vcf.gz"
    path.write_bytes(gzip.compress(UNTIDY[case].encode()))
    np.testing.assert_array_equal(sf.genotypes(path).to_frame().T, [[1, 2], [0, 1], [2, 0]])
    np.testing.assert_array_equal(sf.genotypes(path, "2").to_frame().T, [[2, 0]])


def test_a_record_without_alleles_has_no_copies(tmp_path):
    opened = sf.genotypes(write_vcf(tmp_path / "g.vcf", "pq", ["1 5 a . . . . . GT 0/0 ./.", "1 6 b   . . . GT 0 0"]))
    np.testing.assert_array_equal(opened.to_frame().T, [[0, NAN], [0, 0]])
    assert set(opened.variants["effect_allele"]) == set(opened.variants["other_allele"]) == {"."}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("7", "does not start with a chromosome and a position"),
        ("7 5 x", "has 3 columns, and the header 11"),
        ("1 7 x A C . . .", "has 8 columns"),
        ("1 7 x A C . . . GT 0/1 0/1 0/1", "has 12 columns"),
        ("7 7 x A C . . . GT A/C 0/1", "has a cell that is not of its FORMAT, GT"),
        ("#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT q p", "second header, with other samples or another order"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    path = write_vcf(tmp_path / "g.vcf", "pq", [GOOD[0], line, GOOD[1]])
    with pytest.raises(sf.InputError, match=f"Line 11 of .*g.vcf, .*{cause}"):
        sf.genotypes(path)


def test_text_that_is_no_vcf(tmp_path):
    path = tmp_path / "g.vcf"
    path.write_text("id,y\n1,2\n")
    with pytest.raises(sf.InputError, match="is not a VCF"):
        sf.genotypes(path)


def test_a_cut_between_blocks_is_refused(tmp_path):
    text = tmp_path / "g.vcf.gz"
    text.write_bytes(bgzf_block(vcf_text("pq", GOOD).encode()) + bgzf_block(b""))
    for path in (text, as_bcf(write_vcf(tmp_path / "g.vcf", "pq", GOOD))):
        assert sf.genotypes(path).shape == (2, 2)
        path.write_bytes(path.read_bytes()[:-28])
        with pytest.raises(sf.InputError, match="cut short"):
            sf.genotypes(path, "1:5-5")
