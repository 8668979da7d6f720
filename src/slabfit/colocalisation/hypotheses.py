"""The five hypotheses of Giambartolomei et al. (2014), for each pair of signals, as in Wallace (2021).

With A and B the two signals' Bayes factors at the shared variants, their posterior weights are

    H0: 1,    H1: p1 sum(A),    H2: p2 sum(B),    H3: p1 p2 (sum(A) sum(B) - sum(A B)),    H4: p12 sum(A B).
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats, Ints
from slabfit.colocalisation.matching import Overlap
from slabfit.colocalisation.sides import Side, TraitSignals

HYPOTHESES = ["H0", "H1", "H2", "H3", "H4"]
MOST_LACKING = 0.5
"""If the other side lacks more of a signal, what is left says nothing of it."""


class Priors(NamedTuple):
    """The chance that a variant affects only the first trait, only the second, or both."""

    p1: float
    p2: float
    p12: float


class Colocalisation(NamedTuple):
    """The table, and what it came from."""

    a: Side
    b: Side
    priors: Priors
    table: pd.DataFrame


def compare_signals(overlap: Overlap, priors: Priors) -> Iterator[dict[str, Any]]:
    """The table's row for each pair."""
    a = overlap.a
    b = overlap.b
    firsts = _on_shared(a, overlap.in_a)
    seconds = _on_shared(b, overlap.in_b)
    for first, second in product(firsts, seconds):
        both = first.logs + second.logs
        log_both = _log_sum(both)
        shares = np.exp(both - log_both)
        # Linked variants agree on the product, so those of a doubtful strand cost nothing.
        vote = shares @ (first.directions * second.directions * overlap.signs)
        row = {
            "job_a": a.job,
            "job_b": b.job,
            "signal_a": first.name,
            "signal_b": second.name,
            "lead_a": first.lead,
            "lead_b": second.lead,
            "variants": len(both),
            "lacking_a": first.lacking,
            "lacking_b": second.lacking,
            "converged": a.converged and b.converged,
        }
        sides = (("a", "b", first.lacking), ("b", "a", second.lacking))
        reasons = [
            f"{share:.0%} of the signal in {own} lies on variants that {other} lacks."
            for own, other, share in sides
            if share > MOST_LACKING
        ]
        if reasons:
            yield row | {"reason": " ".join(reasons)}
            continue
        row |= zip(HYPOTHESES, _probabilities(first.log_total, second.log_total, log_both, priors), strict=True)
        best = int(shares.argmax())
        row["variant"] = a.variants.index[overlap.in_a[best]]
        row["variant_probability"] = float(shares[best])
        row["direction"] = int(np.sign(vote)) or None
        yield row


def with_other_prior(chances: Floats, ratios: Floats) -> Floats:
    """(len(ratios), 5): the probabilities `chances`, (5,), with p12 multiplied by each ratio."""
    weights = np.tile(chances, (len(ratios), 1))
    weights[:, -1] *= ratios
    return weights / weights.sum(axis=1, keepdims=True)


class _Shared(NamedTuple):
    """One signal, at the shared variants."""

    name: str
    lead: str
    logs: Floats
    directions: np.ndarray
    log_total: float
    lacking: float


def _on_shared(trait: TraitSignals, shared: Ints) -> list[_Shared]:
    found = []
    for k, name in enumerate(trait.names):
        logs = trait.log_factors[:, k]
        total = _log_sum(logs[shared])
        lacking = max(0.0, -math.expm1(total - _log_sum(logs)))
        lead = trait.variants.index[int(logs.argmax())]
        found.append(_Shared(name, lead, logs[shared], trait.directions[shared, k], total, lacking))
    return found


def _probabilities(log_a: float, log_b: float, log_both: float, priors: Priors) -> list[float]:
    first = math.log(priors.p1) + log_a
    second = math.log(priors.p2) + log_b
    apart = -math.expm1(log_both - log_a - log_b)
    distinct = first + second + math.log(apart) if apart > 0 else -math.inf
    logs = np.array([0.0, first, second, distinct, math.log(priors.p12) + log_both])
    return np.exp(logs - _log_sum(logs)).tolist()


def _log_sum(logs: Floats) -> float:
    """SciPy's `logsumexp` takes several times as long on vectors of this size."""
    top = float(logs.max())
    return top + math.log(np.exp(logs - top).sum())
