"""Errors from an unknown symmetric density."""

import math
from dataclasses import dataclass, field

import numpy as np

from slabfit.base.arrays import Floats, Indices, Matrix, Vector
from slabfit.base.exceptions import InputError
from slabfit.jit.compiler import lean_kernel
from slabfit.jit.kernels.products import add_to
from slabfit.jit.structs import Shared, compiled, virtual
from slabfit.models.errors.clusters import (
    CONCENTRATION,
    COUNT,
    DF,
    LOCATION,
    SIGMA2,
    SPARE,
    VARIANCE,
    Hyper,
    draw_atom,
    update_mixture,
)
from slabfit.models.errors.components import move_components
from slabfit.models.errors.density import ErrorDensity, least_variance
from slabfit.models.errors.protocols import DensityDraws, ErrorModel, Noise, NoiseDraws, RowNoise
from slabfit.models.errors.student import DF_PRIOR, StudentNoise, StudentT, draw_weight, fisher_scoring
from slabfit.models.errors.variance import kernel_form
from slabfit.priors import Gamma, MixturePrior, require_prior
from slabfit.sampler.moves.flips import Flips, draw_sides, within_reach
from slabfit.sampler.setting import Setting

LOCATION_RATIO = {"location": 2.0, "location-scale": 1.0, "student": 2.0}
"""By kind, the default standard deviation of the locations, as a multiple of sigma."""
HEAVY_START, READY = 24, 100
"""Warm-up uses Student t errors for the first so many updates, and lasts at least until the second. A density
with two humps could otherwise imitate a binary predictor that has not entered yet."""
SWEEPS, ROUNDS = 2, 2
"""Sweeps over the rows in one update, and rounds of moves with the rows summed out before each."""
UNSEEN = 3
"""A kept draw stands for the components that no row uses by this many from the base measure."""


@dataclass(frozen=True)
class SymmetricMixture(ErrorModel):
    """Independent errors from a symmetrised Dirichlet-process mixture.

    Attributes:
        kind: `"location-scale"`: each normal component has a location and a variance of its own.
            `"location"`: normal components with one variance, Lee, Chae and Lin's model. `"student"`: Student t
            components with one scale and learned degrees of freedom.
        prior: The process's prior.
    """

    kind: str = "location-scale"
    prior: MixturePrior = field(default_factory=MixturePrior)

    role = "density"

    def __post_init__(self) -> None:
        if self.kind not in list(LOCATION_RATIO):
            raise InputError(f"SymmetricMixture: kind must be one of {', '.join(LOCATION_RATIO)}, not {self.kind!r}.")
        if self.prior is None:
            object.__setattr__(self, "prior", MixturePrior())
        require_prior(self, "prior", MixturePrior)

    def bind(self, setting: Setting, alone: bool) -> Noise:
        return _Mixture(self, setting)


@dataclass(frozen=True)
class MixtureDraws(DensityDraws):
    """The clusters are not identified, so it is the density that must converge."""

    def monitors(self) -> dict[str, Floats]:
        at = self.typical.mean() * np.array([0.0, 1.0, 2.0])
        heights = self.law.log_pdf(at, np.arange(len(self.typical)))
        return {f"The error density at {x:.3g}": heights[:, j] for j, x in enumerate(at)}


def _hyper(model: SymmetricMixture, setting: Setting) -> Hyper:
    prior = model.prior
    unit = float(setting.noise_scale[0])
    mass = prior.concentration
    most = (prior.max_variance or math.inf) / unit**2
    usual = Gamma(2.0, 2.0 / (unit * float(setting.spread[0])) ** prior.power)
    values = (
        *kernel_form(prior.scale or usual, unit**prior.power),
        prior.power,
        min(least_variance(setting), most / 2),
        most,
        (prior.location_sd or 0.0) / unit,
        LOCATION_RATIO[model.kind] if prior.location_sd is None else 0.0,
        (prior.bound or math.inf) / unit,
        prior.spread.shape if model.kind == "location-scale" else 0.0,
        prior.spread.scale,
        *((mass.shape, mass.rate) if isinstance(mass, Gamma) else (0, 0)),
        DF_PRIOR.shape,
        DF_PRIOR.rate,
    )
    return Hyper(*values)


@lean_kernel
def _robust_sd(errors: Floats) -> float:
    """The median absolute error, by bisection, on the scale of a normal standard deviation."""
    low = 1e-30
    high = 1e30
    for _ in range(32):
        middle = math.sqrt(low * high)
        below = 0
        for i in range(len(errors)):
            below += abs(errors[i]) < middle
        low, high = (middle, high) if below <= len(errors) // 2 else (low, middle)
    return 1.4826 * high


class _Mixture(RowNoise):
    """Each row has a cluster and a sign, which give it an offset and a variance."""

    stateful = True
    hyper: Shared[Hyper]
    age: int
    cluster: Indices
    atoms: Matrix
    shape: Vector
    """These three are as `clusters` describes them."""
    _typical: float
    _heavy: StudentNoise

    def __init__(self, model: SymmetricMixture, setting: Setting) -> None:
        self.hyper = _hyper(model, setting)
        self._unit = float(setting.noise_scale[0])
        self.collapsed = _MixtureFlips
        self._heavy = StudentNoise(StudentT(df=4.0), setting)
        mass = model.prior.concentration
        mass = mass.shape / mass.rate if isinstance(mass, Gamma) else mass
        self.shape = np.array([1.0, mass, 4.0 if model.kind == "student" else 0.0])
        super().__init__(self._heavy.scale.copy())

    @property
    def ready(self) -> bool:
        return self.age >= READY

    @property
    def comparable(self) -> bool:
        return self.age <= HEAVY_START

    @compiled
    def update(self, errors: Matrix, rng: np.random.Generator) -> None:
        own = errors[0]
        hyper = self.hyper
        self.age += 1
        self._typical = max(_robust_sd(own), math.sqrt(hyper.least))
        if self.age <= HEAVY_START:
            self._heavy.update(errors, rng)
            self._begin(own)
        else:
            self._sweep(own, rng)
        # A draw of the mixing measure given the clusters, after the typical error and the degrees of freedom.
        used = self.atoms.shape[1]
        fresh = np.empty((3, 1))
        kept = np.empty(3 * (used + UNSEEN) + 2)
        kept[0], kept[1], self.kept = self._typical, self.shape[DF], kept
        for k in range(used + UNSEEN):
            if k >= used:
                draw_atom(fresh, 0, self.shape[SIGMA2], hyper, rng)
                fresh[COUNT, 0] = self.shape[CONCENTRATION] / UNSEEN
            for row in range(3):
                value = self.atoms[row, k] if k < used else fresh[row, 0]
                kept[2 + 3 * k + row] = rng.standard_gamma(value) if row == COUNT else value

    @virtual
    def _begin(self, errors: Vector) -> None:
        """One cluster at zero and, where variances may differ, another for the wild rows."""
        hyper = self.hyper
        self.scale = self._heavy.scale.copy()
        wild = (np.abs(errors) > 8 * self._typical) & (hyper.spread_shape > 0)
        sigma2 = float(np.mean(errors**2)) if self.shape[DF] == hyper.spread_shape == 0 else self._typical**2
        self.shape[SIGMA2] = sigma2 = min(max(sigma2, hyper.least), hyper.most)
        clusters = [[np.sum(~wild), 0.0, sigma2], [np.sum(wild), 0.0, np.max(errors**2)]]
        self.cluster = wild.astype(np.int64)
        self.atoms = np.array(clusters[: 1 + wild.any()]).T

    @compiled
    def _sweep(self, errors: Vector, rng: np.random.Generator) -> None:
        n = len(errors)
        used = self.atoms.shape[1]
        label = self.cluster
        sign = np.ones(n)
        weight = np.ones(n)
        atoms = np.zeros((3, n + SPARE))
        for row in range(3):
            add_to(atoms[row, :used], 1.0, self.atoms[row])
        for _ in range(SWEEPS):
            self._move_components(errors, atoms, used, rng)
            used = update_mixture(errors, label, sign, weight, atoms, used, self.shape, self.hyper, rng)
        self.atoms = atoms[:, :used].copy()
        for i in range(n):
            self.scale[i] = math.sqrt(weight[i] / atoms[VARIANCE, label[i]])
            self.offset[i] = sign[i] * atoms[LOCATION, label[i]]

    @compiled
    def _move_components(self, errors: Vector, atoms: Matrix, used: int, rng: np.random.Generator) -> None:
        move_components(errors, self.cluster, atoms, used, self.shape, self.hyper, ROUNDS, rng)

    def linearised(self, errors: Floats) -> RowNoise:
        return fisher_scoring(errors[0], self._typical**2, self._heavy.likelihood.df())

    def finish(self, draws: dict[str, np.ndarray]) -> NoiseDraws:
        typical, df = draws["kept"][:, :2].T
        atoms = draws["kept"][:, 2:].reshape(len(draws["kept"]), -1, 3).swapaxes(1, 2)
        weight = atoms[:, COUNT] / atoms[:, COUNT].sum(axis=1, keepdims=True)
        scale = np.sqrt(np.maximum(atoms[:, VARIANCE], self.hyper.least))
        law = ErrorDensity(
            weight * (weight > 1e-100),
            atoms[:, LOCATION] * self._unit,
            scale * self._unit,
            df if df[0] else None,
        )
        return MixtureDraws(law, typical * self._unit)


class _MixtureFlips(Flips):
    """As in `components`, each cluster keeps its first row, and any other may join one before it."""

    noise: _Mixture

    @compiled
    def step(self, rng: np.random.Generator) -> None:
        noise = self.noise
        model = self.source.model
        if noise.age <= HEAVY_START:
            return
        model.find_errors()
        errors = model.errors[0]
        label = noise.cluster
        atoms = noise.atoms
        df = noise.shape[DF]
        masses = np.zeros((atoms.shape[1], len(errors)))
        open_ = np.zeros(atoms.shape[1])
        for i, k in enumerate(label):
            anchor = open_[k] == 0
            if anchor:
                open_[k] = rng.standard_gamma(atoms[COUNT, k]) / math.sqrt(atoms[VARIANCE, k])
            for other in range(len(open_)):
                masses[other, i] = open_[other] if other == k or not anchor else 0.0
        self.masses = masses
        self.atoms = atoms[LOCATION:]
        self.df = df
        if within_reach(errors, masses, self.atoms, df):
            self.flip(errors, rng)
            self._draw_rows(errors, rng)
            model.changed()

    @compiled
    def _draw_rows(self, errors: Vector, rng: np.random.Generator) -> None:
        noise = self.noise
        atoms = self.noise.atoms
        for i, side in enumerate(draw_sides(errors, self.masses, self.atoms, self.df, rng)):
            atoms[COUNT, noise.cluster[i]] -= 1
            noise.cluster[i] = k = side // 2
            atoms[COUNT, k] += 1
            noise.offset[i] = (1 - 2 * (side % 2)) * atoms[LOCATION, k]
            variance = atoms[VARIANCE, k]
            weight = draw_weight((errors[i] - noise.offset[i]) ** 2 / variance, self.df, rng) if self.df else 1.0
            noise.scale[i] = math.sqrt(weight / variance)
