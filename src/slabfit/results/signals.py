"""Signals: every candidate's Bayes factor for being one credible set's effect, or one more, given the others.

A draw is a base B and the signal's member. The posterior draws B in proportion to p(B) T(B), where T is the total of
the Bayes factors BF(B), each times its prior weight. So the signal's factors, over all bases, are

    mean(BF / T) / mean(1 / T).

A draw may have no further effect, so for `rest` the divisor is 1 + T times the prior odds of one.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from slabfit.base.arrays import Floats
from slabfit.models.signals.factors import BayesFactors
from slabfit.priors import SizePrior
from slabfit.results.credible import FoundSet
from slabfit.sampler.setting import spaced

REST = "rest"
CELLS, LEAST_DRAWS, MOST_DRAWS = 500_000, 40, 1000
"""So many draws are used that they give about `CELLS` Bayes factors."""
MOST_UNASKED = 50_000
"""More candidates are a genome, not a locus, and saving does not wait for their signals."""
SUPPORTED = math.log(20)
"""A member in no set stays in a set's base if it has this log Bayes factor in `rest`. The others are there by chance,
and one that happened to resemble the signal would hide it."""

Base = tuple[int, ...]


@dataclass(frozen=True)
class Signals:
    """Each array is (p, sets + 1). The last column is `rest`."""

    log_factors: Floats
    directions: np.ndarray
    """The sign of the candidate's effect, if it is the signal's."""

    def frame(self, candidates: Sequence[str]) -> pd.DataFrame:
        """`Fit.signals`."""
        names = signal_names(self.log_factors.shape[1])
        return pd.DataFrame(self.log_factors, pd.Index(candidates, name="candidate"), names, copy=True)


def signal_names(count: int) -> pd.Index:
    """`set1`, `set2` and so on, and last `rest`."""
    return pd.Index([*(f"set{number}" for number in range(1, count)), REST], name="signal")


def find_signals(factors: BayesFactors, theta: csr_array, sets: list[FoundSet], size: SizePrior) -> Signals:
    """From the draws `theta`, (D, p), of one response."""
    p = theta.shape[1]
    count = int(np.clip(CELLS // (p * (len(sets) + 1)), LEAST_DRAWS, MOST_DRAWS))
    drawn = theta[spaced(theta.shape[0], count)]
    supports = [set(own.tolist()) for own in np.split(drawn.indices, drawn.indptr[1:-1])]
    members = [found.members.tolist() for found in sets]
    # Where a variant outside a set stood in for it, its lead does, or its effect would show in the other signals.
    carriers = [tuple(next((j for j in own if j in support), own[0]) for own in members) for support in supports]

    live = int(np.count_nonzero(factors.weights))
    log_odds = size.log_ratio(np.array([float(len(sets))]), live)[0] if len(sets) < live else -math.inf
    likelier = {j: own[: place + 1] for own in members for place, j in enumerate(own)}
    rest = _averaged(factors, Counter(carriers), likelier, float(log_odds))

    supported = set(np.flatnonzero(rest[0] > SUPPORTED).tolist()).difference(*members)
    columns = []
    for k in range(len(sets)):
        pairs = zip(carriers, supports, strict=True)
        bases = Counter((*own[:k], *own[k + 1 :], *sorted(support & supported)) for own, support in pairs)
        columns.append(_averaged(factors, bases, likelier, None))
    logs, scores = zip(*columns, rest, strict=True)
    return Signals(np.column_stack(logs), np.where(np.column_stack(scores) < 0, -1, 1).astype(np.int8))


def _averaged(
    factors: BayesFactors, bases: Counter[Base], likelier: dict[int, list[int]], log_odds: float | None
) -> tuple[Floats, Floats]:
    """The log Bayes factors and mean z-scores. `log_odds` are the effect's a priori; None if every draw has it.

    `likelier` has, for each member of a set, itself and those before it.
    """
    factors.expect(np.array(sorted(set().union(*bases)), np.int64))
    shares = factors.weights / max(factors.weights.sum(), 1e-300)
    logs = np.full(len(shares), -np.inf)
    scores = np.zeros(len(shares))
    divisor = -math.inf
    for base, count in bases.items():
        own, z = factors.given(np.array(base, np.int64))
        # A member cannot enter again. Nor can a likelier one of its set, which would then be that set's effect. They
        # get the least factor of any candidate, since other programs cannot read the log of zero.
        own[[k for j in base for k in likelier.get(j, [j])]] = own.min()
        top = float(own.max(where=shares > 0, initial=0.0))
        total = top + math.log(shares @ np.exp(np.minimum(own - top, 0)) + 1e-300)
        weight = math.log(count) - (total if log_odds is None else np.logaddexp(0, log_odds + total))
        logs = np.logaddexp(logs, own + weight)
        divisor = np.logaddexp(divisor, weight)
        scores += count * z
    return logs - divisor, scores / bases.total()
