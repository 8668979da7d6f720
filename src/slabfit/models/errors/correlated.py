"""What the error models with one variance and one correlation share."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from slabfit.base.arrays import Floats, Indices, Ints, Matrix, Vector
from slabfit.base.exceptions import InputError
from slabfit.data.design.rows import Rows
from slabfit.jit.compiler import lean_kernel
from slabfit.jit.kernels.special import sum_of_logs
from slabfit.jit.structs import Shared, Struct, lean, virtual
from slabfit.models.errors.protocols import ErrorModel, Noise, NoiseDraws, Precision
from slabfit.models.errors.timeline import step_in_days
from slabfit.models.errors.variance import Variance, VariancePrior, require_variance
from slabfit.priors import BoundaryDecay, Uniform, is_number
from slabfit.sampler.regression.filters import Filter, Reach
from slabfit.sampler.regression.system import System

RhoPrior = float | Uniform | BoundaryDecay | None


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


class Recursion(Filter):
    """A filter that visits the rows in `order`, and at place t predicts the value from those before it:

        prediction_t = keep_t * prediction_(t-1) + gain_t * value_(t-1).

    The whitened value is (value_t - prediction_t) * scale_t. `steps` holds keep, gain and scale, (3, n).
    """

    order: Shared[Indices]
    lags: Shared[Vector]
    """(n,): what the steps depend on, apart from rho."""
    steps: Matrix

    def __init__(self, order: Ints, lags: np.ndarray) -> None:
        self.order = order
        self.lags = lags
        self.steps = np.zeros((3, len(order)))

    @virtual
    def set(self, rho: float) -> None:
        """Fill in the steps."""
        raise NotImplementedError

    @lean
    def apply(self, values: Matrix) -> None:
        """Two at a time keep the processor busy while each waits on itself."""
        order = self.order
        steps = self.steps
        for k in range(0, len(values), 2):
            one = values[k]
            other = values[min(k + 1, len(values) - 1)]
            first = second = first_value = second_value = 0.0
            for t in range(len(order)):
                row = np.uint64(order[t])
                keep = steps[0, t]
                gain = steps[1, t]
                scale = steps[2, t]
                first = keep * first + gain * first_value
                second = keep * second + gain * second_value
                first_value = one[row]
                second_value = other[row]
                one[row] = (first_value - first) * scale
                other[row] = (second_value - second) * scale

    def transposed(self, values: Floats) -> Floats:
        result = np.array(values, float, order="C")
        _transpose(result, self.order, self.steps)
        return result

    def colour(self, values: Floats) -> Floats:
        result = np.array(values, float, order="C")
        _colour(result, self.order, self.steps)
        return result

    def precision(self, rho: float, variance: float) -> Precision:
        """The precision of errors with this correlation and this marginal variance."""
        own = copy.deepcopy(self)
        own.set(rho)
        log_dets = np.empty(len(own.order))
        log_dets[own.order] = np.log(own.steps[2] ** 2 / variance)
        return Precision(log_dets, variance**-0.5, own)


@lean_kernel
def _transpose(values: Floats, order: Ints, steps: Floats) -> None:
    for k in range(len(values)):
        to_prediction = to_value = 0.0
        for t in range(len(order) - 1, -1, -1):
            own = values[k, order[t]] * steps[2, t]
            values[k, order[t]] = own + to_value
            to_prediction -= own
            to_value = steps[1, t] * to_prediction
            to_prediction *= steps[0, t]


@lean_kernel
def _colour(values: Floats, order: Ints, steps: Floats) -> None:
    for k in range(len(values)):
        prediction = value = 0.0
        for t in range(len(order)):
            prediction = steps[0, t] * prediction + steps[1, t] * value
            value = values[k, order[t]] = prediction + values[k, order[t]] / steps[2, t]


class Rho(Struct):
    """A correlation within (low, high). Its free parameter, if it is learned, is its logit on that range."""

    learned: bool
    _low: float
    _width: float
    _decay: Shared[Vector]
    """The two powers of `BoundaryDecay`, if that is its prior."""

    def __init__(self, name: str, prior: RhoPrior, low: float, high: float, first: float = 0.0) -> None:
        self._decay = np.array([prior.c1, prior.c2] if isinstance(prior, BoundaryDecay) else [])
        self.learned = prior is None or isinstance(prior, Uniform | BoundaryDecay)
        valid = f"{name}: rho must lie between {low:.4g} and {high:g} for these data"
        if isinstance(prior, Uniform):
            if prior.low < low - 1e-12 or prior.high > high:
                raise InputError(f"{valid}, so it cannot be {prior}.")
            low = prior.low
            high = prior.high
        elif isinstance(prior, int | float | np.number):
            if not (low < prior < high or prior == 0):
                raise InputError(f"{valid}, not {prior}.")
            low = high = float(prior)
        self._low = low
        self._width = high - low
        share = min(max((first - low) / self._width, 0.2), 0.9999) if self.learned else 0.5
        self.start = np.array([math.log(share / (1 - share))] if self.learned else [])

    @lean
    def value(self, free: Vector) -> float:
        """Its value at `free[-1]`. A known one reads nothing."""
        return self._low + (self._width / (1 + math.exp(-min(max(free[-1], -25.0), 25.0))) if self.learned else 0.0)

    @lean
    def log_prior(self, free: Vector) -> float:
        """The log prior density of `free[-1]`, or zero if it is known."""
        if not self.learned or abs(free[-1]) >= 25:
            return -math.inf if self.learned else 0.0
        above = math.log(self._width / (1 + math.exp(-free[-1])))
        below = math.log(self._width / (1 + math.exp(free[-1])))
        decay = math.exp(min(-self._decay[0] * above - self._decay[1] * below, 600.0)) if len(self._decay) else 0.0
        return above + below - decay

    def finish(self, free: Floats) -> Floats:
        """Draws of rho, from draws of the free parameters, (D, any)."""
        return self._low + self._width * (expit(free[:, -1]) if self.learned else np.zeros(len(free)))


@dataclass(frozen=True)
class CorrelatedDraws(NoiseDraws):
    """The marginal variance and the correlation, (D,) each."""

    sigma2: Floats
    rho: Floats

    def recursion(self, rows: Rows) -> Recursion:
        """The recursion along `rows`."""
        raise NotImplementedError

    def nuisance(self) -> dict[str, Floats]:
        return {"sigma2": self.sigma2, "rho": self.rho}

    def variance(self, rows: Rows, draws: Ints) -> Floats:
        return self.sigma2[draws, None, None]

    def precision(self, rows: Rows) -> Callable[[Ints], Precision]:
        recursion = self.recursion(rows)
        return lambda draws: recursion.precision(self.rho[draws].mean(), self.sigma2[draws].mean())


class CorrelatedParts(NamedTuple):
    """The arguments of a `CorrelatedNoise`."""

    variance: Variance
    rho: Rho
    recursion: Recursion
    first: Ints
    draws: Callable[[Floats, Floats], NoiseDraws]
    notes: tuple[str, ...]


class CorrelatedNoise(Noise):
    """A variance and a correlation, both updated with the dense effects integrated out."""

    _variance: Shared[Variance]
    _rho: Shared[Rho]
    _recursion: Recursion

    def __init__(
        self, variance: Variance, rho: Rho, recursion: Recursion, first: Ints,
        draws: Callable[[Floats, Floats], NoiseDraws], notes: tuple[str, ...] = (),
    ) -> None:  # fmt: skip
        """`first` is as in the recursion's `Reach`."""
        self._variance = variance
        self._rho = rho
        self._recursion = recursion
        self._draws = draws
        self.filter = recursion
        self.reach = Reach(recursion.order, first)
        self.notes = notes
        self.start = np.concatenate((variance.start, rho.start))

    @lean
    def evaluate(self, free: Vector, system: System) -> float:
        return self.correlate(free, system)

    @lean
    def correlate(self, free: Vector, system: System) -> float:
        """`evaluate`, under normal innovations."""
        self._recursion.set(self._rho.value(free))
        variance = self._variance.value(free)
        scale = system.scale
        whitening = self._recursion.steps[2]
        largest = 0.0
        for i in range(len(scale)):
            scale[i] *= 1 / math.sqrt(variance)
            largest = max(largest, whitening[i])
        # An exact fit would otherwise slip under the variance's floor by taking rho to 1.
        if self._variance.learned and variance < self._variance.floor * largest**2:
            return -math.inf
        log_prior = self._variance.log_prior(variance) + self._rho.log_prior(free)
        return log_prior + sum_of_logs(whitening) - len(scale) * math.log(variance) / 2

    def finish(self, draws: dict[str, np.ndarray]) -> NoiseDraws:
        return self._draws(self._variance.finish(draws["free"]), self._rho.finish(draws["free"]))


def run_starts(linked: np.ndarray) -> Ints:
    """For each place, where its run began, given whether each is linked to the one before it."""
    return np.maximum.accumulate(np.where(linked, 0, np.arange(len(linked))))
