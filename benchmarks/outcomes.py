"""Simulated responses of each family, as problems to fit."""

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

from benchmarks.fitting import Problem
from benchmarks.workloads import Workload, matrix, signal
from slabfit.base.arrays import Floats

FAMILIES = ("binomial", "poisson", "negative-binomial", "cox")
SHAPE = 2.0


def respond(family: str, x: Floats, eta: Floats, rng: np.random.Generator) -> Problem:
    """A response with this linear predictor. Times are exponential, and about a third are censored."""
    if family == "cox":
        event, end = rng.exponential(np.exp(-eta)), rng.exponential(3.0, len(eta))
        return Problem("Surv(time, y) ~ .", pd.DataFrame({"time": np.minimum(event, end), "y": 1 * (event < end)}), x)
    if family == "gaussian":
        return Problem.plain(x, rng.normal(eta))
    if family == "binomial":
        return Problem.plain(x, rng.binomial(1, expit(eta)))
    spread = rng.gamma(SHAPE, 1 / SHAPE, len(eta)) if family == "negative-binomial" else 1.0
    return Problem.plain(x, rng.poisson(np.exp(eta) * spread))


def responses(workload: Workload) -> dict[str, Problem]:
    """By family, the Gaussian first: responses whose linear predictor is the workload's mean."""
    x, rng = matrix(workload)
    eta = signal(rng, x, workload)
    return {family: respond(family, x, eta, rng) for family in ("gaussian", *FAMILIES)}


def rare_events(n: int, p: int, share: float) -> tuple[Problem, Problem]:
    """A Gaussian response, and a binary one with the same effects and this share of events."""
    x, rng = matrix(workload := Workload(n, p, (0.2, 0.4)))
    eta = signal(rng, x, workload)
    level = brentq(lambda level: np.mean(expit(level + eta)) - share, -20, 0)
    return respond("gaussian", x, eta, rng), respond("binomial", x, level + eta, rng)
