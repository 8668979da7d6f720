"""One study's z-scores as a Gaussian regression whose noise is sampled. It knows nothing of supports or their prior.

With S the diagonal of the variants' relative noise, C = S^-1 R S^-1, and M a matrix whose column j is
(1 - s psi_j) R e_j + s psi_j e_j, the model is

    S^-1 z ~ Normal(S^-1 (sqrt(n) M theta + d), V(C)).

So each column is `linked * C e_j + own * e_j` for its variant j. The first p are those of the standardised effects. The
rest are those of the outliers d, in units that `outlier_unit` multiplies.
"""

import math

import numpy as np
from scipy.sparse import csr_array

from slabfit.base.arrays import Flags, Floats, Indices, Ints, Matrix, Vector
from slabfit.base.memory import require_memory
from slabfit.data.design.locus import Locus
from slabfit.jit.kernels.products import add_products, dot
from slabfit.jit.structs import Shared, compiled, lean
from slabfit.models.observations.summary.basis import UNEVEN_NOISE, ScoreBasis, known_panel, largest_score
from slabfit.models.observations.summary.likelihood import exact_variance, rounding
from slabfit.models.observations.summary.mismatch import (
    ExactNoise,
    KnownNoise,
    Mismatch,
    PanelNoise,
    ScoreNoise,
)
from slabfit.models.observations.summary.outliers import Suspects, find_suspects
from slabfit.sampler.engine.history import Stream
from slabfit.sampler.regression.parameters import FARTHEST, Parameters

LEAST_NOISE = 1e-3
"""The floor of c, which keeps the rounding of a table's numbers from making outliers."""
REACH = 2.0
"""Close variants can mimic a panel's errors with huge effects that cancel. So under mismatch the prior has the further
factor exp(-b^2 / 2 t^2), where t is this many times the largest z-score."""
NO_SUSPECTS = Suspects(np.zeros(0, np.int64), np.zeros(0), 0.0)


class Study(Parameters):
    """A chain's own copy. Its free parameters are those of its `noise`, and `log_density` is theirs given `place`."""

    noise: ScoreNoise
    outlier_unit: float = 1.0
    quadratic: float
    """z'V^-1 z, as of the last `multiply`."""
    variant: Shared[Indices]
    """By column."""
    ridge: float
    """A further prior precision of each effect."""
    _linked: Shared[Vector]
    _own: Shared[Vector]
    _uniqueness: Shared[Vector]
    """By column: psi."""
    _vectors: Shared[Matrix]
    _values: Shared[Vector]
    _along: Shared[Vector]
    """(k,): the scores along the eigenvectors."""
    _across: Shared[Vector]
    """(p,): what is left of them."""
    _projection: Shared[Matrix]
    """(p, p): onto the directions where R is zero. Empty if the likelihood has none."""
    _squares: Matrix
    """(3, k + 1): the residual's squared length at each level, as a quadratic in the shrinkage."""

    def __init__(self, locus: Locus, basis: ScoreBasis, noise: ScoreNoise, suspects: Suspects, ridge: float) -> None:
        self.basis = basis
        spectrum = basis.spectrum
        spread = basis.spread
        p = len(spread)
        self.suspects = suspects
        self.noise = noise
        self.ridge = ridge
        self.size = locus.size
        self.variant = np.append(np.arange(p), suspects.variants)
        self._uniqueness = basis.uniqueness[self.variant]
        self._linked = np.append(math.sqrt(locus.size) * spread, np.zeros(len(suspects.variants)))
        # An outlier has a Laplace prior whose scale is half the largest z-score, if its coefficient's scale is 1.
        self._own = np.append(math.sqrt(locus.size) / spread, largest_score(locus) / 2 / spread[suspects.variants])

        self._scores = locus.scores / spread
        self._vectors = spectrum.vectors
        self._values = spectrum.values
        self._along = self._scores @ spectrum.vectors
        self._across = self._scores - spectrum.vectors @ self._along
        self.free = noise.start.copy()
        self.changed()
        self._projection = np.zeros((0, 0))
        if noise.precision[-1] > 0 and spectrum.counts[-1]:
            require_memory(8 * p**2, f"the correlations of {p:,} variants")
            projection = spectrum.vectors @ spectrum.vectors.T
            projection *= -1
            projection[np.diag_indices(p)] += 1
            self._projection = projection
        self._squares = np.zeros((3, len(spectrum.levels)))
        self.place(np.zeros(0, np.int64), np.zeros(0))

    @classmethod
    def with_panel(cls, locus: Locus, background: bool) -> "Study":
        """Where the correlations may be a panel's, and some statistics wrong."""
        suspects = find_suspects(locus.spectrum, locus.scores)
        basis = ScoreBasis.of(locus)
        least = UNEVEN_NOISE if basis.has_uneven_sizes else LEAST_NOISE
        # A strong effect multiplies the rounding of a matrix, which shows in its negative eigenvalues.
        least += (suspects.strongest * locus.spectrum.rounding) ** 2 / len(locus.sd)
        squares = basis.squares if background else None
        noise = PanelNoise(basis.spectrum, squares, suspects.strongest**2, locus.size, known_panel(locus), least)
        return cls(locus, basis, noise, suspects, locus.size / (REACH * largest_score(locus)) ** 2)

    @classmethod
    def exact(cls, locus: Locus, background: bool = True) -> "Study":
        """Where they are the study's own."""
        noise = ExactNoise(locus.spectrum, locus.scores, locus.size, rounding(locus), exact_variance(locus), background)
        return cls(locus, ScoreBasis.even(locus), noise, NO_SUSPECTS, 0.0)

    @classmethod
    def as_fitted(cls, locus: Locus, mismatch: Mismatch | None, nuisance: dict[str, Floats], outliers: Ints) -> "Study":
        """With the noise fixed at a fit's medians, and only these variants as outliers."""
        basis = ScoreBasis.even(locus) if mismatch is None else ScoreBasis.of(locus)
        levels = basis.spectrum.levels
        if mismatch is None:
            variance = np.median(nuisance["sigma2"]) * np.append(levels[:-1] + rounding(locus), math.inf)
        else:
            variance = mismatch.variance(levels)
        variance[:-1] += np.median(nuisance.get("background", 0.0)) * locus.size / len(locus.sd) * basis.squares
        noise = KnownNoise(1 / variance, 0.0 if mismatch is None else mismatch.shrinkage)
        return cls(locus, basis, noise, Suspects(outliers, np.ones(len(outliers)), 0.0), 0.0)

    @lean
    def changed(self) -> None:
        self.noise.evaluate(self.free)

    @lean
    def log_density(self) -> float:
        for value in self.free:
            if not abs(value) < FARTHEST:
                return -math.inf
        noise = self.noise
        total = noise.evaluate(self.free)
        squares = noise.leftover
        for power in range(3):
            squares += noise.shrinkage**power * dot(self._squares[power], noise.precision, len(noise.precision))
        return total - squares / 2

    @lean
    def record(self, stream: Stream) -> None:
        for value in self.free:
            stream.put(value)

    @compiled
    def place(self, index: Indices, theta: Vector) -> None:
        """Make these the coefficients that `log_density` is given. The residual is `rest + shrinkage * slope`."""
        values = self._values
        k = len(values)
        rest = self._along.copy()
        slope = np.zeros(k)
        outliers = np.zeros(len(index))
        effects = np.zeros(len(index))
        for i in range(len(index)):
            column = index[i]
            linked = theta[i] * self._linked[column]
            if linked == 0:
                outliers[i] = theta[i] * self._own[column] * self.outlier_unit
            else:
                effects[i] = theta[i] * self._own[column] * self._uniqueness[column]
            shrunk = linked * self._uniqueness[column]
            vector = self._vectors[self.variant[column]]
            for t in range(k):
                rest[t] -= (linked * values[t] + outliers[i]) * vector[t]
                slope[t] += (shrunk * values[t] - effects[i]) * vector[t]
        squares = self._squares
        for t in range(k):
            squares[0, t] = rest[t] ** 2
            squares[1, t] = 2 * rest[t] * slope[t]
            squares[2, t] = slope[t] ** 2
        if len(self._projection):
            self._place_across(index, effects, outliers)

    @lean
    def _place_across(self, index: Indices, effects: Vector, outliers: Vector) -> None:
        """Where R is zero, the residual is the projection of `scores - outliers - shrinkage * effects`."""
        across = self._across
        constant = dot(across, across, len(across))
        linear = 0.0
        quadratic = 0.0
        for i in range(len(index)):
            variant = self.variant[index[i]]
            constant -= 2 * outliers[i] * across[variant]
            linear -= 2 * effects[i] * across[variant]
            for j in range(len(index)):
                shared = self._projection[variant, self.variant[index[j]]]
                constant += outliers[i] * shared * outliers[j]
                linear += 2 * effects[i] * shared * outliers[j]
                quadratic += effects[i] * shared * effects[j]
        last = len(self._values)
        self._squares[0, last] = constant
        self._squares[1, last] = linear
        self._squares[2, last] = quadratic

    @compiled
    def multiply(self, index: Indices, xx: Matrix, xy: Vector) -> None:
        """Fill in X'V^-1 X, which is zero, and X'V^-1 z for some distinct columns, and set `quadratic`."""
        values = self._values
        noise = self.noise
        k = len(values)
        roots = np.sqrt(noise.precision)
        scores = self._along * roots[:k]
        white = np.empty((len(index), k))
        across = np.empty(len(index))
        for i in range(len(index)):
            column = index[i]
            is_effect = self._linked[column] != 0
            shrinkage = noise.shrinkage * self._uniqueness[column]
            linked = self._linked[column] * (1 - shrinkage)
            own = self._own[column] * (shrinkage if is_effect else self.outlier_unit)
            vector = self._vectors[self.variant[column]]
            row = white[i]
            for t in range(k):
                row[t] = (linked * values[t] + own) * roots[t] * vector[t]
            across[i] = own * roots[k]
            xy[i] = dot(row, scores, k) + across[i] * roots[k] * self._across[self.variant[column]]
            if is_effect:
                xx[i, i] = self.ridge
        if len(index):
            add_products(white, white, True, 1.0, xx)
        if len(self._projection):
            variants = self.variant[index]
            for i in range(len(index)):
                shared = self._projection[variants[i]]
                for j in range(i + 1):
                    xx[i, j] += across[i] * across[j] * shared[variants[j]]
                    xx[j, i] = xx[i, j]
        outside = noise.precision[k] * dot(self._across, self._across, len(self._across))
        self.quadratic = dot(scores, scores, k) + outside + noise.leftover

    @property
    def is_effect(self) -> Flags:
        """By column."""
        return self._linked != 0

    def _parts(self) -> tuple[Floats, Floats]:
        """Each column's `linked` and `own`, at the present shrinkage and unit."""
        shrinkage = self.noise.shrinkage * self._uniqueness
        return self._linked * (1 - shrinkage), self._own * np.where(self.is_effect, shrinkage, self.outlier_unit)

    def _combine(self, index: Ints, theta: Floats) -> Floats:
        """(p,): X theta."""
        spectrum = self.basis.spectrum
        linked, own = (
            np.bincount(self.variant[index], theta * part[index], len(self._scores)) for part in self._parts()
        )
        return spectrum.times(spectrum.levels, linked.astype(float)) + own

    def gradient(self, index: Ints, theta: Floats) -> Floats:
        """X'V^-1 (z - X theta), for all columns."""
        spectrum = self.basis.spectrum
        white = spectrum.times(self.noise.precision, self._scores - self._combine(index, theta))
        linked, own = self._parts()
        gradient = linked * spectrum.times(spectrum.levels, white)[self.variant] + own * white[self.variant]
        gradient[index] -= np.where(self.is_effect[index], self.ridge * theta, 0.0)
        return gradient

    def information(self) -> Floats:
        """diag(X'V^-1 X)."""
        spectrum = self.basis.spectrum
        linked, own = self._parts()
        none, once, twice = (
            spectrum.diagonal(self.noise.precision * spectrum.levels**power)[self.variant] for power in range(3)
        )
        return linked**2 * twice + 2 * linked * own * once + own**2 * none + np.where(self.is_effect, self.ridge, 0.0)

    def rows(self, index: Ints) -> Floats:
        """Some rows of X'V^-1 X, without the ridge."""
        spectrum = self.basis.spectrum
        linked, own = self._parts()
        none, once, twice = (
            spectrum.rows(self.noise.precision * spectrum.levels**power, self.variant[index])[:, self.variant]
            for power in range(3)
        )
        return linked[index, None] * (twice * linked + once * own) + own[index, None] * (once * linked + none * own)

    def root(self) -> Floats:
        """(p, k): rows that are correlated about as the effects' columns are."""
        return self._vectors * (self._values * np.sqrt(self.noise.precision[:-1]))

    def errors(self, theta: Floats) -> Floats:
        """(p,): by how much each z-score exceeds what the others predict, given coefficients for all columns."""
        spectrum = self.basis.spectrum
        precision = self.noise.precision
        white = spectrum.times(precision, self._scores - self._combine(np.arange(len(theta)), theta))
        faults = np.bincount(self.variant, np.where(self.is_effect, 0.0, theta * self._parts()[1]))
        return self.basis.spread * (white / spectrum.diagonal(precision) + faults)

    def scores_squared(self) -> float:
        """z'V^-1 z."""
        return float(self.basis.spectrum.squares(self._scores) @ self.noise.precision)

    def _background_law(self, theta: csr_array, free: Floats) -> tuple[Floats, Floats]:
        """(D, k) each: the means and variances of S u along the eigenvectors, given draws of all else."""
        priors = np.outer(self.noise.background(free), self.basis.background)
        gains = priors * self._values
        residuals = np.empty(gains.shape)
        for draw, parameters in enumerate(free):
            self.noise.evaluate(np.ascontiguousarray(parameters))
            entries = slice(*theta.indptr[draw : draw + 2])
            index = theta.indices[entries]
            linked, own = np.array(self._parts())[:, index] * theta.data[entries]
            vectors = self._vectors[self.variant[index]]
            residuals[draw] = self._along - linked @ vectors * self._values - own @ vectors
            gains[draw] *= self.noise.precision[:-1]
        self.changed()
        return gains * residuals, priors * np.maximum(1 - gains * self._values, 0.0)

    def background_mean(self, theta: csr_array, free: Floats) -> Floats:
        """(p,): that of the standardised small effects, over draws of all the coefficients and of the parameters."""
        means, _ = self._background_law(theta, free)
        return self._vectors @ means.mean(axis=0) / (self.basis.spread * math.sqrt(self.size))

    def draw_background(self, theta: csr_array, free: Floats, rng: np.random.Generator) -> Floats:
        """(D, p): those effects, once for each draw. Where R is zero they follow their prior."""
        spread = self.basis.spread
        means, variances = self._background_law(theta, free)
        along = rng.normal(means, np.sqrt(variances))
        prior = rng.normal(0.0, np.outer(np.sqrt(self.noise.background(free)), spread))
        return (prior + (along - prior @ self._vectors) @ self._vectors.T) / (spread * math.sqrt(self.size))
