"""False discoveries with repeated measures.

60 subjects of 8 visits; 2,000 independent candidates, half of them constant within a subject; five effects
of 0.7 on random candidates; noise of variance 1, correlated 0.6 between any two visits of a subject. The
list is `selected(fdr=0.1)`. The realised rate is the mean over data sets of the list's false share, and
meets its target if it is within two standard errors of 0.1 or below. `susie()`, which takes the errors to be
independent, has the same rule applied to its probabilities. slabfit under `Normal()` is not shown: many sets of
candidates then imitate the subjects equally well, and its fits do not converge.
"""

import numpy as np
import pandas as pd

import slabfit as sf
from benchmarks import peers
from benchmarks.fitting import Problem, study
from benchmarks.rows import NO_TARGET, Row, tally, target
from benchmarks.settings import Settings
from benchmarks.workloads import equicorrelated, independent

PEERS = ("susieR",)
OURS = "slabfit, `CompoundSymmetry`"
SUBJECTS, VISITS, EFFECTS = 60, 8, 5


def _trial(rng: np.random.Generator, settings: Settings) -> dict:
    p = settings.shape(0, 2_000)[1]
    subject = np.repeat(np.arange(SUBJECTS), VISITS)
    x = independent(rng, len(subject), p)
    x[:, : p // 2] = independent(rng, SUBJECTS, p // 2)[subject]
    support = rng.choice(p, EFFECTS, replace=False)
    y = 0.7 * x[:, support].sum(axis=1) + equicorrelated(rng, SUBJECTS, VISITS, 0.6).ravel()
    fit = Problem("y ~ .", pd.DataFrame({"y": y, "subject": subject}), x, sf.CompoundSymmetry(by="subject")).fit(
        settings
    )
    with peers.start("susieR", x, y, threads=1) as susie:
        order = np.argsort(-(pip := susie.ask(0)["pip"]))
    listed = order[np.cumsum(1 - pip[order]) <= 0.1 * np.arange(1, p + 1)]
    ours = fit.pip.index.get_indexer(fit.selected(fdr=0.1))
    return {OURS: np.isin(ours, support), "susieR": np.isin(listed, support), "converged": fit.converged}


def run(settings: Settings) -> list[Row]:
    rows, trials = [], study(_trial, settings.repeats(50), settings)
    for program in (OURS, "susieR"):
        selected, true = trials[program].map(len), trials[program].map(np.sum)
        false, power = (selected - true) / selected.clip(lower=1), true.mean() / EFFECTS
        verdict = target("rate ≤ 0.1; power ≥ 0.8", false.mean() - 2 * false.sem() <= 0.1 and power >= 0.8)
        rows.append(
            {
                "Program": program,
                "Converged": tally(trials["converged"]) if program == OURS else None,
                "Selected": selected.mean(),
                "False-discovery rate": false.mean(),
                "Its standard error": false.sem(),
                "Power": power,
            }
            | (verdict if program == OURS else NO_TARGET)
        )
    return rows
