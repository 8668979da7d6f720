"""Metropolis flips of undecided candidates, with the rows' latent variables summed out.

Where each row has a latent weight or cluster, these adapt to the current support and hold it in place: given
them, one of two stand-ins can look far better than it is.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from slabfit.arrays import Floats, Ints
from slabfit.sampler.protocols import Marginal, Target
from slabfit.sampler.slab import Slab

MOST_UNDECIDED, MOST_PROPOSALS = 16, 40
RELATED = 0.5
"""Two candidates with a larger correlation are also flipped together."""


class Flips:
    """A frozen list of flips. An entrant is drawn from a normal fitted to its earlier draws."""

    def __init__(self, index: Ints, mean: Floats, sd: Floats, sets: Sequence[list[int]]) -> None:
        self.index, self._mean, self._sd, self._sets = index, mean, sd, sets

    @classmethod
    def learn(cls, roughness: Floats, draws: csr_array, target: Target) -> "Flips | None":
        """Flips for the candidates whose probabilities are roughest, among those drawn often enough."""
        counts = np.bincount(draws.indices, minlength=len(roughness))
        share = counts / draws.shape[0]
        roughness = (roughness + 2 * np.sqrt(share * (1 - share))) * (counts >= 2)
        index = np.argsort(-roughness, kind="stable")[:MOST_UNDECIDED]
        index = index[roughness[index] > 0.08 * roughness.max(initial=0.0)]
        if not len(index):
            return None
        xx = target.gram(index).xx
        information = np.maximum(xx.diagonal(), 1e-100)
        values = [draws.data[draws.indices == k] for k in index]
        sd = 1.2 * np.sqrt(np.maximum([part.var() for part in values], 1 / information))
        related = np.argwhere(np.triu(xx**2 > RELATED**2 * np.outer(information, information), 1)).tolist()
        # A pair is offered more often if one of it is often in. A stand-in seldom gains by flipping alone.
        sets = [[j] for j in range(len(index)) if not any(j in pair for pair in related)]
        sets += [pair for pair in related for _ in range(1 + int(8 * share[index[pair]].max()))]
        return cls(index, np.array([part.mean() for part in values]), sd, sets)

    def move(
        self, marginal: Marginal, slab: Slab, rate: float, theta: Floats, others: int, rng: np.random.Generator
    ) -> Floats:
        """New coefficients for `index`, from `theta`, where `others` more candidates are in the support."""
        log_ratio = slab.log_ratio(others + len(theta))[others:]
        constant = np.log(slab.weights[self.index] * rate / 2 * self._sd * math.sqrt(2 * math.pi))

        def height(values: Floats) -> float:
            """The log posterior, less the log density of proposing the non-zero values."""
            own = constant - rate * np.abs(values) + ((values - self._mean) / self._sd) ** 2 / 2
            prior = own[values != 0].sum() + log_ratio[: np.count_nonzero(values)].sum()
            return prior + marginal.log_likelihood(values - theta)

        now, level = theta, height(theta)
        count = min(2 * len(self._sets), MOST_PROPOSALS)
        fresh = self._mean + self._sd * rng.standard_normal((count, len(theta)))
        for number, values in zip(rng.integers(len(self._sets), size=count), fresh, strict=True):
            flipped, trial = self._sets[number], now.copy()
            trial[flipped] = values[flipped] * (now[flipped] == 0)
            if (proposed := height(trial)) > level - rng.standard_exponential():
                now, level = trial, proposed
        marginal.settle(now - theta)
        return now
