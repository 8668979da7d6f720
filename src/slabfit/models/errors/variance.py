"""An error variance: known, or with a gamma or inverse gamma prior."""

import math

import numpy as np

from slabfit.base.arrays import Floats, Vector
from slabfit.jit.structs import Struct, lean
from slabfit.priors import Gamma, InverseGamma, require_prior
from slabfit.sampler.setting import Setting

VariancePrior = float | Gamma | InverseGamma | None

LEAST_SHAPE, MOST_SHAPE = 0.25, 2.0
"""The range of the default prior's shape."""
FLOOR = 1e-10
"""A learned variance stays above this share of the response's, so that an exact fit has a proper posterior."""


def require_variance(owner: object) -> None:
    """Refuse a `variance` field that is not a `VariancePrior`."""
    require_prior(owner, "variance", Gamma, InverseGamma, type(None), number=True)


def default_prior(setting: Setting, response: int = 0) -> Gamma:
    """In the user's units: a gamma whose mean is the variance that the named terms leave.

    A shape of a costs the posterior 2a degrees of freedom. With few columns that is too much for a few rows, so the
    prior is nearly flat in the log. Columns that can fit the response exactly keep the likelihood from vanishing
    with the variance, and then only the prior keeps a chain from settling there.
    """
    rows = setting.observed[response].sum()
    mean = (setting.noise_scale * setting.spread)[response] ** 2 * rows / max(rows - len(setting.design.named), 1)
    return default_gamma(float(setting.saturation[response]), float(mean))


def default_gamma(saturation: float, mean: float) -> Gamma:
    """`default_prior`, from its mean and a `Setting`'s saturation."""
    shape = max(MOST_SHAPE * saturation**3, LEAST_SHAPE)
    return Gamma(shape, shape / mean)


def kernel_form(prior: Gamma | InverseGamma, unit: float) -> tuple[float, float, float]:
    """Shape, rate and scale of v^(shape - 1) exp(-rate v - scale / v), where the user's value is v * unit."""
    if isinstance(prior, Gamma):
        return prior.shape, prior.rate * unit, 0.0
    return -prior.shape, 0.0, prior.scale / unit


class Variance(Struct):
    """One response's variance in the sampler's units. Its free parameter, if it is learned, is its log."""

    learned: bool
    first: float
    """Where it starts, or stays."""
    shape: float
    """With `rate` and `scale`, the prior as `kernel_form` gives it."""
    rate: float
    scale: float
    floor: float

    def __init__(self, prior: VariancePrior, setting: Setting, response: int = 0) -> None:
        given = default_prior(setting, response) if prior is None else prior
        self._set(given, float(setting.noise_scale[response]) ** 2, float(setting.spread[response]) ** 2)

    @classmethod
    def standardised(cls, prior: float | Gamma) -> "Variance":
        """That of a response whose own variance is 1."""
        variance = cls.__new__(cls)
        variance._set(prior, 1.0, 1.0)
        return variance

    def _set(self, prior: float | Gamma | InverseGamma, unit: float, typical: float) -> None:
        self.unit = unit
        self.floor = FLOOR * typical
        self.learned = isinstance(prior, Gamma | InverseGamma)
        if isinstance(prior, Gamma | InverseGamma):
            self.shape, self.rate, self.scale = kernel_form(prior, unit)
            self.first = typical / 2
            self.start = np.log([self.first])
        else:
            self.first = prior / unit
            self.start = np.zeros(0)

    @lean
    def value(self, free: Vector) -> float:
        """The variance at `free[0]`. A known one reads nothing."""
        return math.exp(free[0]) if self.learned else self.first

    @lean
    def log_prior(self, value: float) -> float:
        """The log prior density of log(value), or zero if it is known."""
        if not self.learned:
            return 0.0
        if value < self.floor:
            return -math.inf
        return self.shape * math.log(value) - self.rate * value - self.scale / value

    def finish(self, free: Floats) -> Floats:
        """Draws in the user's units, from draws of the free parameters, (D, any)."""
        return self.unit * (np.exp(free[:, 0]) if self.learned else np.full(len(free), self.first))
