"""Compressed tables that are cut short."""

import pytest
from oracles.genotype_files import bgzf_block

from slabfit import InputError
from slabfit.data.read.formats import as_parts, as_table

pytestmark = pytest.mark.floors
PARTS = [b"id\ty\na\t1\n", b"b\t2\n"]


@pytest.mark.parametrize("name", ["t.tsv.gz", "t.tsv.bgz"])
def test_bgzip_cut_between_blocks(tmp_path, name):
    path = tmp_path / name
    path.write_bytes(b"".join(map(bgzf_block, [*PARTS, b""])))
    assert as_table(path, "the data").named("y").tolist() == [1, 2]
    path.write_bytes(bgzf_block(PARTS[0]))
    with pytest.raises(InputError, match="cut short"):
        as_table(path, "the data")
    with pytest.raises(InputError, match="cut short"):
        next(as_parts(path, "the data", ["y"], []))


def test_zstandard_cut_within_a_frame(tmp_path):
    zstandard = pytest.importorskip("zstandard")
    path = tmp_path / "t.tsv.zst"
    path.write_bytes(b"".join(map(zstandard.compress, PARTS)))
    assert as_table(path, "the data").named("y").tolist() == [1, 2]
    path.write_bytes(path.read_bytes()[:-2])
    with pytest.raises(InputError, match="cut short"):
        as_table(path, "the data")
