"""A scan that learns its prior weights."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from click.testing import CliRunner

import slabfit as sf
from slabfit.cli import main
from slabfit.data.read import delimited
from slabfit.data.read.genotypes.variants import Region
from slabfit.scans.annotations.distance import Distance
from slabfit.scans.annotations.table import read_tables

N, GENES, WIDTH = 150, 14, 40


@pytest.fixture(scope="module")
def genome(tmp_path_factory):
    """Each gene's effect is at its start, on a coding variant. Its twin is not coding, and lies 10,000 bases away."""
    folder = tmp_path_factory.mktemp("genome")
    rng = np.random.default_rng(0)
    p = GENES * WIDTH
    causal = np.arange(GENES) * WIDTH + WIDTH // 2
    calls = rng.binomial(2, 0.4, (N, p)).astype(np.int8)
    calls[:, causal + 10] = calls[:, causal]
    ids = [f"s{i}" for i in range(N)]
    variants = pd.DataFrame({"SNP": [f"rs{j}" for j in range(p)], "CHR": "1", "BP": 1000 * np.arange(1, p + 1)})
    fields = {"iid": ids, "sid": variants["SNP"], "chromosome": variants["CHR"], "bp_position": variants["BP"]}
    to_bed(folder / "g.bed", calls, properties=fields | {"allele_1": ["A"] * p, "allele_2": ["G"] * p})
    traits = pd.DataFrame(1.5 * calls[:, causal].T + rng.normal(size=(GENES, N)), columns=ids)
    sites = {"#chr": "1", "start": 1000 * causal + 999, "end": 1000 * causal + 1000}
    genes = pd.DataFrame(sites | {"phenotype_id": [f"gene{k}" for k in range(GENES)]})
    genes.join(traits).to_csv(folder / "e.bed", sep="\t", index=False)
    table = variants.assign(coding=np.where(np.isin(np.arange(p), causal) | (np.arange(p) % WIDTH == 3), "yes", "no"))
    table = table.assign(noise=rng.normal(size=p), base=1, again=table["coding"] == "no")
    table.to_csv(folder / "a.tsv", sep="\t", index=False)

    def scan(annotations=folder / "a.tsv", **changes):
        given = {"candidates": folder / "g.bed", "window": 19_000, "seed": 1, "workers": 1, "errors": sf.Normal()}
        return sf.scan("trait ~ .", folder / "e.bed", annotations=annotations, **given | changes)

    stats = variants.assign(A1="A", A2="G", N=5000, Z=rng.normal(size=p))
    stats.loc[[*causal, *(causal + 10)], "Z"] = 9.0
    return SimpleNamespace(folder=folder, table=table, scan=scan, stats=stats, leads=[f"rs{j}" for j in causal])


@pytest.fixture(scope="module")
def learned(genome):
    return genome.scan(out=genome.folder / "out")


def test_an_annotation_tells_twins_apart(genome, learned):
    ratios = learned.enrichment
    assert list(ratios) == ["mean", "lower", "upper"]
    assert ratios.loc["coding", "lower"] > 10
    assert ratios.loc["noise", "lower"] < 1 < ratios.loc["noise", "upper"]
    assert ratios.loc[["base", "again"], "mean"].tolist() == [1, 1]
    assert "their ratio is 1: base, again." in " ".join(learned.notes)
    assert learned.credible_sets.groupby("job", sort=False)["members"].first().tolist() == [[j] for j in genome.leads]
    assert pd.read_csv(genome.folder / "out/enrichment.tsv", sep="\t")["mean"].tolist() == pytest.approx(ratios["mean"])


def test_a_loaded_scan_refits_under_its_weights(genome, learned):
    loaded = sf.load(genome.folder / "out")
    pd.testing.assert_frame_equal(loaded.enrichment, learned.enrichment)
    assert loaded.fit("gene3").pip.tolist() == learned.pip.query("job == 'gene3'")["pip"].tolist()


@pytest.mark.parametrize("finished", [GENES, GENES + 5])
def test_a_scan_that_is_stopped_resumes_to_the_same_files(genome, learned, tmp_path, finished):
    counts = []

    def stop(done, total):
        if done == finished:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        genome.scan(out=tmp_path, progress=stop)
    assert sf.load(tmp_path).jobs["converged"].sum() == finished - GENES
    with pytest.raises(sf.InputError, match="What differs: annotations"):
        genome.scan("distance", out=tmp_path)
    genome.scan(out=tmp_path, workers=1 + (finished > GENES), progress=lambda done, total: counts.append(done))
    assert counts[:2] == [GENES, finished]
    for name in ("pip.tsv", "credible_sets.tsv", "enrichment.tsv"):
        assert (tmp_path / name).read_bytes() == (genome.folder / "out" / name).read_bytes()


def test_the_command_learns_distance(genome, tmp_path):
    command = ["scan", genome.folder / "e.bed", "trait ~ .", "--candidates", genome.folder / "g.bed", "--window", 19000]
    command += ["--annotations", "distance", "--workers", 1, "--out", tmp_path, "--json", "--no-progress"]
    result = CliRunner().invoke(main, list(map(str, command)))
    assert result.exit_code == 0, result.output
    found = json.loads(result.stdout)
    ratios = {row["annotation"]: row["mean"] for row in found["enrichment"]}
    assert list(ratios) == ["distance 300 bp", "distance 1 kb", "distance 3 kb"]
    assert ratios["distance 300 bp"] > 20 * ratios["distance 3 kb"]
    assert [row["members"] for row in found["credible_sets"]] == [[lead] for lead in genome.leads]
    assert "distance 300 bp" in (tmp_path / "report.html").read_text()


def test_a_summary_scan_learns_from_a_table_that_lacks_some_variants(genome):
    some = genome.table.set_index("SNP")["coding"].drop(genome.table["SNP"][1::4])
    given = {"window": 12_000, "seed": 1, "workers": 1, "annotations": some}
    scan = sf.scan_summary(genome.stats, genome.folder / "g.bed", **given)
    assert scan.credible_sets["lead"].tolist() == genome.leads
    assert "lack annotations, and got the average" in " ".join(scan.notes)
    weights = scan.pip.query("job == job.iloc[0]").set_index("candidate")["prior_weight"]
    assert weights["rs12"] < weights["rs13"] < 2 * weights["rs12"] < weights["rs20"]


def test_too_few_signals_leave_the_plain_scan(genome):
    scan = genome.scan([genome.table, "distance"], traits=["gene0", "gene1"])
    assert (scan.enrichment["mean"] == 1).all() and (scan.pip["prior_weight"] == 1).all()
    assert "Too few signals" in scan.summary()
    plain = genome.scan(None, traits=["gene0", "gene1"])
    pd.testing.assert_frame_equal(scan.pip.drop(columns="prior_weight"), plain.pip)
    assert plain.enrichment.empty and scan.fit("gene0").pip["rs20"] == pytest.approx(0.5, abs=0.05)


def test_any_layout_of_a_table_gives_the_same_values(genome, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "PART_ROWS", 50)
    table = genome.table[["SNP", "CHR", "BP", "coding", "noise"]]
    candidates = table.iloc[::7, :3].set_axis(["candidate", "chromosome", "position"], axis="columns")
    table.assign(A1="A", CM=0.0).to_csv(tmp_path / "a.csv.gz", index=False)
    table.to_parquet(tmp_path / "a.parquet")
    layouts = [
        [tmp_path / "a.csv.gz"],
        [tmp_path / "a.parquet"],
        [table[300:], table[:300]],
        [table.assign(SNP="other", CHR="chr1", noise=100 + 10 * table["noise"])],
        [table.set_index("SNP")[["coding", "noise"]].rename(columns={"coding": "a1"})],
        [table.drop(columns=["CHR", "BP"]).rename(columns={"SNP": "which"}).assign(coding=table["coding"] == "yes")],
    ]
    coding = table["coding"] == "yes"
    expected = np.column_stack(
        (coding - coding.mean(), (table["noise"] - table["noise"].mean()) / table["noise"].std(ddof=0))
    )
    for sources in layouts:
        (read,) = read_tables(sources)
        assert read.of(candidates)[0] == pytest.approx(expected[::7], abs=1e-4)


def test_distance_is_from_the_nearer_end_on_the_same_chromosome():
    variants = pd.DataFrame({"chromosome": ["chr1"] * 3 + ["2"], "position": [55_000, 47_000, 63_000, 55_000]})
    distance = Distance(100_000)
    inside, before, after, elsewhere = distance.of(variants, Region("1", 50_000, 60_000))
    rows = dict(zip(distance.names, distance.contrasts.tolist(), strict=True))
    assert inside.tolist() == rows["distance 300 bp"]
    assert before.tolist() == after.tolist() == rows["distance 3 kb"]
    assert not elsewhere.any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.assign(kind="exon"), "'kind' should hold numbers"),
        (lambda table: table.assign(noise=np.inf), "'noise' is infinite in row 0"),
        (lambda table: table[["noise"]], "which variant a row is for"),
        (lambda table: table[["SNP"]], "no annotation"),
        (lambda table: table[:0], "no rows"),
        (lambda table: [table, table[["SNP", "noise"]]], "Two tables"),
        (lambda table: "distances", "Cannot read .*distances"),
        (lambda table: 3, "Cannot read the annotations"),
    ],
)
def test_a_bad_table_is_refused_before_any_fit(genome, tmp_path, change, message):
    with pytest.raises(sf.InputError, match=message):
        genome.scan(change(genome.table), out=tmp_path)
    assert not list(tmp_path.iterdir())


def test_what_annotations_cannot_go_with(genome):
    with pytest.raises(sf.InputError, match="needs each trait's position"):
        sf.scan_summary(genome.stats, genome.folder / "g.bed", annotations="distance")
    with pytest.raises(sf.InputError, match="cannot go with given ones"):
        genome.scan(prior=sf.SpikeSlab(weights={"rs1": 2}))
