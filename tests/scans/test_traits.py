"""What a scan of traits gives, and what it reads."""

import json

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from click.testing import CliRunner

import slabfit as sf
from slabfit.cli import main
from slabfit.data.design.kinship import markers, spectrum
from slabfit.data.read.genotypes.variants import Region
from slabfit.data.read.regions import named_regions
from slabfit.scans import running
from slabfit.scans.panel import Panel

QUICK = {"draws": 40, "chains": 1, "seed": 1, "workers": 1}
pytestmark = pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")


@pytest.mark.floors
def test_each_job_finds_its_variant_and_a_bad_one_stops_no_other(finished):
    jobs, sets = finished.jobs, finished.credible_sets.set_index("job")
    assert sets["members"].to_dict() == {"g1": ["rs5", "rs6"], "../x": ["rs25"], "=1+1": ["rs45"]}
    assert sets["mean_in"].to_numpy() == pytest.approx(1.5, abs=4 * sets["sd_in"].max())
    assert jobs["converged"].tolist() == [True] * 4 + [False] * 2 and jobs["error"][:4].isna().all()
    assert jobs.loc["../x", ["region", "rows", "candidates", "signals"]].tolist() == ["chr1:16000-36000", 120, 21, 1]
    assert "constant" in jobs.loc["flat", "error"] and "no variant in the region" in jobs.loc["far", "error"]
    assert jobs["seed"][:4].is_unique and not finished.converged


def test_a_job_is_the_fit_that_a_user_would_make(study, finished):
    window, seed = sf.genotypes(study.folder / "g.bed", "1:1-16000"), finished.jobs.loc["g1", "seed"]
    data = study.traits[::-1].rename(columns={"g1": "trait"})
    alone = sf.fit("trait ~ .", data, candidates=window, covariates=study.folder / "c.txt", seed=seed)
    rows = finished.pip.query("job == 'g1'").set_index("candidate")
    for fit in (alone, finished.fit("g1"), sf.load(study.folder / "out").fit("g1")):
        assert rows["pip"].tolist() == fit.pip.tolist()
        assert rows["mean"].tolist() == fit.coef.loc[rows.index, "mean"].tolist()
    assert rows["frequency"].tolist() == pytest.approx(study.calls[:, :16].mean(axis=0) / 2)
    assert rows["credible_set"].dropna().to_dict() == {"rs5": 1, "rs6": 1}
    assert fit.update(data=data[:100], draws=20).design.named == ("Intercept", "age")
    with pytest.raises(sf.InputError, match="Did you mean 'quiet'"):
        finished.fit("quite")


def test_numbers_depend_on_no_other_job(study, same, finished):
    same(study.scan(traits=["quiet", "g1"]))
    assert study.scan(traits=["g1"], seed=2).pip["pip"].tolist() != finished.pip["pip"][:16].tolist()


def test_the_files_hold_the_tables_and_names_stay_text(study, finished):
    out = study.folder / "out"
    assert not (study.folder / "x").exists() and len(list((out / "jobs").iterdir())) == 6
    text = pd.read_csv(out / "pip.tsv", sep="\t")
    for table in (text, pd.read_parquet(out / "pip.parquet")):
        assert table["pip"].tolist() == pytest.approx(finished.pip["pip"].tolist(), rel=1e-12) and list(table) == list(
            finished.pip
        )
    assert text["job"].unique().tolist() == ["g1", "../x", "'=1+1", "quiet"]
    assert pd.read_csv(out / "credible_sets.tsv", sep="\t")["members"].tolist() == ["rs5,rs6", "rs25", "rs45"]
    assert pd.read_csv(out / "jobs.tsv", sep="\t")["error"][4:].tolist() == finished.jobs["error"][4:].tolist()
    assert pd.read_parquet(out / "jobs.parquet")["job"][2] == "=1+1"


def test_the_command_reports_and_exits_with_3(study, finished):
    command = [*study.command, "--out", str(study.folder / "out")]
    result = CliRunner().invoke(main, command)
    assert result.exit_code == 3 and "4 of 6 jobs converged, 2 gave no fit." in result.stdout
    page = (study.folder / "out" / "report.html").read_text()
    assert page.count("<img") == 3 and "no variant in the region" in page
    found = json.loads(CliRunner().invoke(main, [*command, "--json"]).stdout)
    assert [job["signals"] for job in found["jobs"]] == [1, 1, 1, 0, None, None]
    with pytest.raises(sf.InputError, match="overwrite an input"):
        finished.report(study.folder / "c.txt")


def test_other_layouts_of_the_same_data_give_the_same_numbers(study, same, tmp_path):
    qtltools = study.bed.rename(columns={"#chr": "#Chr", "phenotype_id": "pid"})
    qtltools.insert(4, "gid", ".")
    qtltools.insert(5, "strand", "+")
    qtltools.to_csv(tmp_path / "e.csv", sep=";", decimal=",", index=False)
    same(study.scan(tmp_path / "e.csv", traits="g1"))
    opened = sf.genotypes(study.folder / "g.bed", "1:2000-60000").window("1:10000-40000")
    same(study.scan(study.bed, traits="../x", candidates=opened, covariates=study.covariates, out=tmp_path / "out"))
    assert sf.load(tmp_path / "out").fit("../x", study.bed, covariates=study.covariates).selected() == ["rs25"]


def test_every_trait_in_every_region(study):
    data, regions = study.traits.join(study.covariates), {"left": "1:1-20000", "right": ("1", 20001, 60000)}
    given = {"candidates": study.folder / "g.bed", "regions": regions, **QUICK}
    scan = sf.scan("trait ~ . + age", data, traits=sf.columns("g1", "../x"), **given)
    assert scan.jobs["signals"].to_dict() == {"g1@left": 1, "g1@right": 0, "../x@left": 0, "../x@right": 1}
    assert sf.scan("g1 ~ . + age", data, maf=0.4, **given).jobs["candidates"].to_dict() == {
        "left": (study.calls[:, :20].mean(axis=0) >= 0.8).sum(),
        "right": (study.calls[:, 20:].mean(axis=0) >= 0.8).sum(),
    }


@pytest.mark.parametrize("form", ["columns", "names", "matrix", "file"])
def test_candidates_that_are_no_genotypes(study, form, tmp_path):
    columns = pd.DataFrame(study.calls[:, 20:30], study.traits.index).add_prefix("x")
    columns.to_csv(tmp_path / "x.csv")
    data = study.traits.iloc[:, :2].join(study.covariates).set_axis(['<b>\t"', "y", "age"], axis="columns")
    candidates = {"names": ["y", *columns], "matrix": columns.to_numpy(), "file": tmp_path / "x.csv"}.get(form)
    data = data.join(columns) if form in ("columns", "names") else data
    scan = sf.scan(
        "trait ~ . + age",
        data,
        traits=data.columns[:2],
        candidates=candidates,
        out=tmp_path / "o",
        keep_data=True,
        **QUICK,
    )
    assert scan.jobs["candidates"].tolist() == [10 + (form == "names"), 10]
    assert (
        scan.credible_sets.query("job == 'y'")["lead"].tolist() == sf.load(tmp_path / "o").fit("y").selected() == ["x5"]
    )
    assert pd.read_csv(tmp_path / "o" / "pip.tsv", sep="\t")["job"].tolist() == scan.pip["job"].tolist()
    scan.report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "&lt;b&gt;" in page and "<b>" not in page


def test_k_is_decomposed_once_for_all_workers(study, tmp_path, monkeypatch):
    calls = np.random.default_rng(0).binomial(2, 0.3, (120, 1000)).astype(np.int8)
    fields = {"iid": study.traits.index, "chromosome": ["1", "2"] * 500, "bp_position": 100 * np.arange(1, 1001)}
    to_bed(tmp_path / "wide.bed", calls, properties=fields)
    decompose, perform, counted = markers.decompose, running.perform, []
    monkeypatch.setattr(markers, "decompose", lambda *given: counted.append(1) or decompose(*given))
    # Each job starts as in a new process.
    monkeypatch.setattr(running, "perform", lambda *given: spectrum._kept.clear() or perform(*given))
    scan = study.scan(candidates=tmp_path / "wide.bed", traits=["g1", "quiet"], **QUICK)
    assert len(counted) == 1 and scan.jobs["model"].str.contains("Kinship").all()
    spectrum._kept.clear()
    assert scan.fit("quiet").pip.tolist() == scan.pip.query("job == 'quiet'")["pip"].tolist() and len(counted) == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"formula": "trait ~ . + weight"}, "no column 'weight'"),
        ({"formula": "trait ~ 1"}, 'needs a "."'),
        ({"formula": "g1 ~ .", "traits": ["g1"]}, "must say trait"),
        ({"traits": ["g2"]}, "no column 'g2'"),
        ({"traits": []}, "empty"),
        ({"window": -1}, "whole number"),
        ({"regions": ["1"]}, "cannot go with"),
        ({"window": None, "regions": "absent.bed"}, "absent.bed"),
        ({"candidates": None}, "genotype file"),
        ({"chain": 2}, "Did you mean 'chains'"),
        ({"workers": 0}, "workers"),
        ({"data": lambda study: study.traits}, "Say which columns"),
        ({"data": lambda study: study.traits, "traits": ["g1"]}, "no phenotype BED"),
        ({"data": lambda study: study.bed.assign(phenotype_id="g")}, "listed again"),
        ({"data": lambda study: study.bed.rename(columns=str.title), "covariates": None}, "No row of the data matches"),
    ],
)
def test_what_would_fail_every_job_is_refused_at_once(study, changes, message, tmp_path):
    with pytest.raises(sf.InputError, match=message):
        study.scan(
            out=tmp_path / "out", **{name: own(study) if callable(own) else own for name, own in changes.items()}
        )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "text",
    [
        "1\t0\t10\n2\t10\t20\n",
        "track name=loci\nchr\tstart\tstop\n1 \t 0 \t 10\n\n2 \t 10 \t 20\n",
        "1 0 10 .\n2 10 20 .\n",
    ],
)
def test_a_bed_file_counts_from_zero(text, tmp_path):
    (tmp_path / "r.bed").write_text(text)
    assert named_regions(tmp_path / "r.bed") == {"1:1-10": Region("1", 1, 10), "2:11-20": Region("2", 11, 20)}


def test_a_faulty_first_region_is_no_header(tmp_path):
    (tmp_path / "r.bed").write_text("1\tNA\t10\n2\t10\t20\n")
    with pytest.raises(sf.InputError, match="line 1"):
        named_regions(tmp_path / "r.bed")


@pytest.mark.parametrize("ending", ["bed", "pgen", "vcf.gz", "bgen"])
def test_a_window_of_a_stretch_is_that_of_the_file(shared, ending):
    panel = Panel.of(path := shared / f"data/genotypes/locus/EUR.{ending}", 0.1)
    first, last = sf.genotypes(path).variants["position"].agg(["min", "max"])
    regions = [Region("chr1", start, start + (last - first) // 2) for start in (first, (first + last) // 2)]
    stretches = panel.stretches(regions)
    assert len(set(stretches)) == 1
    for region, stretch in zip(regions, stretches, strict=True):
        pd.testing.assert_frame_equal(
            panel.window(region, stretch).to_frame(), sf.genotypes(path, region, 0.1).to_frame()
        )


def test_a_scan_keeps_each_jobs_signals(study, finished):
    loaded = sf.load(study.folder / "out")
    pd.testing.assert_frame_equal(loaded.signals("g1"), finished.fit("g1").signals)
    assert list(loaded.signals("quiet")) == ["rest"]
    with pytest.raises(sf.InputError, match="gave no fit"):
        loaded.signals("flat")
