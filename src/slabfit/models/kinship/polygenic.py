"""The polygenic values of `Kinship`: a term of the results, which the sampler integrates out on rotated rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from slabfit.base.arrays import Floats, Ints, Matrix, Vector
from slabfit.data.design.rows import Rows
from slabfit.jit.kernels.special import sum_of_logs
from slabfit.jit.structs import Shared, lean
from slabfit.models.errors.protocols import Noise
from slabfit.models.errors.variance import Variance
from slabfit.models.kinship.model import Kinship
from slabfit.models.kinship.rotated import Rotation
from slabfit.models.terms.protocols import TermDraws, Unknown
from slabfit.sampler import constants
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.regression.mixed import MixedModel
from slabfit.sampler.regression.parameters import FARTHEST
from slabfit.sampler.regression.system import System
from slabfit.sampler.setting import Setting
from slabfit.sampler.slices import slice_step


@dataclass(frozen=True)
class PolygenicDraws(TermDraws):
    """`effects`, (D, r), multiply the rows' loadings, and have the prior `variance`, (D,).

    `residual`, (D,), is the variance of the independent errors, at the mean weight or on a family's latent scale.
    """

    effects: np.ndarray
    variance: Floats
    residual: Floats

    def nuisance(self) -> dict[str, Floats]:
        return {"sigma2": (total := self.variance + self.residual), "h2": self.variance / total}

    def without_samples(self) -> Self:
        return replace(self, effects=self.effects[:, :0])

    def mean(self, rows: Rows, draws: Ints) -> Floats:
        assert rows.kin is not None
        return (self.effects[draws].astype(np.float64) @ rows.kin.loadings[rows.kin.sample].T)[:, None]

    def products(self, rows: Rows, vectors: Floats, response: int, count: int) -> Floats:
        assert rows.kin is not None
        return self.effects @ (vectors @ rows.kin.loadings[rows.kin.sample]).T

    def loadings(self, rows: Rows, response: int) -> np.ndarray:
        assert rows.kin is not None
        return rows.kin.loadings[rows.kin.sample] * math.sqrt(np.median(self.variance))

    def unknown(self, rows: Rows, draws: Ints) -> Unknown | None:
        assert rows.kin is not None
        if not (left := rows.kin.leftover[rows.kin.sample]).any():
            return None
        return Unknown(np.sqrt(np.outer(self.variance[draws], left))[:, None, :, None], rows.kin.sample)


class Polygenic(Noise):
    """On rotated rows, the errors have the variances `polygenic * values + residual`, and `residual` beyond those.

    Where it is `whole`, its free parameters are the log of `residual`, unless sigma2 is known, and the logit of h2,
    which is uniform. With many rows the data fix `residual` whatever h2 is, as they do not sigma2. Otherwise `residual`
    is set from outside, and its one free parameter is the log of the polygenic variance.
    """

    stateful = True
    whole: bool
    polygenic: float
    residual: float
    _values: Shared[Vector]
    _rows: int
    _prior: Shared[Variance]
    _reference: float
    """Unless it is zero: `polygenic / (polygenic + reference)` is uniform, in place of the prior."""

    def __init__(self, model: Kinship, setting: Setting, rotation: Rotation, reference: float | None) -> None:
        """`reference` is a typical residual variance, or None where this is the whole of the errors."""
        self._prior = Variance(model.variance, replace(setting, weight_unit=1.0))
        self._values = rotation.values
        self._rows = setting.y.shape[1]
        self._to_effects = rotation.to_effects
        self.whole = reference is None
        self.kept = np.zeros(len(rotation.values))
        self.residual = reference or 1.0
        self.reference = reference
        self._reference = 0.0 if reference is None or model.variance is not None else reference
        self.start = np.log([self._reference / 2]) if self._reference else self._prior.start
        self.start = np.append(self.start, [0.0] * self.whole)
        self.notes = setting.design.kinship.notes if setting.design.kinship else ()

    @lean
    def log_prior(self, variance: float) -> float:
        """Of the log of the polygenic variance, unless this is whole."""
        if self._reference:
            return math.log(variance) - 2 * math.log(variance + self._reference)
        return self._prior.log_prior(variance)

    @lean
    def evaluate(self, free: Vector, system: System) -> float:
        given = self._prior.value(free)
        total = self.log_prior(given)
        self.polygenic = given
        if self.whole:
            odds = math.exp(free[len(free) - 1])
            given *= 1 + odds * self._prior.learned
            self.polygenic = given * odds / (1 + odds)
            self.residual = given / (1 + odds)
            total = self._prior.log_prior(given) + math.log(odds) - 2 * math.log1p(odds)
            if self.residual < self._prior.floor:
                return -math.inf
        scale = system.scale
        values = self._values
        polygenic = self.polygenic
        residual = self.residual
        for j in range(len(values)):
            scale[j] = 1 / math.sqrt(polygenic * values[j] + residual)
        for j in range(len(values), len(scale)):
            scale[j] = 1 / math.sqrt(residual)
        return total + sum_of_logs(scale[: len(values)]) - (self._rows - len(values)) * math.log(residual) / 2

    @lean
    def update(self, errors: Matrix, rng: np.random.Generator) -> None:
        """Draw the effects, of which the jth adds `sqrt(values[j])` times itself to the jth rotated row."""
        effects = self.kept
        values = self._values
        own = errors[0]
        for j in range(len(values)):
            variance = 1 / (1 / self.polygenic + values[j] / self.residual)
            mean = variance * math.sqrt(values[j]) * own[j] / self.residual
            effects[j] = mean + math.sqrt(variance) * rng.standard_normal()

    def conditional(self, errors: Floats) -> tuple[Floats, Floats]:
        """The means and the standard deviations with which `update` draws them."""
        values = self._values
        variance = 1 / (1 / self.polygenic + values / self.residual)
        return variance * np.sqrt(values) * errors[: len(values)] / self.residual, np.sqrt(variance)

    def stretch(self, model: MixedModel, log_likelihood: Callable[[float], float], rng: np.random.Generator) -> float:
        """Multiply the effects by a factor, which it returns, and their variance, the model's last parameter, in step.

        Padding makes the data seem to fix effects of which they say little, and those hold their variance in place.
        `log_likelihood` takes the factor less one.
        """
        start = model.free[-1]

        def log_density(x: float) -> float:
            if not abs(x) < FARTHEST:
                return -math.inf
            return self.log_prior(math.exp(x)) + log_likelihood(math.expm1((x - start) / 2))

        model.free[-1] = slice_step(log_density, start, constants.STRETCH, rng)
        model.changed()
        factor = math.exp((model.free[-1] - start) / 2)
        self.kept = self.kept * factor
        return factor

    def add_to(self, rotated: Floats) -> None:
        """Add the polygenic values, as last drawn."""
        rotated[: len(self.kept)] += np.sqrt(self._values) * self.kept

    def variances(self, free: Floats) -> tuple[Floats, Floats]:
        """The polygenic variance and, if it is whole, the residual one, from draws of the free parameters."""
        given = self._prior.finish(free) / self._prior.unit
        if not self.whole:
            return given, np.full(len(given), self.reference)
        residual = given if self._prior.learned else given * expit(-free[:, -1])
        return residual * np.exp(free[:, -1]), residual

    def finish(self, draws: Record) -> PolygenicDraws:  # ty: ignore[incompatible-method-override]
        """`residual` is left to whoever knows the other errors."""
        effects = draws["kept"].astype(np.float32)
        unit = self._prior.unit
        if self._to_effects is not None:
            effects = effects @ self._to_effects.T.astype(np.float32)
        polygenic, residual = self.variances(draws["free"])
        return PolygenicDraws(effects * np.float32(math.sqrt(unit)), unit * polygenic, unit * residual)
