"""The studies' distances against quadrature."""

import numpy as np
import pytest
from scipy import stats

import slabfit as sf
from slabfit.theory.studies.measurement import _hellinger, _renyi

pytestmark = pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")
Y, STEP = np.linspace(-15, 15, 3001, retstep=True)
SHIFT = np.linspace(-0.6, 0.4, 40)


def fitted(model):
    sim = sf.simulate(model, n=40, p=2, s=1, seed=1, priors="papers")
    return sf.fit(sim.formula, sim.data, **sim.options, chains=1, draws=4, seed=1), sim


def test_renyi_divergence():
    fit, sim = fitted("partial-linear")
    curve, sigma2 = (
        fit.posterior.terms[1].mean(fit.design.rows, np.array([3]))[0, 0],
        fit.posterior.nuisance["sigma2"][3],
    )
    gap = curve - np.sin(2 * np.pi * sim.data["z"].to_numpy())
    affinity = STEP * np.sqrt(stats.norm.pdf(Y, (gap + SHIFT)[:, None], np.sqrt(sigma2)) * stats.norm.pdf(Y)).sum(
        axis=1
    )
    expected = np.sqrt([np.mean(gap**2) + (sigma2 - 1) ** 2, -np.log(affinity).mean()])
    assert _renyi(fit, sim, 3, SHIFT) == pytest.approx(expected, rel=1e-6)


def test_hellinger_distances():
    fit, sim = fitted("unknown-density")
    law, true = fit.posterior.noise.law.density, np.sqrt(sim.scenario.density(Y))
    squares = [STEP * np.sum((np.exp(law.log_pdf(Y - by, np.array([3])) / 2) - true) ** 2) for by in (0, *SHIFT)]
    assert _hellinger(fit, sim, 3, SHIFT) == pytest.approx(np.sqrt([squares[0], np.mean(squares[1:])]), rel=1e-3)
