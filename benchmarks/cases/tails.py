"""Wild errors under the defaults.

100 rows and 500 candidates, which are either binary, with 1 in 1% of the cells, or normal. The errors are lognormal;
Student t with 2 degrees of freedom; or normal, with 2% of them moved to between 8 and 20 standard deviations on either
side. With no effect, the figure is the share of data sets that have a credible set. For power, three candidates have
effects: 0.6, 0.8 and 1 if they are normal, and 4, 6 and 8 on binary columns with five ones each. Power is the share
of them with a probability above one half, over that of `StudentT()` on the same data. The release is commit a13c977.
All fits have `precision=0.02`.
"""

import numpy as np
import pandas as pd

import slabfit as sf
from benchmarks.fitting import Problem, in_parallel, in_release
from benchmarks.rows import Row, tally, target
from benchmarks.settings import Settings
from slabfit.base.arrays import Floats

ERRORS, CANDIDATES = ("Lognormal", "t, 2 degrees of freedom", "2% gross outliers"), ("Rare binary", "Normal")
ROWS, NULL_SETS, POWER_SETS = 100, 40, 15


def _errors(kind: str, rng: np.random.Generator) -> Floats:
    if kind == ERRORS[0]:
        return rng.lognormal(size=ROWS)
    if kind == ERRORS[1]:
        return rng.standard_t(2, ROWS)
    errors, wild = rng.standard_normal(ROWS), ROWS // 50
    errors[:wild] = rng.choice([-1, 1], wild) * rng.uniform(8, 20, wild)
    return rng.permutation(errors)


def _trial(k: int, errors: str, candidates: str, effects: bool, student: bool, settings: Settings) -> dict:
    rng, shape = np.random.default_rng([k, effects]), settings.shape(ROWS, 500)
    rare = candidates == CANDIDATES[0]
    x = (rng.random(shape) < 0.01) * 1.0 if rare else rng.standard_normal(shape)
    if rare and effects:
        x[:, :3] = rng.random((ROWS, 3)).argsort(axis=0) < 5
    y = _errors(errors, rng) + effects * x[:, :3] @ ([4, 6, 8] if rare else [0.6, 0.8, 1])
    fit = Problem.plain(x, y, sf.StudentT() if student else None).fit(settings, precision=0.02)
    return {"set": len(fit.credible_sets()) > 0, "found": (fit.pip.iloc[:3] > 0.5).sum(), "converged": fit.converged}


def _row(errors: str, candidates: str, settings: Settings) -> Row:
    def jobs(count: int, effects: bool, student: bool = False) -> list[tuple]:
        return [(k, errors, candidates, effects, student, settings) for k in range(settings.repeats(count))]

    null, released = (pd.DataFrame(runner(_trial, jobs(NULL_SETS, False))) for runner in (in_parallel, in_release))
    usual, student = (pd.DataFrame(in_parallel(_trial, jobs(POWER_SETS, True, given))) for given in (False, True))
    converged = pd.concat([null, usual, student])["converged"]
    share, power = null["set"].mean(), usual["found"].sum() / max(student["found"].sum(), 1)
    return {
        "Errors": errors,
        "Candidates": candidates,
        "Converged": tally(converged),
        "False sets": share,
        "The release's": released["set"].mean(),
        "Effects found": usual["found"].mean() / 3,
        "Power": power,
    } | target("≤ 0.1; ≥ 0.9", converged.all() and share <= 0.1 and power >= 0.9)


def run(settings: Settings) -> list[Row]:
    return [_row(errors, candidates, settings) for errors in ERRORS for candidates in CANDIDATES]
