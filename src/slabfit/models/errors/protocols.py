"""What an error model is: a frozen value, the noise that a chain updates, and the draws that it leaves."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from slabfit.base.arrays import Floats, Ints, Matrix, Vector
from slabfit.base.exceptions import InputError
from slabfit.data.design.rows import Rows
from slabfit.jit.kernels.special import sum_of_logs
from slabfit.jit.structs import lean, virtual
from slabfit.models.errors.density import ErrorDensity, OwnShape
from slabfit.models.errors.variance import Variance
from slabfit.sampler.engine.loop import Move
from slabfit.sampler.moves.schedule import Collapsed
from slabfit.sampler.regression.filters import Filter, Reach
from slabfit.sampler.regression.mixed import MixedModel, Piece
from slabfit.sampler.regression.system import System
from slabfit.sampler.setting import Draws, Setting
from slabfit.sampler.surrogate.likelihood import Likelihood


class Precision(NamedTuple):
    """The errors, less `offset`, times `scale`, through `filter`, have precision `across` in each row."""

    log_det: Floats | float
    """Each row's part in the log determinant of the whole precision."""
    scale: Floats | float = 1.0
    filter: Filter | None = None
    across: Floats | None = None
    """(R, R, n), or (R, R, 1) if it is the same in every row. Zero for an empty cell. None for one response."""
    offset: Floats | float = 0.0

    @classmethod
    def independent(cls, variance: Floats | float, offset: Floats | float = 0.0) -> "Precision":
        """Independent errors with these variances."""
        precision = 1 / variance
        return cls(np.log(precision), precision**0.5, offset=offset)

    def then(self, inner: "Precision") -> "Precision":
        """This precision, which may only scale, applied before another."""
        log_det = self.log_det + inner.log_det
        offset = inner.offset / self.scale
        return Precision(log_det, self.scale * inner.scale, inner.filter, inner.across, offset)

    def whiten(self, values: Floats) -> Floats:
        """Scale and filter each row of `values`, (any, n)."""
        scaled = values * self.scale
        return scaled if self.filter is None else self.filter.whiten(scaled)

    def transposed(self, white: Floats) -> Floats:
        """The transpose of `whiten`."""
        return (white if self.filter is None else self.filter.transposed(white)) * self.scale


class Forecast(NamedTuple):
    """What related errors say of new ones: their conditional mean, and the share of their variance left."""

    mean: Floats
    share: Floats


@dataclass(frozen=True)
class NoiseDraws(Draws):
    """The posterior of one factor of the errors. `draws` arguments pick some of the D draws by number."""

    def variance(self, rows: Rows, draws: Ints) -> Floats:
        """This factor of each cell's variance, broadcastable to (draws, R, n)."""
        return np.ones((1, 1, 1))

    def precision(self, rows: Rows) -> Callable[[Ints], Precision]:
        """A function from some draws to this factor's precision on `rows`, at their mean parameters.

        Cells that are empty in `rows.y` count as missing.
        """
        raise NotImplementedError

    @property
    def density(self) -> ErrorDensity | None:
        """The errors' law, once divided by the root of the other factors' variance, unless it is normal."""
        return None

    @property
    def independent_law(self) -> "DensityDraws | None":
        """The same law at the errors' own scale, for showing it."""
        return None

    def typical_variance(self, draws: Ints) -> float:
        """The square of the scale of `density`, by which `precision` divides too."""
        return 1.0

    def centre(self, draws: Ints) -> Floats:
        """How far above the regression mean `density` is centred in the average row, (draws, 1, 1)."""
        return np.zeros((len(draws), 1, 1))

    def centres(self, rows: Rows, draws: Ints) -> Floats:
        """The same in each of some rows, broadcastable to (draws, R, n)."""
        return self.centre(draws)

    @property
    def own_shape(self) -> OwnShape | None:
        """What a new observation's limits follow, where `density` is known to lack the errors' skew."""
        return None

    def across(self, draws: Ints) -> Floats | None:
        """The covariance of a row's responses, (draws, R, R), if they are correlated."""
        return None

    def forecast(self, training: Rows, past: Callable[[], Floats], rows: Rows, draws: Ints) -> Forecast | None:
        """Condition new errors on the training rows' errors, or None where they are unrelated.

        `past()` gives those, (draws, R, training rows), divided by the root of the earlier factors' variance,
        as is the mean returned. No row is conditioned on any other new row.
        """
        return None


@dataclass(frozen=True)
class DensityDraws(NoiseDraws):
    """Independent errors from `law`. Their whitened form is divided by `typical`, a robust standard deviation."""

    law: ErrorDensity
    typical: Floats

    @property
    def density(self) -> ErrorDensity:
        return self.law

    @property
    def independent_law(self) -> "DensityDraws":
        return self

    def typical_variance(self, draws: Ints) -> float:
        return float(self.typical[draws].mean()) ** 2

    def precision(self, rows: Rows) -> Callable[[Ints], Precision]:
        return lambda draws: Precision.independent(self.typical_variance(draws))


@dataclass(frozen=True)
class ErrorDraws:
    """The errors of a posterior: those of `law`, times each of `scales`."""

    scales: tuple[NoiseDraws, ...]
    """Any known weights, then any variance spline."""
    law: NoiseDraws

    @property
    def factors(self) -> tuple[NoiseDraws, ...]:
        """All of them, outermost first."""
        return (*self.scales, self.law)

    def scale_variance(self, rows: Rows, draws: Ints) -> Floats:
        """What `scales` multiply each cell's variance by, broadcastable to (draws, R, n)."""
        return reduce(np.multiply, (factor.variance(rows, draws) for factor in self.scales), np.ones((1, 1, 1)))

    def variance(self, rows: Rows, draws: Ints) -> Floats:
        """Each cell's, likewise."""
        return self.scale_variance(rows, draws) * self.law.variance(rows, draws)

    def precision(self, rows: Rows) -> Callable[[Ints], Precision]:
        """From some draws to the errors' whole precision at their mean parameters."""
        factors = [factor.precision(rows) for factor in self.factors]
        return lambda draws: reduce(Precision.then, (factor(draws) for factor in factors))


NO_ERRORS = ErrorDraws((), NoiseDraws())
"""Of an observation that is not its mean plus an error."""


class Noise(Piece):
    """One factor of the errors, as a chain holds it. Its `evaluate` multiplies the system's `scale`."""

    filter: Filter | None = None
    reach: Reach | None = None
    """Its filter, if it has one, and that filter's pattern."""
    factor: Variance | None = None
    """Its variance, if that is all there is to it."""
    constant = False
    """Whether it has no parameter at all."""
    stateful = False
    """Whether it has further state, which `update` moves. What follows is only for the last factor of a model."""
    collapsed: type[Collapsed] | None = None
    """A move of the candidates with that state summed out."""

    @virtual
    def update(self, errors: Matrix, rng: np.random.Generator) -> None:
        """Update the further state, given the errors, (R, n), scaled by the earlier factors."""
        raise NotImplementedError

    def moves(self, model: MixedModel, usual: list[Move]) -> list[Move]:
        """The rest of a block, where `usual` moves the free parameters and draws the effects."""
        return [*usual, _Update(model, self)] if self.stateful else usual

    def linearised(self, errors: Floats) -> "RowNoise | None":
        """Normal errors that match this density near `errors`, free of any latent draw. None if it is normal."""
        return None

    def finish(self, draws: dict[str, np.ndarray]) -> NoiseDraws:
        """Turn the draws of `free` and of `kept`, each (D, any), into the user's units."""
        raise NotImplementedError


class RowNoise(Noise):
    """Independent errors: row i's has the mean `offset[i]` and the standard deviation `1 / scale[i]`."""

    scale: Vector
    offset: Vector

    def __init__(self, scale: Floats, offset: Floats | None = None) -> None:
        self.scale = scale
        self.offset = np.zeros(len(scale)) if offset is None else offset

    @lean
    def evaluate(self, free: Vector, system: System) -> float:
        scale = system.scale
        offset = system.offset
        own_scale = self.scale
        own_offset = self.offset
        for i in range(len(scale)):
            offset[i] += own_offset[i] / scale[i]
            scale[i] *= own_scale[i]
        return sum_of_logs(own_scale)


class _Update(Move):
    model: MixedModel
    noise: Noise

    def __init__(self, model: MixedModel, noise: Noise) -> None:
        self.model = model
        self.noise = noise

    @lean
    def step(self, rng: np.random.Generator) -> None:
        self.model.find_errors()
        self.noise.update(self.model.errors, rng)
        self.model.changed()


class ErrorModel:
    """What the user writes. Subclasses are frozen dataclasses."""

    role: ClassVar[Literal["independent", "correlation", "spline", "density", "kinship"]]
    several_responses: ClassVar[bool] = False
    """Whether it can describe several responses."""
    any_family: ClassVar[bool] = False
    """Whether it describes a part of the linear predictor, and so goes with families that are not Gaussian."""
    takes_student: ClassVar[bool] = False
    """Whether, as a correlation, its innovations can be those of `StudentT`."""
    spans_intercept: ClassVar[bool] = False
    """Whether a random intercept on its groups would add nothing to it."""

    @property
    def groups(self) -> str | None:
        """The column whose groups are independent of each other, if there is one."""
        return getattr(self, "by", None)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of the table that it reads."""
        named = {field: getattr(self, field, None) for field in ("time", "position", "z", "by")}
        for field, name in named.items():
            if name is not None and not isinstance(name, str):
                raise InputError(f"{type(self).__name__}: {field} must be a column's name, not {name!r}.")
        return tuple(name for name in named.values() if name is not None)

    def bind(self, setting: Setting, alone: bool) -> Noise:
        """The noise for this design. `alone` says that no other error model accompanies it."""
        raise NotImplementedError

    def likelihood(self, setting: Setting) -> Likelihood | None:
        """That of one response, if the errors are independent, not normal, and can be left to a surrogate."""
        return None
