"""The error model that CONTRIBUTING.md shows."""

import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd

import slabfit as sf


def test_the_model_in_one_file_fits_and_predicts(tmp_path):
    text = (Path(__file__).parents[1] / "CONTRIBUTING.md").read_text()
    (tmp_path / "power.py").write_text(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1])
    model = runpy.run_path(str(tmp_path / "power.py"))["VariancePower"]("z")
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, 30))).add_prefix("x").assign(z=rng.uniform(0.2, 5, 400))
    table["y"] = table["x3"] + 2 * table["z"] ** 0.75 * rng.normal(size=400)
    fit = sf.fit("y ~ .", table, errors=model, seed=1, progress=False)
    assert fit.converged and list(fit.selected()) == ["x3"]
    found = fit.nuisance.loc[["sigma2", "power"]]
    assert np.all(np.abs(found["mean"] - [4, 1.5]) < 3.5 * found["sd"]) and found.loc["power", "sd"] < 0.15
    limits = fit.predict(table.iloc[[0, 0]].assign(z=[0.25, 4.0]))
    assert 6 < np.divide(*(limits["upper"] - limits["lower"]).to_numpy()[::-1]) < 10
