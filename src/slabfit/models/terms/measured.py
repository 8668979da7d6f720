"""Covariates measured with known error.

The true values x, (n, k), are normal about their own regression m with covariance S, and the observed w are
normal about x with covariance E. They are never drawn. With P = (S + E)^-1, given w,

    x has mean w - E P (w - m) and covariance V = E - E P E,

so the response gets an offset, slope' times that mean, and an effect in each row of variance slope' V slope.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array, hstack

from slabfit.base.arrays import Cube, Floats, Ints, Vector
from slabfit.base.exceptions import InputError
from slabfit.base.splines import Spline
from slabfit.data.design.design import Design
from slabfit.data.design.rows import Rows
from slabfit.data.formula.parse import parse
from slabfit.jit.kernels.elimination import eliminate
from slabfit.jit.kernels.products import dot
from slabfit.jit.structs import Shared, compiled
from slabfit.models.errors.correlated import Serial
from slabfit.models.errors.protocols import ErrorModel
from slabfit.models.errors.timeline import Series, Timeline
from slabfit.models.terms.covariances import unpack_covariances
from slabfit.models.terms.protocols import TermDraws, Unknown
from slabfit.models.terms.true_groups import GroupTermDraws, group_terms
from slabfit.models.terms.true_series import series_parameters
from slabfit.models.terms.true_values import MeasuredState, TrueValues
from slabfit.priors import Gaussian, MeasurementPrior, SpikeSlab
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.regression.columns import Columns
from slabfit.sampler.regression.effects import Effects
from slabfit.sampler.regression.mixed import MixedModel
from slabfit.sampler.regression.rows import RowSource
from slabfit.sampler.regression.sparse import Grouped
from slabfit.sampler.regression.system import System
from slabfit.sampler.selection.slab import Slab
from slabfit.sampler.setting import Setting

SLOPE_SD = 5.0
SPLINE_SIZE = 6


def require_own_covariates(design: Design) -> None:
    """Refuse a term that is computed from a covariate whose true value is to be regressed on that term."""
    formula = parse(design.formula, design.rows.table)
    regressed = {c for term in formula.measured if not term.independent for one in term.covariates for c in one.columns}
    others = [*formula.named.expressions, *(smooth.argument for smooth in formula.smooths)]
    for expression in (*others, *(expression for product in formula.dots for expression in product)):
        if shared := regressed.intersection(expression.columns):
            raise InputError(
                f"{min(shared)} is in me(), and another term reads it as if it had no error ({expression.name}). "
                "That term would explain the error away. Remove it."
            )


def _series_of(rows: Rows, errors: Sequence[ErrorModel]) -> Series | None:
    """The order in time of the rows, if the errors are correlated along one."""
    for model in errors:
        if isinstance(model, Serial):
            series = Timeline.of(rows, model.time, model.by, model.step).series(rows)
            return series if np.isfinite(series.lags).any() else None
    return None


def _observed(rows: Rows) -> tuple[Floats, Floats]:
    """All the `me()` terms as one: values, (n, k), and error covariances, (n or 1, k, k)."""
    count = max(len(term.error) for term in rows.measured)
    errors = [np.broadcast_to(term.error, (count, *term.error.shape[1:])) for term in rows.measured]
    return np.hstack([term.values for term in rows.measured]), block_diag(*errors).reshape(
        count, -1, sum(e.shape[1] for e in errors)
    )


def _covariates(rows: Rows, splines: Sequence[Spline]) -> Floats:
    """The named columns, then a small basis in each smooth's variable."""
    return np.hstack([rows.named, *(spline.basis(z) for spline, z in zip(splines, rows.smooths, strict=True))])


@dataclass(frozen=True)
class MeasuredDraws(TermDraws):
    """For k covariates: their slopes, (D, k), and their true values' covariance, (D, k, k).

    The true values' means are `level`, (D, k), plus `_covariates` for these `splines` times `named`, (D, k, any),
    plus the p candidates times `sparse`, (D, k * p), plus the effects of their `groups`.
    """

    names: tuple[str, ...]
    slopes: Floats
    covariance: Floats
    level: Floats
    splines: tuple[Spline, ...]
    named: Floats
    sparse: csr_array
    groups: tuple[GroupTermDraws, ...]
    series: dict[str, Floats] | None
    """By covariate whose true value has a series: its standard deviation and its correlation, (D, 2)."""

    def nuisance(self) -> dict[str, Floats]:
        within = {f"sd(true {name})": np.sqrt(self.covariance[:, j, j]) for j, name in enumerate(self.names)}
        for name, values in (self.series or {}).items():
            within[f"sd(true {name}|time)"], within[f"rho(true {name})"] = values.T
        return within | {group.name(self.names): group.sd / group.term.scale for group in self.groups}

    def monitors(self) -> dict[str, Floats]:
        return {f"The coefficient of {name}": self.slopes[:, j] for j, name in enumerate(self.names)}

    def without_samples(self) -> Self:
        groups = [
            replace(own, term=replace(own.term, labels=()), effects=np.zeros_like(own.effects[:, :1]))
            for own in self.groups
        ]
        return replace(self, groups=tuple(groups))

    def needed(self) -> Ints:
        return np.unique(self.sparse.indices % max(self.sparse.shape[1] // len(self.names), 1)).astype(np.int64)

    def _spread(self, rows: Rows, draws: Ints) -> Floats:
        """S, with the variances of any series and of a new group's effects added, (draws, n or 1, k, k)."""
        spread = self.covariance[draws, None]
        for name, values in (self.series or {}).items():
            j = self.names.index(name)
            spread[:, 0, j, j] += values[draws, 0] ** 2
        for group in self.groups:
            if (variance := group.variance(rows, draws)).any():
                spread = spread + variance[:, :, None, None] * np.diag(np.arange(len(self.names)) == group.covariate)
        return spread

    def _doubt(self, spread: Floats, error: Floats, draws: Ints) -> Floats:
        """P E slope, (draws, n or 1, k)."""
        return np.linalg.solve(spread + error, error @ self.slopes[draws, None, :, None])[..., 0]

    def mean(self, rows: Rows, draws: Ints) -> Floats:
        values, error = _observed(rows)
        needed = self.needed()
        k = len(self.names)
        centre = self.level[draws, :, None] + self.named[draws] @ _covariates(rows, self.splines).T
        columns = rows.candidates.take(needed)
        sparse = self.sparse[draws]
        for j in range(k):
            centre[:, j] += sparse[:, needed + j * (sparse.shape[1] // k)] @ columns
        for group in self.groups:
            centre[:, group.covariate] += group.mean(rows, draws)
        doubt = self._doubt(self._spread(rows, draws), error, draws)
        correction = np.sum(doubt * (values - centre.transpose(0, 2, 1)), axis=2)
        return (self.slopes[draws] @ values.T - correction)[:, None]

    def unknown(self, rows: Rows, draws: Ints) -> Unknown:
        spread = self._spread(rows, draws)
        doubt = self._doubt(spread, _observed(rows)[1], draws)
        variance = (doubt[:, :, None] @ spread @ self.slopes[draws, None, :, None])[..., 0]
        loadings = np.broadcast_to(np.sqrt(np.maximum(variance, 0.0)), (len(draws), len(rows), 1))
        return Unknown(loadings[:, None], np.arange(len(rows)))


class MeasuredTerms(MeasuredState):
    """All of a formula's `me()` terms. The free parameters are the slopes, standardised, then S.

    Each true value is regressed on an intercept and, unless it is `independent`, on the named columns and a small
    spline in each smooth's variable, under a flat prior, on the candidates, under the default `SpikeSlab`, on the
    groups, and on a series. Every covariate is scaled to unit variance, so that the default priors follow its units.
    """

    keeps_effects = False
    error: Shared[Cube]
    _lift: Shared[Vector]
    _least: float
    _slope_mean: Shared[Vector]
    _slope_sd: Shared[Vector]
    _slope_unit: float
    _df: float
    _scale: Shared[Cube]

    def __init__(
        self, setting: Setting, candidates: Columns, priors: Mapping[str, object], errors: Sequence[ErrorModel]
    ) -> None:
        design = setting.design
        by = next((model.groups for model in errors if model.groups is not None), None)
        self._series = _series_of(design.rows, errors)
        self.names = tuple(name for spec in design.measured for name in spec.names)
        self.independent = [spec.independent for spec in design.measured for _ in spec.names]
        values, error = _observed(design.rows)
        n, k = values.shape
        self.origin = values.mean(axis=0)
        self.unit = values.std(axis=0)
        self.values = (values - self.origin) / self.unit
        self.error = error / np.outer(self.unit, self.unit)
        self._lift = np.zeros(k) if setting.centred else self.origin / self.unit
        self._setting = setting
        self.candidates = candidates
        self.columns = Grouped(np.arange(n), np.ones((n, 1)), n)
        self._least = 1e-14 * float(setting.spread[0]) ** 2

        self._read_priors([priors.get(name) for name in self.names])
        self._splines = tuple(Spline.of("me()", z, None, SPLINE_SIZE, even=False)[0] for z in design.rows.smooths)
        covariates = _covariates(design.rows, self._splines)
        self._named_mean = covariates.mean(axis=0)
        self._named_transform = _orthogonalise(covariates - self._named_mean)
        self.flat = np.vstack((np.ones(n), ((covariates - self._named_mean) @ self._named_transform).T))
        if len(self.flat) >= n and not all(self.independent):
            raise InputError("me(): there are too few rows to regress the true value. Use independent=True.")
        self.means = np.zeros((n, k))
        self.groups = () if all(self.independent) else group_terms(design, by)
        self.inverse = np.zeros(self.error.shape)
        self.doubt = np.zeros(self.error.shape[:2])
        self.set_precision(np.ones((1, len(error), 1, 1)))
        true_sd = np.sqrt(np.maximum(self.values.var(axis=0) - np.einsum("njj->j", self.error) / len(error), 1e-4))
        self.start = np.concatenate((np.zeros(k), np.log(true_sd), np.zeros(k * (k - 1) // 2)))

    def _read_priors(self, given: list[object]) -> None:
        priors = [
            prior
            if isinstance(prior, MeasurementPrior)
            else MeasurementPrior(prior if isinstance(prior, Gaussian) else None)
            for prior in given
        ]
        per_slope = self.unit / self._setting.scale[0]
        self._slope_unit = self._setting.spread[0]
        self._slope_mean = np.zeros(len(priors))
        self._slope_sd = np.full(len(priors), SLOPE_SD * self._slope_unit)
        self.level_prior = np.zeros((len(priors), 2))
        self._df = 0.0
        self._scale = np.eye(len(priors))[None]
        for j, prior in enumerate(priors):
            if prior.slope is not None:
                self._slope_mean[j] = prior.slope.mean * per_slope[j]
                self._slope_sd[j] = prior.slope.sd * per_slope[j]
            if prior.mean is not None:
                self.level_prior[j] = (
                    (prior.mean.mean - self.origin[j]) / self.unit[j],
                    (self.unit[j] / prior.mean.sd) ** 2,
                )
            if prior.covariance is not None:
                self._df = float(prior.covariance.df)
                self._scale = (prior.covariance.matrix(len(priors)) / np.outer(self.unit, self.unit))[None]

    def _slopes(self, free: Floats) -> Floats:
        return self._slope_mean + self._slope_unit * free[..., : len(self.names)]

    @compiled
    def evaluate(self, free: Vector, system: System) -> float:
        n, k = self.values.shape
        error = self.error
        inverse = self.inverse
        doubt = self.doubt
        offset = system.offset
        roots, _, _, total = unpack_covariances(free[k:].reshape(1, -1), self._df, self._scale)
        covariance = np.empty((k, k))
        slopes = np.empty(k)
        flat = np.zeros(k)
        table = np.empty((2 * k, 2 * k))
        shift = 0.0
        for j in range(k):
            slopes[j] = self._slope_mean[j] + self._slope_unit * free[j]
            total = total - (self._slope_unit * free[j] / self._slope_sd[j]) ** 2 / 2
            shift += self._lift[j] * slopes[j]
            for other in range(k):
                covariance[j, other] = dot(roots[0, j], roots[0, other], k)
        for i in range(len(error)):
            # Eliminating S + E from [[S + E, I], [I, 0]] leaves -P.
            for j in range(k):
                for other in range(k):
                    table[j, other] = (covariance[j, other] + error[i, j, other]) * (1 + 1e-14 * (j == other))
                    table[j, k + other] = table[k + j, other] = j == other
                    table[k + j, k + other] = 0.0
            log_det = eliminate(table, flat)
            variance = 0.0
            for j in range(k):
                doubt[i, j] = 0.0
                for other in range(k):
                    inverse[i, j, other] = -table[k + j, k + other]
                    doubt[i, j] += inverse[i, j, other] * dot(error[i, other], slopes, k)
                variance += doubt[i, j] * dot(covariance[j], slopes, k)
            self.precision[i] = 1 / max(variance, self._least)
            total += n / len(error) * (math.log(self.precision[i]) - log_det) / 2
        values = self.values
        means = self.means
        varies = len(error) > 1
        for j in range(k):
            for i in range(n):
                offset[i] += values[i, j] * slopes[j] - doubt[i * varies, j] * (values[i, j] - means[i, j]) + shift / k
            for other in range(k):
                for i in range(n):
                    gaps = (values[i, j] - means[i, j]) * (values[i, other] - means[i, other])
                    total -= inverse[i * varies, j, other] * gaps / 2
        return total

    def regressions(self, model: MixedModel, effects: Effects) -> list[RowSource]:
        rows = self._setting.design.rows
        sources = []
        groups = [Grouped(g.level(rows), g.values(rows)[:, None], g.levels) for g in self.groups]
        basis = self.candidates.transform
        live = self.candidates.live[basis.starts[:-1]] & (np.arange(len(basis.leaders)) < basis.singles)
        for j, alone in enumerate(self.independent):
            slab = Slab(SpikeSlab(), live[None] * float(not alone), len(rows), len(rows), basis.starts, reported=False)
            prior = self.level_prior[j]
            own = (self.flat[:1], prior, [], None) if alone else (self.flat, prior, groups, self._series)
            sources.append(TrueValues(self, j, model, effects, self.candidates, slab, *own))
        return sources

    def finish(self, draws: Record) -> MeasuredDraws:
        free = draws["free"]
        k = len(self.names)
        candidates = self.candidates
        roots = (
            unpack_covariances(np.ascontiguousarray(free[:, k:]), 0.0, np.ones((len(free), k, k)))[0]
            * self.unit[:, None]
        )
        flat = np.zeros((len(free), k, len(self.flat)))
        groups = []
        series = {}
        levels = [term.levels for term in self.groups]
        for j, (alone, unit) in enumerate(zip(self.independent, self.unit.tolist(), strict=True)):
            has_series = self._series is not None and not alone
            ends = [0, 0, 1] if alone else np.cumsum([len(levels), 2 if has_series else 0, len(self.flat), *levels])
            log_sd, of_series, own, *effects = np.split(draws["models"][j], ends, axis=1)[:-1]
            if has_series:
                series[self.names[j]] = series_parameters(of_series, unit)
            flat[:, j, : own.shape[1]] = own * unit
            flat[:, j, 0] += self.level_prior[j, 0] * unit
            for term, drawn, sd in zip(self.groups, effects, np.exp(log_sd.T), strict=False):
                groups.append(GroupTermDraws(term, j, (drawn * unit).astype(np.float32), sd * unit))
        named = flat[:, :, 1:] @ self._named_transform.T
        level = self.origin + flat[:, :, 0] - named @ self._named_mean
        sparse = [candidates.in_user_units(part, self.unit[j : j + 1]) for j, part in enumerate(draws["coefficients"])]
        for j, part in enumerate(sparse):
            level[:, j] -= part @ candidates.centre
        joined = csr_array(hstack(sparse, "csr"))
        slopes = self._slopes(free) * self._setting.scale[0] / self.unit
        covariance = roots @ roots.swapaxes(1, 2)
        return MeasuredDraws(
            self.names, slopes, covariance, level, self._splines, named, joined, tuple(groups), series or None
        )


def _orthogonalise(centred: Floats) -> Floats:
    """A matrix that turns centred columns into an orthogonal basis of their span, each of mean square 1."""
    size = np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
    _, singular, axes = np.linalg.svd(centred / size, full_matrices=False)
    kept = singular > 1e-7
    return (axes[kept] / singular[kept, None] / size).T * np.sqrt(len(centred))
