"""The coverage of a treatment's effect.

Default fits of `y ~ . + d`, to 200 data sets a row. Neighbouring candidates are correlated 0.5. Unless a row says
otherwise there are 200 rows and 200 candidates, d has the effect 0.3, and six confounders have the slopes 0.8 on d and
0.15 on the response: too weak to select. A coverage has a standard error of about 0.015. The width is that of the mean
95% interval, over the root mean squared error of the estimate; 3.9 is ideal.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

import slabfit as sf
from benchmarks.fitting import Problem, study
from benchmarks.outcomes import respond
from benchmarks.rows import Row, figure, tally, target
from benchmarks.settings import Settings
from benchmarks.workloads import chain

SIX = 9 * np.arange(6)
EFFECT, VISITS = 0.3, 5
SHARE_HELPED, BENEFIT = 0.12, 4.0


class Scenario(NamedTuple):
    """`slopes` says how the candidates act on d and on the response, and `noise` what is added to the latter."""

    slopes: str = "confounders"
    family: str = "gaussian"
    noise: str = "independent"
    rows: int = 200
    candidates: int = 200


SCENARIOS = {
    "Six weak confounders": Scenario(),
    "Slopes that fall as 1 / j², so no least one": Scenario("decay"),
    "Six candidates that predict only d": Scenario("instruments"),
    "Randomised": Scenario("randomised"),
    "A drug that helps 12%; 600 x 50": Scenario("randomised", noise="responders", rows=600, candidates=50),
    "Binomial; 600 x 50": Scenario(family="binomial", rows=600, candidates=50),
    "Poisson; 300 x 50": Scenario(family="poisson", rows=300, candidates=50),
    "Cox; 300 x 50": Scenario(family="cox", rows=300, candidates=50),
    "Random intercepts; 200 x 50": Scenario(noise="groups", candidates=50),
    "The same, and d constant in a group": Scenario(noise="clusters", candidates=50),
    "AR1; 200 x 50": Scenario(noise="series", candidates=50),
    "40 x 50": Scenario(rows=40, candidates=50),
}


def _slopes(kind: str, p: int) -> np.ndarray:
    """(2, p): on d, and on the response."""
    if kind == "decay":
        return np.array([[1.5], [0.3]]) / np.arange(1, p + 1) ** 2
    slopes = np.zeros((2, p))
    if kind == "randomised":
        slopes[1, SIX] = 0.4
    elif kind == "instruments":
        slopes[0, SIX] = 0.8
        slopes[1, SIX + p // 2] = 0.5
    else:
        slopes[:, SIX] = [[0.8], [0.15]]
    return slopes


def simulate(rng: np.random.Generator, scenario: Scenario) -> tuple[Problem, float]:
    """A data set, and the true effect."""
    n = scenario.rows
    x = chain(rng, n, scenario.candidates, 0.5)
    on_d, on_y = _slopes(scenario.slopes, scenario.candidates) @ x.T
    d = rng.normal(on_d)
    if scenario.noise == "responders":
        d = 1.0 * (d > 0)
        y = rng.normal(on_y + BENEFIT * d * (rng.random(n) < SHARE_HELPED))
        return Problem("y ~ . + d", pd.DataFrame({"y": y, "d": d}), x), BENEFIT * SHARE_HELPED
    group, visit = np.divmod(np.arange(n), VISITS)
    if scenario.noise == "clusters":
        d = (np.bincount(group, d) / np.sqrt(VISITS))[group]
    mean = EFFECT * d + on_y
    table = pd.DataFrame({"d": d, "group": group, "visit": visit})
    if scenario.noise in ("groups", "clusters"):
        y = rng.normal(mean + rng.standard_normal(n)[group])
        return Problem("y ~ . + d + (1 | group)", table.assign(y=y), x), EFFECT
    if scenario.noise == "series":
        y = mean + chain(rng, n // VISITS, VISITS, 0.7).ravel()
        return Problem("y ~ . + d", table.assign(y=y), x, sf.AR1("visit", "group")), EFFECT
    problem = respond(scenario.family, x, mean, rng)
    return Problem(f"{problem.formula} + d", problem.table.assign(d=d), x), EFFECT


def _trial(rng: np.random.Generator, settings: Settings, scenario: Scenario) -> dict:
    problem, true = simulate(rng, scenario)
    fit = problem.fit(settings, family=scenario.family)
    row = fit.coef.loc["d"]
    found = {"converged": fit.converged, "covers": row["lower"] <= true <= row["upper"]}
    return found | {"width": row["upper"] - row["lower"], "error": row["mean"] - true}


def _measure(name: str, settings: Settings) -> Row:
    trials = study(_trial, settings.repeats(200), settings, SCENARIOS[name])
    error = np.sqrt(np.mean(trials["error"] ** 2))
    coverage = trials["covers"].mean()
    width = trials["width"].mean() / error
    row = {"Data": name, "Converged": tally(trials["converged"]), "Error": error, "Coverage": coverage, "Width": width}
    return row | target("≥ 0.9; ≤ 4.7", coverage >= 0.9 and width <= 4.7)


def run(settings: Settings) -> list[Row]:
    rows = [_measure(name, settings) for name in SCENARIOS]
    return [*rows, figure("Coverage overall", np.mean([row["Coverage"] for row in rows]), low=0.93)]
