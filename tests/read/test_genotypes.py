"""Genotype files in each format, and the kernels that read packed calls."""

import gzip
import sys

import numpy as np
import pandas as pd
import pgenlib
import pytest
from bed_reader import to_bed
from bgen import BgenWriter
from oracles.genotype_files import as_bcf, write_vcf

import slabfit as sf
from slabfit.data.design.design import Design, build_design
from slabfit.data.read.genotypes.alignment import align
from slabfit.data.read.genotypes.variants import variant_table
from slabfit.data.read.packed import Packed, pack

pytestmark = pytest.mark.floors
RNG = np.random.default_rng(0)
IDS = [f"s{i}" for i in range(23)]
CALLS = RNG.binomial(2, [0.5, 0.4, 0.04, 0.5, 0.7], (23, 5)).astype(float)
CALLS[3, 1], CALLS[:, 2] = np.nan, np.arange(23) == 6
VARIANTS = variant_table(list("abcde"), [*"111", "2", "X"], [100, 2000, 3000, 100, 50], list("AACGT"), list("GCTAC"))


def write(folder, kind, calls=CALLS, variants=VARIANTS):
    path, listed = folder / f"g.{kind}", list(variants.itertuples())
    if kind == "bed":
        fields = dict(
            zip(["chromosome", "bp_position", "allele_1", "allele_2"], variants.to_numpy().T.tolist(), strict=True)
        )
        to_bed(path, calls, properties={"iid": IDS, "sid": list(variants.index), **fields})
    elif kind == "pgen":
        with pgenlib.PgenWriter(bytes(path), len(IDS), len(listed), False, dosage_present=True) as file:
            file.append_dosages_batch(np.nan_to_num(calls.T, nan=-9).copy())
        lines = [f"{c}\t{at}\t{name}\t{b}\t{a}\n" for name, c, at, a, b in listed]
        path.with_suffix(".pvar").write_text("#CHROM\tPOS\tID\tREF\tALT\n" + "".join(lines))
        path.with_suffix(".psam").write_text("#IID\tSEX\n" + "".join(f"{name}\tNA\n" for name in IDS))
    elif kind == "bgen":
        with BgenWriter(path, len(IDS), samples=IDS) as file:
            for (name, c, at, a, b), own in zip(listed, calls.T, strict=True):
                chances = np.maximum(1 - np.abs(own[:, None] - [2, 1, 0]), 0)
                file.add_variant(name, name, c, at, [a, b], chances, bit_depth=16)
    else:
        records = []
        for (name, c, at, a, b), own in zip(listed, calls.T, strict=True):
            cells = ["./.:." if np.isnan(x) else f"{['0/0', '0|1', '1/1'][round(x)]}:{x}" for x in own]
            records.append(f"{c} {at} {name} {b} {a} . . . GT:DS {' '.join(cells)}")
        plain = write_vcf(folder / "g.vcf", IDS, records)
        if kind == "vcf.gz":
            path.write_bytes(gzip.compress(plain.read_bytes()))
        if kind == "bcf":
            as_bcf(plain)
    return path


KINDS = ["bed", "pgen", "bgen", "vcf", "vcf.gz", "bcf"]


@pytest.mark.parametrize("kind", KINDS)
def test_every_format_gives_the_same_calls(tmp_path, kind):
    opened = sf.genotypes(path := write(tmp_path, kind))
    np.testing.assert_array_equal(opened.to_frame(), CALLS)
    pd.testing.assert_frame_equal(opened.variants, VARIANTS)
    assert list(opened.samples["IID"]) == IDS
    assert isinstance(opened.calls[0], Packed)
    for filters, names in [
        ({"region": "chr1:100-2,000"}, "ab"),
        ({"region": "23"}, "e"),
        ({"region": ("2", 100, 100)}, "d"),
        ({"maf": 0.1}, "abde"),
        ({"variants": ["e", "b", "z"]}, "be"),
    ]:
        for source in (path, opened):
            pd.testing.assert_frame_equal(sf.genotypes(source, **filters).to_frame(), opened.to_frame()[list(names)])
    with pytest.raises(sf.InputError, match=r"no variant in the region 1:101-1999.*chromosomes are 1, 2, X"):
        sf.genotypes(path, "1:101-1999")


@pytest.mark.parametrize("kind", ["pgen", "bgen", "vcf"])
def test_dosages(tmp_path, kind):
    dosages = CALLS.copy()
    dosages[:, 2:] = RNG.uniform(0, 2, (23, 3)).round(3)
    opened = sf.genotypes(write(tmp_path, kind, dosages))
    np.testing.assert_allclose(opened.to_frame(), dosages, atol=1e-4)
    np.testing.assert_allclose(opened.frequency, np.nanmean(dosages, axis=0) / 2, atol=1e-4)


def test_awkward_calls_in_a_vcf(tmp_path):
    records = [
        "1 5 rs1 A C,G . . . GT 0/1 1/2 2|2 ./1",
        "1 0 . A . . . . GT 0/0 0/0 0/0 ./.",
        "X 7 x A C . . . GT 1 0 0/1 .",
        "X 8 y A C . . . GT:DS 1:0.9 0:. 0/1:1.2 .:.",
        "X 9 z A C . . . GP 0,0.5,0.5 1,0,0 0,1,0 .",
    ]
    opened = sf.genotypes(write_vcf(tmp_path / "g.vcf", list("pqrs"), records))
    expected = [[1, 1, 0], [0, 1, 2], [0, 0, 0], [2, 0, 1], [1.8, 0, 1.2], [1.5, 0, 1]]
    np.testing.assert_allclose(opened.to_frame().T, np.column_stack([expected, np.full(6, np.nan)]), atol=1e-6)
    assert list(opened.variants.index) == ["1:5:C:A", "1:5:G:A", "1:0", "x", "y", "z"]
    assert opened.variants["position"].isna().tolist() == [False, False, True, False, False, False]


def test_several_alleles_and_haploid_calls_in_a_bgen(tmp_path):
    with BgenWriter(path := tmp_path / "g.bgen", 3, samples=list("pqr")) as file:
        file.add_variant("a", "a", "1", 5, list("ACG"), np.eye(6)[[1, 2, 4]])
        file.add_variant(
            "b",
            "b",
            "X",
            5,
            list("AC"),
            np.array([[1, 0, np.nan], [0, 1, np.nan], [0, 1, 0]]),
            ploidy=np.array([1, 1, 2], np.uint8),
        )
        file.add_variant(
            "c", "c", "X", 6, list("AC"), np.array([[1.0, 0, 1, 0], [0, 1, 1, 0], [0, 1, 0, 1]]), phased=True
        )
    np.testing.assert_array_equal(sf.genotypes(path).to_frame().T, [[1, 0, 0], [1, 2, 1], [2, 0, 1], [2, 1, 0]])


def test_one_file_for_each_chromosome(tmp_path):
    (other := tmp_path / "other").mkdir()
    paths = [write(tmp_path, "bed", CALLS[:, :3].copy(), VARIANTS[:3]), write(other, "vcf", CALLS[:, 3:], VARIANTS[3:])]
    np.testing.assert_array_equal(sf.genotypes(paths).to_frame(), CALLS)
    np.testing.assert_array_equal(sf.genotypes(paths, "2").to_frame(), CALLS[:, 3:4])
    data = pd.DataFrame({"y": RNG.normal(size=23)}, IDS)[:3:-1]
    design = Design.from_state(build_design("y ~ .", data, candidates=paths).to_state(np.arange(5)))
    np.testing.assert_array_equal(design.rows.candidates.take(np.arange(5)).T, CALLS[:3:-1])
    pd.testing.assert_frame_equal(
        design.variants, VARIANTS.assign(frequency=CALLS[4:].mean(axis=0) / 2), check_index_type=False
    )
    with pytest.raises(sf.InputError, match="same samples"):
        sf.genotypes([paths[0], write_vcf(other / "few.vcf", ["s0"], ["1 5 a A C . . . GT 0/1"])])


@pytest.mark.parametrize("kind", ["bed", "pgen", "bgen", "vcf.gz", "bcf"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, kind):
    path = write(tmp_path, kind)
    path.write_bytes(path.read_bytes()[: -max(path.stat().st_size // 5, 1)])
    with pytest.raises(sf.InputError, match=r"g\.(bed|pgen|bgen|vcf|bcf)"):
        sf.genotypes(path)


def test_refusals(tmp_path, monkeypatch):
    path = write(tmp_path, "vcf")
    for arguments, message in [
        ((path, "1:9-5"), "ends before"),
        ((path, "1:a-b"), "Write it as"),
        ((path, None, 0.6), "maf"),
        ((tmp_path / "none.bed",), "no such file"),
        (([path, path],), "twice"),
    ]:
        with pytest.raises(sf.InputError, match=message):
            sf.genotypes(*arguments)
    monkeypatch.setitem(sys.modules, "cyvcf2", None)
    with pytest.raises(sf.InputError, match=r"pip install 'slabfit\[vcf\]'"):
        sf.genotypes(path)


@pytest.mark.parametrize("rows", [None, [7, 3, 3, 1200, 40], list(range(1298, 5, -2))])
@pytest.mark.parametrize("vectors", [1, 9])
def test_packed_calls_read_as_the_matrix_does(rows, vectors):
    calls = RNG.integers(0, 3, (140, 1301)).astype(float)
    calls[[4, 9], [3, 40]] = calls[11, 1] = np.nan
    block, picked = Packed(pack(calls), 1301, np.arange(140)[::-1]), calls[::-1]
    if rows is not None:
        block, picked = block.pick(np.array(rows)), picked[:, rows]
    weights, differences = RNG.normal(size=(vectors, picked.shape[1])), picked - picked[:, :1]
    np.testing.assert_array_equal(block.take(np.arange(140)), picked)
    np.testing.assert_allclose(block.products(weights, 2, 139), weights @ picked[2:139].T, atol=1e-10)
    np.testing.assert_array_equal(block.sums(0, 140), [picked[:, 0], differences.sum(1), (differences**2).sum(1)])


def test_alignment_with_fields_that_are_not_known():
    ours = variant_table(
        ["c", "b", "q", "e"], [None, None, "chr2", None], [0, 0, 100, 0], list("tCAA"), ["c", None, "G", None]
    )
    found = align(ours, VARIANTS)
    assert found.places.tolist() == [2, 1, 3, 4]
    assert (found.swapped.tolist(), found.flipped.tolist()) == ([True, True, True, False], [False] * 3 + [True])


def test_a_swapped_symmetric_variant_alone_is_in_doubt():
    ours = variant_table(["a"], ["1"], [5], ["A"], ["T"])
    assert align(ours, ours).places.tolist() == [0]
    assert align(ours, variant_table(["a"], ["1"], [5], ["T"], ["A"])).doubtful.all()


def test_the_public_locus_is_the_same_in_four_formats(shared):
    first, *others = (
        sf.genotypes(shared / f"data/genotypes/locus/EUR.{kind}") for kind in ("bed", "pgen", "vcf.gz", "bgen")
    )
    assert first.shape == (489, 123)
    for other in others:
        pd.testing.assert_frame_equal(other.to_frame(), first.to_frame())
        pd.testing.assert_frame_equal(other.variants, first.variants)
