"""Noise that changes along a curve.

`accel ~ s(times)` on `mcycle`, with `VarianceSpline("times")` and with `Normal()`. Coverage and width are
of 95% prediction intervals in ten-fold cross-validation, before the impact at 14 ms and after it. Coverage
meets its target if a two-sided binomial test at the 5% level does not tell it from 0.95.
"""

import numpy as np
import pandas as pd
from scipy.stats import binomtest
from sklearn.model_selection import KFold

import slabfit as sf
from benchmarks.fitting import Problem, in_parallel
from benchmarks.rows import NO_TARGET, Row, figure, tally, target
from benchmarks.settings import Settings

FORMULA = "accel ~ s(times)"


def _fold(train: pd.DataFrame, test: pd.DataFrame, errors: object, settings: Settings) -> pd.DataFrame:
    fit = Problem(FORMULA, train, errors=errors).fit(settings)
    lower, upper = fit.predict(test[["times"]])[["lower", "upper"]].to_numpy().T
    return test.assign(covered=test["accel"].between(lower, upper), width=upper - lower, converged=fit.converged)


def run(settings: Settings) -> list[Row]:
    table, spline, rows = settings.table("mcycle.csv"), sf.VarianceSpline("times"), []
    folds = list(KFold(2 if settings.quick else 10, shuffle=True, random_state=0).split(table))
    for errors in (spline, sf.Normal()):
        parts = in_parallel(_fold, ((table.iloc[train], table.iloc[test], errors, settings) for train, test in folds))
        held = pd.concat(parts)
        for after, part in held.groupby(held["times"] >= 14):
            plausible = binomtest(int(part["covered"].sum()), len(part), 0.95).pvalue >= 0.05
            rows.append(
                {
                    "Errors": type(errors).__name__,
                    "Converged": tally([fold["converged"].all() for fold in parts]),
                    "Period": "after" if after else "before",
                    "Mean width": part["width"].mean(),
                    "Covered": tally(part["covered"]),
                    "Coverage": part["covered"].mean(),
                }
                | (target("about 0.95", plausible) if errors is spline else NO_TARGET)
            )
    early, late = Problem(FORMULA, table, errors=spline).fit(settings).variance(at=[8, 30])["mean"]
    return [
        *rows,
        figure("The noise's standard deviation at 30 ms over that at 8 ms", np.sqrt(late / early), low=5),
    ]
