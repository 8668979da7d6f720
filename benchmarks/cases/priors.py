"""What a stricter default prior would cost.

The default gives much of its probability to supersets of the true model, whose further effects are too small to see.
Three priors that give them less are compared with it. Two multiply the odds of each candidate by a factor that falls
with the rows n, from 1 at 100 rows. The third fixes the slab's rate at 1, so that it cannot shrink to the noise.

The true model's probability is a mean over 20 data sets of [the studies](theory.md#the-studies): 1,200 rows, 4,955
candidates and five large effects. The prediction error is that of [the prediction benchmark](#prediction), as a
geometric mean over its data sets. The last table has the responses of [the fine-mapping benchmark](#finemapping), and
gives the change from the default.
"""

import math

import numpy as np
import pandas as pd
from scipy.stats import gmean

import slabfit as sf
from benchmarks.cases import finemapping, prediction
from benchmarks.fitting import Problem, in_parallel, study
from benchmarks.rows import Row, tally
from benchmarks.settings import Settings
from benchmarks.workloads import independent
from slabfit.base.arrays import Floats, Ints

USUAL = sf.SpikeSlab()
POWERS = ["Power at an expected rate of 0.1", "Share of the effects in a set"]


def _tightened(factor: float) -> "sf.SpikeSlab":
    ratio = min(factor, 1.0) * USUAL.size.mean / (1 + USUAL.size.mean)
    return sf.SpikeSlab(size=sf.Geometric(ratio / (1 - ratio), USUAL.size.max_odds))


PRIORS = {
    "Default": lambda n: USUAL,
    "Odds times sqrt(100 / n)": lambda n: _tightened(math.sqrt(100 / n)),
    "Odds times 100 / n": lambda n: _tightened(100 / n),
    "Rate 1": lambda n: sf.SpikeSlab(rate=1.0),
}


def _true_model(rng: np.random.Generator, settings: Settings, name: str) -> dict:
    x = independent(rng, *settings.shape(1200, 4955))
    y = rng.normal(x[:, :5] @ np.linspace(0.8, 1.2, 5))
    fit = Problem.plain(x, y).fit(settings, prior=PRIORS[name](len(y)))
    theta = fit.posterior.theta
    exact = (np.diff(theta.indptr) == 5) & (np.diff(theta[:, :5].indptr) == 5)
    return {"probability": exact.mean(), "converged": fit.converged}


def _held_out(name: str, x: Floats, y: Floats, train: Ints, test: Ints, settings: Settings) -> dict:
    return prediction.held_out(x, y, train, test, settings, prior=PRIORS[name](len(train)))


def _mapped(name: str, x: Floats, y: Floats, settings: Settings) -> finemapping.Mapping:
    return finemapping.mapped_by_slabfit(x, y, settings, prior=PRIORS[name](len(y)))


def run(settings: Settings) -> list[Row]:
    (names, folds), (x, responses, truth) = prediction.folds(settings), finemapping.simulated(settings)
    rows, changes, errors, mappings = [], [], {}, {}
    for name in PRIORS:
        exact = study(_true_model, settings.repeats(20), settings, name)
        held = pd.DataFrame(in_parallel(_held_out, ((name, *fold) for fold in folds)), names)
        errors[name] = gmean(held["slabfit"].groupby(level=0).sum())
        mappings[name] = in_parallel(_mapped, ((name, x, y, settings) for y in responses))
        converged = [*exact["converged"], *held["converged"], *(mapping.converged for mapping in mappings[name])]
        row = {"Prior": name, "Converged": tally(converged), "The true model": exact["probability"].mean()}
        rows.append(row | {"Prediction error over the default's": errors[name] / errors["Default"]})
        for change in finemapping.changes(mappings[name], mappings["Default"], truth, POWERS * (name != "Default")):
            changes.append({"Prior": name} | {key: change[key] for key in ("Figure", "Change", "Standard error")})
    return rows + changes
