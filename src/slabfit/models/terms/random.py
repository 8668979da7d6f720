"""Random effects with a full covariance."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from slabfit.base.arrays import Cube, Floats, Ints, Vector
from slabfit.base.linear import steady_root
from slabfit.data.design.rows import Rows
from slabfit.jit.structs import Shared, compiled
from slabfit.models.terms.covariances import unpack_covariances
from slabfit.models.terms.protocols import Term, TermDraws, Unknown
from slabfit.priors import InverseWishart
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.regression.sparse import Grouped
from slabfit.sampler.regression.system import System
from slabfit.sampler.setting import Setting, by_response


@dataclass(frozen=True)
class RandomDraws(TermDraws):
    """The design's random-effect term number `number`, with k columns.

    `effects`, (D, R, levels, k), and `roots`, (D, R, k, k), the Cholesky factors of their covariance, belong to
    the columns `values @ transform`, which are centred and scaled.
    """

    name: str
    number: int
    columns: tuple[str, ...]
    responses: tuple[str, ...]
    transform: Floats
    effects: np.ndarray
    roots: Floats

    def by_level(self) -> Floats:
        """The effects of the user's own columns, (D, R, levels, k)."""
        return self.effects @ self.transform.T

    def without_samples(self) -> Self:
        return replace(self, effects=np.zeros_like(self.effects[:, :, :1]))

    def covariance(self) -> Floats:
        """Their covariance, (D, R, k, k)."""
        roots = self.transform @ self.roots
        return roots @ roots.swapaxes(-1, -2)

    def nuisance(self) -> dict[str, Floats]:
        covariance = self.covariance()
        found = {}
        sd = np.sqrt(np.einsum("drjj->drj", covariance))
        for j, column in enumerate(self.columns):
            found |= by_response(f"sd({column}|{self.name})", sd[:, :, j], self.responses)
        for j, k in zip(*np.triu_indices(len(self.columns), 1), strict=True):
            name = f"cor({self.columns[j]},{self.columns[k]}|{self.name})"
            found |= by_response(name, covariance[:, :, j, k] / (sd[:, :, j] * sd[:, :, k]), self.responses)
        return found

    def mean(self, rows: Rows, draws: Ints) -> Floats:
        group = rows.groups[self.number]
        values = group.values @ self.transform * (group.level >= 0)[:, None]
        return np.einsum("dnrk,nk->drn", self.effects[draws[:, None], :, group.level], values)

    def products(self, rows: Rows, vectors: Floats, response: int, count: int) -> Floats:
        columns = self._columns(rows, self.transform)
        return self.effects[:, response].reshape(count, -1) @ (vectors @ columns).T

    def loadings(self, rows: Rows, response: int) -> csr_array:
        # The classes of a multinomial share one covariance.
        roots = self.roots[:, response % self.roots.shape[1]]
        # With few groups a variance has a long tail, so only the middle half of the draws is averaged.
        order = np.argsort(np.sum(roots**2, axis=(1, 2)))
        typical = roots[order[len(order) // 4 : len(order) - len(order) // 4]]
        return self._columns(rows, self.transform @ steady_root(np.mean(typical @ typical.swapaxes(1, 2), axis=0)))

    def _columns(self, rows: Rows, transform: Floats) -> csr_array:
        """(n, levels * k), for fitted rows."""
        group = rows.groups[self.number]
        n, k = group.values.shape
        places = (group.level[:, None] * k + np.arange(k)).ravel()
        return csr_array(
            ((group.values @ transform).ravel(), places, k * np.arange(n + 1)), (n, self.effects[0, 0].size)
        )

    def unknown(self, rows: Rows, draws: Ints) -> Unknown | None:
        group = rows.groups[self.number]
        if group.level.min() >= 0:
            return None
        return Unknown(group.values @ self.transform * (group.level < 0)[:, None] @ self.roots[draws], group.label)


class RandomEffects(Term):
    """Each response has its own effects and its own covariance.

    By default each standard deviation is half-t with 3 degrees of freedom and the response's spread as its scale, and
    the correlation matrix is uniform, for columns scaled to a mean square of 1 and, beside an intercept, centred.
    """

    _levels: int
    _df: float
    _scale: Shared[Cube]

    def __init__(self, setting: Setting, number: int, prior: InverseWishart | None) -> None:
        self.own_label = f"random effects {number}"
        self._spec = setting.design.groups[number]
        self._number = number
        self._setting = setting
        rows = setting.design.rows.groups[number]
        k = len(self._spec.columns)
        self._transform = np.eye(k)
        if setting.standardize:
            if "Intercept" in self._spec.columns:
                intercept = self._spec.columns.index("Intercept")
                self._transform[intercept] -= rows.values.mean(axis=0) * (np.arange(k) != intercept)
            size = np.sqrt(np.mean((rows.values @ self._transform) ** 2, axis=0))
            self._transform /= np.where(size > 0, size, 1.0)
        self._levels = len(self._spec.levels)
        self.columns = Grouped(rows.level, rows.values @ self._transform, self._levels)
        self._df = 0.0
        self._scale = np.eye(k) * setting.spread[:, None, None] ** 2
        if prior is not None:
            inverse = np.linalg.inv(self._transform)
            self._df = float(prior.df)
            self._scale = inverse @ prior.matrix(k) @ inverse.T / setting.scale[:, None, None] ** 2
        start = np.zeros((len(setting.y), k * (k + 1) // 2))
        start[:, :k] = np.log(setting.spread / 2)[:, None]
        self.start = start.ravel()
        self.set_precision(np.zeros((len(setting.y), 1, k, k)))

    @compiled
    def evaluate(self, free: Vector, system: System) -> float:
        _, precision, log_det, log_prior = unpack_covariances(free.reshape(len(self._scale), -1), self._df, self._scale)
        self.precision = precision.ravel()
        return log_prior + self._levels * log_det / 2

    def finish(self, draws: Record) -> TermDraws:
        count = len(draws["free"])
        responses, k, _ = self._scale.shape
        free = np.ascontiguousarray(draws["free"]).reshape(count * responses, -1)
        roots = unpack_covariances(free, 0.0, np.ones((len(free), k, k)))[0].reshape(count, responses, k, k)
        scale = self._setting.scale[:, None, None]
        return RandomDraws(
            self._spec.name,
            self._number,
            self._spec.columns,
            self._setting.design.responses,
            self._transform,
            draws["effects"] * scale.astype(np.float32),
            roots * scale,
        )
