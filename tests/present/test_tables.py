"""The rows of effects that the summary and the report show."""

import numpy as np
import pandas as pd
import pytest
from proofs.harness import fit
from scipy.special import expit

QUICK = {"draws": 200, "chains": 2}


def pages(result, folder):
    result.report(folder / "report.html")
    return str(result.summary()), (folder / "report.html").read_text(encoding="utf-8")


def test_a_ratio_near_one_is_shown_for_a_standard_deviation(tmp_path):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(500, 3))
    z = (z - z.mean(axis=0)) / z.std(axis=0)
    table = pd.DataFrame(z * [30_000, 2_000, 1], columns=["income", "debt", "score"])
    result = fit("y ~ . + debt", table.assign(y=rng.random(500) < expit(z.sum(axis=1))), **QUICK)
    summary, report = pages(result, tmp_path)
    for page in (summary, report):
        assert "per SD of 30,000" in page
        assert "per SD of 2,000" in page
        assert page.count("per SD") == 2
        assert f"{np.exp(30_000 * result.coef.loc['income', 'mean_in']):.2f}" in page


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ site"])
def test_a_factor_of_many_levels_shows_its_extremes_however_small(formula):
    rng = np.random.default_rng(0)
    sites = np.concatenate([np.arange(30).repeat(60), [40] * 6, [41] * 6])
    effects = np.append(rng.choice([-1.0, 1.0], 40), [2.5, -2.5])
    table = pd.DataFrame({"site": [f"s{site:02}" for site in sites]})
    summary = str(fit(formula, table.assign(y=effects[sites] + 0.3 * rng.normal(size=len(sites))), **QUICK).summary())
    assert "s40]" in summary
    assert "s41]" in summary


def test_a_named_smooth_is_among_the_findings(tmp_path):
    rng = np.random.default_rng(0)
    dose = np.linspace(0, 2 * np.pi, 400)
    result = fit("y ~ s(dose)", pd.DataFrame({"dose": dose, "y": np.sin(dose) + 0.2 * rng.normal(size=400)}), **QUICK)
    summary, report = pages(result, tmp_path)
    line = summary.split("Smooth terms")[1].splitlines()[2].split()
    assert line[0] == "s(dose)"
    np.testing.assert_allclose([float(cell) for cell in line[1:4]], [1.5 * np.pi, np.pi / 2, 2], atol=0.2)
    assert "Curves that are always in the model" in report
