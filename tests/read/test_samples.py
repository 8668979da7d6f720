"""The files beside a genotype file, which must agree with it, and which may hold the phenotypes."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from oracles.genotype_files import write_bgen, write_pgen
from oracles.pedigrees import write_bed

import slabfit as sf
from slabfit.data.design.design import build_design
from slabfit.scans.panel import Panel

pytestmark = pytest.mark.floors
RNG = np.random.default_rng(0)
IDS = [f"s{i}" for i in range(22)]
FAMILIES = [f"f{i // 4}" for i in range(22)]
CALLS = RNG.binomial(2, 0.3, (22, 40))
Y = RNG.normal(size=(22, 2)).round(4)


def write_sample(path, rows, types="0 0 0\n"):
    path.with_suffix(".sample").write_text("ID_1 ID_2 missing\n" + types + "".join(f"{f} {i} 0\n" for f, i in rows))


@pytest.mark.parametrize("spelling", ["{1}", "{0}_{1}", "{0}:{1}"])
def test_a_sample_file_in_another_order_relabels_nobody(tmp_path, spelling):
    rows = list(zip(FAMILIES, IDS, strict=True))
    path = write_bgen(tmp_path / "g.bgen", CALLS, [spelling.format(*row) for row in rows])
    write_sample(path, rows[5:] + rows[:5])
    opened = sf.genotypes(path)
    assert opened.samples.to_dict("list") == {"FID": FAMILIES, "IID": IDS}
    np.testing.assert_array_equal(opened.to_frame(), CALLS)
    assert "another order" in opened.notes[0]


@pytest.mark.parametrize("names", [[f"new{i}" for i in range(22)], ["withdrawn", *IDS[1:]]])
@pytest.mark.parametrize("types", ["0 0 0\n", ""])
def test_a_sample_file_may_rename_samples(tmp_path, names, types):
    path = write_bgen(tmp_path / "g.bgen", CALLS, IDS)
    write_sample(path, zip(FAMILIES, names, strict=True), types)
    assert sf.genotypes(path).samples["IID"].tolist() == names


@pytest.mark.parametrize(("names", "cause"), [([*IDS[1:], "other"], "'s1' is sample 2"), (IDS[1:], "has 21 samples")])
def test_a_sample_file_of_another_set_is_refused(tmp_path, names, cause):
    path = write_bgen(tmp_path / "g.bgen", CALLS, IDS)
    write_sample(path, zip(names, names, strict=True))
    with pytest.raises(sf.InputError, match=f"g.sample.*{cause}"):
        sf.genotypes(path)


def test_a_fam_must_fill_the_last_byte_as_its_bed_does(tmp_path):
    path = write_bed(tmp_path / "g.bed", CALLS * 1.0, IDS)
    fam = path.with_suffix(".fam")
    lines = fam.read_text().splitlines(keepends=True)
    for changed, cause in [(lines[1:], "more samples than the 21"), (["0 x 0 0 0 0\n", *lines], "fewer samples")]:
        fam.write_text("".join(changed))
        with pytest.raises(sf.InputError, match=f"{cause}.*g.fam"):
            sf.genotypes(path)
    fam.write_text("".join(["FID IID PAT MAT SEX PHENO\n", *lines]))
    assert sf.genotypes(path).samples["IID"].tolist() == IDS


@pytest.mark.parametrize(("ending", "cause"), [(".psam", "has 21 samples"), (".pvar", "has 39 variants")])
def test_a_pgen_names_the_file_that_disagrees(tmp_path, ending, cause):
    path = write_pgen(tmp_path / "g.pgen", CALLS, IDS)
    other = path.with_suffix(ending)
    other.write_text("".join(other.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(sf.InputError, match=f"g{ending} {cause}"):
        sf.genotypes(path)


def test_a_pgen_that_lost_bytes_is_refused_for_any_region(tmp_path):
    path = write_pgen(tmp_path / "g.pgen", CALLS, IDS)
    data = path.read_bytes()
    path.write_bytes(data[:-100] + data[-97:])
    with pytest.raises(sf.InputError, match="damaged or cut short"):
        sf.genotypes(path, "1:1-30")


@pytest.mark.parametrize("kind", ["pgen", "bgen"])
def test_changed_bytes_never_end_the_process(tmp_path, kind):
    rng = np.random.default_rng(1)
    rare = rng.binomial(2, 0.01, (700, 20))
    path = {"pgen": write_pgen, "bgen": write_bgen}[kind](tmp_path / f"g.{kind}", rare, list(map(str, range(700))))
    whole = path.read_bytes()
    for place in rng.integers(len(whole) - 4, size=150):
        path.write_bytes(whole[:place] + rng.bytes(4) + whole[place + 4 :])
        with suppress(sf.InputError):
            assert not (sf.genotypes(path).to_frame() > 2).any(axis=None)


def sample_table(sex=None):
    sex = 1 + np.arange(22) % 2 if sex is None else sex
    parents = {"PAT": 100 + np.arange(22) // 4, "MAT": 200 + np.arange(22) // 4}
    return pd.DataFrame({"#FID": FAMILIES, "IID": IDS, **parents, "SEX": sex, "PHENO1": Y[:, 0], "PHENO2": Y[:, 1]})


@pytest.mark.parametrize(
    ("name", "header"), [("p.fam", False), ("p.fam.gz", False), ("p.psam", False), ("p.psam", True)]
)
def test_the_phenotypes_of_a_sample_file_start_at_its_sixth_column(tmp_path, name, header):
    bed = write_bed(tmp_path / "g.bed", CALLS * 1.0, IDS)
    table = sample_table()
    table.loc[3, "PHENO1"] = -9
    table.to_csv(tmp_path / name, sep=" ", header=header, index=False)
    first = build_design("PHENO1 ~ . + SEX", tmp_path / name, candidates=bed)
    np.testing.assert_array_equal(first.rows.y[:, 0], np.delete(Y[:, 0], 3))
    np.testing.assert_array_equal(first.rows.candidates.take(np.arange(40)).T, np.delete(CALLS, 3, axis=0))
    alone = build_design("PHENO2 ~ .", tmp_path / name)
    np.testing.assert_array_equal(alone.rows.y[:, 0], Y[:, 1])
    assert alone.candidates == ("SEX", "PHENO1")


def test_a_fam_as_covariates_gives_what_it_knows(tmp_path):
    fam = tmp_path / "g.fam"
    sex = np.arange(22) % 3
    sample_table(sex).iloc[:, :6].assign(PHENO1=-9).to_csv(fam, sep="\t", header=False, index=False)
    design = build_design("y ~ 1", pd.DataFrame({"IID": IDS, "y": Y[:, 0]}), covariates=fam)
    assert design.named == ("Intercept", "SEX")
    np.testing.assert_array_equal(design.rows.named[:, 1], sex[sex > 0])
    sample_table().to_csv(fam, sep="\t", header=False, index=False)
    assert build_design("PHENO1 ~ 1", fam, covariates=fam).named == ("Intercept", "SEX", "PHENO2")


def test_the_list_of_variants_is_an_input(tmp_path):
    bed = write_bed(tmp_path / "g.bed", CALLS * 1.0, IDS)
    listed = tmp_path / "v.txt"
    listed.write_text("v1\nv7\n")
    opened = sf.genotypes(bed, variants=listed)
    data = pd.DataFrame({"IID": IDS, "y": Y[:, 0]})
    for holder in (
        opened.window("1"),
        sf.genotypes(sf.genotypes(bed), variants=listed),
        Panel.of(bed, variants=listed),
        Panel.of(opened),
        build_design("y ~ .", data, candidates=opened),
        build_design("y ~ 1", data).related(opened, None, None),
    ):
        assert listed in holder.files
    listed.unlink()
    assert build_design("y ~ .", data, candidates=opened).related(None, None, None).kinship is not None
