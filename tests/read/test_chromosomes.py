"""The names of X and of its parts, in species where 23 and 25 are codes and where they are not."""

import numpy as np
import pytest
from oracles.genotype_files import write_vcf
from oracles.pedigrees import write_bed

import slabfit as sf
from slabfit.data.read.genotypes.alignment import align
from slabfit.data.read.genotypes.background import is_genome_wide
from slabfit.data.read.genotypes.variants import Region, variant_table


@pytest.mark.parametrize(
    ("region", "names", "meant"),
    [
        ("X", "1 PAR1 X PAR2 Y", "PAR1 X PAR2"),
        ("23:1-9", "PAR1 chrX XY", "PAR1 chrX XY"),
        ("chrX:1-9", "22 23 24 25 26", "23 25"),
        ("X", "X 25", "X 25"),
        ("XY", "PAR1 X PAR2", "PAR1 PAR2"),
        ("25", "X XY", "XY"),
        ("PAR2", "PAR1 X PAR2", "PAR2"),
        ("PAR1:1-9", "1 X", "X"),
        ("PAR1", "1 X", ""),
        ("23", "23 24 25", "23"),
        ("25:1-9", "23", ""),
        ("chr23", "23 X", "23"),
        ("X", "23 25 X", "X"),
        ("X", "23 25 27 39", ""),
    ],
)
def test_what_a_region_means(region, names, meant):
    assert Region.parse(region).spellings(names.split()) == meant.split()


def test_x_among_the_files_of_cattle(tmp_path):
    paths = [write_vcf(tmp_path / f"{c}.vcf", "pq", [f"{c} 5 on{c} A C . . . GT 0/1 1/1"]) for c in ("23", "25", "X")]
    for name in ("23", "25", "X"):
        assert sf.genotypes(paths, f"{name}:1-9").variants.index.tolist() == [f"on{name}"]


@pytest.mark.parametrize(
    ("names", "expected"), [("PAR1 X PAR2", False), ("23 24 25 26", False), ("X XY", False), ("22 X", True)]
)
def test_the_sex_chromosomes_are_no_genome(tmp_path, names, expected):
    chromosomes = np.repeat(names.split(), 1200 // len(names.split())).tolist()
    path = write_bed(tmp_path / "g.bed", np.ones((4, 1200)), "pqrs", chromosome=chromosomes)
    assert is_genome_wide(sf.genotypes(path).readers) == expected


def test_a_variant_is_found_under_any_name_of_x():
    ours = variant_table([".", ".", "."], ["PAR1", "25", "XY"], [5, 6, 7], list("AAA"), list("CCC"))
    assert align(ours, ours[::-1].assign(chromosome="chrX")).places.tolist() == [2, 1, 0]
