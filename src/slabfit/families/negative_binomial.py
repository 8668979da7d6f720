"""Counts of variance mu + mu^2 / shape, with the log link."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import betainc, betaln, expit, log_expit

from slabfit.arrays import Floats, Ints
from slabfit.design.design import Design
from slabfit.design.rows import Rows
from slabfit.families.poisson import draw_counts, expected_count
from slabfit.families.protocols import CountLaw, Family, Fitted, bounded_exp
from slabfit.families.reading import require_counts


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """`shape` holds its draws, (D,)."""

    shape: Floats

    name = "negative-binomial"
    ratio = "rate"
    estimates = "count"
    counts_events = True

    @classmethod
    def of(cls, design: Design, event: Any) -> Self:
        require_counts(design, event, cls.name)
        return cls(np.zeros(0))

    def nuisance(self) -> dict[str, Floats]:
        return {"shape": self.shape}

    def describe(self, rows: Rows) -> str:
        return "negative-binomial (log): a count of mean mu has the variance mu + mu^2 / shape"

    def mean(self, eta: Floats, variance: Floats | float = 0.0) -> Floats:
        return expected_count(eta, variance)

    def law(self, rows: Rows, draws: Ints, fitted: Fitted) -> CountLaw:
        return _Law(rows.y[:, 0], self.shape[draws, None])


class _Law(CountLaw):
    """The successes before failure number `shape`, at the log odds eta - log(shape)."""

    def __init__(self, counts: Floats, shape: Floats) -> None:
        self.observed, self._shape, self._shift = counts, shape, np.log(shape)

    def expected(self, eta: Floats) -> Floats:
        return bounded_exp(eta)

    def variance(self, eta: Floats) -> Floats:
        mean = bounded_exp(eta)
        return mean * (1 + mean / self._shape)

    def log_mass(self, eta: Floats) -> Floats:
        y, shape, odds = self.observed, self._shape, eta - self._shift
        return y * log_expit(odds) + shape * log_expit(-odds) - betaln(y + 1, shape) - np.log(y + shape)

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        p, q = expit(eta - self._shift), expit(self._shift - eta)
        return self.observed * q - self._shape * p, (self.observed + self._shape) * p * q

    def at_most(self, counts: Floats, eta: Floats) -> Floats:
        return betainc(self._shape, counts + 1, expit(self._shift - eta))

    def above(self, counts: Floats, eta: Floats) -> Floats:
        return betainc(counts + 1, self._shape, expit(eta - self._shift))

    def sample(self, eta: Floats, rng: np.random.Generator) -> dict[str, Floats]:
        return draw_counts(rng.gamma(self._shape, bounded_exp(eta) / self._shape), rng)
