import numpy as np
import pandas as pd
import pytest

import slabfit as sf
from slabfit.theory.scenarios import SCENARIOS
from slabfit.theory.studies.grid import MAIN, Replicate
from slabfit.theory.studies.measurement import measure

pytestmark = pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")


@pytest.mark.parametrize("model", SCENARIOS)
def test_the_call_finds_the_truth(model):
    sim = sf.simulate(model, n=120, p=8, s=2, seed=1)
    fit = sf.fit(sim.formula, sim.data, **sim.options, chains=1, draws=32, seed=1)
    pd.testing.assert_index_equal(fit.pip.index, sim.truth.index)
    assert np.count_nonzero(sim.truth) == 2 and fit.pip[sim.truth != 0].min() > 0.99
    assert np.abs(fit.coef["mean"][sim.truth.index] - sim.truth).max() < 0.4
    assert sf.theory.detectable_effect(fit).between(0.05, 0.6).all()
    pd.testing.assert_frame_equal(sim.data, sf.simulate(model, 120, 8, 2, 1, priors="papers").data)


@pytest.mark.parametrize("model", SCENARIOS)
def test_under_the_papers_priors_the_posterior_is_near_the_stated_nuisance(model):
    found = measure(Replicate(MAIN, model, "papers", 900, 6, 2, 0.8, None, 0, 1, 1, 48))
    assert found["distance"] < 0.15 and found["nuisance"] < 0.7
    assert found["l2"] == pytest.approx(found["oracle_l2"], rel=0.35)


@pytest.mark.parametrize("model", SCENARIOS)
def test_the_score_has_the_variance_that_the_oracle_assumes(model):
    scenario = sf.simulate(model, n=20_000, p=1, s=0, seed=2).scenario
    root = np.linalg.cholesky(scenario.padded(scenario.truth.covariance))
    white = np.einsum("imk,im->ik", root, scenario.score())[scenario.observed]
    assert np.mean(white**2) == pytest.approx(1, abs=4 * np.sqrt(2 / len(white)))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("logistic", {}, "Choose from partially-sparse, missing-responses"),
        ("mixed", {"s": 9, "p": 8}, "s must be a whole number, from 0 to 8"),
        ("mixed", {"n": 2}, "n must be"),
        ("mixed", {"n": 10**9, "p": 10**6}, "Not enough memory"),
        ("mixed", {"priors": "flat"}, "papers, default"),
        ("mixed", {"smallest": 0}, "smallest must be"),
        ("unknown-density", {"dimension": 3}, "no dimension"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(sf.InputError, match=message):
        sf.simulate(model, **options)
