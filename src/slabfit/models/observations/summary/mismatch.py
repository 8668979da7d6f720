"""The covariance V of one study's z-scores about their sparse effects, as a function of the correlations R.

Each law here has the background's `tau^2 R^2` in it, so V is diagonal in R's eigenvectors for every value of its
parameters, and one evaluation takes a pass over the eigenvalues.
"""

import math
from dataclasses import dataclass

import numpy as np

from slabfit.base.arrays import Floats, Vector
from slabfit.data.design.spectrum import Spectrum
from slabfit.jit.compiler import lean_kernel
from slabfit.jit.kernels.special import sum_of_logs
from slabfit.jit.structs import Shared, Struct, lean, virtual
from slabfit.models.errors.variance import Variance

USUAL_PANEL = 500.0
PANEL_SD, SMALL_PANEL_SD = 2.0, 0.7
"""The log of the panel's effective size is normal about that of its real size, or else of the usual one. Below the
smaller of the two it falls off faster, or among few variants a large inflation would pass for the weaker effects."""
MEAN_NOISE = 0.1
"""Of the exponential priors on g and on c."""
MOST_SHRINKAGE = 0.01
"""It tells apart variants that the panel cannot. With more, effects that cancel can fit the panel's errors."""
LEAST_RESIDUAL = 0.05
"""The share of the trait's variance that a locus is taken to leave, at least."""
TAU_SHAPE, MEAN_TAU, USUAL_SHARE = 0.5, 0.08, 0.05
"""The prior on tau is a gamma with much of its mass near zero. Its mean is below the second number, so that among few
variants a background cannot pass for a finding, and below that at which it has the third share of the variance."""


@dataclass(frozen=True)
class Mismatch:
    """The posterior medians of m, s, g, c - s and a."""

    panel: float
    shrinkage: float
    bulge: float
    noise: float
    inflation: float

    def variance(self, levels: Floats) -> Floats:
        """The eigenvalues of V without the background, from those of R."""
        return self.inflation * (levels + self.bulge * np.sqrt(levels) + self.shrinkage + self.noise)


def inflation_of(signal: float, n: float, panel: float) -> float:
    """a, where b'Rb is the `signal`. A panel gets each correlation slightly wrong, and an effect multiplies that."""
    return max(1 - signal / n, LEAST_RESIDUAL) + signal / panel


@lean_kernel
def _log_exponential(log_value: float, mean: float) -> float:
    """The log density of the log of an exponential variable."""
    return log_value - math.log(mean) - math.exp(log_value) / mean


class ScoreNoise(Struct):
    """A law for V. `free` are its parameters, without constraints, and `start` their first values."""

    precision: Vector
    """(k + 1,): the eigenvalues of V^-1, at a spectrum's `levels`."""
    leftover: float
    """What the log likelihood's quadratic form has beside the z-scores."""
    shrinkage: float
    """s: an effect shows in the z-scores through (1 - s) R + s I, for a variant of average uniqueness."""
    start: Floats

    @virtual
    def evaluate(self, free: Vector) -> float:
        """Set the fields. Returns the log prior, less half the log determinant."""
        raise NotImplementedError

    def background(self, free: Floats) -> Floats:
        """(D,): tau^2, from draws of the parameters."""
        raise NotImplementedError

    def nuisance(self, free: Floats) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """The other parameters that the user sees, and those that must only converge."""
        raise NotImplementedError

    def mismatch(self, free: Floats) -> Mismatch | None:
        """None if the correlations are taken as the study's own."""
        return None


class KnownNoise(ScoreNoise):
    """V as a fit has found it."""

    def __init__(self, precision: Floats, shrinkage: float) -> None:
        self.precision = precision
        self.shrinkage = shrinkage
        self.start = np.zeros(0)

    @lean
    def evaluate(self, free: Vector) -> float:
        return 0.0


class PanelNoise(ScoreNoise):
    """V = a (R + g R^(1/2) + c I) + tau^2 R^2, where a = 1 - signal / n + signal / m for a panel of effective size m.

    A panel overrates correlations by about as much as c, so the shrinkage is a uniform share of c / (1 + c), up to
    `MOST_SHRINKAGE`.

    The free parameters are the logs of m, of a g, and of a times c's excess over its floor, since the data fix those
    products far better than their factors; the logit of that share; and the log of tau, if there is a background.
    """

    _values: Shared[Vector]
    _roots: Shared[Vector]
    _squares: Shared[Vector]
    _others: float
    _signal: float
    _residual: float
    _least: float
    _centre: float
    _largest: float
    _mean_tau: float

    def __init__(
        self, spectrum: Spectrum, squares: Floats | None, signal: float, n: float, panel: int | None, least: float
    ) -> None:
        """`squares` are the eigenvalues that tau^2 multiplies, or None for no background. `signal` is the square of the
        strongest z-score, `panel` the most that m can be, and `least` the floor of c."""
        self._values = spectrum.values
        self._roots = np.sqrt(spectrum.values)
        self._squares = np.zeros(len(spectrum.values)) if squares is None else squares
        self._others = spectrum.counts[-1]
        self._signal = signal
        self._residual = inflation_of(signal, n, math.inf)
        self._least = least
        self._centre = math.log(panel or USUAL_PANEL)
        self._largest = math.inf if panel is None else self._centre
        self._mean_tau = (MEAN_TAU**-2 + len(spectrum.vectors) / (USUAL_SHARE * n)) ** -0.5
        self.precision = np.zeros(len(spectrum.levels))
        usual = math.log(MEAN_NOISE / 5 * (1 + signal / math.exp(self._centre)))
        self.start = np.array([self._centre - 0.1, usual, usual, 0.0])
        if squares is not None:
            self.start = np.append(self.start, math.log(self._mean_tau / 5))

    @lean
    def log_prior(self, free: Vector, inflation: float) -> float:
        if free[0] > self._largest:
            return -math.inf
        small = min(free[0] - min(self._centre, math.log(USUAL_PANEL)), 0.0)
        total = -(((free[0] - self._centre) / PANEL_SD) ** 2 + (small / SMALL_PANEL_SD) ** 2) / 2
        total += _log_exponential(free[1], MEAN_NOISE * inflation) + _log_exponential(free[2], MEAN_NOISE * inflation)
        total += free[3] - 2 * math.log1p(math.exp(free[3]))
        if len(free) > 4:
            total += TAU_SHAPE * _log_exponential(free[4], self._mean_tau)
        return total

    @lean
    def evaluate(self, free: Vector) -> float:
        inflation = self._residual + self._signal * math.exp(-free[0])
        bulge = math.exp(free[1])
        own = inflation * self._least + math.exp(free[2])
        self.shrinkage = min(own / (inflation + own), MOST_SHRINKAGE) / (1 + math.exp(-free[3]))
        background = math.exp(2 * free[4]) if len(free) > 4 else 0.0
        precision = self.precision
        values = self._values
        roots = self._roots
        squares = self._squares
        k = len(values)
        for i in range(k):
            precision[i] = 1 / (inflation * values[i] + bulge * roots[i] + own + background * squares[i])
        precision[k] = 1 / own if self._others else 0.0
        return self.log_prior(free, inflation) + (sum_of_logs(precision[:k]) - self._others * math.log(own)) / 2

    def background(self, free: Floats) -> Floats:
        return np.exp(2 * free[:, 4]) if free.shape[1] > 4 else np.zeros(len(free))

    def nuisance(self, free: Floats) -> tuple[dict[str, Floats], dict[str, Floats]]:
        inflation = self._residual + self._signal * np.exp(-free[:, 0])
        return {}, {
            "the panel's inflation": inflation,
            "the panel's bulge": free[:, 1],
            "the panel's noise": free[:, 2],
        }

    def mismatch(self, free: Floats) -> Mismatch:
        panel, bulge, excess, odds = np.exp(free[:, :4]).T
        inflation = self._residual + self._signal / panel
        own = self._least + excess / inflation
        shrinkage = np.minimum(own / (1 + own), MOST_SHRINKAGE) * odds / (1 + odds)
        return Mismatch(*np.median([panel, shrinkage, bulge / inflation, own - shrinkage, inflation], axis=1).tolist())


class ExactNoise(ScoreNoise):
    """V = sigma2 (R + rounding I) + tau^2 R^2, and the rest of the trait's n - 1 degrees of freedom, which have sigma2.

    As for rows, the background's variance `tau^2 p / n` and sigma2 have a sum with the prior `total`, of which the
    background's share is uniform. The free parameters are the log of sigma2 and any logit of that share.
    """

    _values: Shared[Vector]
    _rounding: float
    _per_share: float
    _freedom: float
    _unexplained: float
    _total: Shared[Variance]

    def __init__(
        self, spectrum: Spectrum, z: Floats, n: float, rounding: float, total: Variance, background: bool
    ) -> None:
        self._values = spectrum.values
        self._rounding = rounding
        self._per_share = n / len(z)
        self._freedom = round(n) - 1 - len(spectrum.values)
        self._unexplained = max(n - float(spectrum.squares(z)[:-1] @ (1 / (spectrum.values + rounding))), 0.0)
        self._total = total
        self.precision = np.zeros(len(spectrum.levels))
        self.start = np.log([1.0, min((MEAN_TAU / 5) ** 2 / self._per_share, USUAL_SHARE)])[: 1 + background]

    @lean
    def evaluate(self, free: Vector) -> float:
        sigma2 = math.exp(free[0])
        odds = math.exp(free[1]) if len(free) > 1 else 0.0
        if sigma2 < self._total.floor:
            return -math.inf
        background = sigma2 * odds * self._per_share
        precision = self.precision
        values = self._values
        for i in range(len(values)):
            precision[i] = 1 / (sigma2 * (values[i] + self._rounding) + background * values[i] ** 2)
        self.leftover = self._unexplained / sigma2
        log_prior = self._total.log_prior(sigma2 * (1 + odds))
        if len(free) > 1:
            log_prior += free[1] - 2 * math.log1p(odds)
        return log_prior + (sum_of_logs(precision[: len(values)]) - self._freedom * free[0]) / 2

    def background(self, free: Floats) -> Floats:
        return np.exp(free[:, 0] + free[:, 1]) * self._per_share if free.shape[1] > 1 else np.zeros(len(free))

    def nuisance(self, free: Floats) -> tuple[dict[str, Floats], dict[str, Floats]]:
        return {"sigma2": np.exp(free[:, 0])}, {}
