"""False discoveries with repeated measures.

60 subjects of 8 visits; 2,000 independent candidates, half of them constant within a subject; five effects
of 0.7 on random candidates; noise of variance 1, correlated 0.6 between any two visits of a subject. The
list is `selected(fdr=0.1)`. The realised rate is the mean over data sets of the list's false share, and
meets its target if it is within two standard errors of 0.1 or below.
"""

import numpy as np
import pandas as pd

import slabfit as sf
from benchmarks.fitting import Problem, study
from benchmarks.rows import NO_TARGET, Row, tally, target
from benchmarks.settings import Settings
from benchmarks.workloads import equicorrelated, independent

SUBJECTS, VISITS, EFFECTS = 60, 8, 5


def _trial(rng: np.random.Generator, settings: Settings, errors: object) -> dict:
    p = settings.shape(0, 2_000)[1]
    subject = np.repeat(np.arange(SUBJECTS), VISITS)
    x = independent(rng, len(subject), p)
    x[:, : p // 2] = independent(rng, SUBJECTS, p // 2)[subject]
    support = rng.choice(p, EFFECTS, replace=False)
    y = 0.7 * x[:, support].sum(axis=1) + equicorrelated(rng, SUBJECTS, VISITS, 0.6).ravel()
    fit = Problem("y ~ .", pd.DataFrame({"y": y, "subject": subject}), x, errors).fit(settings)
    true = np.isin(fit.selected(fdr=0.1), fit.pip.index[support])
    false = (~true).sum() / max(len(true), 1)
    return {"selected": len(true), "false": false, "power": true.sum() / EFFECTS, "converged": fit.converged}


def run(settings: Settings) -> list[Row]:
    rows = []
    for errors in (sf.CompoundSymmetry(by="subject"), sf.Normal()):
        trials = study(_trial, settings.repeats(50), settings, errors)
        rate, error, power = trials["false"].mean(), trials["false"].sem(), trials["power"].mean()
        verdict = target("rate ≤ 0.1; power ≥ 0.8", rate - 2 * error <= 0.1 and power >= 0.8)
        rows.append(
            {
                "Errors": type(errors).__name__,
                "Converged": tally(trials["converged"]),
                "Selected": trials["selected"].mean(),
                "False-discovery rate": rate,
                "Its standard error": error,
                "Power": power,
            }
            | (NO_TARGET if isinstance(errors, sf.Normal) else verdict)
        )
    return rows
