"""A covariate measured with error.

500 rows. The response is a true covariate (slope 1) plus noise, both of variance 1. The covariate is
observed with an error of variance 1, so its reliability is 0.5. Of 50 null candidates, one is correlated
0.7 with the true value. The naive fit takes the observed value as a named term. `me()` meets its target if
its 95% interval holds the slope, and it leaves that candidate out, each in at least 85% of 20 data sets.
"""

import numpy as np
import pandas as pd

from benchmarks.fitting import Problem, study
from benchmarks.rows import NO_TARGET, Row, tally, target
from benchmarks.settings import Settings
from benchmarks.workloads import independent


def _trial(rng: np.random.Generator, settings: Settings, term: str) -> dict:
    x = independent(rng, *settings.shape(500, 50))
    true = rng.normal(0.7 * x[:, 0], np.sqrt(1 - 0.7**2))
    table = pd.DataFrame({"y": rng.normal(true), "w": rng.normal(true)})
    fit = Problem(f"y ~ . + {term}", table, x).fit(settings)
    slope = fit.coef.loc["w"]
    return {
        "slope": slope["mean"],
        "covered": slope["lower"] <= 1 <= slope["upper"],
        "left out": fit.pip.iloc[0] <= 0.5,
        "converged": fit.converged,
    }


def run(settings: Settings) -> list[Row]:
    rows = []
    for term in ("me(w, sd=1)", "w"):
        trials = study(_trial, settings.repeats(20), settings, term)
        met = min(trials["covered"].mean(), trials["left out"].mean()) >= 0.85
        rows.append(
            {
                "Term": f"`{term}`",
                "Converged": tally(trials["converged"]),
                "Mean slope": trials["slope"].mean(),
                "Slope covered": tally(trials["covered"]),
                "Null left out": tally(trials["left out"]),
            }
            | (NO_TARGET if term == "w" else target("both ≥ 85%", met))
        )
    return rows
