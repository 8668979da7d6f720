"""Several studies, and a fit without correlations, through every interface."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from oracles.summary import associations, linked, write_panel
from scipy import integrate, special

import slabfit as sf
from slabfit.cli import main

RUN = {"seed": 1, "threads": 1}
CAUSAL = 12


def run(*words, status=0):
    result = CliRunner().invoke(main, list(map(str, words)))
    assert result.exit_code == status, result.output
    return result.stdout if status == 0 else result.output


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The causal variant is constant in the panel of EAS, whose statistics lack it too."""
    folder = tmp_path_factory.mktemp("ancestries")
    rng = np.random.default_rng(0)
    stats = {}
    ld = {}
    for name, keep in (("EUR", 0.97), ("AFR", 0.8), ("EAS", 0.9)):
        calls = linked(3400, 30, rng, keep)
        trait = 0.22 * calls[400:, CAUSAL] * (name != "EAS") + rng.normal(size=3000)
        associations(calls[400:], trait).to_csv(folder / f"{name}.tsv", sep="\t", index=False)
        if name == "EAS":
            calls[:, CAUSAL] = 0
        stats[name] = folder / f"{name}.tsv"
        ld[name] = write_panel(folder / f"{name}.bed", calls[:400])
    return stats, ld, sf.fit_summary(stats, ld, **RUN)


def test_a_variant_that_one_study_lacks_is_found_from_the_others(world):
    fit = world[2]
    assert fit.converged
    assert fit.credible_sets()["members"].tolist() == [["rs12"]]
    assert fit.coef.index.names == ["study", "term"]
    assert fit.coef.xs("rs12", level=1).index.tolist() == ["EUR", "AFR"]
    assert fit.dropped.loc[("EAS", "rs12"), "reason"] == "constant in the panel"
    assert fit.draws([("AFR", "rs12")]).mean().item() == pytest.approx(fit.coef.loc[("AFR", "rs12"), "mean"])
    assert {"cor(EUR,AFR)", "background[EAS]"} <= set(fit.nuisance.index)


@pytest.mark.parametrize("data", [True, False])
def test_it_is_shown_saved_and_colocalised(world, data, tmp_path):
    stats, ld, fit = world
    fit.save(tmp_path / "fit", data=data)
    loaded = sf.load(tmp_path / "fit")
    pd.testing.assert_frame_equal(loaded.coef, fit.coef)
    pd.testing.assert_frame_equal(loaded.predict(ld["EUR"]), fit.predict(ld["EUR"]))
    assert "Effects by study" in loaded.summary()
    assert loaded.summary() == fit.summary()
    loaded.report(tmp_path / "report.html")
    assert sf.colocalise(loaded, sf.fit_summary(stats["AFR"], None, **RUN)).loc[0, "H4"] > 0.95
    with pytest.raises(sf.InputError, match="summary statistics"):
        sf.compare({"a": loaded, "b": fit})


def test_awkward_studies_are_refused(world):
    stats, ld, _ = world
    moved = pd.read_csv(stats["AFR"], sep="\t").assign(BP=lambda own: own["BP"] + 7)
    refusals = {
        "EUR and again have the same statistics": (stats | {"again": stats["EUR"]}, ld | {"again": ld["AFR"]}, {}),
        "ld has none for 'AFR'": (stats, {"EUR": ld["EUR"]}, {}),
        "n has the study 'SAS'": (stats, ld, {"n": {"SAS": 100}}),
        "stats must be one too": (stats["EUR"], ld, {}),
        "In the study AFR: Cannot read": (stats | {"AFR": "absent.tsv"}, ld, {}),
        "different genome builds": (stats | {"AFR": moved}, ld | {"AFR": np.eye(30)}, {}),
    }
    for message, (own, correlations, others) in refusals.items():
        with pytest.raises(sf.InputError, match=message):
            sf.fit_summary(own, correlations, **others)


def test_the_commands_take_several_studies(world, tmp_path):
    stats, ld, fit = world
    studies = [word for name in stats for word in ("--study", name, stats[name], ld[name])]
    found = json.loads(run("fit-summary", *studies, "--n", "AFR:3000", "--seed", 1, "--json", "--out", tmp_path / "a"))
    assert found["pip"] == pytest.approx(fit.pip.to_dict())
    written = pd.read_csv(tmp_path / "a/coefficients.csv")
    assert written.dropna(subset="credible_set")["study"].tolist() == ["EUR", "AFR"]
    assert written["z"].notna().all()
    assert "AFR_mean" in run("predict", tmp_path / "a", ld["AFR"])
    assert "Give either" in run("fit-summary", stats["EUR"], *studies, status=2)

    run("scan-summary", *studies, "--seed", 1, "--workers", 1, "--out", tmp_path / "b")
    scan = sf.load(tmp_path / "b")
    assert scan.credible_sets["members"].tolist() == [["rs12"]]
    assert scan.fit(scan.jobs.index[0]).coef.index.equals(fit.coef.index)


def test_a_scan_takes_studies_in_memory(world, tmp_path):
    stats, ld, _ = world
    tables = {name: pd.read_csv(path, sep="\t") for name, path in stats.items()}
    sf.scan_summary(tables, ld, n={"EUR": 3000}, regions=["1:5000-20000"], out=tmp_path, workers=1, seed=1)
    scan = sf.load(tmp_path)
    assert scan.fit(scan.jobs.index[0]).pip.tolist() == scan.pip["pip"].tolist()


def test_without_correlations_the_posterior_is_that_of_one_effect():
    z = np.array([3.9, -4.2, 0.0, 2.0])
    n = 5000
    fit = sf.fit_summary(z, None, n=n, prior=sf.SpikeSlab(sf.Geometric(0.2)), **RUN)
    theta = np.linspace(-0.2, 0.2, 4001)
    r = z / np.hypot(z, np.sqrt(n - 2))
    # The trait's variance is integrated out, and so is the slab's gamma rate.
    density = (1 - 2 * r[:, None] * theta + theta**2) ** (-(n - 1) / 2) * 0.25 / (0.5 + np.abs(theta)) ** 3
    factors = integrate.trapezoid(density, theta)
    chances = special.softmax(np.log([*(factors / 6 / 4), 1]))
    assert fit.pip.to_numpy() == pytest.approx(chances[:4], abs=0.003)
    # The signals take the gamma rate into account only at each estimate.
    assert fit.signals["rest"].to_numpy() == pytest.approx(np.log(factors), abs=0.03)
    means = integrate.trapezoid(density * theta, theta) / factors
    assert fit.coef["mean_in"].to_numpy()[:2] == pytest.approx(means[:2], abs=0.001)
    assert fit.draws("size").max().item() == 1


def test_without_correlations_every_interface_says_so(world, tmp_path):
    stats, ld, _ = world
    assert "one effect at most" in run("fit-summary", stats["EUR"], "--seed", 1, "--out", tmp_path)
    assert "one effect at most" in (tmp_path / "report.html").read_text()
    fit = sf.load(tmp_path / "fit.slabfit")
    (found,) = fit.credible_sets().to_dict("records")
    assert "rs12" in found["members"]
    assert np.isnan(found["purity"])
    assert len(fit.predict(ld["EUR"])) == 400
    assert len(fit.update(stats=stats["EUR"], ld=ld["EUR"]).outliers) == 30
    genome = pd.read_csv(stats["EUR"], sep="\t").assign(CHR=[1, 2] * 15)
    with pytest.raises(sf.InputError, match="several chromosomes"):
        sf.fit_summary(genome, None)
    assert len(sf.fit_summary(genome, None, region="2", **RUN).pip) == 15


def test_the_published_colocalisations(shared):
    folder = shared / "data/coloc"
    bone = sf.fit_summary(folder / "ebmd_gwas.tsv.gz", None, **RUN)
    gene = sf.fit_summary(folder / "thyroid_eqtl.tsv.gz", None, n=399, **RUN)
    assert sf.colocalise(bone, gene, p12=1e-5).loc[0, "H4"] == pytest.approx(0.96, abs=0.05)
