"""`colocalise`, its command and its report."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from oracles.summary import associations, linked, write_panel

import slabfit as sf
from slabfit.cli import main

RUN = {"seed": 1, "threads": 1}
P, N = 120, 3000
H = ["H0", "H1", "H2", "H3", "H4"]
SHARED, OWN = 30, 90


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The trait has two effects. The gene shares one, in the other direction, and `weak` shares it too."""
    folder = tmp_path_factory.mktemp("world")
    rng = np.random.default_rng(1)
    calls = linked(2 * N + 500, P, rng)
    first, second = calls[:N], calls[N : 2 * N]
    noise = rng.normal(size=N)
    tables = {
        "trait": associations(first, 0.3 * first[:, SHARED] + 0.3 * first[:, OWN] + rng.normal(size=N)),
        "gene": associations(second, -0.3 * second[:, SHARED] + noise),
    }
    weak = second[:, SHARED] - second[:, SHARED].mean()
    noise -= weak * (weak @ noise) / (weak @ weak)
    tables["weak"] = associations(second, 3.9 * weak / np.linalg.norm(weak) + noise)
    panel = write_panel(folder / "panel.bed", calls[2 * N :])
    fits = {name: sf.fit_summary(table, panel, **RUN) for name, table in tables.items()}
    return folder, calls, tables, fits


def refit(world, table, keep=slice(None), **panel):
    folder, calls, *_ = world
    fields = {"sid": table["SNP"], "bp_position": table["BP"], "allele_1": table["A1"], "allele_2": table["A2"]}
    fields = {name: own.tolist() for name, own in fields.items()} | {"chromosome": table["CHR"].astype(str).tolist()}
    genotypes = np.where(table["A1"] == "A", calls[2 * N :, keep], 2 - calls[2 * N :, keep])
    return sf.fit_summary(table, write_panel(folder / "other.bed", genotypes, **fields | panel), **RUN)


def catalogue(fit, trait):
    """In the eQTL Catalogue's layout."""
    positions = fit.variants["position"].to_numpy()
    factors = {f"lbf_variable{k}": 0.0 for k in range(1, 11)} | {"lbf_variable1": fit.signals["set1"].to_numpy()}
    names = {"molecular_trait_id": trait, "region": "chr1:1-200000", "variant": [f"chr1_{at}_G_A" for at in positions]}
    return pd.DataFrame(names | {"chromosome": 1, "position": positions} | factors)


def test_the_hypotheses_are_sums_over_every_pair_of_causal_variants():
    rng = np.random.default_rng(0)
    a, b = (pd.DataFrame({"set1": rng.normal(4, 2, 6)}, list("uvwxyz")) for _ in "ab")
    pairs = np.outer(np.exp(a), np.exp(b))
    weights = [1, 1e-3 * np.exp(a).sum().item(), 2e-3 * np.exp(b).sum().item()]
    weights += [2e-6 * pairs[~np.eye(6, dtype=bool)].sum(), 3e-5 * pairs.trace()]
    (row,) = sf.colocalise(a, b[::-1], 1e-3, 2e-3, 3e-5).to_dict("records")
    assert [row[name] for name in H] == pytest.approx(np.array(weights) / sum(weights))
    assert row["variant"] == a.index[pairs.diagonal().argmax()]


def test_a_shared_signal_and_a_distinct_one(world):
    fits = world[3]
    table = sf.colocalise(fits["trait"], fits["gene"])
    assert len(table) == 6
    assert table["H4"].is_monotonic_decreasing
    assert table.loc[0, ["variant", "direction"]].tolist() == [f"rs{SHARED}", -1]
    assert table.loc[0, "H4"] > 0.95 > 0.1 > table.loc[1, "H4"]
    assert table.query(f"lead_a == 'rs{OWN}' and signal_b == 'set1'")["H3"].item() > 0.95


def test_a_signal_too_weak_for_a_set_is_found_in_rest(world):
    fits = world[3]
    assert fits["weak"].credible_sets().empty
    best = sf.colocalise(fits["trait"], fits["weak"]).iloc[0]
    assert best[["signal_b", "variant", "direction"]].tolist() == ["rest", f"rs{SHARED}", 1]
    assert best["H4"] > 0.5


def test_other_ids_alleles_and_variants(world):
    _, _, tables, fits = world
    keep = np.arange(P) % 7 != 0
    turned = tables["gene"].assign(SNP=lambda own: "v" + own["SNP"], A1="G", A2="A", BETA=lambda own: -own["BETA"])
    table = sf.colocalise(fits["trait"], refit(world, turned[keep], keep))
    assert table.loc[0, ["lead_b", "variant", "direction", "variants"]].tolist() == ["vrs30", "rs30", -1, keep.sum()]
    assert table.loc[0, "H4"] > 0.95
    assert (table["lacking_b"] < 1e-9).all()
    assert table["lacking_a"].max() > 0.05


def test_a_signal_on_variants_that_the_other_lacks_has_no_answer(world, tmp_path):
    _, _, tables, fits = world
    keep = np.arange(P) < 70
    table = sf.colocalise(fits["trait"], refit(world, tables["gene"][keep], keep), report=tmp_path / "r.html")
    lost = table[table["lead_a"] == f"rs{OWN}"]
    assert lost[H].isna().all(axis=None)
    assert lost["reason"].str.contains("100% of the signal in a lies on variants that b lacks").all()
    assert "Pairs with no answer" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"BP": lambda own: own["BP"] + 333}, "different genome builds: rs0"),
        ({"BP": lambda own: own["BP"] + 333, "SNP": lambda own: "v" + own["SNP"]}, "no variant in common"),
        ({"BP": lambda own: own["BP"] + (own.index != 50), "SNP": lambda own: "v" + own["SNP"]}, "only 1 agree"),
    ],
)
def test_other_builds_are_refused(world, changes, message):
    with pytest.raises(sf.InputError, match=message):
        sf.colocalise(world[3]["trait"], refit(world, world[2]["gene"].assign(**changes)))


@pytest.mark.parametrize("prior", [{"p1": 0}, {"p12": 2}, {"p2": "x"}, {"p12": np.nan}])
def test_a_prior_must_be_a_chance(world, prior):
    with pytest.raises(sf.InputError, match=next(iter(prior))):
        sf.colocalise(world[3]["trait"], world[3]["gene"], **prior)


def test_published_tables(world, tmp_path):
    _, _, tables, fits = world
    expected = sf.colocalise(fits["trait"], fits["gene"]).loc[0, "H4"]
    far = catalogue(fits["gene"], "far").assign(chromosome=2).replace("chr1", "chr2", regex=True)
    pd.concat([far, catalogue(fits["gene"], "near")]).to_csv(tmp_path / "lbf.txt.gz", sep="\t", index=False)
    table = sf.colocalise(fits["trait"], tmp_path / "lbf.txt.gz", report=tmp_path / "r.html")
    assert table["job_b"].tolist() == ["near"] * 3
    assert table.loc[0, "H4"] == pytest.approx(expected)
    assert table["direction"].isna().all()

    finngen = catalogue(fits["gene"], "T2D").rename(columns={"molecular_trait_id": "trait", "variant": "rsid"})
    finngen = finngen.assign(chromosome="chr1", allele1="A", allele2="G", mean1=-tables["gene"]["BETA"])
    best = sf.colocalise(finngen, fits["trait"]).iloc[0]
    assert best[["job_a", "direction", "H4"]].tolist() == ["T2D", -1, pytest.approx(expected)]

    with pytest.raises(sf.InputError, match="run fit_summary first"):
        sf.colocalise(fits["trait"], tables["gene"])
    with pytest.raises(sf.InputError, match="twice, with other Bayes factors"):
        sf.colocalise(fits["trait"], pd.concat([finngen, finngen.assign(lbf_variable1=1.0)]))


def test_one_command_goes_from_two_folders_to_the_report(world, tmp_path):
    folder, calls, tables, fits = world
    tables["trait"].to_csv(tmp_path / "gwas.tsv", sep="\t", index=False)
    ids = [f"s{i}" for i in range(500)]
    rng = np.random.default_rng(2)
    traits = {"=<b>": -calls[:500, SHARED] + rng.normal(size=500), "quiet": rng.normal(size=500)}
    cohort = write_panel(tmp_path / "cohort.bed", calls[:500], iid=ids)
    data = pd.DataFrame(traits | {"IID": ids})
    sf.scan("trait ~ .", data, traits=list(traits), candidates=cohort, out=tmp_path / "eqtl", workers=1, seed=1)

    def run(*words):
        result = CliRunner().invoke(main, list(map(str, words)))
        assert result.exit_code == 0, result.output
        return result.stdout

    run("fit-summary", tmp_path / "gwas.tsv", folder / "panel.bed", "--seed", 1, "--out", tmp_path / "locus")
    text = run("colocalise", tmp_path / "locus", tmp_path / "eqtl", "--out", tmp_path / "shared")
    assert "1 shares a variant" in text
    assert "opposite" in text
    written = pd.read_csv(tmp_path / "shared/colocalisation.csv")
    expected = sf.colocalise(fits["trait"], sf.load(tmp_path / "eqtl"))
    assert written["H4"].to_numpy() == pytest.approx(expected["H4"].to_numpy())
    assert written.loc[0, "job_b"] == "'=<b>"
    page = (tmp_path / "shared/colocalisation.html").read_text()
    assert "How the answer moves with the prior" in page
    assert "<b>" not in page
    pairs = json.loads(run("colocalise", tmp_path / "eqtl", tmp_path / "eqtl", "--json", "--p12", "1e-6"))["pairs"]
    assert (pairs[0]["job_a"], pairs[0]["direction"]) == ("=<b>", 1)
