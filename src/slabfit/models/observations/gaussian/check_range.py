"""A response of two values, counts, or one with a bound, where the model has none."""

import math

import numpy as np

from slabfit.models.checks.evidence import Response
from slabfit.models.checks.verdict import LEVEL, Verdict, errors_argument
from slabfit.models.draws.written import as_written
from slabfit.models.observations.gaussian.evidence import GaussianEvidence

LEAST_MASS = 0.01
"""The share of the model's predictions that must lie beyond a bound."""
LEAST_FAULT = 0.04
"""A smaller share beyond it bends the mean in few rows, and harms only their predictions."""
LEAST_HEAP = 0.05
"""A least or greatest value is a bound if this share of the rows, and five or more, have it."""
CORRELATED = 0.2
"""What a row with correlated errors counts for: a whole series may stay above zero by chance."""
MOST_DISPERSION = 2.0
"""Counts that vary more than this beside a Poisson's are sent to the negative binomial."""


def check_range(evidence: GaussianEvidence) -> Verdict | None:
    """Whether the model expects many rows beyond a natural bound, where there is none."""
    if not evidence.responses:
        return None
    caution = None
    for response in evidence.responses:
        y = response.y
        low = float(y.min())
        high = float(y.max())
        whole = bool(np.all(y == np.rint(y)))
        lowest = np.count_nonzero(y == low)
        highest = np.count_nonzero(y == high)
        if response.two_valued:
            finding = f"{response.name} has two values, so its errors cannot be what the model takes them for."
            return Verdict(False, finding + evidence.alone(response), _family(evidence, "binomial"))
        heap = max(LEAST_HEAP * len(y), 5)
        floor = low if lowest >= heap else 0.0 if low >= 0 else None
        ceiling = high if highest >= heap else next((top for top in (1.0, 100.0) if low >= 0 and high <= top), None)
        under = _beyond(evidence, response, floor, -1)
        over = _beyond(evidence, response, ceiling, 1)
        if under or over:
            sides = [f"below {floor:g}"] if under else []
            sides += [f"above {ceiling:g}"] if over else []
            finding = (
                f"{response.name} {'holds counts, and ' * (whole and low in (0, 1) and not over)}is never "
                f"{' or '.join(sides)}, but the model puts {under + over:.0%} of its predictions there."
            )
            remedy = _remedy(evidence, response, floor if under else None, ceiling if over else None)
            # An allele moves the mean too little to meet a bound, so the bound changes no finding there.
            if remedy and under + over >= LEAST_FAULT and evidence.design.variants is None:
                return Verdict(False, finding + evidence.alone(response), remedy)
            bounds = (
                floor if under and floor is not None else -math.inf,
                ceiling if over and ceiling is not None else math.inf,
            )
            caution = caution or Verdict(True, f"{finding} That changes no finding.", "", bounds)
    return caution or Verdict(True, "The model predicts next to nothing beyond any bound that the data show.")


def _beyond(evidence: GaussianEvidence, response: Response, bound: float | None, side: int) -> float:
    """The model's mass beyond a bound, if it is too much for no row to be there; else zero."""
    if bound is None:
        return 0.0
    some = response.sample
    gaps = side * (response.mean[:, some] - bound) / response.sd[:, some]
    mass = float(np.median(evidence.below(gaps).mean(axis=1)))
    rows = len(response.y) * (1.0 if evidence.correlation is None or evidence.several else CORRELATED)
    return mass if mass >= LEAST_MASS and mass * rows > -math.log(LEVEL / (2 * len(evidence.responses))) else 0.0


def _dispersion(response: Response) -> float:
    """The variance of counts over their mean, from rows that are neighbours in the fitted mean."""
    y = response.y[np.argsort(response.mean.mean(axis=0), kind="stable")]
    totals = y[1:] + y[:-1]
    return float(np.mean(np.diff(y)[totals > 0] ** 2 / totals[totals > 0]))


def _family(evidence: GaussianEvidence, name: str) -> str:
    """Of the error models that the user gave, only `Kinship` goes with it."""
    if not evidence.given_errors:
        return f'family="{name}"'
    kinship = [as_written(model) for model in evidence.models if model.any_family]
    return f'family="{name}", {errors_argument(kinship) if kinship else "errors=None"}'


def _remedy(evidence: GaussianEvidence, response: Response, floor: float | None, ceiling: float | None) -> str:
    y = response.y
    column = response.column
    if column is None:
        return ""
    whole = bool(np.all(y == np.rint(y)))
    # The user may have come from a family of counts, on the advice of `dispersion`.
    is_free = evidence.named_family is None and not evidence.other_errors("kinship", "density")
    if whole and y.min() >= 0 and ceiling is None and is_free and not evidence.design.measured:
        return _family(evidence, "poisson" if _dispersion(response) < MOST_DISPERSION else "negative-binomial")
    if y.min() > 0 and ceiling in (1, 100) and y.max() < ceiling:
        return f"log({column} / ({ceiling:g} - {column}))"
    if ceiling is None and (whole or y.min() > 0) and response.logarithm:
        return response.logarithm
    inside = (
        f"{column} > {floor:g}"
        if ceiling is None or (floor is not None and floor == y.min())
        else f"{column} < {ceiling:g}"
    )
    return f"I({inside}) ~ ..., {_family(evidence, 'binomial')}"
