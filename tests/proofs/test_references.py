"""The sampler and the oracle against posteriors computed elsewhere."""

import json
from pathlib import Path

import oracles
import pandas as pd
import pytest
from oracles.model import Model
from oracles.posterior import posterior

import slabfit as sf
from proofs.harness import assert_agree, fit

FOLDER = Path(oracles.__file__).parent / "exact"
CANDIDATES = [f"x{j}" for j in range(1, 7)]
V = sf.InverseGamma(2, 1)
COMMON = {"standardize": False, "prior": sf.SpikeSlab(sf.Geometric(2), sf.Gamma(2, 1))}
EXACT = {
    "normal": ("y ~ .", {"errors": sf.Normal(variance=V)}),
    "ar1": ("y ~ .", {"errors": sf.AR1(time="t", by="g", variance=V)}),
    "ma1": ("y ~ .", {"errors": sf.MA1(time="t", by="g", variance=V)}),
    "cs": ("y ~ .", {"errors": sf.CompoundSymmetry(by="g", rho=sf.Uniform(0, 1), variance=V)}),
    "intercepts": (
        "y ~ . + (1 | g)",
        {"errors": sf.Normal(variance=V), "term_priors": {"g": sf.InverseWishart(4, 1)}},
    ),
}


def reference(kind):
    answer = json.loads((FOLDER / "exact.json").read_text())[kind]
    return pd.read_csv(FOLDER / f"exact_{kind}.csv"), answer


@pytest.mark.parametrize("kind", EXACT)
def test_the_oracle_matches_the_exact_posterior(kind):
    (table, answer), (formula, options) = reference(kind), EXACT[kind]
    sample = posterior(Model(formula, table, CANDIDATES, **options, **COMMON), 8000)
    scalars = [name for name in ("sigma2", "rho") if name in answer]
    found = pd.concat(
        [sample.inclusion, sample.values[CANDIDATES], sample.values[CANDIDATES] ** 2, sample.values[scalars]],
        axis=1,
        ignore_index=True,
    )
    squares = [mean**2 + sd**2 for mean, sd in zip(answer["mean"], answer["sd"], strict=True)]
    expected = pd.Series(answer["pip"] + answer["mean"] + squares + [answer[name] for name in scalars])
    assert sample.effective_size > 2000
    assert_agree(sample.mean(found), (expected, 0 * expected), floor=2e-4)


@pytest.mark.parametrize("kind", EXACT)
def test_the_sampler_matches_the_exact_posterior(kind):
    (table, answer), (formula, options) = reference(kind), EXACT[kind]
    result = fit(formula, table, precision=0.004, **options, **COMMON)
    assert result.pip_mcse.max() < 0.004
    for field in ("pip", "mean", "sd"):
        assert result.coef.loc[CANDIDATES, field].tolist() == pytest.approx(answer[field], abs=0.02), field
    assert result.nuisance.loc["sigma2", "mean"] == pytest.approx(answer["sigma2"], rel=0.03)
    if "rho" in answer:
        assert result.nuisance.loc["rho", "mean"] == pytest.approx(answer["rho"], abs=0.02)


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("eyedata", "eyedata.csv"),
        ("gasoline", "gasoline.csv"),
        ("n3finemapping", "n3finemapping.csv.gz"),
        ("riboflavin", "riboflavin.csv.gz"),
    ],
)
def test_the_sampler_matches_long_runs_on_real_data(shared, name, file):
    table = pd.read_csv(shared / "data" / file).drop(columns="Y2", errors="ignore")
    table = (table - table.mean()) / table.std(ddof=0)
    result = fit(
        f"{table.columns[0]} ~ .",
        table,
        standardize=False,
        prior=sf.SpikeSlab(sf.Geometric(5), sf.Gamma(2, 0.5), background=False),
        errors=sf.Normal(variance=sf.Gamma(2, 2)),
    )
    listed = pd.read_csv(shared / "reference" / f"long_{name}.csv", dtype={"candidate": str}, index_col=0)["pip"]
    assert result.converged
    assert (result.pip[listed.index] - listed).abs().max() < 0.04
    assert not (result.pip.drop(listed.index) > 0.04).any()
