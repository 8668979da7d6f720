"""The checks, and the scale of predictions, on the command line."""

import json

import numpy as np
import pandas as pd
from click.testing import CliRunner

import slabfit as sf
from slabfit.cli import main


def run(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def test_failed_checks_are_printed_and_a_logarithm_is_undone(tmp_path):
    rng, data, out = np.random.default_rng(0), tmp_path / "data.csv", tmp_path / "out"
    x, noise, effects = rng.standard_normal((3, 120))
    subject = np.arange(120) // 6
    pd.DataFrame({"x": x, "id": subject, "y": np.exp(x + effects[subject] + noise / 2)}).to_csv(data, index=False)
    printed = run("fit", data, "log(y) ~ . - id", "--seed", 1, "--out", out)
    assert printed.exit_code == 0
    assert "Converged, but" in printed.stdout
    assert "Try: (1 | id)" in printed.stdout
    found = json.loads(run("fit", data, "log(y) ~ . - id", "--seed", 1, "--json").stdout)
    fit = sf.load(out / "fit.slabfit")
    assert found["checks"] == fit.checks().to_dict("index")
    assert found["affected"] == {"x": ["log(y)"]}
    predicted = json.loads(run("predict", out, data, "--scale", "original", "--json").stdout)
    assert predicted == fit.predict(data, scale="original").to_dict("list")
