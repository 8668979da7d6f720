import numpy as np
import pytest

import slabfit as sf

pytestmark = pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")
VERDICTS = {"m": "meets", "f": "fails", "?": "cannot be decided"}


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        (sf.SpikeSlab.theory(), "m mm? mm?"),
        (sf.SpikeSlab(), "m fff fff"),
        (sf.SpikeSlab(sf.Complexity(1.0), 3.0), "m mf? ?m?"),
        (sf.SpikeSlab(sf.Complexity(2.0), 0.01, {"x0": 2}), "f mm? mf?"),
        (sf.SpikeSlab(sf.BetaBinomial(1, 1600), 100.0), "m ??? ?f?"),
    ],
)
def test_verdicts(prior, expected):
    x = np.random.default_rng(0).standard_normal((30, 41))
    fit = sf.fit("y ~ .", {"y": x[:, 40]}, candidates=x[:, :40], prior=prior, chains=1, draws=16, seed=1)
    found = sf.theory.check_prior(fit)
    assert found["verdict"].tolist() == [VERDICTS[letter] for letter in expected.replace(" ", "")]
