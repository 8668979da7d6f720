"""What the error models with one variance and one correlation share."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from slabfit.arrays import Floats, Ints
from slabfit.design.rows import Rows
from slabfit.errors.protocols import ErrorModel, Noise, NoiseDraws, Precision, Reach
from slabfit.errors.timeline import step_in_days
from slabfit.errors.variance import Variance, VariancePrior, require_variance
from slabfit.exceptions import InputError
from slabfit.kernels.filters import colour_series, series_log_dets, whiten_series, whiten_series_transposed
from slabfit.priors import BoundaryDecay, Uniform, is_number

RhoPrior = float | Uniform | BoundaryDecay | None
Steps = Callable[[float], Floats]
"""From rho to a recursion's keep, gain and scale, (3, n), as `kernels.filters` defines them."""


def require_fields(model: Any) -> None:
    """Refuse a `rho` or a `variance` of the wrong kind."""
    require_variance(model)
    if not (model.rho is None or is_number(model.rho) or isinstance(model.rho, Uniform | BoundaryDecay)):
        raise InputError(
            f"{type(model).__name__}: rho must be a number, Uniform(...) or BoundaryDecay(...), not {model.rho!r}."
        )


@dataclass(frozen=True)
class Serial(ErrorModel):
    """The arguments of a correlation along time."""

    time: str | None = None
    by: str | None = None
    rho: RhoPrior = None
    step: Any = None
    variance: VariancePrior = None

    role = "correlation"

    def __post_init__(self) -> None:
        require_fields(self)
        object.__setattr__(self, "step", step_in_days(self.step))


class Recursion(NamedTuple):
    """A filter that predicts each row from those before it in its group."""

    order: Ints
    steps: Floats

    def whiten(self, values: Floats) -> Floats:
        return whiten_series(np.ascontiguousarray(values), self.order, self.steps)

    def transposed(self, values: Floats) -> Floats:
        return whiten_series_transposed(np.ascontiguousarray(values), self.order, self.steps)

    def colour(self, values: Floats) -> Floats:
        return colour_series(np.ascontiguousarray(values), self.order, self.steps)

    def precision(self, variance: float) -> Precision:
        """The precision of errors with this correlation and this marginal variance."""
        return Precision(series_log_dets(self.order, self.steps, variance), variance**-0.5, self)


class Rho:
    """A correlation within (low, high). Its free parameter, if it is learned, is its logit on that range."""

    def __init__(self, name: str, prior: RhoPrior, low: float, high: float, first: float = 0.0) -> None:
        self._decay = prior if isinstance(prior, BoundaryDecay) else None
        self.learned = prior is None or isinstance(prior, Uniform | BoundaryDecay)
        valid = f"{name}: rho must lie between {low:.4g} and {high:g} for these data"
        if isinstance(prior, Uniform):
            if prior.low < low - 1e-12 or prior.high > high:
                raise InputError(f"{valid}, so it cannot be {prior}.")
            low, high = prior.low, prior.high
        elif isinstance(prior, int | float | np.number):
            if not (low < prior < high or prior == 0):
                raise InputError(f"{valid}, not {prior}.")
            low = high = float(prior)
        self._low, self._width = low, high - low
        share = min(max((first - low) / self._width, 0.2), 0.9999) if self.learned else 0.5
        self.start = np.array([math.log(share / (1 - share))] * self.learned)

    def evaluate(self, free: Floats) -> tuple[float, float]:
        """The log prior density of `free[-1]` and rho there; a known rho reads nothing."""
        if not self.learned:
            return 0.0, self._low
        logit = min(max(float(free[-1]), -25.0), 25.0)
        above, below = self._width / (1 + math.exp(-logit)), self._width / (1 + math.exp(logit))
        log_prior = math.log(above * below) if abs(logit) < 25 else -math.inf
        if self._decay is not None:
            log_prior -= math.exp(min(-self._decay.c1 * math.log(above) - self._decay.c2 * math.log(below), 600))
        return log_prior, self._low + above

    def finish(self, free: Floats) -> Floats:
        """Draws of rho, from draws of the free parameters, (D, any)."""
        return self._low + self._width * (expit(free[:, -1]) if self.learned else np.zeros(len(free)))


@dataclass(frozen=True)
class CorrelatedDraws(NoiseDraws):
    """The marginal variance and the correlation, (D,) each."""

    sigma2: Floats
    rho: Floats

    def recursion(self, rows: Rows) -> tuple[Ints, Steps]:
        """The order in which to visit `rows`, and the recursion along it."""
        raise NotImplementedError

    def nuisance(self) -> dict[str, Floats]:
        return {"sigma2": self.sigma2, "rho": self.rho}

    def variance(self, rows: Rows, draws: Ints) -> Floats:
        return self.sigma2[draws, None, None]

    def precision(self, rows: Rows) -> Callable[[Ints], Precision]:
        order, steps = self.recursion(rows)
        return lambda draws: Recursion(order, steps(self.rho[draws].mean())).precision(self.sigma2[draws].mean())


class CorrelatedNoise(Noise):
    """A variance and a correlation, both updated with the dense effects integrated out."""

    def __init__(
        self,
        variance: Variance,
        rho: Rho,
        reach: Reach,
        steps: Steps,
        draws: Callable[[Floats, Floats], NoiseDraws],
        notes: tuple[str, ...] = (),
    ) -> None:
        self._variance, self._rho, self._order, self._steps, self._draws = (
            variance,
            rho,
            reach.order,
            steps,
            draws,
        )
        self.reach, self.notes = reach, notes
        self.start = np.concatenate((variance.start, rho.start))

    def evaluate(self, free: Floats) -> tuple[float, Precision]:
        (variance_prior, variance), (rho_prior, rho) = self._variance.evaluate(free), self._rho.evaluate(free)
        steps = self._steps(rho)
        # An exact fit would otherwise slip under the variance's floor by taking rho to 1.
        if self._variance.learned and variance < self._variance.floor * steps[2, steps[2].argmax()] ** 2:
            variance_prior = -math.inf
        return variance_prior + rho_prior, Recursion(self._order, steps).precision(variance)

    def finish(self, draws: dict[str, np.ndarray]) -> NoiseDraws:
        return self._draws(self._variance.finish(draws["free"]), self._rho.finish(draws["free"]))


def run_starts(linked: np.ndarray) -> Ints:
    """For each place, where its run began, given whether each is linked to the one before it."""
    return np.maximum.accumulate(np.where(linked, 0, np.arange(len(linked))))
