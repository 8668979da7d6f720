"""The `relatedness` check."""

import numpy as np
import pandas as pd
import pytest
from oracles.pedigrees import families, write_bed

import slabfit as sf

pytestmark = pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")
SHORT = {"draws": 100, "chains": 2, "seed": 1, "threads": 1}


def trait(calls, share, seed=0):
    rng = np.random.default_rng(seed)
    polygenic = (calls - calls.mean(axis=0)) @ rng.normal(size=calls.shape[1])
    return polygenic / polygenic.std() * share**0.5 + rng.normal(size=len(calls)) * (1 - share) ** 0.5


@pytest.mark.parametrize(("size", "share", "passed"), [(15, 0.6, False), (15, 0.0, True), (1, 0.6, True)])
def test_it_takes_relatives_and_a_polygenic_trait(size, share, passed):
    calls = families(300 // size, size, 600)
    checks = sf.fit("y ~ .", {"y": trait(calls, share) + calls[:, 5]}, candidates=calls - 1, **SHORT).checks()
    assert checks.loc["relatedness", ["passed", "remedy"]].tolist() == [passed, "errors=sf.Kinship()" * (not passed)]


def test_a_region_is_judged_by_its_whole_file(tmp_path):
    calls, ids = families(20, 15, 1100), [f"s{i}" for i in range(300)]
    region = sf.genotypes(write_bed(tmp_path / "g.bed", calls, ids), "1:1-10")
    fit = sf.fit("y ~ .", pd.DataFrame({"y": trait(calls, 0.6)}, ids), candidates=region, errors=sf.Normal(), **SHORT)
    assert not fit.checks().loc["relatedness", "passed"]


def test_other_candidates_are_not_checked():
    x = np.random.default_rng(0).normal(size=(60, 300))
    assert "relatedness" not in sf.fit("y ~ .", {"y": x[:, 0] + x[::-1, 1]}, candidates=x, **SHORT).checks().index
