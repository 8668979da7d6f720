"""What the error models with a covariance matrix share, across responses or across positions in a group."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from slabfit.base import limits
from slabfit.base.arrays import Cube, Floats, Ints, Mask, Matrix, Vector
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.data.design.rows import Rows
from slabfit.jit.kernels.wishart import factor_patterns
from slabfit.jit.structs import Shared, compiled
from slabfit.models.errors.grouping import group_codes, known_codes
from slabfit.models.errors.patterns import GroupFilter, Patterns, condition
from slabfit.models.errors.protocols import Forecast, Noise, NoiseDraws, Precision
from slabfit.sampler.regression.filters import Reach
from slabfit.sampler.regression.system import System
from slabfit.sampler.setting import Setting, by_response

RIDGE = 1e-6
"""Under the default priors, this share of each variable's variance is added to the scatter matrix, so that exactly
dependent responses still have a proper posterior."""
DEPENDENT = 0.02
"""Responses are nearly dependent if their correlation matrix has an eigenvalue below this."""


def require_long_form(model: Any) -> None:
    """Refuse `position` without `by`, or the reverse."""
    if (model.position is None) != (model.by is None):
        raise InputError(f"{type(model).__name__}: in long form give both position= and by=; otherwise neither.")


def _labels(column: pd.Series) -> list[str]:
    """Values as text, with 2.0 and 2 alike."""
    return [str(int(v)) if isinstance(v, float) and v.is_integer() else str(v) for v in column.tolist()]


def _natural(label: str) -> list[str | float]:
    return [float(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", label))]


@dataclass(frozen=True)
class VectorLayout:
    """Which cells form a vector: a row's responses or, with `position`, a group's rows."""

    labels: tuple[str, ...]
    position: str | None
    by: str | None

    @classmethod
    def of(cls, setting: Setting, position: str | None, by: str | None) -> "VectorLayout":
        """The layout of the training rows."""
        several = len(setting.y) > 1
        if several != (position is None):
            raise InputError(
                "With several responses the covariance is across them: leave out position= and by=."
                if several
                else "With one response, a covariance matrix needs position= (such as the visit) and by= (the group)."
            )
        labels = list(setting.design.responses)
        if position is not None:
            column = setting.design.rows.table[position].drop_duplicates()
            ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered
            text = not ordered and column.dtype.kind in "OUT"
            labels = sorted(_labels(column), key=_natural) if text else _labels(column.sort_values())
        if not 2 <= len(labels) <= limits.RESPONSES:
            what = "The formula has" if several else f"The column {position} has"
            raise InputError(f"{what} {len(labels)} variables for the covariance; it takes 2 to {limits.RESPONSES}.")
        return cls(tuple(labels), position, by)

    def places(self, rows: Rows) -> Ints:
        """Each row's position, in long form."""
        if self.position not in rows.table:
            raise InputError(f"The column {self.position} is needed, because the variance depends on it.")
        labels = _labels(rows.table[self.position])
        places = pd.Index(self.labels).get_indexer(labels).astype(np.int64)
        if places.min() < 0:
            raise InputError(f"The fit has no {self.position} = {labels[places.argmin()]}, so no variance for it.")
        return places

    def cells(self, rows: Rows) -> Ints:
        """In long form, the row at each position of each group, (groups, k), or -1."""
        group = group_codes(rows, self.by)
        place = self.places(rows)
        cells = np.full((group.max() + 1, len(self.labels)), -1)
        cells[group, place] = np.arange(len(rows))
        if len(clashes := np.flatnonzero(cells[group, place] != np.arange(len(rows)))):
            raise InputError(
                f"{self.position} = {self.labels[place[clashes[0]]]} is repeated within "
                f"{self.by} = {rows.table[self.by].iloc[clashes[0]]}. A group has at most one row at each position."
            )
        return cells


class _Arrangement:
    """A layout applied to some rows."""

    def __init__(self, layout: VectorLayout, rows: Rows) -> None:
        self.cells = None if layout.position is None else layout.cells(rows)
        self.patterns = Patterns(np.isfinite(rows.y) if self.cells is None else self.cells >= 0)
        if self.cells is not None:
            group, place = np.nonzero(self.patterns.observed)
            self._entries = np.empty(len(rows), np.int64)
            self._entries[self.cells[group, place]] = self.patterns.which[group] * len(layout.labels) + place

    def precision(self, covariance: Floats) -> Precision:
        """The errors' precision."""
        which = self.patterns.which
        roots, whiteners, precisions, log_dets = factor_patterns(np.ascontiguousarray(covariance), self.patterns.masks)
        if self.cells is None:
            across = np.ascontiguousarray(precisions.transpose(1, 2, 0))
            across = across if len(roots) == 1 else across.take(which, axis=2)
            return Precision(log_dets.sum(axis=1)[which], across=across)
        return Precision(log_dets.take(self._entries), filter=GroupFilter(self.cells, which, roots, whiteners))


@dataclass(frozen=True)
class CovarianceDraws(NoiseDraws):
    """Draws of the covariance, (D, k, k), and for a graph the probability of each edge, (k, k)."""

    layout: VectorLayout
    covariance: Floats
    correlated: bool
    edges: Floats | None = None

    def nuisance(self) -> dict[str, Floats]:
        return by_response("sigma2", np.einsum("djj->dj", self.covariance), self.layout.labels)

    def monitors(self) -> dict[str, Floats]:
        labels = self.layout.labels
        sd = np.sqrt(np.einsum("djj->dj", self.covariance))
        return {
            f"cor({labels[j]},{labels[k]})": self.covariance[:, j, k] / (sd[:, j] * sd[:, k])
            for k in range(len(labels) * self.correlated)
            for j in range(k)
        }

    def variance(self, rows: Rows, draws: Ints) -> Floats:
        variances = np.einsum("djj->dj", self.covariance)[draws]
        return variances[:, :, None] if self.layout.position is None else variances[:, None, self.layout.places(rows)]

    def precision(self, rows: Rows) -> Callable[[Ints], Precision]:
        arrangement = _Arrangement(self.layout, rows)
        return lambda draws: arrangement.precision(self.covariance[draws].mean(axis=0))

    def across(self, draws: Ints) -> Floats | None:
        return self.covariance[draws] if self.correlated and self.layout.position is None else None

    def forecast(self, training: Rows, past: Callable[[], Floats], rows: Rows, draws: Ints) -> Forecast | None:
        if self.layout.position is None:
            return None
        group = known_codes(training, rows, self.layout.by)
        if group.max() < 0:
            return None
        cells = self.layout.cells(training)[group]
        known = (cells >= 0) & (group >= 0)[:, None]
        mean, share = condition(self.covariance[draws], past()[:, 0, cells], known, self.layout.places(rows))
        return Forecast(mean[:, None], share[:, None])


class CovarianceNoise(Noise):
    """A covariance matrix, which a subclass updates from the errors.

    Missing entries are integrated out, pattern by pattern, while the support moves. They are drawn only for
    the matrix's own update.
    """

    stateful = True
    covariance: Matrix
    observed: Shared[Mask]
    """(vectors, k)."""
    spread: Shared[Vector]
    _masks: Shared[Mask]
    _groups: GroupFilter
    """It has cells only in long form."""
    _across: Cube
    _log_det: float

    def __init__(self, setting: Setting, layout: VectorLayout, correlated: bool = True) -> None:
        self.layout = layout
        self._correlated = correlated
        arrangement = _Arrangement(layout, setting.design.rows)
        k = len(layout.labels)
        patterns = arrangement.patterns
        cells = arrangement.cells
        none = np.zeros((0, 0, 0))
        self.observed = patterns.observed
        self._masks = patterns.masks
        observed = patterns.observed
        self._groups = GroupFilter(np.zeros((0, 0), np.int64) if cells is None else cells, patterns.which, none, none)
        copies = 1 if observed.all() else len(observed)
        require_memory(8 * k * k * (12 * copies + 40_000), f"A covariance of {k} variables")
        self.unit = np.resize(setting.noise_scale, k)
        self.spread = np.resize(setting.spread, k)
        self.together = observed.T.astype(float) @ observed
        if cells is not None:
            self.filter = self._groups
            counts = observed.sum(axis=1)
            self.reach = Reach(cells[observed], np.repeat(np.cumsum(counts) - counts, counts))
        if correlated:
            self.notes = (*self._unseen_pairs(), *self._dependence(setting.y.T))
        self.set(np.diag(self.spread**2 / 2))

    @compiled
    def set(self, covariance: Matrix) -> None:
        """Make this the current covariance."""
        groups = self._groups
        k = len(covariance)
        self.covariance = covariance
        self.kept = covariance.ravel()
        groups.roots, groups.whiteners, precisions, log_dets = factor_patterns(covariance, self._masks)
        which = groups.which
        self._log_det = 0.0
        for pattern in which:
            for j in range(k):
                self._log_det += log_dets[pattern, j]
        across = np.empty((k, k, 0 if len(groups.cells) else len(which) if len(precisions) > 1 else 1))
        for r in range(k):
            for s in range(k):
                for i in range(across.shape[2]):
                    across[r, s, i] = precisions[which[i], r, s]
        self._across = across

    @compiled
    def evaluate(self, free: Vector, system: System) -> float:
        if self._across.size:
            system.across = self._across
        return self._log_det / 2

    @compiled
    def arrange(self, errors: Matrix, vectors: Matrix) -> None:
        """Copy errors, (R, n), to `vectors`, (k, any). Missing entries get anything."""
        cells = self._groups.cells
        for j in range(len(vectors)):
            for v in range(vectors.shape[1]):
                vectors[j, v] = errors[0, cells[v, j]] if len(cells) else errors[j, v]

    def finish(self, draws: dict[str, np.ndarray]) -> CovarianceDraws:
        covariance = draws["kept"][:, : self.covariance.size].reshape(-1, *self.covariance.shape)
        return CovarianceDraws(self.layout, covariance * np.outer(self.unit, self.unit), self._correlated)

    def _unseen_pairs(self) -> list[str]:
        labels = self.layout.labels
        pairs = [f"{labels[j]} and {labels[k]}" for j, k in np.argwhere(np.triu(self.together == 0))]
        more = f", and {len(pairs) - 10} more pairs" if len(pairs) > 10 else ""
        said = f"Never seen together, so the data cannot inform their covariance: {'; '.join(pairs[:10])}{more}."
        return [said] if pairs else []

    def _dependence(self, vectors: Floats) -> list[str]:
        whole = vectors[self.observed.all(axis=1) if self.layout.position is None else slice(0)]
        if len(whole) < 3 * whole.shape[1] or not whole.std(axis=0).all():
            return []
        spectrum, axes = np.linalg.eigh(np.corrcoef(whole.T))
        if spectrum[0] > DEPENDENT:
            return []
        involved = np.array(self.layout.labels)[np.abs(axes[:, 0]) > 0.2 * np.abs(axes[:, 0]).max()]
        return [
            f"A weighted sum of {', '.join(involved)} is nearly constant: the responses are nearly linearly "
            f"dependent (smallest eigenvalue of their correlation matrix {max(spectrum[0], 0):.2g}). An effect on one "
            "must then be balanced by effects on others, so a predictor tends to be selected for several responses "
            "or for none. Leave one response out to select for each on its own merits."
        ]
