"""An index finds a region, and never hides a variant.

bgzip, tabix and bcftools wrote the files in `indexed/`. Chromosomes 1 and X each have a variant at 100 j, for j from 1
to 3,000, of which sample i has (i + j) % 3 copies.
"""

import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest
from oracles.genotype_files import as_bcf, bgzf_block, write_bgen

import slabfit as sf

pytestmark = pytest.mark.floors
INDEXES = ["g.vcf.gz.tbi", "g.vcf.gz.csi", "g.bcf.csi"]
CALLS = np.random.default_rng(0).integers(0, 3, (300, 10))
IDS = [f"sample{i}" for i in range(300)]


@pytest.fixture(params=INDEXES)
def index(request, tmp_path):
    for name in (Path(request.param).stem, request.param):
        shutil.copyfile(Path(__file__).parent / "indexed" / name, tmp_path / name)
    return tmp_path / request.param


def assert_finds(path, region, first, last):
    opened = sf.genotypes(path, region)
    steps = np.arange(first, last + 1)
    assert opened.variants["position"].tolist() == (100 * steps).tolist()
    np.testing.assert_array_equal(opened.to_frame(), (np.arange(3)[:, None] + steps) % 3)
    return opened


def test_regions(index):
    path = index.with_suffix("")
    for region, first, last in [("1:1-100", 1, 1), ("1:163800-170050", 1638, 1700), ("23:299000-900000", 2990, 3000)]:
        opened = assert_finds(path, region, first, last)
        assert opened.notes == ()
        assert opened.files == (path, index)
    for region in ("2", "1:300001-400000"):
        with pytest.raises(sf.InputError, match="chromosomes are 1, X"):
            sf.genotypes(path, region)


@pytest.mark.parametrize("change", ["longer", "shorter", "renamed"])
def test_a_stale_index_is_not_used(index, change):
    path = index.with_suffix("")
    text = gzip.decompress((Path(__file__).parent / "indexed/g.vcf.gz").read_bytes())
    header, _, body = text.partition(b"\tr\n")
    second = b"".join(b"2" + line[1:] for line in body.splitlines(keepends=True)[:3000])
    body = {"longer": body + second, "shorter": second, "renamed": second + body[len(second) :]}[change]
    text = header + b"\tr\n" + body
    if path.suffix == ".bcf":
        path.with_suffix(".vcf").write_bytes(text)
        as_bcf(path.with_suffix(".vcf"))
    else:
        blocks = [text[start : start + 65280] for start in range(0, len(text), 65280)]
        path.write_bytes(b"".join(map(bgzf_block, [*blocks, b""])))
    assert index.name in assert_finds(path, "2:250000-260000", 2500, 2600).notes[0]


def test_a_damaged_index_is_not_used(index):
    index.write_bytes(index.read_bytes()[:100])
    assert index.name in assert_finds(index.with_suffix(""), "X:500-900", 5, 9).notes[0]


def test_a_damaged_block_does_not_end_a_region_silently(index):
    path = index.with_suffix("")
    data = bytearray(path.read_bytes())
    data[len(data) // 3 : len(data) // 3 + 20] = bytes(20)
    path.write_bytes(data)
    with pytest.raises(sf.InputError, match="damaged"):
        sf.genotypes(path, "1")


@pytest.mark.parametrize(
    "earlier",
    [{"positions": range(1, 6)}, {"positions": range(101, 111)}, {"chromosome": "2"}, None],
    ids=["fewer variants", "another build", "another chromosome", "damaged"],
)
def test_a_stale_bgen_index_is_not_used(tmp_path, earlier):
    path = write_bgen(tmp_path / "g.bgen", CALLS, IDS)
    assert sf.genotypes(path, "1:3-8").notes == ()
    if earlier is None:
        (tmp_path / "g.bgen.bgi").write_bytes(b"not an index" * 100)
    else:
        write_bgen(tmp_path / "old.bgen", CALLS, IDS, **earlier)
        (tmp_path / "old.bgen.bgi").replace(tmp_path / "g.bgen.bgi")
    opened = sf.genotypes(path, "1:3-8")
    np.testing.assert_array_equal(opened.to_frame(), CALLS[:, 2:8])
    assert "g.bgen.bgi" in opened.notes[0]
