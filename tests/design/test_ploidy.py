"""Polyploid genotypes: copies, frequencies, the other allele and K."""

import numpy as np
import pandas as pd
import pytest
from bgen import BgenWriter
from oracles.genotype_files import write_vcf

import slabfit as sf
from slabfit.data.design.design import Design, build_design

RNG = np.random.default_rng(0)
IDS = [f"s{i}" for i in range(30)]
CALLS = RNG.binomial(4, RNG.uniform(0.2, 0.9, 50), (30, 50))
CALLS[:, 0] = np.arange(30) < 4
DATA = pd.DataFrame({"IID": IDS, "y": RNG.normal(size=30)})


def polyploid_vcf(path, calls, alleles="A C", ploidy=4):
    cells = np.array(["/".join("0" * (ploidy - k) + "1" * k) for k in range(ploidy + 1)])[calls.T]
    return write_vcf(path, IDS, [f"1 {j + 1} v{j} {alleles} . . . GT {' '.join(own)}" for j, own in enumerate(cells)])


def polyploid_bgen(path, calls):
    with BgenWriter(path, 30, samples=IDS) as file:
        for j, own in enumerate(calls.T):
            file.add_variant(f"v{j}", f"v{j}", "1", j + 1, ["C", "A"], np.eye(5)[4 - own], ploidy=4)
    return path


@pytest.fixture(params=["vcf", "bgen"])
def path(request, tmp_path):
    return {"vcf": polyploid_vcf, "bgen": polyploid_bgen}[request.param](tmp_path / f"g.{request.param}", CALLS)


@pytest.mark.floors
def test_copies_and_frequencies(path):
    opened = sf.genotypes(path)
    frequency = CALLS.mean(axis=0) / 4
    np.testing.assert_array_equal(opened.to_frame(), CALLS)
    np.testing.assert_allclose(opened.frequency, frequency)
    common = np.minimum(frequency, 1 - frequency) >= 0.21
    for source in (path, opened):
        np.testing.assert_array_equal(sf.genotypes(source, maf=0.21).to_frame(), CALLS[:, common])
    rare = sf.genotypes(path, variants=["v0"])
    np.testing.assert_allclose(rare.frequency, 4 / 120)
    design = build_design("y ~ .", DATA, candidates=path)
    np.testing.assert_allclose(design.variants["frequency"], frequency)
    restored = Design.from_state(design.to_state(np.arange(50)))
    np.testing.assert_allclose(restored.variants["frequency"], frequency)
    assert "ploidy of 4" in " ".join(design.notes)


def test_new_samples_with_the_other_allele(path, tmp_path):
    design = build_design("y ~ .", DATA, candidates=path)
    turned = polyploid_vcf(tmp_path / "new.vcf", 4 - CALLS, "C A")
    for own in (design, Design.from_state(design.to_state(np.arange(50)))):
        np.testing.assert_array_equal(own.encode(turned).candidates.take(np.arange(50)).T, CALLS)


def test_new_samples_of_lower_ploidy_are_scaled_as_fitted_ones_are(path, tmp_path):
    diploids = polyploid_vcf(tmp_path / "new.vcf", CALLS // 2, ploidy=2)
    new = build_design("y ~ .", DATA, candidates=path).encode(diploids)
    np.testing.assert_array_equal(new.candidates.take(np.arange(50)).T, CALLS // 2 * 2)


@pytest.mark.parametrize("opened", [False, True])
def test_k_keeps_every_copy(path, tmp_path, opened):
    centred = CALLS - CALLS.mean(axis=0)
    expected = centred @ centred.T / np.sum(centred**2) * 30
    design = build_design("y ~ .", DATA, candidates=path).related(sf.genotypes(path) if opened else None, None, None)
    turned = polyploid_vcf(tmp_path / "new.vcf", 4 - CALLS, "C A")
    turned.write_text(turned.read_text().replace("\ts", "\tnew"))
    fitted, new = design.rows.kin, design.encode(turned).kin
    for rows in (fitted, new):
        np.testing.assert_allclose(rows.loadings[rows.sample] @ fitted.loadings[fitted.sample].T, expected, atol=1e-4)


@pytest.mark.floors
def test_scores_from_summary_statistics_are_centred(path):
    table = pd.DataFrame({"SNP": [f"v{j}" for j in range(50)], "A1": "C", "A2": "A", "SE": 0.02, "BETA": 0.0})
    table.loc[7, "BETA"] = 0.2
    fit = sf.fit_summary(table[7:8], path, n=2000, seed=1, progress=False)
    effect = fit.coef.loc["v7", "predictive"]
    assert fit.coef.loc["v7", "lower"] < 0.2 < fit.coef.loc["v7", "upper"]
    np.testing.assert_allclose(fit.predict(path)["mean"], effect * (CALLS[:, 7] - CALLS[:, 7].mean()), atol=1e-3)
