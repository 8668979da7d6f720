"""Which variant each row of summary statistics is, which allele it counts, and how many samples it has."""

import numpy as np
import pandas as pd
import pytest
from oracles.gwas import CAUSAL, Gwas
from oracles.summary import associations
from scipy import stats

import slabfit as sf
from slabfit.data.design.locus import read_locus
from slabfit.data.design.units import NO_UNITS
from slabfit.data.design.variants import aligned_reader
from slabfit.models.observations.summary.check_dropped import check_dropped

GWAS = Gwas.simulate()
T = GWAS.truth
Z, MAJOR = T["z"].to_numpy(), (T["af"] > 0.5).to_numpy()
MAF = np.minimum(T["af"], 1 - T["af"])
BASE = T[["id", "chrom", "pos", "beta", "se", "n"]]
FULL = BASE.assign(ea=T["alt"], nea=T["ref"], eaf=T["af"])


@pytest.fixture(scope="module")
def panel(tmp_path_factory):
    """It counts the minor alleles, as PLINK 1.9's do."""
    return GWAS.panel(tmp_path_factory.mktemp("panel"), counts_ref=MAJOR)


def locus(table, ld, n=None, region=None, columns=None):
    return read_locus(table, ld, n, None, region, columns, None)


def notes(found):
    return " ".join(found.notes)


def correlations(found):
    vectors = found.unit_vectors(NO_UNITS, np.arange(len(found.candidates)), None)
    return vectors @ vectors.T


def names(pattern):
    return [pattern.format(**row) for row in T.to_dict("records")]


ALLELES = {
    "effects for A2": {"A1": T["ref"], "A2": T["alt"], "FRQ": T["af"]},
    "effects for allele2": {"allele1": T["ref"], "allele2": T["alt"], "maf": T["af"]},
    "an unknown frequency": {"A1": T["ref"], "A2": T["alt"], "Allele.Frequency": 100 * T["af"]},
    "the other allele's frequency": {"effect_allele": T["alt"], "other_allele": T["ref"], "freq": 1 - T["af"]},
    "coded": {"noncoded_all": T["ref"], "coded_all": T["alt"]},
    "camel case": {"NonEffectAllele": T["ref"], "EffectAllele": T["alt"]},
    "by elimination": {"reference_allele": T["alt"], "other_allele": T["ref"]},
    "alternative": {"ref_allele": T["ref"], "alt_allele": T["alt"]},
    "tested beside alt": {"REF": T["alt"], "ALT": T["ref"], "AlleleTested": T["alt"]},
    "only the other": {"other_allele": T["ref"]},
    "unsaid, with frequencies": {"alleleA": T["ref"], "alleleB": T["alt"], "eaf": T["af"]},
    "a pair": {"Alleles": T["ref"] + "/" + T["alt"]},
    "a list": {"alleles": '["' + T["ref"] + '","' + T["alt"] + '"]'},
    "in a second name": {"unique": names("1:{pos}:{ref}:{alt}")},
    "one, and both in the name": {"A1": T["alt"], "id": names("1:{pos}:{alt}:{ref}")},
    "first in the name, with frequencies": {"id": names("1:{pos}:{alt}:{ref}"), "af": T["af"]},
}


@pytest.mark.parametrize("kind", ALLELES)
def test_the_effect_allele_is_found(kind, panel):
    assert GWAS.alt_z(locus(BASE.assign(**ALLELES[kind]), panel)) == pytest.approx(Z)


@pytest.mark.parametrize(
    "pattern",
    [
        "1:{pos}:{ref}:{alt}",
        "chr1_{pos}_{ref}_{alt}_b38",
        "1-{pos}-{ref}-{alt}",
        "1:{pos}_{ref}/{alt}",
        "1:{pos}{ref}>{alt}",
        "1:{pos}[b37]{ref},{alt}",
        "chr1.{pos}.{ref}.{alt}",
        "1|{pos}|{ref}|{alt}",
        "{id}:{ref}:{alt}",
        "{id}_{alt}",
    ],
)
@pytest.mark.parametrize("column", ["SNP", "predictor"])
def test_alleles_in_the_names_are_aligned(pattern, column, panel):
    found = locus(T[["z", "n"]].assign(**{column: names(pattern)})[::-1], panel)
    assert GWAS.alt_z(found) == pytest.approx(Z) and "last allele in" in notes(found)


def test_statistics_may_count_the_panels_alleles_whatever_their_names(tmp_path):
    ids = names("1:{pos}:{ref}:{alt}")
    table = pd.DataFrame({"SNP": ids, "Z": np.where(MAJOR, -Z, Z), "N": 9000})
    assert GWAS.alt_z(locus(table, GWAS.panel(tmp_path, counts_ref=MAJOR, ids=ids))) == pytest.approx(Z)
    panel = GWAS.panel(tmp_path, counts_ref=True, ids=ids)
    assert GWAS.alt_z(locus(pd.Series(-Z, ids), panel, 9000)) == pytest.approx(Z)
    with pytest.raises(sf.InputError, match=r'"effect_allele": "SNP".*"other_allele": "SNP"'):
        locus(table.assign(Z=Z), panel)
    for role, sign in (("effect_allele", 1), ("other_allele", -1)):
        assert GWAS.alt_z(locus(table.assign(Z=sign * Z), panel, columns={role: "SNP"})) == pytest.approx(Z)


@pytest.mark.parametrize(
    "columns",
    [
        {"x": T["ref"], "y": T["alt"]},
        {"effect_allele": T["ref"], "other_allele": T["alt"], "eaf": T["af"]},
        {"A1": T["ref"], "A2": T["alt"], "A1FREQ": T["af"]},
    ],
)
def test_an_effect_allele_in_doubt_is_asked_for(columns, panel):
    first, second = list(columns)[:2]
    with pytest.raises(sf.InputError) as refusal:
        locus(BASE.assign(**columns), panel)
    assert all(f'{{"effect_allele": "{name}"' in str(refusal.value) for name in (first, second))
    for given in ({"effect_allele": second, "other_allele": first}, {"effect_allele": second}):
        found = locus(BASE.assign(**columns), panel, columns=given)
        assert GWAS.alt_z(found) == pytest.approx(Z)
        assert found.statistics["frequency"].to_numpy() == pytest.approx(MAF, abs=0.06)


def test_unused_alleles_and_unconfirmed_custom_are_noted(panel):
    minor = T["alt"].where(~MAJOR, T["ref"])
    assert "minor_allele are not used" in notes(locus(T.assign(minor_allele=minor), panel))
    assert "taken to count A1" in notes(locus(BASE.assign(A1=T["alt"], A2=T["ref"], MAF=MAF), panel))
    assert "taken to count" not in notes(locus(BASE.assign(A1=T["alt"], A2=T["ref"], FRQ=T["af"]), panel))


def test_minor_frequencies_are_not_taken_for_the_effect_alleles(panel):
    found = locus(FULL.assign(eaf=MAF), panel)
    assert GWAS.alt_z(found) == pytest.approx(Z) and "minor alleles'" in notes(found)
    assert (found.statistics["frequency"] < 0.5).all()
    major, minor = T["ref"].where(~MAJOR, T["alt"]), T["alt"].where(~MAJOR, T["ref"])
    table = BASE.assign(A1=major, A2=minor, MAF=MAF, beta=np.where(MAJOR, 1, -1) * T["beta"])
    assert GWAS.alt_z(locus(table, panel)) == pytest.approx(Z)


@pytest.mark.parametrize("seed", range(4))
def test_a_distant_or_small_panel_changes_nothing(seed, tmp_path):
    rng = np.random.default_rng(seed)
    drifted = rng.beta(4 * T["af"], 4 * (1 - T["af"])).clip(0.05, 0.95)
    own = GWAS.with_alleles([3, 9, 30], "A", "T")
    table = BASE.assign(A1=own.truth["alt"], A2=own.truth["ref"], FRQ=T["af"]).drop(columns="n")
    for calls in (rng.binomial(2, drifted, (300, 80)), GWAS.calls[seed::16]):
        found = locus(table, Gwas(own.truth, calls, own.r).panel(tmp_path), 80_000)
        z = own.alt_z(found)
        assert z[np.isfinite(z)] == pytest.approx(Z[np.isfinite(z)]) and (found.statistics["n"] == 80_000).all()


def test_frequencies_settle_the_strand(tmp_path):
    clear, other, unclear = MAF.argmin(), MAF.drop(MAF.argmin()).idxmin(), MAF.argmax()
    own = GWAS.with_alleles([clear, other, unclear], "C", "G")
    panel = own.panel(tmp_path)
    table = FULL.assign(ea=own.truth["alt"], nea=own.truth["ref"])
    table.loc[other, ["ea", "nea"]] = "C", "G"
    assert own.alt_z(locus(table, panel)) == pytest.approx(Z)
    table.loc[0, ["ea", "nea"]] = table.loc[0, ["ea", "nea"]].str.translate(str.maketrans("ACGT", "TGCA"))
    found = locus(table, panel)
    assert own.alt_z(found) == pytest.approx(np.where(T.index == unclear, np.nan, Z), nan_ok=True)
    assert found.dropped["reason"].to_dict() == {f"rs{unclear}": "strand in doubt"}
    assert len(locus(table.drop(columns="eaf"), panel).dropped) == 3


def test_frequencies_settle_the_strand_of_new_samples(tmp_path):
    own = GWAS.with_alleles(clear := MAF.argmin(), "C", "G")
    variants = locus(own.truth, own.panel(tmp_path)).statistics
    turned = own.truth.assign(**{k: own.truth[k].str.translate(str.maketrans("ACGT", "TGCA")) for k in ("ref", "alt")})
    source, needed = sf.genotypes(Gwas(turned, own.calls, own.r).panel(tmp_path)), np.array([clear])
    read = aligned_reader(variants, source, np.arange(400), needed, impute=False)
    assert read(needed).take(needed)[0].tolist() == own.calls[:, clear].tolist()


@pytest.mark.parametrize("unknown", [[], ["id"], ["eaf"], ["id", "eaf"]])
@pytest.mark.parametrize("counts_ref", [False, True])
def test_an_insertion_is_not_the_deletion_beside_it(unknown, counts_ref, tmp_path):
    own = GWAS.with_alleles(CAUSAL, "CA", "C")
    table = FULL.assign(ea=own.truth["alt"], nea=own.truth["ref"])
    insertion = table.iloc[[CAUSAL]].assign(id="rs500", ea="CA", nea="C", eaf=0.004, beta=0.01, se=0.05)
    panel = own.panel(tmp_path, counts_ref=counts_ref)
    found = locus(pd.concat([insertion, table]).drop(columns=unknown), panel)
    assert own.alt_z(found) == pytest.approx(Z) and found.dropped["z"].tolist() == pytest.approx([0.2])
    alone = locus(pd.concat([insertion, table.drop(CAUSAL)]).drop(columns=unknown), panel)
    assert np.isnan(own.alt_z(alone)[CAUSAL])


def test_an_indel_may_be_swapped(tmp_path):
    own = GWAS.with_alleles(list(range(0, 80, 3)), "CA", "C")
    assert own.alt_z(locus(own.truth.drop(columns="id"), own.panel(tmp_path, counts_ref=MAJOR))) == pytest.approx(Z)


def test_one_id_for_several_alleles(tmp_path):
    own = GWAS.with_alleles(5, "A", "C").with_alleles(6, "A", "G")
    own.truth.loc[6, ["id", "pos"]] = "rs5", 6000
    table, panel = own.truth.drop(columns=["chrom", "pos"]), own.panel(tmp_path)
    assert locus(table[::-1], panel).statistics["z"].to_numpy() == pytest.approx(Z)
    assert locus(table.drop(5), panel).statistics.loc["rs5", "z"] == pytest.approx(Z[6])


@pytest.mark.parametrize(
    "pattern", ["{id}_{first}", "{id}_{first}(/{second})", "{id}_{first}_{second}", "1:{pos}:{second}:{first}"]
)
def test_alleles_in_a_matrixs_labels(pattern):
    turned = np.random.default_rng(0).random(80) < 0.5
    parts = T.assign(first=T["alt"].where(~turned, T["ref"]), second=T["ref"].where(~turned, T["alt"]))
    labels, signs = [pattern.format(**row) for row in parts.to_dict("records")], np.where(turned, -1, 1)
    matrix = pd.DataFrame(GWAS.r * np.outer(signs, signs), labels, labels)
    for table in (FULL[::-1], FULL.assign(id=labels)):
        found = locus(table, matrix)
        assert GWAS.alt_z(found) == pytest.approx(Z) and correlations(found) == pytest.approx(GWAS.r, abs=1e-6)
    as_stated = locus(FULL.assign(id=labels), pd.DataFrame(GWAS.r, labels, labels))
    assert correlations(as_stated) == pytest.approx(GWAS.r, abs=1e-6)


def test_a_matrix_of_the_minor_alleles_is_turned():
    signs = np.where(MAJOR, -1, 1)
    for r in (GWAS.r, GWAS.r * np.outer(signs, signs)):
        assert correlations(locus(FULL, r)) == pytest.approx(GWAS.r, abs=1e-6)


def test_the_flip_column_is_applied_once(panel):
    flip = np.arange(80) % 3 == 0
    for beta in (T["beta"], T["beta"].where(~flip, -T["beta"])):
        for ld in (GWAS.r, panel):
            assert GWAS.alt_z(locus(FULL.assign(beta=beta, flip=flip.astype(int)), ld)) == pytest.approx(Z)


OTHER = FULL.assign(beta=np.random.default_rng(3).normal(size=80) * T["se"])


@pytest.mark.parametrize(
    ("column", "values", "split"),
    [("phenotype_id", "ab", 40), ("Tissue", "ab", 20), ("gene", "ab", 39), ("assay", "ab", 10), ("k", (1, 2), 0)],
)
def test_several_traits_are_refused_by_their_column(column, values, split, panel):
    both = pd.concat([FULL[:40].assign(**{column: values[0]}), OTHER[split:].assign(**{column: values[1]})])
    for ld, table in ((panel, both), (GWAS.r, both), (panel, both.set_index([column, "id"]))):
        with pytest.raises(sf.InputError, match=f"2 traits here, by its column '{column}'"):
            locus(table, ld)


def test_traits_without_a_column_are_refused_and_annotations_are_no_traits(panel):
    with pytest.raises(sf.InputError, match="several traits"):
        locus(pd.concat([FULL, OTHER]), panel)
    annotated = FULL.assign(gene=np.repeat(["a", "b"], 40), trait="height")
    assert len(locus(pd.concat([annotated, annotated[30:50].assign(gene="c")]), panel).candidates) == 80
    assert len(locus(FULL.assign(trait=T.index // 40), panel, columns={"trait": None}).candidates) == 80


def test_dropped_has_the_locus_and_not_the_genome(tmp_path):
    table = FULL.copy()
    table.loc[1, "beta"], table.loc[2, "ea"] = np.nan, "GGG"
    elsewhere = FULL[:2].assign(id=["far", "further"], chrom=[1, 2], pos=[10**7, 5000], beta=9.0)
    table = pd.concat([table, OTHER.iloc[[3]], FULL.iloc[[4]], elsewhere])
    found = locus(table, GWAS.panel(tmp_path, np.arange(79)))
    assert found.dropped["reason"].to_dict() == {
        "rs1": "no usable statistic",
        "rs2": "other alleles in the panel",
        "rs3": "listed with several statistics",
        "rs79": "not in the panel",
    }
    assert found.dropped.loc["rs79", "z"] == pytest.approx(Z[79]) and check_dropped(found).passed
    assert locus(table, tmp_path / "panel.bed", region="1:5000-70000").dropped.empty


@pytest.mark.parametrize("columns", [["id", "chrom", "pos"], ["id"], ["chrom", "pos"]])
def test_a_strong_variant_that_is_left_out_fails_a_check(columns, tmp_path):
    table, rows = T[[*columns, "alt", "ref", "z", "n"]], np.delete(np.arange(80), CAUSAL)
    labelled = pd.DataFrame(GWAS.r, T["id"], T["id"]).iloc[rows, rows]
    for ld in (GWAS.panel(tmp_path, rows), labelled)[: 2 if "id" in columns else 1]:
        verdict = check_dropped(locus(table, ld))
        assert not verdict.passed and ("rs40 " if "id" in columns else "1:41000 ") in verdict.finding


def test_a_p_value_of_0_is_the_strongest(panel):
    found = locus(FULL.drop(columns="se").assign(p=T["p"].where(T.index != 3, 0)), panel)
    assert "rs3 (p-value of 0)" in check_dropped(found).finding


def meta_analysis(share):
    """Of four cohorts of 20,000, all but one of which have only that share of the variants."""
    rng = np.random.default_rng(0)
    cohorts = 12 * GWAS.r[CAUSAL] + rng.normal(size=(4, 80)) @ np.linalg.cholesky(GWAS.r).T
    seen = (rng.random((4, 80)) < share) | (np.arange(4) == 0)[:, None]
    n = 20_000 * seen.sum(axis=0)
    se = T["se"] * np.sqrt(80_000 / n)
    return FULL.assign(n=n, se=se, beta=se * (cohorts * seen).sum(axis=0) / np.sqrt(seen.sum(axis=0)))


def test_standard_errors_give_each_variants_size(panel):
    table = meta_analysis(0.8)
    studies, constant = table.assign(n=table["n"] // 20_000), table.assign(n=80_000)
    for own, ld in ((table.drop(columns="n"), GWAS.r), (studies, panel), (constant, panel)):
        assert locus(own, ld, 80_000).statistics["n"].to_numpy() == pytest.approx(table["n"], rel=0.01)


def test_a_panels_frequencies_give_the_sizes_roughly(panel):
    table = meta_analysis(0.5)
    found = locus(table.drop(columns=["n", "eaf"]), panel, 80_000).statistics["n"].to_numpy()
    assert np.abs(np.log(found / table["n"])).mean() < np.log(80_000 / table["n"]).mean() / 3


def test_the_dosages_of_one_study_have_one_size():
    rng = np.random.default_rng(0)
    dosages = GWAS.calls * rng.uniform(0.6, 1, 80)
    table = associations(dosages, 0.8 * dosages[:, CAUSAL] + rng.normal(size=400)).drop(columns="N")
    found = locus(table.assign(EAF=GWAS.calls.mean(axis=0) / 2), np.corrcoef(dosages.T), 400)
    assert (found.statistics["n"] == 400).all()


@pytest.mark.parametrize("count", [2, 12, 60])
def test_a_count_of_studies_is_no_sample_size(count, panel):
    with pytest.raises(sf.InputError, match=r"count studies.*n="):
        locus(FULL.assign(n=count), panel)


@pytest.mark.parametrize(("listed", "used"), [(7, 80_000), (21_000, 80_000), (80_000, 80_000), (500_000, 500_000)])
def test_the_errors_of_log_odds_show_a_count_of_cases(listed, used, panel):
    table = FULL.drop(columns="beta").assign(OR=np.exp(2 * T["beta"]), se=2 * T["se"], n=listed)
    assert locus(table, panel).size == pytest.approx(used)


def test_effects_show_whether_p_values_are_of_the_t_law(panel):
    y = 2 * GWAS.calls[:, CAUSAL] + np.random.default_rng(0).normal(size=400)
    lines = associations(GWAS.calls, y)
    t = (lines["BETA"] / lines["SE"]).to_numpy()
    table = FULL.drop(columns=["se", "eaf"]).assign(beta=lines["BETA"], n=400)
    for p in (2 * stats.t.sf(np.abs(t), 398), 2 * stats.norm.sf(np.abs(t))):
        assert GWAS.alt_z(locus(table.assign(p=p), panel)) == pytest.approx(t, abs=0.02)


def test_the_panel_shows_that_p_values_are_one_sided(panel):
    rows = np.abs(Z) > 0.45  # Without the p-values near a half, which would show it by themselves.
    found = locus(FULL.drop(columns=["se", "eaf"]).assign(p=T["p"] / 2)[rows], panel)
    assert GWAS.alt_z(found)[rows] == pytest.approx(Z[rows]) and "p-values are read as one-sided" in notes(found)
