"""A response of two values, counts, or one with a bound, where the model has none."""

import math

import numpy as np

from slabfit.models.checks.evidence import Response
from slabfit.models.checks.verdict import LEVEL, Verdict
from slabfit.models.observations.gaussian.evidence import GaussianEvidence

LEAST_MASS = 0.01
"""The share of the model's predictions that must lie beyond a bound."""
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
    for response in evidence.responses:
        y = response.y
        low, high, whole = float(y.min()), float(y.max()), bool(np.all(y == np.rint(y)))
        lowest, highest = np.count_nonzero(y == low), np.count_nonzero(y == high)
        if response.two_valued:
            finding = f"{response.name} has two values, so its errors cannot be what the model takes them for."
            return Verdict(False, finding + evidence.alone(response), _family(evidence, "binomial"))
        heap = max(LEAST_HEAP * len(y), 5)
        floor = low if lowest >= heap else 0.0 if low >= 0 else None
        ceiling = high if highest >= heap else next((top for top in (1.0, 100.0) if low >= 0 and high <= top), None)
        under, over = _beyond(evidence, response, floor, -1), _beyond(evidence, response, ceiling, 1)
        if under or over:
            sides = [f"below {floor:g}"] if under else []
            sides += [f"above {ceiling:g}"] if over else []
            finding = (
                f"{response.name} {'holds counts, and ' * (whole and low in (0, 1) and not over)}is never "
                f"{' or '.join(sides)}, but the model puts {under + over:.0%} of its predictions there."
            )
            if whole and low >= 0 and not over and response.column is not None:
                family = "poisson" if _dispersion(response) < MOST_DISPERSION else "negative-binomial"
                return Verdict(False, finding + evidence.alone(response), _family(evidence, family))
            return Verdict(
                False, finding, _remedy(response, floor if under else None, ceiling if over else None, whole)
            )
    return Verdict(True, "The model predicts next to nothing beyond any bound that the data show.")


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
    """Other error models that the user gave would be refused beside it."""
    return f'family="{name}"' + ", errors=None" * evidence.given_errors


def _remedy(response: Response, floor: float | None, ceiling: float | None, whole: bool) -> str:
    y, column = response.y, response.column
    if column is not None and y.min() > 0 and ceiling in (1, 100) and y.max() < ceiling:
        return f"log({column} / ({ceiling:g} - {column}))"
    if ceiling is None and (whole or y.min() > 0) and response.logarithm:
        return response.logarithm
    return _clipped(floor, ceiling)


def _clipped(floor: float | None, ceiling: float | None) -> str:
    limits = ", ".join(f"{key}={end:g}" for key, end in (("lower", floor), ("upper", ceiling)) if end is not None)
    return f'fit.predict(new, interval="mean").clip({limits})'
