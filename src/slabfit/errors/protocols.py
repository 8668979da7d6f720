"""What an error model is: a frozen value, the noise that a chain updates, and the draws that it leaves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Protocol

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.core.setting import Draws, Piece, Setting
from slabfit.design.rows import Rows
from slabfit.errors.density import ErrorDensity
from slabfit.errors.variance import Variance
from slabfit.exceptions import InputError
from slabfit.sampler.protocols import Selection


class Filter(Protocol):
    """A linear map L along the rows that makes correlated errors independent. Arrays are (any, n)."""

    def whiten(self, values: Floats) -> Floats:
        """L v."""

    def transposed(self, values: Floats) -> Floats:
        """L'v."""

    def colour(self, values: Floats) -> Floats:
        """L^-1 v."""


class Reach(NamedTuple):
    """A filter's pattern: in `order`, the whitened value at place t depends on places `first[t]` to t."""

    order: Ints
    first: Ints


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
        log_det, offset = self.log_det + inner.log_det, inner.offset / self.scale
        return Precision(log_det, self.scale * inner.scale, inner.filter, inner.across, offset)

    def whiten(self, values: Floats) -> Floats:
        """Scale and filter each row of `values`, (any, n)."""
        scaled = values * self.scale
        return scaled if self.filter is None else self.filter.whiten(scaled)

    def apply(self, errors: Floats) -> Floats:
        """The whole precision times `errors`, (R, n)."""
        white = self.whiten(errors)
        if self.across is not None:
            white = (self.across * white).sum(axis=1)
        return (white if self.filter is None else self.filter.transposed(white)) * self.scale


class Regressors(NamedTuple):
    """Coefficient k multiplies `columns[source[k]]`, (n,), in the mean of `response[k]`."""

    columns: Floats
    source: Ints
    response: Ints


class Forecast(NamedTuple):
    """What related errors say of new ones: their conditional mean, and the share of their variance left."""

    mean: Floats
    share: Floats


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

    def centre(self, draws: Ints) -> Floats:
        """How far above the regression mean `density` is centred, broadcastable to (draws, R, n)."""
        return np.zeros((len(draws), 1, 1))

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

    def precision(self, rows: Rows) -> Callable[[Ints], Precision]:
        return lambda draws: Precision.independent(float(self.typical[draws].mean()) ** 2)


class Noise(Piece):
    """One factor of the errors, as a chain holds it."""

    reach: Reach | None = None
    """The pattern of its filter, if it has one."""
    factor: Variance | None = None
    """Its variance, if that is all there is to it."""
    constant: bool = False
    """Whether it has no parameter at all."""
    stateful: bool = False
    """Whether it has further state, which `update` moves. Only the last factor of a model may."""

    def evaluate(self, free: Floats) -> tuple[float, Precision]:
        """The log prior density of `free`, up to a constant, and the precision there."""
        raise NotImplementedError

    def update(self, errors: Floats, rng: np.random.Generator) -> None:
        """Update the further state, given the errors, (R, n), scaled by the earlier factors."""

    def linearised(self, errors: Floats) -> Precision | None:
        """Normal errors that match this density near `errors`, free of any latent draw. None if it is normal."""
        return None

    def holds(self, teamed: bool) -> bool:
        """Whether that state adapts to the coefficients enough to hold them in place, given any teams or none."""
        return False

    def loosen(self, errors: Floats, regressors: Regressors, selection: Selection, rng: np.random.Generator) -> None:
        """If so, move them with it integrated out, then draw it again. `errors` are those of the last `update`."""
        raise NotImplementedError

    def finish(self, draws: dict[str, np.ndarray]) -> NoiseDraws:
        """Turn the draws of `free` and of whatever `record` keeps into the user's units."""
        raise NotImplementedError


class ErrorModel:
    """What the user writes. Subclasses are frozen dataclasses."""

    role: ClassVar[Literal["independent", "correlation", "spline", "density"]]
    several_responses: ClassVar[bool] = False
    """Whether it can describe several responses."""
    any_family: ClassVar[bool] = False
    """Whether it describes a part of the linear predictor, and so goes with families that are not Gaussian."""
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
