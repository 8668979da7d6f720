"""Proof 3: where a piece becomes a simpler one, it gives that one's answer."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import slabfit as sf
from proofs.harness import EFFORT, SEED, assert_agree, assert_same_law, assert_same_pip, draws_of, fit
from proofs.pieces import BY_NAME, LONG, NEW, PIECES, example, fitted

RUN = {"chains": 1, "draws": 450 * EFFORT, "seed": SEED + 2}
NEARLY_IDENTITY = sf.InverseWishart(1e7, 4e7)
WIDE = {"w": sf.Gaussian(0, 1e3)}


def call(formula="y ~ .", **options):
    return formula, options


KNOWN = call(errors=sf.Normal(4.0))
PAIRS = {
    "ar1 at zero": (call(errors=sf.AR1("t", "g", rho=0)), call()),
    "ma1 at zero": (call(errors=sf.MA1("t", "g", rho=0)), call()),
    "compound symmetry at zero": (call(errors=sf.CompoundSymmetry("g", rho=0)), call()),
    "random intercept is compound symmetry": (
        call("y ~ . + (1 | g)", errors=sf.Normal(6.0), term_priors={"g": NEARLY_IDENTITY}),
        call(errors=sf.CompoundSymmetry("g", rho=0.4, variance=10.0)),
    ),
    "random effects of no variance": (
        call("y ~ . + (1 + t | g)", term_priors={"g": sf.InverseWishart(50, 1e-6)}),
        call(),
    ),
    "known diagonal covariance": (call(errors=sf.Unstructured(**LONG, prior=NEARLY_IDENTITY)), KNOWN),
    "constant variance spline": (call(errors=sf.VarianceSpline("z", 4, sf.InverseGaussian(4, 1e7))), KNOWN),
    "student with many degrees of freedom": (call(errors=sf.StudentT(df=1e5)), call()),
    "student with a huge number of them": (call(errors=sf.StudentT(df=1e18)), call()),
    "mixture with no locations": (
        call(errors=sf.SymmetricMixture("location", sf.MixturePrior(location_sd=1e-4))),
        call(),
    ),
    "equal row weights": (call(weights="five"), call()),
    "wide gaussian term": (call("y ~ . + w", term_priors=WIDE), call("y ~ . + w")),
    "me without error": (call("y ~ . + me(w, sd=0)"), call("y ~ . + w")),
    "me with a tiny error": (
        call("y ~ . + me(w, sd=1e-3)", term_priors=WIDE, standardize=False),
        call("y ~ . + w", standardize=False),
    ),
}


@pytest.mark.parametrize("pair", PAIRS)
def test_a_special_case_gives_the_simpler_model(pair):
    table = example(BY_NAME["random intercept"])[1][:-NEW].eval("w = a").assign(five=5.0)
    special, simple = (
        fit(formula, table, candidates=["x1", "x2", "x3"], **options, **RUN) for formula, options in PAIRS[pair]
    )
    assert_same_pip(special, simple)
    compared = [*simple.coef.index, "size", "rate"]
    assert_same_law(draws_of(simple)[compared], draws_of(special))


@pytest.mark.parametrize("piece", [piece for piece in PIECES if not piece.measured], ids=lambda piece: piece.name)
def test_a_candidate_of_weight_zero_is_no_candidate(piece):
    """Not so under `me()`, where it still explains the true values."""
    scaled, table = example(piece)
    prior = piece.options.get("prior", sf.SpikeSlab())
    prior = replace(prior, weights={**(prior.weights or {}), "extra": 0})
    table = table[:-NEW].assign(extra=table[piece.responses[0]].fillna(0))
    result = scaled.fit(table, candidates=[*piece.candidates, "extra"], prior=prior, chains=1, draws=90 * EFFORT)
    assert (result.pip.filter(like="extra") == 0).all()
    assert_same_law(draws_of(fitted(piece)), draws_of(result))


@pytest.mark.parametrize("errors", [sf.Normal(4.0), sf.Unstructured(prior=NEARLY_IDENTITY)], ids=["normal", "full"])
def test_a_diagonal_covariance_gives_separate_fits(errors):
    table = example(BY_NAME["responses apart"])[1][:-NEW]
    options = {"candidates": ["x1", "x2", "x3"], "prior": sf.SpikeSlab(sf.Bernoulli(0.4), 2.0), **RUN}
    joint = fit("y1 + y2 ~ .", table, errors=errors, standardize=False, **options)
    for name in ("y1", "y2"):
        alone = fit(f"{name} ~ .", table, errors=sf.Normal(4.0), standardize=False, **options)
        assert_agree((joint.pip[name], joint.pip_mcse[name]), (alone.pip, alone.pip_mcse), floor=1e-3)
        own = draws_of(joint).rename(columns=lambda column, name=name: column.removeprefix(f"{name}:"))
        assert_same_law(draws_of(alone)[alone.coef.index], own)


def _inside(row, value):
    return row["lower"] < value < row["upper"]


def test_sleepstudy_gives_what_lme4_gives(shared):
    result = fit("Reaction ~ Days + (1 + Days | Subject)", shared / "data" / "sleepstudy.csv", errors=sf.Normal())
    assert result.converged
    assert result.coef.loc["Intercept", "mean"] == pytest.approx(251.4, abs=6.8 / 5)
    assert result.coef.loc["Days", "mean"] == pytest.approx(10.47, abs=1.55 / 5)
    for name, value in {"sd(Intercept|Subject)": 24.7, "sd(Days|Subject)": 5.9, "sigma2": 25.6**2}.items():
        assert _inside(result.nuisance.loc[name], value), name


def test_ovary_gives_what_nlme_gives(shared):
    table = pd.read_csv(shared / "data" / "ovary.csv")
    table = table.assign(sine=np.sin(2 * np.pi * table["Time"]), cosine=np.cos(2 * np.pi * table["Time"]))
    result = fit("follicles ~ sine + cosine", table, errors=sf.AR1(time="visit", by="Mare"))
    rho = result.nuisance.loc["rho"]
    assert result.converged
    assert rho["mean"] == pytest.approx(0.753, abs=(0.819 - 0.668) / (2 * 1.96) / 5)
    assert _inside(result.nuisance.loc["sigma2"], 4.62**2)
