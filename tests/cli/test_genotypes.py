"""From genotype, phenotype and covariate files to a report with a locus plot."""

import json

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from click.testing import CliRunner

import slabfit as sf
from slabfit.cli import main

RNG = np.random.default_rng(1)
IDS = [f"s{i}" for i in range(150)]
CALLS = RNG.binomial(2, 0.4, (150, 40)).astype(np.int8)
CALLS[:, 8] = CALLS[:, 7]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, age = tmp_path_factory.mktemp("locus"), RNG.normal(size=150)
    fields = {"iid": IDS, "sid": [f"rs{j}" for j in range(40)], "chromosome": ["chr2"] * 20 + ["chr10"] * 20}
    fields |= {"bp_position": [*range(10**6, 21 * 10**6, 10**6)] * 2, "allele_1": ["=A"] * 40, "allele_2": ["G"] * 40}
    to_bed(folder / "g.bed", CALLS, properties=fields)
    y = 2 * CALLS[:, 7] + 2 * CALLS[:, 33] + 3 * age + RNG.normal(size=150)
    for name, values in (("t.pheno", y), ("t.covar", age)):
        pd.Series(values, IDS).to_csv(folder / name, sep="\t", header=False)
    return folder


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.stdout


def test_one_command_and_then_prediction(folder):
    inputs = ["--candidates", folder / "g.bed", "--covariates", folder / "t.covar"]
    flags = ["--region", "2:2,000,000-15,000,000", "--maf", 0.01, "--out", folder / "out", "--seed", 1, "--json"]
    found = json.loads(run("fit", folder / "t.pheno", "PHENO1 ~ .", *inputs, *flags, "--keep-data"))
    (only,) = found["credible_sets"]
    assert (only["members"], only["chromosome"], only["start"], only["end"]) == (["rs7", "rs8"], "chr2", 8e6, 9e6)
    assert found["coef"]["rs7"]["frequency"] == pytest.approx(CALLS[:, 7].mean() / 2)
    table = pd.read_csv(folder / "out" / "coefficients.csv", index_col=0)
    assert table.loc["rs8", ["position", "effect_allele", "credible_set"]].tolist() == [9e6, "'=A", 1]
    assert table.loc["COVAR1", "mean"] == pytest.approx(3, abs=0.5)
    assert "Plot: The locus" in (folder / "out" / "report.html").read_text()
    predicted = json.loads(run("predict", folder / "out", folder / "g.bed", *inputs[2:], "--json"))
    assert predicted["IID"] == IDS
    np.testing.assert_allclose(predicted["mean"], sf.load(folder / "out" / "fit.slabfit").fitted(), atol=0.02)


def test_plots_along_the_genome(folder):
    fit = sf.fit("PHENO1 ~ .", folder / "t.pheno", candidates=folder / "g.bed", covariates=folder / "t.covar", seed=1)
    assert "chr2:8,000,000-9,000,000" in fit.summary()
    ax = fit.plot("manhattan", matplotlib.figure.Figure().add_subplot())
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["2", "10"]
    ax = fit.plot("locus", matplotlib.figure.Figure().add_subplot(), term="rs33")
    np.testing.assert_allclose(ax.collections[-1].get_offsets(), [[14, fit.pip["rs33"]]])
    with pytest.raises(sf.InputError, match="no variant in the region 3"):
        fit.plot("locus", ax, term="3")
    assert fit.update(covariates=None).design.named == ("Intercept",)
