"""A workload under each structured model, with the noise or the curve that the model describes."""

from collections.abc import Callable

import numpy as np
import pandas as pd

import slabfit as sf
from benchmarks import workloads
from benchmarks.fitting import Problem
from benchmarks.workloads import Workload, chain, equicorrelated
from slabfit.base.arrays import Floats

VISITS = 5

# Each gives the formula's further terms, the error model and what it adds to the mean of the response.
Structure = tuple[str, object, Floats]


def _normal(rng: np.random.Generator, table: pd.DataFrame) -> Structure:
    return "", sf.Normal(), rng.standard_normal(len(table))


def _ar1(rng: np.random.Generator, table: pd.DataFrame) -> Structure:
    return "", sf.AR1(time="visit", by="g"), chain(rng, len(table) // VISITS, VISITS, 0.6).ravel()


def _ma1(rng: np.random.Generator, table: pd.DataFrame) -> Structure:
    shocks = rng.standard_normal((len(table) // VISITS, VISITS + 1))
    return "", sf.MA1(time="visit", by="g"), (2 * shocks[:, 1:] + shocks[:, :-1]).ravel() / np.sqrt(5)


def _compound(rng: np.random.Generator, table: pd.DataFrame) -> Structure:
    return "", sf.CompoundSymmetry(by="g"), equicorrelated(rng, len(table) // VISITS, VISITS, 0.5).ravel()


def _intercepts(rng: np.random.Generator, table: pd.DataFrame) -> Structure:
    return " + (1 | g)", None, _compound(rng, table)[2]


def _slopes(rng: np.random.Generator, table: pd.DataFrame) -> Structure:
    intercept, slope = 0.5 * rng.standard_normal((2, len(table) // VISITS))[:, table["g"]]
    noise = intercept + slope * table["t"].to_numpy() + np.sqrt(0.5) * rng.standard_normal(len(table))
    return " + t + (1 + t | g)", None, noise


def _unstructured(rng: np.random.Generator, table: pd.DataFrame) -> Structure:
    noise = chain(rng, len(table) // VISITS, VISITS, 0.6) * np.linspace(0.7, 1.3, VISITS)
    return "", sf.Unstructured(position="visit", by="g"), noise.ravel()


def _student(rng: np.random.Generator, table: pd.DataFrame) -> Structure:
    return "", sf.StudentT(), rng.standard_t(4, len(table)) / np.sqrt(2)


def _mixture(rng: np.random.Generator, table: pd.DataFrame) -> Structure:
    return "", sf.SymmetricMixture(), rng.normal(rng.choice([-1.5, 1.5], len(table)), 0.5) / np.sqrt(2.5)


def _variance(rng: np.random.Generator, table: pd.DataFrame) -> Structure:
    return "", sf.VarianceSpline("z"), rng.normal(0, 0.4 + 1.1 * table["z"])


def _smooth(rng: np.random.Generator, table: pd.DataFrame) -> Structure:
    return " + s(z)", None, rng.normal(np.sin(2 * np.pi * table["z"]))


def _measured(rng: np.random.Generator, table: pd.DataFrame) -> Structure:
    return " + me(w, sd=0.5)", None, rng.normal(0.5 * table["true_w"])


GROUPED: dict[str, Callable[..., Structure]] = {
    "AR1": _ar1,
    "MA1": _ma1,
    "CompoundSymmetry": _compound,
    "Random intercepts": _intercepts,
    "Random slopes": _slopes,
    "Unstructured": _unstructured,
}
STRUCTURES = {
    "Normal": _normal,
    **GROUPED,
    "StudentT": _student,
    "SymmetricMixture": _mixture,
    "VarianceSpline": _variance,
    "s(z)": _smooth,
    "me(w)": _measured,
}


def structured(name: str, workload: Workload) -> Problem:
    """The workload's candidates and effects, in groups of five rows, under one of STRUCTURES."""
    x, rng = workloads.matrix(workload)
    mean = workloads.signal(rng, x, workload)
    group, visit = np.divmod(np.arange(workload.n), VISITS)
    table = pd.DataFrame({"g": group, "visit": visit, "t": (visit - visit.mean()) / visit.std()})
    table["z"] = rng.uniform(size=workload.n)
    table["true_w"] = rng.standard_normal(workload.n)
    table["w"] = rng.normal(table["true_w"], 0.5)
    terms, errors, rest = STRUCTURES[name](rng, table)
    return Problem(f"y ~ .{terms}", table.assign(y=mean + rest), x, errors)


def plain(workload: Workload, int8: bool = False) -> Problem:
    """The workload as it is."""
    return Problem.plain(*workloads.regression(workload, int8=int8))
