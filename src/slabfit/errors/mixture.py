"""Errors from an unknown symmetric density."""

import copy
import math
from dataclasses import dataclass, field

import numpy as np

from slabfit.arrays import Floats
from slabfit.core.setting import Setting
from slabfit.errors.density import ErrorDensity, least_variance, robust_sd
from slabfit.errors.protocols import DensityDraws, ErrorModel, Noise, NoiseDraws, Precision, Regressors
from slabfit.errors.student import DF_PRIOR, StudentNoise, StudentT, draw_weights, fisher_scoring, flip_support
from slabfit.errors.variance import kernel_form
from slabfit.exceptions import InputError
from slabfit.kernels import mixture
from slabfit.kernels.flips import draw_sides, within_reach
from slabfit.kernels.mixture import CONCENTRATION, COUNT, DF, LOCATION, SIGMA2, SPARE, VARIANCE, Hyper
from slabfit.kernels.mixture_moves import move_components
from slabfit.priors import Gamma, MixturePrior, require_prior
from slabfit.sampler.protocols import Selection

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
    prior, unit = model.prior, float(setting.noise_scale[0])
    mass = prior.concentration
    most = (prior.max_variance or math.inf) / unit**2
    usual = Gamma(2.0, 2.0 / (unit * float(setting.spread[0])) ** prior.power)
    values = (
        *kernel_form(prior.scale or usual, unit**prior.power),
        prior.power,
        min(least_variance(setting), most / 2),
        most,
        (prior.location_sd or 0.0) / unit,
        LOCATION_RATIO[model.kind] * (prior.location_sd is None),
        (prior.bound or math.inf) / unit,
        prior.spread.shape * (model.kind == "location-scale"),
        prior.spread.scale,
        *((mass.shape, mass.rate) if isinstance(mass, Gamma) else (0, 0)),
        DF_PRIOR.shape,
        DF_PRIOR.rate,
    )
    return Hyper(*map(float, values))


class _Mixture(Noise):
    """Each row has a cluster and a sign, which give it an offset and a variance."""

    stateful = True

    def __init__(self, model: SymmetricMixture, setting: Setting) -> None:
        self._hyper, self._unit, self._age = _hyper(model, setting), float(setting.noise_scale[0]), 0
        self._heavy = StudentNoise(StudentT(df=4.0), setting)
        mass = model.prior.concentration
        mass = mass.shape / mass.rate if isinstance(mass, Gamma) else mass
        self._shape = np.array([1.0, mass, 4.0 * (model.kind == "student")])
        self._precision = self._heavy.evaluate(self.start)[1]

    @property
    def ready(self) -> bool:
        return self._age >= READY

    @property
    def comparable(self) -> bool:
        return self._age <= HEAVY_START

    def evaluate(self, free: Floats) -> tuple[float, Precision]:
        return 0.0, self._precision

    def update(self, errors: Floats, rng: np.random.Generator) -> None:
        self._age += 1
        self._typical = max(robust_sd(errors[0]), math.sqrt(self._hyper.least))
        if self._age <= HEAVY_START:
            self._heavy = copy.copy(self._heavy)
            self._heavy.update(errors, rng)
            self._precision = self._heavy.evaluate(self.start)[1]
            self._begin(errors[0])
        else:
            self._sweep(errors[0], rng)
        self._keep(rng)

    def _begin(self, errors: Floats) -> None:
        """One cluster at zero and, where variances may differ, another for the wild rows."""
        hyper = self._hyper
        wild = (np.abs(errors) > 8 * self._typical) & (hyper.spread_shape > 0)
        sigma2 = float(np.mean(errors**2)) if self._shape[DF] == hyper.spread_shape == 0 else self._typical**2
        sigma2 = min(max(sigma2, hyper.least), hyper.most)
        self._label, self._shape = wild.astype(np.int64), np.array([sigma2, *self._shape[1:]])
        clusters = [[np.sum(~wild), 0.0, sigma2], [np.sum(wild), 0.0, np.max(errors**2)]]
        self._atoms = np.array(clusters[: 1 + wild.any()]).T

    def _sweep(self, errors: Floats, rng: np.random.Generator) -> None:
        n, used = len(errors), self._atoms.shape[1]
        label, shape, sign, weight = self._label.copy(), self._shape.copy(), np.ones(n), np.ones(n)
        atoms = np.empty((3, n + SPARE))
        atoms[:, :used] = self._atoms
        for _ in range(SWEEPS):
            move_components(errors, label, atoms, used, shape, self._hyper, ROUNDS, rng)
            used = mixture.update_mixture(errors, label, sign, weight, atoms, used, shape, self._hyper, rng)
        self._label, self._shape, self._atoms = label, shape, atoms[:, :used].copy()
        self._precision = Precision.independent(atoms[VARIANCE, label] / weight, sign * atoms[LOCATION, label])

    def linearised(self, errors: Floats) -> Precision:
        return fisher_scoring(errors[0], self._typical**2, self._heavy.df)

    def holds(self, teamed: bool) -> bool:
        return self._age > HEAVY_START

    def loosen(self, errors: Floats, regressors: Regressors, selection: Selection, rng: np.random.Generator) -> None:
        """As in `kernels.mixture_moves`, each cluster keeps its first row, and any other may join one before it."""
        df, atoms = float(self._shape[DF]), np.array(self._atoms[[LOCATION, VARIANCE]], dtype=float)
        anchors = (self._label == np.arange(atoms.shape[1])[:, None]).argmax(axis=1)
        allowed = np.arange(len(self._label)) > anchors[:, None]
        allowed[:, anchors] = np.eye(len(anchors), dtype=bool)
        masses = allowed * (rng.standard_gamma(self._atoms[COUNT]) / np.sqrt(atoms[1]))[:, None]
        if not within_reach(errors[0], masses, atoms, df):
            return
        errors = flip_support(errors, regressors, selection, masses, atoms, df, rng)
        self._label, mirrored = np.divmod(draw_sides(errors, masses, atoms, df, rng), 2)
        self._atoms = np.vstack((np.bincount(self._label), atoms))
        offset, variance = (1 - 2 * mirrored) * atoms[0, self._label], atoms[1, self._label]
        weight = draw_weights((errors - offset) ** 2 / variance, df, rng) if df else 1.0
        self._precision = Precision.independent(variance / weight, offset)

    def _keep(self, rng: np.random.Generator) -> None:
        """Draw the mixing measure given the clusters."""
        used = self._atoms.shape[1]
        atoms = np.empty((3, used + UNSEEN))
        atoms[:, :used] = self._atoms
        for k in range(used, used + UNSEEN):
            mixture.draw_atom(atoms, k, self._shape[SIGMA2], self._hyper, rng)
        atoms[COUNT, used:] = self._shape[CONCENTRATION] / UNSEEN
        atoms[COUNT] = rng.standard_gamma(atoms[COUNT])
        self._kept = atoms

    def record(self) -> dict[str, np.ndarray]:
        return {"atoms": self._kept, "shape": np.array([self._typical, self._shape[DF]])}

    def finish(self, draws: dict[str, np.ndarray]) -> NoiseDraws:
        atoms, (typical, df) = draws["atoms"], draws["shape"].T
        weight = atoms[:, COUNT] / atoms[:, COUNT].sum(axis=1, keepdims=True)
        scale = np.sqrt(np.maximum(atoms[:, VARIANCE], self._hyper.least))
        law = ErrorDensity(
            weight * (weight > 1e-100),
            atoms[:, LOCATION] * self._unit,
            scale * self._unit,
            df if df[0] else None,
        )
        return MixtureDraws(law, typical * self._unit)
