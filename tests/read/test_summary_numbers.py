"""A table's own redundancy decides what its numbers mean."""

import gzip

import numpy as np
import pandas as pd
import pytest
from oracles.gwas import Gwas
from scipy import stats

import slabfit as sf
from slabfit.data.read import delimited
from slabfit.data.read.summary import statistics
from slabfit.data.read.summary.statistics import open_statistics

T = Gwas.simulate().truth
BETA, SE, Z, P, AF = (T[name].to_numpy() for name in ("beta", "se", "z", "p", "af"))
OR, RNG = np.exp(BETA), np.random.default_rng(1)
RISK = np.exp(np.abs(BETA))


def read(table, columns=None, region=None):
    reading, parts = open_statistics(pd.DataFrame(table) if isinstance(table, dict) else table, columns, region)
    return pd.concat(parts), " ".join(reading.notes)


def limits(level, names=("L95", "U95"), scale=np.exp):
    reach = stats.norm.ppf((1 + level) / 2) * SE
    return dict(zip(names, (scale(BETA - reach), scale(BETA + reach)), strict=True))


MISNAMED = {
    "ratios, se and p": ({"BETA": OR, "SE": SE, "P": P}, "BETA is read as odds ratios"),
    "ratios and se": ({"BETA": OR, "SE": SE}, "BETA is read as odds ratios"),
    "ratios and p": ({"Effect": OR, "P": P}, "Effect is read as odds ratios"),
    "ratios and z": ({"BETA": OR, "Z": Z}, "BETA is read as odds ratios"),
    "ratios and limits": ({"Effect": OR, **limits(0.95, ("LCI_Effect", "UCI_Effect"))}, "read as odds ratios"),
    "ratios and their own se": ({"BETA": OR, "SE": SE * OR, "P": P}, "standard error of the odds ratio"),
    "log odds": ({"OR": BETA, "SE": SE}, "OR is read as log odds"),
    "se of the ratio": ({"OR": OR, "SE": SE * OR, "P": P}, "standard error of the odds ratio"),
    "se of the ratio, by limits": ({"OR": OR, "SE": SE * OR, **limits(0.95)}, "standard error of the odds ratio"),
    "90% limits": ({"OR": OR, **limits(0.9), "P": np.where(P < 1e-20, 0, P)}, "90% limits"),
    "se of the ratio, by frequencies": ({"OR": OR, "SE": SE * OR, "EAF": AF}, "standard error of the odds ratio"),
    "90% limits, by counts": ({"OR": OR, **limits(0.9), "EAF": AF, "cases": 160_000, "controls": 160_000}, "90%"),
    "90% limits by name": ({"OR": OR, **limits(0.9, ("L90", "U90"))}, ""),
    "limits of the ratio": ({"BETA": BETA, **limits(0.95)}, ""),
    "limits of the logarithm": ({"OR": OR, **limits(0.95, scale=np.positive)}, ""),
    "one-sided": ({"BETA": BETA, "P": P / 2, "EAF": AF}, "one-sided"),
    "one direction": ({"BETA": BETA, "P": stats.norm.sf(Z / 4), "SE": 4 * SE}, "of a positive effect"),
    "-log10": ({"BETA": BETA, "P": -np.log10(P), "MAF": np.minimum(AF, 1 - AF)}, "-log10"),
    "-log10 beside se": ({"BETA": BETA, "SE": SE, "P": -np.log10(P)}, "-log10"),
    "natural logarithms": ({"BETA": BETA, "LOG10P": -np.log(P), "EAF": AF}, "natural logarithms"),
    "no logarithms": ({"BETA": BETA, "LOG10P": P, "EAF": AF}, "two-sided"),
    "an unknown se": ({"BETA": BETA, "P": np.where(P < 1e-20, 0, P), "sd of b": SE, "x": AF}, "as standard errors"),
    "an outvoted z": ({"BETA": BETA, "SE": SE, "P": P, "Z": Z**2}, "Z is ignored"),
}


@pytest.mark.parametrize("kind", MISNAMED)
def test_columns_are_read_as_they_agree(kind):
    table, note = MISNAMED[kind]
    found, notes = read(table)
    factor = 4 if kind == "one direction" else 1
    assert found["z"].to_numpy() == pytest.approx(Z / factor, abs=1e-3)
    assert found["se"].to_numpy() == pytest.approx(SE * factor, rel=1e-3)
    assert note in notes


@pytest.mark.parametrize("others", [{"SE": SE, "P": P}, {"P": P}, {"SE": SE}])
def test_effects_of_the_risk_alleles_are_told_from_their_ratios(others):
    for name in ("BETA", "OR"):
        for values in (RISK, np.abs(BETA)):
            assert read({name: values, **others})[0]["z"].to_numpy() == pytest.approx(np.abs(Z), abs=1e-3)


def test_p_values_alone_show_that_they_are_one_sided():
    z = np.random.default_rng(0).normal(size=200)
    for p in (stats.norm.sf(np.abs(z)), stats.norm.sf(z), stats.norm.cdf(z)):
        assert read({"BETA": z / 10, "P": p})[0]["z"].to_numpy() == pytest.approx(z)


def test_a_t_statistic_is_found_under_any_name():
    p = 2 * stats.t.sf(np.abs(Z), 120)
    found, notes = read({"BETA": BETA, "noise": RNG.normal(size=80), "square": Z**2, "STAT": Z, "P": p})
    assert found["z"].tolist() == Z.tolist() and "STAT" in notes


NOISY = Z + RNG.normal(0, 0.3, 80)
CLEAN = {
    "genomic control": {"P": 2 * stats.norm.sf(np.abs(Z) / 1.4)},
    "another test": {"P_BOLT_LMM_INF": P, "P_BOLT_LMM": 2 * stats.norm.sf(np.abs(NOISY))},
    "a saddle point": {"P": np.where(np.abs(Z) > 2, 2 * stats.norm.sf(2 + 0.7 * (np.abs(Z) - 2)), P)},
    "the t law": {"P": 2 * stats.t.sf(np.abs(Z), 25)},
    "a floor": {"P": np.maximum(P, 2.2e-16)},
    "a bound": {"P": [f"{p:.3f}" if p > 0.001 else "<0.001" for p in P]},
    "one digit": {"P": [f"{p:.0e}" for p in P]},
    "limits of something else": {"lower": AF + 2, "upper": AF + 3},
}


@pytest.mark.parametrize("kind", CLEAN)
@pytest.mark.parametrize("rows", [1, 4, 12, 80])
def test_a_clean_table_is_left_alone(kind, rows):
    for effect in ({"BETA": BETA}, {"OR": OR}):
        found, notes = read(pd.DataFrame({**effect, "SE": SE, **CLEAN[kind]})[35 : 35 + rows])
        assert found["z"].to_numpy() == pytest.approx(Z[35 : 35 + rows]) and "read as" not in notes


def test_large_positive_effects_are_no_ratios():
    beta = np.abs(RNG.normal(1, 0.1, 40))
    table = {"BETA": beta, "SE": beta / 9}
    assert read(table | {"P": 2 * stats.norm.sf(9)})[0]["z"].to_numpy() == pytest.approx(9)
    with pytest.raises(sf.InputError, match=r'may hold odds ratios.*"odds_ratio": "BETA".*"beta": "BETA"'):
        read(table)
    assert read(table, {"beta": "BETA"})[0]["z"].to_numpy() == pytest.approx(9)


def test_a_contradiction_is_refused_with_both_readings():
    table = {"BETA": BETA, "SE": SE**2, "P": P}
    with pytest.raises(sf.InputError, match=r'BETA over SE gives.*P gives.*"p": None.*"se": None'):
        read(table)
    assert read(table, {"se": None})[0]["z"].to_numpy() == pytest.approx(Z)
    assert read(table, {"p": None})[0]["z"].to_numpy() == pytest.approx(Z / SE)
    with pytest.raises(sf.InputError, match="disagree in sign"):
        read({"BETA": BETA, "SE": SE, "Z": -Z})
    assert read({"BETA": BETA, "SE": SE, "Z": -Z}, {"z": "Z"})[0]["z"].tolist() == (-Z).tolist()


@pytest.mark.parametrize(
    "precise", [{"P": [f"{p:.3e}" for p in P]}, {"LOG10P": -np.log10(P).round(3)}, {"pval_nominal": P}, {"t": Z}]
)
def test_the_most_precise_column_gives_z(precise):
    for rounded in ({"BETA": BETA.round(3), "SE": SE.round(3)}, {"OR": OR.round(3), "SE": SE.round(3)}):
        assert np.abs(read(rounded)[0]["z"] - Z).max() > 0.4
        assert np.abs(read(rounded | precise)[0]["z"] - Z).max() < 0.11


def test_a_corrected_p_value_does_not_mend_rounded_effects():
    rounded = {"BETA": BETA.round(4), "SE": SE.round(4)}
    assert read(rounded | CLEAN["genomic control"])[0]["z"].tolist() == read(rounded)[0]["z"].tolist()


@pytest.mark.parametrize("least", ["0", "4.94066e-324", "2.22507e-308"])
def test_a_p_value_at_the_floor_gives_no_z(least):
    found = read({"BETA": [-1.0, 0.1], "P": [least, "0.5"]})[0]
    assert np.isnan(found["z"].iloc[0]) and found["overflow"].iloc[0] == -np.inf


def test_a_one_sided_p_value_of_1_gives_no_z():
    found = read({"BETA": BETA, "P": stats.norm.sf(Z)})[0]
    assert found["overflow"].notna().tolist() == (stats.norm.sf(Z) == 1).tolist() and found["overflow"].notna().any()
    assert found["z"][Z > -6].to_numpy() == pytest.approx(Z[Z > -6], abs=1e-3)


def test_percentages():
    found, notes = read({"Z": Z, "EAF": 100 * AF})
    assert found["frequency"].to_numpy() == pytest.approx(AF) and "percentages" in notes
    assert read({"Z": Z, "EAF": 2 * AF})[0]["frequency"].isna().all()


def test_every_region_and_part_is_read_as_the_first_rows_are(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "PART_ROWS", 7)
    monkeypatch.setattr(statistics, "SAMPLE_ROWS", 30)
    table = pd.DataFrame({"CHR": 1, "BP": T["pos"], "BETA": OR, "SE": SE, "P": P})
    table.loc[:34, "BETA"] = np.nan
    table.to_csv(path := tmp_path / "all.tsv", sep="\t", index=False, na_rep="NA")
    assert read(path)[0]["z"][35:].to_numpy() == pytest.approx(Z[35:])
    assert read(path, region="1:80000-80000")[0]["z"].to_numpy() == pytest.approx(Z[-1:])


def test_ids_and_sites_in_an_index(tmp_path):
    table = T.assign(study="one")[["study", "id", "chrom", "pos", "ref", "alt", "z"]]
    unnamed = table.set_index(["study", "id"]).rename_axis([None, None])
    for frame in (table.set_index("id"), table.set_index(["chrom", "pos", "id", "ref", "alt"]), unnamed):
        frame.to_parquet(path := tmp_path / "z.parquet")
        for found in (read(frame)[0], read(path)[0]):
            assert found.index.tolist() == T["id"].tolist() and found["position"].tolist() == T["pos"].tolist()


VCF = """##fileformat=VCFv4.2
{lines}
##SAMPLE=<ID=case-control,TotalVariants=3,TotalControls=900,TotalCases=100,StudyType=CaseControl>
##trait=<ID=height,Type="continuous",TotalSamples=5000>
#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT case-control height
1 100 rs1 A G . PASS . ES:SE:LP:AF -0.5:0.2:1.9059:0.3 0.1:0.1:0.49852:0.3
1 200 . T C,TA . PASS RSID=rs2 NS:NC:SE:ES 500:250:0.1,0.5:0.3,1 400:0:1,1:2,.
2 300 . C T . PASS . ES:SE:ID 1:0.25:rs3 .
"""


def test_gwas_vcf(tmp_path):
    lines = "\n".join(f"##contig=<ID=scaffold{j},length=5>" for j in range(300))
    text = VCF.replace(" ", "\t").format(lines=lines)
    (path := tmp_path / "study.vcf.gz").write_bytes(gzip.compress(text.encode()))
    with pytest.raises(sf.InputError, match="GWAS-VCF of 2 traits: case-control, height"):
        read(path)
    found = read(path, {"trait": "case-control"})[0]
    assert found.index.tolist() == ["rs1", "rs2", "rs2", "rs3"]
    assert (found["other_allele"] + found["effect_allele"]).tolist() == ["AG", "TC", "TTA", "CT"]
    assert found["z"].tolist() == pytest.approx([-2.5, 3, 2, 4])
    assert found["n"].tolist() == pytest.approx([360, 500, 500, 360])
    height = read(path, {"trait": "height"}, "1:1-250")[0]
    assert height["z"].tolist() == pytest.approx([1, 2, np.nan], abs=1e-3, nan_ok=True)
    assert height["n"].tolist() == [
        5000,
        400,
        400,
    ]


def test_a_vcf_of_genotypes_is_no_statistics(tmp_path):
    text = "##fileformat=VCFv4.2\n#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b\n1 5 . A G . . . GT 0/1 1/1\n"
    (path := tmp_path / "calls.vcf").write_text(text.replace(" ", "\t"))
    with pytest.raises(sf.InputError, match="Genotypes go in ld"):
        read(path)
