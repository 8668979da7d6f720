"""The family that CONTRIBUTING.md shows."""

import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from proofs.harness import fit

from slabfit.models.observations.registry import FAMILIES


def test_the_family_in_one_file_fits_predicts_and_is_checked(tmp_path, monkeypatch):
    text = (Path(__file__).parents[1] / "CONTRIBUTING.md").read_text()
    (tmp_path / "geometric.py").write_text(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1])
    monkeypatch.setitem(FAMILIES, "geometric", runpy.run_path(str(tmp_path / "geometric.py"))["GeometricCounts"])
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, 30))).add_prefix("x")
    table["y"] = rng.geometric(1 / (1 + np.exp(1 + 0.6 * table["x3"]))) - 1
    result = fit("y ~ .", table, family="geometric")
    assert result.converged and result.selected() == ["x3"]
    oracle = sm.GLM(table["y"], sm.add_constant(table["x3"]), sm.families.NegativeBinomial(alpha=1.0)).fit()
    assert result.coef.loc["x3", "mean"] == pytest.approx(oracle.params["x3"], abs=0.4 * oracle.bse["x3"])
    assert result.coef.loc["x3", "sd"] == pytest.approx(oracle.bse["x3"], rel=0.15)
    assert (table["y"] <= result.predict(table, level=0.8)["upper"]).mean() == pytest.approx(0.92, abs=0.04)
    assert result.checks()["passed"].all()
    assert "geometric (log)" in result.summary()
    assert result.simulate(20).mean(axis=None) == pytest.approx(table["y"].mean(), rel=0.15)
