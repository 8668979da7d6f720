"""Factors, selected whole.

300 rows, 20 independent numeric candidates of which two have an effect of 0.3, and a text column whose levels are
drawn with equal chances. The column has no effect, or one that explains a tenth of the response's variance. It is
selected if its probability is above one half.
"""

import numpy as np
import pandas as pd

from benchmarks.fitting import Problem, study
from benchmarks.rows import Row, at_most, tally, target
from benchmarks.settings import Settings
from benchmarks.workloads import independent

LEVELS = (2, 5, 10, 30, 100)


def _trial(rng: np.random.Generator, levels: int, share: float, settings: Settings) -> dict:
    x, codes = independent(rng, 300, 20), rng.integers(levels, size=300)
    rest, effect = 0.3 * x[:, 0] - 0.3 * x[:, 1] + rng.standard_normal(300), rng.standard_normal(levels)[codes]
    y = rest + effect / effect.std() * np.sqrt(1.18 * share / (1 - share))
    table = pd.DataFrame(x).add_prefix("x").assign(f=[f"level {code}" for code in codes], y=y)
    fit = Problem("y ~ .", table).fit(settings)
    return {"pip": fit.group_pip()["f"], "converged": fit.converged}


def run(settings: Settings) -> list[Row]:
    rows = []
    for levels, share in [*((levels, 0.0) for levels in LEVELS), (10, 0.1)]:
        trials = study(_trial, settings.repeats(100), levels, share, settings)
        selected, converged = (trials["pip"] > 0.5).mean(), trials["converged"].all()
        rows.append(
            {
                "Levels": levels,
                "Share of the variance": share,
                "Converged": tally(trials["converged"]),
                "Mean probability": trials["pip"].mean(),
                "Share selected": selected,
            }
            | (target("≥ 0.9", converged and selected >= 0.9) if share else at_most(selected, 0.05, converged))
        )
    return rows
