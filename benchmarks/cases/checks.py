"""The checks: false alarms, power and cost.

Unless a row says otherwise, a data set has 40 subjects of 5 visits, 30 independent candidates, three effects of
0.7 and noise of variance 1. The table also holds `subject`, `visit` and a `site` of 8 levels, so that every check
has something to test. The first table fits the model that made the data, and counts the fits in which any check
fails. The second plants one violation, and counts those in which its own check fails. Only fits that converged
count, at `precision=0.05` to save time. With 500 subject-level candidates, many sets of them imitate the ignored
subjects equally well and a fit seldom settles, so that violation's fits stop after 20 seconds. With so few data sets
a single row says little, so the target on false alarms is for all of them together.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import slabfit as sf
from benchmarks import workloads
from benchmarks.fitting import Problem, study
from benchmarks.outcomes import FAMILIES, respond
from benchmarks.rows import NO_TARGET, Row, at_least, at_most, tally
from benchmarks.settings import Settings
from slabfit.base.arrays import Floats

VISITS = 5


class Data:
    """One data set in the making: `table`, and its regression `mean` and normal `noise`."""

    def __init__(self, rng: np.random.Generator, n: int = 200, p: int = 30) -> None:
        self.rng, self.n = rng, n
        self.x = workloads.independent(rng, n, p)
        self.subject, visit = np.divmod(np.arange(n), VISITS)
        self.table = pd.DataFrame({"subject": self.subject, "visit": visit, "site": rng.integers(8, size=n)})
        self.mean, self.noise = 0.7 * self.x[:, :3].sum(axis=1), rng.standard_normal(n)

    def by_subject(self) -> Floats:
        """A standard normal for each subject."""
        return self.rng.standard_normal(self.n)[self.subject]

    def series(self, rho: float, length: int) -> Floats:
        """The noise as stationary AR(1) series of this length."""
        shocks = self.noise.reshape(-1, length) * np.where(np.arange(length), np.sqrt(1 - rho**2), 1)
        return lfilter([1], [1, -rho], shocks).ravel()

    def problem(self, y: Floats, terms: str = "", errors: object = None, **columns: object) -> Problem:
        """The response `y`, on the candidates and any `terms`."""
        return Problem(f"y ~ .{terms}", self.table.assign(y=y, **columns), self.x, errors)


def _plain(rng: np.random.Generator, n: int = 200, p: int = 30) -> Problem:
    data = Data(rng, n, p)
    return data.problem((1 + 3 * (n < 50)) * data.mean + data.noise)


def _weighted(data: Data) -> Problem:
    weights = data.rng.uniform(0.2, 5, data.n)
    return data.problem(data.mean + data.noise / np.sqrt(weights), weight=weights)


def _responses(data: Data, bend: float = 0.0) -> Problem:
    noise = workloads.equicorrelated(data.rng, data.n, 3, 0.5)
    y = np.where(data.rng.random((data.n, 3)) < 0.1, np.nan, data.x[:, :3] + noise)
    problem = data.problem(y[:, 0], y2=y[:, 1] + bend * data.x[:, 1] ** 2, y3=y[:, 2])
    return replace(problem, formula="y + y2 + y3 ~ .")


def _measured(data: Data) -> Problem:
    true, error = data.rng.standard_normal((2, data.n))
    return data.problem(data.mean + true + data.noise, " + me(w, sd=0.5)", w=true + 0.5 * error)


def _smooth(data: Data) -> Problem:
    z = data.rng.uniform(-3, 3, data.n)
    return data.problem(data.mean + 2 * np.sin(z) + data.noise, " + s(z)", z=z)


def _subject_level(rng: np.random.Generator, sd: float) -> Problem:
    data = Data(rng, 300, 1000)
    data.x[:, 500:] = workloads.independent(rng, 60, 500)[data.subject]
    data.mean += data.x[:, 500:504] @ [0.7, 0.5, 0.2, 0.15]
    return data.problem(data.mean + sd * data.by_subject() + 0.6 * data.noise)


def _among_candidates(data: Data) -> Problem:
    table = (
        pd.DataFrame(data.x).add_prefix("x").assign(subject=data.subject, y=data.mean + data.by_subject() + data.noise)
    )
    return Problem("y ~ .", table.sample(frac=1, random_state=0))


def _outlying_row(data: Data) -> Problem:
    data.x[0, 9], data.noise[0] = 15, 15
    return data.problem(data.mean + data.noise, errors=sf.Normal())


def _rare_candidate(data: Data) -> Problem:
    data.x[:, 9] = np.arange(data.n) < 2
    return data.problem(data.mean + data.noise + 7 * data.x[:, 9], errors=sf.Normal())


def _in_family(family: str, rng: np.random.Generator) -> Problem:
    data = Data(rng)
    problem = respond(family, data.x, data.mean, rng)
    return replace(problem, table=problem.table.join(data.table))


Maker = Callable[[np.random.Generator], Problem]


def _of(make: Callable[[Data], Problem]) -> Maker:
    return lambda rng: make(Data(rng))


RIGHT: dict[str, tuple[int, Maker]] = {
    "Normal": (100, _plain),
    "20 rows, 5 candidates": (100, lambda rng: _plain(rng, 20, 5)),
    "100 rows, 1,000 candidates": (30, lambda rng: _plain(rng, 100, 1000)),
    "300 rows, 500 subject-level candidates of 1,000": (20, lambda rng: _subject_level(rng, 0.0)),
    "5,000 rows": (30, lambda rng: _plain(rng, 5000)),
    "Weights": (30, _of(_weighted)),
    "Three responses, a tenth empty": (20, _of(_responses)),
    "Random intercepts": (20, _of(lambda d: d.problem(d.mean + d.by_subject() + d.noise, " + (1 | subject)"))),
    "AR1, rho 0.7": (20, _of(lambda d: d.problem(d.mean + d.series(0.7, VISITS), "", sf.AR1("visit", "subject")))),
    "StudentT, 3 df": (20, _of(lambda d: d.problem(d.mean + d.rng.standard_t(3, d.n), "", sf.StudentT()))),
    "Lognormal errors, left to the default": (10, _of(lambda d: d.problem(d.mean + np.exp(d.noise) - 2))),
    "SymmetricMixture, two humps": (
        10,
        _of(lambda d: d.problem(d.mean + d.rng.choice([-1, 1], d.n) + d.noise / 2, "", sf.SymmetricMixture())),
    ),
    "me()": (10, _of(_measured)),
    "Smooth": (20, _of(_smooth)),
    **{family.capitalize(): (100, partial(_in_family, family)) for family in FAMILIES},
}
"""How many data sets, and how each is made."""

TANGLED, STUCK = "0.64, with 500 subject-level candidates of 1,000", 20
WRONG: dict[str, tuple[str, Maker]] = {
    "t errors of 2 df, under Normal": (
        "tails",
        _of(lambda d: d.problem(d.mean + d.rng.standard_t(2, d.n), "", sf.Normal())),
    ),
    "Exponential errors, under Normal": (
        "tails",
        _of(lambda d: d.problem(d.mean + d.rng.exponential(size=d.n), "", sf.Normal())),
    ),
    "Standard deviation exp(0.4 mean)": ("variance", _of(lambda d: d.problem(d.mean + np.exp(0.4 * d.mean) * d.noise))),
    "0.5 times a candidate's square": ("curvature", _of(lambda d: d.problem(d.mean + d.x[:, 0] ** 2 / 2 + d.noise))),
    "The same, in one of three responses": ("curvature", _of(lambda d: _responses(d, 0.5))),
    "Subjects correlated 0.33": ("groups", _of(lambda d: d.problem(d.mean + 0.7 * d.by_subject() + d.noise))),
    "0.5, shuffled, the ID a candidate": ("groups", _of(_among_candidates)),
    TANGLED: ("groups", lambda rng: _subject_level(rng, 0.8)),
    "One series, rho 0.4": ("serial", _of(lambda d: d.problem(d.mean + d.series(0.4, d.n)))),
    "Series of 10 visits, rho 0.6, under random intercepts": (
        "serial",
        _of(lambda d: d.problem(d.mean + d.series(0.6, 10), " + (1 | id)", id=np.arange(d.n) // 10)),
    ),
    "One row far out in x and y, under Normal": ("influence", _of(_outlying_row)),
    "A candidate of two outlying rows, under Normal": ("influence", _of(_rare_candidate)),
    "Poisson counts, of median 2": ("range", _of(lambda d: d.problem(d.rng.poisson(2 * np.exp(d.mean / 2))))),
    "A third of the rows censored": ("range", _of(lambda d: d.problem(np.maximum(d.mean + d.noise, -0.7)))),
}
"""The check that should fail, and how each data set is made."""


def _trial(rng: np.random.Generator, settings: Settings, name: str) -> dict:
    problem = (RIGHT.get(name) or WRONG[name])[1](rng)
    settings = replace(settings, max_time=min(settings.max_time, STUCK)) if name == TANGLED else settings
    weights = "weight" if "weight" in problem.table else None
    fit = problem.fit(
        settings, precision=0.05, weights=weights, family=name.lower() if name.lower() in FAMILIES else None
    )
    return {"converged": fit.converged, "failed": list(fit.checks().query("not passed").index)}


def _failures(settings: Settings, name: str, repeats: int) -> tuple[str, list[list[str]]]:
    trials = study(_trial, settings.repeats(repeats), settings, name)
    return tally(trials["converged"]), trials["failed"][trials["converged"]].tolist()


def run(settings: Settings) -> list[Row]:
    rows, alarms = [], []
    for name, (repeats, _) in RIGHT.items():
        converged, failed = _failures(settings, name, repeats)
        alarms += (flags := [bool(checks) for checks in failed])
        rate = np.mean(flags) if flags else None
        rows.append({"Right model": name, "Converged": converged, "Any fails": tally(flags), "Rate": rate} | NO_TARGET)
    rate = float(np.mean(alarms))
    rows.append(
        {"Right model": "All", "Converged": None, "Any fails": tally(alarms), "Rate": rate} | at_most(rate, 0.05)
    )
    for name, (check, _) in WRONG.items():
        converged, failed = _failures(settings, name, 10 if name == TANGLED else 20)
        flags = [check in checks for checks in failed]
        rate = sum(flags) / max(len(flags), 1)
        row = {"Violation": name, "Check": check, "Converged": converged, "It fails": tally(flags)}
        rows.append(row | at_least(rate, 0.9))
    return rows
