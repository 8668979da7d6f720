import numpy as np
import pandas as pd
import pytest

import slabfit as sf
from slabfit.sampler.adapt.warmup import WarmUp


@pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")
def test_no_chain_is_moved_for_its_draw_of_the_effects(monkeypatch):
    """The likelihood at a draw of many random effects says nothing of where a chain stands."""
    rng, group = np.random.default_rng(0), np.arange(2000) // 4
    x = rng.normal(size=(2000, 3))
    table = pd.DataFrame({"y": rng.poisson(np.exp(1 + 0.3 * x[:, 0] + 0.5 * rng.normal(size=500)[group])), "g": group})
    moved, rescue = [], WarmUp._rescue
    monkeypatch.setattr(WarmUp, "_rescue", lambda warm_up: moved.append(rescue(warm_up)) or moved[-1])
    for seed in range(3):
        sf.fit("y ~ . + (1 | g)", table, candidates=x, family="poisson", draws=16, seed=seed, progress=False)
    assert moved and not any(moved)
