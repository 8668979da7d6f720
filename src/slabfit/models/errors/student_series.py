"""A series whose innovations are Student t."""

import math
from dataclasses import dataclass

import numpy as np

from slabfit.base.arrays import Floats, Matrix, Vector
from slabfit.jit.kernels.special import sum_of_logs
from slabfit.jit.structs import Shared, compiled, lean
from slabfit.models.errors.ar1 import AR1, AR1Draws
from slabfit.models.errors.correlated import CorrelatedNoise
from slabfit.models.errors.density import ErrorDensity, least_variance
from slabfit.models.errors.protocols import DensityDraws, NoiseDraws
from slabfit.models.errors.student import DF_PRIOR, FIRST_DF, NORMAL_DF, StudentT, draw_weight, log_df_density
from slabfit.priors import Gamma
from slabfit.sampler.moves.flips import student_log_kernel
from slabfit.sampler.regression.system import System
from slabfit.sampler.setting import Setting
from slabfit.sampler.slices import Density


@dataclass(frozen=True)
class StudentSeriesDraws(AR1Draws):
    """`sigma2` is the square of the errors' scale. A row between two fitted ones gets the normal's mean and share."""

    df: Floats

    def nuisance(self) -> dict[str, Floats]:
        return super().nuisance() | {"df": self.df}

    @property
    def density(self) -> ErrorDensity:
        ones = np.ones((len(self.df), 1))
        return ErrorDensity(ones, 0 * ones, ones, self.df)

    @property
    def independent_law(self) -> DensityDraws:
        """That of the first error of a series."""
        scale = np.sqrt(self.sigma2)
        law = self.density
        return DensityDraws(ErrorDensity(law.weight, law.location, scale[:, None], self.df), scale)


class _LogDf(Density):
    """Given the standardised innovations, with their weights summed out."""

    innovations: Vector
    prior: Shared[Vector]
    """The Gamma's shape and rate. Empty if df is known."""

    @lean
    def log_density(self, x: float) -> float:
        df = math.exp(x)
        return log_df_density(df, self.prior, len(self.innovations)) + student_log_kernel(self.innovations, 1.0, df)


class StudentSeriesNoise(CorrelatedNoise):
    """Each innovation has a gamma weight. A draw keeps df."""

    stateful = True
    roots: Vector
    """Of the weights, in the series' order."""
    _log_df: _LogDf
    _sigma2: float
    """As last evaluated."""

    def __init__(self, series: AR1, student: StudentT, setting: Setting) -> None:
        parts = series.parts(setting)
        parts.variance.floor = least_variance(setting)
        super().__init__(*parts)
        df = DF_PRIOR if student.df is None else student.df
        self._stated_df = df
        self._log_df = _LogDf()
        if isinstance(df, Gamma):
            self._log_df.prior = np.array([df.shape, df.rate])
        self.kept = np.array([FIRST_DF if isinstance(df, Gamma) else min(df, NORMAL_DF)])
        self.roots = np.ones(setting.y.shape[1])

    @property
    def comparable(self) -> bool:
        return False

    @lean
    def evaluate(self, free: Vector, system: System) -> float:
        total = self.correlate(free, system)
        self._sigma2 = self._variance.value(free)
        whitening = self._recursion.steps[2]
        roots = self.roots
        for t in range(len(roots)):
            whitening[t] *= roots[t]
        return total + sum_of_logs(roots)

    @compiled
    def update(self, errors: Matrix, rng: np.random.Generator) -> None:
        white = errors.copy()
        self._recursion.apply(white)
        order = self._recursion.order
        roots = self.roots
        innovations = np.empty(len(roots))
        for t in range(len(roots)):
            innovations[t] = white[0, order[t]] / (roots[t] * math.sqrt(self._sigma2))
        log_df = self._log_df
        if len(log_df.prior):
            log_df.innovations = innovations
            present = math.log(self.kept[0])
            self.kept[0] = math.exp(log_df.slice(present, 1.0, log_df.log_density(present), rng))
        for t in range(len(roots)):
            roots[t] = math.sqrt(draw_weight(innovations[t] ** 2, self.kept[0], rng))

    def finish(self, draws: dict[str, np.ndarray]) -> NoiseDraws:
        df = draws["kept"][:, 0]
        if not isinstance(self._stated_df, Gamma):
            df = np.full(len(df), float(self._stated_df))
        return StudentSeriesDraws(**vars(super().finish(draws)), df=df)
