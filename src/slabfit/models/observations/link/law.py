"""A link function, and the law of any rows given their linear predictor."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.rows import Rows
from slabfit.models.confounding.working import Working, kish_size
from slabfit.sampler.surrogate.likelihood import Likelihood

LARGEST_LOG = 300.0
"""The square of the exponential of this is still finite."""


def bounded_exp(values: Floats) -> Floats:
    """The exponential, which neither overflows nor reaches zero."""
    return np.exp(np.clip(values, -LARGEST_LOG, LARGEST_LOG))


class Law:
    """The responses of n rows under D draws. Each method takes the linear predictor `eta`, (D, n).

    A row of weight w stands for w identical ones, and the law is that of one of them.

    Attributes:
        observed: (n,): the successes, the counts, or 1 for an event.
    """

    observed: Floats

    def expected(self, eta: Floats) -> Floats:
        """The mean of `observed`."""
        raise NotImplementedError

    def log_mass(self, eta: Floats) -> Floats:
        """The log probability of what was observed."""
        raise NotImplementedError

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        """The slope of `log_mass`, and minus its curvature."""
        raise NotImplementedError

    def tails(self, eta: Floats) -> tuple[Floats, Floats]:
        """The probabilities of less than what was observed, and of more."""
        raise NotImplementedError

    def sample(self, eta: Floats, rng: np.random.Generator) -> dict[str, Floats]:
        """New responses: each of their parts, (D, n), by name."""
        raise NotImplementedError


class CountLaw(Law):
    """A law on the whole numbers, for which a prediction has limits."""

    def variance(self, eta: Floats) -> Floats:
        """That of a count."""
        raise NotImplementedError

    def at_most(self, counts: Floats, eta: Floats) -> Floats:
        """The distribution function, at counts that are not negative."""
        raise NotImplementedError

    def above(self, counts: Floats, eta: Floats) -> Floats:
        """One less that, without the rounding."""
        raise NotImplementedError

    def tails(self, eta: Floats) -> tuple[Floats, Floats]:
        y = self.observed
        return self.at_most(np.maximum(y - 1, 0), eta) * (y > 0), self.above(y, eta)


class FittedRows(NamedTuple):
    """The fitted rows, for a family whose law on any row depends on them all."""

    rows: Rows
    predictor: Callable[[Ints], Floats]
    """From some draws to the rows' linear predictor, (draws, n)."""
    rng: np.random.Generator | None
    """Draws what the posterior does not keep, such as a baseline hazard. Without it, that is at its mean."""


def frequencies(rows: Rows) -> Floats:
    """(n,): how many identical rows each stands for."""
    return np.ones(len(rows)) if rows.weights is None else rows.weights


class Link:
    """What a family with a link function must say. `LinkFamily` derives all else from it."""

    name: ClassVar[str]
    ratio: ClassVar[str]
    """What the exponential of a coefficient is a ratio of."""
    estimates: ClassVar[str]
    """What `mean` gives."""

    def level(self, rows: Rows) -> float:
        """Roughly the mean of the linear predictor, at which the chains start."""
        raise NotImplementedError

    def likelihood(self, rows: Rows, known: Floats) -> Likelihood:
        """That of the fitted rows, as a chain holds it. `known` is the fixed part of the linear predictor."""
        raise NotImplementedError

    def with_parameters(self, free: Floats) -> Self:
        """With the draws of its likelihood's free parameters, (D, any)."""
        return self

    def latent_variance(self, rows: Rows) -> float:
        """Of the noise on the scale of the link, against which `h2` measures a polygenic variance."""
        raise NotImplementedError

    def mean(self, eta: Floats, variance: Floats | float = 0.0) -> Floats:
        """What `predict` estimates, where the linear predictor is normal about `eta`. It rises with `eta`."""
        raise NotImplementedError

    def law(self, rows: Rows, draws: Ints, fitted: FittedRows | None) -> Law:
        """The law of these rows under some draws. Only a law that depends on the `fitted` rows is sure to get them."""
        raise NotImplementedError

    def working_regression(self, rows: Rows, draws: Ints, eta: Floats) -> Working:
        """From the mean derivatives under some draws, whose linear predictor is `eta`.

        One draw's own curvature would let a step explode where events are few.
        """
        slope, curvature = (part.mean(axis=0) for part in self.law(rows, draws, None).derivatives(eta))
        counts = frequencies(rows)
        weights = counts * curvature
        size = kish_size(curvature, counts)
        return Working(weights.__rmul__, weights, counts * slope + weights * eta.mean(axis=0), size)
