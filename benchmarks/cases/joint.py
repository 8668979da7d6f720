"""Several responses with missing cells.

150 rows, 1,000 independent candidates and five responses, each with three effects of 0.5 of its own. The
errors have variance 1 and are correlated 0.7; 30% of the cells are missing at random. The joint fit is
compared with a separate fit for each response, and with a joint fit to the complete rows alone. Squared
errors are summed over all coefficients and averaged over the data sets.
"""

import numpy as np
import pandas as pd

from benchmarks.fitting import Problem, coverage, effects, squared_error, study
from benchmarks.rows import Row, figure, tally
from benchmarks.settings import Settings
from benchmarks.workloads import equicorrelated, independent

RESPONSES = [f"y{k}" for k in range(5)]


def _trial(rng: np.random.Generator, settings: Settings) -> dict:
    n, p = settings.shape(150, 1_000)
    x = independent(rng, n, p)
    truth = np.zeros((len(RESPONSES), p))
    np.put_along_axis(truth, rng.choice(p, (len(RESPONSES), 3), replace=False), 0.5, axis=1)
    table = pd.DataFrame(x @ truth.T + equicorrelated(rng, n, len(RESPONSES), 0.7), columns=RESPONSES)
    table = table.mask(rng.uniform(size=table.shape) < 0.3)
    whole = table.notna().all(axis=1).to_numpy()
    formula = f"{' + '.join(RESPONSES)} ~ ."
    fits = {
        "Joint": [Problem(formula, table, x).fit(settings)],
        "Separate": [Problem(f"{name} ~ .", table, x).fit(settings) for name in RESPONSES],
        "Complete rows": [Problem(formula, table[whole], x[whole]).fit(settings)],
    }
    result = {"coverage": coverage(effects(fits["Joint"][0]), truth.ravel())}
    for way, parts in fits.items():
        result[way] = squared_error(pd.concat(map(effects, parts)), truth.ravel())
        result[f"{way} converged"] = all(fit.converged for fit in parts)
    return result


def run(settings: Settings) -> list[Row]:
    trials = study(_trial, settings.repeats(50), settings)
    mean = trials.mean()
    return [
        *(
            {"Fit": way, "Converged": tally(trials[f"{way} converged"]), "Squared error": mean[way]}
            for way in ("Joint", "Separate", "Complete rows")
        ),
        figure("Joint over separate", mean["Joint"] / mean["Separate"], high=0.7),
        figure("Joint over complete rows", mean["Joint"] / mean["Complete rows"], high=0.5),
        figure("Coverage of the true effects by the joint 95% intervals", mean["coverage"], low=0.9),
    ]
