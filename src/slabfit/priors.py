"""Priors, as small frozen values."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError


def is_number(value: Any) -> bool:
    """Whether a value is one finite real number."""
    return isinstance(value, (float, Real)) and not isinstance(value, bool) and math.isfinite(value)


def require_positive(owner: object, *names: str, optional: bool = False) -> None:
    """Refuse the fields of `owner` that are not positive numbers."""
    for name in names:
        value = getattr(owner, name)
        if not (optional and value is None) and not (is_number(value) and value > 0):
            raise InputError(f"{type(owner).__name__}: {name} must be a positive number, not {value!r}.")


def require_prior(owner: object, name: str, *kinds: type, number: bool = False) -> None:
    """Refuse a field that is not one of `kinds` or, if `number`, a positive number."""
    value = getattr(owner, name)
    if not isinstance(value, kinds) and not (number and is_number(value) and value > 0):
        allowed = ["a positive number"] * number
        allowed += ["None" if kind is type(None) else f"{kind.__name__}(...)" for kind in kinds]
        raise InputError(f"{type(owner).__name__}: {name} must be {' or '.join(allowed)}, not {value!r}.")


@dataclass(frozen=True)
class Gamma:
    """Density proportional to `x ** (shape - 1) * exp(-rate * x)`."""

    shape: float
    rate: float

    def __post_init__(self) -> None:
        require_positive(self, "shape", "rate")


@dataclass(frozen=True)
class InverseGamma:
    """Density proportional to `x ** (-shape - 1) * exp(-scale / x)`."""

    shape: float
    scale: float

    def __post_init__(self) -> None:
        require_positive(self, "shape", "scale")


@dataclass(frozen=True)
class InverseGaussian:
    """Density proportional to `x ** -1.5 * exp(-shape * (x - mean) ** 2 / (2 * mean ** 2 * x))`.

    Jeong and Ghosal's prior on each coefficient of a `VarianceSpline`.
    """

    mean: float
    shape: float

    def __post_init__(self) -> None:
        require_positive(self, "mean", "shape")


@dataclass(frozen=True)
class Gaussian:
    """A normal prior on each coefficient of a named term, in the units of the data."""

    mean: float = 0.0
    sd: float = 1.0

    def __post_init__(self) -> None:
        require_positive(self, "sd")
        if not is_number(self.mean):
            raise InputError(f"Gaussian: mean must be a finite number, not {self.mean!r}.")


@dataclass(frozen=True)
class InverseWishart:
    """Density proportional to `det(S) ** (-(df + k + 1) / 2) * exp(-trace(scale @ inv(S)) / 2)`.

    `scale` is a k x k matrix, or a number that multiplies the identity, in the units of the data.
    """

    df: float
    scale: Any = 1.0

    def __post_init__(self) -> None:
        require_positive(self, "df")
        if np.ndim(self.scale) == 0:
            require_positive(self, "scale")
            return
        try:
            matrix = np.array(self.scale, dtype=float)
            valid = matrix.ndim == 2 and np.allclose(matrix, matrix.T) and np.linalg.eigvalsh(matrix)[0] > 0
        except (TypeError, ValueError):
            valid = False
        if not valid:
            raise InputError("InverseWishart: scale must be a number or a symmetric positive definite matrix.")
        object.__setattr__(self, "scale", tuple(map(tuple, matrix.tolist())))

    def matrix(self, size: int) -> Floats:
        """The scale matrix for a covariance of `size` variables."""
        if self.df <= size - 1:
            raise InputError(f"InverseWishart: df must exceed {size - 1} for {size} variables.")
        matrix = self.scale * np.eye(size) if np.ndim(self.scale) == 0 else np.array(self.scale)
        if len(matrix) != size:
            raise InputError(f"InverseWishart: scale must be {size} x {size}, not of size {len(matrix)}.")
        return matrix


@dataclass(frozen=True)
class Uniform:
    """A flat prior on a correlation between `low` and `high`."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if not (is_number(self.low) and is_number(self.high) and self.low < self.high):
            raise InputError(f"Uniform: low must be a number below high, not {self.low!r}, {self.high!r}.")


@dataclass(frozen=True)
class BoundaryDecay:
    """Jeong and Ghosal's prior on a correlation: `exp(-1 / ((rho - low) ** c1 * (high - rho) ** c2))`.

    The range is theirs: (-1, 1) for `AR1`, (-1/2, 1/2) for `MA1` and (0, 1) for `CompoundSymmetry`.
    """

    c1: float = 1.0
    c2: float = 1.0

    def __post_init__(self) -> None:
        require_positive(self, "c1", "c2")


@dataclass(frozen=True)
class GraphPrior:
    """The joint prior on a graph and its precision matrix, for `Graphical`.

    Each edge is present with probability `edge`; its entry is then normal with standard deviation `sd`;
    each diagonal entry is exponential with rate `diagonal_rate`; and the graph and the matrix are rejected
    together unless the matrix is positive definite. `edge` defaults to `min(1/2, 3 / k)` for k variables.

    With `learn_scale`, that matrix describes the errors after each is divided by a scale of its own, whose
    square is `Gamma(2, 2)`. Without it, the matrix is the precision itself, in the units of the data.
    """

    edge: float | None = None
    sd: float = 1.0
    diagonal_rate: float = 0.5
    learn_scale: bool = True

    def __post_init__(self) -> None:
        require_positive(self, "sd", "diagonal_rate")
        _require_edge(self)


@dataclass(frozen=True)
class BoundedGraphPrior:
    """Jeong and Ghosal's prior on a graph and its precision matrix (their section 5.6), for `Graphical`.

    A graph with r of the M possible edges has a probability proportional to
    `edge ** r * (1 - edge) ** (M - r) * exp(-penalty * r * log(r))`. Given the graph, the edges' entries are flat and
    the diagonal entries exponential, truncated to the matrices whose eigenvalues lie between `low` and `high`. The
    matrix is the precision itself, in the units of the data.

    Attributes:
        low: The least eigenvalue (their 1 / L). No error's variance can exceed its inverse.
        high: The greatest (their L).
        edge: By default `min(1/2, 3 / k)` for k variables.
        penalty: The weight of the further penalty on the number of edges.
        diagonal_rate: The exponential's rate.
    """

    low: float = 0.01
    high: float = 100.0
    edge: float | None = None
    penalty: float = 1.0
    diagonal_rate: float = 0.5

    def __post_init__(self) -> None:
        require_positive(self, "low", "high", "penalty", "diagonal_rate")
        _require_edge(self)
        if self.low >= self.high:
            raise InputError(f"BoundedGraphPrior: low must be below high, not {self.low!r}, {self.high!r}.")

    def log_odds(self, k: int) -> Floats:
        """For each r: the log of the probability of a graph on k variables with r + 1 edges, over one with r."""
        r = np.arange(k * (k - 1) // 2 + 1)
        return edge_log_odds(self, k) - self.penalty * np.diff(xlogy(r, r))


def _require_edge(prior: GraphPrior | BoundedGraphPrior) -> None:
    if prior.edge is not None and not (is_number(prior.edge) and 0 < prior.edge < 1):
        raise InputError(f"{type(prior).__name__}: edge must lie strictly between 0 and 1, not {prior.edge!r}.")


def edge_log_odds(prior: GraphPrior | BoundedGraphPrior, k: int) -> float:
    """The log odds of `edge`, or of its default among k variables."""
    edge = min(0.5, 3 / k) if prior.edge is None else prior.edge
    return math.log(edge / (1 - edge))


@dataclass(frozen=True)
class MixturePrior:
    """The prior of a `SymmetricMixture`: a Dirichlet process over components, each mirrored about zero.

    Attributes:
        concentration: The process's total mass: a number, or a `Gamma` to learn it.
        scale: The prior on `sigma ** power`, in the units of the data. `sigma` is the components' common
            scale. By default `sigma ** 2` is `Gamma(2, 2)` on the standardised response. Lee, Chae and Lin
            use an `InverseGamma`.
        power: The power of `sigma` that `scale` describes (their m0).
        max_variance: An upper limit on `sigma ** 2` (their (10)), in the units of the data.
        location_sd: A component's location is normal about zero with this standard deviation, in the units of
            the data. By default it is `sigma` times 1 ("location-scale") or 2 (the other kinds).
        bound: Locations are truncated to (-bound, bound) (their (4) and (9)). It needs `location_sd`.
        spread: For "location-scale": the prior on a component's variance divided by `sigma ** 2`.
    """

    concentration: float | Gamma = Gamma(2.0, 4.0)
    scale: Gamma | InverseGamma | None = None
    power: float = 2.0
    max_variance: float | None = None
    location_sd: float | None = None
    bound: float | None = None
    spread: InverseGamma = InverseGamma(1.5, 1.0)

    def __post_init__(self) -> None:
        require_prior(self, "concentration", Gamma, number=True)
        require_prior(self, "scale", Gamma, InverseGamma, type(None))
        require_prior(self, "spread", InverseGamma)
        require_positive(self, "power")
        require_positive(self, "max_variance", "location_sd", "bound", optional=True)
        if self.bound is not None and self.location_sd is None:
            raise InputError("MixturePrior: bound needs location_sd, in the same units.")


@dataclass(frozen=True)
class MeasurementPrior:
    """Priors for `me()`, given in `term_priors` under a covariate's name, in the units of the data.

    Attributes:
        slope: On the slope. By default normal about zero with a standard deviation of five times the
            response's spread over the covariate's.
        mean: On the intercept of the true value. Flat by default.
        covariance: On the true values' covariance about their regression. By default each standard deviation
            is half-t with 3 degrees of freedom, on the covariate's scale, and the correlation matrix is uniform.
    """

    slope: Gaussian | None = None
    mean: Gaussian | None = None
    covariance: InverseWishart | None = None

    def __post_init__(self) -> None:
        require_prior(self, "slope", Gaussian, type(None))
        require_prior(self, "mean", Gaussian, type(None))
        require_prior(self, "covariance", InverseWishart, type(None))


@dataclass(frozen=True)
class Geometric:
    """Size s has probability proportional to `(mean / (1 + mean)) ** s`.

    With s of p candidates in, that gives any one more the prior odds `mean / (1 + mean) * (s + 1) / (p - s)`, which
    come to favour it as the model fills up. With `max_odds` they stop rising there.
    """

    mean: float
    max_odds: float | None = None

    def __post_init__(self) -> None:
        require_positive(self, "mean")
        require_positive(self, "max_odds", optional=True)

    def log_ratio(self, s: Floats, p: int) -> Floats:
        """The log of P(size s + 1) / P(size s), among p candidates."""
        most = math.inf if self.max_odds is None else self.max_odds
        return np.minimum(-math.log1p(1 / self.mean), np.log(most * (p - s) / (s + 1)))


@dataclass(frozen=True)
class Complexity:
    """Size s has probability proportional to `p ** (-a * s)`."""

    a: float

    def __post_init__(self) -> None:
        require_positive(self, "a")

    def log_ratio(self, s: Floats, p: int) -> Floats:
        """The log of P(size s + 1) / P(size s), among p candidates."""
        return np.full(len(s), -self.a * math.log(p))


@dataclass(frozen=True)
class BetaBinomial:
    """Each candidate is in with one probability, which is Beta(a, b)."""

    a: float
    b: float

    def __post_init__(self) -> None:
        require_positive(self, "a", "b")

    def log_ratio(self, s: Floats, p: int) -> Floats:
        """The log of P(size s + 1) / P(size s), among p candidates."""
        return np.log((p - s) / (s + 1) * (s + self.a) / (p - s - 1 + self.b))


@dataclass(frozen=True)
class Bernoulli:
    """Each candidate is in with probability q, independently."""

    q: float

    def __post_init__(self) -> None:
        if not (is_number(self.q) and 0 < self.q < 1):
            raise InputError(f"Bernoulli: q must lie strictly between 0 and 1, not {self.q!r}.")

    def log_ratio(self, s: Floats, p: int) -> Floats:
        """The log of P(size s + 1) / P(size s), among p candidates."""
        return np.log((p - s) / (s + 1) * self.q / (1 - self.q))


SizePrior = Geometric | Complexity | BetaBinomial | Bernoulli


def log_choose(p: int, s: int) -> float:
    """The log of the number of sets of size s among p."""
    return float(gammaln(p + 1) - gammaln(s + 1) - gammaln(p - s + 1))


def _as_groups(given: Any) -> dict[str | int, tuple[str, ...]]:
    """By group, its columns. A column that a Series gives no group has none."""
    if isinstance(given, Mapping):
        pairs = list(given.items())
    elif hasattr(given, "dropna") and np.ndim(given) == 1 and hasattr(given, "items"):
        pairs = [(key, value) if _is_several(value) else (value, key) for key, value in given.dropna().items()]
    else:
        raise InputError(
            f'SpikeSlab: groups must be a dict such as {{"gene": ["x1", "x2"]}}, or a Series from column to group, '
            f"not a {type(given).__name__}."
        )
    groups: dict[str | int, list[str]] = {}
    owners: dict[str, str | int] = {}
    for label, columns in pairs:
        name = int(label) if is_number(label) and label == int(label) else str(label)
        own = groups.setdefault(name, [])
        for column in map(str, columns if _is_several(columns) else [columns]):
            if column not in owners:
                own.append(column)
            if (other := owners.setdefault(column, name)) != name:
                raise InputError(f"SpikeSlab: {column!r} is in two groups, {other!r} and {name!r}. Keep it in one.")
        if not own:
            raise InputError(f"SpikeSlab: the group {name!r} has no columns. Remove it.")
    return {name: tuple(columns) for name, columns in groups.items()}


def _is_several(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


@dataclass(frozen=True)
class SpikeSlab:
    """The prior on the candidates: a size, then a set of that size, then Laplace coefficients.

    Attributes:
        size: The law of the number of units that are in. A unit is a candidate, a text column or a group.
        rate: The Laplace rate: a number, a `Gamma` to learn it, or `"theory"` (see `SpikeSlab.theory`). By default
            it is `Gamma(2, 0.5)` for a response of unit spread, even with `standardize=False`.
        weights: By the unit's name. Among sets of one size, a set's probability is proportional to the product of
            its weights. A weight of 0 leaves the candidate out.
        shared: With several responses, select a column for all of them at once.
        other_weight: For the candidates that `weights` does not name. By default 1 or, if less, the median weight
            where `weights` is a table: one that names most candidates, or more than ten with a median below 0.01.
        groups: Candidates that enter or leave together: `{name: columns}`, or a Series from column to group.
        pairs: The law of the number of products of `.^2` that are in, apart from `size`.
        debias: `False` does what it does in `fit`. The theorems are about the plain posterior, so `theory()` sets it.
        curves: The law of the number of bends of `s(.)` that are in, apart from `size`.
        background: Whether every candidate also has a small normal effect, of a learned variance. By default summary
            statistics have them, and rows do where the data show many small effects.
    """

    size: SizePrior = Geometric(5.0, max_odds=0.75)
    rate: float | Gamma | str | None = None
    weights: Mapping[Any, float] | None = field(default=None, hash=False)
    shared: bool = False
    other_weight: float | None = None
    groups: Any = field(default=None, hash=False)
    pairs: SizePrior = Geometric(1.0)
    debias: bool = True
    curves: SizePrior = Geometric(2.0)
    background: bool | None = None

    def __post_init__(self) -> None:
        if self.background is not None:
            if not isinstance(self.background, bool | np.bool_):
                raise InputError(f"SpikeSlab: background must be True, False or None, not {self.background!r}.")
            object.__setattr__(self, "background", bool(self.background))
        for name in ("size", "pairs", "curves"):
            require_prior(self, name, Geometric, Complexity, BetaBinomial, Bernoulli)
        object.__setattr__(self, "groups", None if self.groups is None else _as_groups(self.groups))
        if not (isinstance(self.rate, str) and self.rate == "theory"):
            require_prior(self, "rate", Gamma, type(None), number=True)
        if not (self.other_weight is None or (is_number(self.other_weight) and self.other_weight >= 0)):
            raise InputError(f"SpikeSlab: other_weight must be 0 or more, not {self.other_weight!r}.")
        if self.weights is None:
            return
        if not hasattr(self.weights, "items"):
            raise InputError("SpikeSlab: weights must map candidate names to numbers, as a dict or Series.")
        for name, weight in self.weights.items():
            if not (is_number(weight) and weight >= 0):
                raise InputError(f"SpikeSlab: the weight of {name!r} must be 0 or more, not {weight!r}.")
        object.__setattr__(self, "weights", {name: float(weight) for name, weight in self.weights.items()})

    @property
    def rate_in_use(self) -> float | Gamma | str:
        """`rate`, or its default."""
        return Gamma(2.0, 0.5) if self.rate is None else self.rate

    @classmethod
    def theory(cls, a: float = 1.1) -> "SpikeSlab":
        """The papers' prior: `Complexity(a)` and a fixed rate inside both papers' ranges.

        The rate is `max(1, sqrt(n) / p)` for standardised candidates: at least Lee, Chae and Lin's lower limit
        in their (3), and of the order of Jeong and Ghosal's upper limit in their (4) when p exceeds sqrt(n).
        """
        return cls(size=Complexity(a), rate="theory", debias=False, background=False)
