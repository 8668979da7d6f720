"""The detectable effect, by planting it."""

import numpy as np
import pytest

import slabfit as sf

pytestmark = pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")
QUICK = {"chains": 1, "threads": 1, "seed": 1}
PLANTED = 150


def chain_of_columns(n, p, rho, rng):
    return rng.standard_normal((n, p)) @ np.linalg.cholesky(rho ** np.abs(np.subtract.outer(range(p), range(p)))).T


@pytest.mark.parametrize(("n", "rho", "prior"), [(50, 0.0, sf.SpikeSlab.theory()), (150, 0.93, sf.SpikeSlab())])
def test_the_planted_effect_is_selected_as_often_as_promised(n, rho, prior):
    rng = np.random.default_rng(0)
    x = 4 * chain_of_columns(n, 24, rho, rng)
    noise = rng.standard_normal(n)

    def fitted(y, draws):
        return sf.fit("y ~ .", {"y": 10 * (x[:, 0] / 2 + y)}, candidates=x, prior=prior, draws=draws, **QUICK)

    effect = sf.theory.detectable_effect(fitted(noise / noise.std(), 1024))["x14"] / 10
    chosen = [fitted(effect * x[:, 14] + rng.standard_normal(n), 96).pip["x14"] > 0.5 for _ in range(PLANTED)]
    print(f"selected in {np.mean(chosen):.3f} of {PLANTED} data sets")
    assert 0.7 <= np.mean(chosen) <= 0.9  # Three standard errors each way.


def test_order_units_and_hopeless_columns():
    rng = np.random.default_rng(1)
    x = rng.standard_normal((80, 8))
    x[:, 1], x[:, 2], x[:, 4] = 1.0, -x[:, 3], 1000 * x[:, 4]
    fit = sf.fit("y ~ .", {"y": x[:, 0] + rng.standard_normal(80)}, candidates=x, draws=256, **QUICK)
    usual, surer = (sf.theory.detectable_effect(fit, power) for power in (0.8, 0.99))
    assert usual.index.equals(fit.pip.index) and np.isinf(usual).tolist() == [0, 1, 1, 1, 0, 0, 0, 0]
    assert (surer > usual)[np.isfinite(usual)].all()
    assert usual[["x0", "x4"]].to_numpy() * [1, 1000] == pytest.approx(usual["x5"], rel=0.3)
    assert sf.theory.detectable_effect(fit, candidates=["x5", "x0"]).tolist() == pytest.approx(
        usual[["x5", "x0"]].tolist()
    )
    with pytest.raises(sf.InputError, match="power must"):
        sf.theory.detectable_effect(fit, 80)
