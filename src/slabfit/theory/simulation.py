"""Data from the papers' models, with the call that fits them and the truth."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.priors import SpikeSlab, is_number
from slabfit.theory.arguments import one_of, whole_number
from slabfit.theory.scenarios import SCENARIOS, SPLINE_ORDER, Scenario, SplineScenario

PRIORS = ("papers", "default")
LEAST_SUBJECTS, MOST_DIMENSION = 10, 200
LARGEST_EFFECT, SMALLEST_EFFECT = 1.2, 0.8


@dataclass(frozen=True)
class Simulation:
    """A simulated data set. `fit(sim.formula, sim.data, **sim.options)` fits it.

    Attributes:
        data: The table: the response `y`, what the nuisance needs, and the candidates `x0`, `x1`, ...
        formula: Its formula.
        options: The other arguments of `fit`.
        truth: The true coefficients, indexed like `Fit.pip`.
        scenario: The true nuisance.
    """

    data: pd.DataFrame = field(repr=False)
    formula: str
    options: dict[str, Any]
    truth: pd.Series = field(repr=False)
    scenario: Scenario = field(repr=False)


def simulate(
    model: str,
    n: int = 600,
    p: int = 200,
    s: int = 5,
    seed: int | None = None,
    *,
    priors: str = "default",
    smallest: float = SMALLEST_EFFECT,
    dimension: int | None = None,
    smoothness: float | None = None,
) -> Simulation:
    """Draw a data set from one of Jeong and Ghosal's Examples 1 to 8, or from Lee, Chae and Lin's (1).

    The candidates are independent standard normals, and the errors' variance is about 1. The true effects lie
    at random places, alternate in sign and fall evenly from 1.2 to 0.8. Where a subject has several responses
    they share one coefficient vector, and the table has a row for each.

    Args:
        model: `"partially-sparse"`, `"missing-responses"`, `"measurement-error"`, `"correlation"` (autoregressive),
            `"compound-symmetry"`, `"moving-average"`, `"mixed"`, `"graphical"`, `"heteroskedastic"`,
            `"partial-linear"` or `"unknown-density"`.
        n: The number of independent subjects.
        p: The number of candidates.
        s: How many of them have an effect.
        seed: The same seed gives the same data, whatever `priors` is.
        priors: `"default"` for slabfit's own, or `"papers"`: `SpikeSlab.theory()`, the paper's priors on the
            nuisance, no standardising, and an intercept only where the paper has one.
        smallest: The size of the last effect.
        dimension: The size of the nuisance: named covariates (`"partially-sparse"`), B-splines
            (`"heteroskedastic"`, `"partial-linear"`), or else responses a subject.
        smoothness: Under the papers' priors, the Hölder exponent a, up to 4, that sets the number of B-splines to
            3 (n / log n) ** (1 / (2 a + 1)), and at least 6. By default 3 for `"heteroskedastic"` and 2.25 for
            `"partial-linear"`, which are in the ranges that their normal limits need.

    Returns:
        The data, the call that fits them, and the truth.

    Raises:
        InputError: The model is unknown, or a number is out of range.
    """
    kind = SCENARIOS[one_of("model", model, SCENARIOS)]
    papers = one_of("choice of priors", priors, PRIORS) == "papers"
    n = whole_number("n", n, LEAST_SUBJECTS)
    p = whole_number("p", p, 1)
    s = whole_number("s", s, 0, p)
    if not (is_number(smallest) and smallest > 0):
        raise InputError(f"smallest must be a positive number, not {smallest!r}.")
    if dimension is not None:
        if not kind.least:
            raise InputError(f"The nuisance of {model} has no dimension to choose. Leave dimension out.")
        dimension = whole_number("dimension", dimension, kind.least, MOST_DIMENSION)
    if smoothness is not None:
        require_smoothness(model, smoothness)
        if not papers or dimension is not None:
            raise InputError('smoothness sets the number of B-splines, so it needs priors="papers" and no dimension.')
    require_memory(8 * n * (dimension or 4) * (p + 20), f"simulating {n} subjects and {p} candidates")
    rng = np.random.default_rng(None if seed is None else whole_number("seed", seed, 0))

    given = n, dimension, papers, rng
    scenario = kind(*given, smoothness) if issubclass(kind, SplineScenario) else kind(*given)
    is_row = scenario.is_row
    theta = _effects(p, s, smallest, rng)
    candidates = rng.standard_normal((p, is_row.sum())).T
    names = [f"x{j}" for j in range(p)]
    named = {name: np.broadcast_to(values, is_row.shape)[is_row] for name, values in scenario.columns.items()}
    table = pd.DataFrame({"y": candidates @ theta + scenario.values[is_row], **named})
    data = pd.concat([table, pd.DataFrame(candidates, columns=names, copy=False)], axis=1)
    terms = ["0"] * (papers and not kind.has_intercept) + [".", *scenario.terms]
    options = scenario.options | ({"prior": SpikeSlab.theory(kind.exponent), "standardize": False} if papers else {})
    truth = pd.Series(theta, pd.Index(names, name="candidate"), name="truth")
    return Simulation(data, "y ~ " + " + ".join(terms), options, truth, scenario)


def require_smoothness(model: str, smoothness: float) -> None:
    """Refuse a smoothness that the model's theorem does not allow."""
    if not issubclass(kind := SCENARIOS[model], SplineScenario):
        raise InputError(f"The nuisance of {model} has no B-splines. Leave smoothness out.")
    if not (is_number(smoothness) and kind.roughest < smoothness <= SPLINE_ORDER):
        raise InputError(
            f"For {model}, smoothness must be above {kind.roughest:g} and at most {SPLINE_ORDER}, the order of cubic "
            f"B-splines, not {smoothness!r}."
        )


def _effects(p: int, s: int, smallest: float, rng: np.random.Generator) -> Floats:
    sizes = np.linspace(LARGEST_EFFECT, SMALLEST_EFFECT, s)
    theta = np.zeros(p)
    sizes[-1:] = smallest
    theta[rng.choice(p, s, replace=False)] = sizes * (-1.0) ** np.arange(s)
    return theta
