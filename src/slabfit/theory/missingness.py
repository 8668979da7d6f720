"""How often the entries of a vector of responses are seen together."""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from slabfit.api import Fit
from slabfit.base.exceptions import InputError
from slabfit.models.errors.covariance import CovarianceDraws


@dataclass(frozen=True)
class JointObservation:
    """The pattern of empty cells, as Jeong and Ghosal's Theorem 8 measures it.

    Attributes:
        c_n: One over the least of `shares`. It is 1 for complete data, and infinite if a pair is never seen together.
        subjects: Their n: the vectors with any entry observed.
        shares: For each pair of entries, the share of those vectors in which both are.
    """

    c_n: float
    subjects: int
    shares: pd.DataFrame = field(repr=False)


def joint_observation(fit: Fit) -> JointObservation:
    """The c_n of Jeong and Ghosal's Theorem 8, by which missing responses slow the learning of their covariance.

    With e_ij = 1 where subject i has response j, 1 / c_n is the least over j and k of sum_i e_ij e_ik / n. The
    covariance contracts at the rate sqrt(c_n s log(p) / n).

    Args:
        fit: A fit of several responses, or of `Unstructured` or `Graphical` in long form.

    Returns:
        c_n, and the shares behind it.

    Raises:
        InputError: The fit has no vector of responses.
    """
    if not isinstance(fit, Fit):
        raise InputError(f"joint_observation takes the result of sf.fit, not a {type(fit).__name__}.")
    if not has_vectors(fit):
        raise InputError(
            "joint_observation is about a vector of responses, and this fit has none. Fit several responses, or "
            "Unstructured(position=, by=) in long form."
        )
    rows = fit.samples.rows
    noise = fit.posterior.noise.law
    labels = list(fit.samples.responses)
    observed = np.isfinite(rows.y)
    if isinstance(noise, CovarianceDraws) and noise.layout.position is not None:
        labels = list(noise.layout.labels)
        observed = noise.layout.cells(rows) >= 0
    seen = observed[observed.any(axis=1)].astype(float)
    shares = seen.T @ seen / len(seen)
    c_n = 1 / float(shares.min()) if shares.all() else math.inf
    return JointObservation(c_n, len(seen), pd.DataFrame(shares, pd.Index(labels), pd.Index(labels)))


def has_vectors(fit: Fit) -> bool:
    """Whether a subject has a vector of responses with a covariance matrix."""
    return any(isinstance(noise, CovarianceDraws) for noise in fit.posterior.noise.factors)
