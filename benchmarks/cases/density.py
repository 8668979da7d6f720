"""An unknown error density.

200 rows; 400 candidates, neighbours correlated 0.5; effects 0.4, -0.6, 0.8, -1 and 1.2 on random
candidates. The share is the default `SymmetricMixture`'s squared error of the coefficients over `Normal`'s,
each summed over the same data sets. Coverage is of the true effects by the mixture's 95% intervals. The
humps are at -1.5 and 1.5 with standard deviation 0.5; the uniform errors lie between -3 and 3.
"""

import numpy as np

import slabfit as sf
from benchmarks.fitting import Problem, coverage, effects, squared_error, study
from benchmarks.rows import Row, tally, target
from benchmarks.settings import Settings
from benchmarks.workloads import chain

# How to draw each kind of error, and the largest share of Normal's squared error that meets the target.
ERRORS = {
    "t, 2 degrees of freedom": (lambda rng, n: rng.standard_t(2, n), 0.35),
    "Two humps": (lambda rng, n: rng.normal(rng.choice([-1.5, 1.5], n), 0.5), 0.15),
    "Uniform": (lambda rng, n: rng.uniform(-3, 3, n), 0.5),
    "Normal": (lambda rng, n: rng.standard_normal(n), 1.35),
}


def _trial(rng: np.random.Generator, settings: Settings, kind: str) -> dict:
    n, p = settings.shape(200, 400)
    x = chain(rng, n, p, 0.5)
    truth = np.zeros(p)
    truth[rng.choice(p, 5, replace=False)] = [0.4, -0.6, 0.8, -1, 1.2]
    y = x @ truth + ERRORS[kind][0](rng, n)
    mixture, normal = (Problem.plain(x, y, errors).fit(settings) for errors in (sf.SymmetricMixture(), sf.Normal()))
    return {
        "mixture": squared_error(effects(mixture), truth),
        "normal": squared_error(effects(normal), truth),
        "coverage": coverage(effects(mixture), truth),
        "converged": mixture.converged and normal.converged,
    }


def run(settings: Settings) -> list[Row]:
    rows = []
    for kind, (_, limit) in ERRORS.items():
        trials = study(_trial, settings.repeats(40), settings, kind)
        share, covered = trials["mixture"].sum() / trials["normal"].sum(), trials["coverage"].mean()
        row = {"Errors": kind, "Converged": tally(trials["converged"]), "Share": share, "Coverage": covered}
        rows.append(row | target(f"≤ {limit}; ≥ 0.88", share <= limit and covered >= 0.88))
    return rows
